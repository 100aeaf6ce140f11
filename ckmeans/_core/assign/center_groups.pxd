# A partition of the centers into groups that share a lower bound. Group g is the packed indices from g × size onwards.

from libc.stdint cimport int32_t


cdef struct CenterGroups:
    Py_ssize_t k, count, size
    int32_t* permutation  # the center at each packed index
    int32_t* group_of  # the group of each center


cdef inline Py_ssize_t get_group_size(CenterGroups groups, Py_ssize_t group) noexcept nogil:
    return min(groups.size, groups.k - group * groups.size)
