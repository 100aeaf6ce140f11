# The state of k-means++ on one shard, as the Python layer sees it.
#
# One scan bounds the gains of all candidates. The reference distance is needed only for candidates whose bounds overlap
# those of the best, and only on the rows that the scan has marked. Potentials and gains are ints in units of 2^-1074.

import numpy as np
cimport cython
from libc.stdint cimport int32_t, int64_t
from ckmeans._core.exact.superaccumulator cimport Superaccumulator
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.simd.sizes cimport MAX_CHUNK
# Uses approximate/packed_rows.pxi: ChunkReader, PackedRows
# Uses exact/centers.pxi: Centers
# Uses exact/exact_sums.pxi: merge_thread_totals
# Uses rows/reader.pxi: RowReader
# Uses seeding/candidate_scan.pxi: CandidateScan
# Uses seeding/d2_sampling.pxi: sample_by_potential, sum_potentials
# Uses seeding/nearest_seeds.pxi: NearestSeeds
# Uses seeding/potential_update.pxi: AddCandidateJob, AddCentersJob, ExactGainJob, PotentialJob
# Uses seeding/transposed_cache.pxi: CacheFormat
# Uses sparse/candidate_scan.pxi: SparseCandidateScan


@cython.final
cdef class SeedingState:
    cdef RowReader rows
    cdef ThreadPool pool
    cdef NearestSeeds seeds
    cdef CandidateScan scan

    def __init__(self, PackedRows packed, double max_weight, CacheFormat cache_format, ThreadPool pool):
        self.rows = packed.rows
        self.pool = pool
        self.seeds = NearestSeeds(ChunkReader(packed, pool, MAX_CHUNK), pool)
        if packed.rows.is_sparse:
            self.scan = SparseCandidateScan(self.seeds, pool)
        else:
            self.scan = CandidateScan(self.seeds, max_weight, cache_format, pool)

    def compute_potential(self):
        return sum_potentials(&self.seeds.potentials)

    def sample_rows(self, const double[::1] uniforms, prefix_sum, total, int64_t first_row):
        """Draw a row for each of `uniforms`. Return its global index and values, or −1 and zeros if it is elsewhere.

        `total` is the potential of all shards, and `prefix_sum` that of the shards before `first_row`.
        """
        cdef Py_ssize_t i, n_local = 0, count = uniforms.shape[0]
        cdef Arena arena = Arena()
        cdef int32_t* rows = <int32_t*>arena.allocate(count, sizeof(int32_t))
        indices = np.empty(count, np.int64)
        cdef int64_t[::1] index_view = indices
        sample_by_potential(&self.seeds.potentials, uniforms, prefix_sum, total, rows)
        for i in range(count):
            index_view[i] = -1
            if rows[i] >= 0:
                index_view[i] = first_row + rows[i]
                rows[n_local] = rows[i]
                n_local += 1
        local_values = self.rows.copy_rows(rows, n_local)
        if n_local == count:
            return indices, local_values
        values = np.zeros((count, local_values.shape[1]))
        values[indices >= 0] = local_values
        return indices, values

    def bound_candidate_gains(self, Centers candidates):
        """Float lower and upper bounds on the gain of each candidate, as the two rows of a matrix."""
        return self.scan.bound_gains(candidates)

    def compute_gain(self, int32_t index):
        """The exact gain of one candidate of the last bound_candidate_gains."""
        cdef ExactGainJob job = ExactGainJob.__new__(ExactGainJob)
        cdef Arena arena = Arena()
        self.prepare_job(job, self.scan.candidates, index, None)
        job.scan = self.scan
        job.totals = arena.allocate_per_thread(self.pool.size, 1, sizeof(Superaccumulator), zeroed=True)
        job.run(self.pool, 1 + self.rows.width / (1.0 + self.seeds.n_seeds))
        return -merge_thread_totals(job.totals, self.pool.size)

    def add_candidate(self, int32_t index):
        """Make one candidate of the last bound_candidate_gains a seed, and return the new potential."""
        cdef AddCandidateJob job = AddCandidateJob.__new__(AddCandidateJob)
        self.prepare_job(job, self.scan.candidates, index, None)
        job.scan = self.scan
        job.run(self.pool, 1 + (20 + self.rows.width) / (1.0 + self.seeds.n_seeds))
        self.scan.append_seeds(self.scan.candidates, index, 1)
        return self.compute_potential()

    def add_centers(self, Centers centers, const int32_t[::1] labels):
        """Make all `centers` seeds, and return the new potential. `labels` are relative to them, or None for one."""
        cdef AddCentersJob job = AddCentersJob.__new__(AddCentersJob)
        self.prepare_job(job, centers, 0, labels)
        job.run(self.pool, 20 + self.rows.width)
        self.scan.append_seeds(centers, 0, centers.k)
        return self.compute_potential()

    cdef int prepare_job(self, PotentialJob job, Centers centers, int32_t center, const int32_t[::1] labels) except -1:
        job.seeds = self.seeds
        job.centers = centers
        job.center = center
        job.labels = labels
        return 0
