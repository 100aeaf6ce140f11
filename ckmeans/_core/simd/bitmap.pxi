# Stream compaction: a test writes one bit for each row of a chunk, and a second pass lists the set bits.
#
# A single loop that appended rows as it tested them would stall, because its loads would wait for the address of each
# earlier store. Every `indices` argument is an output with LIST_PADDING spare entries.

from libc.stdint cimport int32_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from ckmeans._core.platform.integers cimport round_down
from ckmeans._core.simd.lanes cimport make_tail_mask
from ckmeans._core.simd.simd cimport F32_LANES, cast_to_f32, compress_indices, load_i32, mask_ne, mask_sign
from ckmeans._core.simd.sizes cimport MAX_CHUNK, TILE_ROWS


cdef enum:
    BITMAP_BYTES = MAX_CHUNK // 8


cdef inline void store_mask(uint8_t* bitmap, size_t first_row, uint32_t mask) noexcept nogil:
    """Store the bits of one tile of rows."""
    memcpy(bitmap + first_row // 8, &mask, TILE_ROWS // 8)


cdef Py_ssize_t list_set_bits(const uint8_t* bitmap, Py_ssize_t n_rows, int32_t* indices) noexcept nogil:
    """List the rows whose bits are set, and return their count. `bitmap` is read in whole 64-bit words."""
    cdef Py_ssize_t start, v, count = 0
    cdef uint64_t bits
    for start in range(0, n_rows, 64):
        memcpy(&bits, bitmap + start // 8, 8)
        bits &= ~(<uint64_t>0) >> max(start + 64 - n_rows, 0)
        if bits:
            for v in range(64 // F32_LANES):
                count += compress_indices(indices + count, start + v * F32_LANES,
                                          bits >> v * F32_LANES & make_tail_mask(F32_LANES))
    return count


cdef Py_ssize_t list_unequal(const int32_t* a, const int32_t* b, Py_ssize_t n_rows, int32_t* indices) noexcept nogil:
    """List the rows in which `a` and `b` differ. Neither needs padding."""
    cdef uint8_t bitmap[BITMAP_BYTES]
    cdef Py_ssize_t start, v, row, count, vectorized_count = round_down(n_rows, TILE_ROWS)
    cdef uint32_t mask
    for start from 0 <= start < vectorized_count by TILE_ROWS:
        mask = 0
        for v from 0 <= v < TILE_ROWS by F32_LANES:
            mask |= mask_ne(load_i32(a + start + v), load_i32(b + start + v)) << v
        store_mask(bitmap, start, mask)
    count = list_set_bits(bitmap, vectorized_count, indices)
    for row in range(vectorized_count, n_rows):
        if a[row] != b[row]:
            indices[count] = row
            count += 1
    return count


cdef Py_ssize_t list_negative(const int32_t* values, Py_ssize_t n_rows, int32_t* indices) noexcept nogil:
    """List the rows whose value is negative. `values` is read in whole tiles."""
    cdef uint8_t bitmap[BITMAP_BYTES]
    cdef Py_ssize_t start, v
    cdef uint32_t mask
    for start from 0 <= start < n_rows by TILE_ROWS:
        mask = 0
        for v from 0 <= v < TILE_ROWS by F32_LANES:
            mask |= mask_sign(cast_to_f32(load_i32(values + start + v))) << v
        store_mask(bitmap, start, mask)
    return list_set_bits(bitmap, n_rows, indices)
