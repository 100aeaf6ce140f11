"""A fork-join thread pool with work stealing, scoped to one public call.

Workers start once the call has done enough work to amortize them, and are joined when it ends. So no thread exists
between calls for a fork to break, and none outlives an interrupt. Between jobs workers spin briefly, since an iteration
can take less time than waking a thread.
"""
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport calloc, free

from . cimport os_calls
from .os_calls cimport atomic_add, atomic_get, atomic_set, get_monotonic_seconds, sched_yield

cdef double MIN_PARALLEL_CYCLES = 2e4  # of one job
cdef double MIN_CYCLES_PER_THREAD = 4e5  # of all jobs so far
cdef double SERIAL_WARMUP_CYCLES = 1.2e6  # with avoid_oversubscription: a second thread slows a fit of under 3 ms
cdef double POLL_INTERVAL_SECONDS = 0.02
cdef int MAX_SPINS = 2000

# Both are guarded by the GIL.
cdef int busy_threads = 0  # in all pools of the process
cdef Py_ssize_t fork_count = 0


cdef void record_fork() noexcept nogil:
    global busy_threads, fork_count
    busy_threads = 0
    fork_count += 1


os_calls.register_fork_handler(record_fork)


cdef void run_worker(void* worker) noexcept nogil:
    (<ThreadPool>(<Worker*>worker).pool)._run_worker_loop((<Worker*>worker).index)


cdef class Job:
    """Tasks that may run in any order, on any thread."""

    cdef void run_task(self, Py_ssize_t task, int thread) noexcept nogil:
        pass


