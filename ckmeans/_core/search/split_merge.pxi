# Moves centers between regions: it merges a cluster into its neighbors, and reuses its center to split another cluster.

from libc.stdint cimport uint64_t, uint8_t
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.search.splitmix cimport draw_uniform
# Uses search/partition.pxi: ClusterState, Partition, RankedCluster, RowState, sort_ranked_clusters, update_stale_means
# Uses search/split_planning.pxi: SplitPlanner


cdef extern from *:
    const double MAX_LOSS_GROWTH "1.15"  # of a cluster, up to which the gain of its last plan serves as an estimate
    const double GAIN_MARGIN "1.25"  # by which a new plan may gain more than that estimate


cdef enum ClusterUse:
    UNUSED
    RECEIVING  # rows of a merged cluster
    SPLIT
    MERGED


cdef void merge_and_split(Partition partition, SplitPlanner planner, Py_ssize_t merged, Py_ssize_t split,
                          uint8_t* uses) noexcept nogil:
    cdef ClusterState* clusters = partition.clusters
    cdef RowState* row
    cdef Py_ssize_t i
    uses[merged] = MERGED
    uses[split] = SPLIT
    planner.plans[merged].cluster_loss = planner.plans[split].cluster_loss = 0
    clusters[merged].is_encoded = clusters[split].is_encoded = False
    for i in range(clusters[merged].start, clusters[merged].start + clusters[merged].count):
        row = partition.rows + partition.members[i]
        row.label = row.runner_up
        clusters[row.label].is_encoded = False
        uses[row.label] = max(uses[row.label], <uint8_t>RECEIVING)
    for i in range(clusters[split].start + planner.plans[split].n_kept, clusters[split].start + clusters[split].count):
        partition.rows[partition.members[i]].label = merged


cdef bint has_merged_runner_up(Partition partition, Py_ssize_t c, const uint8_t* uses) noexcept nogil:
    cdef Py_ssize_t i, start = partition.clusters[c].start
    for i in range(start, start + partition.clusters[c].count):
        if uses[partition.rows[partition.members[i]].runner_up] == MERGED:
            return True
    return False


cdef inline double add_noise(double value, double noise, uint64_t seed, Py_ssize_t index) noexcept nogil:
    return value * (1 + noise * draw_uniform(seed, index))


cdef Py_ssize_t split_and_merge(Partition partition, SplitPlanner planner, double min_gain_ratio, double min_gain,
                                Py_ssize_t n_forced, double noise, uint64_t seed) except -1:
    """Pair the cheapest merges with the best splits, and return the number of pairs.

    After `n_forced` pairs it continues while a split gains over `min_gain` + `min_gain_ratio` × the removal cost. Each
    cost and gain is multiplied by a random factor from 1 to 1 + `noise`.
    Every row must have been scanned since the last call.
    """
    cdef Py_ssize_t i, c, k = partition.k, n_planned = 0, n_estimated = 0, n_pairs = 0, merge_rank = 0
    cdef Arena arena = Arena()
    cdef RankedCluster* splits = <RankedCluster*>arena.allocate(k, sizeof(RankedCluster))
    cdef RankedCluster* merges = <RankedCluster*>arena.allocate(k, sizeof(RankedCluster))
    cdef uint8_t* uses = <uint8_t*>arena.allocate(k, sizeof(uint8_t), zeroed=True)
    cdef ClusterState* clusters = partition.clusters
    for c in range(k):
        merges[c] = RankedCluster(add_noise(clusters[c].removal_cost, noise, seed, k + c), c)
    sort_ranked_clusters(merges, k)
    for c in range(k):
        if clusters[c].loss < MAX_LOSS_GROWTH * planner.plans[c].cluster_loss:
            splits[n_estimated] = RankedCluster(-add_noise(planner.plans[c].gain, noise, seed, 2 * k + c), c)
            n_estimated += 1
        elif n_forced or clusters[c].loss > min_gain + min_gain_ratio * merges[0].key:  # the loss bounds the gain
            planner.requested[n_planned] = c
            n_planned += 1
    sort_ranked_clusters(splits, n_estimated)
    for i in range(n_estimated):  # twice as many as can be paired, because some receive rows of a merged cluster
        if i >= 2 * n_forced and -GAIN_MARGIN * splits[i].key <= min_gain + min_gain_ratio * merges[i // 2].key:
            break
        planner.requested[n_planned] = splits[i].cluster
        n_planned += 1
    planner.plan_splits(n_planned, False, seed)
    for i in range(n_planned):
        c = planner.requested[i]
        splits[i] = RankedCluster(-add_noise(planner.plans[c].gain, noise, seed, 2 * k + c), c)
    sort_ranked_clusters(splits, n_planned)

    for i in range(n_planned):
        c = splits[i].cluster
        if uses[c] != UNUSED or planner.plans[c].gain == 0:
            continue
        while merge_rank < k and (merges[merge_rank].cluster == c or uses[merges[merge_rank].cluster] != UNUSED
                                  or has_merged_runner_up(partition, merges[merge_rank].cluster, uses)):
            merge_rank += 1
        if merge_rank == k:
            break
        if n_pairs >= n_forced and -splits[i].key <= min_gain + min_gain_ratio * merges[merge_rank].key:
            break
        merge_and_split(partition, planner, merges[merge_rank].cluster, c, uses)
        n_pairs += 1
    if n_pairs:
        update_stale_means(partition)
    return n_pairs
