"""The defaults of the estimator parameters, and their validation into a `FitConfig`."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .annotations import Auto, Metric

MAX_CLUSTERS = 1_000_000
MAX_P = 100
MAX_THREADS = 4096
DEFAULT_TOL = 1e-4  # for tol="auto", except after the local search
AUTO_N_INIT = 10  # for n_init="auto", where the loss varies widely between initializations
METRIC_EXPONENTS = {"minkowski": None, "euclidean": 2.0, "manhattan": 1.0, "cosine": 2.0}


class Params(NamedTuple):
    """The parameters of `KMeans` before validation, with their defaults."""

    n_clusters: int = 8
    init: Any = "auto"
    n_init: int | Auto = "auto"
    max_iter: int = 300
    tol: float | Auto = "auto"
    random_state: Any = 0
    p: float = 2
    metric: Metric = "minkowski"
    categorical: Any = "auto"
    feature_weights: Any = None
    allow_missing: bool | Auto = "auto"
    scale: bool | Auto = "auto"
    refine: bool = False
    warm_start: bool = False
    n_threads: int | None = None
    verbose: bool | int = False


DEFAULTS = Params()


class FitConfig(NamedTuple):
    """The validated parameters of a fit."""

    n_clusters: int
    init: Any  # a key of `INITIALIZERS`, the initial centers, or a callable that returns them
    n_init: int | None  # None means "auto"
    max_iter: int
    tol: float | None  # None means "auto"
    p: float
    metric: str
    categorical: Any
    feature_weights: Any  # like `categorical`, it is validated against the columns of X
    scale: bool | None  # None means "auto"
    n_threads: int | None
    refine: bool
    verbose: bool
    allow_missing: bool | None = None  # None means "auto"
    solver: str = "lloyd"  # a key of `SOLVERS`; no parameter sets it, and `MultiStart` changes it for init="auto"
    size_bounds: Any = None  # the `SizeBounds` of the solver "constrained"
    fitted_predictor: Any = None  # under warm_start=True, the `Predictor` of the model that the fit continues

    @property
    def has_initial_centers(self) -> bool:
        return not isinstance(self.init, str) and not callable(self.init)

    def resolve_n_init(self, has_categorical: bool) -> int:
        """Return the number of runs."""
        if self.has_initial_centers:
            return 1
        if self.n_init is not None:
            return self.n_init
        return AUTO_N_INIT if has_categorical or callable(self.init) or self.init == "random" else 1


def check_positive_int(name: str, value: Any, max_value: float = math.inf, alternatives: str = "") -> int:
    """`alternatives` names the other valid values in the error message, such as ' or "auto"'."""
    if not isinstance(value, int | Integral) or isinstance(value, bool):
        error_class = ValueError if alternatives and isinstance(value, str) else TypeError
        raise error_class(f"{name} must be a positive integer{alternatives}, got {value!r}.")
    integer = int(value)
    if integer < 1:
        raise ValueError(f"{name} must be at least 1, got {value}.")
    if integer > max_value:
        raise ValueError(f"{name} must be at most {max_value:,}, got {value}.")
    return integer


def check_real(name: str, value: Any, min_value: float, alternatives: str = "") -> float:
    if not isinstance(value, float | int | Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number{alternatives}, got {value!r}.")
    if not float(value) >= min_value:  # also rejects NaN
        raise ValueError(f"{name} must be at least {min_value}, got {value}.")
    return float(value)


def check_bool(name: str, value: Any, alternatives: str = "") -> bool:
    if not isinstance(value, bool | np.bool_):
        error_class = ValueError if alternatives else TypeError
        raise error_class(f"{name} must be True or False{alternatives}, got {value!r}.")
    return bool(value)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_allow_missing(allow_missing: Any) -> bool | None:
    return None if is_auto(allow_missing) else check_bool("allow_missing", allow_missing, ' or "auto"')


def check_n_threads(n_threads: Any) -> int | None:
    if n_threads is None:
        return None
    return check_positive_int("n_threads", n_threads, MAX_THREADS, " or None for all cores")


def check_p_and_metric(p: Any, metric: Any) -> tuple[float, str]:
    """Return the exponent and "minkowski" or "cosine". A metric that implies an exponent overrides the default `p`."""
    exponent = check_real("p", p, 1)
    if exponent == math.inf:
        raise ValueError(
            "p=inf cannot be fitted: the loss is a sum of distance^p, which is undefined for p=inf. "
            f"Use a p from 1 to {MAX_P}; `minkowski` computes distances for p=inf."
        )
    if exponent > MAX_P:
        raise ValueError(f"p must be at most {MAX_P}, got {p}: higher powers exceed the range of float64.")
    if not isinstance(metric, str) or metric not in METRIC_EXPONENTS:
        raise ValueError(f'metric must be "minkowski", "euclidean", "manhattan" or "cosine", got {metric!r}.')
    implied_exponent = METRIC_EXPONENTS[metric] or exponent
    if exponent not in (implied_exponent, DEFAULTS.p):
        raise ValueError(f'metric="{metric}" requires p={implied_exponent:g}, got p={p}.')
    return implied_exponent, "cosine" if metric == "cosine" else "minkowski"


def validate_params(params: Any, init_names: Collection[str]) -> FitConfig:
    """Validate an estimator, or any other object that has the attributes of `Params`."""
    init, n_init, scale, verbose = params.init, params.n_init, params.scale, params.verbose
    if isinstance(init, str) and init not in init_names:
        raise ValueError(f"init must be {', '.join(map(repr, init_names))} or the initial centers, got {init!r}.")
    p, metric = check_p_and_metric(params.p, params.metric)
    return FitConfig(
        n_clusters=check_positive_int("n_clusters", params.n_clusters, MAX_CLUSTERS),
        init=init,
        n_init=None if is_auto(n_init) else check_positive_int("n_init", n_init, alternatives=' or "auto"'),
        max_iter=check_positive_int("max_iter", params.max_iter),
        tol=None if is_auto(params.tol) else check_real("tol", params.tol, 0, alternatives=' or "auto"'),
        p=p,
        metric=metric,
        categorical=params.categorical,
        feature_weights=params.feature_weights,
        scale=None if is_auto(scale) else check_bool("scale", scale, ' or "auto"'),
        allow_missing=check_allow_missing(params.allow_missing),
        n_threads=check_n_threads(params.n_threads),
        refine=check_bool("refine", params.refine),
        verbose=int(verbose) > 0 if isinstance(verbose, int | Integral) else check_bool("verbose", verbose),
    )
