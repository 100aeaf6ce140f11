"""The annular search, with enough centers that it skips blocks of them on both sides of a row."""

from unittest import mock

import numpy as np
import pytest

from ckmeans import KMeans
from ckmeans._core import kernel
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits, assert_steps_match_oracle
from helpers.overrides import run_with_all_filters

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize(("n", "d", "k"), [(700, 2, 101), (500, 9, 64), (150, 210, 35)])
def test_steps_and_predictions_match_oracle(distribution, n, d, k):
    X = adversarial_data.make_rows(distribution, n, d)
    initial_centers = adversarial_data.make_initial_centers(X, k)
    oracle_run = oracle.run_lloyd(X, initial_centers, None, max_iter=4, tol=0)

    def check_result():
        assert_steps_match_oracle(KMeans(k, init=initial_centers, max_iter=4, tol=0).steps(X), oracle_run)
        assert_same_bits(KMeans.from_centers(oracle_run.steps[-1].centers).predict(X), oracle_run.steps[-1].labels)

    run_with_all_filters(check_result, encoding="INT16", annulus=True)


@pytest.mark.parametrize("spacing", [1, 1e-3, 1e-5, 1e-7])
def test_near_ties_on_a_ray_from_the_origin(spacing):
    """The difference of two norms is then the distance itself. Copies of a row fill a tile, which prunes as one."""
    rng = adversarial_data.PortableRandom(0)
    direction = rng.normal(5)
    centers = (1 + spacing * np.arange(96.0))[:, None] * direction
    positions = np.arange(15.5, 95, 16).repeat(8) + np.ldexp(rng.normal(40), -rng.integers(30, 40))
    X = ((1 + spacing * positions)[:, None] * direction).repeat(32, axis=0)
    X = np.concatenate([X, np.zeros((6 * len(X), 5))])  # makes 0 the median of each column
    expected = oracle.find_nearest(X, centers, 2)

    def check_result():
        assert_same_bits(KMeans.from_centers(centers).predict(X), expected)

    run_with_all_filters(check_result, encoding="INT16", annulus=True)


@pytest.mark.skipif(not kernel.HAS_FAST_INT16, reason="the annular search needs int16 rows")
@pytest.mark.parametrize("is_heavy_tailed", [False, True])
def test_only_heavy_tails_select_the_annular_search(is_heavy_tailed):
    rng = adversarial_data.PortableRandom(0)
    X = rng.normal(6000, 20) / (rng.uniform(6000, 1) if is_heavy_tailed else 1)
    with mock.patch.object(kernel, "AnnulusAssigner", wraps=kernel.AnnulusAssigner) as assigner:
        KMeans(200, init=X[:200], max_iter=1).fit(X)
    assert assigner.called == is_heavy_tailed
