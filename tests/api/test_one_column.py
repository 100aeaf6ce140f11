"""One numeric column through the public interface: inputs, parameters, reproducibility and `breaks_`."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import ConvergenceWarning, KMeans, KMeansConstrained, MiniBatchKMeans, NotFittedError, load, sweep
from ckmeans.datasets import distinct_values
from ckmeans.seeding import optimal_1d
from helpers import oracle_1d
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import DASK_CONVERTERS, PARTITION_LENGTHS, to_dask_array, to_dask_frame

N_ROWS = sum(PARTITION_LENGTHS)
RNG = np.random.default_rng(0)
X = np.round(RNG.lognormal(3, 1, (N_ROWS, 1)))
WEIGHTS = RNG.choice([0, 0.1, 0.2, 0.3, 1e-30], N_ROWS)
GRID = RNG.permutation(N_ROWS)[:, None] % 50  # several optima tie for k = 7

each_exponent = pytest.mark.parametrize("p", [1, 2])


def assert_breaks_match_predict(model, make_input=lambda values: values[:, None]):
    breaks = model.breaks_
    assert breaks.shape == (len(model.cluster_centers_) - 1,)
    finite = breaks[np.isfinite(breaks)]
    values = np.concatenate([finite, np.nextafter(finite, np.inf), np.nextafter(finite, -np.inf)])
    assert_same_bits(np.searchsorted(breaks, values), model.predict(make_input(values)))


@each_exponent
@pytest.mark.parametrize("parameters", [{"refine": True}, {"n_init": 3}, {"random_state": 5}, {"tol": 0}])
def test_search_parameters_do_not_change_the_optimum(parameters, p):
    assert_same_fit(KMeans(7, p=p, **parameters).fit(GRID), KMeans(7, p=p).fit(GRID))


@each_exponent
@pytest.mark.parametrize("rows", [X, GRID])
def test_integer_weights_act_as_copies_in_any_order(rows, p):
    weights = 1 + np.arange(N_ROWS) % 3
    copies = KMeans(7, p=p).fit(rows.repeat(weights, axis=0)[::-1])
    assert_same_fit(copies, KMeans(7, p=p).fit(rows, sample_weight=weights), -np.cumsum(weights))


@each_exponent
def test_threads_do_not_change_the_result(kernel, p):
    rows = np.arange(30_001)[:, None] / 10
    assert_same_fit(KMeans(7, p=p, n_threads=3).fit(rows), KMeans(7, p=p, n_threads=1).fit(rows))


@each_exponent
def test_file_matches_memory(tmp_path, monkeypatch, p):
    monkeypatch.setattr(distinct_values, "FILE_BLOCK_ROWS", 70)
    np.save(tmp_path / "column.npy", X.astype(">f4"))
    model = KMeans(7, p=p).fit(np.load(tmp_path / "column.npy", mmap_mode="r"), sample_weight=WEIGHTS)
    assert_same_fit(model, KMeans(7, p=p).fit(X, sample_weight=WEIGHTS))


@each_exponent
@pytest.mark.parametrize("convert", DASK_CONVERTERS)
@pytest.mark.parametrize(("rows", "weights"), [(X, WEIGHTS), (GRID, np.full(N_ROWS, 0.1))])
def test_dask_matches_memory(rows, weights, convert, p):
    model = KMeans(7, p=p).fit(convert(rows), sample_weight=weights)
    assert_same_fit(model, KMeans(7, p=p).fit(rows, sample_weight=weights))


@each_exponent
def test_dask_beyond_the_limit(monkeypatch, p):
    monkeypatch.setattr(distinct_values, "MAX_DISTINCT_VALUES", 300)  # above the length of each partition
    monkeypatch.setattr(optimal_1d, "MIN_SAMPLE_DRAWS", 100)
    rows = np.random.default_rng(0).random((N_ROWS, 1))
    assert_same_fit(KMeans(7, p=p).fit(to_dask_array(rows)), KMeans(7, p=p).fit(rows))


def test_dask_medians_require_that_other_columns_are_excluded():
    frame = to_dask_frame(pd.DataFrame({"x": X[:, 0], "y": GRID[:, 0]}))
    assert KMeans(7, p=1, feature_weights={"y": 0}).fit(frame).inertia_ == KMeans(7, p=1).fit(X).inertia_
    with pytest.raises(ValueError, match="p=1 is not supported for a Dask collection"):
        KMeans(7, p=1, feature_weights={"y": 2}).fit(frame)


@each_exponent
@pytest.mark.parametrize("parameters", [{}, {"scale": False}, {"feature_weights": {"x": 3, "name": 0}}])
def test_table_whose_other_columns_are_excluded(parameters, p):
    table = pd.DataFrame({"name": [f"row {index}" for index in range(N_ROWS)], "x": X[:, 0], "country": "FR"})
    model = KMeans(7, p=p, **parameters).fit(table)
    loss = oracle_1d.compute_exact_loss(X[:, 0], None, model.labels_.tolist(), p)
    assert float(loss) == pytest.approx(oracle_1d.find_optimal_losses(X[:, 0], None, 7, p)[-1], rel=1e-12)
    assert_breaks_match_predict(model, lambda values: pd.DataFrame({"x": values}))


@each_exponent
def test_sweep_and_steps_give_the_optimum(p):
    result = sweep(X, range(1, 9), p=p)
    np.testing.assert_allclose(result.losses, oracle_1d.find_optimal_losses(X[:, 0], None, 8, p), rtol=1e-12)
    assert_same_fit(result.best, KMeans(result.best.n_clusters, p=p).fit(X))
    steps = list(result.best.steps(X))
    assert [step.inertia for step in steps] == pytest.approx([result.best.inertia_] * len(steps), rel=1e-14)
    assert_same_bits(steps[-1].centers, result.best.cluster_centers_)


SERIES_CONVERTERS = {
    "pandas": lambda values: pd.Series(values, name="price"),
    "pandas, unnamed": pd.Series,
    "Polars": lambda values: pl.Series("price", values),
    "Dask": lambda values: dd.from_pandas(pd.Series(values, name="price"), npartitions=3),
}


@each_exponent
@pytest.mark.parametrize("library", SERIES_CONVERTERS)
def test_series_is_one_column(library, p):
    convert = SERIES_CONVERTERS[library]
    series = convert(X[:, 0])
    expected = KMeans(7, p=p).fit(X, sample_weight=WEIGHTS)
    model = KMeans(7, p=p).fit(series, sample_weight=convert(WEIGHTS))
    assert_same_fit(model, expected)
    assert_same_bits(model.predict(series), expected.labels_)
    assert_same_bits(model.predict(convert(X[:1, 0])), expected.labels_[:1])
    assert_same_bits(model.transform(series), expected.transform(X))
    assert model.score(series) == expected.score(X)
    assert_breaks_match_predict(model, convert)


@each_exponent
@pytest.mark.parametrize("library", ["pandas", "Polars", "Dask"])
@pytest.mark.parametrize("scale", [False, True])
def test_missing_values_are_excluded_from_the_optimum(scale, library, p):
    is_observed = (np.arange(N_ROWS) % 4 > 0) & (np.arange(N_ROWS) > N_ROWS // 3)  # a Dask partition has none
    values = np.where(is_observed, X[:, 0], np.nan)
    model = KMeans(7, p=p, scale=scale).fit(SERIES_CONVERTERS[library](values))
    expected = KMeans(7, p=p, scale=scale).fit(X[is_observed])
    assert_same_fit(model, expected, is_observed)
    assert (np.asarray(model.labels_)[~is_observed] == -1).all()
    assert_same_bits(model.breaks_, expected.breaks_)


def test_missing_values_with_few_and_with_too_many_distinct_values(monkeypatch):
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows"):
        model = KMeans(3).fit(pd.Series([5, None, 1, 5]))
    assert (model.labels_.tolist(), model.breaks_.tolist()) == ([1, -1, 0, 1], [3, np.inf])
    monkeypatch.setattr(distinct_values, "MAX_DISTINCT_VALUES", 50)
    is_observed = np.arange(N_ROWS) % 4 > 0
    model = KMeans(7).fit(pd.Series(X[:, 0]).where(is_observed))
    assert_same_fit(model, KMeans(7).fit(X[is_observed]), is_observed)


def test_one_dimensional_array_is_an_error():
    with pytest.raises(ValueError, match="Reshape your data"):
        KMeans(2).fit(X[:, 0])


@pytest.mark.parametrize(
    ("start", "unit", "tick"),
    [
        (pd.Timestamp("2024-03-01"), "D", "us"),
        (pd.Timestamp("2024-03-01", tz="Europe/Paris"), "h", "us"),
        (pd.Timestamp("2024-03-01 12:00"), "ns", "ns"),
        (pd.Timedelta(0), "s", "us"),
    ],
)
def test_temporal_column_has_the_optimum_and_temporal_breaks(start, unit, tick):
    series = pd.Series(start + pd.to_timedelta(X[:, 0].astype(np.int64), unit))
    model = KMeans(12).fit(series)
    assert_same_bits(model.labels_, KMeans(12).fit(X).labels_)
    breaks = pd.Series(model.breaks_.tolist())
    assert model.predict(breaks).tolist() == list(range(11))
    assert model.predict(breaks + pd.Timedelta(1, tick)).tolist() == list(range(1, 12))


def test_progress_bar_reports_the_search(capsys):
    model = KMeans(7, verbose=True).fit(X)
    output = capsys.readouterr().err
    assert "searching" in output
    assert output.rstrip().endswith(f"loss {model.inertia_:.6g}")


@given(
    centers=st.lists(st.integers(-30, 30), min_size=2, max_size=12).filter(lambda centers: len(set(centers)) > 1),
    unit=st.sampled_from([1, 0.1, 1e-3]),
    offset=st.sampled_from([0, 1 / 3, 1e12]),
    parameters=st.sampled_from([{}, {"p": 1}, {"p": 2.7}, {"scale": True}]),
)
def test_breaks_match_predict_for_assigned_centers(centers, unit, offset, parameters):
    model = KMeans(2, **parameters).fit(X + offset)
    model.cluster_centers_ = offset + unit * np.sort(centers)[:, None]
    assert_breaks_match_predict(model)


def test_breaks_follow_edits_and_survive_saving():
    model = KMeans(3).fit([[1], [3], [10], [12], [30]])
    assert model.breaks_.tolist() == [6.5, 20.5]
    model.cluster_centers_[2] = 13
    model.breaks_[:] = 0
    file = io.BytesIO()
    model.save(file)
    for copy in model, load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert copy.breaks_.tolist() == [6.5, 12]
    model.cluster_centers_[2] = 5
    with pytest.raises(AttributeError, match="center 2 is below center 1"):
        _ = model.breaks_


def test_one_cluster_has_no_breaks():
    assert KMeans(1).fit(X).breaks_.shape == (0,)


@pytest.mark.parametrize(
    ("rows", "parameters", "reason"),
    [
        (np.hstack([X, GRID]), {}, "2 columns"),
        (X - 20.5, {"metric": "cosine"}, "cosine"),
        (GRID % 3, {"categorical": [0]}, "categorical"),
        (pd.DataFrame({"size": pd.Categorical(GRID[:, 0] % 3, ordered=True)}), {}, "categorical"),
    ],
)
def test_other_models_have_no_breaks(rows, parameters, reason):
    model = KMeans(2, **parameters)
    with pytest.raises(NotFittedError):
        _ = model.breaks_
    with pytest.raises(AttributeError, match=reason):
        _ = model.fit(rows).breaks_


def test_a_series_is_matched_by_its_name_or_its_index():
    X = pd.DataFrame({"customer_id": [50, 9, 3, 7], "value": [1.0, 2, 10, 11]})
    for model in KMeans(2).fit(X), KMeans(2).fit(X[["value"]]):
        assert model.predict(X.value).tolist() == [0, 0, 1, 1]
        assert model.predict(X.value[2:]).tolist() == [1, 1]
        assert model.predict(X.iloc[0]).tolist() == [0]


def test_breaks_of_the_other_estimators():
    X = np.array([[1.0], [2], [10], [11]])
    assert MiniBatchKMeans(2).fit(X).breaks_.tolist() == [6]
    with pytest.raises(AttributeError, match="need not be the nearest center"):
        _ = KMeansConstrained(2).fit(X).breaks_
