"""The scan with integer scores, which applies to int16 rows and centers that share one quantization scale."""

import numpy as np
import pytest

from ckmeans import KMeans
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits, assert_steps_match_oracle
from helpers.overrides import run_with_all_filters

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")

N_COLUMNS = 32
MAX_SHARED_NORM = 37_000


def append_reference_rows(X):
    """Append sparse rows of equal norm. They make 0 the origin, and the integers the grid of the shared scale."""
    reference_rows = MAX_SHARED_NORM * np.eye(N_COLUMNS)[np.arange(1001) % N_COLUMNS]
    return np.concatenate([pad_columns(X), reference_rows])


def pad_columns(points):
    return np.pad(points, [(0, 0), (0, N_COLUMNS - points.shape[1])])


def check_predictions(cases):
    expected = [oracle.find_nearest(X, centers, 2) for X, centers in cases]

    def check_result():
        for (X, centers), labels in zip(cases, expected, strict=True):
            assert_same_bits(KMeans.from_centers(centers).predict(X), labels)

    for panels_per_group in 4, 1000:
        run_with_all_filters(check_result, encoding="INT16", panels_per_group=panels_per_group, int8_prefilter=False)


@pytest.mark.parametrize("distribution", ["uniform", "blobs", "integer grid", "near ties", "heavy tails"])
@pytest.mark.parametrize(("d", "k"), [(5, 17), (10, 131), (50, 70)])
def test_steps_match_oracle(distribution, d, k):
    X = adversarial_data.make_rows(distribution, 400, d)
    initial_centers = adversarial_data.make_initial_centers(X, k)
    oracle_run = oracle.run_lloyd(X, initial_centers, None, max_iter=3, tol=0)

    def check_result():
        assert_steps_match_oracle(KMeans(k, init=initial_centers, max_iter=3, tol=0).steps(X), oracle_run)

    for panels_per_group in 4, 1000:
        run_with_all_filters(check_result, encoding="INT16", panels_per_group=panels_per_group)


def test_only_the_centers_have_quantization_error():
    """The rows lie at the origin, and rounding changes the order of the centers' norms."""
    cases = []
    for rng in map(adversarial_data.PortableRandom, range(12)):
        directions = rng.normal(16, 2)
        radii = 300 + 2 * rng.uniform(16, 1)
        centers = pad_columns(radii * directions / np.linalg.norm(directions, axis=1, keepdims=True))
        cases.append((append_reference_rows(np.zeros((64, 2))), centers))
    check_predictions(cases)


@pytest.mark.parametrize("norm_ratio", [0.999, 1.2])
def test_scores_of_antiparallel_points_do_not_overflow(norm_ratio):
    """Long rows raise the norm that the shared scale covers to its maximum, three times that of the reference rows."""
    direction = np.full(4, norm_ratio * 3 * MAX_SHARED_NORM / 2)
    centers = pad_columns(np.linspace(-1, 0.9, 16)[:, None] * direction)
    check_predictions([(append_reference_rows(np.tile(direction, (64, 1))), centers)])


def test_bounds_cover_the_bits_that_the_index_replaces():
    """All points lie on the grid, a few steps apart, and the centers then drift by less than a step."""
    cases = []
    for rng in map(adversarial_data.PortableRandom, range(6)):
        centers = pad_columns(np.indices((4, 4)).reshape(2, 16).T * rng.choice(3.0, 5.0))
        rows = np.concatenate([centers[:, :2] + 2 * rng.uniform(16, 2) - 1, rng.integers(12, 112, 2)])
        X = append_reference_rows(rows)
        weights = 1.0 * (np.arange(len(X)) < 16)
        cases.append((X, weights, centers, oracle.run_lloyd(X, centers, weights, max_iter=1, tol=0).steps[-1].labels))

    def check_result():
        for X, weights, centers, expected in cases:
            assert_same_bits(KMeans(16, init=centers, max_iter=1).fit_predict(X, sample_weight=weights), expected)

    run_with_all_filters(check_result, encoding="INT16", panels_per_group=1000, int8_prefilter=False)
