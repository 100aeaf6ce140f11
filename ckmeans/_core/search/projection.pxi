# Projects rows on a few orthonormal axes, for data that lies close to a subspace of low dimension.

cimport cython
from ckmeans._core.simd.simd cimport F64_LANES, load_f64, splat_f64, store_f64, vec_f64


cdef enum:
    AXIS_BLOCK = 16  # axes whose sums stay in registers
    AXIS_VECTORS = AXIS_BLOCK // F64_LANES


@cython.final
cdef class Projection:
    """`axes` has a column for each axis, and their count is a multiple of 16."""
    cdef const double[:, ::1] axes

    def __init__(self, const double[:, ::1] axes):
        self.axes = axes

    cdef inline void project_row(self, const double* values, double* out) noexcept nogil:
        """Each lane is an axis, so the sums run in column order on every instruction set."""
        cdef vec_f64 sums[AXIS_VECTORS]
        cdef Py_ssize_t first, j, n_columns = self.axes.shape[0], n_axes = self.axes.shape[1]
        cdef const double* axes = &self.axes[0, 0]
        cdef int v
        for first from 0 <= first < n_axes by AXIS_BLOCK:
            for v in range(AXIS_VECTORS):
                sums[v] = splat_f64(0)
            for j in range(n_columns):
                for v in range(AXIS_VECTORS):
                    sums[v] = sums[v] + splat_f64(values[j]) * load_f64(axes + j * n_axes + first + v * F64_LANES)
            for v in range(AXIS_VECTORS):
                store_f64(out + first + v * F64_LANES, sums[v])
