"""Column labels: their canonical text, and the matching of a table's columns to those of the fit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from .errors import format_values, raise_column_count_mismatch
from .level_matching import fold_case, index_text_levels
from .table import Schema

MAX_LISTED_NAMES = 10  # under each heading of `raise_name_mismatch`


def check_unique_labels(labels: Sequence[Hashable]) -> None:
    if len(set(labels)) < len(labels):
        duplicates = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(
            f"Duplicate column names: more than one column is named {format_values(duplicates)}. Rename or drop one."
        )


def get_column_names(labels: Sequence[Any] | None) -> tuple[str, ...] | None:
    """The column labels if they are all strings, or else None."""
    if labels is None or not all(isinstance(label, str) for label in labels):
        return None
    return tuple(map(str, labels))


def normalize_label(label: Any) -> Any:
    """Give equal labels one type: np.int64(1) and 1.0 become 1, also inside the tuple of a MultiIndex."""
    if isinstance(label, tuple):
        return tuple(map(normalize_label, label))
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    return int(label) if isinstance(label, float) and label.is_integer() else label


def format_labels(labels: Sequence[Hashable]) -> tuple[str, ...]:
    """The labels as text, which a saved model can store, and which also matches 2020 to a CSV file's "2020"."""
    if not set(map(type, labels)) <= {int, str}:
        labels = list(map(normalize_label, labels))
    texts = tuple(map(str, labels))
    if len(set(texts)) < len(texts):  # both 1 and "1"
        texts = tuple(map(repr, labels))
        check_unique_labels(texts)
    return texts


def match_columns(
    labels: Sequence[Hashable] | None, n_columns: int, schema: Schema, allow_extra_columns: bool = True
) -> list[int] | None:
    """For each column of `schema`, its position in a table with these `labels`. None means the identity.

    An ignored column that the table lacks has the position −1.
    """
    expected = schema.names or schema.labels
    if labels is not None and expected is not None:
        if tuple(labels) == expected or (actual := format_labels(labels)) == expected:
            return None
        actual = restore_spellings(actual, expected)
        position_by_label = {label: position for position, label in enumerate(actual)}
        expected_set = set(expected)
        unexpected = [label for label in actual if label not in expected_set]
        absent = [position for position, label in enumerate(expected) if label not in position_by_label]
        missing = [expected[position] for position in absent if position not in schema.ignored]
        # pandas' default labels are positions, so with more of them the columns are not known to be the same.
        if not missing and (not unexpected or (allow_extra_columns and not has_default_labels(labels))):
            return [position_by_label.get(label, -1) for label in expected]
        if not is_matched_by_position(labels, schema, has_common_label=len(absent) < len(expected)):
            raise_name_mismatch(unexpected, missing)
    if n_columns != schema.n_columns:
        raise_column_count_mismatch(n_columns, schema.n_columns)
    return None


def restore_spellings(actual: tuple[str, ...], expected: tuple[str, ...]) -> tuple[str, ...]:
    """Give an expected label that is absent to the only other label that equals it except for case and spacing."""
    absent = set(expected).difference(actual)
    if not absent:
        return actual
    expected_set = set(expected)
    others = index_text_levels(((label, i) for i, label in enumerate(actual) if label not in expected_set), fold_case)
    absent_indices = index_text_levels(((label, i) for i, label in enumerate(expected) if label in absent), fold_case)
    labels = list(actual)
    for key in others.keys() & absent_indices.keys():
        labels[others[key]] = expected[absent_indices[key]]
    return tuple(labels)


def has_default_labels(labels: Sequence[Hashable]) -> bool:
    return list(labels) == list(range(len(labels)))


def is_matched_by_position(labels: Sequence[Hashable], schema: Schema, has_common_label: bool) -> bool:
    """Whether `labels`, which differ from those of the fit, carry no information about the columns of the fit.

    That applies to pandas' default labels 0, 1, 2, ..., and if only one of the two tables has string labels.
    """
    if has_default_labels(labels):
        return True
    if has_common_label:
        return False
    had_default_labels = schema.labels == format_labels(range(schema.n_columns))
    return had_default_labels or any(isinstance(label, str) for label in labels) != (schema.names is not None)


def raise_name_mismatch(unexpected: Sequence[Hashable], missing: Sequence[str]) -> NoReturn:
    """All but the last line is scikit-learn's wording, which other code matches."""
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in ("unseen at fit time", unexpected), ("seen at fit time, yet now missing", missing):
        if names:
            lines.append(f"Feature names {heading}:")
            lines.extend(f"- {name}" for name in names[:MAX_LISTED_NAMES])
        if len(names) > MAX_LISTED_NAMES:
            lines.append("- ...")
    lines.append("Pass the same columns as to fit, in any order. In a dict, give a missing value as None.")
    raise ValueError("\n".join(lines))


def check_input_features(names: Sequence[Any], schema: Schema) -> None:
    """Validate the `input_features` of `get_feature_names_out`. The messages use scikit-learn's wording."""
    if schema.vectors and schema.names:  # a pipeline passes the names of the columns of its input
        vector_names = {schema.names[start].removesuffix("[0]") for start, _ in schema.vectors}
        scalar_names = {name for position, name in enumerate(schema.names) if position not in schema.vector_positions}
        if set(names) == vector_names | scalar_names:
            return
    if schema.names is not None and (len(names) != schema.n_columns or set(names) != set(schema.names)):
        raise ValueError(
            f"input_features is not equal to feature_names_in_, which is {format_values(schema.names, 20)}."
        )
    if len(names) != schema.n_columns:
        raise ValueError(
            f"input_features should have length equal to number of features ({schema.n_columns}), got {len(names)}."
        )
