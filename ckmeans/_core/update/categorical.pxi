# Centers and level-to-center distance tables for categorical columns.
#
# The levels of column j are level_offsets[j] up to level_offsets[j + 1]. A level's profile is its point in VDM space,
# zero-padded to a multiple of 8 coordinates. In a center, column j has the coordinates axis_offsets[j] up to
# axis_offsets[j + 1], without padding.

import numpy as np
cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport IndexedRows, make_batch
from ckmeans._core.simd.simd cimport F64_LANES
from ckmeans._core.simd.sizes cimport MAX_BATCH
# Uses exact/reference_distance.pxi: compute_paired_distances
# Uses rows/batch_job.pxi: MIN_POLLED_WIDTH
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses update/lp_center.pxi: find_lp_center


cdef enum:
    LEVELS_PER_TASK = 16
    ONE_HOT_CENTERS_PER_TASK = 16


@cython.final
cdef class OneHotTableJob(Job):
    cdef const double[:, :] points
    cdef const Py_ssize_t[::1] level_offsets
    cdef const double[::1] column_scales
    cdef double[:, ::1] table

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t center, column, level, first = task * ONE_HOT_CENTERS_PER_TASK
        cdef double x, scale, squared_norm
        for column in range(self.column_scales.shape[0]):
            scale = self.column_scales[column]
            for center in range(first, min(first + ONE_HOT_CENTERS_PER_TASK, self.points.shape[0])):
                squared_norm = 0
                for level in range(self.level_offsets[column], self.level_offsets[column + 1]):
                    squared_norm += self.points[center, level] * self.points[center, level]
                for level in range(self.level_offsets[column], self.level_offsets[column + 1]):
                    x = self.points[center, level]
                    self.table[level, center] = (squared_norm - x * x) + (scale - x) * (scale - x)


def compute_one_hot_table(const double[:, :] points, const Py_ssize_t[::1] level_offsets,
                          const double[::1] column_scales, ThreadPool pool):
    """The squared distance from each level to points[center]. A level is its unit vector times its column's scale."""
    cdef OneHotTableJob job = OneHotTableJob.__new__(OneHotTableJob)
    table = np.empty((points.shape[1], points.shape[0]))
    job.points = points
    job.level_offsets = level_offsets
    job.column_scales = column_scales
    job.table = table
    pool.run(job, ceil_div(points.shape[0], ONE_HOT_CENTERS_PER_TASK), 6.0 * table.size)
    return table


@cython.final
cdef class ProfileTableJob(Job):
    cdef const double[:, ::1] profiles, points
    cdef const Py_ssize_t[::1] axis_offsets
    cdef int32_t[::1] level_columns
    cdef double[:, ::1] table
    cdef double p
    cdef ThreadPool pool

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double distances[MAX_BATCH + F64_LANES]
        cdef Py_ssize_t level, first, count, first_axis, width, k = self.points.shape[0]
        cdef IndexedRows profile, centers
        for level in range(task * LEVELS_PER_TASK, min((task + 1) * LEVELS_PER_TASK, self.profiles.shape[0])):
            profile = IndexedRows(&self.profiles[level, 0], 0, IDENTITY_INDICES)
            first_axis = self.axis_offsets[self.level_columns[level]]
            width = self.axis_offsets[self.level_columns[level] + 1] - first_axis
            for first from 0 <= first < k by MAX_BATCH:
                if width * k > MIN_POLLED_WIDTH and self.pool.is_cancelled(thread):
                    return
                count = min(k - first, <Py_ssize_t>MAX_BATCH)
                centers = IndexedRows(&self.points[first, first_axis], self.points.shape[1], IDENTITY_INDICES)
                compute_paired_distances(make_batch(centers, count, width), profile, self.p, distances)
                memcpy(&self.table[level, first], distances, count * sizeof(double))


