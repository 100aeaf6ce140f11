# An indexed binary heap of graph nodes by distance, for Dijkstra's algorithm.
#
# Equal distances leave in the order of arrival. The search is then breadth-first among ties, which bounds the number of
# augmentations as in Edmonds and Karp's algorithm.

from libc.stdint cimport int32_t


cdef struct QueueEntry:
    double distance
    int32_t arrival, node


cdef struct PriorityQueue:
    QueueEntry* entries
    int32_t* positions  # in `entries`, of each node that is queued
    int32_t size


cdef inline bint is_entry_before(QueueEntry a, QueueEntry b) noexcept nogil:
    return a.distance < b.distance or (a.distance == b.distance and a.arrival < b.arrival)


cdef inline void store_queue_entry(PriorityQueue* queue, int32_t position, QueueEntry entry) noexcept nogil:
    queue.entries[position] = entry
    queue.positions[entry.node] = position


cdef inline void sift_entry_up(PriorityQueue* queue, int32_t position, QueueEntry entry) noexcept nogil:
    """Replace the entry at `position` by one that is not after it."""
    while position > 0 and is_entry_before(entry, queue.entries[(position - 1) // 2]):
        store_queue_entry(queue, position, queue.entries[(position - 1) // 2])
        position = (position - 1) // 2
    store_queue_entry(queue, position, entry)


cdef inline int32_t pop_nearest_node(PriorityQueue* queue) noexcept nogil:
    cdef int32_t child, position = 0, node = queue.entries[0].node
    queue.size -= 1
    while 2 * position + 1 < queue.size:
        child = 2 * position + 1
        if is_entry_before(queue.entries[child + 1], queue.entries[child]):
            child += 1
        if not is_entry_before(queue.entries[child], queue.entries[queue.size]):
            break
        store_queue_entry(queue, position, queue.entries[child])
        position = child
    store_queue_entry(queue, position, queue.entries[queue.size])
    return node
