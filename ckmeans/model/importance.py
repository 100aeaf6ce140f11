"""Each column's share of the variance between the clusters."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ..spaces.categorical import CategoricalSpace, ProfileSpace
from ..utils.exact import compute_rounded_sum
from .result import FitResult


def compute_feature_importances(result: FitResult) -> np.ndarray:
    """Measure in the space of `inertia_`. If the centers are all equal, so are the shares of the used columns."""
    predictor = result.predictor.scorer or result.predictor
    schema, space = predictor.schema, predictor.space
    axis_variances = compute_axis_variances(predictor.points, result.cluster_weights)
    variances = np.zeros(schema.n_columns)
    positions = space.get_axis_positions(schema) if schema.categorical else space.get_used_columns()[0]
    variances[positions] = axis_variances[: space.n_numeric]
    if isinstance(space, CategoricalSpace):
        offsets = space.axis_offsets if isinstance(space, ProfileSpace) else space.n_numeric + space.level_offsets
        for column, (start, end) in zip(space.categorical_indices.tolist(), pairwise(offsets), strict=True):
            variances[schema.categorical[column]] = compute_rounded_sum(axis_variances[start:end])
    if not variances.any():
        variances[:] = 1
        variances[list(schema.ignored)] = 0
    return variances / compute_rounded_sum(variances)


def compute_axis_variances(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Add the points one at a time, in a fixed order. Offsets from one of them keep a constant axis at exactly 0."""
    proportions = weights / compute_rounded_sum(weights)
    if not isinstance(points, np.ndarray):
        from .sparse_centers import compute_sparse_axis_variances

        return compute_sparse_axis_variances(points, proportions)
    origin = points[weights.argmax()]
    mean = np.zeros(points.shape[1])
    for proportion, point in zip(proportions, points, strict=True):
        mean += proportion * (point - origin)
    variances = np.zeros(points.shape[1])
    for proportion, point in zip(proportions, points, strict=True):
        variances += proportion * np.square(point - origin - mean)
    return variances
