# The vectorized passes over one chunk's Yinyang bounds: loosening them by the drift, and listing the rows to scan.

from libc.stdint cimport int32_t, uint32_t, uint8_t
from ckmeans._core.approximate.packed_format cimport UNIT_ROUNDOFF
from ckmeans._core.simd.simd cimport (
    F32_LANES, gather_f32, load_f32, load_i32, mask_le, mask_ne, min_f32, multiply_add, prefetch, splat_f32, splat_i32,
    store_f32, vec_f32,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS
# Uses simd/bitmap.pxi: BITMAP_BYTES, list_set_bits, store_mask


cdef void loosen_yinyang_bounds(float[::1] upper, float[:, ::1] lower, const int32_t[::1] labels, Py_ssize_t n_rows,
                                const float[::1] center_drift, Py_ssize_t k,
                                const float[::1] group_drift) noexcept nogil:
    """Apply the triangle inequality. The factors cover rounding."""
    cdef Py_ssize_t row, group
    cdef vec_f32 drift
    for row from 0 <= row < n_rows by F32_LANES:
        prefetch(&upper[row] + 16 * F32_LANES)
        drift = gather_f32(&center_drift[0], k, load_i32(&labels[row]))
        store_f32(&upper[row], multiply_add(load_f32(&upper[row]), splat_f32(1 + 4 * UNIT_ROUNDOFF), drift))
    for group in range(lower.shape[0]):
        drift = splat_f32(-group_drift[group])
        for row from 0 <= row < n_rows by F32_LANES:
            prefetch(&lower[group, row] + 32 * F32_LANES)
            store_f32(&lower[group, row],
                      multiply_add(load_f32(&lower[group, row]), splat_f32(1 - 4 * UNIT_ROUNDOFF), drift))


cdef Py_ssize_t list_unresolved(float[::1] upper, float[:, ::1] lower, Py_ssize_t n_rows,
                                int32_t* indices) noexcept nogil:
    cdef uint8_t bitmap[BITMAP_BYTES]
    cdef Py_ssize_t start, v, group
    cdef uint32_t mask
    cdef vec_f32 min_lower
    for start from 0 <= start < n_rows by TILE_ROWS:
        mask = 0
        for v from 0 <= v < TILE_ROWS by F32_LANES:
            min_lower = load_f32(&lower[0, start + v])
            for group in range(1, lower.shape[0]):
                min_lower = min_f32(min_lower, load_f32(&lower[group, start + v]))
            mask |= mask_le(min_lower, load_f32(&upper[start + v])) << v
        store_mask(bitmap, start, mask)
    return list_set_bits(bitmap, n_rows, indices)


cdef inline Py_ssize_t list_own_rows(const int32_t* own_groups, Py_ssize_t group, Py_ssize_t n_rows,
                                     int32_t* indices) noexcept nogil:
    """List the rows whose own group is `group`."""
    cdef uint8_t bitmap[BITMAP_BYTES]
    cdef Py_ssize_t start, v
    cdef uint32_t mask
    for start from 0 <= start < n_rows by TILE_ROWS:
        mask = 0
        for v from 0 <= v < TILE_ROWS by F32_LANES:
            mask |= mask_ne(load_i32(own_groups + start + v), splat_i32(group)) << v
        store_mask(bitmap, start, ~mask)
    return list_set_bits(bitmap, n_rows, indices)


cdef inline Py_ssize_t list_foreign_rows(const int32_t* own_groups, Py_ssize_t group, float[::1] upper,
                                         float[:, ::1] lower, Py_ssize_t n_rows, int32_t* indices) noexcept nogil:
    """List the rows that have another own group, and whose bounds do not prune `group`."""
    cdef uint8_t bitmap[BITMAP_BYTES]
    cdef Py_ssize_t start, v
    cdef uint32_t mask
    for start from 0 <= start < n_rows by TILE_ROWS:
        mask = 0
        for v from 0 <= v < TILE_ROWS by F32_LANES:
            mask |= (mask_ne(load_i32(own_groups + start + v), splat_i32(group))
                     & mask_le(load_f32(&lower[group, start + v]), load_f32(&upper[start + v]))) << v
        store_mask(bitmap, start, mask)
    return list_set_bits(bitmap, n_rows, indices)
