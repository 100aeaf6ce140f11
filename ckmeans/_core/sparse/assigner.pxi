# Assigns sparse rows: Hamerly's bounds, a float32 scan of the inverted index, and then the reference distance among the
# close scores.

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from ckmeans._core.approximate.packed_format cimport UNIT_ROUNDOFF
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch, slice_batch
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport F32_LANES, count_trailing_zeros, load_f32, mask_le, splat_f32
from ckmeans._core.simd.sizes cimport LIST_PADDING, MAX_CHUNK
from ckmeans._core.sparse.rank_bitmap cimport get_member_mask
from ckmeans._core.sparse.sparse_row cimport SparseRow, compute_squared_norm, get_sparse_row, is_row_within_limit
# Uses approximate/packed_rows.pxi: ChunkReader
# Uses assign/assigner.pxi: Assigner, MAX_TASK_WORDS
# Uses assign/hamerly.pxi: add_max_other_drift, update_hamerly_bounds
# Uses exact/centers.pxi: Centers
# Uses rows/index_lists.pxi: fill_identity
# Uses sparse/center_index.pxi: CenterIndex, ColumnPostings, MAX_CENTERED_COLUMNS
# Uses sparse/centers.pxi: SparseCenters
# Uses sparse/reader.pxi: SparseRowReader
# Uses sparse/row_passes.pxi: UnpackedSparseRows
# Uses sparse/scan.pxi: MAX_GROUP_ROWS, MAX_GROUP_TERMS, MAX_SCANNED_TERMS, MINIMUM_BLOCK, RowGroup, TERM_BYTES,
#     get_candidate, has_one_candidate, score_group
# Uses update/labeling.pxi: Labeling


cdef extern from *:
    const float MAX_SCANNED_SQUARED_NORM "0x1p100f"  # of a scaled row; no score can overflow

cdef enum:
    MAX_GROUP_SCORES = 1 << 12  # before its last row
    # With fewer row values for each stored coordinate of the centers, the drift costs more than the bounds save.
    MIN_VALUES_FOR_BOUNDS = 16  # suite: sparse


cdef inline Py_ssize_t list_at_most(const float* scores, Py_ssize_t count, float threshold,
                                    int32_t* indices) noexcept nogil:
    """List the scores up to `threshold`, and return their number. `count` is a multiple of F32_LANES."""
    cdef Py_ssize_t first, c, n_listed = 0
    cdef uint64_t bits
    for first in range(0, count, 64):
        bits = 0
        for c from first <= c < min(first + 64, count) by F32_LANES:
            bits |= <uint64_t>mask_le(load_f32(scores + c), splat_f32(threshold)) << (c - first)
        while bits:
            indices[n_listed] = first + count_trailing_zeros(bits)
            n_listed += 1
            bits &= bits - 1
    return n_listed


