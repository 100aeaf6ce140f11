# Sums of the rows of a matrix by group. Rows are added in order, so the result is the same on every processor.

import numpy as np
from libc.stdint cimport int32_t


def sum_rows_by_group(const double[:, ::1] matrix, const int32_t[::1] groups, Py_ssize_t n_groups):
    """`groups` has an index below `n_groups` for each row. The matrix must have a column."""
    result = np.zeros((n_groups, matrix.shape[1]))
    cdef double[:, ::1] sums = result
    cdef const double* row
    cdef double* total
    cdef Py_ssize_t i, j, n_columns = matrix.shape[1]
    with nogil:
        for i in range(matrix.shape[0]):
            row = &matrix[i, 0]
            total = &sums[groups[i], 0]
            for j in range(n_columns):
                total[j] += row[j]
    return result
