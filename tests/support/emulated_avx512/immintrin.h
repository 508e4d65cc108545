/* Lets AVX-512 code run on AVX2, through SIMDe. It stands in for the compiler's header. */

#pragma once

/* The build defines these to lead the program here. The real headers must not see them. */
#undef __AVX512F__
#undef __AVX512DQ__
#undef _IMMINTRIN_H_INCLUDED
#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <string.h>

#define __AVX512F__ 1
#define __AVX512DQ__ 1

/* What SIMDe 0.7.4 lacks, as Intel's guide defines it. */
#define EMULATED static inline __attribute__((unused))

#define EMULATE_MASKED_MOVES(suffix, vector, element)                             \
    EMULATED vector emulated_load_##suffix(unsigned mask, const element *p) {     \
        vector v = _mm512_setzero_##suffix();                                     \
        for (unsigned i = 0; i < sizeof v / sizeof *p; i++)                       \
            if (mask >> i & 1) v[i] = p[i];                                       \
        return v;                                                                 \
    }                                                                             \
    EMULATED void emulated_store_##suffix(element *p, unsigned mask, vector v) {  \
        for (unsigned i = 0; i < sizeof v / sizeof *p; i++)                       \
            if (mask >> i & 1) p[i] = v[i];                                       \
    }
EMULATE_MASKED_MOVES(ps, __m512, float)
EMULATE_MASKED_MOVES(pd, __m512d, double)

EMULATED __m512 emulated_convert(__m512i v) {
    int32_t integers[16];
    __m512 result = _mm512_setzero_ps();
    memcpy(integers, &v, sizeof v);
    for (int i = 0; i < 16; i++) result[i] = (float)integers[i];
    return result;
}

EMULATED __m512 emulated_permute(__m512 v, int control) {
    __m512 result = v;
    for (int i = 0; i < 16; i++) result[i] = v[i / 4 * 4 + (control >> i % 4 * 2 & 3)];
    return result;
}

EMULATED __m512 emulated_shuffle(__m512 a, __m512 b, int control) {
    __m512 result = a;
    for (int i = 0; i < 16; i++)
        result[i] = (i < 8 ? a : b)[(control >> i / 4 * 2 & 3) * 4 + i % 4];
    return result;
}

EMULATED __m512 emulated_from_halves(__m256i halves) {
    __m512 result = _mm512_setzero_ps();
    for (int i = 0; i < 16; i++) result[i] = _cvtsh_ss(((__v16hu)halves)[i]);
    return result;
}

EMULATED __m512i emulated_round(__m512 v) {
    __v16si result = {0};
    for (int i = 0; i < 16; i++) result[i] = _mm_cvtss_si32(_mm_set_ss(v[i]));
    return (__m512i)result;
}

EMULATED __m128i emulated_low_bytes(__m512i v) {
    __v16qu result = {0};
    for (int i = 0; i < 16; i++) result[i] = (unsigned char)((__v16si)v)[i];
    return (__m128i)result;
}

/* No register holds a whole vector here. */
#define KEEP_IN_ORDER(v) (void)(v)

#undef _mm512_madd_epi16 /* SIMDe's alias has too many arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm512_cvtph_ps emulated_from_halves
#define _mm512_cvtps_epi32 emulated_round
#define _mm512_cvtepi32_epi8 emulated_low_bytes

#undef _mm512_maskz_loadu_ps
#undef _mm512_maskz_loadu_pd
#undef _mm512_mask_storeu_ps
#undef _mm512_mask_storeu_pd
#undef _mm512_cvtepi32_ps
#undef _mm512_permute_ps
#undef _mm512_shuffle_f32x4
#define _mm512_maskz_loadu_ps emulated_load_ps
#define _mm512_maskz_loadu_pd emulated_load_pd
#define _mm512_mask_storeu_ps emulated_store_ps
#define _mm512_mask_storeu_pd emulated_store_pd
#define _mm512_cvtepi32_ps emulated_convert
#define _mm512_permute_ps emulated_permute
#define _mm512_shuffle_f32x4 emulated_shuffle
