"""Removes from a fit's result the levels that prediction does not need: those of excluded columns, and singletons.

Names and addresses are such levels. The model in memory omits them too, so that it equals the saved one.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np

from ..datasets.predictor import Predictor
from ..input import Schema
from ..input.levels import as_level
from ..preprocessing.levels import OMITTED_LEVEL
from ..preprocessing.numeric_stage import StoredLevels
from .decoding import TopLevels
from .result import FitResult


def redact_result(result: FitResult) -> FitResult:
    """The predictor of the returned result has other level codes, so it cannot read the shards of the dataset."""
    stored_levels = result.stored_levels
    if result.top_levels is None or stored_levels is None:
        return result
    schema = redact_schema(result.predictor.schema, stored_levels)
    return result._replace(
        predictor=redact_predictor(result.predictor, schema, stored_levels),
        centers=redact_rows(result.centers, schema),
        top_levels=redact_top_levels(result.top_levels, stored_levels),
        stored_levels=None,
    )


def redact_schema(schema: Schema, stored_levels: StoredLevels) -> Schema:
    levels = tuple(
        tuple(compress(levels, stored_levels.get(column, ()))) for column, levels in enumerate(schema.levels)
    )
    columns = zip(schema.categorical, schema.levels, levels, strict=True)
    redacted = tuple(position for position, all_levels, kept in columns if len(kept) < len(all_levels))
    return replace(schema, levels=levels, redacted=redacted, level_orders=())


def redact_predictor(predictor: Predictor, schema: Schema, stored_levels: StoredLevels) -> Predictor:
    from ..spaces.categorical import CategoricalSpace  # slow to import, and a numeric fit does not need it

    space = predictor.space
    if isinstance(space, CategoricalSpace):
        level_maps = [
            np.append(level_map[stored_levels[column]], level_map[-1])
            for column, level_map in space.get_level_maps().items()
        ]
        space = replace(
            space,
            level_map=np.concatenate(level_maps),
            map_offsets=np.cumsum([0, *map(len, level_maps)], dtype=np.intp),
        )
    scorer = predictor.scorer and redact_predictor(predictor.scorer, schema, stored_levels)
    return Predictor(schema, space, predictor.points, scorer)


def redact_rows(rows: np.ndarray, schema: Schema) -> np.ndarray:
    """Return a copy of `rows` with None for each level that is not in `schema`."""
    rows = rows.copy()
    for position, code_map in zip(schema.categorical, schema.code_maps, strict=True):
        is_omitted = [value == OMITTED_LEVEL or as_level(value) not in code_map for value in rows[:, position]]
        rows[is_omitted, position] = None
    return rows


def redact_top_levels(top_levels: TopLevels, stored_levels: StoredLevels) -> TopLevels:
    """An omitted level gets the code of unseen levels. All entries of an excluded column become unused."""
    redacted = TopLevels(*map(np.zeros_like, top_levels))
    for column, is_kept in stored_levels.items():
        new_codes = np.where(is_kept, np.cumsum(is_kept) - 1, np.count_nonzero(is_kept))
        redacted.codes[:, column] = new_codes[top_levels.codes[:, column]]
        redacted.proportions[:, column] = top_levels.proportions[:, column]
        redacted.overall_proportions[:, column] = top_levels.overall_proportions[:, column]
    return redacted
