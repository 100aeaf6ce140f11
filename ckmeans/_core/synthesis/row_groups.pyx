# Partitions the rows of a CSR matrix into small groups of near rows: the leaves of a random projection tree.

import numpy as np
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport qsort
from ckmeans._core.search.splitmix cimport derive_seed

cdef enum:
    MAX_IMBALANCE = 16  # a side has at least this fraction of the rows, which bounds the depth


cdef struct ProjectedRow:
    double projection
    Py_ssize_t row


cdef int compare_projections(const void* first, const void* second) noexcept nogil:
    cdef const ProjectedRow* left = <const ProjectedRow*>first
    cdef const ProjectedRow* right = <const ProjectedRow*>second
    if left.projection != right.projection:
        return -1 if left.projection < right.projection else 1
    return (left.row > right.row) - (left.row < right.row)


def bisect_rows(const int64_t[::1] offsets, const int32_t[::1] columns, const double[::1] values, Py_ssize_t n_columns,
                starts, Py_ssize_t min_rows, uint64_t seed):
    """Split each range of rows between two `starts` while both sides can have `min_rows`.

    Return the row indices in the order of their groups, and the start of each group, followed by the number of rows.
    """
    entries = np.zeros(offsets.shape[0] - 1, [("projection", np.float64), ("row", np.intp)])
    entries["row"] = np.arange(len(entries))
    cdef ProjectedRow[::1] rows = entries
    cdef double[::1] direction = np.zeros(n_columns)
    cdef Py_ssize_t start, end, count, first, second, middle, margin, i
    cdef int64_t j
    cdef double projection, mean
    cdef list group_starts = [], pending = list(zip(starts, starts[1:]))
    while pending:
        start, end = pending.pop()
        count = end - start
        if count < 2 * min_rows:
            group_starts.append(start)
            continue
        PyErr_CheckSignals()
        seed = derive_seed(seed, 0)
        i = seed % <uint64_t>count
        first = rows[start + i].row
        second = rows[start + (i + 1 + <Py_ssize_t>(seed >> 33) % (count - 1)) % count].row
        for j in range(offsets[first], offsets[first + 1]):
            direction[columns[j]] += values[j]
        for j in range(offsets[second], offsets[second + 1]):
            direction[columns[j]] -= values[j]
        mean = 0
        for i in range(start, end):
            projection = 0
            for j in range(offsets[rows[i].row], offsets[rows[i].row + 1]):
                projection += direction[columns[j]] * values[j]
            rows[i].projection = projection
            mean += projection / count
        for i in (first, second):
            for j in range(offsets[i], offsets[i + 1]):
                direction[columns[j]] = 0

        # The mean lies between two separate sets of rows, where the median would cut the larger one.
        middle = start
        for i in range(start, end):
            if rows[i].projection < mean:
                rows[i], rows[middle] = rows[middle], rows[i]
                middle += 1
        margin = max(min_rows, count // MAX_IMBALANCE)
        if middle < start + margin:
            qsort(&rows[middle], end - middle, sizeof(ProjectedRow), compare_projections)
            middle = start + margin
        elif middle > end - margin:
            qsort(&rows[start], middle - start, sizeof(ProjectedRow), compare_projections)
            middle = end - margin
        pending += [(start, middle), (middle, end)]
    return entries["row"].copy(), np.array([*sorted(group_starts), len(entries)], np.intp)
