"""Error messages that locate an invalid value."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans.input import raise_invalid_value, raise_zero_row, read_table


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN"), (-np.inf, r"infinite value \(-inf\)"), (-1e170, r"-1e\+170.*range is -1e\+100 to 1e\+100")],
)
def test_invalid_value_is_located_in_a_large_array(value, message):
    X = np.zeros((200_000, 3))
    X[150_000, 2] = value
    with pytest.raises(ValueError, match=message) as exc_info:
        raise_invalid_value(read_table(X), 1e100, first_row=7)
    assert "row 150007, column 2" in str(exc_info.value)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abc")), min_size=1, max_size=4))
def test_first_invalid_value_is_reported(positions):
    frame = pd.DataFrame({"kind": list("wxyz"), "a": 0.0, "b": np.float32(0), "c": np.float16(0)})
    for position in positions:
        frame.loc[position] = np.inf
    with pytest.raises(ValueError, match="row {}, column '{}'".format(*min(positions))):
        raise_invalid_value(read_table(frame), 1e100)


@pytest.mark.parametrize(
    "X",
    [
        np.ma.masked_equal([[1, 2], [3, 4]], 3),
        np.ma.masked_equal([[True], [False]], False),
        [[1, 2], [None, 4]],
        [[1, 2], [10**400, 4]],
    ],
)
def test_masked_missing_and_overflowing_values_are_located(X):
    with pytest.raises(ValueError, match="row 1, column 0"):
        raise_invalid_value(read_table(X), 1e100)


def test_zero_row_error_reports_the_row_index():
    with pytest.raises(ValueError, match=r"row 5.*cosine"):
        raise_zero_row(5)
