/* The vector types, and the primitives that the vector extensions of GCC and Clang provide on every instruction set.
 * The including header defines F32_LANES first, and F32_STRIDE_2(o) and F64_STRIDE_2(o): the list o, o + 2, o + 4, ...
 * with one entry for each lane. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { F64_LANES = F32_LANES / 2 };

#define VECTOR(type, bytes) type __attribute__((vector_size(bytes), may_alias))
typedef VECTOR(float, 4 * F32_LANES) vec_f32;
typedef VECTOR(int32_t, 4 * F32_LANES) vec_i32;
typedef VECTOR(double, 4 * F32_LANES) vec_f64;
typedef VECTOR(uint64_t, 4 * F32_LANES) vec_u64;
typedef VECTOR(uint32_t, 4 * F32_LANES) vec_u32;
typedef VECTOR(int16_t, 4 * F32_LANES) vec_i16;
typedef VECTOR(int16_t, 2 * F32_LANES) half_vec_i16;
typedef union { float f32; int32_t i32; } word_t;

#ifdef __clang__
#define SHUFFLE(index_type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(index_type, a, b, ...) __builtin_shuffle(a, b, (index_type){__VA_ARGS__})
#endif
#define PRIMITIVE static inline __attribute__((always_inline))

PRIMITIVE vec_f32 load_f32(const void *p) { vec_f32 v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE vec_i32 load_i32(const void *p) { return (vec_i32)load_f32(p); }
PRIMITIVE vec_f64 load_f64(const void *p) { return (vec_f64)load_f32(p); }
PRIMITIVE void store_f32(void *p, vec_f32 v) { memcpy(p, &v, sizeof v); }
PRIMITIVE void store_i32(void *p, vec_i32 v) { store_f32(p, (vec_f32)v); }
PRIMITIVE void store_f64(void *p, vec_f64 v) { store_f32(p, (vec_f32)v); }
PRIMITIVE void store_as_i16(void *p, vec_i32 v) {
    half_vec_i16 narrowed = __builtin_convertvector(v, half_vec_i16);
    memcpy(p, &narrowed, sizeof narrowed);
}
PRIMITIVE void store_quads(float *p, ptrdiff_t stride, vec_f32 v) {
    for (int i = 0; i < F32_LANES / 4; i++) memcpy(p + i * stride, (char *)&v + 16 * i, 16);
}

PRIMITIVE vec_i32 splat_i32(int32_t x) { return x - (vec_i32){0}; }
PRIMITIVE vec_f32 splat_f32(float x) { return x - (vec_f32){0}; }
PRIMITIVE vec_f64 splat_f64(double x) { return x - (vec_f64){0}; }
PRIMITIVE vec_f32 broadcast_word(const void *p) { int32_t x; memcpy(&x, p, 4); return (vec_f32)splat_i32(x); }
PRIMITIVE vec_i32 get_lane_indices(void) { return (vec_i32){F32_STRIDE_2(0)} >> 1; }
PRIMITIVE double extract_f64(vec_f64 v, int lane) { return v[lane]; }
PRIMITIVE vec_f32 convert_to_f32(vec_i32 v) { return __builtin_convertvector(v, vec_f32); }

PRIMITIVE vec_f32 abs_f32(vec_f32 v) { return (vec_f32)((vec_i32)v & INT32_MAX); }
PRIMITIVE vec_f64 abs_f64(vec_f64 v) { return (vec_f64)((vec_u64)v & (uint64_t)INT64_MAX); }
PRIMITIVE vec_i32 extend_high_i8(vec_i32 v) { return (vec_i32)((vec_i16)v >> 8); }
PRIMITIVE vec_i32 extend_low_i8(vec_i32 v) { return extend_high_i8((vec_i32)((vec_u32)v << 8)); }
PRIMITIVE vec_i32 multiply_subtract_i16(vec_i32 a, vec_i32 b, vec_i32 c) {
    return (vec_i32)((vec_i16)a - (vec_i16)b * (vec_i16)c);
}

PRIMITIVE vec_i32 cmp_lt(vec_f32 a, vec_f32 b) {
    vec_i32 mask = a < b;
#if defined(__clang__) && F32_LANES == 8
    __asm__("" : "+x"(mask)); /* or a select and a store become a masked store, which is slow on AMD processors */
#endif
    return mask;
}
PRIMITIVE vec_i32 cmp_eq_i32(vec_i32 a, vec_i32 b) { return a == b; }
PRIMITIVE vec_i32 cmp_nan_f32(vec_f32 v) { return v != v; }
PRIMITIVE vec_u64 cmp_nan_f64(vec_f64 v) { return (vec_u64)(v != v); }
PRIMITIVE vec_f64 select_lt_f64(vec_f64 a, vec_f64 b, vec_f64 if_true, vec_f64 if_false) {
    vec_u64 mask = (vec_u64)(a < b);
    return (vec_f64)((mask & (vec_u64)if_true) | (~mask & (vec_u64)if_false));
}

PRIMITIVE vec_f32 unzip_even_f32(vec_f32 a, vec_f32 b) { return SHUFFLE(vec_i32, a, b, F32_STRIDE_2(0)); }
PRIMITIVE vec_f32 unzip_odd_f32(vec_f32 a, vec_f32 b) { return SHUFFLE(vec_i32, a, b, F32_STRIDE_2(1)); }
PRIMITIVE vec_f64 unzip_even_f64(vec_f64 a, vec_f64 b) { return SHUFFLE(vec_u64, a, b, F64_STRIDE_2(0)); }
PRIMITIVE vec_f64 unzip_odd_f64(vec_f64 a, vec_f64 b) { return SHUFFLE(vec_u64, a, b, F64_STRIDE_2(1)); }

PRIMITIVE vec_f32 gather_by_lane(const float *table, vec_i32 indices) {
    vec_f32 v = {0};
    for (int i = 0; i < F32_LANES; i++) v[i] = table[indices[i]];
    return v;
}

PRIMITIVE const int32_t *apply_compiler_barrier(const int32_t *p) { __asm__("" : "+r"(p) : : "memory"); return p; }
