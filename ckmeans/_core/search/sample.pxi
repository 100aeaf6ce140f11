# The weighted rows that the search works on: encoded once if memory allows, and otherwise whenever they are read.

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.search.point_codec cimport PointFormat, encode_point, make_point_format, transpose_points
from ckmeans._core.simd.simd cimport F32_LANES, F64_LANES, load_f64, splat_f64, store_f64, vec_f64, word_t
from ckmeans._core.simd.sizes cimport MAX_BATCH, TILE_ROWS
# Uses exact/reference_distance.pxi: compute_distance
# Uses rows/dense.pxi: DenseRowReader
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses rows/strided_read.pxi: prefetch_row
# Uses search/projection.pxi: Projection
# Uses update/weighted_median.pxi: POLL_INTERVAL


cdef enum:
    ENCODING_TASK_ROWS = 256
    MAX_PREFETCHED_POINT_BYTES = 256  # of one point; the hardware prefetcher fetches the rest


def get_sample_row_bytes(Py_ssize_t n_columns, bint is_int16):
    return make_point_format(n_columns, is_int16).point_words * sizeof(word_t)


cdef struct PointList:
    # Point i is at start + indices[i] × point_words. The last index is repeated up to TILE_ROWS.
    const word_t* start
    int32_t indices[TILE_ROWS]
    Py_ssize_t count


