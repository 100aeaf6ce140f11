# The scan: each row's two lowest scores in a range of centers, converted to bounds on the true distances.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from ckmeans._core.approximate.packed_format cimport INT16, SQUARED_NORM
from ckmeans._core.platform.integers cimport ceil_div, round_down
from ckmeans._core.simd.lanes cimport extract_first_word, select_i32
from ckmeans._core.simd.simd cimport (
    F32_LANES, abs_f32, and_or, cast_to_f32, cast_to_i32, cmp_lt, mask_le, max_f32, max_nonnegative, min_f32,
    min_nonnegative, splat_f32, splat_i32, sqrt_f32, store_f32, store_i32, vec_f32, vec_i32,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS, TILE_VECTORS
# Uses approximate/center_panels.pxi: CENTER_BLOCK, NORM_BLOCK, NormRange
# Uses approximate/error_bounds.pxi: ErrorModel, MAX_SCORE, RowError, compute_lower_bound, compute_upper_bound
# Uses approximate/integer_top2.pxi: find_integer_top2, has_shared_scale, is_integer_block
# Uses approximate/kernel_variant.pxi: BUFFERED, FUSED_DIFF, FUSED_FLOAT32, FUSED_INT16, FUSED_MASKED_DIFF,
#     KernelVariant, get_fused_encoding, get_tile_scores, specialize_error_model
# Uses approximate/row_tiles.pxi: RowTile, compute_tile_error, load_metadata
# Uses approximate/score_microkernels.pxi: TILE_CENTERS, score_center_block, score_tile
# Uses rows/index_lists.pxi: IDENTITY_INDICES


cdef extern from *:
    # A squared INT16 norm has 7 roundings, which count half in its root. The root and a product add one each.
    const float NORM_ROUNDING "0x1p-21f"
    const float BEST_SCORE_MARGIN "1.05f"  # so that the bounds of the best center and the skipped ones rarely overlap


cdef struct Top2:
    vec_f32 best[TILE_VECTORS]
    vec_f32 second[TILE_VECTORS]
    vec_i32 best_index[TILE_VECTORS]
    bint has_shared_scale  # all rows of the tile do


cdef struct ScanResult:
    # For each row of a tile.
    int32_t best[TILE_ROWS]  # the packed index of the center with the lowest score
    float best_upper[TILE_ROWS]
    float best_lower[TILE_ROWS]
    float second_lower[TILE_ROWS]  # bounds the distances to all other centers of the range


cdef inline void update_top2(const vec_f32* scores, Py_ssize_t offset, Py_ssize_t count, vec_f32* best,
                             vec_f32* second) noexcept nogil:
    """A center's offset in its block replaces the last bits of its score.

    Negative scores may be misordered, which is harmless because all of them give a lower bound of at most 0.
    """
    cdef Py_ssize_t c
    cdef int v
    cdef vec_f32 tagged
    for c in range(count):
        for v in range(TILE_VECTORS):
            # Reading the offset from IDENTITY_INDICES makes its broadcast a load, which leaves the shuffle unit free.
            tagged = cast_to_f32(and_or(cast_to_i32(scores[c * TILE_VECTORS + v]), splat_i32(-CENTER_BLOCK),
                                        splat_i32(IDENTITY_INDICES[offset + c])))
            second[v] = min_nonnegative(second[v], max_nonnegative(best[v], tagged))
            best[v] = min_nonnegative(best[v], tagged)


cdef inline void find_block_top2(KernelVariant variant, RowTile* tile, Py_ssize_t first, Py_ssize_t count,
                                 vec_f32* best, vec_f32* second) noexcept nogil:
    """The two lowest scores among up to CENTER_BLOCK centers."""
    cdef vec_f32 scores[TILE_CENTERS * TILE_VECTORS]
    cdef Py_ssize_t offset, tiled_count = round_down(count, TILE_CENTERS)
    cdef int v
    for v in range(TILE_VECTORS):
        best[v] = second[v] = splat_f32(8 * MAX_SCORE)
    if variant == BUFFERED:
        score_center_block(tile, first, count)
        update_top2(tile.scores, 0, count, best, second)
        return
    for offset from 0 <= offset < tiled_count by TILE_CENTERS:
        update_top2(get_tile_scores(variant, tile, first, offset, scores), offset, TILE_CENTERS, best, second)
    for offset from tiled_count <= offset < count by 2:
        score_tile(tile, get_fused_encoding(variant), 2, first + offset, 2, scores)
        update_top2(scores, offset, 1, best, second)
        if offset + 1 < count:
            update_top2(scores + TILE_VECTORS, offset + 1, 1, best, second)


cdef inline void scan_block(KernelVariant variant, RowTile* tile, Py_ssize_t first, Py_ssize_t count,
                            Top2* top) noexcept nogil:
    cdef vec_f32 best[TILE_VECTORS]
    cdef vec_f32 second[TILE_VECTORS]
    cdef vec_i32 offsets[TILE_VECTORS]
    cdef int v
    if variant == FUSED_INT16 and top.has_shared_scale and is_integer_block(tile.context, first, count):
        find_integer_top2(tile, first, count, best, second, offsets)
    else:
        find_block_top2(variant, tile, first, count, best, second)
        for v in range(TILE_VECTORS):
            offsets[v] = cast_to_i32(best[v]) & CENTER_BLOCK - 1
    for v in range(TILE_VECTORS):
        top.best_index[v] = select_i32(cmp_lt(best[v], top.best[v]), offsets[v] + splat_i32(first), top.best_index[v])
        top.second[v] = min_f32(min_f32(second[v], top.second[v]), max_f32(best[v], top.best[v]))
        top.best[v] = min_f32(best[v], top.best[v])


cdef inline bint prune_by_norm(const RowTile* tile, const vec_f32* row_norms, Py_ssize_t block, bint is_outward,
                               Top2* top) noexcept nogil:
    """Whether all rows can skip `block` and the blocks beyond it. If so, top.second covers their centers.

    (‖ĉ‖ − ‖x̂‖)² ≤ d² stands in for their scores. Its 3 roundings are within the relative error of a score.
    """
    cdef NormRange norms = tile.context.norm_ranges[block]
    cdef vec_f32 min_scores[TILE_VECTORS]
    cdef vec_f32 gap
    cdef unsigned unpruned_mask = 0
    cdef int v
    for v in range(TILE_VECTORS):
        if is_outward:
            gap = splat_f32(norms.low) - row_norms[v] * splat_f32(1 + NORM_ROUNDING)
        else:
            gap = row_norms[v] * splat_f32(1 - NORM_ROUNDING) - splat_f32(norms.high)
        min_scores[v] = gap * abs_f32(gap)
        unpruned_mask |= mask_le(min_scores[v], top.best[v] * splat_f32(BEST_SCORE_MARGIN))
    if unpruned_mask:
        return False
    for v in range(TILE_VECTORS):
        top.second[v] = min_f32(top.second[v], min_scores[v])
    return True


cdef inline void scan_annulus(KernelVariant variant, RowTile* tile, Top2* top) noexcept nogil:
    """Scan all centers, alternately outward and inward from the norm of the rows, until the rest can be pruned."""
    cdef Py_ssize_t block, inner, outer = 0, k = tile.context.k, n_blocks = ceil_div(k, NORM_BLOCK)
    cdef vec_f32 row_norms[TILE_VECTORS]
    cdef bint is_outward = False
    cdef int v
    for v in range(TILE_VECTORS):
        row_norms[v] = sqrt_f32(load_metadata(tile, SQUARED_NORM, v))
    cdef float middle_norm = extract_first_word(row_norms[TILE_VECTORS // 2]).f32
    while outer < n_blocks and tile.context.norm_ranges[outer].high < middle_norm:
        outer += 1
    inner = outer - 1
    while inner >= 0 or outer < n_blocks:
        is_outward = inner < 0 or (outer < n_blocks and not is_outward)
        block = outer if is_outward else inner
        if prune_by_norm(tile, row_norms, block, is_outward, top):
            block = n_blocks if is_outward else -1
        else:
            scan_block(variant, tile, block * NORM_BLOCK, min(k - block * NORM_BLOCK, <Py_ssize_t>NORM_BLOCK), top)
        if is_outward:
            outer = block + 1
        else:
            inner = block - 1


cdef inline void find_top2_with_variant(KernelVariant variant, RowTile* tile, Py_ssize_t first, Py_ssize_t end,
                                        bint needs_best_lower, ScanResult* result) noexcept nogil:
    cdef ErrorModel model = specialize_error_model(variant, tile.context)
    cdef Top2 top
    cdef RowError error
    cdef int v
    for v in range(TILE_VECTORS):
        top.best[v] = top.second[v] = splat_f32(INFINITY)
        top.best_index[v] = splat_i32(first)
    top.has_shared_scale = variant == FUSED_INT16 and has_shared_scale(tile)
    if model.encoding == INT16 and tile.context.norm_ranges:
        scan_annulus(variant, tile, &top)
    else:
        while first < end:
            scan_block(variant, tile, first, min(end - first, <Py_ssize_t>CENTER_BLOCK), &top)
            first += CENTER_BLOCK
    for v in range(TILE_VECTORS):
        error = compute_tile_error(&model, tile, v)
        store_i32(result.best + v * F32_LANES, top.best_index[v])
        store_f32(result.best_upper + v * F32_LANES, compute_upper_bound(&model, error, top.best[v]))
        store_f32(result.second_lower + v * F32_LANES, compute_lower_bound(&model, error, top.second[v]))
        if needs_best_lower:
            store_f32(result.best_lower + v * F32_LANES, compute_lower_bound(&model, error, top.best[v]))


cdef inline void find_top2(KernelVariant variant, RowTile* tile, Py_ssize_t first, Py_ssize_t end,
                           bint needs_best_lower, ScanResult* result) noexcept nogil:
    """Scan the loaded tile against the packed indices from `first` up to `end`, or all with norm_ranges."""
    if variant == FUSED_DIFF:
        find_top2_with_variant(FUSED_DIFF, tile, first, end, needs_best_lower, result)
    elif variant == FUSED_MASKED_DIFF:
        find_top2_with_variant(FUSED_MASKED_DIFF, tile, first, end, needs_best_lower, result)
    elif variant == FUSED_FLOAT32:
        find_top2_with_variant(FUSED_FLOAT32, tile, first, end, needs_best_lower, result)
    elif variant == FUSED_INT16:
        find_top2_with_variant(FUSED_INT16, tile, first, end, needs_best_lower, result)
    else:
        find_top2_with_variant(BUFFERED, tile, first, end, needs_best_lower, result)
