# Moves the rows that farthest_rows.pxi has selected, with all their duplicates, to empty clusters.

cimport cython
from libc.stdint cimport int32_t
from ckmeans._core.rows.batch cimport Batch, get_row, slice_batch
# Uses assign/assigner.pxi: Assigner
# Uses exact/centers.pxi: Centers
# Uses exact/farthest_rows.pxi: compare_lexicographically
# Uses exact/loss.pxi: AssignedDistanceJob
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses update/labeling.pxi: IncrementalLabeling


@cython.final
cdef class RelocationJob(AssignedDistanceJob):
    cdef Assigner assigner
    cdef IncrementalLabeling labeling
    # The selected rows, in the order of their ranking.
    cdef const double[::1] distances
    cdef const double[:, ::1] values
    cdef const int32_t[::1] target_clusters

    cdef void consume_distances(self, Py_ssize_t first_row, Batch batch, const double* distances,
                                int thread) noexcept nogil:
        cdef Py_ssize_t i, rank, row
        cdef double min_distance = self.distances[self.target_clusters.shape[0] - 1]
        for i in range(batch.count):
            row = first_row + i
            if distances[i] < min_distance or not self.rows.has_positive_weight(row):
                continue
            rank = self.find_rank(distances[i], <const double*>get_row(batch, i, False).values)
            if rank >= 0:
                self.labeling.move_rows(row, IDENTITY_INDICES, slice_batch(batch, i, 1), &self.target_clusters[rank],
                                        False, thread)
                self.assigner.reset_bounds(row)

    cdef Py_ssize_t find_rank(self, double distance, const double* row_values) noexcept nogil:
        """Binary search among the selected rows. It returns −1 if the row is not one of them."""
        cdef Py_ssize_t middle, low = 0, high = self.target_clusters.shape[0], n_numeric = self.rows.n_numeric
        cdef const double* values
        cdef int comparison
        while low < high:
            middle = (low + high) // 2
            values = &self.values[middle, 0]
            comparison = (compare_lexicographically(&self.distances[middle], &distance, 1)
                          or compare_lexicographically(row_values, values, n_numeric)
                          or compare_lexicographically(row_values + self.rows.numeric_width, values + n_numeric,
                                                       self.rows.n_categorical))
            if comparison == 0:
                return middle
            if comparison < 0:
                high = middle
            else:
                low = middle + 1
        return -1


def relocate_rows(Assigner assigner, Centers centers, const double[::1] distances, const double[:, ::1] values,
                  const int32_t[::1] target_clusters):
    """Move every row that equals values[j], which is at distances[j] from its center, to cluster target_clusters[j]."""
    cdef RelocationJob job = RelocationJob.__new__(RelocationJob)
    job.prepare(assigner.reader.rows, assigner.pool)
    job.assigner = assigner
    job.labeling = assigner.labeling
    job.distances = distances
    job.values = values
    job.target_clusters = target_clusters
    job.run_with_labels(centers, job.labeling.label_view)
    job.labeling.sums.merge_copies()
