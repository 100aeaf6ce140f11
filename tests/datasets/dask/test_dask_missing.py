"""A Dask collection with missing values gives the bits of the same rows in memory."""

import numpy as np
import pytest

from ckmeans import KMeans
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import TABLE, X, to_dask_array, to_dask_frame
from helpers.incomplete_data import remove_values

# The first partition is complete, and the second is one blank row.
INCOMPLETE = np.concatenate([X[:130], np.full((1, 5), np.nan), remove_values(X[131:], 0.4)])
MIXED = TABLE.assign(x=INCOMPLETE[:, 0], y=INCOMPLETE[:, 1], empty=None).drop(columns="paid")
MIXED.loc[130, ["town", "size"]] = None


@pytest.mark.parametrize(
    "parameters", [{}, {"init": "k-means++"}, {"init": "k-means||", "scale": True}, {"metric": "cosine"}], ids=str
)
def test_array_matches_local_fit(parameters):
    weights = 1 + np.arange(len(X)) % 3 / 7
    expected = KMeans(7, allow_missing=True, **parameters).fit(INCOMPLETE, sample_weight=weights)
    rows = to_dask_array(INCOMPLETE)
    model = KMeans(7, allow_missing=True, **parameters).fit(rows, sample_weight=weights)
    assert_same_fit(model, expected)
    assert_same_bits(model.transform(rows), expected.transform(INCOMPLETE))
    assert model.score(rows, sample_weight=weights) == -model.inertia_


def test_only_masked_array_is_accepted_by_default():
    masked = np.ma.masked_invalid(INCOMPLETE)
    assert_same_fit(KMeans(7).fit(to_dask_array(masked)), KMeans(7).fit(masked))
    with pytest.raises(ValueError, match=r"row 130, column 0. Pass allow_missing=True"):
        KMeans(7).fit(to_dask_array(INCOMPLETE))


def test_frame_matches_local_fit():
    expected = KMeans(4).fit(MIXED)
    frame = to_dask_frame(MIXED)
    model = KMeans(4).fit(frame)
    assert expected.labels_[130] == -1
    assert_same_bits(model.labels_.compute(), expected.labels_)
    assert_same_bits(model.predict(frame).compute(), expected.labels_)
    assert model.describe().equals(expected.describe())
    assert model.ignored_features_ == expected.ignored_features_
