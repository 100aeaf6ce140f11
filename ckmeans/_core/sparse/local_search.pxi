# The local search for sparse points. It shares the bisection, the rounds, and split and merge with the dense one.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint64_t
from ckmeans._core.platform.thread_pool cimport ThreadPool
# Uses search/local_search.pxi: LocalSearch
# Uses search/partition.pxi: ClusterState, RowState
# Uses sparse/reader.pxi: create_csr_matrix
# Uses sparse/search_moves.pxi: SparseScanJob
# Uses sparse/search_partition.pxi: SparsePartition, SparseSearchSample
# Uses sparse/search_splits.pxi: SparseSplitPlanner


@cython.final
cdef class SparseLocalSearch(LocalSearch):
    """It does not support perturb_and_assign, since noise would make the means dense."""

    def __init__(self, SparseSearchSample sample, Py_ssize_t k, uint64_t seed, ThreadPool pool):
        self.partition = SparsePartition(sample, k, pool)
        self.planner = SparseSplitPlanner(self.partition)
        self.neighbor_scan = SparseScanJob(self.partition)
        self.seed = seed

    def start_from(self, const int32_t[::1] labels):
        """Create the partition from the label of each row."""
        cdef Py_ssize_t row
        for row in range(self.partition.sample.n_rows):
            self.partition.rows[row] = RowState(labels[row], labels[row], 1, 1)
        self.recompute_means()

    def compute_offset_loss(self):
        cdef SparsePartition partition = self.partition
        cdef Py_ssize_t c
        cdef double total = 0
        for c in range(partition.k):
            if partition.clusters[c].size > 1:
                total += partition.squared_norms[c] / partition.clusters[c].weight
        return total

    def get_points(self):
        """The means, as a CsrMatrix. They are summed anew, because the partition's sums keep residues of moved rows."""
        cdef SparseSearchSample sample = self.partition.sample
        cdef Py_ssize_t c, i, slot, count, n_slots = sample.used_columns.shape[0]
        cdef double[::1] sums = np.zeros(n_slots)
        cdef int32_t[::1] columns = np.empty(n_slots + 1, np.int32)
        cdef double[::1] values = np.empty(n_slots + 1)
        cdef ClusterState cluster
        cdef int32_t row
        means = []
        for c in range(self.partition.k):
            PyErr_CheckSignals()
            cluster = self.partition.clusters[c]
            for i in range(cluster.start, cluster.start + cluster.count):
                row = self.partition.members[i]
                sample.add_row(row, sample.weights[row] / cluster.weight / sample.scale, &sums[0])
            count = 0
            for slot in range(n_slots):
                if sums[slot] != 0:
                    columns[count] = sample.used_columns[slot]
                    values[count] = sums[slot]
                    sums[slot] = 0
                    count += 1
            means.append(create_csr_matrix(np.array([0, count], np.int64), np.array(columns[:count]),
                                           np.array(values[:count]), sample.n_columns))
        return np.concatenate(means)
