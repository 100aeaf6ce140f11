# The interface of cluster_graph.pyx.

cimport cython
from libc.stdint cimport int32_t, int64_t
from ckmeans._core.constrained.arc_set cimport Arc, GrowableBuffer
from ckmeans._core.constrained.pairing_heap cimport HeapNode


cdef struct Edge:
    double cost  # the key of the heap's root, or infinity
    int32_t target
    int32_t heap


cdef struct EdgeList:
    int32_t start, count, capacity


@cython.final
cdef class ClusterGraph:
    cdef Arc* arcs
    cdef EdgeList* edge_lists  # of each cluster
    cdef Edge* edges
    cdef HeapNode* nodes
    cdef int32_t[::1] edge_hints
    cdef Py_ssize_t k, n_edges, n_nodes, work_since_poll
    cdef int32_t free_nodes  # a list that is linked by `sibling`
    cdef GrowableBuffer list_buffer, edge_buffer, node_buffer

    cdef int reset(self, Arc* arcs) except -1 nogil
    cdef Edge* find_or_add_edge(self, int32_t source, int32_t target) except NULL nogil
    cdef int insert_moves(self, int32_t source_arc) except -1 nogil
    cdef int remove_moves(self, int32_t source_arc) except -1 nogil
    cdef int move_flow(self, int32_t source_arc, int32_t target_arc, int64_t amount) except -1 nogil
