# The encoded points of the search, and the distances between a tile of them and a few others.
#
# Unlike the scores of approximate/, these distances decide results, so they have the same bits on every instruction
# set: each lane is a different point, sums run in column order, and no multiply-add is fused.
#
# A point is (x − origin) × scale, zero-padded to a multiple of 8 columns. It is stored as float32, or as int16 followed
# by two metadata words.

from libc.math cimport sqrt
from libc.stdint cimport int16_t, int32_t
from ckmeans._core.platform.integers cimport ceil_div, get_tail_offset, round_up
from ckmeans._core.simd.reductions cimport reduce_max_f64, reduce_sum_i32
from ckmeans._core.simd.simd cimport (
    F32_LANES, F64_LANES, abs_f64, add_dot_i16, broadcast_word, cast_to_i32, convert_to_f32, load_f32, load_f64,
    load_i16_as_f64, load_i32, load_masked_f32, load_widened, max_f32, max_f64, splat_f32, splat_f64, splat_i32,
    store_f64, store_f64_as_i16, vec_f32, vec_f64, vec_i32, word_t,
)
from ckmeans._core.simd.sizes cimport TILE_ROWS, TILE_VECTORS
from ckmeans._core.simd.transpose cimport gather_transpose


cdef enum:
    POINT_SCALE = 0  # the metadata, as offsets from the end of the coordinates
    POINT_SQUARED_NORM = 1
    POINT_METADATA_WORDS = 2
    MIN_LONG_POINT_WORDS = 32  # from this length, compute_point_distances beats a tile for a few distances
    POINTS_PER_BLOCK = 4  # points whose distances to a tile stay in registers


cdef struct PointFormat:
    bint is_int16
    Py_ssize_t width  # columns, with padding
    Py_ssize_t n_words  # that hold a column, without padding
    Py_ssize_t padded_words, point_words  # of the coordinates, and of the whole point
    double max_integer  # so that no dot product overflows an int32


cdef inline PointFormat make_point_format(Py_ssize_t n_columns, bint is_int16) noexcept nogil:
    cdef Py_ssize_t width = round_up(n_columns, 8)
    if not is_int16:
        return PointFormat(False, width, n_columns, width, width, 0)
    return PointFormat(True, width, ceil_div(n_columns, 2), width // 2, width // 2 + POINT_METADATA_WORDS,
                       min(<int>(46000 / sqrt(n_columns)), 32000))


cdef inline bint is_long_point(const PointFormat* format) noexcept nogil:
    return format.is_int16 and format.n_words >= MIN_LONG_POINT_WORDS


cdef inline void encode_point(const PointFormat* format, const double* values, word_t* out) noexcept nogil:
    """It reads `width` values, and writes exactly `point_words`."""
    cdef Py_ssize_t j, width = format.width
    cdef vec_f64 magnitudes = splat_f64(0)
    cdef int16_t* integers = <int16_t*>out
    cdef int32_t squared_norm = 0
    if not format.is_int16:
        for j in range(width):
            out[j].f32 = values[j]
        return
    for j from 0 <= j < width by F64_LANES:
        magnitudes = max_f64(magnitudes, abs_f64(load_f64(values + j)))
    cdef float scale = max(reduce_max_f64(magnitudes) / format.max_integer, 2.0 ** -62)
    cdef double inverse_scale = 1 / <double>scale
    for j from 0 <= j < width by F64_LANES:
        store_f64_as_i16(integers + j, load_f64(values + j) * splat_f64(inverse_scale))
    for j in range(width):
        squared_norm += <int32_t>integers[j] * integers[j]
    out[format.padded_words + POINT_SCALE].f32 = scale
    out[format.padded_words + POINT_SQUARED_NORM].f32 = <double>squared_norm * scale * scale


cdef inline void add_point(const PointFormat* format, const word_t* point, double coefficient,
                           double* sums) noexcept nogil:
    """sums += coefficient × point."""
    cdef Py_ssize_t j, width = format.width
    cdef vec_f64 factor = splat_f64(coefficient)
    if format.is_int16:
        factor = factor * splat_f64(point[format.padded_words + POINT_SCALE].f32)
        for j from 0 <= j < width by F64_LANES:
            store_f64(sums + j, load_f64(sums + j) + factor * load_i16_as_f64(<const int16_t*>point + j))
    else:
        for j from 0 <= j < width by F64_LANES:
            store_f64(sums + j, load_f64(sums + j) + factor * load_widened(point + j))


