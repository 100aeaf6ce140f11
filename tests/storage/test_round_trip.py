"""A model is unchanged by saving, pickling and copying."""

import copy
import dataclasses
import pickle
import pickletools
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.model_cases import MODEL_CASES, NUMERIC_ROWS, TABLE
from helpers.saved_models import pickle_and_unpickle, save_and_load


def assert_deep_equal(actual, expected):
    """Compare recursively, so that a model field that is not serialized causes a failure."""
    assert type(actual) is type(expected)
    if dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            if field.init and field.compare:
                assert_deep_equal(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_deep_equal(*pair)
    elif isinstance(expected, dict):
        assert_deep_equal(list(actual.items()), list(expected.items()))
    elif isinstance(expected, np.ndarray):
        assert actual.dtype == expected.dtype
        assert_deep_equal(actual.tolist(), expected.tolist())
    else:
        assert actual == expected or (actual != actual and expected != expected)  # NaN marks an excluded column


def assert_same_model(actual, expected, rows):
    assert vars(actual).keys() == vars(expected).keys()
    for name in vars(expected).keys() - {"_editable_centers", "_fit_result"}:
        assert_deep_equal(getattr(actual, name), getattr(expected, name))
    assert_deep_equal(actual._editable_centers.get_snapshot(), expected._editable_centers.get_snapshot())
    if expected._fit_result:
        assert_deep_equal(actual._fit_result._replace(labels=None), expected._fit_result._replace(labels=None))
        assert pd.DataFrame(actual.describe()).equals(pd.DataFrame(expected.describe()))
    assert_same_bits(actual.transform(rows), expected.transform(rows))
    assert_same_bits(actual.predict(rows), expected.predict(rows))
    assert actual.score(rows) == expected.score(rows)


@pytest.mark.parametrize("round_trip", [save_and_load, pickle_and_unpickle, copy.copy, copy.deepcopy])
@pytest.mark.parametrize("case", MODEL_CASES)
def test_round_trip_gives_an_equal_independent_model(case, round_trip):
    make_model, rows = MODEL_CASES[case]
    model = make_model()
    restored = round_trip(model)
    assert_same_model(restored, model, rows)
    original_distances = model.transform(rows)
    restored.cluster_centers_[:] = restored.cluster_centers_[::-1].copy()
    assert_same_bits(model.transform(rows), original_distances)
    assert np.allclose(restored.transform(rows), original_distances[:, ::-1])


LEVELS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=3)


@given(st.data(), st.integers(1, 10), st.sampled_from([1, 2, 2.5]), st.sampled_from(["auto", True, False]))
def test_round_trip_of_arbitrary_tables(data, k, p, scale):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    columns = data.draw(st.lists(st.lists(LEVELS, min_size=1, max_size=4), min_size=1, max_size=3))
    values = [np.array(levels, object)[rng.integers(0, len(levels), 30)] for levels in columns]
    X = np.column_stack([*values, *rng.integers(0, data.draw(st.integers(1, 9)), (data.draw(st.integers(0, 2)), 30))])
    with warnings.catch_warnings(action="ignore"):
        model = KMeans(k, p=p, scale=scale, categorical=list(range(len(values))), n_init=1).fit(X)
    assert_same_model(save_and_load(model), model, X)


@pytest.mark.parametrize("round_trip", [save_and_load, pickle_and_unpickle])
def test_surrogates_in_levels_and_names_are_preserved(round_trip):
    texts = ["\ud83d\ude00", "\U0001f600", "\ud83d", "\ude00\ud83d", "\\ud83d"]
    X = np.array([(text, index) for index, text in enumerate(texts)] * 2, [(texts[0], object), (texts[1], float)])
    restored = round_trip(KMeans(5, categorical=[texts[0]]).fit(X))
    assert restored.feature_names_in_.tolist() == texts[:2]
    assert restored.categorical == [texts[0]]
    assert restored.cluster_centers_[restored.predict(X), 0].tolist() == texts * 2


@pytest.mark.parametrize("round_trip", [save_and_load, pickle_and_unpickle])
@pytest.mark.parametrize("labels", [[2020, 2021, 2022], pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])])
def test_columns_are_matched_by_non_string_labels(labels, round_trip):
    frame = pd.DataFrame(NUMERIC_ROWS, columns=labels)
    model = KMeans(3).fit(frame)
    assert_same_bits(round_trip(model).predict(frame.iloc[:, ::-1]), model.labels_)


