# Assigns unresolved rows by scanning all centers as one group. Hamerly's bounds and the k-d trees both end in it.
#
# It also gives each scanned row its bound gap: the lower bound for all other centers minus the upper bound for the best
# one. A row is resolved if its gap is positive.

from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport allocate_array
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport F32_LANES, count_trailing_zeros, load_f32, mask_le, splat_f32, store_f32, word_t
from ckmeans._core.simd.sizes cimport TILE_ROWS
# Uses approximate/center_panels.pxi: CenterPanels
# Uses approximate/kernel_variant.pxi: KernelVariant, choose_variant
# Uses approximate/packed_rows.pxi: PackedRows
# Uses approximate/row_tiles.pxi: RowTile, load_row_tile, prefetch_tiles
# Uses approximate/top2_scan.pxi: ScanResult, find_top2
# Uses assign/assigner.pxi: Assigner
# Uses update/labeling.pxi: Labeling


cdef inline void scatter_tile(const ScanResult* result, const float* tile_gaps, const int32_t* indices,
                              Py_ssize_t count, const int32_t* permutation, int32_t[::1] best_centers,
                              float[::1] gaps) noexcept nogil:
    """Copy the best centers and the gaps of a tile's `count` rows to `indices`.

    `permutation` is that of the centers. If it is NULL, it is the identity and `indices` must ascend.
    """
    cdef Py_ssize_t i, j, row
    if permutation or count < TILE_ROWS:
        for i in range(min(count, <Py_ssize_t>TILE_ROWS)):
            gaps[indices[i]] = tile_gaps[i]
            best_centers[indices[i]] = permutation[result.best[i]] if permutation else result.best[i]
    elif indices[TILE_ROWS - 1] - indices[0] == TILE_ROWS - 1:
        memcpy(&gaps[indices[0]], tile_gaps, TILE_ROWS * sizeof(float))
        memcpy(&best_centers[indices[0]], result.best, TILE_ROWS * sizeof(int32_t))
    else:
        for i in range(0, TILE_ROWS, 4):
            for j in range(4):  # unrolled
                row = indices[i + j]
                gaps[row] = tile_gaps[i + j]
                best_centers[row] = result.best[i + j]


cdef Py_ssize_t scan_all_centers(RowTile* tile, const word_t* packed_rows, int32_t* indices, Py_ssize_t count,
                                 const int32_t* permutation, int32_t[::1] best_centers, float[::1] gaps,
                                 float[::1] upper, float[:, ::1] lower) noexcept nogil:
    """Recompute the best centers and gaps of the listed rows, and return the count of those that stay unresolved.

    Only those get `upper` and `lower`, and they replace the list in `indices`.
    """
    cdef KernelVariant variant = choose_variant(tile.context)
    cdef ScanResult result
    cdef float tile_gaps[TILE_ROWS]
    cdef Py_ssize_t i, v, row, start, n_unresolved = 0
    cdef unsigned unresolved_mask
    for start from 0 <= start < count by TILE_ROWS:
        prefetch_tiles(tile, packed_rows, indices, start, count)
        load_row_tile(tile, packed_rows, indices + start, count - start)
        find_top2(variant, tile, 0, tile.context.k, False, &result)
        unresolved_mask = 0
        for v from 0 <= v < TILE_ROWS by F32_LANES:
            store_f32(tile_gaps + v, load_f32(result.second_lower + v) - load_f32(result.best_upper + v))
            unresolved_mask |= mask_le(load_f32(tile_gaps + v), splat_f32(0)) << v
        if count - start < TILE_ROWS:
            unresolved_mask &= (1u << (count - start)) - 1
        scatter_tile(&result, tile_gaps, indices + start, count - start, permutation, best_centers, gaps)
        while unresolved_mask:
            i = count_trailing_zeros(unresolved_mask)
            unresolved_mask &= unresolved_mask - 1
            row = indices[start + i]
            upper[row] = result.best_upper[i]
            lower[0, row] = result.second_lower[i]
            indices[n_unresolved] = row
            n_unresolved += 1
    return n_unresolved


cdef class FullScanAssigner(Assigner):
    """The base class of the strategies that treat all centers as one group."""
    cdef float[:, :, ::1] scan_bounds  # [thread, upper or lower, row of the chunk]

    def __init__(self, PackedRows packed, Py_ssize_t k, Labeling labeling, ThreadPool pool):
        self.prepare(packed, labeling, pool, CenterPanels(packed, k, None, k, pool), k)
        self.scan_bounds = allocate_array(b"f", (pool.size, 2, self.get_bounds_stride()))

    cdef void order_rows(self, const word_t* packed_rows, int32_t* indices, Py_ssize_t count) noexcept nogil:
        """Reorder `indices` for the scan. Only a subclass that sets the context's `norm_ranges` may do so."""

    cdef void assign_unresolved(self, Chunk chunk, int32_t* indices, Py_ssize_t count, int32_t[::1] best_centers,
                                float[::1] gaps) noexcept nogil:
        """Find the nearest centers and the gaps of the rows `indices`, and commit the labels of the whole chunk."""
        cdef const word_t* packed_rows = self.reader.get_packed_rows(chunk, indices, count)
        cdef float[::1] upper = self.scan_bounds[chunk.thread, 0]
        cdef float[:, ::1] lower = self.scan_bounds[chunk.thread, 1:]
        cdef Py_ssize_t i
        if self.reader.has_invalid_value:
            return
        self.order_rows(packed_rows, indices, count)
        count = scan_all_centers(self.get_tile(chunk.thread), packed_rows, indices, count,
                                 self.panels.permutation if self.panels.context.norm_ranges else NULL, best_centers,
                                 gaps, upper, lower)
        if count:
            self.resolve_rows(chunk, packed_rows, indices, count, best_centers, upper, lower)
        for i in range(count):
            gaps[indices[i]] = lower[0, indices[i]] - upper[indices[i]]
        self.commit_labels(chunk, best_centers)