cdef inline void decode_point(const PointFormat* format, const word_t* point, double* out) noexcept nogil:
    cdef Py_ssize_t j, width = format.width
    cdef vec_f64 scale
    if format.is_int16:
        scale = splat_f64(point[format.padded_words + POINT_SCALE].f32)
        for j from 0 <= j < width by F64_LANES:
            store_f64(out + j, scale * load_i16_as_f64(<const int16_t*>point + j))
    else:
        for j from 0 <= j < width by F64_LANES:
            store_f64(out + j, load_widened(point + j))


cdef inline void transpose_points(const PointFormat* format, const word_t* points, const int32_t* indices,
                                  word_t* tile) noexcept nogil:
    """Gather TILE_ROWS points. `points` and `tile` need up to three words of padding for each."""
    gather_transpose(points, format.point_words, indices, format.point_words if format.is_int16 else format.n_words,
                     tile)


cdef inline vec_f32 convert_dots_to_distances(vec_i32 dots, const word_t* tile_metadata,
                                              const word_t* point_metadata) noexcept nogil:
    cdef vec_f32 row_scales = load_f32(tile_metadata + POINT_SCALE * TILE_ROWS)
    cdef vec_f32 scales = (row_scales + row_scales) * splat_f32(point_metadata[POINT_SCALE].f32)
    cdef vec_f32 squared_norms = (load_f32(tile_metadata + POINT_SQUARED_NORM * TILE_ROWS)
                                  + splat_f32(point_metadata[POINT_SQUARED_NORM].f32))
    return max_f32(squared_norms - scales * convert_to_f32(dots), splat_f32(0))


cdef inline void compute_tile_distances(const PointFormat* format, bint is_int16, const word_t* tile,
                                        const word_t** points, int n_points, vec_f32* out) noexcept nogil:
    """out[point, row] = the squared distance, for up to POINTS_PER_BLOCK points. `is_int16` is a constant."""
    cdef const word_t* metadata = tile + format.padded_words * TILE_ROWS
    cdef vec_f32 totals[POINTS_PER_BLOCK][TILE_VECTORS]
    cdef vec_i32 dots[POINTS_PER_BLOCK][TILE_VECTORS]
    cdef vec_f32 row, point, diff
    cdef Py_ssize_t word
    cdef int c, v
    for c in range(n_points):
        for v in range(TILE_VECTORS):
            totals[c][v] = splat_f32(0)
            dots[c][v] = splat_i32(0)
    for word in range(format.n_words):
        for c in range(n_points):
            for v in range(TILE_VECTORS):
                row = load_f32(tile + word * TILE_ROWS + v * F32_LANES)
                point = broadcast_word(points[c] + word)
                if is_int16:
                    dots[c][v] = add_dot_i16(dots[c][v], cast_to_i32(row), cast_to_i32(point))
                else:
                    diff = row - point
                    totals[c][v] = totals[c][v] + diff * diff
    for c in range(n_points):
        for v in range(TILE_VECTORS):
            if is_int16:
                totals[c][v] = convert_dots_to_distances(dots[c][v], metadata + v * F32_LANES,
                                                         points[c] + format.padded_words)
            out[c * TILE_VECTORS + v] = totals[c][v]


cdef inline void compute_point_distances(const PointFormat* format, const word_t* point, const word_t** others,
                                         int n_others, float* out) noexcept nogil:
    """The squared distances from one int16 point to up to POINTS_PER_BLOCK others, which need a vector of padding.

    For long points this saves the transposition. Integer sums are exact, so their order does not matter.
    """
    cdef Py_ssize_t word, tail_offset = get_tail_offset(format.n_words, F32_LANES)
    cdef const word_t* metadata = point + format.padded_words
    cdef vec_i32 dots[POINTS_PER_BLOCK]
    cdef vec_i32 values = cast_to_i32(load_masked_f32(point + tail_offset, format.n_words - tail_offset))
    cdef float scale, squared_norms
    cdef int c
    for c in range(n_others):
        dots[c] = add_dot_i16(splat_i32(0), values, load_i32(others[c] + tail_offset))
    for word from 0 <= word < tail_offset by F32_LANES:
        values = load_i32(point + word)
        for c in range(n_others):
            dots[c] = add_dot_i16(dots[c], values, load_i32(others[c] + word))
    for c in range(n_others):
        scale = metadata[POINT_SCALE].f32 * (2 * others[c][format.padded_words + POINT_SCALE].f32)
        squared_norms = metadata[POINT_SQUARED_NORM].f32 + others[c][format.padded_words + POINT_SQUARED_NORM].f32
        out[c] = max(squared_norms - scale * <float>reduce_sum_i32(dots[c]), 0)
