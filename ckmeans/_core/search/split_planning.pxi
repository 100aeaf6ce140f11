# Plans the split of a cluster in two: power iteration finds its principal axis, and a histogram the best threshold.

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.thread_pool cimport Job
from ckmeans._core.search.point_codec cimport (
    PointFormat, add_point, compute_point_distances, compute_tile_distances, decode_point, encode_point, is_long_point,
)
from ckmeans._core.search.splitmix cimport draw_uniform
from ckmeans._core.simd.simd cimport F32_LANES, splat_f32, store_f32, vec_f32, word_t
from ckmeans._core.simd.sizes cimport TILE_ROWS, TILE_VECTORS
# Uses exact/reference_distance.pxi: compute_distance
# Uses rows/strided_read.pxi: prefetch_row
# Uses search/partition.pxi: ClusterState, Partition, RowState
# Uses search/sample.pxi: PointList


cdef enum:
    AXIS_SAMPLE_ROWS = 64  # of a cluster, for the power iteration
    POWER_ITERATIONS = 2
    N_THRESHOLD_BINS = 32


cdef struct SplitPlan:
    double gain  # the decrease in the loss along the axis, which bounds the whole decrease from below
    double cluster_loss  # when split_merge.pxi last requested the plan; 0 once the cluster is replaced
    Py_ssize_t n_kept  # the cluster's first `n_kept` members stay in it


cdef struct Axis:
    # The line from a cluster's mean to a second point at distance `length`.
    const word_t* ends[2]
    double length


