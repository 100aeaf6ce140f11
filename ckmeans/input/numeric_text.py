"""Parses numbers that are stored as text, as they are if a CSV reader does not recognize a NaN marker such as "?"."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from .levels import NAN_MARKER, as_float, as_level

# The patterns are compiled on first use, to keep the import fast.
PLAIN_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
PADDED_CODE = r"0[0-9]"


def parse_number(value: Any) -> float:
    """Convert a number, its text, or a missing value or its marker. Raise ValueError for any other value."""
    level = as_level(value)
    if not isinstance(level, str):
        return as_float(value if isinstance(level, int | float) else None)
    if re.fullmatch(PLAIN_NUMBER, level.strip()):
        return float(level)
    if re.fullmatch(NAN_MARKER, level.strip()):
        return math.nan
    raise ValueError(f"{level!r} is not a number")


def parse_numbers(values: Sequence[Any]) -> list[float] | None:
    """Return None unless `parse_number` accepts all `values`."""
    try:
        return list(map(parse_number, values))
    except ValueError:
        return None


def parse_marked_numbers(values: Sequence[Any]) -> tuple[list[float], str] | None:
    """Return the numbers of a fit's text column, and the NaN marker that explains why it is text.

    Return None if there is no such marker or no number, or if booleans or leading zeros suggest categories.
    """
    numbers = parse_numbers(values)
    if numbers is None or all(map(math.isnan, numbers)) or any(isinstance(value, bool) for value in values):
        return None
    texts = [(value.strip(), number) for value, number in zip(values, numbers, strict=True) if isinstance(value, str)]
    markers = [text for text, number in texts if math.isnan(number)]
    if not markers or any(re.match(PADDED_CODE, text) for text, _ in texts):
        return None
    return numbers, max(markers)
