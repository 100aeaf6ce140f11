"""The optimal loss of one column, by methods that share no code with the package."""

from fractions import Fraction
from functools import cache
from itertools import accumulate, product

import numpy as np


def list_exact_rows(values, weights):
    weights = np.ones(len(values)) if weights is None else weights
    return [(Fraction(float(value)), Fraction(float(weight))) for value, weight in zip(values, weights, strict=True)]


def compute_cluster_loss(rows, p):
    """Return the exact loss of (value, weight) pairs about their exact mean or median."""
    total_weight = sum(weight for _, weight in rows)
    if not total_weight:
        return 0
    if p == 2:
        center = sum(value * weight for value, weight in rows) / total_weight
    else:
        rows = sorted(rows)
        cumulative_weights = accumulate(weight for _, weight in rows)
        center = next(
            row[0] for row, weight in zip(rows, cumulative_weights, strict=True) if 2 * weight >= total_weight
        )
    return sum(weight * abs(value - center) ** p for value, weight in rows)


def compute_exact_loss(values, weights, labels, p):
    rows = list_exact_rows(values, weights)
    return sum(
        compute_cluster_loss([row for row, label in zip(rows, labels, strict=True) if label == cluster], p)
        for cluster in set(labels)
    )


def find_brute_force_loss(values, weights, k, p):
    """Try every labeling, including those whose clusters are not intervals."""
    labelings = product([0], *[range(k)] * (len(values) - 1))
    return min(compute_exact_loss(values, weights, labels, p) for labels in labelings)


def find_exact_optimal_loss(values, weights, k, p):
    """The textbook dynamic program over intervals, in rational arithmetic."""
    totals = {}
    for value, weight in list_exact_rows(values, weights):
        totals[value] = totals.get(value, 0) + weight
    rows = sorted(totals.items())
    get_cost = cache(lambda start, end: compute_cluster_loss(rows[start:end], p))
    losses = [get_cost(0, end) for end in range(len(rows) + 1)]
    for _ in range(k - 1):
        losses = [min(losses[start] + get_cost(start, end) for start in range(end + 1)) for end in range(len(losses))]
    return losses[-1]


def find_optimal_losses(values, weights, max_k, p):
    """The same for each k from 1 to `max_k` in float64, for thousands of values near the origin."""
    values, inverse = np.unique(values, return_inverse=True)
    weights = np.bincount(inverse, weights).astype(float)
    weight_sums, sums, square_sums = (np.append(0, np.cumsum(weights * values**power)) for power in range(3))
    losses = np.zeros((max_k, len(values) + 1))
    for end in range(1, len(values) + 1):
        if p == 2:
            costs = square_sums[end] - square_sums[:end]
            costs -= (sums[end] - sums[:end]) ** 2 / (weight_sums[end] - weight_sums[:end])
        else:
            medians = weight_sums.searchsorted((weight_sums[:end] + weight_sums[end]) / 2) - 1
            costs = sums[end] + sums[:end] - 2 * sums[medians]
            costs -= values[medians] * (weight_sums[end] + weight_sums[:end] - 2 * weight_sums[medians])
        losses[0, end] = costs[0]
        losses[1:, end] = (losses[:-1, :end] + costs).min(axis=1)
    return losses[:, -1]
