"""KMeansConstrained with equal sizes, against k-means-constrained and against the fit without bounds."""

import tracemalloc
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import numpy as np

from bench import data
from bench.compare import get_saved_baselines, time_call
from bench.environments import create_environment, run_script
from bench.libraries import CKMEANS, compute_loss
from bench.processes import run_in_process
from bench.report import Measurement, Report, format_measurement, is_selected

BASELINE = "k-means-constrained"
BASELINE_SCRIPT = Path(__file__).parents[1] / "pypi_constrained.py"
UNCONSTRAINED = "ckmeans without bounds"
APPROXIMATE = "e-means balanced"
N_SEEDS = 3
MIN_SPEEDUP = 50
MAX_SLOWDOWN = 10
MAX_BYTES_PER_ROW = 400  # a float32 matrix of the distances to 100 centers
LOSS_RTOL = 1e-9
SMALL_METHOD = f"Equal sizes and n_init=1. The time and the loss, in parentheses, are means over {N_SEEDS} seeds."
LARGE_METHOD = (
    'One run each. The fit without bounds has init="k-means++". faiss\'s NumpyEmeansBalanced is approximate: its '
    "smallest and largest cluster follow, relative to an equal size. The memory is the peak of a fit's allocations."
)


def sample_flights(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(data.load_dataset("flights"))[:n_rows]


def make_unequal_blobs() -> np.ndarray:
    """50 separated clusters, of which the largest has 43% of the rows and the smallest 0.1%."""
    rng = np.random.default_rng(0)
    proportions = np.arange(1, 51) ** -1.5
    groups = rng.choice(50, 200_000, p=proportions / proportions.sum())
    return rng.standard_normal((200_000, 8)) + 10 * rng.standard_normal((50, 8))[groups]


Workload = tuple[Callable[[], np.ndarray], int]
SMALL_WORKLOADS: dict[str, Workload] = {
    "small/blobs/10": (lambda: data.make_blobs(10_000, 11, 10, "float64"), 10),
    "small/flights/10": (lambda: sample_flights(10_000), 10),
    "small/flights/50": (lambda: sample_flights(10_000), 50),
}
TARGET_WORKLOADS: dict[str, Workload] = {
    "million/blobs": (lambda: data.make_blobs(1_000_000, 32, 100), 100),
    "million/uniform": (lambda: np.random.default_rng(0).random((1_000_000, 32), np.float32), 100),
}
LARGE_WORKLOADS = TARGET_WORKLOADS | {
    "hard/unequal clusters": (make_unequal_blobs, 50),
    "hard/pixels": (lambda: data.load_dataset("pixels"), 64),
    "hard/equal rows": (lambda: np.ones((200_000, 8)), 100),
    "hard/groups of 4": (lambda: sample_flights(20_000), 5000),
}


def summarize_runs(X: np.ndarray, runs: list[tuple[float, np.ndarray, np.ndarray]]) -> Measurement:
    """Each run is (seconds, centers, labels)."""
    sizes = np.bincount(runs[0][2], minlength=len(runs[0][1]))
    return {
        "seconds": mean(seconds for seconds, _, _ in runs),
        "runs": len(runs),
        "loss": mean(compute_loss(X, centers, np.asarray(labels)) for _, centers, labels in runs),
        "size range": [sizes.min() / sizes.mean(), sizes.max() / sizes.mean()],
    }


def fit_model(library: str, X: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if library == APPROXIMATE:
        from faiss.contrib.e_means import NumpyEmeansBalanced

        return NumpyEmeansBalanced(X.shape[1], k, seed=seed).train(np.ascontiguousarray(X, np.float32))
    from ckmeans import KMeans, KMeansConstrained

    model = KMeans(k, init="k-means++") if library == UNCONSTRAINED else KMeansConstrained(k, n_init=1)
    model.set_params(random_state=seed).fit(X)
    return model.cluster_centers_, model.labels_


def measure_fits(library: str, name: str, n_seeds: int) -> Measurement:
    create_rows, k = (SMALL_WORKLOADS | LARGE_WORKLOADS)[name]
    X = create_rows()
    fit_model(library, X[:2000], 2, 0)  # imports the library
    timings = [time_call(lambda seed=seed: fit_model(library, X, k, seed)) for seed in range(n_seeds)]
    return summarize_runs(X, [(seconds, *result) for seconds, result in timings])


def measure_bytes_per_row(name: str) -> float:
    create_rows, k = LARGE_WORKLOADS[name]
    X = create_rows()
    tracemalloc.start()
    fit_model(CKMEANS, X, k, 0)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / len(X)


def measure_baseline(name: str) -> Measurement:
    python = create_environment(BASELINE, f"{BASELINE}~=0.9.1")  # it pins OR-Tools and protobuf
    create_rows, k = SMALL_WORKLOADS[name]
    X = create_rows()
    runs = [run_script(python, BASELINE_SCRIPT, X, k, seed) for seed in range(N_SEEDS)]
    return summarize_runs(X, runs)


def compare_with_baseline(options: Namespace) -> bool:
    report = Report(options, "constrained", SMALL_METHOD, [CKMEANS, BASELINE, "speedup", "target"])
    for name in SMALL_WORKLOADS:
        if not is_selected(options, name):
            continue
        saved = get_saved_baselines(report, name) if options.reuse_baselines else {}
        baseline = saved.get(BASELINE) or measure_baseline(name)
        actual = run_in_process(CKMEANS, measure_fits, CKMEANS, name, N_SEEDS)
        speedup = baseline["seconds"] / actual["seconds"]
        target_met = speedup >= MIN_SPEEDUP and actual["loss"] <= baseline["loss"] * (1 + LOSS_RTOL)
        fields = [format_measurement(actual), format_measurement(baseline), f"**{speedup:.0f}x**", f"{MIN_SPEEDUP}x"]
        report.add_row(name, fields, target_met, measurements={CKMEANS: actual, BASELINE: baseline}, speedup=speedup)
    return report.all_targets_met


def compare_with_unconstrained(options: Namespace) -> bool:
    libraries = [CKMEANS, UNCONSTRAINED, APPROXIMATE]
    columns = [*libraries, "its sizes", "bytes per row", "slowdown", "target"]
    report = Report(options, "constrained_large", LARGE_METHOD, columns)
    for name in LARGE_WORKLOADS:
        if not is_selected(options, name):
            continue
        has_target = name in TARGET_WORKLOADS
        measurements: dict[str, Measurement] = {APPROXIMATE: {}}
        if options.reuse_baselines:
            measurements |= get_saved_baselines(report, name)
        for library in CKMEANS, UNCONSTRAINED:
            measurements[library] = run_in_process(library, measure_fits, library, name, 1)
        if has_target and not measurements[APPROXIMATE] and "e-means" not in options.skip:
            measurements[APPROXIMATE] = run_in_process(APPROXIMATE, measure_fits, APPROXIMATE, name, 1)
        bytes_per_row = run_in_process(CKMEANS, measure_bytes_per_row, name)
        slowdown = measurements[CKMEANS]["seconds"] / measurements[UNCONSTRAINED]["seconds"]
        size_range = " to ".join(f"{size:.3f}" for size in measurements[APPROXIMATE].get("size range", []))
        fields = [format_measurement(measurements[library]) for library in libraries]
        fields += [size_range or "–", f"{bytes_per_row:.0f}", f"**{slowdown:.1f}x**"]
        fields.append(f"{MAX_SLOWDOWN}x" if has_target else "–")
        target_met = not has_target or (slowdown <= MAX_SLOWDOWN and bytes_per_row < MAX_BYTES_PER_ROW)
        report.add_row(name, fields, target_met, measurements=measurements, slowdown=slowdown)
    return report.all_targets_met


def run_suite(options: Namespace) -> bool:
    return all([compare_with_baseline(options), compare_with_unconstrained(options)])
