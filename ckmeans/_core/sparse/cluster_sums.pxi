# The exact sums of each cluster's sparse rows, stored only for the columns that the cluster has.
#
# After an assignment, the rows that changed cluster are grouped by cluster. One task then scatters a cluster's sums and
# its moved rows into dense scratch bins, and gathers the bins that are not zero.

import numpy as np
cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t
from ckmeans._core.exact.superaccumulator cimport Superaccumulator, add_value, clear_accumulator
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.os_calls cimport atomic_add
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.simd.simd cimport F64_LANES, count_trailing_zeros, extract_f64, prefetch, splat_f64, vec_f64
from ckmeans._core.simd.sizes cimport LIST_PADDING, MAX_CHUNK
from ckmeans._core.sparse.rank_bitmap cimport (
    RANK_WORD_BITS, RankWord, accumulate_ranks, add_member, append_member, fill_members, get_rank,
)
from ckmeans._core.sparse.sparse_row cimport SparseRow, get_sparse_row
from ckmeans._core.update.binned_sum cimport BinLayout, MAX_BINS, add_to_bins
# Uses exact/exact_sums.pxi: convert_to_int
# Uses simd/bitmap.pxi: list_unequal
# Uses sparse/reader.pxi: SparseRowReader
# Uses sparse/row_passes.pxi: UnpackedSparseRows
# Uses update/cluster_sums.pxi: SumLayout
# Uses update/labeling.pxi: Labeling
# Uses update/weighted_median.pxi: POLL_INTERVAL


cdef enum:
    MIN_SCRATCH_BYTES = 8 << 20  # of all threads; beyond it they may take one float64 table of the centers
    UNTRACKED_VALUES_PER_SLOT = 4  # with more moved values, gathering every slot costs less than tracking them


cdef struct SumScratch:
    double* bins  # [slot, bin]; zero between clusters
    RankWord* touched  # the set of the slots whose bins may not be zero, without ranks


cdef inline void add_scalar_to_bins(double* bins, double value, double weight, bint is_weighted,
                                    const double* extractors, int n_bins) noexcept nogil:
    """add_to_bins for one value and adjacent bins. With a constant `n_bins`, `vectors` stays in registers."""
    cdef vec_f64 vectors[MAX_BINS]
    cdef int b
    for b in range(n_bins):
        vectors[b] = splat_f64(bins[b])
    add_to_bins(<double*>vectors, F64_LANES, splat_f64(value), weight, is_weighted, extractors, n_bins)
    for b in range(n_bins):
        bins[b] = extract_f64(vectors[b], 0)


