# Horizontal reductions. The order of a sum depends on the vector width, so it must be exact or must decide no result.

from libc.stdint cimport int32_t
from ckmeans._core.simd.lanes cimport extract_first_word
from ckmeans._core.simd.simd cimport (
    F32_LANES, F64_LANES, cast_to_f32, cast_to_i32, count_trailing_zeros, extract_f64, load_f32, max_f32, max_f64,
    min_f32, multiply_add, splat_f32, unzip_even_f32, unzip_even_f64, unzip_odd_f32, unzip_odd_f64, vec_f32, vec_f64,
    vec_i32, widen_high, widen_low, word_t,
)


cdef inline double reduce_sum_f64(vec_f64 v) noexcept nogil:
    cdef int _level
    for _level in range(count_trailing_zeros(F64_LANES)):
        v = unzip_even_f64(v, v) + unzip_odd_f64(v, v)
    return extract_f64(v, 0)


cdef inline double reduce_sum_f32(vec_f32 v) noexcept nogil:
    return reduce_sum_f64(widen_low(v) + widen_high(v))


cdef inline int32_t reduce_sum_i32(vec_i32 v) noexcept nogil:
    cdef int _level
    for _level in range(count_trailing_zeros(F32_LANES)):
        v = (cast_to_i32(unzip_even_f32(cast_to_f32(v), cast_to_f32(v)))
             + cast_to_i32(unzip_odd_f32(cast_to_f32(v), cast_to_f32(v))))
    return extract_first_word(cast_to_f32(v)).i32


cdef inline double reduce_max_f64(vec_f64 v) noexcept nogil:
    cdef int _level
    for _level in range(count_trailing_zeros(F64_LANES)):
        v = max_f64(unzip_even_f64(v, v), unzip_odd_f64(v, v))
    return extract_f64(v, 0)


cdef inline word_t reduce_min_f32(vec_f32 v) noexcept nogil:
    cdef int _level
    for _level in range(count_trailing_zeros(F32_LANES)):
        v = min_f32(unzip_even_f32(v, v), unzip_odd_f32(v, v))
    return extract_first_word(v)


cdef inline vec_f32 reduce_vectors(vec_f32* vectors, bint use_max) noexcept nogil:
    """Lane i of the result is the sum or maximum of vectors[i]. All F32_LANES vectors are overwritten."""
    cdef int level, i
    cdef vec_f32 even, odd
    for level in range(count_trailing_zeros(F32_LANES)):
        for i in range(F32_LANES >> (level + 1)):
            even = unzip_even_f32(vectors[2 * i], vectors[2 * i + 1])
            odd = unzip_odd_f32(vectors[2 * i], vectors[2 * i + 1])
            vectors[i] = max_f32(even, odd) if use_max else even + odd
    return vectors[0]


cdef inline vec_f32 sum_each_vector(vec_f32* vectors) noexcept nogil:
    return reduce_vectors(vectors, False)


cdef inline vec_f32 max_each_vector(vec_f32* vectors) noexcept nogil:
    return reduce_vectors(vectors, True)


cdef inline vec_f32 sum_squares(const word_t* first, Py_ssize_t count, Py_ssize_t stride) noexcept nogil:
    """The lane-wise sum of squares of `count` float32 vectors that are `stride` words apart."""
    cdef vec_f32 x, y, even = splat_f32(0), odd = splat_f32(0)
    cdef Py_ssize_t i
    for i in range(0, count - 1, 2):
        x = load_f32(first + i * stride)
        y = load_f32(first + (i + 1) * stride)
        even = multiply_add(x, x, even)
        odd = multiply_add(y, y, odd)
    if count % 2:
        x = load_f32(first + (count - 1) * stride)
        even = multiply_add(x, x, even)
    return even + odd
