/* Vectors of 256 bits, for x86 with AVX2 and FMA. */

#if !defined(__AVX2__) || !defined(__FMA__)
#error "this file uses AVX2 and FMA: build it with -mavx2 -mfma"
#endif

#if defined(__GNUC__) && !defined(__clang__) && !defined(_IMMINTRIN_H_INCLUDED)
/* gcc takes a third of a second to read all of <immintrin.h>, so read only the parts in use. */
#include <smmintrin.h>
#define _IMMINTRIN_H_INCLUDED
#include <avxintrin.h>
#include <avx2intrin.h>
#include <fmaintrin.h>
#undef _IMMINTRIN_H_INCLUDED
#else
#include <immintrin.h>
#endif

#if REAL_IS_DOUBLE
#define LANES 4
#define AVX(name) _mm256_##name##_pd
#define AS_FLOATS(v) _mm256_castpd_ps(v)
#define FROM_FLOATS(v) _mm256_castps_pd(v)
typedef __m256d vec;
#else
#define LANES 8
#define AVX(name) _mm256_##name##_ps
#define AS_FLOATS(v) (v)
#define FROM_FLOATS(v) (v)
typedef __m256 vec;
#endif
#define FMA_IS_FUSED 1
typedef vec lane_mask;

INLINE vec v_splat(real value) { return AVX(set1)(value); }
INLINE vec v_load(const real *p) { return AVX(loadu)(p); }
INLINE void v_store(real *p, vec v) { AVX(storeu)(p, v); }

/* Partial vectors move in pieces of 16, 8 and 4 bytes: masked stores are very slow on AMD, and a
   load is forwarded from a store only if it is no wider. */
INLINE __m128 load_half(const real *p, int count) {
    const int bytes = count * (int)sizeof(real);
    __m128 pair;
    if (bytes >= 16) return _mm_loadu_ps((const float *)p);
    if (bytes == 4) return _mm_load_ss((const float *)p);
    pair = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)p));
    return bytes == 8 ? pair : _mm_movelh_ps(pair, _mm_load_ss((const float *)p + 2));
}

INLINE void store_half(real *p, __m128 half, int count) {
    const int bytes = count * (int)sizeof(real);
    if (bytes >= 16) _mm_storeu_ps((float *)p, half);
    else if (bytes >= 8) _mm_storel_epi64((__m128i *)p, _mm_castps_si128(half));
    else _mm_store_ss((float *)p, half);
    if (bytes == 12) _mm_store_ss((float *)p + 2, _mm_movehl_ps(half, half));
}

INLINE vec v_load_first(const real *p, int count) {
    __m128 high = _mm_setzero_ps();
    if (count == LANES) return v_load(p);
    if (count > LANES / 2) high = load_half(p + LANES / 2, count - LANES / 2);
    return FROM_FLOATS(_mm256_insertf128_ps(_mm256_castps128_ps256(load_half(p, count)), high, 1));
}

