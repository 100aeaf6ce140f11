"""The result of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..datasets.predictor import Predictor
from .decoding import TopLevels

if TYPE_CHECKING:
    from ..preprocessing.numeric_stage import StoredLevels


class FitResult(NamedTuple):
    predictor: Predictor
    centers: np.ndarray  # in the form of `cluster_centers_`
    labels: Any
    inertia: float
    n_iter: int
    converged: bool
    seed: int
    cluster_weights: np.ndarray
    cluster_losses: np.ndarray
    library: str | None  # of the data frame that was fitted
    top_levels: TopLevels | None = None  # None without categorical columns
    stored_levels: StoredLevels | None = None  # the levels that `redact_result` keeps
    offsets: np.ndarray | None = None  # as in `SolverState`
