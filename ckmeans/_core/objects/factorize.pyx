"""Factorizes an object array of strings."""
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memset

cdef enum:
    CACHE_BITS = 12
    MISSING = -1
    UNSUPPORTED = -2

cdef struct CacheEntry:
    PyObject* value
    Py_ssize_t index


cdef Py_ssize_t find_index(value, missing_value, dict index_by_text) except -3:
    if type(value) is str:
        index = index_by_text.get(value)
        if index is None:
            index = len(index_by_text)
            index_by_text[value] = index
        return index
    if value is None or value is missing_value or (type(value) is float and <double>value != <double>value):
        return MISSING
    return UNSUPPORTED


def factorize_strings(values, missing_value, dict index_by_text, Py_ssize_t[::1] indices):
    """Write the index of each string, adding new ones to `index_by_text`, and −1 for None, NaN or `missing_value`.

    `values` is a 1-D object array. Return False at the first value of any other type.

    The rows of a column mostly share their string objects, so a cache by address avoids most dict lookups. No Python
    code runs in the loop, so the array keeps its objects alive, and their addresses stay valid.
    """
    cdef CacheEntry cache[1 << CACHE_BITS]
    cdef CacheEntry* entry
    cdef PyObject* value
    cdef Py_buffer view
    cdef Py_ssize_t row
    if values.dtype.kind != "O" or values.shape != (indices.shape[0],):
        raise ValueError(f"values must be an object array of shape ({indices.shape[0]},).")
    memset(cache, 0, sizeof(cache))
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    try:
        for row in range(indices.shape[0]):
            value = (<PyObject**>(<char*>view.buf + row * view.strides[0]))[0]
            if value == NULL:  # NumPy reads it as None
                value = <PyObject*>None
            entry = &cache[<uint64_t><uintptr_t>value * 0x9E3779B97F4A7C15ull >> (64 - CACHE_BITS)]
            if entry.value != value:
                entry.value = value
                entry.index = find_index(<object>value, missing_value, index_by_text)
                if entry.index == UNSUPPORTED:
                    return False
            indices[row] = entry.index
    finally:
        PyBuffer_Release(&view)
    return True
