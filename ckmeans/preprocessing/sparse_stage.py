"""Scales the columns of a sparse matrix, by the rules for dense columns."""

from __future__ import annotations

import numpy as np

from ..datasets.base import Dataset
from ..datasets.shard import Shard
from ..datasets.weight_stats import WeightStats, compute_weight_stats
from ..input import raise_invalid_value
from ..spaces.numeric import Space
from ..utils.config import FitConfig
from ..utils.exact import ceil_div
from .extreme_rows import MAX_EXTREME_FRACTION
from .numeric_stage import Preprocessor
from .one_hot_stage import check_metric
from .scaling import ColumnMeasures, compute_column_stats, standardize
from .sparse_extreme_rows import exclude_extreme_sparse_rows
from .sparse_measures import ColumnGroup, average_stored_terms, compute_sparse_means, compute_sparse_ranges, get_matrix
from .sparse_scales import NO_SCALES, ColumnScales, create_sparse_space

# The statistics take about 300 bytes a column at their peak, so they are computed for a group of columns at a time.
MIN_GROUP_COLUMNS = 1 << 15
MAX_GROUPS = 16


class SparseScalingPreprocessor(Preprocessor):
    """A constant column keeps its unit and is not excluded, since a hashed matrix has a million of them."""

    def __init__(self, dataset: Dataset, config: FitConfig) -> None:
        check_metric(dataset.schema, config.metric)
        super().__init__(dataset, config)
        self.space = create_sparse_space(dataset.schema, config.metric, config.p, compute_column_scales(dataset))

    def get_scoring_space(self) -> Space:
        return self.space


def _find_stored_columns(shard: Shard) -> np.ndarray:
    """Validate the columns that are not ignored, and return those that store a value."""
    matrix, ignored_columns = get_matrix(shard), list(shard.table.schema.ignored)
    if matrix.find_invalid_value(np.inf, ignored_columns):
        raise_invalid_value(shard.table, np.inf, shard.first_row)
    is_stored = np.zeros(matrix.n_columns, bool)
    for _, block in matrix.iterate_blocks():
        is_stored[block.columns] = True
    is_stored[ignored_columns] = False
    return np.flatnonzero(is_stored).astype(np.int32)


def find_frequent_columns(dataset: Dataset, weight_stats: WeightStats, columns: np.ndarray) -> np.ndarray:
    """Return the `columns` that can have an extreme value: `exclude_extreme_rows` finds none if nearly all are 0."""
    group = ColumnGroup(dataset, columns)
    (proportions,) = average_stored_terms(group, weight_stats, group.create_space(), None)
    return columns[proportions >= MAX_EXTREME_FRACTION]


def compute_column_scales(dataset: Dataset) -> ColumnScales:
    """Give each stored column the variance 1, or shift it to 0 if it is constant."""
    stored_columns = dataset.map_reduce(np.union1d, _find_stored_columns)
    if not len(stored_columns):
        return NO_SCALES
    column_groups = np.array_split(stored_columns, min(ceil_div(len(stored_columns), MIN_GROUP_COLUMNS), MAX_GROUPS))
    weight_stats = compute_weight_stats(dataset)
    frequent_columns = np.concatenate([find_frequent_columns(dataset, weight_stats, group) for group in column_groups])
    inliers, inlier_stats = exclude_extreme_sparse_rows(dataset, weight_stats, frequent_columns)

    def scale_columns(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        group = ColumnGroup(dataset, columns)
        group_inliers = group if inliers is dataset else ColumnGroup(inliers, columns)
        measures = ColumnMeasures(compute_sparse_ranges, lambda *_: (group_inliers, inlier_stats), compute_sparse_means)
        space = standardize(compute_column_stats(group, weight_stats, group.create_space(), measures))
        shift, factor = space.constants, np.ones(len(columns))
        if space.factor is not None:
            shift[space.numeric_mask], factor[space.numeric_mask] = space.shift, space.factor
        return shift, factor

    return ColumnScales(stored_columns, *np.hstack(list(map(scale_columns, column_groups))))
