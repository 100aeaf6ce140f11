/* The services of os_calls.h on Linux and macOS. */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

typedef struct { pthread_t handle; void (*function)(void *); void *argument; } os_thread;
typedef struct { pthread_mutex_t mutex; pthread_cond_t condition; } os_monitor;

static inline void *run_thread(void *thread) {
    ((os_thread *)thread)->function(((os_thread *)thread)->argument);
    return NULL;
}
static inline int start_thread(os_thread *thread, void (*function)(void *), void *argument) {
    pthread_attr_t attributes;
    thread->function = function;
    thread->argument = argument;
    if (pthread_attr_init(&attributes)) return 0;
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int error = pthread_create(&thread->handle, &attributes, run_thread, thread);
    pthread_attr_destroy(&attributes);
    return !error;
}
static inline void join_thread(os_thread *thread) { pthread_join(thread->handle, NULL); }
static inline void register_fork_handler(void (*handler)(void)) { pthread_atfork(NULL, NULL, handler); }

static inline void init_monitor(os_monitor *monitor) {
    pthread_mutex_init(&monitor->mutex, NULL);
    pthread_cond_init(&monitor->condition, NULL);
}
static inline void destroy_monitor(os_monitor *monitor) {
    pthread_cond_destroy(&monitor->condition);
    pthread_mutex_destroy(&monitor->mutex);
}
static inline void lock_monitor(os_monitor *monitor) { pthread_mutex_lock(&monitor->mutex); }
static inline void unlock_monitor(os_monitor *monitor) { pthread_mutex_unlock(&monitor->mutex); }
static inline void wait_on_monitor(os_monitor *monitor) { pthread_cond_wait(&monitor->condition, &monitor->mutex); }
static inline void notify_monitor(os_monitor *monitor) { pthread_cond_broadcast(&monitor->condition); }

static inline double get_monotonic_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

#ifdef __linux__
/* One cpu_set_t holds 1,024 CPUs, and the calls fail on a kernel that may have more. Linux allows 8,192. */
typedef cpu_set_t cpu_mask[8];
#endif

static inline int count_allowed_cpus(void) {
#ifdef __linux__
    cpu_mask cpus;
    if (!sched_getaffinity(0, sizeof cpus, cpus)) return CPU_COUNT_S(sizeof cpus, cpus);
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

/* Linux may queue a new or woken thread behind its parent for many milliseconds, while other CPUs are idle. */
static inline void exclude_current_cpu(os_thread *thread) {
#ifdef __linux__
    cpu_mask cpus;
    int current_cpu = sched_getcpu();
    if (current_cpu < 0 || sched_getaffinity(0, sizeof cpus, cpus)) return;
    CPU_CLR_S(current_cpu, sizeof cpus, cpus);
    pthread_setaffinity_np(thread->handle, sizeof cpus, cpus); /* fails, and changes nothing, if the set is empty */
#endif
}

static inline uint64_t get_memory_limit(void) {
    struct rlimit data, address_space;
    getrlimit(RLIMIT_DATA, &data);
    getrlimit(RLIMIT_AS, &address_space);
    return data.rlim_cur < address_space.rlim_cur ? data.rlim_cur : address_space.rlim_cur;
}

static inline void evict_pages(const void *start, size_t n_bytes) { madvise((void *)start, n_bytes, MADV_DONTNEED); }
