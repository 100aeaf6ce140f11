"""The public function `minkowski`: pairwise distances between two sets of rows. The other names are internal."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._core import ThreadPool, kernel
from .datasets.shard import check_row_count
from .input import Table, raise_invalid_value, read_table, read_with_schema
from .input.arrays import check_dense
from .input.errors import find_invalid_value
from .utils.config import check_real
from .utils.threads import create_thread_pool

MAX_MAGNITUDE = 1e300  # differences of such values, summed over a million columns, are still finite
BLOCK_ELEMENTS = 1 << 18  # of Y, converted to float64 at a time
MIN_BUDGET_COLUMNS = 8  # shorter rows count as this long
TILE_PADDING_ROWS = 15  # added to a block so that it fills the microkernel's tiles
MAX_BLOCK_GROWTH = 8  # limits that padding for long rows, whose conversion would delay Ctrl-C
SWAP_MIN_ROW_RATIO = 4
SWAP_BASE_ROWS = 8


def read_numeric_table(X: Any, reference: Table | None = None) -> Table:
    check_dense(X, "minkowski")
    table = read_table(X) if reference is None else read_with_schema(X, reference.schema, allow_extra_columns=False)
    if table.schema.categorical:
        label = table.schema.format_column(table.schema.categorical[0])
        raise ValueError(
            f"minkowski requires numeric columns, but {label} is categorical. "
            "Drop the column, convert it to numbers, or use MinkovDM."
        )
    check_row_count(table.n_rows)
    return table


def fill_distances(
    out: np.ndarray, reader: kernel.DenseRowReader, points: np.ndarray, p: float, thread_pool: ThreadPool
) -> bool:
    """Write the distances from rows to `points`. Return False if a row has a NaN or exceeds `MAX_MAGNITUDE`."""
    centers = kernel.Centers(points, points.shape[1], p)
    return kernel.compute_pairwise_distances(reader, centers, True, MAX_MAGNITUDE, thread_pool, out) is not None


def compute_pairwise_distances(left: Table, right: Table, p: float) -> np.ndarray | None:
    """Return None if a value is NaN or exceeds `MAX_MAGNITUDE`."""
    distances = np.empty((left.n_rows, right.n_rows))
    left_reader, right_reader = kernel.DenseRowReader(left.numeric_blocks), kernel.DenseRowReader(right.numeric_blocks)
    budget_rows = BLOCK_ELEMENTS / max(left_reader.n_numeric, MIN_BUDGET_COLUMNS)
    block_rows = 1 + int(min(budget_rows + TILE_PADDING_ROWS, MAX_BLOCK_GROWTH * budget_rows))
    with create_thread_pool(None) as thread_pool:
        for start in range(0, right.n_rows, block_rows):
            end = min(start + block_rows, right.n_rows)
            points = right_reader.gather_rows(np.arange(start, end, dtype=np.int32))
            max_magnitude, _ = kernel.compute_value_range(points.ravel())
            if not max_magnitude <= MAX_MAGNITUDE:  # also rejects NaN
                return None
            if not fill_distances(distances[:, start:end], left_reader, points, p, thread_pool):
                return None
    return distances


def minkowski(X: Any, Y: Any = None, *, p: float = 2) -> np.ndarray:
    """Compute `(Σ |x − y|^p)^(1/p)` between each row of X and each row of Y.

    Each distance is computed from the differences themselves in float64, so equal rows give exactly 0, and the bits
    are the same on every machine.

    Parameters
    ----------
    X : array or data frame of shape (n, n_features)
        Finite numbers, up to 1e300 in magnitude.
    Y : array or data frame of shape (m, n_features), optional
        By default, X. If both are frames, their columns are matched by name.
    p : float, default=2
        At least 1. ``inf`` gives the largest difference.

    Returns
    -------
    ndarray of shape (n, m)

    Examples
    --------
    >>> from ckmeans import minkowski
    >>> minkowski([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    >>> minkowski([[0, 0]], [[3, 4]], p=1).tolist()
    [[7.0]]
    """
    p = check_real("p", p, 1)
    left = read_numeric_table(X)
    n_columns = left.schema.n_columns
    try:
        right = left if Y is None else read_numeric_table(Y, left)
    except ValueError as error:
        raise ValueError(f"Y is incompatible with X, which has {n_columns} columns. {error}") from None
    # The rows of the second table are packed into panels, which is profitable only if the first has enough rows.
    is_swapped = SWAP_MIN_ROW_RATIO * left.n_rows < right.n_rows and left.n_rows < SWAP_BASE_ROWS + n_columns
    distances = compute_pairwise_distances(right, left, p) if is_swapped else compute_pairwise_distances(left, right, p)
    if distances is None:
        name, table = ("X", left) if find_invalid_value(left, MAX_MAGNITUDE) else ("Y", right)
        try:
            raise_invalid_value(table, MAX_MAGNITUDE)
        except ValueError as error:
            raise ValueError(f"Invalid value in {name}. {error}") from None
    return np.ascontiguousarray(distances.T) if is_swapped else distances
