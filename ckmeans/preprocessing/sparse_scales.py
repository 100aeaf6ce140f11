"""Combines the exclusions, the feature weights and the fitted scales of a sparse matrix into its space."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core import kernel
from ..input import Schema
from ..spaces.sparse import SPARSE_SPACES, SparseScaledSpace


class ColumnScales(NamedTuple):
    """The ascending `columns` are read as (x − shift) × factor."""

    columns: np.ndarray
    shift: np.ndarray
    factor: np.ndarray


NO_SCALES = ColumnScales(np.empty(0, np.int32), np.empty(0), np.empty(0))


def create_sparse_space(schema: Schema, metric: str, p: float, scales: ColumnScales = NO_SCALES) -> SparseScaledSpace:
    """Return the space of the columns that `schema` does not ignore. Its feature weights multiply `scales`."""
    weights = {column: weight for column, weight in schema.feature_weights if weight != 1}
    weighted_columns = np.array(list(weights), np.int32)
    columns = np.union1d(scales.columns, weighted_columns)
    shift, factor = np.zeros(len(columns)), np.ones(len(columns))
    indices = columns.searchsorted(scales.columns)
    shift[indices], factor[indices] = scales.shift, scales.factor
    factor[columns.searchsorted(weighted_columns)] *= kernel.compute_roots(np.array(list(weights.values())), p)
    excluded_columns = np.array(sorted(schema.ignored), np.int32)
    return SPARSE_SPACES[metric](
        schema.n_columns - len(excluded_columns),
        p,
        shift if len(columns) else None,
        factor if len(columns) else None,
        excluded_columns=excluded_columns,
        scaled_axes=(columns - excluded_columns.searchsorted(columns)).astype(np.int32),
    )
