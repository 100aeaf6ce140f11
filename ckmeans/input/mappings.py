"""Opens a list of dicts, or a dict of columns, as a `Source`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .array_columns import make_array_column, make_object_column
from .arrays import get_row_length
from .columns import Column, Source
from .errors import truncate_repr


def open_mappings(data: Mapping[Any, Any] | Sequence[Any]) -> Source:
    return open_column_mapping(data) if isinstance(data, Mapping) else open_records(data)


def open_records(records: Sequence[Any]) -> Source:
    """The columns are the keys of all dicts. A dict that lacks one of them has a missing value."""
    for index, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"Row 0 is a dict, but row {index} is {truncate_repr(record)}. All rows must be dicts.")
    labels = list(dict.fromkeys(chain.from_iterable(records)))

    def get_column(position: int, column_label: str) -> Column:
        label = labels[position]
        return make_object_column([record.get(label) for record in records], column_label)

    return Source((len(records), len(labels)), get_column, labels, is_mapping=True)


def open_column_mapping(columns: Mapping[Any, Any]) -> Source:
    labels = list(columns)
    lengths = [None if isinstance(values, Mapping) else get_row_length(values) for values in columns.values()]
    for label, length in zip(labels, lengths, strict=True):
        if length is None:
            raise TypeError(
                f"X is a dict of columns, but the value of {truncate_repr(label)} is {truncate_repr(columns[label])}, "
                "which is not a list, an array or a series. Pass rows as a list of dicts."
            )
        if length != lengths[0]:
            raise ValueError(
                f"The columns of the dict differ in length: {truncate_repr(labels[0])} has {lengths[0]} values, and "
                f"{truncate_repr(label)} has {length}."
            )

    def get_column(position: int, column_label: str) -> Column:
        from .frames import open_series

        values = columns[labels[position]]
        if isinstance(values, np.ndarray):
            return make_array_column(values, column_label)
        series = None if isinstance(values, list | tuple) else open_series(values)
        return series.get_column(0, column_label) if series else make_object_column(list(values), column_label)

    return Source((max(filter(None, lengths), default=0), len(labels)), get_column, labels, is_mapping=True)
