/* Vectors of 128 bits, for 64-bit Arm. */

#if !defined(__aarch64__) || !defined(__ARM_NEON)
#error "this file uses NEON: build it for aarch64, with -march=armv8-a or later"
#endif

#include <arm_neon.h>

#if REAL_IS_DOUBLE
#define LANES 2
#define NEON(name) name##_f64
typedef float64x2_t vec;
typedef uint64x2_t lane_mask;
#else
#define LANES 4
#define NEON(name) name##_f32
typedef float32x4_t vec;
typedef uint32x4_t lane_mask;
#endif
#define FMA_IS_FUSED 1

INLINE vec v_splat(real value) { return NEON(vdupq_n)(value); }
INLINE real v_first_lane(vec v) { return NEON(vgetq_lane)(v, 0); }
INLINE vec v_load(const real *p) { return NEON(vld1q)(p); }
INLINE void v_store(real *p, vec v) { NEON(vst1q)(p, v); }

INLINE vec v_load_strided(const real *p, ptrdiff_t stride, int count) {
    vec v = NEON(vld1q_lane)(p, v_splat(0), 0);
    if (count > 1) v = NEON(vld1q_lane)(p + stride, v, 1);
#if LANES == 4
    if (count > 2) v = vld1q_lane_f32(p + 2 * stride, v, 2);
    if (count > 3) v = vld1q_lane_f32(p + 3 * stride, v, 3);
#endif
    return v;
}

INLINE vec v_load_first(const real *p, int count) {
    return count == LANES ? v_load(p) : v_load_strided(p, 1, count);
}

INLINE void v_store_first(real *p, vec v, int count) {
    if (count == LANES) v_store(p, v);
    else if (count == 1) NEON(vst1q_lane)(p, v, 0);
    else NEON(vst1)(p, NEON(vget_low)(v));
    if (count == 3) NEON(vst1q_lane)(p + 2, v, LANES / 2);
}

INLINE vec v_add(vec a, vec b) { return NEON(vaddq)(a, b); }
INLINE vec v_sub(vec a, vec b) { return NEON(vsubq)(a, b); }
INLINE vec v_mul(vec a, vec b) { return NEON(vmulq)(a, b); }
INLINE vec v_div(vec a, vec b) { return NEON(vdivq)(a, b); }
INLINE vec v_fma(vec a, vec b, vec c) { return NEON(vfmaq)(c, a, b); }
INLINE vec v_fnma(vec a, vec b, vec c) { return NEON(vfmsq)(c, a, b); }
INLINE vec v_neg(vec v) { return NEON(vnegq)(v); }
INLINE vec v_abs(vec v) { return NEON(vabsq)(v); }
INLINE vec v_floor(vec v) { return NEON(vrndmq)(v); }
INLINE vec v_sqrt(vec v) { return NEON(vsqrtq)(v); }
INLINE vec v_copy_sign(vec magnitude, vec sign) {
    return NEON(vbslq)((lane_mask)v_splat(-0.0f), sign, magnitude);
}

/* NEON's min and max keep a NaN in either operand. */
INLINE vec v_minimum(vec a, vec b) { return NEON(vminq)(a, b); }
INLINE vec v_maximum(vec a, vec b) { return NEON(vmaxq)(a, b); }
INLINE vec v_at_most(vec v, vec limit) { return v_minimum(v, limit); }
INLINE vec v_at_least(vec v, vec limit) { return v_maximum(v, limit); }

INLINE lane_mask mask_less(vec a, vec b) { return NEON(vcltq)(a, b); }
INLINE lane_mask mask_less_equal(vec a, vec b) { return NEON(vcleq)(a, b); }
INLINE lane_mask mask_equal(vec a, vec b) { return NEON(vceqq)(a, b); }
INLINE vec v_select(lane_mask chosen, vec a, vec b) { return NEON(vbslq)(chosen, a, b); }

#if REAL_IS_DOUBLE
INLINE vec v_swap_lanes(vec v, int distance) { return (void)distance, vextq_f64(v, v, 1); }

INLINE void v_store_sums4(real *p, vec a, vec b, vec c, vec d) {
    v_store(p, vpaddq_f64(a, b));
    v_store(p + 2, vpaddq_f64(c, d));
}

INLINE void v_transpose(vec rows[LANES]) {
    const vec low = vzip1q_f64(rows[0], rows[1]);
    rows[1] = vzip2q_f64(rows[0], rows[1]);
    rows[0] = low;
}
#else
INLINE vec v_swap_lanes(vec v, int distance) {
    return distance == 2 ? vextq_f32(v, v, 2) : vrev64q_f32(v);
}

INLINE void v_store_sums4(real *p, vec a, vec b, vec c, vec d) {
    v_store(p, vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)));
}

INLINE void v_transpose(vec rows[LANES]) {
    const float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(even.val[0], odd.val[0]);
    rows[1] = vzip2q_f32(even.val[0], odd.val[0]);
    rows[2] = vzip1q_f32(even.val[1], odd.val[1]);
    rows[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

INLINE vec v_shift_to_exponent(vec v) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(v), 23));
}

INLINE vec v_exponent_field(vec v) {
    return vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(v), 23));
}

INLINE vec v_subtract_bits(vec a, vec b) {
    return vreinterpretq_f32_u32(vsubq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
}
#endif
