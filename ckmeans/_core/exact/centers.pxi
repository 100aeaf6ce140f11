# Centers in the padded float64 layout of the reference distance.

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy
from ckmeans._core.platform.arena cimport allocate_array
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.rows.batch cimport Batch, IndexedRows, get_row
# Uses exact/reference_distance.pxi: N_PARTIAL_SUMS, compute_distance, compute_observed_distances,
#     compute_paired_distances
# Uses rows/reader.pxi: RowReader


cdef class Centers:
    """k points, and the exponent p of the Minkowski distance to them.

    With categorical columns a point has further coordinates after the `n_numeric` ones, and level_table[level, center]
    is their contribution to the distance of a row with that level. A row's reference distance is that of its numeric
    columns, plus its table entries in column order.
    """
    cdef readonly object points, level_table
    cdef readonly Py_ssize_t k, n_numeric
    cdef readonly double p
    cdef Py_ssize_t numeric_width, width  # of a row of `values`, padding included
    cdef const double[:, ::1] values  # the numeric and the further coordinates, each zero-padded to a multiple of 8
    cdef const double[:, ::1] level_distances  # a view of level_table

    def __init__(self, points, Py_ssize_t n_numeric, double p, level_table=None):
        self.points = points
        self.n_numeric = n_numeric
        self.p = p
        self.level_table = level_table
        self.level_distances = level_table
        self.values = points
        self.k = self.values.shape[0]
        self.numeric_width = round_up(n_numeric, N_PARTIAL_SUMS)
        self.width = self.numeric_width + round_up(self.values.shape[1] - n_numeric, N_PARTIAL_SUMS)
        if self.width != self.values.shape[1]:
            self.pad_values()

    def __reduce__(self):
        return Centers, (self.points, self.n_numeric, self.p, self.level_table)

    cdef int pad_values(self) except -1:
        cdef double[:, ::1] padded = allocate_array(b"d", (self.k, self.width), zeroed=True)
        cdef Py_ssize_t c, n_further = self.values.shape[1] - self.n_numeric
        for c in range(self.k):
            memcpy(&padded[c, 0], &self.values[c, 0], self.n_numeric * sizeof(double))
            if n_further:
                memcpy(&padded[c, self.numeric_width], &self.values[c, self.n_numeric], n_further * sizeof(double))
        self.values = padded
        return 0

    @cython.final
    cdef inline IndexedRows select(self, const int32_t* center_indices) noexcept nogil:
        return IndexedRows(&self.values[0, 0], self.width, center_indices)

    cdef void compute_distances(self, RowReader rows, Batch batch, const int32_t* center_indices,
                                double* out) noexcept nogil:
        """out[i] = the reference distance from row i to center center_indices[i]. `out` is written in whole vectors."""
        cdef Py_ssize_t i, j
        cdef const double* levels
        if rows.has_missing:
            compute_observed_distances(batch, self.select(center_indices), self.p, out)
        else:
            compute_paired_distances(batch, self.select(center_indices), self.p, out)
        if self.level_table is not None:
            for i in range(batch.count):
                levels = <const double*>get_row(batch, i, False).values + self.numeric_width
                for j in range(rows.n_categorical):
                    out[i] += self.level_distances[<Py_ssize_t>levels[j], center_indices[i]]

    @cython.final
    cdef inline bint has_same_center(self, Py_ssize_t index, Centers other, Py_ssize_t other_index) noexcept nogil:
        """Bitwise equality of one center of each set."""
        return memcmp(&self.values[index, 0], &other.values[other_index, 0], self.width * sizeof(double)) == 0

    def equals(self, Centers other):
        """Bitwise equality of all centers."""
        return memcmp(&self.values[0, 0], &other.values[0, 0], self.k * self.width * sizeof(double)) == 0

    def compute_squared_shifts(self, Centers old):
        """Each center's squared Euclidean distance from its counterpart in `old`."""
        cdef Py_ssize_t c
        return [compute_distance(&self.values[c, 0], &old.values[c, 0], self.width, 2) for c in range(self.k)]
