# Hartigan's method: a row moves if that lowers the loss, counting the movement of both means.
#
# A row of weight w at squared distances d_a and d_b from the means of clusters of weights W_a and W_b moves from a to b
# if d_b × W_b / (W_b + w) < d_a × W_a / (W_a − w). The rows are processed in blocks. Threads scan a block's rows
# against frozen means and propose moves; one thread then verifies and applies them in order. So the loss never rises,
# and the result does not depend on the threads.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs
from libc.stdint cimport int32_t
from ckmeans._core.platform.thread_pool cimport Job
from ckmeans._core.rows.batch cimport IndexedRows, make_batch
from ckmeans._core.search.point_codec cimport PointFormat, decode_point
from ckmeans._core.simd.simd cimport F64_LANES, load_f64, splat_f64, store_f64, vec_f64
from ckmeans._core.simd.sizes cimport LIST_PADDING
# Uses exact/reference_distance.pxi: compute_paired_distances
# Uses rows/index_lists.pxi: ZERO_INDICES
# Uses search/partition.pxi: ClusterState, Partition, RowState


cdef enum:
    SCAN_TASK_ROWS = 256


cdef struct ScanTask:
    Py_ssize_t cluster, start, count


cdef struct Move:
    ClusterState* source
    ClusterState* target
    double source_step, target_step  # by which each mean moves, relative to its distance from the row


cdef class HartiganJob(Job):
    """A subclass lists the tasks of a block, and its run_task proposes moves."""
    cdef Partition partition
    cdef ScanTask* tasks  # a finished task has replaced its count by that of its proposals, listed from its start
    cdef double max_margin  # see is_near_boundary; infinite to scan every row

    cdef int prepare(self, Partition partition) except -1:
        self.partition = partition
        self.tasks = <ScanTask*>partition.arena.allocate(partition.k + partition.sample.n_rows // LIST_PADDING,
                                                         sizeof(ScanTask))
        return 0

    cdef double run_block(self, Py_ssize_t block, Py_ssize_t n_blocks) except? -1:
        """Scan one of `n_blocks` parts of the rows, apply the moves, and return the decrease in the loss."""
        return 0

    cdef double run_tasks(self, Py_ssize_t n_tasks, double cycles) except? -1:
        cdef Py_ssize_t i, position
        cdef double decrease = 0
        PyErr_CheckSignals()
        self.partition.pool.run(self, n_tasks, cycles)
        with nogil:
            for i in range(n_tasks):
                for position in range(self.tasks[i].start, self.tasks[i].start + self.tasks[i].count):
                    decrease += self.try_move(self.partition.row_scratch[position].i32)
            for i in range(self.partition.k):
                if not self.partition.clusters[i].is_encoded:
                    self.partition.encode_mean(i)
        return decrease

    @cython.final
    cdef inline bint is_near_boundary(self, int32_t row) noexcept nogil:
        """Whether the row's last cost of moving was below `max_margin` × the mean of that cost in its cluster."""
        cdef const RowState* state = self.partition.rows + row
        cdef const ClusterState* cluster = self.partition.clusters + state.label
        return not (state.join_cost - state.distance) * cluster.weight > self.max_margin * fabs(cluster.removal_cost)

    cdef double try_move(self, int32_t row) noexcept nogil:
        """Move a row to its runner-up cluster if that lowers the loss for the current means. Return the decrease."""
        cdef PointFormat format = self.partition.sample.format
        cdef int32_t pair[2]
        pair[0] = self.partition.rows[row].label
        pair[1] = self.partition.rows[row].runner_up
        cdef double* values = self.partition.values
        cdef double distances[F64_LANES]
        if not self.can_move(row):
            return 0
        decode_point(&format, self.partition.sample.read_point(row, 0), values)
        compute_paired_distances(make_batch(IndexedRows(values, 0, ZERO_INDICES), 2, format.width),
                                 IndexedRows(&self.partition.means[0, 0], format.width, &pair[0]), 2, distances)
        cdef double decrease = self.compute_decrease(row, distances)
        if not decrease > 0:
            return 0
        cdef Move move = self.get_move(row)
        cdef double* source_mean = &self.partition.means[pair[0], 0]
        cdef double* target_mean = &self.partition.means[pair[1], 0]
        cdef vec_f64 x, mean
        cdef Py_ssize_t j
        for j from 0 <= j < format.width by F64_LANES:
            x = load_f64(values + j)
            mean = load_f64(source_mean + j)
            store_f64(source_mean + j, mean + (mean - x) * splat_f64(move.source_step))
            mean = load_f64(target_mean + j)
            store_f64(target_mean + j, mean + (x - mean) * splat_f64(move.target_step))
        self.record_move(row, distances)
        return decrease

    @cython.final
    cdef inline bint can_move(self, int32_t row) noexcept nogil:
        cdef const RowState* state = self.partition.rows + row
        cdef const ClusterState* source = self.partition.clusters + state.label
        return (source.size != 1 and state.label != state.runner_up
                and source.weight - self.partition.sample.weights[row] >= source.weight * 2.0 ** -30)

    @cython.final
    cdef inline Move get_move(self, int32_t row) noexcept nogil:
        cdef ClusterState* source = self.partition.clusters + self.partition.rows[row].label
        cdef ClusterState* target = self.partition.clusters + self.partition.rows[row].runner_up
        cdef double weight = self.partition.sample.weights[row]
        return Move(source, target, weight / (source.weight - weight), weight / (target.weight + weight))

    @cython.final
    cdef inline double compute_decrease(self, int32_t row, const double* distances) noexcept nogil:
        """`distances` are those to the row's own mean and to that of its runner-up."""
        cdef Move move = self.get_move(row)
        return (distances[0] * move.source.weight * move.source_step
                - distances[1] * move.target.weight * move.target_step)

    @cython.final
    cdef inline void record_move(self, int32_t row, const double* distances) noexcept nogil:
        """Update the states of the row and of both clusters."""
        cdef Move move = self.get_move(row)
        cdef RowState* state = self.partition.rows + row
        state[0] = RowState(state.runner_up, state.label,
                            distances[1] * (1 - move.target_step) * (1 - move.target_step),
                            distances[0] * (1 + move.source_step))
        move.source.weight -= self.partition.sample.weights[row]
        move.source.size -= 1
        move.source.is_encoded = False
        move.target.weight += self.partition.sample.weights[row]
        move.target.size += 1
        move.target.is_encoded = False
