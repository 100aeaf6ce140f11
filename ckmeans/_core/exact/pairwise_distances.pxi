# The matrix of reference distances from every row to every center.

import numpy as np
cimport cython
from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t
from libc.string cimport memcmp
from ckmeans._core.platform.arena cimport PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div, round_down, round_up
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.simd.lanes cimport load_partial, replace_nan, store_partial
from ckmeans._core.simd.simd cimport (
    F64_LANES, all_le, extract_f64, load_f64, max_f64, min_f64, splat_f64, store_f64, vec_f64,
)
from ckmeans._core.simd.sizes cimport MAX_BATCH
# Uses exact/centers.pxi: Centers
# Uses exact/distance_microkernels.pxi: COLUMN_BLOCK, LARGE_TILE_MIN_COLUMNS, LARGE_TILE_MIN_L1_COLUMNS,
#     LARGE_TILE_ROWS, LARGE_TILE_SIZE, LARGE_TILE_VECTORS, SMALL_TILE_ROWS, compute_large_tile, compute_low_dim_row,
#     compute_small_tile, count_partial_sums, pack_center_panels
# Uses exact/power.pxi: compute_root
# Uses exact/reference_distance.pxi: compute_distance
# Uses rows/batch_job.pxi: BatchJob
# Uses rows/dense.pxi: DenseRowReader
# Uses rows/reader.pxi: RowReader
# Uses sparse/distances.pxi: compute_sparse_distances


cdef extern from *:
    # In a p-th power between these, no significant term has underflowed or overflowed.
    const double MIN_SAFE_POWER "1e-280"
    const double MAX_SAFE_POWER "1e300"

cdef enum:
    L1_PANEL_VALUES = 3072  # center coordinates that stay in the L1 cache while a batch of rows passes them
    MAX_UNPACKED_ROWS = 8  # packing the centers costs more than it saves for so few rows
    MAX_TASK_DISTANCES = 1 << 18
    MIN_POLLED_TILE_WIDTH = 1000  # for narrower rows, reading the clock would cost as much as a tile


