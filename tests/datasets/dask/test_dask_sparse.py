"""Dask arrays with CSR chunks, on a cluster and when they are spilled to disk."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse

from ckmeans import KMeans
from ckmeans.datasets.dask import executors
from ckmeans.datasets.dask.spill import SpillBuffer
from ckmeans.input import read_table
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.sparse_data import make_documents

X = scipy.sparse.vstack([make_documents(300, 40), scipy.sparse.csr_array((9, 40))], "csr")
CHUNKS = da.from_array(X.toarray(), ((100, 0, 200, 9), 40)).map_blocks(scipy.sparse.csr_matrix)
WEIGHTS = np.arange(309) % 3 / 7
each_variant = pytest.mark.parametrize(
    "params",
    [
        {},
        {"metric": "cosine", "init": "k-means||"},
        {"scale": True, "feature_weights": {0: 0, 1: 9}, "init": "random"},
        {"init": 50 * np.eye(4, 40)},
    ],
    ids=["default", "cosine", "scaled", "relocation"],
)


@each_variant
def test_chunks_give_the_bits_of_the_whole_matrix(each_scheduler, params):
    actual, expected = (KMeans(4, **params).fit(rows, sample_weight=WEIGHTS) for rows in (CHUNKS, X))
    assert_same_fit(actual, expected)
    assert_same_bits(actual.predict(CHUNKS), expected.labels_)
    assert_same_bits(actual.transform(CHUNKS), expected.transform(X))
    assert actual.score(CHUNKS) == expected.score(X)


@each_variant
def test_spilled_chunks_give_the_same_bits(monkeypatch, params):
    monkeypatch.setattr(executors, "create_spill_buffer", lambda *_: SpillBuffer(0))
    assert_same_fit(*(KMeans(4, **params).fit(rows, sample_weight=WEIGHTS) for rows in (CHUNKS, X)))


@pytest.mark.parametrize("matrix", [X, X.astype(np.int8), X[300:]], ids=["float64", "int8", "empty"])
def test_a_spilled_chunk_is_read_from_the_file(matrix):
    spill_buffer = SpillBuffer(0)
    entry = spill_buffer.add_table(read_table(matrix))
    assert entry.table.sparse.nbytes == 0
    spilled = spill_buffer.get_table(entry).sparse
    assert all(array.base is spill_buffer.mapping for array in (spilled.offsets, spilled.columns, spilled.values))
    spill_buffer.close()
    np.testing.assert_array_equal(spilled.to_dense(), matrix.toarray())
