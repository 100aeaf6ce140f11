# Sparse centers, and the reference distance of a sparse row, which costs only the row's stored values.
#
# With e = ‖x‖² + ‖c‖², it is e − 2 x·c, where each product is rounded as (x_j c_j + e) − e, so that they add exactly in
# any order. If that is below e / MAX_CANCELLATION, the distance is instead the exact sum of the terms (x_j − c_j)² of
# all columns: the exact ‖c‖², with the terms of the stored columns replaced.
#
# A *slot* is the rank of a column among those that some center stores. Slot `n_slots` stands for all other columns.
# If the centers store most columns, every column has a slot, so that no rank is needed.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset
from ckmeans._core.exact.superaccumulator cimport Superaccumulator, clear_accumulator
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.sparse.rank_bitmap cimport (
    RANK_WORD_BITS, RankWord, accumulate_ranks, add_member, append_member, fill_members, find_rank, get_member_mask,
    get_rank,
)
from ckmeans._core.sparse.sparse_row cimport SparseRow, find_max_magnitude, get_sparse_row, sum_squared_values
# Uses exact/centers.pxi: Centers
# Uses exact/exact_sums.pxi: add_values, approximate_as_double
# Uses rows/reader.pxi: RowReader
# Uses sparse/reader.pxi: get_csr_matrix_class


cdef enum:
    MAX_CANCELLATION = 32
    TERM_BLOCK = 128
    MIN_UNUSED_SLOTS = 256  # that are allowed however few columns are stored


