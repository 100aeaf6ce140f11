# The scores of a row tile against a block of centers, which are given by their packed indices.
#
# Usually the rows lie in lanes and each center word is broadcast, so that no lane is idle however few the centers.
# For long rows and few centers it is cheaper to transpose the dot products than the rows.

from libc.stdint cimport int32_t
from libc.string cimport memset
from ckmeans._core.approximate.normalization cimport cmp_missing
from ckmeans._core.approximate.packed_format cimport (
    FLOAT32, FLOAT32_DIFF, INT16, MASKED_DIFF, QUANTIZATION_SCALE, SQUARED_NORM, encoding_t, get_column_list_offset,
    get_metadata_words,
)
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.simd.simd cimport (
    F32_LANES, N_REGISTERS, abs_f32, add_dot_i16, broadcast_quad, broadcast_word, cast_to_f32, cast_to_i32,
    convert_to_f32, extend_high_i8, extend_low_i8, load_f32, load_i32, load_quads, min_f32, multiply_add, prefetch,
    splat_f32, splat_i32, sqrt_f32, store_f32, store_quads, vec_f32, vec_i32, word_t, zip_high, zip_low,
)
from ckmeans._core.simd.sizes cimport CACHE_LINE_WORDS, TILE_ROWS, TILE_VECTORS
from ckmeans._core.simd.transpose cimport gather_transpose, transpose_4x4
# Uses approximate/center_panels.pxi: CENTER_BLOCK, PANEL_METADATA_COUNT, PANEL_SCALES, PANEL_SQUARED_NORMS, ScanContext
# Uses approximate/error_bounds.pxi: MAX_SCORE, compute_power_f32
# Uses approximate/observed_norms.pxi: MAX_SUMMED_VECTORS, SquareTable, sum_observed_squares
# Uses approximate/quantize_int8.pxi: get_int8_words
# Uses approximate/row_tiles.pxi: RowTile, load_metadata, poll_cancellation
# Uses rows/index_lists.pxi: IDENTITY_INDICES


cdef enum:
    TILE_CENTERS = N_REGISTERS // 4  # centers whose sums stay in registers
    BLOCK_VECTORS = CENTER_BLOCK // F32_LANES
    QUADS_PER_VECTOR = F32_LANES // 4
    TILE_PREFETCH_WORDS = 1024  # the prefetch distance in consecutive transposed tiles


cdef inline const word_t* get_panel(const ScanContext* context, size_t center) noexcept nogil:
    return context.panels + center // F32_LANES * context.panel_words


cdef inline const word_t* get_center_metadata(const ScanContext* context, size_t center) noexcept nogil:
    return get_panel(context, center) + context.panel_words - PANEL_METADATA_COUNT * F32_LANES + center % F32_LANES


cdef inline vec_f32 add_score_term(vec_f32 total, encoding_t encoding, double p, vec_f32 row,
                                   vec_f32 center) noexcept nogil:
    if encoding == FLOAT32:
        return multiply_add(row, center, total)  # the panel holds −2c
    if encoding == MASKED_DIFF:
        center = cast_to_f32(cast_to_i32(center) & ~cmp_missing(row))
    cdef vec_f32 diff = row - center
    if p == 2:
        return multiply_add(diff, diff, total)
    if p == 3:
        return multiply_add(diff * diff, abs_f32(diff), total)
    if p == 1.5:
        return multiply_add(abs_f32(diff), sqrt_f32(abs_f32(diff)), total)
    if p == 4:
        return multiply_add(diff * diff, diff * diff, total)
    return total + compute_power_f32(abs_f32(diff), p)


cdef inline vec_f32 convert_dot_to_score(vec_f32 dot, vec_f32 row_squared_norm, vec_f32 row_scale,
                                         const word_t* center_metadata) noexcept nogil:
    return multiply_add(dot, row_scale * splat_f32(center_metadata[PANEL_SCALES * F32_LANES].f32),
                        row_squared_norm + splat_f32(center_metadata[PANEL_SQUARED_NORMS * F32_LANES].f32))


