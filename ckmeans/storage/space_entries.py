"""The entries that map a row to a point: the schema, the column scales and the level profiles."""

from __future__ import annotations

import math

import numpy as np

from ..input import Schema
from ..input.errors import truncate_repr
from ..spaces.categorical import CategoricalSpace, OneHotSpace, ProfileSpace, create_profile_space
from ..spaces.numeric import Space
from ..spaces.registry import SCALED_SPACES, SPACES
from ..spaces.scaled import LevelMaps, ScaledSpace
from ..spaces.sparse import SparseScaledSpace
from ..utils.config import check_p_and_metric
from .column_type_entries import decode_column_types, encode_column_types
from .entries import Entries, decode_levels, get_array, get_indices, get_strings, get_value
from .sparse_entries import decode_sparse_schema, decode_sparse_space, encode_sparse_schema


def encode_schema(schema: Schema) -> Entries:
    if isinstance(schema.numeric, range):
        return encode_sparse_schema(schema)
    levels_by_position = dict(zip(schema.categorical, map(list, schema.levels), strict=True))
    return {
        "names": None if schema.names is None else list(schema.names),
        "column_labels": None if schema.labels is None else list(schema.labels),
        "levels": [levels_by_position.get(position) for position in range(schema.n_columns)],
        "redacted": list(schema.redacted),
        "allows_missing": schema.allows_missing,
        "incomplete": list(schema.incomplete),
        "ignored": [schema.ignored.get(position) for position in range(schema.n_columns)],
    } | encode_column_types(schema)


def decode_schema(entries: Entries) -> Schema:
    if "sparse_columns" in entries:
        return decode_sparse_schema(entries)
    column_levels = get_value(entries, "levels", list)
    n_columns = len(column_levels)
    if not n_columns:
        raise ValueError("levels has no columns")
    categorical = tuple(position for position, levels in enumerate(column_levels) if levels is not None)
    redacted = tuple(get_value(entries, "redacted", list))
    if not set(redacted) <= set(categorical):
        raise ValueError("redacted lists a column that is not categorical")
    incomplete = tuple(get_value(entries, "incomplete", list))
    if not set(incomplete) <= set(range(n_columns)).difference(categorical):
        raise ValueError("incomplete lists a column that is not numeric")
    reasons = get_value(entries, "ignored", list)
    if len(reasons) != n_columns or set(map(type, reasons)) - {str, type(None)}:
        raise ValueError(f"ignored is {truncate_repr(reasons)}, expected {n_columns} strings or nulls")
    schema = Schema(
        n_columns=n_columns,
        names=get_strings(entries, "names", n_columns),
        numeric=tuple(position for position, levels in enumerate(column_levels) if levels is None),
        categorical=categorical,
        levels=tuple(decode_levels("levels", column_levels[position]) for position in categorical),
        labels=get_strings(entries, "column_labels", n_columns),
        redacted=redacted,
        allows_missing=get_value(entries, "allows_missing", bool),
        incomplete=incomplete,
        exclusions=tuple((position, reason) for position, reason in enumerate(reasons) if reason is not None),
    )
    return decode_column_types(entries, schema)


def encode_space(space: Space) -> Entries:
    entries: Entries = {"p": space.p, "metric": space.metric}
    if space.factor is not None:
        entries |= {"shift": space.shift, "factor": space.factor}
    if isinstance(space, SparseScaledSpace):
        entries["scaled_axes"] = space.scaled_axes
    if isinstance(space, ScaledSpace):
        entries |= {"used": space.numeric_mask, "constants": space.constants}
        if space.rank_maps:
            entries["ranked"] = np.array(list(space.rank_maps), np.int64)
            entries["rank_of"] = np.concatenate(list(space.rank_maps.values()))
    if isinstance(space, CategoricalSpace):
        entries |= {"profiled": space.categorical_indices, "profile_of": space.level_map}
    if isinstance(space, ProfileSpace):
        entries |= {"profiles": space.profiles, "profile_widths": np.diff(space.axis_offsets)}
    if isinstance(space, OneHotSpace):
        entries["one_hot_scales"] = space.column_scales
    return entries


