/* Vectors of 512 bits, for x86 with AVX-512 F and DQ. */

#if !defined(__AVX512F__) || !defined(__AVX512DQ__) || !defined(__FMA__)
#error "this file uses AVX-512: build it with -mavx512f -mavx512dq -mfma"
#endif

#if defined(__GNUC__) && !defined(__clang__) && !defined(_IMMINTRIN_H_INCLUDED)
/* gcc takes a third of a second to read all of <immintrin.h>, so read only the parts in use. */
#include <smmintrin.h>
#define _IMMINTRIN_H_INCLUDED
#include <avxintrin.h>
#include <avx2intrin.h>
#include <avx512fintrin.h>
#include <avx512dqintrin.h>
#undef _IMMINTRIN_H_INCLUDED
#else
#include <immintrin.h>
#endif

#if REAL_IS_DOUBLE
#define LANES 8
#define AVX(name) _mm512_##name##_pd
#define COMPARE(a, b, relation) _mm512_cmp_pd_mask(a, b, relation)
#define AS_FLOATS(v) _mm512_castpd_ps(v)
#define FROM_FLOATS(v) _mm512_castps_pd(v)
typedef __m512d vec;
typedef __mmask8 lane_mask;
typedef int64_t lane_index;
#else
#define LANES 16
#define AVX(name) _mm512_##name##_ps
#define COMPARE(a, b, relation) _mm512_cmp_ps_mask(a, b, relation)
#define AS_FLOATS(v) (v)
#define FROM_FLOATS(v) (v)
typedef __m512 vec;
typedef __mmask16 lane_mask;
typedef int32_t lane_index;
#endif
#define FMA_IS_FUSED 1

INLINE vec v_splat(real value) { return AVX(set1)(value); }
INLINE vec v_load(const real *p) { return AVX(loadu)(p); }
INLINE void v_store(real *p, vec v) { AVX(storeu)(p, v); }

INLINE vec v_load_first(const real *p, int count) {
    return count == LANES ? v_load(p) : AVX(maskz_loadu)((lane_mask)((1u << count) - 1), p);
}

/* Plain stores where one fits, since they are forwarded to the next step's loads. */
INLINE void v_store_first(real *p, vec v, int count) {
    const int bytes = count * (int)sizeof(real);
    if (bytes == 64) v_store(p, v);
    else if (bytes == 32) _mm256_storeu_ps((float *)p, _mm512_castps512_ps256(AS_FLOATS(v)));
    else if (bytes == 16) _mm_storeu_ps((float *)p, _mm512_castps512_ps128(AS_FLOATS(v)));
    else if (bytes == 4) _mm_store_ss((float *)p, _mm512_castps512_ps128(AS_FLOATS(v)));
    else AVX(mask_storeu)(p, (lane_mask)((1u << count) - 1), v);
}

INLINE vec v_add(vec a, vec b) { return AVX(add)(a, b); }
INLINE vec v_sub(vec a, vec b) { return AVX(sub)(a, b); }
INLINE vec v_mul(vec a, vec b) { return AVX(mul)(a, b); }
INLINE vec v_div(vec a, vec b) { return AVX(div)(a, b); }
INLINE vec v_fma(vec a, vec b, vec c) { return AVX(fmadd)(a, b, c); }
INLINE vec v_fnma(vec a, vec b, vec c) { return AVX(fnmadd)(a, b, c); }
INLINE vec v_neg(vec v) { return AVX(xor)(v_splat(-0.0f), v); }
INLINE vec v_abs(vec v) { return AVX(andnot)(v_splat(-0.0f), v); }
INLINE vec v_floor(vec v) { return AVX(floor)(v); }
INLINE vec v_sqrt(vec v) { return AVX(sqrt)(v); }
INLINE vec v_copy_sign(vec magnitude, vec sign) {
    return AVX(or)(v_abs(magnitude), AVX(and)(v_splat(-0.0f), sign));
}

