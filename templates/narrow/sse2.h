/* Narrow arithmetic for any x86-64. */

#define CONVERTS_HALVES 0

INLINE vec v_load_halves(const void *p) {
    const __m128i high = _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64(p));
    const __m128i fields = _mm_and_si128(_mm_srai_epi32(high, 16 - HALF_SHIFT), _mm_set1_epi32((int)HALF_FIELDS));
    return _mm_castsi128_ps(_mm_or_si128(fields, _mm_set1_epi32((int)HALF_REBIAS)));
}

typedef __m128i v_sums;
typedef __m128i v_levels;

INLINE v_levels v_load_levels(const void *p) {
    const __m128i bytes = _mm_loadl_epi64(p);
    return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
}

INLINE void v_store_levels(void *p, vec v) {
    const __m128i whole = _mm_cvtps_epi32(v);
    _mm_storel_epi64(p, _mm_packs_epi32(whole, whole));
}

INLINE v_levels v_broadcast_levels(const void *p) { return _mm_set1_epi32(load_word(p)); }
INLINE v_sums v_dot(v_levels a, v_levels w, v_sums sums) { return _mm_add_epi32(sums, _mm_madd_epi16(a, w)); }
INLINE v_sums v_splat_sums(int32_t value) { return _mm_set1_epi32(value); }
INLINE v_sums v_add_sums(v_sums a, v_sums b) { return _mm_add_epi32(a, b); }
INLINE vec v_from_sums(v_sums sums) { return _mm_cvtepi32_ps(sums); }
