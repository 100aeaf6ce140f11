"""Records the numeric columns that have missing values, and excludes those that have no other."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from operator import or_

import numpy as np

from ..datasets.base import Dataset
from ..datasets.missing_values import get_unignored_columns
from ..datasets.shard import Shard
from .exclusions import EMPTY


def _scan_shard_columns(shard: Shard, numeric_mask: np.ndarray) -> np.ndarray:
    scan = shard.scanner.scan_columns(numeric_mask)
    return np.array([scan.is_incomplete, scan.is_observed])


def record_incomplete_columns(dataset: Dataset, can_exclude: bool) -> None:
    """Add the columns with missing values to ``dataset.schema.incomplete``, and the empty ones to its exclusions."""
    schema = dataset.schema
    numeric_mask, categorical_columns = get_unignored_columns(schema)
    is_incomplete, is_observed = dataset.map_reduce(or_, _scan_shard_columns, numeric_mask)
    if not is_incomplete.any():
        return
    empty_positions = list(compress(schema.numeric, is_incomplete & ~is_observed))
    if empty_positions and not can_exclude:
        raise ValueError(
            f"Every value of {schema.format_column(empty_positions[0])} is missing, but warm_start=True keeps the "
            "columns of the fitted model. Fit with warm_start=False, which excludes the column."
        )
    if not categorical_columns and not (is_observed | numeric_mask & ~is_incomplete).any():
        raise ValueError(
            "Every value of X is missing (NaN, null, blank or masked), apart from rows and columns of weight 0."
        )
    dataset.schema = replace(
        schema,
        incomplete=tuple(sorted({*schema.incomplete, *compress(schema.numeric, is_incomplete)})),
        exclusions=tuple(sorted((schema.ignored | dict.fromkeys(empty_positions, EMPTY)).items())),
    )
