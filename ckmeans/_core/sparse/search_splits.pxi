# The principal axis of a cluster of sparse points, for its split.
#
# The power iteration runs on the rows' projections. These are centered, so the axis needs no dense mean.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t
from ckmeans._core.platform.arena cimport get_thread_buffer
from ckmeans._core.platform.os_calls cimport atomic_add
from ckmeans._core.search.splitmix cimport draw_uniform
from ckmeans._core.simd.simd cimport word_t
# Uses search/partition.pxi: ClusterState
# Uses search/split_planning.pxi: SplitPlanner
# Uses sparse/dense_terms.pxi: DenseTerms
# Uses sparse/search_partition.pxi: COORDINATES_PER_VALUE, SparsePartition, SparseSearchSample


cdef enum:
    SPARSE_POWER_ITERATIONS = 3


@cython.final
cdef class SparseSplitPlanner(SplitPlanner):
    """Each task owns an axis, which is zero between clusters, and takes clusters until none is left."""
    cdef SparseSearchSample points
    cdef double* dots  # by position in `members`
    cdef Py_ssize_t n_axes, n_requested, next_request

    def __init__(self, SparsePartition partition):
        SplitPlanner.__init__(self, partition)
        self.points = partition.points
        self.dots = <double*>partition.arena.allocate(self.points.n_rows, sizeof(double))
        self.n_axes = min(<Py_ssize_t>partition.pool.size, partition.k)
        self.directions = partition.arena.allocate_per_thread(self.n_axes, self.points.used_columns.shape[0],
                                                              sizeof(double), zeroed=True)

    cdef int plan_splits(self, Py_ssize_t n_requested, bint estimates_means, uint64_t seed) except -1:
        cdef Py_ssize_t i, n_rows = 0
        for i in range(n_requested):
            n_rows += self.partition.clusters[self.requested[i]].count
        self.estimates_means = estimates_means
        self.seed = seed
        self.n_requested = n_requested
        self.next_request = 0
        PyErr_CheckSignals()
        return self.partition.pool.run(self, min(self.n_axes, n_requested), n_rows * 8.0 * self.points.n_coordinates)

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double* axis = <double*>get_thread_buffer(self.directions, task)
        cdef Py_ssize_t request
        cdef int32_t c
        while True:
            request = atomic_add(&self.next_request, 1)
            if request >= self.n_requested:
                return
            c = self.requested[request]
            if self.reset_plan(c) and self.project_on_axis(c, axis, thread):
                self.choose_threshold(c)

    cdef bint project_on_axis(self, int32_t c, double* axis, int thread) noexcept nogil:
        """Write the projections to row_scratch. The result is False if all members are equal, or if cancelled."""
        cdef ClusterState cluster = self.partition.clusters[c]
        cdef const int32_t* members = self.partition.members + cluster.start
        cdef word_t* projections = self.partition.row_scratch + cluster.start
        cdef double* dots = self.dots + cluster.start
        cdef int32_t pivot = members[<Py_ssize_t>(draw_uniform(self.seed, c) * cluster.count)]
        cdef double mean, norm, cluster_weight = 0
        cdef Py_ssize_t i
        cdef int _iteration
        self.points.add_row(pivot, 2, axis)
        for i in range(cluster.count):  # the first projection is minus the distance to the pivot, plus a constant
            self.points.prefetch_row(members, i, cluster.count)
            projections[i].f32 = self.compute_dot(members[i], axis) - self.points.squared_norms[members[i]]
            cluster_weight += self.points.weights[members[i]]
        self.clear_axis(&pivot, 1, axis)
        for _iteration in range(SPARSE_POWER_ITERATIONS):
            if self.partition.pool.is_cancelled(thread):
                return False
            mean = 0
            for i in range(cluster.count):
                mean += self.points.weights[members[i]] * projections[i].f32
            mean /= cluster_weight
            for i in range(cluster.count):
                self.points.add_row(members[i], self.points.weights[members[i]] * (projections[i].f32 - mean), axis)
            for i in range(cluster.count):
                dots[i] = self.compute_dot(members[i], axis)
            norm = sqrt(self.clear_axis(members, cluster.count, axis))
            if norm == 0:
                return False
            for i in range(cluster.count):
                projections[i].f32 = dots[i] / norm
        return True

    cdef double clear_axis(self, const int32_t* rows, Py_ssize_t count, double* axis) noexcept nogil:
        """Zero an axis that is a combination of `rows`, and return its squared norm."""
        cdef Py_ssize_t i, j, n_slots = self.points.used_columns.shape[0]
        cdef double squared_norm = 0
        cdef DenseTerms terms
        if count * self.points.n_coordinates > COORDINATES_PER_VALUE * n_slots:
            for j in range(n_slots):
                squared_norm += axis[j] * axis[j]
                axis[j] = 0
            return squared_norm
        for i in range(count):
            terms = self.points.get_terms(rows[i])
            for j in range(terms.count):
                squared_norm += axis[terms.table_rows[j]] * axis[terms.table_rows[j]]
                axis[terms.table_rows[j]] = 0
        return squared_norm

    cdef inline double compute_dot(self, int32_t row, const double* axis) noexcept nogil:
        cdef DenseTerms terms = self.points.get_terms(row)
        cdef double dot = 0
        cdef Py_ssize_t i
        for i in range(terms.count):
            dot += terms.values[i] * axis[terms.table_rows[i]]
        return dot
