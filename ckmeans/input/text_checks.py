"""Detects categorical columns that are probably a mistake in loading the data.

These are numbers or dates stored as text, unsplit lines of a file, empty columns, and variant spellings of a level.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..exceptions import warn
from .errors import format_values, truncate_repr
from .level_matching import fold_case
from .levels import MISSING_MARKER, Level, as_level, get_value_kind
from .numeric_text import PLAIN_NUMBER
from .table import Schema

# The patterns are compiled on first use, to keep the import fast.
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY)"
GROUPED_DIGITS = r"\d{1,3}(?:,\d\d)*(?:[\s,.'’_]\d{3})+"
DIGITS = rf"(?:(?:{GROUPED_DIGITS}|\d+)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
SUFFIX = rf"(?:[%‰]|°[CF]?|[mck]?[gm]|lbs?|{CURRENCY})"
NUMBER = rf"""['"(]?[-+−–]?(?:{CURRENCY}\s?)?[-+−–]?(?:{DIGITS}|[iI]nf)(?:\s?{SUFFIX})?[-)'"]?"""
CODE = r"[A-Z]{1,3}[0-9]+|[0-9]+[A-Z]|[a-z][0-9]+"
MAX_CATEGORY_NUMBERS = 20  # among words, this many distinct numbers still work well as levels
DATE_HINT = r"\d[-/.:]\d+[-/.:]|\d:\d\d|\d{4}|\d day|\d[-/ ][a-zA-Z]{3}[-/ ]\d"  # part of every supported format
N_HINT_VALUES = 32  # more than a column has different markers of missing values
SAMPLE_SIZE = 500  # levels per column that are matched against the patterns


def check_levels(schema: Schema) -> None:
    """Raise for empty columns, unsplit lines, and numbers or invalid dates stored as text; warn of variant spellings.

    The result depends only on the schema, so the merged one of a table's partitions gives that of the whole table.
    """
    for position, summary in schema.temporal_summaries:
        summary.check_date_order(schema.format_column(position))
    for position, marker in schema.nan_markers:
        warn(
            f"The text of {schema.format_column(position)} is read as numbers, and {marker!r} as a missing value. "
            "Convert the column to numbers to confirm that, or list it in `categorical` if its values are categories.",
            UserWarning,
        )
    declared = set(schema.declared)
    if schema.categorical and not declared and all(levels == (None,) for levels in schema.levels):
        # Libraries infer different types for an empty column, and that must not turn a numeric table into a mixed one.
        column_label = schema.format_column(schema.categorical[0])
        raise ValueError(f"Every value of {column_label} is missing (NaN, null or blank). Drop the column.")
    for position, levels in zip(schema.categorical, schema.levels, strict=True):
        column_label = schema.format_column(position)
        if position not in declared:
            sample = sample_levels(levels)
            if schema.n_columns == 1 and schema.names:
                check_separator(schema.names[0], sample, column_label)
            check_numbers_as_text(sample, levels[-1:] == (None,), column_label)
            if may_contain_dates(sample):
                from .temporal_text import check_dates_as_text

                check_dates_as_text(levels, sample, column_label)
        warn_if_variant_spellings([level for level in levels if isinstance(level, str)], column_label)


def sample_levels(levels: Sequence[Level]) -> list[Level]:
    """About `SAMPLE_SIZE` or fewer evenly spaced levels, including the last. Booleans and None are excluded."""
    eligible: list[Level] = [level for level in levels if level is not None and not isinstance(level, bool)]
    if len(eligible) < SAMPLE_SIZE:
        return eligible
    stride = len(eligible) // SAMPLE_SIZE + 1
    return [*eligible[::stride], eligible[-1]]


def check_separator(name: str, levels: Sequence[Level], column_label: str) -> None:
    """Raise if the only column has a separator in its `name` and in all `levels`: the file's lines were not split."""
    for separator in ";\t|,":
        if separator in name and levels and all(separator in str(level) for level in levels):
            raise ValueError(
                f"The table has only {column_label}, with values such as {truncate_repr(levels[0])}, "
                "so its file was probably read with the wrong separator. "
                f"Read it with {separator!r}, or list the column in `categorical`."
            )


def check_numbers_as_text(levels: Sequence[Level], has_missing: bool, column_label: str) -> None:
    """Raise if all `levels` are numbers, except for missing-value markers or a small proportion of words.

    A few integers and a word ("4", "6", "rotary") are valid categories, and so are names of which some are numbers.
    Up to `MAX_CATEGORY_NUMBERS` numbers among words, and integers among codes such as "136A", only cause a warning.
    """
    is_number = re.compile(NUMBER).fullmatch
    numeric_levels = [level for level in levels if not isinstance(level, str) or is_number(level.strip())]
    if not numeric_levels:
        return
    numeric_set = set(numeric_levels)
    other_levels = [str(level) for level in levels if level not in numeric_set]
    words = [level for level in other_levels if not re.fullmatch(MISSING_MARKER, level.strip())]
    n_decimals = sum(bool(re.search(r"[.,]\d", str(level))) for level in numeric_levels)
    is_mostly_numeric = len(numeric_levels) >= max(10, 4 * len(words))
    if words and n_decimals < 3 * len(words):
        if not is_mostly_numeric:
            return
        are_codes = not n_decimals and all(re.fullmatch(CODE, word) for word in words)
        if are_codes or len(numeric_levels) <= MAX_CATEGORY_NUMBERS:
            warn(
                f"The numbers of {column_label} are treated as levels, because it also contains "
                f"{format_values(words, 3)}. Convert it to numbers, or list it in `categorical` to confirm that.",
                UserWarning,
            )
            return
    description = describe_numeric_text(levels, has_missing)
    header_advice = " If that text is from a header or units row, skip the row." if 0 < len(words) <= 2 else ""
    raise ValueError(
        f"Found numbers stored as text in {column_label}: it contains {description} "
        "(a NumPy array needs dtype=object to store both numbers and text), "
        f"or list the column in `categorical` if its values are categories.{header_advice}"
    )


def is_plain_number(level: Level) -> bool:
    return not isinstance(level, str) or bool(re.fullmatch(PLAIN_NUMBER, level.strip()))


def describe_numeric_text(levels: Sequence[Level], has_missing: bool) -> str:
    """Name the values that prevent a column from being numeric, and say how to convert it."""
    invalid_levels = [level for level in levels if not is_plain_number(level)]
    formatted_levels = [level for level in invalid_levels if re.fullmatch(NUMBER, str(level).strip())]
    if formatted_levels:  # errors="coerce" would discard these values
        return (
            f"text such as {format_values(formatted_levels, 3)}. "
            "Remove units and digit grouping, use '.' as the decimal point, and convert the column to numbers"
        )
    if invalid_levels:
        cause = f"text such as {format_values(invalid_levels, 3)}"
    elif has_missing:
        cause = "blank text or missing values"
    else:
        cause = f"text such as {truncate_repr(levels[-1])}"
    return f'{cause}. Convert the column to numbers, for example with pandas.to_numeric(column, errors="coerce")'


def may_contain_dates(values: Sequence[Any]) -> bool:
    """A test of the first distinct `values` that spares most text columns the import of `temporal_text`."""
    return any(
        get_value_kind(value.__class__) == "temporal"
        or (get_value_kind(value.__class__) == "text" and re.search(DATE_HINT, str(as_level(value))))
        for value in values[:N_HINT_VALUES]
    )


def warn_if_variant_spellings(levels: Sequence[str], column_label: str) -> None:
    keys = list(map(fold_case, levels))
    if len(set(keys)) == len(keys):
        return
    spellings_by_key: dict[str, list[str]] = {}
    for key, level in zip(keys, levels, strict=True):
        spellings_by_key.setdefault(key, []).append(level)
    variants = [spellings for spellings in spellings_by_key.values() if len(spellings) > 1]
    examples = [format_values(spellings) for spellings in variants[:3]]
    if len(variants) > len(examples):
        examples.append("...")
    warn(
        f"Some levels of {column_label} differ only in case, spacing or Unicode form: {'; '.join(examples)}. "
        "They can be treated as different levels; normalize the spelling if they mean the same.",
        UserWarning,
    )
