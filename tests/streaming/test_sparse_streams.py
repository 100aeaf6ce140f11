"""`MiniBatchKMeans` on sparse matrices."""

import numpy as np
import pytest
import scipy.sparse

from ckmeans import MiniBatchKMeans
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.blobs import is_same_partition
from helpers.saved_models import save_and_load, write_to_bytes
from helpers.streams import fit_stream, shrink_summary, split_rows

RNG = np.random.default_rng(0)
GROUPS = np.repeat(np.arange(4), 100)
DENSE_ROWS = np.repeat(np.eye(4), 5, axis=1)[GROUPS] * RNG.uniform(4, 5, (400, 20)) + (RNG.random((400, 20)) < 0.1)
X = scipy.sparse.csr_array(DENSE_ROWS)


@pytest.mark.filterwarnings("ignore:The fit excluded")
@pytest.mark.parametrize("params", [{}, {"metric": "cosine"}, {"scale": True}, {"feature_weights": {0: 0}}], ids=str)
def test_sorted_stream_finds_its_groups_and_resumes(params):
    actual, expected = MiniBatchKMeans(4, **params), MiniBatchKMeans(4, **params)
    with shrink_summary(60):
        for batch in [X[:1], *split_rows(X[1:], 20)]:
            actual = save_and_load(actual.partial_fit(batch))
            expected.partial_fit(batch.tocsc())
    assert_same_fit(actual, expected)
    assert is_same_partition(actual.predict(X), GROUPS)
    assert_same_bits(actual.labels_, actual.predict(batch))
    assert actual.describe()["size"] == pytest.approx([100] * 4)


@pytest.mark.parametrize(("first", "later"), [(X, DENSE_ROWS), (DENSE_ROWS, X)], ids=["sparse first", "dense first"])
def test_batches_take_the_form_of_the_first(first, later):
    actual = MiniBatchKMeans(4).partial_fit(first[:200]).partial_fit(later[200:])
    assert_same_fit(actual, fit_stream(first, 4, 200))


def test_partial_fit_continues_a_fit():
    assert is_same_partition(MiniBatchKMeans(4).fit(X[:300]).partial_fit(X[300:]).predict(X), GROUPS)


def test_invalid_batch_leaves_the_model_unchanged():
    model = MiniBatchKMeans(4).partial_fit(X)
    expected, batch = write_to_bytes(model.save), X[:3].copy()
    batch.data[-1] = np.inf
    with pytest.raises(ValueError, match="row 2"):
        model.partial_fit(batch)
    assert write_to_bytes(model.save) == expected


def test_width_costs_no_memory():
    wide = scipy.sparse.csr_array((X.data, X.indices, X.indptr), (400, 1 << 24))
    assert len(write_to_bytes(fit_stream(wide, 4, 100).save)) < 100_000


@pytest.mark.parametrize("first", [X, DENSE_ROWS], ids=["sparse first", "dense first"])
def test_empty_row_has_no_direction(first):
    empty_row = scipy.sparse.csr_array((1, 20))
    model = MiniBatchKMeans(4, metric="cosine").partial_fit(empty_row).partial_fit(first)
    assert model.partial_fit(empty_row).labels_.tolist() == [-1]
    batch = scipy.sparse.vstack([X[:2], empty_row, X[-1:]])
    assert_same_bits(model.partial_fit(batch).labels_, model.predict(batch))
    assert model.labels_[2] == -1
    assert model.describe()["size"].sum() == pytest.approx(403)
