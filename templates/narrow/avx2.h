/* Narrow arithmetic for AVX2, with F16C and AVX-VNNI where the flags allow. */

#if defined(__F16C__)
#define CONVERTS_HALVES 1
INLINE vec v_load_halves(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
#else
#define CONVERTS_HALVES 0
INLINE vec v_load_halves(const void *p) {
    const __m256i moved = _mm256_slli_epi32(_mm256_cvtepi16_epi32(_mm_loadu_si128(p)), HALF_SHIFT);
    const __m256i fields = _mm256_and_si256(moved, _mm256_set1_epi32((int)HALF_FIELDS));
    return _mm256_castsi256_ps(_mm256_or_si256(fields, _mm256_set1_epi32((int)HALF_REBIAS)));
}
#endif

/* As __m256i, whose lanes are wider, gcc would copy every sum in every round. */
typedef int32_t v_sums __attribute__((vector_size(32)));
typedef __m256i v_levels;

INLINE v_levels v_broadcast_levels(const void *p) { return _mm256_set1_epi32(load_word(p)); }
INLINE v_sums v_splat_sums(int32_t value) { return (v_sums)_mm256_set1_epi32(value); }
INLINE v_sums v_add_sums(v_sums a, v_sums b) { return a + b; }
INLINE vec v_from_sums(v_sums sums) { return _mm256_cvtepi32_ps((__m256i)sums); }

INLINE __m128i as_shorts(vec v) {
    const __m256i whole = _mm256_cvtps_epi32(v);
    return _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
}

#if TERMS == 4
INLINE v_levels v_load_levels(const void *p) { return _mm256_loadu_si256(p); }
INLINE void v_store_levels(void *p, vec v) { _mm_storel_epi64(p, _mm_packs_epi16(as_shorts(v), as_shorts(v))); }
INLINE v_sums v_dot(v_levels a, v_levels w, v_sums sums) {
#if LIMITS_PAIRS
    sums += (v_sums)_mm256_madd_epi16(_mm256_maddubs_epi16(w, a), _mm256_set1_epi16(1));
    KEEP_IN_ORDER(sums);
    return sums;
#else
    return (v_sums)_mm256_dpbusd_avx_epi32((__m256i)sums, w, a);
#endif
}
#else
INLINE v_levels v_load_levels(const void *p) { return _mm256_cvtepi8_epi16(_mm_loadu_si128(p)); }
INLINE void v_store_levels(void *p, vec v) { _mm_storeu_si128(p, as_shorts(v)); }
INLINE v_sums v_dot(v_levels a, v_levels w, v_sums sums) {
    sums += (v_sums)_mm256_madd_epi16(a, w);
    KEEP_IN_ORDER(sums);
    return sums;
}
#endif
