"""Levels, the distinct values of a categorical column: their canonical form, order and integer codes.

None of these depends on the library that stored the column.
"""

from __future__ import annotations

import datetime
import enum
import functools
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, Literal, TypeAlias

import numpy as np

Level: TypeAlias = str | bool | int | float | None
ValueKind: TypeAlias = Literal["missing", "boolean", "number", "text", "temporal", "vector", "complex", "other"]

NAN_MARKER = r"(?i)#.*[!?]|#?n[./]?a\.?|<na>|\\n|na[nt]|null|[-–—?.*]+"
# Among numbers, the added words may mean 0 or be categories, so `parse_number` does not read them as NaN.
MISSING_MARKER = NAN_MARKER + r"|n\.?d\.?|none|nil|missing|unknown|not available"


@functools.lru_cache(maxsize=256)
def get_value_kind(value_type: type) -> ValueKind:
    # Some types are matched by name, so that their modules need not be imported.
    name = value_type.__name__
    if name in ("NoneType", "NAType", "NaTType", "MaskedConstant"):
        return "missing"
    if issubclass(value_type, bool | np.bool_):
        return "boolean"
    if issubclass(value_type, str | bytes | enum.Enum) or name in ("Interval", "UUID"):
        return "text"
    temporal_types = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64
    if issubclass(value_type, temporal_types) or name in ("Period", "TemporalValue"):
        return "temporal"  # before numbers: timedelta64 is an integer type
    if issubclass(value_type, list | tuple | np.ndarray):
        return "vector"
    if issubclass(value_type, numbers.Real) or name == "Decimal":
        return "number"
    return "complex" if issubclass(value_type, numbers.Complex) else "other"


def as_float(value: Any) -> float:
    """Convert a number to float, and a missing value to NaN. Overflow gives inf, which validation reports."""
    if get_value_kind(value.__class__) == "missing":
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.inf


def decode_bytes(value: bytes) -> str:
    r"""Decode UTF-8 so that distinct bytes remain distinct levels.

    Invalid bytes, whitespace at either end, and a backslash that would be mistaken for an escape become ``\xNN``.
    """
    text = re.sub(rb"\\(?=x[0-9a-f]{2})", rb"\\x5c", value).decode(errors="backslashreplace")
    return re.sub(r"\A\s|\s\Z", lambda match: "".join(f"\\x{byte:02x}" for byte in match[0].encode()), text)


def as_level(value: Any) -> Level:
    """Convert a missing, boolean, number, text or temporal value to its canonical form, a Python scalar or None.

    Text is not stripped here, because the levels of a format 1 model can have surrounding whitespace.
    """
    if type(value) is str:
        # CSV readers disagree on whether a blank field is missing, so it always is here.
        return value if value.strip() else None
    kind = get_value_kind(value.__class__)
    if kind == "text":
        if isinstance(value, bytes):
            return decode_bytes(value) or None
        if isinstance(value, str):
            return as_level(str.__str__(value))  # ignores a subclass's override of __str__
        return value.name if isinstance(value, enum.Enum) else str(value)
    if kind == "temporal":
        from .temporal import as_temporal

        temporal = as_temporal(value)
        return None if temporal is None else repr(temporal)
    if kind == "boolean":
        return bool(value)
    number = as_float(value)
    if math.isnan(number):
        return None
    if math.isinf(number) and not isinstance(value, int):
        return str(number)  # saved models store levels as JSON, which has no infinity
    # One NaN converts an integer column to floats, which must give the same levels.
    return int(value) if number.is_integer() or isinstance(value, int) else number


def strip_text(text: str) -> str:
    """Also compose accents, which macOS and some exports store as separate characters."""
    return unicodedata.normalize("NFC", text.strip())


def strip_level(level: Level) -> Level:
    return strip_text(level) if isinstance(level, str) else level


def sort_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """The distinct levels in canonical order: numbers, then text, then None."""
    levels = list(levels)
    # Unlike a set, a dict preserves any existing order, which makes sorting identifiers several times faster.
    text_levels = sorted(dict.fromkeys(level for level in levels if type(level) is str))
    numeric_levels = [level for level in levels if level is not None and not isinstance(level, str)]
    if not all(isinstance(level, bool) for level in numeric_levels):
        # True == 1, and the row order must not determine which of them represents the level.
        numeric_levels = [int(level) if isinstance(level, bool) else level for level in numeric_levels]
    missing_levels = [None] if None in levels else []
    return (*sorted(set(numeric_levels)), *text_levels, *missing_levels)


def make_code_map(levels: Sequence[Level]) -> dict[Level, int]:
    """Map each level to its code, which is its index in `levels`."""
    return dict(zip(levels, range(len(levels)), strict=True))


def encode_levels(levels: Sequence[Level], indices: np.ndarray, code_map: dict[Level, int]) -> np.ndarray:
    """Convert `indices` into `levels` to codes. A level that is not in `code_map` gets ``len(code_map)``."""
    unseen_code = len(code_map)
    codes = np.fromiter(map(code_map.get, levels, repeat(unseen_code)), np.min_scalar_type(unseen_code), len(levels))
    return codes[indices]
