"""Process statistics from /proc, and a runner that isolates a test in a subprocess."""

import inspect
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
requires_posix = pytest.mark.skipif(os.name != "posix", reason="uses fork, signals or the POSIX file system")
requires_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="reads /proc and calls the allocator")


def read_process_status(field):
    """Return a numeric field of /proc/self/status. Sizes are converted to bytes."""
    number, unit = re.search(rf"{field}:\s*(\d+)( kB)?", Path("/proc/self/status").read_text()).groups()
    return int(number) * (1024 if unit else 1)


def wait_for_thread_count(max_count):
    """Return whether the thread count falls to `max_count` within 0.5 s.

    Polling is necessary because Linux still counts a thread briefly after it has been joined.
    """
    for _ in range(100):
        if read_process_status("Threads") <= max_count:
            return True
        time.sleep(0.005)
    return False


def run_in_subprocess(function, *arguments, timeout=300):
    """Call a module-level function in a new interpreter, and assert that it succeeds.

    This isolates it from the threads and the heap of other tests, and isolates them from a crash.
    """
    path = Path(inspect.getfile(function))
    code = f"import {path.stem}; {path.stem}.{function.__name__}(*{arguments!r})"
    search_path = os.pathsep.join([str(path.parent), *sys.path])
    result = subprocess.run(
        [sys.executable, "-P", "-X", "faulthandler", "-c", code],
        env=os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stdout + result.stderr
