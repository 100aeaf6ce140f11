# Assignment by binary search in the sorted centers, for one numeric column and p = 1 or 2.
#
# Centers on a line can be closer together than float32 resolves, and a scan would then leave every row unresolved.

import numpy as np
cimport cython
from libc.math cimport INFINITY, fabs, isnan
from libc.stdint cimport int32_t
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.sizes cimport MAX_CHUNK
# Uses approximate/packed_rows.pxi: PackedRows
# Uses assign/assigner.pxi: Assigner
# Uses exact/centers.pxi: Centers
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses update/labeling.pxi: Labeling


@cython.final
cdef class BinarySearchAssigner(Assigner):
    cdef const double[::1] positions  # −infinity, the distinct centers in ascending order, and infinity
    cdef const Py_ssize_t[::1] center_indices  # the lowest index of a center at each finite position

    def __init__(self, PackedRows packed, Py_ssize_t k, Labeling labeling, ThreadPool pool):
        self.prepare_chunks(packed, labeling, pool, MAX_CHUNK)
        self.groups.k = k

    cdef int pack_centers(self, Centers centers) except -1:
        positions, center_indices = np.unique(centers.points, return_index=True)
        self.positions = np.concatenate([[-INFINITY], positions, [INFINITY]])
        self.center_indices = center_indices
        return 0

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.reader.get_chunk(task, thread)
        cdef int32_t[::1] best_centers = self.best_centers[thread]
        cdef double* staged = self.reader.get_staging(thread)
        cdef Py_ssize_t first, count, i, batch_size = self.reader.rows.batch_size, width = self.reader.rows.width
        for first from 0 <= first < chunk.n_rows by batch_size:
            count = min(chunk.n_rows - first, batch_size)
            self.reader.rows.stage_rows(chunk.first_row + first, IDENTITY_INDICES, count, staged)
            if self.reader.limit < INFINITY and not self.reader.rows.all_within_limit(staged, count, self.reader.limit):
                self.reader.has_invalid_value = True
                return
            for i in range(count):
                best_centers[first + i] = self.find_nearest_center(staged[i * width])
        self.commit_labels(chunk, best_centers)

    cdef inline int32_t find_nearest_center(self, double value) noexcept nogil:
        """Rounded distances never decrease away from `value`, so the centers that tie are adjacent."""
        cdef Py_ssize_t half, i, lower = 0, count = self.positions.shape[0] - 1, best = self.groups.k
        if isnan(value):  # a missing value is at distance 0 from every center
            return 0
        while count > 1:
            half = count >> 1
            lower = lower + half if self.positions[lower + half] <= value else lower
            count -= half
        cdef double lower_distance = self.get_distance(value, lower)
        cdef double upper_distance = self.get_distance(value, lower + 1)
        cdef double min_distance = min(lower_distance, upper_distance)
        i = lower + (upper_distance < lower_distance)
        while self.get_distance(value, i - 1) == min_distance:
            i -= 1
        while self.get_distance(value, i) == min_distance:
            best = min(best, self.center_indices[i - 1])
            i += 1
        return <int32_t>best

    cdef inline double get_distance(self, double value, Py_ssize_t index) noexcept nogil:
        """The reference distance to positions[index]."""
        cdef double diff = value - self.positions[index]
        return diff * diff if self.centers.p == 2 else fabs(diff)
