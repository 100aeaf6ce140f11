# The few nearest centers of each row, by the reference distance, without the matrix of all distances.
#
# While its candidates arrive, a short result is kept sorted. A long one is a max-heap of (distance, index).

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport (
    F32_LANES, F64_LANES, count_trailing_zeros, mask_le, max_f32, min_f32, splat_f32, vec_f32, word_t,
)
from ckmeans._core.simd.sizes cimport MAX_BATCH, TILE_ROWS, TILE_VECTORS
# Uses approximate/center_panels.pxi: CENTER_BLOCK, CenterPanels
# Uses approximate/error_bounds.pxi: ErrorModel, RowError, compute_score_limit, compute_upper_bound
# Uses approximate/packed_rows.pxi: PackedRows
# Uses approximate/row_tiles.pxi: RowTile, compute_tile_error, load_row_tile, poll_cancellation
# Uses approximate/score_microkernels.pxi: score_center_block
# Uses assign/assigner.pxi: Assigner
# Uses rows/index_lists.pxi: fill_identity
# Uses update/labeling.pxi: Labeling


cdef enum:
    MAX_INSERTION_SIZE = 48  # up to this, an insertion sort is faster, as it mispredicts fewer branches
    MAX_TRACKED_SCORES = 256  # beyond this, keeping the lowest scores in order costs more than it prunes
    SCORE_BLOCK = 4096  # centers whose scores are kept until their limit is known


