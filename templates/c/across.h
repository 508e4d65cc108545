/* Products whose tiles go across the columns, for a matrix in the caller's own array: a gradient
   that is written, or weights that are read. Memory delivers it fast only along its rows. */

/* The last strip of a tile's rows, which need not end with a whole vector. */
NOINLINE void last_strip(const product *p, ptrdiff_t rows, const real *a, const real *w, real *out, ptrdiff_t columns) {
    real sums[MOST_SUMS * LANES];
    const ptrdiff_t vectors = (columns + LANES - 1) / LANES;
    product aside = *p;
    aside.adds = 0;
    aside.out_row = vectors * LANES;
    run_tiles(rows, vectors, &aside, a, w, sums, 1, 0);
    for (ptrdiff_t row = 0; row < rows; row++)
        if (p->adds)
            add_reals(out + row * p->out_row, sums + row * aside.out_row, columns);
        else
            copy_reals(out + row * p->out_row, sums + row * aside.out_row, columns);
}

/* About `band_bytes` of `w` stay cached while all rows pass them. */
NOINLINE void multiply_across(const product *p, ptrdiff_t band_bytes) {
    const cuts cut = cut_rows(p->rows);
    const ptrdiff_t strip = cut.width * LANES, columns = p->columns;
    const ptrdiff_t band = strip * (1 + band_bytes / (p->depth * strip * (ptrdiff_t)sizeof(real) + 1));
    for (ptrdiff_t first = 0; first < columns; first += band) {
        const ptrdiff_t stop = first + band < columns ? first + band : columns;
        const ptrdiff_t strips = (stop - first) / strip, rest = first + strips * strip;
        for (ptrdiff_t k = 0, row = 0; k < cut.count; k++) {
            const ptrdiff_t height = cut.height + (k < cut.taller);
            const real *const a = p->a + row * p->a_row;
            real *const out = p->out + row * p->out_row;
            if (strips) run_tiles(height, cut.width, p, a, weights_from(p, first), out + first, strips, 1);
            if (rest < stop) last_strip(p, height, a, weights_from(p, rest), out + rest, stop - rest);
            row += height;
        }
    }
}

NOINLINE void multiply_in_bands(const product *p) { multiply_across(p, BAND_BYTES); }

#define SLAB_DEPTH 16

/* A slab is a part of the depth. */
INLINE ptrdiff_t slab_count(const product *p, ptrdiff_t depth) { return (p->depth + depth - 1) / depth; }

INLINE product slab_of(const product *p, ptrdiff_t number, ptrdiff_t depth) {
    const ptrdiff_t first = depth * (p->backwards ? slab_count(p, depth) - 1 - number : number);
    product slab = *p;
    slab.a += first * p->a_depth;
    slab.w += first * p->w_depth;
    slab.depth = p->depth - first < depth ? p->depth - first : depth;
    slab.adds = p->adds || number > 0;
    return slab;
}

/* Takes so few rows of weights at once that the processor can fetch ahead in each. */
NOINLINE void multiply_in_slabs(const product *p) {
    for (ptrdiff_t k = 0; k < slab_count(p, SLAB_DEPTH); k++) {
        const product slab = slab_of(p, k, SLAB_DEPTH);
        multiply_in_bands(&slab);
    }
}
