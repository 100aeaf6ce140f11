# Hamerly's bounds. A row keeps one number between assignments: its bound gap, which full_scan.pxi defines.
#
# When the centers move, the gap shrinks by at most the drift of the row's center plus the largest drift of any other.

from libc.stdint cimport int32_t, uint32_t, uint8_t
from libc.string cimport memset
from ckmeans._core.approximate.packed_format cimport UNIT_ROUNDOFF
from ckmeans._core.platform.arena cimport allocate_array
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.simd cimport (
    F32_LANES, gather_f32, load_f32, load_i32, mask_le, multiply_add, prefetch, splat_f32, store_f32, vec_f32,
)
from ckmeans._core.simd.sizes cimport CACHE_LINE_WORDS, LIST_PADDING, TILE_ROWS
# Uses approximate/packed_rows.pxi: PackedRows
# Uses assign/full_scan.pxi: FullScanAssigner
# Uses exact/centers.pxi: Centers
# Uses rows/index_lists.pxi: fill_identity
# Uses simd/bitmap.pxi: BITMAP_BYTES, list_set_bits, store_mask
# Uses update/labeling.pxi: Labeling


cdef void add_max_other_drift(float[::1] drift, Py_ssize_t k) noexcept nogil:
    """Add to each center's drift the largest drift of the other centers."""
    cdef float largest = 0, second_largest = 0
    cdef Py_ssize_t c
    for c in range(k):
        second_largest = max(second_largest, min(largest, drift[c]))
        largest = max(largest, drift[c])
    for c in range(k):
        drift[c] = (drift[c] + (second_largest if drift[c] == largest else largest)) * (1 + 4 * UNIT_ROUNDOFF)


cdef Py_ssize_t update_hamerly_bounds(float[::1] gaps, const int32_t[::1] labels, Py_ssize_t n_rows,
                                      const float[::1] gap_decrease, Py_ssize_t k, int32_t* indices) noexcept nogil:
    """Shrink the gaps, and list the unresolved rows. The factor covers rounding, including that of a new gap."""
    cdef uint8_t bitmap[BITMAP_BYTES]
    cdef Py_ssize_t start, v
    cdef uint32_t mask
    cdef vec_f32 gap
    for start from 0 <= start < n_rows by TILE_ROWS:
        prefetch(&gaps[start] + 16 * CACHE_LINE_WORDS)
        mask = 0
        for v from 0 <= v < TILE_ROWS by F32_LANES:
            gap = multiply_add(load_f32(&gaps[start + v]), splat_f32(1 - 4 * UNIT_ROUNDOFF),
                               -gather_f32(&gap_decrease[0], k, load_i32(&labels[start + v])))
            store_f32(&gaps[start + v], gap)
            mask |= mask_le(gap, splat_f32(0)) << v
        store_mask(bitmap, start, mask)
    return list_set_bits(bitmap, n_rows, indices)


cdef class HamerlyAssigner(FullScanAssigner):
    cdef float[:, ::1] gaps  # [bound block, row of the chunk]
    cdef float[::1] gap_decrease  # for each label

    def __init__(self, PackedRows packed, Py_ssize_t k, Labeling labeling, ThreadPool pool):
        FullScanAssigner.__init__(self, packed, k, labeling, pool)
        self.gaps = allocate_array(b"f", (self.count_bound_blocks(), self.get_bounds_stride()))
        if labeling.is_incremental:
            self.gap_decrease = allocate_array(b"f", (k + LIST_PADDING,), zeroed=True)

    cdef void update_drift(self, Centers new_centers) noexcept:
        self.compute_drift(new_centers, self.gap_decrease)
        add_max_other_drift(self.gap_decrease, self.groups.k)

    cdef void reset_bounds(self, Py_ssize_t row) noexcept nogil:
        self.gaps[row // self.reader.chunk_size, row % self.reader.chunk_size] = 0

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Chunk chunk = self.reader.get_chunk(task, thread)
        cdef int32_t* indices = self.reader.get_index_list(thread)
        cdef int32_t[::1] best_centers = self.best_centers[thread]
        cdef float[::1] gaps = self.gaps[self.get_bound_block(chunk)]
        cdef Py_ssize_t count = chunk.n_rows
        self.load_best_centers(chunk, best_centers)
        if self.is_first_pass:
            memset(&gaps[0], 0, gaps.shape[0] * sizeof(float))
            fill_identity(indices, count)
        else:
            count = update_hamerly_bounds(gaps, best_centers, count, self.gap_decrease, self.groups.k, indices)
        if count:
            self.assign_unresolved(chunk, indices, count, best_centers, gaps)
