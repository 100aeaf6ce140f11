"""A 3 GB file under a 1 GiB RLIMIT_DATA: fit, predict and score."""

import resource
import time
import tracemalloc
from argparse import Namespace
from pathlib import Path

import numpy as np

from bench.large_inputs import N_CLUSTERS, N_COLUMNS, create_blobs_file
from bench.libraries import CKMEANS, N_ITERATIONS, get_estimator_factory
from bench.processes import run_in_process, stop_process
from bench.report import Report, format_duration, is_selected

N_ROWS = 24_000_000
LIMIT_BYTES = 2**30
CASES = {
    "default": {},
    "k-means++": {"init": "k-means++", "n_clusters": 20},
    "k-means||": {"init": "k-means||"},
    "p=1": {"init": "random", "n_init": 1, "p": 1, "max_iter": 1},
}
METHOD = (
    f"{__doc__} {N_ROWS}×{N_COLUMNS} float32, k={N_CLUSTERS} (20 for k-means++), at most {N_ITERATIONS} iterations "
    "(1 for p=1), one run. A case passes if the file is too large to load, `predict` equals `labels_` and `score` "
    "equals `-inertia_`."
)


def can_load_file(path: Path) -> bool:
    try:
        np.load(path)
    except MemoryError:
        return False
    return True


def measure_under_limit(path: Path, params: dict) -> dict:
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT_BYTES, LIMIT_BYTES))
    X = np.load(path, mmap_mode="r")
    is_limit_enforced = not can_load_file(path)
    model = get_estimator_factory(CKMEANS)(**{"n_clusters": N_CLUSTERS, "max_iter": N_ITERATIONS} | params)
    timestamps = [time.perf_counter()]
    tracemalloc.start()
    model.fit(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    timestamps.append(time.perf_counter())
    labels_match = np.array_equal(model.predict(X), model.labels_)
    timestamps.append(time.perf_counter())
    loss_matches = model.score(X) == -model.inertia_
    timestamps.append(time.perf_counter())
    return {
        "seconds": np.diff(timestamps).tolist(),
        "iterations": model.n_iter_,
        "peak_bytes": peak_bytes,
        "passed": is_limit_enforced and labels_match and loss_matches,
    }


def run_suite(options: Namespace) -> bool:
    columns = ["fit", "predict", "score", "iterations", "peak allocation of fit", "bytes per row"]
    report = Report(options, "memory_limit", METHOD, columns)
    names = [name for name in CASES if is_selected(options, name)]
    if not names:
        return True
    with create_blobs_file(N_ROWS) as path:
        for name in names:
            stop_process(CKMEANS)
            result = run_in_process(CKMEANS, measure_under_limit, path, CASES[name])
            stop_process(CKMEANS)  # the limit would otherwise apply to later suites
            peak_bytes = result["peak_bytes"]
            fields = [format_duration(seconds) for seconds in result["seconds"]]
            fields += [str(result["iterations"]), f"{peak_bytes / 2**20:.0f} MiB", f"{peak_bytes / N_ROWS:.1f}"]
            report.add_row(name, fields, result["passed"], **result)
    return report.all_targets_met
