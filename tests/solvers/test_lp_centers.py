"""For any p, each center minimizes its cluster's loss, so the loss never increases."""

from decimal import Decimal, localcontext
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.mixed_data import make_mixed_frame
from helpers.strategies import SEEDS


def fit_single_center(values, weights=None, *, p):
    return KMeans(1, p=p).fit(np.reshape(values, (-1, 1)), sample_weight=weights).cluster_centers_.item()


@pytest.mark.parametrize(
    ("values", "weights", "p", "expected"),
    [
        ([1, 2, 100], None, 1, 2),
        ([1, 2, 4, 100], None, 1, 3),
        ([1, 2, 100], [1, 1, 3], 1, 100),
        ([1, 2, 100], [1, 1, 2], 1, 51),
        ([1, 50, 100], [1, 0, 1], 1, 50.5),
        ([0, 3], [4, 1], 3, 1),  # 4c² = (3 − c)²
        ([0, 5], [2, 1], 1.5, 1),  # 2√c = √(5 − c)
        ([0, 3], [8, 1], 4, 1),  # 8c³ = (3 − c)³
        ([7, 7, 7], None, 2.5, 7),
        ([0] * 9 + [1], None, 100, 1 / (1 + 9 ** (1 / 99))),  # 9c⁹⁹ = (1 − c)⁹⁹
    ],
)
def test_worked_examples(values, weights, p, expected):
    assert fit_single_center(values, weights, p=p) == pytest.approx(expected, rel=1e-14)


def find_precise_root(values, weights, p):
    """Bisect the derivative of the loss in decimal arithmetic, which has no underflow."""
    with localcontext(prec=30):
        terms = [(Decimal(value), Decimal(weight)) for value, weight in zip(values, weights, strict=True)]
        low, high = Decimal(min(values)), Decimal(max(values))
        for _ in range(50):
            middle = (low + high) / 2
            derivative = sum((w * abs(middle - x) ** Decimal(p - 1)).copy_sign(middle - x) for x, w in terms)
            low, high = (low, middle) if derivative > 0 else (middle, high)
        return float(low)


@given(
    st.lists(st.tuples(st.floats(-1, 1, width=16), st.sampled_from([1, 9, 1e6, 1e-9])), min_size=2, max_size=5),
    st.one_of(st.floats(1.01, 100), st.sampled_from([30, 64.5, 100])),
    st.sampled_from([1, 1e-6]),
)
def test_center_is_the_root_of_the_derivative_for_every_p(rows, p, scale):
    """The constant column keeps the table in the supported range, while the powers of the other one underflow."""
    values, weights = (np.array(rows) * [scale, 1]).T
    X = np.column_stack([values, np.ones(len(values))])
    actual = KMeans(1, p=p, tol=0).fit(X, sample_weight=weights).cluster_centers_[0, 0]
    assert actual == pytest.approx(find_precise_root(values, weights, p), rel=0, abs=1e-12 * scale)


@given(
    st.sampled_from(["blobs", "duplicates", "heavy tails", "mostly zeros"]),
    st.sampled_from([1, 2, 9, 100, 257, 3000]),
    st.sampled_from(["none", *adversarial_data.WEIGHTINGS]),
    st.sampled_from([1, 1.01, 1.5, 2.001, 3, 4, 7.3, 20]),
    SEEDS,
)
def test_center_minimizes_the_loss_in_any_row_order(distribution, n, weighting, p, seed):
    X = adversarial_data.make_rows(distribution, n, 3, seed)
    weights = adversarial_data.make_weights(weighting, n, seed)
    actual = KMeans(1, p=p, init=X[:1]).fit(X, sample_weight=weights).cluster_centers_[0]
    nonzero_rows = slice(None) if weights is None else weights > 0
    expected = oracle.find_lp_center(X[nonzero_rows], None if weights is None else weights[nonzero_rows], p)
    rtol = 1e-12 if p > 1 else 0
    assert (np.abs(actual - expected) <= rtol * np.abs(X).max(axis=0)).all()
    reversed_model = KMeans(1, p=p, init=X[:1]).fit(X[::-1], sample_weight=None if weights is None else weights[::-1])
    assert_same_bits(reversed_model.cluster_centers_[0], actual)


@pytest.mark.parametrize("p", [1, 1.2, 2, 3, 8, 35])
@pytest.mark.parametrize(
    "X",
    [adversarial_data.make_rows("heavy tails", 800, 3, 0), make_mixed_frame(800, separation=1)],
    ids=["numeric", "mixed"],
)
def test_loss_never_increases(X, p):
    losses = [step.inertia for step in KMeans(7, p=p, tol=0, init="random").steps(X)]
    assert len(losses) > 3
    assert all(next_loss <= previous_loss * (1 + 1e-14) for previous_loss, next_loss in pairwise(losses))


@pytest.mark.parametrize("p", [1, 1.5, 3])
def test_results_are_independent_of_thread_count_and_kernel(kernel, p):
    X = adversarial_data.make_rows("blobs", 6000, 5, 0)
    assert_same_fit(KMeans(6, p=p, n_threads=3).fit(X), KMeans(6, p=p, n_threads=1).fit(np.asfortranarray(X)))


def test_infinite_p_raises():
    with pytest.raises(ValueError, match="p=inf cannot be fitted"):
        KMeans(2, p=np.inf).fit(make_mixed_frame())
