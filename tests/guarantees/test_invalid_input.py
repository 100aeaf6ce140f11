"""Every public call raises a descriptive error for invalid input."""

import numpy as np
import pandas as pd
import pytest

from helpers import adversarial_data
from helpers.public_calls import CALLS, WEIGHTED_CALLS, make_variant_inputs

VALID_ROWS = adversarial_data.make_rows("blobs", 20, 3)


def make_rows_with_value(value, dtype=np.float64):
    X = VALID_ROWS.astype(dtype)
    X[13, 2] = value
    return X


INVALID_INPUTS = {
    "complex array": (VALID_ROWS + 0j, "(?i)complex"),
    "complex frame": (pd.DataFrame(VALID_ROWS + 1j), "(?i)complex"),
    "complex value": (make_rows_with_value(1j, object).tolist(), "(?i)complex"),
    "ragged list": ([*VALID_ROWS[:-1].tolist(), [1.0, 2.0]], "ragged.*row 19"),
    "ragged list of arrays": ([*VALID_ROWS[:-1], VALID_ROWS[-1, :2]], "ragged.*row 19"),
    "NaN": (make_rows_with_value(np.nan), "row 13, column 2"),
    "inf": (make_rows_with_value(-np.inf, np.float32), "row 13, column 2"),
    "too large": (make_rows_with_value(1e305), "row 13, column 2"),
}


@pytest.mark.parametrize(("X", "message"), INVALID_INPUTS.values(), ids=INVALID_INPUTS)
@pytest.mark.parametrize("call", CALLS)
def test_invalid_rows_raise(call, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CALLS[call](X, VALID_ROWS)


@pytest.mark.parametrize(
    ("call", "value"),
    [(call, np.inf) for call in (*WEIGHTED_CALLS, "predict", "transform", "MinkovDM.fit", "MinkovDM.pairwise")]
    + [("MinkovDM.fit", np.nan), ("MinkovDM.pairwise", np.nan)],
)
def test_nonfinite_value_in_a_mixed_table_raises(call, value):
    X_valid, _ = make_variant_inputs("mixed", VALID_ROWS)
    with pytest.raises(ValueError, match="row 13, column 'x2'"):
        CALLS[call](X_valid.assign(x2=make_rows_with_value(value)[:, 2]), X_valid)


@pytest.mark.parametrize(
    ("value", "other_weights", "message"),
    [(-1e-300, 1, "negative.*row 13"), (np.nan, 1, "NaN.*row 13"), (np.inf, 1, "infinite.*row 13"), (0, 0, "zero")],
)
@pytest.mark.parametrize("variant", ["default", "mixed"])
@pytest.mark.parametrize("call", WEIGHTED_CALLS)
def test_invalid_weights_raise(call, variant, value, other_weights, message):
    X, _ = make_variant_inputs(variant, VALID_ROWS)
    with pytest.raises(ValueError, match=message):
        CALLS[call](X, X, np.where(np.arange(len(X)) == 13, value, other_weights))


def test_a_sparse_frame_is_rejected_by_fit_and_a_few_of_its_rows_are_read_by_value():
    frame = pd.DataFrame(VALID_ROWS).astype(pd.SparseDtype())
    with pytest.raises(TypeError, match="sparse"):
        CALLS["fit"](frame, VALID_ROWS)
    assert (CALLS["transform"](frame, VALID_ROWS) == CALLS["transform"](VALID_ROWS, VALID_ROWS)).all()
