"""The initializer for ``init="auto"``: a local search for centers with a low loss, on a sample of the rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import frexp, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._core import kernel
from ..datasets.base import Dataset
from ..datasets.gather import gather_values
from ..datasets.shard import Shard
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .kmeans_plusplus import init_kmeans_plusplus
from .search_sample import select_search_rows
from .search_scale import ORIGIN_SAMPLE_ROWS, choose_point_scale
from .search_schedule import CATEGORICAL_EFFORT, DEFAULT_EFFORT, Effort, SearchSchedule

# The size of the sample. Suite: defaults.
MIN_ROWS_PER_CENTER = 64
MAX_ROWS_PER_CENTER = 256
MIN_SAMPLE_ROWS = 2048
MAX_SAMPLE_ROWS = 1 << 18  # this limit and the next one yield to MIN_ROWS_PER_CENTER
MAX_SAMPLE_VALUES = 1 << 24
ALL_ROWS_RATIO = 1.5  # all distinct rows are used if they are at most this many times the sample
LONG_ROW_SAMPLE_FACTOR = 3  # the mean of a few long documents is mostly noise. Suite: sparse
LENGTH_SAMPLE_ROWS = 64
SPARSE_ROW_COORDINATES = 64  # a constant, since the mean number of stored values depends on the copies of a row
MAX_EMBEDDED_VALUES = 1 << 21  # with categorical columns, whose points are stored as float64
MIN_EMBEDDED_ROWS_PER_CENTER = 16

ROW_STATE_BYTES = 88  # what the search keeps for each row of the sample, apart from its point
MAX_FLOAT32_COLUMNS = 8  # with more, int16 is faster
BLOCK_VALUES = 1 << 16
MAX_RELATIVE_ERROR = 0.01  # of the encoded distances, relative to the loss
MIN_PROJECTED_COLUMNS = 48
MIN_PROJECTED_SCORES = 1 << 19  # rows × centers; with fewer, looking for a subspace costs over 5% of the search
MAX_RELATIVE_RESIDUAL = 0.1  # the loss that a projection discards, relative to the rest


class PointEncoding(NamedTuple):
    origin: np.ndarray
    is_int16: bool
    projection: kernel.Projection | None
    n_coordinates: int


def init_local_search(dataset: Dataset, k: int, rng: RandomStream, progress: ProgressReporter) -> np.ndarray:
    """Where the search does not apply, k-means++ does: it is exact at any scale, and for few distinct rows."""
    effort = CATEGORICAL_EFFORT if dataset.schema.categorical else DEFAULT_EFFORT
    points = search_centers(dataset, k, rng, progress, effort)
    if points is None:
        _, values = init_kmeans_plusplus(dataset, k, rng, progress)
        points = dataset.embed_rows(values)
    return points


def is_search_profitable(dataset: Dataset, k: int) -> bool:
    """The search minimizes squared distances, and levels must be embedded in few enough coordinates."""
    if dataset.space.p != 2:
        return False
    if not dataset.stats.n_categorical:
        return True
    return MIN_EMBEDDED_ROWS_PER_CENTER * k * count_coordinates(dataset) <= MAX_EMBEDDED_VALUES


def search_centers(
    dataset: Dataset,
    k: int,
    rng: RandomStream,
    progress: ProgressReporter,
    effort: Effort,
    initial_points: np.ndarray | None = None,
) -> np.ndarray | None:
    """Return k centers, or None if the sample has too few distinct rows or spans too many scales for float32."""
    n_coordinates = count_coordinates(dataset)
    max_rows, n_draws = choose_sample_size(dataset, k, n_coordinates, effort)
    row_indices, weights, has_all_rows = select_search_rows(dataset, max_rows, n_draws, rng)
    if dataset.is_sparse and not has_all_rows and effort.sample_factor < LONG_ROW_SAMPLE_FACTOR:
        from .sparse_search import has_short_rows

        if not has_short_rows(gather_values(dataset, row_indices[:: 1 + len(row_indices) // LENGTH_SAMPLE_ROWS])):
            effort = effort._replace(sample_factor=LONG_ROW_SAMPLE_FACTOR)
            return search_centers(dataset, k, rng, progress, effort, initial_points)
    if len(row_indices) <= k:
        return None
    weights = np.ldexp(weights, -frexp(dataset.total_weight)[1])
    if dataset.is_sparse:
        from .sparse_search import search_sparse_centers

        return search_sparse_centers(
            dataset, row_indices, weights, has_all_rows, k, rng, progress, effort, initial_points
        )
    reader, indices, shard = open_points(dataset, row_indices)
    if reader.has_missing:
        from .search_imputation import fill_sample

        fill_sample(dataset, reader, indices, k, initial_points)
    origin_sample = reader.gather_rows(indices[:: 1 + len(indices) // ORIGIN_SAMPLE_ROWS].copy())
    max_exponent = frexp(dataset.map_reduce(max, _find_max_magnitude))[1]
    if dataset.stats.n_categorical:
        max_exponent = max(max_exponent, 2)
    scale = choose_point_scale(max_exponent)

    def run_search(encoding: PointEncoding, use_cache: bool) -> np.ndarray | None:
        origin, is_int16, projection, _ = encoding
        thread_pool = dataset.thread_pool
        sample = kernel.SearchSample(
            reader, indices, weights, origin, scale, is_int16, use_cache, thread_pool, projection
        )
        sample_effort = effort
        if projection is not None:  # the search is then cheap beside the iterations on all columns that it saves
            trial_cycles = effort.trial_cycles * sqrt(n_coordinates / sample.n_coordinates)
            sample_effort = effort._replace(trial_cycles=trial_cycles, always_scans_all=True)
        schedule = SearchSchedule(sample, k, sample_effort, rng, thread_pool, progress)
        if schedule.start(initial_points) and is_precise(schedule.search, sample):
            return schedule.improve(has_all_rows)
        return None

    for encoding in iterate_encodings(reader, indices, k, origin_sample, scale):
        row_bytes = ROW_STATE_BYTES + kernel.get_sample_row_bytes(encoding.n_coordinates, encoding.is_int16)
        with reserve_memory(shard, len(indices) * row_bytes, dataset.space.p) as is_reserved:
            points = run_search(encoding, use_cache=is_reserved)
        if points is not None:
            return dataset.space.project_centers(points, origin_sample[0])
    return None


def iterate_encodings(
    reader: kernel.DenseRowReader, indices: np.ndarray, k: int, origin_sample: np.ndarray, scale: float
) -> Iterator[PointEncoding]:
    """Yield the encodings to try, from the fastest to the most precise."""
    n_coordinates = reader.n_numeric
    if n_coordinates >= MIN_PROJECTED_COLUMNS and len(indices) * k >= MIN_PROJECTED_SCORES:
        from .search_subspace import find_subspace

        if subspace := find_subspace(reader, indices, scale, MAX_RELATIVE_RESIDUAL):
            origin, axes = subspace
            yield PointEncoding(origin, True, kernel.Projection(axes), axes.shape[1])
    origin = np.sort(origin_sample, axis=0)[len(origin_sample) // 2] + 0.0  # converts −0 to +0
    if n_coordinates > MAX_FLOAT32_COLUMNS:
        yield PointEncoding(origin, True, None, n_coordinates)
    yield PointEncoding(origin, False, None, n_coordinates)


@contextmanager
def reserve_memory(shard: Shard | None, n_bytes: int, p: float) -> Iterator[bool]:
    """Yield whether the memory bound leaves `n_bytes`.

    If only the shard's cache of packed rows prevents that, it is dropped meanwhile: refilling it takes one pass.
    """
    missing_bytes = 0 if shard is None else n_bytes - shard.compute_spare_bytes()
    if shard is None or not 0 < missing_bytes <= shard.packed_rows.cached_bytes_per_row * shard.table.n_rows:
        yield missing_bytes <= 0
        return
    shard.repack_rows(shard.packed_rows.encoding, p, use_cache=False)
    yield True
    shard.repack_rows(shard.packed_rows.encoding, p)


def count_coordinates(dataset: Dataset) -> int:
    stats = dataset.stats
    if dataset.is_sparse:
        return SPARSE_ROW_COORDINATES
    if not stats.n_categorical:
        return stats.n_numeric
    return dataset.space.embed_values(np.zeros((1, stats.n_numeric + stats.n_categorical))).shape[1]


def choose_sample_size(dataset: Dataset, k: int, n_coordinates: int, effort: Effort) -> tuple[int, int]:
    """Return the number of distinct rows up to which all are used, and the number of draws beyond it.

    Neither may depend on the number of rows, or a weight would not act as copies.
    """
    n_draws = min(max(MAX_ROWS_PER_CENTER * k, MIN_SAMPLE_ROWS) * effort.sample_factor, MAX_SAMPLE_ROWS)
    n_draws = max(min(n_draws, MAX_SAMPLE_VALUES // n_coordinates), MIN_ROWS_PER_CENTER * k)
    max_rows = int(ALL_ROWS_RATIO * n_draws)
    if dataset.stats.n_categorical:
        max_rows = min(max_rows, max(MAX_EMBEDDED_VALUES // n_coordinates, 4 * k))
    return max_rows, min(n_draws, max_rows)


def open_points(dataset: Dataset, row_indices: np.ndarray) -> tuple[Any, np.ndarray, Shard | None]:
    """Return a reader of the sample's points, their indices in it, and the shard if they are read in place."""
    shard, has_missing = dataset.get_local_shard(), dataset.stats.has_missing
    if shard is not None and not dataset.stats.n_categorical:
        # `fill_sample` modifies the reader.
        return dataset.space.create_reader(shard.table) if has_missing else shard.reader, row_indices, shard
    points = dataset.space.embed_values(gather_values(dataset, row_indices))
    return kernel.DenseRowReader([points], has_missing=has_missing), np.arange(len(points), dtype=np.int32), None


