"""sweep(), which fits a range of k and recommends one."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import silhouette_samples

from ckmeans import ConvergenceWarning, KMeans, sweep
from ckmeans.datasets.shard import Shard
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.blobs import is_same_partition, make_blobs, make_mixed_blobs

GAUSSIAN_ROWS = np.random.default_rng(0).standard_normal((300, 3)) * [1, 2, 3]


def assert_silhouettes_match_scikit_learn(result, index, points, labels, **metric):
    scores = silhouette_samples(points, labels, **metric)
    assert result.silhouettes[index] == pytest.approx(scores.mean(), abs=1e-7)
    assert result.weakest[index] == pytest.approx(min(scores[labels == c].mean() for c in set(labels)), abs=1e-7)


@pytest.mark.parametrize(
    ("params", "metric"),
    [({}, "euclidean"), ({"p": 1}, "manhattan"), ({"metric": "cosine"}, "cosine"), ({"refine": True}, "euclidean")],
)
def test_each_k_matches_an_independent_fit(params, metric):
    result = sweep(GAUSSIAN_ROWS, [7, 2, 40, 2], random_state=5, **params)
    assert result.ks.tolist() == [2, 7, 40]
    for index, k in enumerate([2, 7, 40]):
        model = KMeans(k, random_state=5, **params).fit(GAUSSIAN_ROWS)
        assert result.losses[index] == model.inertia_
        assert_silhouettes_match_scikit_learn(result, index, GAUSSIAN_ROWS, model.labels_, metric=metric)


@pytest.mark.parametrize("X", [make_blobs(4)[0], make_mixed_blobs(4)[0]], ids=["numeric", "mixed"])
def test_best_is_a_fitted_model_reproducible_from_its_seed(X):
    best = sweep(X, range(2, 7), random_state=None, tol=0).best
    assert best.get_params() == KMeans(best.n_clusters, random_state=None, tol=0).get_params()
    refitted = KMeans(best.n_clusters, random_state=best.seed_, tol=0).fit(X)
    assert_same_fit(best, refitted)
    assert str(best.describe()) == str(refitted.describe())


@settings(max_examples=15)
@given(k=st.integers(2, 12), d=st.integers(1, 6), seed=st.integers(0, 1000))
def test_sweep_finds_the_true_k(k, d, seed):
    X, true_labels = make_blobs(k, 1000, d, seed)
    assert is_same_partition(sweep(X, range(1, 16), sample_size=500).best.labels_, true_labels)


def test_close_clusters_are_separated_despite_a_distant_cluster():
    X = np.repeat([0, 15, 5000], 200)[:, None] + np.random.default_rng(0).standard_normal((600, 1))
    result = sweep(X, range(2, 7))
    assert result.silhouettes.argmax() == 0
    assert result.best.n_clusters == 3


@pytest.mark.parametrize("k", [3, 5])
def test_sweep_finds_the_true_k_of_a_mixed_table(k):
    table, true_labels = make_mixed_blobs(k)
    best = sweep(table, range(2, 8)).best
    assert best.n_clusters == k
    assert pd.crosstab(best.labels_, true_labels).max().sum() > 0.95 * len(true_labels)


def test_mixed_table_is_scored_in_one_space_for_all_k():
    table, _ = make_mixed_blobs(4, 300)
    points = pd.get_dummies(table).to_numpy(float)
    result = sweep(table, range(2, 6), scale=False)
    for index, k in enumerate(range(2, 6)):
        labels = KMeans(k, scale=False).fit_predict(table)
        means = np.array([points[labels == c].mean(axis=0) for c in range(k)])
        assert result.losses[index] == pytest.approx(((points - means[labels]) ** 2).sum())
        assert_silhouettes_match_scikit_learn(result, index, points, labels)


def test_sampled_silhouette_approximates_the_exact_one_for_sorted_rows():
    X = np.sort(np.random.default_rng(0).exponential(size=(3000, 1)), axis=0)
    sampled, exact = (sweep(X, [2, 5], sample_size=size).silhouettes for size in (400, 3000))
    assert sampled == pytest.approx(exact, abs=0.015)
    assert (sampled != exact).all()


@pytest.mark.parametrize("sample_size", [100, 2000])
def test_integer_weights_equal_repeated_rows(sample_size):
    weights = np.arange(len(GAUSSIAN_ROWS)) % 4
    weighted = sweep(GAUSSIAN_ROWS, [2, 5], sample_weight=weights, sample_size=sample_size)
    repeated = sweep(GAUSSIAN_ROWS.repeat(weights, axis=0), [2, 5], sample_size=sample_size)
    assert_same_bits([weighted.losses, weighted.silhouettes], [repeated.losses, repeated.silhouettes])


@pytest.mark.parametrize("X", [GAUSSIAN_ROWS, make_mixed_blobs(3)[0]], ids=["numeric", "mixed"])
def test_dask_input_matches_in_memory_input(X):
    import dask.array
    import dask.dataframe

    collection = (
        dask.array.from_array(X, (110, 3)) if X is GAUSSIAN_ROWS else dask.dataframe.from_pandas(X, npartitions=2)
    )
    actual, expected = (sweep(rows, [2, 3], sample_size=100, n_init=1) for rows in (collection, X))
    assert_same_bits([actual.losses, actual.silhouettes], [expected.losses, expected.silhouettes])
    assert_same_bits(actual.valleys, expected.valleys)
    assert_same_bits(np.asarray(actual.best.labels_), expected.best.labels_)


def test_numeric_data_is_packed_once(monkeypatch):
    calls = []
    original_method = Shard.set_space

    def record_call(shard, *arguments):
        calls.append(shard.table.n_rows)
        return original_method(shard, *arguments)

    monkeypatch.setattr(Shard, "set_space", record_call)
    sweep(GAUSSIAN_ROWS, range(2, 8), sample_size=100)
    assert calls.count(len(GAUSSIAN_ROWS)) == 1


def test_str_formats_a_table():
    assert str(sweep(np.repeat([[0], [10]], 6, axis=0), [1, 2])).splitlines() == [
        "   k         loss  silhouette  weakest  valley",
        "   1          300           -        -       -",
        "   2            0       1.000    1.000     2.7  <- best",  # 6 / √(6 × 2/3 + 1)
        "has_structure: True",
    ]


NOISE = {
    "gaussian": lambda rng: rng.normal(size=(600, 4)),
    "wide": lambda rng: rng.normal(size=(100, 200)),
    "correlated": lambda rng: rng.normal(size=(600, 4)) @ rng.normal(size=(4, 4)),
    "uniform": lambda rng: rng.random((600, 2)),
    "skewed": lambda rng: rng.lognormal(size=(600, 3)),
    "ratings": lambda rng: rng.integers(1, 6, (600, 4)),
    "binary": lambda rng: rng.integers(0, 2, (600, 8)),
    "levels": lambda rng: pd.DataFrame(rng.choice(list("abc"), (600, 3))),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_has_no_structure(kind):
    result = sweep(NOISE[kind](np.random.default_rng(0)), range(1, 8))
    assert result.has_structure is False
    assert result.best.n_clusters == 1
    assert "has_structure: False" in str(result)


@pytest.mark.parametrize("params", [{"p": 1}, {"metric": "cosine"}, {"sample_weight": np.linspace(0.5, 1.5, 60)}])
def test_structure_is_detected_with_any_distance_and_weights(params):
    noise = np.random.default_rng(0).normal(size=(60, 20))
    assert not sweep(noise, range(2, 6), **params).has_structure
    result = sweep(noise + 12 * np.eye(3, 20).repeat(20, axis=0), range(1, 6), **params)
    assert result.has_structure is True
    assert result.best.n_clusters == 3


def test_clusters_of_integers_have_structure():
    assert sweep(np.repeat([[0], [1], [2], [10], [11], [12]], 10, axis=0), [1, 2]).best.n_clusters == 2


def test_outliers_do_not_hide_the_structure():
    X, true_labels = make_blobs(3, 600, 2)
    result = sweep(np.vstack([X, [[1e5, 0], [0, 1e5]]]), range(1, 9))
    assert result.has_structure
    assert is_same_partition(result.best.labels_[:600], true_labels)


def test_unequal_overlapping_clusters_are_counted():
    centers = np.repeat([[0, 0], [5, 0], [30, 0], [30, 5]], [900, 300, 200, 500], axis=0)
    result = sweep(centers + np.random.default_rng(0).normal(size=centers.shape), range(2, 9))
    assert result.silhouettes.argmax() == 0
    assert result.best.n_clusters == 4


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), k=st.integers(2, 5))
def test_valleys_match_explicit_projections(seed, k):
    X = np.random.default_rng(seed).normal(size=(150, 3))
    result = sweep(X, [k])
    clusters = [X[result.best.labels_ == label] for label in range(k)]
    depths = []
    for first, second in combinations(clusters, 2):
        means = first.mean(axis=0), second.mean(axis=0)
        differences = []
        for side, rows in enumerate([first, second]):
            for index, row in enumerate(rows):
                own_distance = ((row - np.delete(rows, index, axis=0).mean(axis=0)) ** 2).sum()
                differences.append((own_distance - ((row - means[1 - side]) ** 2).sum()) * (1 - 2 * side))
        positions = np.array(differences) / (2 * ((means[0] - means[1]) ** 2).sum()) + 0.5
        counts = [np.maximum(1 - 4 * abs(positions - position), 0).sum() for position in (0, 1, 0.35, 0.5, 0.65)]
        peak, valley = min(counts[:2]), min(counts[2:])
        depths.append((peak - valley) / np.sqrt((peak + valley) * 2 / 3 + 1))
    assert result.valleys[0] == pytest.approx(min(depths))


def test_k_above_the_distinct_row_count_is_not_recommended():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        assert sweep(GAUSSIAN_ROWS[:3].repeat(10, axis=0), range(2, 6)).best.n_clusters == 3


@pytest.mark.parametrize(
    ("ks", "params", "error", "message"),
    [
        (5, {}, TypeError, r"as range\(2, 11\)"),
        ([], {}, ValueError, "ks is empty"),
        ([0, 2], {}, ValueError, "at least 1"),
        ([2.5], {}, TypeError, "positive integer"),
        ([2, 301], {}, ValueError, "fewer rows than clusters"),
        ([2], {"n_clusters": 2}, TypeError, "Do not pass n_clusters"),
        ([2], {"init": GAUSSIAN_ROWS[:2]}, ValueError, "Initial centers fix k"),
        ([2], {"sample_size": 1}, ValueError, "sample_size"),
        ([2, 50], {"sample_size": 100}, ValueError, "sample_size"),
        ([2], {"sample_size": 10**6}, ValueError, "at most 100,000"),
    ],
)
def test_invalid_arguments_raise(ks, params, error, message):
    with pytest.raises(error, match=message):
        sweep(GAUSSIAN_ROWS, ks, **params)


def test_default_sample_size_grows_with_k():
    X, _ = make_blobs(210, 2100)
    result = sweep(X, [210])
    assert_silhouettes_match_scikit_learn(result, 0, X, result.best.labels_)
