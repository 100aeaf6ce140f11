# Quantizes rows to int16. Each row has its own scale, so an outlier reduces no other row's precision. The format's
# shared_scale is a floor on it.
#
# A row's ERROR_BOUND is measured here, from its residuals. error_bounds.pxi derives the bounds on a score from it.

from libc.stdint cimport int16_t, int32_t, uint16_t
from ckmeans._core.approximate.normalization cimport LaneNorms, MAX_NORM, cmp_missing, store_normalized
from ckmeans._core.approximate.packed_format cimport (
    ColumnList, ERROR_BOUND, METADATA_WORDS, PACK_CENTER, PackedFormat, PackingRole, QUANTIZATION_SCALE, SQUARED_NORM,
    bound_rounding_error, get_column_list_offset,
)
from ckmeans._core.rows.batch cimport Batch, get_row
from ckmeans._core.simd.lanes cimport make_tail_mask, set_inf_where_greater
from ckmeans._core.simd.reductions cimport max_each_vector, reduce_sum_i32, sum_each_vector
from ckmeans._core.simd.simd cimport (
    F32_LANES, add_dot_i16, cast_to_f32, compress_indices, convert_to_f32, load_f32, load_i32, mask_sign, max_f32,
    multiply_add, round_to_i32, splat_f32, splat_i32, sqrt_f32, store_as_i16, store_f32, vec_f32, vec_i32, word_t,
)


cdef extern from *:
    # Rounding adds at most √n_columns / 2 ≤ 500 to the norm of the integers, so by Cauchy–Schwarz a dot product of two
    # rows is below 2^31.
    const float MAX_QUANTIZED_NORM "45400.0f"
    const float MAX_SHARED_NORM "37000.0f"  # with the shared scale, |X·C − ‖C‖² / 2| is below 2^31 too
    const float MIN_QUANTIZATION_SCALE "0x1p-62f"  # the product of two scales stays normal


cdef inline void write_column_list(word_t* coordinates, Py_ssize_t n_columns, ColumnList* out) noexcept nogil:
    """List the missing normalized `coordinates`, or the observed ones if those are fewer.

    It overwrites `coordinates`, and up to half a vector after the list.
    """
    cdef int32_t* columns = <int32_t*>coordinates
    cdef vec_i32 missing_counts = splat_i32(0)
    cdef Py_ssize_t j, count = 0
    cdef unsigned mask
    for j from 0 <= j < n_columns by F32_LANES:
        missing_counts = missing_counts - cmp_missing(load_f32(coordinates + j))
    cdef bint is_observed = 2 * reduce_sum_i32(missing_counts) > n_columns
    for j from 0 <= j < n_columns by F32_LANES:
        mask = mask_sign(cast_to_f32(cmp_missing(load_f32(coordinates + j))))
        if is_observed:
            mask = ~mask & make_tail_mask(n_columns - j)
        count += compress_indices(columns + count, j, mask)
    out[0] = ColumnList(count, is_observed)
    for j from 0 <= j < count by F32_LANES:
        store_as_i16(<uint16_t*>(out + 1) + j, load_i32(columns + j))
    store_as_i16(<uint16_t*>(out + 1) + count, splat_i32(n_columns))


cdef inline vec_f32 quantize_rows(const PackedFormat* format, Batch batch, bint is_float32, bint has_missing,
                                  Py_ssize_t tail_offset, PackingRole role, word_t* scratch, word_t* out,
                                  const int32_t* positions) noexcept nogil:
    """Pack up to F32_LANES rows. Lane i of the result is the largest normalized magnitude in row i."""
    cdef const char* origin = format.normalization.typed_origin if is_float32 else <char*>format.normalization.origin
    cdef Py_ssize_t i, j, row_words = format.row_words, scratch_stride = tail_offset + F32_LANES
    cdef double normalization_scale = format.normalization.scale
    cdef vec_f32 squared_norms[F32_LANES]
    cdef vec_f32 magnitudes[F32_LANES]
    cdef vec_f32 squared_errors[F32_LANES]
    cdef float metadata[METADATA_WORDS][F32_LANES]
    cdef float* scales = metadata[METADATA_WORDS + QUANTIZATION_SCALE]
    cdef float inverse_scales[F32_LANES]
    cdef vec_f32 x, residual, norm, max_magnitude, scale, squared_error, error
    cdef vec_i32 quantized, quantized_squares
    cdef word_t* row
    cdef LaneNorms norms

    for i in range(batch.count, F32_LANES):
        squared_norms[i] = magnitudes[i] = squared_errors[i] = splat_f32(0)
    for i in range(batch.count):
        norms = LaneNorms(splat_f32(0), splat_f32(0))
        store_normalized(get_row(batch, i, is_float32), tail_offset, batch.n_columns, origin, normalization_scale,
                         has_missing, scratch + i * scratch_stride, &norms)
        squared_norms[i] = norms.squared_norm
        magnitudes[i] = norms.max_magnitude
    norm = sqrt_f32(sum_each_vector(squared_norms))
    max_magnitude = max_each_vector(magnitudes)
    scale = max_f32(max_f32(norm * splat_f32(1 / MAX_QUANTIZED_NORM), max_magnitude * splat_f32(1 / 32767.0)),
                    splat_f32(MIN_QUANTIZATION_SCALE))
    if format.shared_scale:
        scale = max_f32(max_f32(scale, norm / splat_f32(MAX_SHARED_NORM)), splat_f32(format.shared_scale))
    store_f32(scales, scale)
    store_f32(inverse_scales, splat_f32(1) / scale)

    for i in range(batch.count):
        row = out + positions[i] * row_words
        squared_error = splat_f32(0)
        quantized_squares = splat_i32(0)
        for j from 0 <= j <= tail_offset by F32_LANES:
            x = load_f32(scratch + i * scratch_stride + j)
            quantized = round_to_i32(x * splat_f32(inverse_scales[i]))
            store_as_i16(<int16_t*>row + j, quantized)
            residual = multiply_add(convert_to_f32(quantized), splat_f32(-scales[i]), x)
            squared_error = multiply_add(residual, residual, squared_error)
            quantized_squares = add_dot_i16(quantized_squares, quantized, quantized & 0xFFFF)
        squared_norms[i] = convert_to_f32(quantized_squares)
        squared_errors[i] = squared_error
        if has_missing:
            write_column_list(scratch + i * scratch_stride, batch.n_columns,
                              <ColumnList*>(row + get_column_list_offset(format)))
    store_f32(metadata[METADATA_WORDS + SQUARED_NORM], sum_each_vector(squared_norms) * scale * scale)
    # The coordinates were rounded to float32, and so was each step of computing the residuals.
    error = (splat_f32(3) * bound_rounding_error(format, norm)
             + splat_f32(1.02) * sqrt_f32(sum_each_vector(squared_errors)))
    if role != PACK_CENTER:
        error = set_inf_where_greater(error, norm, MAX_NORM)
    store_f32(metadata[METADATA_WORDS + ERROR_BOUND], error)
    for i in range(batch.count):
        row = out + (positions[i] + 1) * row_words - METADATA_WORDS
        for j in range(METADATA_WORDS):
            row[j].f32 = metadata[j][i]
    return max_magnitude
