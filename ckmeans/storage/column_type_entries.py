"""The optional entries that list the temporal columns and the vectors of a schema."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..input import Schema
from ..input.errors import truncate_repr
from ..input.temporal import DATE_ORDERS, KIND_NAMES, TemporalType
from .entries import Entries, get_value

MAX_ORIGIN = 2**53


def encode_column_types(schema: Schema) -> Entries:
    entries: Entries = {
        "temporal": [[position, *temporal_type] for position, temporal_type in schema.temporal],
        "vectors": list(map(list, schema.vectors)),
    }
    return {name: items for name, items in entries.items() if items}


def decode_column_types(entries: Entries, schema: Schema) -> Schema:
    """Return `schema` with the columns of the entries, each of which must be numeric and occur once."""
    temporal = tuple(map(decode_temporal_column, get_items(entries, "temporal", 1 + len(TemporalType._fields))))
    vectors = tuple((start, length) for start, length in get_items(entries, "vectors", 2))
    unused_positions = set(schema.numeric)
    for start, length in [*((position, 1) for position, _ in temporal), *vectors]:
        is_valid = type(start) is int and type(length) is int and 0 < length <= len(unused_positions)
        if not is_valid or not unused_positions.issuperset(range(start, start + length)):
            raise ValueError("temporal or vectors lists a column twice, or one that is not numeric")
        unused_positions.difference_update(range(start, start + length))
    return replace(schema, temporal=temporal, vectors=vectors)


def get_items(entries: Entries, name: str, item_length: int) -> list[list[Any]]:
    items = get_value(entries, name, list) if name in entries else []
    if not all(type(item) is list and len(item) == item_length for item in items):
        raise ValueError(f"{name} is {truncate_repr(items)}, expected lists of {item_length} values")
    return items


def decode_temporal_column(item: list[Any]) -> tuple[int, TemporalType]:
    kind, zone, has_nanoseconds, origin, date_order = temporal_type = TemporalType(*item[1:])
    has_valid_types = isinstance(zone, str | None) and type(has_nanoseconds) is bool and type(origin) is int
    has_valid_names = kind in tuple(KIND_NAMES) and date_order in (*DATE_ORDERS, None)
    if not has_valid_types or not has_valid_names or abs(origin) > MAX_ORIGIN:
        raise ValueError(f"temporal has the invalid item {truncate_repr(item)}")
    return item[0], temporal_type
