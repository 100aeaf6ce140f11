# Finds the rows that are farthest from their labeled centers, which are relocated to empty clusters.
#
# Rows are ranked by descending distance and then lexicographically, and duplicates count once. So the result depends
# neither on the order of the rows nor on whether a row is weighted or repeated.

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memmove
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch, get_row
# Uses exact/centers.pxi: Centers
# Uses exact/loss.pxi: AssignedDistanceJob
# Uses rows/dense.pxi: DenseRowReader


cdef inline int compare_lexicographically(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    """−1, 0 or 1. NaN equals itself, and is greater than every number."""
    cdef Py_ssize_t j
    for j in range(count):
        if a[j] != b[j] and not (isnan(a[j]) and isnan(b[j])):
            return -1 if a[j] < b[j] or isnan(b[j]) else 1
    return 0


cdef struct RankedRow:
    double distance
    double* values  # a staged row
    int32_t row


@cython.final
cdef class FarthestRowsJob(AssignedDistanceJob):
    """Each thread keeps a sorted list of its `n_requested` farthest rows, with a copy of their values."""
    cdef Py_ssize_t n_requested
    cdef PerThreadBuffer rankings, value_copies, lengths

    cdef void consume_distances(self, Py_ssize_t first_row, Batch batch, const double* distances,
                                int thread) noexcept nogil:
        cdef RankedRow* ranking = <RankedRow*>get_thread_buffer(self.rankings, thread)
        cdef Py_ssize_t* length = <Py_ssize_t*>get_thread_buffer(self.lengths, thread)
        cdef Py_ssize_t i
        for i in range(batch.count):
            if ((length[0] < self.n_requested or distances[i] >= ranking[self.n_requested - 1].distance)
                    and self.rows.has_positive_weight(first_row + i)):
                self.insert_row(RankedRow(distances[i], <double*>get_row(batch, i, False).values, first_row + i),
                                ranking, length, thread)

    cdef void insert_row(self, RankedRow entry, RankedRow* ranking, Py_ssize_t* length, int thread) noexcept nogil:
        cdef Py_ssize_t middle, low = 0, high = length[0], width = self.rows.width
        cdef double* value_copy
        cdef int comparison
        while low < high:
            middle = (low + high) // 2
            if entry.distance == ranking[middle].distance:
                comparison = compare_lexicographically(entry.values, ranking[middle].values, width)
            else:
                comparison = -1 if entry.distance > ranking[middle].distance else 1
            if comparison == 0:
                return
            if comparison < 0:
                high = middle
            else:
                low = middle + 1
        if low == self.n_requested:
            return
        if length[0] < self.n_requested:
            value_copy = <double*>get_thread_buffer(self.value_copies, thread) + length[0] * width
            length[0] += 1
        else:
            value_copy = ranking[self.n_requested - 1].values  # of the entry that is evicted
        memcpy(value_copy, entry.values, width * sizeof(double))
        entry.values = value_copy
        memmove(ranking + low + 1, ranking + low, (length[0] - 1 - low) * sizeof(RankedRow))
        ranking[low] = entry


def find_farthest_rows(DenseRowReader rows, Centers centers, const int32_t[::1] labels, Py_ssize_t n_requested,
                       ThreadPool pool):
    """Lists of distances and of row indices, which include the first `n_requested` rows of the ranking."""
    cdef FarthestRowsJob job = FarthestRowsJob.__new__(FarthestRowsJob)
    cdef RankedRow* ranking
    cdef Py_ssize_t i
    job.prepare(rows, pool)
    job.n_requested = n_requested
    job.rankings = job.arena.allocate_per_thread(pool.size, n_requested, sizeof(RankedRow))
    job.value_copies = job.arena.allocate_per_thread(pool.size, n_requested * rows.width, sizeof(double))
    job.lengths = job.arena.allocate_per_thread(pool.size, 1, sizeof(Py_ssize_t), zeroed=True)
    job.run_with_labels(centers, labels)
    distances, row_indices = [], []
    for thread in range(pool.size):
        ranking = <RankedRow*>get_thread_buffer(job.rankings, thread)
        for i in range((<Py_ssize_t*>get_thread_buffer(job.lengths, thread))[0]):
            distances.append(ranking[i].distance)
            row_indices.append(ranking[i].row)
    return distances, row_indices
