"""The centers of a model that was fitted on a sparse matrix. They stay sparse until `cluster_centers_` is read."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.sparse.csr_matrix import CsrMatrix
from .._core.sparse.rank_bitmap import compact_columns
from ..datasets.predictor import Predictor
from ..input import read_centers
from ..spaces.numeric import Space
from ..utils.exact import compute_rounded_sum

N_LEADING_COLUMNS = 10


def move_sparse_centers(
    predictor: Predictor, fitted_centers: CsrMatrix, centers: Any, name: str
) -> tuple[Any, Predictor]:
    """Return the user's `centers` and their predictor. A center that equals a fitted one keeps its exact point."""
    table = read_centers(centers, predictor.schema, None, name, as_sparse=True)
    assert table.sparse is not None
    k = len(fitted_centers)
    fitted_indices = {center.tobytes(): index for index, center in enumerate(fitted_centers)}
    sources = [fitted_indices.get(center.tobytes(), k + index) for index, center in enumerate(table.sparse)]
    points = np.concatenate([predictor.points, predictor.space.embed_table(table)])[sources]
    return table.sparse, replace(predictor, points=points)


def drop_empty_axes(points: CsrMatrix) -> tuple[np.ndarray, CsrMatrix]:
    """Return the ascending axes on which some point stores a value, and the points on only those axes."""
    axes, columns = compact_columns(points.columns)
    return axes, replace(points, columns=columns, n_columns=len(axes))


def compute_overall_mean(points: CsrMatrix, proportions: np.ndarray) -> np.ndarray:
    """`np.bincount` adds in the order of the points, on any processor."""
    return np.bincount(points.columns, (points * proportions[:, None]).values, points.n_columns)


def find_leading_columns(space: Space, points: Any, weights: np.ndarray) -> list[list[int]]:
    """Return the columns in which each center is farthest beyond the overall mean, away from 0."""
    axes, points = drop_empty_axes(points)
    columns = axes if space.column_transform is None else space.column_transform.find_columns(axes)
    mean = compute_overall_mean(points, weights / compute_rounded_sum(weights))
    column_lists = []
    for point in points:
        magnitudes = np.abs(point.values)
        excess = magnitudes - np.sign(point.values) * mean[point.columns]
        leading = point.columns[np.lexsort((-magnitudes, -excess))[:N_LEADING_COLUMNS]]
        column_lists.append(columns[leading].tolist())
    return column_lists


def compute_sparse_axis_variances(points: CsrMatrix, proportions: np.ndarray) -> np.ndarray:
    """Implements `compute_axis_variances`."""
    variances = np.zeros(points.n_columns)
    axes, points = drop_empty_axes(points)
    mean = compute_overall_mean(points, proportions)
    columns, n_axes = points.columns, len(axes)
    value_proportions = np.repeat(proportions, np.diff(points.offsets))
    variances[axes] = np.bincount(columns, value_proportions * np.square(points.values - mean[columns]), n_axes)
    has_absent = np.bincount(columns[value_proportions > 0], minlength=n_axes) < np.count_nonzero(proportions)
    absent_proportions = np.maximum(1 - np.bincount(columns, value_proportions, n_axes), 0)
    variances[axes[has_absent]] += (absent_proportions * np.square(mean))[has_absent]
    return variances
