# The base class of the assignment strategies, which find each row's nearest center.
#
# A chunk of rows passes through the filter cascade: the strategy's own pruning, a scan of approximate scores, and the
# reference distance. For each row, best_centers holds the nearest center so far, `upper` bounds the distance to it, and
# lower[group] bounds the distances to the other centers of a group. A row is unresolved until these bounds prove its
# label. All distances are normalized p-th roots, and all per-row arrays can be accessed in whole tiles.

from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from ckmeans._core.approximate.packed_format cimport UNIT_ROUNDOFF
from ckmeans._core.assign.center_groups cimport CenterGroups
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport IndexedRows, make_batch
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport F32_LANES, F64_LANES, word_t
from ckmeans._core.simd.sizes cimport CACHE_LINE_WORDS, LIST_PADDING, MAX_BATCH, MAX_CHUNK, TILE_ROWS
# Uses approximate/center_panels.pxi: CenterPanels
# Uses approximate/error_bounds.pxi: normalize_distances
# Uses approximate/packed_rows.pxi: ChunkReader, PackedRows
# Uses approximate/row_tiles.pxi: RowTile, allocate_row_tiles
# Uses assign/resolve_exact.pxi: ExactBatch, resolve_batch
# Uses exact/centers.pxi: Centers
# Uses exact/reference_distance.pxi: compute_paired_distances
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses update/labeling.pxi: Labeling


cdef enum:
    MAX_TASK_WORDS = 1 << 29  # rows × centers × words, which limits a task to a few milliseconds


