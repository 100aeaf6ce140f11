# The two lowest scores in a block of centers, for INT16 rows and centers that all have the shared scale s.
#
# With integer points X and C, a score is ‖x̂‖² − 2s²g for the integer g = X·C − ⌊‖C‖² / 2⌋, so only the two largest g
# are converted to floating point. The block is a grid with TILE_CENTERS columns. The second largest g is outside the
# grid row or the grid column of the largest, so the maxima of the rows and of the columns determine both. That takes 3
# operations for each score, where the general scan takes 9.

from libc.stdint cimport int32_t
from ckmeans._core.approximate.packed_format cimport QUANTIZATION_SCALE, SQUARED_NORM
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.simd.lanes cimport make_tail_mask
from ckmeans._core.simd.simd cimport (
    F32_LANES, add_dot_i16, and_or, broadcast_word, cast_to_i32, convert_to_f32, load_i32, mask_le, max_i32, min_i32,
    multiply_add, splat_f32, splat_i32, vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS, TILE_VECTORS
# Uses approximate/center_panels.pxi: MIN_INTEGER_SCORE, PANEL_DOT_OFFSETS, ScanContext
# Uses approximate/error_bounds.pxi: INTEGER_TAG_RANGE
# Uses approximate/row_tiles.pxi: RowTile, load_metadata
# Uses approximate/score_microkernels.pxi: TILE_CENTERS, get_center_metadata, get_panel
# Uses rows/index_lists.pxi: IDENTITY_INDICES


cdef inline bint has_shared_scale(const RowTile* tile) noexcept nogil:
    """Whether all rows of the tile have it. No scale is lower, and a format without one has 0."""
    cdef vec_f32 shared_scale = splat_f32(tile.context.format.shared_scale)
    cdef unsigned mask = make_tail_mask(F32_LANES)
    cdef int v
    for v in range(TILE_VECTORS):
        mask &= mask_le(load_metadata(tile, QUANTIZATION_SCALE, v), shared_scale)
    return mask == make_tail_mask(F32_LANES)


cdef inline bint is_integer_block(const ScanContext* context, size_t first, size_t count) noexcept nogil:
    """Whether the centers have the shared scale, and are enough to amortize the reduction of the grid."""
    return count >= 2 * TILE_CENTERS and (context.unshared_counts[(first + count - 1) // F32_LANES + 1]
                                          == context.unshared_counts[first // F32_LANES])


cdef inline void update_largest_two(vec_i32 values, vec_i32 index, vec_i32* largest, vec_i32* second) noexcept nogil:
    cdef vec_i32 tagged = and_or(values, splat_i32(-INTEGER_TAG_RANGE), index)
    second[0] = max_i32(second[0], min_i32(largest[0], tagged))
    largest[0] = max_i32(largest[0], tagged)


cdef inline vec_f32 convert_integer_score(const RowTile* tile, int vector, vec_i32 tagged) noexcept nogil:
    cdef float scale = tile.context.format.shared_scale
    return multiply_add(convert_to_f32(tagged & -INTEGER_TAG_RANGE), splat_f32(-2 * scale * scale),
                        load_metadata(tile, SQUARED_NORM, vector))


cdef inline void find_integer_top2(const RowTile* tile, size_t first, Py_ssize_t count, vec_f32* best, vec_f32* second,
                                   vec_i32* best_offsets) noexcept nogil:
    """For up to CENTER_BLOCK centers, rounded up to whole grid rows.

    If `best` equals `second`, the offset may be that of any center. The row is then unresolved.
    """
    cdef const ScanContext* context = tile.context
    cdef const word_t* panel
    cdef const word_t* offsets
    cdef vec_i32 dots[TILE_CENTERS][TILE_VECTORS]
    cdef vec_i32 column_maxima[TILE_CENTERS][TILE_VECTORS]
    cdef vec_i32 best_row[TILE_VECTORS]
    cdef vec_i32 runner_up[TILE_VECTORS]
    cdef vec_i32 row_maximum, best_column
    cdef Py_ssize_t word, grid_row, n_words = context.format.n_words
    cdef size_t center
    cdef int c, v
    for v in range(TILE_VECTORS):
        best_row[v] = runner_up[v] = splat_i32(MIN_INTEGER_SCORE)
        for c in range(TILE_CENTERS):
            column_maxima[c][v] = splat_i32(MIN_INTEGER_SCORE)
    for grid_row in range(ceil_div(count, TILE_CENTERS)):
        center = first + grid_row * TILE_CENTERS
        panel = get_panel(context, center) + center % F32_LANES
        offsets = get_center_metadata(context, center) + PANEL_DOT_OFFSETS * F32_LANES
        for c in range(TILE_CENTERS):
            for v in range(TILE_VECTORS):
                dots[c][v] = cast_to_i32(broadcast_word(offsets + c))
        for word in range(n_words):
            for c in range(TILE_CENTERS):
                for v in range(TILE_VECTORS):
                    dots[c][v] = add_dot_i16(dots[c][v], load_i32(tile.words + word * TILE_ROWS + v * F32_LANES),
                                             cast_to_i32(broadcast_word(panel + word * F32_LANES + c)))
        for v in range(TILE_VECTORS):
            row_maximum = dots[0][v]
            for c in range(1, TILE_CENTERS):
                row_maximum = max_i32(row_maximum, dots[c][v])
            for c in range(TILE_CENTERS):
                column_maxima[c][v] = max_i32(column_maxima[c][v], dots[c][v])
            update_largest_two(row_maximum, splat_i32(IDENTITY_INDICES[grid_row]), &best_row[v], &runner_up[v])
    for v in range(TILE_VECTORS):
        best_column = column_maxima[0][v] & -INTEGER_TAG_RANGE
        for c in range(1, TILE_CENTERS):
            update_largest_two(column_maxima[c][v], splat_i32(c), &best_column, &runner_up[v])
        best[v] = convert_integer_score(tile, v, best_row[v])
        second[v] = convert_integer_score(tile, v, runner_up[v])
        best_offsets[v] = min_i32((best_row[v] & INTEGER_TAG_RANGE - 1) * <int32_t>TILE_CENTERS
                                  + (best_column & INTEGER_TAG_RANGE - 1), splat_i32(count - 1))