@cython.final
cdef class SparseAssigner(Assigner):
    cdef SparseRowReader rows
    cdef SparseCenters sparse_centers
    cdef CenterIndex index
    cdef PerThreadBuffer terms, scores, block_minima, candidates
    cdef Py_ssize_t padded_k, term_capacity, group_size
    cdef double limit
    cdef bint needs_validation  # of the rows that are in the range of the scan
    cdef bint reads_gaps, writes_gaps  # in the current assignment
    # [chunk, row of the chunk]. The labels are a copy, so that a relocation need not reset the gaps.
    cdef float[:, ::1] gaps
    cdef int32_t[:, ::1] gap_labels
    cdef float[::1] gap_decrease  # for each label

    def __init__(self, UnpackedSparseRows packed, Py_ssize_t k, Labeling labeling, ThreadPool pool):
        self.rows = <SparseRowReader>packed.rows
        self.labeling = labeling
        self.pool = pool
        self.arena = Arena()
        self.reader = ChunkReader(packed, pool, min(<Py_ssize_t>MAX_CHUNK,
                                                    MAX_TASK_WORDS // 16 // (k * packed.format.row_words)))
        self.padded_k = round_up(k, MINIMUM_BLOCK)
        self.term_capacity = (MAX_GROUP_TERMS + min(self.rows.max_row_length, <Py_ssize_t>MAX_SCANNED_TERMS)
                              + MAX_CENTERED_COLUMNS + F32_LANES)
        self.group_size = min(<Py_ssize_t>MAX_GROUP_ROWS, ceil_div(MAX_GROUP_SCORES, self.padded_k))
        self.terms = self.arena.allocate_per_thread(pool.size, self.term_capacity, TERM_BYTES)
        self.scores = self.arena.allocate_per_thread(pool.size, self.group_size * self.padded_k, sizeof(float))
        self.block_minima = self.arena.allocate_per_thread(
            pool.size, self.group_size * self.padded_k // MINIMUM_BLOCK * F32_LANES, sizeof(float))
        self.candidates = self.arena.allocate_per_thread(pool.size, k, sizeof(int32_t))
        if labeling.is_incremental:
            self.gaps = allocate_array(b"f", (self.reader.n_chunks, self.reader.chunk_size), zeroed=True)
            self.gap_labels = allocate_array(b"i", (self.reader.n_chunks, self.reader.chunk_size), zeroed=True)
            self.gap_decrease = allocate_array(b"f", (k + LIST_PADDING,), zeroed=True)

    def assign(self, SparseCenters centers, double limit=INFINITY):
        if self.labeling.is_incremental:
            self.replace_index(centers)
        else:
            if centers.cached_index is None:
                centers.cached_index = CenterIndex(centers, self.pool)
            self.index = centers.cached_index
        self.sparse_centers = centers
        self.limit = limit
        self.needs_validation = limit < INFINITY and (self.index.n_centered or limit * self.index.scale <= 2.0 ** 51)
        self.pool.run(self, self.reader.n_chunks, self.rows.n_rows * (30 + centers.k / 4.0)
                      + self.rows.n_values * (6 + centers.k / 16.0))
        return not self.reader.has_invalid_value

    cdef int replace_index(self, SparseCenters centers) except -1:
        """Prepare the next assignment of a run. The gaps are in the index's scale, so a new scale discards them."""
        cdef CenterIndex old_index = self.index
        cdef bint has_gaps = self.writes_gaps
        self.index = CenterIndex(centers, self.pool, None if old_index is None else old_index.storage)
        self.writes_gaps = MIN_VALUES_FOR_BOUNDS * centers.columns.shape[0] <= self.rows.n_values
        self.reads_gaps = has_gaps and self.writes_gaps and self.index.scale == old_index.scale
        if self.reads_gaps:
            self.update_drift(centers)
        return 0

    cdef void update_drift(self, Centers new_centers) noexcept:
        cdef Py_ssize_t c
        cdef double drift
        for c in range(new_centers.k):
            drift = sqrt((<SparseCenters>new_centers).compute_squared_shift(self.sparse_centers, c)) * self.index.scale
            self.gap_decrease[c] = drift * (1 + 4 * UNIT_ROUNDOFF)  # a gap's own slack covers underflow
        add_max_other_drift(self.gap_decrease, new_centers.k)

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.reader.get_chunk(task, thread)
        cdef int32_t* indices = self.reader.get_index_list(thread)
        cdef int32_t* labels = &self.labeling.label_view[chunk.first_row]
        cdef Py_ssize_t count = chunk.n_rows
        if self.reads_gaps:
            count = update_hamerly_bounds(self.gaps[task], self.gap_labels[task], count, self.gap_decrease,
                                          self.sparse_centers.k, indices)
        else:
            fill_identity(indices, count)
        if self.writes_gaps:
            self.assign_rows(chunk, indices, count, &self.gap_labels[task, 0], &self.gaps[task, 0])
            memcpy(labels, &self.gap_labels[task, 0], chunk.n_rows * sizeof(int32_t))
        else:
            self.assign_rows(chunk, indices, count, labels, NULL)

    cdef void assign_rows(self, Chunk chunk, const int32_t* indices, Py_ssize_t count, int32_t* labels,
                          float* gaps) noexcept nogil:
        """`labels` and `gaps`, which may be NULL, are those of the chunk."""
        cdef Py_ssize_t i, c, first
        cdef RowGroup group
        cdef Batch batch
        memset(&group, 0, sizeof(RowGroup))
        group.lists = <ColumnPostings*>get_thread_buffer(self.terms, chunk.thread)
        group.dense_rows = <uint32_t*>(group.lists + self.term_capacity)
        group.dense_values = <float*>(group.dense_rows + self.term_capacity)
        group.list_values = group.dense_values + self.term_capacity
        group.scores = <float*>get_thread_buffer(self.scores, chunk.thread)
        group.block_minima = <float*>get_thread_buffer(self.block_minima, chunk.thread)
        group.score_stride = self.padded_k
        for i in range(min(self.group_size, count)):
            for c in range(self.sparse_centers.k, self.padded_k):
                group.scores[i * self.padded_k + c] = INFINITY
        while count > 0:
            batch = self.rows.read_batch(chunk.first_row, indices, count, self.reader.get_staging(chunk.thread))
            first = 0
            while first < batch.count:
                score_group(self.index, self.sparse_centers,
                            slice_batch(batch, first, min(batch.count - first, self.group_size)), &group, gaps != NULL)
                for i in range(group.n_rows):
                    if (has_one_candidate(&group, i) and group.squared_norms[i] < MAX_SCANNED_SQUARED_NORM
                            and not self.needs_validation):
                        labels[indices[i]] = get_candidate(&group, i)
                    else:
                        labels[indices[i]] = self.resolve_group_row(get_sparse_row(batch, first + i), &group, i,
                                                                    chunk.thread)
                        group.gaps[i] = 0
                    if gaps:
                        gaps[indices[i]] = group.gaps[i]
                first += group.n_rows
                indices += group.n_rows
            count -= batch.count

    cdef int32_t resolve_group_row(self, SparseRow row, const RowGroup* group, Py_ssize_t i, int thread) noexcept nogil:
        """Validate row i of `group`, and return its label."""
        cdef int32_t* candidates = <int32_t*>get_thread_buffer(self.candidates, thread)
        cdef bint is_in_range = group.squared_norms[i] < MAX_SCANNED_SQUARED_NORM
        cdef Py_ssize_t count
        if (self.needs_validation or not is_in_range) and not is_row_within_limit(row, self.limit):
            self.reader.has_invalid_value = True
            return 0
        if not is_in_range:
            return self.resolve_row(row, NULL, self.sparse_centers.k)
        count = list_at_most(group.scores + i * self.padded_k, self.padded_k, group.thresholds[i], candidates)
        return candidates[0] if count == 1 else self.resolve_row(row, candidates, count)

    cdef int32_t resolve_row(self, SparseRow row, const int32_t* candidates, Py_ssize_t count) noexcept nogil:
        """The nearest of the ascending `candidates`, or of all centers if that is NULL."""
        cdef double distance, min_distance = INFINITY, squared_norm = compute_squared_norm(row)
        cdef bint has_shared_column = False
        cdef int32_t c, nearest = 0
        cdef Py_ssize_t i
        for i in range(row.count):
            has_shared_column |= get_member_mask(self.sparse_centers.slots, row.columns[i])
        for i in range(count):
            c = candidates[i] if candidates else i
            if has_shared_column:
                distance = self.sparse_centers.compute_row_distance(row, squared_norm, c)
            else:  # the dot product is 0, so that all centers of unit length can tie
                distance = squared_norm + self.sparse_centers.squared_norms[c]
            if distance < min_distance:
                min_distance = distance
                nearest = c
        return nearest
