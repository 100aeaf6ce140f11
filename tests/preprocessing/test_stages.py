"""The two-stage fit of mixed tables, compared with the oracle on matrices built as docs/tables.md specifies."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans
from helpers import oracle
from helpers.assertions import assert_same_bits
from helpers.mixed_data import make_mixed_frame

NUMERIC_COLUMNS = ["age", "pay"]
CATEGORICAL_COLUMNS = ["job", "town", "owner"]


class ReferenceFit:
    """A reference two-stage fit.

    It starts from the rows `seed_indices` if given, and otherwise from greedy k-means++.
    """

    def __init__(self, table, k, *, p=2, scale=True, weights=None, n_init=1, seed=0, seed_indices=None):
        self.k = k
        self.n_init = n_init
        self.seed_indices = seed_indices
        self.stream = oracle.RandomStream(seed)
        if weights is None:
            weights = np.ones(len(table))
        self.weights = weights
        self.column_scales = 1
        if scale:
            residuals = table[NUMERIC_COLUMNS].to_numpy() - np.average(table[NUMERIC_COLUMNS], 0, weights)
            std = np.average(residuals**2, 0, weights) ** 0.5
            self.column_scales = std / (np.pi / 2 * np.average(np.abs(residuals / std), 0, weights) ** 2)

        # Stage 1: cluster the scaled numeric columns and the one-hot levels.
        one_hot = [pd.get_dummies(table[name], dtype=float) for name in CATEGORICAL_COLUMNS]
        labels = self.run_best_of_n(np.hstack([table[NUMERIC_COLUMNS] / self.column_scales, *one_hot]), 2).labels

        # Stage 2: replace each level by its smoothed distribution over the stage 1 clusters.
        weighted_membership = np.eye(k)[labels] * weights[:, None]
        self.cluster_proportions = weighted_membership.sum(axis=0) / weights.sum()
        pseudo_count = 5 if scale else 0
        counts = [column.T @ weighted_membership for column in one_hot]
        self.profiles = [
            (level_table + pseudo_count * self.cluster_proportions).div(level_table.sum(axis=1) + pseudo_count, axis=0)
            for level_table in counts
        ]
        self.profile_weight = 1
        if scale:
            variance = np.cov(np.hstack(one_hot).T, aweights=weights, ddof=0).trace()
            residuals = self.embed(table)[:, 2:] - np.tile(self.cluster_proportions, 3)
            self.profile_weight = min(3, (variance / np.average(residuals**2, 0, weights).sum()) ** 0.5)
        self.final_step = self.run_best_of_n(self.embed(table), p)

    def embed(self, table):
        profile_blocks = (
            level_table.reindex(table[name]).fillna(dict(enumerate(self.cluster_proportions)))
            for level_table, name in zip(self.profiles, CATEGORICAL_COLUMNS, strict=True)
        )
        return np.hstack(
            [
                table[NUMERIC_COLUMNS] / self.column_scales,
                *(self.profile_weight * level_table for level_table in profile_blocks),
            ]
        )

    def run_best_of_n(self, X, p):
        def run_once():
            seeds = self.seed_indices or oracle.select_greedy_seeds(X, self.k, self.stream, self.weights, p)
            return oracle.run_lloyd(X, X[seeds], self.weights, tol=0, p=p).steps[-1]

        return min((run_once() for _ in range(self.n_init)), key=lambda step: step.inertia)


def assert_matches_reference(model, reference, table, p=2):
    assert_same_bits(model.labels_, reference.final_step.labels)
    run_loss = model.transform(table).min(axis=1) ** p @ reference.weights
    assert run_loss == pytest.approx(reference.final_step.inertia, rel=1e-11)
    np.testing.assert_allclose(
        model.cluster_centers_[:, [0, 2]].astype(float), reference.final_step.centers[:, :2] * reference.column_scales
    )
    new_rows = table.assign(job=table["job"].where(table.index % 2 == 0, "a level that the fit has not seen"))
    expected = oracle.compute_distances(reference.embed(new_rows), reference.final_step.centers, p)
    np.testing.assert_allclose(model.transform(new_rows) ** p, expected, rtol=1e-9)
    assert_same_bits(model.predict(new_rows), expected.argmin(axis=1))


@settings(max_examples=25)
@given(st.sampled_from([2, 3, 5, 9]), st.sampled_from([1, 2, 3]), st.booleans(), st.booleans(), st.integers(0, 99))
def test_fit_from_given_centers_matches_reference(k, p, scale, weighted, seed):
    table = make_mixed_frame(150, seed)
    weights = np.resize([1.0, 4, 2], 150) if weighted else None
    table["pay"] /= 5e3  # otherwise this column would dominate when scale=False
    model = KMeans(k, init=table[:k], p=p, scale=scale, tol=0).fit(table, sample_weight=weights)
    assert_matches_reference(
        model, ReferenceFit(table, k, p=p, scale=scale, weights=weights, seed_indices=list(range(k))), table, p
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_each_stage_defaults_to_ten_restarts(seed):
    table = make_mixed_frame(150, seed)
    assert_matches_reference(
        KMeans(6, init="k-means++", tol=0, random_state=seed).fit(table),
        ReferenceFit(table, 6, n_init=10, seed=seed),
        table,
    )


def test_weight_of_uninformative_profiles_is_capped():
    table = make_mixed_frame(40).assign(job=list("ab") * 20, town=list("aabb") * 10, owner=[True] * 20 + [False] * 20)
    reference = ReferenceFit(table, 2, seed_indices=[0, 1])
    assert reference.profile_weight == 3
    assert_matches_reference(KMeans(2, init=table[:2], tol=0).fit(table), reference, table)


@pytest.mark.parametrize(
    "columns", [NUMERIC_COLUMNS + CATEGORICAL_COLUMNS, CATEGORICAL_COLUMNS], ids=["mixed", "categorical only"]
)
def test_last_step_equals_the_fit(columns):
    table = make_mixed_frame()[columns]
    model = KMeans(5, n_init=1).fit(table)
    *_, last = model.steps(table)
    assert_same_bits(last.centers, model.cluster_centers_)
    assert_same_bits(last.labels, model.predict(table))
    assert last.inertia == pytest.approx((model.transform(table).min(axis=1) ** 2).sum())
    assert model.inertia_ == -model.score(table)


def test_first_step_has_the_given_centers():
    table = make_mixed_frame()
    (first,) = islice(KMeans(3, init=table[:3]).steps(table), 1)
    assert (first.centers.tolist(), first.moved) == (table[:3].to_numpy().tolist(), 300)


def test_results_are_independent_of_numeric_units():
    table = make_mixed_frame()
    rescaled = table.assign(age=table["age"] * 365 + 1.7e9, pay=table["pay"] / 1e30)
    np.testing.assert_allclose(KMeans(4).fit_transform(rescaled), KMeans(4).fit_transform(table), rtol=1e-8)


def test_numeric_data_is_standardized_only_with_scale_true():
    X = make_mixed_frame()[NUMERIC_COLUMNS].to_numpy()
    actual = KMeans(4, scale=True).fit(X)
    expected = KMeans(4).fit((X - X.mean(axis=0)) / X.std(axis=0))
    assert_same_bits(actual.labels_, expected.labels_)
    np.testing.assert_allclose(actual.cluster_centers_, expected.cluster_centers_ * X.std(axis=0) + X.mean(axis=0))
    assert KMeans(4, init="k-means++").fit(X).inertia_ == oracle.fit_kmeans(X, 4).steps[-1].inertia
