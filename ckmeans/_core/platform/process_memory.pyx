"""The memory limit and the resident set of this process."""
import mmap

from . cimport os_calls


def get_memory_limit():
    """The lowest resource limit, or on Windows job limit, in bytes. It is at least 2^63 - 1 if there is none."""
    return os_calls.get_memory_limit()


def evict_mapped_pages(mapping, Py_ssize_t start, Py_ssize_t end):
    """Remove the bytes [start, end) of a read-only file `mapping` from the resident set. Later reads restore them."""
    cdef const unsigned char[::1] view = mapping
    if not isinstance(mapping, mmap.mmap):  # Linux would replace the pages of the heap with zeros
        raise TypeError(f"mapping must be an mmap, got {type(mapping).__name__}.")
    if not 0 <= start <= end <= view.shape[0]:
        raise ValueError(f"[{start}, {end}) is not within the mapping's {view.shape[0]} bytes.")
    start -= start % mmap.PAGESIZE
    os_calls.evict_pages(&view[0] + start, end - start)
