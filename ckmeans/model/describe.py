"""Builds the table of `KMeans.describe`, which has a row for each cluster."""

from __future__ import annotations

from math import isclose
from typing import Any

import numpy as np

from ..input import Level
from ..input.frames import make_frame
from ..utils.exact import compute_rounded_sum
from .result import FitResult


def format_percent(proportion: float) -> str:
    """Format a positive proportion. It is never rounded to 0%, and is 100% only if it is 1."""
    text = f"{proportion:.0%}"
    if text == "0%":
        return "<1%"
    if text == "100%" and proportion < 1:
        return ">99%"
    return text


def format_level(levels: tuple[Level, ...], code: int) -> str:
    if code == len(levels):  # the model omits the level
        return "(rare)"
    return "(missing)" if levels[code] is None else str(levels[code])


def format_levels(levels: tuple[Level, ...], codes: np.ndarray, proportions: np.ndarray) -> str:
    names = (format_level(levels, code) for code in codes)
    pairs = zip(names, proportions, strict=True)
    return ", ".join(f"{name} {format_percent(proportion)}" for name, proportion in pairs if proportion)


def describe_clusters(result: FitResult) -> Any:
    schema = result.predictor.schema
    is_sparse = not isinstance(result.centers, np.ndarray)
    names = () if is_sparse else schema.names or tuple(f"x{position}" for position in range(schema.n_columns))
    used_names = set(names)

    def reserve_name(name: str) -> str:
        while name in used_names:
            name += "_"
        used_names.add(name)
        return name

    weights = result.cluster_weights
    is_integer = weights.max() < 2**53 and np.array_equal(weights, np.floor(weights))
    total_loss = compute_rounded_sum(result.cluster_losses)  # of a stream, `inertia` covers only the last batch
    if isclose(total_loss, result.inertia, rel_tol=1e-12):
        total_loss = result.inertia  # it is rounded only once
    columns = {
        reserve_name("cluster"): np.arange(len(weights)),
        reserve_name("size"): weights.astype(np.int64 if is_integer else np.float64),
        reserve_name("loss_share"): result.cluster_losses / (total_loss or 1),
    }
    if is_sparse:
        from .sparse_centers import find_leading_columns

        leading_columns = find_leading_columns(result.predictor.space, result.predictor.points, weights)
        leading_values = (
            center.select_columns(leading)[0].tolist()
            for center, leading in zip(result.centers, leading_columns, strict=True)
        )
        columns["leading_columns"] = np.fromiter(leading_columns, object)
        columns["leading_values"] = np.fromiter(leading_values, object)
    object_positions = {*schema.categorical, *dict(schema.temporal)}
    for position, name in enumerate(names):
        columns[name] = result.centers[:, position].astype(object if position in object_positions else np.float64)
    if (top_levels := result.top_levels) is not None:
        for column, (position, levels) in enumerate(zip(schema.categorical, schema.levels, strict=True)):
            clusters = zip(top_levels.codes[:, column], top_levels.proportions[:, column], strict=True)
            texts = [format_levels(levels, codes, proportions) for codes, proportions in clusters]
            if position in schema.ignored:  # only a format 1 model has its levels
                texts = [f"(ignored) {text}" if text else "(ignored)" for text in texts]
            columns[reserve_name(f"{names[position]}_levels")] = np.array(texts, object)
    if result.library is not None:
        return make_frame(columns, result.library)
    structured_array = np.empty(len(weights), [(name, values.dtype) for name, values in columns.items()])
    for name, values in zip(structured_array.dtype.names or (), columns.values(), strict=True):
        structured_array[name] = values
    return structured_array
