"""Decides when the clusters of a stream are optimized again. Suite: mini_batch."""

from __future__ import annotations

from enum import Enum, auto
from math import fsum
from typing import NamedTuple

import numpy as np

from .._core import kernel
from ..utils.exact import sum_in_order
from .state import Stream

EXPECTED_LOSS_FACTOR = 2  # a cluster's loss is expected to grow up to this many times as fast as the stream's weight
MAX_UNEXPECTED_FRACTION = 0.01  # of the loss

# For a summary of sub-clusters.
MAX_MERGING_GROWTH = 2  # of the weight since the last search
MAX_SCATTER_RATIO = 1.25  # of the scatter within sub-clusters that a batch adds to the earlier one, per unit of weight
MAX_SHIFT_RATIO = 10  # of the squared shift of the stream's mean to its expected value in a shuffled stream
MIN_ROW_SEARCH_SHARE = 2  # in centers, that is k × a batch's share of the stream's weight
MIN_FULL_SEARCH_SHARE = 8
MAX_SEARCHED_ROWS = 1 << 14  # a larger batch goes to a refit, which samples it


class Action(Enum):
    """What follows the merge of a batch into the sub-clusters, in ascending order of cost."""

    NONE = auto()
    SEARCH_SUB_CLUSTERS = auto()
    SEARCH_ROWS = auto()  # undoes the merge, and searches the batch's rows and the old sub-clusters
    SEARCH_ROWS_FULLY = auto()  # the same, with the schedule of a fit
    REFIT = auto()


class Totals(NamedTuple):
    """Statistics of sub-clusters. The arrays have an entry for each cluster."""

    means: np.ndarray
    weights: np.ndarray
    between: np.ndarray  # the scatter between its sub-clusters, which is all that a search can lower
    weight: float
    within: float  # the scatter within all sub-clusters
    loss: float


def compute_total(values: np.ndarray) -> float:
    return fsum(values.tolist())


def compute_growth(stream: Stream, cluster_weights: np.ndarray) -> float:
    return compute_total(cluster_weights) / compute_total(stream.refit_weights)


def has_drifted(stream: Stream, growth: float, losses: np.ndarray, total_loss: float) -> bool:
    """Return whether `losses` exceed ``stream.refit_losses`` by so much that other centers may gain."""
    unexpected_losses = np.maximum(losses - stream.refit_losses * (1 + EXPECTED_LOSS_FACTOR * (growth - 1)), 0)
    return compute_total(unexpected_losses) > MAX_UNEXPECTED_FRACTION * total_loss


def compute_totals(sub_clusters: kernel.SubClusters, empty_means: np.ndarray) -> Totals:
    means, weights, scatters, between = sub_clusters.compute_totals(empty_means)
    within = compute_total(scatters)
    return Totals(means, weights, between, compute_total(weights), within, within + compute_total(between))


def choose_action(stream: Stream, old: Totals, new: Totals, n_rows: int) -> Action:
    """`old` and `new` are the totals before and after the merge of a batch of `n_rows`."""
    if new.loss == 0 or stream.is_seeded:
        return Action.NONE
    if not new.weights.all():
        return Action.REFIT
    n_centers = len(new.weights) * (1 - old.weight / new.weight)
    if is_too_coarse(old, new) or (n_centers >= MIN_ROW_SEARCH_SHARE and has_shifted_mean(old, new, n_rows)):
        if n_rows > MAX_SEARCHED_ROWS:
            return Action.REFIT
        return Action.SEARCH_ROWS_FULLY if n_centers >= MIN_FULL_SEARCH_SHARE else Action.SEARCH_ROWS
    growth = compute_growth(stream, new.weights)
    if growth >= MAX_MERGING_GROWTH or has_drifted(stream, growth, new.between, new.loss):
        return Action.SEARCH_SUB_CLUSTERS
    return Action.NONE


def is_too_coarse(old: Totals, new: Totals) -> bool:
    """Return whether the merge has combined rows so far apart that they may need different centers."""
    expected = old.within * (1 + MAX_SCATTER_RATIO * (new.weight / old.weight - 1))
    return new.within - expected > MAX_UNEXPECTED_FRACTION * new.loss


def has_shifted_mean(old: Totals, new: Totals, n_rows: int) -> bool:
    """Return whether a batch has moved the mean of the stream by more than chance would.

    In many dimensions the old clusters then divide its groups and mix the parts, without a notable rise in the scatter.
    """
    old_mean, mean = (sum_in_order(side.means * (side.weights / side.weight)[:, None], 0) for side in (old, new))
    variance = (new.loss + compute_total(new.weights * sum_in_order(np.square(new.means - mean), 1))) / new.weight
    share = 1 - old.weight / new.weight
    return compute_total(np.square(mean - old_mean)) * n_rows * (1 - share) > MAX_SHIFT_RATIO * variance * share * share
