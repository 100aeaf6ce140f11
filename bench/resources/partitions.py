"""The cost of an iteration on a Dask cluster of two workers, as a function of the partition count."""

import time
from argparse import Namespace
from pathlib import Path

import numpy as np

from bench import data
from bench.large_inputs import N_CLUSTERS, N_COLUMNS, N_WORKERS, create_blobs_file, load_on_cluster
from bench.libraries import CKMEANS, N_ITERATIONS
from bench.processes import run_in_process, stop_process
from bench.report import Report, format_duration, is_selected

N_ROWS = 5_000_000
PARTITION_COUNTS = (10, 100, 1000)
MAX_TRAFFIC_GROWTH = 2  # bytes per iteration, relative to the smallest partition count
METHOD = (
    f"{__doc__} {N_ROWS}×{N_COLUMNS} float32, k={N_CLUSTERS}; means over {N_ITERATIONS} iterations. Bytes are all "
    "traffic on the loopback interface, so a message that the scheduler forwards counts twice. The scheduler's and "
    "the client's times are CPU time. Setup is everything before the first update."
)
COLUMNS = ["bytes", "scheduler", "client", "iteration", "setup: scheduler", "setup"]


def measure_iteration_cost(path: Path, n_partitions: int) -> dict[str, float]:
    import psutil

    from ckmeans import KMeans
    from ckmeans.datasets.dispatch import open_dataset
    from ckmeans.fitting import prepare_fit
    from ckmeans.preprocessing.stages import create_preprocessor
    from ckmeans.utils.progress import ProgressReporter

    initial_centers = data.select_initial_centers(np.load(path, mmap_mode="r"), N_CLUSTERS)
    model = KMeans(N_CLUSTERS, init=initial_centers, max_iter=N_ITERATIONS, tol=0)
    with load_on_cluster(path, n_partitions) as (client, X):

        def read_counters() -> np.ndarray:
            """Return the bytes sent, the CPU times of the scheduler and the client, and the wall-clock time."""
            scheduler_time = client.run_on_scheduler(time.thread_time)
            bytes_sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            return np.array([bytes_sent, scheduler_time, time.process_time() - scheduler_time, time.perf_counter()])

        KMeans(1).fit(X.blocks[:N_WORKERS][::100])  # imports ckmeans on every worker
        before_setup = read_counters()
        config = model._validate_config()
        with open_dataset(X, None, config) as dataset:  # `steps` would add a pass for each step's loss
            states = prepare_fit(create_preprocessor(dataset, config), config, 0, ProgressReporter()).iterate_states()
            next(states)
            after_setup = read_counters()
            n_iterations = sum(1 for _ in states)
            per_iteration = (read_counters() - after_setup) / n_iterations
    _, setup_scheduler_seconds, _, setup_seconds = (after_setup - before_setup).tolist()
    return dict(zip(COLUMNS, [*per_iteration.tolist(), setup_scheduler_seconds, setup_seconds], strict=True))


def run_suite(options: Namespace) -> bool:
    report = Report(options, "partitions", METHOD, COLUMNS)
    reference_bytes = None
    with create_blobs_file(N_ROWS) as path:
        for n_partitions in PARTITION_COUNTS:
            if is_selected(options, str(n_partitions)):
                costs = run_in_process(CKMEANS, measure_iteration_cost, path, n_partitions)
                stop_process(CKMEANS)  # a LocalCluster leaves OMP_NUM_THREADS=1 set in its process
                bytes_sent, *times = costs.values()
                if reference_bytes is None:
                    reference_bytes = bytes_sent
                fields = [f"{bytes_sent / 1000:.0f} kB", *map(format_duration, times)]
                target_met = bytes_sent <= MAX_TRAFFIC_GROWTH * reference_bytes
                report.add_row(f"{n_partitions} partitions", fields, target_met, **costs)
    return report.all_targets_met
