"""The default number of threads, and the thread pool of a call."""

import os
import sys
from contextlib import suppress
from functools import cache

from .._core import ThreadPool
from .._core.platform.cpu_features import count_allowed_cpus
from .exact import ceil_div


def read_text(*path_parts: str) -> str:
    """Read a file without pathlib, whose import would add a fifth to the time of `import ckmeans`."""
    with open(os.path.join(*path_parts), errors="replace") as file:
        return file.read()


@cache
def read_cgroup_cpu_limit(root: str = "/") -> int:
    """Return the lowest CPU quota of this process's Linux control groups and their parents, rounded up.

    A container sees all of the host's CPUs, and the whole process is throttled if its threads exceed the quota.
    """
    cpu_limit = sys.maxsize
    with suppress(OSError):
        for line in read_text(root, "proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:  # cgroup v2
                mount, file_names = "", ["cpu.max"]
            elif "cpu" in controllers.split(","):  # cgroup v1
                mount, file_names = "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            path_parts = path.split("/")
            for depth in range(1, len(path_parts) + 1):  # a container has its own group mounted at depth 1
                directory = os.path.join(root, "sys/fs/cgroup", mount, *path_parts[:depth])
                with suppress(OSError, ValueError):  # the group does not exist, or its quota is "max"
                    quota, period = map(int, " ".join(read_text(directory, name) for name in file_names).split())
                    if quota > 0:
                        cpu_limit = min(cpu_limit, ceil_div(quota, period))
    return cpu_limit


def get_cpu_count() -> int:
    """Return the minimum of the CPU affinity count, the cgroup quota and OMP_NUM_THREADS, which joblib and Dask set."""
    cpu_count = count_allowed_cpus()
    omp_limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if omp_limit.isdecimal() and int(omp_limit) > 0:
        cpu_count = min(cpu_count, int(omp_limit))
    return min(cpu_count, read_cgroup_cpu_limit())


def create_thread_pool(n_threads: int | None) -> ThreadPool:
    """If `n_threads` is None, concurrent calls share the CPUs, to avoid oversubscription."""
    return ThreadPool(get_cpu_count(), True) if n_threads is None else ThreadPool(n_threads)
