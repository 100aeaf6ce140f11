"""Applies the feature weights and the exclusions of a schema to its numeric columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core import kernel
from ..input import Schema
from ..spaces.numeric import Space
from ..spaces.registry import SCALED_SPACES, SPACES
from ..spaces.scaled import ScaledSpace


def create_numeric_space(schema: Schema, metric: str, p: float) -> Space:
    """Return the space of a numeric table that is not scaled."""
    if not (schema.exclusions or schema.feature_weights):
        return SPACES[metric](len(schema.numeric), p)
    if isinstance(schema.numeric, range):
        from .sparse_scales import create_sparse_space

        return create_sparse_space(schema, metric, p)
    return apply_feature_weights(select_numeric_columns(schema, metric), schema, p)


def select_numeric_columns(schema: Schema, metric: str) -> ScaledSpace:
    """Return the space of the numeric columns that `schema` does not ignore, in their own units."""
    is_read = np.ones(schema.n_columns, bool)
    is_read[list(schema.ignored)] = False
    mask = np.delete(is_read, np.array(schema.categorical, np.intp))
    return SCALED_SPACES[metric](int(mask.sum()), numeric_mask=mask, constants=np.where(mask, 0, np.nan))


def compute_column_scales(schema: Schema, positions: list[int], p: float) -> np.ndarray:
    """Return the factors that multiply the columns' terms of the loss by their feature weights."""
    weights = dict(schema.feature_weights)
    scales = np.ones(schema.n_columns)
    scales[list(weights)] = kernel.compute_roots(np.array(list(weights.values()), np.float64), p)
    return scales[positions]


def apply_feature_weights(space: ScaledSpace, schema: Schema, p: float) -> ScaledSpace:
    """Return the numeric `space` with the feature weights and the exponent `p`."""
    if not schema.feature_weights:
        return replace(space, p=p)
    scales = compute_column_scales(schema, space.get_axis_positions(schema), p)
    if (scales == 1).all():
        return replace(space, p=p)
    if space.factor is None:
        return replace(space, p=p, shift=np.zeros(len(scales)), factor=scales)
    return replace(space, p=p, factor=space.factor * scales)
