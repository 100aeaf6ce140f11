/* The primitives that differ among the x86 instruction sets only in the intrinsic's prefix, which INTRINSIC adds. */

PRIMITIVE vec_f32 zip_low(vec_f32 a, vec_f32 b) { return INTRINSIC(unpacklo_ps)(a, b); }
PRIMITIVE vec_f32 zip_high(vec_f32 a, vec_f32 b) { return INTRINSIC(unpackhi_ps)(a, b); }
PRIMITIVE vec_i32 round_to_i32(vec_f32 v) { return (vec_i32)INTRINSIC(cvtps_epi32)(v); }
PRIMITIVE vec_f32 min_f32(vec_f32 a, vec_f32 b) { return INTRINSIC(min_ps)(a, b); }
PRIMITIVE vec_f32 max_f32(vec_f32 a, vec_f32 b) { return INTRINSIC(max_ps)(a, b); }
PRIMITIVE vec_f64 min_f64(vec_f64 a, vec_f64 b) { return INTRINSIC(min_pd)(a, b); }
PRIMITIVE vec_f64 max_f64(vec_f64 a, vec_f64 b) { return INTRINSIC(max_pd)(a, b); }
PRIMITIVE vec_f32 sqrt_f32(vec_f32 v) { return INTRINSIC(sqrt_ps)(v); }
PRIMITIVE vec_f64 sqrt_f64(vec_f64 v) { return INTRINSIC(sqrt_pd)(v); }

#if F32_LANES > 4 /* SSE2 lacks these instructions */
PRIMITIVE vec_f32 multiply_add(vec_f32 a, vec_f32 b, vec_f32 c) { return INTRINSIC(fmadd_ps)(a, b, c); }
PRIMITIVE vec_f32 min_nonnegative(vec_f32 a, vec_f32 b) {
    return (vec_f32)INTRINSIC(min_epi32)((native_int)a, (native_int)b);
}
PRIMITIVE vec_f32 max_nonnegative(vec_f32 a, vec_f32 b) {
    return (vec_f32)INTRINSIC(max_epi32)((native_int)a, (native_int)b);
}
PRIMITIVE vec_i32 min_i32(vec_i32 a, vec_i32 b) { return (vec_i32)min_nonnegative((vec_f32)a, (vec_f32)b); }
PRIMITIVE vec_i32 max_i32(vec_i32 a, vec_i32 b) { return (vec_i32)max_nonnegative((vec_f32)a, (vec_f32)b); }
PRIMITIVE vec_i32 max_abs_i16(vec_i32 a, vec_i32 b) {
    return (vec_i32)INTRINSIC(max_epi16)((native_int)a, INTRINSIC(abs_epi16)((native_int)b));
}
PRIMITIVE vec_i32 mulhrs_i16(vec_i32 a, vec_i32 b) {
    return (vec_i32)INTRINSIC(mulhrs_epi16)((native_int)a, (native_int)b);
}
#endif
