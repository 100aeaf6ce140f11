"""Exact, reproducible and fast k-means for numeric and categorical tables.

The names in `__all__` and the `plot` subpackage are public. All other modules and names are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import simd
from .estimator import KMeans, load
from .exceptions import ConvergenceWarning, NotFittedError

if TYPE_CHECKING:
    from . import plot as plot
    from .constrained import KMeansConstrained
    from .distance import minkowski
    from .fitting import Step, kmeans_plusplus
    from .mini_batch import MiniBatchKMeans
    from .minkovdm import MinkovDM
    from .sweeping import Sweep, sweep

__all__ = [
    "ConvergenceWarning",
    "KMeans",
    "KMeansConstrained",
    "MiniBatchKMeans",
    "MinkovDM",
    "NotFittedError",
    "Step",
    "Sweep",
    "kmeans_plusplus",
    "load",
    "minkowski",
    "simd",
    "sweep",
]

# Names that `KMeans.predict` does not need are imported on first use, which keeps `import ckmeans` fast.
_LAZY_MODULES = {
    "KMeansConstrained": ".constrained",
    "kmeans_plusplus": ".fitting",
    "minkowski": ".distance",
    "MiniBatchKMeans": ".mini_batch",
    "MinkovDM": ".minkovdm",
    "Step": ".fitting",
    "Sweep": ".sweeping",
    "sweep": ".sweeping",
}


def _import_name(name: str) -> object:
    if name == "plot":
        return import_module(".plot", __name__)
    if name in _LAZY_MODULES:
        return globals().setdefault(name, getattr(import_module(_LAZY_MODULES[name], __name__), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # or a type checker would accept any name
    __getattr__ = _import_name


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_MODULES})
