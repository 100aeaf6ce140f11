"""With categorical columns, `inertia_` and `score` are measured in a space that does not depend on k."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckmeans import KMeans, sweep
from helpers.mixed_data import compute_scatter_terms, make_mixed_frame

TABLE = make_mixed_frame()


@given(st.integers(1, 9), st.sampled_from([1, 2, 3]), st.booleans(), st.integers(0, 99))
@settings(max_examples=20)
def test_inertia_and_score_match_the_one_hot_scatter(k, p, is_weighted, seed):
    table = make_mixed_frame(200, seed)
    weights = np.resize([1.0, 4, 2], 200) if is_weighted else np.ones(200)
    model = KMeans(k, p=p, n_init=1).fit(table, sample_weight=weights)
    assert model.inertia_ == pytest.approx(compute_scatter_terms(table, model.labels_, weights) @ weights, rel=1e-11)
    assert model.score(table, sample_weight=weights) == -model.inertia_
    new_rows = make_mixed_frame(40, seed + 1)
    new_rows.loc[:9, "job"] = "unseen"
    expected = compute_scatter_terms(table, model.labels_, weights, new_rows, model.predict(new_rows)).sum()
    assert model.score(new_rows) == pytest.approx(-expected, rel=1e-11)


def test_inertia_falls_with_k_and_equals_the_loss_of_sweep():
    inertias = [KMeans(k).fit(TABLE).inertia_ for k in range(1, 9)]
    assert inertias == sorted(inertias, reverse=True)
    assert sweep(TABLE, range(1, 9)).losses.tolist() == inertias


def test_pooling_for_the_score_does_not_depend_on_k():
    table = make_mixed_frame(4000)
    table["street"] = [f"s{rank // 20}" for rank in table["age"].argsort().argsort()]
    for k in 2, 200:  # with k = 200 the fit pools most streets
        model = KMeans(k, n_init=1).fit(table)
        assert model.inertia_ == pytest.approx(compute_scatter_terms(table, model.labels_).sum(), rel=1e-11)
        assert model.score(table) == -model.inertia_


def test_score_follows_edited_centers():
    model = KMeans(3).fit(TABLE)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert model.score(TABLE) == -model.inertia_
    model.cluster_centers_[:, 0] += 100
    assert model.score(TABLE) < -10 * model.inertia_
