# Column statistics for scaling and feature selection. Rows of weight 0 and missing values are skipped.

import numpy as np
cimport cython
from libc.math cimport INFINITY, ldexp
from libc.stdint cimport int32_t
from libc.string cimport memmove
from ckmeans._core.platform.arena cimport CACHE_LINE
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport Batch, get_row, slice_batch
from ckmeans._core.simd.simd cimport (
    F64_LANES, abs_f64, extract_f64, load_f64, max_f64, min_f64, select_lt_f64, splat_f64, store_f64, vec_f64,
)
# Uses exact/power.pxi: compute_root
# Uses rows/batch_job.pxi: BatchJob
# Uses rows/dense.pxi: DenseRowReader
# Uses rows/index_lists.pxi: IDENTITY_INDICES, ZERO_INDICES
# Uses rows/reader.pxi: RowReader
# Uses update/cluster_sums.pxi: ClusterSums, SumLayout


# Terms below 2^-100 are flushed to 0, so that all are multiples of 2^-152 and a few bins hold their sums.
MOMENT_MIN_EXPONENT = -152
cdef double MIN_MOMENT_TERM = ldexp(1, MOMENT_MIN_EXPONENT + 52)


@cython.final
cdef class ColumnRangeJob(BatchJob):
    cdef double[:, ::1] minima, maxima  # [thread, column]
    cdef bint has_invalid_value

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef const double* staged = <const double*>batch.start
        cdef double* minima = &self.minima[thread, 0]
        cdef double* maxima = &self.maxima[thread, 0]
        cdef Py_ssize_t i, j, numeric_width = self.rows.numeric_width
        cdef vec_f64 values
        if not self.rows.all_within_limit(staged, batch.count, INFINITY):
            self.has_invalid_value = True
        for i in range(batch.count):
            if self.rows.has_positive_weight(first_row + i):
                for j from 0 <= j < numeric_width by F64_LANES:
                    values = load_f64(staged + i * self.rows.width + j)
                    store_f64(minima + j, min_f64(values, load_f64(minima + j)))
                    store_f64(maxima + j, max_f64(values, load_f64(maxima + j)))


