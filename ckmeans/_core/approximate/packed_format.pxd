# The format of a packed row, which is what the filters read.
#
# A packed row is 32-bit words: the normalized coordinates, then a level index for each categorical column. It
# represents a point x̂ close to the true one. With INT16, x̂ = QUANTIZATION_SCALE × the stored integers, and metadata
# follows. With the float encodings, the metadata is computed when the row is loaded (row_tiles.pxi).
#
# With missing values, an INT16 row has a ColumnList between its levels and its metadata.
#
# A score is a filter's approximation of distance^p between a packed row and a packed center.

from libc.math cimport sqrt
from libc.stdint cimport uint16_t
from ckmeans._core.approximate.normalization cimport MAX_NORM, Normalization
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.simd.lanes cimport set_inf_where_greater
from ckmeans._core.simd.simd cimport splat_f32, sqrt_f32, vec_f32


cdef enum encoding_t:
    FLOAT32_DIFF  # scores Σ |x − c|^p; the only encoding for p ≠ 2
    FLOAT32  # scores ‖x‖² + ‖c‖² − 2 x·c
    INT16  # likewise
    MASKED_DIFF  # selects the microkernel for FLOAT32_DIFF rows with missing values; no format has it

cdef enum:
    # The metadata words, as offsets from the end of the row.
    ERROR_BOUND = -1  # on the distance between x̂ and the true point; infinite if the row is out of range
    SQUARED_NORM = -2  # ‖x̂‖²
    QUANTIZATION_SCALE = -3
    METADATA_WORDS = 3

cdef enum:
    COLUMN_LIST_BLOCK = 4  # a column list is padded with the index n_numeric to a positive multiple of this
    MAX_LISTED_COLUMN = 0xFFFF

cdef enum PackingRole:
    PACK_ROW
    PACK_CENTER  # out of range, it keeps a finite error bound: lower bounds then refer to the clamped point
    PACK_CENTER_AS_ROW  # to be scored against other centers, without levels

cdef extern from *:
    const float UNIT_ROUNDOFF "0x1p-24f"  # the relative rounding error of float32


cdef struct PackedFormat:
    encoding_t encoding
    Normalization normalization
    double p
    Py_ssize_t n_numeric, numeric_width, n_categorical
    Py_ssize_t n_words  # of the coordinates
    Py_ssize_t row_words  # of the whole packed row
    float shared_scale  # the QUANTIZATION_SCALE of all INT16 points but the largest (integer_top2.pxi), or 0
    bint has_missing


cdef struct ColumnList:
    # One word, which is 0 for a complete row. The uint16 indices of up to half of the columns follow it.
    uint16_t count
    uint16_t is_observed  # whether those are the columns that have a value, or else those that have none


cdef inline bint has_column_lists(const PackedFormat* format) noexcept nogil:
    return format.has_missing and format.encoding == INT16


cdef inline Py_ssize_t get_column_list_offset(const PackedFormat* format) noexcept nogil:
    return format.n_words + format.n_categorical


cdef inline Py_ssize_t get_column_list_words(Py_ssize_t n_numeric) noexcept nogil:
    return 1 + round_up(max(n_numeric // 2, 1), COLUMN_LIST_BLOCK) // 2


cdef inline Py_ssize_t get_metadata_words(encoding_t encoding) noexcept nogil:
    """The number of metadata words of a loaded row."""
    if encoding == INT16:
        return METADATA_WORDS
    return -SQUARED_NORM if encoding == FLOAT32 else -ERROR_BOUND


cdef inline vec_f32 bound_rounding_error(const PackedFormat* format, vec_f32 norm) noexcept nogil:
    """Each coordinate was rounded once. 1.02 covers the rounding of `norm`: up to 10^6 squares, summed in halves."""
    return norm * splat_f32(1.02 * UNIT_ROUNDOFF * (sqrt(format.n_numeric) if format.p < 2 else 1))


cdef inline vec_f32 bound_float_row_error(const PackedFormat* format, vec_f32 squared_norm) noexcept nogil:
    """The ERROR_BOUND of a row in a float encoding."""
    cdef vec_f32 norm = sqrt_f32(squared_norm)
    return set_inf_where_greater(bound_rounding_error(format, norm), norm, MAX_NORM)
