"""The growth of the time per iteration for ten times the rows."""

from argparse import Namespace

from bench import data
from bench.compare import measure_best_time
from bench.libraries import CKMEANS, Job, create_lloyd_job
from bench.report import Report, format_measurement, is_selected

MAX_GROWTH = 12  # above 10, because the larger input no longer fits in the CPU caches
# name: (n of the smaller input, d, k)
CASES = {"narrow": (1_000_000, 3, 64), "medium": (300_000, 32, 100), "wide": (30_000, 512, 256)}


def create_job(library: str, n: int, d: int, k: int) -> Job | None:
    X = data.make_blobs(n, d, 10 * k)  # more blobs than centers, so that the fit does not converge early
    return create_lloyd_job(library, X, k)


def run_suite(options: Namespace) -> bool:
    report = Report(options, "row_scaling", f"{__doc__} Best of 3.", ["n rows", "10 n rows", "growth", "limit"])
    for name, (n, d, k) in CASES.items():
        if is_selected(options, name):
            small = measure_best_time(CKMEANS, create_job, n, d, k)
            large = measure_best_time(CKMEANS, create_job, 10 * n, d, k)
            growth = (large["seconds"] / large["iterations"]) / (small["seconds"] / small["iterations"])
            fields = [format_measurement(small), format_measurement(large), f"**{growth:.1f}x**", f"{MAX_GROWTH}x"]
            report.add_row(f"{name} {n}×{d}, k={k}", fields, growth <= MAX_GROWTH, small=small, large=large)
    return report.all_targets_met
