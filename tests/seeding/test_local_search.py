"""init="auto": the local search, and the Lloyd iterations that follow it."""

import itertools
import tracemalloc
from math import inf
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from ckmeans.datasets.shard import Shard
from ckmeans.seeding import local_search
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.blobs import is_same_partition, make_blobs, make_mixed_blobs
from helpers.overrides import KERNELS, use_kernel
from helpers.strategies import problems

# Each (n, d, k) takes another path: all rows or a sample; float32 or int16; all centers, neighbors or shortlists.
SHAPES = [(900, 3, 7), (20_000, 2, 9), (16_000, 5, 40), (9000, 20, 12), (3000, 20, 50), (2000, 150, 40)]


@pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")
@given(problems())
def test_result_is_an_exact_state_of_lloyd(problem):
    X, weights = problem.X, problem.weights
    model = KMeans(problem.k, random_state=problem.seed).fit(X, sample_weight=weights)
    assert_same_bits(model.labels_, oracle.find_nearest(X, model.cluster_centers_))
    assert model.inertia_ == float(oracle.compute_loss(X, model.cluster_centers_, model.labels_, weights))


@pytest.mark.parametrize("tol", [0, 1e-4])
def test_steps_after_the_search_match_the_oracle(tol):
    X = adversarial_data.make_rows("uniform", 6000, 3)
    steps = list(KMeans(7, tol=tol).steps(X))
    expected_steps = oracle.run_lloyd(X, steps[0].centers, tol=tol).steps
    assert len(steps) > 1
    for actual, expected in zip(steps, expected_steps, strict=True):
        assert_same_bits(actual.centers, expected.centers)
        assert actual.inertia == expected.inertia


@pytest.mark.parametrize("distribution", ["uniform", "blobs", "heavy tails", "two far groups", "one 1e36 value"])
def test_auto_tolerance_stops_when_an_update_gains_little(distribution):
    X = adversarial_data.make_rows(distribution, 8000, 4)
    model = KMeans(10).fit(X)
    next_step = oracle.run_lloyd(X, model.cluster_centers_, max_iter=1, tol=0).steps[-1]
    assert model.converged_
    assert next_step.inertia > (1 - 1e-3) * model.inertia_


def test_auto_tolerance_is_1e_4_with_another_init():
    X = adversarial_data.make_rows("uniform", 3000, 3)
    assert_same_fit(KMeans(9, init="k-means++").fit(X), KMeans(9, init="k-means++", tol=1e-4).fit(X))


def find_optimal_loss(X, k):
    """Enumerate every labeling."""
    membership = np.eye(k)[list(itertools.product(range(k), repeat=len(X)))]
    sums, sizes = np.einsum("lnk,nd->lkd", membership, X), membership.sum(axis=1)
    return np.square(X).sum() - (np.square(sums).sum(axis=2) / np.maximum(sizes, 1)).sum(axis=1).max()


def test_loss_is_near_the_brute_force_optimum():
    tables = [adversarial_data.PortableRandom(seed).normal(9, 2) for seed in range(40)]
    ratios = np.array([KMeans(3).fit(X).inertia_ / find_optimal_loss(X, 3) for X in tables])
    assert ratios.min() > 1 - 1e-12
    assert ratios.mean() < 1.02


@given(st.integers(2, 60), st.sampled_from([2, 3, 12]), st.integers(0, 2**32))
def test_separated_blobs_are_recovered(k, d, seed):
    X, true_labels = make_blobs(k, 20 * k, d, seed)
    assert is_same_partition(KMeans(k, random_state=seed).fit_predict(X), true_labels)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("d", [3, 24])
def test_rare_far_clusters_survive_sampling_in_sorted_rows(d, seed):
    """The sample holds about one row in twenty, and each of five clusters has two rows."""
    rng = np.random.default_rng(seed)
    true_labels = np.repeat(range(8), [20_000] * 3 + [2] * 5)
    centers = rng.standard_normal((8, d)) * np.repeat([30, 3000], [3, 5])[:, None]
    X = centers[true_labels] + rng.standard_normal((len(true_labels), d))
    assert is_same_partition(KMeans(8, random_state=seed).fit_predict(X), true_labels)


