"""The public `sweep` and `Sweep`: a fit for each k, on data that is read once. Pickles name this module."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from .datasets import dispatch
from .datasets.local import LocalDataset
from .estimator import KMeans
from .fitting import bind_callable_init, prepare_fit, run_fit
from .model.k_selection import detect_structure, select_best_fit
from .model.redaction import redact_result
from .model.result import FitResult
from .model.separation import measure_separation
from .model.silhouette import compute_silhouettes, densify_small_table, draw_stratified_sample
from .preprocessing.numeric_stage import Preprocessor
from .preprocessing.stages import create_preprocessor
from .solvers.multi_start import MultiStart
from .utils.annotations import Floats, KMeansParams
from .utils.config import MAX_CLUSTERS, check_positive_int
from .utils.progress import create_reporter
from .utils.rng import RandomStream, resolve_seed

DEFAULT_SAMPLE_SIZE = 2000
DEFAULT_SAMPLES_PER_CLUSTER = 10
MIN_SAMPLES_PER_CLUSTER = 3
MAX_SAMPLE_SIZE = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `sweep`. It prints as a table.

    Attributes
    ----------
    ks : ndarray of int
        The numbers of clusters, ascending.
    losses : ndarray
        The `inertia_` of each fit.
    silhouettes : ndarray
        The mean silhouette of the sampled rows, from −1 to 1. It is NaN if they all fall in one cluster, as for k = 1.
    weakest : ndarray
        The lowest mean silhouette of any one cluster.
    best : KMeans
        The fitted model that is recommended.
    has_structure : bool
        False if no k stands out from data without clusters. `best` then has one cluster if 1 is among `ks`.
    valleys : ndarray
        The depth of the shallowest valley in the density between two clusters, in standard errors. It is NaN for k = 1.
    """

    ks: np.ndarray
    losses: Floats
    silhouettes: Floats
    weakest: Floats
    best: KMeans
    has_structure: bool
    valleys: Floats

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from release 0.1.0 has no test for structure, and recommends its `best` in any case."""
        vars(self).update({"has_structure": True, "valleys": np.full(len(state["ks"]), np.nan)} | state)

    def __repr__(self) -> str:
        lines = [f"{'k':>4} {'loss':>12} {'silhouette':>11} {'weakest':>8} {'valley':>7}"]
        for k, loss, *scores in zip(self.ks, self.losses, self.silhouettes, self.weakest, self.valleys, strict=True):
            mean, weakest, valley = map(format_score, scores, (3, 3, 1))
            marker = "  <- best" if k == self.best.n_clusters else ""
            lines.append(f"{k:>4} {loss:>12.6g} {mean:>11} {weakest:>8} {valley:>7}{marker}")
        if self.has_structure:
            return "\n".join([*lines, "has_structure: True"])
        return "\n".join([*lines, "has_structure: False (no k stands out from data without clusters)"])


def format_score(score: float, n_decimals: int) -> str:
    return "-" if np.isnan(score) else f"{score:z.{n_decimals}f}"


def sweep(
    X: Any,
    ks: Iterable[int],
    *,
    sample_weight: Any = None,
    sample_size: int | None = None,
    **params: Unpack[KMeansParams],
) -> Sweep:
    """Fit each number of clusters, score the fits, and recommend one.

    The recommended fit has the most clusters that are all separated by valleys in the density of the rows. The fit with
    the highest Calinski–Harabasz index replaces it if there are no such valleys, or if that fit has more clusters and
    cuts through no peak. A table with categorical columns is scored with its levels as one-hot points, since the VDM
    changes with k.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_features)
        Any input of `KMeans.fit`.
    ks : iterable of int
        The numbers of clusters to try, such as ``range(2, 11)``.
    sample_weight : array of shape (n_rows,), optional
        As in `KMeans.fit`.
    sample_size : int, optional
        The number of rows on which the fits are scored, the same for every k. The time grows with its square.
        By default 2,000, or 10 for each cluster of the largest k if that is more. The maximum is 100,000.
    **params
        Any parameters of `KMeans` but `n_clusters`. Each fit is the one that ``KMeans(k, **params)`` gives.

    Returns
    -------
    Sweep
    """
    ks = check_ks(ks)
    sample_size = resolve_sample_size(sample_size, ks[-1])
    if "n_clusters" in params:
        raise TypeError("sweep takes the numbers of clusters from ks. Do not pass n_clusters.")
    template = KMeans(ks[-1], **params)
    config = template._validate_config()
    seed = resolve_seed(template.random_state)
    if config.has_initial_centers:
        raise ValueError("Initial centers fix k, so sweep cannot take them as init. Pass a method name or a callable.")

    with dispatch.open_dataset(X, sample_weight, config) as dataset:
        preprocessor = create_preprocessor(dataset, config)
        results = fit_all_ks(preprocessor, X, ks, seed)
        if dataset.schema.categorical:
            dataset.set_space(preprocessor.get_scoring_space(), 1)
        space, thread_pool = dataset.space, dataset.thread_pool
        table, observations_per_row = draw_stratified_sample(dataset, sample_size, RandomStream(seed))
        table = densify_small_table(table)
        labelings = [result.predictor.predict(table, thread_pool) for result in results]
        silhouettes, weakest = np.array(compute_silhouettes(table, space, labelings, thread_pool)).T
        sample = LocalDataset(table, None, thread_pool)
        sample.set_space(space if space.p == 2 else space.to_euclidean(), 1)
        separations = [measure_separation(sample, labels, observations_per_row) for labels in labelings]
        has_structure = detect_structure(sample, separations, observations_per_row, config, seed)
        best_index = 0
        if has_structure or ks[0] > 1:
            best_index = select_best_fit(sample, labelings, separations, observations_per_row)

    best_result = results[best_index]
    if best_result.labels is None:
        best_result = best_result._replace(labels=dispatch.predict(best_result.predictor, X, config.n_threads))
    best = KMeans(ks[best_index], **params)._set_fit_result(redact_result(best_result))
    losses = np.array([result.inertia for result in results])
    valleys = np.array([separation.depth for separation in separations])
    return Sweep(np.array(ks), losses, silhouettes, weakest, best, has_structure, valleys)


def check_ks(ks: Any) -> list[int]:
    """Return the unique values in ascending order."""
    if not isinstance(ks, Iterable) or isinstance(ks, str):
        raise TypeError(f"ks must be an iterable of numbers of clusters, such as range(2, 11), got {ks!r}.")
    unique_ks = sorted({check_positive_int("Each k in ks", k, MAX_CLUSTERS) for k in ks})
    if not unique_ks:
        raise ValueError("ks is empty. Pass the numbers of clusters to try, such as range(2, 11).")
    return unique_ks


def resolve_sample_size(sample_size: Any, max_k: int) -> int:
    """The only sampled row of a cluster scores 0, so too small a sample would favor a small k."""
    if sample_size is None:
        sample_size = min(max(DEFAULT_SAMPLE_SIZE, DEFAULT_SAMPLES_PER_CLUSTER * max_k), MAX_SAMPLE_SIZE)
    else:
        sample_size = check_positive_int("sample_size", sample_size, MAX_SAMPLE_SIZE)
    min_size = MIN_SAMPLES_PER_CLUSTER * max_k
    if sample_size < min_size:
        raise ValueError(
            f"Scoring k={max_k:,} requires a sample of at least {min_size:,} rows, but sample_size is {sample_size:,}. "
            f"Lower the largest k, or increase sample_size, up to {MAX_SAMPLE_SIZE:,}."
        )
    return sample_size


def fit_all_ks(preprocessor: Preprocessor, X: Any, ks: list[int], seed: int) -> list[FitResult]:
    """Return the results, with labels only if those are lazy. The largest k is fitted first, so errors occur early."""
    dataset, config = preprocessor.dataset, preprocessor.config
    results: list[FitResult] = []
    for k in reversed(ks):
        k_config = bind_callable_init(config._replace(n_clusters=k), X, seed)
        with create_reporter(config.verbose, f"k={k}, ") as progress:
            if results and not dataset.schema.categorical:  # a numeric space does not depend on k, and is reused
                n_init = k_config.resolve_n_init(has_categorical=False)
                multi_start = MultiStart(dataset, k_config, n_init, RandomStream(seed), progress)
            else:
                multi_start = prepare_fit(preprocessor, k_config, seed, progress)
            result = run_fit(preprocessor, multi_start)
            results.append(result if dispatch.is_dask(X) else result._replace(labels=None))
    return results[::-1]
