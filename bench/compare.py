"""Time each library on each case, and compare ckmeans with the fastest baseline."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

from bench.libraries import CKMEANS, Job
from bench.processes import run_in_process
from bench.report import Measurement, Report, format_error, format_measurement, is_selected

N_RUNS = 3
MIN_RUN_SECONDS = 0.03  # a faster call is looped for this long, and its mean time counts as one run
ALWAYS_REPEAT_SECONDS = 0.15  # below this, warm-up may dominate a baseline's first run
SKIP_REPEAT_SECONDS = 3.0  # a baseline that takes longer is timed once
SKIP_REPEAT_RATIO = 2.0  # so is one that takes this many times as long as the fastest baseline

BEST_TIME_NOTE = (
    f"Best of {N_RUNS}. † marks a single run: the baseline took over {SKIP_REPEAT_RATIO:g}x as long as the fastest "
    f"baseline, or over {SKIP_REPEAT_SECONDS:g} s."
)
REUSE_NOTE = " **For tuning only: the baseline results come from an earlier run.**"

JobFactory = Callable[..., Job | None]

_latest_jobs: dict[str, Job | None] = {}  # by library, in the library's process: the job that repeated runs use


@dataclass
class Case:
    """`create_job(library, *args)` runs in the library's process, so it must be a module-level function."""

    name: str
    create_job: JobFactory
    args: tuple = ()
    min_speedup: float | None = None
    detail: str = field(default="", kw_only=True)


def measure_best_time(library: str, create_job: JobFactory, *args: Any) -> Measurement:
    """Return one library's best time of N_RUNS, with the job's metrics."""
    return _repeat_measurement(library, run_in_process(library, _time_first_run, library, create_job, args))


def run_comparison(
    options: Namespace,
    suite: str,
    method: str,
    cases: Iterable[Case],
    baselines: Sequence[str],
    *,
    unranked: Sequence[str] = (),
    min_mean_speedup: float | None = None,
) -> bool:
    """Print and save the suite's table, and return whether every target is met.

    The libraries in `unranked` get a column but are excluded from the speedup.
    """
    libraries = [library for library in (CKMEANS, *baselines, *unranked) if library not in options.skip]
    method += " " + BEST_TIME_NOTE
    if options.reuse_baselines:
        method += REUSE_NOTE
    report = Report(options, suite, method, [*libraries, "speedup", "target"])
    speedups = {}
    for case in cases:
        if not is_selected(options, case.name):
            continue
        label = f"{case.name} {case.detail}".strip()
        reused = get_saved_baselines(report, label) if options.reuse_baselines else {}
        pending_libraries = [library for library in libraries if library not in reused]
        measurements = reused | _measure_case(case, pending_libraries, baselines)
        speedup = _compute_speedup(measurements, baselines)
        if speedup:
            speedups[label] = speedup
        has_error = any("error" in measurements[library] for library in measurements if library not in unranked)
        target_met = not has_error and (speedup is None or speedup >= (case.min_speedup or 0))
        fields = [format_measurement(measurements[library]) for library in libraries]
        fields.append(f"**{speedup:.2f}x**" if speedup else "–")
        fields.append(f"{case.min_speedup:g}x" if case.min_speedup else "–")
        report.add_row(label, fields, target_met, measurements=measurements, speedup=speedup, reused=bool(reused))
    if speedups:
        _summarize_speedups(report, speedups, min_mean_speedup)
    return report.all_targets_met


def get_saved_baselines(report: Report, label: str) -> dict[str, Measurement]:
    """Return the baselines' saved measurements, except for errors, timeouts and skipped runs."""
    saved = report.saved_rows.get(label, {}).get("measurements", {})
    return {library: saved[library] for library in saved if library != CKMEANS and "seconds" in saved[library]}


def _compute_speedup(measurements: dict[str, Measurement], baselines: Sequence[str]) -> float | None:
    ckmeans_seconds = measurements.get(CKMEANS, {}).get("seconds")
    baseline_seconds = _find_fastest_time(measurements, baselines)
    return baseline_seconds / ckmeans_seconds if ckmeans_seconds and baseline_seconds else None


def _summarize_speedups(report: Report, speedups: dict[str, float], min_mean_speedup: float | None) -> None:
    mean = geometric_mean(speedups.values())
    target = f" (target {min_mean_speedup:g}x)" if min_mean_speedup else ""
    target_met = mean >= (min_mean_speedup or 0)
    report.add_summary(f"Geometric mean of {len(speedups)}: **{mean:.2f}x**{target}.", target_met)
    n_listed = 5 if len(speedups) > 12 else 1
    worst_labels = sorted(speedups, key=speedups.__getitem__)[:n_listed]
    report.add_summary("Worst: " + "; ".join(f"**{speedups[label]:.2f}x** on {label}" for label in worst_labels) + ".")


def _measure_case(case: Case, libraries: list[str], baselines: Sequence[str]) -> dict[str, Measurement]:
    """Run every library once, then repeat the runs that can affect the speedup."""
    measurements: dict[str, Measurement] = {}

    def measure_once(library: str) -> Measurement:
        return run_in_process(library, _time_first_run, library, case.create_job, case.args)

    def complete_measurement(library: str) -> Measurement:
        first_run = measurements[library]
        if "seconds" not in first_run:
            return first_run
        seconds = first_run["seconds"]
        may_skip_repeats = library != CKMEANS and seconds > ALWAYS_REPEAT_SECONDS
        if may_skip_repeats and seconds > SKIP_REPEAT_RATIO * (_find_fastest_time(measurements, baselines) or seconds):
            return first_run
        if may_skip_repeats and seconds > SKIP_REPEAT_SECONDS:
            return first_run
        return _repeat_measurement(library, first_run)

    for run_phase in (measure_once, complete_measurement):
        for library in libraries:
            try:
                measurements[library] = run_phase(library)
            except Exception as error:  # an exception in one library must not abort the remaining measurements
                measurements[library] = {"error": format_error(error)}
    return measurements


def _find_fastest_time(measurements: dict[str, Measurement], baselines: Sequence[str]) -> float | None:
    timed_baselines = [library for library in baselines if "seconds" in measurements.get(library, {})]
    return min((measurements[library]["seconds"] for library in timed_baselines), default=None)


def _repeat_measurement(library: str, first_run: Measurement) -> Measurement:
    seconds = run_in_process(library, _time_remaining_runs, library)
    return first_run | {"seconds": min(first_run["seconds"], seconds), "runs": N_RUNS}


def _time_first_run(library: str, create_job: JobFactory, args: tuple) -> Measurement:
    job = create_job(library, *args)
    _latest_jobs[library] = job
    if job is None:
        return {}
    seconds, result = time_call(job.call)
    return {"seconds": seconds, "runs": 1, **job.evaluate(result)}


def _time_remaining_runs(library: str) -> float:
    job = _latest_jobs[library]
    assert job is not None
    return min(time_call(job.call)[0] for _ in range(N_RUNS - 1))


def time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return (mean seconds per call, result of the last call)."""
    n_calls = 0
    start_time = time.perf_counter()
    while True:
        result = call()
        n_calls += 1
        elapsed = time.perf_counter() - start_time
        if elapsed >= MIN_RUN_SECONDS:
            return elapsed / n_calls, result
