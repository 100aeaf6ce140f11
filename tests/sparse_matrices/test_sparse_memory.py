"""The memory bound of a sparse fit, and the parts of the solvers that exist for it."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from ckmeans import KMeans
from ckmeans._core import kernel
from ckmeans.solvers.lloyd import create_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:The fit reached max_iter")


@pytest.mark.parametrize("params", [{"metric": "cosine"}, {"init": "k-means++"}], ids=str)
def test_nearly_dense_centers_stay_within_the_memory_bound(params):
    n_rows, n_columns, row_length, k = 60_000, 60_000, 50, 50
    rng = np.random.default_rng(0)
    columns, values = rng.integers(n_columns, size=(n_rows, row_length)), rng.random((n_rows, row_length))
    columns[:, :2], values[:, :2] = [0, 1], rng.uniform(-20, 20, (n_rows, 2))  # balances the clusters
    offsets = np.arange(n_rows + 1, dtype=np.int32) * row_length
    X = scipy.sparse.csr_array((values.ravel(), columns.ravel().astype(np.int32), offsets), (n_rows, n_columns))
    X.sum_duplicates()
    tracemalloc.start()
    try:
        KMeans(k, max_iter=3, n_init=1, n_threads=2, **params).fit(X)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes <= 12 * X.nnz + 64 * n_rows + 4 * 8 * k * n_columns + 32 * 2**20


def test_checkpoint_matches_only_equal_sparse_centers():
    points = np.array([[1.0, 0, 2], [0, 3, 4]])
    matches_checkpoint = create_checkpoint(SimpleNamespace(is_sparse=True), kernel.SparseCenters(points))
    assert matches_checkpoint(kernel.SparseCenters(points.copy()))
    for other in (points[::-1], points[:, ::-1], -points, points * (1 + 2**-52), points + 1):
        assert not matches_checkpoint(kernel.SparseCenters(other))
