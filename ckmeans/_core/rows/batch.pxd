# A batch: up to MAX_BATCH float32 or float64 rows, either in a staging buffer or in the user's array.
#
# Each load from row `indices[i]` prefetches row `prefetch_indices[i]`, to hide memory latency.

from libc.stdint cimport int32_t
from ckmeans._core.simd.simd cimport (
    F64_LANES, load_f64, load_masked_f64, load_widened, load_widened_masked, prefetch, vec_f64,
)


cdef struct IndexedRows:
    # Row i is at start + indices[i] × stride, and is zero-padded to a multiple of 8 values.
    const double* start
    Py_ssize_t stride
    const int32_t* indices


cdef struct Batch:
    const char* start
    Py_ssize_t stride  # in bytes
    const int32_t* indices
    Py_ssize_t count, n_columns
    bint is_float32
    bint is_contiguous  # each row starts where the previous one ends
    const char* prefetch_start
    const int32_t* prefetch_indices


cdef struct BatchRow:
    const char* values
    const char* prefetch_address
    bint is_float32


cdef inline Batch make_batch(IndexedRows rows, Py_ssize_t count, Py_ssize_t n_columns) noexcept nogil:
    cdef const char* start = <const char*>rows.start
    return Batch(start, rows.stride * sizeof(double), rows.indices, count, n_columns, False, False, start, rows.indices)


cdef inline Batch slice_batch(Batch batch, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    batch.indices += first
    batch.prefetch_indices += first
    batch.count = count
    return batch


cdef inline BatchRow get_row(Batch batch, Py_ssize_t i, bint is_float32) noexcept nogil:
    """`is_float32` is batch.is_float32, passed as a constant so that the caller's loop is specialized."""
    return BatchRow(batch.start + batch.indices[i] * batch.stride,
                    batch.prefetch_start + batch.prefetch_indices[i] * batch.stride, is_float32)


cdef inline vec_f64 load_values(BatchRow row, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t offset = column * (4 if row.is_float32 else 8)
    prefetch(row.prefetch_address + offset)
    return load_widened(row.values + offset) if row.is_float32 else load_f64(row.values + offset)


cdef inline vec_f64 load_tail_values(BatchRow row, Py_ssize_t column, Py_ssize_t n_columns) noexcept nogil:
    """The values from `column` up to `n_columns`, followed by zeros."""
    cdef Py_ssize_t item_size = 4 if row.is_float32 else 8
    cdef Py_ssize_t count = max(min(n_columns - column, <Py_ssize_t>F64_LANES), 0)
    prefetch(row.prefetch_address + column * item_size)
    # A masked load also waits for the cache lines of the lanes that it skips.
    prefetch(row.prefetch_address + (column + F64_LANES) * item_size - 1)
    if row.is_float32:
        return load_widened_masked(row.values + column * item_size, count)
    return load_masked_f64(row.values + column * item_size, count)
