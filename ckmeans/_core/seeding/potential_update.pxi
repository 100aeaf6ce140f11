# The passes that compute, by the reference distance, how new seeds change the rows' potentials.

cimport cython
from libc.stdint cimport int32_t
from ckmeans._core.exact.superaccumulator cimport Superaccumulator, clear_accumulator
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.os_calls cimport atomic_add
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport F64_LANES, prefetch
from ckmeans._core.simd.sizes cimport MAX_BATCH
# Uses approximate/error_bounds.pxi: normalize_distances
# Uses exact/centers.pxi: Centers
# Uses exact/exact_sums.pxi: add_values
# Uses seeding/candidate_scan.pxi: CandidateScan
# Uses seeding/nearest_seeds.pxi: NearestSeeds


cdef class PotentialJob(Job):
    cdef NearestSeeds seeds
    cdef Centers centers  # the candidates, or the new seeds
    cdef int32_t center  # the one of `centers` that every row is compared with, if `labels` is None
    cdef const int32_t[::1] labels  # otherwise each row's nearest of `centers`

    cdef int run(self, ThreadPool pool, double cycles_per_row) except -1:
        return pool.run(self, self.seeds.reader.n_chunks, self.seeds.reader.rows.n_rows * cycles_per_row)

    cdef void compare_rows(self, Chunk chunk, int32_t* indices, Py_ssize_t count, Superaccumulator* total,
                           bint should_commit) noexcept nogil:
        """Add the change in potential of the rows `indices` to `total` and, if `should_commit`, update `seeds`.

        For the first seed the change is the whole new potential.
        """
        cdef double terms[2 * MAX_BATCH + F64_LANES]  # the new distances, then the negated old ones
        cdef double weights[2 * MAX_BATCH]
        cdef double new_distances[MAX_BATCH + F64_LANES]
        cdef int32_t center_indices[MAX_BATCH]
        cdef double* distances = self.seeds.potentials.distances + chunk.first_row
        cdef const double* chunk_weights = self.seeds.reader.rows.get_weights(chunk.first_row)
        cdef bint is_first_seed = self.seeds.n_seeds == 0
        cdef Py_ssize_t i, n
        cdef Batch batch
        self.prefetch_rows(chunk, indices, count)
        for i in range(min(count, self.seeds.reader.rows.batch_size)):
            center_indices[i] = self.center
        while count > 0:
            batch = self.seeds.reader.rows.read_batch(chunk.first_row, indices, count,
                                                      self.seeds.reader.get_staging(chunk.thread))
            n = batch.count
            if self.labels is not None:
                for i in range(n):
                    center_indices[i] = self.labels[chunk.first_row + indices[i]]
            if is_first_seed:
                self.centers.compute_distances(self.seeds.reader.rows, batch, center_indices, terms)
            else:
                self.centers.compute_distances(self.seeds.reader.rows, batch, center_indices, new_distances)
                for i in range(n):
                    terms[i] = min(new_distances[i], distances[indices[i]])
                    terms[n + i] = -distances[indices[i]]
            if chunk_weights:
                for i in range(n):
                    weights[i] = weights[n + i] = chunk_weights[indices[i]]
            add_values(total, terms, &weights[0] if chunk_weights else NULL, n if is_first_seed else 2 * n, 1)
            if should_commit:
                self.commit_distances(chunk, indices, n, terms, center_indices)
            indices += n
            count -= n

    cdef inline void prefetch_rows(self, Chunk chunk, int32_t* indices, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, row
        self.seeds.reader.rows.prefetch_rows(chunk.first_row, indices, count)
        if 8 * count < self.seeds.reader.chunk_size:  # the hardware prefetcher handles denser lists
            for i in range(count):
                row = chunk.first_row + indices[i]
                prefetch(self.seeds.potentials.distances + row)
                prefetch(self.seeds.nearest + row)
                prefetch(self.seeds.radii + row)

    cdef inline void commit_distances(self, Chunk chunk, const int32_t* indices, Py_ssize_t count,
                                      const double* new_distances, const int32_t* center_indices) noexcept nogil:
        cdef float new_radii[MAX_BATCH]
        cdef double* distances = self.seeds.potentials.distances + chunk.first_row
        cdef float* radii = self.seeds.radii + chunk.first_row
        cdef int32_t* nearest = self.seeds.nearest + chunk.first_row
        cdef int32_t n_seeds = self.seeds.n_seeds, seed_offset = n_seeds - self.center
        cdef Py_ssize_t i
        normalize_distances(self.seeds.reader.format, new_distances, count, new_radii)
        for i in range(count):
            if n_seeds == 0 or new_distances[i] < distances[indices[i]]:
                distances[indices[i]] = new_distances[i]
                radii[indices[i]] = new_radii[i] if new_distances[i] else -1
                nearest[indices[i]] = seed_offset + center_indices[i]


@cython.final
cdef class ExactGainJob(PotentialJob):
    """Sums the change that one scanned candidate would make."""
    cdef CandidateScan scan
    cdef PerThreadBuffer totals

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.seeds.reader.get_chunk(task, thread)
        cdef int32_t* indices = self.seeds.reader.get_index_list(thread)
        cdef Py_ssize_t count = self.scan.list_affected_rows(chunk, self.center, indices)
        atomic_add(&self.scan.n_exact_rows, count)
        self.compare_rows(chunk, indices, count, <Superaccumulator*>get_thread_buffer(self.totals, thread), False)


@cython.final
cdef class AddCandidateJob(PotentialJob):
    """Applies one scanned candidate."""
    cdef CandidateScan scan

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.seeds.reader.get_chunk(task, thread)
        cdef int32_t* indices = self.seeds.reader.get_index_list(thread)
        cdef Py_ssize_t count = self.scan.list_affected_rows(chunk, self.center, indices)
        self.compare_rows(chunk, indices, count, &self.seeds.potentials.chunk_totals[task], True)


@cython.final
cdef class AddCentersJob(PotentialJob):
    """Applies any number of centers, without a scan."""

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.seeds.reader.get_chunk(task, thread)
        cdef int32_t* indices = self.seeds.reader.get_index_list(thread)
        cdef Py_ssize_t i, count = 0
        if self.seeds.n_seeds == 0:
            clear_accumulator(&self.seeds.potentials.chunk_totals[task])
        for i in range(chunk.n_rows):
            if self.seeds.reader.rows.has_positive_weight(chunk.first_row + i):
                indices[count] = i
                count += 1
        self.compare_rows(chunk, indices, count, &self.seeds.potentials.chunk_totals[task], True)
