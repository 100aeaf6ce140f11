# The squared norm of an INT16 center over the columns that a row has. With missing values it replaces ‖ĉ‖² in a score.
#
# A missing coordinate is packed as 0, so the dot product needs no change. The norm is a sum of the center's integer
# squares, which is exact, times its squared scale: three roundings in all. The sum takes one vector addition for each
# column in the row's list (packed_format.pxd).

from libc.stdint cimport int16_t, int32_t, uint16_t
from libc.string cimport memcpy
from ckmeans._core.approximate.packed_format cimport COLUMN_LIST_BLOCK, ColumnList, PackedFormat, QUANTIZATION_SCALE
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.simd.simd cimport F32_LANES, load_i32, splat_i32, store_i32, vec_i32, word_t
from ckmeans._core.simd.sizes cimport CACHE_LINE_WORDS


cdef enum:
    MAX_SUMMED_VECTORS = 8  # of centers, whose sums stay in registers


cdef struct SquareTable:
    word_t* squares  # [column × stride + packed index], or NULL; a last row of zeros serves the padding of a list
    word_t* totals  # over all columns
    word_t* squared_scales
    Py_ssize_t stride


cdef SquareTable allocate_square_table(const PackedFormat* format, Py_ssize_t k, Arena arena) except *:
    """The stride is an odd number of cache lines, so that the rows fall in different cache sets."""
    cdef Py_ssize_t stride = (ceil_div(k, CACHE_LINE_WORDS) | 1) * CACHE_LINE_WORDS
    cdef word_t* squares = <word_t*>arena.allocate((format.n_numeric + 3) * stride + MAX_SUMMED_VECTORS * F32_LANES,
                                                   sizeof(word_t), zeroed=True)
    cdef word_t* totals = squares + (format.n_numeric + 1) * stride
    return SquareTable(squares, totals, totals + stride, stride)


cdef void fill_square_table(SquareTable table, const PackedFormat* format, const word_t* packed, Py_ssize_t first,
                            Py_ssize_t count) noexcept nogil:
    """For `count` packed centers, from the packed index `first`."""
    cdef Py_ssize_t i, j, row_words = format.row_words
    cdef int32_t value
    cdef float scale
    cdef vec_i32 totals = splat_i32(0)
    for i in range(count):
        scale = packed[(i + 1) * row_words + QUANTIZATION_SCALE].f32
        table.squared_scales[first + i].f32 = scale * scale
    for j in range(format.n_numeric):
        for i in range(count):
            value = (<const int16_t*>(packed + i * row_words))[j]
            table.squares[j * table.stride + first + i].i32 = value * value
    for j in range(format.n_numeric):
        totals = totals + load_i32(table.squares + j * table.stride + first)
    store_i32(table.totals + first, totals)


cdef inline void sum_observed_squares(SquareTable table, const word_t* list_start, Py_ssize_t first, int n_vectors,
                                      vec_i32* out) noexcept nogil:
    """For one row's ColumnList, and a constant number of vectors of centers from the packed index `first`."""
    cdef ColumnList column_list
    cdef const uint16_t* columns = <const uint16_t*>(list_start + 1)
    cdef const word_t* squares
    cdef vec_i32 sums[MAX_SUMMED_VECTORS]
    cdef int i, v
    memcpy(&column_list, list_start, sizeof(ColumnList))
    cdef const uint16_t* end = columns + column_list.count
    for v in range(n_vectors):
        sums[v] = splat_i32(0)
    while True:  # an empty list has one block too, so that short lists cause no mispredicted branch
        for i in range(COLUMN_LIST_BLOCK):
            squares = table.squares + first + columns[i] * table.stride
            for v in range(n_vectors):
                sums[v] = sums[v] + load_i32(squares + v * F32_LANES)
        columns += COLUMN_LIST_BLOCK
        if columns >= end:
            break
    if column_list.is_observed:
        for v in range(n_vectors):
            out[v] = sums[v]
    else:
        for v in range(n_vectors):
            out[v] = load_i32(table.totals + first + v * F32_LANES) - sums[v]
