"""`allow_missing`, the forms of a missing value, blank rows and empty columns."""

import io
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ckmeans
from ckmeans import KMeans
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.incomplete_data import remove_values

COMPLETE = np.floor(adversarial_data.make_rows("blobs", 300, 3) * 10)
X = remove_values(COMPLETE, 0.25)
IS_BLANK = np.isnan(X).all(axis=1)
FRAME = pd.DataFrame(X, columns=list("abc"))
LEVELS = np.array(["low", "middle", "high"], object)[np.digitize(COMPLETE[:, 0], [-10, 10])]
MIXED = FRAME.assign(level=LEVELS)
NULLABLE_FORMS = {
    "pandas": lambda: FRAME,
    "pandas NA": lambda: FRAME.astype("Int64"),
    "pandas None": lambda: FRAME.astype(object).where(FRAME.notna(), None),
    "polars null": lambda: pl.from_pandas(FRAME).cast(pl.Int32),
    "polars NaN": lambda: pl.DataFrame(X),
    "arrow": lambda: pa.Table.from_pandas(FRAME),
    "masked": lambda: np.ma.array(np.where(np.isnan(X), np.inf, X), mask=np.isnan(X)),
    "masked integers": lambda: np.ma.array(COMPLETE.astype(np.int16), mask=np.isnan(X)),
    "masked NaN": lambda: np.ma.array(X),
}
PLAIN_FORMS = {
    "array": lambda: X,
    "float16": lambda: X.astype(np.float16),
    "Fortran": lambda: np.asfortranarray(X, np.float32),
    "big-endian": lambda: X.astype(">f8"),
    "list": lambda: np.where(np.isnan(X), None, X).tolist(),
}
VARIANTS = [{}, {"scale": True}, {"p": 1}, {"refine": True}, {"init": "k-means||"}, {"init": "random"}]


@pytest.fixture(scope="module")
def expected():
    return KMeans(4, allow_missing=True).fit(X)


@pytest.mark.parametrize("form", NULLABLE_FORMS)
def test_nullable_input_is_accepted_by_default(form, expected):
    data = NULLABLE_FORMS[form]()
    model = KMeans(4).fit(data)
    assert_same_fit(model, expected)
    assert_same_bits(model.predict(data), model.labels_)
    assert_same_bits(model.predict(X), model.labels_)
    with pytest.raises(ValueError, match=r"missing value.*allow_missing=True"):
        KMeans(4, allow_missing=False).fit(data)


@pytest.mark.parametrize("form", PLAIN_FORMS)
def test_plain_input_requires_the_parameter(form, expected):
    data = PLAIN_FORMS[form]()
    row, column = np.argwhere(np.isnan(X))[0]
    with pytest.raises(ValueError, match=f"at row {row}, column {column}. Pass allow_missing=True"):
        KMeans(4).fit(data)
    assert_same_fit(KMeans(4, allow_missing=True).fit(data), expected)


def test_memory_mapped_file_gives_same_bits(tmp_path, expected):
    np.save(tmp_path / "rows.npy", X)
    assert_same_fit(KMeans(4, allow_missing=True).fit(np.load(tmp_path / "rows.npy", mmap_mode="r")), expected)


def test_invalid_parameter_is_rejected():
    with pytest.raises(ValueError, match='allow_missing must be True or False or "auto"'):
        KMeans(allow_missing="yes").fit(X)


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_prediction_follows_current_parameter(method):
    model = KMeans(4).fit(COMPLETE)
    with pytest.raises(ValueError, match="allow_missing=True"):
        getattr(model, method)(X)
    with pytest.warns(UserWarning, match="missing values in column 0 and 2 more, which had none in the fit"):
        result = getattr(model, method)(np.ma.masked_invalid(X))
    with warnings.catch_warnings(action="error"):
        assert_same_bits(getattr(model.set_params(allow_missing=True), method)(X), result)
    with pytest.raises(ValueError, match="missing value"):
        getattr(KMeans(4).fit(FRAME).set_params(allow_missing=False), method)(FRAME)


def test_only_new_missing_values_warn():
    model = KMeans(4).fit(FRAME.fillna({"b": 0}))
    with warnings.catch_warnings(action="error"):
        model.predict([[np.nan, 1, np.nan]])
    with pytest.warns(UserWarning, match="in column 'b', which"):
        model.predict([[np.nan, np.nan, 1]])


@pytest.mark.parametrize("parameters", [{}, {"scale": True}, {"metric": "cosine"}], ids=str)
@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinity_stays_an_error(parameters, value):
    frame = FRAME + 0.5
    model = KMeans(4, **parameters).fit(frame)
    frame.loc[200, "b"] = value
    for call in KMeans(4, **parameters).fit, model.predict, model.transform, model.score:
        with pytest.raises(ValueError, match=r"infinite value .* at row 200, column 'b'"):
            call(frame)


