# The nearest other means of each cluster, which are the candidates that its rows are compared with.

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from ckmeans._core.platform.arena cimport PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job
from ckmeans._core.search.point_codec cimport POINTS_PER_BLOCK, PointFormat, compute_tile_distances
from ckmeans._core.simd.simd cimport F32_LANES, count_trailing_zeros, load_f32, mask_sign, vec_f32, word_t
from ckmeans._core.simd.sizes cimport TILE_ROWS, TILE_VECTORS
# Uses search/partition.pxi: Partition
# Uses search/sample.pxi: PointList


cdef inline void insert_neighbor(float* distances, int32_t* neighbors, Py_ssize_t count, float distance,
                                 int32_t neighbor) noexcept nogil:
    """Insert into an ascending list, and drop its last entry."""
    cdef Py_ssize_t i = count - 1
    while i > 0 and distance < distances[i - 1]:
        distances[i] = distances[i - 1]
        neighbors[i] = neighbors[i - 1]
        i -= 1
    distances[i] = distance
    neighbors[i] = neighbor


@cython.final
cdef class NeighborJob(Job):
    """Row c of `neighbors` is c itself, and then the others by ascending distance. It must be shorter than k."""
    cdef Partition partition
    cdef int32_t[:, ::1] neighbors
    cdef PerThreadBuffer distances

    def __init__(self, Partition partition, Py_ssize_t n_neighbors):
        self.partition = partition
        self.neighbors = allocate_array(b"i", (partition.k, n_neighbors), zeroed=True)
        self.distances = partition.arena.allocate_per_thread(partition.pool.size, TILE_ROWS * n_neighbors,
                                                             sizeof(float))

    cdef int run(self) except -1:
        cdef double k = self.partition.k
        return self.partition.pool.run(self, ceil_div(self.partition.k, TILE_ROWS),
                                       k * (1000 + k * self.partition.sample.format.n_words / F32_LANES))

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        if self.partition.sample.format.is_int16:
            self.find_tile_neighbors(task * TILE_ROWS, True, thread)
        else:
            self.find_tile_neighbors(task * TILE_ROWS, False, thread)

    cdef inline void find_tile_neighbors(self, Py_ssize_t first, bint is_int16, int thread) noexcept nogil:
        cdef PointFormat format = self.partition.sample.format
        cdef Py_ssize_t i, block, other, k = self.partition.k, n_neighbors = self.neighbors.shape[1]
        cdef Py_ssize_t count = min(k - first, <Py_ssize_t>TILE_ROWS)
        cdef float* distances = <float*>get_thread_buffer(self.distances, thread)
        cdef float thresholds[TILE_ROWS]
        cdef const word_t* others[POINTS_PER_BLOCK]
        cdef vec_f32 scores[POINTS_PER_BLOCK * TILE_VECTORS]
        cdef PointList points
        cdef uint32_t mask
        cdef int c, v
        points.start = self.partition.encoded_means
        for i in range(TILE_ROWS):
            points.indices[i] = first + min(i, count - 1)
            thresholds[i] = INFINITY if i < count else -1
        for i in range(count * n_neighbors):
            distances[i] = INFINITY
        for i in range(count):
            distances[i * n_neighbors] = -1
            self.neighbors[first + i, 0] = first + i
        cdef const word_t* tile = self.partition.sample.load_tile(&points, thread)
        for block from 0 <= block < k by POINTS_PER_BLOCK:
            for c in range(POINTS_PER_BLOCK):
                others[c] = points.start + min(block + c, k - 1) * format.point_words
            compute_tile_distances(&format, is_int16, tile, others, POINTS_PER_BLOCK, scores)
            for c in range(min(k - block, <Py_ssize_t>POINTS_PER_BLOCK)):
                other = block + c
                mask = 0
                for v in range(TILE_VECTORS):
                    mask |= mask_sign(scores[c * TILE_VECTORS + v] - load_f32(thresholds + v * F32_LANES)) << (
                        v * F32_LANES)
                while mask:
                    i = count_trailing_zeros(mask)
                    mask &= mask - 1
                    if other != first + i:
                        insert_neighbor(distances + i * n_neighbors, &self.neighbors[first + i, 0], n_neighbors,
                                        (<float*>scores)[c * TILE_ROWS + i], other)
                        thresholds[i] = distances[(i + 1) * n_neighbors - 1]