@pytest.mark.parametrize("distribution", adversarial_data.DISTRIBUTIONS)
@pytest.mark.parametrize("d", [3, 20])
def test_loss_is_not_above_that_of_kmeans_plusplus(distribution, d):
    X = adversarial_data.make_rows(distribution, 2500, d)
    actual, expected = (
        np.mean([KMeans(20, init=init, random_state=seed).fit(X).inertia_ for seed in range(3)])
        for init in ("auto", "k-means++")
    )
    assert actual <= 1.02 * expected


def make_low_rank_rows(n, d, rank, noise=0.01):
    """The sums have a fixed order, which a matrix product lacks."""
    rng = adversarial_data.PortableRandom(rank)
    return sum(rng.normal(n, 1) * rng.normal(d) for _ in range(rank)) + noise * rng.normal(n, d)


@pytest.mark.parametrize(("rank", "noise", "n_axes"), [(3, 0, 16), (9, 0.01, 16), (20, 0.01, 32), (9, 3, 100)])
def test_search_in_a_subspace_is_as_good_as_in_all_columns(rank, noise, n_axes, monkeypatch):
    X = make_low_rank_rows(6000, 100, rank, noise) + 50
    with mock.patch.object(local_search, "SearchSchedule", wraps=local_search.SearchSchedule) as schedule:
        model = KMeans(90).fit(X)
    assert schedule.call_args.args[0].n_coordinates == n_axes
    monkeypatch.setattr(local_search, "MIN_PROJECTED_COLUMNS", inf)
    assert model.inertia_ < 1.01 * KMeans(90).fit(X).inertia_


@pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")
def test_rare_cluster_outside_the_subspace_is_found():
    X = make_low_rank_rows(6000, 64, 5)
    X[1:4] += 300 * adversarial_data.PortableRandom(0).normal(64) * np.array([[1], [-1], [0]])
    labels = KMeans(90, max_iter=1).fit_predict(X)
    assert np.bincount(labels)[labels[1:3]].tolist() == [1, 1]


def test_search_in_a_subspace_is_independent_of_threads_kernel_and_sample_cache(monkeypatch):
    X = make_low_rank_rows(6000, 50, 6)
    expected = KMeans(90, n_threads=1).fit(X)
    monkeypatch.setattr(Shard, "compute_spare_bytes", lambda _: -inf)
    with use_kernel(KERNELS[0]):
        assert_same_fit(KMeans(90, n_threads=3).fit(np.asfortranarray(X)), expected)


@pytest.mark.parametrize("offset", [0, 30])
def test_blobs_in_many_dimensions_are_recovered_through_shortlists(offset):
    """With two groups of blobs far apart, int8 is too coarse to select the shortlists."""
    rng = adversarial_data.PortableRandom(0)
    true_labels = np.arange(6000) % 300
    X = (rng.normal(300, 80) + offset * (np.arange(300)[:, None] % 2))[true_labels] + 0.5 * rng.normal(6000, 80)
    assert is_same_partition(KMeans(300).fit_predict(X), true_labels)


def test_thousands_of_clusters_leave_no_redundant_center():
    """Each of them adds under 0.1% to the loss."""
    rng = adversarial_data.PortableRandom(0)
    true_labels = np.arange(24_000) % 2000
    X = rng.normal(2000, 64)[true_labels] + 0.8 * rng.normal(24_000, 64)
    assert is_same_partition(KMeans(2000).fit_predict(X), true_labels)


def test_cosine_and_mixed_tables_use_the_search():
    X = adversarial_data.make_rows("blobs", 3000, 4)
    for table, parameters in (X, {"metric": "cosine"}), (make_mixed_blobs(4, 3000)[0], {"n_init": 1}):
        losses = [[*KMeans(50, init=init, **parameters).steps(table)][-1].inertia for init in ("auto", "k-means++")]
        assert losses[0] < 0.99 * losses[1]


