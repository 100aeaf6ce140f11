# The reference distances from every sparse row to a block of centers, for `transform` and for seeding.

import numpy as np
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from ckmeans._core.platform.arena cimport allocate_array
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.rows.batch cimport Batch
from ckmeans._core.simd.simd cimport F64_LANES, all_le, load_f64, splat_f64, store_f64, vec_f64
from ckmeans._core.sparse.rank_bitmap cimport get_rank
from ckmeans._core.sparse.sparse_row cimport SparseRow, compute_squared_norm, get_sparse_row, is_row_within_limit
# Uses exact/centers.pxi: Centers
# Uses rows/batch_job.pxi: BatchJob
# Uses rows/reader.pxi: RowReader
# Uses sparse/centers.pxi: MAX_CANCELLATION, SparseCenters
# Uses sparse/reader.pxi: SparseRowReader


cdef extern from *:
    const double HUGE_NORM "0x1p1000"  # makes an unused lane farther than the centers

cdef enum:
    PANEL_CENTERS = 8
    PANEL_VECTORS = PANEL_CENTERS // F64_LANES


@cython.final
cdef class DistancePanel:
    """Up to PANEL_CENTERS consecutive centers, transposed, so that one stored value is multiplied by all of them."""
    cdef SparseCenters centers
    cdef double[:, ::1] coordinates  # [slot, center]
    cdef double squared_norms[PANEL_CENTERS]
    cdef Py_ssize_t first, count

    def __init__(self, SparseCenters centers):
        self.centers = centers
        self.coordinates = allocate_array(b"d", (centers.n_slots + 1, <int>PANEL_CENTERS), zeroed=True)

    cdef void load_centers(self, Py_ssize_t first) noexcept:
        cdef Py_ssize_t lane
        self.write_coordinates(0)
        self.first = first
        self.count = min(self.centers.k - first, <Py_ssize_t>PANEL_CENTERS)
        self.write_coordinates(1)
        for lane in range(PANEL_CENTERS):
            self.squared_norms[lane] = self.centers.squared_norms[first + lane] if lane < self.count else HUGE_NORM

    cdef void write_coordinates(self, double multiplier) noexcept:
        cdef SparseRow center
        cdef Py_ssize_t lane, i
        for lane in range(self.count):
            center = self.centers.get_center(self.first + lane)
            for i in range(center.count):
                self.coordinates[get_rank(self.centers.slots, center.columns[i]), lane] = multiplier * center.values[i]

    cdef inline void compute_row_distances(self, SparseRow row, double squared_norm, double* out) noexcept nogil:
        """SparseCenters.compute_row_distance in each lane. It writes PANEL_CENTERS values."""
        cdef vec_f64 norm_sums[PANEL_VECTORS]
        cdef vec_f64 dots[PANEL_VECTORS]
        cdef vec_f64 distances
        cdef const double* coordinates
        cdef const double* panel = &self.coordinates[0, 0]
        cdef bint is_accurate = True
        cdef Py_ssize_t i, v
        for v in range(PANEL_VECTORS):
            norm_sums[v] = splat_f64(squared_norm) + load_f64(&self.squared_norms[v * F64_LANES])
            dots[v] = splat_f64(0)
        for i in range(row.count):
            coordinates = panel + self.centers.find_slot(row.columns[i]) * PANEL_CENTERS
            for v in range(PANEL_VECTORS):
                dots[v] = dots[v] + ((splat_f64(row.values[i]) * load_f64(coordinates + v * F64_LANES) + norm_sums[v])
                                     - norm_sums[v])
        for v in range(PANEL_VECTORS):
            distances = norm_sums[v] - splat_f64(2) * dots[v]
            store_f64(out + v * F64_LANES, distances)
            is_accurate &= all_le(norm_sums[v], splat_f64(MAX_CANCELLATION) * distances)
        if not is_accurate:
            for i in range(self.count):
                out[i] = self.centers.resolve_cancellation(row, self.first + i, out[i],
                                                           squared_norm + self.squared_norms[i])


cdef class SparseDistanceJob(BatchJob):
    """Passes each row's distances to consume_distances, by ascending center. It takes a pass for each panel."""
    cdef SparseCenters centers
    cdef DistancePanel panel  # None if there are too few rows to amortize panels
    cdef double[::1] squared_norms  # of the rows; the first pass writes them
    cdef double limit
    cdef bint has_invalid_value

    cdef int run_passes(self, SparseRowReader rows, SparseCenters centers, double limit, ThreadPool pool) except -1:
        cdef Py_ssize_t first
        self.prepare(rows, pool)
        self.needs_staging = False
        self.centers = centers
        self.limit = limit
        self.squared_norms = np.empty(rows.n_rows)
        if rows.n_values * centers.k < 2 * centers.columns.shape[0] + centers.n_slots:
            self.chunk_size = 1
            return self.run(centers.k * rows.width / 2.0)
        self.panel = DistancePanel(centers)
        for first from 0 <= first < centers.k by PANEL_CENTERS:
            PyErr_CheckSignals()
            self.panel.load_centers(first)
            self.run(50)
            if self.has_invalid_value:
                break
        return 0

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        cdef double distances[PANEL_CENTERS]
        cdef SparseRow row
        cdef Py_ssize_t i, c, index
        for i in range(batch.count):
            row = get_sparse_row(batch, i)
            index = first_row + i
            if self.panel is None or self.panel.first == 0:
                if not is_row_within_limit(row, self.limit):
                    self.has_invalid_value = True
                    return
                self.squared_norms[index] = compute_squared_norm(row)
            if self.panel is None:
                for c in range(self.centers.k):
                    distances[0] = self.centers.compute_row_distance(row, self.squared_norms[index], c)
                    self.consume_distances(index, c, distances, 1)
            else:
                self.panel.compute_row_distances(row, self.squared_norms[index], distances)
                self.consume_distances(index, self.panel.first, distances, self.panel.count)

    cdef void consume_distances(self, Py_ssize_t row, Py_ssize_t first_center, const double* distances,
                                Py_ssize_t count) noexcept nogil:
        pass


@cython.final
cdef class SparseMatrixJob(SparseDistanceJob):
    cdef double[:, :] out
    cdef bint take_root

    cdef void consume_distances(self, Py_ssize_t row, Py_ssize_t first_center, const double* distances,
                                Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.out[row, first_center + i] = sqrt(distances[i]) if self.take_root else distances[i]


cdef object compute_sparse_distances(RowReader rows, Centers centers, bint take_root, double limit, ThreadPool pool,
                                     out):
    """compute_pairwise_distances for sparse rows."""
    cdef SparseMatrixJob job = SparseMatrixJob.__new__(SparseMatrixJob)
    job.take_root = take_root
    job.out = out
    job.run_passes(<SparseRowReader?>rows, <SparseCenters?>centers, limit, pool)
    return None if job.has_invalid_value else out
