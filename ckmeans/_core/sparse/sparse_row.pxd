# A sparse row: its stored values, in any order, with no column twice. They may include zeros.
#
# No result may depend on that order, because sorting takes longer than several iterations, and the usual text
# vectorizers return unsorted rows. So terms are rounded to a common grid, on which they add exactly.

from libc.stdint cimport int32_t
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.simd.lanes cimport load_partial
from ckmeans._core.simd.reductions cimport reduce_max_f64, reduce_sum_f64
from ckmeans._core.simd.simd cimport F64_LANES, abs_f64, all_le, load_masked_f64, max_f64, splat_f64, vec_f64
from ckmeans._core.update.binned_sum cimport extract_bin


cdef extern from *:
    # (x + e) − e rounds x to a multiple of ulp(e) / 2, and such multiples add exactly up to e / 2. With at most 2^24
    # columns, that holds for squares up to m² if e = 2^25 m², and for their remainders if e = 2^-2 m².
    const double HIGH_SQUARE_EXTRACTOR "0x1p25"
    const double LOW_SQUARE_EXTRACTOR "0x1p-2"


cdef struct SparseRow:
    const int32_t* columns
    const double* values
    Py_ssize_t count


cdef inline SparseRow get_sparse_row(Batch batch, Py_ssize_t i) noexcept nogil:
    return (<const SparseRow*>batch.start)[batch.indices[i]]


cdef inline vec_f64 load_row_values(SparseRow row, Py_ssize_t first) noexcept nogil:
    """load_partial. Where masked loads are native it has no branch, since row lengths are unpredictable."""
    if F64_LANES == 2:
        return load_partial(row.values + first, row.count - first)
    return load_masked_f64(row.values + first, min(row.count - first, <Py_ssize_t>F64_LANES))


cdef inline double find_max_magnitude(SparseRow row) noexcept nogil:
    """It ignores NaN."""
    cdef vec_f64 magnitudes = splat_f64(0)
    cdef Py_ssize_t i
    for i from 0 <= i < row.count by F64_LANES:
        magnitudes = max_f64(abs_f64(load_row_values(row, i)), magnitudes)
    return reduce_max_f64(magnitudes)


cdef inline double sum_squared_values(SparseRow row, double max_magnitude) noexcept nogil:
    cdef vec_f64 square, high_sum = splat_f64(0), low_sum = splat_f64(0)
    cdef double max_square = max_magnitude * max_magnitude
    cdef Py_ssize_t i
    for i from 0 <= i < row.count by F64_LANES:
        square = load_row_values(row, i)
        square = square * square
        high_sum = high_sum + extract_bin(&square, HIGH_SQUARE_EXTRACTOR * max_square)
        low_sum = low_sum + extract_bin(&square, LOW_SQUARE_EXTRACTOR * max_square)
    return reduce_sum_f64(high_sum) + reduce_sum_f64(low_sum)


cdef inline double compute_squared_norm(SparseRow row) noexcept nogil:
    return sum_squared_values(row, find_max_magnitude(row))


cdef inline bint is_row_within_limit(SparseRow row, double limit) noexcept nogil:
    """Whether no value is NaN or beyond ±limit."""
    cdef vec_f64 bound = splat_f64(limit)
    cdef bint is_valid = True
    cdef Py_ssize_t i
    for i from 0 <= i < row.count by F64_LANES:
        is_valid &= all_le(abs_f64(load_row_values(row, i)), bound)
    return is_valid
