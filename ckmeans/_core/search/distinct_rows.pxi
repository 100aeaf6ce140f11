# Merges equal rows and adds their weights, so that the search cannot tell a weighted row from its copies.
#
# Rows with equal 64-bit hashes count as equal. A collision would only remove one row from the sample.

import numpy as np
cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.search.splitmix cimport mix_bits
# Uses rows/batch_job.pxi: BATCHES_PER_TASK
# Uses rows/reader.pxi: RowReader, canonicalize_nan
# Uses sparse/reader.pxi: hash_sparse_rows


@cython.final
cdef class RowHashJob(Job):
    cdef RowReader rows
    cdef const int32_t[::1] indices
    cdef uint64_t* hashes
    cdef PerThreadBuffer staging

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, first, count, width = self.rows.width, batch_size = self.rows.batch_size
        cdef Py_ssize_t end = min((task + 1) * BATCHES_PER_TASK * batch_size, self.indices.shape[0])
        cdef Py_ssize_t n_values = self.rows.n_numeric
        cdef double* staging = <double*>get_thread_buffer(self.staging, thread)
        cdef uint64_t bits, total, key
        cdef double value
        if self.rows.n_categorical:
            n_values = self.rows.numeric_width + self.rows.n_categorical
        for first from task * BATCHES_PER_TASK * batch_size <= first < end by batch_size:
            count = min(end - first, batch_size)
            if self.rows.is_sparse:
                hash_sparse_rows(self.rows.read_batch(0, &self.indices[first], count, staging), self.hashes + first)
                continue
            self.rows.stage_rows(0, &self.indices[first], count, staging)
            if self.rows.has_missing:
                canonicalize_nan(staging, count * width)
            for i in range(count):
                total = 0
                key = 0
                for j in range(n_values):
                    value = staging[i * width + j] + 0.0  # converts −0 to +0
                    memcpy(&bits, &value, sizeof(double))
                    key += 0x9E3779B97F4A7C15ULL
                    bits = ((bits ^ bits >> 32) + key) * 0xBF58476D1CE4E5B9ULL
                    total += bits ^ bits >> 29
                self.hashes[first + i] = mix_bits(total)


@cython.final
cdef class DistinctRows:
    """Up to `capacity` distinct rows of `rows`, in the order of their first occurrence."""
    cdef RowReader rows
    cdef ThreadPool pool
    cdef object arrays
    cdef int32_t[::1] indices
    cdef double[::1] weights
    cdef uint64_t[::1] hashes
    cdef int32_t[::1] table  # open addressing; 1 + a position in the arrays, or 0
    cdef Py_ssize_t count

    def __init__(self, RowReader rows, Py_ssize_t capacity, ThreadPool pool):
        self.rows = rows
        self.pool = pool
        self.arrays = np.empty(capacity, np.int32), np.empty(capacity), np.empty(capacity, np.uint64)
        self.indices, self.weights, self.hashes = self.arrays
        self.table = allocate_array(b"i", (<object>1 << (<object>capacity * 3 // 2).bit_length(),), zeroed=True)

    def add_rows(self, const int32_t[::1] indices, const double[::1] weights):
        """Add the rows `indices`, whose `weights` must sum exactly. The result is False if they exceed the capacity."""
        cdef RowHashJob job = RowHashJob.__new__(RowHashJob)
        cdef Arena arena = Arena()
        cdef Py_ssize_t i, count = indices.shape[0]
        if count == 0:
            return True
        job.rows = self.rows
        job.indices = indices
        job.hashes = <uint64_t*>arena.allocate(count, sizeof(uint64_t))
        job.staging = self.rows.allocate_staging(arena, self.pool)
        self.pool.run(job, ceil_div(count, BATCHES_PER_TASK * self.rows.batch_size), 2.0 * count * self.rows.width)
        with nogil:
            for i in range(count):
                if not self.insert_row(indices[i], weights[i], job.hashes[i]):
                    break
            else:
                i = count
        return i == count

    cdef inline bint insert_row(self, int32_t index, double weight, uint64_t row_hash) noexcept nogil:
        cdef Py_ssize_t mask = self.table.shape[0] - 1, slot = row_hash & mask
        while self.table[slot]:
            if self.hashes[self.table[slot] - 1] == row_hash:
                self.weights[self.table[slot] - 1] += weight
                return True
            slot = slot + 1 & mask
        if self.count == self.indices.shape[0]:
            return False
        self.indices[self.count] = index
        self.weights[self.count] = weight
        self.hashes[self.count] = row_hash
        self.count += 1
        self.table[slot] = self.count
        return True

    def get_arrays(self):
        """The indices, the weights and the hashes of the distinct rows."""
        indices, weights, hashes = self.arrays
        return indices[:self.count], weights[:self.count], hashes[:self.count]