def compute_column_ranges(DenseRowReader rows, ThreadPool pool):
    """Each numeric column's minimum and maximum. None if an observed value is not finite."""
    cdef ColumnRangeJob job = ColumnRangeJob.__new__(ColumnRangeJob)
    shape = (pool.size, rows.numeric_width + 2 * CACHE_LINE // 8)  # the padding prevents false sharing
    minima = np.full(shape, INFINITY)
    maxima = np.full(shape, -INFINITY)
    job.prepare(rows, pool)
    job.minima = minima
    job.maxima = maxima
    job.run(rows.width / 2.0)
    if job.has_invalid_value:
        return None
    return minima[:, :rows.n_numeric].min(axis=0), maxima[:, :rows.n_numeric].max(axis=0)


cdef enum:
    TAIL_LENGTH = 16
    PAIR_COLUMNS_PER_TASK = 4


cdef inline void add_to_tail(double* tail, double value, double weight) noexcept nogil:
    """`tail` holds the TAIL_LENGTH lowest distinct values in ascending order, and then the weight of each."""
    cdef double* weights = tail + TAIL_LENGTH
    cdef Py_ssize_t i, rank = 0
    if not value <= tail[TAIL_LENGTH - 1]:  # also if it is missing
        return
    for i in range(TAIL_LENGTH):
        if tail[i] < value:
            rank += 1
    if tail[rank] == value:
        weights[rank] += weight
    else:
        memmove(tail + rank + 1, tail + rank, (TAIL_LENGTH - 1 - rank) * sizeof(double))
        memmove(weights + rank + 1, weights + rank, (TAIL_LENGTH - 1 - rank) * sizeof(double))
        tail[rank] = value
        weights[rank] = weight


@cython.final
cdef class ColumnTailsJob(BatchJob):
    cdef double[:, :, ::1] tails  # [thread, side, the tails of all columns]

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef const double* weights = self.rows.get_weights(first_row)
        cdef double* lower = &self.tails[thread, 0, 0]
        cdef double* upper = &self.tails[thread, 1, 0]
        cdef const double* row
        cdef double weight
        cdef Py_ssize_t i, j
        for i in range(batch.count):
            weight = weights[i] if weights else 1
            if weight > 0:
                row = <const double*>get_row(batch, i, False).values
                for j in range(batch.n_columns):
                    add_to_tail(lower + 2 * TAIL_LENGTH * j, row[j], weight)
                    add_to_tail(upper + 2 * TAIL_LENGTH * j, -row[j], weight)


def merge_column_tails(first, const double[:, :, ::1] second):
    """Combine two results of compute_column_tails."""
    merged = first.copy()
    cdef double[:, :, ::1] out = merged
    cdef Py_ssize_t side, j, rank
    for side in range(2):
        for j in range(second.shape[1]):
            for rank in range(TAIL_LENGTH):
                add_to_tail(&out[side, j, 0], second[side, j, rank], second[side, j, TAIL_LENGTH + rank])
    return merged


def compute_column_tails(DenseRowReader rows, ThreadPool pool):
    """The most extreme distinct values of each numeric column, as an array [side, column, values and then weights].

    Side 0 has the lowest values, and side 1 the lowest negated values. Unused ranks hold infinity. The values must not
    be infinite. The weights must add without rounding, or their sums depend on the threads.
    """
    cdef ColumnTailsJob job = ColumnTailsJob.__new__(ColumnTailsJob)
    tails = np.zeros((pool.size, 2, rows.n_numeric, 2 * TAIL_LENGTH))
    tails[..., :TAIL_LENGTH] = INFINITY
    job.prepare(rows, pool)
    job.tails = tails.reshape(pool.size, 2, -1)
    job.run(8.0 * rows.n_numeric)
    merged = tails[0]
    for thread_tails in tails[1:]:
        merged = merge_column_tails(merged, thread_tails)
    return merged


@cython.final
cdef class CodePairsJob(Job):
    cdef const int32_t[::1] left
    cdef const int32_t[:, ::1] right
    cdef const double[::1] weights  # None if every weight is 1
    cdef double[:, ::1] sums

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, first = task * PAIR_COLUMNS_PER_TASK, n_rows = self.left.shape[0]
        cdef Py_ssize_t end = min(first + PAIR_COLUMNS_PER_TASK, self.right.shape[0]), stride = self.sums.shape[1]
        cdef const int32_t* left = &self.left[0]
        cdef const int32_t* right = &self.right[0, 0]
        cdef const double* weights = NULL if self.weights is None else &self.weights[0]
        cdef double* sums = &self.sums[0, 0]
        cdef double* row_sums
        cdef double weight
        for i in range(n_rows):
            row_sums = sums + left[i] * stride
            weight = weights[i] if weights else 1
            for j in range(first, end):
                row_sums[right[j * n_rows + i]] += weight


def sum_code_pairs(const int32_t[::1] left, const int32_t[:, ::1] right, const double[::1] weights,
                   Py_ssize_t n_left_codes, Py_ssize_t n_right_codes, ThreadPool pool):
    """The weight of the rows i at each pair (left[i], right[j, i]). No code may occur in two columns j of `right`."""
    cdef CodePairsJob job = CodePairsJob.__new__(CodePairsJob)
    sums = np.zeros((n_left_codes, n_right_codes))
    job.left = left
    job.right = right
    job.weights = weights
    job.sums = sums
    pool.run(job, ceil_div(right.shape[0], PAIR_COLUMNS_PER_TASK), 2.0 * right.shape[0] * right.shape[1])
    return sums


def compute_roots(const double[::1] values, double p):
    """The p-th root of each value, with the same bits on every platform."""
    roots = np.empty(values.shape[0])
    cdef double[::1] out = roots
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        out[i] = extract_f64(compute_root(splat_f64(values[i]), p), 0)
    return roots


@cython.final
cdef class GroupSumsJob(BatchJob):
    cdef ClusterSums sums
    cdef const int32_t[::1] groups  # None if every row is in group 0
    cdef int abs_power

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double* row
        cdef const int32_t* group
        cdef vec_f64 term
        for i in range(batch.count):
            if not self.rows.has_positive_weight(first_row + i):
                continue
            row = <double*>get_row(batch, i, False).values
            for j from 0 <= j < self.rows.numeric_width by F64_LANES:
                term = load_f64(row + j)
                if self.abs_power == 2:
                    term = term * term
                elif self.abs_power == 1:
                    term = abs_f64(term)
                store_f64(row + j, select_lt_f64(abs_f64(term), splat_f64(MIN_MOMENT_TERM), splat_f64(0), term))
            group = ZERO_INDICES if self.groups is None else &self.groups[first_row + i]
            self.sums.add_rows(self.rows, first_row + i, IDENTITY_INDICES, slice_batch(batch, i, 1), group, 1, thread)


def compute_group_sums(DenseRowReader rows, const int32_t[::1] groups, Py_ssize_t n_groups, int abs_power,
                       SumLayout layout, ThreadPool pool):
    """The exact accumulators of each group of rows, or of all rows if `groups` is None.

    A numeric value x contributes |x|^abs_power if `abs_power` is 1 or 2, and x itself if it is 0.
    """
    cdef GroupSumsJob job = GroupSumsJob.__new__(GroupSumsJob)
    job.prepare(rows, pool)
    job.sums = ClusterSums(layout, n_groups, pool)
    job.groups = groups
    job.abs_power = abs_power
    job.run(10 + 2 * rows.width)
    job.sums.merge_copies()
    return job.sums.accumulators


@cython.final
cdef class RowSumJob(BatchJob):
    cdef ClusterSums sums

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        self.sums.add_rows(self.rows, first_row, IDENTITY_INDICES, batch, ZERO_INDICES, 1, thread)


def sum_rows(RowReader rows, SumLayout layout, ThreadPool pool):
    """The exact accumulator of all rows as one cluster."""
    cdef RowSumJob job = RowSumJob.__new__(RowSumJob)
    job.prepare(rows, pool)
    job.needs_staging = False
    job.sums = ClusterSums(layout, 1, pool)
    job.run(4 + rows.width)
    job.sums.merge_copies()
    return job.sums.accumulators
