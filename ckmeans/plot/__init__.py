"""Plots of clusters, of the iterations of a run and of a sweep. They need matplotlib (the extra `plot`)."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("ckmeans.plot needs matplotlib: run `pip install matplotlib`.", name=error.name) from None

from .curves import sweep
from .heatmap import profile
from .panels import steps
from .scatter import clusters

__all__ = ["clusters", "profile", "steps", "sweep"]
