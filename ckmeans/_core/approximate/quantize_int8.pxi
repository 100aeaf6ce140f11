# Requantizes INT16 rows to int8. They get a larger scale and error bound, so error_bounds.pxi applies unchanged.
#
# In an int8 row of h words, word j interleaves the INT16 words j and h + j. The metadata follows; there are no levels.

from libc.stdint cimport int32_t
from ckmeans._core.approximate.packed_format cimport (
    ERROR_BOUND, METADATA_WORDS, PackedFormat, QUANTIZATION_SCALE, SQUARED_NORM, UNIT_ROUNDOFF,
)
from ckmeans._core.platform.integers cimport ceil_div, get_tail_offset
from ckmeans._core.simd.reductions cimport max_each_vector, sum_each_vector
from ckmeans._core.simd.simd cimport (
    F32_LANES, add_dot_i16, cast_to_i32, convert_to_f32, load_f32, load_i32, load_masked_f32, max_abs_i16, max_f32,
    mulhrs_i16, multiply_add, multiply_subtract_i16, round_to_i32, splat_f32, splat_i32, sqrt_f32, store_f32, store_i32,
    vec_f32, vec_i32, word_t,
)


cdef inline Py_ssize_t get_int8_words(const PackedFormat* format) noexcept nogil:
    return ceil_div(format.n_words, 2)


cdef struct Requantizer:
    # These three hold the same int16 value in both halves of each lane.
    vec_i32 ratio  # the new scale over the old one
    vec_i32 inverse_ratio  # 2^15 / ratio
    vec_i32 bias
    vec_i32 squared_norm, squared_error


cdef inline vec_i32 requantize_vector(Requantizer* state, vec_i32 values) noexcept nogil:
    """The new values, in the low byte of each int16."""
    cdef vec_i32 quantized = mulhrs_i16(values, state.inverse_ratio)
    cdef vec_i32 residual = multiply_subtract_i16(values, quantized, state.ratio)
    state.squared_norm = add_dot_i16(state.squared_norm, quantized, quantized)
    state.squared_error = add_dot_i16(state.squared_error, residual, residual)
    return (quantized & 0x00FF00FF) + state.bias & 0x00FF00FF


cdef inline vec_i32 load_words(const word_t* row, Py_ssize_t j, Py_ssize_t end, bint is_tail) noexcept nogil:
    return cast_to_i32(load_masked_f32(row + j, end - j) if is_tail else load_f32(row + j))


cdef inline vec_i32 requantize_words(Requantizer* state, const PackedFormat* format, const word_t* row, Py_ssize_t j,
                                     bint is_tail) noexcept nogil:
    cdef Py_ssize_t half = get_int8_words(format)
    return (requantize_vector(state, load_words(row, j, half, is_tail))
            | requantize_vector(state, load_words(row, half + j, format.n_words, is_tail)) << 8)


cdef inline vec_f32 find_max_int16(const word_t* row, Py_ssize_t n_words) noexcept nogil:
    """Some lane of the result holds the largest magnitude."""
    cdef Py_ssize_t j, tail_offset = get_tail_offset(n_words, F32_LANES)
    cdef vec_i32 magnitudes = max_abs_i16(splat_i32(0), load_words(row, tail_offset, n_words, True))
    for j from 0 <= j < tail_offset by F32_LANES:
        magnitudes = max_abs_i16(magnitudes, load_i32(row + j))
    return convert_to_f32(max_abs_i16(magnitudes & 0xFFFF, magnitudes >> 16))


cdef void requantize_rows(const PackedFormat* shared_format, const word_t* rows, const int32_t* indices,
                          Py_ssize_t count, int limit, int bias, word_t* out, const int32_t* positions) noexcept nogil:
    """Write up to F32_LANES int8 rows at ascending `positions` of `out`, and up to one vector after each.

    Each byte is `bias` plus a value within ±limit.
    """
    cdef PackedFormat format = shared_format[0]  # a local copy, which stores through `out` cannot alias
    cdef Py_ssize_t i, j, n_words = get_int8_words(&format), tail_offset = get_tail_offset(n_words, F32_LANES)
    cdef vec_f32 magnitudes[F32_LANES]
    cdef vec_f32 squared_norms[F32_LANES]
    cdef vec_f32 squared_errors[F32_LANES]
    cdef float metadata[METADATA_WORDS][F32_LANES]
    cdef float* scales = metadata[METADATA_WORDS + QUANTIZATION_SCALE]
    cdef float* error_bounds = metadata[METADATA_WORDS + ERROR_BOUND]
    cdef int32_t ratios[F32_LANES]
    cdef int32_t inverse_ratios[F32_LANES]
    cdef const word_t* source
    cdef word_t* dest
    cdef Requantizer state
    for i in range(F32_LANES):
        source = rows + indices[min(i, count - 1)] * format.row_words
        magnitudes[i] = find_max_int16(source, format.n_words) if i < count else splat_f32(0)
        squared_norms[i] = squared_errors[i] = splat_f32(0)
        scales[i] = source[format.row_words + QUANTIZATION_SCALE].f32
        error_bounds[i] = source[format.row_words + ERROR_BOUND].f32
    # The ratio is an integer, so that the residuals are exact. Rounding its inverse changes a value by less than ½.
    # The minimum of 5 keeps the inverse below 2^13.
    cdef vec_i32 ratio = round_to_i32(max_f32(
        multiply_add(max_each_vector(magnitudes), splat_f32(1 / (limit - 0.1)), splat_f32(0.5)), splat_f32(5)))
    store_i32(ratios, ratio * 0x10001)
    store_i32(inverse_ratios, round_to_i32(splat_f32(32768) / convert_to_f32(ratio)) * 0x10001)
    for i in range(count):
        source = rows + indices[i] * format.row_words
        dest = out + positions[i] * (n_words + METADATA_WORDS)
        state = Requantizer(splat_i32(ratios[i]), splat_i32(inverse_ratios[i]), splat_i32(bias * 0x10001),
                            splat_i32(0), splat_i32(0))
        for j from 0 <= j < tail_offset by F32_LANES:
            store_i32(dest + j, requantize_words(&state, &format, source, j, False))
        store_i32(dest + tail_offset, requantize_words(&state, &format, source, tail_offset, True))
        squared_norms[i] = convert_to_f32(state.squared_norm)
        squared_errors[i] = convert_to_f32(state.squared_error)
    cdef vec_f32 added_error = sqrt_f32(sum_each_vector(squared_errors)) * load_f32(scales)
    cdef vec_f32 scale = load_f32(scales) * convert_to_f32(ratio)
    cdef vec_f32 squared_norm = sum_each_vector(squared_norms) * scale * scale
    store_f32(scales, scale)
    store_f32(metadata[METADATA_WORDS + SQUARED_NORM], squared_norm)
    # The last term covers the rounding of the new scale.
    store_f32(error_bounds, splat_f32(1.001) * (load_f32(error_bounds) + added_error)
              + splat_f32(3 * UNIT_ROUNDOFF) * sqrt_f32(squared_norm))
    for i in range(count):
        for j in range(METADATA_WORDS):
            out[positions[i] * (n_words + METADATA_WORDS) + n_words + j].f32 = metadata[j][i]
