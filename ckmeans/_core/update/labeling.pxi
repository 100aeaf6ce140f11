# Where an assignment's result goes: to labels alone, or to labels and the clusters' exact sums.

import numpy as np
cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset
from ckmeans._core.exact.superaccumulator cimport Superaccumulator
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.sizes cimport MAX_BATCH
# Uses exact/exact_sums.pxi: add_weights, merge_thread_totals
# Uses rows/index_lists.pxi: fill_identity
# Uses rows/reader.pxi: RowReader
# Uses simd/bitmap.pxi: list_unequal
# Uses update/cluster_sums.pxi: ClusterSums, SumLayout


cdef class Labeling:
    """The labels of one assignment."""
    cdef readonly object labels
    cdef int32_t[::1] label_view
    cdef RowReader rows
    cdef bint is_incremental  # whether further assignments follow, so that an assigner should keep its bounds

    def __init__(self, RowReader rows, bint is_incremental=False):
        self.rows = rows
        self.is_incremental = is_incremental
        self.labels = np.empty(rows.n_rows, np.int32)
        self.label_view = self.labels

    cdef void commit_labels(self, Chunk chunk, const int32_t[::1] new_labels, bint is_first_pass, int32_t* indices,
                            double* staging) noexcept nogil:
        """Store the labels of a chunk. `indices` and `staging` are scratch buffers of the chunk's thread."""
        memcpy(&self.label_view[chunk.first_row], &new_labels[0], chunk.n_rows * sizeof(int32_t))


cdef struct ReassignmentStats:
    Superaccumulator weight
    Py_ssize_t n_rows


@cython.final
cdef class IncrementalLabeling(Labeling):
    """Labels and cluster sums over the iterations of a run. An update costs only the rows whose label changes."""
    cdef readonly ClusterSums sums
    cdef uint8_t[::1] has_changed  # for each cluster, or None
    cdef PerThreadBuffer stats
    cdef int n_threads
    cdef Arena arena

    def __init__(self, RowReader rows, SumLayout layout, Py_ssize_t k, bint track_changes, ThreadPool pool):
        Labeling.__init__(self, rows, True)
        self.sums = ClusterSums(layout, k, pool)
        self.sums.ignores_weights = layout.weight_bins.n_bins == 1 and rows.has_binary_weights()
        self.has_changed = allocate_array(b"B", (k,), zeroed=True) if track_changes else None
        self.n_threads = pool.size
        self.arena = Arena()
        self.stats = self.arena.allocate_per_thread(pool.size, 1, sizeof(ReassignmentStats), zeroed=True)

    def finish_assignment(self):
        """Complete `sums`, and return the exact weight and the count of the rows that changed cluster."""
        cdef Py_ssize_t n_rows = 0
        cdef int thread
        self.sums.merge_copies()
        for thread in range(self.n_threads):
            n_rows += (<ReassignmentStats*>get_thread_buffer(self.stats, thread)).n_rows
        weight = merge_thread_totals(self.stats, self.n_threads)
        memset(self.stats.start, 0, self.stats.stride * self.n_threads)
        return weight, n_rows

    def pop_changed_clusters(self):
        """With `track_changes`, a mask of the clusters that have gained or lost a row since the last call."""
        mask = np.array(self.has_changed)
        self.has_changed[:] = False
        return mask

    cdef void commit_labels(self, Chunk chunk, const int32_t[::1] new_labels, bint is_first_pass, int32_t* indices,
                            double* staging) noexcept nogil:
        cdef double weights[MAX_BATCH]
        cdef ReassignmentStats* stats = <ReassignmentStats*>get_thread_buffer(self.stats, chunk.thread)
        cdef Py_ssize_t i, count = chunk.n_rows
        cdef bint is_weighted = self.rows.is_weighted and not self.sums.ignores_weights
        cdef Batch batch
        if is_first_pass:
            fill_identity(indices, count)
        else:
            count = list_unequal(&new_labels[0], &self.label_view[chunk.first_row], count, indices)
        if self.rows.is_weighted:
            count = self.relabel_weightless_rows(chunk.first_row, new_labels, indices, count)
        stats.n_rows += count
        self.rows.prefetch_rows(chunk.first_row, indices, count)
        while count > 0:
            batch = self.rows.read_batch(chunk.first_row, indices, count, staging)
            self.move_rows(chunk.first_row, indices, batch, &new_labels[0], is_first_pass, chunk.thread)
            if is_weighted:
                for i in range(batch.count):
                    weights[i] = self.rows.weights[chunk.first_row + indices[i]]
            add_weights(&stats.weight, &weights[0] if is_weighted else NULL, batch.count, 1)
            indices += batch.count
            count -= batch.count

    cdef Py_ssize_t relabel_weightless_rows(self, Py_ssize_t base, const int32_t[::1] new_labels, int32_t* indices,
                                            Py_ssize_t count) noexcept nogil:
        """Relabel the listed rows of weight 0, remove them from `indices`, and return the number that remain."""
        cdef Py_ssize_t i, n_remaining = 0
        for i in range(count):
            if self.rows.has_positive_weight(base + indices[i]):
                indices[n_remaining] = indices[i]
                n_remaining += 1
            else:
                self.label_view[base + indices[i]] = new_labels[indices[i]]
        return n_remaining

    cdef void move_rows(self, Py_ssize_t base, const int32_t* indices, Batch batch, const int32_t* new_labels,
                        bint is_first_pass, int thread) noexcept nogil:
        """Move row i of `batch`, which is row base + indices[i], to cluster new_labels[indices[i]]."""
        cdef int32_t* labels = &self.label_view[base]
        cdef Py_ssize_t i
        if not is_first_pass:
            self.sums.add_rows(self.rows, base, indices, batch, labels, -1, thread)
        self.sums.add_rows(self.rows, base, indices, batch, new_labels, 1, thread)
        if self.has_changed is not None:
            for i in range(batch.count):
                self.has_changed[new_labels[indices[i]]] = True
                if not is_first_pass:
                    self.has_changed[labels[indices[i]]] = True
        for i in range(batch.count):
            labels[indices[i]] = new_labels[indices[i]]