def compute_profile_table(const double[:, ::1] profiles, const Py_ssize_t[::1] level_offsets,
                          const Py_ssize_t[::1] axis_offsets, const double[:, ::1] points, double p, ThreadPool pool):
    """The reference distance from each level's profile to the coordinates of its column in points[center]."""
    cdef ProfileTableJob job = ProfileTableJob.__new__(ProfileTableJob)
    cdef int32_t j
    table = np.empty((profiles.shape[0], points.shape[0]))
    job.profiles = profiles
    job.axis_offsets = axis_offsets
    job.points = points
    job.table = table
    job.p = p
    job.pool = pool
    job.level_columns = np.empty(profiles.shape[0], np.int32)
    for j in range(level_offsets.shape[0] - 1):
        job.level_columns[level_offsets[j]:level_offsets[j + 1]] = j
    pool.run(job, ceil_div(profiles.shape[0], LEVELS_PER_TASK), table.size * (4 + profiles.shape[1] / 4.0))
    return table


@cython.final
cdef class ProfileCentersJob(Job):
    cdef const double[:, ::1] profiles, weight_sums
    cdef const Py_ssize_t[::1] level_offsets, axis_offsets
    cdef double[:, ::1] points
    cdef double p
    cdef ThreadPool pool
    cdef PerThreadBuffer scratch

    cdef void run_task(self, Py_ssize_t cluster, int thread) noexcept nogil:
        cdef Py_ssize_t column
        if self.weight_sums[cluster, 0] == 0:
            return
        for column in range(self.level_offsets.shape[0] - 1):
            self.compute_mean_profile(cluster, column)
            if self.p != 2:
                self.minimize_lp_loss(cluster, column, thread)

    cdef void compute_mean_profile(self, Py_ssize_t cluster, Py_ssize_t column) noexcept nogil:
        cdef double* point = &self.points[cluster, self.axis_offsets[column]]
        cdef double proportion
        cdef Py_ssize_t level, axis, width = self.axis_offsets[column + 1] - self.axis_offsets[column]
        for level in range(self.level_offsets[column], self.level_offsets[column + 1]):
            if self.weight_sums[cluster, 1 + level]:
                # Dividing first puts the center of a single-level cluster exactly on that level's profile.
                proportion = self.weight_sums[cluster, 1 + level] / self.weight_sums[cluster, 0]
                for axis in range(width):
                    point[axis] += proportion * self.profiles[level, axis]

    cdef void minimize_lp_loss(self, Py_ssize_t cluster, Py_ssize_t column, int thread) noexcept nogil:
        cdef double* values = <double*>get_thread_buffer(self.scratch, thread)
        cdef double* weights = values + self.profiles.shape[0]
        cdef double* point = &self.points[cluster, self.axis_offsets[column]]
        cdef Py_ssize_t level, axis, count
        for axis in range(self.axis_offsets[column + 1] - self.axis_offsets[column]):
            if self.pool.is_cancelled(thread):
                return
            count = 0
            for level in range(self.level_offsets[column], self.level_offsets[column + 1]):
                if self.weight_sums[cluster, 1 + level] > 0:
                    values[count] = self.profiles[level, axis]
                    weights[count] = self.weight_sums[cluster, 1 + level]
                    count += 1
            point[axis] = find_lp_center(values, weights, count, self.p, point[axis], self.pool, thread)


def compute_profile_centers(const double[:, ::1] profiles, const Py_ssize_t[::1] level_offsets,
                            const Py_ssize_t[::1] axis_offsets, const double[:, ::1] weight_sums, double p,
                            ThreadPool pool):
    """For each cluster, the point that minimizes the loss over its rows' profiles. Its numeric coordinates are 0."""
    cdef ProfileCentersJob job = ProfileCentersJob.__new__(ProfileCentersJob)
    cdef Arena arena = Arena()
    cdef Py_ssize_t k = weight_sums.shape[0]
    points = np.zeros((k, axis_offsets[axis_offsets.shape[0] - 1]))
    job.profiles = profiles
    job.level_offsets = level_offsets
    job.axis_offsets = axis_offsets
    job.weight_sums = weight_sums
    job.points = points
    job.p = p
    job.pool = pool
    job.scratch = arena.allocate_per_thread(pool.size, 2 * profiles.shape[0], sizeof(double))
    pool.run(job, k, k * profiles.shape[0] * profiles.shape[1] * (0.5 if p == 2 else 50))
    return points
