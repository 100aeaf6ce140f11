"""One process per library, which isolates each library's thread pools and BLAS settings."""

import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

# oneDAL's own kernels have no such variable. They use AVX2 on AMD processors, but keep AVX-512 on Intel's.
AVX2_ENVIRONMENT = {
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": " ".join(name for name in __cpu_dispatch__ if name.startswith(("AVX512", "X86_V4"))),
}
MAX_IDLE_POLLS = 100
IDLE_POLL_SECONDS = 0.005
MAX_IDLE_CPU_SECONDS = 0.001  # a process is idle if it uses less CPU time than this in one poll interval

_executors: dict[str, ProcessPoolExecutor] = {}


def prepare_environment(simd: str | None) -> None:
    """Set the environment variables that every library's process inherits."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    if simd:
        os.environ.update(AVX2_ENVIRONMENT, CKMEANS_SIMD=simd)


def run_in_process(library: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call `function(*args)` in the library's process. Libraries whose names share the first word share a process."""
    process_name = library.split()[0]
    if process_name not in _executors:
        _executors[process_name] = ProcessPoolExecutor(1, get_context("spawn"))
    try:
        with patch.dict(os.environ, _get_blas_environment(process_name)):  # the first submit starts the process
            return _executors[process_name].submit(_call_and_wait_until_idle, function, *args).result()
    except BrokenExecutor:
        stop_process(process_name)
        raise


def stop_process(process_name: str) -> None:
    """Shut down a library's process, so that its next call starts a new one."""
    if process_name in _executors:
        _executors.pop(process_name).shutdown()


def _get_blas_environment(process_name: str) -> dict[str, str]:
    """faiss and superkmeans bundle an old OpenBLAS, which detects no AVX on recent CPUs and then runs 3x slower."""
    has_old_openblas = process_name in ("faiss", "e-means", "superkmeans")
    if not has_old_openblas or "OPENBLAS_CORETYPE" in os.environ or not __cpu_features__["AVX2"]:
        return {}
    return {"OPENBLAS_CORETYPE": "SkylakeX" if __cpu_features__["AVX512_SKX"] else "Haswell"}


def _call_and_wait_until_idle(function: Callable[..., Any], *args: Any) -> Any:
    warnings.simplefilter("ignore")  # most suites stop at max_iter by design
    result = function(*args)
    # Thread pools busy-wait after their last task, and would compete with the next library for a core.
    for _ in range(MAX_IDLE_POLLS):
        start_cpu_time = time.process_time()
        time.sleep(IDLE_POLL_SECONDS)
        if time.process_time() - start_cpu_time < MAX_IDLE_CPU_SECONDS:
            break
    return result
