"""Editing and assigning cluster_centers_, and KMeans.from_centers()."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from ckmeans import KMeans

X = np.random.default_rng(0).normal(size=(200, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
MIXED_FRAME = FRAME.assign(side=np.where(X[:, 0] + X[::-1, 1] > 0, "left", "right"))


# The core copies the centers unless d is a multiple of the vector width.
@pytest.mark.parametrize("d", [3, 8])
def test_in_place_edits_affect_predictions(d):
    rows = np.random.default_rng(1).normal(size=(200, d))
    model = KMeans(4).fit(rows)
    expected = model.cluster_centers_.copy()

    def check_predictions():
        for _ in range(2):
            assert np.array_equal(model.predict(rows), cdist(rows, expected).argmin(1))

    check_predictions()
    model.cluster_centers_[0] = expected[0] = 0
    check_predictions()
    model.cluster_centers_ *= 2
    expected *= 2
    check_predictions()
    for make_view in (lambda array: array, lambda array: array[:].T.T, lambda array: np.asarray(memoryview(array))):
        view = make_view(model.cluster_centers_)
        check_predictions()
        view[[0, 1]] = expected[[0, 1]] = expected[[1, 0]]
        check_predictions()
        view[2] = expected[2] = -expected[2]
        del view
        check_predictions()


def test_reading_the_centers_keeps_the_predictor():
    model = KMeans(4).fit(X)
    predictor = model._get_predictor()
    model.cluster_centers_.sum()
    assert model._get_predictor() is predictor


@pytest.mark.parametrize(
    "centers", [X[:7], X[:7].tolist(), np.asfortranarray(X[:7]), FRAME[:7][["c", "a", "b"]]], ids=type
)
def test_any_number_of_centers_can_be_assigned(centers):
    model = KMeans(4).fit(FRAME)
    model.cluster_centers_ = centers
    assert np.array_equal(model.cluster_centers_, X[:7])
    assert np.allclose(model.transform(FRAME), cdist(X, X[:7]))
    assert model.score(FRAME) == pytest.approx(-cdist(X, X[:7], "sqeuclidean").min(1).sum())
    assert len(model.get_feature_names_out()) == 7


@pytest.mark.parametrize(
    ("data", "params"), [(X, {}), (X, {"metric": "cosine"}), (X, {"scale": True}), (MIXED_FRAME, {})]
)
def test_reordered_centers_give_identical_distances(data, params):
    model = KMeans(5, **params).fit(data)
    original_distances = model.transform(data)
    center_indices = [4, 1, 0, 0]
    model.cluster_centers_ = model.cluster_centers_[center_indices]
    assert np.array_equal(model.transform(data), original_distances[:, center_indices])


def test_perturbed_and_reordered_centers_keep_their_level_profiles():
    model = KMeans(5).fit(MIXED_FRAME)
    original_distances = model.transform(MIXED_FRAME)
    model.cluster_centers_[:, 1] += 1e-9
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert 0 < np.abs(model.transform(MIXED_FRAME) - original_distances[:, ::-1]).max() < 1e-8


def test_invalid_centers_raise():
    model = KMeans(4).fit(X)
    with pytest.raises(ValueError, match=r"cluster_centers_\. .* does not match the number of features"):
        model.cluster_centers_ = X[:4, :2]
    assert np.array_equal(model.predict(X), model.labels_)
    value = model.cluster_centers_[1, 2]
    model.cluster_centers_[1, 2] = np.nan
    for _ in range(2):
        with pytest.raises(ValueError, match="cluster_centers_ has NaN at row 1, column 2"):
            model.predict(X)
    model.cluster_centers_[1, 2] = value
    assert np.array_equal(model.predict(X), model.labels_)


def test_edit_applies_immediately_during_concurrent_predictions():
    model = KMeans.from_centers([[0.0], [1.0]])
    stop_event = threading.Event()

    def predict():
        while not stop_event.is_set():
            model.predict([[0.0]])

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(predict) for _ in range(3)]
        try:
            for coordinate in range(300):
                model.cluster_centers_[1] = coordinate
                assert model.transform([[0.0]])[0, 1] == coordinate
        finally:
            stop_event.set()
    for future in futures:
        future.result()


@pytest.mark.parametrize(
    ("params", "metric"), [({}, "euclidean"), ({"p": 1}, "cityblock"), ({"metric": "cosine"}, "cosine")]
)
def test_model_from_centers(params, metric):
    model = KMeans.from_centers(FRAME[:5], **params)
    assert (model.n_clusters, model.n_features_in_, list(model.feature_names_in_)) == (5, 3, ["a", "b", "c"])
    assert np.allclose(model.transform(FRAME[["b", "c", "a"]]), cdist(X, X[:5], metric))
    assert not hasattr(model, "labels_")
    assigned = KMeans(**params)
    assigned.cluster_centers_ = X[:5]
    assert np.array_equal(assigned.predict(X), cdist(X, X[:5], metric).argmin(1))


def test_from_centers_rejects_categorical_columns_and_scaling():
    with pytest.raises(ValueError, match=r"profiles of the levels in column 1.*save and load"):
        KMeans.from_centers([[1.5, "red"], [2.5, "blue"]])
    with pytest.raises(ValueError, match="do not determine the scales"):
        KMeans.from_centers(X[:2], scale=True)
