/* Weights and activations as levels from -127 to 127, summed exactly in 32 bits.

   A row of activations becomes its levels, then its scale, then what WEIGHT_OFFSET adds to its sums:
   x86 multiplies signed bytes only by unsigned ones. */

/* Of vector `v` in a round of a panel. */
INLINE v_levels v_load_weights(const real *round, int v) {
    return v_load_levels((const char *)round + v * LANES * LANE_BYTES);
}

/* Its floor keeps zeros zero, and the inverse finite. */
INLINE real scale_for(real largest) { return (largest < 0x1p-119f ? 0x1p-119f : largest) / LARGEST_LEVEL; }

INLINE void store_weight(unsigned char *to, real scaled) {
    *to = (unsigned char)((int)rintf(scaled) + WEIGHT_OFFSET);
}

INLINE vec load_up_to(const real *a, ptrdiff_t k, ptrdiff_t depth) {
    return depth % LANES && k + LANES > depth ? v_load_first(a + k, (int)(depth % LANES)) : v_load(a + k);
}

/* With an infinite scale only the infinities count. A NaN makes the scale, and so every sum, NaN. */
INLINE vec v_level_of_infinity(vec v) {
    return v_select(mask_less(v_splat(REAL_MAX), v_abs(v)), v_sign(v), v_splat(0));
}

/* The size that becomes the largest level. Before VNNI, x86 adds two neighbouring products in 16
   bits, and saturates. It cannot if their two levels sum to 127 at most: 255 * 127 < 2^15. */
INLINE real row_size(const real *a, ptrdiff_t depth) {
    vec sizes = v_splat(0), pairs = v_splat(0);
    for (ptrdiff_t k = 0; k < depth; k += LANES) {
        const vec v = load_up_to(a, k, depth);
        sizes = v_maximum(sizes, v_abs(v));
        if (LIMITS_PAIRS) pairs = v_at_least(pairs, v_abs(v_add(v, v_swap_lanes(v, 1))));
    }
    return v_max_lanes(v_maximum(sizes, v_mul(pairs, v_splat(LARGEST_LEVEL / (LARGEST_LEVEL - 1.0f)))));
}

INLINE void quantise_row(real *row, const real *a, ptrdiff_t depth) {
    const vec rounder = v_splat(0x1.8p23f);
    real *const tail = row + (depth + TERMS - 1) / TERMS;
    const real scale = scale_for(row_size(a, depth));
    const vec inverse = v_splat(1 / scale);
    vec total = v_splat(0);
    for (ptrdiff_t k = 0; k < depth; k += LANES) {
        const vec v = load_up_to(a, k, depth);
        const vec levels = scale <= REAL_MAX ? v_sub(v_add(v_mul(v, inverse), rounder), rounder) : v_level_of_infinity(v);
        v_store_levels((char *)row + k * (4 / TERMS), levels);
        if (WEIGHT_OFFSET) total = v_add(total, levels);
    }
    const int32_t correction = -WEIGHT_OFFSET * (int32_t)v_sum_lanes(total);
    tail[0] = scale;
    if (WEIGHT_OFFSET) memcpy(tail + 1, &correction, sizeof correction);
}

/* What a row's sums start from. */
INLINE v_sums v_first_sums(const real *tail) { return v_splat_sums(WEIGHT_OFFSET ? load_word(tail + 1) : 0); }
