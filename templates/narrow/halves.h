/* Weights as halves, in float32 arithmetic. */

/* Of vector `v` in a round of a panel. */
INLINE vec v_load_weights(const real *round, int v) {
    const vec loaded = v_load_halves((const char *)round + v * LANES * LANE_BYTES);
#if CONVERTS_HALVES
    return loaded;
#else
    /* A subnormal half has gained a leading 1, and has half its size. */
    const vec size = v_abs(loaded);
    return v_copy_sign(v_at_most(size, v_sub(v_add(size, size), v_splat(0x1p-14f))), loaded);
#endif
}

/* A power of two, which brings a column's largest weight into the range from 1/2 to 2^15. */
INLINE real scale_for(real largest) {
    int exponent;
    frexpf(largest, &exponent);
    return ldexpf(1, exponent > 15 ? exponent - 15 : exponent < -126 ? -126 : exponent < 0 ? exponent : 0);
}

/* Rounds to the nearest, and ties to even. */
INLINE void store_weight(unsigned char *to, real scaled) {
    const real size = fabsf(scaled);
    const uint32_t bits = (uint32_t)load_word(&size) - HALF_REBIAS;
    const uint32_t normal = (bits + (1u << (HALF_SHIFT - 1)) - 1 + (bits >> HALF_SHIFT & 1)) >> HALF_SHIFT;
    const uint32_t half = size < 0x1p-14f ? (uint32_t)rintf(size * 0x1p24f) : normal;
    to[0] = (unsigned char)half;
    to[1] = (unsigned char)(half >> 8 | (signbit(scaled) ? 0x80 : 0));
}
