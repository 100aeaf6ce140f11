"""`refine=True` against the loss of scikit-learn's best of 10 runs, and the time of a single run."""

from argparse import Namespace
from importlib.metadata import version
from itertools import product
from statistics import median
from time import perf_counter

from bench import data
from bench.libraries import CKMEANS, create_fit_job
from bench.processes import run_in_process
from bench.report import Report, format_duration, is_selected

REAL_DATASETS = ("pixels", "diamonds", "flights", "fashion", "tokens")
CLUSTER_COUNTS = (25, 100, 250)
N_BASELINE_RUNS = 10
N_SEEDS = 3
SKIP_REPEAT_SECONDS = 5.0  # a baseline that takes longer is timed once


def measure_fit(library: str, name: str, k: int, seed: int) -> tuple[float, float]:
    """Return (seconds, loss) of one fit."""
    params = {"refine": True} if library == CKMEANS else {}
    job = create_fit_job(library, data.load_dataset(name), k, random_state=seed, **params)
    assert job is not None
    start_time = perf_counter()
    output = job.call()
    seconds = perf_counter() - start_time
    return seconds, job.evaluate(output)["loss"]


def measure_baseline(name: str, k: int, seed: int) -> tuple[float, float]:
    return run_in_process("sklearn", measure_fit, "sklearn", name, k, seed)


def get_baseline_loss(name: str, k: int, seed: int) -> float:
    key = f"loss-sklearn-{version('scikit-learn')}-{name}-{k}-{seed}"
    return float(data.load_cached(key, lambda _: measure_baseline(name, k, seed)[1]))


def time_baseline(name: str, k: int) -> float:
    times = [measure_baseline(name, k, 0)[0]]
    if times[0] < SKIP_REPEAT_SECONDS:
        times += [measure_baseline(name, k, seed)[0] for seed in range(1, N_SEEDS)]
    return median(times)


def run_suite(options: Namespace) -> bool:
    method = (
        f"{__doc__} Medians over {N_SEEDS} seeds, but a baseline that takes over {SKIP_REPEAT_SECONDS:g} s is timed "
        "once. The baseline's losses are cached."
    )
    columns = ["loss", "against best of 10", "worst seed", "time", "sklearn, one run", "speedup"]
    report = Report(options, "refine", method, columns)
    for name, k in product(REAL_DATASETS, CLUSTER_COUNTS):
        case = f"{name}/{k}"
        if not is_selected(options, case):
            continue
        baseline_loss = min(get_baseline_loss(name, k, seed) for seed in range(N_BASELINE_RUNS))
        runs = [run_in_process(CKMEANS, measure_fit, CKMEANS, name, k, seed) for seed in range(N_SEEDS)]
        times, losses = zip(*runs, strict=True)
        seconds = median(times)
        loss = median(losses)
        saved_seconds = report.saved_rows.get(case, {}).get("baseline_seconds") if options.reuse_baselines else None
        baseline_seconds = saved_seconds or time_baseline(name, k)
        fields = [
            f"{loss:.6g}",
            f"**{loss / baseline_loss - 1:+.2%}**",
            f"{max(losses) / baseline_loss - 1:+.2%}",
            format_duration(seconds),
            format_duration(baseline_seconds),
            f"**{baseline_seconds / seconds:.1f}x**",
        ]
        target_met = loss < baseline_loss and seconds < baseline_seconds
        report.add_row(
            case,
            fields,
            target_met,
            losses=losses,
            baseline_loss=baseline_loss,
            seconds=seconds,
            baseline_seconds=baseline_seconds,
        )
    return report.all_targets_met
