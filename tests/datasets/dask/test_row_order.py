"""Labels and weights stay with their rows when a partition's row order differs between computations."""

from itertools import count

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans, sweep
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import X, to_dask_array, to_dask_frame

RNG = np.random.default_rng(0)
FEATURES = ["a", "b"]
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "key": RNG.integers(40, size=len(X)), "weight": RNG.random(len(X))})
LOOKUP_TABLE = pd.DataFrame({"key": range(40), "extra": range(40)})
INITIAL_CENTERS = X[:4, :2]
MODEL = KMeans(4, init=INITIAL_CENTERS).fit(TABLE[FEATURES])

SHUFFLES = {
    "set_index": lambda frame: frame.set_index("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(LOOKUP_TABLE, npartitions=3), on="key", broadcast=False),
    "sort_values": lambda frame: frame.sort_values("key"),
}


@pytest.fixture(params=["disk", "p2p"])
def each_shuffle_method(request):
    """Parametrize a test over the default methods of the threaded scheduler and of a cluster."""
    if request.param == "p2p":
        request.getfixturevalue("client")
    with dask.config.set({"dataframe.shuffle.method": request.param}):
        yield


def make_shuffled_frame(shuffle):
    return SHUFFLES[shuffle](dd.from_pandas(TABLE, npartitions=4))


def permute_rows(partition):
    return partition.sample(frac=1).reset_index(drop=True)


def assert_labels_match_rows(labeled_table):
    assert len(labeled_table)
    assert_same_bits(labeled_table["cluster"], MODEL.predict(labeled_table[FEATURES]))


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_assigned_predictions_match_their_rows(each_shuffle_method, shuffle, tmp_path):
    frame = make_shuffled_frame(shuffle)
    labeled = frame.assign(cluster=MODEL.predict(frame[FEATURES]))
    labeled.to_parquet(tmp_path)
    assert_labels_match_rows(pd.read_parquet(tmp_path))
    assert_labels_match_rows(labeled.compute())
    # The optimizer pushes each of these operations toward the shuffle.
    assert_labels_match_rows(labeled.head(20))
    if shuffle != "merge":  # Dask cannot compute the tail of any p2p merge
        assert_labels_match_rows(labeled.tail(20))
    assert_labels_match_rows(labeled[labeled["weight"] > 0.5].compute())
    assert_labels_match_rows(labeled[labeled["cluster"] > 0][[*FEATURES, "cluster"]].compute())


def test_fit_predict_matches_the_rows_after_a_shuffle(each_shuffle_method):
    frame = make_shuffled_frame("set_index")
    labels = KMeans(4, init=INITIAL_CENTERS).fit_predict(frame[FEATURES])
    assert isinstance(labels, dd.Series)
    labeled = frame.assign(cluster=labels).compute()
    assert_same_bits(labeled["cluster"].to_numpy(), KMeans(4, init=INITIAL_CENTERS).fit_predict(labeled[FEATURES]))


def test_predictions_are_a_series_with_the_index_of_the_frame():
    table = TABLE[FEATURES].set_axis([f"row {row:03}" for row in range(len(TABLE))])
    frame = dd.from_pandas(table, npartitions=4)
    labels = MODEL.predict(frame)
    assert labels.divisions == frame.divisions
    assert len(labels) == len(table)
    pd.testing.assert_series_equal(labels.compute(), pd.Series(MODEL.labels_, table.index), check_index_type=False)
    assert_same_bits(labels.partitions[1], MODEL.predict(frame.partitions[1].compute()))


def assert_weights_match_rows(frame):
    """From given centers, a fit does not depend on the order of the rows."""
    expected = KMeans(4, init=INITIAL_CENTERS).fit(TABLE[FEATURES], sample_weight=2 * TABLE["weight"])
    actual = KMeans(4, init=INITIAL_CENTERS).fit(frame[FEATURES], sample_weight=2 * frame["weight"])
    assert_same_bits(actual.cluster_centers_, expected.cluster_centers_)
    assert actual.score(frame[FEATURES], sample_weight=2 * frame["weight"]) == -expected.inertia_


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_weights_from_the_same_frame_stay_with_their_rows(each_shuffle_method, shuffle):
    assert_weights_match_rows(make_shuffled_frame(shuffle))


def test_partitions_that_are_permuted_in_every_computation():
    frame = to_dask_frame(TABLE).map_partitions(permute_rows)
    assert_weights_match_rows(frame)
    assert_labels_match_rows(frame.assign(cluster=MODEL.predict(frame[FEATURES])).compute())


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_weights_by_position_raise_until_the_frame_is_persisted(each_shuffle_method, shuffle):
    frame = make_shuffled_frame(shuffle)
    model = KMeans(4, init=INITIAL_CENTERS)
    for weights in TABLE["weight"].to_numpy(), frame["weight"].to_dask_array():
        for method in model.fit, MODEL.score:
            with pytest.raises(ValueError, match="by position: X is the result of a shuffle"):
                method(frame[FEATURES], sample_weight=weights)
    with pytest.raises(ValueError, match="by position: sample_weight is the result of a shuffle"):
        model.fit(frame[FEATURES].to_dask_array(), sample_weight=frame["weight"])
    assert MODEL.score(frame[FEATURES], sample_weight=2) == -2 * MODEL.inertia_

    frame = frame.persist()
    table = frame.compute()
    model.fit(frame[FEATURES], sample_weight=frame["weight"].to_dask_array())
    assert_same_fit(model, KMeans(4, init=INITIAL_CENTERS).fit(table[FEATURES], sample_weight=table["weight"]))


def test_invalid_weights_from_the_same_frame_raise():
    frame = to_dask_frame(TABLE.assign(weight=np.where(TABLE.index == 437, -1.0, 1.0)))
    with pytest.raises(ValueError, match=r"negative \(-1.0\) at row 437"):
        KMeans(4).fit(frame[FEATURES], sample_weight=frame["weight"])
    with pytest.raises(ValueError, match="Apply the same row filters"):
        KMeans(4).fit(frame[frame["key"] > 0][FEATURES], sample_weight=frame["weight"])
    empty = frame[frame["key"] < 0]
    with pytest.raises(ValueError, match="no rows"):
        KMeans(4).fit(empty[FEATURES], sample_weight=empty["weight"])


@pytest.mark.parametrize("is_frame", [False, True])
@pytest.mark.parametrize("fit", [lambda X: KMeans(4).fit(X), lambda X: sweep(X, [4]).best], ids=["fit", "sweep"])
def test_labels_raise_if_the_rows_are_reordered(is_frame, fit):
    call_counter = count()

    def reverse_after_first_call(partition):
        return partition[::-1] if len(partition) == 269 and next(call_counter) else partition

    if is_frame:
        data = to_dask_frame(X).map_partitions(reverse_after_first_call, meta=pd.DataFrame(X[:0]))
    else:
        data = to_dask_array(X).map_blocks(reverse_after_first_call, meta=X[:0])
    labels = fit(data).labels_
    assert_same_bits(labels[:100], KMeans(4).fit(X).labels_[:100])
    with pytest.raises(RuntimeError, match="partition 4 of X now has its rows in another order"):
        dask.compute(labels)
