# Long int16 points requantized to int8, whose dot products are about twice as fast. They only select candidates.
#
# Word i of an int8 point holds the int16 words i and i + n_words, and is followed by the same metadata. The limit is
# the same on every instruction set, and so are the distances.

from libc.stdint cimport int32_t
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.search.point_codec cimport (
    POINTS_PER_BLOCK, POINT_METADATA_WORDS, POINT_SCALE, POINT_SQUARED_NORM, PointFormat, convert_dots_to_distances,
)
from ckmeans._core.simd.simd cimport (
    F32_LANES, INT8_DOT_WORDS, add_dot_i16, add_dot_i8, convert_to_f32, load_f32, load_i32, mulhrs_i16, splat_f32,
    splat_i32, store_f32, store_i32, vec_f32, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS, TILE_VECTORS


cdef enum:
    INT8_POINT_LIMIT = 45  # the lowest INT8_LIMIT
    INT8_WORD_MULTIPLE = 4  # a multiple of every INT8_DOT_WORDS
    MAX_INT8_POINT_COLUMNS = 1 << 14  # keeps the multiplier of mulhrs_i16 below 2^13
    INT8_POINT_BIAS = POINT_METADATA_WORDS  # a third metadata word: −INT8_POINT_LIMIT × the sum of the values
    INT8_POINT_METADATA_WORDS = POINT_METADATA_WORDS + 1


cdef inline Py_ssize_t get_int8_point_words(const PointFormat* format) noexcept nogil:
    """Of the coordinates."""
    return round_up(ceil_div(format.n_words, 2), INT8_WORD_MULTIPLE)


cdef inline void requantize_tile(const PointFormat* format, const word_t* tile, bint is_unsigned,
                                 word_t* out) noexcept nogil:
    """Convert a transposed tile. If `is_unsigned`, INT8_POINT_LIMIT is added to each value."""
    cdef Py_ssize_t word, source_word, n_words = get_int8_point_words(format)
    cdef int32_t multiplier = <int32_t>(32768.0 * INT8_POINT_LIMIT / format.max_integer)
    cdef int32_t bias = INT8_POINT_LIMIT * 0x10001 if is_unsigned else 0
    cdef word_t* metadata = out + n_words * TILE_ROWS
    cdef vec_i32 values, packed, total, squared_norm
    cdef vec_f32 scale
    cdef int v, half
    for v from 0 <= v < TILE_ROWS by F32_LANES:
        total = squared_norm = splat_i32(0)
        for word in range(n_words):
            packed = splat_i32(0)
            for half in range(2):
                source_word = word + half * n_words
                values = splat_i32(0)
                if source_word < format.n_words:
                    values = mulhrs_i16(load_i32(tile + source_word * TILE_ROWS + v), splat_i32(multiplier * 0x10001))
                total = add_dot_i16(total, values, splat_i32(0x10001))
                squared_norm = add_dot_i16(squared_norm, values, values)
                packed = packed | ((values & 0x00FF00FF) + bias & 0x00FF00FF) << 8 * half
            store_i32(out + word * TILE_ROWS + v, packed)
        scale = load_f32(tile + (format.padded_words + POINT_SCALE) * TILE_ROWS + v) * splat_f32(32768.0 / multiplier)
        store_f32(metadata + POINT_SCALE * TILE_ROWS + v, scale)
        store_f32(metadata + POINT_SQUARED_NORM * TILE_ROWS + v, convert_to_f32(squared_norm) * scale * scale)
        store_i32(metadata + INT8_POINT_BIAS * TILE_ROWS + v, total * -<int32_t>INT8_POINT_LIMIT)


cdef inline void compute_int8_tile_distances(Py_ssize_t n_words, const word_t* tile, const word_t** points,
                                             vec_f32* out) noexcept nogil:
    """out[point, row] for a signed tile and POINTS_PER_BLOCK unsigned points."""
    cdef const word_t* metadata = tile + n_words * TILE_ROWS
    cdef vec_i32 dots[POINTS_PER_BLOCK][TILE_VECTORS]
    cdef Py_ssize_t word
    cdef int c, v
    for c in range(POINTS_PER_BLOCK):
        for v in range(TILE_VECTORS):
            dots[c][v] = load_i32(metadata + INT8_POINT_BIAS * TILE_ROWS + v * F32_LANES)
    for word from 0 <= word < n_words by INT8_DOT_WORDS:
        for c in range(POINTS_PER_BLOCK):
            for v in range(TILE_VECTORS):
                dots[c][v] = add_dot_i8(dots[c][v], points[c] + word, tile + word * TILE_ROWS + v * F32_LANES,
                                        TILE_ROWS)
    for c in range(POINTS_PER_BLOCK):
        for v in range(TILE_VECTORS):
            out[c * TILE_VECTORS + v] = convert_dots_to_distances(dots[c][v], metadata + v * F32_LANES,
                                                                  points[c] + n_words)