@cython.final
cdef class NeighborLists:
    """Fills the two matrices, which may be fields of one array."""
    cdef double[:, :] distances
    cdef int32_t[:, :] indices
    cdef Py_ssize_t size

    def __init__(self, double[:, :] distances, int32_t[:, :] indices):
        self.distances = distances
        self.indices = indices
        self.size = distances.shape[1]

    cdef void clear_row(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.distances[row, i] = INFINITY
            self.indices[row, i] = 0

    cdef inline void push(self, Py_ssize_t row, double distance, int32_t index) noexcept nogil:
        """A row's centers must arrive in ascending order of `index`, so that the lowest wins a tie."""
        cdef Py_ssize_t i = self.size - 1
        if self.size > MAX_INSERTION_SIZE:
            if distance < self.distances[row, 0]:
                self.replace_root(row, self.size, distance, index)
        elif distance < self.distances[row, i]:
            while i > 0 and distance < self.distances[row, i - 1]:
                self.distances[row, i] = self.distances[row, i - 1]
                self.indices[row, i] = self.indices[row, i - 1]
                i -= 1
            self.distances[row, i] = distance
            self.indices[row, i] = index

    cdef void replace_root(self, Py_ssize_t row, Py_ssize_t size, double distance, int32_t index) noexcept nogil:
        cdef Py_ssize_t parent = 0, child = 1
        while child < size:
            if child + 1 < size:
                child += self.is_nearer(row, self.distances[row, child], self.indices[row, child], child + 1)
            if not self.is_nearer(row, distance, index, child):
                break
            self.distances[row, parent] = self.distances[row, child]
            self.indices[row, parent] = self.indices[row, child]
            parent = child
            child = 2 * child + 1
        self.distances[row, parent] = distance
        self.indices[row, parent] = index

    cdef inline bint is_nearer(self, Py_ssize_t row, double distance, int32_t index, Py_ssize_t entry) noexcept nogil:
        return ((distance < self.distances[row, entry])
                | ((distance == self.distances[row, entry]) & (index < self.indices[row, entry])))

    cdef void sort_row(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t last
        cdef double distance
        cdef int32_t index
        if self.size <= MAX_INSERTION_SIZE:
            return
        for last in range(self.size - 1, 0, -1):
            distance = self.distances[row, last]
            index = self.indices[row, last]
            self.distances[row, last] = self.distances[row, 0]
            self.indices[row, last] = self.indices[row, 0]
            self.replace_root(row, last, distance, index)


cdef struct CandidatePairs:
    # (staged row, center) pairs whose reference distance has yet to be computed. Staged row 0 is `first_row`.
    const double* staged
    Py_ssize_t first_row, count
    int32_t rows[MAX_BATCH]
    int32_t centers[MAX_BATCH]


@cython.final
cdef class NeighborSearch(Assigner):
    """Prunes by the scan's error bounds: the m lowest scores of a row bound the distance to its m-th center."""
    cdef NeighborLists neighbors
    cdef PerThreadBuffer score_buffers
    cdef Py_ssize_t n_tracked, n_buffered

    def __init__(self, PackedRows packed, Py_ssize_t k, NeighborLists neighbors, ThreadPool pool):
        self.prepare(packed, Labeling(packed.rows), pool, CenterPanels(packed, k, None, k, pool), k)
        self.neighbors = neighbors
        self.n_tracked = neighbors.size if neighbors.size <= MAX_TRACKED_SCORES else 0
        self.n_buffered = min(k, <Py_ssize_t>SCORE_BLOCK)
        self.score_buffers = self.arena.allocate_per_thread(
            pool.size, (self.n_buffered + self.n_tracked) * TILE_VECTORS, sizeof(vec_f32))

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.reader.get_chunk(task, thread)
        cdef int32_t* indices = self.reader.get_index_list(thread)
        cdef RowTile* tile = self.get_tile(thread)
        cdef double* staging = self.reader.get_staging(thread)
        cdef Py_ssize_t start, row, count, step = min(self.reader.rows.batch_size, <Py_ssize_t>TILE_ROWS)
        cdef CandidatePairs pairs
        fill_identity(indices, chunk.n_rows)
        cdef const word_t* packed_rows = self.reader.get_packed_rows(chunk, indices, chunk.n_rows)
        for start from 0 <= start < chunk.n_rows by step:
            if self.reader.has_invalid_value:
                return
            count = min(chunk.n_rows - start, step)
            load_row_tile(tile, packed_rows, indices + start, count)
            self.reader.rows.stage_rows(chunk.first_row, indices + start, count, staging)
            pairs.staged = staging
            pairs.first_row = chunk.first_row + start
            pairs.count = 0
            for row in range(pairs.first_row, pairs.first_row + count):
                self.neighbors.clear_row(row)
            if not self.search_tile(tile, &pairs):
                return
            for row in range(pairs.first_row, pairs.first_row + count):
                self.neighbors.sort_row(row)

    cdef bint search_tile(self, RowTile* tile, CandidatePairs* pairs) noexcept nogil:
        """False if cancelled."""
        cdef const ErrorModel* model = &tile.context.error_model
        cdef vec_f32* scores = <vec_f32*>get_thread_buffer(self.score_buffers, tile.thread)
        cdef vec_f32* lowest = scores + self.n_buffered * TILE_VECTORS  # [vector, rank], ascending
        cdef vec_f32 limits[TILE_VECTORS]
        cdef RowError error
        cdef Py_ssize_t first, i, v, count, k = self.groups.k, m = self.n_tracked
        cdef uint64_t mask
        for i in range(m * TILE_VECTORS):
            lowest[i] = splat_f32(INFINITY)
        for first from 0 <= first < k by SCORE_BLOCK:
            count = min(k - first, <Py_ssize_t>SCORE_BLOCK)
            for i from 0 <= i < count by CENTER_BLOCK:
                score_center_block(tile, first + i, min(count - i, <Py_ssize_t>CENTER_BLOCK))
                memcpy(scores + i * TILE_VECTORS, tile.scores,
                       min(count - i, <Py_ssize_t>CENTER_BLOCK) * TILE_VECTORS * sizeof(vec_f32))
            for v in range(TILE_VECTORS):
                limits[v] = splat_f32(INFINITY)
                if m:
                    insert_scores(scores + v, count, lowest + v * m, m)
                    error = compute_tile_error(model, tile, v)
                    limits[v] = compute_score_limit(
                        model, error, compute_upper_bound(model, error, lowest[v * m + m - 1]))
            for i in range(count):
                mask = 0
                for v in range(TILE_VECTORS):
                    mask |= mask_le(scores[i * TILE_VECTORS + v], limits[v]) << v * F32_LANES
                mask &= (<uint64_t>1 << tile.count) - 1
                while mask:
                    pairs.rows[pairs.count] = count_trailing_zeros(mask)
                    pairs.centers[pairs.count] = first + i
                    pairs.count += 1
                    mask &= mask - 1
                if pairs.count > MAX_BATCH - TILE_ROWS:
                    self.evaluate_pairs(pairs)
                    if poll_cancellation(tile, MAX_BATCH * self.reader.rows.width):
                        return False
        self.evaluate_pairs(pairs)
        return True

    cdef void evaluate_pairs(self, CandidatePairs* pairs) noexcept nogil:
        cdef double distances[MAX_BATCH + F64_LANES]
        cdef Py_ssize_t i
        self.centers.compute_distances(
            self.reader.rows, self.reader.rows.make_staged_batch(pairs.staged, pairs.rows, pairs.count), pairs.centers,
            distances)
        for i in range(pairs.count):
            self.neighbors.push(pairs.first_row + pairs.rows[i], distances[i], pairs.centers[i])
        pairs.count = 0


cdef inline void insert_scores(const vec_f32* scores, Py_ssize_t count, vec_f32* lowest, Py_ssize_t m) noexcept nogil:
    """Keep the m lowest scores of each lane in ascending order. Successive scores are TILE_VECTORS apart."""
    cdef Py_ssize_t i, rank
    cdef vec_f32 score, lower
    for i in range(count):
        score = scores[i * TILE_VECTORS]
        if m <= 2 or mask_le(score, lowest[m - 1]):  # for a short list, a mispredicted branch costs more
            for rank in range(m):
                lower = min_f32(lowest[rank], score)
                score = max_f32(lowest[rank], score)
                lowest[rank] = lower
