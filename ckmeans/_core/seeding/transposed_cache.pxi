# All row tiles of a table, already transposed. A pass that needs most rows reads all of them from here, which saves the
# gather and the transposition.
#
# Such a pass is bound by memory bandwidth, so long INT16 rows can be cached as int8 (quantize_int8.pxi).

from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.approximate.packed_format cimport METADATA_WORDS, PackedFormat, get_metadata_words, has_column_lists
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.integers cimport round_down, round_up
from ckmeans._core.simd.simd cimport F32_LANES, prefetch, word_t
from ckmeans._core.simd.sizes cimport CACHE_LINE_WORDS, TILE_ROWS
from ckmeans._core.simd.transpose cimport gather_transpose
# Uses approximate/packed_rows.pxi: PackedRows
# Uses approximate/quantize_int8.pxi: get_int8_words, requantize_rows
# Uses approximate/row_tiles.pxi: RowTile, get_tile_buffer, load_row_tile, pad_indices, prefetch_tiles
# Uses approximate/score_microkernels.pxi: TILE_PREFETCH_WORDS
# Uses rows/index_lists.pxi: IDENTITY_INDICES


cpdef enum CacheFormat:
    NO_CACHE
    PACKED_CACHE
    INT8_CACHE


cdef struct TransposedCache:
    CacheFormat format
    word_t* words
    Py_ssize_t row_words
    bint is_filled  # by the first pass that uses it


cdef Py_ssize_t get_transposed_row_words(const PackedFormat* format, CacheFormat cache_format) noexcept:
    if cache_format == NO_CACHE:
        return 0
    cdef Py_ssize_t n_words = get_int8_words(format) if cache_format == INT8_CACHE else format.n_words
    return n_words + format.n_categorical + get_metadata_words(format.encoding)


def get_transposed_row_bytes(PackedRows packed, CacheFormat cache_format):
    return get_transposed_row_words(&packed.format, cache_format) * sizeof(word_t)


cdef TransposedCache allocate_transposed_cache(PackedRows packed, CacheFormat cache_format, Arena arena) except *:
    if has_column_lists(&packed.format):  # a tile does not hold them
        cache_format = NO_CACHE
    cdef Py_ssize_t row_words = get_transposed_row_words(&packed.format, cache_format)
    cdef word_t* words = <word_t*>arena.allocate(row_words * round_up(packed.rows.n_rows, TILE_ROWS), sizeof(word_t))
    return TransposedCache(cache_format, words, row_words, False)


cdef void fill_cached_tile(const TransposedCache* cache, RowTile* tile, const word_t* packed_rows, Py_ssize_t start,
                           Py_ssize_t n_rows, word_t* dest) noexcept nogil:
    cdef int32_t padded_indices[TILE_ROWS]
    cdef const int32_t* indices = pad_indices(IDENTITY_INDICES + start, n_rows - start, padded_indices)
    cdef word_t* scratch = get_tile_buffer(tile)
    cdef Py_ssize_t i, row_words = cache.row_words
    prefetch_tiles(tile, packed_rows, IDENTITY_INDICES, start, n_rows)
    if cache.format == PACKED_CACHE:
        load_row_tile(tile, packed_rows, indices, TILE_ROWS)
        memcpy(dest, tile.words, row_words * TILE_ROWS * sizeof(word_t))
        return
    for i from 0 <= i < TILE_ROWS by F32_LANES:
        requantize_rows(&tile.context.format, packed_rows, indices + i, F32_LANES, 127, 0, scratch,
                        IDENTITY_INDICES + i)
    # Two overlapping parts, because gather_transpose rounds up to four words and must not write past the tile.
    gather_transpose(scratch, row_words, IDENTITY_INDICES, round_down(row_words, 4), dest)
    gather_transpose(scratch + row_words - 4, row_words, IDENTITY_INDICES, 4, dest + (row_words - 4) * TILE_ROWS)


cdef inline void load_cached_tile(const TransposedCache* cache, RowTile* tile, const word_t* packed_rows,
                                  Py_ssize_t first_row, Py_ssize_t start, Py_ssize_t n_rows) noexcept nogil:
    """Load the tile at `start` in a chunk of `n_rows` from `first_row`. `packed_rows` is read unless is_filled."""
    cdef word_t* words = cache.words + (first_row + start) * cache.row_words
    cdef Py_ssize_t word, first_prefetched = 0, tile_words = cache.row_words * TILE_ROWS
    if not cache.is_filled:
        fill_cached_tile(cache, tile, packed_rows, start, n_rows, words)
    tile.words = words
    tile.words_end = words + tile_words
    if cache.format == INT8_CACHE:  # score_int8_tile prefetches the coordinates
        first_prefetched = tile_words - METADATA_WORDS * TILE_ROWS
    for word from first_prefetched <= word < tile_words by CACHE_LINE_WORDS:
        prefetch(words + word + TILE_PREFETCH_WORDS)
