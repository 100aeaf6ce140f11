"""The public estimator `KMeansConstrained`. Pickles name it by this module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

import numpy as np

from . import fitting
from .datasets.dispatch import is_dask
from .datasets.offset_predictor import OffsetPredictor
from .datasets.predictor import Predictor
from .estimators.clusterer import Clusterer
from .estimators.sklearn_protocol import IGNORED_PARAMS, ignore_kwargs
from .exceptions import warn
from .input import read_weights, read_with_schema
from .input.arrays import check_dense
from .model.editable_centers import EditableCenters
from .seeding.registry import INITIALIZERS
from .solvers.constrained import predict_within_bounds
from .utils.annotations import Auto, DaskArray, DaskFrame, Floats, Init, Labels, Metric, Seed, SupportsShape
from .utils.config import DEFAULTS, FitConfig, Params, check_allow_missing, check_n_threads, validate_params
from .utils.rng import resolve_seed
from .utils.size_bounds import check_size_bounds
from .utils.threads import create_thread_pool

if TYPE_CHECKING:
    import dask.array
    import dask.dataframe

SizeBound: TypeAlias = float | Sequence[float] | SupportsShape | None


class KMeansConstrained(Clusterer):
    """K-means with bounds on the size of each cluster. Every assignment is the optimum under those bounds.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    size_min, size_max : number, or one number per cluster, optional
        Bounds on a cluster's row count. With `sample_weight` they apply to its total weight, and hold to within the
        largest weight of one row. With neither bound, the clusters are equal: their row counts differ by at most 1.
    init, n_init, max_iter, tol, random_state, p, metric, categorical, feature_weights, allow_missing, scale
        As in `KMeans`.
    n_threads, verbose
        As in `KMeans`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        The assignment with the lowest loss within the bounds. A label need not be the nearest center, and equal rows
        may have different labels. A row with no value at all has the label −1, and counts for no cluster.
    cluster_offsets_ : ndarray of shape (n_clusters,)
        What `predict` adds to the distance to each center, in the units of the loss.
    cluster_centers_, inertia_, n_iter_, converged_, seed_, ignored_features_, feature_importances_
        As in `KMeans`.
    n_features_in_, feature_names_in_
        As in `KMeans`.

    Examples
    --------
    >>> from ckmeans import KMeansConstrained
    >>> model = KMeansConstrained(2, init=[[0], [9]]).fit([[0], [1], [2], [9]])
    >>> model.labels_.tolist()
    [0, 0, 1, 1]
    >>> model.predict([[0], [1]], size_max=1).tolist()
    [0, 1]
    """

    @ignore_kwargs(*IGNORED_PARAMS)
    def __init__(
        self,
        n_clusters: int = DEFAULTS.n_clusters,
        *,
        size_min: SizeBound = None,
        size_max: SizeBound = None,
        init: Init = DEFAULTS.init,
        n_init: int | Auto = DEFAULTS.n_init,
        max_iter: int = DEFAULTS.max_iter,
        tol: float | Auto = DEFAULTS.tol,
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
        self.size_min = size_min
        self.size_max = size_max
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.p = p
        self.metric = metric
        self.categorical = categorical
        self.feature_weights = feature_weights
        self.allow_missing = allow_missing
        self.scale = scale
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the clusters. A fit that fails or is interrupted leaves the model unchanged.

        Parameters
        ----------
        X : array, list of rows or data frame of shape (n_rows, n_features)
            It is never modified. A Dask collection must be computed first.
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            A row is never split between clusters, whatever its weight.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If no assignment satisfies the bounds.

        Warns
        -----
        ConvergenceWarning
            If `max_iter` is reached, or a cluster that may hold rows ends empty.
        """
        config = self._validate_config()
        check_in_memory(X, "KMeansConstrained.fit")
        result = fitting.fit(X, sample_weight, config, resolve_seed(self.random_state))
        warn_of_empty_clusters(result.cluster_weights, config.size_bounds.size_max)
        return self._set_fit_result(result._replace(offsets=None), result.offsets)

    @property
    def breaks_(self) -> np.ndarray:
        """Not available, because a label need not be the nearest center."""
        raise AttributeError("KMeansConstrained has no breaks_, because a label need not be the nearest center.")

    @overload
    def predict(self, X: DaskFrame) -> dask.dataframe.Series: ...

    @overload
    def predict(self, X: DaskArray) -> dask.array.Array: ...

    @overload
    def predict(
        self, X: Any, *, size_min: SizeBound = None, size_max: SizeBound = None, sample_weight: Any = None
    ) -> Labels: ...

    def predict(
        self, X: Any, *, size_min: SizeBound = None, size_max: SizeBound = None, sample_weight: Any = None
    ) -> Any:
        """Label each row on its own, or all rows together within bounds. It is thread-safe.

        Without bounds, a row gets the cluster with the lowest sum of its loss there and `cluster_offsets_`. That
        reproduces `labels_` on the rows of the fit, apart from ties, and similar proportions on similar data.

        Parameters
        ----------
        X : array, list of rows or data frame of shape (n_rows, n_features)
            As in `KMeans.predict`, but not sparse.
        size_min, size_max : number, or one number per cluster, optional
            If either is given, the result is the optimal assignment of X to the centers within these bounds.
        sample_weight : array of shape (n_rows,), optional
            As in `fit`. It matters only with bounds.

        Returns
        -------
        ndarray of shape (n_rows,)
            int32. Without bounds, a Dask collection gives a lazy result.
        """
        if size_min is None and size_max is None:
            return super().predict(X)
        predictor = super()._get_predictor()
        bounds = check_size_bounds(size_min, size_max, len(predictor.points))
        check_in_memory(X, "predict with size_min or size_max")
        table = read_with_schema(X, predictor.schema)
        with create_thread_pool(check_n_threads(self.n_threads)) as thread_pool:
            weights = read_weights(sample_weight, table.n_rows)
            return predict_within_bounds(predictor, table, weights, bounds, thread_pool)

    @property
    def cluster_offsets_(self) -> Floats:
        """A copy of the offsets, in the units of the loss. Only their differences matter."""
        predictor = self._get_predictor()
        return predictor.offsets * predictor.space.loss_scale

    def _get_predictor(self) -> OffsetPredictor:
        state = vars(self)  # a fit replaces this dict, so the centers and the offsets are from the same one
        predictor: Predictor = (state.get("_editable_centers") or self._get_editable_centers()).get_snapshot().predictor
        offsets, k = state.get("_solver_state"), len(predictor.points)
        if offsets is not None and len(offsets) != k:
            raise ValueError(
                f"cluster_centers_ has {k} rows, but the model has cluster_offsets_ for {len(offsets)} clusters. "
                "Call fit with init=centers to change the number of clusters."
            )
        predictor = predictor.with_allow_missing(check_allow_missing(self.allow_missing))
        return OffsetPredictor(predictor, np.zeros(k) if offsets is None else offsets)

    def _fits_sparse(self) -> bool:
        return False

    def _validate_config(self) -> FitConfig:
        names = KMeansConstrained._get_param_defaults().keys() & Params._fields  # a subclass's `get_params` may differ
        config = validate_params(Params(**{name: getattr(self, name) for name in names}), INITIALIZERS)
        size_bounds = check_size_bounds(self.size_min, self.size_max, config.n_clusters)
        return config._replace(solver="constrained", size_bounds=size_bounds)

    def _encode_solver_state(self, solver_state: Any) -> dict[str, Any]:
        return {} if solver_state is None else {"offsets": solver_state}

    def _decode_solver_state(self, entries: dict[str, Any], centers: EditableCenters) -> Any:
        from .storage.entries import get_array

        k = len(centers.original.predictor.points)
        return get_array(entries, "offsets", np.float64, k) if entries else None


def check_in_memory(X: Any, call: str) -> None:
    check_dense(X, call)
    if is_dask(X):
        raise TypeError(
            f"{call} needs all rows in one process, but X is a Dask collection. Pass X.compute(), or fit on a sample "
            "and call predict(X), which keeps the proportions of the clusters approximately."
        )


def warn_of_empty_clusters(cluster_weights: np.ndarray, size_max: np.ndarray | None) -> None:
    is_empty = cluster_weights == 0
    if size_max is not None:
        is_empty &= size_max >= 1
    if is_empty.any():
        warn(
            f"{is_empty.sum()} of the {len(is_empty)} clusters are empty. X may have fewer distinct rows than "
            "n_clusters, or size_min may be below the weight of one row. Raise size_min, or lower n_clusters."
        )
