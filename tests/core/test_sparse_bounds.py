"""Sparse rows and center movements constructed to reach the error bounds of the scan and of Hamerly's bounds.

`make mutants` verifies that these tests fail if a bound is too small.
"""

from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

from ckmeans import KMeans
from ckmeans._core import ThreadPool
from ckmeans.datasets.local import LocalDataset
from ckmeans.input import read_table
from ckmeans.spaces.numeric import Space
from ckmeans.utils.exact import round_to_float
from helpers import oracle
from helpers.adversarial_data import PortableRandom
from helpers.sparse_data import append_dense_column, make_documents

pytestmark = pytest.mark.usefixtures("kernel")

FLOAT32_ULP = 2.0**-23  # of 1
N_TERMS = 400
N_COPIES = 64  # bounds are kept only if the rows store many more values than the centers


@contextmanager
def open_dataset(X, k):
    with LocalDataset(read_table(scipy.sparse.csr_array(X)), None, ThreadPool(1)) as dataset:
        dataset.set_space(Space(X.shape[1]), k)
        yield dataset


def assert_nearest_in_each_step(X, steps):
    """Assign the rows of the array X to each array of centers in one run, which keeps its bounds."""
    with open_dataset(X, len(steps[0])) as dataset:
        dataset.start_run(dataset.create_centers(steps[0]))
        for step, centers in enumerate(steps):
            dataset.assign(dataset.create_centers(centers))
            distances = oracle.compute_distances(X, centers)
            assigned_distances = distances[np.arange(len(X)), dataset.shard.get_labels()]
            assert (assigned_distances <= distances.min(axis=1) * (1 + 1e-12)).all(), step


def make_biased_centers(squared_norm_excess):
    """Return two centers whose terms with a row of −2⁻¹² all round up, and all round down, in float32.

    The first is farther by 0.03 ulp for each term, less `squared_norm_excess`, but its score is about 1 ulp higher.
    """
    centers = np.zeros((2, 2 + N_TERMS))
    centers[:, :2] = np.diag([1, np.sqrt(1 + squared_norm_excess * N_TERMS * FLOAT32_ULP)])
    centers[:, 2:] = [[0.51 * 2.0**-12], [0.49 * 2.0**-12]]
    return centers


BIASED_ROWS = np.tile([0, 0] + [-(2.0**-12)] * N_TERMS, (N_COPIES, 1))


def test_scan_allows_for_rounding_in_one_direction():
    assert_nearest_in_each_step(BIASED_ROWS, [make_biased_centers(0.1)])


def test_gap_allows_for_rounding_in_one_direction():
    assert_nearest_in_each_step(BIASED_ROWS, [make_biased_centers(-2), make_biased_centers(0.1)])


def test_scan_allows_for_the_rounding_of_distant_rows():
    rng = PortableRandom(0)
    centers = rng.normal(2, 6)
    axis = centers[1] - centers[0]
    offsets = rng.normal(300, 6)
    offsets -= axis * (offsets @ axis / (axis @ axis))[:, None]
    assert_nearest_in_each_step(centers.mean(axis=0) + 1e3 * offsets + 1e-5 * rng.normal(300, 1) * axis, [centers])


@pytest.mark.parametrize("exponent", [-112, -114])
def test_scan_allows_for_underflow(exponent):
    rng = PortableRandom(0)
    centers = np.ldexp(rng.normal(6, 3), exponent)
    centers[0] = 1
    assert_nearest_in_each_step(np.ldexp(rng.normal(300, 3), exponent), [centers])


def test_rows_whose_scores_overflow_are_resolved_exactly():
    rng = PortableRandom(0)
    assert_nearest_in_each_step(np.ldexp(rng.normal(300, 3), rng.integers(60, 300, 1)), [rng.normal(6, 3)])


@pytest.mark.parametrize("shift", [2.0**-14, 2.0**-10, 2.0**-8])
def test_gap_allows_for_cancellation(shift):
    """The center at 0 keeps the index from centering the column."""
    X = 1.3 + np.linspace(-2 * shift, 2 * shift, 2000)[:, None]
    pair = 1.3 + np.array([[-0.02], [0.02]])
    assert_nearest_in_each_step(X, [np.append(pair + step * shift / 2, [[0]], axis=0) for step in (0, 2, -2, 1, -1)])


@pytest.mark.parametrize("k", [2, 7, 40, 70, 150])
@pytest.mark.parametrize("spacing", [1, 4, 16])
def test_bounds_follow_moving_centers(k, spacing):
    """Adjacent centers are `spacing` indices apart, so that they share a lane or a block. The scale changes too."""
    rng = PortableRandom(k)
    X = rng.uniform(20 * k + 500, 1) * k
    positions = np.argsort(np.argsort(np.arange(k) % spacing, kind="stable"))[:, None] + 0.5
    steps = [positions + shift for shift in (0, 0.1, -0.1, 0.2)]
    steps += [positions + 0.3 * rng.normal(k, 1) for _ in range(3)]
    assert_nearest_in_each_step(X, steps)


def test_gaps_are_discarded_when_the_scale_changes():
    X = np.linspace(0, 2, 500)[:, None]
    assert_nearest_in_each_step(X, [np.array([[-0.01], [1.99]]) + shift for shift in (0, 0.2, 0)])


def test_rows_that_tie_keep_no_gap():
    X = np.ones((N_COPIES, 1))
    assert_nearest_in_each_step(X, [np.array([[0.5 + shift], [1.5 + shift]]) for shift in (0, -0.01, 0.01)])


@pytest.mark.parametrize("k", [3, 20, 64, 65, 129, 300])
@pytest.mark.parametrize("origin", [None, 2000])
def test_every_index_layout_gives_the_nearest_center(k, origin):
    X = make_documents(600, 900, mean_length=5)
    X = (X if origin is None else append_dense_column(X, origin, 1)).toarray()
    centers = (X[:k] + X[k : 2 * k]) / 2
    distances = oracle.compute_distances(X[-150:], centers)
    labels = KMeans.from_centers(centers).predict(scipy.sparse.csr_array(X[-150:]))
    np.testing.assert_allclose(distances[np.arange(150), labels], distances.min(axis=1), rtol=1e-12)


def test_distance_is_exact_where_the_norms_cancel():
    centers = np.array([[1e9 + 0.5, 0]])
    distances = KMeans.from_centers(centers).transform(scipy.sparse.csr_array([[1e9, 1.2]]))
    assert distances[0, 0] == pytest.approx(1.3, rel=1e-15)


def test_gain_bounds_contain_the_exact_gain():
    X = make_documents(500, 20).toarray()
    with open_dataset(X, 2) as dataset:
        dataset.start_seeding()
        dataset.add_centers(dataset.create_centers(X[:1]))
        bounds = dataset.shard.bound_candidate_gains(dataset.create_centers(X[1:9]))
        reductions = oracle.compute_distances(X, X[:1]) - oracle.compute_distances(X, X[1:9])
        for index, (lower, upper) in enumerate(bounds.T):
            exact_gain = dataset.shard.compute_gain(index)
            assert lower <= Fraction(exact_gain, 2**1074) <= upper
            assert round_to_float(exact_gain) == pytest.approx(reductions[:, index].clip(0).sum(), rel=1e-12)
