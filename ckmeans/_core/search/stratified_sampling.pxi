# Stratified sampling of rows by weight. A row's stratum is the binary exponent of its distance to a few rough centers.
#
# The rows of a stratum are laid end to end, each as long as its weight, and draw j falls at a random point of the j-th
# interval of the stratum's step. Weights are rounded up to multiples of a quantum, so that their sums are exact. The
# draws therefore depend neither on the shards nor on whether a row is weighted or repeated.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, ceil
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.search.splitmix cimport derive_seed, draw_uniform
# Uses exact/centers.pxi: Centers
# Uses exact/loss.pxi: AssignedDistanceJob
# Uses rows/reader.pxi: RowReader
# Uses update/weighted_median.pxi: POLL_INTERVAL


cdef enum:
    N_STRATA = 2048
    DRAWS_PER_FRACTIONAL_WEIGHT = 4


@cython.final
cdef class StrataJob(AssignedDistanceJob):
    cdef uint16_t[::1] strata

    cdef void consume_distances(self, Py_ssize_t first_row, Batch batch, const double* distances,
                                int thread) noexcept nogil:
        cdef uint16_t* strata = &self.strata[first_row]
        cdef Py_ssize_t i
        for i in range(batch.count):
            strata[i] = (<const uint64_t*>distances)[i] >> 52 & N_STRATA - 1


def compute_strata(RowReader rows, Centers centers, const int32_t[::1] labels, ThreadPool pool):
    """The biased exponent of each row's reference distance to its labeled center."""
    cdef StrataJob job = StrataJob.__new__(StrataJob)
    strata = np.empty(rows.n_rows, np.uint16)
    job.prepare(rows, pool)
    job.needs_staging = False
    job.strata = strata
    job.run_with_labels(centers, labels)
    return strata


cdef inline double get_quantized_weight(const double* weights, Py_ssize_t row, double quantum) noexcept nogil:
    return ceil(weights[row] / quantum) * quantum if weights else 1


def sum_strata(RowReader rows, const uint16_t[::1] strata, double quantum):
    """Each stratum's weight, and the number of draws that would hit all its rows, as the two rows of a matrix.

    An integer weight counts as that many rows. `strata` = None puts all rows in stratum 0.
    """
    result = np.zeros((2, 1 if strata is None else N_STRATA))
    cdef double[:, ::1] sums = result
    cdef const double* weights = rows.get_weights(0)
    cdef Py_ssize_t first, row, stratum = 0
    cdef double weight
    if strata is None and not weights:
        return result + rows.n_rows
    for first from 0 <= first < rows.n_rows by POLL_INTERVAL:
        PyErr_CheckSignals()
        with nogil:
            for row in range(first, min(first + POLL_INTERVAL, rows.n_rows)):
                if strata is not None:
                    stratum = strata[row]
                weight = get_quantized_weight(weights, row, quantum)
                sums[0, stratum] += weight
                sums[1, stratum] += weight if not weights or weight == ceil(weight) else DRAWS_PER_FRACTIONAL_WEIGHT
    return result


cdef struct StratumCursor:
    double cumulative_weight, step, next_draw
    int64_t draw_index
    uint64_t seed


cdef inline Py_ssize_t count_passed_draws(StratumCursor* cursor) noexcept nogil:
    """Advance the cursor over the draws below its cumulative weight."""
    cdef Py_ssize_t count = 0
    while cursor.next_draw < cursor.cumulative_weight:
        count += 1
        cursor.draw_index += 1
        cursor.next_draw = (cursor.draw_index + draw_uniform(cursor.seed, cursor.draw_index)) * cursor.step
    return count


def draw_from_strata(RowReader rows, const uint16_t[::1] strata, double quantum, const double[::1] steps,
                     const double[::1] prefix_weights, uint64_t seed, Py_ssize_t max_draws):
    """The ascending indices of the drawn rows, and for each its count of draws × the step of its stratum.

    `prefix_weights` are the weights of the strata in all earlier shards. A step of 0 marks an empty stratum.
    """
    indices = np.empty(max_draws, np.int32)
    weights = np.empty(max_draws)
    cdef int32_t[::1] index_view = indices
    cdef double[::1] weight_view = weights
    cdef const double* row_weights = rows.get_weights(0)
    cdef Arena arena = Arena()
    cdef StratumCursor* cursors = <StratumCursor*>arena.allocate(steps.shape[0], sizeof(StratumCursor))
    cdef StratumCursor* cursor
    cdef Py_ssize_t stratum, first, row, count = 0
    for stratum in range(steps.shape[0]):
        cursors[stratum] = StratumCursor(prefix_weights[stratum], steps[stratum], INFINITY, 0,
                                         derive_seed(seed, stratum))
        if steps[stratum]:  # start before the first draw of this shard, and skip to it
            cursors[stratum].draw_index = max(<int64_t>(prefix_weights[stratum] / steps[stratum]) - 3, -1)
            cursors[stratum].next_draw = -1
            count_passed_draws(cursors + stratum)
    for first from 0 <= first < rows.n_rows by POLL_INTERVAL:
        PyErr_CheckSignals()
        with nogil:
            for row in range(first, min(first + POLL_INTERVAL, rows.n_rows)):
                cursor = cursors if strata is None else cursors + strata[row]
                cursor.cumulative_weight += get_quantized_weight(row_weights, row, quantum)
                if cursor.next_draw < cursor.cumulative_weight and count < max_draws:
                    index_view[count] = row
                    weight_view[count] = count_passed_draws(cursor) * cursor.step
                    count += 1
    return indices[:count], weights[:count]
