# The pass of k-means++ over sparse rows. It computes the reference distances, so only the sums of the gains round.

import numpy as np
cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memset
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport F64_LANES, all_le, load_f64, min_f64, splat_f64, vec_f64
from ckmeans._core.sparse.sparse_row cimport compute_squared_norm, get_sparse_row
# Uses exact/centers.pxi: Centers
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses seeding/candidate_scan.pxi: CandidateScan
# Uses seeding/gain_bounds.pxi: MAX_CANDIDATES
# Uses seeding/nearest_seeds.pxi: NearestSeeds
# Uses simd/bitmap.pxi: list_set_bits
# Uses sparse/centers.pxi: SparseCenters
# Uses sparse/distances.pxi: DistancePanel, PANEL_CENTERS, PANEL_VECTORS


cdef extern from *:
    const double GAIN_SUM_ERROR "0x1p-20"  # relative, of a float64 sum of up to 2^31 terms that are not negative


cdef inline bint are_all_at_least(const double* distances, double bound) noexcept nogil:
    """Of the PANEL_CENTERS `distances`."""
    cdef vec_f64 minima = load_f64(distances)
    cdef Py_ssize_t v
    for v in range(1, PANEL_VECTORS):
        minima = min_f64(minima, load_f64(distances + v * F64_LANES))
    return all_le(splat_f64(bound), minima)


@cython.final
cdef class SparseCandidateScan(CandidateScan):
    cdef DistancePanel panel
    cdef double[::1] squared_norms  # of the rows; the first pass writes them
    cdef bint has_norms
    cdef PerThreadBuffer gains

    def __init__(self, NearestSeeds seeds, ThreadPool pool):
        self.seeds = seeds
        self.reader = seeds.reader
        self.pool = pool
        self.arena = Arena()
        self.squared_norms = np.empty(self.reader.rows.n_rows)
        self.gains = self.arena.allocate_per_thread(pool.size, MAX_CANDIDATES, sizeof(double))
        self.allocate_masks()

    cdef object bound_gains(self, Centers candidates):
        cdef Py_ssize_t first, c
        cdef int thread
        self.candidates = candidates
        self.panel = DistancePanel(<SparseCenters?>candidates)
        memset(self.gains.start, 0, self.gains.stride * self.pool.size)
        for first from 0 <= first < candidates.k by PANEL_CENTERS:
            self.panel.load_centers(first)
            self.pool.run(self, self.reader.n_chunks, self.reader.rows.n_rows * (40.0 + self.reader.rows.width))
            self.has_norms = True
        result = np.zeros((2, candidates.k))
        cdef double[:, ::1] out = result
        for c in range(candidates.k):
            for thread in range(self.pool.size):
                out[1, c] += (<double*>get_thread_buffer(self.gains, thread))[c]
            out[0, c] = max(out[1, c] * (1 - GAIN_SUM_ERROR) - 1e-300, 0)
            out[1, c] = out[1, c] * (1 + GAIN_SUM_ERROR) + 1e-300
        return result

    cdef int append_seeds(self, Centers centers, int32_t first, Py_ssize_t count) except -1:
        self.seeds.n_seeds += count
        return 0

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.reader.get_chunk(task, thread)
        cdef double* gains = <double*>get_thread_buffer(self.gains, thread) + self.panel.first
        cdef const double* weights = self.reader.rows.get_weights(chunk.first_row)
        cdef const double* seed_distances = self.seeds.potentials.distances + chunk.first_row
        cdef double* squared_norms = &self.squared_norms[chunk.first_row]
        cdef double distances[PANEL_CENTERS]
        cdef Py_ssize_t c, i, row, first = 0
        cdef Batch batch
        memset(self.get_mask(chunk, self.panel.first), 0, PANEL_CENTERS * self.reader.chunk_size // 8)
        while first < chunk.n_rows:
            batch = self.reader.rows.read_batch(chunk.first_row + first, IDENTITY_INDICES, chunk.n_rows - first,
                                                self.reader.get_staging(thread))
            for i in range(batch.count):
                row = first + i
                if not self.has_norms:
                    squared_norms[row] = compute_squared_norm(get_sparse_row(batch, i))
                if weights and weights[row] == 0:
                    continue
                self.panel.compute_row_distances(get_sparse_row(batch, i), squared_norms[row], distances)
                if are_all_at_least(distances, seed_distances[row]):
                    continue
                for c in range(self.panel.count):
                    if distances[c] < seed_distances[row]:
                        gains[c] += (seed_distances[row] - distances[c]) * (weights[row] if weights else 1)
                        self.get_mask(chunk, self.panel.first + c)[row // 8] |= 1 << row % 8
            first += batch.count

    cdef Py_ssize_t list_affected_rows(self, Chunk chunk, Py_ssize_t candidate, int32_t* indices) noexcept nogil:
        return list_set_bits(self.get_mask(chunk, candidate), chunk.n_rows, indices)
