"""A refit with warm_start=True keeps the cluster numbers, scales and profiles, and adds new levels."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import ckmeans
from ckmeans import KMeans
from helpers.mixed_data import LIBRARIES, make_mixed_columns, make_mixed_frame


def make_next_month(n=600):
    """Return new rows and their groups. Half of group 2 has a new job."""
    columns, groups = make_mixed_columns(n, seed=1)
    frame = pd.DataFrame(columns)
    frame.loc[(groups == 2) & (frame.index % 2 == 0), "job"] = "coder"
    return frame, groups


@settings(max_examples=25)
@pytest.mark.filterwarnings("ignore:Some levels")
@given(
    seed=st.integers(0, 1000),
    k=st.integers(1, 9),
    p=st.sampled_from([1, 2]),
    scale=st.sampled_from(["auto", False]),
    is_weighted=st.booleans(),
)
def test_a_refit_on_identical_rows_changes_nothing(seed, k, p, scale, is_weighted):
    X = make_mixed_frame(120, seed)
    X.loc[:3, "town"] = ["Oz", "AYR", None, "Ur"]
    X["size"] = pd.Categorical.from_codes(X.index % 3, ["S", "M", "L"], ordered=True)
    X["id"] = X.index
    weights = X.index.to_numpy() % 3 if is_weighted else None
    model = KMeans(k, tol=0, p=p, scale=scale, warm_start=True).fit(X, sample_weight=weights)
    labels, distances, inertia, ignored = model.labels_, model.transform(X), model.inertia_, model.ignored_features_
    model.fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.transform(X), distances)
    assert model.inertia_ == pytest.approx(inertia, rel=1e-12)
    assert model.ignored_features_ == ignored


@pytest.mark.parametrize("params", [{}, {"p": 1}, {"metric": "cosine"}])
def test_a_numeric_refit_is_a_run_from_the_fitted_centers(params):
    X = np.random.default_rng(0).normal(size=(600, 3))
    model = KMeans(5, warm_start=True, refine=True, **params).fit(X[:300])
    expected = KMeans(5, init=model.cluster_centers_.copy(), **params).fit(X[300:])
    assert_array_equal(model.fit(X[300:]).labels_, expected.labels_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-12)


def test_a_refit_keeps_the_scales_of_the_first_fit():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(200, 2)) * [1, 100], rng.normal(size=(200, 2)) * [50, 1]
    model = KMeans(3, scale=True, warm_start=True).fit(first).fit(second)
    expected = np.linalg.norm((second[:, None] - model.cluster_centers_) / first.std(axis=0), axis=2)
    np.testing.assert_allclose(model.transform(second), expected, rtol=1e-9)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_refit_keeps_the_cluster_numbers_and_adds_new_levels(library):
    model = KMeans(3, warm_start=True).fit(make_mixed_frame(600))
    X, groups = make_next_month()
    previous_labels = model.predict(X)
    model.fit(LIBRARIES[library](X[X.columns[::-1]].to_dict("list")))
    assert (model.labels_ == previous_labels).mean() > 0.9
    assert_array_equal(model.predict(X), model.labels_)
    assert list(model.feature_names_in_) == list(X.columns)
    cluster = np.bincount(model.labels_[groups == 2]).argmax()
    assert model.cluster_centers_[cluster, 1] == "coder"
    distances = model.transform(X.iloc[[0, 0]].assign(job=["coder", "unseen"]))
    assert distances[0, cluster] < distances[1, cluster]
    assert model.score(X) == -model.inertia_


def test_an_excluded_text_column_stays_excluded():
    X = make_mixed_frame()
    X.insert(0, "name", [f"person {index}" for index in X.index])
    model = KMeans(3, tol=0, warm_start=True).fit(X)
    expected = model.describe()
    pd.testing.assert_frame_equal(model.fit(X.drop(columns="name")).describe(), expected)


def test_a_level_that_the_new_rows_lack_is_kept():
    X = make_mixed_frame(600)
    model = KMeans(3, warm_start=True).fit(X).fit(X[X.job != "baker"])
    distances = model.transform(X.iloc[[0, 0]].assign(job=["baker", "unseen"]))
    assert (distances[0] != distances[1]).all()


def test_a_refit_stores_no_level_that_occurs_once():
    X, _ = make_next_month()
    X.loc[:1, "job"] = ["secret agent", "CODER"]
    model = KMeans(3, warm_start=True).fit(make_mixed_frame(600)).fit(X)
    assert b"secret agent" not in pickle.dumps(model)
    assert model.score(X) == -model.inertia_
    buffer = io.BytesIO()
    model.save(buffer)
    buffer.seek(0)
    assert_array_equal(ckmeans.load(buffer).fit(X).transform(X), model.fit(X).transform(X))


def test_a_refit_on_dask_has_the_bits_of_one_in_memory():
    X, _ = make_next_month()
    X = X.sort_values("job", ignore_index=True)  # only some partitions have the new level
    expected, model = (KMeans(3, warm_start=True).fit(make_mixed_frame(600)) for _ in range(2))
    model.fit(dd.from_pandas(X, npartitions=4))
    assert_array_equal(model.transform(X), expected.fit(X).transform(X))


def test_a_refit_starts_from_edited_centers():
    X = np.array([[0.0, 0], [1, 0], [10, 0], [11, 0]])
    model = KMeans.from_centers([[2, 0], [9, 0]], warm_start=True).fit(X)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert next(model.steps(X)).centers.tolist() == [[10.5, 0], [0.5, 0]]
    assert model.fit(X).labels_.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("params", [{"n_clusters": 4}, {"p": 1}, {"metric": "cosine"}])
def test_a_parameter_that_contradicts_the_fitted_model_is_an_error(params):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = KMeans(3, warm_start=True).fit(X).set_params(**params)
    with pytest.raises(ValueError, match=f"but {next(iter(params))} is now"):
        model.fit(X)


def test_a_new_level_of_an_ordered_column_is_an_error():
    X = make_mixed_frame().assign(size=pd.Categorical(["S", "L"] * 150, ["S", "L"], ordered=True))
    model = KMeans(3, warm_start=True).fit(X)
    with pytest.raises(ValueError, match="'size' has the new level 'M'"):
        model.fit(X.assign(size="M"))
