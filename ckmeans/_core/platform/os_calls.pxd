# The declarations of os_calls.h.

from libc.stdint cimport uint64_t, uint8_t


cdef extern from "platform/os_calls.h" nogil:
    Py_ssize_t atomic_get(Py_ssize_t*)
    void atomic_set(Py_ssize_t*, Py_ssize_t)
    void atomic_set_bits(uint8_t*, uint8_t)
    Py_ssize_t atomic_add(Py_ssize_t*, Py_ssize_t)
    bint try_lock(Py_ssize_t*)
    void release_lock(Py_ssize_t*)

    ctypedef struct os_thread:  # must not move until it is joined
        pass
    bint start_thread(os_thread*, void (*)(void*) noexcept nogil, void*)  # false if the system refuses
    void join_thread(os_thread*)
    void sched_yield()
    void register_fork_handler(void (*)() noexcept nogil)  # which runs in the child

    ctypedef struct os_monitor:  # a mutex and its condition variable
        pass
    void init_monitor(os_monitor*)
    void destroy_monitor(os_monitor*)
    void lock_monitor(os_monitor*)
    void unlock_monitor(os_monitor*)
    void wait_on_monitor(os_monitor*)  # needs the lock, and may return without a notification
    void notify_monitor(os_monitor*)  # wakes all waiting threads

    double get_monotonic_seconds()

    enum: MAX_CPU_FEATURES
    void list_cpu_features(const char**)  # writes up to MAX_CPU_FEATURES names, as in instruction_sets.py
    int count_allowed_cpus()  # by the affinity mask
    void exclude_current_cpu(os_thread*)

    uint64_t get_memory_limit()  # of this process, in bytes; at least 2^63 - 1 if there is none
    void evict_pages(const void*, size_t)  # of a file mapping, from the resident set; the address is page-aligned
