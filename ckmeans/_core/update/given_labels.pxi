# Updates a labeling from labels that no assigner has computed.

cimport cython
from libc.stdint cimport int32_t
from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.chunk cimport Chunk
from ckmeans._core.simd.sizes cimport LIST_PADDING, MAX_CHUNK, MAX_PREFETCH_ROWS
# Uses rows/reader.pxi: RowReader
# Uses update/labeling.pxi: Labeling


@cython.final
cdef class LabelCommitJob(Job):
    cdef Labeling labeling
    cdef const int32_t[::1] labels
    cdef bint is_first_pass
    cdef PerThreadBuffer staging, index_lists

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t first = task * MAX_CHUNK
        cdef Py_ssize_t count = min(self.labeling.rows.n_rows - first, <Py_ssize_t>MAX_CHUNK)
        self.labeling.commit_labels(Chunk(task, first, count, thread), self.labels[first:], self.is_first_pass,
                                    <int32_t*>get_thread_buffer(self.index_lists, thread),
                                    <double*>get_thread_buffer(self.staging, thread))


def commit_given_labels(Labeling labeling, const int32_t[::1] labels, bint is_first_pass, ThreadPool pool):
    """Do what an assigner would if it found `labels`."""
    cdef LabelCommitJob job = LabelCommitJob.__new__(LabelCommitJob)
    cdef RowReader rows = labeling.rows
    cdef Arena arena = Arena()
    job.labeling = labeling
    job.labels = labels
    job.is_first_pass = is_first_pass
    job.staging = rows.allocate_staging(arena, pool)
    job.index_lists = arena.allocate_per_thread(pool.size, MAX_CHUNK + LIST_PADDING + MAX_PREFETCH_ROWS,
                                                sizeof(int32_t))
    pool.run(job, ceil_div(rows.n_rows, MAX_CHUNK), rows.n_rows * (2 + rows.width / (1.0 if is_first_pass else 8.0)))