cdef inline void score_tile(const RowTile* tile, encoding_t encoding, double p, size_t first, int n_centers,
                            vec_f32* out) noexcept nogil:
    """out[center, row] for up to TILE_CENTERS centers of one panel."""
    cdef const word_t* panel = get_panel(tile.context, first) + first % F32_LANES
    cdef const word_t* metadata = get_center_metadata(tile.context, first)
    cdef vec_f32 totals[TILE_CENTERS][TILE_VECTORS]
    cdef vec_i32 dots[TILE_CENTERS][TILE_VECTORS]
    cdef vec_f32 row, center
    cdef Py_ssize_t word
    cdef int c, v
    for c in range(n_centers):
        for v in range(TILE_VECTORS):
            totals[c][v] = splat_f32(0)
            dots[c][v] = splat_i32(0)
            if encoding == FLOAT32:
                totals[c][v] = (load_metadata(tile, SQUARED_NORM, v)
                                + splat_f32(metadata[PANEL_SQUARED_NORMS * F32_LANES + c].f32))
    for word in range(tile.context.format.n_words):
        for c in range(n_centers):
            for v in range(TILE_VECTORS):
                row = load_f32(tile.words + word * TILE_ROWS + v * F32_LANES)
                center = broadcast_word(panel + word * F32_LANES + c)
                if encoding == INT16:
                    dots[c][v] = add_dot_i16(dots[c][v], cast_to_i32(row), cast_to_i32(center))
                else:
                    totals[c][v] = add_score_term(totals[c][v], encoding, p, row, center)
    if encoding == INT16:
        for v in range(TILE_VECTORS):
            for c in range(n_centers):
                totals[c][v] = convert_dot_to_score(convert_to_f32(dots[c][v]), load_metadata(tile, SQUARED_NORM, v),
                                                    load_metadata(tile, QUANTIZATION_SCALE, v), metadata + c)
    for v in range(TILE_VECTORS):
        for c in range(n_centers):
            out[c * TILE_VECTORS + v] = totals[c][v]


cdef inline void score_int8_tile(const RowTile* tile, size_t first, vec_f32* out) noexcept nogil:
    """out[center, row] for TILE_CENTERS INT16 centers, against int8 rows from the transposed cache."""
    cdef const word_t* panel = get_panel(tile.context, first) + first % F32_LANES
    cdef const word_t* metadata = get_center_metadata(tile.context, first)
    cdef vec_i32 dots[TILE_CENTERS][TILE_VECTORS]
    cdef vec_i32 row, center
    cdef Py_ssize_t word, n_words = get_int8_words(&tile.context.format)
    cdef int c, v, half
    for c in range(TILE_CENTERS):
        for v in range(TILE_VECTORS):
            dots[c][v] = splat_i32(0)
    for word in range(n_words):
        for v from 0 <= v < TILE_ROWS by CACHE_LINE_WORDS:
            prefetch(tile.words + word * TILE_ROWS + v + TILE_PREFETCH_WORDS)
        for half in range(2):
            for c in range(TILE_CENTERS):
                for v in range(TILE_VECTORS):
                    row = load_i32(tile.words + word * TILE_ROWS + v * F32_LANES)
                    center = cast_to_i32(broadcast_word(panel + (word + half * n_words) * F32_LANES + c))
                    dots[c][v] = add_dot_i16(dots[c][v], extend_high_i8(row) if half else extend_low_i8(row), center)
    for v in range(TILE_VECTORS):
        for c in range(TILE_CENTERS):
            out[c * TILE_VECTORS + v] = convert_dot_to_score(
                convert_to_f32(dots[c][v]), load_metadata(tile, SQUARED_NORM, v),
                load_metadata(tile, QUANTIZATION_SCALE, v), metadata + c)


