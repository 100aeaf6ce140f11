"""Coordinates of points in an orthonormal basis of their affine span. Every sum runs in column order."""
import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt


cdef inline double compute_dot(const double* first, const double* second, Py_ssize_t count) noexcept nogil:
    cdef double total = first[0] * second[0]
    cdef Py_ssize_t j
    for j in range(1, count):
        total += first[j] * second[j]
    return total


cdef Py_ssize_t find_longest_row(const double[:, ::1] rows, double* max_squared_norm) noexcept nogil:
    cdef Py_ssize_t i, longest = 0
    cdef double squared_norm
    max_squared_norm[0] = 0
    for i in range(rows.shape[0]):
        squared_norm = compute_dot(&rows[i, 0], &rows[i, 0], rows.shape[1])
        if squared_norm > max_squared_norm[0]:
            max_squared_norm[0] = squared_norm
            longest = i
    return longest


def project_on_span(points, double tolerance):
    """By pivoted Gram–Schmidt, with the last point as the origin. There is at least one coordinate.

    A squared residual of at most `tolerance` × the largest squared norm counts as 0.
    """
    cdef double[:, ::1] residuals = np.subtract(points, points[len(points) - 1], order="C")
    cdef Py_ssize_t i, j, n_points = residuals.shape[0], n_columns = residuals.shape[1], n_axes = 0
    result = np.zeros((n_points, min(n_points, n_columns)))
    cdef double[:, ::1] coordinates = result
    cdef double[::1] direction = np.empty(n_columns)
    cdef double squared_norm
    cdef Py_ssize_t pivot = find_longest_row(residuals, &squared_norm)
    cdef double min_squared_norm = tolerance * squared_norm
    while squared_norm > min_squared_norm and n_axes < coordinates.shape[1]:
        PyErr_CheckSignals()
        for j in range(n_columns):
            direction[j] = residuals[pivot, j] / sqrt(squared_norm)
        for i in range(n_points):
            coordinates[i, n_axes] = compute_dot(&residuals[i, 0], &direction[0], n_columns)
            for j in range(n_columns):
                residuals[i, j] -= coordinates[i, n_axes] * direction[j]
        n_axes += 1
        pivot = find_longest_row(residuals, &squared_norm)
    return result[:, :max(n_axes, 1)]
