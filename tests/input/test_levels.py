"""Which values are the same level, in a fit and after it."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans, load
from ckmeans.input import Schema, match_case_variants, read_table, read_with_schema
from ckmeans.input.merging import merge_schemas


def make_rows(values):
    return [[value] for value in values]


def get_codes(levels, values):
    return read_with_schema(make_rows(values), Schema(1, None, (), (0,), (tuple(levels),))).codes[0].tolist()


BUILDERS = [
    make_rows,
    lambda values: np.array(make_rows(values)),
    lambda values: np.array(make_rows(values), object),
    lambda values: pd.DataFrame({"c": values}),
    lambda values: pd.DataFrame({"c": pd.Categorical(values)}),
    lambda values: pl.DataFrame({"c": values}),
    lambda values: pa.table({"c": values}),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("build", BUILDERS)
def test_whitespace_and_case_do_not_make_a_level_unseen(build):
    table = read_table(build([" red", "red\t", "\xa0blue", "red"]))
    assert (table.schema.levels, table.codes[0].tolist()) == ((("blue", "red"),), [1, 1, 0, 1])
    assert read_with_schema(build(["RED", " Blue ", "red ", "r ed"]), table.schema).codes[0].tolist() == [1, 0, 1, 2]


def test_partitions_merge_padded_levels():
    schemas = [read_table([[value]], is_partition=True).schema for value in (" red", "red ")]
    assert merge_schemas(schemas).levels == (("red",),)


def test_padding_and_case_do_not_change_the_distances():
    frame = pd.DataFrame({"color": ["red", "blue", "green"] * 20, "x": [0.0, 1.0, 5.0] * 20})
    model = KMeans(2).fit(frame.assign(color=[" " * (row % 2) + color for row, color in enumerate(frame.color)]))
    assert np.array_equal(model.transform(frame.assign(color=frame.color.str.upper())), KMeans(2).fit_transform(frame))


def test_ambiguous_case_is_unseen():
    assert get_codes(["Red", "red", "straße"], ["RED", " Red", "red ", "STRASSE"]) == [3, 0, 1, 2]


def test_format_1_levels_match_exactly():
    levels = [" blue", " red", "red", "red "]
    assert get_codes(levels, [*levels, "blue", "BLUE"]) == [0, 1, 2, 3, 0, 0]
    assert get_codes([*levels, "\\x41"], [b"red ", b" red", b"\\x41", None]) == [3, 1, 4, 5]


@given(st.lists(st.tuples(st.text("aAb", min_size=1, max_size=2), st.booleans()), unique_by=lambda pair: pair[0]))
def test_pooled_level_matches_the_only_kept_variant(pairs):
    pairs = [(1, False), *pairs, (None, True)]
    expected = []
    for code, (level, is_kept) in enumerate(pairs):
        matches = [index for index, pair in enumerate(pairs) if pair[1] and str(pair[0]).lower() == str(level).lower()]
        expected.append(matches[0] if not is_kept and len(matches) == 1 else code)
    levels, is_kept = zip(*pairs, strict=True)
    assert match_case_variants(levels, np.array(is_kept)).tolist() == expected


def test_mostly_unseen_column_warns_at_the_call_site():
    with pytest.warns(UserWarning, match="Most rows of column 0.*'blue', 'red'") as records:
        get_codes(["blue", "red"], ["r", "b", "r", "red", "red"])
    assert records[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        get_codes(["blue", "red"], ["r", "b", "r", "RED", "red", "red"])
        get_codes(["blue", "red"], ["green"])
        get_codes([], ["r", "b", "r"])


BYTE_FRAGMENTS = [b"\t", b" ", b"\0", b"a", b"\xff", b"\\xff", b"\\x09", b"\\x5c", b"\\", b"\xc2\xa0", b"\xa0"]


@pytest.mark.filterwarnings("ignore:Some levels")
@pytest.mark.parametrize("build", [make_rows, *BUILDERS[-2:]])
def test_distinct_bytes_are_distinct_levels(build):
    values = list(dict.fromkeys(a + b + c for a in BYTE_FRAGMENTS for b in BYTE_FRAGMENTS for c in (b"", b" ")))
    X = build([*BYTE_FRAGMENTS, *values, None])
    table = read_table(X, [0])
    assert len(table.schema.levels[0]) == table.n_rows
    assert np.array_equal(read_with_schema(X, table.schema).codes[0], table.codes[0])


def test_unseen_whitespace_bytes_are_not_missing():
    assert get_codes(["a", None], [b"\t", b""]) == [2, 1]


def test_integers_beyond_the_float_range_are_distinct_levels(tmp_path):
    levels = (-(10**400), 10**400, 10**401)
    assert read_table(make_rows(levels), [0]).schema.levels == (levels,)
    rows = make_rows(levels * 4)
    model = KMeans(3, categorical=[0]).fit(rows)
    assert sorted(model.cluster_centers_[:, 0]) == list(levels)
    model.save(tmp_path / "model.npz")
    assert np.array_equal(load(tmp_path / "model.npz").predict(rows), model.labels_)


@pytest.mark.parametrize(
    "values",
    [[10**5000, 1], [Decimal("1e400"), Decimal("1e401")], [Decimal("0.1"), Decimal("0.1" + "0" * 20 + "1")]],
    ids=["huge", "overflow", "rounding"],
)
def test_unrepresentable_levels_raise(values):
    with pytest.raises(ValueError, match="of column 0"):
        read_table(make_rows(values), [0])
