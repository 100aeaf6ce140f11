# A partition of the sample into clusters, with their means. It is the state that the search improves.

cimport cython
from libc.stdint cimport int32_t
from libc.stdlib cimport qsort
from libc.string cimport memset
from ckmeans._core.platform.arena cimport Arena, allocate_array
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.search.point_codec cimport PointFormat, add_point, encode_point
from ckmeans._core.simd.simd cimport F32_LANES, word_t
from ckmeans._core.simd.sizes cimport TILE_ROWS
# Uses search/sample.pxi: PointList, SearchSample
# Uses update/weighted_median.pxi: POLL_INTERVAL


cdef struct RowState:
    int32_t label
    # From the row's last scan.
    int32_t runner_up  # the other cluster that it would cost least to join
    float distance  # squared, to its own mean
    float join_cost  # per unit of weight, of joining `runner_up`


cdef struct ClusterState:
    Py_ssize_t start, count  # of its rows in `members`, as of the last group_members
    Py_ssize_t size  # the current count of rows
    double weight
    # Estimates from the last scan, as of the last group_members.
    double loss
    double removal_cost  # the increase in the loss if all its rows joined their runner-up clusters
    bint is_encoded  # whether encoded_means is up to date


cdef struct RankedCluster:
    double key
    int32_t cluster


cdef int compare_ranked_clusters(const void* a, const void* b) noexcept nogil:
    cdef RankedCluster first = (<const RankedCluster*>a)[0], second = (<const RankedCluster*>b)[0]
    if first.key != second.key:
        return -1 if first.key < second.key else 1
    return first.cluster - second.cluster


cdef inline void sort_ranked_clusters(RankedCluster* ranking, Py_ssize_t count) noexcept nogil:
    """By ascending key. The order is total, so it does not depend on the C library's algorithm."""
    qsort(ranking, count, sizeof(RankedCluster), compare_ranked_clusters)