cdef class Assigner(Job):
    """A subclass implements run_task and, if it keeps bounds between assignments, update_drift and reset_bounds."""
    cdef readonly Labeling labeling
    cdef ChunkReader reader
    cdef ThreadPool pool
    cdef Arena arena
    cdef CenterPanels panels
    cdef CenterGroups groups
    cdef Centers centers
    cdef PerThreadBuffer tiles
    cdef int32_t[:, ::1] best_centers  # [thread, row of the chunk]
    cdef Py_ssize_t n_tasks
    cdef bint is_first_pass

    cdef int prepare(self, PackedRows packed, Labeling labeling, ThreadPool pool, CenterPanels panels,
                     Py_ssize_t group_size) except -1:
        cdef Py_ssize_t i, k = panels.context.k
        self.prepare_chunks(packed, labeling, pool,
                            min(<Py_ssize_t>MAX_CHUNK, MAX_TASK_WORDS // (k * packed.format.row_words)))
        self.panels = panels
        self.tiles = allocate_row_tiles(&panels.context, self.arena, pool)
        self.groups = CenterGroups(k, ceil_div(k, group_size), group_size, panels.permutation,
                                   <int32_t*>self.arena.allocate(k, sizeof(int32_t)))
        for i in range(k):
            self.groups.group_of[panels.permutation[i]] = i // group_size
        return 0

    cdef int prepare_chunks(self, PackedRows packed, Labeling labeling, ThreadPool pool,
                            Py_ssize_t max_chunk_size) except -1:
        self.labeling = labeling
        self.pool = pool
        self.arena = Arena()
        self.reader = ChunkReader(packed, pool, max_chunk_size)
        self.best_centers = allocate_array(b"i", (pool.size, self.reader.chunk_size + 2 * LIST_PADDING))
        self.n_tasks = self.reader.n_chunks
        self.is_first_pass = True
        return 0

    def assign(self, Centers centers, double limit=INFINITY):
        """Update `labeling`. The result is False if a row that is packed on demand has a NaN or exceeds ±limit."""
        cdef double scan_cycles = self.reader.format.row_words * (1 + self.groups.k / F32_LANES)
        if limit < INFINITY:
            self.reader.enable_validation(limit)
        if not self.is_first_pass:
            self.update_drift(centers)
        self.centers = centers
        self.pack_centers(centers)
        self.pool.run(self, self.n_tasks,
                      self.reader.rows.n_rows * (4 + scan_cycles / (2.0 if self.is_first_pass else 4.0)))
        self.is_first_pass = not self.labeling.is_incremental
        return not self.reader.has_invalid_value

    cdef int pack_centers(self, Centers centers) except -1:
        return self.panels.pack_centers(centers)

    cdef void update_drift(self, Centers new_centers) noexcept:
        """Prepare to loosen the bounds by the movement from self.centers to `new_centers`."""

    cdef void reset_bounds(self, Py_ssize_t row) noexcept nogil:
        """Invalidate the bounds of a row whose label was changed from outside."""

    cdef void compute_drift(self, Centers new_centers, float[::1] drift) noexcept:
        """Write an upper bound on the distance that each center has moved."""
        cdef double distances[MAX_BATCH + F64_LANES]
        cdef Py_ssize_t c, first, count, width = new_centers.width
        cdef float underflow = pow(2, -250 / new_centers.p)  # bounds what the reference distance loses to underflow
        for first from 0 <= first < self.groups.k by MAX_BATCH:
            count = min(self.groups.k - first, <Py_ssize_t>MAX_BATCH)
            compute_paired_distances(
                make_batch(IndexedRows(&new_centers.values[first, 0], width, IDENTITY_INDICES), count, width),
                IndexedRows(&self.centers.values[first, 0], width, IDENTITY_INDICES), new_centers.p, distances)
            normalize_distances(self.reader.format, distances, count, &drift[first])
        for c in range(self.groups.k):
            drift[c] = drift[c] * (1 + 8 * UNIT_ROUNDOFF) + underflow

    cdef inline Py_ssize_t get_bounds_stride(self) noexcept:
        """An odd number of cache lines, so that the bounds of one row fall in different cache sets."""
        return self.reader.chunk_size + CACHE_LINE_WORDS

    cdef inline Py_ssize_t count_bound_blocks(self) noexcept:
        """Bounds that outlast an assignment need a block for each chunk. Otherwise each thread reuses one block."""
        return self.reader.n_chunks if self.labeling.is_incremental else self.pool.size

    cdef inline Py_ssize_t get_bound_block(self, Chunk chunk) noexcept nogil:
        return chunk.index if self.labeling.is_incremental else chunk.thread

    cdef inline RowTile* get_tile(self, int thread) noexcept nogil:
        return <RowTile*>get_thread_buffer(self.tiles, thread)

    cdef inline void load_best_centers(self, Chunk chunk, int32_t[::1] best_centers) noexcept nogil:
        """Start from the previous labels, or from center 0 in the first pass."""
        if self.is_first_pass:
            memset(&best_centers[0], 0, chunk.n_rows * sizeof(int32_t))
        else:
            memcpy(&best_centers[0], &self.labeling.label_view[chunk.first_row], chunk.n_rows * sizeof(int32_t))
        memset(&best_centers[chunk.n_rows], 0, TILE_ROWS * sizeof(int32_t))

    cdef void resolve_rows(self, Chunk chunk, const word_t* packed_rows, const int32_t* indices, Py_ssize_t count,
                           int32_t[::1] best_centers, float[::1] upper, float[:, ::1] lower) noexcept nogil:
        """Decide the unresolved rows `indices` by the reference distance."""
        cdef double* staging = self.reader.get_staging(chunk.thread)
        cdef Py_ssize_t start, batch_size = self.reader.rows.batch_size
        cdef ExactBatch batch
        for start from 0 <= start < count by batch_size:
            if self.pool.is_cancelled(chunk.thread):
                return
            batch.staged = staging
            batch.indices = indices + start
            batch.count = min(count - start, batch_size)
            self.reader.rows.stage_rows(chunk.first_row, batch.indices, batch.count, staging)
            resolve_batch(&batch, self.reader.rows, self.centers, self.groups, self.get_tile(chunk.thread), packed_rows,
                          best_centers, upper, lower)

    cdef inline void commit_labels(self, Chunk chunk, int32_t[::1] best_centers) noexcept nogil:
        self.labeling.commit_labels(chunk, best_centers, self.is_first_pass, self.reader.get_index_list(chunk.thread),
                                    self.reader.get_staging(chunk.thread))
