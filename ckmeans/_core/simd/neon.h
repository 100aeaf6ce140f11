/* The primitives for NEON, the baseline of AArch64. */
#include <arm_neon.h>

#define F32_LANES 4
enum { N_REGISTERS = 16, FAST_INT16_DOT = 0, FAST_INT8_DOT = 0, INT8_LIMIT = 45, INT8_DOT_WORDS = 4 };

#define F64_STRIDE_2(o) o, o + 2
#define F32_STRIDE_2(o) o, o + 2, o + 4, o + 6
#include "common.h"

PRIMITIVE vec_f32 zip_low(vec_f32 a, vec_f32 b) { return vzip1q_f32(a, b); }
PRIMITIVE vec_f32 zip_high(vec_f32 a, vec_f32 b) { return vzip2q_f32(a, b); }

PRIMITIVE vec_f64 widen_low(vec_f32 v) { return vcvt_f64_f32(vget_low_f32(v)); }
PRIMITIVE vec_f64 widen_high(vec_f32 v) { return vcvt_high_f64_f32(v); }
PRIMITIVE vec_f64 load_widened(const void *p) { return vcvt_f64_f32((float32x2_t)vld1_u8(p)); }
PRIMITIVE vec_f32 narrow_to_f32(vec_f64 low, vec_f64 high) { return vcvt_high_f32_f64(vcvt_f32_f64(low), high); }
PRIMITIVE vec_i32 round_to_i32(vec_f32 v) { return (vec_i32)vcvtnq_s32_f32(v); }

PRIMITIVE vec_f32 min_f32(vec_f32 a, vec_f32 b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
PRIMITIVE vec_f32 max_f32(vec_f32 a, vec_f32 b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
PRIMITIVE vec_f64 min_f64(vec_f64 a, vec_f64 b) { return vbslq_f64(vcltq_f64(a, b), a, b); }
PRIMITIVE vec_f64 max_f64(vec_f64 a, vec_f64 b) { return vbslq_f64(vcgtq_f64(a, b), a, b); }
PRIMITIVE vec_f32 sqrt_f32(vec_f32 v) { return vsqrtq_f32(v); }
PRIMITIVE vec_f64 sqrt_f64(vec_f64 v) { return vsqrtq_f64(v); }
PRIMITIVE vec_f32 multiply_add(vec_f32 a, vec_f32 b, vec_f32 c) { return vfmaq_f32(c, a, b); }
PRIMITIVE vec_f32 min_nonnegative(vec_f32 a, vec_f32 b) { return (vec_f32)vminq_s32((vec_i32)a, (vec_i32)b); }
PRIMITIVE vec_f32 max_nonnegative(vec_f32 a, vec_f32 b) { return (vec_f32)vmaxq_s32((vec_i32)a, (vec_i32)b); }
PRIMITIVE vec_i32 min_i32(vec_i32 a, vec_i32 b) { return vminq_s32(a, b); }
PRIMITIVE vec_i32 max_i32(vec_i32 a, vec_i32 b) { return vmaxq_s32(a, b); }
PRIMITIVE vec_i32 add_dot_i16(vec_i32 sum, vec_i32 a, vec_i32 b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sum + (vec_i32)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
PRIMITIVE vec_i32 max_abs_i16(vec_i32 a, vec_i32 b) {
    return (vec_i32)vmaxq_s16((int16x8_t)a, vabsq_s16((int16x8_t)b));
}
PRIMITIVE vec_i32 mulhrs_i16(vec_i32 a, vec_i32 b) { return (vec_i32)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b); }

PRIMITIVE unsigned pack_lane_bits(vec_i32 comparison) { return vaddvq_s32(comparison & (1 << get_lane_indices())); }
PRIMITIVE unsigned mask_le(vec_f32 a, vec_f32 b) { return pack_lane_bits(a <= b); }
PRIMITIVE unsigned mask_ne(vec_i32 a, vec_i32 b) { return pack_lane_bits(a != b); }
PRIMITIVE unsigned mask_sign(vec_f32 v) { return pack_lane_bits((vec_i32)v < 0); }
PRIMITIVE int all_le(vec_f64 a, vec_f64 b) { return vminvq_u32((uint32x4_t)(a <= b)) != 0; }

#include "fallbacks_128.h"
