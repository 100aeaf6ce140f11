"""The optimal clustering of one column, against PyPI's ckmeans 1.2."""

import tracemalloc
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench import data
from bench.compare import measure_best_time
from bench.environments import create_environment, run_script
from bench.libraries import CKMEANS, Job, get_estimator_factory
from bench.processes import run_in_process
from bench.report import Measurement, Report, format_measurement, is_selected

BASELINE = "PyPI ckmeans"
BASELINE_SCRIPT = Path(__file__).parents[1] / "pypi_ckmeans.py"
LOSS_RTOL = 1e-9
MAX_BYTES_PER_VALUE = 64
MAX_FIXED_BYTES = 1 << 20
METHOD = (
    f"{__doc__} The baseline returns the sorted clusters, and ckmeans also labels every row. Best of 3; † marks a "
    "single run. The loss is in parentheses, and the memory is the peak of a fit's allocations for each row."
)

COLUMNS: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "normal": lambda rng: rng.standard_normal(1_000_000),
    "uniform": lambda rng: rng.random(1_000_000),
    "lognormal": lambda rng: rng.lognormal(0, 2, 1_000_000),
    "ties": lambda rng: np.round(rng.lognormal(3, 1, 1_000_000)),
    "offset": lambda rng: 1e12 + 100 * rng.standard_normal(1_000_000),
    "outlier": lambda rng: np.append(rng.standard_normal(999_999), 1e12),
    "prices": lambda _: data.load_frame("diamonds")["price"].to_numpy(np.float64),
    "100": lambda rng: rng.standard_normal(100),
    "1000": lambda rng: rng.standard_normal(1000),
    "10000": lambda rng: rng.standard_normal(10_000),
}
MIN_SPEEDUPS = {("normal", 5): 2, ("normal", 20): 4, ("normal", 255): 15}
CASES = [*MIN_SPEEDUPS, *((name, 5) for name in list(COLUMNS)[1:]), ("10000", 20)]


def create_column(name: str) -> np.ndarray:
    return COLUMNS[name](np.random.default_rng(0))


def compute_loss(values: np.ndarray, cluster_sizes: list[int]) -> float:
    clusters = np.split(np.sort(values), np.cumsum(cluster_sizes)[:-1])
    return float(sum(len(cluster) * np.var(cluster - cluster[0]) for cluster in clusters))


def create_job(library: str, name: str, k: int) -> Job:
    values = create_column(name)
    create_model = get_estimator_factory(library)
    return Job(
        lambda: create_model(k).fit(values[:, None]),
        lambda model: {"loss": compute_loss(values, np.bincount(model.labels_).tolist())},
    )


def measure_peak_bytes(name: str, k: int) -> int:
    job = create_job(CKMEANS, name, k)
    tracemalloc.start()
    job.call()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def measure_baseline(python: Path, values: np.ndarray, k: int) -> Measurement:
    measurement = run_script(python, BASELINE_SCRIPT, values, k)
    cluster_sizes = measurement.pop("cluster_sizes")
    return measurement | {"loss": compute_loss(values, cluster_sizes)}


def run_suite(options: Namespace) -> bool:
    python = create_environment("pypi-ckmeans", "ckmeans~=1.2.0", "numpy")  # it has our import name
    report = Report(options, "one_column", METHOD, [CKMEANS, BASELINE, "bytes per row", "speedup", "target"])
    for name, k in CASES:
        if not is_selected(options, f"{name}/{k}"):
            continue
        values = create_column(name)
        actual, baseline = measure_best_time(CKMEANS, create_job, name, k), measure_baseline(python, values, k)
        peak_bytes = run_in_process(CKMEANS, measure_peak_bytes, name, k)
        speedup = baseline["seconds"] / actual["seconds"]
        min_speedup = MIN_SPEEDUPS.get((name, k), 0)
        target_met = (
            speedup >= min_speedup
            and actual["loss"] <= baseline["loss"] * (1 + LOSS_RTOL)
            and peak_bytes <= MAX_BYTES_PER_VALUE * len(values) + MAX_FIXED_BYTES
        )
        fields = [format_measurement(actual), format_measurement(baseline), f"{peak_bytes / len(values):.0f}"]
        fields += [f"**{speedup:.2f}x**", f"{min_speedup}x" if min_speedup else "–"]
        measurements = {CKMEANS: actual, BASELINE: baseline}
        report.add_row(f"{name}/{k}", fields, target_met, measurements=measurements, speedup=speedup)
    return report.all_targets_met
