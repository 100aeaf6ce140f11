# Replaces each group of rows of a CSR matrix with as many random rows of equal weight, one column at a time.
#
# The new values of a column have the weighted mean of its stored values. Their number and their variance are unbiased.

import numpy as np
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memmove
from ckmeans._core.search.splitmix cimport derive_seed, draw_uniform

cdef enum:
    MAX_GROUP_ROWS = 16
    DROPPED_BITS = 50  # of a float64 that is the only value of its column in a group; 3 significant bits remain


cdef struct ColumnValues:
    # The stored values of one column in one group, and the fractions of the group's weight that their rows have.
    double values[MAX_GROUP_ROWS]
    double fractions[MAX_GROUP_ROWS]
    double total_fraction
    Py_ssize_t count


cdef inline double round_significand(double value) noexcept nogil:
    """Rounding again changes nothing, and neither does rounding an integer up to 8."""
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(double))
    bits = (bits + (<uint64_t>1 << DROPPED_BITS - 1)) >> DROPPED_BITS << DROPPED_BITS
    memcpy(&value, &bits, sizeof(double))
    return value


cdef inline void draw_values(const ColumnValues* column, Py_ssize_t count, uint64_t seed, double* out) noexcept nogil:
    cdef double shift = 0, unit = 0, variance = 0, noise_mean = 0, noise_variance = 0, deviation, mean, scale
    cdef Py_ssize_t i
    if column.count == 1:
        for i in range(count):
            out[i] = round_significand(column.values[0])
        return
    for i in range(column.count):  # relative to the first value, so that a constant stays exact
        deviation = column.values[i] - column.values[0]
        shift += column.fractions[i] * deviation
        unit = max(unit, fabs(deviation))
    mean = column.values[0] + shift / column.total_fraction
    if unit == 0 or count < 2:
        for i in range(count):
            out[i] = mean
        return
    for i in range(column.count):
        deviation = (column.values[i] - mean) / unit
        variance += column.fractions[i] * deviation * deviation
    # The mean and the exact variance of two values would give both.
    variance *= (0.25 + 1.5 * draw_uniform(seed, MAX_GROUP_ROWS)) / column.total_fraction
    for i in range(count):
        out[i] = draw_uniform(seed, i)
        noise_mean += out[i]
    noise_mean /= count
    for i in range(count):
        out[i] -= noise_mean
        noise_variance += out[i] * out[i]
    scale = unit * sqrt(variance * count / noise_variance) if noise_variance else 0
    for i in range(count):
        out[i] = mean + scale * out[i]


def synthesize_values(const int64_t[::1] offsets, const int32_t[::1] columns, const double[::1] values,
                      const double[::1] fractions, const Py_ssize_t[::1] members, const Py_ssize_t[::1] starts,
                      uint64_t seed):
    """Return the offsets, columns and values of a new row for each of `members`. The columns of a row must ascend.

    Group g is ``members[starts[g] : starts[g + 1]]``. `fractions` has each member's fraction of its group's weight.
    """
    cdef Py_ssize_t group, start, n_rows, i, row, count, n_filled, n_values, capacity = 0, max_values = 0
    for group in range(starts.shape[0] - 1):
        n_rows = starts[group + 1] - starts[group]
        if n_rows > MAX_GROUP_ROWS:
            raise ValueError(f"a group must have at most {MAX_GROUP_ROWS} rows, got {n_rows}")
        n_values = 0
        for i in range(starts[group], starts[group + 1]):
            count = offsets[members[i] + 1] - offsets[members[i]]
            n_values += count
            capacity += count + <Py_ssize_t>(count * fractions[i] * n_rows) + 1
        max_values = max(max_values, n_values)
    capacity += MAX_GROUP_ROWS * max_values + 1  # the rows of a group are written apart, and then moved together
    arrays = np.zeros(members.shape[0] + 1, np.int64), np.empty(capacity, np.int32), np.empty(capacity)
    cdef int64_t[::1] new_offsets = arrays[0]
    cdef int32_t[::1] new_columns = arrays[1]
    cdef double[::1] new_values = arrays[2]

    cdef int64_t positions[MAX_GROUP_ROWS]
    cdef int64_t ends[MAX_GROUP_ROWS]
    cdef int64_t new_positions[MAX_GROUP_ROWS]
    cdef int32_t next_columns[MAX_GROUP_ROWS]
    cdef double drawn[MAX_GROUP_ROWS]
    cdef ColumnValues stored
    cdef int32_t column
    cdef int64_t first_position
    for group in range(starts.shape[0] - 1):
        PyErr_CheckSignals()
        start = starts[group]
        n_rows = starts[group + 1] - start
        n_values = n_filled = 0
        for i in range(n_rows):
            positions[i] = offsets[members[start + i]]
            ends[i] = offsets[members[start + i] + 1]
            next_columns[i] = columns[positions[i]] if positions[i] < ends[i] else INT32_MAX
            n_values += ends[i] - positions[i]
        for i in range(n_rows):
            new_positions[i] = new_offsets[start] + i * n_values
        while True:
            column = INT32_MAX
            for i in range(n_rows):
                column = min(column, next_columns[i])
            if column == INT32_MAX:
                break
            stored.count = 0
            stored.total_fraction = 0
            for i in range(n_rows):
                if next_columns[i] == column:
                    stored.values[stored.count] = values[positions[i]]
                    stored.fractions[stored.count] = fractions[start + i]
                    stored.total_fraction += fractions[start + i]
                    stored.count += 1
                    positions[i] += 1
                    next_columns[i] = columns[positions[i]] if positions[i] < ends[i] else INT32_MAX
            seed = derive_seed(seed, MAX_GROUP_ROWS + 1)
            count = <Py_ssize_t>(stored.total_fraction * n_rows + <int64_t>(seed >> 32) * 2.0 ** -32)
            count = n_rows if stored.count == n_rows else min(count, n_rows)
            draw_values(&stored, count, seed, drawn)
            # Each row gets a value first, since an empty one may have no distance.
            row = n_filled if n_filled < n_rows else <Py_ssize_t>((seed & 0xFFFF) * n_rows >> 16)
            n_filled += count
            for i in range(count):
                new_columns[new_positions[row]] = column
                new_values[new_positions[row]] = drawn[i]
                new_positions[row] += 1
                row = row + 1 if row + 1 < n_rows else 0
        for i in range(n_rows):
            first_position = new_offsets[start] + i * n_values
            count = new_positions[i] - first_position
            memmove(&new_columns[new_offsets[start + i]], &new_columns[first_position], count * sizeof(int32_t))
            memmove(&new_values[new_offsets[start + i]], &new_values[first_position], count * sizeof(double))
            new_offsets[start + i + 1] = new_offsets[start + i] + count
    n_values = new_offsets[members.shape[0]]
    return arrays[0], arrays[1][:n_values], arrays[2][:n_values]
