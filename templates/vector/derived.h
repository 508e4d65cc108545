/* Operations that are written once, over any instruction set's primitives. */

INLINE vec v_broadcast(const real *p) { return v_splat(*p); }

/* A load for several uses. gcc would repeat it in each of two, and in any number where it tunes for
   AMD's Zen, as by -march=native. Elsewhere the barrier only hinders it. */
INLINE vec v_load_once(const real *p, int uses) {
    vec v = v_load(p);
#if defined(__tune_znver2__) || defined(__tune_znver3__) || defined(__tune_znver4__) || defined(__tune_znver5__)
    uses = uses > 1 ? 2 : 1;
#endif
#if LANES > 1 && defined(__AVX2__) && defined(__FMA__) && defined(__GNUC__) && !defined(__clang__) && !defined(SIMDE_VERSION)
    if (uses == 2) __asm__("" : "+v"(v));
#endif
    (void)uses;
    return v;
}

INLINE void v_store_strided(real *p, ptrdiff_t stride, vec v, int count) {
    real lanes[LANES];
    v_store(lanes, v);
    UNROLL_LANES
    for (int lane = 0; lane < count; lane++) p[lane * stride] = lanes[lane];
}

/* Replaces the lanes from `count` on by `fill`. */
INLINE vec v_keep_first(vec v, int count, real fill) {
    static const real numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (count == LANES) return v;
    return v_select(mask_less(v_load(numbers), v_splat((real)count)), v, v_splat(fill));
}

/* Truth values are the numbers 1 and 0. */
INLINE vec v_truth(lane_mask holds) { return v_select(holds, v_splat(1), v_splat(0)); }
INLINE vec v_less(vec a, vec b) { return v_truth(mask_less(a, b)); }
INLINE vec v_less_equal(vec a, vec b) { return v_truth(mask_less_equal(a, b)); }
INLINE vec v_equal(vec a, vec b) { return v_truth(mask_equal(a, b)); }
INLINE vec v_not_equal(vec a, vec b) { return v_select(mask_equal(a, b), v_splat(0), v_splat(1)); }
INLINE vec v_where(vec truth, vec a, vec b) {
    return v_select(mask_equal(truth, v_splat(0)), b, a);
}

INLINE vec v_clamp(vec v, real low, real high) {
    return v_at_most(v_at_least(v, v_splat(low)), v_splat(high));
}

/* Zeros and NaN are their own sign. */
INLINE vec v_sign(vec v) {
    return v_select(mask_less(v_splat(0), v_abs(v)), v_copy_sign(v_splat(1), v), v);
}

INLINE vec v_rsqrt(vec v) { return v_div(v_splat(1), v_sqrt(v)); }

#define ACROSS_LANES(name, combine)                                  \
    INLINE real name(vec v) {                                        \
        UNROLL_LANES                                                 \
        for (int distance = LANES / 2; distance > 0; distance >>= 1) \
            v = combine(v, v_swap_lanes(v, distance));               \
        return v_first_lane(v);                                      \
    }
ACROSS_LANES(v_sum_lanes, v_add)
ACROSS_LANES(v_max_lanes, v_maximum)
ACROSS_LANES(v_min_lanes, v_minimum)

/* Calls to the C library, lane by lane. Vectors go through memory, as gcc for Windows misaligns
   those that it passes to a function. */
NOINLINE void map_lanes(real (*function)(real), real *lanes) {
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = function(lanes[lane]);
}

NOINLINE void map_lane_pairs(real (*function)(real, real), real *lanes, const real *others) {
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = function(lanes[lane], others[lane]);
}

INLINE vec v_map(real (*function)(real), vec v) {
    real lanes[LANES];
    v_store(lanes, v);
    map_lanes(function, lanes);
    return v_load(lanes);
}

INLINE vec v_map_pairs(real (*function)(real, real), vec a, vec b) {
    real lanes[LANES], others[LANES];
    v_store(lanes, a);
    v_store(others, b);
    map_lane_pairs(function, lanes, others);
    return v_load(lanes);
}

/* The exact remainder of |a| / |b|. */
INLINE vec v_magnitude_remainder(vec a, vec b) {
    const vec dividend = v_abs(a), divisor = v_abs(b);
#if FMA_IS_FUSED
    /* Below 2^24 the rounded quotient is right or one too large. */
    const vec quotient = v_floor(v_div(dividend, divisor));
    if (v_sum_lanes(v_less_equal(v_splat(0x1p24f), quotient)) == 0) {
        const vec rest = v_fnma(quotient, v_at_most(divisor, v_splat(REAL_MAX)), dividend);
        return v_select(mask_less(rest, v_splat(0)), v_add(rest, divisor), rest);
    }
#endif
    return v_map_pairs(LIBM(fmod), dividend, divisor);
}

/* Where rounding a / b down differs from rounding it towards zero. */
INLINE lane_mask mask_rounds_away(vec a, vec b, vec rest) {
    return mask_less(v_mul(v_copy_sign(rest, a), v_copy_sign(v_splat(1), b)), v_splat(0));
}

/* As in Python, the result has the sign of b. */
INLINE vec v_mod(vec a, vec b) {
    const vec rest = v_magnitude_remainder(a, b);
    return v_copy_sign(v_select(mask_rounds_away(a, b, rest), v_sub(v_abs(b), rest), rest), b);
}

INLINE vec v_floor_div(vec a, vec b) {
    const vec rest = v_magnitude_remainder(a, b);
    const vec nearly_whole = v_div(v_sub(a, v_copy_sign(rest, a)), b);
    const vec below = v_floor(nearly_whole);
    const vec whole = v_add(below, v_less(v_splat(0.5f), v_sub(nearly_whole, below)));
    const vec floored = v_sub(whole, v_truth(mask_rounds_away(a, b, rest)));
    return v_select(mask_equal(b, v_splat(0)), v_div(a, b), floored);
}
