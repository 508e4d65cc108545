/* Narrow arithmetic for AVX-512. Levels need BW, and take VNNI where the flags allow. */

#if WEIGHTS_ARE_HALVES
#define CONVERTS_HALVES 1
INLINE vec v_load_halves(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
#else
/* As __m512i, whose lanes are wider, gcc would copy every sum in every round. */
typedef int32_t v_sums __attribute__((vector_size(64)));
typedef __m512i v_levels;

INLINE v_levels v_broadcast_levels(const void *p) { return _mm512_set1_epi32(load_word(p)); }
INLINE v_sums v_splat_sums(int32_t value) { return (v_sums)_mm512_set1_epi32(value); }
INLINE v_sums v_add_sums(v_sums a, v_sums b) { return a + b; }
INLINE vec v_from_sums(v_sums sums) { return _mm512_cvtepi32_ps((__m512i)sums); }

INLINE v_levels v_load_levels(const void *p) { return _mm512_loadu_si512(p); }
INLINE void v_store_levels(void *p, vec v) { _mm_storeu_si128(p, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(v))); }
INLINE v_sums v_dot(v_levels a, v_levels w, v_sums sums) {
#if LIMITS_PAIRS
    sums += (v_sums)_mm512_madd_epi16(_mm512_maddubs_epi16(w, a), _mm512_set1_epi16(1));
    KEEP_IN_ORDER(sums);
    return sums;
#else
    return (v_sums)_mm512_dpbusd_epi32((__m512i)sums, w, a);
#endif
}
#endif
