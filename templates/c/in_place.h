/* Where time is the last axis, all rows pass so many features while their lines are cached. */
#define STRIDED_FEATURES 64

NOINLINE void multiply_run(const product *p) {
    if (p->a_depth < 2 * TALLEST_TILE)
        multiply_across(p, INT32_MAX);
    else
        for (ptrdiff_t k = 0; k < slab_count(p, STRIDED_FEATURES); k++) {
            const product slab = slab_of(p, k, STRIDED_FEATURES);
            multiply_by_strips(&slab);
        }
}

/* A product whose signal stays in the caller's array. `a_depth` counts that array's features. */
NOINLINE void multiply_in_place(const product *whole, outside from, const group *g, const chunk *c) {
    const cell_array array = from.array;
    const int is_by_sequence = fabs((double)array.step) < fabs((double)array.sequence) &&
                               (c->steps >= 2 * TALLEST_TILE || c->steps > g->count);
    ptrdiff_t order[CHUNK_ROWS], at[CHUNK_ROWS], count = 0;
    /* The rows, in the order in which they lie. */
    for (ptrdiff_t slot = 0; is_by_sequence && slot < g->count; slot++)
        for (ptrdiff_t k = 0; k < c->steps; k++)
            if (c->first[k] + slot < c->first[k + 1]) order[count++] = c->first[k] + slot;
    for (; count < c->rows; count++) order[count] = count;
    for (ptrdiff_t k = 0; k < count; k++) at[k] = locate(from, g, c, order[k]);
    /* Each run of evenly spaced rows is one product. */
    for (ptrdiff_t k = 0, stop; k < count; k = stop) {
        product p = *whole;
        p.backwards = 0;
        p.a = (const real *)array.data + at[k];
        p.a_depth *= array.feature;
        p.a_row = k + 1 < count ? at[k + 1] - at[k] : 0;
        const ptrdiff_t hop = k + 1 < count ? order[k + 1] - order[k] : 0;
        for (stop = k + 1; stop < count; stop++)
            if (at[stop] - at[stop - 1] != p.a_row || order[stop] - order[stop - 1] != hop) break;
        p.rows = stop - k;
        p.out += order[k] * p.out_row;
        p.out_row *= hop;
        multiply(p, multiply_run, g);
    }
}
