# The binary range of float64 values: their largest magnitude and their lowest set bit. It sizes the bins of exact sums.

from libc.math cimport INFINITY, NAN, frexp, nextafter
from ckmeans._core.platform.integers cimport get_tail_offset
from ckmeans._core.rows.batch cimport Batch, BatchRow, get_row, load_tail_values, load_values
from ckmeans._core.simd.lanes cimport load_partial
from ckmeans._core.simd.reductions cimport reduce_max_f64
from ckmeans._core.simd.simd cimport (
    F64_LANES, abs_f64, all_le, cast_to_f64, cast_to_u64, max_f64, min_f64, splat_f64, vec_f64, vec_u64,
)


cdef struct ValueRange:
    vec_f64 max_magnitude
    vec_f64 min_ulp  # just below the smallest value of a lowest set bit, or just below half of it
    vec_u64 nan_bits


cdef inline ValueRange make_empty_range() noexcept nogil:
    return ValueRange(splat_f64(0), splat_f64(INFINITY), cast_to_u64(splat_f64(0)))


cdef inline void extend_range(ValueRange* extent, vec_f64 values) noexcept nogil:
    cdef vec_f64 magnitudes = abs_f64(values)
    cdef vec_f64 lowest_bit = magnitudes - cast_to_f64(cast_to_u64(magnitudes) & (cast_to_u64(magnitudes) - 1))
    extent.max_magnitude = max_f64(magnitudes, extent.max_magnitude)
    extent.min_ulp = min_f64(cast_to_f64(cast_to_u64(lowest_bit) - 1), extent.min_ulp)  # 0 becomes NaN, and is ignored
    extent.nan_bits = extent.nan_bits | cast_to_u64(values - values)


cdef inline void extend_range_by_batch(ValueRange* shared_extent, Batch batch, bint is_float32) noexcept nogil:
    cdef Py_ssize_t i, j, n_rows = batch.count, n_columns = batch.n_columns
    cdef ValueRange extent = shared_extent[0]  # a local copy stays in registers
    cdef BatchRow row
    if batch.is_contiguous:  # read it as one long row
        n_columns *= n_rows
        n_rows = 1
    cdef Py_ssize_t tail_offset = get_tail_offset(n_columns, F64_LANES)
    for i in range(n_rows):
        row = get_row(batch, i, is_float32)
        for j from 0 <= j < tail_offset by F64_LANES:
            extend_range(&extent, load_values(row, j))
        extend_range(&extent, load_tail_values(row, tail_offset, n_columns))
    shared_extent[0] = extent


cdef inline void merge_ranges(ValueRange* extent, const ValueRange* other) noexcept nogil:
    extent.max_magnitude = max_f64(extent.max_magnitude, other.max_magnitude)
    extent.min_ulp = min_f64(extent.min_ulp, other.min_ulp)
    extent.nan_bits = extent.nan_bits | other.nan_bits


cdef tuple reduce_range(const ValueRange* extent):
    cdef double min_ulp = -reduce_max_f64(-extent.min_ulp)
    cdef int exponent
    if not all_le(cast_to_f64(extent.nan_bits), splat_f64(0)):
        return NAN, 0
    if min_ulp == INFINITY:
        return 0.0, 0
    frexp(nextafter(min_ulp, INFINITY), &exponent)
    return reduce_max_f64(extent.max_magnitude), exponent - 1


def compute_value_range(const double[::1] values):
    """The largest magnitude (NaN if a value is not finite), and an e such that all values are multiples of 2^e."""
    cdef ValueRange extent = make_empty_range()
    cdef Py_ssize_t i
    for i from 0 <= i < values.shape[0] by F64_LANES:
        extend_range(&extent, load_partial(&values[i], values.shape[0] - i))
    return reduce_range(&extent)
