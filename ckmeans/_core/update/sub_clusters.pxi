# Summarizes the rows of each cluster as a bounded number of sub-clusters, by Ward's criterion applied row by row.
#
# A row joins the sub-cluster where it adds the least loss, unless merging two sub-clusters adds less: the row then
# takes the slot that the merge frees. One thread adds all rows of a cluster in order, so no result depends on threads.
#
# A cluster whose share of a batch is far above its share of the earlier rows gets a second, separate list for that
# batch. Its new rows probably have another distribution, and one by one they would all join the old sub-clusters.

import numpy as np
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memmove
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, allocate_array, get_thread_buffer
from ckmeans._core.platform.integers cimport round_up
from ckmeans._core.platform.signal_polling cimport poll_signals
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport IndexedRows, make_batch
from ckmeans._core.search.splitmix cimport derive_seed, draw_uniform
from ckmeans._core.simd.reductions cimport reduce_max_f64
from ckmeans._core.simd.simd cimport (
    F64_LANES, cast_to_f64, cast_to_u64, load_f64, min_f64, splat_f64, store_f64, vec_f64, vec_u64,
)
# Uses exact/distance_microkernels.pxi: COLUMN_BLOCK, SMALL_TILE_ROWS, compute_small_tile
# Uses exact/reference_distance.pxi: N_PARTIAL_SUMS, compute_distance, compute_paired_distances
# Uses rows/dense.pxi: DenseRowReader
# Uses rows/index_lists.pxi: IDENTITY_INDICES, ZERO_INDICES
# Uses update/weighted_median.pxi: POLL_INTERVAL


cdef enum:
    MAX_SUB_CLUSTERS = 32  # of one cluster; a power of 2
    MERGE_BLOCK_ROWS = MAX_SUB_CLUSTERS
    MIN_AGGREGATED_ROWS = 3  # of a stored sub-cluster, unless it is a whole cluster
    MIN_SEPARATED_ROWS = 32  # of one cluster in one batch
    MIN_SEPARATED_SHARE_RATIO = 2


cdef struct SubClusterList:
    # The sub-clusters of one cluster. Each array has an entry for each slot.
    double* means
    double* weights
    double* scatters  # Σ weight × squared distance from its rows to its mean
    double* row_counts
    double* merge_costs  # [slot, slot]
    Py_ssize_t count
    uint64_t stale_slots  # bit i is set if the mean in slot i has changed since its merge costs were computed
    double min_merge_cost  # as last computed. Costs mostly grow, so it is renewed only when a row would cost more


cdef inline double compute_ward_cost(double weight, double other_weight, double squared_distance) noexcept nogil:
    """The increase in the loss when two groups of rows are merged."""
    return squared_distance * weight * (other_weight / (weight + other_weight))


cdef inline int32_t find_first_minimum(const double* values, Py_ssize_t count) noexcept nogil:
    """The values must not be negative. As integers they have the same order, and compare without branches."""
    cdef uint64_t bits, min_bits = <uint64_t>-1
    cdef int32_t i, best = 0
    for i in range(count):
        memcpy(&bits, values + i, sizeof(double))
        best = i if bits < min_bits else best
        min_bits = min(min_bits, bits)
    return best


