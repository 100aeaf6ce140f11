# How scores reach the loop that consumes them. That loop is compiled once for each variant.
#
# For p = 2 without categorical columns the variants are fused: scores are consumed while still in registers.

from ckmeans._core.approximate.packed_format cimport FLOAT32, FLOAT32_DIFF, INT16, MASKED_DIFF, encoding_t
from ckmeans._core.simd.simd cimport vec_f32
from ckmeans._core.simd.sizes cimport TILE_VECTORS
# Uses approximate/center_panels.pxi: ScanContext
# Uses approximate/error_bounds.pxi: ErrorModel
# Uses approximate/row_tiles.pxi: RowTile
# Uses approximate/score_microkernels.pxi: TILE_CENTERS, score_int8_tile, score_tile


cdef enum KernelVariant:
    BUFFERED  # through tile.scores; it supports every ScanContext
    FUSED_DIFF
    FUSED_MASKED_DIFF
    FUSED_FLOAT32
    FUSED_INT16
    FUSED_INT8  # for seeding/transposed_cache.pxi

cdef enum:
    MAX_FUSED_WORDS = 1 << 22  # of all centers; beyond it a tile must poll for cancellation, which only BUFFERED does


cdef inline KernelVariant choose_variant(const ScanContext* context) noexcept nogil:
    if (not context.rows_in_lanes or context.format.p != 2 or context.level_table
            or context.square_table.squares or context.k * context.format.n_words > MAX_FUSED_WORDS):
        return BUFFERED
    if context.format.encoding == FLOAT32_DIFF:
        return FUSED_MASKED_DIFF if context.format.has_missing else FUSED_DIFF
    return FUSED_FLOAT32 if context.format.encoding == FLOAT32 else FUSED_INT16


cdef inline encoding_t get_fused_encoding(KernelVariant variant) noexcept nogil:
    if variant == FUSED_DIFF:
        return FLOAT32_DIFF
    if variant == FUSED_MASKED_DIFF:
        return MASKED_DIFF
    return FLOAT32 if variant == FUSED_FLOAT32 else INT16


cdef inline ErrorModel specialize_error_model(KernelVariant variant, const ScanContext* context) noexcept nogil:
    """A copy of the context's error model, in which the fields that `variant` implies are compile-time constants."""
    cdef ErrorModel model = context.error_model
    if variant != BUFFERED:
        model.encoding = FLOAT32_DIFF if variant == FUSED_MASKED_DIFF else get_fused_encoding(variant)
        model.p = 2
    return model


cdef inline const vec_f32* get_tile_scores(KernelVariant variant, const RowTile* tile, Py_ssize_t block_start,
                                           Py_ssize_t offset, vec_f32* scratch) noexcept nogil:
    """The scores of TILE_CENTERS centers from block_start + offset. BUFFERED needs score_center_block first."""
    if variant == BUFFERED:
        return tile.scores + offset * TILE_VECTORS
    if variant == FUSED_INT8:
        score_int8_tile(tile, block_start + offset, scratch)
    else:
        score_tile(tile, get_fused_encoding(variant), 2, block_start + offset, TILE_CENTERS, scratch)
    return scratch
