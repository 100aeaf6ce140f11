"""Selects the weighted rows that the local search works on.

The sample depends only on the sequence of rows and their weights: not on the shards, and not on whether a row has an
integer weight or is repeated.
"""

from __future__ import annotations

from functools import partial
from math import fsum
from typing import NamedTuple

import numpy as np

from .._core import kernel
from ..datasets.assigners import find_nearest_centers
from ..datasets.base import Dataset
from ..datasets.gather import gather_values
from ..datasets.shard import Shard
from ..datasets.weight_stats import get_weight_quantum, quantize_weights
from ..utils.rng import RandomStream

N_ROUGH_CENTERS = 16
STEP_BITS = 20  # significant bits of a stratum's step, so that its multiples add exactly
MAX_WATER_FILLING_ROUNDS = 8


class WeightedRows(NamedTuple):
    """Distinct rows, in ascending order of their index in the dataset."""

    indices: np.ndarray
    weights: np.ndarray
    hashes: np.ndarray


class SearchRows(NamedTuple):
    indices: np.ndarray
    weights: np.ndarray
    is_complete: bool  # whether these are all distinct rows of the dataset


def select_search_rows(dataset: Dataset, max_rows: int, n_draws: int, rng: RandomStream) -> SearchRows:
    """Return all distinct rows if there are at most `max_rows`, and otherwise an importance sample of `n_draws`."""
    quantum = get_weight_quantum(dataset.stats.total_weight)
    rows = dataset.map_reduce(partial(merge_rows, max_rows), _list_distinct_rows, max_rows, quantum)
    if rows is not None:
        return SearchRows(rows.indices, rows.weights, is_complete=True)
    uniform_rows = draw_rows(dataset, None, N_ROUGH_CENTERS, quantum, rng)
    rough_centers = dataset.create_centers(dataset.embed_rows(gather_values(dataset, uniform_rows.indices)))
    rows = draw_rows(dataset, rough_centers, n_draws, quantum, rng)
    return SearchRows(rows.indices, rows.weights, is_complete=False)


def draw_rows(
    dataset: Dataset, rough_centers: kernel.Centers | None, n_draws: int, quantum: float, rng: RandomStream
) -> WeightedRows:
    """Draw half by weight and half by weight × distance to `rough_centers`, or all by weight if that is None."""
    first_rows, shard_sums = zip(*dataset.map_shards(_sum_strata, rough_centers, quantum), strict=True)
    cumulative_sums = np.cumsum([np.zeros_like(shard_sums[0]), *shard_sums], axis=0)
    weights, max_draws = cumulative_sums[-1]
    strata = np.flatnonzero(weights)
    draw_counts = allocate_draws(strata, weights[strata], max_draws[strata], n_draws)
    significands, exponents = np.frexp(weights[strata] / draw_counts)
    steps = np.zeros_like(weights)
    steps[strata] = np.ldexp(np.floor(significands * 2**STEP_BITS), exponents - STEP_BITS)
    capacity = int(draw_counts.sum() * 1.001) + 2 * len(strata)  # the steps were rounded down
    prefix_weights = dict(zip(first_rows, cumulative_sums[:-1, 0], strict=True))
    arguments = (rough_centers, quantum, steps, prefix_weights, rng.draw_seed(), capacity)
    rows = dataset.map_reduce(partial(merge_rows, capacity), _draw_shard_rows, *arguments)
    assert rows is not None
    return rows


