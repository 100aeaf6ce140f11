# Solves the transportation problem on an ArcSet by successive shortest paths.
#
# The nodes are the k clusters and a sink, and their potentials are the offsets u. A cluster passes to the sink an
# outflow within its bounds. Sizes and outflows are relative to those of the incumbent. The invariant is that no edge of
# the residual graph has a negative reduced cost:
#
#     cluster a → cluster b:  edge cost + u[b] − u[a]
#     cluster a → sink:       u[sink] − u[a],  if a's outflow is below its maximum
#     sink → cluster b:       u[b] − u[sink],  if b's outflow is above its minimum
#
# So the trial flow is optimal once no node has an excess. One thread does all of this, in scalar float64.

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from ckmeans._core.constrained.arc_set cimport Arc, ArcSet
from ckmeans._core.constrained.cluster_graph cimport ClusterGraph, Edge
from ckmeans._core.constrained.priority_queue cimport PriorityQueue, QueueEntry, pop_nearest_node, sift_entry_up
from ckmeans._core.platform.signal_polling cimport CACHE_MISS_WORK, poll_signals
from ckmeans._core.platform.arena cimport Arena


cdef struct Node:
    int64_t excess  # inflow − outflow
    int64_t outflow, min_outflow, max_outflow
    # The last edge of the shortest path: its cost, its source, and its index in the source's list.
    double parent_cost
    int32_t parent, parent_edge


cdef struct PathSegment:
    int32_t start  # a cluster
    int32_t source_arc, target_arc


