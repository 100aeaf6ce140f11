# Integer rounding, for sizes that are not negative.

cdef inline Py_ssize_t ceil_div(Py_ssize_t dividend, Py_ssize_t divisor) noexcept nogil:
    return (dividend + divisor - 1) // divisor


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return ceil_div(count, multiple) * multiple


cdef inline Py_ssize_t round_down(Py_ssize_t count, Py_ssize_t power_of_two) noexcept nogil:
    return count & -power_of_two


cdef inline Py_ssize_t get_tail_offset(Py_ssize_t count, Py_ssize_t power_of_two) noexcept nogil:
    """The start of the last block, full or partial, when `count` elements are read in blocks of `power_of_two`."""
    return round_down(max(count - 1, 0), power_of_two)
