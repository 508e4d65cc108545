/* Weights are packed in panels of a few vectors of columns, [panel][depth][column], so that a tile
   reads each as one stream. */

NOINLINE void pack_panels(real *panels, ptrdiff_t width, ptrdiff_t panel_stride, ptrdiff_t first,
                          const real *from, ptrdiff_t depth_stride, ptrdiff_t column_stride,
                          ptrdiff_t depth, ptrdiff_t columns) {
    for (ptrdiff_t column = 0; column < columns;) {
        const ptrdiff_t place = first + column;
        const int is_whole = place % LANES == 0 && column + LANES <= columns;
        const real *source = from + column * column_stride;
        real *to = panels + place / width * panel_stride + place % width;
        ptrdiff_t k = 0;
        if (is_whole && column_stride == 1)
            for (; k < depth; k++) v_store(to + k * width, v_load(source + k * depth_stride));
        for (; is_whole && depth_stride == 1 && k + LANES <= depth; k += LANES) {
            vec square[LANES];
            UNROLL_LANES
            for (int lane = 0; lane < LANES; lane++) square[lane] = v_load(source + lane * column_stride + k);
            v_transpose(square);
            UNROLL_LANES
            for (int lane = 0; lane < LANES; lane++) v_store(to + (k + lane) * width, square[lane]);
        }
        for (; k < depth; k++)
            for (int lane = 0; lane < (is_whole ? LANES : 1); lane++)
                to[k * width + lane] = source[k * depth_stride + lane * column_stride];
        column += is_whole ? LANES : 1;
    }
}
