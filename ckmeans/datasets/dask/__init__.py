"""Internal: Dask arrays and data frames. This package imports Dask, so it is imported only for Dask input."""

from .dataset import DaskDataset
from .prediction import compute_loss, map_rows, predict

__all__ = ["DaskDataset", "compute_loss", "map_rows", "predict"]
