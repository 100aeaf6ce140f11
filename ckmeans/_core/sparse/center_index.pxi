# An inverted index of sparse centers, in float32: for each column, the centers that store it.
#
# A column that many centers store is a *dense row* of k values, which is read in whole vectors. Any other is a list of
# postings. Coordinates are multiplied by `scale`. A column in which all centers are far from 0, such as a year, is
# *centered*: its origin is subtracted from rows and centers, since its products would otherwise drown all others.

import numpy as np
cimport cython
from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libc.stdint cimport int32_t, uint32_t, uint8_t
from libc.string cimport memset
from ckmeans._core.platform.arena cimport Arena, CACHE_LINE
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.simd.simd cimport F32_LANES, count_trailing_zeros
from ckmeans._core.sparse.rank_bitmap cimport RANK_WORD_BITS, RankWord
from ckmeans._core.sparse.sparse_row cimport SparseRow
# Uses sparse/centers.pxi: SparseCenters


cdef enum:
    INDEX_TASK_WORDS = 16  # of the slot bitmaps
    # With so few centers, a dense row costs less than the branches of a list, unless the table is large and nearly
    # empty. Suite: sparse
    MAX_ALL_DENSE_CENTERS = 128
    MAX_ELEMENTS_PER_COORDINATE = 48
    SMALL_TABLE_ELEMENTS = 1 << 18
    DENSE_ROW_RATIO = 12  # a column is a dense row if over 1 in this many centers store it
    MAX_CENTERED_COLUMNS = 256
    INDEX_NORM_EXPONENT = 40  # of the largest scaled norm; its square leaves float32 56 bits of range for the rows
    MAX_INDEX_SCALE_EXPONENT = 300
    DENSE_ROW = -1


cdef struct Posting:
    int32_t center
    float value


cdef struct ColumnPostings:
    uint32_t start  # the first posting, or the number of the dense row
    int32_t count  # or DENSE_ROW


