# Proposes Hartigan moves cluster by cluster: the rows of a cluster share one list of candidates, so they form tiles.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.search.point_codec cimport POINTS_PER_BLOCK, PointFormat, compute_tile_distances
from ckmeans._core.simd.lanes cimport select_i32
from ckmeans._core.simd.simd cimport (
    F32_LANES, cmp_lt, min_f32, splat_f32, splat_i32, store_f32, store_i32, vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS, TILE_VECTORS
# Uses approximate/row_tiles.pxi: OPS_PER_POLL
# Uses search/hartigan.pxi: HartiganJob, SCAN_TASK_ROWS, ScanTask
# Uses search/partition.pxi: ClusterState, Partition, RowState
# Uses search/sample.pxi: PointList


cdef inline void scan_tile(const PointFormat* format, bint is_int16, const word_t* tile, const word_t* means,
                           const int32_t* candidates, const float* factors, Py_ssize_t n_candidates, int32_t own,
                           float* distances, float* join_costs, int32_t* runners_up) noexcept nogil:
    """For each row, the distance to cluster `own`, and the least distance × factor among the other candidates.

    `candidates` and `factors` are padded to a multiple of POINTS_PER_BLOCK.
    """
    cdef const word_t* points[POINTS_PER_BLOCK]
    cdef vec_f32 scores[POINTS_PER_BLOCK * TILE_VECTORS]
    cdef vec_f32 best[TILE_VECTORS]
    cdef vec_i32 best_cluster[TILE_VECTORS]
    cdef vec_f32 cost
    cdef Py_ssize_t block
    cdef int c, v
    for v in range(TILE_VECTORS):
        best[v] = splat_f32(INFINITY)
        best_cluster[v] = splat_i32(max(own, 0))
    for block from 0 <= block < n_candidates by POINTS_PER_BLOCK:
        for c in range(POINTS_PER_BLOCK):
            points[c] = means + candidates[block + c] * format.point_words
        compute_tile_distances(format, is_int16, tile, points, POINTS_PER_BLOCK, scores)
        for c in range(POINTS_PER_BLOCK):
            for v in range(TILE_VECTORS):
                if candidates[block + c] == own:
                    store_f32(distances + v * F32_LANES, scores[c * TILE_VECTORS + v])
                else:
                    cost = scores[c * TILE_VECTORS + v] * splat_f32(factors[block + c])
                    best_cluster[v] = select_i32(cmp_lt(cost, best[v]), splat_i32(candidates[block + c]),
                                                 best_cluster[v])
                    best[v] = min_f32(cost, best[v])
    for v in range(TILE_VECTORS):
        store_f32(join_costs + v * F32_LANES, best[v])
        store_i32(runners_up + v * F32_LANES, best_cluster[v])


cdef class NeighborScanJob(HartiganJob):
    """A block is the clusters with one index modulo the number of blocks."""
    cdef int32_t[:, ::1] neighbors  # None makes every cluster a candidate
    cdef bint assigns_nearest  # instead of proposing moves, label each row with its nearest mean
    cdef PerThreadBuffer candidates, factors

    def __init__(self, Partition partition):
        cdef Py_ssize_t padded_k = round_up(partition.k, POINTS_PER_BLOCK)
        self.prepare(partition)
        self.candidates = partition.arena.allocate_per_thread(partition.pool.size, padded_k, sizeof(int32_t))
        self.factors = partition.arena.allocate_per_thread(partition.pool.size, padded_k, sizeof(float))

    cdef double run_block(self, Py_ssize_t block, Py_ssize_t n_blocks) except? -1:
        cdef Py_ssize_t c, first, n_tasks = 0, n_rows = 0
        cdef Py_ssize_t n_candidates = self.partition.k if self.neighbors is None else self.neighbors.shape[1]
        cdef double row_cycles = 20 + (2 + n_candidates) * (1.0 + self.partition.sample.format.n_words) / F32_LANES
        cdef const ClusterState* clusters = self.partition.clusters
        for c from block <= c < self.partition.k by n_blocks:
            for first from 0 <= first < clusters[c].count by SCAN_TASK_ROWS:
                self.tasks[n_tasks] = ScanTask(c, clusters[c].start + first,
                                               min(clusters[c].count - first, <Py_ssize_t>SCAN_TASK_ROWS))
                n_tasks += 1
            n_rows += clusters[c].count
        return self.run_tasks(n_tasks, n_rows * row_cycles * min(self.max_margin, 1.0))

    cdef void run_task(self, Py_ssize_t task_index, int thread) noexcept nogil:
        cdef ScanTask task = self.tasks[task_index]
        cdef PointFormat format = self.partition.sample.format
        cdef const double* weights = &self.partition.sample.weights[0]
        cdef RowState* rows = self.partition.rows
        cdef word_t* proposals = self.partition.row_scratch + task.start
        cdef int32_t* candidates = <int32_t*>get_thread_buffer(self.candidates, thread)
        cdef float* factors = <float*>get_thread_buffer(self.factors, thread)
        cdef Py_ssize_t first, i, count, n_proposals = 0
        cdef Py_ssize_t n_candidates = self.list_candidates(task.cluster, candidates, factors)
        cdef int32_t row, own = -1 if self.assigns_nearest else task.cluster
        cdef double cluster_weight = self.partition.clusters[task.cluster].weight
        cdef int32_t members[SCAN_TASK_ROWS]
        cdef float distances[TILE_ROWS]
        cdef float join_costs[TILE_ROWS]
        cdef int32_t runners_up[TILE_ROWS]
        cdef const word_t* tile
        cdef PointList points
        count = self.list_scanned_rows(task, members)
        for first from 0 <= first < count by TILE_ROWS:
            if n_candidates * format.n_words > OPS_PER_POLL and self.partition.pool.is_cancelled(thread):
                break
            self.partition.sample.read_points(members + first, count - first, &points, thread)
            tile = self.partition.sample.load_tile(&points, thread)
            if format.is_int16:
                scan_tile(&format, True, tile, self.partition.encoded_means, candidates, factors, n_candidates, own,
                          distances, join_costs, runners_up)
            else:
                scan_tile(&format, False, tile, self.partition.encoded_means, candidates, factors, n_candidates, own,
                          distances, join_costs, runners_up)
            for i in range(points.count):
                row = members[first + i]
                if own < 0:
                    rows[row] = RowState(runners_up[i], runners_up[i], join_costs[i], join_costs[i])
                    continue
                rows[row] = RowState(own, runners_up[i], distances[i], join_costs[i])
                proposals[n_proposals].i32 = row  # a branch would be mispredicted
                n_proposals += join_costs[i] * (cluster_weight - weights[row]) < distances[i] * cluster_weight
        self.tasks[task_index].count = n_proposals

    cdef Py_ssize_t list_scanned_rows(self, ScanTask task, int32_t* members) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        for i in range(task.start, task.start + task.count):
            members[count] = self.partition.members[i]
            count += self.max_margin == INFINITY or self.is_near_boundary(members[count])
        return count

    cdef Py_ssize_t list_candidates(self, Py_ssize_t cluster, int32_t* candidates, float* factors) noexcept nogil:
        """Each factor is W_b / (W_b + w) for the mean weight w of the cluster's rows."""
        cdef const ClusterState* clusters = self.partition.clusters
        cdef Py_ssize_t i, count = self.partition.k if self.neighbors is None else self.neighbors.shape[1]
        cdef double weight, row_weight = clusters[cluster].weight / clusters[cluster].size
        for i in range(count):
            candidates[i] = i if self.neighbors is None else self.neighbors[cluster, i]
            weight = clusters[candidates[i]].weight
            factors[i] = 1 if self.assigns_nearest else weight / (weight + row_weight)
        for i in range(count, round_up(count, POINTS_PER_BLOCK)):
            candidates[i] = candidates[count - 1]
            factors[i] = factors[count - 1]
        return count
