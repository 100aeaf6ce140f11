"""A reference k-means in NumPy and exact integer arithmetic. It shares no code with the package.

Results are bit-exact for p = 1 and p = 2. Other values of p use NumPy's power function, and are accurate to rounding
error. NaN is a missing value.
"""

import math
from bisect import bisect_right
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

# Multiplying any float64 by 2^FRACTION_BITS gives an integer: its 53-bit mantissa, shifted left.
FRACTION_BITS = 1127
PRODUCT_SCALE = 1 << 2 * FRACTION_BITS


def to_fixed_point(values):
    """Return values × 2^FRACTION_BITS exactly, as Python ints."""
    mantissas, exponents = np.frexp(np.asarray(values, np.float64))
    return (mantissas * 2.0**53).astype(np.int64).astype(object) << (exponents + (FRACTION_BITS - 53)).astype(object)


def compute_weighted_sum(values, weights=None):
    """Return Σ weights × values exactly, as a Fraction."""
    return Fraction(
        int((to_fixed_point(values) * to_fixed_point(np.ones(len(values)) if weights is None else weights)).sum()),
        PRODUCT_SCALE,
    )


def to_float_arrays(X, weights):
    X = np.asarray(X, np.float64)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, np.float64)
    return X, np.where(find_blank_rows(X), 0, weights)


def find_blank_rows(X):
    return np.isnan(np.asarray(X, np.float64)).all(axis=1)


def to_sort_keys(X):
    """Return rows in which missing values compare equal, and above every number."""
    return np.where(np.isnan(X), np.inf, X + 0.0)


def fill_missing(rows, X, weights):
    """Replace each missing value of `rows` by the mean of that column of X."""
    return np.where(np.isnan(rows), compute_mean(X, weights), rows) if np.isnan(rows).any() else rows


def apply_to_observed(find_center, X, weights):
    """Call `find_center` on the observed values of each column. A column with none of positive weight gives NaN."""
    masks = ~np.isnan(X.T) & (weights > 0)
    columns = zip(X.T, masks, strict=True)
    return np.array(
        [find_center(column[mask, None], weights[mask])[0] if mask.any() else np.nan for column, mask in columns]
    )


def compute_paired_distances(A, B, p=2):
    """Return distance^p between corresponding rows of A and B, in the reference summation order.

    Term j is added to partial sum j mod 8, and the eight partial sums are reduced pairwise.
    """
    diffs = np.abs(np.asarray(A, np.float64) - np.asarray(B, np.float64))
    diffs[np.isnan(diffs)] = 0
    if p == math.inf:
        return diffs.max(axis=-1)
    if p == 1:
        terms = diffs
    elif p == 2:
        terms = diffs * diffs
    else:
        terms = diffs**p
    partial_sums = np.zeros((*terms.shape[:-1], 8))
    for start in range(0, terms.shape[-1], 8):
        block = terms[..., start : start + 8]
        partial_sums[..., : block.shape[-1]] += block
    s = np.moveaxis(partial_sums, -1, 0)
    return ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))


def compute_distances(X, centers, p=2):
    """Return the matrix of distance^p from each row to each center."""
    X = np.asarray(X, np.float64)
    centers = np.asarray(centers, np.float64)
    batch_size = 1 + 100_000 // centers.size
    return np.concatenate(
        [compute_paired_distances(X[i : i + batch_size, None], centers, p) for i in range(0, len(X), batch_size)]
    )


def find_nearest(X, centers, p=2):
    """Return the index of each row's nearest center. Ties go to the lowest index, and a blank row gets −1."""
    return np.where(find_blank_rows(X), -1, compute_distances(X, centers, p).argmin(axis=1))


def compute_loss(X, centers, labels, weights=None, p=2):
    """Return the exact loss, as a Fraction."""
    return compute_weighted_sum(compute_paired_distances(X, centers[labels], p), weights)


def compute_mean(X, weights=None):
    """Return the column means: each exact sum, rounded once, divided by the exact total weight, rounded once."""
    X, weights = to_float_arrays(X, weights)
    if np.isnan(X).any():
        return apply_to_observed(compute_mean, X, weights)
    if (weights == 1).all():
        sums = [math.fsum(column) for column in X.T.tolist()]
    else:
        sums = [total / PRODUCT_SCALE for total in to_fixed_point(weights) @ to_fixed_point(X)]
    return (np.array(sums) + 0.0) / math.fsum(weights)  # adding 0.0 converts −0 to +0


