# Scans rows against centers with offsets: finds the cheapest cluster, or the arcs that the restricted problem lacks.
#
# A row's cost in cluster j is its reference distance d_j, and its price is d_j + u_j, where u holds the offsets.

import numpy as np
cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div, round_up
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.simd.reductions cimport reduce_max_f64
from ckmeans._core.simd.simd cimport F64_LANES, load_f64, min_f64, splat_f64, vec_f64
from ckmeans._core.simd.sizes cimport MAX_BATCH
# Uses exact/centers.pxi: Centers
# Uses exact/distance_microkernels.pxi: LARGE_TILE_ROWS
# Uses exact/pairwise_distances.pxi: PairwiseDistanceJob, create_pairwise_job
# Uses exact/reference_distance.pxi: compute_distance
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses rows/reader.pxi: RowReader


cdef extern from *:
    const double DISTANCE_ERROR "1e-9"  # bounds the relative rounding error of a reference distance, and of a drift

cdef enum:
    MAX_BLOCK_DISTANCES = 1 << 12  # of the rows that a thread prices at a time; they stay in the L1 cache
    PRICING_CHUNK = 2048
    MAX_PRICING_TASK_VALUES = 1 << 25  # rows × centers × columns


cdef inline double find_min_price(const double* costs, const double* offsets, Py_ssize_t count) noexcept nogil:
    """`count` is a multiple of 2 F64_LANES."""
    cdef vec_f64 even = splat_f64(INFINITY), odd = splat_f64(INFINITY)
    cdef Py_ssize_t j
    for j from 0 <= j < count by 2 * F64_LANES:
        even = min_f64(even, load_f64(costs + j) + load_f64(offsets + j))
        odd = min_f64(odd, load_f64(costs + j + F64_LANES) + load_f64(offsets + j + F64_LANES))
    return -reduce_max_f64(-min_f64(even, odd))


cdef struct ArcSelection:
    # The cheapest clusters so far, in ascending order of price.
    int32_t* clusters
    double* prices
    Py_ssize_t count, capacity
    double limit  # only a lower price can enter


cdef inline void select_cheapest(ArcSelection* selection, const double* costs, const double* offsets, Py_ssize_t first,
                                 Py_ssize_t end) noexcept nogil:
    """Insert the clusters from `first` up to `end`. In a tie the earlier one wins."""
    cdef Py_ssize_t j, position
    cdef double price
    for j in range(first, end):
        price = costs[j] + offsets[j]
        if price < selection.limit:
            selection.count = min(selection.count + 1, selection.capacity)
            position = selection.count - 1
            while position > 0 and price < selection.prices[position - 1]:
                selection.prices[position] = selection.prices[position - 1]
                selection.clusters[position] = selection.clusters[position - 1]
                position -= 1
            selection.prices[position] = price
            selection.clusters[position] = j
            if selection.count == selection.capacity:
                selection.limit = selection.prices[selection.count - 1]


