/* Vectors of one lane, in plain C. This is also the list of what an instruction set provides.

   Pointers need no more than the alignment of a real. Strides count elements and may be negative.
   A count lies in 1..LANES, and is meant to be a constant. */

#define LANES 1
typedef real vec;
typedef int lane_mask;

/* Without an instruction for it, the library's fma is very slow. */
#if defined(__FMA__) || defined(__aarch64__) || \
    (REAL_IS_DOUBLE ? defined(__FP_FAST_FMA) : defined(__FP_FAST_FMAF))
#define FMA_IS_FUSED 1
INLINE vec v_fma(vec a, vec b, vec c) { return LIBM(__builtin_fma)(a, b, c); }
#else
#define FMA_IS_FUSED 0
INLINE vec v_fma(vec a, vec b, vec c) { return a * b + c; }
#endif

INLINE vec v_splat(real value) { return value; }
INLINE real v_first_lane(vec v) { return v; }
INLINE vec v_load(const real *p) { return *p; }
INLINE void v_store(real *p, vec v) { *p = v; }

/* These touch `count` elements only; the other lanes load as zero. */
INLINE vec v_load_first(const real *p, int count) { return (void)count, *p; }
INLINE void v_store_first(real *p, vec v, int count) { (void)count, *p = v; }
INLINE vec v_load_strided(const real *p, ptrdiff_t stride, int count) {
    return (void)stride, (void)count, *p;
}

INLINE vec v_add(vec a, vec b) { return a + b; }
INLINE vec v_sub(vec a, vec b) { return a - b; }
INLINE vec v_mul(vec a, vec b) { return a * b; }
INLINE vec v_div(vec a, vec b) { return a / b; }
INLINE vec v_fnma(vec a, vec b, vec c) { return v_fma(-a, b, c); }
INLINE vec v_neg(vec v) { return -v; }
INLINE vec v_abs(vec v) { return LIBM(fabs)(v); }
INLINE vec v_floor(vec v) { return LIBM(floor)(v); }
INLINE vec v_sqrt(vec v) { return LIBM(sqrt)(v); }
INLINE vec v_copy_sign(vec magnitude, vec sign) { return LIBM(copysign)(magnitude, sign); }

/* The cheapest clamps that keep a NaN in v. The limit is never NaN. */
INLINE vec v_at_most(vec v, vec limit) { return limit < v ? limit : v; }
INLINE vec v_at_least(vec v, vec limit) { return limit > v ? limit : v; }

/* These keep a NaN in either operand. */
INLINE vec v_minimum(vec a, vec b) { return a < b || a != a ? a : b; }
INLINE vec v_maximum(vec a, vec b) { return a > b || a != a ? a : b; }

INLINE lane_mask mask_less(vec a, vec b) { return a < b; }
INLINE lane_mask mask_less_equal(vec a, vec b) { return a <= b; }
INLINE lane_mask mask_equal(vec a, vec b) { return a == b; }
INLINE vec v_select(lane_mask chosen, vec a, vec b) { return chosen ? a : b; }

/* Lane i takes lane i ^ distance, a power of two below LANES. */
INLINE vec v_swap_lanes(vec v, int distance) { return (void)distance, v; }
INLINE void v_transpose(vec rows[LANES]) { (void)rows; }

/* Writes the sum of each vector's lanes. */
INLINE void v_store_sums4(real *p, vec a, vec b, vec c, vec d) {
    p[0] = a, p[1] = b, p[2] = c, p[3] = d;
}

#if !REAL_IS_DOUBLE
typedef union {
    float value;
    uint32_t bits;
} float_bits;

/* The bits of v, moved up so that the lowest become the exponent. */
INLINE vec v_shift_to_exponent(vec v) {
    float_bits word = {v};
    word.bits <<= 23;
    return word.value;
}

/* The biased exponent of a positive v, as a number. */
INLINE vec v_exponent_field(vec v) {
    float_bits word = {v};
    return (float)(int32_t)(word.bits >> 23);
}

INLINE vec v_subtract_bits(vec a, vec b) {
    float_bits word = {a}, other = {b};
    word.bits -= other.bits;
    return word.value;
}
#endif
