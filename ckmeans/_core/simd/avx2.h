/* The primitives for AVX2 with FMA. */
#include <immintrin.h>

#define F32_LANES 8
enum { N_REGISTERS = 16, FAST_INT16_DOT = 1, FAST_INT8_DOT = 1, INT8_LIMIT = 45, INT8_DOT_WORDS = 4 };

#define F64_STRIDE_2(o) o, o + 2, o + 4, o + 6
#define F32_STRIDE_2(o) F64_STRIDE_2(o), F64_STRIDE_2(o + 8)
#define INTRINSIC(name) _mm256_##name
typedef __m256i native_int;
#include "common.h"
#include "x86.h"

PRIMITIVE vec_f32 load_masked_f32(const void *p, int count) {
    return _mm256_maskload_ps((const float *)p, (native_int)(get_lane_indices() < count));
}
PRIMITIVE vec_f32 broadcast_quad(const void *p) { return _mm256_broadcast_ps((const __m128 *)p); }
PRIMITIVE vec_f32 load_quads(const word_t *p, const int32_t *offsets) {
    const float *base = (const float *)p;
    vec_f32 low = _mm256_castps128_ps256(_mm_loadu_ps(base + offsets[0]));
    return _mm256_insertf128_ps(low, _mm_loadu_ps(base + offsets[4]), 1);
}

PRIMITIVE vec_f64 widen_low(vec_f32 v) { return _mm256_cvtps_pd(_mm256_castps256_ps128(v)); }
PRIMITIVE vec_f64 widen_high(vec_f32 v) { return _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1)); }
PRIMITIVE vec_f64 load_widened(const void *p) { return _mm256_cvtps_pd(_mm_loadu_ps((const float *)p)); }
PRIMITIVE vec_f64 load_widened_masked(const void *p, int count) {
    const VECTOR(int32_t, 16) lanes = {0, 1, 2, 3};
    return _mm256_cvtps_pd(_mm_maskload_ps((const float *)p, (__m128i)(lanes < count)));
}
PRIMITIVE vec_f64 load_i16_as_f64(const int16_t *p) {
    return _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_loadl_epi64((const __m128i *)p)));
}
PRIMITIVE void store_f64_as_i16(int16_t *p, vec_f64 v) {
    __m128i rounded = _mm256_cvtpd_epi32(v);
    _mm_storel_epi64((__m128i *)p, _mm_packs_epi32(rounded, rounded));
}
PRIMITIVE vec_f32 narrow_to_f32(vec_f64 low, vec_f64 high) {
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}

PRIMITIVE vec_i32 add_dot_i16(vec_i32 sum, vec_i32 a, vec_i32 b) {
    return sum + (vec_i32)_mm256_madd_epi16((native_int)a, (native_int)b);
}
PRIMITIVE vec_i32 add_dot_i8(vec_i32 sum, const word_t *a, const word_t *b, int stride) {
    vec_i16 pair_sums = {0};
    for (int i = 0; i < INT8_DOT_WORDS; i++)
        pair_sums += (vec_i16)_mm256_maddubs_epi16((native_int)broadcast_word(a + i),
                                                   (native_int)load_i32(b + i * stride));
    return add_dot_i16(sum, (vec_i32)pair_sums, splat_i32(0x10001));
}

PRIMITIVE unsigned mask_le(vec_f32 a, vec_f32 b) { return _mm256_movemask_ps((vec_f32)(a <= b)); }
PRIMITIVE unsigned mask_ne(vec_i32 a, vec_i32 b) { return _mm256_movemask_ps((vec_f32)(a != b)); }
PRIMITIVE unsigned mask_sign(vec_f32 v) { return _mm256_movemask_ps(v); }
PRIMITIVE int all_le(vec_f64 a, vec_f64 b) { return _mm256_movemask_pd((vec_f64)(a <= b)) == 0xF; }
PRIMITIVE vec_i32 and_or(vec_i32 a, vec_i32 b, vec_i32 c) { return (a & b) | c; }

PRIMITIVE vec_f32 gather_f32(const float *table, int size, vec_i32 indices) {
    if (size > 32) return gather_by_lane(table, indices);
    vec_f32 v = _mm256_permutevar8x32_ps(load_f32(table), (native_int)indices);
    for (int i = 8; i < size; i += 8)
        v = _mm256_blendv_ps(_mm256_permutevar8x32_ps(load_f32(table + i), (native_int)indices), v,
                             (vec_f32)(indices - i));
    return v;
}

/* Entry m of the table holds the indices of the set bits of m, one in each byte. */
#define LANE_BYTE(m, i) (uint64_t)((m) >> i & 1) * i << 8 * __builtin_popcount((m) & ((1 << i) - 1))
#define ENTRY(m) LANE_BYTE(m, 1) | LANE_BYTE(m, 2) | LANE_BYTE(m, 3) | LANE_BYTE(m, 4) | LANE_BYTE(m, 5) \
               | LANE_BYTE(m, 6) | LANE_BYTE(m, 7)
#define ENTRIES_4(m) ENTRY(m), ENTRY(m + 1), ENTRY(m + 2), ENTRY(m + 3)
#define ENTRIES_16(m) ENTRIES_4(m), ENTRIES_4(m + 4), ENTRIES_4(m + 8), ENTRIES_4(m + 12)
#define ENTRIES_64(m) ENTRIES_16(m), ENTRIES_16(m + 16), ENTRIES_16(m + 32), ENTRIES_16(m + 48)
PRIMITIVE int compress_indices(int32_t *out, int32_t first, unsigned mask) {
    static const uint64_t table[256] = {ENTRIES_64(0), ENTRIES_64(64), ENTRIES_64(128), ENTRIES_64(192)};
    store_i32(out, (vec_i32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(table + mask))) + first);
    return __builtin_popcount(mask);
}
PRIMITIVE int compress_lt_f64(double *out, vec_f64 v, vec_f64 a, vec_f64 b) {
    int32_t words[F32_LANES];
    int n_words = compress_indices(words, 0, mask_sign((vec_f32)(a < b)));
    store_f32(out, _mm256_permutevar8x32_ps((vec_f32)v, (native_int)load_i32(words)));
    return n_words >> 1;
}
