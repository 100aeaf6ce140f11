"""Creates the core's assigners, with the filters that `heuristics` selects."""

from __future__ import annotations

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Table
from ..utils.exact import ceil_div
from . import heuristics

POWER_ITERATIONS = 2


def create_assigner(
    packed: kernel.PackedRows, centers: kernel.Centers, labeling: kernel.Labeling, table: Table, thread_pool: ThreadPool
) -> kernel.Assigner:
    """Create the assigner of a run."""
    k = centers.k
    if heuristics.should_use_binary_search(packed, centers):
        return kernel.BinarySearchAssigner(packed, k, labeling, thread_pool)
    if leaf_size := heuristics.choose_leaf_size(packed, k, table):
        return kernel.KDTreeAssigner(packed, k, labeling, thread_pool, leaf_size)
    group_size = heuristics.choose_group_size(packed, k, table)
    if heuristics.should_use_annulus(packed, centers, group_size):
        return kernel.AnnulusAssigner(packed, k, labeling, thread_pool)
    if group_size >= k or heuristics.are_groups_ineffective(packed, centers):
        return kernel.HamerlyAssigner(packed, k, labeling, thread_pool)
    permutation = group_centers(centers, group_size)
    use_prefilter = heuristics.should_use_int8_prefilter(packed, k)
    return kernel.YinyangAssigner(packed, k, labeling, thread_pool, group_size, permutation, use_prefilter)


def create_single_pass_assigner(
    packed: kernel.PackedRows, centers: kernel.Centers, labeling: kernel.Labeling, thread_pool: ThreadPool
) -> kernel.Assigner:
    k = centers.k
    if isinstance(packed, kernel.UnpackedSparseRows):
        return kernel.SparseAssigner(packed, k, labeling, thread_pool)
    if heuristics.should_use_binary_search(packed, centers):
        return kernel.BinarySearchAssigner(packed, k, labeling, thread_pool)
    if leaf_size := heuristics.choose_leaf_size(packed, k, None):
        return kernel.KDTreeAssigner(packed, k, labeling, thread_pool, leaf_size)
    group_size = heuristics.choose_single_pass_group_size(packed, k)
    if heuristics.should_use_annulus(packed, centers, group_size):
        return kernel.AnnulusAssigner(packed, k, labeling, thread_pool)
    if group_size >= k:
        return kernel.HamerlyAssigner(packed, k, labeling, thread_pool)
    return kernel.YinyangAssigner(packed, k, labeling, thread_pool, group_size, permutation=None, use_prefilter=True)


def group_centers(centers: kernel.Centers, group_size: int) -> np.ndarray:
    """Return a permutation in which each `group_size` consecutive centers are close, by recursive bisection."""
    permutation = np.arange(centers.k, dtype=np.int32)
    pending = [permutation]
    while pending:
        indices = pending.pop()  # a view of `permutation`
        if len(indices) > group_size:
            split = group_size * (ceil_div(len(indices), group_size) // 2)
            indices[:] = indices[project_on_principal_axis(centers.points[indices]).argpartition(split)]
            pending += [indices[:split], indices[split:]]
    return permutation


def project_on_principal_axis(points: np.ndarray) -> np.ndarray:
    """Approximate the axis by power iteration from the highest-variance column. It overwrites `points`.

    The grouping of centers changes no result, so the arithmetic need not be reproducible. `einsum` avoids BLAS, whose
    threads would compete with those of the fit.
    """
    points -= points.mean(axis=0)
    projections = points[:, np.einsum("ij,ij->j", points, points).argmax()]
    for _ in range(POWER_ITERATIONS):
        axis = np.einsum("i,ij->j", np.copysign(1 / len(points), projections), points)
        projections = np.einsum("ij,j->i", points, axis)
    return projections


def find_nearest_centers(
    packed: kernel.PackedRows, centers: kernel.Centers, thread_pool: ThreadPool, max_magnitude: float = np.inf
) -> np.ndarray | None:
    """Return the index of each row's nearest center, or None if a value is NaN or exceeds `max_magnitude`."""
    labeling = kernel.Labeling(packed.rows)
    is_valid = create_single_pass_assigner(packed, centers, labeling, thread_pool).assign(centers, max_magnitude)
    return labeling.labels if is_valid else None


def predict_labels(
    reader: kernel.RowReader, centers: kernel.Centers, max_magnitude: float, thread_pool: ThreadPool
) -> np.ndarray | None:
    """Like `find_nearest_centers`, for rows that are not packed."""
    if isinstance(reader, kernel.SparseRowReader):
        return find_nearest_centers(kernel.UnpackedSparseRows(reader), centers, thread_pool, max_magnitude)
    if reader.n_rows <= heuristics.MAX_UNFILTERED_ROWS:
        distances = kernel.compute_pairwise_distances(
            reader, centers, take_root=False, limit=max_magnitude, pool=thread_pool
        )
        return None if distances is None else distances.argmin(axis=1).astype(np.int32)
    encoding = heuristics.choose_encoding(reader, centers.p, centers.k, centers)
    return find_nearest_centers(
        kernel.PackedRows(reader, encoding, centers.p, use_cache=False), centers, thread_pool, max_magnitude
    )
