"""Selects the few columns of a sparse matrix that a plot can show."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from .._core.sparse.csr_matrix import CsrMatrix
from ..datasets.predictor import Predictor
from ..input import Table
from ..model.sparse_centers import compute_sparse_axis_variances, find_leading_columns


def select_varying_axes(rows: CsrMatrix, max_count: int) -> tuple[np.ndarray, float]:
    """Return the ascending axes with the largest variances, and their fraction of the total variance."""
    rows = rows * (1 / (np.abs(rows.values).max(initial=0) or 1))
    variances = compute_sparse_axis_variances(rows, np.full(len(rows), 1 / len(rows)))
    axes = np.sort(np.argsort(-variances, kind="stable")[:max_count])
    return axes, variances[axes].sum() / (variances.sum() or 1)


def select_leading_columns(predictor: Predictor, table: Table, cluster_weights: np.ndarray, max_count: int) -> Table:
    """Return a dense table of each cluster's first leading column, then of its second, and so on, largest first."""
    assert table.sparse is not None
    points = predictor.points
    column_lists = find_leading_columns(
        predictor.space, CsrMatrix.from_dense(points) if isinstance(points, np.ndarray) else points, cluster_weights
    )
    ranks = zip_longest(*(column_lists[cluster] for cluster in np.argsort(-cluster_weights, kind="stable")))
    columns = sorted([column for column in dict.fromkeys(chain(*ranks)) if column is not None][:max_count]) or [0]
    block = np.concatenate([rows.select_columns(columns) for _, rows in table.sparse.iterate_blocks()])
    return Table(replace(table.schema, numeric=tuple(columns)), table.n_rows, [block], [])
