# The sample and the partition of the local search, for sparse points.
#
# The partition keeps each cluster's weighted sum instead of its mean, so that a move costs only the row's values.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.platform.signal_polling cimport CACHE_MISS_WORK, poll_signals
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.simd.simd cimport F32_LANES, prefetch
from ckmeans._core.sparse.rank_bitmap cimport RANK_WORD_BITS, RankWord, accumulate_ranks, add_member, get_rank
# Uses search/partition.pxi: Partition
# Uses search/sample.pxi: SearchSample
# Uses sparse/dense_terms.pxi: DenseTerms


cdef enum:
    PREFETCHED_SAMPLE_ROWS = 3
    COORDINATES_PER_VALUE = 4  # a stored value costs about as much as this many dense coordinates


@cython.final
cdef class SparseSearchSample(SearchSample):
    """The rows of the canonical CsrMatrix `points`, times `scale`. A slot is the rank of a column among the used."""
    cdef const int64_t[::1] offsets
    cdef uint32_t* slots
    cdef float* values
    cdef double* squared_norms
    cdef const int32_t[::1] used_columns
    cdef Py_ssize_t n_columns

    def __init__(self, points, const double[::1] weights, double scale):
        cdef const int32_t[::1] columns = points.columns
        cdef const double[::1] values = points.values
        cdef Py_ssize_t row, i, work_since_poll = 0, n_words = ceil_div(points.n_columns, RANK_WORD_BITS)
        self.arena = Arena()
        self.offsets = points.offsets
        self.weights = weights
        self.scale = scale
        self.n_rows = len(points)
        self.n_columns = points.n_columns
        self.n_coordinates = self.format.n_words = 1 + COORDINATES_PER_VALUE * columns.shape[0] // self.n_rows
        cdef RankWord* column_set = <RankWord*>self.arena.allocate(n_words, sizeof(RankWord), zeroed=True)
        for i in range(columns.shape[0]):
            add_member(column_set, columns[i])
        cdef int32_t[::1] used_columns = np.empty(accumulate_ranks(column_set, n_words), np.int32)
        self.used_columns = used_columns
        self.slots = <uint32_t*>self.arena.allocate(columns.shape[0], sizeof(uint32_t))
        self.values = <float*>self.arena.allocate(columns.shape[0], sizeof(float))
        self.squared_norms = <double*>self.arena.allocate(self.n_rows, sizeof(double), zeroed=True)
        for row in range(self.n_rows):
            poll_signals(&work_since_poll, 1 + self.offsets[row + 1] - self.offsets[row])
            for i in range(self.offsets[row], self.offsets[row + 1]):
                self.slots[i] = get_rank(column_set, columns[i])
                used_columns[self.slots[i]] = columns[i]
                self.values[i] = values[i] * scale
                self.squared_norms[row] += <double>self.values[i] * self.values[i]

    cdef inline DenseTerms get_terms(self, int32_t row) noexcept nogil:
        cdef int64_t start = self.offsets[row]
        return DenseTerms(self.slots + start, self.values + start, self.offsets[row + 1] - start)

    cdef inline void prefetch_row(self, const int32_t* rows, Py_ssize_t i, Py_ssize_t count) noexcept nogil:
        """Prefetch a row that follows rows[i], and the offset of a later one."""
        cdef int64_t start = self.offsets[rows[min(i + PREFETCHED_SAMPLE_ROWS, count - 1)]]
        prefetch(&self.offsets[rows[min(i + 2 * PREFETCHED_SAMPLE_ROWS, count - 1)]])
        prefetch(self.slots + start)
        prefetch(self.values + start)

    cdef inline void add_row(self, int32_t row, double coefficient, double* vector) noexcept nogil:
        """vector += coefficient × row. It has an element for each slot."""
        cdef DenseTerms terms = self.get_terms(row)
        cdef Py_ssize_t i
        for i in range(terms.count):
            vector[terms.table_rows[i]] += coefficient * terms.values[i]


@cython.final
cdef class SparsePartition(Partition):
    cdef SparseSearchSample points
    cdef float* sums  # [slot, cluster]
    cdef Py_ssize_t stride
    cdef double* squared_norms  # of the sums
    cdef int32_t* summed_labels  # the cluster whose sum contains each row, or −1

    def __init__(self, SparseSearchSample sample, Py_ssize_t k, ThreadPool pool):
        self.allocate_rows(sample, k, pool)
        self.points = sample
        self.stride = round_up(k, F32_LANES)
        self.sums = <float*>self.arena.allocate(sample.used_columns.shape[0] * self.stride, sizeof(float), zeroed=True)
        self.squared_norms = <double*>self.arena.allocate(k, sizeof(double), zeroed=True)
        self.summed_labels = <int32_t*>self.arena.allocate(sample.n_rows, sizeof(int32_t))
        memset(self.summed_labels, -1, sample.n_rows * sizeof(int32_t))

    cdef int compute_stale_means(self) except -1:
        cdef Py_ssize_t c, i, work_since_poll = 0
        cdef int32_t row
        for c in range(self.k):
            if self.clusters[c].is_encoded:
                continue
            PyErr_CheckSignals()
            self.clusters[c].weight = 0
            self.clusters[c].is_encoded = True
            for i in range(self.clusters[c].start, self.clusters[c].start + self.clusters[c].count):
                row = self.members[i]
                self.clusters[c].weight += self.points.weights[row]
                if self.summed_labels[row] != c:
                    self.move_to_sum(row, c)
                    poll_signals(&work_since_poll, CACHE_MISS_WORK * self.points.get_terms(row).count)
        return 0

    cdef void encode_mean(self, Py_ssize_t c) noexcept nogil:
        self.clusters[c].is_encoded = True

    cdef void move_to_sum(self, int32_t row, int32_t c) noexcept nogil:
        if self.summed_labels[row] >= 0:
            self.add_to_sum(row, self.summed_labels[row], -self.points.weights[row])
        self.add_to_sum(row, c, self.points.weights[row])
        self.summed_labels[row] = c

    cdef inline void add_to_sum(self, int32_t row, int32_t c, float weight) noexcept nogil:
        cdef DenseTerms terms = self.points.get_terms(row)
        cdef double old_sum, new_sum, norm_change = 0
        cdef float* element
        cdef Py_ssize_t i
        for i in range(terms.count):
            element = self.sums + terms.table_rows[i] * self.stride + c
            old_sum = element[0]
            element[0] += weight * terms.values[i]
            new_sum = element[0]
            norm_change += new_sum * new_sum - old_sum * old_sum
        self.squared_norms[c] += norm_change

    cdef inline double compute_mean_distance(self, int32_t row, int32_t c) noexcept nogil:
        """The squared distance from a row to the mean of a cluster. It is 0 if the cluster is empty."""
        cdef DenseTerms terms = self.points.get_terms(row)
        cdef double dot = 0, weight = self.clusters[c].weight
        cdef Py_ssize_t i
        if weight == 0:
            return 0
        for i in range(terms.count):
            dot += <double>terms.values[i] * self.sums[terms.table_rows[i] * self.stride + c]
        return max(self.points.squared_norms[row] + (self.squared_norms[c] / weight - 2 * dot) / weight, 0)
