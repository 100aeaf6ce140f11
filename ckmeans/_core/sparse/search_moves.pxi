# Hartigan's moves for sparse points. Every cluster is a candidate, since one stored value scores a vector of them.

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.simd.reductions cimport reduce_min_f32
from ckmeans._core.simd.simd cimport (
    F32_LANES, count_trailing_zeros, load_f32, mask_le, max_f32, splat_f32, store_f32, vec_f32,
)
# Uses approximate/row_tiles.pxi: OPS_PER_POLL
# Uses search/hartigan.pxi: SCAN_TASK_ROWS, ScanTask
# Uses search/neighbor_scan.pxi: NeighborScanJob
# Uses search/partition.pxi: RowState
# Uses sparse/dense_terms.pxi: find_lane_minima, sum_dense_terms
# Uses sparse/search_partition.pxi: SparsePartition


@cython.final
cdef class SparseScanJob(NeighborScanJob):
    cdef SparsePartition sparse_partition
    cdef PerThreadBuffer cost_terms
    cdef float* zeros

    def __init__(self, SparsePartition partition):
        NeighborScanJob.__init__(self, partition)
        self.sparse_partition = partition
        self.cost_terms = partition.arena.allocate_per_thread(partition.pool.size, 4 * partition.stride, sizeof(float))
        self.zeros = <float*>partition.arena.allocate(partition.stride, sizeof(float), zeroed=True)

    cdef void run_task(self, Py_ssize_t task_index, int thread) noexcept nogil:
        cdef ScanTask task = self.tasks[task_index]
        cdef Py_ssize_t i, c, stride = self.sparse_partition.stride, n_proposals = 0
        # The cost of joining a cluster is factor × ‖x‖² + offset + slope × x·sum.
        cdef float* factors = <float*>get_thread_buffer(self.cost_terms, thread)
        cdef float* offsets = factors + stride
        cdef float* slopes = offsets + stride
        cdef float* costs = slopes + stride
        cdef double cluster_weight = self.partition.clusters[task.cluster].weight
        cdef int32_t members[SCAN_TASK_ROWS]
        cdef Py_ssize_t count = self.list_scanned_rows(task, members)
        cdef vec_f32 squared_norm
        cdef float distance, join_cost
        cdef int32_t row
        self.compute_cost_terms(task.cluster, factors, offsets, slopes, thread)
        for i in range(count):
            if stride * self.partition.sample.n_coordinates > OPS_PER_POLL and self.partition.pool.is_cancelled(thread):
                break
            row = members[i]
            self.sparse_partition.points.prefetch_row(members, i, count)
            sum_dense_terms(self.sparse_partition.points.get_terms(row), self.sparse_partition.sums, stride, self.zeros,
                            costs, stride, False)
            squared_norm = splat_f32(self.sparse_partition.points.squared_norms[row])
            for c from 0 <= c < stride by F32_LANES:
                store_f32(costs + c, max_f32(load_f32(factors + c) * squared_norm + load_f32(offsets + c)
                                             + load_f32(slopes + c) * load_f32(costs + c), splat_f32(0)))
            distance = costs[task.cluster]
            if self.partition.k > 1:
                costs[task.cluster] = INFINITY
            join_cost = reduce_min_f32(find_lane_minima(costs, stride)).f32
            self.partition.rows[row] = RowState(task.cluster, find_first_at_most(costs, join_cost), distance, join_cost)
            self.partition.row_scratch[task.start + n_proposals].i32 = row  # a branch would be mispredicted
            n_proposals += join_cost * (cluster_weight - self.partition.sample.weights[row]) < distance * cluster_weight
        self.tasks[task_index].count = n_proposals

    cdef void compute_cost_terms(self, Py_ssize_t cluster, float* factors, float* offsets, float* slopes,
                                 int thread) noexcept nogil:
        """For the rows of `cluster`, whose own cost is their distance."""
        cdef float* join_factors = <float*>get_thread_buffer(self.factors, thread)
        cdef double inverse_weight
        cdef Py_ssize_t c
        self.list_candidates(cluster, <int32_t*>get_thread_buffer(self.candidates, thread), join_factors)
        join_factors[cluster] = 1
        for c in range(self.partition.k):
            inverse_weight = 1 / self.partition.clusters[c].weight if self.partition.clusters[c].weight else 0
            factors[c] = join_factors[c]
            offsets[c] = factors[c] * self.sparse_partition.squared_norms[c] * inverse_weight * inverse_weight
            slopes[c] = -2 * factors[c] * inverse_weight
        for c in range(self.partition.k, self.sparse_partition.stride):
            factors[c] = slopes[c] = 0
            offsets[c] = INFINITY

    cdef double try_move(self, int32_t row) noexcept nogil:
        cdef RowState state = self.partition.rows[row]
        cdef double distances[2]
        if not self.can_move(row):
            return 0
        distances[0] = self.sparse_partition.compute_mean_distance(row, state.label)
        distances[1] = self.sparse_partition.compute_mean_distance(row, state.runner_up)
        cdef double decrease = self.compute_decrease(row, distances)
        if not decrease > 0:
            return 0
        self.sparse_partition.move_to_sum(row, state.runner_up)
        self.record_move(row, distances)
        return decrease


cdef inline int32_t find_first_at_most(const float* values, float threshold) noexcept nogil:
    """One of `values`, which are read in whole vectors, must be at most `threshold`."""
    cdef int32_t first = 0
    while not mask_le(load_f32(values + first), splat_f32(threshold)):
        first += F32_LANES
    return first + count_trailing_zeros(mask_le(load_f32(values + first), splat_f32(threshold)))
