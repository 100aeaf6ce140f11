# The few nearest centers of each sparse row.

cimport cython
from ckmeans._core.platform.thread_pool cimport ThreadPool
# Uses assign/nearest_centers.pxi: NeighborLists
# Uses sparse/centers.pxi: SparseCenters
# Uses sparse/distances.pxi: SparseDistanceJob
# Uses sparse/reader.pxi: SparseRowReader


@cython.final
cdef class SparseNeighborJob(SparseDistanceJob):
    cdef NeighborLists lists

    cdef void consume_distances(self, Py_ssize_t row, Py_ssize_t first_center, const double* distances,
                                Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        if first_center == 0:
            self.lists.clear_row(row)
        for i in range(count):
            self.lists.push(row, distances[i], first_center + i)
        if first_center + count == self.centers.k:
            self.lists.sort_row(row)


def find_sparse_neighbors(SparseRowReader rows, SparseCenters centers, NeighborLists lists, double limit,
                          ThreadPool pool):
    """Fill `lists`. The result is False if a value is NaN or beyond ±limit."""
    cdef SparseNeighborJob job = SparseNeighborJob.__new__(SparseNeighborJob)
    job.lists = lists
    job.run_passes(rows, centers, limit, pool)
    return not job.has_invalid_value
