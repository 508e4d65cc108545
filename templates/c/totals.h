/* Products over a chunk's rows, which add up to a gradient. Few rows make so little work for each
   element that writing it is the limit, so it is written in long runs, and only once. */

/* The last strip of a tile's rows, which need not end with a whole vector. */
NOINLINE void total_last_strip(const product *p, ptrdiff_t rows, const real *a, const real *w, real *out, ptrdiff_t columns) {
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

/* The result is dense: `out_row` is its number of columns. */
NOINLINE void multiply_total(const product *p) {
    const cuts cut = cut_rows(p->rows);
    const ptrdiff_t strip = cut.width * LANES, columns = p->out_row;
    /* So many columns of `w` stay cached while all rows pass them. */
    const ptrdiff_t band = strip * (1 + BAND_BYTES / (p->depth * strip * (ptrdiff_t)sizeof(real) + 1));
    for (ptrdiff_t first = 0; first < columns; first += band) {
        const ptrdiff_t stop = first + band < columns ? first + band : columns;
        const ptrdiff_t strips = (stop - first) / strip, rest = first + strips * strip;
        for (ptrdiff_t k = 0, row = 0; k < cut.count; k++) {
            const ptrdiff_t height = cut.height + (k < cut.taller);
            const real *const a = p->a + row * p->a_row;
            real *const out = p->out + row * columns;
            if (strips) run_tiles(height, cut.width, p, a, p->w + first, out + first, strips, 1);
            if (rest < stop) total_last_strip(p, height, a, p->w + rest, out + rest, stop - rest);
            row += height;
        }
    }
}
