"""Formats numbers, dates and column names for the notebook summary and the plots."""

from __future__ import annotations

import datetime
import math
from typing import Any

from ..input import Schema
from ..input.temporal import SECONDS_PER_DAY

MAX_TEXT_LENGTH = 40
MIN_GROUPED_NUMBER = 10_000  # a smaller number may be a year, and gets no thousands separator


def truncate_text(value: object) -> str:
    """``str(value)`` on one line, truncated to `MAX_TEXT_LENGTH` characters."""
    text = " ".join(str(value).split())
    return text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 1] + "…"


def format_column_name(schema: Schema, position: int) -> str:
    return f"column {position}" if schema.names is None else truncate_text(schema.names[position])


def format_number(value: float, std: float) -> str:
    """Format `value` with enough digits to distinguish values that differ by ``std / 10``."""
    std = std or abs(value) / 10 or 1
    last_digit_exponent = math.floor(math.log10(std)) - 1
    if -4 <= last_digit_exponent <= 5 and abs(value) < 1e15:
        separator = "," if abs(value) >= MIN_GROUPED_NUMBER else ""
        return f"{value:z{separator}.{max(0, -last_digit_exponent)}f}"
    first_digit_exponent = math.floor(math.log10(abs(value) or std))
    n_digits = min(max(first_digit_exponent - last_digit_exponent + 1, 2), 17)
    return f"{value:z.{n_digits}g}"


def format_temporal(value: Any, std_seconds: float) -> str:
    """Format a date, time or duration as `format_number` does a number."""
    if isinstance(value, datetime.timedelta):
        if std_seconds >= SECONDS_PER_DAY:
            return f"{format_number(value / datetime.timedelta(days=1), std_seconds / SECONDS_PER_DAY)} days"
        if std_seconds < 10:
            return f"{format_number(value.total_seconds(), std_seconds)} s"
        return ("-" if value.days < 0 else "") + str(datetime.timedelta(seconds=round(abs(value).total_seconds())))
    timespec = "minutes" if std_seconds >= 600 else "seconds" if std_seconds >= 10 else "auto"
    if isinstance(value, datetime.datetime):
        if std_seconds >= 10 * SECONDS_PER_DAY:
            return value.date().isoformat()
        return value.replace(tzinfo=None).isoformat(" ", timespec)
    return value.isoformat(timespec) if isinstance(value, datetime.time) else str(value)


def format_measurement(schema: Schema, position: int, value: float, std: float) -> str:
    """Format a value of a numeric column. That of a temporal column is in seconds."""
    temporal_type = dict(schema.temporal).get(position)
    return format_number(value, std) if temporal_type is None else format_temporal(temporal_type.to_object(value), std)
