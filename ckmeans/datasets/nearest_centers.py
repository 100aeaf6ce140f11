"""The few nearest centers of each row of a table, with their distances."""

from __future__ import annotations

from functools import partial

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Table
from . import heuristics
from .predictor import Predictor
from .shard import check_row_count

NEIGHBOR_DTYPE = np.dtype([("distance", np.float64), ("index", np.int32)], align=True)
NO_NEIGHBOR = np.array((np.nan, -1), NEIGHBOR_DTYPE)  # of a blank row


def find_neighbors(
    n_centers: int, predictor: Predictor, table: Table, thread_pool: ThreadPool, first_row: int = 0
) -> np.ndarray:
    """Return an array of shape (rows, `n_centers`) and type `NEIGHBOR_DTYPE`, nearest first."""
    check_row_count(table.n_rows)
    search = partial(search_neighbors, n_centers, predictor)
    return predictor.evaluate_rows(search, NO_NEIGHBOR, table, thread_pool, first_row)


def search_neighbors(n_centers: int, predictor: Predictor, table: Table, thread_pool: ThreadPool) -> np.ndarray | None:
    """Return None if a row is invalid."""
    space = predictor.space
    reader = space.create_reader(table)
    centers = predictor.get_centers(thread_pool, reader.is_sparse)
    neighbors = np.empty((table.n_rows, n_centers), NEIGHBOR_DTYPE)
    if isinstance(reader, kernel.SparseRowReader):
        lists = kernel.NeighborLists(neighbors["distance"], neighbors["index"])
        if not kernel.find_sparse_neighbors(reader, centers, lists, space.max_magnitude, thread_pool):
            return None
    elif table.n_rows <= heuristics.MAX_UNFILTERED_ROWS:
        powers = kernel.compute_pairwise_distances(reader, centers, False, space.max_magnitude, thread_pool)
        if powers is None:
            return None
        neighbors["index"] = np.argsort(powers, axis=1, kind="stable")[:, :n_centers]
        neighbors["distance"] = np.take_along_axis(powers, neighbors["index"], axis=1)
    else:
        encoding = heuristics.choose_encoding(reader, centers.p, centers.k, centers)
        packed = kernel.PackedRows(reader, encoding, centers.p, use_cache=False)
        lists = kernel.NeighborLists(neighbors["distance"], neighbors["index"])
        if not kernel.NeighborSearch(packed, centers.k, lists, thread_pool).assign(centers, space.max_magnitude):
            return None
    neighbors["distance"] = space.convert_powers(neighbors["distance"].ravel()).reshape(neighbors.shape)
    return neighbors