cdef class SplitPlanner(Job):
    cdef Partition partition
    cdef SplitPlan* plans  # for each cluster
    cdef int32_t* requested  # the clusters to plan
    cdef bint estimates_means  # of those clusters first, from the rows of the power iteration
    cdef uint64_t seed
    cdef PerThreadBuffer directions, encoded_ends

    def __init__(self, Partition partition):
        cdef Arena arena = partition.arena
        cdef int n_threads = partition.pool.size
        self.partition = partition
        self.plans = <SplitPlan*>arena.allocate(partition.k, sizeof(SplitPlan), zeroed=True)
        self.requested = <int32_t*>arena.allocate(partition.k, sizeof(int32_t))
        self.directions = arena.allocate_per_thread(n_threads, partition.sample.format.width, sizeof(double))
        self.encoded_ends = arena.allocate_per_thread(n_threads, partition.sample.format.point_words + F32_LANES,
                                                      sizeof(word_t))

    cdef int plan_splits(self, Py_ssize_t n_requested, bint estimates_means, uint64_t seed) except -1:
        cdef Py_ssize_t i, n_rows = 0
        for i in range(n_requested):
            n_rows += self.partition.clusters[self.requested[i]].count
        self.estimates_means = estimates_means
        self.seed = seed
        PyErr_CheckSignals()
        return self.partition.pool.run(self, n_requested, n_rows * (40.0 + self.partition.sample.format.width))

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef int32_t c = self.requested[task]
        cdef ClusterState* cluster = self.partition.clusters + c
        cdef int32_t rows[AXIS_SAMPLE_ROWS]
        cdef Py_ssize_t i, count = min(cluster.count, <Py_ssize_t>AXIS_SAMPLE_ROWS)
        cdef Axis axis
        if not self.reset_plan(c):
            return
        for i in range(count):
            rows[i] = self.partition.members[cluster.start + i * cluster.count // count]
        if self.estimates_means:
            self.partition.compute_mean(c, rows, count, thread)
        if self.find_principal_axis(c, rows, count, &axis, thread) and self.project_members(c, &axis, thread):
            self.choose_threshold(c)

    cdef bint reset_plan(self, Py_ssize_t c) noexcept nogil:
        """Plan no split, and return whether the cluster has the rows for one."""
        cdef const ClusterState* cluster = self.partition.clusters + c
        self.plans[c] = SplitPlan(0, 0 if self.estimates_means else cluster.loss, cluster.count)
        return cluster.count > 1

    cdef int32_t choose_pivot(self, Py_ssize_t c, double* direction, int thread) noexcept nogil:
        """Draw a member by weight × distance, and write its offset from the mean. It is −1 if all lie on the mean."""
        cdef const ClusterState* cluster = self.partition.clusters + c
        cdef const int32_t* members = self.partition.members + cluster.start
        cdef const double* weights = &self.partition.sample.weights[0]
        cdef const RowState* rows = self.partition.rows
        cdef Py_ssize_t i, j, position = 0, width = self.partition.sample.format.width
        cdef double total = 0
        cdef int32_t row
        for i in range(cluster.count):
            total += weights[members[i]] * rows[members[i]].distance
        total *= draw_uniform(self.seed, c)
        while position < cluster.count - 1 and total >= 0:
            total -= weights[members[position]] * rows[members[position]].distance
            position += total >= 0
        for i in range(cluster.count):
            row = members[(position + i) % cluster.count]
            decode_point(&self.partition.sample.format, self.partition.sample.read_point(row, thread), direction)
            if memcmp(direction, &self.partition.means[c, 0], width * sizeof(double)):
                for j in range(width):
                    direction[j] -= self.partition.means[c, j]
                return row
        return -1

    cdef bint find_principal_axis(self, Py_ssize_t c, int32_t* rows, Py_ssize_t count, Axis* axis,
                                  int thread) noexcept nogil:
        """The iteration uses the members `rows` and the pivot, which is likely to be an outlier if there is one."""
        cdef PointFormat format = self.partition.sample.format
        cdef const ClusterState* cluster = self.partition.clusters + c
        cdef const double* mean = &self.partition.means[c, 0]
        cdef double* direction = <double*>get_thread_buffer(self.directions, thread)
        cdef float projections[TILE_ROWS]
        cdef float distances[TILE_ROWS]
        cdef Py_ssize_t i, j, first
        cdef double coefficient, coefficient_sum, pivot_factor = 1
        cdef PointList points
        cdef int _iteration
        cdef int32_t pivot = self.choose_pivot(c, direction, thread)
        axis.length = 0
        if pivot < 0 or not self.set_axis(c, direction, axis, thread):
            return False
        if count < cluster.count:
            rows[0] = pivot
            pivot_factor = <double>count / cluster.count  # each other row stands for several
        for _iteration in range(POWER_ITERATIONS):
            memset(direction, 0, format.width * sizeof(double))
            coefficient_sum = 0
            for first from 0 <= first < count by TILE_ROWS:
                self.partition.sample.read_points(rows + first, count - first, &points, thread)
                self.project_tile(&points, axis, projections, distances, thread)
                for i in range(min(count - first, <Py_ssize_t>TILE_ROWS)):
                    coefficient = self.partition.sample.weights[rows[first + i]] * projections[i]
                    if first + i == 0:
                        coefficient *= pivot_factor
                    add_point(&format, points.start + points.indices[i] * format.point_words, coefficient, direction)
                    coefficient_sum += coefficient
            for j in range(format.width):
                direction[j] -= coefficient_sum * mean[j]
            self.set_axis(c, direction, axis, thread)  # if it fails, the previous axis stays
        return True

    cdef bint set_axis(self, Py_ssize_t c, double* direction, Axis* axis, int thread) noexcept nogil:
        """Point `axis` along `direction`, which is overwritten. The first direction also sets the axis's length."""
        cdef const PointFormat* format = &self.partition.sample.format
        cdef const double* mean = &self.partition.means[c, 0]
        cdef word_t* encoded_end = <word_t*>get_thread_buffer(self.encoded_ends, thread)
        cdef double factor, norm = sqrt(compute_distance(direction, self.partition.zeros, format.width, 2))
        cdef Py_ssize_t j
        if not 0 < norm < INFINITY:
            return False
        if axis.length == 0:
            axis.length = norm
        factor = axis.length / norm
        for j in range(format.width):
            direction[j] = mean[j] + factor * direction[j]
        encode_point(format, direction, encoded_end)
        axis.ends[0] = self.partition.get_encoded_mean(c)
        axis.ends[1] = encoded_end
        return True

    cdef void project_tile(self, const PointList* points, const Axis* axis, float* projections, float* distances,
                           int thread) noexcept nogil:
        """Write each point's offset from the mean along the axis, times 2 × length, and its distance to the mean."""
        cdef const PointFormat* format = &self.partition.sample.format
        cdef const word_t* tile
        cdef vec_f32 scores[2 * TILE_VECTORS]
        cdef float pair[2]
        cdef float squared_length = axis.length * axis.length
        cdef int i, v
        if is_long_point(format):
            for i in range(points.count):
                prefetch_row(
                    <const char*>(points.start + points.indices[min(i + 2, points.count - 1)] * format.point_words),
                    format.point_words * sizeof(word_t),
                )
                compute_point_distances(format, points.start + points.indices[i] * format.point_words,
                                        <const word_t**>axis.ends, 2, pair)
                distances[i] = pair[0]
                projections[i] = pair[0] - pair[1] + squared_length
            return
        tile = self.partition.sample.load_tile(points, thread)
        if format.is_int16:
            compute_tile_distances(format, True, tile, <const word_t**>axis.ends, 2, scores)
        else:
            compute_tile_distances(format, False, tile, <const word_t**>axis.ends, 2, scores)
        for v in range(TILE_VECTORS):
            store_f32(distances + v * F32_LANES, scores[v])
            store_f32(projections + v * F32_LANES,
                      scores[v] - scores[TILE_VECTORS + v] + splat_f32(squared_length))

    cdef bint project_members(self, Py_ssize_t c, const Axis* axis, int thread) noexcept nogil:
        """Write the projections to row_scratch, by position in `members`. The result is False if cancelled."""
        cdef const ClusterState* cluster = self.partition.clusters + c
        cdef const int32_t* members = self.partition.members + cluster.start
        cdef word_t* out = self.partition.row_scratch + cluster.start
        cdef RowState* rows = self.partition.rows
        cdef float projections[TILE_ROWS]
        cdef float distances[TILE_ROWS]
        cdef double factor = 0.5 / axis.length
        cdef Py_ssize_t first, i
        cdef PointList points
        for first from 0 <= first < cluster.count by TILE_ROWS:
            if self.partition.is_cancelled_at(first, thread):
                return False
            self.partition.sample.read_points(members + first, cluster.count - first, &points, thread)
            self.project_tile(&points, axis, projections, distances, thread)
            for i in range(min(cluster.count - first, <Py_ssize_t>TILE_ROWS)):
                out[first + i].f32 = projections[i] * factor
                rows[members[first + i]].distance = distances[i]
        return True

    cdef void choose_threshold(self, Py_ssize_t c) noexcept nogil:
        """Complete the plan, and move the members above the threshold to the end of the cluster's range."""
        cdef Py_ssize_t i, count = self.partition.clusters[c].count, n_kept = 0, n_moved = 0
        cdef int32_t* members = self.partition.members + self.partition.clusters[c].start
        cdef word_t* projections = self.partition.row_scratch + self.partition.clusters[c].start
        cdef const double* weights = &self.partition.sample.weights[0]
        cdef double bin_weights[N_THRESHOLD_BINS]
        cdef double bin_sums[N_THRESHOLD_BINS]
        cdef float low = INFINITY, high = -INFINITY
        cdef int32_t row, bin_index
        for i in range(count):
            low = min(low, projections[i].f32)
            high = max(high, projections[i].f32)
        if not 0 < <double>high - low < INFINITY:
            return
        cdef double bins_per_unit = (N_THRESHOLD_BINS - 0.5) / (<double>high - low)
        memset(bin_weights, 0, sizeof(bin_weights))
        memset(bin_sums, 0, sizeof(bin_sums))
        for i in range(count):
            bin_index = <int32_t>((<double>projections[i].f32 - low) * bins_per_unit)
            bin_weights[bin_index] += weights[members[i]]
            bin_sums[bin_index] += weights[members[i]] * projections[i].f32
            projections[i].i32 = bin_index
        cdef int32_t last_kept_bin = find_best_threshold(bin_weights, bin_sums, &self.plans[c].gain)
        for i in range(count):  # a stable partition without branches
            row = members[i]
            bin_index = projections[i].i32
            members[n_kept] = row
            projections[n_moved].i32 = row
            n_kept += bin_index <= last_kept_bin
            n_moved += bin_index > last_kept_bin
        memcpy(members + n_kept, projections, n_moved * sizeof(int32_t))
        self.plans[c].n_kept = n_kept


cdef int32_t find_best_threshold(const double* weights, const double* sums, double* best_gain) noexcept nogil:
    """The last bin of the lower part of the best split. The first and the last bin must have a positive weight."""
    cdef double upper_weights[N_THRESHOLD_BINS]
    cdef double upper_sums[N_THRESHOLD_BINS]
    cdef double weight = 0, total = 0, diff, gain
    cdef int32_t i, best = 0
    for i in reversed(range(N_THRESHOLD_BINS)):
        upper_weights[i] = weight
        upper_sums[i] = total
        weight += weights[i]
        total += sums[i]
    weight = total = best_gain[0] = 0
    for i in range(N_THRESHOLD_BINS - 1):
        if weights[i]:
            weight += weights[i]
            total += sums[i]
            diff = total / weight - upper_sums[i] / upper_weights[i]
            gain = diff * diff * (weight * upper_weights[i] / (weight + upper_weights[i]))
            if gain > best_gain[0]:
                best_gain[0] = gain
                best = i
    return best
