"""The public estimator `MiniBatchKMeans`. Pickles name it by this module."""

from __future__ import annotations

from typing import Any, Self

from .datasets.dispatch import is_dask
from .datasets.missing_values import NO_ROWS
from .estimators.clusterer import Clusterer
from .estimators.sklearn_protocol import UNCHANGED, ignore_kwargs
from .fitting import bind_callable_init
from .model.editable_centers import EditableCenters
from .preprocessing.warm_start import check_params_match
from .seeding.registry import INITIALIZERS
from .streaming.batches import read_batch, read_first_batch
from .streaming.blank_rows import fill_empty_rows, is_blank_table
from .streaming.state import Stream, decode_stream, encode_stream
from .streaming.update import add_batch
from .streaming.whole_fit import fit_whole
from .utils.annotations import Auto, Init, Metric, Seed
from .utils.config import DEFAULTS, FitConfig, validate_params
from .utils.rng import resolve_seed
from .utils.threads import create_thread_pool

# These tune scikit-learn's gradient steps, which have no counterpart here.
TUNING_PARAMS = (
    "batch_size",
    "compute_labels",
    "init_size",
    "max_iter",
    "max_no_improvement",
    "reassignment_ratio",
    "tol",
)


class MiniBatchKMeans(Clusterer):
    """K-means clustering of a stream of batches in bounded memory, whatever the order of its rows.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"auto", "k-means++", "k-means||", "random"}, array, data frame or callable, default="auto"
        Where the local search starts, as in `KMeans`. `partial_fit` calls a callable with its first batch.
    n_init : int or "auto", default="auto"
        The number of runs in `fit`, and on the first batch of `partial_fit`. "auto" is 1.
    random_state : int, Generator, RandomState or None, default=0
        The seed, or a generator to draw it from. A stream draws it once.
    p, metric, categorical, feature_weights, allow_missing, scale, n_threads
        As in `KMeans`.
    verbose : bool or int, default=False
        Show a progress bar in `fit`, and for each batch that makes `partial_fit` search for better centers.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        As in `KMeans`. Until `n_clusters` distinct rows have arrived, some centers are equal.
    labels_ : ndarray of shape (n_rows,)
        The index of the nearest center, for each row of the last call of `fit` or `partial_fit`.
    inertia_ : float
        The loss of those rows.
    n_steps_ : int
        The number of batches so far. `fit` counts as one.
    breaks_, n_iter_, converged_, seed_, ignored_features_, feature_importances_, n_features_in_, feature_names_in_
        As in `KMeans`.

    Notes
    -----
    scikit-learn's `batch_size`, `compute_labels`, `init_size`, `max_iter`, `max_no_improvement`, `reassignment_ratio`
    and `tol` are accepted and ignored.

    Examples
    --------
    >>> from ckmeans import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2)
    >>> for batch in [[0, 1], [2, 1]], [[8, 9]], [[10, 9]]:
    ...     model = model.partial_fit(batch)
    >>> sorted(model.cluster_centers_.tolist())
    [[1.0, 1.0], [9.0, 9.0]]
    """

    _ignored_params = TUNING_PARAMS
    _weight_requests = {"fit": None, "partial_fit": None, "score": None}  # noqa: RUF012
    _solver_state: Stream | None

    @ignore_kwargs(*TUNING_PARAMS)
    def __init__(
        self,
        n_clusters: int = DEFAULTS.n_clusters,
        *,
        init: Init = DEFAULTS.init,
        n_init: int | Auto = DEFAULTS.n_init,
        random_state: Seed = DEFAULTS.random_state,
        p: float = DEFAULTS.p,
        metric: Metric = DEFAULTS.metric,
        categorical: Any = DEFAULTS.categorical,
        feature_weights: Any = DEFAULTS.feature_weights,
        allow_missing: bool | Auto = DEFAULTS.allow_missing,
        scale: bool | Auto = DEFAULTS.scale,
        n_threads: int | None = DEFAULTS.n_threads,
        verbose: bool | int = DEFAULTS.verbose,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.p = p
        self.metric = metric
        self.categorical = categorical
        self.feature_weights = feature_weights
        self.allow_missing = allow_missing
        self.scale = scale
        self.n_threads = n_threads
        self.verbose = verbose

    @property
    def n_steps_(self) -> int:
        """The number of batches so far. `fit` counts as one."""
        self._get_fit_result()
        assert self._solver_state is not None
        return self._solver_state.n_steps

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Start again from all of X: search a sample for the centers, update them once, and label the rows.

        Parameters
        ----------
        X : array, sparse matrix, list of rows or data frame of shape (n_rows, n_features)
            Any input of `KMeans.fit`.
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the loss, matched by position.

        Returns
        -------
        self
        """
        config, seed = self._validate_config(), resolve_seed(self.random_state)
        return self._set_fit_result(*fit_whole(X, sample_weight, config, seed))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. A call that fails or is interrupted leaves the model unchanged.

        Parameters
        ----------
        X : array, sparse matrix, list of rows or data frame of shape (n_rows, n_features)
            One row or more, with the columns of the earlier batches. It is neither modified nor referenced afterwards.
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the loss, matched by position.

        Returns
        -------
        self
        """
        if is_dask(X):
            raise TypeError("partial_fit takes a batch in memory, not a Dask collection. Call fit(X), or X.compute().")
        stream, result = self._solver_state, self._fit_result
        if stream is None or result is None:
            config = self._validate_config()
            if self._editable_centers is not None:  # the user has assigned centers
                config = config._replace(init=self.cluster_centers_)
            predictor, seed, empty_rows = None, resolve_seed(self.random_state), NO_ROWS
            table, stream = read_first_batch(X, config)
            if is_blank_table(table, sample_weight, config):  # it has nothing to start from
                return self
            config = bind_callable_init(config, X, seed)
        else:
            predictor, seed = self._get_editable_centers().get_snapshot().predictor, result.seed
            has_centers = not isinstance(self.init, str) and not callable(self.init)  # a callable is not saved
            config = self._validate_config(init=self.init if stream.is_seeded and has_centers else "auto", n_init=1)
            check_params_match(self._get_predictor(), config, "partial_fit", "start again with fit or a new model")
            X, sample_weight, empty_rows = fill_empty_rows(X, sample_weight, predictor)
            if len(empty_rows) and not sample_weight.any():
                result = result._replace(labels=self.predict(X), inertia=0.0)
                result.labels[empty_rows] = -1
                stream = stream._replace(n_steps=stream.n_steps + 1)
                return self._replace_state(self._get_editable_centers(), result, stream)
            table, stream = read_batch(X, stream, predictor, config)
        with create_thread_pool(config.n_threads) as thread_pool:
            result, stream = add_batch(table, sample_weight, stream, result, predictor, config, seed, thread_pool)
        result.labels[empty_rows] = -1
        return self._set_fit_result(result, stream)

    def set_partial_fit_request(self, *, sample_weight: bool | str | None = UNCHANGED) -> Self:
        """Set whether a scikit-learn meta-estimator with metadata routing passes `sample_weight` to `partial_fit`.

        Parameters
        ----------
        sample_weight : bool, str or None
            As in `set_fit_request`.

        Returns
        -------
        self
        """
        return self._set_weight_request("partial_fit", sample_weight)

    def _validate_config(self, **overrides: Any) -> FitConfig:
        params = {name: getattr(self, name) for name in MiniBatchKMeans._get_param_defaults()}
        return validate_params(DEFAULTS._replace(**params | overrides), INITIALIZERS)

    def _encode_solver_state(self, solver_state: Stream | None) -> dict[str, Any]:
        return {} if solver_state is None else encode_stream(solver_state)

    def _decode_solver_state(self, entries: dict[str, Any], centers: EditableCenters) -> Stream | None:
        return decode_stream(entries, centers.original.predictor) if entries else None
