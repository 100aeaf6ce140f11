# Converts a batch of rows or centers to packed rows.

from libc.stdint cimport int32_t
from ckmeans._core.approximate.normalization cimport LaneNorms, MAX_NORM, Normalization, store_normalized
from ckmeans._core.approximate.packed_format cimport (
    FLOAT32, FLOAT32_DIFF, INT16, MAX_LISTED_COLUMN, METADATA_WORDS, PACK_ROW, PackedFormat, PackingRole, encoding_t,
    get_column_list_words,
)
from ckmeans._core.platform.integers cimport ceil_div, get_tail_offset, round_up
from ckmeans._core.rows.batch cimport Batch, get_row, slice_batch
from ckmeans._core.simd.simd cimport F32_LANES, mask_le, max_f32, splat_f32, vec_f32, word_t
# Uses approximate/quantize_int16.pxi: MAX_SHARED_NORM, quantize_rows
# Uses rows/dense.pxi: DenseRowReader


cdef enum:
    MAX_SHARED_SCALE_WORDS = 25  # with more, the lower precision costs what integer scores save. Suite: predict.


cdef PackedFormat make_packed_format(DenseRowReader rows, encoding_t encoding, double p,
                                     Normalization normalization) noexcept:
    if rows.has_missing and (encoding == FLOAT32 or rows.n_numeric > MAX_LISTED_COLUMN):
        encoding = FLOAT32_DIFF  # only it and INT16 support missing values
    cdef Py_ssize_t n_words = ceil_div(rows.n_numeric, 2 if encoding == INT16 else 1)
    cdef Py_ssize_t row_words = n_words + rows.n_categorical + (METADATA_WORDS if encoding == INT16 else 0)
    if rows.has_missing and encoding == INT16:
        row_words += get_column_list_words(rows.n_numeric)
    cdef float shared_scale = 0
    if (encoding == INT16 and n_words <= MAX_SHARED_SCALE_WORDS and not rows.n_categorical and not rows.has_missing
            and 2.0 ** -10 < normalization.norm_limit < 2.0 ** 10):
        shared_scale = normalization.norm_limit / MAX_SHARED_NORM
    return PackedFormat(encoding, normalization, p, rows.n_numeric, rows.numeric_width, rows.n_categorical, n_words,
                        row_words, shared_scale, rows.has_missing)


cdef inline Py_ssize_t get_packing_scratch_words(const PackedFormat* format, Py_ssize_t n_rows) noexcept nogil:
    if format.encoding != INT16:
        return 0
    return min(n_rows, <Py_ssize_t>F32_LANES) * round_up(max(format.n_numeric, 1), F32_LANES)


cdef inline vec_f32 pack_float_rows(const PackedFormat* format, Batch batch, bint is_float32, bint has_missing,
                                    Py_ssize_t tail_offset, word_t* out, const int32_t* positions) noexcept nogil:
    cdef const char* origin = format.normalization.typed_origin if is_float32 else <char*>format.normalization.origin
    cdef Py_ssize_t i, n_values, row_words = format.row_words
    cdef double scale = format.normalization.scale
    cdef LaneNorms norms = LaneNorms(splat_f32(0), splat_f32(0))
    if batch.is_contiguous and format.normalization.repeated_origin:  # F32_LANES short rows are read as one long row
        for i from 0 <= i < batch.count by F32_LANES:
            n_values = min(batch.count - i, <Py_ssize_t>F32_LANES) * row_words
            store_normalized(get_row(batch, i, is_float32), get_tail_offset(n_values, F32_LANES), n_values,
                             format.normalization.repeated_origin, scale, has_missing, out + positions[i] * row_words,
                             &norms)
    else:
        for i in range(batch.count):
            store_normalized(get_row(batch, i, is_float32), tail_offset, batch.n_columns, origin, scale, has_missing,
                             out + positions[i] * row_words, &norms)
    return norms.max_magnitude


cdef inline vec_f32 pack_coordinates(const PackedFormat* format, Batch batch, bint is_float32, bint has_missing,
                                     PackingRole role, word_t* scratch, word_t* out,
                                     const int32_t* positions) noexcept nogil:
    """Some lane of the result holds the largest magnitude. A constant `tail_offset` unrolls the loops of short rows."""
    cdef Py_ssize_t i, tail_offset = get_tail_offset(batch.n_columns, F32_LANES)
    cdef vec_f32 magnitudes, max_magnitudes = splat_f32(0)
    cdef Batch rows
    if format.encoding != INT16:
        if tail_offset == 0:
            return pack_float_rows(format, batch, is_float32, has_missing, 0, out, positions)
        return pack_float_rows(format, batch, is_float32, has_missing, tail_offset, out, positions)
    for i from 0 <= i < batch.count by F32_LANES:
        rows = slice_batch(batch, i, min(batch.count - i, <Py_ssize_t>F32_LANES))
        if tail_offset == 0 and not has_missing:
            magnitudes = quantize_rows(format, rows, is_float32, has_missing, 0, role, scratch, out,
                                       positions + i)
        elif tail_offset == F32_LANES and not has_missing:
            magnitudes = quantize_rows(format, rows, is_float32, has_missing, F32_LANES, role, scratch, out,
                                       positions + i)
        else:
            magnitudes = quantize_rows(format, rows, is_float32, has_missing, tail_offset, role, scratch, out,
                                       positions + i)
        max_magnitudes = max_f32(max_magnitudes, magnitudes)
    return max_magnitudes


cdef bint pack_rows(const PackedFormat* format, Batch batch, PackingRole role, word_t* scratch, word_t* out,
                    const int32_t* positions) noexcept nogil:
    """Write row i as packed row positions[i] of `out`, and return whether any coordinate reaches MAX_NORM.

    `positions` must ascend, because up to one vector is overwritten after each packed row.
    """
    cdef Py_ssize_t i, j
    cdef const double* levels
    cdef vec_f32 max_magnitudes
    cdef bint has_missing = format.has_missing and role == PACK_ROW
    if has_missing and batch.is_float32:
        max_magnitudes = pack_coordinates(format, batch, True, True, role, scratch, out, positions)
    elif has_missing:
        max_magnitudes = pack_coordinates(format, batch, False, True, role, scratch, out, positions)
    elif batch.is_float32:
        max_magnitudes = pack_coordinates(format, batch, True, False, role, scratch, out, positions)
    else:
        max_magnitudes = pack_coordinates(format, batch, False, False, role, scratch, out, positions)
    if role == PACK_ROW and format.n_categorical:
        for i in range(batch.count):
            levels = <const double*>get_row(batch, i, False).values + format.numeric_width
            for j in range(format.n_categorical):
                out[positions[i] * format.row_words + format.n_words + j].i32 = <int32_t>levels[j]
    return mask_le(splat_f32(MAX_NORM), max_magnitudes) != 0
