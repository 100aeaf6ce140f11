# The reference distance from each row to its labeled center, as an array.

import numpy as np
cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
# Uses exact/centers.pxi: Centers
# Uses exact/loss.pxi: AssignedDistanceJob
# Uses rows/reader.pxi: RowReader


@cython.final
cdef class RowDistanceJob(AssignedDistanceJob):
    cdef double[::1] out

    cdef void consume_distances(self, Py_ssize_t first_row, Batch batch, const double* distances,
                                int thread) noexcept nogil:
        memcpy(&self.out[first_row], distances, batch.count * sizeof(double))


def compute_row_distances(RowReader rows, Centers centers, const int32_t[::1] labels, ThreadPool pool):
    """The reference distance from each row to its labeled center."""
    cdef RowDistanceJob job = RowDistanceJob.__new__(RowDistanceJob)
    job.prepare(rows, pool)
    job.needs_staging = False
    job.out = distances = np.empty(rows.n_rows)
    job.run_with_labels(centers, labels)
    return distances
