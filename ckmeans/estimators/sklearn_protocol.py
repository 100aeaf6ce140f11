"""The scikit-learn estimator protocol. Only methods that scikit-learn calls import it."""

from __future__ import annotations

import functools
import inspect
import reprlib
import sys
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# These select scikit-learn's implementation, not its result, so they can be accepted and ignored.
IGNORED_PARAMS = ("algorithm", "copy_x")
OUTPUT_TYPES = ("default", "pandas", "polars")
UNCHANGED = "$UNCHANGED$"  # as in scikit-learn


def ignore_kwargs(*names: str) -> Callable[[Function], Function]:
    """Return a decorator that drops the keyword arguments `names` before calling the function."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            for name in names:
                kwargs.pop(name, None)
            return function(*args, **kwargs)

        return cast(Function, wrapper)

    return decorate


def format_param(value: Any) -> str:
    shape = getattr(value, "shape", ())
    if len(shape) == 2:
        return f"<{type(value).__name__} of shape {shape}>"
    return reprlib.repr(value) if isinstance(value, list | tuple) else " ".join(repr(value).split())


class SklearnProtocol:
    """Parameters, cloning, tags, output frames and metadata routing."""

    _ignored_params: tuple[str, ...] = IGNORED_PARAMS
    # An instance replaces these dicts and never mutates them, so that its copies can share them.
    _sklearn_output_config: dict[str, str] = {}  # noqa: RUF012
    _weight_requests: dict[str, bool | str | None] = {"fit": None, "score": None}  # noqa: RUF012

    @classmethod
    @functools.lru_cache(maxsize=32)
    def _get_param_defaults(cls) -> dict[str, Any]:
        """Return the default of each constructor parameter, in order."""
        parameters = inspect.signature(cls).parameters.values()
        variadic_kinds = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        return {param.name: param.default for param in parameters if param.kind not in variadic_kinds}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters.

        Parameters
        ----------
        deep : bool, default=True
            Has no effect, as no parameter is an estimator.

        Returns
        -------
        dict
        """
        return {name: getattr(self, name) for name in self._get_param_defaults()}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. The next fit validates and applies them, but `n_threads` and `allow_missing` apply at once.

        Parameters
        ----------
        **params
            Any constructor parameters.

        Returns
        -------
        self
        """
        param_names = list(self._get_param_defaults())
        for name in params:
            if name not in param_names and name not in self._ignored_params:
                raise ValueError(
                    f"Invalid parameter {name!r} for estimator {self}. Valid parameters are: {param_names}."
                )
        for name in params.keys() & param_names:
            setattr(self, name, params[name])
        return self

    def __repr__(self) -> str:
        defaults = self._get_param_defaults()
        formatted = {name: format_param(value) for name, value in self.get_params().items()}
        changed = (f"{name}={text}" for name, text in formatted.items() if text != format_param(defaults.get(name)))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_clone__(self) -> Self:
        clone = type(self)(**deepcopy(self.get_params(deep=False)))
        for name in vars(self).keys() & {"_sklearn_output_config", "_weight_requests"}:
            setattr(clone, name, getattr(self, name))
        return clone

    def _fits_sparse(self) -> bool:
        """Whether `fit` accepts a sparse matrix with the current parameters."""
        return False

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags  # type: ignore[import-untyped]

        transformer_tags = TransformerTags(preserves_dtype=["float64"])
        return Tags(
            "clusterer", TargetTags(required=False), transformer_tags, input_tags=InputTags(sparse=self._fits_sparse())
        )

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` and `fit_transform` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            An array or a frame. None changes nothing. Until it is set, scikit-learn's `transform_output` applies.

        Returns
        -------
        self
        """
        if transform is not None:
            self._sklearn_output_config = {"transform": check_output_type(transform)}
        return self

    def _wrap_output(self, distances: Any, X: Any) -> Any:
        """Wrap the distances of the rows of X in the configured container. A Dask array is returned unchanged."""
        output = self._sklearn_output_config.get("transform") or get_global_output_type()
        if check_output_type(output) == "default" or not isinstance(distances, np.ndarray):
            return distances
        names = self._get_output_names(distances.shape[1])
        if output == "polars":
            import polars as pl

            return pl.DataFrame(distances, schema=names, orient="row")
        import pandas as pd  # type: ignore[import-untyped]

        has_row_index = isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(distances)  # a series may be one row
        return pd.DataFrame(distances, X.index if has_row_index else None, names, copy=False)

    def _get_output_names(self, n_clusters: int) -> list[str]:
        return [f"{type(self).__name__.lower()}{index}" for index in range(n_clusters)]

    def set_fit_request(self, *, sample_weight: bool | str | None = UNCHANGED) -> Self:
        """Set whether a scikit-learn meta-estimator with metadata routing passes `sample_weight` to `fit`.

        Parameters
        ----------
        sample_weight : bool, str or None
            True passes it and False does not. A string passes the metadata of that name. With None, the initial
            value, the meta-estimator raises an error if it is given weights.

        Returns
        -------
        self
        """
        return self._set_weight_request("fit", sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None = UNCHANGED) -> Self:
        """Set whether a scikit-learn meta-estimator with metadata routing passes `sample_weight` to `score`.

        Parameters
        ----------
        sample_weight : bool, str or None
            As in `set_fit_request`.

        Returns
        -------
        self
        """
        return self._set_weight_request("score", sample_weight)

    def _set_weight_request(self, method: str, alias: bool | str | None) -> Self:
        if isinstance(alias, str) and alias == UNCHANGED:
            return self
        if not (alias is None or isinstance(alias, bool) or (isinstance(alias, str) and alias.isidentifier())):
            raise ValueError(f"sample_weight must be True, False, None or a metadata name, got {format_param(alias)}.")
        self._weight_requests = self._weight_requests | {method: alias}
        return self

    def get_metadata_routing(self) -> Any:
        """Return the requests for `sample_weight` that the ``set_*_request`` methods have set.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
        """
        from sklearn.utils.metadata_routing import MetadataRequest  # type: ignore[import-untyped]

        request = MetadataRequest(owner=type(self).__name__)
        for method, alias in self._weight_requests.items():
            getattr(request, method).add_request(param="sample_weight", alias=alias)
        return request


def get_global_output_type() -> str:
    """Return scikit-learn's `transform_output`, which cannot have been set unless scikit-learn is imported."""
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    return "default" if get_config is None else get_config().get("transform_output", "default")


def check_output_type(output: Any) -> str:
    if not isinstance(output, str) or output not in OUTPUT_TYPES:
        options = ", ".join(map(repr, OUTPUT_TYPES))
        raise ValueError(f"The output of transform must be one of {options}, got {output!r}.")
    return output
