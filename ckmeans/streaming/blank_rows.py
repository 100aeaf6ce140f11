"""The rows of a batch that have no distance to any center, where the rest of an update would reject them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..datasets.missing_values import NO_ROWS, exclude_rows
from ..datasets.predictor import Predictor
from ..input import Table, read_weights, read_with_schema
from ..input.arrays import is_sparse
from ..utils.config import FitConfig


def is_blank_table(table: Table, sample_weight: Any, config: FitConfig) -> bool:
    """Return whether all rows of positive weight have only missing values, or are empty sparse rows under cosine."""
    weights = read_weights(sample_weight, table.n_rows)
    rows = slice(None) if weights is None else weights > 0
    if table.sparse is not None:
        if config.metric != "cosine":
            return False
        matrix = table.sparse[rows]
        return bool(np.isin(matrix.columns[matrix.values != 0], list(table.schema.ignored)).all())
    if table.codes or not table.schema.allows_missing:
        return False
    is_missing = np.concatenate([np.isnan(block[rows]).all(axis=0) for block in table.numeric_blocks])
    return bool(np.delete(is_missing, list(table.schema.ignored)).all())


def fill_empty_rows(X: Any, sample_weight: Any, predictor: Predictor) -> tuple[Any, Any, np.ndarray]:
    """Prepare a sparse batch for a dense stream under cosine, which accepts no row of zeros.

    Return X with ones in its empty rows, the weights with 0 there, and the indices of those rows.
    """
    if not (predictor.space.normalizes_rows and isinstance(predictor.points, np.ndarray) and is_sparse(X)):
        return X, sample_weight, NO_ROWS
    matrix = read_with_schema(X, predictor.schema).sparse
    assert matrix is not None
    row_indices = predictor.space.find_blank_sparse_rows(matrix)
    array = matrix.to_dense()
    array[row_indices] = 1
    return array, exclude_rows(read_weights(sample_weight, len(array)), len(array), row_indices), row_indices