cdef class ThreadPool:
    """Up to `size` threads, the caller's included.

    If `avoid_oversubscription` is true, a job uses at most `size - busy_threads` threads, and at least 1.
    """

    def __cinit__(self, int size, bint avoid_oversubscription=False):
        self.size = size
        self.avoid_oversubscription = avoid_oversubscription
        self.elapsed_cycles = -SERIAL_WARMUP_CYCLES if avoid_oversubscription else 0
        self._reset()
        self.workers = <Worker*>calloc(size, sizeof(Worker))
        if self.workers == NULL:
            raise MemoryError()

    def __dealloc__(self):
        self._join_workers()
        os_calls.destroy_monitor(&self.monitor)
        free(self.workers)

    def __enter__(self):
        return self

    def __exit__(self, exception_type, exception, traceback):
        """Join the workers. A later job starts new ones."""
        self._join_workers()

    cdef int run(self, Job job, Py_ssize_t n_tasks, double cycles) except -1:
        """Run every task, or raise what a signal handler raised. `cycles` estimates the cost of the whole job."""
        cdef Py_ssize_t task
        if self.fork_count != fork_count:
            self._reset()
        self.elapsed_cycles += cycles
        self.cancelled = False
        self.next_poll_time = get_monotonic_seconds() + POLL_INTERVAL_SECONDS
        if cycles < MIN_PARALLEL_CYCLES:
            for task in range(n_tasks):
                job.run_task(task, 0)
        else:
            self._run_parallel(job, n_tasks)
        if self.cancelled:
            error = self.signal_error
            self.signal_error = None
            raise error
        return 0

    cdef bint is_cancelled(self, int thread) noexcept nogil:
        """Whether a signal handler has raised an exception. A task that can run for long must poll this."""
        if thread == 0 and not self.cancelled and get_monotonic_seconds() > self.next_poll_time:
            with gil:
                self._check_signals()
        return atomic_get(&self.cancelled)

    cdef void _run_parallel(self, Job job, Py_ssize_t n_tasks) noexcept:
        global busy_threads
        cdef int thread
        cdef int n_available = self.size - busy_threads if self.avoid_oversubscription else self.size
        cdef int n_threads = <int>max(1, min(n_available, n_tasks, 1 + self.elapsed_cycles / MIN_CYCLES_PER_THREAD))
        self._start_workers(n_threads)
        self.n_active = min(n_threads, self.n_started)
        # A thread gets the same tasks in every job, so their rows are still in its cache.
        for thread in range(self.n_active):
            self.workers[thread].next_task = n_tasks * thread // self.n_active
            self.workers[thread].end_task = n_tasks * (thread + 1) // self.n_active
        self.job = <void*>job
        busy_threads += self.n_active
        with nogil:
            if self.n_active > 1:
                atomic_set(&self.is_job_open, True)
                self._notify_workers()
            self._run_tasks(0)
            atomic_set(&self.is_job_open, False)
            while atomic_get(&self.n_in_job):
                self.is_cancelled(0)  # only this thread can run signal handlers
                sched_yield()
        busy_threads -= self.n_active

    cdef void _check_signals(self) noexcept:
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            self.signal_error = error
            atomic_set(&self.cancelled, True)
        self.next_poll_time = get_monotonic_seconds() + POLL_INTERVAL_SECONDS

    cdef void _reset(self) noexcept:
        """Set the state of a pool without workers: a new pool, or the copy of one in a forked child."""
        self.fork_count = fork_count
        self.n_started = 1
        self.n_in_job = 0
        self.n_waiting = 0
        os_calls.init_monitor(&self.monitor)

    cdef void _start_workers(self, int n_threads) noexcept:
        cdef Worker* worker
        while self.n_started < n_threads:
            worker = &self.workers[self.n_started]
            worker.pool = <void*>self
            worker.index = self.n_started
            if not os_calls.start_thread(&worker.thread, run_worker, worker):
                return  # Fewer threads give the same result.
            os_calls.exclude_current_cpu(&worker.thread)
            self.n_started += 1

    cdef void _join_workers(self) noexcept:
        cdef int thread
        if self.fork_count != fork_count:
            self._reset()
        if self.n_started > 1:
            atomic_set(&self.is_closing, True)
            self._notify_workers()
            for thread in range(1, self.n_started):
                os_calls.join_thread(&self.workers[thread].thread)
            self.is_closing = False
            self.n_started = 1

    cdef void _notify_workers(self) noexcept nogil:
        atomic_add(&self.epoch, 1)
        if atomic_get(&self.n_waiting):
            os_calls.lock_monitor(&self.monitor)
            os_calls.notify_monitor(&self.monitor)
            os_calls.unlock_monitor(&self.monitor)

    cdef void _run_tasks(self, int thread) noexcept nogil:
        """Run this thread's own tasks, then steal those that the other threads have not started."""
        cdef Worker* owner
        cdef Py_ssize_t task
        cdef int offset
        for offset in range(self.n_active):
            owner = &self.workers[(thread + offset) % self.n_active]
            while not self.is_cancelled(thread):
                task = atomic_add(&owner.next_task, 1)
                if task >= owner.end_task:
                    break
                (<Job>self.job).run_task(task, thread)

    cdef void _run_worker_loop(self, int thread) noexcept nogil:
        cdef Py_ssize_t last_epoch
        cdef int n_spins
        while True:
            last_epoch = atomic_get(&self.epoch)
            if atomic_get(&self.is_closing):
                return
            # The caller closes the job and then waits until `n_in_job` is 0, so a job that is seen open stays valid.
            atomic_add(&self.n_in_job, 1)
            if atomic_get(&self.is_job_open) and thread < self.n_active:
                self._run_tasks(thread)
            atomic_add(&self.n_in_job, -1)
            n_spins = 0
            while atomic_get(&self.epoch) == last_epoch and n_spins < MAX_SPINS:
                sched_yield()
                n_spins += 1
            if n_spins == MAX_SPINS:
                os_calls.lock_monitor(&self.monitor)
                atomic_add(&self.n_waiting, 1)
                while atomic_get(&self.epoch) == last_epoch:
                    os_calls.wait_on_monitor(&self.monitor)
                atomic_add(&self.n_waiting, -1)
                os_calls.unlock_monitor(&self.monitor)
