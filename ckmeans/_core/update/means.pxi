# Converts exact sums to means: each sum is rounded once, and divided by the weight of its values.

import numpy as np
cimport cython
from ckmeans._core.exact.float64 cimport MIN_EXPONENT, MIN_NORMAL
from ckmeans._core.exact.superaccumulator cimport LIMB_BITS
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.simd.lanes cimport store_partial
from ckmeans._core.simd.simd cimport F64_LANES, all_le, extract_f64, load_f64, splat_f64, store_f64, vec_f64
from ckmeans._core.update.binned_sum cimport BinLayout, MAX_BINS, init_bin_layout, round_bins
# Uses sparse/means.pxi: compute_sparse_means
# Uses update/cluster_sums.pxi: SumLayout


cdef enum:
    CLUSTERS_PER_TASK = 16


cdef inline vec_f64 round_observed_weights(SumLayout layout, const double* accumulator,
                                           Py_ssize_t column) noexcept nogil:
    """The weight of a cluster's rows that have a value, for a vector of columns. The layout must have `has_missing`."""
    cdef vec_f64 bins[MAX_BINS]
    cdef int i
    for i in range(layout.weight_bins.n_bins):
        bins[i] = (splat_f64(accumulator[layout.weight_offset + i * layout.weight_stride])
                   - load_f64(accumulator + layout.missing_offset + i * layout.value_stride + column))
    return round_bins(<double*>bins, F64_LANES, &layout.weight_bins)


@cython.final
cdef class MeansJob(Job):
    cdef SumLayout layout
    cdef const double[:, ::1] accumulators
    cdef double[:, ::1] means, weight_sums
    cdef bint has_undefined_mean  # which is written as NaN

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t c, j, n_numeric = self.layout.n_numeric, n_weight_sums = 1 + self.layout.n_levels
        cdef vec_f64 total, weight
        for c in range(task * CLUSTERS_PER_TASK, min((task + 1) * CLUSTERS_PER_TASK, self.accumulators.shape[0])):
            for j from 0 <= j < n_weight_sums by F64_LANES:
                total = round_bins(&self.accumulators[c, self.layout.weight_offset + j], self.layout.weight_stride,
                                   &self.layout.weight_bins)
                store_partial(&self.weight_sums[c, j], total, n_weight_sums - j)
            weight = splat_f64(self.weight_sums[c, 0] if self.weight_sums[c, 0] else 1)
            for j from 0 <= j < n_numeric by F64_LANES:
                total = round_bins(&self.accumulators[c, j], self.layout.value_stride, &self.layout.value_bins)
                if self.layout.has_missing and self.weight_sums[c, 0]:
                    weight = round_observed_weights(self.layout, &self.accumulators[c, 0], j)
                    if not all_le(splat_f64(MIN_NORMAL), weight):
                        self.has_undefined_mean = True
                store_partial(&self.means[c, j], total / weight, n_numeric - j)


def compute_means(SumLayout layout, accumulators, ThreadPool pool):
    """Each cluster's mean (zeros if it is empty), and its weight sums: its total weight, then that at each level.

    A cluster that has no observed value in a column takes the mean of that column over all clusters, or else 0.
    """
    cdef MeansJob job = MeansJob.__new__(MeansJob)
    if not isinstance(accumulators, np.ndarray):
        return compute_sparse_means(layout, accumulators, pool)
    cdef Py_ssize_t k = len(accumulators)
    means = np.empty((k, layout.n_numeric))
    weight_sums = np.empty((k, 1 + layout.n_levels))
    job.layout = layout
    job.accumulators = accumulators
    job.means = means
    job.weight_sums = weight_sums
    pool.run(job, ceil_div(k, CLUSTERS_PER_TASK), k * layout.size / 2.0)
    if job.has_undefined_mean:
        overall_means = compute_means(layout, np.sum(accumulators, axis=0, keepdims=True), pool)[0] if k > 1 else 0.0
        np.copyto(means, overall_means, where=np.isnan(means))
    return means, weight_sums


def compute_observed_weights(SumLayout layout, const double[:, ::1] accumulators):
    """For each cluster and numeric column, the weight of the rows that have a value."""
    cdef Py_ssize_t c, j, n_numeric = layout.n_numeric
    cdef vec_f64 weights
    result = np.empty((accumulators.shape[0], n_numeric))
    cdef double[:, ::1] out = result
    for c in range(accumulators.shape[0]):
        weights = splat_f64(extract_f64(
            round_bins(&accumulators[c, layout.weight_offset], layout.weight_stride, &layout.weight_bins), 0))
        for j from 0 <= j < n_numeric by F64_LANES:
            if layout.has_missing:
                weights = round_observed_weights(layout, &accumulators[c, 0], j)
            store_partial(&out[c, j], weights, n_numeric - j)
    return result


def round_limb_arrays(dict limb_arrays):
    """The correctly rounded values of sums in the form that merge_to_limb_arrays returns."""
    cdef BinLayout layout
    cdef int end_limb = max(limb_arrays) + 1, first_limb = min(limb_arrays)
    cdef Py_ssize_t i, count = len(limb_arrays[first_limb]), stride = round_up(count, F64_LANES)
    init_bin_layout(&layout, end_limb * LIMB_BITS + MIN_EXPONENT, first_limb * LIMB_BITS + MIN_EXPONENT, LIMB_BITS)
    table = np.zeros((layout.n_bins, stride))
    for limb, values in limb_arrays.items():
        table[end_limb - 1 - limb, :count] = values
    cdef double[:, ::1] bins = table
    for i from 0 <= i < count by F64_LANES:
        store_f64(&bins[0, i], round_bins(&bins[0, i], stride, &layout))
    return table[0, :count].copy()
