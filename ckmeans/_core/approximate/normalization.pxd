# Normalized coordinates, in which all filters work: (x − origin) × scale, rounded to float32.
#
# A filter's error is relative to a point's normalized norm, so the origin should lie among the rows. Any origin and
# scale give the same results.

from libc.stdint cimport int32_t
from ckmeans._core.rows.batch cimport BatchRow, load_tail_values, load_values
from ckmeans._core.simd.lanes cimport select_f32
from ckmeans._core.simd.simd cimport (
    F32_LANES, F64_LANES, abs_f32, cast_to_f32, cast_to_i32, cmp_eq_i32, cmp_nan_f32, load_f32, load_f64,
    load_masked_f32, max_f32, min_f32, multiply_add, narrow_to_f32, prefetch, splat_f32, splat_f64, splat_i32,
    store_f32, vec_f32, vec_f64, vec_i32, word_t,
)


cdef extern from *:
    const float MAX_COORDINATE "0x1p46f"  # coordinates are clamped to it, which increases no distance
    const float MAX_NORM "0x1p44f"  # a row with a larger norm is out of range, and gets infinite error bounds
    const int32_t MISSING_BITS "INT32_MIN"  # a missing coordinate is −0, and no other coordinate of such rows is


cdef struct Normalization:
    double* origin  # zero-padded
    double scale  # a power of two, with scale^p within 2^±800
    # For zero-copy rows: the origin in their dtype, which is exact because each coordinate is one of their values.
    char* typed_origin
    char* repeated_origin  # typed_origin F32_LANES times without padding, or NULL if the rows are long
    double norm_limit  # an estimate of a normalized norm that few rows exceed, or 0


cdef struct LaneNorms:
    # Each must still be reduced over the lanes.
    vec_f32 squared_norm, max_magnitude


cdef inline vec_f32 load_normalized(BatchRow row, Py_ssize_t column, Py_ssize_t n_columns, bint is_tail,
                                    const char* origin, double scale, bint has_missing) noexcept nogil:
    """F32_LANES coordinates, each rounded once. Overflow becomes ±MAX_COORDINATE, which is out of range.

    So does NaN, unless the constant `has_missing` is true.
    """
    cdef vec_f64 low, high
    cdef vec_f32 x
    if row.is_float32:
        prefetch(row.prefetch_address + 4 * column)
        if is_tail:
            prefetch(row.prefetch_address + 4 * (column + F32_LANES) - 1)
            x = load_masked_f32(row.values + 4 * column, n_columns - column)
        else:
            x = load_f32(row.values + 4 * column)
        x = (x - load_f32(origin + 4 * column)) * splat_f32(scale)
    else:
        if is_tail:
            low = load_tail_values(row, column, n_columns)
            high = load_tail_values(row, column + F64_LANES, n_columns)
        else:
            low = load_values(row, column)
            high = load_values(row, column + F64_LANES)
        x = narrow_to_f32((low - load_f64(origin + 8 * column)) * splat_f64(scale),
                          (high - load_f64(origin + 8 * (column + F64_LANES))) * splat_f64(scale))
    if has_missing:  # adding 0 converts −0 to +0
        x = select_f32(cmp_nan_f32(x), cast_to_f32(splat_i32(MISSING_BITS)), x + splat_f32(0))
    return max_f32(min_f32(x, splat_f32(MAX_COORDINATE)), splat_f32(-MAX_COORDINATE))


cdef inline vec_i32 cmp_missing(vec_f32 coordinates) noexcept nogil:
    return cmp_eq_i32(cast_to_i32(coordinates), splat_i32(MISSING_BITS))


cdef inline void update_norms(LaneNorms* norms, vec_f32 x) noexcept nogil:
    norms.squared_norm = multiply_add(x, x, norms.squared_norm)
    norms.max_magnitude = max_f32(norms.max_magnitude, abs_f32(x))


cdef inline void store_normalized(BatchRow row, Py_ssize_t tail_offset, Py_ssize_t n_columns, const char* origin,
                                  double scale, bint has_missing, word_t* out, LaneNorms* norms) noexcept nogil:
    """Write a row's coordinates in whole vectors, the last of which starts at `tail_offset`, and update `norms`."""
    cdef Py_ssize_t j
    cdef vec_f32 x
    for j from 0 <= j < tail_offset by F32_LANES:
        x = load_normalized(row, j, n_columns, False, origin, scale, has_missing)
        store_f32(out + j, x)
        update_norms(norms, x)
    x = load_normalized(row, tail_offset, n_columns, True, origin, scale, has_missing)
    store_f32(out + tail_offset, x)
    update_norms(norms, x)
