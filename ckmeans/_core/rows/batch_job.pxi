# The base class of the jobs that read every row once.

from ckmeans._core.platform.arena cimport Arena, PerThreadBuffer, get_thread_buffer
from ckmeans._core.platform.integers cimport ceil_div
from ckmeans._core.platform.thread_pool cimport Job, ThreadPool
from ckmeans._core.rows.batch cimport Batch
# Uses rows/index_lists.pxi: IDENTITY_INDICES
# Uses rows/reader.pxi: RowReader


cdef enum:
    BATCHES_PER_TASK = 8
    MIN_POLLED_WIDTH = 10000  # with wider rows a task is long enough to poll for cancellation after each batch


cdef class BatchJob(Job):
    """Calls process_batch for consecutive batches of rows."""
    cdef RowReader rows
    cdef ThreadPool pool
    cdef Arena arena
    cdef PerThreadBuffer staging
    cdef Py_ssize_t chunk_size
    cdef bint needs_staging  # if true, batch.start is the thread's staging buffer, which process_batch may modify

    cdef int prepare(self, RowReader rows, ThreadPool pool) except -1:
        self.rows = rows
        self.pool = pool
        self.arena = Arena()
        self.staging = rows.allocate_staging(self.arena, pool)
        self.chunk_size = BATCHES_PER_TASK * max(rows.batch_size, 1)
        self.needs_staging = True
        return 0

    cdef int run(self, double cycles_per_row) except -1:
        """`cycles_per_row` estimates the cost of process_batch."""
        cycles_per_row += 4 + self.rows.width / 2.0
        return self.pool.run(self, ceil_div(self.rows.n_rows, self.chunk_size), self.rows.n_rows * cycles_per_row)

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t count, first = task * self.chunk_size, end = min(first + self.chunk_size, self.rows.n_rows)
        cdef double* staging = <double*>get_thread_buffer(self.staging, thread)
        while first < end:
            count = min(self.rows.batch_size, end - first)
            if self.needs_staging:
                self.rows.stage_rows(first, IDENTITY_INDICES, count, staging)
                self.process_batch(first, self.rows.make_staged_batch(staging, IDENTITY_INDICES, count), thread)
            else:
                self.process_batch(first, self.rows.read_batch(first, IDENTITY_INDICES, count, staging), thread)
            first += count
            if self.rows.width > MIN_POLLED_WIDTH and self.pool.is_cancelled(thread):
                return

    cdef void process_batch(self, Py_ssize_t first_row, Batch batch, int thread) noexcept nogil:
        pass