def allocate_draws(strata: np.ndarray, weights: np.ndarray, max_draws: np.ndarray, n_draws: int) -> np.ndarray:
    """Return the number of draws in each stratum, which is at least 1.

    A stratum of a few outliers cannot use the draws that its distance calls for, so they pass to the other strata.
    """
    by_weight = n_draws / 2 * weights / fsum(weights.tolist())
    draw_counts = max_draws.copy()
    is_active = by_weight < max_draws
    for _ in range(MAX_WATER_FILLING_ROUNDS):
        if not is_active.any():
            break
        potentials = np.ldexp(weights[is_active], (strata[is_active] - strata[is_active][-1]).astype(np.int32))
        remaining = n_draws - fsum(np.where(is_active, by_weight, max_draws).tolist())
        draw_counts[is_active] = by_weight[is_active] + max(remaining, 0) * potentials / fsum(potentials.tolist())
        is_saturated = is_active & (draw_counts >= max_draws)
        if not is_saturated.any():
            break
        is_active &= ~is_saturated
    return np.ceil(np.clip(draw_counts, 1, max_draws))


def merge_rows(max_rows: int, first: WeightedRows | None, second: WeightedRows | None) -> WeightedRows | None:
    """Merge the rows of two shards. None stands for more than `max_rows`."""
    if first is None or second is None:
        return None
    indices, weights, hashes = map(np.concatenate, zip(first, second, strict=True))
    order = np.argsort(indices)
    unique_hashes, first_positions, inverse = np.unique(hashes[order], return_index=True, return_inverse=True)
    if len(unique_hashes) > max_rows:
        return None
    unique_order = np.argsort(first_positions)
    merged_weights = np.bincount(inverse, weights[order], len(unique_hashes)).astype(np.float64)
    return WeightedRows(
        indices[order][first_positions[unique_order]], merged_weights[unique_order], unique_hashes[unique_order]
    )


def _list_distinct_rows(shard: Shard, max_rows: int, quantum: float) -> WeightedRows | None:
    shard.end_run()
    n_rows = shard.table.n_rows
    distinct_rows = kernel.DistinctRows(shard.reader, min(max_rows, n_rows), shard.thread_pool)
    block_rows = max_rows + max_rows // 8
    for start in range(0, n_rows, block_rows):
        end = min(start + block_rows, n_rows)
        indices = np.arange(start, end, dtype=np.int32)
        weights = quantize_weights(shard.weights, quantum, slice(start, end))
        if weights is None:
            weights = np.ones(len(indices))
        else:
            indices, weights = indices[weights > 0], weights[weights > 0]
        if not distinct_rows.add_rows(indices, weights):
            return None
    return _to_dataset_rows(shard, distinct_rows)


def _compute_strata(shard: Shard, rough_centers: kernel.Centers | None) -> np.ndarray | None:
    if rough_centers is None:
        return None
    labels = find_nearest_centers(shard.packed_rows, rough_centers, shard.thread_pool)
    return kernel.compute_strata(shard.reader, rough_centers, labels, shard.thread_pool)


def _sum_strata(shard: Shard, rough_centers: kernel.Centers | None, quantum: float) -> tuple[int, np.ndarray]:
    shard.strata = _compute_strata(shard, rough_centers)
    return shard.first_row, kernel.sum_strata(shard.reader, shard.strata, quantum)


def _draw_shard_rows(
    shard: Shard,
    rough_centers: kernel.Centers | None,
    quantum: float,
    steps: np.ndarray,
    prefix_weights: dict[int, np.ndarray],
    seed: int,
    capacity: int,
) -> WeightedRows | None:
    strata, shard.strata = shard.strata, None
    if strata is None:  # a shard that replaces a lost one has not run `_sum_strata`
        strata = _compute_strata(shard, rough_centers)
    capacity = min(capacity, shard.table.n_rows)
    prefix = prefix_weights[shard.first_row]
    indices, weights = kernel.draw_from_strata(shard.reader, strata, quantum, steps, prefix, seed, capacity)
    distinct_rows = kernel.DistinctRows(shard.reader, len(indices), shard.thread_pool)
    distinct_rows.add_rows(indices, weights)
    return _to_dataset_rows(shard, distinct_rows)


def _to_dataset_rows(shard: Shard, distinct_rows: kernel.DistinctRows) -> WeightedRows:
    indices, weights, hashes = distinct_rows.get_arrays()
    return WeightedRows(indices + np.int64(shard.first_row) if shard.first_row else indices, weights, hashes)
