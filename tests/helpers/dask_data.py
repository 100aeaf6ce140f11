"""Dask collections with uneven partitions, some of them empty."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from helpers import adversarial_data

PARTITION_LENGTHS = (0, 130, 1, 0, 269, 200, 0)
X = adversarial_data.make_rows("blobs", sum(PARTITION_LENGTHS), 5)


def make_mixed_table(n):
    """Return a table whose "town" levels depend on the row index, so that partitions have different level sets."""
    rng = np.random.default_rng(0)
    quartile = np.arange(n) * 4 // n
    towns = np.array(["Ulm", "Bath", "Oslo", None, "Agra", "Lyon"])[quartile + rng.integers(3, size=n)]
    sizes = np.array(["small", "medium", "large"])[(quartile + (rng.random(n) < 0.2)) % 3]
    x = quartile + rng.standard_normal(n)
    y = rng.integers(50, size=n) * (1 + quartile)
    names = [f"person {number}" for number in rng.permutation(n)]
    return pd.DataFrame({"x": x, "town": towns, "y": y, "size": sizes, "paid": x > 1, "id": names})


TABLE = make_mixed_table(sum(PARTITION_LENGTHS))


def to_dask_array(rows, lengths=PARTITION_LENGTHS):
    return da.from_array(rows, chunks=(lengths, *rows.shape[1:]))


def to_dask_array_of_unknown_length(rows, lengths=PARTITION_LENGTHS):
    array = to_dask_array(rows, lengths)
    return array[da.ones(len(rows), dtype=bool, chunks=(lengths,))]


def concat_partitions(partitions):
    """Build a Dask frame from pandas partitions, without converting any dtype."""
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(
            [dask.delayed(partition) for partition in partitions], meta=partitions[0].iloc[:0], verify_meta=False
        )


def split_partitions(table, lengths=PARTITION_LENGTHS):
    return [pd.DataFrame(table).iloc[start:end] for start, end in pairwise(np.cumsum([0, *lengths]))]


def to_dask_frame(table, lengths=PARTITION_LENGTHS):
    return concat_partitions(split_partitions(table, lengths))


DASK_CONVERTERS = [to_dask_array, to_dask_array_of_unknown_length, to_dask_frame]
