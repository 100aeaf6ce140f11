"""The mean loss of the default fit and of `refine=True`, against published losses on point sets."""

import csv
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import mean

import numpy as np

from bench.libraries import CKMEANS, get_estimator_factory
from bench.processes import run_in_process
from bench.report import Report, is_selected

N_SEEDS = 10
# name: (parameters, maximum relative excess in the mean over the sets, maximum on any set)
VARIANTS = {"default": ({}, 0, 0.015), "refine=True": ({"refine": True}, -0.01, 0.005)}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--point-sets",
        type=Path,
        metavar="DIR",
        help="published_losses: CSV files of points, and losses.csv with the columns file, k, loss and kind",
    )


def compute_mean_loss(path: Path, k: int, params: dict) -> float:
    X = np.loadtxt(path, delimiter=",")
    create_estimator = get_estimator_factory(CKMEANS)
    return mean(create_estimator(k, random_state=seed, **params).fit(X).inertia_ for seed in range(N_SEEDS))


def run_suite(options: Namespace) -> bool:
    if not options.point_sets:
        print("\npublished_losses: skipped; it requires --point-sets DIR.")
        return True
    report = Report(options, "published_losses", f"{__doc__} {N_SEEDS} seeds.", ["published", *VARIANTS, "limits"])
    limits = ", ".join(f"{max_excess:+.1%}" for _, _, max_excess in VARIANTS.values())
    set_excesses = []
    for entry in csv.DictReader((options.point_sets / "losses.csv").read_text().splitlines()):
        path = options.point_sets / entry["file"]
        if not is_selected(options, path.stem):
            continue
        k = int(entry["k"])
        published_loss = float(entry["loss"])
        excesses = {
            variant: run_in_process(CKMEANS, compute_mean_loss, path, k, params) / published_loss - 1
            for variant, (params, _, _) in VARIANTS.items()
        }
        set_excesses.append(excesses)
        fields = [f"{published_loss:.7g} ({entry['kind']})", *(f"**{excess:+.2%}**" for excess in excesses.values())]
        target_met = all(excesses[variant] <= max_excess for variant, (_, _, max_excess) in VARIANTS.items())
        report.add_row(f"{path.stem} k={k}", [*fields, limits], target_met, published=published_loss, excesses=excesses)
    if not set_excesses:
        report.add_summary(f"No selected point set in {options.point_sets}.", target_met=False)
        return False
    for variant, (_, max_mean_excess, _) in VARIANTS.items():
        mean_excess = mean(excesses[variant] for excesses in set_excesses)
        report.add_summary(
            f"{variant}, mean of {len(set_excesses)}: **{mean_excess:+.2%}** (target: at most {max_mean_excess:.0%}).",
            mean_excess <= max_mean_excess,
        )
    return report.all_targets_met
