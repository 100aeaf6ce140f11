"""The sequence of a fit, run to its result or step by step, and `kmeans_plusplus`.

`Step` and `kmeans_plusplus` are public, and pickles name them by this module. The other names are internal.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .datasets.dispatch import open_dataset, read_fit_table
from .datasets.gather import gather_rows
from .datasets.predictor import Predictor
from .estimators.sklearn_protocol import ignore_kwargs
from .exceptions import warn
from .input import read_centers
from .model.decoding import decode_centers, table_to_array
from .model.redaction import redact_result, redact_rows, redact_schema
from .model.result import FitResult
from .preprocessing.numeric_stage import Preprocessor
from .preprocessing.stages import create_preprocessor, set_final_space
from .seeding.kmeans_plusplus import init_kmeans_plusplus
from .seeding.registry import INITIALIZERS
from .solvers.interface import SolverState
from .solvers.multi_start import MultiStart
from .utils.annotations import Labels, Seed
from .utils.config import DEFAULTS, FitConfig, Params, validate_params
from .utils.exact import round_to_float
from .utils.progress import ProgressReporter, create_reporter
from .utils.rng import RandomStream, resolve_seed


class Step(NamedTuple):
    """A snapshot of a run after an assignment.

    Attributes
    ----------
    iteration : int
        The number of updates so far: 0 for the initial centers.
    centers : ndarray of shape (n_clusters, n_features)
        In the form of `KMeans.cluster_centers_`.
    labels : ndarray of shape (n_rows,)
        The index of each row's nearest center.
    inertia : float
        The loss that the run minimizes, of these centers and labels. With categorical columns it is the MinkovDM loss,
        which differs from `KMeans.inertia_`.
    moved : int
        The number of rows that changed cluster, which is all of them in the first step. It excludes rows of weight 0,
        and rows that were relocated to an empty cluster between the steps.
    """

    iteration: int
    centers: np.ndarray
    labels: Labels
    inertia: float
    moved: int


def fit(X: Any, sample_weight: Any, config: FitConfig, seed: int) -> FitResult:
    with open_dataset(X, sample_weight, config) as dataset, create_reporter(config.verbose) as progress:
        preprocessor = create_preprocessor(dataset, config)
        multi_start = prepare_fit(preprocessor, bind_callable_init(config, X, seed), seed, progress)
        return redact_result(run_fit(preprocessor, multi_start))


def bind_callable_init(config: FitConfig, X: Any, seed: int) -> FitConfig:
    """Reduce a callable `init` from scikit-learn's signature to a function of `n_clusters`."""
    if not callable(config.init):
        return config
    table = read_fit_table(config, X)
    rows = X
    if table.sparse is not None:
        rows = X.tocsr()
    elif table.schema.is_plain_numeric:  # callables written for scikit-learn index an array
        rows = np.asarray(X)
        # The shape differs for a series, dicts or vectors. A masked value must become NaN.
        if rows.shape != (table.n_rows, table.schema.n_columns) or np.ma.is_masked(X):
            rows = table_to_array(table)
    return config._replace(init=partial(config.init, rows, random_state=np.random.RandomState(seed % 2**32)))


def prepare_fit(preprocessor: Preprocessor, config: FitConfig, seed: int, progress: ProgressReporter) -> MultiStart:
    """Set the final space, and return the last stage."""
    rng = RandomStream(seed)
    n_init = set_final_space(preprocessor, config, rng, progress)
    return MultiStart(preprocessor.dataset, config, n_init, rng, progress)


def run_fit(preprocessor: Preprocessor, multi_start: MultiStart) -> FitResult:
    """Run the last stage. If the space has categorical columns, the dataset is left in the scoring space."""
    dataset = multi_start.dataset
    schema, space = dataset.schema, dataset.space
    run = multi_start.solve()
    warn_if_not_converged(run.converged, run.n_distinct, multi_start.config)
    cluster_weights = run.weight_sums[:, 0].copy()
    preprocessor.warn_if_column_dominates(run.points, cluster_weights)
    centers, top_levels = decode_centers(dataset, run.points)
    if exclusions := preprocessor.get_exclusions():
        schema = replace(schema, exclusions=tuple(exclusions.items()))
    predictor = Predictor(schema, space, run.points)
    cluster_losses = run.cluster_losses
    if dataset.stats.n_categorical:
        from .model.scoring import fit_scorer

        labels = None if dataset.get_local_shard() is None else run.labels
        predictor.scorer, cluster_losses = fit_scorer(dataset, predictor, preprocessor.get_scoring_space(), labels)
    return FitResult(
        predictor=predictor,
        centers=centers,
        labels=run.labels,
        inertia=round_to_float(cluster_losses.sum_exact()) * space.loss_scale,
        n_iter=run.n_iter,
        converged=run.converged,
        seed=multi_start.rng.seed,
        cluster_weights=cluster_weights,
        cluster_losses=cluster_losses.round_all() * space.loss_scale,
        library=dataset.library,
        top_levels=top_levels,
        stored_levels=preprocessor.get_stored_levels(),
        offsets=run.offsets,
    )


