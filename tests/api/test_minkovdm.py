"""MinkovDM, compared with worked examples and with a direct implementation of its formula."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import MinkovDM, minkovdm, minkowski
from helpers.assertions import assert_same_bits
from helpers.mixed_data import LIBRARIES, make_mixed_columns

#          group a   group b     profile
# red         3         1       (3/4, 1/4)
# green       1         1       (1/2, 1/2)
# blue        0         2       (0, 1)
FRUIT = pd.DataFrame({"colour": ["red"] * 4 + ["green"] * 2 + ["blue"] * 2, "size": [1, 2, 3, 4, 5, 6, 7, 8]})
GROUPS = list("aaababbb")


@pytest.mark.parametrize(
    ("p", "a", "b", "expected"),
    [
        (1, "red", "green", 1 / 2),
        (1, "red", "blue", 3 / 2),
        (2, "red", "green", 1 / 8),
        (2, "blue", "red", 9 / 8),
        (3, "green", "blue", 1 / 4),
        (np.inf, "red", "blue", 3 / 4),
        (2, "red", "red", 0),
        (2, "unseen", "green", 0),  # the overall proportions are (1/2, 1/2)
        (1, None, "blue", 1),
    ],
)
def test_vdm_worked_examples(p, a, b, expected):
    metric = MinkovDM(p).fit(FRUIT, GROUPS)
    assert metric.vdm("colour", a, b) == metric.vdm(0, b, a) == expected


def test_pairwise_and_transform_worked_example():
    metric = MinkovDM().fit(FRUIT, GROUPS)
    assert metric.groups_ == ("a", "b")
    assert metric.transform(FRUIT.iloc[[0, 4, 7]]).tolist() == [[0.75, 0.25, 1], [0.5, 0.5, 5], [0, 1, 8]]
    assert metric.pairwise(FRUIT[:1], FRUIT.iloc[[1, 4, 7]]).tolist() == [[1, 16.125**0.5, 50.125**0.5]]


def compute_reference_minkovdm(rows, groups, x, y, p):
    total = 0
    for column, (a, b) in enumerate(zip(x, y, strict=True)):
        if isinstance(a, float):
            total += abs(a - b) ** p
            continue
        level_counts = Counter(row[column] for row in rows)
        joint_counts = Counter((row[column], group) for row, group in zip(rows, groups, strict=True))
        total += sum(
            abs(joint_counts[a, group_label] / level_counts[a] - joint_counts[b, group_label] / level_counts[b]) ** p
            for group_label in set(groups)
        )
    return total ** (1 / p)


ROWS = st.tuples(st.sampled_from(["a", "b", "c", None]), st.integers(-50, 50).map(lambda x: x / 7), st.booleans())


@given(st.lists(st.tuples(ROWS, st.integers(0, 9)), min_size=1, max_size=20), st.sampled_from([1, 1.5, 2, 3]))
def test_pairwise_matches_the_formula(labeled_rows, p):
    rows, groups = map(list, zip(*labeled_rows, strict=True))
    metric = MinkovDM(p, categorical=[0]).fit(rows, groups)
    expected = [[compute_reference_minkovdm(rows, groups, x, y, p) for y in rows] for x in rows]
    np.testing.assert_allclose(metric.pairwise(rows), expected, rtol=1e-13)
    assert_same_bits(metric.pairwise(rows), minkowski(metric.transform(rows), p=p))


@pytest.mark.parametrize("library", LIBRARIES)
def test_results_are_independent_of_library_block_size_and_pickling(library, monkeypatch):
    columns, groups = make_mixed_columns(70)
    rows = np.array(list(columns.values()), object).T
    expected = MinkovDM(3).fit(rows, groups).pairwise(rows)
    monkeypatch.setattr(minkovdm, "BLOCK_ELEMENTS", 100)
    table = LIBRARIES[library](columns)
    series = LIBRARIES[library]({"group": groups})["group"]
    reordered = LIBRARIES[library](dict(reversed(columns.items())))
    assert_same_bits(pickle.loads(pickle.dumps(MinkovDM(3).fit(table, series))).pairwise(reordered, table), expected)


def test_listed_dates_are_levels():
    days = pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-02"])
    metric = MinkovDM(1, categorical=["day"]).fit(pd.DataFrame({"day": days}), [0, 1, 0])
    assert metric.vdm("day", days[0], days[2].date()) == 1


def test_integer_codes():
    metric = MinkovDM(1, categorical=[0]).fit(np.array([[7], [7], [900], [8]]), [0, 1, 0, 1])
    assert (metric.vdm(0, 7, 900), metric.vdm(0, 8.0, np.int64(900))) == (1, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: MinkovDM().pairwise(FRUIT), "not fitted"),
        (lambda _: MinkovDM(0.5).fit(FRUIT, GROUPS), "p must be at least 1"),
        (lambda metric: metric.fit(FRUIT, GROUPS[1:]), "X has 8 rows"),
        (lambda metric: metric.fit(FRUIT.replace(3, np.nan), GROUPS), "row 2, column 'size'"),
        (lambda metric: metric.pairwise(FRUIT, FRUIT.replace(3, np.inf)), "row 2, column 'size'"),
        (lambda metric: metric.transform(FRUIT[["size"]]), "colour"),
        (lambda metric: metric.vdm("size", 1, 2), "column 'size' is numeric"),
        (lambda metric: metric.vdm("color", "red", "blue"), "'color'"),
        (lambda _: MinkovDM(categorical=[0]).fit(np.arange(20_000)[:, None], np.arange(20_000)), "20,000 groups"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call(MinkovDM().fit(FRUIT, GROUPS))
