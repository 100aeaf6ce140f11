# The exact sums of each cluster's rows, which are updated by adding and subtracting the rows that change cluster.

import numpy as np
cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport Arena, CACHE_LINE, allocate_array
from ckmeans._core.platform.integers cimport get_tail_offset, round_up
from ckmeans._core.platform.os_calls cimport release_lock, sched_yield, try_lock
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch, BatchRow, get_row, load_tail_values, load_values
from ckmeans._core.simd.simd cimport (
    F64_LANES, cast_to_f64, cast_to_u64, cmp_nan_f64, load_f64, prefetch, splat_f64, store_f64, vec_f64, vec_u64,
)
from ckmeans._core.update.binned_sum cimport BinLayout, MAX_BINS, add_to_bins, extract_bin, init_bin_layout
# Uses exact/reference_distance.pxi: N_PARTIAL_SUMS
# Uses rows/reader.pxi: RowReader


cdef enum:
    MAX_PRIVATE_VALUES = 1 << 17  # in all threads' private copies of the accumulators; beyond it they share copies
    LOCK_STRIDE = CACHE_LINE // 8
    MIN_PREFETCHED_COLUMNS = 64


@cython.final
cdef class SumLayout:
    """The layout of a cluster's accumulator: the bins of Σ weight × row, then the bins of its weight sums.

    The weight sums are the cluster's total weight, and then its weight at each level. `value_exponents` and
    `weight_exponents` are the (max_exponent, min_exponent) of the two kinds of term, over all `n_rows` of all shards.
    If any shard `has_missing`, the bins of the weight that is missing in each column follow.
    """
    cdef BinLayout value_bins, weight_bins
    cdef readonly Py_ssize_t n_numeric, n_levels, size
    cdef Py_ssize_t value_stride, weight_stride  # between bins
    cdef Py_ssize_t weight_offset, missing_offset
    cdef readonly bint has_missing
    cdef tuple arguments

    def __init__(self, n_rows, Py_ssize_t n_numeric, Py_ssize_t n_levels, tuple value_exponents,
                 tuple weight_exponents, bint has_missing=False):
        self.arguments = (n_rows, n_numeric, n_levels, value_exponents, weight_exponents, has_missing)
        # A row adds at most two terms of up to 2^bin_bits each. One more bit is reserved for the carries in round_bins.
        cdef int bin_bits = min(48, 51 - n_rows.bit_length())
        init_bin_layout(&self.value_bins, value_exponents[0], value_exponents[1], bin_bits)
        init_bin_layout(&self.weight_bins, weight_exponents[0], weight_exponents[1], bin_bits)
        self.n_numeric = n_numeric
        self.n_levels = n_levels
        self.value_stride = round_up(n_numeric, N_PARTIAL_SUMS)
        self.weight_stride = round_up(1 + n_levels, N_PARTIAL_SUMS)
        self.weight_offset = self.value_bins.n_bins * self.value_stride
        self.missing_offset = self.weight_offset + self.weight_bins.n_bins * self.weight_stride
        self.has_missing = has_missing
        self.size = self.missing_offset + (self.weight_bins.n_bins * self.value_stride if has_missing else 0)

    def __reduce__(self):
        return SumLayout, self.arguments


cdef inline void add_to_weight_sums(double* weight_sums, double weight, const double* levels,
                                    Py_ssize_t n_categorical) noexcept nogil:
    cdef Py_ssize_t j
    weight_sums[0] += weight
    for j in range(n_categorical):
        weight_sums[1 + <Py_ssize_t>levels[j]] += weight


cdef inline void add_binned_weight(double* weight_sums, SumLayout layout, double weight, const double* levels,
                                   Py_ssize_t n_categorical) noexcept nogil:
    cdef double extracted
    cdef int i
    for i in range(layout.weight_bins.n_bins):
        extracted = (weight + layout.weight_bins.extractors[i]) - layout.weight_bins.extractors[i]
        weight -= extracted
        add_to_weight_sums(weight_sums + i * layout.weight_stride, extracted, levels, n_categorical)


