"""A Dask array on two worker processes, against dask-ml on the same cluster and against ckmeans in memory."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from bench import data
from bench.compare import N_RUNS
from bench.large_inputs import N_CLUSTERS, N_COLUMNS, create_blobs_file, load_on_cluster
from bench.libraries import CKMEANS, N_ITERATIONS, compute_loss, get_estimator_factory
from bench.processes import run_in_process, stop_process
from bench.report import Measurement, Report, format_measurement, is_selected

N_ROWS = 5_000_000
N_PARTITIONS = 8
DASK_ML = "dask-ml"
IN_MEMORY = "memory"  # ckmeans without Dask, in a process of its own
FIXED_INIT = "fixed init"
MIN_SPEEDUP = 5
MAX_SLOWDOWN = 1.5
METHOD = (
    f"{__doc__} {N_ROWS}×{N_COLUMNS} float32 in {N_PARTITIONS} partitions held in the workers' memory, "
    f"k={N_CLUSTERS}, {N_ITERATIONS} iterations, best of {N_RUNS} (†: one run) after a small warm-up fit. "
    f"The targets apply to {FIXED_INIT}: {MIN_SPEEDUP}x dask-ml, and at most {MAX_SLOWDOWN}x the time in memory."
)


def time_fit(library: str, X: Any, path: Path, init: str) -> Measurement:
    rows = np.load(path, mmap_mode="r")
    if library == DASK_ML:
        from dask_ml.cluster import KMeans
    else:
        KMeans = get_estimator_factory(CKMEANS)
    initial_centers = data.select_initial_centers(rows, N_CLUSTERS)
    KMeans(N_CLUSTERS, init=initial_centers, max_iter=1).fit(X[::100])  # imports and compiles on every worker
    model = KMeans(N_CLUSTERS, init=initial_centers if init == FIXED_INIT else init, max_iter=N_ITERATIONS, tol=0)
    n_runs = 1 if library == DASK_ML else N_RUNS
    times = []
    for _ in range(n_runs):
        start_time = time.perf_counter()
        model.fit(X)
        times.append(time.perf_counter() - start_time)
    # dask-ml computes inertia_ before its last center update.
    loss = compute_loss(rows, model.cluster_centers_) if library == DASK_ML else model.inertia_
    return {"seconds": min(times), "runs": n_runs, "loss": loss, "iterations": model.n_iter_}


def measure_fit(library: str, path: Path, init: str) -> Measurement:
    if library == IN_MEMORY:
        return time_fit(library, np.load(path), path, init)
    with load_on_cluster(path, N_PARTITIONS) as (_, X):
        return time_fit(library, X, path, init)


def run_suite(options: Namespace) -> bool:
    columns = [CKMEANS, DASK_ML, "in memory", "speedup over dask-ml", "slowdown from in memory"]
    report = Report(options, "dask_cluster", METHOD, columns)
    with create_blobs_file(N_ROWS) as path:
        for init in (FIXED_INIT, "k-means||", "k-means++"):
            if not is_selected(options, init):
                continue
            has_targets = init == FIXED_INIT
            baseline = report.saved_rows.get(init, {}).get("baseline", {}) if options.reuse_baselines else {}
            if has_targets and not baseline and DASK_ML not in options.skip:
                baseline = run_in_process(DASK_ML, measure_fit, DASK_ML, path, init)
            on_cluster = run_in_process(CKMEANS, measure_fit, CKMEANS, path, init)
            in_memory = run_in_process(IN_MEMORY, measure_fit, IN_MEMORY, path, init)
            stop_process(CKMEANS)  # a LocalCluster leaves OMP_NUM_THREADS=1 set in its process
            speedup = baseline.get("seconds", np.nan) / on_cluster["seconds"]
            slowdown = on_cluster["seconds"] / in_memory["seconds"]
            is_too_slow = has_targets and (speedup < MIN_SPEEDUP or slowdown > MAX_SLOWDOWN)
            target_met = on_cluster["loss"] == in_memory["loss"] and not is_too_slow
            fields = [format_measurement(measurement) for measurement in (on_cluster, baseline, in_memory)]
            fields += [f"**{speedup:.1f}x**" if baseline else "–", f"**{slowdown:.2f}x**"]
            report.add_row(init, fields, target_met, on_cluster=on_cluster, baseline=baseline, in_memory=in_memory)
    return report.all_targets_met
