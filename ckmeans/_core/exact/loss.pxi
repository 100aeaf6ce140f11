# The exact loss: Σ weight × the reference distance from each row to its labeled center.

cimport cython
from libc.stdint cimport int32_t
from ckmeans._core.exact.float64 cimport compute_product_error
from ckmeans._core.exact.superaccumulator cimport Superaccumulator
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.simd.lanes cimport load_partial
from ckmeans._core.simd.simd cimport F64_LANES, load_f64, store_f64, vec_f64
from ckmeans._core.simd.sizes cimport MAX_BATCH
# Uses exact/centers.pxi: Centers
# Uses exact/exact_sums.pxi: add_values, merge_thread_totals, merge_to_limb_arrays, scatter_add_values
# Uses rows/batch_job.pxi: BatchJob
# Uses rows/index_lists.pxi: ZERO_INDICES
# Uses rows/reader.pxi: RowReader


cdef class AssignedDistanceJob(BatchJob):
    """Calls consume_distances with the distance from each row of a batch to its labeled center."""
    cdef Centers centers
    cdef const int32_t[::1] labels  # None if every row has label 0

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef double distances[MAX_BATCH + F64_LANES]
        cdef const int32_t* labels = ZERO_INDICES if self.labels is None else &self.labels[first_row]
        self.centers.compute_distances(self.rows, batch, labels, distances)
        self.consume_distances(first_row, batch, distances, thread)

    cdef void consume_distances(self, Py_ssize_t first_row, Batch batch, const double* distances,
                                int thread) noexcept nogil:
        pass

    cdef int run_with_labels(self, Centers centers, const int32_t[::1] labels) except -1:
        self.centers = centers
        self.labels = labels
        return self.run(6)


@cython.final
cdef class TotalLossJob(AssignedDistanceJob):
    cdef PerThreadBuffer totals

    cdef void consume_distances(self, Py_ssize_t first_row, Batch batch, const double* distances,
                                int thread) noexcept nogil:
        add_values(<Superaccumulator*>get_thread_buffer(self.totals, thread), distances,
                   self.rows.get_weights(first_row), batch.count, 1)


@cython.final
cdef class ClusterLossJob(AssignedDistanceJob):
    cdef PerThreadBuffer totals  # one for each cluster

    cdef void consume_distances(self, Py_ssize_t first_row, Batch batch, const double* distances,
                                int thread) noexcept nogil:
        cdef Superaccumulator* totals = <Superaccumulator*>get_thread_buffer(self.totals, thread)
        cdef double products[MAX_BATCH]
        cdef double errors[MAX_BATCH]
        cdef vec_f64 weights
        cdef Py_ssize_t i
        if not self.rows.is_weighted:
            scatter_add_values(totals, &self.labels[first_row], distances, batch.count)
            return
        for i from 0 <= i < batch.count by F64_LANES:
            weights = load_partial(&self.rows.weights[first_row + i], batch.count - i)
            store_f64(products + i, load_f64(distances + i) * weights)
            store_f64(errors + i, compute_product_error(load_f64(distances + i), weights))
        scatter_add_values(totals, &self.labels[first_row], products, batch.count)
        scatter_add_values(totals, &self.labels[first_row], errors, batch.count)


def compute_loss(RowReader rows, Centers centers, const int32_t[::1] labels, ThreadPool pool):
    """The loss in units of 2^-1074. If `labels` is None, every row has label 0."""
    cdef TotalLossJob job = TotalLossJob.__new__(TotalLossJob)
    job.prepare(rows, pool)
    job.needs_staging = False
    job.totals = job.arena.allocate_per_thread(pool.size, 1, sizeof(Superaccumulator), zeroed=True)
    job.run_with_labels(centers, labels)
    return merge_thread_totals(job.totals, pool.size)


def compute_cluster_losses(RowReader rows, Centers centers, const int32_t[::1] labels not None, ThreadPool pool):
    """Each cluster's loss, as the limb arrays of merge_to_limb_arrays."""
    cdef ClusterLossJob job = ClusterLossJob.__new__(ClusterLossJob)
    job.prepare(rows, pool)
    job.needs_staging = False
    job.totals = job.arena.allocate_per_thread(pool.size, centers.k, sizeof(Superaccumulator), zeroed=True)
    job.run_with_labels(centers, labels)
    return merge_to_limb_arrays(job.totals, pool.size, centers.k)
