# One pass that bounds the gains of all candidates for the next seed, and marks the rows that each may gain from.
#
# A row is pruned if every candidate is at least twice as far from the row's nearest seed as the row is: by the triangle
# inequality no candidate can then be nearer. Over a subset of the columns that does not follow, so rows with missing
# values are not pruned.

import numpy as np
cimport cython
from libc.math cimport pow
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset
from ckmeans._core.approximate.packed_format cimport PACK_CENTER_AS_ROW, PackedFormat, UNIT_ROUNDOFF
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport make_batch
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport (
    F32_LANES, gather_f32, load_f32, load_i32, mask_le, prefetch, store_as_i16, vec_f32, word_t,
)
from ckmeans._core.simd.sizes cimport LIST_PADDING, TILE_ROWS
# Uses approximate/center_panels.pxi: CenterPanels, ScanContext
# Uses approximate/kernel_variant.pxi: choose_variant
# Uses approximate/pack_rows.pxi: get_packing_scratch_words, pack_rows
# Uses approximate/packed_rows.pxi: ChunkReader
# Uses approximate/row_tiles.pxi: RowTile, allocate_row_tiles, load_row_tile
# Uses approximate/top2_scan.pxi: ScanResult, find_top2
# Uses exact/centers.pxi: Centers
# Uses rows/index_lists.pxi: IDENTITY_INDICES, ZERO_INDICES, fill_identity
# Uses seeding/gain_bounds.pxi: ActiveRows, GainBounds, MAX_CANDIDATES, MIN_WEIGHT, add_gain_bounds
# Uses seeding/nearest_seeds.pxi: NearestSeeds
# Uses seeding/transposed_cache.pxi: CacheFormat, INT8_CACHE, NO_CACHE, TransposedCache, allocate_transposed_cache
# Uses simd/bitmap.pxi: BITMAP_BYTES, list_set_bits, store_mask


cdef enum:
    PRUNING_SAMPLE = 64  # rows that estimate the fraction of unpruned rows
    GATHER_COST = 4  # of one gathered row, in rows of the transposed cache
    FULL_SCAN_RECHECK = 8  # seeds between two estimates while all rows are scanned
    SEED_PREFETCH_ROWS = 512


