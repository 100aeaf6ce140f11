/* The services of os_calls.h on Windows. */
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define NOUSER
#include <process.h>
#include <windows.h>
#undef near /* Cython does not prefix the names of fields */
#undef far

typedef struct { HANDLE handle; void (*function)(void *); void *argument; } os_thread;
typedef struct { SRWLOCK mutex; CONDITION_VARIABLE condition; } os_monitor;

static inline unsigned __stdcall run_thread(void *thread) {
    ((os_thread *)thread)->function(((os_thread *)thread)->argument);
    return 0;
}
static inline int start_thread(os_thread *thread, void (*function)(void *), void *argument) {
    thread->function = function;
    thread->argument = argument;
    thread->handle =
        (HANDLE)_beginthreadex(NULL, THREAD_STACK_BYTES, run_thread, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle != NULL;
}
static inline void join_thread(os_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}
static inline void sched_yield(void) { SwitchToThread(); }
static inline void register_fork_handler(void (*handler)(void)) {}

static inline void init_monitor(os_monitor *monitor) {
    InitializeSRWLock(&monitor->mutex);
    InitializeConditionVariable(&monitor->condition);
}
static inline void destroy_monitor(os_monitor *monitor) {}
static inline void lock_monitor(os_monitor *monitor) { AcquireSRWLockExclusive(&monitor->mutex); }
static inline void unlock_monitor(os_monitor *monitor) { ReleaseSRWLockExclusive(&monitor->mutex); }
static inline void wait_on_monitor(os_monitor *monitor) {
    SleepConditionVariableSRW(&monitor->condition, &monitor->mutex, INFINITE, 0);
}
static inline void notify_monitor(os_monitor *monitor) { WakeAllConditionVariable(&monitor->condition); }

static inline double get_monotonic_seconds(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / frequency.QuadPart;
}

/* A mask covers one processor group, of up to 64 CPUs. Both masks are 0 if the process has threads in several. */
static inline int count_allowed_cpus(void) {
    DWORD_PTR process_mask, system_mask;
    if (GetProcessAffinityMask(GetCurrentProcess(), &process_mask, &system_mask) && process_mask != system_mask)
        return __builtin_popcountll(process_mask);
    return (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

static inline void exclude_current_cpu(os_thread *thread) {} /* the scheduler prefers an idle CPU */

static inline uint64_t get_memory_limit(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job;
    uint64_t limit = UINT64_MAX;
    if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL)) return limit;
    DWORD flags = job.BasicLimitInformation.LimitFlags;
    if (flags & JOB_OBJECT_LIMIT_JOB_MEMORY) limit = job.JobMemoryLimit;
    if (flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY && job.ProcessMemoryLimit < limit) limit = job.ProcessMemoryLimit;
    return limit;
}

/* For pages that are not locked, the documented effect is their removal from the working set. */
static inline void evict_pages(const void *start, size_t n_bytes) { VirtualUnlock((void *)start, n_bytes); }
