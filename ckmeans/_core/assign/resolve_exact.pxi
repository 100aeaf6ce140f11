# The last stage of the filter cascade: the reference distance decides among the centers that no filter has pruned.
#
# The views are those of one chunk: best_centers[row], upper[row] and lower[group, row], as assigner.pxi defines them.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset
from ckmeans._core.approximate.packed_format cimport UNIT_ROUNDOFF
from ckmeans._core.assign.center_groups cimport CenterGroups, get_group_size
from ckmeans._core.simd.lanes cimport extract_first_word
from ckmeans._core.simd.simd cimport F32_LANES, F64_LANES, count_trailing_zeros, load_f32, mask_le, vec_f32, word_t
from ckmeans._core.simd.sizes cimport MAX_BATCH, TILE_ROWS, TILE_VECTORS
# Uses approximate/center_panels.pxi: CENTER_BLOCK, ScanContext
# Uses approximate/error_bounds.pxi: ErrorModel, MAX_SCORE, compute_score_limit, normalize_distances
# Uses approximate/row_tiles.pxi: RowTile, compute_tile_error, load_row_tile, poll_cancellation
# Uses approximate/score_microkernels.pxi: score_center_block
# Uses exact/centers.pxi: Centers
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses rows/reader.pxi: RowReader, is_all_missing


cdef enum:
    N_SEEN_CENTERS = 64


cdef struct ExactBatch:
    # A batch of unresolved rows. Staged row i is row indices[i] of the chunk.
    const double* staged
    const int32_t* indices
    Py_ssize_t count
    double best_distances[MAX_BATCH + F64_LANES]  # the reference distance to the best center so far
    float best_radii[MAX_BATCH]  # the same as a normalized p-th root
    # The (staged row, center) pairs whose reference distance has yet to be computed.
    int32_t pending_rows[MAX_BATCH]
    int32_t pending_centers[MAX_BATCH]
    Py_ssize_t n_pending


cdef void evaluate_pending_pairs(ExactBatch* batch, RowReader rows, Centers centers, CenterGroups groups,
                                 const ScanContext* context, int32_t[::1] best_centers,
                                 float[:, ::1] lower) noexcept nogil:
    """Update `best_centers`, and reduce the lower bound of the farther center's group to that center's distance."""
    cdef double distances[MAX_BATCH + F64_LANES]
    cdef float radii[MAX_BATCH]
    cdef Py_ssize_t i, position, row, group
    cdef int32_t other
    cdef float radius
    centers.compute_distances(rows, rows.make_staged_batch(batch.staged, batch.pending_rows, batch.n_pending),
                              batch.pending_centers, distances)
    normalize_distances(&context.format, distances, batch.n_pending, radii)
    for i in range(batch.n_pending):
        position = batch.pending_rows[i]
        row = batch.indices[position]
        other = batch.pending_centers[i]
        radius = radii[i]
        if other == best_centers[row]:
            continue
        if (distances[i] < batch.best_distances[position]
                or (distances[i] == batch.best_distances[position] and other < best_centers[row])):
            batch.best_distances[position] = distances[i]
            other, best_centers[row] = best_centers[row], other
            radius, batch.best_radii[position] = batch.best_radii[position], radius
        group = groups.group_of[other]
        lower[group, row] = min(lower[group, row], radius * (1 - 8 * UNIT_ROUNDOFF) - context.error_model.min_abs_error)
    batch.n_pending = 0


cdef inline unsigned mask_rows_within(const RowTile* tile, Py_ssize_t offset, const vec_f32* limits) noexcept nogil:
    """A bit for each row of the tile whose score, against the center at `offset` in the block, is at most its limit."""
    cdef uint64_t mask = 0
    cdef int v
    for v in range(TILE_VECTORS):
        mask |= mask_le(tile.scores[offset * TILE_VECTORS + v], limits[v]) << v * F32_LANES
    return mask & (<uint64_t>1 << min(tile.count, <Py_ssize_t>TILE_ROWS)) - 1


cdef inline bint is_duplicate_center(Centers centers, int32_t center, const RowTile* tile, Py_ssize_t offset,
                                     int32_t* seen_centers) noexcept nogil:
    """Whether an equal center with a lower index, which wins every tie, is in the hash table `seen_centers`.

    The center's first score is the hash key. If few rows are distinct, most centers are duplicates.
    """
    cdef uint32_t key = extract_first_word(tile.scores[offset * TILE_VECTORS]).i32
    cdef int32_t* entry = seen_centers + (key * 0x9E3779B1u >> 24) % N_SEEN_CENTERS
    if 0 <= entry[0] < center and centers.has_same_center(entry[0], centers, center):
        return True
    entry[0] = center
    return False


