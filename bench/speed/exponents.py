"""p = 1, p = 3 and mixed tables against ckmeans with p = 2, on random problems."""

from argparse import Namespace
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench.compare import measure_best_time
from bench.libraries import CKMEANS, N_ITERATIONS, Job, create_fit_job, create_lloyd_job
from bench.report import Report, format_measurement, is_selected
from bench.synthetic import Problem, sample_problems

MAX_COST = 1e8
LEVEL_COUNTS = (3, 30, 300)
VARIANTS = ("p=1", "p=3", "mixed")
METHOD = (
    f"{__doc__} At most {N_ITERATIONS} iterations from the same initial centers, best of 3; the slowdown is relative "
    "to p = 2. A mixed table adds three categorical columns, and its time includes both stages and their seeding."
)


def add_categorical_columns(X: np.ndarray) -> Any:
    """Return a DataFrame whose levels correlate with X[:, 0], since feature selection would drop pure noise."""
    import pandas as pd

    table = pd.DataFrame(X).add_prefix("x")
    noisy_ranks = (
        table["x0"].rank(pct=True).to_numpy() + np.random.default_rng(0).random((len(LEVEL_COUNTS), len(X))) / 2
    )
    codes = {
        f"c{n_levels}": (ranks / 1.5 * n_levels).astype(int)
        for n_levels, ranks in zip(LEVEL_COUNTS, noisy_ranks, strict=True)
    }
    return table.join(pd.DataFrame(codes, dtype="category"))


def create_job(library: str, problem: Problem, variant: str) -> Job:
    X, weights = problem.generate_data()
    if variant == "mixed":
        table = add_categorical_columns(X)
        job = create_fit_job(library, table, problem.k, weights, n_init=1, max_iter=N_ITERATIONS, tol=0)
    else:
        job = create_lloyd_job(library, X, problem.k, weights, p=int(variant.removeprefix("p=")))
    assert job is not None
    return Job(job.call, lambda output: {"iterations": output.n_iter})


def run_suite(options: Namespace) -> bool:
    report = Report(options, "exponents", METHOD, ["p=2", *VARIANTS])
    slowdowns: dict[str, dict[str, float]] = {variant: {} for variant in VARIANTS}
    for problem in sample_problems(options.seed, options.cases, MAX_COST):
        if not is_selected(options, problem.name):
            continue
        label = f"{problem.name} {problem}"
        measurements = {"p=2": measure_best_time(CKMEANS, create_job, problem, "p=2")}
        fields = [format_measurement(measurements["p=2"])]
        for variant in VARIANTS:
            measurements[variant] = measure_best_time(CKMEANS, create_job, problem, variant)
            slowdown = measurements[variant]["seconds"] / measurements["p=2"]["seconds"]
            slowdowns[variant][label] = slowdown
            fields.append(f"{format_measurement(measurements[variant])} **{slowdown:.1f}x**")
        report.add_row(label, fields, measurements=measurements)
    for variant, by_label in slowdowns.items():
        if by_label:
            mean = geometric_mean(by_label.values())
            worst = max(by_label, key=by_label.__getitem__)
            report.add_summary(f"{variant}: geometric mean **{mean:.1f}x**; worst {by_label[worst]:.1f}x on {worst}.")
    return report.all_targets_met