cdef inline void score_rows_in_lanes(RowTile* tile, encoding_t encoding, double p, Py_ssize_t first,
                                     Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t n_done = 0
    while count - n_done > TILE_CENTERS // 2:
        score_tile(tile, encoding, p, first + n_done, TILE_CENTERS, tile.scores + n_done * TILE_VECTORS)
        n_done += TILE_CENTERS
    while n_done < count:
        score_tile(tile, encoding, p, first + n_done, 2, tile.scores + n_done * TILE_VECTORS)
        n_done += 2


cdef inline vec_i32 add_zipped(vec_i32 a, vec_i32 b) noexcept nogil:
    return cast_to_i32(zip_low(cast_to_f32(a), cast_to_f32(b))) + cast_to_i32(zip_high(cast_to_f32(a), cast_to_f32(b)))


cdef inline vec_i32 sum_quads(const vec_i32* v) noexcept nogil:
    """Lane i of each quad of the result is the sum of that quad of v[i]."""
    return add_zipped(add_zipped(v[0], v[2]), add_zipped(v[1], v[3]))


cdef inline void dot_long_rows(const RowTile* tile, size_t first, int n_vectors, bint should_prefetch,
                               float* out) noexcept nogil:
    """out[center, row] for `n_vectors` × QUADS_PER_VECTOR centers, four rows and four words at a time."""
    cdef const word_t* panel = get_panel(tile.context, first) + first % F32_LANES * 4
    cdef const word_t* rows[4]
    cdef const word_t* prefetched_rows[4]
    cdef vec_i32 dots[4][4]
    cdef Py_ssize_t row, word, row_words = tile.context.format.row_words, last_row = tile.count - 1
    cdef int i, c
    for row in range(0, min(tile.count, <Py_ssize_t>TILE_ROWS), 4):
        for i in range(4):
            rows[i] = tile.packed_rows + tile.indices[min(row + i, last_row)] * row_words
            prefetched_rows[i] = tile.packed_rows + tile.indices[min(row + i + 8, last_row)] * row_words
            for c in range(n_vectors):
                dots[c][i] = splat_i32(0)
        for word in range(0, tile.context.format.n_words, 4):
            if should_prefetch:
                prefetch(prefetched_rows[word >> 2 & 3] + word)  # each row in turn, so once per cache line
            for i in range(4):
                for c in range(n_vectors):
                    dots[c][i] = add_dot_i16(dots[c][i], cast_to_i32(broadcast_quad(rows[i] + word)),
                                             load_i32(panel + (word + c) * F32_LANES))
        for c in range(n_vectors):
            store_quads(out + c * QUADS_PER_VECTOR * TILE_ROWS + row, TILE_ROWS, convert_to_f32(sum_quads(dots[c])))


cdef inline void score_long_rows(RowTile* tile, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t c, i, n_vectors
    cdef float* out
    cdef float* score
    cdef const word_t* metadata
    cdef vec_f32 squared_norm, scale
    cdef int v
    if tile.count < TILE_ROWS:  # Unused lanes get no dot product, and stale scores there would grow until they are NaN.
        memset(tile.scores, 0, TILE_ROWS * round_up(count, QUADS_PER_VECTOR) * sizeof(float))
    for c from 0 <= c < count by TILE_CENTERS // 2 * QUADS_PER_VECTOR:
        n_vectors = min(ceil_div(count - c, QUADS_PER_VECTOR), TILE_CENTERS // 2)
        out = <float*>tile.scores + c * TILE_ROWS
        if n_vectors == 1:
            dot_long_rows(tile, first + c, 1, True, out)
        elif n_vectors == TILE_CENTERS // 2 and not tile.is_cache_cold:
            dot_long_rows(tile, first + c, TILE_CENTERS // 2, False, out)
        elif n_vectors == 2:
            dot_long_rows(tile, first + c, 2, True, out)
        elif n_vectors == 3:
            dot_long_rows(tile, first + c, 3, True, out)
        else:
            dot_long_rows(tile, first + c, 4, True, out)
        tile.is_cache_cold = False
        metadata = get_center_metadata(tile.context, first + c)
        for v in range(TILE_VECTORS):
            squared_norm = load_metadata(tile, SQUARED_NORM, v)
            scale = load_metadata(tile, QUANTIZATION_SCALE, v)
            for i in range(n_vectors * QUADS_PER_VECTOR):
                score = out + i * TILE_ROWS + v * F32_LANES
                store_f32(score, convert_dot_to_score(load_f32(score), squared_norm, scale, metadata + i))


cdef inline void add_categorical_terms(RowTile* tile, Py_ssize_t first, Py_ssize_t count,
                                       vec_f32* scores) noexcept nogil:
    """Add the level distances of up to F32_LANES centers."""
    cdef const ScanContext* context = tile.context
    cdef const float* table = context.level_table + first
    cdef const word_t* levels = tile.words_end - TILE_ROWS * (context.format.n_categorical
                                                              + get_metadata_words(context.format.encoding))
    cdef vec_f32 by_row[TILE_ROWS]
    cdef vec_f32 by_center[TILE_ROWS]
    cdef vec_f32 totals[8]
    cdef Py_ssize_t column, i, row, padded_k = context.padded_k
    for row in range(0, TILE_ROWS, 8):
        for i in range(8):
            totals[i] = splat_f32(0)
        for column in range(context.format.n_categorical):
            for i in range(8):
                totals[i] = totals[i] + load_f32(table + levels[column * TILE_ROWS + row + i].i32 * padded_k)
        for i in range(8):
            by_row[row + i] = totals[i]
    gather_transpose(<word_t*>by_row, F32_LANES, IDENTITY_INDICES, count, <word_t*>by_center)
    for i in range(count * TILE_VECTORS):
        scores[i] = scores[i] + by_center[i]


cdef inline void sum_tile_squares(const RowTile* tile, Py_ssize_t first, int n_vectors, vec_i32* out) noexcept nogil:
    """out[row, center], with a stride of CENTER_BLOCK words."""
    cdef SquareTable table = tile.context.square_table  # a local copy stays in registers
    cdef const word_t* lists = tile.packed_rows + get_column_list_offset(&tile.context.format)
    cdef const int32_t* indices = tile.indices
    cdef Py_ssize_t i, row, row_words = tile.context.format.row_words
    for i in range(min(tile.count, <Py_ssize_t>TILE_ROWS)):
        row = tile.list_order[i]
        sum_observed_squares(table, lists + indices[row] * row_words, first, n_vectors, out + row * BLOCK_VECTORS)


cdef void add_observed_norms(RowTile* tile, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Complete the INT16 scores of a block of centers."""
    cdef const word_t* scales = tile.context.square_table.squared_scales + first
    cdef vec_i32 sums[TILE_ROWS * BLOCK_VECTORS]
    cdef vec_f32 quads[4]
    cdef int32_t offsets[F32_LANES]
    cdef vec_f32* score
    cdef Py_ssize_t done, center, n_vectors = ceil_div(count, F32_LANES)
    cdef int i, v
    if tile.count < TILE_ROWS:
        memset(sums, 0, sizeof(sums))
    for done from 0 <= done < n_vectors by MAX_SUMMED_VECTORS:
        if n_vectors - done > 5 and BLOCK_VECTORS >= MAX_SUMMED_VECTORS:
            sum_tile_squares(tile, first + done * F32_LANES, MAX_SUMMED_VECTORS, sums + done)
        elif n_vectors - done > 4 and BLOCK_VECTORS >= MAX_SUMMED_VECTORS:
            sum_tile_squares(tile, first + done * F32_LANES, 5, sums + done)
        elif n_vectors - done > 2:
            sum_tile_squares(tile, first + done * F32_LANES, 4, sums + done)
        elif n_vectors - done == 2:
            sum_tile_squares(tile, first + done * F32_LANES, 2, sums + done)
        else:
            sum_tile_squares(tile, first + done * F32_LANES, 1, sums + done)
    for i in range(F32_LANES):
        offsets[i] = i * CENTER_BLOCK
    for center in range(0, count, 4):  # as in gather_transpose, but the result stays in registers
        for v in range(TILE_VECTORS):
            for i in range(4):
                quads[i] = load_quads(<word_t*>sums + (v * F32_LANES + i) * CENTER_BLOCK + center, offsets)
            transpose_4x4(quads)
            for i in range(4):
                score = tile.scores + (center + i) * TILE_VECTORS + v
                score[0] = multiply_add(convert_to_f32(cast_to_i32(quads[i])), broadcast_word(scales + center + i),
                                        score[0])


cdef inline void score_differences(RowTile* tile, encoding_t encoding, Py_ssize_t first,
                                   Py_ssize_t count) noexcept nogil:
    cdef double p = tile.context.format.p
    cdef Py_ssize_t i
    if p == 2:
        score_rows_in_lanes(tile, encoding, 2, first, count)
    elif p == 1:
        score_rows_in_lanes(tile, encoding, 1, first, count)
    elif p == 3:
        score_rows_in_lanes(tile, encoding, 3, first, count)
    else:
        for i in range(0, count, 2):
            if poll_cancellation(tile, 64 * tile.context.format.n_words):  # a general power takes about 32 operations
                memset(tile.scores, 0, sizeof(tile.scores))
                return
            score_tile(tile, encoding, p, first + i, 2, tile.scores + i * TILE_VECTORS)


cdef void score_center_block(RowTile* tile, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Fill tile.scores for up to CENTER_BLOCK centers from `first`, which is a multiple of F32_LANES.

    If the job is cancelled, the scores are finite.
    """
    cdef const ScanContext* context = tile.context
    cdef double p = context.format.p
    cdef Py_ssize_t i
    if poll_cancellation(tile, count * context.format.row_words):
        memset(tile.scores, 0, sizeof(tile.scores))
        return
    if not context.rows_in_lanes:
        score_long_rows(tile, first, count)
    elif context.format.encoding == INT16:
        score_rows_in_lanes(tile, INT16, 2, first, count)
    elif context.format.encoding == FLOAT32:
        score_rows_in_lanes(tile, FLOAT32, 2, first, count)
    elif context.format.has_missing:
        score_differences(tile, MASKED_DIFF, first, count)
    else:
        score_differences(tile, FLOAT32_DIFF, first, count)
    if context.square_table.squares:
        add_observed_norms(tile, first, count)
    if context.level_table:
        for i from 0 <= i < count by F32_LANES:
            add_categorical_terms(tile, first + i, min(count - i, <Py_ssize_t>F32_LANES),
                                  tile.scores + i * TILE_VECTORS)
    if p != 2:
        for i in range(count * TILE_VECTORS):
            tile.scores[i] = min_f32(tile.scores[i], splat_f32(MAX_SCORE))
