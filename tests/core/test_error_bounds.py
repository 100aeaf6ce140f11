"""Near ties constructed to reach the error bounds of the filters.

`make mutants` verifies that these tests fail if a bound is too small. Each function in NEAR_TIE_GENERATORS takes a
PortableRandom and returns (X, centers).
"""

import numpy as np
import pytest

from ckmeans import KMeans, kmeans_plusplus
from ckmeans._core import ThreadPool
from ckmeans.datasets.local import LocalDataset
from ckmeans.input import read_table
from ckmeans.spaces.numeric import Space
from ckmeans.utils.exact import round_to_float
from helpers import adversarial_data, oracle
from helpers.overrides import run_with_all_filters

pytestmark = pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")

N_ROWS = 96


def sample_perturbations(rng, *shape):
    """Return values of both signs, with magnitudes from one float64 ulp to 1/8."""
    return np.ldexp(2 * rng.uniform(*shape) - 1, -3 - rng.integers(rng.choice(8, 16, 26, 50), *shape))


def sample_near_midpoints(rng, centers):
    """Return rows near the midpoints of center pairs. A midpoint is a tie for every p."""
    first_indices = 2 * rng.integers(len(centers) // 2, N_ROWS)
    return centers[first_indices] + (0.5 + sample_perturbations(rng, N_ROWS, 1)) * (
        centers[first_indices + 1] - centers[first_indices]
    )


def make_offset_center_pairs(rng):
    """Cancellation in the approximate distance grows with the offset of the centers from the origin."""
    d = rng.choice(1, 2, 3, 5, 9)
    centers = rng.normal(rng.choice(2, 2, 4, 18), d) + np.ldexp(rng.normal(d), rng.choice(-9, 0, 3, 6, 10, 16, 22))
    return sample_near_midpoints(rng, centers), centers


def make_distant_bisector_rows(rng):
    """Rows lie near the bisecting plane of two centers, at up to 2^13 times the scale of the centers."""
    pair = rng.normal(2, 3)
    orthogonal_offsets = rng.normal(N_ROWS, 3)
    axis = pair[1] - pair[0]
    orthogonal_offsets -= axis * (orthogonal_offsets @ axis / (axis @ axis))[:, None]
    return sample_near_midpoints(rng, pair) + np.ldexp(orthogonal_offsets, rng.integers(14, N_ROWS, 1)), pair


def sample_int16_exact_points(rng, count):
    """Return points that are exact in int16: coordinate 0 is 32767, and coordinate 1 is an integer."""
    points = np.zeros((count, rng.choice(2, 5)))
    points[:, 0], points[:, 1] = 32767, rng.integers(60_000, count) - 30_000
    return points


def make_int16_exact_centers(rng):
    """Only the rows have quantization error, and the error vector is directed at a center."""
    centers = sample_int16_exact_points(rng, 2)
    X = sample_near_midpoints(rng, centers)
    X[:, 0] *= 1 + rng.uniform(N_ROWS) * rng.choice(0, 0.02)
    return X, centers


def make_rows_near_origin(rng):
    """Only the relative error terms remain, and the center index overwrites the low bits of each score."""
    d = rng.choice(1, 2, 3, 33)
    k = rng.choice(2, 17, 256)
    directions = rng.normal(k, d)
    centers = (
        directions
        / np.linalg.norm(directions, rng.choice(1, 2, 2), axis=1)[:, None]
        * (1 + sample_perturbations(rng, k, 1))
    )
    return rng.normal(N_ROWS, d) * sample_perturbations(rng, N_ROWS, 1), centers


def make_identical_columns(rng):
    """All columns round in the same direction, so their errors accumulate instead of canceling."""
    centers = rng.normal(2, 1) + rng.choice(0, 4, 30, 500)
    d = rng.choice(4, 7, 19, 90)
    return sample_near_midpoints(rng, centers).repeat(d, axis=1), centers.repeat(d, axis=1)


def make_constant_magnitude_centers(rng):
    """All nonzero coordinates of a center are equal, so quantization changes its norm but not its direction."""
    nonzero_counts = 40 + rng.integers(60, 2, 1)
    centers = (np.arange(100) < nonzero_counts) / np.sqrt(nonzero_counts) * [[1], [-1]]
    return np.ldexp(rng.normal(N_ROWS // 4, 1), -16) * centers[0], centers


def make_constant_rows(rng):
    """All coordinates of a row are equal, so quantization changes its norm but not its direction.

    The rows lie between the origin and an integer center whose norm is at the limit of the int16 encoding.
    """
    d = 40 + rng.integers(60, 1)[0]
    base_coordinate = np.floor(45400 / np.sqrt(d))
    centers = np.outer(
        [0, 1], base_coordinate + (np.arange(d) < (45400**2 - d * base_coordinate**2) / (2 * base_coordinate + 1))
    )
    tie_coordinate = centers[1] @ centers[1] / (2 * centers[1].sum())
    return (tie_coordinate * (1 + np.ldexp(rng.normal(N_ROWS // 4, 1), -16))).repeat(d, axis=1), centers


def make_clamped_points(rng):
    """Distant points are clamped in float32, which changes the order of their distances."""
    d = rng.choice(1, 2, 5)
    centers = np.ldexp(rng.normal(3, d), 43 + rng.integers(12, 3, 1))
    X = rng.normal(N_ROWS, d)
    X[::8] = np.ldexp(X[::8], 43 + rng.integers(12, N_ROWS // 8, 1))
    return X, centers


def make_float32_range_extremes(rng):
    """Relative to the rows of magnitude 1, the other points overflow, are clamped or underflow in float32."""
    X, centers = make_offset_center_pairs(rng)
    exponent = rng.choice(-1, 1) * (20 + rng.integers(140, 1)[0] // rng.choice(1, 4))
    X = np.ldexp(X, exponent)
    X[::2] = rng.normal(N_ROWS // 2, X.shape[1])
    return X, np.ldexp(centers, exponent)


NEAR_TIE_GENERATORS = [
    make_offset_center_pairs,
    make_distant_bisector_rows,
    make_int16_exact_centers,
    make_rows_near_origin,
    make_identical_columns,
    make_constant_magnitude_centers,
    make_constant_rows,
    make_clamped_points,
    make_float32_range_extremes,
]


def symmetrize_rows(X):
    """Add negated and zero rows, so that the column medians, which the filters use as the origin, are 0."""
    return np.stack([X, 0 * X, -X, 0 * X, 0 * X], axis=1).reshape(-1, X.shape[1])


@pytest.mark.parametrize("make_case", NEAR_TIE_GENERATORS)
@pytest.mark.parametrize(("p", "n_cases"), [(2, 100), (1, 25)])
def test_near_ties_match_oracle(make_case, p, n_cases):
    cases = [
        (symmetrize_rows(X), centers)
        for X, centers in map(make_case, map(adversarial_data.PortableRandom, range(n_cases)))
    ]
    expected = [oracle.find_nearest(X, centers, p) for X, centers in cases]

    def check_result():
        for seed, (X, centers) in enumerate(cases):
            assert (KMeans.from_centers(centers, p=p).predict(X) == expected[seed]).all(), seed

    run_with_all_filters(check_result, p)


@pytest.mark.parametrize("make_case", NEAR_TIE_GENERATORS)
def test_near_ties_between_groups_with_the_int8_prefilter(make_case):
    """Each center is repeated 16 times to fill one Yinyang group."""
    cases = [
        (symmetrize_rows(X), centers[:4])
        for X, centers in map(make_case, map(adversarial_data.PortableRandom, range(60)))
    ]
    expected = [16 * oracle.find_nearest(X, centers, 2) for X, centers in cases]

    def check_result():
        for seed, (X, centers) in enumerate(cases):
            assert (KMeans.from_centers(centers.repeat(16, axis=0)).predict(X) == expected[seed]).all(), seed

    run_with_all_filters(check_result, encoding="INT16", panels_per_group=1, int8_prefilter=True)


@pytest.mark.parametrize(
    "make_case",
    [
        make_case
        for make_case in NEAR_TIE_GENERATORS
        if make_case not in (make_constant_magnitude_centers, make_constant_rows)
    ],
)
@pytest.mark.parametrize("p", [1, 2])
def test_near_ties_in_kdtree_nodes(make_case, p):
    """Duplicate rows produce a node whose bounding box is a point, so the tie lies at a corner of the box."""
    cases = []
    for X, centers in map(make_case, map(adversarial_data.PortableRandom, range(30))):
        if X.shape[1] <= 4:
            X = symmetrize_rows(np.concatenate([X, X[:4].repeat(100, axis=0)]))
            cases.append((X, centers, oracle.find_nearest(X, centers, p)))
    assert cases

    def check_result():
        for seed, (X, centers, expected) in enumerate(cases):
            assert (KMeans.from_centers(centers, p=p).predict(X) == expected).all(), seed

    run_with_all_filters(check_result, p, encoding="FLOAT32_DIFF", leaf_size=12)


@pytest.mark.parametrize("d", [2, 3, 4, 517, 33_025, 66_400, 140_001, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_dot_products_do_not_overflow_the_accumulators(d):
    """Use parallel and antiparallel points with coordinates of equal magnitude, all of which may be rounded up."""
    rng = adversarial_data.PortableRandom(d)
    signs = np.where(rng.uniform(d) < 0.98, 1.0, -1.0)
    centers = np.outer([1, 1.001, -1, -1.001], signs)
    X = np.outer([1.00049, 0, -1.00051, 0, 0, 0, -1.00049, 0, 1.00051], signs).astype(np.float32)

    def check_result():
        assert KMeans.from_centers(centers).predict(X).tolist() == [0, 0, 3, 0, 0, 0, 2, 0, 1]

    run_with_all_filters(check_result)


@pytest.mark.parametrize("make_case", NEAR_TIE_GENERATORS)
@pytest.mark.parametrize("seeding_cache", ["NO_CACHE", "INT8_CACHE"])
def test_gain_bounds_contain_the_exact_gain(make_case, seeding_cache):
    """An invalid bound rarely changes the selected seed, so the bounds are checked directly."""
    cases = [make_case(adversarial_data.PortableRandom(seed)) for seed in range(30)]

    def check_result():
        for seed, (X, centers) in enumerate(cases):
            X = symmetrize_rows(X[: 1 + seed % 9])
            weights = np.resize([1.0, 0, 0, 0, 0], len(X))
            with LocalDataset(read_table(X), weights, ThreadPool(1)) as dataset:
                dataset.set_space(Space(X.shape[1]), 2)
                dataset.start_seeding()
                dataset.add_centers(dataset.create_centers(centers[:1]))
                for candidate in centers[1:2], X[:1]:
                    (lower,), (upper,) = dataset.shard.bound_candidate_gains(dataset.create_centers(candidate))
                    gain = round_to_float(dataset.shard.compute_gain(0))
                    distance_reductions = oracle.compute_distances(X[::5], centers[:1]) - oracle.compute_distances(
                        X[::5], candidate
                    )
                    assert lower <= gain <= upper, seed
                    assert gain == pytest.approx(distance_reductions.clip(0).sum(), rel=1e-12, abs=0), seed

    run_with_all_filters(check_result, seeding_cache=seeding_cache)


def make_mirrored_rows(rng):
    """Return (X, weights) in which each candidate seed has a mirror image with almost the same gain."""
    d = rng.choice(1, 2, 5)
    X = rng.normal(rng.choice(2, 5), d) + np.ldexp(rng.normal(d), rng.choice(-9, 3, 10))
    X = np.concatenate([X, -X, np.zeros((1, d))])
    return X * (1 + sample_perturbations(rng, len(X), 1)), np.append(np.ones(len(X) - 1), 1e9)


def make_evenly_spaced_rows(rng):
    """Return (X, None) for collinear rows: the triangle inequality is tight, and rows lie midway between seeds."""
    positions = np.arange(-8.0, 9)[:, None]
    return (positions + sample_perturbations(rng, len(positions), 1)) * rng.normal(rng.choice(1, 2, 5)), None


@pytest.mark.parametrize("make_case", [make_mirrored_rows, make_evenly_spaced_rows])
def test_near_ties_between_seed_candidates(make_case):
    cases = [make_case(adversarial_data.PortableRandom(seed)) for seed in range(60)]
    expected = [
        oracle.select_greedy_seeds(X, 5, oracle.RandomStream(seed), weights) for seed, (X, weights) in enumerate(cases)
    ]

    def check_result():
        for seed, (X, weights) in enumerate(cases):
            actual = kmeans_plusplus(X, 5, sample_weight=weights, random_state=seed)[1]
            assert actual.tolist() == expected[seed], seed

    run_with_all_filters(check_result)


@pytest.mark.parametrize("p", [1, 2])
def test_centers_that_drift_onto_a_tie(p):
    """Two weighted rows move the centers along a line, so the drift update of the other rows' bounds is tight."""
    cases = []
    for rng in map(adversarial_data.PortableRandom, range(40)):
        axis = rng.normal(rng.choice(1, 2, 5))
        endpoints = np.array([[-1.0], [1]]) + rng.choice(0, 0.3, 50)
        X = symmetrize_rows(np.concatenate([endpoints * axis, sample_near_midpoints(rng, endpoints * axis)]))
        weights = np.zeros(len(X))
        weights[[0, 5]] = 1
        initial_centers = (endpoints + np.ldexp(rng.uniform(2, 1), -rng.integers(24, 1))) * axis
        cases.append((X, weights, initial_centers, oracle.find_nearest(X, endpoints * axis, p)))

    def check_result():
        for seed, (X, weights, initial_centers, expected) in enumerate(cases):
            actual = KMeans(2, init=initial_centers, p=p).fit_predict(X, sample_weight=weights)
            assert (actual == expected).all(), seed

    run_with_all_filters(check_result, p)


@pytest.mark.parametrize("seed", range(6))
def test_center_error_from_a_missing_column_is_bounded(seed):
    """The centers are large in a column that the rows lack, so their int16 error dwarfs that of the rows."""
    rng = adversarial_data.PortableRandom(seed)
    centers = rng.normal(34, 30)
    X = sample_near_midpoints(rng, centers)
    X[:, 0] = np.nan
    centers[:, 0] *= rng.choice(300, 3000, 30_000)
    expected = oracle.find_nearest(X, centers)
    for use_prefilter in False, True:
        run_with_all_filters(
            lambda: np.testing.assert_array_equal(
                KMeans.from_centers(centers, allow_missing=True).predict(X), expected
            ),
            encoding="INT16",
            int8_prefilter=use_prefilter,
            panels_per_group=1,
        )
