"""Checks the column indices of a CSR matrix."""
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

import numpy as np

cdef enum:
    BLOCK_VALUES = 1 << 20  # between two checks for signals
    MAX_STAMP = 255

ctypedef fused index_t:
    int32_t
    int64_t


cdef bint are_all_below(const index_t* columns, Py_ssize_t count, index_t n_columns) noexcept nogil:
    """A column is outside [0, n_columns) if and only if it or n_columns − 1 − it is negative."""
    cdef index_t bits = 0
    cdef Py_ssize_t i
    for i in range(count):
        bits |= columns[i] | (n_columns - 1 - columns[i])
    return bits >= 0


def find_invalid_column(const index_t[::1] columns, Py_ssize_t n_columns):
    """The position of the first column outside [0, n_columns), or −1."""
    cdef Py_ssize_t start, count, i
    cdef bint is_valid
    for start from 0 <= start < columns.shape[0] by BLOCK_VALUES:
        PyErr_CheckSignals()
        count = min(columns.shape[0] - start, <Py_ssize_t>BLOCK_VALUES)
        with nogil:
            is_valid = are_all_below(&columns[start], count, <index_t>n_columns)
        if not is_valid:
            for i in range(start, start + count):
                if not 0 <= columns[i] < n_columns:
                    return i
    return -1


cdef bint are_rows_ascending(const int64_t* offsets, Py_ssize_t n_rows, const index_t* columns) noexcept nogil:
    """Whether the columns fail to ascend only where a row starts."""
    cdef Py_ssize_t i, row
    cdef uint32_t n_descents = 0
    for i in range(offsets[0] + 1, offsets[n_rows]):
        n_descents += columns[i] <= columns[i - 1]
    for row in range(1, n_rows):
        i = offsets[row]
        if offsets[0] < i < offsets[row + 1]:
            n_descents -= columns[i] <= columns[i - 1]
    return n_descents == 0


cdef bint has_repeated_stamp(const int64_t* offsets, Py_ssize_t n_rows, const index_t* columns,
                             uint8_t* stamps) noexcept nogil:
    """Stamp each column with the number of its row, from 1 to at most MAX_STAMP. `stamps` must be zero."""
    cdef Py_ssize_t i, row
    cdef index_t column
    cdef uint8_t stamp
    for row in range(n_rows):
        stamp = row + 1
        for i in range(offsets[row], offsets[row + 1]):
            column = columns[i]
            if stamps[column] == stamp:
                return True
            stamps[column] = stamp
    return False


def has_duplicate_columns(const int64_t[::1] offsets, const index_t[::1] columns, Py_ssize_t n_columns):
    """Whether a row has a column twice. The offsets and the columns must be valid."""
    cdef Py_ssize_t i, first, count, n_rows = offsets.shape[0] - 1
    cdef uint8_t[::1] stamps = None
    for first from 0 <= first < n_rows by MAX_STAMP:
        count = min(n_rows - first, <Py_ssize_t>MAX_STAMP)
        if offsets[first] == offsets[first + count]:
            continue
        PyErr_CheckSignals()
        if stamps is None:
            if are_rows_ascending(&offsets[first], count, &columns[0]):
                continue
            stamps = np.zeros(n_columns, np.uint8)
        if has_repeated_stamp(&offsets[first], count, &columns[0], &stamps[0]):
            return True
        if n_columns < 32 * (offsets[first + count] - offsets[first]):
            memset(&stamps[0], 0, n_columns)
        else:
            for i in range(offsets[first], offsets[first + count]):
                stamps[columns[i]] = 0
    return False
