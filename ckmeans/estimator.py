"""The public estimator `KMeans`, and `load`. Pickles name them by this module."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any, BinaryIO, Self, Unpack

from .estimators.clusterer import Clusterer
from .estimators.sklearn_protocol import IGNORED_PARAMS, ignore_kwargs
from .utils.annotations import Auto, Init, KMeansParams, Metric, Seed
from .utils.config import DEFAULTS, FitConfig, check_bool, validate_params
from .utils.rng import resolve_seed

if TYPE_CHECKING:
    from .fitting import Step

ESTIMATOR_NAMES = ("KMeans", "KMeansConstrained", "MiniBatchKMeans")  # the public classes that `load` may create


class KMeans(Clusterer):
    """K-means clustering of numeric and categorical tables: exact, and the same on every machine.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"auto", "k-means++", "k-means||", "random"}, array, data frame or callable, default="auto"
        A local search for centers with a low loss; greedy k-means++; k-means||, which takes a few passes over the data
        instead of one per cluster; distinct random rows; or the initial centers, as rows with the columns of X.
        If `p` is not 2, "auto" is k-means++. On one numeric column with `p` of 1 or 2, it is the global optimum, with
        ascending centers; `n_init` and `refine` then have no effect.
        A callable is called as ``init(X, n_clusters, random_state=RandomState)``, and returns the initial centers.
    n_init : int or "auto", default="auto"
        The number of runs, of which the one with the lowest loss is kept. "auto" is 1 for the local search.
        Otherwise it is 10 for ``init="random"``, for a callable and with categorical columns, and 1 for the rest.
        With explicit initial centers there is one run.
    max_iter : int, default=300
        The maximum number of updates in a run. A final assignment follows, so that the labels match the centers.
    tol : float or "auto", default="auto"
        A run ends once the centers' total squared shift is at most `tol` × the mean variance of a column, and at most
        √`tol` of the weight has changed cluster. With 0 it continues until no center changes. "auto" is 1e-4, but a run
        from the local search ends once an update would lower the loss by at most 0.01%.
    random_state : int, Generator, RandomState or None, default=0
        The seed, or a generator to draw it from. None uses a new random seed. `seed_` reproduces the fit in any case.
    p : float, default=2
        The Minkowski exponent, from 1 to 100. The loss is Σ weight × distance^p, and each center minimizes it: the mean
        for 2 and the median for 1.
    metric : {"minkowski", "euclidean", "manhattan", "cosine"}, default="minkowski"
        "euclidean" sets `p` to 2, and "manhattan" to 1; a `p` that is neither that value nor the default is an error.
        "cosine" is spherical k-means: the distance is 1 − cos, the loss is Σ weight × distance, and centers have
        length 1.
    categorical : "auto", or names, positions or a mask, default="auto"
        Columns of text, categorical and enum type are always categorical, and boolean ones are if any other column is.
        This adds others, such as codes. A column that is declared ordered is measured by rank.
    feature_weights : mapping or sequence, optional
        A weight for some columns by name or position, or for all in order. It multiplies the column's term of the loss,
        after scaling, and is 1 by default. 0 excludes a column of any type. A column that has a positive weight here or
        is listed in `categorical` is not excluded automatically, unless it is constant or its levels are all unique.
    allow_missing : bool or "auto", default="auto"
        Whether a number may be NaN, None, null or masked. Distances and centers then use the observed values, and a row
        with no value at all has the label −1. "auto" allows it in a data frame, dicts or a masked array, and in any
        input to a model that was fitted on one; `predict` then warns of it in a column that had none in `fit`.
    scale : bool or "auto", default="auto"
        Whether to standardize the numeric columns and balance the categorical ones against them. "auto" does so if
        and only if there is a categorical or temporal column whose weight is not 0.
    refine : bool, default=False
        Continue from the best run with a longer local search, and keep its result if the loss is lower.
    warm_start : bool, default=False
        Whether `fit` on a fitted model continues from its centers, so that the clusters keep their numbers. It keeps
        the model's columns, scales and profiles, adds new levels, and ignores `init`, `n_init` and `refine`.
    n_threads : int, optional
        By default, the number of CPUs that the process may use. It never changes a result.
    verbose : bool or int, default=False
        Show a progress bar, with the loss and the number of reassigned rows.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float64, in the units of the data. With categorical or temporal columns it is an object array, which holds
        dates and each cluster's most frequent levels, or the nearest level of an ordered column. An excluded column
        has NaN or None, unless it is a constant number.
    breaks_ : ndarray of shape (n_clusters - 1,)
        Only with one numeric column and ascending centers: the largest value of each cluster's interval but the last.
    labels_ : ndarray of shape (n_rows,)
        The index of each row's nearest center, as int32. It is −1 for a row in which every value is missing,
        and under cosine for an empty sparse row. After a fit on Dask it is a lazy array.
    inertia_ : float
        The loss of those centers and labels. With categorical columns it is the sum of squared distances to the
        clusters' means with levels as one-hot points, which is comparable across `n_clusters`.
    n_iter_ : int
        The number of iterations of the best run.
    converged_ : bool
        False if `max_iter` ended that run.
    seed_ : int
        The `random_state` that reproduces the fit.
    ignored_features_ : dict
        The reason for each excluded column, by name or else by position. A data frame need not have it at `predict`.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the variance between the clusters, measured as `inertia_` is. They sum to 1.
    n_features_in_ : int
        The number of columns, including the excluded ones. Each element of a vector counts as a column.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns, if they are all strings.

    Notes
    -----
    scikit-learn's `algorithm` and `copy_x` are accepted and ignored.

    Examples
    --------
    >>> from ckmeans import KMeans
    >>> model = KMeans(2, init=[[0, 0], [9, 9]]).fit([[0, 1], [2, 1], [8, 9], [10, 9]])
    >>> model.cluster_centers_.tolist()
    [[1.0, 1.0], [9.0, 9.0]]
    >>> model.predict([[7, 7]]).tolist()
    [1]
    """

    @ignore_kwargs(*IGNORED_PARAMS)
    def __init__(
        self,
        n_clusters: int = DEFAULTS.n_clusters,
        *,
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
        refine: bool = DEFAULTS.refine,
        warm_start: bool = DEFAULTS.warm_start,
        n_threads: int | None = DEFAULTS.n_threads,
        verbose: bool | int = DEFAULTS.verbose,
    ) -> None:
        self.n_clusters = n_clusters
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
        self.refine = refine
        self.warm_start = warm_start
        self.n_threads = n_threads
        self.verbose = verbose

    @classmethod
    def from_centers(cls, centers: Any, **params: Unpack[KMeansParams]) -> Self:
        """Create a model that predicts, transforms and scores with the given centers, without a fit.

        Parameters
        ----------
        centers : array or data frame of shape (n_clusters, n_features)
            Numeric values. A data frame also sets the feature names.
        **params
            Those of `KMeans`, such as `p` and `metric`.

        Returns
        -------
        KMeans
            It has no `labels_`, `inertia_` or other attributes of a run.
        """
        model = cls(**params)
        model.cluster_centers_ = centers
        model.n_clusters = len(model._get_predictor().points)
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the clusters. A fit that fails or is interrupted leaves the model unchanged.

        Parameters
        ----------
        X : array, sparse matrix, list of rows or data frame of shape (n_rows, n_features)
            It may be memory-mapped, a Dask collection, a series, or dicts. It is never modified.
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            Matched to the rows by position. An integer weight acts as that many copies of the row.

        Returns
        -------
        self

        Warns
        -----
        ConvergenceWarning
            If `max_iter` is reached, or fewer than `n_clusters` rows are distinct.
        """
        from . import fitting  # a process that only predicts needs neither seeding nor solvers

        result = fitting.fit(X, sample_weight, self._validate_config(), resolve_seed(self.random_state))
        return self._set_fit_result(result)

    def steps(self, X: Any, y: Any = None, sample_weight: Any = None) -> Iterator[Step]:
        """Iterate over the assignments of one run. The model is not modified.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Yields
        ------
        Step
            The first has the initial centers, and the last is the result of `fit` with ``n_init=1``.
        """
        from . import fitting

        return fitting.iterate_steps(X, sample_weight, self._validate_config(), resolve_seed(self.random_state))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(DEFAULTS._asdict() | state)  # a pickle from an earlier release lacks the newer parameters

    def _validate_config(self) -> FitConfig:
        from .seeding.registry import INITIALIZERS

        config = validate_params(self, INITIALIZERS)
        if not check_bool("warm_start", self.warm_start) or self._editable_centers is None:
            return config
        centers, predictor = self._editable_centers.get_snapshot()
        return config._replace(init=centers, refine=False, fitted_predictor=predictor)  # `refine` renumbers clusters


def load(path: str | PathLike[str] | BinaryIO) -> KMeans:
    """Load a model written by `save`. No code in the file is executed.

    Parameters
    ----------
    path : path or binary file
        The file that `save` wrote.

    Returns
    -------
    KMeans, or the other estimator that was saved
        Its results are bitwise identical to those of the saved model.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not a ckmeans model, or from a newer release. The message says which.
    """
    from .storage.entries import translate_entry_errors
    from .storage.saved_model import read_model

    saved, source = read_model(path)
    with translate_entry_errors(source):
        if saved.class_name not in ESTIMATOR_NAMES:
            raise ValueError(f"estimator is {saved.class_name!r}, expected one of {ESTIMATOR_NAMES}")
        model = getattr(import_module("ckmeans"), saved.class_name)(**saved.params).set_output(**saved.output_config)
        solver_state = model._decode_solver_state(saved.solver_entries, saved.centers)
        for method, alias in saved.weight_requests.items():
            model._set_weight_request(method, alias)
    return model._replace_state(saved.centers, saved.fit_result, solver_state)