def is_precise(search: kernel.LocalSearch, sample: kernel.SearchSample, fixed_loss: float = 0) -> bool:
    """The error of an encoded squared distance grows with the squared norm of the points, and includes underflow.

    If the points stand for groups of rows, `fixed_loss` is the loss within those.
    """
    if sample.residual_loss > MAX_RELATIVE_RESIDUAL * search.loss:
        return False
    relative_error = 2e-7 + 1e-9 * sample.n_coordinates if sample.is_int16 else 1e-14
    return relative_error * search.compute_offset_loss() + 2.0**-110 <= MAX_RELATIVE_ERROR * (search.loss + fixed_loss)


def _find_max_magnitude(shard: Shard) -> float:
    """Return the largest magnitude of a numeric value in a row of positive weight."""
    if shard.weights is None or shard.weights.all():
        return shard.max_magnitude
    n_numeric = shard.reader.n_numeric
    block_rows = 1 + BLOCK_VALUES // (n_numeric + shard.reader.n_categorical)
    magnitude = 0.0
    for start in range(0, shard.table.n_rows, block_rows):
        indices = start + np.flatnonzero(shard.weights[start : start + block_rows])
        values = shard.reader.gather_rows(indices.astype(np.int32))[:, :n_numeric]
        magnitude = max(magnitude, np.fmax.reduce(np.abs(values), axis=None, initial=0))
    return magnitude
