/* The primitives for which neither SSE2 nor NEON has an instruction. */

PRIMITIVE vec_f32 load_masked_f32(const void *p, int count) {
    vec_f32 v = {0};
    for (int i = 0; i < F32_LANES; i++)
        if (i < count) { float x; memcpy(&x, (const char *)p + 4 * i, 4); v[i] = x; }
    return v;
}
PRIMITIVE vec_f64 load_widened_masked(const void *p, int count) { return widen_low(load_masked_f32(p, count)); }
PRIMITIVE vec_f64 load_i16_as_f64(const int16_t *p) { return (vec_f64){p[0], p[1]}; }
PRIMITIVE void store_f64_as_i16(int16_t *p, vec_f64 v) {
    vec_u64 rounded = (vec_u64)(v + 0x1.8p52); /* the low bits of the sum are the integer */
    p[0] = (int16_t)rounded[0];
    p[1] = (int16_t)rounded[1];
}
PRIMITIVE vec_f32 broadcast_quad(const void *p) { return load_f32(p); }
PRIMITIVE vec_f32 load_quads(const word_t *p, const int32_t *offsets) { return load_f32(p + offsets[0]); }

PRIMITIVE vec_i32 add_dot_i8(vec_i32 sum, const word_t *a, const word_t *b, int stride) {
    vec_i16 pair_sums = {0};
    for (int i = 0; i < INT8_DOT_WORDS; i++) {
        vec_i32 x = (vec_i32)broadcast_word(a + i), y = load_i32(b + i * stride);
        pair_sums += (vec_i16)extend_low_i8(x) * (vec_i16)extend_low_i8(y)
                   + (vec_i16)extend_high_i8(x) * (vec_i16)extend_high_i8(y);
    }
    return add_dot_i16(sum, (vec_i32)pair_sums, splat_i32(0x10001));
}
PRIMITIVE vec_i32 and_or(vec_i32 a, vec_i32 b, vec_i32 c) { return (a & b) | c; }

PRIMITIVE vec_f32 gather_f32(const float *table, int size, vec_i32 indices) { return gather_by_lane(table, indices); }
PRIMITIVE int compress_indices(int32_t *out, int32_t first, unsigned mask) {
    static const vec_i32 table[16] = {{0}, {0}, {1}, {0, 1}, {2}, {0, 2}, {1, 2}, {0, 1, 2}, {3}, {0, 3}, {1, 3},
                                      {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    store_i32(out, table[mask] + first);
    return (0x4332322132212110 >> 4 * mask) & 7; /* hexadecimal digit m is the population count of m */
}
PRIMITIVE int compress_lt_f64(double *out, vec_f64 v, vec_f64 a, vec_f64 b) {
    int count = a[0] < b[0];
    out[0] = v[0];
    out[count] = v[1];
    return count + (a[1] < b[1]);
}