@cython.final
cdef class CenterIndex(Job):
    cdef SparseCenters centers  # only while it is built
    cdef Arena arena
    cdef ColumnPostings* columns  # for each slot, unless `is_identity`
    cdef object storage  # a uint8 array for the dense rows and the postings, which a later index may reuse
    cdef float* dense_rows  # the first `n_centered` are those of the centered columns
    cdef Posting* postings
    cdef const double[::1] origins  # of the centered columns
    cdef float* squared_norms  # scaled, after centering; infinite in the padding
    cdef Py_ssize_t stride, n_centered
    cdef double scale, max_squared_norm
    cdef bint is_counting, is_all_dense
    cdef bint is_identity  # dense row j is that of slot j

    def __init__(self, SparseCenters centers, ThreadPool pool, storage=None):
        cdef Py_ssize_t n_tasks = ceil_div(centers.n_slot_words, INDEX_TASK_WORDS)
        cdef double cycles = 4.0 * (centers.columns.shape[0] + centers.k * centers.n_slot_words)
        self.centers = centers
        self.arena = Arena()
        self.stride = centers.k if centers.k < F32_LANES else round_up(centers.k, F32_LANES)
        centered_slots = self.choose_centered_columns()
        self.compute_norms(centered_slots)
        self.is_all_dense = centers.k <= MAX_ALL_DENSE_CENTERS and (
            centers.k * centers.n_slots - SMALL_TABLE_ELEMENTS <= MAX_ELEMENTS_PER_COORDINATE * len(centers.columns))
        self.is_identity = self.is_all_dense and not self.n_centered
        if self.is_identity:
            self.allocate_storage(centers.n_slots + 1, 0, storage)
        else:
            self.columns = <ColumnPostings*>self.arena.allocate(centers.n_slots + 1, sizeof(ColumnPostings),
                                                                zeroed=True)
            if not self.is_all_dense:
                self.is_counting = True
                pool.run(self, n_tasks, cycles)
                self.is_counting = False
            self.allocate_columns(centered_slots, storage)
        pool.run(self, n_tasks, 2 * cycles)
        self.centers = None

    cdef object choose_centered_columns(self):
        """Set `origins`, and return the ascending slots of the centered columns.

        In these the centers have nearly equal values, each of which exceeds the norm in all other columns.
        """
        cdef SparseCenters centers = self.centers
        cdef Py_ssize_t word, c, count = 0
        cdef double low, high, value, other_norm = centers.squared_norms[0]
        cdef uint32_t bits
        cdef int32_t slot
        slot_array, origin_array = np.empty(centers.offsets[1], np.int32), np.empty(centers.offsets[1])
        cdef int32_t[::1] slots = slot_array
        cdef double[::1] origins = origin_array
        for word in range(centers.n_slot_words):
            bits = centers.entries[word].bits
            c = 1
            while bits and c < centers.k:
                bits &= centers.entries[c * centers.n_slot_words + word].bits
                c += 1
            while bits:
                slot = word * RANK_WORD_BITS + count_trailing_zeros(bits)
                bits &= bits - 1
                low = high = self.get_coordinate(0, slot)
                for c in range(1, centers.k):
                    value = self.get_coordinate(c, slot)
                    low = min(low, value)
                    high = max(high, value)
                    if 8 * (high - low) > fabs(high + low):
                        break
                else:
                    other_norm -= self.get_coordinate(0, slot) * self.get_coordinate(0, slot)
                    slots[count] = slot
                    origins[count] = (low + high) / 2
                    count += 1
        squares = np.square(origin_array[:count])
        selected = np.flatnonzero(squares > other_norm)
        if len(selected) > MAX_CENTERED_COLUMNS:
            selected = np.sort(np.argsort(squares)[-MAX_CENTERED_COLUMNS:])
        self.origins = origin_array[selected]
        self.n_centered = len(selected)
        return slot_array[selected]

    cdef inline double get_coordinate(self, Py_ssize_t c, int32_t slot) noexcept:
        return self.centers.get_coordinate(self.centers.entries + c * self.centers.n_slot_words,
                                           self.centers.get_center(c).values, slot)

    cdef int compute_norms(self, const int32_t[::1] centered_slots) except -1:
        """Set `scale` and the squared norms."""
        cdef Py_ssize_t c, i, j, k = self.centers.k
        cdef double* norms = <double*>self.arena.allocate(k, sizeof(double))
        cdef double value, max_norm = 0
        cdef SparseRow center
        cdef int exponent
        for c in range(k):
            norms[c] = self.centers.squared_norms[c]
            if self.n_centered:
                center = self.centers.get_center(c)
                norms[c] = j = 0
                for i in range(center.count):
                    value = center.values[i]
                    if j < self.n_centered and self.centers.get_slot(center.columns[i]) == centered_slots[j]:
                        value -= self.origins[j]
                        j += 1
                    norms[c] += value * value
            max_norm = max(max_norm, norms[c])
        frexp(sqrt(max_norm), &exponent)
        self.scale = ldexp(1, min(INDEX_NORM_EXPONENT - exponent, <int>MAX_INDEX_SCALE_EXPONENT))
        self.max_squared_norm = max_norm * self.scale * self.scale
        self.squared_norms = <float*>self.arena.allocate(round_up(k, F32_LANES), sizeof(float))
        for c in range(round_up(k, F32_LANES)):
            self.squared_norms[c] = norms[c] * self.scale * self.scale if c < k else INFINITY
        return 0

    cdef int allocate_columns(self, const int32_t[::1] centered_slots, storage) except -1:
        """Replace the count of each column by its range."""
        cdef Py_ssize_t slot, j = 0, n_rows = self.n_centered, n_postings = 0, n_slots = self.centers.n_slots
        cdef ColumnPostings* column
        for slot in range(n_slots + 1):
            column = self.columns + slot
            if j < self.n_centered and slot == centered_slots[j]:
                column[0] = ColumnPostings(j, DENSE_ROW)
                j += 1
            elif self.is_all_dense or DENSE_ROW_RATIO * <Py_ssize_t>column.count > self.centers.k:
                column[0] = ColumnPostings(n_rows, DENSE_ROW)
                n_rows += 1
            else:
                column.start = n_postings
                n_postings += column.count
                column.count = 0
        return self.allocate_storage(n_rows, n_postings, storage)

    cdef int allocate_storage(self, Py_ssize_t n_rows, Py_ssize_t n_postings, storage) except -1:
        cdef Py_ssize_t n_floats = round_up(n_rows * self.stride + F32_LANES, 2)
        cdef Py_ssize_t n_bytes = n_floats * sizeof(float) + n_postings * sizeof(Posting) + CACHE_LINE
        self.storage = storage
        if storage is None or len(storage) < n_bytes:
            self.storage = np.empty(n_bytes * 9 // 8, np.uint8)
        cdef uint8_t[::1] buffer = self.storage
        self.dense_rows = <float*>(&buffer[0] + -<size_t>&buffer[0] % CACHE_LINE)
        self.postings = <Posting*>(self.dense_rows + n_floats)
        if self.stride < F32_LANES:  # a vector also covers the start of the next rows
            memset(self.dense_rows + n_rows * self.stride, 0, F32_LANES * sizeof(float))
        return 0

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        """Count or write the coordinates of a range of slots."""
        cdef Py_ssize_t c, end, first_word = task * INDEX_TASK_WORDS, n_words = self.centers.n_slot_words
        cdef Py_ssize_t end_word = min(first_word + INDEX_TASK_WORDS, n_words)
        cdef const RankWord* entries
        cdef SparseRow center
        if not self.is_counting:
            self.clear_dense_rows(first_word * RANK_WORD_BITS, min(end_word * RANK_WORD_BITS, self.centers.n_slots + 1))
        for c in range(self.centers.k):
            entries = self.centers.entries + c * n_words
            center = self.centers.get_center(c)
            end = entries[end_word].rank if end_word < n_words else center.count
            self.add_coordinates(c, center, entries[first_word].rank, end)

    cdef inline void clear_dense_rows(self, Py_ssize_t first_slot, Py_ssize_t end_slot) noexcept nogil:
        cdef Py_ssize_t slot, row_bytes = self.stride * sizeof(float)
        if self.is_identity:
            memset(self.dense_rows + first_slot * self.stride, 0, (end_slot - first_slot) * row_bytes)
            return
        for slot in range(first_slot, end_slot):
            if self.columns[slot].count == DENSE_ROW:
                memset(self.dense_rows + self.columns[slot].start * self.stride, 0, row_bytes)

    cdef inline void add_coordinates(self, Py_ssize_t c, SparseRow center, Py_ssize_t start,
                                     Py_ssize_t end) noexcept nogil:
        cdef float* dense_column = self.dense_rows + c
        cdef Py_ssize_t i, stride = self.stride
        cdef double value, scale = self.scale
        cdef ColumnPostings* column
        if self.is_identity:
            for i in range(start, end):
                dense_column[self.centers.get_slot(center.columns[i]) * stride] = center.values[i] * scale
            return
        for i in range(start, end):
            column = self.columns + self.centers.get_slot(center.columns[i])
            value = center.values[i]
            if self.is_counting:
                column.count += 1
            elif column.count != DENSE_ROW:
                self.postings[column.start + column.count] = Posting(c, value * scale)
                column.count += 1
            else:
                if column.start < self.n_centered:
                    value -= self.origins[column.start]
                dense_column[column.start * stride] = value * scale
