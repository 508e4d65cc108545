/* Vectors of 128 bits, for any x86-64. Only the portable target uses them, so only its parts are
   here. */

#include <emmintrin.h>

#if REAL_IS_DOUBLE
#define LANES 2
#define SSE(name) _mm_##name##_pd
typedef __m128d vec;
#else
#define LANES 4
#define SSE(name) _mm_##name##_ps
typedef __m128 vec;
#endif
#define FMA_IS_FUSED 0
typedef vec lane_mask;

INLINE vec v_splat(real value) { return SSE(set1)(value); }
INLINE vec v_load(const real *p) { return SSE(loadu)(p); }
INLINE void v_store(real *p, vec v) { SSE(storeu)(p, v); }

INLINE vec v_add(vec a, vec b) { return SSE(add)(a, b); }
INLINE vec v_sub(vec a, vec b) { return SSE(sub)(a, b); }
INLINE vec v_mul(vec a, vec b) { return SSE(mul)(a, b); }
INLINE vec v_div(vec a, vec b) { return SSE(div)(a, b); }
INLINE vec v_fma(vec a, vec b, vec c) { return v_add(v_mul(a, b), c); }
INLINE vec v_fnma(vec a, vec b, vec c) { return v_sub(c, v_mul(a, b)); }
INLINE vec v_neg(vec v) { return SSE(xor)(v_splat(-0.0f), v); }
INLINE vec v_abs(vec v) { return SSE(andnot)(v_splat(-0.0f), v); }
INLINE vec v_sqrt(vec v) { return SSE(sqrt)(v); }
INLINE vec v_copy_sign(vec magnitude, vec sign) {
    return SSE(or)(v_abs(magnitude), SSE(and)(v_splat(-0.0f), sign));
}

INLINE vec v_floor(vec v) {
    real lanes[LANES];
    v_store(lanes, v);
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = LIBM(floor)(lanes[lane]);
    return v_load(lanes);
}

/* Given a NaN, min and max return their second operand. A true comparison is itself a NaN. */
INLINE vec v_at_most(vec v, vec limit) { return SSE(min)(limit, v); }
INLINE vec v_at_least(vec v, vec limit) { return SSE(max)(limit, v); }
INLINE vec v_minimum(vec a, vec b) { return SSE(or)(SSE(min)(a, b), SSE(cmpunord)(a, b)); }
INLINE vec v_maximum(vec a, vec b) { return SSE(or)(SSE(max)(a, b), SSE(cmpunord)(a, b)); }

INLINE lane_mask mask_less(vec a, vec b) { return SSE(cmplt)(a, b); }
INLINE lane_mask mask_less_equal(vec a, vec b) { return SSE(cmple)(a, b); }
INLINE lane_mask mask_equal(vec a, vec b) { return SSE(cmpeq)(a, b); }
INLINE vec v_select(lane_mask chosen, vec a, vec b) {
    return SSE(or)(SSE(and)(chosen, a), SSE(andnot)(chosen, b));
}

#if REAL_IS_DOUBLE
INLINE real v_first_lane(vec v) { return _mm_cvtsd_f64(v); }
INLINE vec v_swap_lanes(vec v, int distance) { return (void)distance, _mm_shuffle_pd(v, v, 1); }

INLINE vec v_load_strided(const real *p, ptrdiff_t stride, int count) {
    return _mm_setr_pd(p[0], STRIDED_LANE(1));
}
#else
INLINE real v_first_lane(vec v) { return _mm_cvtss_f32(v); }

INLINE vec v_swap_lanes(vec v, int distance) {
    return distance == 2 ? _mm_shuffle_ps(v, v, 0x4E) : _mm_shuffle_ps(v, v, 0xB1);
}

INLINE vec v_load_strided(const real *p, ptrdiff_t stride, int count) {
    return _mm_setr_ps(p[0], STRIDED_LANE(1), STRIDED_LANE(2), STRIDED_LANE(3));
}

INLINE vec v_shift_to_exponent(vec v) {
    return _mm_castsi128_ps(_mm_slli_epi32(_mm_castps_si128(v), 23));
}

INLINE vec v_exponent_field(vec v) { return _mm_cvtepi32_ps(_mm_srli_epi32(_mm_castps_si128(v), 23)); }

INLINE vec v_subtract_bits(vec a, vec b) {
    return _mm_castsi128_ps(_mm_sub_epi32(_mm_castps_si128(a), _mm_castps_si128(b)));
}
#endif