def decode_space(entries: Entries, schema: Schema) -> Space:
    metric = get_value(entries, "metric", str)
    p, metric = check_p_and_metric(get_value(entries, "p", float, int), metric)
    if metric != ScaledSpace.metric and schema.categorical:
        raise ValueError(f"metric {metric!r} does not support categorical columns")
    space: Space
    if "scaled_axes" in entries:
        space = decode_sparse_space(entries, schema, metric, p)
    elif "used" not in entries:
        if entries.keys() & {"factor", "ranked", "profiled"}:
            raise KeyError("used")
        space = SPACES[metric](len(schema.numeric), p)
    else:
        space = decode_scaled_space(entries, schema, metric, p)
        if "profiled" in entries:
            return decode_categorical_space(entries, schema, space)
    if not space.n_numeric:
        raise ValueError("no column is used")
    return space


def decode_scaled_space(entries: Entries, schema: Schema, metric: str, p: float) -> ScaledSpace:
    mask = get_array(entries, "used", np.bool_, len(schema.numeric))
    constants = get_array(entries, "constants", np.float64, len(schema.numeric), allow_nan=~mask)
    rank_maps = decode_level_maps(entries, "ranked", "rank_of", schema) if "ranked" in entries else {}
    n_numeric = int(mask.sum()) + len(rank_maps)
    shift = factor = None
    if "factor" in entries:
        shift = get_array(entries, "shift", np.float64, n_numeric)
        factor = get_array(entries, "factor", np.float64, n_numeric, low=math.ulp(0))
    return SCALED_SPACES[metric](
        n_numeric, p, shift, factor, numeric_mask=mask, constants=constants, rank_maps=rank_maps
    )


def decode_level_maps(entries: Entries, columns_name: str, maps_name: str, schema: Schema) -> LevelMaps:
    columns = get_indices(entries, columns_name, len(schema.levels), None).tolist()
    if not columns or columns != sorted(set(columns)):
        raise ValueError(f"{columns_name} is empty or not ascending")
    map_ends = np.cumsum([len(schema.levels[column]) + 1 for column in columns])
    indices = get_indices(entries, maps_name, map_ends[-1], int(map_ends[-1]))
    return dict(zip(columns, np.split(indices.astype(np.min_scalar_type(indices.max())), map_ends[:-1]), strict=True))


def decode_categorical_space(entries: Entries, schema: Schema, numeric_space: ScaledSpace) -> CategoricalSpace:
    level_maps = decode_level_maps(entries, "profiled", "profile_of", schema)
    if not all(np.bincount(level_map).all() for level_map in level_maps.values()):
        raise ValueError("profile_of leaves a profile without a level")
    if "one_hot_scales" in entries:
        scales = get_coordinates(entries, "one_hot_scales", numeric_space, len(level_maps))
        return OneHotSpace.from_level_maps(numeric_space, level_maps, column_scales=scales)
    level_offsets = CategoricalSpace.from_level_maps(numeric_space, level_maps).level_offsets
    profiles = get_coordinates(entries, "profiles", numeric_space, int(level_offsets[-1]), None)
    widths = get_array(entries, "profile_widths", np.int64, len(level_maps), low=1, high=profiles.shape[1])
    columns = zip(np.split(profiles, level_offsets[1:-1]), widths, strict=True)
    return create_profile_space(numeric_space, level_maps, [matrix[:, :width] for matrix, width in columns])


def encode_points(name: str, points: np.ndarray, space: Space) -> Entries:
    entries = {name: points[:, : space.n_numeric]}
    if isinstance(space, CategoricalSpace):
        entries[f"{name}_profiles"] = points[:, space.n_numeric :]
    return entries


def decode_points(entries: Entries, name: str, k: int, space: Space) -> np.ndarray:
    numeric = get_coordinates(entries, name, space, k, space.n_numeric)
    if not isinstance(space, CategoricalSpace):
        return numeric
    width = space.axis_offsets[-1] - space.n_numeric if isinstance(space, ProfileSpace) else space.level_offsets[-1]
    return np.hstack([numeric, get_coordinates(entries, f"{name}_profiles", space, k, int(width))])


def get_coordinates(entries: Entries, name: str, space: Space, *shape: int | None) -> np.ndarray:
    """Return coordinates in the range in which the distances of `space` do not overflow."""
    return get_array(entries, name, np.float64, *shape, low=-space.max_magnitude, high=space.max_magnitude)
