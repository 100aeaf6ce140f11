"""Converts and validates `sample_weight`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .columns import get_mask
from .errors import truncate_repr
from .levels import as_float, get_value_kind

# The allowed range of the largest weight. Within it, weighted sums of squares stay in the range of float64.
MIN_LARGEST_WEIGHT = 1e-50
MAX_LARGEST_WEIGHT = 1e50


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Convert `sample_weight` to an array of length `n_rows`, and validate it.

    Parameters
    ----------
    sample_weight : None, a number, or one number per row
    n_rows : int

    Returns
    -------
    ndarray or None
        Contiguous float64. It may be the user's own array, so it must not be written to.
    """
    if sample_weight is None:
        return None
    try:
        array = np.asarray(sample_weight)
    except ValueError:
        raise ValueError("sample_weight is a ragged list. Pass one number per row.") from None
    if array.shape not in ((), (n_rows,)):
        raise_weight_shape_mismatch(array.shape, n_rows)
    if (mask := get_mask(sample_weight)) is not None:
        raise ValueError(f"sample_weight is masked at row {mask.argmax()}. Use a weight of 0 to exclude a row.")
    weights = convert_weights(array.reshape(-1))
    check_weights(weights, range(len(weights)))
    return weights if array.ndim else np.full(n_rows, weights[0])


def raise_weight_shape_mismatch(shape: tuple[float, ...], n_rows: int) -> NoReturn:
    """The first sentence is scikit-learn's wording."""
    raise ValueError(f"sample_weight.shape == {shape}, expected {(n_rows,)}. Pass one number per row.")


def find_invalid_weight(weights: np.ndarray) -> int:
    """The index of the first weight that is negative, NaN or infinite, or 0 if there is none."""
    return int(np.argmin((weights >= 0) & (weights < np.inf)))


def check_weights(weights: np.ndarray, row_indices: Sequence[int]) -> None:
    """Validate the `weights` of the rows `row_indices`.

    A subset of the rows is sufficient if it includes the first invalid weight and the largest weight.
    """
    if not weights.min() >= 0 or weights.max() == np.inf:  # the negated comparison also detects NaN
        index = find_invalid_weight(weights)
        value = weights[index]
        if np.isnan(value):
            problem = "missing (NaN)"
        elif value < 0:
            problem = f"negative ({value})"
        else:
            problem = "infinite (inf)"
        raise ValueError(
            f"sample_weight is {problem} at row {row_indices[index]}. "
            "Weights must be finite and at least 0; use 0 to exclude a row."
        )
    largest = weights.max()
    if largest == 0:
        raise ValueError("Every sample_weight is zero. At least one row needs a positive weight.")
    if not MIN_LARGEST_WEIGHT <= largest <= MAX_LARGEST_WEIGHT:
        raise ValueError(
            f"The largest sample_weight is {largest} (row {row_indices[int(weights.argmax())]}), "
            f"but it must be in the range {MIN_LARGEST_WEIGHT:g} to {MAX_LARGEST_WEIGHT:g}. "
            "Divide all weights by the largest, which does not change the clusters."
        )


def convert_weights(array: np.ndarray) -> np.ndarray:
    """Convert a 1-D array to contiguous, aligned float64. Missing values become NaN."""
    if array.dtype.kind in "biuf":
        with np.errstate(over="ignore"):  # a longdouble that overflows is reported as inf
            return np.require(array, np.float64, ["C", "A"])
    for row, value in enumerate(array):
        if get_value_kind(value.__class__) not in ("number", "boolean", "missing"):
            raise TypeError(f"sample_weight must contain real numbers, but row {row} is {truncate_repr(value)}.")
    return np.fromiter(map(as_float, array), np.float64, len(array))