@cython.final
cdef class PairwiseDistanceJob(BatchJob):
    cdef Centers centers
    cdef double* panels  # NULL if there are too few rows or centers to amortize packing
    cdef Py_ssize_t panel_columns
    cdef double[:, :] out  # each row is contiguous
    cdef double limit
    cdef double min_safe_distance, max_safe_distance  # a distance between them certainly has a safe p-th power
    cdef bint use_large_tiles, take_root, has_invalid_value
    cdef PerThreadBuffer scaled_diffs

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef const double* staged = <const double*>batch.start
        cdef double p = self.centers.p
        if not self.rows.all_within_limit(staged, batch.count, self.limit):
            self.has_invalid_value = True
        elif not self.panels:
            self.compute_by_pairs(staged, first_row, batch.count, thread)
        elif self.rows.has_missing:
            self.compute_incomplete_rows(staged, first_row, batch.count, thread)
        elif self.use_large_tiles and p == 2:
            self.compute_by_tiles(staged, first_row, batch.count, 2, True, False, thread)
        elif self.use_large_tiles and p == 1:
            self.compute_by_tiles(staged, first_row, batch.count, 1, True, False, thread)
        elif self.use_large_tiles:
            self.compute_by_tiles(staged, first_row, batch.count, INFINITY, True, False, thread)
        elif p == 2:
            self.compute_by_tiles(staged, first_row, batch.count, 2, False, False, thread)
        elif p == 1:
            self.compute_by_tiles(staged, first_row, batch.count, 1, False, False, thread)
        elif p == 3:
            self.compute_by_tiles(staged, first_row, batch.count, 3, False, False, thread)
        elif p == INFINITY:
            self.compute_by_tiles(staged, first_row, batch.count, INFINITY, False, False, thread)
        else:
            self.compute_by_tiles(staged, first_row, batch.count, p, False, False, thread)

    cdef void compute_incomplete_rows(self, const double* staged, Py_ssize_t first_row, Py_ssize_t count,
                                      int thread) noexcept nogil:
        if self.use_large_tiles:
            self.compute_by_tiles(staged, first_row, count, 2, True, True, thread)
        elif self.centers.p == 2:
            self.compute_by_tiles(staged, first_row, count, 2, False, True, thread)
        elif self.centers.p == 1:
            self.compute_by_tiles(staged, first_row, count, 1, False, True, thread)
        else:
            self.compute_by_tiles(staged, first_row, count, self.centers.p, False, True, thread)

    cdef inline void compute_by_tiles(self, const double* staged, Py_ssize_t first_row, Py_ssize_t count, double p,
                                      bint use_large_tiles, bint has_missing, int thread) noexcept nogil:
        cdef Py_ssize_t k = self.centers.k, first_center, row
        cdef Py_ssize_t tile_rows = LARGE_TILE_ROWS if use_large_tiles else SMALL_TILE_ROWS
        cdef Py_ssize_t tile_vectors = LARGE_TILE_VECTORS if use_large_tiles else 1
        cdef Py_ssize_t block = round_up(1 + L1_PANEL_VALUES // (self.rows.n_numeric + 1), tile_vectors * F64_LANES)
        cdef bint should_poll
        for first_center from 0 <= first_center < k by block:
            for row from 0 <= row < count by tile_rows:
                should_poll = self.rows.width > MIN_POLLED_TILE_WIDTH or (first_center > 0 and row == 0)
                if should_poll and self.pool.is_cancelled(thread):
                    return
                self.compute_tile_row(staged + row * self.rows.width, first_row + row, min(count - row, tile_rows),
                                      first_center, min(k, first_center + block), p, tile_rows, tile_vectors,
                                      has_missing, thread)

    cdef inline void compute_tile_row(self, const double* staged, Py_ssize_t first_row, Py_ssize_t count,
                                      Py_ssize_t first_center, Py_ssize_t end_center, double p, Py_ssize_t tile_rows,
                                      Py_ssize_t tile_vectors, bint has_missing, int thread) noexcept nogil:
        """Write the distances from `count` ≤ `tile_rows` rows to a range of centers."""
        cdef const double* rows[LARGE_TILE_ROWS]
        cdef double* out_rows[LARGE_TILE_ROWS]
        cdef vec_f64 tile[LARGE_TILE_SIZE]
        cdef vec_f64 powers, min_power = splat_f64(1), max_power = splat_f64(1)
        cdef const double* panels = self.panels
        cdef Py_ssize_t i, j, c, center, level, n_done = 0, n_categorical = self.rows.n_categorical
        cdef Py_ssize_t n_columns = self.panel_columns
        cdef bint take_root = self.take_root
        for i in range(tile_rows):  # the last row pads a partial tile
            rows[i] = staged + min(i, count - 1) * self.rows.width
            out_rows[i] = &self.out[first_row + min(i, count - 1), 0]
        if tile_vectors == 1 and n_columns == COLUMN_BLOCK and take_root and not n_categorical:
            n_done = round_down(end_center - first_center, F64_LANES)
            for i in range(count):
                compute_low_dim_row(rows[i], panels + first_center * n_columns, n_done // F64_LANES, p, has_missing,
                                    out_rows[i] + first_center, &min_power, &max_power)
        for c from first_center + n_done <= c < end_center by tile_vectors * F64_LANES:
            if tile_vectors > 1:
                compute_large_tile(rows, panels + c * n_columns, n_columns, p, has_missing, tile)
            else:
                compute_small_tile(rows, panels + c * n_columns, n_columns, p, has_missing, tile)
            if tile_vectors > 1 and c + tile_vectors * F64_LANES <= end_center and not n_categorical:
                for i in range(LARGE_TILE_SIZE):  # without branches, this loop is unrolled
                    store_f64(out_rows[i // tile_vectors] + c + i % tile_vectors * F64_LANES,
                              compute_root(tile[i], p) if take_root else tile[i])
                    min_power = min_f64(min_power, tile[i])
                    max_power = max_f64(max_power, tile[i])
                continue
            for i in range(tile_rows * tile_vectors):
                center = c + i % tile_vectors * F64_LANES
                if center >= end_center:
                    continue
                powers = tile[i]
                for j in range(n_categorical):
                    level = <Py_ssize_t>rows[i // tile_vectors][self.rows.numeric_width + j]
                    powers = powers + load_partial(&self.centers.level_distances[level, center], end_center - center)
                store_partial(out_rows[i // tile_vectors] + center, compute_root(powers, p) if take_root else powers,
                              end_center - center)
                min_power = min_f64(min_power, powers)
                max_power = max_f64(max_power, powers)
        if self.may_be_out_of_range(min_power, max_power, p):
            for i in range(count):
                self.recompute_scaled(staged + i * self.rows.width, first_row + i, first_center, end_center, thread)

    cdef void compute_by_pairs(self, const double* staged, Py_ssize_t first_row, Py_ssize_t count,
                               int thread) noexcept nogil:
        cdef double powers[MAX_BATCH + F64_LANES]
        cdef double results[F64_LANES]
        cdef int32_t row_indices[MAX_BATCH]
        cdef int32_t center_indices[MAX_BATCH]
        cdef Py_ssize_t n_pairs, first, i, row = 0, center = 0
        cdef Py_ssize_t max_pairs = min(F64_LANES + (1 << 20) // self.rows.width, <Py_ssize_t>MAX_BATCH)
        cdef vec_f64 vector
        cdef bint needs_range_check
        while row < count:
            n_pairs = 0
            while n_pairs < max_pairs and row < count:
                row_indices[n_pairs] = row
                center_indices[n_pairs] = center
                n_pairs += 1
                center += 1
                if center == self.centers.k:
                    center = 0
                    row += 1
            self.centers.compute_distances(self.rows, self.rows.make_staged_batch(staged, row_indices, n_pairs),
                                           center_indices, powers)
            for first from 0 <= first < n_pairs by F64_LANES:
                vector = load_f64(powers + first)
                store_f64(results, compute_root(vector, self.centers.p) if self.take_root else vector)
                needs_range_check = self.may_be_out_of_range(vector, vector, self.centers.p)
                for i in range(first, min(n_pairs, first + F64_LANES)):
                    self.out[first_row + row_indices[i], center_indices[i]] = results[i - first]
                    if needs_range_check:
                        self.recompute_scaled(staged + row_indices[i] * self.rows.width, first_row + row_indices[i],
                                              center_indices[i], center_indices[i] + 1, thread)
            if row < count and self.pool.is_cancelled(thread):
                return

    cdef inline bint may_be_out_of_range(self, vec_f64 min_power, vec_f64 max_power, double p) noexcept nogil:
        if p == 1 or p == INFINITY or not self.take_root or self.rows.n_categorical:
            return False
        return not (all_le(splat_f64(MIN_SAFE_POWER), min_power) and all_le(max_power, splat_f64(MAX_SAFE_POWER)))

    cdef void recompute_scaled(self, const double* values, Py_ssize_t row, Py_ssize_t first_center,
                               Py_ssize_t end_center, int thread) noexcept nogil:
        """Recompute, relative to the largest difference, each distance whose p-th power underflowed or overflowed."""
        cdef Py_ssize_t c, j, width = self.rows.numeric_width
        cdef const double* center
        cdef double* diffs = <double*>get_thread_buffer(self.scaled_diffs, thread)
        cdef double* zeros = diffs + width
        cdef double max_diff, scaled_power, p = self.centers.p
        for c in range(first_center, end_center):
            center = &self.centers.values[c, 0]
            if (self.min_safe_distance < self.out[row, c] < self.max_safe_distance
                    or memcmp(values, center, width * sizeof(double)) == 0):
                continue
            for j from 0 <= j < width by F64_LANES:
                store_f64(diffs + j, replace_nan(load_f64(values + j) - load_f64(center + j), splat_f64(0)))
                store_f64(zeros + j, splat_f64(0))
            if MIN_SAFE_POWER <= compute_distance(diffs, zeros, width, p) <= MAX_SAFE_POWER:
                continue
            max_diff = compute_distance(diffs, zeros, width, INFINITY)
            if max_diff > 0:
                for j in range(width):
                    diffs[j] /= max_diff
                scaled_power = compute_distance(diffs, zeros, width, p)
                self.out[row, c] = max_diff * extract_f64(compute_root(splat_f64(scaled_power), p), 0)

    cdef int pack_centers(self) except -1:
        cdef Py_ssize_t k = self.centers.k, n_columns = self.rows.n_numeric
        cdef Py_ssize_t large_width = LARGE_TILE_VECTORS * F64_LANES
        cdef bint is_padding_small = 4 * round_up(k, large_width) <= 5 * round_up(k, F64_LANES)
        cdef double p = self.centers.p
        cdef Py_ssize_t min_columns = LARGE_TILE_MIN_L1_COLUMNS if p == 1 else LARGE_TILE_MIN_COLUMNS
        cdef bint has_large_kernel = p == 2 or (p in (1, INFINITY) and not self.rows.has_missing)
        self.use_large_tiles = has_large_kernel and n_columns >= min_columns and is_padding_small
        self.panel_columns = n_columns if self.use_large_tiles else round_up(n_columns, COLUMN_BLOCK)
        cdef Py_ssize_t panel_width = large_width if self.use_large_tiles else F64_LANES
        self.panels = <double*>self.arena.allocate(round_up(k, panel_width) * self.panel_columns, sizeof(double))
        with nogil:
            pack_center_panels(self.centers, panel_width, self.panel_columns,
                               count_partial_sums(p) if self.use_large_tiles else 1, self.panels)
        return 0


cdef PairwiseDistanceJob create_pairwise_job(RowReader rows, Centers centers, bint take_root, double limit,
                                             ThreadPool pool, out):
    cdef PairwiseDistanceJob job = PairwiseDistanceJob.__new__(PairwiseDistanceJob)
    cdef Py_ssize_t k = centers.k, n_columns = rows.n_numeric
    job.prepare(<DenseRowReader?>rows, pool)
    job.centers = centers
    job.take_root = take_root
    job.limit = limit
    job.out = out
    job.scaled_diffs = job.arena.allocate_per_thread(pool.size, 2 * rows.numeric_width, sizeof(double))
    job.min_safe_distance = pow(1e10 * MIN_SAFE_POWER, 1 / centers.p)
    job.max_safe_distance = pow(MAX_SAFE_POWER / 1e10, 1 / centers.p)
    job.chunk_size = max(1, min(job.chunk_size, MAX_TASK_DISTANCES // k, ceil_div(rows.n_rows, 8 * pool.size)))
    # The two sides estimate the cycles for one row: k separate pairs, or a tile of one whole vector of centers.
    if rows.n_rows > MAX_UNPACKED_ROWS and k * (8 + n_columns) > F64_LANES * (4 + n_columns) // 2:
        job.pack_centers()
        job.chunk_size = round_up(job.chunk_size, LARGE_TILE_ROWS)
    return job


def compute_pairwise_distances(RowReader rows, Centers centers, bint take_root, double limit, ThreadPool pool,
                               out=None):
    """The Minkowski distances, or their p-th powers unless `take_root`. None if a value is NaN or beyond ±limit.

    `out` is an optional matrix for the result. Each of its rows must be contiguous.
    """
    if out is None:
        out = np.empty((rows.n_rows, centers.k))
    if rows.is_sparse:
        return compute_sparse_distances(rows, centers, take_root, limit, pool, out)
    cdef PairwiseDistanceJob job = create_pairwise_job(rows, centers, take_root, limit, pool, out)
    job.run(centers.k * (2 + rows.width / 6.0))
    return None if job.has_invalid_value else out
