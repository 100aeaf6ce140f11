# A row tile: TILE_ROWS packed rows from anywhere in a chunk, transposed so that a vector holds one word of many rows.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from ckmeans._core.approximate.packed_format cimport (
    COLUMN_LIST_BLOCK, ERROR_BOUND, FLOAT32, FLOAT32_DIFF, INT16, METADATA_WORDS, PackedFormat, SQUARED_NORM,
    bound_float_row_error, get_column_list_offset, get_metadata_words, has_column_lists,
)
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.simd.lanes cimport make_tail_mask, select_f32
from ckmeans._core.simd.reductions cimport sum_squares
from ckmeans._core.simd.simd cimport (
    F32_LANES, cmp_eq_i32, compress_indices, convert_to_f32, load_f32, load_i32, mask_le, prefetch, splat_f32,
    splat_i32, store_f32, vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport CACHE_LINE_WORDS, TILE_ROWS, TILE_VECTORS
from ckmeans._core.simd.transpose cimport gather_transpose
# Uses approximate/center_panels.pxi: CENTER_BLOCK, ScanContext
# Uses approximate/error_bounds.pxi: ErrorModel, RowError, compute_row_error


cdef enum:
    OPS_PER_POLL = 1 << 18  # vector operations between two polls for cancellation
    N_LENGTH_CLASSES = 4
    MAX_PREFETCHED_WORDS = 200  # the hardware prefetcher handles longer rows


cdef struct RowTile:
    vec_f32 scores[CENTER_BLOCK * TILE_VECTORS]  # [center, row]
    const ScanContext* context
    const word_t* packed_rows
    const int32_t* indices
    Py_ssize_t count  # of `indices`, which may continue past the tile
    bint is_cache_cold  # the following rows have yet to be loaded from memory
    Py_ssize_t n_skipped_words  # at the start of each row, which are not transposed unless rows_in_lanes
    word_t* words  # [word, row]
    word_t* words_end
    int32_t list_order[TILE_ROWS + F32_LANES]  # with column lists, the positions of the rows by the length of theirs
    void* pool
    int thread
    Py_ssize_t ops_since_poll


cdef PerThreadBuffer allocate_row_tiles(const ScanContext* context, Arena arena, ThreadPool pool) except *:
    """A RowTile for each thread, followed by the buffer for its transposed words."""
    cdef Py_ssize_t n_skipped_words = 0 if context.rows_in_lanes else context.format.n_words
    cdef Py_ssize_t buffer_words = TILE_ROWS * (context.format.row_words - n_skipped_words + METADATA_WORDS)
    cdef PerThreadBuffer tiles = arena.allocate_per_thread(
        pool.size, 1, sizeof(RowTile) + buffer_words * sizeof(word_t), zeroed=True)
    cdef RowTile* tile
    cdef int thread
    for thread in range(pool.size):
        tile = <RowTile*>get_thread_buffer(tiles, thread)
        tile.context = context
        tile.n_skipped_words = n_skipped_words
        tile.pool = <void*>pool
        tile.thread = thread
    return tiles


cdef inline word_t* get_tile_buffer(RowTile* tile) noexcept nogil:
    return <word_t*>(tile + 1)


cdef inline bint poll_cancellation(RowTile* tile, Py_ssize_t n_ops) noexcept nogil:
    """Whether to stop instead of running `n_ops` vector operations. Polling reads the clock, so it is rate-limited."""
    tile.ops_since_poll += n_ops
    if tile.ops_since_poll > OPS_PER_POLL and not (<ThreadPool>tile.pool).is_cancelled(tile.thread):
        tile.ops_since_poll = 0
    return tile.ops_since_poll > OPS_PER_POLL


cdef inline void prefetch_packed_rows(const word_t* packed_rows, Py_ssize_t row_words, Py_ssize_t n_skipped_words,
                                      const int32_t* indices, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, word, first = indices[0] * row_words, end = (indices[count - 1] + 1) * row_words
    if 0 < end - first <= count * (row_words - n_skipped_words + CACHE_LINE_WORDS):  # the rows are dense
        for word from first <= word < end by CACHE_LINE_WORDS:
            prefetch(packed_rows + word)
        return
    for i in range(count):
        for word from row_words - 1 >= word > n_skipped_words by CACHE_LINE_WORDS:
            prefetch(packed_rows + indices[i] * row_words + word)
        prefetch(packed_rows + indices[i] * row_words + n_skipped_words)


cdef inline void prefetch_tiles(RowTile* tile, const word_t* packed_rows, const int32_t* indices, Py_ssize_t start,
                                Py_ssize_t count) noexcept nogil:
    """Keep the prefetch two tiles ahead, as a scan of `count` rows reaches indices[start]."""
    cdef Py_ssize_t row_words = tile.context.format.row_words
    cdef Py_ssize_t first = start + 2 * TILE_ROWS if start else 0, end = min(count, start + 3 * TILE_ROWS)
    tile.is_cache_cold = True
    if first < end and row_words - tile.n_skipped_words < MAX_PREFETCHED_WORDS:
        prefetch_packed_rows(packed_rows, row_words, tile.n_skipped_words, indices + first, end - first)


cdef inline const int32_t* pad_indices(const int32_t* indices, Py_ssize_t count, int32_t* scratch) noexcept nogil:
    """The first TILE_ROWS of `count` indices. If there are fewer, the last one is repeated."""
    cdef Py_ssize_t i
    if count >= TILE_ROWS:
        return indices
    for i in range(TILE_ROWS):
        scratch[i] = indices[min(i, count - 1)]
    return scratch


cdef inline void order_by_list_length(RowTile* tile, const word_t* headers) noexcept nogil:
    """Loops over short lists of random lengths would mispredict their ends. `headers` has each row's ColumnList."""
    cdef unsigned pending[TILE_VECTORS]
    cdef unsigned mask
    cdef Py_ssize_t count = 0
    cdef int v, n_blocks
    cdef float max_length
    for v in range(TILE_VECTORS):
        pending[v] = make_tail_mask(max(tile.count - v * F32_LANES, 0))
    for n_blocks in range(1, N_LENGTH_CLASSES + 1):
        max_length = n_blocks * COLUMN_LIST_BLOCK if n_blocks < N_LENGTH_CLASSES else INFINITY
        for v in range(TILE_VECTORS):
            mask = pending[v] & mask_le(convert_to_f32(load_i32(headers + v * F32_LANES)), splat_f32(max_length))
            count += compress_indices(tile.list_order + count, v * F32_LANES, mask)
            pending[v] &= ~mask


cdef void transpose_incomplete_rows(RowTile* tile, const int32_t* indices) noexcept nogil:
    """Skip the column lists of INT16 rows, and add the error of the centers to each row that has a missing value."""
    cdef const PackedFormat* format = &tile.context.format
    cdef word_t* metadata = tile.words_end - METADATA_WORDS * TILE_ROWS
    cdef word_t* error_bounds = tile.words_end + ERROR_BOUND * TILE_ROWS
    cdef vec_i32 is_complete[TILE_VECTORS]
    cdef vec_f32 center_error
    cdef int v
    # This ends with the first word of the column lists, which the metadata then replaces.
    gather_transpose(tile.packed_rows + tile.n_skipped_words, format.row_words, indices,
                     get_column_list_offset(format) + 1 - tile.n_skipped_words, tile.words)
    order_by_list_length(tile, metadata)
    for v in range(TILE_VECTORS):
        is_complete[v] = cmp_eq_i32(load_i32(metadata + v * F32_LANES), splat_i32(0))
    gather_transpose(tile.packed_rows + format.row_words - METADATA_WORDS, format.row_words, indices, METADATA_WORDS,
                     metadata)
    for v in range(TILE_VECTORS):
        center_error = select_f32(is_complete[v], splat_f32(0), splat_f32(tile.context.max_center_error))
        store_f32(error_bounds + v * F32_LANES, load_f32(error_bounds + v * F32_LANES) + center_error)


cdef void load_row_tile(RowTile* tile, const word_t* packed_rows, const int32_t* indices,
                        Py_ssize_t count) noexcept nogil:
    """Load the first TILE_ROWS of `count` rows."""
    cdef int32_t scratch[TILE_ROWS]
    cdef const PackedFormat* format = &tile.context.format
    cdef Py_ssize_t v, n_skipped_words = tile.n_skipped_words
    cdef vec_f32 squared_norm
    tile.packed_rows = packed_rows
    tile.indices = indices
    tile.count = count
    tile.words = get_tile_buffer(tile)
    tile.words_end = tile.words + TILE_ROWS * (format.n_words - n_skipped_words + format.n_categorical
                                               + get_metadata_words(format.encoding))
    if has_column_lists(format):
        transpose_incomplete_rows(tile, pad_indices(indices, count, scratch))
        return
    gather_transpose(packed_rows + n_skipped_words, format.row_words, pad_indices(indices, count, scratch),
                     format.row_words - n_skipped_words, tile.words)
    if format.encoding == INT16:
        return
    for v from 0 <= v < TILE_ROWS by F32_LANES:
        squared_norm = sum_squares(tile.words + v, format.n_words, TILE_ROWS)
        if format.encoding == FLOAT32:
            store_f32(tile.words_end + SQUARED_NORM * TILE_ROWS + v, squared_norm)
        store_f32(tile.words_end + ERROR_BOUND * TILE_ROWS + v, bound_float_row_error(format, squared_norm))


cdef inline vec_f32 load_metadata(const RowTile* tile, int offset, int vector) noexcept nogil:
    return load_f32(tile.words_end + offset * TILE_ROWS + vector * F32_LANES)


cdef inline RowError compute_tile_error(const ErrorModel* model, const RowTile* tile, int vector) noexcept nogil:
    cdef vec_f32 squared_norm = splat_f32(0)
    if model.encoding != FLOAT32_DIFF:
        squared_norm = load_metadata(tile, SQUARED_NORM, vector)
    return compute_row_error(model, squared_norm, load_metadata(tile, ERROR_BOUND, vector))
