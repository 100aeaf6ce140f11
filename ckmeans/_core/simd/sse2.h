/* The primitives for SSE2, the baseline of x86-64. */
#include <emmintrin.h>

#define F32_LANES 4
enum { N_REGISTERS = 16, FAST_INT16_DOT = 1, FAST_INT8_DOT = 0, INT8_LIMIT = 45, INT8_DOT_WORDS = 4 };

#define F64_STRIDE_2(o) o, o + 2
#define F32_STRIDE_2(o) o, o + 2, o + 4, o + 6
#define INTRINSIC(name) _mm_##name
typedef __m128i native_int;
#include "common.h"
#include "x86.h"

PRIMITIVE vec_f64 widen_low(vec_f32 v) { return _mm_cvtps_pd(v); }
PRIMITIVE vec_f64 widen_high(vec_f32 v) { return _mm_cvtps_pd(_mm_movehl_ps(v, v)); }
PRIMITIVE vec_f64 load_widened(const void *p) { return widen_low((vec_f32)_mm_loadl_epi64((const native_int *)p)); }
PRIMITIVE vec_f32 narrow_to_f32(vec_f64 low, vec_f64 high) {
    return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
}

PRIMITIVE vec_f32 multiply_add(vec_f32 a, vec_f32 b, vec_f32 c) { return a * b + c; }
PRIMITIVE vec_f32 min_nonnegative(vec_f32 a, vec_f32 b) { return _mm_min_ps(a, b); }
PRIMITIVE vec_f32 max_nonnegative(vec_f32 a, vec_f32 b) { return _mm_max_ps(a, b); }
PRIMITIVE vec_i32 min_i32(vec_i32 a, vec_i32 b) { return a ^ ((a ^ b) & (a > b)); }
PRIMITIVE vec_i32 max_i32(vec_i32 a, vec_i32 b) { return b ^ ((a ^ b) & (a > b)); }
PRIMITIVE vec_i32 add_dot_i16(vec_i32 sum, vec_i32 a, vec_i32 b) {
    return sum + (vec_i32)_mm_madd_epi16((native_int)a, (native_int)b);
}
PRIMITIVE vec_i32 max_abs_i16(vec_i32 a, vec_i32 b) {
    return (vec_i32)_mm_max_epi16((native_int)a, _mm_max_epi16((native_int)b, (native_int)-(vec_i16)b));
}
PRIMITIVE vec_i32 mulhrs_i16(vec_i32 a, vec_i32 b) {
    return (vec_i32)(((vec_i16)_mm_mulhi_epi16((native_int)a, _mm_slli_epi16((native_int)b, 2)) + 1) >> 1);
}

PRIMITIVE unsigned mask_le(vec_f32 a, vec_f32 b) { return _mm_movemask_ps((vec_f32)(a <= b)); }
PRIMITIVE unsigned mask_ne(vec_i32 a, vec_i32 b) { return _mm_movemask_ps((vec_f32)(a != b)); }
PRIMITIVE unsigned mask_sign(vec_f32 v) { return _mm_movemask_ps(v); }
PRIMITIVE int all_le(vec_f64 a, vec_f64 b) { return _mm_movemask_pd((vec_f64)(a <= b)) == 3; }

#include "fallbacks_128.h"
