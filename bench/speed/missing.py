"""The time with 10% of the values missing at random, against that on the complete data."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from bench import data
from bench.libraries import CKMEANS
from bench.processes import run_in_process
from bench.report import Report, format_duration, is_selected

MISSING_FRACTION = 0.1
N_ITERATIONS = 20
MAX_RATIO = 2  # for the iterations
MAX_RUNS = 7
MIN_RUNS = 2
TIME_BUDGET_SECONDS = 1.5  # for one pair of calls, after `MIN_RUNS`
# name: (dataset name, k). These add few centers on the narrowest data, and many centers on narrow data.
WORKLOADS = data.WORKLOADS | {
    "pixels/8": ("pixels", 8),
    "diamonds/256": ("diamonds", 256),
    "flights/256": ("flights", 256),
}


def time_alternately(*calls: Callable[[], Any]) -> list[float]:
    """Return the best time of each call."""
    runs: list[list[float]] = []
    while len(runs) < MIN_RUNS or (len(runs) < MAX_RUNS and np.sum(runs) < TIME_BUDGET_SECONDS):
        runs.append([])
        for call in calls:
            start = perf_counter()
            call()
            runs[-1].append(perf_counter() - start)
    return np.min(runs, axis=0).tolist()


def measure_workload(name: str) -> dict[str, list[float]]:
    """Return for each call the seconds on the complete and on the incomplete data."""
    from ckmeans import KMeans

    dataset_name, k = WORKLOADS[name]
    X = data.load_dataset(dataset_name)
    incomplete = X.copy()
    incomplete[np.random.default_rng(0).random(X.shape, np.float32) < MISSING_FRACTION] = np.nan
    lloyd = {"init": data.select_initial_centers(X, k), "max_iter": N_ITERATIONS, "tol": 0}
    seconds = {}
    for call, parameters in ("iterations", lloyd), ("default fit", {}):
        models = KMeans(k, **parameters), KMeans(k, allow_missing=True, **parameters)
        seconds[call] = time_alternately(partial(models[0].fit, X), partial(models[1].fit, incomplete))
    seconds["predict"] = time_alternately(partial(models[0].predict, X), partial(models[1].predict, incomplete))
    return seconds


def run_suite(options: Namespace) -> bool:
    method = (
        f"{__doc__} The iterations are {N_ITERATIONS} from the same initial centers, and may take at most {MAX_RATIO} "
        "times as long. Each entry is the time with missing values, and its ratio to the time without."
    )
    report = Report(options, "missing", method, ["predict", "default fit", "iterations"])
    for name in WORKLOADS:
        if is_selected(options, name):
            seconds = run_in_process(CKMEANS, measure_workload, name)
            pairs = [seconds[call] for call in ("predict", "default fit", "iterations")]
            fields = [f"{format_duration(incomplete)} ({incomplete / complete:.2f}x)" for complete, incomplete in pairs]
            report.add_row(name, fields, pairs[-1][1] <= MAX_RATIO * pairs[-1][0], seconds=seconds)
    return report.all_targets_met