@pytest.mark.filterwarnings("ignore:Most rows")
@pytest.mark.parametrize("parameters", VARIANTS, ids=str)
@pytest.mark.parametrize("table", [FRAME, MIXED, MIXED.dropna()], ids=["numeric", "mixed", "complete"])
def test_blank_rows_change_nothing(table, parameters):
    table = table.dropna(how="all").reset_index(drop=True)
    padded = table.set_axis(2 * table.index + 1).reindex(range(2 * len(table) + 1))
    expected = KMeans(4, n_init=2, **parameters).fit(table)
    model = KMeans(4, n_init=2, **parameters).fit(padded)
    assert_same_fit(model, expected, slice(1, None, 2))
    assert (model.labels_[::2] == -1).all()
    assert_same_bits(model.predict(padded), model.labels_)
    assert_same_bits(np.isnan(model.transform(padded)), np.repeat(model.labels_[:, None] < 0, 4, axis=1))
    assert model.score(padded) == -model.inertia_
    assert model.describe().equals(expected.describe())


@pytest.mark.filterwarnings("ignore:Most rows")
def test_row_with_only_a_level_is_not_blank():
    model = KMeans(3).fit(MIXED)
    assert IS_BLANK.any()
    assert (model.labels_ >= 0).all()
    rows = pd.DataFrame({"a": np.nan, "b": np.nan, "c": np.nan, "level": ["low", "unseen", None, " "]})
    assert (model.predict(rows) >= 0).tolist() == [True, True, False, False]


def test_excluded_columns_do_not_make_a_row_nonblank():
    table = FRAME.assign(id=np.arange(300), name=[f"row {row}" for row in range(300)])
    with pytest.warns(UserWarning, match="excluded"):
        model = KMeans(4).fit(table)
    assert_same_bits(model.labels_ == -1, IS_BLANK)
    assert model.describe()["size"].sum() == np.count_nonzero(~IS_BLANK)
    assert_same_bits(model.predict(table), model.labels_)


def test_row_is_not_blank_once_all_numeric_columns_are_excluded():
    table = pd.DataFrame({"constant": [1, 1, None] * 4, "level": ["a", "b", None] * 4})
    model = KMeans(2).fit(table)
    assert model.describe()["size"].sum() == 12
    assert model.score(table) == -model.inertia_


def test_large_tables_are_predicted_after_an_incomplete_fit(expected):
    for rows in X, COMPLETE:
        assert_same_bits(expected.predict(np.tile(rows, (4, 1))), np.tile(expected.predict(rows), 4))
        assert_same_bits(expected.transform(np.tile(rows, (4, 1))), np.tile(expected.transform(rows), (4, 1)))


def test_missing_levels_alone_are_not_blank():
    table = pd.DataFrame({"x": ["a", "b", None] * 4, "y": ["c", "d", None] * 4})
    assert sorted(set(KMeans(3).fit(table).labels_)) == [0, 1, 2]


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])
@pytest.mark.parametrize("table", [FRAME, MIXED], ids=["numeric", "mixed"])
def test_trailing_separator_is_excluded(read_csv, table):
    data = read_csv(io.StringIO(table.to_csv(index=False, lineterminator=",\n")))
    with pytest.warns(UserWarning, match="all its values are missing"):
        model = KMeans(4).fit(data)
    assert list(model.ignored_features_) == [data.columns[-1]]
    assert np.isnan(model.cluster_centers_[:, -1].astype(float)).all()
    assert_same_bits(model.labels_, KMeans(4).fit(table).labels_)
    assert_same_bits(model.predict(table), model.labels_)


def test_table_without_values_is_rejected():
    with pytest.raises(ValueError, match="Every value of X is missing"):
        KMeans(2).fit(FRAME * np.nan)


def test_missing_booleans_in_numeric_table_are_missing_numbers():
    flags = np.where(np.isnan(X[:, 2]), np.nan, X[:, 2] > 0)
    expected = KMeans(4).fit(FRAME.assign(c=flags))
    nullable = FRAME.assign(c=pd.array(flags, "boolean"))
    for table in nullable, pl.from_pandas(nullable), nullable.astype({"c": object}):
        assert_same_fit(KMeans(4).fit(table), expected)


@pytest.mark.parametrize("parameters", VARIANTS, ids=str)
@pytest.mark.parametrize("table", [FRAME, MIXED], ids=["numeric", "mixed"])
def test_weights_act_as_copies(table, parameters):
    weights = adversarial_data.make_weights("counts", len(table))
    rows = np.repeat(np.arange(len(table)), weights)
    weighted = KMeans(4, n_init=2, **parameters).fit(table, sample_weight=weights)
    assert_same_fit(weighted, KMeans(4, n_init=2, **parameters).fit(table.iloc[rows]), rows)


