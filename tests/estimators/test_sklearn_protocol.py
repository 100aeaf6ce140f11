"""Compatibility with scikit-learn's estimator protocol and meta-estimators."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn import cluster, exceptions
from sklearn.base import clone, is_clusterer
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, estimator_html_repr
from sklearn.utils.metadata_routing import UNCHANGED
from sklearn.utils.validation import check_is_fitted

import ckmeans
from ckmeans import KMeans

RNG = np.random.default_rng(0)
GROUPS = np.arange(90) % 3
X = RNG.normal(size=(90, 2)) + np.array([[9, 0], [0, 9], [-9, -9]])[GROUPS]
WEIGHTS = RNG.integers(1, 9, 90).astype(float)
NUMERIC_FRAME = pd.DataFrame(X, columns=["a", "b"], index=np.arange(90)[::-1])
TABLES = {"numeric": NUMERIC_FRAME, "mixed": NUMERIC_FRAME.assign(kind=np.array(["u", "v", None])[GROUPS])}


@pytest.fixture(params=TABLES)
def table(request):
    return TABLES[request.param]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("params", [{}, {"p": 1}, {"init": "random", "n_init": 2}], ids=str)
def test_check_estimator(params):
    reason = "It shuffles the rows, and seeding samples by row index."
    expected_failures = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    results = estimator_checks.check_estimator(KMeans(**params), expected_failed_checks=expected_failures)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        "check_clustering",
        "check_clusterer_compute_labels_predict",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
    ],
)
def test_checks_not_run_by_check_estimator(check):
    getattr(estimator_checks, check)("KMeans", KMeans(3))


def test_pipeline(table):
    pipeline = make_pipeline(KMeans(3), StandardScaler(), LogisticRegression()).fit(table, GROUPS)
    assert pipeline.score(table, GROUPS) == 1
    assert pipeline[:-1].get_feature_names_out().tolist() == ["kmeans0", "kmeans1", "kmeans2"]
    assert "KMeans(n_clusters=3)" in estimator_html_repr(pipeline)
    clustering_pipeline = make_pipeline("passthrough", KMeans(3))
    labels = clustering_pipeline.fit_predict(table, kmeans__sample_weight=WEIGHTS)
    assert is_clusterer(clustering_pipeline)
    assert np.array_equal(labels, clustering_pipeline.predict(table))
    assert clustering_pipeline[-1].inertia_ == KMeans(3).fit(table, sample_weight=WEIGHTS).inertia_


def test_grid_search(table):
    grid = {"n_clusters": [1, 3], "algorithm": ["lloyd", "elkan"]}
    search = GridSearchCV(KMeans(), grid, cv=2, error_score="raise").fit(table)
    assert search.best_params_["n_clusters"] == 3
    assert search.best_estimator_.inertia_ == KMeans(3).fit(table).inertia_


def test_set_output(table):
    expected = KMeans(3).fit_transform(table)
    transformer = make_column_transformer((KMeans(3), list(table))).set_output(transform="pandas")
    frame = transformer.fit_transform(table)
    assert list(frame) == ["kmeans__kmeans0", "kmeans__kmeans1", "kmeans__kmeans2"]
    assert frame.index.equals(table.index)
    assert np.array_equal(frame, expected)
    square_output = clone(KMeans(3).set_output(transform="polars").set_output()).fit(table).transform(table[:3])
    assert isinstance(square_output, pl.DataFrame)
    assert np.array_equal(square_output, expected[:3])
    with sklearn.config_context(transform_output="pandas"):
        assert type(KMeans(3).set_output(transform="default").fit_transform(table)) is np.ndarray
    with pytest.raises(ValueError, match="'pandas', 'polars', got 'arrow'"):
        KMeans().set_output(transform="arrow")


@sklearn.config_context(enable_metadata_routing=True)
def test_metadata_routing(table):
    model = (
        KMeans(3).set_fit_request(sample_weight=True).set_score_request(sample_weight="score_weight").set_fit_request()
    )
    scores = cross_validate(model, table, cv=2, params={"sample_weight": WEIGHTS, "score_weight": 1 / WEIGHTS})[
        "test_score"
    ]
    for score, (train, test) in zip(scores, KFold(2).split(table), strict=True):
        fitted = KMeans(3).fit(table.iloc[train], sample_weight=WEIGHTS[train])
        assert score == fitted.score(table.iloc[test], sample_weight=1 / WEIGHTS[test])
    unweighted_pipeline = make_pipeline(KMeans(3).set_fit_request(sample_weight=False), LogisticRegression())
    unweighted_pipeline[-1].set_fit_request(sample_weight=True)
    assert unweighted_pipeline.fit(table, GROUPS, sample_weight=WEIGHTS)[0].inertia_ == KMeans(3).fit(table).inertia_
    with pytest.raises(exceptions.UnsetMetadataPassedError):
        make_pipeline(KMeans(3)).fit(table, sample_weight=WEIGHTS)
    with pytest.raises(ValueError, match="True, False, None or"):
        KMeans().set_fit_request(sample_weight=WEIGHTS)


@pytest.mark.parametrize("method", ["fit", "score"])
def test_unchanged_keeps_the_request(method):
    set_request = getattr(KMeans(), f"set_{method}_request")
    set_request(sample_weight="weights")
    routing = set_request(sample_weight=UNCHANGED).get_metadata_routing()
    assert getattr(routing, method).requests == {"sample_weight": "weights"}


def test_clone_copies_parameters_and_is_unfitted():
    model = KMeans(3, init=X[:3], tol=0).fit(X)
    cloned = clone(model)
    assert cloned.tol == 0
    assert np.array_equal(cloned.init, X[:3])
    assert not np.shares_memory(cloned.init, X)
    check_is_fitted(model)
    with pytest.raises(exceptions.NotFittedError):
        check_is_fitted(cloned)


def test_subclass_has_its_own_parameters():
    class Rounded(KMeans):
        def __init__(self, n_clusters=2, digits=0):
            super().__init__(n_clusters)
            self.digits = digits

    assert repr(clone(Rounded(digits=3))) == "Rounded(digits=3)"
    assert Rounded().fit(X).get_feature_names_out().tolist() == ["rounded0", "rounded1"]


@pytest.mark.parametrize("base_class", [KMeans, ckmeans.KMeansConstrained, ckmeans.MiniBatchKMeans])
def test_arguments_that_a_subclass_fixes_are_used(base_class):
    class Medians(base_class):
        def __init__(self):
            super().__init__(3, p=1)

    assert np.array_equal(Medians().fit(X).cluster_centers_, base_class(3, p=1).fit(X).cluster_centers_)


def test_output_frame_keeps_the_index_of_a_column_but_not_of_a_row():
    frame = pd.DataFrame({"x": [0.0, 1, 5], "y": [2.0, 2, 7]}, index=[30, 10, 20])
    model = KMeans(2).set_output(transform="pandas")
    assert model.fit_transform(frame["x"]).index.tolist() == [30, 10, 20]
    assert model.fit(frame).transform(frame.iloc[0]).index.tolist() == [0]


def test_set_params_is_atomic():
    model = KMeans()
    with pytest.raises(ValueError, match="Invalid parameter 'k'"):
        model.set_params(tol=0, k=3)
    assert model.get_params() == KMeans().get_params()


def test_all_scikit_learn_parameters_are_accepted():
    sklearn_model = cluster.KMeans(3, init=X[:3], algorithm="elkan", copy_x=False, verbose=0, tol=0).fit(X.copy())
    model = KMeans(**sklearn_model.get_params()).fit(X)
    assert np.array_equal(model.labels_, sklearn_model.labels_)
    assert model.n_iter_ == sklearn_model.n_iter_
    assert np.allclose(model.transform(X), sklearn_model.transform(X))
    assert model.score(X) == pytest.approx(sklearn_model.score(X))
    assert np.array_equal(ckmeans.kmeans_plusplus(X, 3, x_squared_norms=None)[1], ckmeans.kmeans_plusplus(X, 3)[1])


@pytest.mark.parametrize("data", [X, X.tolist(), NUMERIC_FRAME, pl.DataFrame(X)], ids=type)
def test_callable_init_gets_the_same_random_state_as_in_scikit_learn(data):
    sampled_indices = []

    def init(X, n_clusters, random_state):
        sampled_indices.append(random_state.choice(len(X), n_clusters, replace=False).tolist())
        return X[sampled_indices[-1]]

    sklearn_model, model = (
        estimator_class(5, init=init, random_state=7).fit(data) for estimator_class in (cluster.KMeans, KMeans)
    )
    assert sampled_indices[:10] == sampled_indices[10:]
    assert model.inertia_ == pytest.approx(sklearn_model.inertia_)
    assert np.array_equal(next(model.steps(data)).centers, X[sampled_indices[0]])


@pytest.mark.parametrize("category", [exceptions.ConvergenceWarning, ckmeans.ConvergenceWarning])
def test_warning_filters_of_both_libraries_apply(category):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "Number of distinct clusters", category)
        KMeans(3).fit(np.ones((5, 2)))
        with pytest.raises(category, match="max_iter=1"):
            KMeans(9, init="k-means++", max_iter=1).fit(X)


def test_errors_unpickle_in_a_process_without_scikit_learn_imported():
    with pytest.raises(exceptions.NotFittedError) as exc_info:
        KMeans().predict(X)
    assert isinstance(exc_info.value, ckmeans.NotFittedError)
    script = "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)))"
    result = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(exc_info.value), capture_output=True)
    assert type(pickle.loads(result.stdout)) is exc_info.type


def test_optional_libraries_are_not_imported():
    script = """if True:
        import sys, warnings, ckmeans
        def loaded():
            return {"pandas", "polars", "scipy", "sklearn", "matplotlib", "dask", "narwhals", "tqdm"} & set(sys.modules)
        assert not (eager := loaded() | {"ckmeans.mixed.spaces", "ckmeans.storage"} & set(sys.modules)), eager
        model = ckmeans.KMeans(3, algorithm="elkan")
        try:
            model.predict([[1]])
        except ckmeans.NotFittedError:
            model.fit_transform([[1], [1], [2]]), repr(model), model.get_feature_names_out()
        assert not loaded(), loaded()
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "<string>:10: ConvergenceWarning" in result.stderr
