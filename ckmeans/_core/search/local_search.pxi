# The operations of the local search, as the Python layer sees them. It holds the schedule.

import numpy as np
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy
from ckmeans._core.platform.arena cimport get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport ThreadPool
from ckmeans._core.search.splitmix cimport derive_seed, draw_uniform
# Uses exact/reference_distance.pxi: compute_distance
# Uses search/bisection.pxi: bisect_sample
# Uses search/hartigan.pxi: HartiganJob
# Uses search/neighbor_scan.pxi: NeighborScanJob
# Uses search/neighbors.pxi: NeighborJob
# Uses search/partition.pxi: ClusterState, Partition, RowMeanJob, RowState, update_stale_means
# Uses search/sample.pxi: SearchSample
# Uses search/shortlist_scan.pxi: ShortlistScanJob
# Uses search/split_merge.pxi: split_and_merge
# Uses search/split_planning.pxi: SplitPlanner


cdef enum:
    MAX_BLOCKS = 16
    MIN_BLOCK_ROWS = 1024
    PROBE_BLOCKS = 64
    MIN_PROBED_CLUSTERS = 4


cdef class LocalSearch:
    """Losses are in the units of the sample's points and weights. Call `bisect` or `start_from` first."""
    cdef Partition partition
    cdef SplitPlanner planner
    cdef NeighborScanJob neighbor_scan
    cdef ShortlistScanJob shortlist_scan
    cdef NeighborJob neighbor_job
    cdef uint64_t seed, n_draws
    cdef RowState* saved_rows
    cdef readonly double loss  # an estimate, from the last round

    def __init__(self, SearchSample sample, Py_ssize_t k, Py_ssize_t n_neighbors, uint64_t seed, ThreadPool pool):
        self.partition = Partition(sample, k, pool)
        self.planner = SplitPlanner(self.partition)
        self.neighbor_scan = NeighborScanJob(self.partition)
        if n_neighbors < k:
            self.neighbor_job = NeighborJob(self.partition, n_neighbors)
        self.seed = seed

    cdef uint64_t draw_seed(self) noexcept:
        self.n_draws += 1
        return derive_seed(self.seed, self.n_draws)

    def bisect(self):
        """Create the partition by bisection, and return whether it has k clusters."""
        cdef Py_ssize_t row
        for row in range(self.partition.sample.n_rows):
            self.partition.rows[row] = RowState(0, 0, 1, 1)
        self.partition.group_members()
        n_clusters = bisect_sample(self.partition, self.planner, self.draw_seed())
        self.recompute_means()
        return n_clusters == self.partition.k

    def start_from(self, const double[:, ::1] points):
        """Create the partition by assigning each row to the nearest of k points."""
        cdef SearchSample sample = self.partition.sample
        cdef double* row = <double*>get_thread_buffer(sample.staging, 0)
        cdef Py_ssize_t c
        for c in range(self.partition.k):
            memcpy(row, &points[c, 0], points.shape[1] * sizeof(double))
            memcpy(&self.partition.means[c, 0], sample.convert_row(row, 0), sample.format.width * sizeof(double))
            self.partition.encode_mean(c)
        self.neighbor_scan.neighbors = None
        self.assign_nearest()

    def perturb_and_assign(self, double temperature):
        """One Lloyd iteration among the neighbors, from means displaced by about `temperature` × their radius."""
        cdef Py_ssize_t c, j, n_columns = self.partition.sample.n_coordinates
        cdef const ClusterState* clusters = self.partition.clusters
        cdef uint64_t seed = self.draw_seed()
        cdef double width
        for c in range(self.partition.k):
            if clusters[c].size:
                width = temperature * sqrt(12 * clusters[c].loss / (clusters[c].weight * n_columns))  # variance w²/12
                for j in range(n_columns):
                    self.partition.means[c, j] += width * (draw_uniform(seed, c * n_columns + j) - 0.5)
                self.partition.encode_mean(c)
        self.neighbor_scan.neighbors = None if self.neighbor_job is None else self.neighbor_job.neighbors
        self.assign_nearest()

    cdef int assign_nearest(self) except -1:
        self.neighbor_scan.max_margin = INFINITY
        self.neighbor_scan.assigns_nearest = True
        self.neighbor_scan.run_block(0, 1)
        self.neighbor_scan.assigns_nearest = False
        return self.recompute_means()

    cdef int recompute_means(self) except -1:
        cdef Py_ssize_t c
        for c in range(self.partition.k):
            self.partition.clusters[c].is_encoded = False
        self.loss = update_stale_means(self.partition)
        return 0

    def update_neighbors(self):
        if self.neighbor_job is not None:
            self.neighbor_job.run()

    def scan_neighbors(self, double max_margin=INFINITY):
        """One round of moves to the clusters of the last update_neighbors. It returns the decrease in the loss."""
        self.neighbor_scan.neighbors = None if self.neighbor_job is None else self.neighbor_job.neighbors
        return self.run_round(self.neighbor_scan, max_margin)

    def estimate_missed_decrease(self):
        """Estimate from a few clusters how much a round would gain by moves to clusters that are not neighbors."""
        cdef Py_ssize_t n_blocks = min(<Py_ssize_t>PROBE_BLOCKS, self.partition.k // MIN_PROBED_CLUSTERS)
        cdef double decrease = 0
        if self.neighbor_job is None:
            return 0
        self.neighbor_scan.max_margin = INFINITY
        for neighbors in self.neighbor_job.neighbors, self.neighbor_job.neighbors, None:
            self.neighbor_scan.neighbors = neighbors
            decrease = self.neighbor_scan.run_block(0, n_blocks)
            self.loss = self.partition.group_members()
        return decrease * n_blocks

    def scan_all_clusters(self, double max_margin=INFINITY):
        """One round of moves to any cluster."""
        self.neighbor_scan.neighbors = None
        return self.run_round(self.neighbor_scan, max_margin)

    def renew_shortlists(self, double min_drift, bint allows_int8):
        """For int16 points and k ≥ SHORTLIST_SIZE: a round of scan_shortlists that renews each shortlist first.

        The arguments are those of ShortlistScanJob.select_candidates.
        """
        if self.shortlist_scan is None:
            self.shortlist_scan = ShortlistScanJob(self.partition)
        self.shortlist_scan.select_candidates(min_drift, allows_int8)
        decrease = self.run_round(self.shortlist_scan, INFINITY)
        self.shortlist_scan.finish_renewal()
        return decrease

    def scan_shortlists(self, double max_margin=INFINITY):
        """One round of moves to the best clusters of each row. Call renew_shortlists first."""
        return self.run_round(self.shortlist_scan, max_margin)

    cdef double run_round(self, HartiganJob job, double max_margin) except? -1:
        cdef Py_ssize_t block, n_rows = self.partition.sample.n_rows
        cdef Py_ssize_t n_blocks = min(<Py_ssize_t>MAX_BLOCKS, self.partition.k, ceil_div(n_rows, MIN_BLOCK_ROWS))
        cdef double decrease = 0
        job.max_margin = max_margin
        for block in range(n_blocks):
            decrease += job.run_block(block, n_blocks)
        with nogil:
            self.loss = self.partition.group_members()
        return decrease

    def split_and_merge(self, double min_gain_ratio, double min_gain=0, Py_ssize_t n_forced=0, double noise=0):
        """See split_merge.pxi. A round must run before each call."""
        return split_and_merge(self.partition, self.planner, min_gain_ratio, min_gain, n_forced, noise,
                               self.draw_seed())

    def discard_split_plans(self):
        """Make the next split_and_merge consider a new split of every cluster."""
        cdef Py_ssize_t c
        for c in range(self.partition.k):
            self.planner.plans[c].cluster_loss = 0

    def save_partition(self):
        cdef Py_ssize_t n_rows = self.partition.sample.n_rows
        if not self.saved_rows:
            self.saved_rows = <RowState*>self.partition.arena.allocate(n_rows, sizeof(RowState))
        memcpy(self.saved_rows, self.partition.rows, n_rows * sizeof(RowState))

    def restore_partition(self):
        memcpy(self.partition.rows, self.saved_rows, self.partition.sample.n_rows * sizeof(RowState))
        self.recompute_means()

    def compute_offset_loss(self):
        """Σ weight × ‖mean‖² over the clusters of several rows. The error of the encoding is relative to it."""
        cdef Py_ssize_t c, width = self.partition.sample.format.width
        cdef double total = 0
        for c in range(self.partition.k):
            if self.partition.clusters[c].size > 1:
                total += self.partition.clusters[c].weight * compute_distance(&self.partition.means[c, 0],
                                                                              self.partition.zeros, width, 2)
        return total

    def get_labels(self):
        """The cluster of each row of the sample."""
        labels = np.empty(self.partition.sample.n_rows, np.int32)
        cdef int32_t[::1] out = labels
        cdef Py_ssize_t row
        for row in range(out.shape[0]):
            out[row] = self.partition.rows[row].label
        return labels

    def get_points(self):
        """The means, in the coordinates of the sample's rows."""
        cdef SearchSample sample = self.partition.sample
        cdef Py_ssize_t c, j
        points = np.zeros((self.partition.k, sample.rows.n_numeric))
        cdef double[:, ::1] out = points
        cdef RowMeanJob job = RowMeanJob.__new__(RowMeanJob)
        if sample.projection is not None:
            job.partition = self.partition
            job.out = out
            self.partition.pool.run(job, self.partition.k, <double>sample.n_rows * sample.rows.width)
            return points
        for c in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[c, j] = sample.origin[j] + self.partition.means[c, j] / sample.scale
        return points
