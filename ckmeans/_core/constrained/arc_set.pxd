# The interface of arc_set.pyx.

cimport cython
from libc.stdint cimport int32_t, int64_t


cdef struct Arc:
    # From a row to a cluster.
    double cost  # the reference distance
    int64_t flow  # in the incumbent, which satisfies the bounds
    int64_t trial_flow  # the solver's, which need not
    int32_t cluster
    int32_t next_arc  # the arcs of a row form a circular list


@cython.final
cdef class GrowableBuffer:
    cdef object array
    cdef void* start
    cdef Py_ssize_t item_size, capacity

    cdef void* reserve(self, Py_ssize_t count) except NULL nogil


@cython.final
cdef class ArcSet:
    cdef const int64_t[:] supplies
    cdef int32_t[::1] labels
    cdef double[::1] costs
    cdef int32_t[::1] first_arcs  # of each row, or −1
    cdef int32_t[::1] active_rows
    cdef readonly Py_ssize_t n_active, n_arcs
    cdef GrowableBuffer buffer
    cdef Arc* arcs

    cdef int32_t find_or_add_arc(self, int32_t row, int32_t cluster, double cost) except -1 nogil
