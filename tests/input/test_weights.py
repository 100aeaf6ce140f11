"""Conversion and validation of sample_weight."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ckmeans.input import read_weights


@pytest.mark.parametrize(
    "convert",
    [list, pl.Series, pa.array, lambda w: pd.Series(w, dtype="Int64"), lambda w: np.repeat(w, 2).astype(">f4")[::2]],
)
def test_weights_are_converted_to_contiguous_float64(convert):
    weights = read_weights(convert([3, 0, 2]), 3)
    assert (weights.tolist(), weights.dtype, weights.flags.c_contiguous) == ([3, 0, 2], np.float64, True)


def test_none_and_scalar_weights():
    assert read_weights(None, 2) is None
    assert read_weights(2, 2).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative.*row 1"),
        ([1, np.nan], "NaN.*row 1"),
        ([1, None], "NaN.*row 1"),
        (pd.Series([1, None], dtype="Int64"), "NaN.*row 1"),
        ([np.inf, 1], "inf.*row 0"),
        (np.ma.masked_equal([1, 2], 2), "masked at row 1"),
        ([0, 0], "weight.*zero"),
        ([1, 2, 3], r"\(3,\), expected \(2,\)"),
        ([[1], [2]], r"\(2, 1\), expected"),
        ([[1], [2, 3]], "ragged"),
        ([1, 1e51], r"row 1.*1e-50 to 1e\+50"),
        ([0, 1e-51], r"1e-50 to 1e\+50"),
    ],
)
def test_invalid_weight_values_raise(weights, message):
    with pytest.raises(ValueError, match=message):
        read_weights(weights, 2)


@pytest.mark.parametrize("weights", [["1", "2"], [1j, 2], "weight"])
def test_invalid_weight_types_raise(weights):
    with pytest.raises(TypeError, match="real numbers"):
        read_weights(weights, 2)
