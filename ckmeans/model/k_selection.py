"""Recommends one of several clusterings of a sample, and tests whether any stands out from reference data."""

from __future__ import annotations

from math import fsum, inf

import numpy as np

from ..datasets.local import LocalDataset
from ..solvers.multi_start import MultiStart
from ..spaces.categorical import CategoricalSpace
from ..utils.config import FitConfig
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .reference_data import draw_reference_table
from .separation import MIN_DEPTH, Separation, measure_separation

# The constants come from the choosing_k benchmark.
MIN_FLAT_DEPTH = -0.5  # below this, the boundary between two clusters cuts through a peak
N_REFERENCES = 3
N_TESTED_FITS = 3
SIGNIFICANT_DEPTH = 2.5  # above twice that of the reference data, which has valleys if its columns are discrete
SILHOUETTE_MARGIN = 0.1  # above that of the reference data
DEEP_VALLEY_FACTOR = 0.25  # of that margin, which suffices with a significant depth


def select_best_fit(
    sample: LocalDataset, labelings: list[np.ndarray], separations: list[Separation], observations_per_row: float
) -> int:
    """Return the index of the recommended fit, by the rule in docs/choosing-k.md. `labelings` are in order of k."""
    total_loss = measure_separation(sample, np.zeros(sample.n_rows), observations_per_row).loss
    ratios = [compute_variance_ratio(separation, total_loss, sample.n_rows) for separation in separations]
    max_ratio_index = ratios.index(max(ratios))
    if isinstance(sample.space, CategoricalSpace):  # there is a valley between any two levels
        if not sample.space.n_numeric:
            return max_ratio_index
        numeric_sample = LocalDataset(sample.shard.table, None, sample.thread_pool)
        numeric_sample.set_space(sample.space.get_numeric_space(), 1)
        numeric_separations = [measure_separation(numeric_sample, labels, observations_per_row) for labels in labelings]
        return max(max_ratio_index, find_most_separated(numeric_separations, default=0))
    index = find_most_separated(separations, default=max_ratio_index)
    return index if separations[max_ratio_index].depth < MIN_FLAT_DEPTH else max(index, max_ratio_index)


def find_most_separated(separations: list[Separation], default: int) -> int:
    counts = [separation.n_separated if separation.depth > MIN_DEPTH else 0 for separation in separations]
    return counts.index(max(counts)) if any(counts) else default


def compute_variance_ratio(separation: Separation, total_loss: float, n_rows: int) -> float:
    k, loss = separation.n_clusters, separation.loss
    if k in (1, n_rows):
        return -1 / k
    return (total_loss - loss) / (k - 1) / (loss / (n_rows - k)) if loss else inf


def detect_structure(
    sample: LocalDataset, separations: list[Separation], observations_per_row: float, config: FitConfig, seed: int
) -> bool:
    """Return whether one of the fits with the deepest valleys stands out from fits of reference data."""
    candidates = [separation for separation in separations if separation.depth > MIN_DEPTH]
    rng = RandomStream(seed)
    for candidate in sorted(candidates, key=lambda separation: -separation.depth)[:N_TESTED_FITS]:
        k_config = config._replace(n_clusters=candidate.n_clusters)
        references = [fit_reference(sample, observations_per_row, k_config, rng) for _ in range(N_REFERENCES)]
        reference_depth = max((fit.depth for fit in references if fit.depth > 0), default=0)
        reference_silhouette = fsum(fit.silhouette for fit in references) / N_REFERENCES
        margin = min(SILHOUETTE_MARGIN, reference_silhouette)  # in many dimensions all silhouettes are low
        if candidate.depth > 2 * reference_depth + SIGNIFICANT_DEPTH:
            margin *= DEEP_VALLEY_FACTOR
        if candidate.silhouette > reference_silhouette + margin:
            return True
    return False


def fit_reference(
    sample: LocalDataset, observations_per_row: float, config: FitConfig, rng: RandomStream
) -> Separation:
    reference = LocalDataset(draw_reference_table(sample.shard.table, sample.space, rng), None, sample.thread_pool)
    reference.set_space(sample.space, config.n_clusters)
    config = config._replace(init="auto", n_init=1, tol=None, p=2.0)
    run = MultiStart(reference, config, 1, rng, ProgressReporter()).find_best_run()
    return measure_separation(reference, run.labels, observations_per_row)
