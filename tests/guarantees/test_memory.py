"""A fit stays within the documented memory bound, leaks nothing, and raises MemoryError if an allocation fails."""

import ctypes
import gc
import sys
import tracemalloc
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from ckmeans import KMeans, MinkovDM, kmeans_plusplus, minkowski
from helpers import adversarial_data
from helpers.assertions import assert_same_fit
from helpers.processes import read_process_status, requires_glibc, run_in_subprocess, wait_for_thread_count
from helpers.public_calls import FIT_VARIANTS, make_variant_inputs

resource = pytest.importorskip("resource")
pytestmark = [requires_glibc, pytest.mark.resources, pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")]

MIB = 2**20


def make_tiled_rows(n, d, dtype):
    return np.resize(adversarial_data.make_rows("bytes", 1009, d).astype(dtype), (n, d))


INPUTS = {
    "uint8": lambda n_bytes: make_tiled_rows(n_bytes // 250, 250, "u1"),
    "narrow uint8": lambda n_bytes: make_tiled_rows(n_bytes // 64, 4, "u1"),
    "Fortran": lambda n_bytes: np.asfortranarray(make_tiled_rows(n_bytes // 400, 100, "f4")),
    "strided": lambda n_bytes: make_tiled_rows(n_bytes // 400, 200, "f4")[:, ::2],
    "byte-swapped": lambda n_bytes: make_tiled_rows(n_bytes // 400, 200, ">i2"),
}


def measure_peak_memory(call):
    """Return the peak increase in resident memory during `call`, in bytes."""
    ctypes.CDLL(None).malloc_trim(0)  # otherwise reuse of freed pages would not raise the RSS
    Path("/proc/self/clear_refs").write_text("5")
    initial_rss = read_process_status("VmRSS")
    call()
    return read_process_status("VmHWM") - initial_rss


@pytest.mark.parametrize("n_bytes", [48 * MIB, pytest.param(1024 * MIB, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", INPUTS)
def test_peak_memory_is_within_the_documented_bound(name, n_bytes):
    X = INPUTS[name](n_bytes)
    model = KMeans(8, max_iter=2)
    assert measure_peak_memory(lambda: model.fit(X)) <= X.nbytes + 64 * len(X) + 32 * MIB
    assert measure_peak_memory(lambda: model.score(X)) <= 8 * len(X) + 32 * MIB


def test_kdtree_memory_with_64_threads_is_within_the_documented_bound():
    """Measure allocated rather than resident memory: with few CPUs, most threads never touch their buffers."""
    X = adversarial_data.make_rows("uniform", 2**21, 2)
    model = KMeans.from_centers(X[:400], n_threads=64)
    tracemalloc.start()
    try:
        model.predict(X)
        assert tracemalloc.get_traced_memory()[1] <= 4 * len(X) + 32 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("variant", FIT_VARIANTS)
@pytest.mark.parametrize(("n", "d"), [(8_000_000, 2), (1_000_000, 100)])
def test_peak_memory_of_every_fit_variant(variant, n, d):
    X, parameters = make_variant_inputs(variant, make_tiled_rows(n, d, "u1") | 1)
    n_bytes = X.nbytes if isinstance(X, np.ndarray) else X.memory_usage(deep=True).sum()
    model = KMeans(8, max_iter=2, **parameters)
    weights = adversarial_data.make_weights("fractions", n)
    assert measure_peak_memory(lambda: model.fit(X, sample_weight=weights)) <= n_bytes + 64 * n + 32 * MIB


@pytest.mark.slow
def test_more_than_2_to_the_32_elements():
    n = 2**22 + 1001
    d = 1024
    groups = (np.arange(n) % 7 % 3).astype(np.uint8)
    groups[-500:] = 3  # occurs only after element 2^32
    X = np.empty((n, d), np.uint8)
    X[:] = 60 * groups[:, None]
    model = KMeans(4).fit(X)
    assert model.inertia_ == 0
    assert (model.cluster_centers_[model.labels_, -1] == 60 * groups).all()
    assert (model.predict(X) == model.labels_).all()
    assert (model.transform(X).argmin(axis=1) == model.labels_).all()


@pytest.mark.parametrize("strides", [(2**27, 1), (1, 2**30)])
def test_elements_more_than_2_to_the_32_bytes_apart(strides, tmp_path, kernel):
    X = adversarial_data.make_rows("bytes", 40, 6)
    strided_view = np.lib.stride_tricks.as_strided(
        np.memmap(tmp_path / "sparse_file", "u1", "w+", shape=6 << 30), X.shape, strides
    )
    strided_view[:] = X
    for p in 1, 2:
        assert_same_fit(KMeans(5, p=p).fit(strided_view), KMeans(5, p=p).fit(X))


def set_memory_limit(resource_id, extra_bytes):
    """Limit the process to its current usage plus `extra_bytes`. None removes the limit."""
    used_bytes = read_process_status({resource.RLIMIT_AS: "VmSize", resource.RLIMIT_DATA: "VmData"}[resource_id])
    resource.setrlimit(
        resource_id,
        (resource.RLIM_INFINITY if extra_bytes is None else used_bytes + extra_bytes, resource.RLIM_INFINITY),
    )


def check_oversized_requests():
    X = adversarial_data.make_rows("uniform", 200_000, 4)
    wide = np.broadcast_to(np.float32(1), (50_000, 100_000))
    table, _ = make_variant_inputs("mixed", X)
    model = KMeans.from_centers(X)
    metric = MinkovDM().fit(table, np.arange(len(X)) % 2000)
    set_memory_limit(resource.RLIMIT_AS, 300 * MIB)
    for call in (
        lambda: minkowski(X),
        lambda: model.transform(X),
        lambda: metric.pairwise(table),
        lambda: metric.transform(table),
        lambda: KMeans(100_000, p=1).fit(table),
        lambda: KMeans(50_000).fit(wide),
        lambda: KMeans.from_centers(wide),
        lambda: kmeans_plusplus(wide, 50_000),
    ):
        with pytest.raises((MemoryError, ValueError)):
            call()
    assert model.predict(X[:20]).tolist() == list(range(20))


def test_oversized_requests_raise():
    run_in_subprocess(check_oversized_requests)


def check_allocation_failures():
    """Raise the limit until a fit succeeds, so that successive allocations fail, including thread stacks."""
    warnings.simplefilter("ignore")
    for variant in "default", "p=1", "mixed":
        X, parameters = make_variant_inputs(variant, adversarial_data.make_rows("blobs", 60_000, 8))
        expected = KMeans(8, max_iter=2, n_threads=1, **parameters).fit(X)
        model = KMeans(8, max_iter=2, n_threads=4, **parameters)
        n_failures = 0
        while not hasattr(model, "labels_"):
            ctypes.CDLL(None).malloc_trim(0)
            set_memory_limit(resource.RLIMIT_AS, n_failures * MIB // 2)
            try:
                model.fit(X)
            except MemoryError:
                n_failures += 1
            set_memory_limit(resource.RLIMIT_AS, None)
        assert n_failures > 0, variant
        assert_same_fit(model, expected)


def test_allocation_failure_at_any_point_raises_memory_error(monkeypatch):
    # Otherwise malloc would retain freed memory and reuse it without reaching the limit.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "65536")
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    run_in_subprocess(check_allocation_failures)


def get_allocated_bytes():
    """Return the bytes currently allocated by malloc: hblkhd + uordblks of mallinfo2."""
    gc.collect()
    sys._clear_type_cache()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("sizes", ctypes.c_size_t * 10)]})
    sizes = mallinfo().sizes
    return sizes[4] + sizes[7]


def check_for_leaks():
    warnings.simplefilter("ignore")
    # Use an array, because the internal caches of pandas keep growing.
    X = adversarial_data.add_categorical_columns(adversarial_data.make_rows("blobs", 120, 6))
    cases = [
        (X, parameters | {"categorical": [6, 7] if has_categorical else []})
        for has_categorical, parameters in FIT_VARIANTS.values()
    ]
    # This case is large enough to start threads.
    cases.append((adversarial_data.make_rows("uniform", 3000, 24), {"init": "k-means||"}))
    n_threads = read_process_status("Threads")
    allocated_per_round = []
    for _ in range(5):
        for seed in range(200):
            X, parameters = cases[seed % len(cases)]
            model = KMeans(4, max_iter=2, n_threads=3, random_state=seed, **parameters | {"n_init": 1}).fit(X)
            model.score(X)
            model.transform(X)
            with suppress(ValueError):
                model.fit(X * np.nan)
        allocated_per_round.append(get_allocated_bytes())
    # Caches grow only in some rounds. A leak would add at least 32 bytes per fit of one case in every round.
    assert np.diff(allocated_per_round).min() < 32 * 200 // len(cases), allocated_per_round
    assert wait_for_thread_count(n_threads)


def test_1000_fits_leak_no_memory_and_no_threads(monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", "malloc")
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")  # mallinfo2 counts that cache as allocated
    run_in_subprocess(check_for_leaks)
