"""`MiniBatchKMeans` on data frames, and the saved state of a stream."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ckmeans import KMeans, MiniBatchKMeans
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.blobs import is_same_partition, make_blobs
from helpers.mixed_data import make_mixed_frame
from helpers.model_cases import NUMBERED_TABLE, ORDERED_TABLE, TYPED_TABLE
from helpers.saved_models import get_entries, pickle_and_unpickle, save_and_load, write_to_bytes
from helpers.streams import fit_stream, shrink_summary, split_rows

pytestmark = pytest.mark.filterwarnings("ignore:The fit excluded", "error:.*(unseen|missing|distinct)")


def make_sorted_frame(n=600):
    """Three groups in order. Only "kind" and "x" tell them apart."""
    rng = np.random.default_rng(0)
    groups = np.arange(n) * 3 // n
    kinds = np.array(["ant", "bee", "cat"])[groups]
    return pd.DataFrame({"x": 1000 * groups + rng.normal(0, 30, n), "kind": kinds}), groups


def serialize(model):
    return write_to_bytes(model.save) + pickle.dumps(model)


def test_first_batch_that_may_be_a_row_or_a_column_is_rejected():
    row = pd.DataFrame({"x": [1.0], "y": [5.0]}).iloc[0]
    with pytest.raises(TypeError, match="may be one row or one column"):
        MiniBatchKMeans(1).partial_fit(row)
    model = MiniBatchKMeans(1).partial_fit([row.to_dict()]).partial_fit(row + 2)
    assert model.cluster_centers_.tolist() == [[2, 6]]
    assert MiniBatchKMeans(1).partial_fit(row.to_frame()).cluster_centers_.tolist() == [[3]]


def test_one_batch_is_measured_like_a_fit():
    frame = make_mixed_frame(separation=6)
    actual, expected = MiniBatchKMeans(3).partial_fit(frame), KMeans(3).fit(frame)
    assert is_same_partition(actual.labels_, expected.labels_)
    assert actual.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize("batch_size", [1, 17, 250])
def test_sorted_stream_learns_levels_and_scales(batch_size):
    frame, groups = make_sorted_frame(min(90 * batch_size, 600))
    with shrink_summary(100):
        model = fit_stream(frame, 3, batch_size)
    assert model.ignored_features_ == {}
    assert is_same_partition(model.predict(frame), groups)
    assert set(model.cluster_centers_[:, 1]) == {"ant", "bee", "cat"}
    assert model.describe()["size"].tolist() == pytest.approx([len(frame) / 3] * 3)
    assert_same_bits(model.labels_, model.predict(frame)[-len(model.labels_) :])


@pytest.mark.parametrize("seed", [1, 4, 5])
def test_small_batches_keep_groups_apart_beside_a_noise_column(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=300)
    frame = pd.DataFrame({"age": 15 * groups + rng.normal(0, 2, 300), "spend": 200 * groups + rng.normal(0, 20, 300)})
    frame = frame.assign(city=np.array(["Oslo", "Lima", "Pune"])[groups], noise=rng.random(300))
    assert is_same_partition(fit_stream(frame, 3, 7).predict(frame), groups)


def test_fit_does_not_save_constant_text():
    assert b"secret" not in serialize(MiniBatchKMeans(3).fit(make_sorted_frame()[0].assign(owner="secret")))


def test_center_shows_none_for_an_omitted_level():
    rows = [{"x": row % 2 + row / 100, "kind": "ant" if row % 2 else None} for row in range(8)]
    model = MiniBatchKMeans(2)
    for row in [{"x": 1.0, "kind": "ant"}, *rows]:
        assert set(model.partial_fit([row]).cluster_centers_[:, 1]) == {None}


def test_scale_recovers_from_a_tiny_spread():
    model = fit_stream(np.array([[0, 0], [1e-120, 1], [0.5, 2], [0.7, 3]]), 2, 1, scale=True)
    assert model.describe()["size"].sum() == 4


def test_spare_center_takes_each_distinct_row():
    X = np.arange(24.0).reshape(12, 2)
    assert len(set(fit_stream(X, 40, 1, p=1).predict(X))) == 12


def test_scales_follow_the_stream():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    X[:50, 1] *= 1e-6
    model = fit_stream(X, 1, 50, scale=True)
    assert model.transform(model.cluster_centers_ + np.diag(X.std(axis=0))).ravel() == pytest.approx([1, 1], rel=0.05)


def test_constant_column_is_used_once_it_varies():
    frame = make_mixed_frame(400).assign(flag=0.0)
    with pytest.warns(UserWarning, match="'flag': it is constant") as records:
        model = fit_stream(frame, 3, 40)
    assert sum("'flag'" in str(record.message) for record in records) == 1
    assert "flag" in model.ignored_features_
    assert "flag" not in model.partial_fit(frame[:1].assign(flag=1.0)).ignored_features_


@pytest.mark.parametrize("placeholder", [None, np.nan])
@pytest.mark.parametrize("name", ["kind", "y", "when"])
def test_empty_column_takes_the_type_of_its_first_values(name, placeholder):
    frame, groups = make_sorted_frame()
    frame = frame.assign(y=2 * frame["x"], when=pd.to_datetime(1000 * groups, unit="D"))[["x", name]]
    batches = [frame[:100].assign(**{name: placeholder}), *split_rows(frame[100:], 250)]
    model = MiniBatchKMeans(3).partial_fit(batches[0])
    assert name in model.ignored_features_
    for batch in batches[1:]:
        model = save_and_load(model).partial_fit(batch)
    assert model.ignored_features_ == {}
    assert is_same_partition(model.predict(frame), groups)
    assert type(model.cluster_centers_[0, 1]) is type(KMeans(3).fit(frame).cluster_centers_[0, 1])


@pytest.mark.parametrize("library", [pd, pl])
def test_empty_column_takes_vectors(library):
    frame, groups = make_sorted_frame()
    columns = {"a": [[x, 1] for x in frame["x"]], "b": [[x, -x, 2 * x] for x in frame["x"]], **frame.to_dict("list")}
    columns["name"] = [f"name {row}" for row in range(600)]
    model = MiniBatchKMeans(3).partial_fit(library.DataFrame(columns | {"b": [None] * 600})[:100])
    for batch in split_rows(library.DataFrame(columns), 250):
        model = save_and_load(model.partial_fit(batch))
    assert model.feature_names_in_.tolist() == ["a[0]", "a[1]", "b[0]", "b[1]", "b[2]", "x", "kind", "name"]
    assert model.ignored_features_ == {"a[1]": "it is constant", "name": "its level differs in every row"}
    assert is_same_partition(model.predict(library.DataFrame(columns)), groups)


def test_first_batch_without_values_is_skipped():
    frame, _ = make_sorted_frame()
    model = MiniBatchKMeans(3).partial_fit(frame[:5].assign(x=np.nan, kind=None))
    model.partial_fit(pd.DataFrame({"x": [1, None], "kind": None}), sample_weight=[0, 1])
    assert_same_fit(model.partial_fit(frame), MiniBatchKMeans(3).partial_fit(frame))


def test_constant_column_with_gaps_stays_constant():
    frame, _ = make_sorted_frame()
    frame["rate"] = np.where(np.arange(600) % 5, np.nan, 0.1)
    assert fit_stream(frame, 3, 150).ignored_features_ == {"rate": "it is constant"}


def test_missing_numbers_that_start_late():
    X, groups = make_blobs(4, 1200)
    X[600:][np.random.default_rng(0).random((600, 3)) < [0.3, 0, 0]] = np.nan
    X[-1] = np.nan
    frame = pd.DataFrame(X)
    with shrink_summary():
        model = fit_stream(frame, 4, 100)
    assert model.labels_[-1] == -1
    assert model.inertia_ == -model.score(frame[-100:])
    expected = [np.nanmean(X[groups == group], axis=0) for group in range(4)]
    np.testing.assert_allclose(model.cluster_centers_[model.predict(pd.DataFrame(expected))], expected, atol=0.5)
    assert model.partial_fit(frame[-1:]).describe()["size"].sum() == pytest.approx(1199)


def test_synthetic_rows_are_valid_input():
    rng = np.random.default_rng(0)
    X = np.eye(4)[rng.integers(4, size=400)]
    X[(X == 0) & (rng.random(X.shape) < [0.3, 0.3, 0, 0])] = np.nan
    assert fit_stream(pd.DataFrame(X), 2, 40, metric="cosine").labels_.min() >= 0
    limit = KMeans(1, p=100).fit([[0], [1]])._get_predictor().space.max_magnitude
    assert fit_stream(limit * rng.choice([0.1, 0.99], (200, 2)), 1, 40, p=100).labels_.min() >= 0


def test_allow_missing():
    X, _ = make_blobs(3, 100)
    incomplete = np.array([[0, 0, 0], [1, np.nan, 1]])
    assert MiniBatchKMeans(3, allow_missing=True).partial_fit(X).partial_fit(incomplete).labels_.min() >= 0
    assert MiniBatchKMeans(3).partial_fit(X).partial_fit(pd.DataFrame(incomplete)).labels_.min() >= 0
    with pytest.raises(ValueError, match=r"row 1, column 1.*allow_missing"):
        MiniBatchKMeans(3).partial_fit(X).partial_fit(incomplete)
    model = MiniBatchKMeans(3).partial_fit(pd.DataFrame(X)).set_params(allow_missing=False)
    with pytest.raises(ValueError, match="row 1, column 1"):
        model.partial_fit(pd.DataFrame(incomplete))


def test_weighted_column_with_many_levels_is_used_although_each_batch_has_a_level_once():
    rng = np.random.default_rng(0)
    codes = np.arange(2400) % 120
    frame = pd.DataFrame({"x": 10 * (codes % 2) + rng.normal(size=2400), "shop": [f"s{code}" for code in codes]})
    model = fit_stream(frame, 2, 20, feature_weights={"shop": 1})
    assert model.ignored_features_ == {}
    assert len(model._get_predictor().schema.levels[0]) == 120


def test_columns_are_matched_by_name_across_libraries():
    frame = make_mixed_frame()
    model = MiniBatchKMeans(3)
    for index, batch in enumerate(split_rows(frame, 30)):
        model.partial_fit(pl.DataFrame(batch.iloc[:, ::-1].to_dict("list")) if index % 2 else batch)
    assert_same_fit(model, fit_stream(frame, 3, 30))


def test_ordered_column_gains_levels():
    def make_batch(order):
        return pd.DataFrame({"size": pd.Categorical(order * 5, order, ordered=True)})

    model = MiniBatchKMeans(3).partial_fit(make_batch(["S", "L"])).partial_fit(make_batch(["S", "M", "L"]))
    small, medium, large = model.transform(make_batch(["S", "M", "L"])[:3])[:, model.labels_[0]]
    assert small == 0
    assert large == pytest.approx(2 * medium)
    with pytest.raises(ValueError, match="declare different levels"):
        model.partial_fit(make_batch(["L", "S", "XS"]))


@pytest.mark.parametrize("batch_size", [3, 40, None], ids=["rows", "batches", "fit"])
def test_identifiers_and_single_levels_are_not_saved(batch_size):
    frame, _ = make_sorted_frame(120)
    frame["email"] = [f"secret{row // 2 if 100 <= row < 104 else row + 100}@example.org" for row in range(120)]
    frame["customer_id"] = 987_654_321_000 + np.arange(120)
    frame.loc[[30, 119], "kind"] = ["secret kind", "secret too"]
    model = MiniBatchKMeans(3)
    for batch in split_rows(frame, batch_size or 120):
        content = serialize(model.partial_fit(batch) if batch_size else model.fit(batch))
        assert b"secret" not in content
        assert not any(np.float64(value).tobytes() in content for value in frame["customer_id"])
    assert b"bee" in content
    assert model.ignored_features_.keys() == {"email", "customer_id"}


def test_identifier_that_starts_at_zero_is_excluded_despite_small_weights():
    frame = pd.DataFrame({"x": [1.0, 5, 3, 4], "kind": "ant", "user_id": range(4)})
    assert "user_id" in fit_stream(frame, 1, 1, np.array([1, 1, 1e-3, 1])).ignored_features_


def test_unbounded_levels_take_bounded_memory():
    rng = np.random.default_rng(0)
    model, sizes = MiniBatchKMeans(2), []
    with shrink_summary(150):
        for step in range(60):
            codes = 10 * step + np.arange(100) % 10
            x = 10 * (codes % 2) + rng.normal(size=100)
            model.partial_fit(pd.DataFrame({"x": x, "session": [f"session {code}" for code in codes]}))
            sizes.append(len(write_to_bytes(model.save)))
    assert max(sizes[30:]) < 1.3 * max(sizes[:10])


def choose_initial_centers(X, k, random_state):
    return random_state.rand(k, X.shape[1])


STREAMS = {
    "array": (make_blobs(5, 120)[0], {"init": make_blobs(5, 5)[0]}),
    "callable": (make_blobs(5, 120)[0], {"init": choose_initial_centers}),
    "cosine": (NUMBERED_TABLE, {"metric": "cosine", "feature_weights": {"x": 3, "note": 0}}),
    "median": (make_blobs(5, 120)[0].astype(np.float32), {"p": 1}),
    "ordered": (ORDERED_TABLE, {"feature_weights": {"flag": 2}, "categorical": ["anything"]}),
    "dates": (TYPED_TABLE, {}),
    "unscaled dates": (TYPED_TABLE, {"scale": False}),
}


@pytest.mark.parametrize("name", STREAMS)
def test_saved_stream_resumes_to_the_same_bits(name):
    X, params = STREAMS[name]
    expected = MiniBatchKMeans(5, random_state=np.random.default_rng(0), **params)
    actual = MiniBatchKMeans(5, random_state=np.random.default_rng(0), **params)
    with shrink_summary(45):
        for index, batch in enumerate([X[:1], *split_rows(X, 15), *split_rows(X[:30], 6)]):
            actual = (save_and_load, pickle_and_unpickle)[index % 2](actual.partial_fit(batch))
            assert_same_fit(actual, expected.partial_fit(batch))
    actual_entries, expected_entries = get_entries(actual), get_entries(expected)
    for key in expected_entries:
        if key.startswith("solver_"):
            np.testing.assert_equal(actual_entries[key], expected_entries[key])


@pytest.mark.filterwarnings("ignore:The fit excluded")
@pytest.mark.parametrize("first_call", ["partial_fit", "fit"])
def test_a_text_identifier_stays_excluded_in_later_epochs(first_call):
    X = pd.DataFrame({"value": np.arange(90) % 3 * 5 + np.arange(90) / 90, "name": [f"SECRET{i}" for i in range(90)]})
    model = getattr(MiniBatchKMeans(3), first_call)(X)
    for _ in range(12):
        model.partial_fit(X)
        assert list(model.ignored_features_) == ["name"]
    assert b"SECRET" not in pickle.dumps(model)
