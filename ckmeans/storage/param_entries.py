"""The entries of an estimator's parameters: JSON values, and arrays for initial centers."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..input import Level, Schema, read_centers
from ..input.arrays import is_sparse
from ..input.conform import open_source_for, read_observed_levels
from ..input.errors import MAX_COLUMNS
from ..input.levels import sort_levels
from ..model.decoding import table_to_array
from ..model.editable_centers import CenterSnapshot, clear_ignored_columns
from .entries import Entries, decode_levels, encode_rows, get_rows, get_value
from .sparse_entries import decode_matrix, encode_matrix


def to_json_value(value: Any) -> Any:
    """A value that JSON cannot represent becomes a placeholder string, which fails validation in a later fit."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if hasattr(value, "__array__"):
        return to_json_value(np.asarray(value).tolist())
    if isinstance(value, Collection):
        return [to_json_value(item) for item in value]
    return f"<the {type(value).__name__} was not saved>"


def encode_params(params: dict[str, Any], original: CenterSnapshot) -> Entries:
    entries: Entries = {}
    init = params["init"]
    if not isinstance(init, str) and not callable(init):
        with suppress(TypeError, ValueError):  # `init` may have been set after the fit, for another schema
            entries = encode_init(init, original)
    json_params = {name: to_json_value(value) for name, value in params.items() if name not in entries}
    if hasattr(params["feature_weights"], "items"):  # the keys of a JSON object cannot be positions
        json_params["feature_weights"] = {"items": to_json_value(list(params["feature_weights"].items()))}
    return entries | {"parameters": json_params}


def decode_params(entries: Entries, schema: Schema) -> dict[str, Any]:
    params = dict(get_value(entries, "parameters", dict))
    if "init" not in params:
        params["init"] = decode_init(entries, schema)
    if isinstance(params.get("feature_weights"), dict):
        params["feature_weights"] = dict(params["feature_weights"]["items"])
    return params


def encode_init(init: Any, original: CenterSnapshot) -> Entries:
    """Initial centers have their own list of levels, because a fitted schema omits levels that a new fit needs."""
    schema = original.predictor.schema
    if is_sparse(init):
        matrix = read_centers(init, schema, None, as_sparse=True).sparse
        assert matrix is not None
        return encode_matrix("init", matrix.filter_values(~np.isin(matrix.columns, list(schema.ignored))))
    column_levels = read_init_levels(init, schema) if schema.categorical else ()
    init_schema = replace(schema, levels=column_levels)
    is_wide = schema.n_columns > MAX_COLUMNS  # only the sparse reader accepts so many columns
    rows = table_to_array(read_centers(init, init_schema, None, allow_missing=True, as_sparse=is_wide))
    clear_ignored_columns(rows, original)
    return encode_rows("init", rows, init_schema) | {"levels_of_init": list(map(list, column_levels))}


def read_init_levels(init: Any, schema: Schema) -> tuple[tuple[Level, ...], ...]:
    source = open_source_for(init, schema)
    return tuple(
        () if position in schema.ignored else sort_levels(read_observed_levels(source, schema, column))
        for column, position in enumerate(schema.categorical)
    )


def decode_init(entries: Entries, schema: Schema) -> Any:
    if "init_offsets" in entries:
        return decode_matrix(entries, "init", None, schema.n_columns)
    if "levels_of_init" in entries:  # in format 1, the codes of `init` refer to the levels of the schema
        column_levels = get_value(entries, "levels_of_init", list)
        schema = replace(schema, levels=tuple(decode_levels("levels_of_init", levels) for levels in column_levels))
    return get_rows(entries, "init", schema, allow_missing=True)
