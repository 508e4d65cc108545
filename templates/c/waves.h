/* One sequence's product, a block of units at a time. Steps go through the blocks up and down in
   turn, so the weights from the blocks behind serve this step and the next while they are loaded. */

typedef struct {
    const real *signal; /* a state, which has its new values in the blocks behind */
    real *old;          /* its old values there */
    const real *w;
    ptrdiff_t w_panel, w_depth, depth;
    real *out;
    real *ahead; /* what the step before has summed of this one */
    int is_first, downwards;
} wave;

INLINE vec wave_weights(const wave *p, const real *w, int v, int uses) {
    const real *const round = w + v / PANEL_VECTORS * p->w_panel;
#ifdef WEIGHTS_ARE_HALVES
    (void)uses;
    return v_load_weights(round, v % PANEL_VECTORS);
#else
    return v_load_once(round + v % PANEL_VECTORS * LANES, uses);
#endif
}

/* `vectors` of the columns, from vector `first`, for the units from `start` to `stop`. */
INLINE void wave_tile(const wave *p, ptrdiff_t first, int vectors, ptrdiff_t start, ptrdiff_t stop) {
    const real *const w = p->w + first / PANEL_VECTORS * p->w_panel;
    real *const ahead = p->ahead + first * LANES;
    const ptrdiff_t behind = p->downwards ? p->depth : start, own = p->is_first ? p->depth : stop;
    vec now[WIDEST_WAVE], next[WIDEST_WAVE];
    UNROLL_LANES
    for (int v = 0; v < vectors; v++) {
        now[v] = p->is_first ? v_splat(0) : v_load(ahead + v * LANES);
        next[v] = v_splat(0);
    }
    for (ptrdiff_t k = start; k < own; k++) {
        const vec old = v_broadcast(p->signal + k);
        UNROLL_LANES
        for (int v = 0; v < vectors; v++) now[v] = v_fma(old, wave_weights(p, w + k * p->w_depth, v, 1), now[v]);
    }
    for (ptrdiff_t k = p->downwards ? stop : 0; k < behind; k++) {
        const vec old = v_broadcast(p->old + k), fresh = v_broadcast(p->signal + k);
        UNROLL_LANES
        for (int v = 0; v < vectors; v++) {
            const vec weights = wave_weights(p, w + k * p->w_depth, v, 2);
            now[v] = v_fma(old, weights, now[v]);
            next[v] = v_fma(fresh, weights, next[v]);
        }
    }
    UNROLL_LANES
    for (int v = 0; v < vectors; v++) {
#ifdef WEIGHTS_ARE_HALVES
        now[v] = v_mul(now[v], v_load(w + p->depth * p->w_depth + v / PANEL_VECTORS * p->w_panel + v % PANEL_VECTORS * LANES));
#endif
        v_store(p->out + (first + v) * LANES, now[v]);
        v_store(ahead + v * LANES, next[v]);
    }
}
