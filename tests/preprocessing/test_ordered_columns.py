"""A pandas or Arrow column that is declared ordered is measured by rank."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ckmeans import KMeans
from helpers.assertions import assert_same_bits
from helpers.mixed_data import make_mixed_frame
from helpers.saved_models import save_and_load

pytestmark = pytest.mark.filterwarnings("error")
SIZES = ["xs", "s", "m", "l", "xl", "xxl"]
CONVERTERS = {
    "pandas": lambda frame: frame,
    "pyarrow": pa.Table.from_pandas,
    "pandas arrow": lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
}


def make_sizes(ranks):
    return pd.Categorical.from_codes(ranks, SIZES, ordered=True)


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
@pytest.mark.parametrize("levels", [[1, 2, 3, 4, 5, 600], SIZES])
def test_six_levels_split_in_the_middle(convert, levels):
    model = KMeans(2).fit(convert(pd.DataFrame({"size": pd.Categorical(levels * 100, levels, ordered=True)})))
    assert model.cluster_centers_[model.labels_[:6], 0].tolist() == [levels[1]] * 3 + [levels[4]] * 3


@pytest.mark.parametrize("params", [{}, {"p": 1}, {"scale": False}, {"feature_weights": {"size": 4}}])
def test_ordered_column_acts_as_its_ranks(params):
    table = make_mixed_frame()
    ranks = np.array([0, 1, 2, 5])[pd.qcut(table["age"], 4, labels=False)]  # two levels do not occur
    model = KMeans(4, **params).fit(table.assign(size=make_sizes(ranks)))
    expected = KMeans(4, **params).fit(table.assign(size=ranks))
    assert model.inertia_ == expected.inertia_
    nearest_ranks = np.ceil(expected.cluster_centers_[:, -1].astype(float) - 0.5).astype(int)
    assert model.describe()["size"].tolist() == [SIZES[rank] for rank in nearest_ranks]
    new_ranks = np.arange(300) % 6
    for fitted in model, save_and_load(model):
        actual = fitted.transform(table.assign(size=np.array(SIZES)[new_ranks]))
        assert_same_bits(actual, expected.transform(table.assign(size=new_ranks)))


def test_missing_and_unseen_levels_have_the_median_rank():
    model = KMeans(2).fit(pd.DataFrame({"size": make_sizes([0, 0, 1, 5, 5, -1])}))
    distances = model.transform(pd.DataFrame({"size": ["s", None, "huge"]}))
    assert (distances == distances[0]).all()


def test_edited_center_moves_to_the_rank_of_its_level():
    table = pd.DataFrame({"size": make_sizes([0, 1, 4, 5])})
    model = KMeans(2, scale=False, init=[["xs"], ["xxl"]]).fit(table)
    model.cluster_centers_[0, 0] = "m"
    assert model.transform(table).tolist() == [[2, 4.5], [1, 3.5], [2, 0.5], [3, 0.5]]


def test_polars_enum_is_unordered():
    texts = SIZES * 20
    actual = KMeans(2).fit_transform(pl.DataFrame({"size": pl.Series(texts, dtype=pl.Enum(SIZES))}))
    assert_same_bits(actual, KMeans(2).fit_transform(pl.DataFrame({"size": texts})))


def test_chunks_with_conflicting_orders_raise():
    chunks = [pa.DictionaryArray.from_arrays([0, 1], levels, ordered=True) for levels in (["s", "m"], ["m", "s"])]
    with pytest.raises(ValueError, match="ordered column 'size' declare different levels"):
        KMeans(2).fit(pa.table({"size": pa.chunked_array(chunks)}))
