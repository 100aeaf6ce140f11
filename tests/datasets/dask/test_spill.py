"""Spilling partitions to disk when they exceed the memory budget."""

import dask
import numpy as np
import pandas as pd
import psutil
import pytest

from ckmeans import KMeans
from ckmeans.datasets.dask import executors
from ckmeans.datasets.dask.spill import SpillBuffer
from ckmeans.input import read_table
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import TABLE, X, to_dask_array, to_dask_frame


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        X,
        np.asfortranarray(X),
        X.astype(">f4"),
        X > 0,
        pd.DataFrame({"a": X[:, 0].astype(np.int8), "b": X[:, 1]}),
    ],
)
@pytest.mark.parametrize("memory_budget", [0, 40_000])
def test_spilled_partitions_match_the_in_memory_fit(monkeypatch, tmp_path, table, memory_budget):
    monkeypatch.setattr(
        executors,
        "create_spill_buffer",
        lambda _, spill_directory: SpillBuffer(memory_budget, spill_directory=spill_directory),
    )
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        actual = KMeans(5).fit(to_dask_array(table) if isinstance(table, np.ndarray) else to_dask_frame(table))
    assert_same_fit(actual, KMeans(5).fit(table))
    assert not list(tmp_path.iterdir())


def count_open_files():
    process = psutil.Process()
    return process.num_handles() if psutil.WINDOWS else process.num_fds()


def test_partitions_over_the_budget_spill_to_one_file():
    # The budget covers the per-row state of 50 partitions, and the data of three.
    spill_buffer = SpillBuffer(50 * (32 * len(X) + X.nbytes // 32) + 3 * (2 * X.nbytes + 32 * len(X)))
    n_open_files = count_open_files()
    entries = [spill_buffer.add_table(read_table(X + index)) for index in range(50)]
    tables = [spill_buffer.get_table(entry) for entry in entries]
    assert [table.is_memory_mapped for table in tables] == [False] * 3 + [True] * 47
    assert count_open_files() <= n_open_files + 2
    tables.append(spill_buffer.get_table(spill_buffer.add_table(read_table(X + 50))))  # after the file was mapped
    spill_buffer.close()
    for index, table in enumerate(tables):
        assert_same_bits(table.numeric_blocks[0], X + index)


def test_per_row_state_over_the_memory_limit_raises(monkeypatch):
    monkeypatch.setattr(executors, "MEMORY_LIMIT", 32 * len(X))
    with pytest.raises(MemoryError, match="cannot be spilled"):
        KMeans(5).fit(to_dask_array(X))
