"""Time and loss of MiniBatchKMeans against scikit-learn's: one pass of partial_fit, shuffled and sorted, and fit."""

from argparse import ArgumentParser, Namespace
from functools import lru_cache, partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench import data, generated, sparse_data
from bench.compare import REUSE_NOTE, get_saved_baselines, time_call
from bench.libraries import CKMEANS
from bench.processes import run_in_process
from bench.report import Measurement, Report, format_duration, is_selected

PEER = "sklearn"
MODES = ("shuffled", "sorted", "fit")
SPARSE_WORKLOADS = ("reviews/20", "glosses/45")
MIN_SPEEDUPS = {"shuffled": 2, "sorted": 2, "fit": 5}
MAX_STREAM_EXCESS = 0.03  # over the loss of KMeans in memory
MAX_RUNS = 3
REPEAT_SECONDS = 0.6  # no further run starts once the runs total this


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[4096], help="mini_batch: rows (default 4096)")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="mini_batch: cases (default: all)")


@lru_cache(maxsize=1)
def load_workload(name: str, data_seed: int) -> tuple[Any, Any]:
    """Return the shuffled rows, and the fit of KMeans on them."""
    from ckmeans import KMeans

    if name in SPARSE_WORKLOADS:
        X, k = sparse_data.load_workload(name)
    else:
        X, k = data.load_workload(name) if name in data.WORKLOADS else generated.generate_workload(name, data_seed)
    X = X[np.random.default_rng(0).permutation(X.shape[0])]
    return X, KMeans(k).fit(X)


def fit_batches(model: Any, X: Any, batch_size: int) -> Any:
    """scikit-learn needs `n_clusters` rows in its first batch, so both libraries get them."""
    first_size = max(batch_size, model.n_clusters)
    model.partial_fit(X[:first_size])
    for start in range(first_size, X.shape[0], batch_size):
        model.partial_fit(X[start : start + batch_size])
    return model


def measure_library(library: str, name: str, data_seed: int, mode: str, batch_size: int) -> Measurement:
    """Return the best time, and the mean loss on all rows relative to that of KMeans."""
    from sklearn import cluster

    import ckmeans

    estimator = ckmeans.MiniBatchKMeans if library == CKMEANS else cluster.MiniBatchKMeans
    fit_batches(estimator(8), data.make_blobs(20_000, 32, 8), 4096)  # imports modules and starts thread pools
    X, reference = load_workload(name, data_seed)
    if mode == "sorted":
        X = X[np.argsort(reference.labels_, kind="stable")]
    times: list[float] = []
    losses = []
    while len(times) < MAX_RUNS and sum(times) < REPEAT_SECONDS:
        model = estimator(reference.n_clusters, random_state=len(times))
        fit = partial(model.fit, X) if mode == "fit" else partial(fit_batches, model, X, batch_size)
        times.append(time_call(fit)[0])
        losses.append(-ckmeans.KMeans.from_centers(model.cluster_centers_).score(X))
    return {"seconds": min(times), "runs": len(times), "excess": float(np.mean(losses)) / reference.inertia_ - 1}


def run_mode(options: Namespace, mode: str, batch_size: int) -> bool:
    subject = "fit" if mode == "fit" else f"One pass of partial_fit in batches of {batch_size:,} {mode} rows"
    method = (
        f"{subject}: the best time of up to {MAX_RUNS} seeds, and their mean loss against that of KMeans in memory. "
        f"Sorted rows are ordered by its labels. Targets: {MIN_SPEEDUPS[mode]}x, a loss below scikit-learn's, and for "
        f"a stream at most +{MAX_STREAM_EXCESS:.0%}.{REUSE_NOTE if options.reuse_baselines else ''}"
    )
    suite = "mini_batch-fit" if mode == "fit" else f"mini_batch-{mode}-{batch_size}"
    report = Report(options, suite, method, [CKMEANS, PEER, "speedup"])
    speedups = []
    for name in (*data.WORKLOADS, *generated.WORKLOADS, *SPARSE_WORKLOADS):
        if not is_selected(options, name):
            continue
        results = get_saved_baselines(report, name) if options.reuse_baselines else {}
        for library in {CKMEANS, PEER} - results.keys():
            arguments = (library, name, options.data_seed, mode, batch_size)
            results[library] = run_in_process(library, measure_library, *arguments)
        own, peer = results[CKMEANS], results[PEER]
        speedups.append(peer["seconds"] / own["seconds"])
        target_met = speedups[-1] >= MIN_SPEEDUPS[mode] and own["excess"] < peer["excess"]
        target_met &= mode == "fit" or own["excess"] <= MAX_STREAM_EXCESS
        fields = [f"{format_duration(result['seconds'])}, {100 * result['excess']:+.3g}%" for result in (own, peer)]
        report.add_row(name, [*fields, f"**{speedups[-1]:.2f}x**"], target_met, measurements=results)
    if speedups:
        report.add_summary(f"Speedup, geometric mean of {len(speedups)}: **{geometric_mean(speedups):.2f}x**.")
    return report.all_targets_met


def run_suite(options: Namespace) -> bool:
    cases = [(mode, size) for mode in options.modes for size in ([0] if mode == "fit" else options.batch_sizes)]
    targets_met = [run_mode(options, mode, size) for mode, size in cases]
    return all(targets_met)