cdef class Partition:
    cdef SearchSample sample
    cdef ThreadPool pool
    cdef Arena arena
    cdef Py_ssize_t k
    cdef RowState* rows
    cdef ClusterState* clusters
    cdef int32_t* members  # the sample rows, grouped by cluster
    cdef word_t* row_scratch  # one word for each row
    cdef double[:, ::1] means
    cdef word_t* encoded_means
    cdef double* zeros  # one point
    cdef double* values  # scratch for one point, for the calling thread

    def __init__(self, SearchSample sample, Py_ssize_t k, ThreadPool pool):
        self.allocate_rows(sample, k, pool)
        self.means = allocate_array(b"d", (k, sample.format.width), zeroed=True)
        self.encoded_means = <word_t*>self.arena.allocate(k * sample.format.point_words + F32_LANES, sizeof(word_t))
        self.values = <double*>self.arena.allocate(sample.format.width, sizeof(double))
        self.zeros = <double*>self.arena.allocate(sample.format.width, sizeof(double), zeroed=True)

    cdef int allocate_rows(self, SearchSample sample, Py_ssize_t k, ThreadPool pool) except -1:
        """All rows start in cluster 0. No mean is computed yet."""
        self.sample = sample
        self.pool = pool
        self.k = k
        self.arena = Arena()
        self.rows = <RowState*>self.arena.allocate(sample.n_rows, sizeof(RowState), zeroed=True)
        self.clusters = <ClusterState*>self.arena.allocate(k, sizeof(ClusterState), zeroed=True)
        self.members = <int32_t*>self.arena.allocate(sample.n_rows, sizeof(int32_t))
        self.row_scratch = <word_t*>self.arena.allocate(sample.n_rows, sizeof(word_t))
        self.group_members()
        return 0

    cdef double group_members(self) noexcept nogil:
        """Sort `members` by label and renew the clusters' estimates. The result is the estimated loss."""
        cdef const double* weights = &self.sample.weights[0]
        cdef const RowState* rows = self.rows
        cdef ClusterState* clusters = self.clusters
        cdef ClusterState* cluster
        cdef int32_t* members = self.members
        cdef Py_ssize_t c, row, start = 0, n_rows = self.sample.n_rows
        cdef double loss = 0
        for c in range(self.k):
            clusters[c].size = clusters[c].count = 0
            clusters[c].loss = clusters[c].removal_cost = 0
        for row in range(n_rows):
            cluster = clusters + rows[row].label
            cluster.size += 1
            cluster.loss += weights[row] * rows[row].distance
            cluster.removal_cost += weights[row] * (rows[row].join_cost - rows[row].distance)
        for c in range(self.k):
            clusters[c].start = start
            start += clusters[c].size
            loss += clusters[c].loss
        for row in range(n_rows):
            cluster = clusters + rows[row].label
            members[cluster.start + cluster.count] = row
            cluster.count += 1
        return loss

    cdef int compute_stale_means(self) except -1:
        cdef MeanUpdateJob job = MeanUpdateJob.__new__(MeanUpdateJob)
        cdef Py_ssize_t c, n_rows = 0
        for c in range(self.k):
            if not self.clusters[c].is_encoded:
                n_rows += self.clusters[c].count
        job.partition = self
        return self.pool.run(job, self.k, n_rows * (4 + self.sample.format.width / 3.0))

    cdef void compute_mean(self, Py_ssize_t c, const int32_t* members, Py_ssize_t count, int thread) noexcept nogil:
        """Set a cluster's weight and mean to those of `count` sample rows. Without rows it keeps its mean."""
        cdef PointFormat format = self.sample.format
        cdef double* mean = &self.means[c, 0]
        cdef double weight, total_weight = 0
        cdef Py_ssize_t first, i, j
        cdef PointList points
        if count:
            memset(mean, 0, format.width * sizeof(double))
            for first from 0 <= first < count by TILE_ROWS:
                if self.is_cancelled_at(first, thread):
                    return
                self.sample.read_points(members + first, count - first, &points, thread)
                for i in range(min(count - first, <Py_ssize_t>TILE_ROWS)):
                    weight = self.sample.weights[members[first + i]]
                    add_point(&format, points.start + points.indices[i] * format.point_words, weight, mean)
                    total_weight += weight
            for j in range(format.width):
                mean[j] /= total_weight
        self.clusters[c].weight = total_weight
        self.encode_mean(c)

    @cython.final
    cdef inline bint is_cancelled_at(self, Py_ssize_t position, int thread) noexcept nogil:
        """For a loop over tiles: poll about once in POLL_INTERVAL values."""
        cdef Py_ssize_t width = self.sample.format.width
        return position and position * width % POLL_INTERVAL < TILE_ROWS * width and self.pool.is_cancelled(thread)

    @cython.final
    cdef inline word_t* get_encoded_mean(self, Py_ssize_t c) noexcept nogil:
        return self.encoded_means + c * self.sample.format.point_words

    cdef void encode_mean(self, Py_ssize_t c) noexcept nogil:
        encode_point(&self.sample.format, &self.means[c, 0], self.get_encoded_mean(c))
        self.clusters[c].is_encoded = True


@cython.final
cdef class MeanUpdateJob(Job):
    cdef Partition partition

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef ClusterState cluster = self.partition.clusters[task]
        if not cluster.is_encoded:
            self.partition.compute_mean(task, self.partition.members + cluster.start, cluster.count, thread)


@cython.final
cdef class RowMeanJob(Job):
    """The clusters' means in all columns, which a projected point does not determine."""
    cdef Partition partition
    cdef double[:, ::1] out

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef ClusterState cluster = self.partition.clusters[task]
        self.partition.sample.compute_row_mean(self.partition.members + cluster.start, cluster.count, self.out[task],
                                               self.partition.pool, thread)


cdef double update_stale_means(Partition partition) except -1:
    """Regroup the members, and recompute each mean whose `is_encoded` was cleared, and return the estimated loss."""
    cdef double loss
    with nogil:
        loss = partition.group_members()
    partition.compute_stale_means()
    return loss