INLINE lane_mask mask_less(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
INLINE lane_mask mask_less_equal(vec a, vec b) { return COMPARE(a, b, _CMP_LE_OQ); }
INLINE lane_mask mask_equal(vec a, vec b) { return COMPARE(a, b, _CMP_EQ_OQ); }
INLINE vec v_select(lane_mask chosen, vec a, vec b) { return AVX(mask_blend)(chosen, b, a); }

/* Given a NaN, min and max return their second operand. */
INLINE vec v_at_most(vec v, vec limit) { return AVX(min)(limit, v); }
INLINE vec v_at_least(vec v, vec limit) { return AVX(max)(limit, v); }
INLINE vec v_minimum(vec a, vec b) { return AVX(mask_min)(b, mask_equal(b, b), b, a); }
INLINE vec v_maximum(vec a, vec b) { return AVX(mask_max)(b, mask_equal(b, b), b, a); }

INLINE vec v_swap_lanes(vec v, int distance) {
    const __m512 floats = AS_FLOATS(v);
    if (distance == LANES / 2) return FROM_FLOATS(_mm512_shuffle_f32x4(floats, floats, 0x4E));
    if (distance == LANES / 4) return FROM_FLOATS(_mm512_shuffle_f32x4(floats, floats, 0xB1));
    if (distance == LANES / 8) return FROM_FLOATS(_mm512_permute_ps(floats, 0x4E));
    return FROM_FLOATS(_mm512_permute_ps(floats, 0xB1));
}

#if REAL_IS_DOUBLE
static const lane_index interleavings[2][LANES] = {{0, 8, 1, 9, 2, 10, 3, 11},
                                                   {4, 12, 5, 13, 6, 14, 7, 15}};

INLINE real v_first_lane(vec v) { return _mm_cvtsd_f64(_mm512_castpd512_pd128(v)); }

INLINE vec v_load_strided(const real *p, ptrdiff_t stride, int count) {
    return _mm512_setr_pd(p[0], STRIDED_LANE(1), STRIDED_LANE(2), STRIDED_LANE(3), STRIDED_LANE(4),
                          STRIDED_LANE(5), STRIDED_LANE(6), STRIDED_LANE(7));
}
#else
static const lane_index interleavings[2][LANES] = {
    {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23},
    {8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31}};

INLINE real v_first_lane(vec v) { return _mm_cvtss_f32(_mm512_castps512_ps128(v)); }

INLINE vec v_load_strided(const real *p, ptrdiff_t stride, int count) {
    return _mm512_setr_ps(p[0], STRIDED_LANE(1), STRIDED_LANE(2), STRIDED_LANE(3), STRIDED_LANE(4),
                          STRIDED_LANE(5), STRIDED_LANE(6), STRIDED_LANE(7), STRIDED_LANE(8),
                          STRIDED_LANE(9), STRIDED_LANE(10), STRIDED_LANE(11), STRIDED_LANE(12),
                          STRIDED_LANE(13), STRIDED_LANE(14), STRIDED_LANE(15));
}

INLINE vec v_shift_to_exponent(vec v) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(v), 23));
}

INLINE vec v_exponent_field(vec v) {
    return _mm512_cvtepi32_ps(_mm512_srli_epi32(_mm512_castps_si512(v), 23));
}

INLINE vec v_subtract_bits(vec a, vec b) {
    return _mm512_castsi512_ps(_mm512_sub_epi32(_mm512_castps_si512(a), _mm512_castps_si512(b)));
}
#endif

/* Lanes of a and b in turn, from their low (0) or high (1) halves. */
INLINE vec interleave(vec a, vec b, int half) {
    return AVX(permutex2var)(a, _mm512_loadu_si512(interleavings[half]), b);
}

INLINE vec add_interleaved(vec a, vec b) { return v_add(interleave(a, b, 0), interleave(a, b, 1)); }

INLINE void v_store_sums4(real *p, vec a, vec b, vec c, vec d) {
    vec sums = add_interleaved(add_interleaved(a, c), add_interleaved(b, d));
    sums = v_add(sums, v_swap_lanes(sums, 4));
    if (LANES == 16) sums = v_add(sums, v_swap_lanes(sums, 8));
    v_store_first(p, sums, 4);
}

/* Each round of interleaving moves one bit of the row's number into the lane's. */
INLINE void v_transpose(vec rows[LANES]) {
    UNROLL_LANES
    for (int bit = 1; bit < LANES; bit *= 2) {
        vec mixed[LANES];
        UNROLL_LANES
        for (int row = 0; row < LANES; row++)
            mixed[row] = interleave(rows[row / 2], rows[row / 2 + LANES / 2], row % 2);
        UNROLL_LANES
        for (int row = 0; row < LANES; row++) rows[row] = mixed[row];
    }
}
