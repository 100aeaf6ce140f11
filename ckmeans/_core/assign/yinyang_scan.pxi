# Scans some rows of a chunk against one Yinyang group, and updates their bounds.
#
# A row's own group is that of its best center at the start of the assignment. The other groups are foreign to it.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from ckmeans._core.assign.center_groups cimport CenterGroups, get_group_size
from ckmeans._core.simd.lanes cimport select_i32
from ckmeans._core.simd.simd cimport (
    F32_LANES, cmp_lt, load_f32, min_f32, splat_f32, splat_i32, store_i32, vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS
# Uses approximate/int8_prefilter.pxi: Int8Prefilter, compute_int8_bounds, load_prefilter_rows
# Uses approximate/kernel_variant.pxi: choose_variant
# Uses approximate/row_tiles.pxi: RowTile, load_row_tile, poll_cancellation, prefetch_tiles
# Uses approximate/top2_scan.pxi: ScanResult, find_top2
# Uses rows/index_lists.pxi: fill_identity


cdef struct GroupScan:
    # One thread's state while it processes a chunk.
    CenterGroups groups
    const word_t* packed_rows
    RowTile* tile
    Int8Prefilter* prefilter  # or NULL
    int32_t* own_groups  # −1 for a resolved row
    float* best_lower  # a lower bound on the distance to the best center, once the own group has been scanned


cdef void scan_group_tile(const GroupScan* scan, Py_ssize_t group, Py_ssize_t n_centers, const int32_t* indices,
                          Py_ssize_t count, ScanResult* result) noexcept nogil:
    """Scan the first TILE_ROWS of `count` rows against the first `n_centers` of a group."""
    cdef Py_ssize_t first = group * scan.groups.size
    load_row_tile(scan.tile, scan.packed_rows, indices, count)
    find_top2(choose_variant(scan.tile.context), scan.tile, first, first + n_centers, True, result)


cdef void scan_own_group(GroupScan scan, Py_ssize_t group, const int32_t* indices, Py_ssize_t count,
                         int32_t[::1] best_centers, float[::1] upper, float[:, ::1] lower) noexcept nogil:
    """Replace the best center of each listed row by the best center of `group`."""
    cdef ScanResult result
    cdef Py_ssize_t i, start, row
    for start from 0 <= start < count by TILE_ROWS:
        prefetch_tiles(scan.tile, scan.packed_rows, indices, start, count)
        scan_group_tile(&scan, group, get_group_size(scan.groups, group), indices + start, count - start, &result)
        for i in range(min(count - start, <Py_ssize_t>TILE_ROWS)):
            row = indices[start + i]
            best_centers[row] = scan.groups.permutation[result.best[i]]
            upper[row] = result.best_upper[i]
            scan.best_lower[row] = result.best_lower[i]
            lower[group, row] = result.second_lower[i]


cdef void scan_foreign_group(GroupScan scan, Py_ssize_t group, const int32_t* indices, Py_ssize_t count,
                             int32_t[::1] best_centers, float[::1] upper, float[:, ::1] lower) noexcept nogil:
    """Recompute the lower bounds for `group`. Its best center becomes a row's best if it has a lower upper bound."""
    cdef ScanResult result
    cdef Py_ssize_t i, start, row, old_group
    for start from 0 <= start < count by TILE_ROWS:
        scan_group_tile(&scan, group, get_group_size(scan.groups, group), indices + start, count - start, &result)
        for i in range(min(count - start, <Py_ssize_t>TILE_ROWS)):
            row = indices[start + i]
            lower[group, row] = result.best_lower[i]
            if result.best_upper[i] < upper[row]:
                old_group = scan.groups.group_of[best_centers[row]]
                lower[old_group, row] = min(lower[old_group, row], scan.best_lower[row])
                best_centers[row] = scan.groups.permutation[result.best[i]]
                upper[row] = result.best_upper[i]
                scan.best_lower[row] = result.best_lower[i]
                lower[group, row] = result.second_lower[i]


cdef Py_ssize_t tighten_group_bounds(GroupScan scan, Py_ssize_t group, Py_ssize_t n_centers, float undone_drift,
                                     int32_t* indices, Py_ssize_t count, float[::1] upper,
                                     float[:, ::1] lower) noexcept nogil:
    """Recompute the lower bounds from the first `n_centers` of `group`, with the int8 prefilter if there is one.

    The remaining centers must not have moved, so that the old bound plus `undone_drift` holds for them. If none remain,
    `undone_drift` is infinite. The rows for which the group is not pruned stay in `indices`; the result is their count.
    """
    cdef ScanResult result
    cdef float bound
    cdef Py_ssize_t i, start, row, n_unpruned = 0, first = group * scan.groups.size
    for start from 0 <= start < count by TILE_ROWS:
        if not scan.prefilter:
            scan_group_tile(&scan, group, n_centers, indices + start, count - start, &result)
        elif poll_cancellation(scan.tile, n_centers * scan.tile.context.format.n_words):
            return 0
        else:
            compute_int8_bounds(scan.prefilter, scan.tile.context, scan.packed_rows, first, first + n_centers,
                                indices + start, count - start, result.best_lower)
        for i in range(min(count - start, <Py_ssize_t>TILE_ROWS)):
            row = indices[start + i]
            bound = min(result.best_lower[i], lower[group, row] + undone_drift)
            lower[group, row] = bound
            if bound <= upper[row]:
                indices[n_unpruned] = row
                n_unpruned += 1
    return n_unpruned


cdef void initialize_from_prefilter(GroupScan scan, Py_ssize_t n_rows, int32_t* indices, int32_t[::1] best_centers,
                                    float[::1] upper, float[:, ::1] lower) noexcept nogil:
    """In the first pass, take all lower bounds from the prefilter, and start each row in the group with the lowest.

    `indices` lists all rows, before and after the call.
    """
    cdef Py_ssize_t group, row
    cdef vec_f32 bound, min_bound
    cdef vec_i32 center
    load_prefilter_rows(scan.prefilter, &scan.tile.context.format, scan.packed_rows, indices, n_rows)
    for group in range(scan.groups.count):
        tighten_group_bounds(scan, group, get_group_size(scan.groups, group), INFINITY, indices, n_rows, upper, lower)
        fill_identity(indices, n_rows)
    scan.prefilter.n_tested += scan.groups.count * n_rows
    for row from 0 <= row < n_rows by F32_LANES:
        min_bound = splat_f32(INFINITY)
        center = splat_i32(0)
        for group in range(scan.groups.count):
            bound = load_f32(&lower[group, row])
            center = select_i32(cmp_lt(bound, min_bound), splat_i32(scan.groups.permutation[group * scan.groups.size]),
                                center)
            min_bound = min_f32(bound, min_bound)
        store_i32(&best_centers[row], center)
