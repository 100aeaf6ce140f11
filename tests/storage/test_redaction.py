"""A model holds no level of an excluded column, and no level that was pooled for occurring once."""

import pickle
import warnings

import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import ConvergenceWarning, KMeans, sweep
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.mixed_data import LIBRARIES, make_mixed_frame, make_noise_column
from helpers.saved_models import pickle_and_unpickle, save_and_load, write_to_bytes

pytestmark = pytest.mark.filterwarnings("ignore:The fit excluded")

ROW_COUNT = 300
SINGLETON_ROWS = np.arange(0, ROW_COUNT, 10)


def make_private_frame():
    """Every level that a model must omit contains "secret"."""
    frame = make_mixed_frame(ROW_COUNT)
    frame.loc[SINGLETON_ROWS, "job"] = [f"secret job {row}" for row in SINGLETON_ROWS]
    return frame.assign(
        email=[f"secret{row}@example.org" for row in range(ROW_COUNT)],
        noise=[f"secret {level}" for level in make_noise_column(4, ROW_COUNT, 0)],
        constant="secret constant",
    )


FRAME = make_private_frame()


def assert_holds_no_secret(model):
    for content in write_to_bytes(model.save), pickle.dumps(model):
        assert b"secret" not in content


@pytest.mark.parametrize("library", LIBRARIES)
def test_omitted_levels_are_in_no_file_pickle_or_attribute(library):
    model = KMeans(3).fit(LIBRARIES[library](FRAME.to_dict("list")))
    assert_holds_no_secret(model)
    assert b"nurse" in pickle.dumps(model)
    description = nw.from_native(model.describe())
    assert "secret" not in repr([model.cluster_centers_.tolist(), description.rows()])
    assert description["email_levels"].to_list() == ["(ignored)"] * 3


def test_table_without_a_used_categorical_column():
    assert_holds_no_secret(KMeans(3).fit(FRAME[["age", "pay", "email"]]))
    assert_holds_no_secret(KMeans(3).fit(FRAME[["age", "pay", "email"]][:10]))


def test_small_table_omits_addresses_beside_a_duplicate():
    frame = FRAME[["age", "pay", "email"]][:20].copy()
    frame.loc[:1, "email"] = None
    assert_holds_no_secret(KMeans(3).fit(frame))


def test_sweep_omits_levels():
    result = sweep(FRAME, [2, 3, 4])
    assert b"secret" not in pickle.dumps(result)
    assert_same_fit(result.best, KMeans(result.best.n_clusters).fit(FRAME))


def test_dask_fit_omits_levels():
    dd = pytest.importorskip("dask.dataframe")
    model = KMeans(3, n_init=1).fit(dd.from_pandas(FRAME, npartitions=3))
    assert_holds_no_secret(model)
    assert_same_bits(model.transform(FRAME), KMeans(3, n_init=1).fit(FRAME).transform(FRAME))


def test_last_step_has_the_centers_of_the_fit():
    model = KMeans(3, n_init=1)
    *_, last_step = model.steps(FRAME)
    assert last_step.centers.tolist() == model.fit(FRAME).cluster_centers_.tolist()


def test_unseen_level_has_the_profile_that_the_fit_gave_to_singletons():
    model = KMeans(3).fit(FRAME)
    renamed = FRAME.assign(job=FRAME["job"].str.replace("secret", "unseen"))
    assert_same_bits(model.predict(renamed), model.labels_)
    assert model.score(renamed) == -model.inertia_


def test_cluster_of_singletons_has_no_level():
    frame = pd.DataFrame({"x": [0.0] * 60 + [9.0] * 4, "kind": ["a"] * 60 + [f"secret {row}" for row in range(4)]})
    model = KMeans(2, init=[[0, "a"], [9, None]]).fit(frame)
    assert_holds_no_secret(model)
    assert model.cluster_centers_[:, 1].tolist() == ["a", None]
    assert model.describe()["kind_levels"].tolist() == ["a 100%", "(rare) 25%, (rare) 25%, (rare) 25%"]


def test_singletons_that_the_fit_needs_are_kept():
    frame = pd.DataFrame({"kind": ["a"] * 60 + ["b", "c", "d"]})
    assert sorted(KMeans(4).fit(frame).cluster_centers_[:, 0]) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("n_duplicates", [0, 1])
def test_addresses_are_not_restored_to_fill_the_clusters(n_duplicates):
    frame = FRAME[["town", "email"]].copy()
    frame.loc[:n_duplicates, "email"] = "shared@example.org"
    with pytest.warns(ConvergenceWarning, match="distinct rows"):
        assert_holds_no_secret(KMeans(8).fit(frame))


def test_fitted_centers_are_valid_initial_centers():
    model = KMeans(3).fit(FRAME)
    refitted = KMeans(3, init=model.cluster_centers_).fit(FRAME)
    assert (refitted.labels_ == model.labels_).mean() > 0.9


@pytest.mark.parametrize("round_trip", [save_and_load, pickle_and_unpickle])
def test_edited_centers_may_have_omitted_levels(round_trip):
    model = KMeans(3).fit(FRAME)
    model.cluster_centers_ = FRAME[:3]
    assert_holds_no_secret(model)
    restored = round_trip(model)
    assert_same_bits(restored.transform(FRAME), model.transform(FRAME))
    restored.cluster_centers_ = FRAME[10:13]
    with pytest.raises(ValueError, match="has a level at row 0, column 'town'"):
        restored.cluster_centers_ = FRAME[:3].assign(town="Ayrr")


def test_initial_centers_with_omitted_levels_reproduce_the_fit():
    model = KMeans(3, init=FRAME[:3]).fit(FRAME)
    loaded = save_and_load(model)
    assert loaded.init.tolist() == FRAME[:3].assign(email=None, noise=None, constant=None).to_numpy().tolist()
    assert_same_fit(loaded.fit(FRAME), model)


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([1, 2, 3]), st.sampled_from([1, 0.3]))
def test_fitted_and_loaded_models_reproduce_the_labels(seed, k, p, weight_unit):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=120)
    kinds = np.array(["red", "green", None], object)[groups]
    rare_rows = rng.choice(120, rng.integers(1, 20), replace=False)
    kinds[rare_rows] = ["RED", *(f"secret {row}" for row in rare_rows[1:])]
    weights = rng.integers(0, 3, 120)
    weights[rare_rows] = rng.integers(0, 2, len(rare_rows))
    frame = pd.DataFrame({"x": 3 * groups + rng.normal(size=120), "kind": kinds})
    with warnings.catch_warnings(action="ignore"):
        model = KMeans(k, p=p, n_init=1).fit(frame, sample_weight=weights * weight_unit)
    assert_holds_no_secret(model)
    assert_same_bits(model.predict(frame), model.labels_)
    assert_same_bits(save_and_load(model).transform(frame), model.transform(frame))