def warn_if_not_converged(converged: bool, n_distinct: int | None, config: FitConfig) -> None:
    if n_distinct is not None:
        noun = "row" if n_distinct == 1 else "rows"
        warn(  # the first two sentences are scikit-learn's, because users' warning filters match them
            f"Number of distinct clusters ({n_distinct}) found smaller than n_clusters ({config.n_clusters}). "
            "Possibly due to duplicate points in X. "
            f"X has only {n_distinct} distinct {noun}: each is its own cluster, and the other clusters are empty."
        )
    elif not converged:
        warn(f"The fit reached max_iter={config.max_iter} before it converged. Increase max_iter or tol.")


def iterate_states(
    X: Any, sample_weight: Any, config: FitConfig, seed: int
) -> Generator[tuple[SolverState, Preprocessor], None, None]:
    """Yield the solver states of a fit with ``n_init=1``. The dataset is open until the generator is closed."""
    with open_dataset(X, sample_weight, config) as dataset, create_reporter(config.verbose) as progress:
        preprocessor = create_preprocessor(dataset, config)
        config = bind_callable_init(config._replace(n_init=1), X, seed)
        for state in prepare_fit(preprocessor, config, seed, progress).iterate_states():
            yield state, preprocessor
        preprocessor.warn_if_column_dominates(state.centers.points, state.weight_sums[:, 0])


def iterate_steps(X: Any, sample_weight: Any, config: FitConfig, seed: int) -> Iterator[Step]:
    with closing(iterate_states(X, sample_weight, config, seed)) as states:
        for state, preprocessor in states:
            with state.dataset.thread_pool:  # stops the threads before control returns to the caller
                step = create_step(state, preprocessor)
            yield step
    warn_if_not_converged(state.converged, state.n_distinct, config)


def create_step(state: SolverState, preprocessor: Preprocessor) -> Step:
    dataset, config = state.dataset, preprocessor.config
    initial_table = None
    if state.n_iter == 0 and config.has_initial_centers and dataset.space.is_invertible:
        initial_table = read_centers(config.init, dataset.schema, None, allow_missing=True, as_sparse=dataset.is_sparse)
    if initial_table is not None and (
        initial_table.sparse is not None or not np.isnan(dataset.space.embed_table(initial_table)).any()
    ):
        centers = table_to_array(initial_table)  # avoids rounding in a round trip
    else:
        centers, _ = decode_centers(dataset, state.centers.points)
        if (stored_levels := preprocessor.get_stored_levels()) is not None:
            centers = redact_rows(centers, redact_schema(dataset.schema, stored_levels))
    labels = copy(dataset.get_labels(state.centers))
    return Step(state.n_iter, np.asarray(centers), labels, state.compute_inertia(), state.n_moved)


@ignore_kwargs("x_squared_norms")
def kmeans_plusplus(
    X: Any, n_clusters: int, *, sample_weight: Any = None, random_state: Seed = DEFAULTS.random_state
) -> tuple[np.ndarray, np.ndarray]:
    """Choose initial centers by greedy k-means++, exactly as ``KMeans(init="k-means++")`` does with the same seed.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_rows, n_features)
        Any input of `KMeans.fit`.
    n_clusters : int
        The number of centers.
    sample_weight : array of shape (n_rows,), optional
        An integer weight acts as that many copies of the row.
    random_state : int, Generator, RandomState or None, default=0
        As in `KMeans`.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        A missing number of a chosen row is replaced by the mean of its column.
    indices : ndarray of shape (n_clusters,)
        The indices of the chosen rows. If fewer rows are distinct, one of them is repeated, with a warning.
    """
    config = validate_params(Params(n_clusters, init="k-means++"), INITIALIZERS)
    with open_dataset(X, sample_weight, config) as dataset:
        progress = ProgressReporter()
        rng = prepare_fit(create_preprocessor(dataset, config), config, resolve_seed(random_state), progress).rng
        indices, values = init_kmeans_plusplus(dataset, config.n_clusters, rng, progress)
        has_all_columns = dataset.schema.is_plain_numeric and not dataset.schema.exclusions
        if has_all_columns:
            centers = np.asarray(dataset.fill_missing(values))
        else:
            table = gather_rows(dataset, indices)
            if table.has_missing:
                numeric = np.hstack(table.numeric_blocks)
                filled = dataset.space.inverse_transform(dataset.embed_rows(values))
                table.numeric_blocks = [np.where(np.isnan(numeric), filled, numeric)]
            centers = table_to_array(table)
        n_distinct = len(set(indices.tolist()))
        if n_distinct < config.n_clusters:
            # A distinct row had the potential 0. With missing values that needs no underflow.
            if not dataset.stats.has_missing and dataset.has_distinct_rows(n_distinct + 1):
                dataset.space.raise_distance_underflow()
            warn(f"X has only {n_distinct} distinct rows, fewer than n_clusters={n_clusters}: one row is repeated.")
    return centers, indices
