# The residual graph of the trial flow, contracted to the clusters.
#
# A move takes flow from one arc of a row to another, and costs the difference of their costs. The edge from cluster a
# to cluster b has a heap of the moves between them. Their keys do not depend on the offsets. A move is stale if its
# source arc has no flow, and is removed once it is the root.

import numpy as np
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset
from ckmeans._core.constrained.arc_set cimport Arc, GrowableBuffer
from ckmeans._core.constrained.pairing_heap cimport HeapNode, NO_NODE, merge_heaps, remove_root


cdef enum:
    MIN_EDGE_CAPACITY = 8
    MAX_EDGE_HINTS = 1 << 18


@cython.final
cdef class ClusterGraph:
    def __init__(self, k):
        self.k = k
        self.edge_hints = np.zeros(min(1 << (k * k).bit_length(), MAX_EDGE_HINTS), np.int32)
        self.list_buffer = GrowableBuffer(sizeof(EdgeList))
        self.edge_buffer = GrowableBuffer(sizeof(Edge))
        self.node_buffer = GrowableBuffer(sizeof(HeapNode))

    cdef int reset(self, Arc* arcs) except -1 nogil:
        """Remove all edges."""
        self.arcs = arcs
        self.edge_lists = <EdgeList*>self.list_buffer.reserve(self.k)
        memset(self.edge_lists, 0, self.k * sizeof(EdgeList))
        self.edges = <Edge*>self.edge_buffer.reserve(1)
        self.n_edges = self.n_nodes = 0
        self.free_nodes = NO_NODE
        return 0

    cdef Edge* find_or_add_edge(self, int32_t source, int32_t target) except NULL nogil:
        """An addition may relocate the edges, but an edge keeps its index in its list."""
        cdef EdgeList* edge_list = &self.edge_lists[source]
        cdef Edge* edges = self.edges + edge_list.start
        # A direct-mapped cache of the linear search.
        cdef int32_t* hint = &self.edge_hints[(source * self.k + target) & (self.edge_hints.shape[0] - 1)]
        cdef int32_t index = 0
        if hint[0] < edge_list.count and edges[hint[0]].target == target:
            return edges + hint[0]
        while index < edge_list.count and edges[index].target != target:
            index += 1
        hint[0] = index
        if index < edge_list.count:
            return edges + index
        if index == edge_list.capacity:
            edge_list.capacity = max(2 * edge_list.capacity, MIN_EDGE_CAPACITY)
            self.edges = <Edge*>self.edge_buffer.reserve(self.n_edges + edge_list.capacity)
            edges = self.edges + self.n_edges
            memcpy(edges, self.edges + edge_list.start, edge_list.count * sizeof(Edge))
            edge_list.start = self.n_edges
            self.n_edges += edge_list.capacity
        edges[index] = Edge(INFINITY, target, NO_NODE)
        edge_list.count += 1
        return edges + index

    cdef int insert_moves(self, int32_t source_arc) except -1 nogil:
        """Add the moves from an arc that has gained flow."""
        cdef Arc source = self.arcs[source_arc]
        cdef int32_t node, arc = source.next_arc
        cdef Edge* edge
        while arc != source_arc:
            node = self.free_nodes
            if node == NO_NODE:
                node = self.n_nodes
                self.n_nodes += 1
                if self.n_nodes > self.node_buffer.capacity:
                    self.nodes = <HeapNode*>self.node_buffer.reserve(self.n_nodes)
            else:
                self.free_nodes = self.nodes[node].sibling
            self.nodes[node] = HeapNode(self.arcs[arc].cost - source.cost, source_arc, arc, NO_NODE, NO_NODE)
            edge = self.find_or_add_edge(source.cluster, self.arcs[arc].cluster)
            edge.heap = node if edge.heap == NO_NODE else merge_heaps(self.nodes, edge.heap, node)
            edge.cost = self.nodes[edge.heap].key
            arc = self.arcs[arc].next_arc
        return 0

    cdef int remove_moves(self, int32_t source_arc) except -1 nogil:
        """Remove the stale roots that an arc has left by losing its flow."""
        cdef int32_t root, arc = self.arcs[source_arc].next_arc
        cdef Edge* edge
        while arc != source_arc:
            edge = self.find_or_add_edge(self.arcs[source_arc].cluster, self.arcs[arc].cluster)
            while edge.heap != NO_NODE and self.arcs[self.nodes[edge.heap].source_arc].trial_flow == 0:
                root = edge.heap
                edge.heap = remove_root(self.nodes, root, &self.work_since_poll)
                self.nodes[root].sibling = self.free_nodes
                self.free_nodes = root
            edge.cost = INFINITY if edge.heap == NO_NODE else self.nodes[edge.heap].key
            arc = self.arcs[arc].next_arc
        return 0

    cdef int move_flow(self, int32_t source_arc, int32_t target_arc, int64_t amount) except -1 nogil:
        self.arcs[source_arc].trial_flow -= amount
        self.arcs[target_arc].trial_flow += amount
        if self.arcs[source_arc].trial_flow == 0:
            self.remove_moves(source_arc)
        if self.arcs[target_arc].trial_flow == amount:
            self.insert_moves(target_arc)
        return 0
