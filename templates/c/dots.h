/* Products with weights that lie a column after another, as they do in the caller's own arrays.
   Each sum goes along vectors and ends across lanes, which is slower than a packed product but
   spares a short call the packing. */

#define DOT_ROWS 3
#define DOT_COLUMNS 4

INLINE void dot_round(vec sums[DOT_ROWS][DOT_COLUMNS], const product *p, const real *a,
                      const real *w, int rows, int count) {
    vec signal[DOT_ROWS];
    UNROLL_LANES
    for (int row = 0; row < rows; row++) signal[row] = v_load_first(a + row * p->a_row, count);
    UNROLL_LANES
    for (int column = 0; column < DOT_COLUMNS; column++) {
        const vec weight = v_load_first(w + column * p->w_depth, count);
        UNROLL_LANES
        for (int row = 0; row < rows; row++) sums[row][column] = v_fma(signal[row], weight, sums[row][column]);
    }
}

INLINE void dot_tile(const product *p, ptrdiff_t first, ptrdiff_t column, int rows) {
    const real *const a = p->a + first * p->a_row, *const w = p->w + column * p->w_depth;
    vec sums[DOT_ROWS][DOT_COLUMNS];
    ptrdiff_t k = 0;
    UNROLL_LANES
    for (int sum = 0; sum < rows * DOT_COLUMNS; sum++) sums[sum / DOT_COLUMNS][sum % DOT_COLUMNS] = v_splat(0);
    for (; k + LANES <= p->depth; k += LANES) dot_round(sums, p, a + k, w + k, rows, LANES);
    if (k < p->depth) dot_round(sums, p, a + k, w + k, rows, (int)(p->depth - k));
    UNROLL_LANES
    for (int row = 0; row < rows; row++)
        v_store_sums4(p->out + (first + row) * p->out_row + column, sums[row][0], sums[row][1],
                      sums[row][2], sums[row][3]);
}

/* `w_depth` is here the distance between columns, which are at least DOT_COLUMNS. The last tile may
   overlap the one before. */
NOINLINE void multiply_by_dots(const product *shared) {
    const product p = *shared;
    const ptrdiff_t columns = p.columns;
    for (ptrdiff_t k = 0; k < columns; k += DOT_COLUMNS) {
        const ptrdiff_t last = columns - DOT_COLUMNS, passed = k < last ? k : last;
        const ptrdiff_t column = p.backwards ? last - passed : passed;
        ptrdiff_t row = 0;
        for (; row + DOT_ROWS <= p.rows; row += DOT_ROWS) dot_tile(&p, row, column, DOT_ROWS);
        if (p.rows - row == 2) dot_tile(&p, row, column, 2);
        if (p.rows - row == 1) dot_tile(&p, row, column, 1);
    }
}
