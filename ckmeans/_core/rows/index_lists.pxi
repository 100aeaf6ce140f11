# Constant index lists, for functions that take their rows by index.

from libc.stdint cimport int32_t
from libc.string cimport memcpy
from ckmeans._core.simd.sizes cimport LIST_PADDING, MAX_CHUNK


cdef int32_t[MAX_CHUNK + LIST_PADDING] identity_storage = range(MAX_CHUNK + LIST_PADDING)
cdef int32_t[MAX_CHUNK + LIST_PADDING] zero_storage
# These are pointers because Cython copies an array that is assigned to a struct member.
cdef const int32_t* IDENTITY_INDICES = identity_storage
cdef const int32_t* ZERO_INDICES = zero_storage


cdef inline void fill_identity(int32_t* indices, Py_ssize_t count) noexcept nogil:
    memcpy(indices, IDENTITY_INDICES, count * sizeof(int32_t))
