"""The types in the annotations of the public interface."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np


class SupportsShape(Protocol):
    """An array or a data frame of any library."""

    @property
    def shape(self) -> Any: ...


# Dask is optional. If its classes were missing they would be Any, and their overloads would match every argument.
class DaskArray(Protocol):
    def __dask_graph__(self) -> Any: ...

    def map_blocks(self, *args: Any, **kwargs: Any) -> Any: ...


class DaskFrame(Protocol):
    def __dask_graph__(self) -> Any: ...

    def map_partitions(self, *args: Any, **kwargs: Any) -> Any: ...


Labels: TypeAlias = np.ndarray[tuple[int], np.dtype[np.int32]]
Distances: TypeAlias = np.ndarray[tuple[int, int], np.dtype[np.float64]]
Indices: TypeAlias = np.ndarray[tuple[int, int], np.dtype[np.int32]]
Floats: TypeAlias = np.ndarray[tuple[int], np.dtype[np.float64]]

Auto: TypeAlias = Literal["auto"]
Metric: TypeAlias = Literal["minkowski", "euclidean", "manhattan", "cosine"]
InitName: TypeAlias = Literal["auto", "k-means++", "k-means||", "random"]
Init: TypeAlias = InitName | SupportsShape | list[Any] | tuple[Any, ...] | Callable[..., Any]
Seed: TypeAlias = "int | np.integer[Any] | np.random.Generator | np.random.RandomState | None"


class KMeansParams(TypedDict, total=False):
    """The keyword-only parameters of `KMeans`, for the functions that pass them on."""

    init: Init
    n_init: int | Auto
    max_iter: int
    tol: float | Auto
    random_state: Seed
    p: float
    metric: Metric
    categorical: Any
    feature_weights: Any
    allow_missing: bool | Auto
    scale: bool | Auto
    refine: bool
    warm_start: bool
    n_threads: int | None
    verbose: bool | int
