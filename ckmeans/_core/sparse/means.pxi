# Converts the exact sums of sparse rows to sparse means.

import numpy as np
cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.simd.lanes cimport store_partial
from ckmeans._core.simd.simd cimport F64_LANES, extract_f64, splat_f64, vec_f64
from ckmeans._core.update.binned_sum cimport round_bins
# Uses sparse/reader.pxi: create_csr_matrix
# Uses update/cluster_sums.pxi: SumLayout


@cython.final
cdef class SparseMeansJob(Job):
    cdef SumLayout layout
    cdef const int64_t[::1] starts, counts, offsets
    cdef const int32_t[::1] summed_columns
    cdef const double[:, ::1] bins, weight_bins
    cdef int32_t[::1] columns
    cdef double[::1] means
    cdef double[:, ::1] weight_sums

    cdef void run_task(self, Py_ssize_t c, int thread) noexcept nogil:
        cdef Py_ssize_t j, start = self.starts[c], count = self.counts[c], offset = self.offsets[c]
        cdef double weight = extract_f64(
            round_bins(&self.weight_bins[0, c], self.weight_bins.shape[1], &self.layout.weight_bins), 0)
        cdef vec_f64 total
        self.weight_sums[c, 0] = weight
        if count:
            memcpy(&self.columns[offset], &self.summed_columns[start], count * sizeof(int32_t))
        for j from 0 <= j < count by F64_LANES:
            total = round_bins(&self.bins[0, start + j], self.bins.shape[1], &self.layout.value_bins)
            store_partial(&self.means[offset + j], total / splat_f64(weight), count - j)


cdef tuple compute_sparse_means(SumLayout layout, sums, ThreadPool pool):
    """compute_means for a SparseSums. The means are a CsrMatrix."""
    cdef SparseMeansJob job = SparseMeansJob.__new__(SparseMeansJob)
    cdef Py_ssize_t k = len(sums.counts)
    offsets = np.zeros(k + 1, np.int64)
    np.cumsum(sums.counts, out=offsets[1:])
    job.layout = layout
    job.starts, job.counts, job.summed_columns, job.bins, job.weight_bins = sums.get_arrays()
    job.offsets = offsets
    job.columns = columns = np.empty(offsets[k], np.int32)
    job.means = means = np.empty(offsets[k])
    job.weight_sums = weight_sums = np.empty((k, 1))
    pool.run(job, k, 4.0 * offsets[k])
    return create_csr_matrix(offsets, columns, means, layout.n_numeric), weight_sums
