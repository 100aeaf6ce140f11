# Proposes Hartigan moves row by row, for int16 points. In many dimensions a row's best cluster is often no
# neighbor of its own cluster, so each row keeps a shortlist from a scan of all means.
#
# Entry i of a shortlist is the best other cluster whose index is i modulo SHORTLIST_SIZE, which needs no sorting.
# A renewal scans only the means that have moved since they were last scanned, and its results compete with the entries.

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.search.int8_points cimport (
    INT8_POINT_METADATA_WORDS, MAX_INT8_POINT_COLUMNS, compute_int8_tile_distances, get_int8_point_words,
    requantize_tile,
)
from ckmeans._core.search.point_codec cimport (
    POINTS_PER_BLOCK, PointFormat, compute_point_distances, compute_tile_distances, is_long_point,
)
from ckmeans._core.simd.lanes cimport select_f32, select_i32
from ckmeans._core.simd.simd cimport (
    F32_LANES, abs_f32, cmp_lt, load_f32, load_i32, splat_f32, splat_i32, store_i32, vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport LIST_PADDING, TILE_ROWS, TILE_VECTORS
# Uses approximate/row_tiles.pxi: OPS_PER_POLL
# Uses search/hartigan.pxi: HartiganJob, ScanTask
# Uses search/partition.pxi: ClusterState, Partition, RowState
# Uses search/sample.pxi: PointList


cdef enum:
    SHORTLIST_SIZE = 8


@cython.final
cdef class ShortlistScanJob(HartiganJob):
    """A block is the runs of consecutive rows with one index modulo the number of blocks."""
    cdef int32_t[:, ::1] shortlists
    cdef bint has_shortlists
    cdef int32_t* candidates  # the clusters that the current round scans for all rows
    cdef Py_ssize_t n_candidates
    cdef word_t* scanned_means  # each encoded mean when it was last a candidate
    cdef bint uses_int8
    cdef word_t* int8_means  # of the candidates
    cdef Py_ssize_t int8_stride
    cdef PerThreadBuffer int8_tiles
    cdef float* factors  # W / (W + the mean weight of a row), for each cluster

    def __init__(self, Partition partition):
        self.prepare(partition)
        self.shortlists = allocate_array(b"i", (partition.sample.n_rows, <int>SHORTLIST_SIZE))
        self.factors = <float*>partition.arena.allocate(partition.k, sizeof(float))
        self.candidates = <int32_t*>partition.arena.allocate(partition.k + TILE_ROWS, sizeof(int32_t), zeroed=True)
        self.scanned_means = <word_t*>partition.arena.allocate(
            partition.k * partition.sample.format.point_words + F32_LANES, sizeof(word_t))
        self.int8_stride = get_int8_point_words(&partition.sample.format) + INT8_POINT_METADATA_WORDS
        self.int8_means = <word_t*>partition.arena.allocate(partition.k * self.int8_stride, sizeof(word_t))
        self.int8_tiles = partition.arena.allocate_per_thread(partition.pool.size, TILE_ROWS * self.int8_stride,
                                                              sizeof(word_t))

    cdef void select_candidates(self, double min_drift, bint allows_int8) noexcept:
        """Start a renewal, with the means whose squared drift is at least `min_drift` × their loss per weight."""
        cdef const PointFormat* format = &self.partition.sample.format
        cdef const ClusterState* clusters = self.partition.clusters
        cdef const word_t* scanned_mean
        cdef float drift = INFINITY
        cdef Py_ssize_t c
        self.uses_int8 = allows_int8 and is_long_point(format) and format.width <= MAX_INT8_POINT_COLUMNS
        for c in range(self.partition.k):
            scanned_mean = self.scanned_means + c * format.point_words
            if self.has_shortlists:
                compute_point_distances(format, self.partition.get_encoded_mean(c), &scanned_mean, 1, &drift)
            if not drift * clusters[c].weight < min_drift * clusters[c].loss:
                memcpy(<word_t*>scanned_mean, self.partition.get_encoded_mean(c), format.point_words * sizeof(word_t))
                self.candidates[self.n_candidates] = c
                self.n_candidates += 1

    cdef void finish_renewal(self) noexcept:
        self.has_shortlists = True
        self.n_candidates = 0

    cdef void requantize_candidates(self) noexcept:
        cdef word_t* int8_tile = <word_t*>get_thread_buffer(self.int8_tiles, 0)
        cdef Py_ssize_t first, i, word, stride = self.int8_stride
        cdef PointList points
        points.start = self.partition.encoded_means
        for first from 0 <= first < self.n_candidates by TILE_ROWS:
            memcpy(points.indices, self.candidates + first, sizeof(points.indices))
            requantize_tile(&self.partition.sample.format, self.partition.sample.load_tile(&points, 0), True, int8_tile)
            for i in range(min(self.n_candidates - first, <Py_ssize_t>TILE_ROWS)):
                for word in range(stride):
                    self.int8_means[(first + i) * stride + word] = int8_tile[word * TILE_ROWS + i]

    cdef double run_block(self, Py_ssize_t block, Py_ssize_t n_blocks) except? -1:
        cdef Py_ssize_t c, first, n_tasks = 0, n_rows = self.partition.sample.n_rows
        cdef Py_ssize_t n_distances = 2 * SHORTLIST_SIZE + self.n_candidates
        cdef const ClusterState* clusters = self.partition.clusters
        cdef double row_weight = 0
        for c in range(self.partition.k):
            row_weight += clusters[c].weight / n_rows
        for c in range(self.partition.k):
            self.factors[c] = clusters[c].weight / (clusters[c].weight + row_weight)
        if self.uses_int8:
            self.requantize_candidates()
        for first from block * LIST_PADDING <= first < n_rows by n_blocks * LIST_PADDING:
            self.tasks[n_tasks] = ScanTask(0, first, min(n_rows - first, <Py_ssize_t>LIST_PADDING))
            n_tasks += 1
        return self.run_tasks(n_tasks, <double>n_rows / n_blocks * n_distances * self.partition.sample.format.n_words
                              / F32_LANES)

    cdef void run_task(self, Py_ssize_t task_index, int thread) noexcept nogil:
        cdef ScanTask task = self.tasks[task_index]
        cdef word_t* proposals = self.partition.row_scratch + task.start
        cdef int32_t rows[LIST_PADDING]
        cdef Py_ssize_t first, i, count = 0, n_proposals = 0
        cdef PointList points
        for i in range(task.start, task.start + task.count):
            rows[count] = i
            count += self.is_near_boundary(i)
        for first from 0 <= first < count by TILE_ROWS:
            self.partition.sample.read_points(rows + first, count - first, &points, thread)
            if self.n_candidates and not self.renew_shortlists(&points, rows + first, thread):
                break
            for i in range(points.count):
                proposals[n_proposals].i32 = rows[first + i]
                n_proposals += self.scan_shortlist(
                    rows[first + i], points.start + points.indices[i] * self.partition.sample.format.point_words)
        self.tasks[task_index].count = n_proposals

    cdef bint renew_shortlists(self, const PointList* points, const int32_t* rows, int thread) noexcept nogil:
        """The result is False if the job is cancelled."""
        cdef const PointFormat* format = &self.partition.sample.format
        cdef const word_t* tile = self.partition.sample.load_tile(points, thread)
        cdef word_t* int8_tile = <word_t*>get_thread_buffer(self.int8_tiles, thread)
        cdef int32_t best_clusters[SHORTLIST_SIZE][TILE_ROWS]
        cdef float labels[TILE_ROWS]  # exact, as k is below 2^24
        cdef Py_ssize_t i, entry
        if self.n_candidates * format.n_words > OPS_PER_POLL and self.partition.pool.is_cancelled(thread):
            return False
        for i in range(TILE_ROWS):
            labels[i] = self.partition.rows[rows[min(i, points.count - 1)]].label
        if self.uses_int8:
            requantize_tile(format, tile, False, int8_tile)
            self.scan_candidates(int8_tile, True, labels, best_clusters[0])
        else:
            self.scan_candidates(tile, False, labels, best_clusters[0])
        for i in range(points.count):
            for entry in range(SHORTLIST_SIZE):
                self.offer_entry(rows[i], points.start + points.indices[i] * format.point_words, entry,
                                 best_clusters[entry][i])
        return True

    cdef inline void scan_candidates(self, const word_t* tile, bint is_int8, const float* labels,
                                     int32_t* best_clusters) noexcept nogil:
        """Write best_clusters[entry, row], which is −1 if the entry has no candidate. `is_int8` is a constant."""
        cdef PointFormat format = self.partition.sample.format
        cdef const word_t* means[POINTS_PER_BLOCK]
        cdef vec_f32 scores[POINTS_PER_BLOCK * TILE_VECTORS]
        cdef vec_f32 best[SHORTLIST_SIZE][TILE_VECTORS]
        cdef vec_f32 cost
        cdef vec_i32 is_better
        cdef Py_ssize_t block, position, entry, count = self.n_candidates
        cdef int32_t cluster
        cdef int32_t* out
        cdef int c, v
        for entry in range(SHORTLIST_SIZE):
            for v in range(TILE_VECTORS):
                best[entry][v] = splat_f32(INFINITY)
                store_i32(best_clusters + entry * TILE_ROWS + v * F32_LANES, splat_i32(-1))
        for block from 0 <= block < count by POINTS_PER_BLOCK:
            for c in range(POINTS_PER_BLOCK):
                position = min(block + c, count - 1)
                means[c] = (self.int8_means + position * self.int8_stride if is_int8
                            else self.partition.get_encoded_mean(self.candidates[position]))
            if is_int8:
                compute_int8_tile_distances(self.int8_stride - INT8_POINT_METADATA_WORDS, tile, means, scores)
            else:
                compute_tile_distances(&format, True, tile, means, POINTS_PER_BLOCK, scores)
            for c in range(POINTS_PER_BLOCK):
                cluster = self.candidates[min(block + c, count - 1)]
                entry = cluster & SHORTLIST_SIZE - 1
                for v in range(TILE_VECTORS):
                    out = best_clusters + entry * TILE_ROWS + v * F32_LANES
                    cost = scores[c * TILE_VECTORS + v] * splat_f32(self.factors[cluster])
                    is_better = cmp_lt(cost, best[entry][v]) & cmp_lt(
                        splat_f32(0), abs_f32(load_f32(labels + v * F32_LANES) - splat_f32(cluster)))
                    store_i32(out, select_i32(is_better, splat_i32(cluster), load_i32(out)))
                    best[entry][v] = select_f32(is_better, cost, best[entry][v])

    cdef inline void offer_entry(self, int32_t row, const word_t* point, Py_ssize_t entry,
                                 int32_t cluster) noexcept nogil:
        """Replace an entry of the row's shortlist if `cluster` costs less to join."""
        cdef int32_t* current = &self.shortlists[row, entry]
        cdef const word_t* means[2]
        cdef float distances[2]
        if not self.has_shortlists:
            current[0] = cluster if cluster >= 0 else entry
        elif cluster >= 0 and cluster != current[0]:
            means[0] = self.partition.get_encoded_mean(current[0])
            means[1] = self.partition.get_encoded_mean(cluster)
            compute_point_distances(&self.partition.sample.format, point, means, 2, distances)
            if (current[0] == self.partition.rows[row].label
                    or distances[1] * self.factors[cluster] < distances[0] * self.factors[current[0]]):
                current[0] = cluster

    cdef bint scan_shortlist(self, int32_t row, const word_t* point) noexcept nogil:
        """Update the row's state, and return whether to propose a move."""
        cdef PointFormat format = self.partition.sample.format
        cdef RowState* state = self.partition.rows + row
        cdef const int32_t* shortlist = &self.shortlists[row, 0]
        cdef const word_t* means[POINTS_PER_BLOCK]
        cdef float distances[POINTS_PER_BLOCK]
        cdef float cost
        cdef double cluster_weight = self.partition.clusters[state.label].weight
        cdef Py_ssize_t block
        cdef int c
        means[0] = self.partition.get_encoded_mean(state.label)
        means[1] = self.partition.get_encoded_mean(state.runner_up)  # after a move, the cluster that the row left
        compute_point_distances(&format, point, means, 2, distances)
        state.distance = distances[0]
        state.join_cost = INFINITY if state.runner_up == state.label else distances[1] * self.factors[state.runner_up]
        for block from 0 <= block < SHORTLIST_SIZE by POINTS_PER_BLOCK:
            for c in range(POINTS_PER_BLOCK):
                means[c] = self.partition.get_encoded_mean(shortlist[block + c])
            compute_point_distances(&format, point, means, POINTS_PER_BLOCK, distances)
            for c in range(POINTS_PER_BLOCK):
                cost = distances[c] * self.factors[shortlist[block + c]]
                if cost < state.join_cost and shortlist[block + c] != state.label:
                    state.join_cost = cost
                    state.runner_up = shortlist[block + c]
        return state.join_cost * (cluster_weight - self.partition.sample.weights[row]) < state.distance * cluster_weight
