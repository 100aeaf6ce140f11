"""Linear passes over ascending values with positive weights."""
from libc.math cimport fabs, nextafter
from libc.stdint cimport int32_t

from math import fsum

import numpy as np


cdef inline double add_weight_term(double* terms, Py_ssize_t n_terms, double weight) noexcept nogil:
    """Add `weight` to the sum of `terms` without rounding, and return the remainder that needs another term.

    Each sum is rounded down, so that its error is a float64 and is not negative.
    """
    cdef double larger, smaller, total
    cdef Py_ssize_t i
    for i in range(n_terms):
        larger = max(terms[i], weight)
        smaller = min(terms[i], weight)
        total = larger + smaller
        if total - larger > smaller:
            total = nextafter(total, 0)
        terms[i] = total
        weight = smaller - (total - larger)
        if weight == 0:
            break
    return weight


def merge_sorted_values(const double[::1] first_values, const double[::1] first_weights,
                        const double[::1] second_values, const double[::1] second_weights):
    """Merge two ascending sequences, and return the values, their weight terms and the number of distinct values.

    Weights of None are all 1. A value is repeated only if its exact total weight needs several float64 terms.
    """
    cdef Py_ssize_t n_first = first_values.shape[0], n_second = second_values.shape[0]
    cdef Py_ssize_t i = 0, j = 0, count = 0, first_term = 0, n_distinct = 0
    cdef double value, weight
    value_array = np.empty(n_first + n_second)
    term_array = np.empty(n_first + n_second)
    cdef double[::1] values = value_array, terms = term_array
    with nogil:
        while i < n_first or j < n_second:
            if j == n_second or (i < n_first and first_values[i] <= second_values[j]):
                value = first_values[i]
                weight = 1 if first_weights is None else first_weights[i]
                i += 1
            else:
                value = second_values[j]
                weight = 1 if second_weights is None else second_weights[j]
                j += 1
            if count and value == values[first_term]:
                weight = add_weight_term(&terms[first_term], count - first_term, weight)
            else:
                first_term = count
                n_distinct += 1
            if weight:
                values[count] = value + 0.0  # converts −0 to +0
                terms[count] = weight
                count += 1
    if 2 * count < n_first + n_second:  # a view would keep the whole buffer alive
        return value_array[:count].copy(), term_array[:count].copy(), n_distinct
    return value_array[:count], term_array[:count], n_distinct


def round_weight_terms(const double[::1] values, const double[::1] weight_terms, Py_ssize_t n_distinct):
    """Return the distinct values of a result of `merge_sorted_values`, and their correctly rounded weights."""
    cdef Py_ssize_t i, term, start, end = 0
    result = np.empty((2, n_distinct))
    cdef double[:, ::1] out = result
    for i in range(n_distinct):
        start = end
        while end < values.shape[0] and values[end] == values[start]:
            end += 1
        out[0, i] = values[start]
        if end - start == 1:
            out[1, i] = weight_terms[start]
        elif end - start == 2:
            out[1, i] = weight_terms[start] + weight_terms[start + 1]
        else:
            out[1, i] = fsum([weight_terms[term] for term in range(start, end)])
    return result[0], result[1]


def summarize_intervals(const double[::1] values, const double[::1] weights, const int32_t[::1] boundaries, int p):
    """Return three rows: the weight, the center and the loss of the values between consecutive `boundaries`.

    Moments are taken about the median. It is within one standard deviation of the mean, so at most one bit cancels.
    """
    cdef Py_ssize_t interval, i, start, end, median
    cdef double total_weight, lower_weight, diff, diff_sum, power_sum
    result = np.empty((3, boundaries.shape[0] - 1))
    cdef double[:, ::1] out = result
    with nogil:
        for interval in range(boundaries.shape[0] - 1):
            start = boundaries[interval]
            end = boundaries[interval + 1]
            total_weight = 0
            for i in range(start, end):
                total_weight += weights[i]
            median = start
            lower_weight = weights[start]
            while 2 * lower_weight < total_weight:
                median += 1
                lower_weight += weights[median]
            diff_sum = 0
            power_sum = 0
            for i in range(start, end):
                diff = values[i] - values[median]
                diff_sum += weights[i] * diff
                power_sum += weights[i] * diff * diff if p == 2 else weights[i] * fabs(diff)
            out[0, interval] = total_weight
            if p == 2:
                diff = diff_sum / total_weight
                out[1, interval] = values[median] + diff
                out[2, interval] = max(power_sum - diff_sum * diff, 0)
            else:
                out[1, interval] = values[median]
                out[2, interval] = power_sum
    return result
