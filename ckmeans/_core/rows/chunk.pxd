# A chunk: up to MAX_CHUNK consecutive rows that one thread processes as one task.

cdef struct Chunk:
    Py_ssize_t index
    Py_ssize_t first_row, n_rows
    int thread