@cython.final
cdef class SparseCenters(Centers):
    """k points as a CsrMatrix with sorted rows, for p = 2. An array is converted.

    Only sparse rows can be compared with them.
    """
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] columns
    cdef const double[::1] stored_values  # never empty, so that entry 0 can be read
    cdef Arena arena
    cdef RankWord* slots  # the set of the columns
    cdef RankWord* entries  # [center, word]: the set of the center's slots
    cdef Py_ssize_t n_slots, n_slot_words
    cdef bint has_all_columns  # slot j is column j
    cdef double* squared_norms
    cdef Superaccumulator* exact_norms
    cdef object cached_index  # the CenterIndex of earlier predictions

    def __init__(self, points, ThreadPool pool=None):
        cdef SparseCenterJob job = SparseCenterJob.__new__(SparseCenterJob)
        if isinstance(points, np.ndarray):
            points = get_csr_matrix_class().from_dense(points)
        self.points = points
        self.p = 2
        self.k = len(points)
        self.n_numeric = points.n_columns
        self.offsets = points.offsets
        self.columns = points.columns
        self.stored_values = points.values if len(points.values) else np.zeros(1)
        self.arena = Arena()
        self.assign_slots()
        self.n_slot_words = ceil_div(self.n_slots + 1, RANK_WORD_BITS)
        self.entries = <RankWord*>self.arena.allocate(self.k * self.n_slot_words, sizeof(RankWord))
        self.squared_norms = <double*>self.arena.allocate(self.k, sizeof(double))
        self.exact_norms = <Superaccumulator*>self.arena.allocate(self.k, sizeof(Superaccumulator))
        job.centers = self
        if pool is None:
            pool = ThreadPool(1)
        pool.run(job, self.k, 10.0 * self.columns.shape[0] + 2.0 * self.k * self.n_slot_words)

    def __reduce__(self):
        return SparseCenters, (self.points,)

    cdef int assign_slots(self) except -1:
        cdef Py_ssize_t i, start = 0, n_words = ceil_div(self.n_numeric, RANK_WORD_BITS), end = self.n_numeric
        cdef RankWord* slots = <RankWord*>self.arena.allocate(n_words, sizeof(RankWord), zeroed=True)
        self.slots = slots
        while start < self.columns.shape[0] and not self.has_all_columns:  # the first centers often decide it
            for i in range(start, min(end, self.columns.shape[0])):
                add_member(slots, self.columns[i])
            start, end = end, end + self.n_numeric
            self.n_slots = accumulate_ranks(slots, n_words)
            self.has_all_columns = self.n_numeric - self.n_slots <= self.n_slots // 2 + MIN_UNUSED_SLOTS
        if self.has_all_columns:
            fill_members(slots, self.n_numeric)
            self.n_slots = accumulate_ranks(slots, n_words)
        return 0

    cdef void index_center(self, Py_ssize_t c) noexcept nogil:
        cdef SparseRow center = self.get_center(c)
        cdef RankWord* entries = self.entries + c * self.n_slot_words
        cdef double squares[TERM_BLOCK]
        cdef Py_ssize_t first, i, count
        cdef uint32_t slot, previous_slot = 0, bits = 0
        memset(entries, 0, self.n_slot_words * sizeof(RankWord))
        for i in range(center.count):
            slot = self.get_slot(center.columns[i])
            append_member(entries, slot, previous_slot, &bits)
            previous_slot = slot
        accumulate_ranks(entries, self.n_slot_words)
        clear_accumulator(self.exact_norms + c)
        for first from 0 <= first < center.count by TERM_BLOCK:
            count = min(center.count - first, <Py_ssize_t>TERM_BLOCK)
            for i in range(count):
                squares[i] = center.values[first + i] * center.values[first + i]
            add_values(self.exact_norms + c, squares, NULL, count, 1)
        self.squared_norms[c] = approximate_as_double(self.exact_norms + c)

    cdef inline SparseRow get_center(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t count = self.offsets[c + 1] - self.offsets[c]
        if count == 0:
            return SparseRow(NULL, &self.stored_values[0], 0)
        return SparseRow(&self.columns[self.offsets[c]], &self.stored_values[self.offsets[c]], count)

    cdef inline int32_t find_slot(self, int32_t column) noexcept nogil:
        return column if self.has_all_columns else find_rank(self.slots, column, self.n_slots)

    cdef inline int32_t get_slot(self, int32_t column) noexcept nogil:
        """find_slot for a column that some center stores."""
        return column if self.has_all_columns else get_rank(self.slots, column)

    cdef inline double get_coordinate(self, const RankWord* entries, const double* values, int32_t slot) noexcept nogil:
        """`entries` and `values` are those of one center."""
        cdef int32_t mask = get_member_mask(entries, slot)
        return values[get_rank(entries, slot) & mask] * -mask

    cdef double compute_row_distance(self, SparseRow row, double squared_norm, Py_ssize_t c) noexcept nogil:
        cdef const RankWord* entries = self.entries + c * self.n_slot_words
        cdef const double* values = self.get_center(c).values
        cdef double dot = 0, norm_sum = squared_norm + self.squared_norms[c]
        cdef Py_ssize_t i
        for i in range(row.count):
            dot += ((row.values[i] * self.get_coordinate(entries, values, self.find_slot(row.columns[i])) + norm_sum)
                    - norm_sum)
        return self.resolve_cancellation(row, c, norm_sum - 2 * dot, norm_sum)

    cdef inline double resolve_cancellation(self, SparseRow row, Py_ssize_t c, double distance,
                                            double norm_sum) noexcept nogil:
        return self.sum_terms_exactly(row, c) if MAX_CANCELLATION * distance < norm_sum else distance

    cdef double sum_terms_exactly(self, SparseRow row, Py_ssize_t c) noexcept nogil:
        cdef const RankWord* entries = self.entries + c * self.n_slot_words
        cdef const double* values = self.get_center(c).values
        cdef Superaccumulator total = self.exact_norms[c]
        cdef double terms[2 * TERM_BLOCK]
        cdef double coordinate, diff
        cdef Py_ssize_t first, i, count
        for first from 0 <= first < row.count by TERM_BLOCK:
            count = min(row.count - first, <Py_ssize_t>TERM_BLOCK)
            for i in range(count):
                coordinate = self.get_coordinate(entries, values, self.find_slot(row.columns[first + i]))
                diff = row.values[first + i] - coordinate
                terms[i] = diff * diff
                terms[count + i] = -(coordinate * coordinate)
            add_values(&total, terms, NULL, 2 * count, 1)
        return approximate_as_double(&total)

    cdef void compute_distances(self, RowReader rows, Batch batch, const int32_t* center_indices,
                                double* out) noexcept nogil:
        """Each step is a loop of its own, so that the dependency chains of several rows overlap."""
        cdef Py_ssize_t i
        for i in range(batch.count):
            out[i] = find_max_magnitude(get_sparse_row(batch, i))
        for i in range(batch.count):
            out[i] = sum_squared_values(get_sparse_row(batch, i), out[i])
        for i in range(batch.count):
            out[i] = self.compute_row_distance(get_sparse_row(batch, i), out[i], center_indices[i])

    def equals(self, SparseCenters other):
        return self.points.equals(other.points)

    def compute_squared_shifts(self, SparseCenters old):
        cdef Py_ssize_t c
        shifts = []
        for c in range(self.k):
            PyErr_CheckSignals()
            shifts.append(self.compute_squared_shift(old, c))
        return shifts

    cdef double compute_squared_shift(self, SparseCenters old, Py_ssize_t c) noexcept:
        """The terms are added by ascending column."""
        cdef SparseRow first = self.get_center(c), second = old.get_center(c)
        cdef Py_ssize_t i = 0, j = 0
        cdef double diff, total = 0
        cdef bint is_in_first, is_in_second
        while i < first.count and j < second.count:
            is_in_first = first.columns[i] <= second.columns[j]
            is_in_second = second.columns[j] <= first.columns[i]
            diff = first.values[i] * is_in_first - second.values[j] * is_in_second  # a branch would be mispredicted
            total += diff * diff
            i += is_in_first
            j += is_in_second
        for i in range(i, first.count):
            total += first.values[i] * first.values[i]
        for j in range(j, second.count):
            total += second.values[j] * second.values[j]
        return total


@cython.final
cdef class SparseCenterJob(Job):
    cdef SparseCenters centers

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        self.centers.index_center(task)
