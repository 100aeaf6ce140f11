"""Fits on memory-mapped files."""

import tracemalloc

import numpy as np
import pytest

from ckmeans import KMeans
from ckmeans.datasets import heuristics
from ckmeans.datasets.dispatch import open_dataset
from ckmeans.spaces.numeric import Space
from helpers import adversarial_data
from helpers.assertions import assert_same_bits, assert_same_fit

X = adversarial_data.make_rows("blobs", 5000, 24)


@pytest.fixture
def save_and_map(tmp_path, monkeypatch):
    """Return a function that saves rows and memory-maps them.

    The memory budget is 0, so a small file is streamed like a large one.
    """
    monkeypatch.setattr(heuristics, "FIXED_BUDGET_BYTES", 0)

    def create_memmap(rows, mode="r"):
        np.save(tmp_path / "rows.npy", rows)
        return np.load(tmp_path / "rows.npy", mmap_mode=mode)

    return create_memmap


@pytest.mark.parametrize(
    "params",
    [{}, {"init": "k-means||"}, {"init": "random", "n_init": 2}, {"p": 1}, {"metric": "cosine"}, {"scale": True}],
    ids=str,
)
def test_memory_mapped_fit_matches_the_in_memory_fit(save_and_map, params):
    rows = save_and_map(X)
    weights = adversarial_data.make_weights("fractions", len(X))
    actual, expected = (KMeans(40, **params).fit(source, sample_weight=weights) for source in (rows, X))
    assert_same_fit(actual, expected)
    assert_same_bits(actual.predict(rows), expected.labels_)
    assert actual.score(rows, sample_weight=weights) == -expected.inertia_


@pytest.mark.parametrize("rows", [np.asfortranarray(X), X.astype(">f4"), X.astype(np.float16), X > 0])
def test_strided_view_of_any_layout(save_and_map, rows):
    assert_same_fit(KMeans(7).fit(save_and_map(rows)[::2, 3:]), KMeans(7).fit(rows[::2, 3:]))


def test_raw_file_with_an_unaligned_offset(tmp_path):
    (tmp_path / "rows").write_bytes(b"odd" + X.tobytes())
    assert_same_fit(KMeans(7).fit(np.memmap(tmp_path / "rows", X.dtype, "r", 3, X.shape)), KMeans(7).fit(X))


def test_invalid_value_is_reported_with_its_row(save_and_map):
    rows = save_and_map(X, "r+")
    rows[4321, 5] = np.inf
    for call in KMeans(3).fit, KMeans(3).fit(X).predict:
        with pytest.raises(ValueError, match="row 4321, column 5"):
            call(rows)


@pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")
@pytest.mark.parametrize(("n_columns", "k"), [(3, 100), (12, 100), (32, 500)])
def test_memory_per_row_is_at_most_32_bytes(save_and_map, n_columns, k):
    def measure_peak_memory(n_rows):
        rows = save_and_map(np.random.default_rng(0).random((n_rows, n_columns), np.float32))
        tracemalloc.start()
        try:
            model = KMeans(k, init="k-means++", max_iter=2, n_threads=1).fit(rows)
            model.score(rows)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert 4 <= (measure_peak_memory(60_000) - measure_peak_memory(20_000)) / 40_000 <= 4 * 8


def test_rows_resolved_by_bounds_are_not_read(save_and_map):
    """Reverse the rows in the file between passes.

    The change is visible only once center drift invalidates the bounds.
    """
    points = 100 * np.eye(2, X.shape[1])
    rows = save_and_map(X / np.abs(X).max() + points[np.arange(len(X)) % 2], "r+")
    with open_dataset(rows, None, KMeans(2)._validate_config()) as dataset:
        dataset.set_space(Space(X.shape[1]), 2)
        dataset.start_run(dataset.create_centers(points))
        dataset.assign(dataset.create_centers(points))
        rows[:] = rows[::-1].copy()
        assert dataset.assign(dataset.create_centers(points + 1)).n_moved == 0
        assert dataset.assign(dataset.create_centers(points + 50)).n_moved == len(X)
