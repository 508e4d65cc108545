/* Narrow arithmetic for NEON, with dot products where the flags allow. */

#define CONVERTS_HALVES 1
INLINE vec v_load_halves(const void *p) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(p))); }

typedef int32x4_t v_sums;

INLINE v_sums v_splat_sums(int32_t value) { return vdupq_n_s32(value); }
INLINE v_sums v_add_sums(v_sums a, v_sums b) { return vaddq_s32(a, b); }
INLINE vec v_from_sums(v_sums sums) { return vcvtq_f32_s32(sums); }

INLINE int16x4_t as_shorts(vec v) { return vmovn_s32(vcvtq_s32_f32(v)); }

#if TERMS == 4
typedef int8x16_t v_levels;

INLINE v_levels v_load_levels(const void *p) { return vld1q_s8(p); }
INLINE void v_store_levels(void *p, vec v) {
    const int8x8_t bytes = vmovn_s16(vcombine_s16(as_shorts(v), as_shorts(v)));
    memcpy(p, &bytes, 4);
}
INLINE v_levels v_broadcast_levels(const void *p) { return vreinterpretq_s8_s32(vdupq_n_s32(load_word(p))); }
INLINE v_sums v_dot(v_levels a, v_levels w, v_sums sums) { return vdotq_s32(sums, w, a); }
#else
typedef int16x8_t v_levels;

INLINE v_levels v_load_levels(const void *p) { return vmovl_s8(vld1_s8(p)); }
INLINE void v_store_levels(void *p, vec v) { vst1_s8(p, vreinterpret_s8_s16(as_shorts(v))); }
INLINE v_levels v_broadcast_levels(const void *p) { return vreinterpretq_s16_s32(vdupq_n_s32(load_word(p))); }
INLINE v_sums v_dot(v_levels a, v_levels w, v_sums sums) { return vpadalq_s16(sums, vmulq_s16(a, w)); }
#endif