@cython.final
cdef class SparseClusterSums(Job):
    """`accumulators` is a SparseSums. A slot is the rank of a column among those that the rows store."""
    cdef readonly object accumulators
    cdef SparseRowReader rows
    cdef SumLayout layout
    cdef ThreadPool pool
    cdef Arena arena
    cdef const int32_t[::1] used_axes
    cdef RankWord* slots  # NULL if slot j is column j
    cdef PerThreadBuffer staging, scratch_bins, scratch_bitmaps
    cdef Py_ssize_t k, n_scratch_buffers, n_bitmap_words
    # Views of `accumulators`.
    cdef int64_t[::1] starts, counts
    cdef int32_t[::1] columns
    cdef double[:, ::1] bins, weight_bins
    # The current update. List 2c has the rows that join cluster c, and list 2c + 1 those that leave it.
    cdef const int32_t[::1] moved_rows
    cdef const int64_t[::1] list_offsets
    cdef Py_ssize_t next_cluster

    def __init__(self, UnpackedSparseRows packed, SumLayout layout, Py_ssize_t k, ThreadPool pool):
        from ckmeans._core.sparse.sparse_sums import SparseSums

        cdef Py_ssize_t i, n_column_words = ceil_div(packed.rows.n_numeric, RANK_WORD_BITS)
        cdef Py_ssize_t n_slots = len(packed.used_axes), n_bins = layout.value_bins.n_bins
        self.rows = <SparseRowReader>packed.rows
        self.layout = layout
        self.pool = pool
        self.k = k
        self.arena = Arena()
        self.used_axes = packed.used_axes
        if n_slots < self.rows.n_numeric:
            self.slots = <RankWord*>self.arena.allocate(n_column_words, sizeof(RankWord), zeroed=True)
            for i in range(n_slots):
                add_member(self.slots, self.used_axes[i])
            accumulate_ranks(self.slots, n_column_words)
        self.staging = self.rows.allocate_staging(self.arena, pool)
        self.n_scratch_buffers = min(<Py_ssize_t>pool.size, k,
                                     max(1, k // n_bins, MIN_SCRATCH_BYTES // (8 * n_bins * n_slots + 1)))
        self.n_bitmap_words = ceil_div(n_slots, RANK_WORD_BITS)
        self.scratch_bins = self.arena.allocate_per_thread(self.n_scratch_buffers, n_slots * n_bins, sizeof(double),
                                                           zeroed=True)
        self.scratch_bitmaps = self.arena.allocate_per_thread(self.n_scratch_buffers, self.n_bitmap_words,
                                                              sizeof(RankWord), zeroed=True)
        self.accumulators = SparseSums.create_empty(k, n_bins, layout.weight_bins.n_bins)

    cdef int move_rows(self, const int32_t[::1] moved_rows, const int64_t[::1] list_offsets) except -1:
        cdef Py_ssize_t c, i
        cdef double n_values = 0
        required_counts = self.accumulators.counts.copy()
        cdef int64_t[::1] required = required_counts
        for c in range(self.k):
            i = list_offsets[2 * c]
            while i < list_offsets[2 * c + 2] and required[c] < self.used_axes.shape[0]:
                required[c] += self.rows.get_row_length(moved_rows[i])  # a row that leaves can undo a cancellation
                i += 1
            if list_offsets[2 * c] < list_offsets[2 * c + 2]:
                n_values += required[c]
        self.accumulators.reserve(required_counts, self.used_axes.shape[0])
        self.starts, self.counts, self.columns, self.bins, self.weight_bins = self.accumulators.get_arrays()
        self.moved_rows = moved_rows
        self.list_offsets = list_offsets
        self.next_cluster = 0
        self.pool.run(self, self.n_scratch_buffers, 10 * n_values + moved_rows.shape[0] * (20.0 + self.rows.width))
        self.moved_rows = None
        return 0

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        """A task owns a scratch buffer, and takes clusters until none is left."""
        cdef SumScratch scratch = SumScratch(<double*>get_thread_buffer(self.scratch_bins, task),
                                             <RankWord*>get_thread_buffer(self.scratch_bitmaps, task))
        cdef int n_bins = self.layout.value_bins.n_bins
        cdef Py_ssize_t c
        while not self.pool.is_cancelled(thread):
            c = atomic_add(&self.next_cluster, 1)
            if c >= self.k:
                return
            if self.list_offsets[2 * c] == self.list_offsets[2 * c + 2]:
                continue
            if self.rows.is_weighted:
                self.update_cluster(c, scratch, True, n_bins, thread)
            elif n_bins == 1:
                self.update_cluster(c, scratch, False, 1, thread)
            elif n_bins == 2:
                self.update_cluster(c, scratch, False, 2, thread)
            elif n_bins == 3:
                self.update_cluster(c, scratch, False, 3, thread)
            else:
                self.update_cluster(c, scratch, False, n_bins, thread)

    cdef inline void update_cluster(self, Py_ssize_t c, SumScratch scratch, bint is_weighted, int n_bins,
                                    int thread) noexcept nogil:
        """`is_weighted` and `n_bins` are constants that specialize the loops."""
        cdef double* staging = <double*>get_thread_buffer(self.staging, thread)
        cdef const BinLayout* weight_layout = &self.layout.weight_bins
        cdef double weight_bins[MAX_BINS]  # a copy, since other threads write to the same cache lines
        cdef Py_ssize_t i, side, position, end, work_since_poll = 0, n_slots = self.used_axes.shape[0]
        cdef double n_moved = self.list_offsets[2 * c + 2] - self.list_offsets[2 * c]
        cdef bint is_tracked = n_moved * self.rows.n_values / self.rows.n_rows < UNTRACKED_VALUES_PER_SLOT * n_slots
        cdef double sign, weight
        cdef Batch batch
        for i in range(weight_layout.n_bins):
            weight_bins[i] = self.weight_bins[i, c]
        self.scatter_sums(c, scratch, n_bins)
        if not is_tracked:
            fill_members(scratch.touched, n_slots)
        for side in range(2):
            position = self.list_offsets[2 * c + side]
            end = self.list_offsets[2 * c + side + 1]
            sign = -1 if side else 1
            while position < end:
                batch = self.rows.read_batch(0, &self.moved_rows[position], end - position, staging)
                for i in range(batch.count):
                    weight = sign * self.rows.weights[self.moved_rows[position + i]] if is_weighted else sign
                    self.scatter_row(get_sparse_row(batch, i), get_sparse_row(batch, min(i + 2, batch.count - 1)),
                                     weight, scratch, is_tracked, is_weighted, n_bins)
                    if is_weighted:
                        add_scalar_to_bins(weight_bins, weight, 1, False, weight_layout.extractors,
                                           weight_layout.n_bins)
                    work_since_poll += 1 + get_sparse_row(batch, i).count
                    if work_since_poll > POLL_INTERVAL:
                        work_since_poll = 0
                        if self.pool.is_cancelled(thread):
                            return
                if not is_weighted:
                    add_scalar_to_bins(weight_bins, batch.count, sign, False, weight_layout.extractors,
                                       weight_layout.n_bins)
                position += batch.count
        self.gather_sums(c, scratch, n_bins, thread)
        for i in range(weight_layout.n_bins):
            self.weight_bins[i, c] = weight_bins[i]

    cdef inline void scatter_sums(self, Py_ssize_t c, SumScratch scratch, int n_bins) noexcept nogil:
        cdef const RankWord* slots = self.slots
        cdef const int32_t* columns = &self.columns[0]
        cdef const double* bins = &self.bins[0, 0]
        cdef Py_ssize_t i, bin_stride = self.bins.shape[1]
        cdef uint32_t slot, previous_slot = 0, bits = 0
        cdef int b
        for i in range(self.starts[c], self.starts[c] + self.counts[c]):
            slot = get_rank(slots, columns[i]) if slots else columns[i]
            append_member(scratch.touched, slot, previous_slot, &bits)
            previous_slot = slot
            for b in range(n_bins):
                scratch.bins[<size_t>slot * n_bins + b] = bins[b * bin_stride + i]

    cdef inline void scatter_row(self, SparseRow row, SparseRow prefetched_row, double weight, SumScratch scratch,
                                 bint is_tracked, bint is_weighted, int n_bins) noexcept nogil:
        cdef const RankWord* slots = self.slots
        cdef const double* extractors = self.layout.value_bins.extractors
        cdef Py_ssize_t i
        cdef size_t slot
        for i in range(row.count):
            prefetch(prefetched_row.columns + i)
            prefetch(prefetched_row.values + i)
            slot = get_rank(slots, row.columns[i]) if slots else row.columns[i]
            if is_tracked:
                add_member(scratch.touched, slot)
            add_scalar_to_bins(scratch.bins + slot * n_bins, row.values[i], weight, is_weighted, extractors, n_bins)

    cdef inline void gather_sums(self, Py_ssize_t c, SumScratch scratch, int n_bins, int thread) noexcept nogil:
        cdef int32_t* columns = &self.columns[0]
        cdef double* bins = &self.bins[0, 0]
        cdef bint has_all_columns = self.slots == NULL
        cdef Py_ssize_t word, slot, bin_stride = self.bins.shape[1], position = self.starts[c]
        cdef Py_ssize_t end = self.starts[c + 1]
        cdef uint32_t bits
        cdef bint is_nonzero
        cdef double value
        cdef int b
        for word in range(self.n_bitmap_words):
            if (word + 1) % (POLL_INTERVAL // RANK_WORD_BITS) == 0 and self.pool.is_cancelled(thread):
                return
            bits = scratch.touched[word].bits
            scratch.touched[word].bits = 0
            while bits and position < end:  # once the capacity is used, the remaining bins are zero
                slot = RANK_WORD_BITS * word + count_trailing_zeros(bits)
                bits &= bits - 1
                is_nonzero = False
                columns[position] = slot if has_all_columns else self.used_axes[slot]
                for b in range(n_bins):
                    value = scratch.bins[slot * n_bins + b]
                    scratch.bins[slot * n_bins + b] = 0
                    bins[b * bin_stride + position] = value
                    is_nonzero |= value != 0
                position += is_nonzero
        self.counts[c] = position - self.starts[c]


@cython.final
cdef class SparseLabeling(Labeling):
    """IncrementalLabeling for sparse rows. `labels` may also be written from outside, before finish_assignment."""
    cdef readonly SparseClusterSums sums
    cdef int32_t[::1] summed_labels  # the clusters whose sums contain the rows, or −1

    def __init__(self, UnpackedSparseRows packed, SumLayout layout, Py_ssize_t k, ThreadPool pool):
        Labeling.__init__(self, packed.rows)
        self.is_incremental = True
        self.sums = SparseClusterSums(packed, layout, k, pool)
        self.summed_labels = np.full(packed.rows.n_rows, -1, np.int32)

    def finish_assignment(self):
        """Complete `sums`, and return the exact weight and the count of the rows that changed cluster."""
        cdef int32_t[::1] changed_rows = self.list_changed_rows()
        cdef Py_ssize_t i, row, n_lists = 2 * self.sums.k
        cdef Superaccumulator weight
        list_offsets = np.zeros(n_lists + 2, np.int64)
        cdef int64_t[::1] cursors = list_offsets
        cdef int32_t* labels = &self.label_view[0]
        cdef int32_t* old_labels = &self.summed_labels[0]
        clear_accumulator(&weight)
        for i in range(changed_rows.shape[0]):  # a counting sort, after which cursors[j] is the start of list j
            row = changed_rows[i]
            cursors[2 * labels[row] + 2] += 1
            if old_labels[row] >= 0:
                cursors[2 * old_labels[row] + 3] += 1
            if self.rows.is_weighted:
                add_value(&weight, self.rows.weights[row])
        if not self.rows.is_weighted:
            add_value(&weight, changed_rows.shape[0])
        np.cumsum(list_offsets, out=list_offsets)
        cdef int32_t[::1] moved_rows = np.empty(cursors[n_lists + 1], np.int32)
        for i in range(changed_rows.shape[0]):
            row = changed_rows[i]
            moved_rows[cursors[2 * labels[row] + 1]] = row
            cursors[2 * labels[row] + 1] += 1
            if old_labels[row] >= 0:
                moved_rows[cursors[2 * old_labels[row] + 2]] = row
                cursors[2 * old_labels[row] + 2] += 1
            old_labels[row] = labels[row]
        self.sums.move_rows(moved_rows, cursors)
        return convert_to_int(&weight), changed_rows.shape[0]

    cdef object list_changed_rows(self):
        """The rows of positive weight that are not summed in the cluster of their label."""
        cdef Py_ssize_t first, i, row, count = 0, n_rows = self.rows.n_rows
        cdef int32_t indices[MAX_CHUNK + LIST_PADDING]
        result = np.empty(n_rows, np.int32)
        cdef int32_t[::1] changed_rows = result
        for first from 0 <= first < n_rows by MAX_CHUNK:
            for i in range(list_unequal(&self.label_view[first], &self.summed_labels[first],
                                        min(n_rows - first, <Py_ssize_t>MAX_CHUNK), indices)):
                row = first + indices[i]
                changed_rows[count] = row
                count += self.rows.has_positive_weight(row)
        return result[:count]
