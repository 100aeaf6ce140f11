# Working memory that is aligned to cache lines. Python allocates it, so tracemalloc counts it.

cdef enum:
    CACHE_LINE = 64


cdef struct PerThreadBuffer:
    char* start
    Py_ssize_t stride  # in bytes


cdef class Arena:
    cdef list blocks

    cdef void* allocate(self, Py_ssize_t count, Py_ssize_t item_size, bint zeroed=*) except NULL
    cdef PerThreadBuffer allocate_per_thread(self, Py_ssize_t n_threads, Py_ssize_t count, Py_ssize_t item_size,
                                             bint zeroed=*) except *


cdef object allocate_array(char type_code, tuple shape, bint zeroed=*)


cdef inline void* get_thread_buffer(PerThreadBuffer buffer, int thread) noexcept nogil:
    return buffer.start + thread * buffer.stride
