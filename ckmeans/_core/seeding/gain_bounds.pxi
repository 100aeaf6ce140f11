# Bounds on each candidate's gain: the reduction in potential if it became a seed.
#
# Let R be a row's distance to its nearest seed, and T = compute_score_limit(R). A candidate that scores T or more gains
# nothing from the row. Otherwise its score is within T − R^p of its true distance^p, because the error bounds only grow
# with the distance. So it gains at most (T − score) × weight, and at least that minus 2 (T − R^p) × weight.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t, uint8_t
from libc.string cimport memset
from ckmeans._core.approximate.packed_format cimport UNIT_ROUNDOFF
from ckmeans._core.simd.lanes cimport select_f32
from ckmeans._core.simd.reductions cimport reduce_sum_f32
from ckmeans._core.simd.simd cimport (
    F32_LANES, abs_f32, cast_to_f32, cast_to_i32, cmp_lt, load_f32, mask_sign, min_f32, min_nonnegative, multiply_add,
    prefetch, splat_f32, splat_i32, vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport CACHE_LINE_WORDS, TILE_ROWS, TILE_VECTORS
# Uses approximate/error_bounds.pxi: ErrorModel, MAX_SCORE, RowError, compute_power_f32, compute_score_limit
# Uses approximate/kernel_variant.pxi: BUFFERED, FUSED_DIFF, FUSED_FLOAT32, FUSED_INT16, FUSED_INT8, FUSED_MASKED_DIFF,
#     KernelVariant, choose_variant, get_tile_scores, specialize_error_model
# Uses approximate/row_tiles.pxi: RowTile, compute_tile_error, load_row_tile, prefetch_tiles
# Uses approximate/score_microkernels.pxi: TILE_CENTERS, score_center_block
# Uses seeding/transposed_cache.pxi: INT8_CACHE, TransposedCache, load_cached_tile
# Uses simd/bitmap.pxi: store_mask


cdef enum:
    MAX_CANDIDATES = 16

cdef extern from *:
    const float MIN_WEIGHT "0x1p-100f"  # added to each weight, to cover underflow
    const double GAIN_ROUNDING "0x1p-13"  # the relative error of a chunk's float32 sum, of up to 2^10 terms per lane


cdef struct GainBounds:
    double upper[MAX_CANDIDATES]
    double lower[MAX_CANDIDATES]


cdef struct ActiveRows:
    # The rows of a chunk that are scanned. `radii` and `weights` are in list order, and padded to a whole tile.
    const word_t* packed_rows
    Py_ssize_t first_row, count
    const int32_t* indices
    const float* radii  # a negative radius excludes the row
    const float* weights  # or NULL
    uint8_t* affected_masks  # the output: for each candidate, a bit for each listed row that it may gain from
    Py_ssize_t mask_bytes  # of one candidate


cdef struct GainAccumulator:
    vec_f32 upper[MAX_CANDIDATES]
    # With int8 rows the error is large, so `lower` is accumulated for each candidate. Otherwise all candidates share
    # `error`, the sum over every row that any of them affects.
    vec_f32 lower[MAX_CANDIDATES]
    vec_f32 error


cdef struct GainThreshold:
    # For a vector of rows.
    vec_f32 limit  # T
    vec_f32 error  # 2 (T − R^p)
    vec_f32 weight
    vec_i32 is_affected  # the sign bit is set once any candidate may gain from the row


cdef inline GainThreshold compute_gain_threshold(const ErrorModel* model, RowError row_error, vec_f32 radius,
                                                 vec_f32 weight) noexcept nogil:
    cdef vec_i32 is_excluded = cmp_lt(radius, splat_f32(0))
    radius = min_f32(abs_f32(radius), splat_f32(MAX_SCORE))
    cdef vec_f32 limit = compute_score_limit(model, row_error, radius * splat_f32(1 + 4 * UNIT_ROUNDOFF))
    cdef vec_f32 min_power = min_f32(compute_power_f32(radius * splat_f32(1 - 8 * UNIT_ROUNDOFF), model.p),
                                     splat_f32(MAX_SCORE))
    cdef vec_f32 half_error = limit - min_power
    return GainThreshold(select_f32(is_excluded, splat_f32(-INFINITY), limit), half_error + half_error, weight,
                         splat_i32(0))


cdef inline void accumulate_tile_gains(GainAccumulator* gains, GainThreshold* thresholds, const vec_f32* scores,
                                       Py_ssize_t first, bint is_int8, uint8_t* masks,
                                       Py_ssize_t mask_bytes) noexcept nogil:
    """For the TILE_CENTERS candidates from `first`."""
    cdef vec_f32 excess, upper, lower
    cdef uint32_t mask
    cdef int c, v
    for c in range(TILE_CENTERS):
        upper = gains.upper[first + c]
        lower = gains.lower[first + c]
        mask = 0
        for v in range(TILE_VECTORS):
            excess = scores[c * TILE_VECTORS + v] - thresholds[v].limit
            mask |= mask_sign(excess) << v * F32_LANES
            thresholds[v].is_affected = thresholds[v].is_affected | cast_to_i32(excess)
            upper = multiply_add(min_nonnegative(excess, splat_f32(0)), -thresholds[v].weight, upper)
            lower = multiply_add(min_f32(excess + thresholds[v].error, splat_f32(0)),
                                 splat_f32(2 * MIN_WEIGHT) - thresholds[v].weight, lower)
        gains.upper[first + c] = upper
        if is_int8:
            gains.lower[first + c] = lower
        store_mask(masks + (first + c) * mask_bytes, 0, mask)


cdef inline void accumulate_gains(KernelVariant variant, GainAccumulator* gains, RowTile* tile,
                                  const TransposedCache* cache, ActiveRows rows) noexcept nogil:
    cdef ErrorModel model = specialize_error_model(variant, tile.context)
    cdef GainThreshold thresholds[TILE_VECTORS]
    cdef vec_f32 scores[TILE_CENTERS * TILE_VECTORS]
    cdef vec_f32 error
    cdef Py_ssize_t c, start, position, k = tile.context.k
    cdef int v
    for start from 0 <= start < rows.count by TILE_ROWS:
        if cache:
            load_cached_tile(cache, tile, rows.packed_rows, rows.first_row, start, rows.count)
        else:
            prefetch_tiles(tile, rows.packed_rows, rows.indices, start, rows.count)
            load_row_tile(tile, rows.packed_rows, rows.indices + start, rows.count - start)
        prefetch(rows.radii + start + 16 * CACHE_LINE_WORDS)
        for v in range(TILE_VECTORS):
            position = start + v * F32_LANES
            thresholds[v] = compute_gain_threshold(&model, compute_tile_error(&model, tile, v),
                                                   load_f32(rows.radii + position),
                                                   load_f32(rows.weights + position) if rows.weights else splat_f32(1))
        if variant == BUFFERED:
            score_center_block(tile, 0, k)
        for c from 0 <= c < k by TILE_CENTERS:
            accumulate_tile_gains(gains, thresholds, get_tile_scores(variant, tile, 0, c, scores), c,
                                  variant == FUSED_INT8, rows.affected_masks + start // 8, rows.mask_bytes)
        if variant != FUSED_INT8:
            for v in range(TILE_VECTORS):
                error = multiply_add(thresholds[v].error, thresholds[v].weight,
                                     thresholds[v].limit * splat_f32(4 * MIN_WEIGHT))
                gains.error = gains.error + cast_to_f32(cast_to_i32(error) & thresholds[v].is_affected >> 31)


cdef void add_gain_bounds(RowTile* tile, const TransposedCache* cache, ActiveRows rows,
                          GainBounds* bounds) noexcept nogil:
    """Add the bounds for `rows`, and write their masks. With a `cache`, `rows` must list the whole chunk."""
    cdef KernelVariant variant = choose_variant(tile.context)
    cdef bint is_int8 = cache and cache.format == INT8_CACHE
    cdef GainAccumulator gains
    cdef Py_ssize_t c
    cdef double upper, lower, shared_error
    memset(&gains, 0, sizeof(GainAccumulator))
    if is_int8:
        accumulate_gains(FUSED_INT8, &gains, tile, cache, rows)
    elif variant == FUSED_DIFF:
        accumulate_gains(FUSED_DIFF, &gains, tile, cache, rows)
    elif variant == FUSED_MASKED_DIFF:
        accumulate_gains(FUSED_MASKED_DIFF, &gains, tile, cache, rows)
    elif variant == FUSED_FLOAT32:
        accumulate_gains(FUSED_FLOAT32, &gains, tile, cache, rows)
    elif variant == FUSED_INT16:
        accumulate_gains(FUSED_INT16, &gains, tile, cache, rows)
    else:
        accumulate_gains(BUFFERED, &gains, tile, cache, rows)
    shared_error = reduce_sum_f32(gains.error) * (1 + GAIN_ROUNDING)
    for c in range(tile.context.k):
        upper = reduce_sum_f32(gains.upper[c])
        lower = (reduce_sum_f32(gains.lower[c]) if is_int8 else upper) * (1 - GAIN_ROUNDING) - shared_error
        bounds.upper[c] += upper * (1 + GAIN_ROUNDING) if upper < INFINITY else INFINITY  # never NaN
        if 0 < lower < INFINITY:
            bounds.lower[c] += lower
