"""Aligned working memory: arrays for typed memoryviews, and an arena for structs and packed words."""
cimport cython
from cpython.bytearray cimport PyByteArray_AsString, PyByteArray_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memset

from .integers cimport round_up

import numpy as np

cdef enum:
    MIN_HUGE_PAGE_BYTES = 1 << 22  # from this size NumPy requests huge pages, which fault in several times faster
    ZEROED_BYTES_PER_POLL = 1 << 23  # page faults can take a second for each GB
    MAX_DIMENSIONS = 3


cdef object allocate_block(Py_ssize_t n_bytes, bint zeroed, char** start):
    """Return the owner of a new block, and write the block's aligned address to `start`."""
    cdef unsigned char[::1] view
    cdef Py_ssize_t offset
    if n_bytes < MIN_HUGE_PAGE_BYTES:
        owner = PyByteArray_FromStringAndSize(NULL, n_bytes + CACHE_LINE)
        start[0] = PyByteArray_AsString(owner)
    else:
        owner = np.empty(n_bytes + CACHE_LINE, np.uint8)
        view = owner
        start[0] = <char*>&view[0]
    start[0] += (-<size_t>start[0]) % CACHE_LINE
    if zeroed:
        for offset from 0 <= offset < n_bytes by ZEROED_BYTES_PER_POLL:
            if offset:
                PyErr_CheckSignals()
            memset(start[0] + offset, 0, min(n_bytes - offset, <Py_ssize_t>ZEROED_BYTES_PER_POLL))
    return owner


cdef class Arena:
    """Owns the blocks that it allocates, and frees them together."""

    def __cinit__(self):
        self.blocks = []

    cdef void* allocate(self, Py_ssize_t count, Py_ssize_t item_size, bint zeroed=False) except NULL:
        cdef char* start
        self.blocks.append(allocate_block(count * item_size, zeroed, &start))
        return start

    cdef PerThreadBuffer allocate_per_thread(self, Py_ssize_t n_threads, Py_ssize_t count, Py_ssize_t item_size,
                                             bint zeroed=False) except *:
        """`count` items for each thread. The stride prevents false sharing, also under adjacent-line prefetch."""
        cdef Py_ssize_t stride = round_up(count * item_size, 2 * CACHE_LINE)
        return PerThreadBuffer(<char*>self.allocate(n_threads, stride, zeroed), stride)


@cython.final
cdef class AlignedArray:
    """Exports a block as a C-contiguous buffer. Unlike a NumPy array it is aligned, and it is cheaper to create."""
    cdef object owner
    cdef char* start
    cdef char format[2]
    cdef int ndim
    cdef Py_ssize_t n_bytes
    cdef Py_ssize_t shape[MAX_DIMENSIONS]
    cdef Py_ssize_t strides[MAX_DIMENSIONS]

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        buffer.obj = self
        buffer.buf = self.start
        buffer.len = self.n_bytes
        buffer.readonly = False
        buffer.format = self.format
        buffer.itemsize = self.strides[self.ndim - 1]
        buffer.ndim = self.ndim
        buffer.shape = self.shape
        buffer.strides = self.strides
        buffer.suboffsets = NULL
        buffer.internal = NULL


cdef dict ITEM_SIZES = {ord("B"): 1, ord("H"): 2, ord("i"): 4, ord("f"): 4, ord("d"): 8}


cdef object allocate_array(char type_code, tuple shape, bint zeroed=False):
    """An array of up to MAX_DIMENSIONS to assign to a typed memoryview. `type_code` is that of the struct module."""
    cdef AlignedArray array = AlignedArray.__new__(AlignedArray)
    cdef int axis
    array.format[0] = type_code
    array.ndim = len(shape)
    array.n_bytes = ITEM_SIZES[type_code]
    for axis in reversed(range(array.ndim)):
        array.shape[axis] = shape[axis]
        array.strides[axis] = array.n_bytes
        array.n_bytes *= array.shape[axis]
    array.owner = allocate_block(array.n_bytes, zeroed, &array.start)
    return array
