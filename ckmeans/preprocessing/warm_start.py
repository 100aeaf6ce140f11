"""The preprocessor of a refit with ``warm_start=True``: the space of the fitted model, extended by new levels."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..datasets.base import Dataset
from ..datasets.level_counts import count_levels, sum_level_weights
from ..datasets.predictor import Predictor
from ..datasets.weight_stats import WeightStats, compute_weight_stats
from ..spaces.categorical import CategoricalSpace, OneHotSpace, ProfileSpace, create_profile_space
from ..spaces.numeric import Space
from ..spaces.scaled import LevelMaps, ScaledSpace
from ..utils.config import FitConfig
from .levels import MIN_LEVEL_COUNT, ColumnLevels
from .numeric_stage import Preprocessor, StoredLevels
from .one_hot_stage import N_SCORED_LEVELS, check_model_size
from .vdm_profiles import PSEUDO_COUNT


class WarmStartPreprocessor(Preprocessor):
    """Makes no decision about the columns again. A new level that occurs once is pooled with the unseen levels."""

    def __init__(self, dataset: Dataset, config: FitConfig) -> None:
        self.dataset = dataset
        self.config = config
        self.fitted: Predictor = config.fitted_predictor
        check_params_match(self.fitted, config, "warm_start=True", "fit with warm_start=False")
        dataset.accept_missing_values()
        self.reasons = self._reported_exclusions = dict(dataset.schema.exclusions)
        self._should_check_variances = False
        # By categorical column, the code in the fitted schema of each code in the dataset's.
        self.fitted_codes = [
            np.array([*(code_map.get(level, len(code_map)) for level in levels), len(code_map)])
            for code_map, levels in zip(self.fitted.schema.code_maps, dataset.schema.levels, strict=True)
        ]

    def set_initial_space(self, k: int) -> None:
        """Set the final space."""
        space = self._recode_ranks(self.fitted.space)
        if not isinstance(space, ProfileSpace):
            self.set_space(space, k)
            return
        level_maps = {
            column: level_map[self.fitted_codes[column]] for column, level_map in space.get_level_maps().items()
        }
        widths = np.diff(space.axis_offsets).tolist()
        level_ranges = pairwise(space.level_offsets.tolist())
        profiles = [space.profiles[start:end, :width] for (start, end), width in zip(level_ranges, widths, strict=True)]
        self.set_space(create_profile_space(space, level_maps, profiles), k)
        added_codes = {column: self._find_added_codes(column, k) for column in level_maps}
        if not any(map(len, added_codes.values())):
            return

        for index, (column, codes) in enumerate(added_codes.items()):
            level_maps[column][codes] = len(profiles[index]) + np.arange(len(codes))
        check_model_size(self.dataset.schema, level_maps, k, space.p)
        level_weights = sum_level_weights(
            self.dataset, self.weight_stats.total, self.dataset.create_centers(self.fitted.points)
        )
        axis_ranges = pairwise(space.axis_offsets.tolist())
        for index, ((column, codes), (start, end)) in enumerate(zip(added_codes.items(), axis_ranges, strict=True)):
            keys, weights = level_weights[column]
            clusters, key_codes = np.divmod(keys, len(self.dataset.schema.levels[column]))
            is_added = np.isin(key_codes, codes)
            added_profiles = estimate_profiles(
                level_indices=np.searchsorted(codes, key_codes[is_added]),
                counts=weights[is_added] / self.weight_stats.weight_per_observation,
                centers=self.fitted.points[clusters[is_added], start:end],
                unseen_profile=profiles[index][level_maps[column][-1]],
                n_levels=len(codes),
            )
            profiles[index] = np.concatenate([profiles[index], added_profiles])
            level_maps[column] = level_maps[column][self.column_levels[column].aliases]
        self.set_space(create_profile_space(space, level_maps, profiles), k)

    def get_scoring_space(self) -> Space:
        """A format 1 model has no scoring space, so it gets one with its own scales."""
        space = self._recode_ranks((self.fitted.scorer or self.fitted).space)
        if not isinstance(space, CategoricalSpace):
            return space
        level_maps = {}
        for column in space.categorical_indices.tolist():
            levels = self.column_levels[column]
            is_pooled = (
                ~levels.is_stored if self.config.scale is False else levels.find_infrequent_levels(N_SCORED_LEVELS)
            )
            level_maps[column] = levels.create_level_map(is_pooled)
        scales = space.column_scales if isinstance(space, OneHotSpace) else np.ones(len(level_maps))
        return OneHotSpace.from_level_maps(replace(space, p=2.0), level_maps, column_scales=scales)

    def get_stored_levels(self) -> StoredLevels | None:
        schema, space = self.dataset.schema, self.fitted.space
        if not isinstance(space, ScaledSpace) or not schema.categorical:
            return None
        return {
            column: np.arange(len(levels.levels)) < len(levels.levels) - 1
            if column in space.rank_maps
            else levels.is_stored
            for column, levels in enumerate(self.column_levels)
            if schema.categorical[column] not in schema.ignored
        }

    @cached_property
    def weight_stats(self) -> WeightStats:
        return compute_weight_stats(self.dataset)

    @cached_property
    def column_levels(self) -> list[ColumnLevels]:
        """A fitted level stays stored, even if the new rows lack it."""
        columns = zip(self.dataset.schema.levels, count_levels(self.dataset, self.weight_stats), strict=True)
        column_levels = []
        for column, (levels, counts) in enumerate(columns):
            min_counts = np.where(self._is_new(column), 0, MIN_LEVEL_COUNT)
            column_levels.append(ColumnLevels(levels, np.maximum(counts, min_counts), pool_singletons=True))
        return column_levels

    def _is_new(self, column: int) -> np.ndarray:
        """Return the mask of the codes that the fitted model reads as unseen."""
        return self.fitted_codes[column] == self.fitted_codes[column][-1]

    def _find_added_codes(self, column: int, k: int) -> np.ndarray:
        """Return the codes of the new levels that are frequent enough for a profile of their own."""
        is_rare = self.column_levels[column].find_rare_levels(self.weight_stats.n_observations, k)
        return np.flatnonzero(self._is_new(column) & ~is_rare)

    def _recode_ranks(self, space: Space) -> Space:
        if not isinstance(space, ScaledSpace) or not space.rank_maps:
            return space
        schema = self.dataset.schema
        rank_maps: LevelMaps = {}
        for column, rank_map in space.rank_maps.items():
            for level, is_new in zip(schema.levels[column], self._is_new(column), strict=False):
                if is_new and level is not None:
                    raise ValueError(
                        f"The ordered {schema.format_column(schema.categorical[column])} has the new level {level!r}, "
                        "which would change the ranks that warm_start=True keeps. Fit with warm_start=False."
                    )
            rank_maps[column] = rank_map[self.fitted_codes[column]]
        return replace(space, rank_maps=rank_maps)


def check_params_match(fitted: Predictor, config: FitConfig, subject: str, alternative: str) -> None:
    """`subject` names what continues from the `fitted` model, and `alternative` how to start again."""
    fitted_values = {"n_clusters": len(fitted.points), "p": fitted.space.p, "metric": fitted.space.metric}
    for name, fitted_value in fitted_values.items():
        if getattr(config, name) != fitted_value:
            raise ValueError(
                f"{subject} continues a model with {name}={fitted_value!r}, but {name} is now "
                f"{getattr(config, name)!r}. Call set_params({name}={fitted_value!r}), or {alternative}."
            )


def estimate_profiles(
    level_indices: np.ndarray, counts: np.ndarray, centers: np.ndarray, unseen_profile: np.ndarray, n_levels: int
) -> np.ndarray:
    """Return for each level the mean of the centers of its rows, smoothed towards `unseen_profile`.

    Level ``level_indices[i]`` has ``counts[i]`` observations in the cluster whose center is ``centers[i]``.
    """
    sums = np.tile(PSEUDO_COUNT * unseen_profile, (n_levels, 1))
    np.add.at(sums, level_indices, counts[:, None] * centers)
    return sums / (PSEUDO_COUNT + np.bincount(level_indices, counts, n_levels))[:, None]
