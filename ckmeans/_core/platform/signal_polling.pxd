# Lets a serial loop, with or without the GIL, respond to Ctrl-C.

from cpython.exc cimport PyErr_CheckSignals


cdef enum:
    # A unit of work is about one relaxation of an edge.
    WORK_PER_POLL = 1 << 21
    CACHE_MISS_WORK = 64


cdef inline int poll_signals(Py_ssize_t* work_since_poll, Py_ssize_t work) except -1 nogil:
    work_since_poll[0] += work
    if work_since_poll[0] > WORK_PER_POLL:
        work_since_poll[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0
