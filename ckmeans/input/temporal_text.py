"""Parses dates, durations and times of day that are stored as text, as they are after reading a CSV file."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..exceptions import warn
from .errors import format_values, truncate_repr
from .levels import MISSING_MARKER, Level, as_level, get_value_kind
from .temporal import (
    DATE_ORDERS,
    KIND_NAMES,
    NANOSECONDS_PER_SECOND,
    SECONDS_PER_DAY,
    DateOrder,
    TemporalArray,
    TemporalValue,
    as_temporal,
    merge_zones,
)

MONTH_NAMES = "january february march april may june july august september october november december"
MONTH_BY_NAME = {name[:n]: month for month, name in enumerate(MONTH_NAMES.split(), 1) for n in (3, 4, None)}
MIN_DATE_LEVELS = 10  # fewer dates among other text can be categories

CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
TIME = rf"{CLOCK}\s?(?P<meridiem>[ap]m)?"
OPTIONAL_TIME = rf"(?:(?:T|,?\s+){TIME}\s?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
YEAR = r"(?P<year>\d{4})"
MONTH_NAME = r"(?P<month>[a-z]{3,9})\.?"


def compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


# The subset of ISO 8601 that `fromisoformat` reads without loss, several times faster than `DATE_PATTERNS`.
ISO_PATTERN = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII)
YEAR_LAST_PATTERN = compile_pattern(rf"(?P<day>\d\d?)([-/.])(?P<month>\d\d?)\2{YEAR}{OPTIONAL_TIME}")
DATE_PATTERNS = (
    YEAR_LAST_PATTERN,
    compile_pattern(rf"{YEAR}([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?){OPTIONAL_TIME}"),
    compile_pattern(rf"{WEEKDAY}{DAY}[-/ ]?{MONTH_NAME}[-/, ]*{YEAR}{OPTIONAL_TIME}"),
    compile_pattern(rf"{WEEKDAY}{MONTH_NAME}[-/ ]{DAY}[-/, ]+{YEAR}{OPTIONAL_TIME}"),
)
MONTH_PATTERNS = (
    compile_pattern(r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)"),
    compile_pattern(rf"{MONTH_NAME}[- ]{YEAR}"),
)
TIME_PATTERN = compile_pattern(TIME)
DURATION_PATTERN = compile_pattern(rf"(?P<days>-?\d{{1,9}}) days?(?:,? \+?{CLOCK})?")  # as pandas and Python write it
SHORT_YEAR_PATTERN = compile_pattern(rf"\d\d?(?:/\d\d?/|[-/ ][a-z]{{3}}[-/ ])\d\d{OPTIONAL_TIME}")


def parse_clock(fields: dict[str, Any]) -> int:
    """Return the nanoseconds since midnight. Raise ValueError if a field is out of range."""
    hour, minute, second = (int(fields.get(name) or 0) for name in ("hour", "minute", "second"))
    if meridiem := fields.get("meridiem"):
        if hour > 12:
            raise ValueError(f"hour {hour} with {meridiem}")
        hour = hour % 12 + (12 if meridiem.lower() == "pm" else 0)
    datetime.time(hour, minute, second)  # validates the ranges
    fraction = (fields.get("fraction") or "").ljust(9, "0")
    return (3600 * hour + 60 * minute + second) * NANOSECONDS_PER_SECOND + int(fraction)


def parse_date(match: re.Match[str], date_order: DateOrder) -> TemporalValue:
    """Raise ValueError if a field is out of range."""
    fields = match.groupdict()
    month, day = fields["month"], fields.get("day", 1)
    if match.re is YEAR_LAST_PATTERN and date_order == "mdy":
        month, day = day, month
    tzinfo = None
    if zone := fields.get("zone"):
        tzinfo = datetime.UTC if zone.isalpha() else datetime.time.fromisoformat(f"00:00{zone}").tzinfo
    month = MONTH_BY_NAME.get(month.lower()) or int(month)
    midnight = as_temporal(datetime.datetime(int(fields["year"]), month, int(day), tzinfo=tzinfo))
    assert midnight is not None
    return TemporalValue("datetime", midnight.nanoseconds + parse_clock(fields), midnight.zone)


def parse_text(text: str, date_order: DateOrder) -> TemporalValue | None:
    """Return None for a missing-value marker. Raise ValueError for any other text that is not a temporal value."""
    if ISO_PATTERN.fullmatch(text):
        return as_temporal(datetime.datetime.fromisoformat(text))
    for pattern in DATE_PATTERNS + MONTH_PATTERNS:
        if match := pattern.fullmatch(text):
            return parse_date(match, date_order)
    if match := TIME_PATTERN.fullmatch(text):
        return TemporalValue("time", parse_clock(match.groupdict()) // 1000 * 1000)
    if match := DURATION_PATTERN.fullmatch(text):
        seconds = int(match["days"]) * SECONDS_PER_DAY
        return TemporalValue("duration", seconds * NANOSECONDS_PER_SECOND + parse_clock(match.groupdict()))
    if not text or re.fullmatch(MISSING_MARKER, text):
        return None
    raise ValueError(f"{text!r} is not a date, a duration or a time")


def parse_value(value: Any, date_order: DateOrder) -> TemporalValue | None:
    """Convert a temporal scalar or its text. Return None for a missing value, and raise ValueError for any other."""
    if type(value) is str:
        return parse_text(value.strip(), date_order)
    if get_value_kind(value.__class__) == "temporal":
        return as_temporal(value)
    level = as_level(value)
    return None if level is None else parse_text(str(level).strip(), date_order)


def parse_values(
    values: Sequence[Any], indices: np.ndarray, date_orders: tuple[DateOrder, ...] = DATE_ORDERS
) -> TemporalArray | None:
    """Convert a factorized column in the first of `date_orders` in which all its values are valid and of one kind.

    Return None if there is no such order, or if all values are missing.
    """
    parsed: dict[DateOrder, list[TemporalValue | None]] = {}
    for date_order in date_orders:
        if parsed and not any(type(value) is str and YEAR_LAST_PATTERN.match(value.strip()) for value in values):
            parsed[date_order] = parsed[date_orders[0]]
            continue
        try:
            parsed[date_order] = [parse_value(value, date_order) for value in values]
        except ValueError:
            continue
    first, *others = parsed.values() or [[]]
    present = [value for value in first if value is not None]
    if len({value.kind for value in present}) != 1:
        return None
    ambiguous_text = None
    if others and others[0] is not first:
        ambiguous_text = next((text for text, a, b in zip(values, first, *others, strict=True) if a != b), None)
    seconds = [math.nan if value is None else value.nanoseconds // NANOSECONDS_PER_SECOND for value in first]
    nanoseconds = [0 if value is None else value.nanoseconds % NANOSECONDS_PER_SECOND for value in first]
    return TemporalArray(
        kind=present[0].kind,
        zone=merge_zones({value.zone for value in present}),
        seconds=np.array(seconds, np.float64)[indices],
        nanoseconds=np.array(nanoseconds, np.int32)[indices],
        date_orders=tuple(parsed),
        ambiguous_text=ambiguous_text,
    )


def is_parsable(value: Any, date_order: DateOrder) -> bool:
    try:
        parse_value(value, date_order)
    except ValueError:
        return False
    return True


def describe_unparsed_values(values: Sequence[Any], date_orders: tuple[DateOrder, ...] = DATE_ORDERS) -> str:
    """Say why `parse_values` fails for `values`."""
    invalid_values = (value for value in values if not any(is_parsable(value, order) for order in date_orders))
    if examples := format_values(invalid_values, 3):
        return f"values that are not valid or not in a supported format, such as {examples}"
    invalid_by_order = [[value for value in values if not is_parsable(value, order)] for order in date_orders]
    if all(invalid_by_order):
        month_first, day_first = (truncate_repr(invalid[0]) for invalid in invalid_by_order)
        return f"dates with the day first, such as {day_first}, and with the month first, such as {month_first}"
    date_order = date_orders[invalid_by_order.index([])]
    example_by_kind = {parsed.kind: value for value in values if (parsed := parse_value(value, date_order))}
    return " and ".join(f"{KIND_NAMES[kind]} such as {truncate_repr(value)}" for kind, value in example_by_kind.items())


def check_dates_as_text(levels: Sequence[Level], sample: Sequence[Level], column_label: str) -> None:
    """Raise if the `sample` of a categorical column's `levels` are mostly dates; warn of two-digit years."""
    texts = [str(level) for level in sample if not re.fullmatch(MISSING_MARKER, str(level))]
    if texts and all(map(SHORT_YEAR_PATTERN.fullmatch, texts)):
        warn(
            f"The text of {column_label} looks like dates, such as {truncate_repr(texts[0])}, but a two-digit year is "
            "ambiguous, so each is treated as an unrelated level. Convert the column to dates, for example with "
            "pandas.to_datetime(column, format=...), or list it in `categorical` if that is intended.",
            UserWarning,
        )
        return
    matches = (pattern.fullmatch(text) for text in texts for pattern in DATE_PATTERNS)
    months = [match["month"].lower() for match in matches if match]
    n_dates = sum(month.isdigit() or month in MONTH_BY_NAME for month in months)
    is_mostly_dates = n_dates == len(texts) or n_dates >= max(MIN_DATE_LEVELS, 4 * (len(texts) - n_dates))
    if is_mostly_dates and any(is_parsable(text, order) for text in texts for order in DATE_ORDERS):
        raise ValueError(
            f"Found dates stored as text in {column_label}, but it contains {describe_unparsed_values(levels)}. "
            'Convert the column to dates, for example with pandas.to_datetime(column, format=..., errors="coerce"), '
            "or list it in `categorical` if its values are categories."
        )
