"""Reference data: a table like the sample, but without clusters."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core.sparse.csr_matrix import CsrMatrix
from ..input import Table
from ..spaces.numeric import Space
from ..utils.exact import sum_in_order
from ..utils.rng import RandomStream
from .separation import get_min_cluster_size

N_MIXED_ROWS = 16  # a sum of this many rows with random signs is nearly Gaussian
MAX_RATING_STEPS = 7


def draw_reference_table(sample: Table, space: Space, rng: RandomStream) -> Table:
    """Return Gaussian numbers with the sample's means and covariances, and its levels shuffled in each column.

    The columns of a sparse sample are shuffled too.
    """
    if sample.sparse is not None:
        matrix = shuffle_sparse_columns(sample.sparse, rng)
        matrix = matrix[np.delete(np.arange(len(matrix)), space.find_blank_sparse_rows(matrix))]
        return replace(sample, n_rows=len(matrix), sparse=matrix)
    codes = [column[draw_permutation(sample.n_rows, rng)] for column in sample.codes]
    numeric_blocks = [draw_gaussian_block(block, space, rng) for block in sample.numeric_blocks]
    return replace(sample, numeric_blocks=numeric_blocks, codes=codes)


def draw_permutation(n_rows: int, rng: RandomStream) -> np.ndarray:
    return np.argsort(rng.uniform(n_rows), kind="stable")


def shuffle_sparse_columns(matrix: CsrMatrix, rng: RandomStream) -> CsrMatrix:
    """Move the values of each column to the rows of a random arithmetic progression, modulo the number of rows."""
    n_rows = len(matrix)
    value_indices = np.argsort(matrix.columns, kind="stable")
    value_indices = value_indices[matrix.values[value_indices] != 0]
    value_indices = value_indices[np.lexsort((rng.uniform(len(value_indices)), matrix.columns[value_indices]))]
    _, slots = np.unique(matrix.columns[value_indices], return_inverse=True)
    coprime_steps = np.flatnonzero(np.gcd(np.arange(n_rows), n_rows) == 1)
    starts, steps = rng.uniform((2, slots.max(initial=0) + 1))[:, slots]
    steps = coprime_steps[(steps * len(coprime_steps)).astype(np.intp)]
    rows = ((starts * n_rows).astype(np.int64) + steps * np.arange(len(value_indices), dtype=np.int64)) % n_rows
    value_indices = value_indices[np.argsort(rows, kind="stable")]
    offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=n_rows), dtype=np.int64))
    return replace(matrix, offsets=offsets, columns=matrix.columns[value_indices], values=matrix.values[value_indices])


def draw_gaussian_block(block: np.ndarray, space: Space, rng: RandomStream) -> np.ndarray:
    """Missing values keep their positions. Integer columns are rounded, or their steps would count as clusters."""
    n_rows = len(block)
    is_missing = ~np.isfinite(block)  # an excluded column may hold any value
    values = np.where(is_missing, 0, clip_outliers(np.where(is_missing, np.nan, block)))
    means = sum_in_order(values / np.maximum(n_rows - is_missing.sum(axis=0), 1), axis=0)
    residuals = np.where(is_missing, 0, values - means) / np.sqrt(N_MIXED_ROWS)
    signed_residuals = np.concatenate([residuals, -residuals])
    reference = np.tile(means, (n_rows, 1))
    for indices in (rng.uniform((N_MIXED_ROWS, n_rows)) * 2 * n_rows).astype(np.intp):
        reference += signed_residuals[indices]
    if space.is_invertible:  # under cosine, rounding could leave a row of zeros
        for column in np.flatnonzero((values == np.rint(values)).all(axis=0) & ~is_missing.all(axis=0)).tolist():
            integers = np.unique(values[~is_missing[:, column], column])
            reference[:, column] = round_to_scale(reference[:, column], integers)
    reference[is_missing] = np.nan
    return reference


def clip_outliers(block: np.ndarray) -> np.ndarray:
    """Winsorize each column by as many rows as a small cluster has. Sums with an outlier would form a cluster."""
    sorted_block = np.sort(block, axis=0)  # NaN is last
    last_indices = np.count_nonzero(~np.isnan(block), axis=0)[None] - 1
    n_clipped = np.minimum(last_indices // 4, get_min_cluster_size(len(block)) - 1)
    low, high = (np.take_along_axis(sorted_block, indices, 0) for indices in (n_clipped, last_indices - n_clipped))
    return np.clip(block, low, high)


def round_to_scale(values: np.ndarray, integers: np.ndarray) -> np.ndarray:
    """If the ascending `integers` are a short scale with every step in use, such as 0 and 1, stay within it."""
    is_rating = integers[-1] - integers[0] < len(integers) <= MAX_RATING_STEPS
    return np.rint(np.clip(values, integers[0], integers[-1]) if is_rating else values)