def compute_median(X, weights=None):
    """Return the weighted median of each column.

    If two adjacent values split the total weight exactly in half, the median is their midpoint.
    """
    X, weights = to_float_arrays(X, weights)
    permutation = np.argsort(X, axis=0)
    sorted_values = np.take_along_axis(X, permutation, 0)
    cumulative_weights = to_fixed_point(weights)[permutation].cumsum(axis=0)
    columns = np.arange(X.shape[1])
    lower = (2 * cumulative_weights >= cumulative_weights[-1]).argmax(axis=0)
    upper = (2 * cumulative_weights > cumulative_weights[-1]).argmax(axis=0)
    return (sorted_values[lower, columns] + sorted_values[upper, columns]) / 2 + 0.0


def find_lp_center(X, weights=None, p=2):
    """Return the point that minimizes Σ weight × distance^p, by bisection on the derivative unless p is 1 or 2."""
    X, weights = to_float_arrays(X, weights)
    if np.isnan(X).any():
        return apply_to_observed(partial(find_lp_center, p=p), X, weights)
    if p in (1, 2):
        return compute_mean(X, weights) if p == 2 else compute_median(X, weights)
    low = X.min(axis=0)
    high = X.max(axis=0)
    for _ in range(100):
        middle = (low + high) / 2
        is_increasing = weights @ (np.sign(middle - X) * np.abs(middle - X) ** (p - 1)) > 0
        low = np.where(is_increasing, low, middle)
        high = np.where(is_increasing, middle, high)
    return (low + high) / 2


