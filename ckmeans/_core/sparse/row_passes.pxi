# Passes over all sparse rows that need no centers.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.os_calls cimport atomic_set_bits
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.simd.simd cimport F64_LANES
from ckmeans._core.sparse.sparse_row cimport SparseRow, get_sparse_row, load_row_values
# Uses approximate/packed_rows.pxi: PackedRows
# Uses rows/batch_job.pxi: BatchJob
# Uses rows/value_range.pxi: ValueRange, extend_range, make_empty_range, merge_ranges, reduce_range
# Uses sparse/reader.pxi: SparseRowReader, create_csr_matrix, hash_sparse_rows


@cython.final
cdef class SparseValidationJob(BatchJob):
    cdef PerThreadBuffer ranges
    cdef uint8_t[::1] used_bits  # a bitmap of the axes

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef ValueRange* shared_extent = <ValueRange*>get_thread_buffer(self.ranges, thread)
        cdef ValueRange extent = shared_extent[0]
        cdef uint8_t* used_bits = &self.used_bits[0]
        cdef uint32_t axis
        cdef SparseRow row
        cdef Py_ssize_t i, j
        for i in range(batch.count):
            row = get_sparse_row(batch, i)
            for j from 0 <= j < row.count by F64_LANES:
                extend_range(&extent, load_row_values(row, j))
            for j in range(row.count):
                axis = row.columns[j]
                if not used_bits[axis // 8] >> axis % 8 & 1:
                    atomic_set_bits(used_bits + axis // 8, 1 << axis % 8)
        shared_extent[0] = extent


@cython.final
cdef class UnpackedSparseRows(PackedRows):
    """Stands for the packed rows of a sparse reader, which need none: the scan converts the values it reads."""
    cdef object used_axes  # those that some row stores, ascending; set by `validate`

    def __init__(self, SparseRowReader rows):
        self.rows = rows
        self.format.p = 2
        self.format.normalization.scale = 1
        self.format.row_words = 1 + rows.width // 4

    def validate(self, double limit, ThreadPool pool):
        """Return the range of the values, as compute_value_range does. None if a value is NaN or beyond ±limit."""
        cdef SparseValidationJob job = SparseValidationJob.__new__(SparseValidationJob)
        cdef ValueRange extent = make_empty_range()
        cdef int thread
        job.prepare(self.rows, pool)
        job.needs_staging = False
        job.used_bits = used_bits = np.zeros(self.rows.n_numeric // 8 + 1, np.uint8)
        job.ranges = job.arena.allocate_per_thread(pool.size, 1, sizeof(ValueRange))
        for thread in range(pool.size):
            (<ValueRange*>get_thread_buffer(job.ranges, thread))[0] = extent
        job.run(10)
        for thread in range(pool.size):
            merge_ranges(&extent, <ValueRange*>get_thread_buffer(job.ranges, thread))
        used_bytes = np.flatnonzero(used_bits != 0).astype(np.int32)
        positions = np.flatnonzero(np.unpackbits(used_bits[used_bytes], bitorder="little").view(bool)).astype(np.int32)
        self.used_axes = 8 * used_bytes[positions >> 3] + (positions & 7)
        max_magnitude, min_exponent = reduce_range(&extent)
        return (max_magnitude, min_exponent) if max_magnitude <= limit else None


@cython.final
cdef class SparseHashJob(BatchJob):
    cdef uint64_t[::1] hashes

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        hash_sparse_rows(batch, &self.hashes[first_row])


def compute_row_hashes(SparseRowReader rows, ThreadPool pool):
    """A 64-bit hash of each row, which is equal for equal rows."""
    cdef SparseHashJob job = SparseHashJob.__new__(SparseHashJob)
    job.prepare(rows, pool)
    job.needs_staging = False
    job.hashes = hashes = np.empty(rows.n_rows, np.uint64)
    job.run(10)
    return hashes


def add_sparse_matrices(first, second, double coefficient):
    """first + coefficient × second, for two CsrMatrix of the same shape with sorted rows, without zeros."""
    cdef const int64_t[::1] offsets_a = first.offsets, offsets_b = second.offsets
    cdef const int32_t[::1] columns_a = first.columns, columns_b = second.columns
    cdef const double[::1] values_a = first.values, values_b = second.values
    cdef Py_ssize_t row, count = 0, capacity = columns_a.shape[0] + columns_b.shape[0]
    offset_array = np.zeros(offsets_a.shape[0], np.int64)
    column_array, value_array = np.empty(capacity, np.int32), np.empty(capacity)
    cdef int64_t[::1] offsets = offset_array
    cdef int32_t[::1] columns = column_array
    cdef double[::1] values = value_array
    cdef int32_t column_a, column_b
    cdef Py_ssize_t a, b
    cdef double value
    for row in range(offsets.shape[0] - 1):
        PyErr_CheckSignals()
        a = offsets_a[row]
        b = offsets_b[row]
        while a < offsets_a[row + 1] or b < offsets_b[row + 1]:
            column_a = columns_a[a] if a < offsets_a[row + 1] else 0x7FFFFFFF
            column_b = columns_b[b] if b < offsets_b[row + 1] else 0x7FFFFFFF
            value = 0
            if column_a <= column_b:
                value = values_a[a]
                a += 1
            if column_b <= column_a:
                value += coefficient * values_b[b]
                b += 1
            columns[count] = min(column_a, column_b)
            values[count] = value
            count += value != 0
        offsets[row + 1] = count
    column_array.resize(count, refcheck=False)
    value_array.resize(count, refcheck=False)
    return create_csr_matrix(offset_array, column_array, value_array, first.n_columns)
