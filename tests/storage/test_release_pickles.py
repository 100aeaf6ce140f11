"""Every release must load the pickles in release_pickles/, and reproduce the results in its answers.json.

Release 0.1.0 wrote these files. Never regenerate them. They use pickle protocol 4 and refer only to ckmeans, NumPy
arrays and built-in types, so they do not depend on a version of pandas.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.exceptions

import ckmeans

DATA_DIRECTORY = Path(__file__).parent / "release_pickles"
ANSWERS = json.loads((DATA_DIRECTORY / "answers.json").read_text("utf-8"))


def load_pickle(name):
    return pickle.loads((DATA_DIRECTORY / f"{name}.pickle").read_bytes())


def get_input(expected):
    """Return the stored input rows: a data frame if the case has column names, and otherwise a list of rows."""
    if expected["columns"] is None:
        return expected["rows"]
    return pd.DataFrame(expected["rows"], columns=expected["columns"], dtype=object)


def assert_same_json(actual, expected):
    """Compare as JSON text, in which true, 1 and 1.0 differ. NumPy values are converted to Python values."""
    assert json.dumps(actual, default=lambda array: array.tolist()) == json.dumps(expected)


def assert_attributes_match(instance, expected):
    for name, value in expected["attributes"].items():
        assert_same_json(getattr(instance, name), value)


def assert_kmeans_matches(model, expected):
    X = get_input(expected)
    assert type(model) is ckmeans.KMeans
    assert_attributes_match(model, expected)
    assert_same_json(model.predict(X), expected["predict"])
    assert_same_json(np.asarray(model.transform(X)), expected["transform"])
    assert model.score(X) == expected["score"]
    if "describe" in expected:
        description = pd.DataFrame(model.describe())
        for column, values in expected["describe"].items():
            assert description[column].tolist() == values


@pytest.mark.parametrize("name", ANSWERS["fitted_kmeans"])
def test_fitted_kmeans(name):
    assert_kmeans_matches(load_pickle(f"kmeans/{name}"), ANSWERS["fitted_kmeans"][name])


@pytest.mark.parametrize("name", ANSWERS["unfitted_kmeans"])
def test_unfitted_kmeans_can_be_fitted(name):
    model = load_pickle(f"kmeans/{name}")
    expected = ANSWERS["unfitted_kmeans"][name]
    assert not hasattr(model, "cluster_centers_")
    assert_kmeans_matches(model.fit(get_input(expected)), expected)


@pytest.mark.parametrize("name", ["configured", "unfitted_configured"])
def test_kmeans_keeps_set_output_and_metadata_requests(name):
    model = load_pickle(f"kmeans/{name}")
    routing = model.get_metadata_routing()
    assert routing.fit.requests == {"sample_weight": "fit_weight"}
    assert routing.score.requests == {"sample_weight": True}
    assert isinstance(model.fit_transform(np.eye(3)), pd.DataFrame)


def assert_minkovdm_matches(metric, expected):
    X = get_input(expected)
    assert type(metric) is ckmeans.MinkovDM
    assert_attributes_match(metric, expected)
    assert_same_json(metric.transform(X), expected["transform"])
    assert_same_json(metric.pairwise(X), expected["pairwise"])
    assert metric.vdm(*expected["vdm_arguments"]) == expected["vdm"]


@pytest.mark.parametrize("name", ["minkovdm_frame", "minkovdm_array"])
def test_fitted_minkovdm(name):
    assert_minkovdm_matches(load_pickle(name), ANSWERS[name])


def test_unfitted_minkovdm_can_be_fitted():
    metric = load_pickle("minkovdm_unfitted")
    expected = ANSWERS["minkovdm_unfitted"]
    with pytest.raises(ckmeans.NotFittedError):
        metric.transform(get_input(expected))
    assert_minkovdm_matches(metric.fit(get_input(expected), expected["groups"]), expected)


@pytest.mark.parametrize("name", ["step_numeric", "step_mixed"])
def test_step(name):
    step = load_pickle(name)
    assert type(step) is ckmeans.Step
    assert_attributes_match(step, ANSWERS[name])


def test_sweep():
    result = load_pickle("sweep")
    assert type(result) is ckmeans.Sweep
    assert_attributes_match(result, ANSWERS["sweep"])
    assert_kmeans_matches(result.best, ANSWERS["sweep"]["best"])


def test_functions_and_classes_resolve_to_the_public_objects():
    objects = load_pickle("functions_and_classes")
    assert list(objects) == ANSWERS["functions_and_classes"]
    for name, value in objects.items():
        assert value is getattr(ckmeans, name)


@pytest.mark.parametrize("class_name", ["ConvergenceWarning", "NotFittedError"])
def test_exceptions(class_name):
    error = load_pickle("exceptions")[class_name]
    assert type(error) is getattr(ckmeans, class_name)
    assert error.args == ("message",)


@pytest.mark.parametrize("class_name", ["ConvergenceWarning", "NotFittedError"])
def test_exceptions_raised_after_scikit_learn_was_imported(class_name):
    error = load_pickle("sklearn_exceptions")[class_name]
    assert isinstance(error, getattr(ckmeans, class_name))
    assert isinstance(error, getattr(sklearn.exceptions, class_name))
    assert error.args == ("message",)
