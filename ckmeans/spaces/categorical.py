"""Spaces with categorical columns, whose levels are embedded as one-hot vectors or as VDM profiles.

The core reads a *merged level* in place of each level. Levels that are pooled, or have equal profiles, share one.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Table
from ..utils.exact import ceil_div
from .scaled import LevelMaps, ScaledSpace

PROFILE_ALIGNMENT = 8  # the core reads profiles in multiples of this many float64 values


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoricalSpace(ScaledSpace):
    """The numeric columns, and the categorical columns in `categorical_indices`.

    For the j-th of those columns, ``level_map[map_offsets[j] + code]`` is the merged level of a level code, including
    the code for unseen levels. Numbered across all columns, its merged levels are ``level_offsets[j]`` up to
    ``level_offsets[j + 1]``.
    """

    categorical_indices: np.ndarray
    level_map: np.ndarray
    map_offsets: np.ndarray
    level_offsets: np.ndarray

    @classmethod
    def from_level_maps(cls, numeric_space: ScaledSpace, level_maps: LevelMaps, **subclass_fields: Any) -> Self:
        n_levels = [int(level_map.max()) + 1 for level_map in level_maps.values()]
        return cls(
            **{name: getattr(numeric_space, name) for name in NUMERIC_FIELDS},
            categorical_indices=np.array(list(level_maps), np.intp),
            level_map=np.concatenate([[], *level_maps.values()]).astype(np.min_scalar_type(max(n_levels, default=0))),
            map_offsets=np.cumsum([0, *map(len, level_maps.values())], dtype=np.intp),
            level_offsets=np.cumsum([0, *n_levels], dtype=np.intp),
            **subclass_fields,
        )

    def get_numeric_space(self) -> ScaledSpace:
        return ScaledSpace(**{name: getattr(self, name) for name in NUMERIC_FIELDS})

    def get_level_maps(self) -> LevelMaps:
        level_maps = (self.level_map[start:end] for start, end in pairwise(self.map_offsets.tolist()))
        return dict(zip(self.categorical_indices.tolist(), level_maps, strict=True))

    def get_used_columns(self) -> tuple[np.ndarray, list[int]]:
        return self.numeric_mask, [*self.rank_maps, *self.categorical_indices.tolist()]

    @cached_property
    def _level_maps(self) -> list[tuple[int, np.ndarray]]:
        return list(self.get_level_maps().items())

    @cached_property
    def _level_counts(self) -> list[int]:
        return np.diff(self.level_offsets).tolist()

    def create_reader(self, table: Table, weights: np.ndarray | None = None) -> kernel.DenseRowReader:
        codes = [level_map[table.codes[column]] for column, level_map in self._level_maps]
        blocks = self.get_numeric_blocks(table)
        return kernel.DenseRowReader(
            blocks, codes, self._level_counts, weights, self.shift, self.factor, False, table.has_missing
        )


NUMERIC_FIELDS = tuple(field.name for field in fields(ScaledSpace))


@dataclass(frozen=True, eq=False, kw_only=True)
class OneHotSpace(CategoricalSpace):
    """Each merged level is a unit vector times its column's scale. A center has level proportions. Requires p = 2."""

    column_scales: np.ndarray

    def create_centers(self, points: np.ndarray, thread_pool: ThreadPool) -> kernel.Centers:
        level_distances = kernel.compute_one_hot_table(
            points[:, self.n_numeric :], self.level_offsets, self.column_scales, thread_pool
        )
        return kernel.Centers(points, self.n_numeric, self.p, level_distances)

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        d = self.n_numeric
        points = np.zeros((len(values), d + self.level_offsets[-1]))
        points[:, :d] = values[:, :d]
        points[np.arange(len(values))[:, None], d + values[:, d:].astype(np.intp)] = self.column_scales
        return points

    def compute_centers(
        self, numeric: np.ndarray, weight_sums: np.ndarray, thread_pool: ThreadPool, previous: np.ndarray | None = None
    ) -> np.ndarray:
        cluster_weights = weight_sums[:, :1]
        proportions = weight_sums[:, 1:] / np.where(cluster_weights, cluster_weights, 1.0)
        proportions *= np.repeat(self.column_scales, np.diff(self.level_offsets))
        return np.concatenate([numeric, proportions], axis=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProfileSpace(CategoricalSpace):
    """Each merged level is its row of `profiles`, zero-padded to `PROFILE_ALIGNMENT`. The distance is MinkovDM.

    In a point, the j-th categorical column has the coordinates ``axis_offsets[j]`` up to ``axis_offsets[j + 1]``.
    """

    profiles: np.ndarray
    axis_offsets: np.ndarray

    def create_centers(self, points: np.ndarray, thread_pool: ThreadPool) -> kernel.Centers:
        level_distances = kernel.compute_profile_table(
            self.profiles, self.level_offsets, self.axis_offsets, points, self.p, thread_pool
        )
        return kernel.Centers(points, self.n_numeric, self.p, level_distances)

    def embed_values(self, values: np.ndarray) -> np.ndarray:
        d = self.n_numeric
        points = np.empty((len(values), self.axis_offsets[-1]))
        points[:, :d] = values[:, :d]
        column_levels = values[:, d:].T.astype(np.intp)
        for levels, (start, end) in zip(column_levels, pairwise(self.axis_offsets.tolist()), strict=True):
            points[:, start:end] = self.profiles[levels, : end - start]
        return points

    def compute_centers(
        self, numeric: np.ndarray, weight_sums: np.ndarray, thread_pool: ThreadPool, previous: np.ndarray | None = None
    ) -> np.ndarray:
        points = kernel.compute_profile_centers(
            self.profiles, self.level_offsets, self.axis_offsets, weight_sums, self.p, thread_pool
        )
        points[:, : self.n_numeric] = numeric
        return points


def find_unique_profiles(profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the unique rows of `profiles`, and the index of each row among them."""
    profiles = np.ascontiguousarray(profiles + 0.0)  # converts −0 to +0
    keys = profiles.view(np.dtype((np.void, profiles[0].nbytes)))[:, 0]
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return profiles[first_indices], inverse


def create_profile_space(
    numeric_space: ScaledSpace, source_maps: LevelMaps, column_profiles: list[np.ndarray]
) -> ProfileSpace:
    """Embed the merged levels of `source_maps` at `column_profiles`. Levels with equal profiles are merged further."""
    level_maps = {}
    unique_profiles = []
    for (column, source_map), profiles in zip(source_maps.items(), column_profiles, strict=True):
        unique, inverse = find_unique_profiles(profiles)
        level_maps[column] = inverse[source_map]
        unique_profiles.append(unique)
    widths = [profiles.shape[1] for profiles in unique_profiles]
    padded = np.zeros((sum(map(len, unique_profiles)), ceil_div(max(widths), PROFILE_ALIGNMENT) * PROFILE_ALIGNMENT))
    axis_offsets = np.cumsum([numeric_space.n_numeric, *widths], dtype=np.intp)
    space = ProfileSpace.from_level_maps(numeric_space, level_maps, profiles=padded, axis_offsets=axis_offsets)
    for profiles, first_level in zip(unique_profiles, space.level_offsets.tolist(), strict=False):
        padded[first_level : first_level + len(profiles), : profiles.shape[1]] = profiles
    return space