cdef bint search_group(ExactBatch* batch, RowReader rows, Centers centers, CenterGroups groups, Py_ssize_t group,
                       RowTile* tile, const int32_t* positions, const float* search_radii, int32_t[::1] best_centers,
                       float[:, ::1] lower) noexcept nogil:
    """Queue the centers of `group` that may lie within the search radii of the tile's rows. False if cancelled.

    Row i of the loaded tile is staged row positions[i].
    """
    cdef const ErrorModel* model = &tile.context.error_model
    cdef vec_f32 limits[TILE_VECTORS]
    cdef int32_t seen_centers[N_SEEN_CENTERS]
    cdef Py_ssize_t i, offset, position, first = group * groups.size, size = get_group_size(groups, group)
    cdef unsigned mask, tied_mask = 0
    cdef int32_t center
    cdef int v
    for v in range(TILE_VECTORS):
        limits[v] = compute_score_limit(model, compute_tile_error(model, tile, v),
                                        load_f32(search_radii + v * F32_LANES))
    memset(seen_centers, -1, sizeof(seen_centers))
    for i in range(size):
        offset = i % CENTER_BLOCK
        if offset == 0:
            score_center_block(tile, first + i, min(size - i, <Py_ssize_t>CENTER_BLOCK))
        center = groups.permutation[first + i]
        mask = mask_rows_within(tile, offset, limits)
        if mask and is_duplicate_center(centers, center, tile, offset, seen_centers):
            tied_mask |= mask
            continue
        while mask:
            position = positions[count_trailing_zeros(mask)]
            mask &= mask - 1
            batch.pending_rows[batch.n_pending] = position
            batch.pending_centers[batch.n_pending] = center
            batch.n_pending += center != best_centers[batch.indices[position]]  # a branch would be mispredicted
        if batch.n_pending > MAX_BATCH - TILE_ROWS:
            evaluate_pending_pairs(batch, rows, centers, groups, tile.context, best_centers, lower)
            if poll_cancellation(tile, MAX_BATCH * rows.width):
                return False
    while tied_mask:  # the distance to a skipped duplicate is unknown
        lower[group, tile.indices[count_trailing_zeros(tied_mask)]] = 0
        tied_mask &= tied_mask - 1
    return True


cdef void resolve_batch(ExactBatch* batch, RowReader rows, Centers centers, CenterGroups groups, RowTile* tile,
                        const word_t* packed_rows, int32_t[::1] best_centers, float[::1] upper,
                        float[:, ::1] lower) noexcept nogil:
    """Find the nearest center of each row of `batch`, and replace its bounds by those of the reference distances."""
    cdef const int32_t* indices = batch.indices
    cdef float min_abs_error = tile.context.error_model.min_abs_error
    cdef float search_radii[MAX_BATCH]
    cdef int32_t first_centers[MAX_BATCH]
    # The rows that one group must be searched for.
    cdef int32_t listed_positions[MAX_BATCH]
    cdef int32_t listed_indices[MAX_BATCH]
    cdef float listed_radii[MAX_BATCH + TILE_ROWS]
    cdef Py_ssize_t i, group, start, n_listed, count = batch.count
    cdef bint may_be_blank = rows.has_missing and not rows.n_categorical

    for i in range(count):
        first_centers[i] = best_centers[indices[i]]
    centers.compute_distances(rows, rows.make_staged_batch(batch.staged, IDENTITY_INDICES, count), first_centers,
                              batch.best_distances)
    normalize_distances(&tile.context.format, batch.best_distances, count, batch.best_radii)
    for i in range(count):
        search_radii[i] = min(upper[indices[i]], 2 * batch.best_radii[i] + 2 * min_abs_error)
        if may_be_blank and is_all_missing(batch.staged + i * rows.width, rows.n_numeric):
            search_radii[i] = -INFINITY  # all centers tie, now and in every later assignment
            for group in range(groups.count):
                lower[group, indices[i]] = MAX_SCORE

    batch.n_pending = 0
    memset(listed_radii, 0, (count + TILE_ROWS) * sizeof(float))
    for group in range(groups.count):
        n_listed = 0
        for i in range(count):
            listed_positions[n_listed] = i
            listed_indices[n_listed] = indices[i]
            listed_radii[n_listed] = search_radii[i]
            n_listed += lower[group, indices[i]] <= search_radii[i]  # a branch would be mispredicted
        # The search skips the centers beyond the radius, so the radius bounds them from below. The others, including a
        # first center that has since been replaced, reduce the bound when they are evaluated.
        for i in range(n_listed):
            lower[group, listed_indices[i]] = min(listed_radii[i], MAX_SCORE)
        for start from 0 <= start < n_listed by TILE_ROWS:
            load_row_tile(tile, packed_rows, listed_indices + start, n_listed - start)
            if not search_group(batch, rows, centers, groups, group, tile, listed_positions + start,
                                listed_radii + start, best_centers, lower):
                return
    evaluate_pending_pairs(batch, rows, centers, groups, tile.context, best_centers, lower)
    for i in range(count):
        upper[indices[i]] = batch.best_radii[i] * (1 + 8 * UNIT_ROUNDOFF) + min_abs_error