class Step(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    moved: int


class RunResult(NamedTuple):
    steps: list[Step]
    n_iter: int
    converged: bool


def relocate_empty_clusters(X, has_weight, centers, labels, p):
    """Return new labels, in which each empty cluster gets one of the farthest rows and all duplicates of that row."""
    empty_clusters = sorted(set(range(len(centers))) - set(labels[has_weight].tolist()))
    if not empty_clusters:
        return labels
    assigned_distances = compute_paired_distances(X, centers[labels], p)[has_weight]
    keys = to_sort_keys(X)
    farthest_first = sorted(
        set(zip((-assigned_distances).tolist(), map(tuple, keys[has_weight].tolist()), strict=True))
    )
    labels = labels.copy()
    for cluster, (negated_distance, row) in zip(empty_clusters, farthest_first, strict=False):
        if negated_distance:  # with missing values, even distinct rows can all be at distance 0
            labels[(row == keys).all(axis=1)] = cluster
    return labels


def update_centers(X, weights, centers, labels, p):
    member_masks = [(labels == cluster) & (weights > 0) for cluster in range(len(centers))]
    new_centers = [
        find_lp_center(X[mask], weights[mask], p) if mask.any() else previous_center
        for mask, previous_center in zip(member_masks, centers, strict=True)
    ]
    return fill_missing(np.array(new_centers), X, weights)


def run_lloyd(X, centers, weights=None, *, max_iter=300, tol=1e-4, p=2):
    """Run Lloyd's algorithm from `centers`, and record a Step for each assignment."""
    X, weights = to_float_arrays(X, weights)
    centers = fill_missing(np.array(centers, np.float64), X, weights)
    has_weight = weights > 0
    k = len(centers)
    distinct_rows = np.unique(to_sort_keys(X[has_weight]), axis=0)
    distinct_rows = fill_missing(np.where(np.isinf(distinct_rows), np.nan, distinct_rows), X, weights)
    total_weight = math.fsum(weights)
    variance = (
        float(compute_weighted_sum(compute_paired_distances(X, compute_mean(X, weights)), weights))
        / total_weight
        / X.shape[1]
    )
    steps = []

    def assign_labels(centers, previous_labels):
        """Append a Step. Return the reassigned weight, and whether all clusters are nonempty."""
        labels = find_nearest(X, centers, p)
        moved = has_weight & (labels != previous_labels)
        steps.append(Step(centers, labels, float(compute_loss(X, centers, labels, weights, p)), int(moved.sum())))
        return math.fsum(weights[moved]), len(set(labels[has_weight].tolist())) == k

    moved_weight, all_nonempty = assign_labels(centers, -1)
    for n_iter in range(1, max_iter + 1):
        previous_centers = centers
        labels = steps[-1].labels
        if len(distinct_rows) < k:
            centers = distinct_rows[np.minimum(np.arange(k), len(distinct_rows) - 1)]
        elif all_nonempty or steps[-1].inertia > 0:
            labels = relocate_empty_clusters(X, has_weight, previous_centers, labels, p)
            centers = update_centers(X, weights, previous_centers, labels, p)
        # Brent's cycle detection: compare with the last step whose index is a power of two.
        cycle_checkpoint = steps[2 ** (n_iter - 1).bit_length() // 2]
        if centers.tobytes() in (previous_centers.tobytes(), cycle_checkpoint.centers.tobytes()):
            return RunResult(steps, n_iter, True)
        shift = math.fsum(compute_paired_distances(centers, previous_centers))
        within_tolerance = (
            tol > 0 and all_nonempty and moved_weight <= math.sqrt(tol) * total_weight and shift <= tol * variance
        )
        moved_weight, all_nonempty = assign_labels(centers, labels)
        if len(distinct_rows) < k or (within_tolerance and all_nonempty):
            return RunResult(steps, n_iter, True)
    return RunResult(steps, max_iter, steps[-1].moved == 0 and all_nonempty)


class RandomStream:
    def __init__(self, seed):
        self.bit_generator = np.random.PCG64(seed)

    def uniform(self, count):
        return [(int(raw) >> 11) / 2**53 for raw in self.bit_generator.random_raw(count)]


def sample_rows(potentials, uniforms):
    """Sample by inverse CDF: for each uniform u, return the first row whose prefix sum exceeds u × total.

    `potentials` are fixed-point products, scaled by PRODUCT_SCALE.
    """
    prefix_sums = list(accumulate(potentials))
    total = prefix_sums[-1] / PRODUCT_SCALE
    targets = (min(uniform * total, math.nextafter(total, 0)) for uniform in uniforms)
    return [bisect_right(prefix_sums, int(Fraction(target) * PRODUCT_SCALE)) for target in targets]


def add_seeds(X, weights, seeds, k, n_trials, stream, p):
    """Extend `seeds` to k row indices.

    For each new seed, sample `n_trials` candidates in proportion to weight × distance^p to the nearest seed, and keep
    the first one that minimizes the loss.
    """
    min_distances = compute_distances(X, fill_missing(X[seeds], X, weights), p).min(axis=1)
    points = fill_missing(X, X, weights)
    weights = to_fixed_point(weights)
    padding = seeds[-1]
    for uniforms in [stream.uniform(n_trials) for _ in range(k - len(seeds))]:
        potentials = to_fixed_point(min_distances) * weights
        if not potentials.any():
            break
        candidates = sample_rows(potentials, uniforms)
        candidate_distances = np.minimum(compute_distances(points[candidates], X, p), min_distances)
        best = (to_fixed_point(candidate_distances) @ weights).argmin()
        seeds = [*seeds, candidates[best]]
        min_distances = candidate_distances[best]
    return seeds + [padding] * (k - len(seeds))


def select_greedy_seeds(X, k, stream, weights=None, p=2):
    """Return the row indices that greedy k-means++ selects."""
    X, weights = to_float_arrays(X, weights)
    first = sample_rows(to_fixed_point(weights) << FRACTION_BITS, stream.uniform(1))
    return add_seeds(X, weights, first, k, max(8, 2 + int(math.log(k))), stream, p)


def select_random_seeds(X, k, stream, weights=None, p=2):
    """Return the indices of k distinct rows, sampled by weight in rounds of k.

    Any that are missing after eight rounds are sampled by distance.
    """
    X, weights = to_float_arrays(X, weights)
    seeds = {}
    for _ in range(8):
        if len(seeds) < k:
            for row in sample_rows(to_fixed_point(weights) << FRACTION_BITS, stream.uniform(k)):
                seeds.setdefault(tuple(to_sort_keys(X[row])), row)
    return add_seeds(X, weights, list(seeds.values())[:k], k, 1, stream, p)


def fit_kmeans(X, k, weights=None, *, init="k-means++", n_init=1, seed=0, max_iter=300, tol=1e-4, p=2):
    """Return the first run with the minimum loss. All runs share one random stream."""
    X = np.asarray(X, np.float64)
    stream = RandomStream(seed)
    select_seeds = {"k-means++": select_greedy_seeds, "random": select_random_seeds}[init]
    initializations = [X[select_seeds(X, k, stream, weights, p)] for _ in range(n_init)]
    runs = [
        run_lloyd(X, initial_centers, weights, max_iter=max_iter, tol=tol, p=p) for initial_centers in initializations
    ]
    return min(runs, key=lambda run: compute_loss(X, run.steps[-1].centers, run.steps[-1].labels, weights, p))
