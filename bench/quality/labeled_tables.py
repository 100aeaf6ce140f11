"""Adjusted Rand index against the known classes of the CSV tables in a directory."""

from argparse import ArgumentParser, Namespace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from statistics import mean

from bench import data
from bench.libraries import CKMEANS
from bench.processes import run_in_process
from bench.report import Report, is_selected
from bench.table_libraries import N_INIT, ONE_HOT_PIPELINE, prepare_table_fit

N_SEEDS = 5
BASELINE_PACKAGES = {ONE_HOT_PIPELINE: "scikit-learn", "kmodes": "kmodes"}  # the package version is in the cache key
SEED_TOLERANCE = 0.01  # variation of the mean score between seeds


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--tables", type=Path, metavar="DIR", help="labeled_tables: CSV files with a column `class`")


def compute_rand_index(library: str, path: Path, seed: int) -> float:
    import pandas as pd
    from sklearn.metrics import adjusted_rand_score

    table = pd.read_csv(path, keep_default_na=False)  # "None" is a level
    classes = table.pop("class")
    fit_labels = prepare_table_fit(library, table, classes.nunique(), seed)
    return adjusted_rand_score(classes, fit_labels())


def get_score(library: str, path: Path, seed: int) -> float:
    if library == CKMEANS:
        return run_in_process(library, compute_rand_index, library, path, seed)
    package = BASELINE_PACKAGES[library]
    key = f"rand-{package}-{version(package)}-{sha256(path.read_bytes()).hexdigest()[:16]}-{seed}"
    return float(data.load_cached(key, lambda _: run_in_process(library, compute_rand_index, library, path, seed)))


def compute_mean_score(library: str, path: Path) -> float:
    return mean(get_score(library, path, seed) for seed in range(N_SEEDS))


def run_suite(options: Namespace) -> bool:
    if not options.tables:
        print("\nlabeled_tables: skipped; it requires --tables DIR.")
        return True
    libraries = [library for library in (CKMEANS, *BASELINE_PACKAGES) if library not in options.skip]
    method = f"{__doc__} Mean over {N_SEEDS} seeds. Baselines keep the best of {N_INIT} runs, and are cached."
    report = Report(options, "labeled_tables", method, libraries)
    table_scores = []
    for path in sorted(options.tables.glob("*.csv")):
        if is_selected(options, path.stem):
            scores = {library: compute_mean_score(library, path) for library in libraries}
            table_scores.append(scores)
            report.add_row(path.stem, [f"{score:.3f}" for score in scores.values()], scores=scores)
    if not table_scores:
        report.add_summary(f"No selected CSV file in {options.tables}.", target_met=False)
        return False
    means = {library: mean(scores[library] for scores in table_scores) for library in libraries}
    report.add_row("mean", [f"**{score:.3f}**" for score in means.values()], scores=means)
    if CKMEANS in means and ONE_HOT_PIPELINE in means:
        report.add_summary(
            f"{means[CKMEANS] / means[ONE_HOT_PIPELINE] - 1:+.1%} against the one-hot pipeline "
            f"(target: at most {SEED_TOLERANCE} below it, which is the variation between seeds; goal: +15%).",
            means[CKMEANS] >= means[ONE_HOT_PIPELINE] - SEED_TOLERANCE,
        )
    return report.all_targets_met