def test_scales_come_from_observed_values():
    model = KMeans(4, scale=True).fit(FRAME)
    stds = np.nanstd(X, axis=0)
    expected = np.sqrt(oracle.compute_distances(X / stds, model.cluster_centers_ / stds))
    np.testing.assert_allclose(model.transform(FRAME)[~IS_BLANK], expected[~IS_BLANK], rtol=1e-9)


def test_mostly_missing_column_gives_no_false_association():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(4000) < 0.99, np.nan, rng.normal(size=4000))
    table = pd.DataFrame({"x": rng.normal(size=4000), "y": values, "noise": rng.choice(list("abcd"), 4000)})
    with pytest.warns(UserWarning, match="not associated"):
        assert list(KMeans(3).fit(table).ignored_features_) == ["noise"]


def test_column_observed_only_in_extreme_rows_is_scaled():
    table = pd.DataFrame({"x": [1e6, 2e6, *np.linspace(0, 1, 198)], "y": [1, 3, *[np.nan] * 198]})
    model = KMeans(3, scale=True).fit(table)
    assert sorted(model.cluster_centers_[:, 1].round(9)) == [1, 2, 3]


def test_extreme_rows_are_a_fraction_of_observed_values():
    """Half of the observed values are not outliers, although they are under 2% of the rows."""
    sparse_column = [0, 1, 2] * 6 + [100, 101, 102] * 6
    table = pd.DataFrame({"x": pd.Series(np.linspace(0, 1, 2000)), "y": pd.Series(sparse_column)})
    model = KMeans(1, scale=True).fit(table)
    row = pd.DataFrame({"x": [0.5], "y": [51 + np.std(sparse_column)]})
    np.testing.assert_allclose(model.transform(row), [[1]])


def test_cosine_reads_missing_as_zero():
    model = KMeans(4, metric="cosine").fit(FRAME + 0.5)
    assert_same_fit(model, KMeans(4, metric="cosine").fit(np.nan_to_num(X[~IS_BLANK] + 0.5)), ~IS_BLANK)
    assert (model.labels_[IS_BLANK] == -1).all()
    assert np.isnan(model.transform(X + 0.5)[IS_BLANK]).all()


@pytest.mark.parametrize("table", [FRAME, MIXED], ids=["numeric", "mixed"])
def test_seed_rows_are_completed(table):
    centers, indices = ckmeans.kmeans_plusplus(table, 20)
    assert FRAME.iloc[indices].isna().any(axis=None)
    np.testing.assert_allclose(centers[:, :3].astype(float), FRAME.iloc[indices].fillna(FRAME.mean()))


@pytest.mark.parametrize("table", [FRAME, MIXED], ids=["numeric", "mixed"])
def test_saved_model_keeps_missing_values_policy(table):
    model = KMeans(4, init=table[FRAME["a"].isna() & ~IS_BLANK][:4]).fit(table)
    file = io.BytesIO()
    model.save(file)
    for loaded in ckmeans.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        with warnings.catch_warnings(action="error"):
            assert_same_bits(loaded.predict(table.to_numpy()), model.labels_)
        assert_same_bits(loaded.labels_, model.labels_)
        assert_same_fit(loaded.fit(table), model)


@pytest.mark.parametrize("name", ["numeric", "mixed"])
def test_format_1_model_accepts_missing_values(name):
    model = ckmeans.load(Path(__file__).parents[1] / "storage" / "format_1" / f"{name}.npz")
    rows = np.array([model.cluster_centers_[1], [None] * model.n_features_in_], object)
    assert model.set_params(allow_missing=True).predict(rows).tolist() == [1, -1]


def test_warm_start_accepts_new_missing_values():
    model = KMeans(4, warm_start=True, tol=0).fit(FRAME.dropna())
    expected = KMeans(4, init=model.cluster_centers_, tol=0).fit(FRAME)
    assert_same_fit(model.fit(X), expected)
    with pytest.raises(ValueError, match="Every value of column 'b' is missing, but warm_start"):
        model.fit(FRAME.assign(b=np.nan))


@pytest.mark.parametrize("is_mixed", [False, True])
def test_sweep_finds_clusters(is_mixed):
    groups = np.arange(600) % 4
    rows = 8 * np.tile(np.eye(4), 3)[groups] + adversarial_data.PortableRandom(0).normal(600, 12)
    table = pd.DataFrame(remove_values(rows, 0.2)).reindex(range(610))
    if is_mixed:
        table["level"] = pd.Series(np.array(list("abcd"))[groups])
    result = ckmeans.sweep(table, range(2, 7))
    assert result.best.n_clusters == 4
    assert result.silhouettes[2] > 0.7
    assert_same_fit(result.best, KMeans(4).fit(table))