cdef inline void move_mean(double* mean, const double* point, double fraction, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < width by F64_LANES:
        store_f64(mean + j, load_f64(mean + j) + splat_f64(fraction) * (load_f64(point + j) - load_f64(mean + j)))


cdef inline double count_list_rows(const SubClusterList* sub_clusters) noexcept nogil:
    cdef Py_ssize_t slot
    cdef double n_rows = 0
    for slot in range(sub_clusters.count):
        n_rows += sub_clusters.row_counts[slot]
    return n_rows


@cython.final
cdef class SubClusters(Job):
    """Up to `capacity` sub-clusters for each of k clusters, of rows that have only numeric columns."""
    cdef SubClusterList* lists  # cluster c has list c, and the separate list k + c
    cdef readonly bint has_separate_lists
    cdef Py_ssize_t k, capacity, n_numeric, width
    cdef ThreadPool pool
    cdef Arena arena
    cdef PerThreadBuffer staging, panels

    # The arguments of add_groups or add_batch, and its rows grouped by cluster.
    cdef DenseRowReader rows
    cdef const double[::1] row_scatters, row_counts
    cdef int32_t[::1] members
    cdef Py_ssize_t[::1] starts

    def __init__(self, Py_ssize_t k, Py_ssize_t capacity, Py_ssize_t n_numeric, ThreadPool pool):
        if capacity % 8 or not 0 < capacity <= MAX_SUB_CLUSTERS:
            raise ValueError(f"capacity must be a multiple of 8 up to {MAX_SUB_CLUSTERS}, got {capacity}")
        self.k = k
        self.capacity = capacity
        self.n_numeric = n_numeric
        self.width = round_up(n_numeric, N_PARTIAL_SUMS)
        self.pool = pool
        self.arena = Arena()
        self.staging = self.arena.allocate_per_thread(pool.size, MERGE_BLOCK_ROWS * self.width, sizeof(double),
                                                      zeroed=True)
        self.panels = self.arena.allocate_per_thread(pool.size, F64_LANES * self.width, sizeof(double))
        self.lists = <SubClusterList*>self.arena.allocate(2 * k, sizeof(SubClusterList), zeroed=True)
        self.allocate_lists(0)

    cdef int allocate_lists(self, Py_ssize_t first) except -1:
        """Allocate the arrays of k lists."""
        cdef Py_ssize_t c, capacity = self.capacity, list_size = capacity * (self.width + 3 + capacity)
        cdef double* values = <double*>self.arena.allocate(self.k * list_size, sizeof(double))
        cdef SubClusterList* lists = self.lists + first
        for c in range(self.k):
            lists[c].means = values + c * list_size
            lists[c].weights = lists[c].means + capacity * self.width
            lists[c].scatters = lists[c].weights + capacity
            lists[c].row_counts = lists[c].scatters + capacity
            lists[c].merge_costs = lists[c].row_counts + capacity
        return 0

    def add_groups(self, DenseRowReader means, const int32_t[::1] labels, const double[::1] scatters,
                   const double[::1] row_counts):
        """Add groups of rows, such as earlier sub-clusters, to the lists of their clusters."""
        self.row_scatters = scatters
        self.row_counts = row_counts
        self.group_rows(means, labels)
        self.pool.run(self, self.k, self.estimate_cycles())

    def add_batch(self, DenseRowReader rows, const int32_t[::1] labels):
        """Add single rows, once, after the earlier sub-clusters."""
        self.row_scatters = self.row_counts = None
        self.group_rows(rows, labels)
        self.select_lists()
        self.pool.run(self, self.k, self.estimate_cycles())

    cdef double estimate_cycles(self) noexcept:
        """A row that finds an empty slot is only copied."""
        cdef Py_ssize_t c, n_merged = 0
        for c in range(self.k):
            n_merged += max(self.lists[c].count + self.starts[c + 1] - self.starts[c] - self.capacity, 0)
        return self.rows.n_rows * self.width + n_merged * self.capacity * (8 + self.width / 4.0)

    cdef int group_rows(self, DenseRowReader rows, const int32_t[::1] labels) except -1:
        """A counting sort of the rows of positive weight."""
        cdef Py_ssize_t c, row, work_since_poll = 0
        self.rows = rows
        self.members = allocate_array(b"i", (rows.n_rows,))
        self.starts = np.zeros(self.k + 2, np.intp)
        cdef Py_ssize_t* starts = &self.starts[0]
        for row in range(rows.n_rows):
            poll_signals(&work_since_poll, 1)
            if rows.has_positive_weight(row):
                starts[labels[row] + 2] += 1
        for c in range(self.k):
            starts[c + 2] += starts[c + 1]
        for row in range(rows.n_rows):
            poll_signals(&work_since_poll, 1)
            if rows.has_positive_weight(row):
                self.members[starts[labels[row] + 1]] = row
                starts[labels[row] + 1] += 1
        return 0

    cdef int select_lists(self) except -1:
        """Give an empty list to each cluster whose share of the rows has risen. Its old list becomes list k + c."""
        cdef Py_ssize_t c, n_rows
        cdef double expected_rows, n_old_rows = 0
        for c in range(self.k):
            n_old_rows += count_list_rows(self.lists + c)
        for c in range(self.k):
            n_rows = self.starts[c + 1] - self.starts[c]
            expected_rows = self.starts[self.k] * count_list_rows(self.lists + c) / n_old_rows
            # The second limit is for a cluster that had a large share already.
            if n_rows >= MIN_SEPARATED_ROWS + min(MIN_SEPARATED_SHARE_RATIO * expected_rows,
                                                  (expected_rows + self.starts[self.k]) / 2):
                if not self.has_separate_lists:
                    self.allocate_lists(self.k)
                    self.has_separate_lists = True
                self.lists[c], self.lists[self.k + c] = self.lists[self.k + c], self.lists[c]
        return 0

    def get_arrays(self):
        """The mean, weight, scatter, row count and label of each sub-cluster."""
        cdef Py_ssize_t c, slot, index = 0, count = 0
        for c in range(2 * self.k):
            count += self.lists[c].count
        arrays = (np.empty((count, self.n_numeric)), np.empty(count), np.empty(count), np.empty(count),
                  np.empty(count, np.int32))
        cdef double[:, ::1] means = arrays[0]
        cdef double[::1] weights = arrays[1], scatters = arrays[2], row_counts = arrays[3]
        cdef int32_t[::1] labels = arrays[4]
        for c in range(2 * self.k):
            for slot in range(self.lists[c].count):
                memcpy(&means[index, 0], self.lists[c].means + slot * self.width, self.n_numeric * sizeof(double))
                weights[index] = self.lists[c].weights[slot]
                scatters[index] = self.lists[c].scatters[slot]
                row_counts[index] = self.lists[c].row_counts[slot]
                labels[index] = c % self.k
                index += 1
        return arrays

    def compute_totals(self, const double[:, ::1] empty_means):
        """Each cluster's mean and weight, and its scatter within and between its sub-clusters.

        A cluster without rows has its row of `empty_means`.
        """
        arrays = np.array(empty_means), np.zeros(self.k), np.zeros(self.k), np.zeros(self.k)
        cdef double[:, ::1] means = arrays[0]
        cdef double[::1] weights = arrays[1], within = arrays[2], between = arrays[3]
        cdef double* mean = <double*>get_thread_buffer(self.staging, 0)
        cdef double distances[MAX_SUB_CLUSTERS]
        cdef const SubClusterList* sub_clusters
        cdef Py_ssize_t c, half, slot, width = self.width
        for c in range(self.k):
            for half in range(2):
                sub_clusters = self.lists + half * self.k + c
                for slot in range(sub_clusters.count):
                    if weights[c] == 0:
                        memcpy(mean, sub_clusters.means + slot * width, width * sizeof(double))
                    weights[c] += sub_clusters.weights[slot]
                    within[c] += sub_clusters.scatters[slot]
                    move_mean(mean, sub_clusters.means + slot * width, sub_clusters.weights[slot] / weights[c], width)
            for half in range(2):
                sub_clusters = self.lists + half * self.k + c
                self.compute_distances(sub_clusters, sub_clusters.count, mean, distances)
                for slot in range(sub_clusters.count):
                    between[c] += sub_clusters.weights[slot] * distances[slot]
            if weights[c] > 0:
                memcpy(&means[c, 0], mean, self.n_numeric * sizeof(double))
        return arrays

    def enforce_min_rows(self):
        """Leave no sub-cluster of under MIN_AGGREGATED_ROWS rows beside another. There must be no separate lists."""
        cdef double costs[MAX_SUB_CLUSTERS]
        cdef SubClusterList* sub_clusters
        cdef Py_ssize_t c, slot, partner
        for c in range(self.k):
            sub_clusters = self.lists + c
            for slot in range(sub_clusters.count - 1, -1, -1):  # the slots above `slot` have enough rows
                if sub_clusters.row_counts[slot] >= MIN_AGGREGATED_ROWS or sub_clusters.count == 1:
                    continue
                self.compute_costs(sub_clusters, sub_clusters.count, sub_clusters.means + slot * self.width,
                                   sub_clusters.weights[slot], costs)
                costs[slot] = INFINITY
                partner = find_first_minimum(costs, sub_clusters.count)
                if sub_clusters.row_counts[partner] >= 2 * MIN_AGGREGATED_ROWS:
                    self.transfer_rows(sub_clusters, partner, slot, costs[partner])
                else:
                    self.merge_slots(sub_clusters, partner, slot, costs[partner])
                    sub_clusters.count -= 1
                    self.copy_slot(sub_clusters, sub_clusters.count, slot)

    cdef void transfer_rows(self, SubClusterList* sub_clusters, Py_ssize_t source, Py_ssize_t dest,
                            double merge_cost) noexcept nogil:
        """Fill `dest` up to MIN_AGGREGATED_ROWS with average rows of `source`, conserving their sum and scatter.

        A merge would do too, but a stream of single rows would then never get a second sub-cluster. So that the
        transfer cannot be inverted, `source` gets a random part of the difference in each column, up to half. The seed
        is a hash of the mean that is overwritten.
        """
        cdef double* source_mean = sub_clusters.means + source * self.width
        cdef double* dest_mean = sub_clusters.means + dest * self.width
        cdef double* weights = sub_clusters.weights
        cdef double n_moved = MIN_AGGREGATED_ROWS - sub_clusters.row_counts[dest]
        cdef double fraction = n_moved / sub_clusters.row_counts[source], old_weight = weights[dest]
        cdef double moment, source_moment, moved_scatter = fraction * sub_clusters.scatters[source]
        cdef uint64_t bits, seed = 0
        cdef Py_ssize_t j
        for j in range(self.n_numeric):
            moment = dest_mean[j] + 0.0  # converts −0 to +0
            memcpy(&bits, &moment, sizeof(double))
            seed = derive_seed(seed, bits)
        weights[dest] += fraction * weights[source]
        weights[source] -= fraction * weights[source]
        for j in range(self.n_numeric):
            moment = old_weight * (dest_mean[j] - source_mean[j])
            source_moment = moment * draw_uniform(seed, j) * min(0.5, weights[source] / (2 * weights[dest]))
            dest_mean[j] = source_mean[j] + (moment - source_moment) / weights[dest]
            source_mean[j] += source_moment / weights[source]
        merge_cost -= compute_ward_cost(weights[dest], weights[source],
                                        compute_distance(dest_mean, source_mean, self.width, 2))
        sub_clusters.scatters[source] -= moved_scatter
        sub_clusters.scatters[dest] += moved_scatter + max(merge_cost, 0.0)
        sub_clusters.row_counts[source] -= n_moved
        sub_clusters.row_counts[dest] += n_moved

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double* staging = <double*>get_thread_buffer(self.staging, thread)
        cdef SubClusterList sub_clusters = self.lists[task]  # a copy, since threads would share its cache line
        cdef Py_ssize_t i, count, first = self.starts[task], end = self.starts[task + 1]
        while first < end:
            count = min(end - first, self.capacity - sub_clusters.count or <Py_ssize_t>MERGE_BLOCK_ROWS)
            for i from 0 <= i < count by self.rows.batch_size:
                self.rows.stage_rows(0, &self.members[first + i], min(count - i, self.rows.batch_size),
                                     staging + i * self.width)
            if sub_clusters.count < self.capacity:
                for i in range(count):
                    self.set_slot(&sub_clusters, sub_clusters.count + i, staging + i * self.width,
                                  self.members[first + i])
                sub_clusters.count += count
            else:
                self.add_block(&sub_clusters, staging, &self.members[first], count, thread)
            first += count
            if first * self.width % POLL_INTERVAL < count * self.width and self.pool.is_cancelled(thread):
                break
        self.lists[task] = sub_clusters

    cdef void add_block(self, SubClusterList* sub_clusters, const double* points, const int32_t* members,
                        Py_ssize_t count, int thread) noexcept nogil:
        """All costs are computed first, so that no row waits for the update of the previous one."""
        cdef double costs[MERGE_BLOCK_ROWS]
        cdef int32_t slots[MERGE_BLOCK_ROWS]
        cdef int32_t costly_rows[MERGE_BLOCK_ROWS]
        cdef Py_ssize_t i, n_costly = 0, kept = 0, freed = 0
        cdef bint has_unit_rows = self.row_counts is None and not self.rows.is_weighted
        if sub_clusters.min_merge_cost == 0:
            self.find_cheapest_merge(sub_clusters, &kept, &freed)
        self.find_cheapest_slots(sub_clusters, points, members, count, slots, costs, thread)
        for i in range(count):
            if costs[i] > sub_clusters.min_merge_cost:
                costly_rows[n_costly] = i
                n_costly += 1
            elif has_unit_rows:
                self.merge_into(sub_clusters, slots[i], points + i * self.width, 1, costs[i], 1)
            else:
                self.merge_row(sub_clusters, slots[i], points + i * self.width, members[i], costs[i])
        for i in range(n_costly):
            self.add_costly_row(sub_clusters, points + costly_rows[i] * self.width, members[costly_rows[i]])

    cdef void find_cheapest_slots(self, const SubClusterList* sub_clusters, const double* points,
                                  const int32_t* members, Py_ssize_t count, int32_t* slots, double* costs,
                                  int thread) noexcept nogil:
        """Write for each point the slot that it costs least to join, and that cost."""
        cdef double* panels = <double*>get_thread_buffer(self.panels, thread)
        cdef Py_ssize_t i, j, slot, n_columns = round_up(self.n_numeric, COLUMN_BLOCK), width = self.width
        cdef const double* tile_rows[SMALL_TILE_ROWS]
        cdef vec_f64 distances[SMALL_TILE_ROWS]
        # The low bits of a key hold the slot, so that the minimum key gives both results.
        cdef vec_f64 min_keys[MERGE_BLOCK_ROWS + SMALL_TILE_ROWS]
        cdef vec_f64 weight, slot_weights, factors
        cdef vec_u64 slot_bits
        cdef uint64_t lane_slots[F64_LANES]
        cdef uint64_t key, cost_mask = ~<uint64_t>(MAX_SUB_CLUSTERS - 1)
        cdef bint is_weighted = self.rows.is_weighted
        for i in range(count + SMALL_TILE_ROWS):
            min_keys[i] = splat_f64(INFINITY)
        for slot from 0 <= slot < self.capacity by F64_LANES:
            for i in range(F64_LANES):
                lane_slots[i] = slot + i
            for j in range(n_columns):
                for i in range(F64_LANES):
                    panels[j * F64_LANES + i] = sub_clusters.means[(slot + i) * width + j]
            slot_bits = cast_to_u64(load_f64(lane_slots))
            slot_weights = load_f64(sub_clusters.weights + slot)
            factors = slot_weights / (splat_f64(1) + slot_weights)
            for i from 0 <= i < count by SMALL_TILE_ROWS:
                for j in range(SMALL_TILE_ROWS):
                    tile_rows[j] = points + min(i + j, count - 1) * width
                compute_small_tile(tile_rows, panels, n_columns, 2, False, distances)
                for j in range(SMALL_TILE_ROWS):
                    if is_weighted:
                        weight = splat_f64(self.rows.weights[members[min(i + j, count - 1)]])
                        factors = weight * (slot_weights / (weight + slot_weights))
                    min_keys[i + j] = min_f64(min_keys[i + j],
                                              cast_to_f64(cast_to_u64(distances[j] * factors) & cost_mask | slot_bits))
        for i in range(count):
            costs[i] = -reduce_max_f64(-min_keys[i])
            memcpy(&key, costs + i, sizeof(double))
            slots[i] = key & ~cost_mask
            key &= cost_mask
            memcpy(costs + i, &key, sizeof(double))

    cdef void add_costly_row(self, SubClusterList* sub_clusters, const double* point, int32_t row) noexcept nogil:
        cdef double costs[MAX_SUB_CLUSTERS]
        cdef Py_ssize_t best, kept = 0, freed = 0
        self.compute_costs(sub_clusters, self.capacity, point, self.get_weight(row), costs)
        best = find_first_minimum(costs, self.capacity)
        if costs[best] > sub_clusters.min_merge_cost:
            self.find_cheapest_merge(sub_clusters, &kept, &freed)
        if costs[best] <= sub_clusters.min_merge_cost:
            self.merge_row(sub_clusters, best, point, row, costs[best])
            return
        self.merge_slots(sub_clusters, kept, freed, sub_clusters.min_merge_cost)
        self.set_slot(sub_clusters, freed, point, row)
        sub_clusters.min_merge_cost = 0  # the new sub-cluster may be cheap to merge

    cdef inline void set_slot(self, SubClusterList* sub_clusters, Py_ssize_t slot, const double* point,
                              int32_t row) noexcept nogil:
        memcpy(sub_clusters.means + slot * self.width, point, self.width * sizeof(double))
        sub_clusters.weights[slot] = self.get_weight(row)
        sub_clusters.scatters[slot] = self.get_scatter(row)
        sub_clusters.row_counts[slot] = self.get_row_count(row)
        sub_clusters.stale_slots |= <uint64_t>1 << slot

    cdef inline double get_weight(self, int32_t row) noexcept nogil:
        return self.rows.weights[row] if self.rows.is_weighted else 1

    cdef inline double get_scatter(self, int32_t row) noexcept nogil:
        return 0 if self.row_scatters is None else self.row_scatters[row]

    cdef inline double get_row_count(self, int32_t row) noexcept nogil:
        return 1 if self.row_counts is None else self.row_counts[row]

    cdef inline void copy_slot(self, SubClusterList* sub_clusters, Py_ssize_t source, Py_ssize_t dest) noexcept nogil:
        memmove(sub_clusters.means + dest * self.width, sub_clusters.means + source * self.width,
                self.width * sizeof(double))
        sub_clusters.weights[dest] = sub_clusters.weights[source]
        sub_clusters.scatters[dest] = sub_clusters.scatters[source]
        sub_clusters.row_counts[dest] = sub_clusters.row_counts[source]

    cdef inline void compute_distances(self, const SubClusterList* sub_clusters, Py_ssize_t count, const double* point,
                                       double* out) noexcept nogil:
        compute_paired_distances(make_batch(IndexedRows(point, 0, ZERO_INDICES), count, self.width),
                                 IndexedRows(sub_clusters.means, self.width, IDENTITY_INDICES), 2, out)

    cdef inline void compute_costs(self, const SubClusterList* sub_clusters, Py_ssize_t count, const double* point,
                                   double weight, double* out) noexcept nogil:
        """The cost of merging a weighted point into each of the first `count` sub-clusters."""
        cdef Py_ssize_t slot
        self.compute_distances(sub_clusters, count, point, out)
        for slot in range(count):
            out[slot] = compute_ward_cost(weight, sub_clusters.weights[slot], out[slot])

    cdef void find_cheapest_merge(self, SubClusterList* sub_clusters, Py_ssize_t* kept,
                                  Py_ssize_t* freed) noexcept nogil:
        """Renew the stale merge costs and `min_merge_cost`, and write the slots of the pair that has that cost."""
        cdef double costs[MAX_SUB_CLUSTERS]
        cdef double* merge_costs = sub_clusters.merge_costs
        cdef double min_cost = INFINITY
        cdef Py_ssize_t i, j, count, capacity = self.capacity
        for i in range(capacity):
            if sub_clusters.stale_slots >> i & 1:
                # A pair of stale slots belongs to the higher one.
                count = i if sub_clusters.stale_slots >> i == (<uint64_t>1 << capacity - i) - 1 else capacity
                self.compute_costs(sub_clusters, count, sub_clusters.means + i * self.width, sub_clusters.weights[i],
                                   costs)
                for j in range(count):
                    merge_costs[i * capacity + j] = merge_costs[j * capacity + i] = costs[j]
        sub_clusters.stale_slots = 0
        for i in range(capacity):
            for j in range(i + 1, capacity):
                if merge_costs[i * capacity + j] < min_cost:
                    min_cost = merge_costs[i * capacity + j]
                    kept[0] = i
                    freed[0] = j
        sub_clusters.min_merge_cost = min_cost

    cdef inline void merge_row(self, SubClusterList* sub_clusters, Py_ssize_t slot, const double* point, int32_t row,
                               double cost) noexcept nogil:
        self.merge_into(sub_clusters, slot, point, self.get_weight(row), cost + self.get_scatter(row),
                        self.get_row_count(row))

    cdef inline void merge_slots(self, SubClusterList* sub_clusters, Py_ssize_t kept, Py_ssize_t freed,
                                 double cost) noexcept nogil:
        self.merge_into(sub_clusters, kept, sub_clusters.means + freed * self.width, sub_clusters.weights[freed],
                        cost + sub_clusters.scatters[freed], sub_clusters.row_counts[freed])

    cdef inline void merge_into(self, SubClusterList* sub_clusters, Py_ssize_t slot, const double* point,
                                double weight, double scatter, double row_count) noexcept nogil:
        sub_clusters.weights[slot] += weight
        move_mean(sub_clusters.means + slot * self.width, point, weight / sub_clusters.weights[slot], self.width)
        sub_clusters.scatters[slot] += scatter
        sub_clusters.row_counts[slot] += row_count
        sub_clusters.stale_slots |= <uint64_t>1 << slot
