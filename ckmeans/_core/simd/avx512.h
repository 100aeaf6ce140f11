/* The primitives for AVX-512 with VNNI. */
#include <immintrin.h>

#define F32_LANES 16
enum { N_REGISTERS = 32, FAST_INT16_DOT = 1, FAST_INT8_DOT = 1, INT8_LIMIT = 127, INT8_DOT_WORDS = 1 };

#define F64_STRIDE_2(o) o, o + 2, o + 4, o + 6, o + 8, o + 10, o + 12, o + 14
#define F32_STRIDE_2(o) F64_STRIDE_2(o), F64_STRIDE_2(o + 16)
#define INTRINSIC(name) _mm512_##name
typedef __m512i native_int;
#include "common.h"
#include "x86.h"

PRIMITIVE vec_f32 load_masked_f32(const void *p, int count) { return _mm512_maskz_loadu_ps((1u << count) - 1, p); }
PRIMITIVE vec_f32 broadcast_quad(const void *p) { return _mm512_broadcast_f32x4(_mm_loadu_ps((const float *)p)); }
PRIMITIVE vec_f32 load_quads(const word_t *p, const int32_t *offsets) {
    const float *base = (const float *)p;
    vec_f32 v = _mm512_castps128_ps512(_mm_loadu_ps(base + offsets[0]));
    v = _mm512_insertf32x4(v, _mm_loadu_ps(base + offsets[4]), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps(base + offsets[8]), 2);
    return _mm512_insertf32x4(v, _mm_loadu_ps(base + offsets[12]), 3);
}

PRIMITIVE vec_f64 widen_low(vec_f32 v) { return _mm512_cvtps_pd(_mm512_castps512_ps256(v)); }
PRIMITIVE vec_f64 widen_high(vec_f32 v) { return _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1)); }
PRIMITIVE vec_f64 load_widened(const void *p) { return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)p)); }
PRIMITIVE vec_f64 load_widened_masked(const void *p, int count) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << count) - 1, p));
}
PRIMITIVE vec_f64 load_i16_as_f64(const int16_t *p) {
    return _mm512_cvtepi32_pd(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)p)));
}
PRIMITIVE void store_f64_as_i16(int16_t *p, vec_f64 v) {
    _mm_storeu_si128((__m128i *)p, _mm256_cvtepi32_epi16(_mm512_cvtpd_epi32(v)));
}
PRIMITIVE vec_f32 narrow_to_f32(vec_f64 low, vec_f64 high) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
}

/* These use assembly because GCC copies `sum` twice around the intrinsics. */
PRIMITIVE vec_i32 add_dot_i16(vec_i32 sum, vec_i32 a, vec_i32 b) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
PRIMITIVE vec_i32 add_dot_i8(vec_i32 sum, const word_t *a, const word_t *b, int stride) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(broadcast_word(a)), "v"(load_i32(b)));
    return sum;
}

PRIMITIVE unsigned mask_le(vec_f32 a, vec_f32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
PRIMITIVE unsigned mask_ne(vec_i32 a, vec_i32 b) { return _mm512_cmpneq_epi32_mask((native_int)a, (native_int)b); }
PRIMITIVE unsigned mask_sign(vec_f32 v) { return _mm512_movepi32_mask((native_int)v); }
PRIMITIVE int all_le(vec_f64 a, vec_f64 b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ) == 0xFF; }
PRIMITIVE vec_i32 and_or(vec_i32 a, vec_i32 b, vec_i32 c) {
    return (vec_i32)_mm512_ternarylogic_epi32((native_int)a, (native_int)b, (native_int)c, 0xEA);
}

PRIMITIVE vec_f32 gather_f32(const float *table, int size, vec_i32 indices) {
    native_int index = (native_int)indices;
    vec_f32 v = _mm512_permutex2var_ps(load_f32(table), index, load_f32(table + 16));
    if (size > 256) return _mm512_i32gather_ps(index, table, 4);
    for (int i = 32; i < size; i += 32)
        v = _mm512_mask_mov_ps(v, _mm512_cmpge_epi32_mask(index, (native_int)splat_i32(i)),
                               _mm512_permutex2var_ps(load_f32(table + i), index, load_f32(table + i + 16)));
    return v;
}
PRIMITIVE int compress_indices(int32_t *out, int32_t first, unsigned mask) {
    store_i32(out, (vec_i32)_mm512_maskz_compress_epi32(mask, (native_int)(get_lane_indices() + first)));
    return __builtin_popcount(mask);
}
PRIMITIVE int compress_lt_f64(double *out, vec_f64 v, vec_f64 a, vec_f64 b) {
    __mmask8 mask = _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
    store_f64(out, _mm512_maskz_compress_pd(mask, v));
    return __builtin_popcount(mask);
}
