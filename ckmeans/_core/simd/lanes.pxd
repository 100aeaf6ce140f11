# Lane selection, and the handling of a partial last vector.

from libc.string cimport memcpy
from ckmeans._core.simd.simd cimport (
    F32_LANES, F64_LANES, cast_to_f32, cast_to_f64, cast_to_i32, cast_to_u64, cmp_lt, cmp_nan_f64, extract_f64,
    load_f64, load_masked_f64, max_f32, splat_f32, store_f64, vec_f32, vec_f64, vec_i32, vec_u64, word_t,
)


cdef inline vec_i32 select_i32(vec_i32 mask, vec_i32 if_true, vec_i32 if_false) noexcept nogil:
    return if_true & mask | if_false & ~mask


cdef inline vec_f32 select_f32(vec_i32 mask, vec_f32 if_true, vec_f32 if_false) noexcept nogil:
    return cast_to_f32(select_i32(mask, cast_to_i32(if_true), cast_to_i32(if_false)))


cdef inline vec_f64 replace_nan(vec_f64 values, vec_f64 replacements) noexcept nogil:
    cdef vec_u64 is_nan = cmp_nan_f64(values)
    return cast_to_f64(cast_to_u64(replacements) & is_nan | cast_to_u64(values) & ~is_nan)


cdef inline vec_f32 set_inf_where_greater(vec_f32 values, vec_f32 keys, float threshold) noexcept nogil:
    """`values`, which must not be negative, with infinity in the lanes where `keys` exceeds `threshold`."""
    return max_f32(values, cast_to_f32(cmp_lt(splat_f32(threshold), keys) & 0x7F800000))


cdef inline word_t extract_first_word(vec_f32 v) noexcept nogil:
    cdef word_t word
    memcpy(&word, &v, sizeof(word_t))
    return word


cdef inline unsigned make_tail_mask(Py_ssize_t count) noexcept nogil:
    """A mask of the first `count` 32-bit lanes."""
    return (1u << min(count, <Py_ssize_t>F32_LANES)) - 1


cdef inline vec_f64 load_partial(const double* values, Py_ssize_t count) noexcept nogil:
    """Up to F64_LANES of `count` values, followed by zeros."""
    return load_f64(values) if count >= F64_LANES else load_masked_f64(values, count)


cdef inline void store_partial(double* out, vec_f64 v, Py_ssize_t count) noexcept nogil:
    """Store the first `count` lanes, or all of them if there are fewer."""
    cdef int lane
    if count >= F64_LANES:
        store_f64(out, v)
    else:
        for lane in range(F64_LANES):
            if lane < count:
                out[lane] = extract_f64(v, lane)
