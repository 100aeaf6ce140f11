# The interface of thread_pool.pyx.

from ckmeans._core.platform.os_calls cimport os_monitor, os_thread


cdef class Job:
    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil


cdef struct Worker:
    Py_ssize_t next_task
    Py_ssize_t end_task
    os_thread thread
    void* pool
    int index
    char false_sharing_padding[128]


cdef class ThreadPool:
    cdef readonly int size
    cdef bint avoid_oversubscription
    cdef Worker* workers
    cdef int n_started, n_active  # both count the calling thread, which is worker 0
    cdef Py_ssize_t fork_count
    cdef double elapsed_cycles  # the sum of the jobs' estimates
    cdef double next_poll_time
    cdef void* job
    cdef object signal_error
    # These are read and written atomically.
    cdef Py_ssize_t epoch  # incremented to wake the workers
    cdef Py_ssize_t is_job_open, n_in_job, n_waiting, is_closing, cancelled
    cdef os_monitor monitor  # on which idle workers wait

    cdef int run(self, Job job, Py_ssize_t n_tasks, double cycles) except -1
    cdef bint is_cancelled(self, int thread) noexcept nogil
    cdef void _run_parallel(self, Job job, Py_ssize_t n_tasks) noexcept
    cdef void _check_signals(self) noexcept
    cdef void _reset(self) noexcept
    cdef void _start_workers(self, int n_threads) noexcept
    cdef void _join_workers(self) noexcept
    cdef void _notify_workers(self) noexcept nogil
    cdef void _run_tasks(self, int thread) noexcept nogil
    cdef void _run_worker_loop(self, int thread) noexcept nogil