cdef class OffsetScan(Job):
    """Labels the rows `row_indices` with their cheapest cluster. All per-row arrays follow that list."""
    cdef RowReader rows
    cdef const int32_t[::1] row_indices
    cdef ThreadPool pool
    cdef Arena arena
    cdef PerThreadBuffer staging
    cdef Centers centers
    cdef PairwiseDistanceJob distance_job
    cdef double[:, ::1] block_costs  # [thread × block_size + row of the block, cluster], zero-padded
    cdef double[::1] offsets  # padded with infinity
    cdef Py_ssize_t k, block_size, chunk_size
    cdef Py_ssize_t first, end  # the range of the running job
    cdef readonly object labels
    cdef int32_t[::1] label_view

    def __init__(self, RowReader rows, const int32_t[::1] row_indices, Py_ssize_t k, ThreadPool pool):
        self.rows = rows
        self.row_indices = row_indices
        self.k = k
        self.pool = pool
        self.arena = Arena()
        self.staging = rows.allocate_staging(self.arena, pool)
        self.block_size = min(round_up(MAX_BLOCK_DISTANCES // k + 1, 4 * LARGE_TILE_ROWS), rows.batch_size)
        self.chunk_size = max(min(<Py_ssize_t>PRICING_CHUNK, MAX_PRICING_TASK_VALUES // (k * rows.width),
                                  ceil_div(row_indices.shape[0], 8 * pool.size)), self.block_size)
        self.offsets = np.full(round_up(k, 2 * F64_LANES), INFINITY)
        self.block_costs = allocate_array(b"d", (pool.size * self.block_size, self.offsets.shape[0]), zeroed=True)
        self.label_view = self.labels = np.zeros(row_indices.shape[0], np.int32)

    def find_cheapest_clusters(self, Centers centers, const double[::1] offsets, double limit=INFINITY):
        """Set `labels`; the lowest index wins a tie. The result is False if a value is NaN or exceeds ±limit."""
        self.set_centers(centers, limit)
        self.offsets[: self.k] = offsets[: self.k]
        self.scan_range(0, self.row_indices.shape[0])
        return not self.distance_job.has_invalid_value

    cdef int set_centers(self, Centers centers, double limit) except -1:
        self.centers = centers
        self.distance_job = create_pairwise_job(self.rows, centers, False, limit, self.pool, self.block_costs)
        return 0

    cdef int scan_range(self, Py_ssize_t first, Py_ssize_t end) except -1:
        self.first = first
        self.end = end
        return self.pool.run(self, ceil_div(end - first, self.chunk_size),
                             (end - first) * (20 + self.k * (1 + self.rows.width / 6.0)))

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef int32_t positions[PRICING_CHUNK]
        cdef int32_t row_indices[MAX_BATCH]
        cdef double* staging = <double*>get_thread_buffer(self.staging, thread)
        cdef Py_ssize_t i, start, count, first = self.first + task * self.chunk_size
        cdef Py_ssize_t n_listed = self.list_rows(first, min(first + self.chunk_size, self.end), positions)
        for start from 0 <= start < n_listed by self.block_size:
            count = min(self.block_size, n_listed - start)
            for i in range(count):
                row_indices[i] = self.row_indices[positions[start + i]]
            self.rows.stage_rows(0, row_indices, count, staging)
            self.distance_job.process_batch(thread * self.block_size,
                                            self.rows.make_staged_batch(staging, IDENTITY_INDICES, count), thread)
            if self.distance_job.has_invalid_value:
                return
            for i in range(count):
                self.process_row(positions[start + i], &self.block_costs[thread * self.block_size + i, 0])

    cdef Py_ssize_t list_rows(self, Py_ssize_t first, Py_ssize_t end, int32_t* positions) noexcept nogil:
        """Write the positions from `first` up to `end` that need a scan, and return their count."""
        cdef Py_ssize_t position
        for position in range(first, end):
            positions[position - first] = position
        return end - first

    cdef void process_row(self, Py_ssize_t position, double* costs) noexcept nogil:
        cdef double min_price = find_min_price(costs, &self.offsets[0], self.offsets.shape[0])
        cdef int32_t label = 0
        while label < self.k - 1 and costs[label] + self.offsets[label] != min_price:
            label += 1
        self.label_view[position] = label


cdef enum:
    MAX_NEW_ARCS = 16  # for one row in one scan


@cython.final
cdef class PricingScan(OffsetScan):
    """Finds the rows whose label is not the cheapest by a margin. It skips rows by bounds, as Hamerly's algorithm does.

    `costs` bounds each row's cost at its label from above, and is exact after a scan of the row. `lower_bounds` bounds
    its price in all other clusters, except those that the scans have reported since the centers last moved.
    """
    cdef readonly object costs, lower_bounds
    cdef double[::1] cost_view, lower_view
    # How the centers and offsets have changed since the bounds were last updated.
    cdef double[::1] drift
    cdef double max_drift, min_old_offset, min_offset_change
    # The arguments of the running job.
    cdef bint is_first_pass  # it labels each row with its cheapest cluster
    cdef double threshold, relative_tolerance, margin
    cdef uint8_t[::1] arc_counts
    cdef int32_t[:, ::1] arc_clusters
    cdef double[:, ::1] arc_costs

    def __init__(self, RowReader rows, const int32_t[::1] row_indices, Py_ssize_t k, ThreadPool pool):
        OffsetScan.__init__(self, rows, row_indices, k, pool)
        self.cost_view = self.costs = np.zeros(row_indices.shape[0])
        self.lower_view = self.lower_bounds = np.full(row_indices.shape[0], -INFINITY)
        self.drift = np.zeros(k)

    def start_pass(self, Centers centers, const double[::1] offsets, double threshold, double relative_tolerance,
                   double margin):
        """Prepare one call of find_arcs for every row.

        A row is reported if another price is below that of its label + `threshold`, by more than `relative_tolerance`.
        Its arcs lead to the cheapest clusters whose price is below that of its label + `margin`.
        """
        cdef Py_ssize_t j
        cdef bint has_moved = self.centers is not None and centers is not self.centers
        self.is_first_pass = self.centers is None
        self.threshold = threshold
        self.relative_tolerance = relative_tolerance
        self.margin = margin
        self.max_drift = 0
        self.min_old_offset = self.min_offset_change = INFINITY
        for j in range(self.k):
            if self.is_first_pass:
                self.offsets[j] = offsets[j]
            self.drift[j] = 0
            if has_moved:
                self.drift[j] = sqrt(compute_distance(&centers.values[j, 0], &self.centers.values[j, 0], centers.width,
                                                      2))
            self.max_drift = max(self.max_drift, self.drift[j])
            self.min_old_offset = min(self.min_old_offset, self.offsets[j])
            self.min_offset_change = min(self.min_offset_change, offsets[j] - self.offsets[j])
            self.offsets[j] = offsets[j]
        if has_moved and centers.p != 2:  # the bounds are derived for p = 2
            self.min_offset_change = -INFINITY
        if centers is not self.centers:
            self.set_centers(centers, INFINITY)

    def find_arcs(self, Py_ssize_t first, uint8_t[::1] counts, int32_t[:, ::1] clusters, double[:, ::1] costs):
        """Write the arcs of position first + i to clusters[i, :counts[i]], and their costs to `costs`."""
        self.arc_counts = counts
        self.arc_clusters = clusters
        self.arc_costs = costs
        self.scan_range(first, first + counts.shape[0])

    cdef Py_ssize_t list_rows(self, Py_ssize_t first, Py_ssize_t end, int32_t* positions) noexcept nogil:
        """If a center moves by δ, a cost d ends between (√d − δ)² ≥ d − 2δ√d and (√d + δ)².

        The lower bound L implies d_j ≥ L − u_j. The first term grows with d, so evaluating it there bounds the new
        price by L − 2δ√(L − u_j) + the change of u_j.
        """
        cdef Py_ssize_t position, count = 0
        cdef int32_t label
        cdef double cost, lower, max_cost
        memset(&self.arc_counts[first - self.first], 0, end - first)
        for position in range(first, end):
            label = self.label_view[position]
            cost = self.cost_view[position]
            lower = self.lower_view[position]
            if self.max_drift > 0:
                cost += self.drift[label] * (2 * sqrt(cost) + self.drift[label])
                self.cost_view[position] = cost = cost * (1 + DISTANCE_ERROR)
                max_cost = max(lower - self.min_old_offset, 0)
                lower -= 2 * self.max_drift * sqrt(max_cost) + DISTANCE_ERROR * max_cost
            self.lower_view[position] = lower = lower + self.min_offset_change
            positions[count] = position
            count += not lower >= cost + self.offsets[label] + self.threshold
        return count

    cdef void process_row(self, Py_ssize_t position, double* costs) noexcept nogil:
        cdef int32_t clusters[MAX_NEW_ARCS + 1]
        cdef double prices[MAX_NEW_ARCS + 1]
        cdef const double* offsets = &self.offsets[0]
        if self.is_first_pass:
            OffsetScan.process_row(self, position, costs)
        cdef Py_ssize_t i, count, label = self.label_view[position], max_count = self.arc_clusters.shape[1]
        cdef double cost = costs[label], price = cost + offsets[label]
        costs[label] = INFINITY
        self.cost_view[position] = cost
        self.lower_view[position] = find_min_price(costs, offsets, self.offsets.shape[0])
        cdef double tolerance = self.relative_tolerance * (cost + fabs(offsets[label]))
        if self.lower_view[position] >= price + self.threshold - tolerance:
            return
        # Starting after the label spreads the arcs of equal rows over the clusters that tie.
        cdef ArcSelection selection = ArcSelection(&clusters[0], &prices[0], 0, max_count + 1, price + self.margin)
        select_cheapest(&selection, costs, offsets, label + 1, self.k)
        select_cheapest(&selection, costs, offsets, 0, label)
        self.lower_view[position] = selection.limit
        self.arc_counts[position - self.first] = count = min(selection.count, max_count)
        for i in range(count):
            self.arc_clusters[position - self.first, i] = clusters[i]
            self.arc_costs[position - self.first, i] = costs[clusters[i]]


@cython.final
cdef class ArcCostJob(Job):
    cdef RowReader rows
    cdef Centers centers
    cdef const int32_t[::1] row_indices, clusters
    cdef double[::1] out
    cdef PerThreadBuffer staging

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double distances[MAX_BATCH + F64_LANES]
        cdef double* staging = <double*>get_thread_buffer(self.staging, thread)
        cdef Py_ssize_t first = task * self.rows.batch_size
        cdef Py_ssize_t count = min(self.rows.batch_size, self.out.shape[0] - first)
        self.rows.stage_rows(0, &self.row_indices[first], count, staging)
        self.centers.compute_distances(self.rows, self.rows.make_staged_batch(staging, IDENTITY_INDICES, count),
                                       &self.clusters[first], distances)
        memcpy(&self.out[first], distances, count * sizeof(double))


def compute_arc_costs(RowReader rows, Centers centers, const int32_t[::1] row_indices, const int32_t[::1] clusters,
                      ThreadPool pool):
    """The reference distance from each row row_indices[i] to the center clusters[i]."""
    cdef ArcCostJob job = ArcCostJob.__new__(ArcCostJob)
    cdef Arena arena = Arena()
    job.rows = rows
    job.centers = centers
    job.row_indices = row_indices
    job.clusters = clusters
    job.out = out = np.empty(clusters.shape[0])
    job.staging = rows.allocate_staging(arena, pool)
    pool.run(job, ceil_div(clusters.shape[0], rows.batch_size), clusters.shape[0] * (10.0 + rows.width))
    return out
