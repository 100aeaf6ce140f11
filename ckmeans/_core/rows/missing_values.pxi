# Finds the missing values of a table, which are NaN.

import numpy as np
cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint64_t, uint8_t
from libc.string cimport memset
from ckmeans._core.platform.arena cimport Arena, CACHE_LINE, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.simd.lanes cimport load_partial
from ckmeans._core.simd.simd cimport (
    F64_LANES, all_le, cast_to_f64, cast_to_u64, cmp_nan_f64, load_f64, splat_f64, store_f64, vec_u64,
)
from ckmeans._core.simd.sizes cimport MAX_BATCH
# Uses rows/dense.pxi: COLUMNWISE_BATCH, DenseRowReader
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses rows/reader.pxi: is_all_missing
# Uses rows/strided_read.pxi: RowSelection, read_block


cdef enum:
    SCAN_TASK_VALUES = 1 << 17


@cython.final
cdef class MissingValueJob(Job):
    cdef DenseRowReader rows
    cdef Py_ssize_t task_rows
    cdef PerThreadBuffer staging
    cdef uint64_t[:, ::1] nan_masks  # [thread, column]; nonzero once the column has a missing value
    cdef uint8_t[:, ::1] is_observed  # [thread, column]; whether a row of positive weight has a value
    cdef uint8_t[::1] has_value  # for each row

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t first, end = min((task + 1) * self.task_rows, self.rows.n_rows)
        cdef Py_ssize_t batch_size = self.rows.batch_size if self.rows.is_row_major else MAX_BATCH
        for first from task * self.task_rows <= first < end by batch_size:
            if self.rows.is_row_major:
                self.scan_by_rows(first, min(end - first, batch_size), thread)
            else:
                self.scan_by_columns(first, min(end - first, batch_size), thread)

    cdef void scan_by_rows(self, Py_ssize_t first, Py_ssize_t count, int thread) noexcept nogil:
        cdef double* staged = <double*>get_thread_buffer(self.staging, thread)
        cdef uint64_t* nan_masks = &self.nan_masks[thread, 0]
        cdef uint8_t* has_value = &self.has_value[first]
        cdef Py_ssize_t i, j, width = self.rows.width, n_numeric = self.rows.n_numeric
        cdef vec_u64 nan_mask
        self.rows.stage_rows(first, IDENTITY_INDICES, count, staged)
        for j from 0 <= j < n_numeric by F64_LANES:
            nan_mask = cast_to_u64(load_f64(nan_masks + j))
            for i in range(count):
                nan_mask = nan_mask | cmp_nan_f64(load_f64(staged + i * width + j))
            store_f64(nan_masks + j, cast_to_f64(nan_mask))
        for i in range(count):
            has_value[i] = not is_all_missing(staged + i * width, n_numeric)
        for j in range(n_numeric):
            self.update_observed(first, count, j, staged + j, width, thread)

    cdef void scan_by_columns(self, Py_ssize_t first, Py_ssize_t count, int thread) noexcept nogil:
        """Nothing is transposed, so a table without gaps is scanned at the speed of memory."""
        cdef double values[MAX_BATCH + F64_LANES]
        cdef uint8_t* has_value = &self.has_value[first]
        cdef Py_ssize_t b, i, j, column = 0
        cdef bint has_complete_column = False
        for b in range(self.rows.n_blocks):
            for j in range(self.rows.blocks[b].n_columns):
                if self.rows.blocks[b].dtype_kind != b"f":
                    self.is_observed[thread, column] = True
                    has_complete_column = True
                else:
                    read_block(self.rows.blocks + b, j, RowSelection(first, IDENTITY_INDICES, count, True), values, 0)
                    self.update_observed(first, count, column, values, 1, thread)
                    if contains_nan(values, count):
                        self.nan_masks[thread, column] = 1
                        for i in range(count):
                            has_value[i] |= not isnan(values[i])
                    else:
                        has_complete_column = True
                column += 1
        if has_complete_column:
            memset(has_value, True, count)

    cdef inline void update_observed(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, const double* values,
                                     Py_ssize_t stride, int thread) noexcept nogil:
        cdef Py_ssize_t i = 0
        while i < count and not self.is_observed[thread, column]:
            if not isnan(values[i * stride]) and self.rows.has_positive_weight(first + i):
                self.is_observed[thread, column] = True
            i += 1


cdef inline bint contains_nan(const double* values, Py_ssize_t count) noexcept nogil:
    cdef vec_u64 nan_mask = cast_to_u64(splat_f64(0))
    cdef Py_ssize_t i
    for i from 0 <= i < count by F64_LANES:
        nan_mask = nan_mask | cmp_nan_f64(load_partial(values + i, count - i))
    return not all_le(cast_to_f64(nan_mask), splat_f64(0))


def scan_missing_values(list blocks, const double[::1] weights, ThreadPool pool):
    """Return three arrays for the horizontal concatenation of `blocks`.

    They are the mask of the columns that have a missing value, the mask of the columns that have a value in a row of
    positive weight, and the indices of the rows that have no value.
    """
    cdef MissingValueJob job = MissingValueJob.__new__(MissingValueJob)
    cdef DenseRowReader rows = DenseRowReader(blocks, weights=weights)
    cdef Arena arena = Arena()
    cdef Py_ssize_t n_columns = rows.n_numeric
    shape = (pool.size, rows.numeric_width + CACHE_LINE)  # the padding prevents false sharing
    nan_masks = np.zeros(shape, np.uint64)
    is_observed = np.zeros(shape, np.uint8)
    has_value = np.zeros(rows.n_rows, np.uint8)
    job.rows = rows
    job.nan_masks = nan_masks
    job.is_observed = is_observed
    job.has_value = has_value
    job.staging = rows.allocate_staging(arena, pool)
    job.task_rows = max(SCAN_TASK_VALUES // rows.width, <Py_ssize_t>COLUMNWISE_BATCH)
    pool.run(job, ceil_div(rows.n_rows, job.task_rows), rows.n_rows * (1 + n_columns / 2.0))
    return (nan_masks[:, :n_columns].any(axis=0), is_observed[:, :n_columns].any(axis=0),
            np.flatnonzero(has_value == 0))