cdef inline vec_f64 extract_missing(vec_f64 values, double* missing_sums, SumLayout layout, double weight,
                                    bint is_weighted) noexcept nogil:
    """Add `weight` to the lanes of `missing_sums` whose value is missing, and return `values` with 0 in them."""
    cdef vec_u64 is_missing = cmp_nan_f64(values)
    cdef vec_f64 weights = cast_to_f64(cast_to_u64(splat_f64(weight)) & is_missing)
    cdef int i
    if is_weighted:
        for i in range(layout.weight_bins.n_bins - 1):
            store_f64(missing_sums, load_f64(missing_sums) + extract_bin(&weights, layout.weight_bins.extractors[i]))
            missing_sums += layout.value_stride
    store_f64(missing_sums, load_f64(missing_sums) + weights)
    return cast_to_f64(cast_to_u64(values) & ~is_missing)


cdef struct SumUpdate:
    # Row i of `batch` is row indices[i] of `labels` and `weights`.
    Batch batch
    const int32_t* indices
    const int32_t* labels
    const double* weights  # or NULL
    double sign  # 1 adds the rows, and −1 subtracts them


cdef inline void accumulate_rows(double[:, :, ::1] copies, Py_ssize_t copy, Py_ssize_t* locks, SumLayout layout,
                                 Py_ssize_t n_categorical, SumUpdate update, bint is_float32, bint is_weighted,
                                 bint has_missing, int n_bins) noexcept nogil:
    """The update loop. The last four arguments are constants that specialize it."""
    cdef Batch batch = update.batch
    cdef Py_ssize_t i, j, label, stride = layout.value_stride, missing_offset = layout.missing_offset
    cdef Py_ssize_t tail_offset = get_tail_offset(batch.n_columns, F64_LANES)
    cdef double extractors[MAX_BINS]
    cdef double weight = update.sign
    cdef double* sums
    cdef double* next_sums
    cdef const double* levels
    cdef BatchRow row
    cdef vec_f64 values
    memcpy(extractors, layout.value_bins.extractors, n_bins * sizeof(double))
    if stride == N_PARTIAL_SUMS and tail_offset == 0 and not locks and not is_weighted and not n_categorical:
        for i in range(batch.count):  # a row is one vector
            sums = &copies[copy, update.labels[update.indices[i]], 0]
            values = load_tail_values(get_row(batch, i, is_float32), 0, batch.n_columns)
            if has_missing:
                values = extract_missing(values, sums + missing_offset, layout, weight, False)
            add_to_bins(sums, N_PARTIAL_SUMS, values, weight, False, extractors, n_bins)
            sums[n_bins * N_PARTIAL_SUMS] += weight
        return
    for i in range(batch.count):
        row = get_row(batch, i, is_float32)
        label = update.labels[update.indices[i]]
        sums = &copies[copy, label, 0]
        next_sums = sums
        if tail_offset > MIN_PREFETCHED_COLUMNS:
            next_sums = &copies[copy, update.labels[update.indices[min(i + 1, batch.count - 1)]], 0]
        if is_weighted:
            weight = update.sign * update.weights[update.indices[i]]
        while locks and not try_lock(&locks[label * LOCK_STRIDE]):
            sched_yield()
        for j from 0 <= j < tail_offset by F64_LANES:
            values = load_values(row, j)
            if has_missing:
                values = extract_missing(values, sums + missing_offset + j, layout, weight, is_weighted)
            add_to_bins(sums + j, stride, values, weight, is_weighted, extractors, n_bins)
            prefetch(next_sums + j)
        if stride:
            values = load_tail_values(row, tail_offset, batch.n_columns)
            if has_missing:
                values = extract_missing(values, sums + missing_offset + tail_offset, layout, weight, is_weighted)
            add_to_bins(sums + tail_offset, stride, values, weight, is_weighted, extractors, n_bins)
        levels = <const double*>row.values + stride
        if is_weighted:
            add_binned_weight(sums + n_bins * stride, layout, weight, levels, n_categorical)
        else:
            add_to_weight_sums(sums + n_bins * stride, weight, levels, n_categorical)
        if locks:
            release_lock(&locks[label * LOCK_STRIDE])


