# The center update for p ≠ 2: each coordinate of each cluster is minimized separately.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.simd.simd cimport F64_LANES
from ckmeans._core.simd.sizes cimport MAX_PREFETCH_ROWS
# Uses rows/dense.pxi: DenseRowReader
# Uses update/lp_center.pxi: find_lp_center
# Uses update/median_bracket.pxi: update_bracketed_medians
# Uses update/median_selection.pxi: WeightTotal, select_median, sum_weights
# Uses update/weighted_median.pxi: POLL_INTERVAL


cdef enum:
    MAX_COORDINATE_RUN = 16
    GATHER_ROWS = 128  # that stay in the L1 cache while several of their columns are read
    MAX_SELECTION_VALUES = 16 * POLL_INTERVAL  # select_median does not poll for cancellation
    SPARE_COLUMN_VALUES = 1 << 19  # that the threads may buffer beyond two columns of the table


cdef Py_ssize_t remove_missing(double* values, double* weights, Py_ssize_t count) noexcept nogil:
    """Move the observed values and their weights, which may be NULL, to the front, and return their count."""
    cdef Py_ssize_t i, n_observed = 0
    cdef double value
    for i in range(count):
        value = values[i]
        values[n_observed] = value
        if weights:
            weights[n_observed] = weights[i]
        n_observed += not isnan(value)  # a branch would be mispredicted
    return n_observed