@pytest.mark.parametrize("p", [1, 3])
def test_other_exponents_start_from_kmeans_plusplus(p):
    X = adversarial_data.make_rows("blobs", 300, 3)
    assert_same_fit(KMeans(5, p=p).fit(X), KMeans(5, p=p, init="k-means++").fit(X))


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_result_is_independent_of_threads_kernel_and_sample_cache(n, d, k, refine, monkeypatch):
    if refine:
        n //= 5
    X, weights = adversarial_data.make_rows("uniform", n, d), adversarial_data.make_weights("fractions", n)
    expected = KMeans(k, refine=refine, n_threads=1).fit(X, sample_weight=weights)
    for n_threads, kernel_name, spare_bytes in zip((2, 3, 5), KERNELS * 3, (-inf, inf, 0), strict=False):
        monkeypatch.setattr(Shard, "compute_spare_bytes", lambda _, n_bytes=spare_bytes: n_bytes)
        with use_kernel(kernel_name):
            model = KMeans(k, refine=refine, n_threads=n_threads).fit(np.asfortranarray(X), sample_weight=weights)
        assert_same_fit(model, expected)


@pytest.mark.parametrize("distribution", ["blobs", "heavy tails", "duplicates"])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_integer_weights_equal_repeated_rows(n, d, k, distribution):
    X, weights = adversarial_data.make_rows(distribution, n, d), adversarial_data.make_weights("counts", n)
    weighted, repeated = KMeans(k).fit(X, sample_weight=weights), KMeans(k).fit(X.repeat(weights, axis=0))
    assert_same_bits(weighted.cluster_centers_, repeated.cluster_centers_)


@pytest.mark.parametrize("distribution", ["blobs", "heavy tails"])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_rows_of_weight_0_have_no_effect(n, d, k, distribution):
    X, weights = adversarial_data.make_rows(distribution, n, d), adversarial_data.make_weights("fractions", n)
    weights[::3] = 0
    X[0] = 1e90
    has_weight = weights > 0
    expected = KMeans(k).fit(X[has_weight], sample_weight=weights[has_weight])
    assert_same_fit(KMeans(k).fit(X, sample_weight=weights), expected, has_weight)


@pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")
@pytest.mark.parametrize(("n", "d", "k", "dtype"), [(390_000, 2, 1100, "f4"), (120_000, 100, 400, "u1")])
def test_memory_with_the_largest_samples_is_within_the_documented_bound(n, d, k, dtype):
    X = (256 * adversarial_data.make_rows("uniform", n, d)).astype(dtype)
    tracemalloc.start()
    try:
        KMeans(k, max_iter=1).fit(X)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 16 * n < peak_bytes <= X.nbytes + 64 * n + 32 * 2**20


def test_packed_rows_are_evicted_only_while_the_sample_needs_their_memory(monkeypatch):
    X = adversarial_data.make_rows("bytes", 3000, 40)
    expected = KMeans(20).fit(X)
    monkeypatch.setattr(Shard, "compute_spare_bytes", lambda _: 400_000)
    with mock.patch.object(Shard, "repack_rows", autospec=True, side_effect=Shard.repack_rows) as repack_rows:
        assert_same_fit(KMeans(20).fit(X), expected)
    assert [call.kwargs for call in repack_rows.call_args_list] == [{"use_cache": False}, {}]


def test_search_on_all_rows_leaves_no_hartigan_move():
    X = adversarial_data.make_rows("blobs", 400, 12)
    model = KMeans(9).fit(X)
    sizes = np.bincount(model.labels_)
    distances = oracle.compute_distances(X, model.cluster_centers_)
    is_own = model.labels_[:, None] == np.arange(9)
    leave_gains = (distances * sizes / (sizes - 1))[is_own]
    join_costs = np.where(is_own, inf, distances * sizes / (sizes + 1)).min(axis=1)
    assert (leave_gains <= 1.001 * join_costs).all()