cdef class SearchSample(Job):
    """Sample row i is row indices[i] of `rows`, which has only numeric columns, as the point (x − origin) × scale.

    With a `projection`, the point is then projected, and `residual_loss` is the loss that this discards.
    """
    cdef PointFormat format
    cdef DenseRowReader rows
    cdef const int32_t[::1] indices
    cdef const double[::1] weights
    cdef readonly Py_ssize_t n_rows, n_coordinates
    cdef readonly double residual_loss
    cdef double* origin
    cdef double* zeros  # one row
    cdef double scale
    cdef Projection projection
    cdef double* task_residuals
    cdef word_t* cache  # or NULL
    cdef Arena arena
    cdef PerThreadBuffer staging, projected, point_buffers, tiles

    def __init__(self, DenseRowReader rows, const int32_t[::1] indices, const double[::1] weights,
                 const double[::1] origin, double scale, bint is_int16, bint use_cache, ThreadPool pool,
                 Projection projection=None):
        cdef Py_ssize_t task, n_tasks = ceil_div(indices.shape[0], ENCODING_TASK_ROWS)
        self.n_coordinates = rows.n_numeric if projection is None else projection.axes.shape[1]
        self.format = make_point_format(self.n_coordinates, is_int16)
        self.rows = rows
        self.indices = indices
        self.weights = weights
        self.n_rows = indices.shape[0]
        self.scale = scale
        self.projection = projection
        self.arena = Arena()
        self.origin = <double*>self.arena.allocate(2 * rows.width, sizeof(double), zeroed=True)
        self.zeros = self.origin + rows.width
        memcpy(self.origin, &origin[0], rows.n_numeric * sizeof(double))
        self.task_residuals = <double*>self.arena.allocate(n_tasks, sizeof(double), zeroed=True)
        self.staging = rows.allocate_staging(self.arena, pool)
        cdef Py_ssize_t tile_words = TILE_ROWS * round_up(self.format.point_words, 4)
        self.tiles = self.arena.allocate_per_thread(pool.size, tile_words, sizeof(word_t))
        if projection is not None:
            self.projected = self.arena.allocate_per_thread(pool.size, self.format.width, sizeof(double))
        if use_cache:
            self.cache = <word_t*>self.arena.allocate(self.n_rows * self.format.point_words + F32_LANES,
                                                      sizeof(word_t))
        else:
            self.point_buffers = self.arena.allocate_per_thread(pool.size, tile_words, sizeof(word_t))
        if use_cache or projection is not None:
            pool.run(self, n_tasks, 2.0 * self.n_rows * rows.width)
        for task in range(n_tasks):
            self.residual_loss += self.task_residuals[task]

    @property
    def is_int16(self):
        return self.format.is_int16

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        """Encode a part of the rows, for the cache and the residuals."""
        cdef Py_ssize_t first, i, count, start = task * ENCODING_TASK_ROWS
        cdef Py_ssize_t end = min(start + ENCODING_TASK_ROWS, self.n_rows)
        cdef double residuals[TILE_ROWS]
        cdef word_t* out = self.cache + start * self.format.point_words
        if self.projection is None:
            self.encode_rows(&self.indices[start], end - start, out, NULL, thread)
            return
        for first from start <= first < end by TILE_ROWS:
            count = min(end - first, <Py_ssize_t>TILE_ROWS)
            if self.cache:
                out = self.cache + first * self.format.point_words
            else:
                out = <word_t*>get_thread_buffer(self.point_buffers, thread)
            self.encode_rows(&self.indices[first], count, out, residuals, thread)
            for i in range(count):
                self.task_residuals[task] += self.weights[first + i] * residuals[i]

    cdef void encode_rows(self, const int32_t* row_indices, Py_ssize_t count, word_t* out, double* residuals,
                          int thread) noexcept nogil:
        """Unless `residuals` is NULL, it receives each row's squared distance from its projection."""
        cdef PointFormat format = self.format
        cdef double* staging = <double*>get_thread_buffer(self.staging, thread)
        cdef Py_ssize_t first, i, n_staged, width = self.rows.width
        cdef double* values
        cdef double* point
        for first from 0 <= first < count by self.rows.batch_size:
            n_staged = min(count - first, self.rows.batch_size)
            self.rows.stage_rows(0, row_indices + first, n_staged, staging)
            for i in range(n_staged):
                values = staging + i * width
                point = self.convert_row(values, thread)
                if residuals:
                    residuals[first + i] = fabs(compute_distance(values, self.zeros, width, 2)
                                                - compute_distance(point, self.zeros, format.width, 2))
                encode_point(&format, point, out + (first + i) * format.point_words)

    @cython.final
    cdef inline double* convert_row(self, double* values, int thread) noexcept nogil:
        """Shift and scale a staged row in place, and return its point."""
        cdef const double* origin = self.origin
        cdef vec_f64 scale = splat_f64(self.scale)
        cdef Py_ssize_t j, width = self.rows.width
        for j from 0 <= j < width by F64_LANES:
            store_f64(values + j, (load_f64(values + j) - load_f64(origin + j)) * scale)
        if self.projection is None:
            return values
        cdef double* point = <double*>get_thread_buffer(self.projected, thread)
        self.projection.project_row(values, point)
        return point

    cdef void compute_row_mean(self, const int32_t* members, Py_ssize_t count, double[::1] out, ThreadPool pool,
                               int thread) noexcept nogil:
        """Replace the zeros in `out` by the mean of the rows behind `count` sample rows, or else by the origin."""
        cdef double* staging = <double*>get_thread_buffer(self.staging, thread)
        cdef const double* origin = self.origin
        cdef int32_t row_indices[MAX_BATCH]
        cdef Py_ssize_t first, i, j, n_staged, width = self.rows.width
        cdef double weight, total_weight = 0
        cdef double* sums = &out[0]
        for first from 0 <= first < count by self.rows.batch_size:
            if first * width % POLL_INTERVAL < self.rows.batch_size * width and pool.is_cancelled(thread):
                return
            n_staged = min(count - first, self.rows.batch_size)
            for i in range(n_staged):
                row_indices[i] = self.indices[members[first + i]]
            self.rows.stage_rows(0, row_indices, n_staged, staging)
            for i in range(n_staged):
                weight = self.weights[members[first + i]]
                total_weight += weight
                for j in range(out.shape[0]):
                    sums[j] += weight * (staging[i * width + j] - origin[j])
        for j in range(out.shape[0]):
            sums[j] = origin[j] + (sums[j] / total_weight if count else 0)

    cdef void read_points(self, const int32_t* members, Py_ssize_t count, PointList* out, int thread) noexcept nogil:
        """List the first TILE_ROWS of `count` sample rows, and prefetch the next ones.

        The list is valid until the thread's next call.
        """
        cdef Py_ssize_t i, n_listed = min(count, <Py_ssize_t>TILE_ROWS), point_words = self.format.point_words
        cdef word_t* buffer
        if not self.cache:
            buffer = <word_t*>get_thread_buffer(self.point_buffers, thread)
            for i in range(n_listed):
                out.indices[i] = self.indices[members[i]]
            self.encode_rows(out.indices, n_listed, buffer, NULL, thread)
            members = IDENTITY_INDICES
        else:
            buffer = self.cache
            for i in range(TILE_ROWS, min(count, <Py_ssize_t>2 * TILE_ROWS)):
                prefetch_row(<const char*>(buffer + members[i] * point_words),
                             min(point_words * sizeof(word_t), MAX_PREFETCHED_POINT_BYTES))
        out.start = buffer
        out.count = n_listed
        for i in range(TILE_ROWS):
            out.indices[i] = members[min(i, n_listed - 1)]

    @cython.final
    cdef inline const word_t* read_point(self, int32_t row, int thread) noexcept nogil:
        cdef PointList points
        if self.cache:
            return self.cache + row * self.format.point_words
        self.read_points(&row, 1, &points, thread)
        return points.start

    cdef const word_t* load_tile(self, const PointList* points, int thread) noexcept nogil:
        cdef word_t* tile = <word_t*>get_thread_buffer(self.tiles, thread)
        transpose_points(&self.format, points.start, points.indices, tile)
        return tile
