"""The preprocessor of a table that is scaled or has categorical columns: scaled numbers and one-hot levels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..datasets.base import Dataset
from ..datasets.level_counts import count_levels
from ..datasets.weight_stats import compute_weight_stats
from ..input import Schema
from ..spaces.categorical import OneHotSpace
from ..spaces.scaled import LevelMaps, ScaledSpace
from ..utils.config import FitConfig
from .exclusions import CONSTANT, RARE_LEVELS, UNASSOCIATED, UNIQUE_LEVELS
from .feature_selection import MAX_TESTED_COLUMNS, AssociationTest
from .feature_weights import apply_feature_weights, compute_column_scales, select_numeric_columns
from .levels import (
    MIN_BUDGET_CLUSTERS,
    MIN_OBSERVATIONS,
    N_PROTECTED_LEVELS,
    ColumnLevels,
    create_rank_map,
    is_mostly_unique,
)
from .numeric_stage import Preprocessor, StoredLevels
from .scaling import compute_column_stats, scale_by_shape, standardize

MAX_MODEL_ELEMENTS = 1 << 25  # in the centers, and in the table of distances from levels to centers
N_SCORED_LEVELS = 256  # a rarer level has under 0.4% of the rows, so clusters explain little of its one-hot variance

Selection = dict[int, ColumnLevels]  # by index among the categorical columns


class TablePreprocessor(Preprocessor):
    """Selects and scales the columns. Only the pooling of rare levels depends on k."""

    def __init__(self, dataset: Dataset, config: FitConfig) -> None:
        check_metric(dataset.schema, config.metric)
        super().__init__(dataset, config)
        schema = dataset.schema
        self.is_scaled = config.scale is not False
        self.weight_stats = compute_weight_stats(dataset)
        self.level_counts = count_levels(dataset, self.weight_stats)
        space = select_numeric_columns(schema, config.metric)
        rank_maps = self._create_rank_maps()
        space = replace(space, n_numeric=space.n_numeric + len(rank_maps), rank_maps=rank_maps)
        self.column_stats = compute_column_stats(dataset, self.weight_stats, space)
        is_constant = space.numeric_mask & ~self.column_stats.unscaled_space.numeric_mask
        self.reasons |= {schema.numeric[index]: CONSTANT for index in np.flatnonzero(is_constant).tolist()}
        self.unordered_columns = [column for column in range(len(schema.categorical)) if column not in rank_maps]
        self.protected_positions = {*schema.listed, *dict(schema.feature_weights)}
        self.informative = self._find_informative_columns()
        self.associated = self._find_associated_columns()
        self.selection = self.associated  # of the last `set_initial_space`

    def set_initial_space(self, k: int) -> None:
        for selection, is_finest in self._iterate_selections():
            self.selection = selection
            level_maps = {column: self._pool_levels(levels, k, is_finest) for column, levels in selection.items()}
            check_model_size(self.dataset.schema, level_maps, k, self.config.p)
            self.set_space(self._create_space(level_maps), k)
            if is_finest or self.dataset.has_distinct_rows(k):
                return

    def get_stored_levels(self) -> StoredLevels | None:
        if not self.dataset.schema.categorical:
            return None
        rank_maps = self.column_stats.unscaled_space.rank_maps
        ordered = {column: np.arange(len(ranks)) < len(ranks) - 1 for column, ranks in rank_maps.items()}
        return ordered | {column: levels.is_stored for column, levels in self.selection.items()}

    def get_scoring_space(self) -> ScaledSpace:
        selection, _ = next(self._iterate_selections())
        level_maps = {}
        for column, levels in selection.items():
            is_pooled = levels.find_infrequent_levels(N_SCORED_LEVELS) if self.is_scaled else ~levels.is_stored
            level_maps[column] = levels.create_level_map(is_pooled)
        return self._create_space(level_maps)

    @cached_property
    def balanced_space(self) -> ScaledSpace:
        """The numeric axes beside categorical columns, before the feature weights are applied."""
        return scale_by_shape(self.column_stats) if self.is_scaled else self.column_stats.unscaled_space

    def _create_rank_maps(self) -> LevelMaps:
        schema = self.dataset.schema
        rank_maps = {}
        for position, order in schema.level_orders:
            column = schema.categorical.index(position)
            rank_map = create_rank_map(schema.levels[column], order, self.level_counts[column])
            if rank_map is not None:
                rank_maps[column] = rank_map
        return rank_maps

    def _is_protected(self, column: int) -> bool:
        position = self.dataset.schema.categorical[column]
        return position in self.protected_positions

    def _find_informative_columns(self) -> Selection:
        """Exclude the columns that are constant, at once or after pooling, and those of identifiers."""
        schema, n_observations = self.dataset.schema, self.weight_stats.n_observations
        selection = {}
        for column in self.unordered_columns:
            position, counts = schema.categorical[column], self.level_counts[column]
            n_levels = np.count_nonzero(counts)
            if n_levels in (1, self.weight_stats.n_rows):
                self.reasons[position] = CONSTANT if n_levels == 1 else UNIQUE_LEVELS
                continue
            is_poolable = n_observations >= MIN_OBSERVATIONS or is_mostly_unique(counts)
            levels = ColumnLevels(schema.levels[column], counts, pool_singletons=self.is_scaled and is_poolable)
            if self._is_protected(column) or not levels.is_constant(self._pool_for_test(levels)):
                selection[column] = levels
            else:
                self.reasons[position] = RARE_LEVELS
        return selection

    def _find_associated_columns(self) -> Selection:
        stats, informative = self.column_stats, self.informative
        is_testable = 0 < len(informative) <= MAX_TESTED_COLUMNS
        if not (self.is_scaled and is_testable and stats.weight_stats.n_observations >= MIN_OBSERVATIONS):
            return informative
        counts = self.level_counts if stats.rows is self.dataset else count_levels(stats.rows, stats.weight_stats)
        level_maps = {column: self._pool_for_test(levels) for column, levels in informative.items()}
        associated = AssociationTest(stats, level_maps, counts).select_columns()
        selection = {}
        for column, levels in informative.items():
            if column in associated or self._is_protected(column):
                selection[column] = levels
            else:
                self.reasons[self.dataset.schema.categorical[column]] = UNASSOCIATED
        return selection

    def _iterate_selections(self) -> Iterator[tuple[Selection, bool]]:
        """Yield ever finer selections, and whether each is the finest. A fit uses the first with k distinct rows."""
        has_numeric = self.column_stats.unscaled_space.n_numeric > 0
        if self.unordered_columns and (self.associated or has_numeric):
            yield self.associated, False
        if len(self.informative) > len(self.associated):
            yield self.informative, False
        yield self._create_finest_selection(has_numeric), True

    def _create_finest_selection(self, has_numeric: bool) -> Selection:
        """Restore the pooled levels, but not those of names or addresses, unless nothing else differs between rows."""
        all_levels, all_counts = self.dataset.schema.levels, self.level_counts
        varying = [column for column in self.unordered_columns if np.count_nonzero(all_counts[column]) > 1]
        selection = {}
        for column in varying:
            counts = all_counts[column]
            is_unique = np.count_nonzero(counts) == self.weight_stats.n_rows
            if not is_unique and not is_mostly_unique(counts):
                selection[column] = ColumnLevels(all_levels[column], counts, pool_singletons=False)
            elif column in self.informative:
                selection[column] = self.informative[column]
        if selection or has_numeric:
            return selection
        columns = varying or self.unordered_columns
        return {
            column: ColumnLevels(all_levels[column], all_counts[column], pool_singletons=False) for column in columns
        }

    def _pool_for_test(self, levels: ColumnLevels) -> np.ndarray:
        n_observations = self.weight_stats.n_observations
        is_pooled = (
            levels.find_rare_levels(n_observations, MIN_BUDGET_CLUSTERS) if self.is_scaled else ~levels.is_stored
        )
        return levels.create_level_map(is_pooled)

    def _pool_levels(self, levels: ColumnLevels, k: int, is_finest: bool) -> np.ndarray:
        if is_finest or not self.is_scaled:
            return levels.create_level_map(~levels.is_stored)
        is_pooled = levels.find_rare_levels(self.weight_stats.n_observations, k)
        if is_pooled.all():  # the most frequent levels are tied with rare ones
            is_pooled = levels.find_infrequent_levels(N_PROTECTED_LEVELS)
        return levels.create_level_map(is_pooled)

    def _create_space(self, level_maps: LevelMaps) -> ScaledSpace:
        stats, schema, p = self.column_stats, self.dataset.schema, self.config.p
        if level_maps:
            positions = [schema.categorical[column] for column in level_maps]
            scales = compute_column_scales(schema, positions, 2)
            numeric_space = apply_feature_weights(self.balanced_space, schema, 2.0)
            return OneHotSpace.from_level_maps(numeric_space, level_maps, column_scales=scales)
        if stats.unscaled_space.n_numeric:
            return apply_feature_weights(standardize(stats) if self.is_scaled else stats.unscaled_space, schema, p)
        return create_constant_space(stats.unscaled_space.constants, p)


def check_metric(schema: Schema, metric: str) -> None:
    """Only the Minkowski metric supports scaling and categorical columns."""
    if metric == "minkowski":
        return
    if schema.categorical:
        column = schema.format_column(schema.categorical[0])
        raise ValueError(
            f'metric="{metric}" requires numeric columns, but {column} is categorical. '
            "Drop the column or give it the weight 0 in feature_weights, convert it to numbers, "
            'or use metric="minkowski".'
        )
    raise ValueError(
        f'metric="{metric}" cannot be combined with scale=True: the direction of a row depends on the origin. '
        "Scale the columns of X before the call."
    )


def create_constant_space(constants: np.ndarray, p: float) -> ScaledSpace:
    """Return a space that keeps the constant columns, and maps the row `constants` to the origin."""
    mask = ~np.isnan(constants)
    d = int(mask.sum())
    return ScaledSpace(d, p, shift=constants[mask], factor=np.ones(d), numeric_mask=mask, constants=constants)


def check_model_size(schema: Schema, level_maps: LevelMaps, k: int, p: float) -> None:
    """For p = 2 a profile has at most one coordinate per level, and otherwise up to k."""
    n_columns = len(level_maps)
    n_levels = sum(int(level_map.max()) for level_map in level_maps.values())  # without pooled and unseen levels
    if k * max(n_levels, 0 if p == 2 else k * n_columns) > MAX_MODEL_ELEMENTS:
        largest_column = max(level_maps, key=lambda column: level_maps[column].max())
        raise ValueError(
            f"n_clusters={k} is too large for {n_columns} categorical column(s) with {n_levels:,} levels, the most in "
            f"{schema.format_column(schema.categorical[largest_column])}: n_clusters × levels, and for p != 2 also "
            f"n_clusters² × columns, must be at most {MAX_MODEL_ELEMENTS:,}. "
            "Lower n_clusters, or drop or merge levels."
        )
