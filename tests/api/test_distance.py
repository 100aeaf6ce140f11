"""The pairwise distance function minkowski()."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans, distance, minkowski
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits
from helpers.overrides import KERNELS, use_kernel
from helpers.strategies import COLUMN_COUNTS, SEEDS

SIZES = st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 41, 130, 259])


@pytest.mark.parametrize(
    ("p", "expected"), [(1, 12), (2, 50**0.5), (3, 6), (2.5, (3**2.5 + 32 + 5**2.5) ** 0.4), (np.inf, 5)]
)
def test_worked_example(p, expected):
    actual = minkowski([[1, 1, 1], [4, -3, 6]], p=p)
    np.testing.assert_allclose(actual, [[0, expected], [expected, 0]], rtol=1e-15)


@given(SIZES, SIZES, COLUMN_COUNTS, st.sampled_from([1, 2, np.inf, 1.5, 2.7, 3, 11]), SEEDS)
def test_every_kernel_matches_the_reference_distance(n, m, d, p, seed):
    X, Y = np.split(adversarial_data.make_rows("duplicates", n + m, d, seed), [n])
    powers = oracle.compute_distances(X, Y, p)
    actual = minkowski(X, Y, p=p)
    if p in (1, 2, np.inf):
        assert_same_bits(actual, np.sqrt(powers) if p == 2 else powers)
    else:
        np.testing.assert_allclose(actual, powers ** (1 / p), rtol=1e-14)
    for kernel_name in KERNELS:
        with use_kernel(kernel_name):
            assert_same_bits(minkowski(Y, X, p=p).T, actual)


@pytest.mark.parametrize("d", [64, 67, 1003])
def test_wide_rows_in_multiple_blocks(kernel, monkeypatch, d):
    monkeypatch.setattr(distance, "BLOCK_ELEMENTS", 45 * d)
    X = adversarial_data.make_rows("blobs", 130, d, 0)
    assert_same_bits(minkowski(X), np.sqrt(oracle.compute_distances(X, X)))


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize(
    ("p", "magnitude"), [(2, 1e-200), (2, 1e200), (3, 1e150), (2.5, 1e-290), (500, 1), (1e4, 1e-3)]
)
def test_distances_are_accurate_when_powers_overflow_or_underflow(kernel, p, magnitude, n):
    X = adversarial_data.make_rows("blobs", n, 3, 1) * magnitude
    decimal_p = Decimal(p)
    expected = [
        [float(sum(abs(Decimal(diff)) ** decimal_p for diff in x - y) ** (1 / decimal_p)) for y in X] for x in X[:2]
    ]
    np.testing.assert_allclose(minkowski(X, p=p)[:2], expected, rtol=1e-13)


def test_any_dtype_and_layout():
    X = adversarial_data.PortableRandom(0).integers(256, 30, 5)
    for converted in X.astype(np.uint8), np.asfortranarray(X, np.float32), X.astype(">i4"), X.tolist(), pd.DataFrame(X):
        assert_same_bits(minkowski(converted, converted, p=1), np.abs(X[:, None] - X).sum(axis=2).astype(float))


def test_frame_columns_are_matched_by_name():
    assert minkowski(pd.DataFrame({"a": [0], "b": [10]}), pd.DataFrame({"b": [14], "a": [3]})).tolist() == [[5]]


@pytest.mark.parametrize(
    ("X", "Y", "p", "message"),
    [
        ([[0, 1]], None, 0.5, "p must be at least 1"),
        ([[0, 1]], None, np.nan, "p must be"),
        ([[0, 1]], [[0, 1, 2]], 2, "Y is incompatible with X, which has 2 columns"),
        ([[0, 1], [2, np.nan]], [[0, 0]], 2, "in X.*row 1, column 1"),
        ([[0, 1]], [[0, 0], [np.inf, 0]], 2, "in Y.*row 1, column 0"),
        ([[0, 1]], [[0, 0]] * 30 + [[0, np.nan]], np.inf, "in Y.*row 30, column 1"),
        ([[0, 1]] * 30, [[0, 0]] * 30 + [[0, np.nan]], 1, "in Y.*row 30, column 1"),
        ([[0, 1e305]], None, 1, "1e\\+300"),
        (pd.DataFrame({"x": [1], "job": ["a"]}), None, 2, "column 'job' is categorical.*MinkovDM"),
    ],
)
def test_invalid_arguments_raise(X, Y, p, message):
    with pytest.raises(ValueError, match=message):
        minkowski(X, Y, p=p)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_transform_equals_minkowski_to_the_centers(p):
    X = adversarial_data.make_rows("blobs", 500, 6, 2)
    model = KMeans(11, p=p).fit(X)
    assert_same_bits(model.transform(X), minkowski(X, model.cluster_centers_, p=p))