@cython.final
cdef class ShortestPathSolver:
    cdef ArcSet arc_set
    cdef ClusterGraph graph
    cdef Arena arena
    cdef int32_t sink  # equals k
    cdef Node* nodes
    cdef double[::1] offsets
    cdef double* distances  # infinite for a node that the search has not reached
    cdef int32_t* reached
    cdef int32_t* targets
    cdef int32_t n_reached, n_targets
    cdef PriorityQueue queue
    cdef double absolute_tolerance, relative_tolerance
    cdef Py_ssize_t stride, work_since_poll

    def __init__(self, ArcSet arc_set, int32_t k):
        self.arc_set = arc_set
        self.graph = ClusterGraph(k)
        self.sink = k
        self.arena = Arena()
        self.nodes = <Node*>self.arena.allocate(k + 1, sizeof(Node), zeroed=True)
        self.distances = <double*>self.arena.allocate(k + 1, sizeof(double))
        self.reached = <int32_t*>self.arena.allocate(k + 1, sizeof(int32_t))
        self.targets = <int32_t*>self.arena.allocate(k + 1, sizeof(int32_t))
        self.queue.entries = <QueueEntry*>self.arena.allocate(k + 1, sizeof(QueueEntry))
        self.queue.positions = <int32_t*>self.arena.allocate(k + 1, sizeof(int32_t))
        for node in range(k + 1):
            self.distances[node] = INFINITY

    def start(self, double[::1] offsets, const int64_t[::1] max_decrease, const int64_t[::1] max_increase,
              Py_ssize_t stride, double absolute_tolerance, double relative_tolerance):
        """Start from the flow that `offsets` imply, and return the total excess. `solve` updates `offsets` in place.

        Only every `stride`-th active row takes part, and the allowed changes of the sizes are divided by `stride`. A
        reduced cost within the tolerances counts as 0, so that rounding errors break no tie.
        """
        cdef Py_ssize_t i
        cdef int32_t cluster
        cdef Node* node
        cdef double total_excess = 0
        self.offsets = offsets
        self.stride = stride
        self.absolute_tolerance = absolute_tolerance
        self.relative_tolerance = relative_tolerance
        with nogil:
            for cluster in range(self.sink + 1):
                self.nodes[cluster].excess = 0
            for i from 0 <= i < self.arc_set.n_active by stride:
                self.start_row(self.arc_set.first_arcs[self.arc_set.active_rows[i]])
                poll_signals(&self.work_since_poll, CACHE_MISS_WORK)
            for cluster in range(self.sink):
                node = &self.nodes[cluster]
                node.min_outflow = -(max_decrease[cluster] // stride)
                node.max_outflow = max_increase[cluster] // stride
                if offsets[cluster] == offsets[self.sink]:
                    node.outflow = min(max(node.excess, node.min_outflow), node.max_outflow)
                else:
                    node.outflow = node.max_outflow if offsets[cluster] > offsets[self.sink] else node.min_outflow
                node.excess -= node.outflow
                self.nodes[self.sink].excess += node.outflow
                total_excess += max(node.excess, 0)
        return total_excess + max(self.nodes[self.sink].excess, 0)

    cdef inline double get_tolerance(self, double cost, double offset) noexcept nogil:
        return self.absolute_tolerance + self.relative_tolerance * (fabs(cost) + fabs(offset))

    cdef void start_row(self, int32_t first) noexcept nogil:
        cdef Arc* arcs = self.arc_set.arcs
        cdef int32_t arc = first, best = first
        cdef int64_t moved_flow = 0
        cdef double value, limit = INFINITY
        while True:
            value = arcs[arc].cost + self.offsets[arcs[arc].cluster]
            if value < limit:
                limit = value
                best = arc
            arc = arcs[arc].next_arc
            if arc == first:
                break
        limit += self.get_tolerance(arcs[first].cost, self.offsets[arcs[first].cluster])
        while True:
            arcs[arc].trial_flow = arcs[arc].flow
            if arcs[arc].flow and arcs[arc].cost + self.offsets[arcs[arc].cluster] > limit:
                moved_flow += arcs[arc].flow
                self.nodes[arcs[arc].cluster].excess -= arcs[arc].flow
                arcs[arc].trial_flow = 0
            arc = arcs[arc].next_arc
            if arc == first:
                break
        arcs[best].trial_flow += moved_flow
        self.nodes[arcs[best].cluster].excess += moved_flow

    def solve(self):
        """Remove every excess. The sink absorbs those of the clusters, and then supplies the remaining deficits."""
        cdef int32_t source, cluster
        with nogil:
            self.build_graph()
            for source in range(self.sink + 1):
                while self.nodes[source].excess > 0:
                    self.route_excess(source)
            for cluster in range(self.sink):  # `start` compares these exactly, so their rounding errors are removed
                if self.nodes[cluster].outflow < self.nodes[cluster].max_outflow:
                    self.offsets[cluster] = min(self.offsets[cluster], self.offsets[self.sink])
                if self.nodes[cluster].outflow > self.nodes[cluster].min_outflow:
                    self.offsets[cluster] = max(self.offsets[cluster], self.offsets[self.sink])

    def add_size_changes(self, int64_t[::1] sizes):
        """Convert the sizes of the incumbent to those of the trial flow, which must have no excess."""
        for cluster in range(self.sink):
            sizes[cluster] += self.nodes[cluster].outflow

    cdef int build_graph(self) except -1 nogil:
        cdef Arc* arcs = self.arc_set.arcs
        cdef Py_ssize_t i
        cdef int32_t arc, first
        self.graph.reset(arcs)
        for i from 0 <= i < self.arc_set.n_active by self.stride:
            arc = first = self.arc_set.first_arcs[self.arc_set.active_rows[i]]
            while True:
                if arcs[arc].trial_flow:
                    self.graph.insert_moves(arc)
                    poll_signals(&self.work_since_poll, CACHE_MISS_WORK)
                arc = arcs[arc].next_arc
                if arc == first:
                    break
        return 0

    cdef int route_excess(self, int32_t source) except -1 nogil:
        """Find the nearest deficits, make the paths to them tight, and augment along these."""
        cdef double radius = self.find_targets(source)
        cdef int32_t i, node
        cdef int64_t amount
        for i in range(self.n_reached):
            node = self.reached[i]
            if self.distances[node] < radius:
                self.offsets[node] += radius - self.distances[node]
            self.distances[node] = INFINITY
        for i in range(self.n_targets):
            amount = self.find_bottleneck(source, self.targets[i])
            while amount > 0:
                self.augment_path(source, self.targets[i], amount)
                amount = self.find_bottleneck(source, self.targets[i])
        return 0

    cdef double find_targets(self, int32_t source) except -1 nogil:
        """Run Dijkstra's algorithm until the targets cover the source's excess, and return the last one's distance.

        The incumbent is feasible, so there is a target.
        """
        cdef int64_t remaining = self.nodes[source].excess
        cdef int32_t node
        cdef double radius = 0
        self.n_reached = self.n_targets = self.queue.size = 0
        self.relax_edge(source, source, 0, 0, 0)
        while self.queue.size:
            node = pop_nearest_node(&self.queue)
            if node != source and (node == self.sink or self.nodes[node].excess < 0):
                self.targets[self.n_targets] = node
                self.n_targets += 1
                radius = self.distances[node]
                remaining += self.nodes[node].excess
                if node == self.sink or remaining <= 0:
                    break
            if node == self.sink:
                self.relax_sink_edges()
            else:
                self.relax_cluster_edges(node)
        return radius

    cdef int relax_cluster_edges(self, int32_t cluster) except -1 nogil:
        cdef const Edge* edges = self.graph.edges + self.graph.edge_lists[cluster].start
        cdef const double* offsets = &self.offsets[0]
        cdef const double* distances = self.distances
        cdef int32_t index, count = self.graph.edge_lists[cluster].count
        cdef double reduced_cost, distance = distances[cluster], offset = offsets[cluster]
        if self.nodes[cluster].outflow < self.nodes[cluster].max_outflow:
            self.relax_edge(cluster, self.sink, 0, 0, distance + max(offsets[self.sink] - offset, 0))
        for index in range(count):
            reduced_cost = edges[index].cost + (offsets[edges[index].target] - offset)
            if distance + reduced_cost < distances[edges[index].target]:
                if reduced_cost <= self.get_tolerance(edges[index].cost, offset):
                    reduced_cost = 0
                self.relax_edge(cluster, edges[index].target, index, edges[index].cost, distance + reduced_cost)
        return poll_signals(&self.work_since_poll, count + CACHE_MISS_WORK)

    cdef int relax_sink_edges(self) except -1 nogil:
        cdef int32_t cluster
        for cluster in range(self.sink):
            if self.nodes[cluster].outflow > self.nodes[cluster].min_outflow:
                self.relax_edge(self.sink, cluster, 0, 0, max(self.offsets[cluster] - self.offsets[self.sink], 0))
        return poll_signals(&self.work_since_poll, self.sink)

    cdef inline void relax_edge(self, int32_t parent, int32_t node, int32_t index, double cost,
                                double distance) noexcept nogil:
        if not distance < self.distances[node]:
            return
        cdef QueueEntry entry = QueueEntry(distance, self.n_reached, node)
        if self.distances[node] == INFINITY:
            self.reached[self.n_reached] = node
            self.n_reached += 1
            self.queue.positions[node] = self.queue.size
            self.queue.size += 1
        self.distances[node] = distance
        self.nodes[node].parent = parent
        self.nodes[node].parent_edge = index
        self.nodes[node].parent_cost = cost
        sift_entry_up(&self.queue, self.queue.positions[node], entry)

    cdef inline Edge* get_parent_edge(self, int32_t node) noexcept nogil:
        return self.graph.edges + self.graph.edge_lists[self.nodes[node].parent].start + self.nodes[node].parent_edge

    cdef PathSegment get_last_segment(self, int32_t source, int32_t node) noexcept nogil:
        """The last edges on the path to the cluster `node` that move one row. Its `start` is −1 if one is not tight.

        Merging them keeps a small flow of that row, in a cluster between, from limiting the augmentation.
        """
        cdef PathSegment segment = PathSegment(node, -1, -1)
        cdef Edge* edge
        while segment.start != source and self.nodes[segment.start].parent != self.sink:
            edge = self.get_parent_edge(segment.start)
            if edge.cost > self.nodes[segment.start].parent_cost:
                return PathSegment(-1, -1, -1)
            if segment.start == node:
                segment.target_arc = self.graph.nodes[edge.heap].target_arc
            elif self.graph.nodes[edge.heap].target_arc != segment.source_arc:
                break
            segment.source_arc = self.graph.nodes[edge.heap].source_arc
            segment.start = self.nodes[segment.start].parent
        return segment

    cdef int64_t find_bottleneck(self, int32_t source, int32_t node) noexcept nogil:
        """The flow that the path to the target `node` can take."""
        cdef int64_t amount = self.nodes[source].excess
        cdef int32_t parent
        cdef PathSegment segment
        if node != self.sink:
            amount = min(amount, -self.nodes[node].excess)
        while node != source and amount > 0:
            parent = self.nodes[node].parent
            if node == self.sink:
                amount = min(amount, self.nodes[parent].max_outflow - self.nodes[parent].outflow)
            elif parent == self.sink:
                amount = min(amount, self.nodes[node].outflow - self.nodes[node].min_outflow)
            else:
                segment = self.get_last_segment(source, node)
                if segment.start < 0:
                    return 0
                amount = min(amount, self.arc_set.arcs[segment.source_arc].trial_flow)
                parent = segment.start
            node = parent
        return amount

    cdef int augment_path(self, int32_t source, int32_t node, int64_t amount) except -1 nogil:
        """The walk is from the target backwards, so that no move changes an edge that is still to be used."""
        cdef int32_t parent
        cdef PathSegment segment
        self.nodes[source].excess -= amount
        self.nodes[node].excess += amount
        while node != source:
            parent = self.nodes[node].parent
            if node == self.sink:
                self.nodes[parent].outflow += amount
            elif parent == self.sink:
                self.nodes[node].outflow -= amount
            else:
                segment = self.get_last_segment(source, node)
                self.graph.move_flow(segment.source_arc, segment.target_arc, amount)
                parent = segment.start
                poll_signals(&self.work_since_poll, CACHE_MISS_WORK)
            node = parent
        return 0
