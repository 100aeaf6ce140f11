"""The default thread count: CPU affinity, cgroup quota and OMP_NUM_THREADS."""

import sys

import pytest

from ckmeans.utils import threads

CGROUP_V1 = "3:cpu,cpuacct:/box\n2:memory:/other\n"


@pytest.mark.parametrize(
    ("cgroup_file", "files", "expected_count"),
    [
        (None, {}, sys.maxsize),
        ("0::/\n", {"cpu.max": "max 100000\n"}, sys.maxsize),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/pod/box\n", {"pod/cpu.max": "200000 100000\n", "pod/box/cpu.max": "800000 100000\n"}, 2),
        (CGROUP_V1, {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        (CGROUP_V1, {"cpu/box/cpu.cfs_quota_us": "-1\n", "cpu/box/cpu.cfs_period_us": "100000\n"}, sys.maxsize),
    ],
)
def test_cgroup_cpu_quota(tmp_path, cgroup_file, files, expected_count):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    if cgroup_file:
        files["proc/self/cgroup"] = cgroup_file
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.read_cgroup_cpu_limit(str(tmp_path)) == expected_count


@pytest.mark.parametrize(
    ("quota", "omp_num_threads", "expected_count"),
    [(99, "", 8), (3, "", 3), (99, "2", 2), (99, " 4,2", 4), (99, "64", 8), (99, "0", 8), (99, "many", 8)],
)
def test_thread_count_is_the_minimum_of_all_limits(monkeypatch, quota, omp_num_threads, expected_count):
    monkeypatch.setattr(threads, "count_allowed_cpus", lambda: 8)
    monkeypatch.setattr(threads, "read_cgroup_cpu_limit", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", omp_num_threads)
    assert threads.get_cpu_count() == expected_count
