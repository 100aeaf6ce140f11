# The base class of the row sources.
#
# A staged row is float64: the numeric columns, zeros up to a multiple of 8, and then one level index for each
# categorical column. Level indices run through the levels of all columns.
#
# If `has_missing` is set, a numeric value may be NaN, which stands for a missing value. Distances and sums then use the
# observed values. A row with no observed column is at distance 0 from every center, and gets an arbitrary label.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch, IndexedRows, make_batch
from ckmeans._core.simd.lanes cimport load_partial, replace_nan
from ckmeans._core.simd.reductions cimport reduce_max_f64
from ckmeans._core.simd.simd cimport (
    F64_LANES, abs_f64, all_le, cast_to_f64, cast_to_u64, load_f64, max_f64, min_f64, splat_f64, store_f64, vec_f64,
    vec_u64,
)


cdef inline bint is_all_missing(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        if not isnan(values[j]):
            return False
    return True


cdef void canonicalize_nan(double* values, Py_ssize_t count) noexcept nogil:
    """Give every NaN the same bits, so that equal rows have equal bytes. `values` is accessed in whole vectors."""
    cdef Py_ssize_t j
    for j from 0 <= j < count by F64_LANES:
        store_f64(values + j, replace_nan(load_f64(values + j), splat_f64(NAN)))


cdef class RowReader:
    """Weighted rows, read a batch at a time. A subclass implements stage_rows and read_batch."""
    cdef readonly Py_ssize_t n_rows, n_numeric, n_categorical, n_levels
    cdef Py_ssize_t numeric_width, width  # of a staged row, padding included
    cdef Py_ssize_t batch_size  # in rows
    cdef readonly bint has_missing
    cdef readonly bint is_sparse  # if so, a batch is a list of SparseRow, and no row can be staged
    cdef bint is_weighted
    cdef const double[::1] weights

    cdef void stage_rows(self, Py_ssize_t base, const int32_t* indices, Py_ssize_t count, double* out) noexcept nogil:
        """Stage the rows base + indices[i], 1 to `batch_size` of them. The padding of `out` must be zero already."""

    cdef void prefetch_rows(self, Py_ssize_t base, int32_t* indices, Py_ssize_t count) noexcept nogil:
        """Prepare ascending `indices` for read_batch: fill MAX_PREFETCH_ROWS spare entries, and prefetch a few rows."""

    cdef Batch read_batch(self, Py_ssize_t base, const int32_t* indices, Py_ssize_t count,
                          double* staging) noexcept nogil:
        """The first `batch_size` of the ascending rows base + indices[i], in the source's own form.

        It may use `staging`. Centers.compute_distances and ClusterSums.add_rows accept every form.
        """

    cdef int set_weights(self, const double[::1] weights) except -1:
        self.weights = weights
        self.is_weighted = weights is not None and self.n_rows > 0
        return 0

    cdef PerThreadBuffer allocate_staging(self, Arena arena, ThreadPool pool) except *:
        """A staging buffer for one batch on each thread."""
        return arena.allocate_per_thread(pool.size, self.batch_size * self.width, sizeof(double), zeroed=True)

    @cython.final
    cdef inline Batch make_staged_batch(self, const double* staged, const int32_t* positions,
                                        Py_ssize_t count) noexcept nogil:
        return make_batch(IndexedRows(staged, self.width, positions), count, self.n_numeric)

    cdef bint all_within_limit(self, const double* staged, Py_ssize_t count, double limit) noexcept nogil:
        """Whether every observed value of `count` staged rows is finite and at most `limit` in magnitude."""
        cdef vec_f64 values, max_magnitude = splat_f64(0)
        cdef vec_u64 nan_bits = cast_to_u64(splat_f64(0))
        cdef Py_ssize_t i, j
        for i in range(count):
            for j from 0 <= j < self.numeric_width by F64_LANES:
                values = load_f64(staged + i * self.width + j)
                max_magnitude = max_f64(abs_f64(values), max_magnitude)  # ignores NaN
                nan_bits = nan_bits | cast_to_u64(values - values)
        if self.has_missing:
            return reduce_max_f64(max_magnitude) < INFINITY and all_le(max_magnitude, splat_f64(limit))
        return all_le(max_magnitude, splat_f64(limit)) and all_le(cast_to_f64(nan_bits), splat_f64(0))

    @cython.final
    cdef inline bint has_positive_weight(self, Py_ssize_t row) noexcept nogil:
        return not self.is_weighted or self.weights[row] > 0

    @cython.final
    cdef bint has_binary_weights(self) noexcept nogil:
        """Whether every weight is 0 or 1, as when the weights only exclude blank rows."""
        cdef Py_ssize_t i
        cdef vec_f64 weights
        if self.is_weighted:
            for i from 0 <= i < self.n_rows by F64_LANES:
                weights = load_partial(&self.weights[i], self.n_rows - i)
                if not all_le(min_f64(weights, abs_f64(weights - splat_f64(1))), splat_f64(0)):
                    return False
        return True

    @cython.final
    cdef inline const double* get_weights(self, Py_ssize_t first_row) noexcept nogil:
        """The weights from `first_row` onwards, or NULL if the rows are unweighted."""
        return &self.weights[first_row] if self.is_weighted else NULL

    def gather_rows(self, const int32_t[::1] indices):
        """A float64 matrix of the given rows: the numeric columns, then the level indices."""
        return self.copy_rows(&indices[0] if indices.shape[0] else NULL, indices.shape[0])

    cdef object copy_rows(self, const int32_t* indices, Py_ssize_t n_rows):
        cdef Py_ssize_t first, i, count, n_numeric = self.n_numeric
        cdef Arena arena = Arena()
        cdef double* staged = <double*>arena.allocate(min(self.batch_size, n_rows) * self.width, sizeof(double),
                                                      zeroed=True)
        result = np.empty((n_rows, n_numeric + self.n_categorical))
        cdef double[:, ::1] out = result
        for first from 0 <= first < n_rows by self.batch_size:
            count = min(self.batch_size, n_rows - first)
            PyErr_CheckSignals()
            self.stage_rows(0, indices + first, count, staged)
            if self.has_missing:
                canonicalize_nan(staged, count * self.width)
            for i in range(count):
                memcpy(&out[first + i, 0], staged + i * self.width, n_numeric * sizeof(double))
                memcpy(&out[first + i, 0] + n_numeric, staged + i * self.width + self.numeric_width,
                       self.n_categorical * sizeof(double))
        return result