@cython.final
cdef class ClusterSums:
    """The accumulators of k clusters. If small, each thread has a private copy; otherwise copies are locked by row."""
    cdef SumLayout layout
    cdef readonly object accumulators  # copy 0, as a NumPy array; complete after merge_copies
    cdef double[:, :, ::1] copies  # [copy, cluster, entry]
    cdef bint ignores_weights  # every row that is added has the weight 1, which the layout holds in one bin
    cdef Py_ssize_t* locks  # [copy, cluster], or NULL
    cdef Arena arena

    def __init__(self, SumLayout layout, Py_ssize_t k, ThreadPool pool):
        cdef Py_ssize_t n_copies = min(<Py_ssize_t>pool.size, 1 + MAX_PRIVATE_VALUES // (k * layout.size))
        self.layout = layout
        storage = allocate_array(b"d", (n_copies, k, layout.size), zeroed=True)
        self.copies = storage
        self.accumulators = np.asarray(storage)[0]
        if n_copies < pool.size:
            self.arena = Arena()
            self.locks = <Py_ssize_t*>self.arena.allocate(n_copies * k, CACHE_LINE, zeroed=True)

    cdef void add_rows(self, RowReader rows, Py_ssize_t base, const int32_t* indices, Batch batch,
                       const int32_t* labels, double sign, int thread) noexcept nogil:
        """Add sign × row i of `batch`, which is row base + indices[i], to cluster labels[indices[i]]."""
        cdef SumUpdate update = SumUpdate(batch, indices, labels, rows.get_weights(base), sign)
        if self.ignores_weights:
            update.weights = NULL
        cdef bint has_missing = rows.has_missing and self.layout.has_missing
        if has_missing and batch.is_float32:
            self.specialize_update(update, rows.n_categorical, True, True, thread)
        elif has_missing:
            self.specialize_update(update, rows.n_categorical, False, True, thread)
        elif batch.is_float32:
            self.specialize_update(update, rows.n_categorical, True, False, thread)
        else:
            self.specialize_update(update, rows.n_categorical, False, False, thread)

    cdef inline void specialize_update(self, SumUpdate update, Py_ssize_t n_categorical, bint is_float32,
                                       bint has_missing, int thread) noexcept nogil:
        cdef int n_bins = self.layout.value_bins.n_bins
        cdef Py_ssize_t copy = thread % self.copies.shape[0]
        cdef Py_ssize_t* locks = self.locks + copy * self.copies.shape[1] * LOCK_STRIDE if self.locks else NULL
        if update.weights:
            accumulate_rows(self.copies, copy, locks, self.layout, n_categorical, update, is_float32, True,
                            has_missing, n_bins)
        elif n_bins > 3:
            accumulate_rows(self.copies, copy, locks, self.layout, n_categorical, update, is_float32, False,
                            has_missing, n_bins)
        elif n_bins == 3:
            accumulate_rows(self.copies, copy, locks, self.layout, n_categorical, update, is_float32, False,
                            has_missing, 3)
        elif n_bins == 2:
            accumulate_rows(self.copies, copy, locks, self.layout, n_categorical, update, is_float32, False,
                            has_missing, 2)
        else:
            accumulate_rows(self.copies, copy, locks, self.layout, n_categorical, update, is_float32, False,
                            has_missing, 1)

    cdef void merge_copies(self) noexcept nogil:
        """Add the other copies to `accumulators`, and clear them."""
        cdef Py_ssize_t copy, j, size = self.copies.shape[1] * self.copies.shape[2]
        cdef double* merged = &self.copies[0, 0, 0]
        cdef double* other
        for copy in range(1, self.copies.shape[0]):
            other = &self.copies[copy, 0, 0]
            for j in range(size):
                merged[j] += other[j]
                other[j] = 0
