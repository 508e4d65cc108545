/* As pack_panels. `panel_stride` counts words of four bytes. */
NOINLINE void pack_narrow_panels(uint32_t *panels, ptrdiff_t width, ptrdiff_t panel_stride, ptrdiff_t first,
                                 const real *from, ptrdiff_t depth_stride, ptrdiff_t column_stride,
                                 ptrdiff_t depth, ptrdiff_t columns, int *status) {
    const ptrdiff_t rounds = (depth + TERMS - 1) / TERMS, round_bytes = width * LANE_BYTES;
    for (ptrdiff_t column = 0; column < columns; column++) {
        const ptrdiff_t lane = (first + column) % width;
        const real *const source = from + column * column_stride;
        unsigned char *const panel = (unsigned char *)(panels + (first + column) / width * panel_stride);
        real largest = 0, scale;
        for (ptrdiff_t k = 0; k < depth; k++) {
            const real size = fabsf(source[k * depth_stride]);
            if (!(size <= REAL_MAX)) {
                *status = CELL_BAD_ARGUMENT;
                return;
            }
            largest = size > largest ? size : largest;
        }
        scale = scale_for(largest);
        memcpy(panel + rounds * round_bytes + lane * (ptrdiff_t)sizeof scale, &scale, sizeof scale);
        for (ptrdiff_t k = 0; k < rounds * TERMS; k++)
            store_weight(panel + k / TERMS * round_bytes + lane * LANE_BYTES + k % TERMS,
                         k < depth ? source[k * depth_stride] / scale : 0);
    }
}
