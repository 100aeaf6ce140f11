"""The services of the operating system, against the standard library and NumPy."""

import mmap
import os
import tempfile

import numpy as np
import pytest

import installation_check
from ckmeans._core.platform.cpu_features import count_allowed_cpus
from ckmeans._core.platform.process_memory import evict_mapped_pages, get_memory_limit
from helpers.processes import read_process_status, requires_linux


@pytest.mark.parametrize("name", ["cpu_detection", "threads", "interrupt", "saving", "memory_mapping"])
def test_installation_check_passes(name):
    getattr(installation_check, f"check_{name}")()


@requires_linux
def test_cpu_count_follows_the_affinity_mask():
    allowed_cpus = os.sched_getaffinity(0)
    assert count_allowed_cpus() == len(allowed_cpus)
    os.sched_setaffinity(0, [min(allowed_cpus)])
    try:
        assert count_allowed_cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed_cpus)


@requires_linux
@pytest.mark.resources
@pytest.mark.parametrize("name", ["RLIMIT_DATA", "RLIMIT_AS"])
def test_memory_limit_is_the_lowest_soft_limit(name):
    resource = pytest.importorskip("resource")
    kind = getattr(resource, name)
    original_limits = resource.getrlimit(kind)
    expected_limit = min(get_memory_limit(), 2**45) - 1
    resource.setrlimit(kind, (expected_limit, original_limits[1]))
    try:
        assert get_memory_limit() == expected_limit
    finally:
        resource.setrlimit(kind, original_limits)


@requires_linux
def test_evicted_pages_leave_the_resident_set():
    n_bytes = 2**24
    with tempfile.TemporaryFile() as file:
        file.write(b"\1" * n_bytes)
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    assert np.frombuffer(mapping, np.uint8).all()
    resident_bytes = read_process_status("VmRSS")
    evict_mapped_pages(mapping, 5, n_bytes)
    assert read_process_status("VmRSS") < resident_bytes - n_bytes // 2
    assert np.frombuffer(mapping, np.uint8).all()


def test_eviction_rejects_other_memory():
    with pytest.raises(TypeError, match="must be an mmap"):
        evict_mapped_pages(bytes(10), 0, 10)
    with pytest.raises(ValueError, match="not within the mapping's 10 bytes"):
        evict_mapped_pages(mmap.mmap(-1, 10), 0, 11)
