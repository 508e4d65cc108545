/* Products with narrow weights: halves, or bytes called levels.

   In each round of a product, a lane takes one half, or TERMS levels that are consecutive in depth.
   A panel is [round][column][term], and then a scale for each column. */

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "narrow weights are packed for little-endian processors"
#endif

/* The vector headers read only the parts of this that float32 needs. */
#if defined(__AVX512F__) || defined(__AVXVNNI__) || defined(__F16C__)
#include <immintrin.h>
#endif

#define LANE_BYTES (WEIGHTS_ARE_HALVES ? 2 : TERMS)
#define LARGEST_LEVEL 127

/* Without an instruction for it, a half's bits move to a float's places, and its exponent gets a
   float's bias. That is right for normal halves; v_load_weights mends the others. */
#define HALF_SHIFT 13
#define HALF_FIELDS 0x8FFFE000u
#define HALF_REBIAS (112u << 23)

/* Sums of integers may be reordered, and gcc would do so until they no longer fit the registers. */
#if defined(__GNUC__) && !defined(KEEP_IN_ORDER)
#define KEEP_IN_ORDER(v) __asm__("" : "+v"(v))
#elif !defined(KEEP_IN_ORDER)
#define KEEP_IN_ORDER(v) (void)(v)
#endif

INLINE int32_t load_word(const void *p) {
    int32_t word;
    memcpy(&word, p, sizeof word);
    return word;
}