@pytest.mark.parametrize(
    "params",
    [
        {"init": TABLE[:3][TABLE.columns[::-1]], "n_clusters": np.int8(3), "tol": np.inf},
        {"random_state": np.random.default_rng(5), "categorical": TABLE.columns[[2]]},
        {"random_state": 2**100, "categorical": TABLE.columns == "constant", "refine": np.True_},
        {"categorical": {"constant"}, "p": np.float32(1.5)},
    ],
)
def test_saved_parameters_reproduce_the_fit(params):
    model = KMeans(3).set_params(**params).fit(TABLE)
    assert_same_fit(save_and_load(model).fit(TABLE), model)


def test_callable_init_is_not_saved_and_refit_raises():
    model = KMeans(3, init=lambda X, k, random_state: X[:k]).fit(NUMERIC_ROWS)
    loaded = save_and_load(model)
    assert_same_bits(loaded.predict(NUMERIC_ROWS), model.labels_)
    with pytest.raises(ValueError, match=r"init must be .*the function was not saved"):
        loaded.fit(NUMERIC_ROWS)


def test_parameters_set_after_fit_do_not_affect_the_saved_model():
    model = KMeans(3).fit(NUMERIC_ROWS).set_params(n_clusters=1, p=1, init=[[0.5]])
    loaded = save_and_load(model)
    assert loaded.get_params() == model.get_params()
    assert_same_bits(loaded.transform(NUMERIC_ROWS), model.transform(NUMERIC_ROWS))


@pytest.mark.parametrize("round_trip", [save_and_load, pickle_and_unpickle])
def test_output_config_and_metadata_requests_are_preserved(round_trip):
    loaded = round_trip(KMeans(3).set_output(transform="polars").set_fit_request(sample_weight="w").fit(NUMERIC_ROWS))
    assert isinstance(loaded.transform(NUMERIC_ROWS), pl.DataFrame)
    assert loaded.get_metadata_routing().fit.requests == {"sample_weight": "w"}


@pytest.mark.parametrize("round_trip", [save_and_load, pickle_and_unpickle])
def test_modified_or_deleted_labels_are_preserved(round_trip):
    model = KMeans(3).fit(NUMERIC_ROWS)
    for label in -129, -1, 127, 128, 2**31 - 1:
        model.labels_[0] = label
        assert_deep_equal(round_trip(model).labels_, model.labels_)
    del model.labels_
    assert not hasattr(round_trip(model), "labels_")


@pytest.mark.parametrize("round_trip", [save_and_load, pickle_and_unpickle])
def test_dask_labels_are_not_serialized(round_trip):
    da = pytest.importorskip("dask.array")
    model = KMeans(3).fit(da.from_array(NUMERIC_ROWS, (50, 3)))
    loaded = round_trip(model)
    assert not hasattr(loaded, "labels_")
    assert_same_bits(loaded.predict(NUMERIC_ROWS), model.labels_)


class NamedKMeans(KMeans):
    def __init__(self, name=""):
        super().__init__(3)
        self.name = name


def test_pickle_preserves_subclass_and_extra_attributes():
    assert pickle_and_unpickle(NamedKMeans("a")).name == "a"
    model = NamedKMeans("b").fit(NUMERIC_ROWS)
    model.note = {1, 2}
    assert_same_model(pickle_and_unpickle(model), model, NUMERIC_ROWS)
    assert_same_fit(save_and_load(model), model)


def test_pickle_references_only_the_estimator_module():
    opcode_arguments = [argument for _, argument, _ in pickletools.genops(pickle.dumps(KMeans(3).fit(TABLE)))]
    assert [text for text in opcode_arguments if isinstance(text, str) and text.startswith("ckmeans.")] == [
        "ckmeans.estimator"
    ]


def test_joblib_load_with_mmap_mode(tmp_path):
    model = KMeans(3).fit(TABLE)
    joblib.dump(model, tmp_path / "model")
    assert_same_bits(joblib.load(tmp_path / "model", mmap_mode="r").transform(TABLE), model.transform(TABLE))
