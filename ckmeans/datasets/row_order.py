"""The lexicographic order of dense or sparse rows, which breaks ties between the rows farthest from their centers."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

RankedRows = tuple[np.ndarray, Any]  # the distance of each row to its center, and the values of the rows
ENTRY_KEY_DTYPE = np.dtype([("column", ">u4"), ("value", ">u8")])
END_KEY = b"\x80"  # above the column key of any negative value, and below that of any positive one


def to_sort_keys(values: np.ndarray) -> np.ndarray:
    """Return uint64 keys that sort as the float64 `values`: invert all bits of a negative one, or else the sign bit."""
    bits = (values + 0.0).view(np.int64)  # converts −0 to +0
    return (bits ^ (bits >> 63 | np.int64(-1 << 63))).view(np.uint64)


def create_row_keys(leading_values: np.ndarray, values: Any) -> np.ndarray:
    """Return byte strings that sort the rows by `leading_values`, and then lexicographically."""
    if isinstance(values, np.ndarray):
        keys = to_sort_keys(np.column_stack([leading_values, values])).astype(">u8")
        return keys.view(f"V{8 * keys.shape[1]}")[:, 0]
    # The other row has 0 in a column that only one stores, so an earlier column sorts first if its value is negative.
    entries = np.empty(values.nnz, ENTRY_KEY_DTYPE)
    entries["column"] = np.where(values.values < 0, values.columns, ~values.columns).view(np.uint32)
    entries["value"] = to_sort_keys(values.values)
    entry_bytes = entries.tobytes()
    prefixes = to_sort_keys(leading_values).astype(">u8").view("V8").tolist()
    rows = zip(prefixes, pairwise((values.offsets * entries.itemsize).tolist()), strict=True)
    return np.fromiter((prefix + entry_bytes[start:end] + END_KEY for prefix, (start, end) in rows), object)


def sort_rows(values: Any) -> Any:
    return values[create_row_keys(np.zeros(len(values)), values).argsort()]


def merge_farthest_rows(n_requested: int, *candidates: RankedRows) -> RankedRows:
    """Return the first `n_requested` distinct rows by descending distance, and then in lexicographic order."""
    distances, values = map(np.concatenate, zip(*candidates, strict=True))
    indices = np.unique(create_row_keys(-distances, values), return_index=True)[1][:n_requested]
    return distances[indices], values[indices] + 0.0  # converts −0 to +0
