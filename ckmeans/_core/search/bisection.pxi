# The initial partition: starting from one cluster, repeatedly split the clusters with the largest gains.

from libc.stdint cimport uint64_t
from ckmeans._core.platform.arena cimport Arena
from ckmeans._core.search.splitmix cimport derive_seed
# Uses search/partition.pxi: ClusterState, Partition, RankedCluster, sort_ranked_clusters
# Uses search/split_planning.pxi: SplitPlanner


cdef Py_ssize_t bisect_sample(Partition partition, SplitPlanner planner, uint64_t seed) except -1:
    """Return the number of clusters, which is below k only if none of them can be split."""
    cdef Arena arena = Arena()
    cdef RankedCluster* ranking = <RankedCluster*>arena.allocate(partition.k, sizeof(RankedCluster))
    cdef ClusterState* clusters = partition.clusters
    cdef Py_ssize_t i, c, n_kept, n_splits, n_clusters = 1
    planner.requested[0] = 0
    planner.plan_splits(1, True, seed)
    while n_clusters < partition.k:
        for c in range(n_clusters):
            ranking[c] = RankedCluster(-planner.plans[c].gain, c)
        sort_ranked_clusters(ranking, n_clusters)
        # A split's two parts seldom gain over half as much as it did, so this nearly follows the greedy order.
        # Splitting at least an eighth of the clusters bounds the number of steps on heavy-tailed data.
        n_splits = 0
        while (n_splits < min(n_clusters, partition.k - n_clusters) and ranking[n_splits].key < 0
               and (2 * ranking[n_splits].key <= ranking[0].key or 8 * n_splits < n_clusters)):
            n_splits += 1
        if n_splits == 0:
            break
        for i in range(n_splits):
            c = ranking[i].cluster
            n_kept = planner.plans[c].n_kept
            clusters[n_clusters].start = clusters[c].start + n_kept
            clusters[n_clusters].count = clusters[c].count - n_kept
            clusters[c].count = n_kept
            planner.requested[2 * i] = c
            planner.requested[2 * i + 1] = n_clusters
            n_clusters += 1
        if n_clusters < partition.k:
            planner.plan_splits(2 * n_splits, True, derive_seed(seed, n_clusters))
    for c in range(n_clusters):
        for i in range(clusters[c].start, clusters[c].start + clusters[c].count):
            partition.rows[partition.members[i]].label = c
    return n_clusters
