# Pairing heaps whose nodes share one array. A heap is the index of its root, or NO_NODE if it is empty.
#
# An insertion takes constant time, so a heap that is never popped is never sorted.

from libc.stdint cimport int32_t
from ckmeans._core.platform.signal_polling cimport CACHE_MISS_WORK, poll_signals


cdef enum:
    NO_NODE = -1


cdef struct HeapNode:
    double key
    int32_t source_arc, target_arc  # the payload
    int32_t child, sibling


cdef inline int32_t merge_heaps(HeapNode* nodes, int32_t first, int32_t second) noexcept nogil:
    """Neither heap may be empty. In a tie, `first` is the root."""
    if nodes[second].key < nodes[first].key:
        first, second = second, first
    nodes[second].sibling = nodes[first].child
    nodes[first].child = second
    return first


cdef inline int32_t remove_root(HeapNode* nodes, int32_t root, Py_ssize_t* work_since_poll) except -2 nogil:
    """Merge the children in pairs, then merge the pairs in reverse order, and return the new root."""
    cdef int32_t merged, second, pairs = NO_NODE, remaining = nodes[root].child
    while remaining != NO_NODE:
        poll_signals(work_since_poll, CACHE_MISS_WORK)
        merged = remaining
        second = remaining = nodes[merged].sibling
        if second != NO_NODE:
            remaining = nodes[second].sibling
            merged = merge_heaps(nodes, merged, second)
        nodes[merged].sibling = pairs
        pairs = merged
    root = pairs
    remaining = NO_NODE if root == NO_NODE else nodes[root].sibling
    while remaining != NO_NODE:
        poll_signals(work_since_poll, CACHE_MISS_WORK)
        second = remaining
        remaining = nodes[second].sibling
        root = merge_heaps(nodes, root, second)
    return root
