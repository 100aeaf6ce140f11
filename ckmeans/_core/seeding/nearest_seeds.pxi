# Each row's nearest seed, and its distance to it. A seed is a center that k-means++ has already chosen.

cimport cython
from libc.stdint cimport int32_t
from ckmeans._core.exact.superaccumulator cimport Superaccumulator, clear_accumulator
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.sizes cimport LIST_PADDING
# Uses approximate/packed_rows.pxi: ChunkReader
# Uses exact/exact_sums.pxi: add_weights
# Uses seeding/d2_sampling.pxi: Potentials


@cython.final
cdef class NearestSeeds(Job):
    """Without seeds every distance is 1, so that a row's potential is its weight."""
    cdef ChunkReader reader
    cdef Arena arena
    cdef Potentials potentials
    # Both have LIST_PADDING spare entries.
    cdef float* radii  # the distance as a normalized p-th root; −1 if no seed can reduce the row's potential
    cdef int32_t* nearest
    cdef Py_ssize_t n_seeds

    def __init__(self, ChunkReader reader, ThreadPool pool):
        cdef Py_ssize_t row, n_rows = reader.rows.n_rows
        self.reader = reader
        self.arena = Arena()
        self.potentials = Potentials(
            <double*>self.arena.allocate(n_rows, sizeof(double)), reader.rows.get_weights(0),
            <Superaccumulator*>self.arena.allocate(reader.n_chunks, sizeof(Superaccumulator)), n_rows,
            reader.chunk_size)
        self.radii = <float*>self.arena.allocate(n_rows + LIST_PADDING, sizeof(float))
        self.nearest = <int32_t*>self.arena.allocate(n_rows + LIST_PADDING, sizeof(int32_t))
        for row in range(n_rows, n_rows + LIST_PADDING):
            self.radii[row] = -1
            self.nearest[row] = 0
        pool.run(self, reader.n_chunks, 2.0 * n_rows)

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        """Initialize one chunk."""
        cdef Chunk chunk = self.reader.get_chunk(task, thread)
        cdef Py_ssize_t row
        for row in range(chunk.first_row, chunk.first_row + chunk.n_rows):
            self.potentials.distances[row] = 1
            self.radii[row] = -1
            self.nearest[row] = 0
        clear_accumulator(&self.potentials.chunk_totals[task])
        add_weights(&self.potentials.chunk_totals[task], self.reader.rows.get_weights(chunk.first_row), chunk.n_rows, 1)