INLINE void v_store_first(real *p, vec v, int count) {
    if (count == LANES) {
        v_store(p, v);
        return;
    }
    store_half(p, _mm256_castps256_ps128(AS_FLOATS(v)), count);
    if (count > LANES / 2)
        store_half(p + LANES / 2, _mm256_extractf128_ps(AS_FLOATS(v), 1), count - LANES / 2);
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

/* Given a NaN, min and max return their second operand. A true comparison is itself a NaN. */
INLINE vec v_at_most(vec v, vec limit) { return AVX(min)(limit, v); }
INLINE vec v_at_least(vec v, vec limit) { return AVX(max)(limit, v); }
INLINE vec v_minimum(vec a, vec b) { return AVX(or)(AVX(min)(a, b), AVX(cmp)(a, b, _CMP_UNORD_Q)); }
INLINE vec v_maximum(vec a, vec b) { return AVX(or)(AVX(max)(a, b), AVX(cmp)(a, b, _CMP_UNORD_Q)); }

INLINE lane_mask mask_less(vec a, vec b) { return AVX(cmp)(a, b, _CMP_LT_OQ); }
INLINE lane_mask mask_less_equal(vec a, vec b) { return AVX(cmp)(a, b, _CMP_LE_OQ); }
INLINE lane_mask mask_equal(vec a, vec b) { return AVX(cmp)(a, b, _CMP_EQ_OQ); }
INLINE vec v_select(lane_mask chosen, vec a, vec b) { return AVX(blendv)(b, a, chosen); }

INLINE vec v_swap_lanes(vec v, int distance) {
    if (distance == LANES / 2) return AVX(permute2f128)(v, v, 1);
    if (distance == LANES / 4) return FROM_FLOATS(_mm256_permute_ps(AS_FLOATS(v), 0x4E));
    return FROM_FLOATS(_mm256_permute_ps(AS_FLOATS(v), 0xB1));
}

/* Adds the low and the high interleaving of a and b, within each half. */
INLINE vec add_interleaved(vec a, vec b) { return v_add(AVX(unpacklo)(a, b), AVX(unpackhi)(a, b)); }

#if REAL_IS_DOUBLE
INLINE real v_first_lane(vec v) { return _mm_cvtsd_f64(_mm256_castpd256_pd128(v)); }

INLINE vec v_load_strided(const real *p, ptrdiff_t stride, int count) {
    return _mm256_setr_pd(p[0], STRIDED_LANE(1), STRIDED_LANE(2), STRIDED_LANE(3));
}

INLINE void v_store_sums4(real *p, vec a, vec b, vec c, vec d) {
    const vec ab = add_interleaved(a, b), cd = add_interleaved(c, d);
    v_store(p, v_add(_mm256_blend_pd(ab, cd, 0xC), _mm256_permute2f128_pd(ab, cd, 0x21)));
}

/* Transposes the square that LANES / 2 rows form in each half. */
INLINE void transpose_halves(vec *rows) {
    const vec low = _mm256_unpacklo_pd(rows[0], rows[1]);
    rows[1] = _mm256_unpackhi_pd(rows[0], rows[1]);
    rows[0] = low;
}
#else
INLINE real v_first_lane(vec v) { return _mm_cvtss_f32(_mm256_castps256_ps128(v)); }

INLINE vec v_load_strided(const real *p, ptrdiff_t stride, int count) {
    return _mm256_setr_ps(p[0], STRIDED_LANE(1), STRIDED_LANE(2), STRIDED_LANE(3), STRIDED_LANE(4),
                          STRIDED_LANE(5), STRIDED_LANE(6), STRIDED_LANE(7));
}

INLINE void v_store_sums4(real *p, vec a, vec b, vec c, vec d) {
    const vec sums = add_interleaved(add_interleaved(a, c), add_interleaved(b, d));
    _mm_storeu_ps(p, _mm_add_ps(_mm256_castps256_ps128(sums), _mm256_extractf128_ps(sums, 1)));
}

INLINE void transpose_halves(vec *rows) {
    const vec even_low = _mm256_unpacklo_ps(rows[0], rows[2]);
    const vec even_high = _mm256_unpackhi_ps(rows[0], rows[2]);
    const vec odd_low = _mm256_unpacklo_ps(rows[1], rows[3]);
    const vec odd_high = _mm256_unpackhi_ps(rows[1], rows[3]);
    rows[0] = _mm256_unpacklo_ps(even_low, odd_low);
    rows[1] = _mm256_unpackhi_ps(even_low, odd_low);
    rows[2] = _mm256_unpacklo_ps(even_high, odd_high);
    rows[3] = _mm256_unpackhi_ps(even_high, odd_high);
}

INLINE vec v_shift_to_exponent(vec v) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(v), 23));
}

INLINE vec v_exponent_field(vec v) {
    return _mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(v), 23));
}

INLINE vec v_subtract_bits(vec a, vec b) {
    return _mm256_castsi256_ps(_mm256_sub_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
}
#endif

INLINE void v_transpose(vec rows[LANES]) {
    transpose_halves(rows);
    transpose_halves(rows + LANES / 2);
    UNROLL_LANES
    for (int row = 0; row < LANES / 2; row++) {
        const vec upper = rows[row], lower = rows[row + LANES / 2];
        rows[row] = AVX(permute2f128)(upper, lower, 0x20);
        rows[row + LANES / 2] = AVX(permute2f128)(upper, lower, 0x31);
    }
}