cdef class CandidateScan(Job):
    cdef NearestSeeds seeds
    cdef ChunkReader reader
    cdef ThreadPool pool
    cdef Arena arena
    cdef Centers candidates
    cdef double weight_scale  # brings the weights into the range of float32
    cdef PerThreadBuffer gathered_radii, gathered_weights, gain_bounds

    # The result of the last pass.
    cdef uint16_t* scanned_rows  # [chunk, position]; unused in a full scan
    cdef Py_ssize_t* n_scanned  # for each chunk
    cdef uint8_t* affected_masks  # [chunk, candidate, position]

    # The triangle-inequality test.
    cdef word_t* packed_seeds
    cdef float* half_distances  # for each seed, at most half of its distance to the nearest candidate
    cdef word_t* packing_scratch
    cdef Py_ssize_t seed_capacity

    cdef CenterPanels panels, cache_panels
    cdef PerThreadBuffer tiles, cache_tiles
    cdef TransposedCache cache
    cdef bint use_full_scan  # of the transposed cache, without pruning
    cdef Py_ssize_t n_exact_rows  # whose reference distance was needed to choose among candidates

    def __init__(self, NearestSeeds seeds, double max_weight, CacheFormat cache_format, ThreadPool pool):
        cdef ChunkReader reader = seeds.reader
        cdef Py_ssize_t list_size = reader.chunk_size + LIST_PADDING
        self.seeds = seeds
        self.reader = reader
        self.pool = pool
        self.arena = Arena()
        self.weight_scale = 1 / max(max_weight, 1e-100)
        self.cache = allocate_transposed_cache(reader.packed, cache_format, self.arena)
        self.scanned_rows = <uint16_t*>self.arena.allocate(reader.rows.n_rows + LIST_PADDING, sizeof(uint16_t))
        self.n_scanned = <Py_ssize_t*>self.arena.allocate(reader.n_chunks, sizeof(Py_ssize_t))
        self.allocate_masks()
        self.gathered_radii = self.arena.allocate_per_thread(pool.size, list_size, sizeof(float))
        self.gathered_weights = self.arena.allocate_per_thread(pool.size, list_size, sizeof(float), zeroed=True)
        self.gain_bounds = self.arena.allocate_per_thread(pool.size, 1, sizeof(GainBounds))
        self.packing_scratch = <word_t*>self.arena.allocate(get_packing_scratch_words(reader.format, 1), sizeof(word_t))

    cdef int allocate_masks(self) except -1:
        self.affected_masks = <uint8_t*>self.arena.allocate(
            self.reader.n_chunks * self.reader.chunk_size // 8 * MAX_CANDIDATES + sizeof(uint64_t), 1)
        return 0

    cdef object bound_gains(self, Centers candidates):
        """The lower and the upper bounds, as the two rows of a matrix."""
        cdef Py_ssize_t c, k = candidates.k, n_rows = self.reader.rows.n_rows
        cdef double unit = pow(self.reader.format.normalization.scale, -self.reader.format.p) / self.weight_scale
        cdef double lower, upper, underflow = n_rows * 2.0 ** -140
        cdef int thread
        if k > MAX_CANDIDATES:
            raise ValueError(f"candidates.k must be <= MAX_CANDIDATES ({<int>MAX_CANDIDATES}), got {k}.")
        if self.panels is None or self.panels.context.k != k:
            self.allocate_panels(k)
        self.candidates = candidates
        self.choose_scan()
        memset(self.gain_bounds.start, 0, self.gain_bounds.stride * self.pool.size)
        self.pool.run(self, self.reader.n_chunks, n_rows * (4 + self.reader.format.row_words / 2.0))
        if self.use_full_scan:
            self.cache.is_filled = True
        result = np.empty((2, k))
        cdef double[:, ::1] out = result
        for c in range(k):
            lower = -underflow
            upper = underflow
            for thread in range(self.pool.size):
                lower += (<GainBounds*>get_thread_buffer(self.gain_bounds, thread)).lower[c]
                upper += (<GainBounds*>get_thread_buffer(self.gain_bounds, thread)).upper[c]
            out[0, c] = max(lower * unit - 1e-300, 0)
            out[1, c] = upper * unit + 1e-300
        return result

    cdef int allocate_panels(self, Py_ssize_t k) except -1:
        self.panels = CenterPanels(self.reader.packed, k, None, k, self.pool)
        self.tiles = allocate_row_tiles(&self.panels.context, self.arena, self.pool)
        if self.cache.format != NO_CACHE:
            self.cache_panels = CenterPanels(self.reader.packed, k, None, 0, self.pool)
            self.cache_tiles = allocate_row_tiles(&self.cache_panels.context, self.arena, self.pool)
        return 0

    cdef int choose_scan(self) except -1:
        """Set `use_full_scan`, and pack the candidates for that kind of scan."""
        cdef Py_ssize_t i, row, n_unpruned = 0, n_rows = self.reader.rows.n_rows, n_seeds = self.seeds.n_seeds
        cdef Py_ssize_t sample_size = min(n_rows, <Py_ssize_t>PRUNING_SAMPLE)
        if self.cache.format == INT8_CACHE and self.n_exact_rows > n_rows * (12 + n_seeds / 6.0):
            self.cache.format = NO_CACHE  # the int8 bounds are too wide for this data to save time
            self.use_full_scan = False
        if not self.use_full_scan or n_seeds % FULL_SCAN_RECHECK == 0:
            self.panels.pack_centers(self.candidates)
            if not self.reader.rows.has_missing:  # otherwise they stay 0
                self.compute_half_distances()
            for i in range(sample_size):
                row = i * n_rows // sample_size
                if self.half_distances[self.seeds.nearest[row]] <= self.seeds.radii[row]:
                    n_unpruned += 1
            self.use_full_scan = self.cache.format != NO_CACHE and GATHER_COST * n_unpruned > sample_size
        if self.use_full_scan:
            self.cache_panels.pack_centers(self.candidates)
        return 0

    cdef void compute_half_distances(self) noexcept:
        cdef ScanContext context = self.panels.context
        cdef RowTile* tile = <RowTile*>get_thread_buffer(self.tiles, 0)
        cdef ScanResult result
        cdef Py_ssize_t first, i
        context.level_table = NULL  # the numeric columns alone give a lower bound
        tile.context = &context
        for first from 0 <= first < self.seeds.n_seeds by TILE_ROWS:
            load_row_tile(tile, self.packed_seeds + first * context.format.row_words, IDENTITY_INDICES,
                          min(self.seeds.n_seeds - first, <Py_ssize_t>TILE_ROWS))
            find_top2(choose_variant(&context), tile, 0, context.k, True, &result)
            for i in range(TILE_ROWS):
                self.half_distances[first + i] = max(result.best_lower[i] * (0.5 - 4 * UNIT_ROUNDOFF), 0)
        tile.context = &self.panels.context

    cdef int append_seeds(self, Centers centers, int32_t first, Py_ssize_t count) except -1:
        """Pack `count` of `centers` from `first` as further seeds, and add them to seeds.n_seeds."""
        cdef const PackedFormat* format = self.reader.format
        cdef Py_ssize_t n_seeds = self.seeds.n_seeds
        cdef word_t* grown
        cdef int32_t c
        if n_seeds + count > self.seed_capacity:
            self.seed_capacity = round_up(2 * (n_seeds + count), LIST_PADDING)
            self.half_distances = <float*>self.arena.allocate(self.seed_capacity, sizeof(float), zeroed=True)
            grown = <word_t*>self.arena.allocate(self.seed_capacity * format.row_words + F32_LANES, sizeof(word_t))
            if n_seeds:
                memcpy(grown, self.packed_seeds, n_seeds * format.row_words * sizeof(word_t))
            self.packed_seeds = grown
        for c in range(first, first + count):
            pack_rows(format, make_batch(centers.select(&c), 1, format.n_numeric), PACK_CENTER_AS_ROW,
                      self.packing_scratch, self.packed_seeds + self.seeds.n_seeds * format.row_words, ZERO_INDICES)
            self.seeds.n_seeds += 1
        return 0

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.reader.get_chunk(task, thread)
        cdef int32_t* indices = self.reader.get_index_list(thread)
        cdef float* radii = <float*>get_thread_buffer(self.gathered_radii, thread)
        cdef float* weights = <float*>get_thread_buffer(self.gathered_weights, thread)
        cdef ActiveRows rows = ActiveRows(NULL, chunk.first_row, chunk.n_rows, IDENTITY_INDICES,
                                          self.seeds.radii + chunk.first_row, NULL, self.get_mask(chunk, 0),
                                          self.reader.chunk_size // 8)
        cdef const double* chunk_weights = self.reader.rows.get_weights(chunk.first_row)
        cdef GainBounds* bounds = <GainBounds*>get_thread_buffer(self.gain_bounds, thread)
        cdef Py_ssize_t i
        if not self.use_full_scan:
            rows.count = self.list_unpruned_rows(chunk, indices, radii)
            rows.indices = indices
            rows.radii = radii
            rows.packed_rows = self.reader.get_packed_rows(chunk, indices, rows.count)
            for i from 0 <= i < rows.count by F32_LANES:
                store_as_i16(self.scanned_rows + chunk.first_row + i, load_i32(indices + i))
        elif not self.cache.is_filled:
            fill_identity(indices, chunk.n_rows)
            rows.packed_rows = self.reader.get_packed_rows(chunk, indices, chunk.n_rows)
        if chunk_weights:
            rows.weights = weights
            for i in range(rows.count):
                weights[i] = chunk_weights[rows.indices[i]] * self.weight_scale + MIN_WEIGHT
        if self.use_full_scan:
            add_gain_bounds(<RowTile*>get_thread_buffer(self.cache_tiles, thread), &self.cache, rows, bounds)
        else:
            add_gain_bounds(<RowTile*>get_thread_buffer(self.tiles, thread), NULL, rows, bounds)
        self.n_scanned[task] = rows.count

    cdef Py_ssize_t list_unpruned_rows(self, Chunk chunk, int32_t* indices, float* gathered_radii) noexcept nogil:
        cdef uint8_t bitmap[BITMAP_BYTES]
        cdef const int32_t* nearest = self.seeds.nearest + chunk.first_row
        cdef const float* radii = self.seeds.radii + chunk.first_row
        cdef Py_ssize_t i, v, count, n_seeds = self.seeds.n_seeds
        cdef uint32_t mask
        cdef vec_f32 half_distance
        for i from 0 <= i < chunk.n_rows by TILE_ROWS:
            mask = 0
            for v from 0 <= v < TILE_ROWS by F32_LANES:
                prefetch(nearest + i + v + SEED_PREFETCH_ROWS)
                prefetch(radii + i + v + SEED_PREFETCH_ROWS)
                half_distance = gather_f32(self.half_distances, n_seeds, load_i32(nearest + i + v))
                mask |= mask_le(half_distance, load_f32(radii + i + v)) << v
            store_mask(bitmap, i, mask)
        count = list_set_bits(bitmap, chunk.n_rows, indices)
        for i in range(count):
            gathered_radii[i] = radii[indices[i]]
        for i in range(TILE_ROWS):
            gathered_radii[count + i] = -1
        return count

    @cython.final
    cdef inline uint8_t* get_mask(self, Chunk chunk, Py_ssize_t candidate) noexcept nogil:
        return self.affected_masks + (chunk.index * MAX_CANDIDATES + candidate) * (self.reader.chunk_size // 8)

    cdef Py_ssize_t list_affected_rows(self, Chunk chunk, Py_ssize_t candidate, int32_t* indices) noexcept nogil:
        """List the rows of a chunk that a candidate of the last pass may gain from."""
        cdef Py_ssize_t i, count = list_set_bits(self.get_mask(chunk, candidate), self.n_scanned[chunk.index], indices)
        if not self.use_full_scan:
            for i in range(count):
                indices[i] = self.scanned_rows[chunk.first_row + indices[i]]
        return count