@cython.final
cdef class LpUpdateJob(Job):
    cdef DenseRowReader rows
    cdef ThreadPool pool
    cdef double p
    cdef double[:, ::1] points
    cdef int32_t[::1] members  # the rows of cluster c are members[offsets[c]:offsets[c + 1]]
    cdef Py_ssize_t[::1] offsets
    cdef uint8_t[:, ::1] is_found  # the coordinates to skip, or None
    cdef PerThreadBuffer column_buffers
    cdef Py_ssize_t run_length, n_tasks
    cdef Py_ssize_t buffer_values  # the capacity of a thread's buffer; as many weights follow, if there are any

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        """A task takes runs of adjacent coordinates, because they read the same rows."""
        cdef Py_ssize_t first, index, end, n_columns = self.rows.n_numeric
        cdef Py_ssize_t n_coordinates = n_columns * self.points.shape[0]
        for first from task * self.run_length <= first < n_coordinates by self.n_tasks * self.run_length:
            index = first
            end = min(first + self.run_length, n_coordinates)
            while index < end:
                index += self.update_coordinates(index // n_columns, index % n_columns, end - index, thread)

    cdef Py_ssize_t update_coordinates(self, Py_ssize_t cluster, Py_ssize_t first_column, Py_ssize_t max_columns,
                                       int thread) noexcept nogil:
        """Update as many coordinates of `cluster` as fit in the thread's buffer, and return their count."""
        cdef Py_ssize_t j, count = self.offsets[cluster + 1] - self.offsets[cluster], stride = count + F64_LANES
        cdef Py_ssize_t n_columns = min(max_columns, self.rows.n_numeric - first_column, self.buffer_values // stride)
        cdef double* values = <double*>get_thread_buffer(self.column_buffers, thread)
        cdef double* weights = values + self.buffer_values if self.rows.is_weighted else NULL
        cdef double* coordinates = &self.points[cluster, first_column]
        cdef bint use_selection = self.p == 1 and count <= MAX_SELECTION_VALUES
        cdef Py_ssize_t n_observed
        cdef WeightTotal total
        cdef double result
        if self.is_found is not None:
            j = 0
            while j < n_columns and self.is_found[cluster, first_column + j] == self.is_found[cluster, first_column]:
                j += 1
            if self.is_found[cluster, first_column]:
                return j
            n_columns = j
        if count == 0 or not self.gather_columns(cluster, first_column, n_columns, values, weights, thread):
            return n_columns
        for j in range(n_columns):
            n_observed = remove_missing(values, weights, count) if self.rows.has_missing else count
            if use_selection and (j == 0 or self.rows.has_missing):
                total = sum_weights(weights, n_observed)
            result = NAN
            if n_observed == 0:
                result = coordinates[j]  # compute_means has set it to the column's overall mean
            elif use_selection and not weights:
                result = select_median(values, NULL, n_observed, total, coordinates[j])
            elif use_selection:
                result = select_median(values, weights, n_observed, total, coordinates[j])
                if isnan(result):  # the selection has overwritten the column
                    if not self.gather_columns(cluster, first_column + j, 1, values, weights, thread):
                        break
                    remove_missing(values, weights, count)
            if isnan(result):
                result = find_lp_center(values, weights, n_observed, self.p, coordinates[j], self.pool, thread)
            coordinates[j] = result
            values += stride
            if weights:
                weights += stride
        return n_columns

    cdef bint gather_columns(self, Py_ssize_t cluster, Py_ssize_t first_column, Py_ssize_t n_columns, double* values,
                             double* weights, int thread) noexcept nogil:
        """Write each column and a copy of the weights, followed by F64_LANES spare entries. False if cancelled."""
        cdef Py_ssize_t first, i, j, size, count = self.offsets[cluster + 1] - self.offsets[cluster]
        cdef Py_ssize_t stride = count + F64_LANES
        cdef const int32_t* members = &self.members[self.offsets[cluster]]
        for first from 0 <= first < count by GATHER_ROWS:
            if first % (POLL_INTERVAL // MAX_COORDINATE_RUN) == 0 and self.pool.is_cancelled(thread):
                return False
            size = min(count - first, <Py_ssize_t>GATHER_ROWS)
            for j in range(n_columns):
                self.rows.stage_column(first_column + j, members + first, size, values + j * stride + first)
            if weights:
                for i in range(first, first + size):
                    weights[i] = self.rows.weights[members[i]]
                for j in range(1, n_columns):
                    memcpy(weights + j * stride + first, weights + first, size * sizeof(double))
        return True


cdef int list_members(DenseRowReader rows, const int32_t[::1] labels, const uint8_t[::1] cluster_mask,
                      Py_ssize_t[::1] cursors, int32_t[::1] members) except -1:
    """One pass of a counting sort: advance a cluster's cursor for each of its rows, and write the row to `members`.

    `members` is None in the counting pass. Rows of weight 0 and clusters outside `cluster_mask` are skipped.
    """
    cdef Py_ssize_t first, row
    cdef bint is_counting = members is None
    for first from 0 <= first < rows.n_rows by POLL_INTERVAL:
        PyErr_CheckSignals()
        with nogil:
            for row in range(first, min(first + POLL_INTERVAL, rows.n_rows)):
                if cluster_mask[labels[row]] and rows.has_positive_weight(row):
                    if not is_counting:
                        members[cursors[labels[row]]] = row
                    cursors[labels[row]] += 1
    return 0


def update_lp_centers(DenseRowReader rows, const int32_t[::1] labels, const uint8_t[::1] cluster_mask,
                      double[:, ::1] points, double p, ThreadPool pool, const double[:, ::1] previous=None):
    """Replace the means in `points` by the minimizers of the loss, for the clusters in `cluster_mask`.

    `previous` holds the minimizers of the last iteration. They change only the speed.
    """
    cdef Py_ssize_t c, k = points.shape[0], n_coordinates = k * rows.n_numeric, max_cluster_size = 1
    cdef LpUpdateJob job = LpUpdateJob.__new__(LpUpdateJob)
    cdef Arena arena = Arena()
    job.rows = rows
    job.pool = pool
    job.p = p
    job.points = points
    job.offsets = np.zeros(k + 2, np.intp)
    job.members = np.zeros(rows.n_rows + MAX_PREFETCH_ROWS, np.int32)
    list_members(rows, labels, cluster_mask, job.offsets[2:], None)
    for c in range(k):
        max_cluster_size = max(max_cluster_size, job.offsets[c + 2])
        job.offsets[c + 2] += job.offsets[c + 1]
    list_members(rows, labels, cluster_mask, job.offsets[1:], job.members)
    job.is_found = None
    if p == 1 and previous is not None:
        job.is_found = update_bracketed_medians(rows, job.members, job.offsets, max_cluster_size, previous, points,
                                                pool)
    # Each thread buffers at least one column of a cluster. With fewer tasks than threads, only as many threads run.
    cdef Py_ssize_t budget = 2 * rows.n_rows + SPARE_COLUMN_VALUES, column_values = max_cluster_size + F64_LANES
    cdef Py_ssize_t n_threads = min(<Py_ssize_t>pool.size, budget // column_values)
    job.run_length = min(<Py_ssize_t>MAX_COORDINATE_RUN, ceil_div(n_coordinates + 1, 4 * pool.size))
    job.buffer_values = min(budget // n_threads, column_values * min(job.run_length, rows.n_numeric + 1))
    job.column_buffers = arena.allocate_per_thread(n_threads, job.buffer_values * (2 if rows.is_weighted else 1),
                                                   sizeof(double))
    job.n_tasks = ceil_div(n_coordinates, job.run_length) if n_threads == pool.size else n_threads
    pool.run(job, job.n_tasks, 20.0 * job.offsets[k] * rows.n_numeric)
