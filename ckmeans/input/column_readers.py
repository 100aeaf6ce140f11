"""Converts one input column to the type that it had in the fit."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..exceptions import warn
from .columns import SUPPORTED_KINDS, Column, make_placeholder
from .errors import format_values, truncate_repr
from .level_matching import LevelMatcher
from .levels import Level, as_level, encode_levels, get_value_kind, sort_levels
from .numeric_text import parse_number, parse_numbers
from .table import Schema
from .temporal import DATE_ORDERS, KIND_NAMES, NANOSECONDS_PER_SECOND, TemporalArray, TemporalType
from .text_checks import describe_numeric_text

PLAIN_NUMBER_TYPES = frozenset({float, int, np.float64, np.int64})  # NumPy converts them to float64 as `as_float` does


class ColumnReader(ABC):
    """Reads a whole column, or one value without the fixed cost of a column."""

    def __init__(self, column_label: str) -> None:
        self.column_label = column_label

    @abstractmethod
    def read_column(self, column: Column) -> np.ndarray:
        """Return a 2-D numeric block, or level codes."""

    def read_value(self, value: Any) -> float:
        """Return the number or code that `read_column` gives `value`, whatever the other rows are.

        Raise ValueError or TypeError if the other rows matter, or if `read_column` may raise or warn.
        """
        raise TypeError


class NumberReader(ColumnReader):
    def read_column(self, column: Column) -> np.ndarray:
        if column.to_numeric is not None:
            return column.to_numeric()[:, None]
        values, indices = column.read_values(self.column_label)  # text, nulls or a categorical dtype may convert
        numbers = parse_numbers(values)
        if numbers is not None:
            return np.array(numbers, np.float64)[indices, None]
        if dates := format_values((value for value in values if get_value_kind(value.__class__) == "temporal"), 1):
            description = f"dates or times such as {dates}. Convert them as for the fit"
        else:
            invalid_levels = sort_levels(as_level(value) for value in values if parse_numbers([value]) is None)
            description = describe_numeric_text(invalid_levels, has_missing=False)
        raise ValueError(f"In the fit {self.column_label} was numeric, but now it contains {description}.")

    def read_value(self, value: Any) -> float:
        if type(value) in PLAIN_NUMBER_TYPES:
            return value
        if value is None:
            return math.nan
        if get_value_kind(value.__class__) not in SUPPORTED_KINDS:
            raise TypeError
        return parse_number(value)


class VectorReader(ColumnReader):
    def __init__(self, column_label: str, length: int) -> None:
        super().__init__(column_label)
        self.length = length

    def read_column(self, column: Column) -> np.ndarray:
        if column.to_vectors is not None:
            matrix = column.to_vectors()
            if matrix.shape[1] == self.length:
                return matrix
            description = f"vectors of length {matrix.shape[1]}"
        else:
            values, indices = column.read_values(self.column_label)
            scalars = [value for value in values if as_level(value) is not None]
            if not scalars:
                return make_placeholder(len(indices), self.length)
            description = f"single values such as {truncate_repr(scalars[0])}"
        raise ValueError(
            f"In the fit {self.column_label} contained vectors of length {self.length}, but now it has {description}."
        )


class TemporalReader(ColumnReader):
    def __init__(self, column_label: str, temporal_type: TemporalType) -> None:
        from . import temporal_text  # its patterns take milliseconds to compile

        super().__init__(column_label)
        self.parser = temporal_text
        self.type = temporal_type
        self.date_orders = (temporal_type.date_order,) if temporal_type.date_order else DATE_ORDERS

    def read_column(self, column: Column) -> np.ndarray:
        array = self._parse_column(column) if column.to_temporal is None else column.to_temporal()
        if not np.isnan(array.seconds).all():
            if array.kind != self.type.kind:
                raise self._create_type_error(KIND_NAMES[array.kind])
            if array.ambiguous_text:
                array.summarize().check_date_order(self.column_label)
            if self._is_zone_uncertain(array.zone):
                warn(
                    f"The dates of {self.column_label} had the time zone {self.type.zone} in the fit, and now have "
                    f"{array.zone}. Dates without a time zone are read as UTC; set the zone of local times.",
                    UserWarning,
                )
        return self.type.to_seconds(array.seconds, array.nanoseconds)[:, None]

    def read_value(self, value: Any) -> float:
        is_text = type(value) is str
        if not is_text and get_value_kind(value.__class__) not in ("temporal", "missing"):
            raise TypeError
        if is_text and not self.type.date_order and self.parser.YEAR_LAST_PATTERN.match(value.strip()):
            raise ValueError
        parsed = self.parser.parse_value(value, self.date_orders[0])
        if parsed is None:
            return math.nan
        if parsed.kind != self.type.kind or self._is_zone_uncertain(parsed.zone):
            raise ValueError
        return self.type.to_seconds(*divmod(parsed.nanoseconds, NANOSECONDS_PER_SECOND))

    def _parse_column(self, column: Column) -> TemporalArray:
        values, indices = column.read_values(self.column_label)
        array = self.parser.parse_values(values, indices, self.date_orders)
        if array is not None:
            return array
        numbers = (level for level in map(as_level, values) if isinstance(level, int | float))
        if examples := format_values(numbers, 3):
            raise self._create_type_error(f"numbers such as {examples}, whose unit is unknown")
        if description := self.parser.describe_unparsed_values(values, self.date_orders):
            raise self._create_type_error(description)
        return TemporalArray(self.type.kind, None, np.full(len(indices), np.nan), np.zeros(len(indices), np.int32))

    def _is_zone_uncertain(self, zone: str | None) -> bool:
        return (zone is None) != (self.type.zone is None) and (zone or self.type.zone) != "UTC"

    def _create_type_error(self, description: str) -> ValueError:
        name = KIND_NAMES[self.type.kind]
        order = {"dmy": " with the day first", "mdy": " with the month first", None: ""}[self.type.date_order]
        return ValueError(
            f"In the fit {self.column_label} contained {name}{order}, but now it contains {description}. "
            f"Convert it to {name}."
        )


class LevelReader(ColumnReader):
    def __init__(self, column_label: str, levels: Sequence[Level], matcher: LevelMatcher) -> None:
        super().__init__(column_label)
        self.levels = levels
        self.matcher = matcher
        # Levels are sorted as numbers, text, None, so the first one and the last two include every type.
        self.level_types = get_level_types((*levels[:1], *levels[-2:]))

    def read_column(self, column: Column) -> np.ndarray:
        values, indices = column.read_values(self.column_label)
        observed_levels = [as_level(value) for value in values]
        self.check_level_types(observed_levels)
        codes = encode_levels(observed_levels, np.arange(len(values)), self.matcher.code_map)
        if self.levels:
            for index in np.flatnonzero(codes == self.matcher.unseen_code).tolist():
                codes[index] = self.matcher.find_code(values[index])
        return codes[indices]

    def read_value(self, value: Any) -> float:
        if type(value) is str and value in self.matcher.code_map:
            return self.matcher.code_map[value]
        if get_value_kind(value.__class__) not in SUPPORTED_KINDS:
            raise TypeError
        code = self.matcher.find_code(value)
        if code == self.matcher.unseen_code:
            self.check_level_types([as_level(value)])
        return code

    def check_level_types(self, observed_levels: Sequence[Level]) -> None:
        observed_types = get_level_types(observed_levels)
        if self.level_types and observed_types and self.level_types.isdisjoint(observed_types):
            raise ValueError(
                f"In the fit {self.column_label} contained {min(self.level_types)} ({format_values(self.levels, 3)}), "
                f"but now it contains {min(observed_types)} ({format_values(sort_levels(observed_levels), 3)}), "
                "so no level would match. Convert it to the type that it had in the fit."
            )


def get_level_types(levels: Iterable[Level]) -> set[str]:
    return {"text" if isinstance(level, str) else "numbers" for level in levels if level is not None}


def create_column_readers(schema: Schema, vector_lengths: Mapping[int, int]) -> dict[int, ColumnReader]:
    """Return the reader of each position: first of the numeric columns, and then of the categorical ones."""
    temporal_types = dict(schema.temporal)
    readers: dict[int, ColumnReader] = {}
    for position in schema.numeric:
        column_label = schema.format_column(position)
        if position in temporal_types:
            readers[position] = TemporalReader(column_label, temporal_types[position])
        elif position in vector_lengths:
            readers[position] = VectorReader(column_label, vector_lengths[position])
        else:
            readers[position] = NumberReader(column_label)
    for position, levels, matcher in zip(schema.categorical, schema.levels, schema.level_matchers, strict=True):
        readers[position] = LevelReader(schema.format_column(position), levels, matcher)
    return readers
