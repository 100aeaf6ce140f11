"""The cost model that selects the filters of the core. No choice can change a result, so tests override the rules.

The constants are empirical. docs/design.md gives the reason for each rule and the alternatives that were measured.
Each section names the benchmark suites to run after a change to its constants. A *word* is 32 bits of a packed row.
"""

from __future__ import annotations

from math import ceil, sqrt

import numpy as np

from .._core import ThreadPool, kernel
from ..input import Table
from ..utils.exact import ceil_div

# Memory budget, from the memory bound in docs/guarantees.md. Suite: memory.
FIXED_BUDGET_BYTES = 16 << 20  # half of what a fit may use regardless of its size
ROW_BUDGET_BYTES = 64 - 24  # what a fit may use per row, minus the labels and the seeding state
FILE_BUDGET_FRACTION = 1 / 32  # of a memory-mapped row, so that memory use stays far below the file size
RELEASED_SEEDING_BYTES = 12  # per row: seeding state that is freed before the bounds are allocated
BLANK_ROW_BYTES = 12  # per row, if any is blank: the weights that exclude those, and a copy of the labels
BOUND_BYTES = 4
TREE_BYTES_PER_COLUMN = 4
TREE_BYTES_PER_ROW = 11

# Encoding of the packed rows. Suites: lloyd, predict, defaults.
EXPECTED_SCANS_PER_FIT = 10  # of each row against all centers
MAX_DIFF_COLUMNS = 4  # up to this many columns, float32 differences are always used
MAX_DIFF_OPERATIONS = 200  # scores × columns of a row, up to which packing for dot products would dominate
MIN_INCOMPLETE_INT16_COLUMNS = 12  # with missing values, int16 has a further cost for each score. Suite: missing
INT16_SAVING_PER_COLUMN = 0.5  # in one score, relative to float32
INT16_COST_PER_SCORE = 2
INT16_PACKING_COST_PER_ROW = 700
INT16_PACKING_COST_PER_COLUMN = 3

# Cancellation in dot products. Costs are in cycles. Suites: lloyd, predict.
CANCELLATION_CHECK_MIN_ROWS = 2000  # for fewer rows or scores, the check costs more than it can save
CANCELLATION_CHECK_MIN_SCORES = 2e6
CANCELLATION_SAMPLE_SIZE = 24  # centers, approximately
CANCELLATION_MAX_PAIRS = 1 << 20
MAX_CENTER_NORM_RATIO = 2000  # with missing values: the largest norm over the median one, times √columns
DOT_PRODUCT_RELATIVE_ERROR = 2e-5  # relative to the squared norm
UNRESOLVED_ROW_CYCLES = 200
UNRESOLVED_ROW_CYCLES_PER_COLUMN = 4
RESCAN_COORDINATES_PER_CYCLE = 40
REFERENCE_DISTANCE_CYCLES = 20
REFERENCE_DISTANCE_COLUMNS_PER_CYCLE = 2
DIFF_COORDINATES_PER_EXTRA_CYCLE = 25

# Yinyang center groups. Suite: lloyd, where groups were slower for under about a hundred centers of short rows.
MIN_WORDS_PER_GROUP = 1536  # doubled with the int8 prefilter
CENTER_OVERHEAD_WORDS = 8
MIN_GROUPS = 3  # each group adds a fixed cost per row, which two groups do not recover
MAX_GROUPS = 256
SMALL_CLUSTER_ROWS = 20  # below this mean cluster size, the row count also limits the number of groups
MIN_ROWS_PER_GROUP = 200
MIN_EXPLAINED_VARIANCE = 0.08  # the centers' variance over the rows'; below it, no group is ever pruned
MAX_UNGROUPED_CENTERS = 256
VARIANCE_SAMPLE_ROWS = 16

# The annular search. Suites: random_problems and predict.
ANNULUS_MIN_CENTERS = 128
ANNULUS_MIN_SCORES = 5e5
ANNULUS_MAX_GROUPS = 8  # with about twice as many, Yinyang was as fast or faster in a long fit
ANNULUS_TAIL_QUANTILE = 0.95
ANNULUS_MIN_TAIL_RATIO = 2.5  # of the norm at that quantile to the median norm

# The int8 prefilter. Suites: lloyd and predict, on the workloads fashion/256 and tokens.
MIN_INT8_WORDS = 13
MAX_INT8_WORDS = 4096
PREFILTER_MIN_CENTERS = 128
PREFILTER_MIN_CENTER_WORDS = 12_000  # centers × words
PREFILTER_MIN_WORDS_WITHOUT_VNNI = 100  # int8 has 1.5 times the rate of int16 on AVX2, and twice the rate with VNNI
PREFILTER_LARGE_K = 2048  # from this many centers, half as many words amortize the requantization
SINGLE_PASS_MIN_CENTER_WORDS = 36_000
SINGLE_PASS_MIN_ROWS = 500
SINGLE_PASS_GROUP_COST = 0.6  # the fixed cost of a group, relative to the scan of the row's own group

# The transposed cache of seeding. Suite: seeding.
INT8_CACHE_MIN_CENTERS = 9
WORD_CACHE_MIN_CENTERS = 4
WORD_CACHE_MAX_WORDS = 4096

# k-d trees. Suites: lloyd and predict, on the workload pixels.
TREE_MAX_FIT_COLUMNS = 3  # with 4 columns, a fit took 0.7 to 2.4 times as long as with bounds
TREE_MAX_COLUMNS = 4
TREE_MIN_ROWS = 400  # times TREE_ROW_GROWTH^columns, since boxes prune less as the dimension grows
TREE_ROW_GROWTH = 3.5
TREE_BUILD_VECTORS = 16  # building a tree costs about as much as scanning this many vectors of centers
TREE_BUILD_VECTORS_PER_COLUMN = 4
TREE_LEAF_VECTORS = 12

# One numeric column. Suite: one_column.
BINARY_SEARCH_MIN_CENTERS = 4096  # with fewer, the other assigners take half the time unless float32 is too coarse
BINARY_SEARCH_MIN_RESCANS = 16  # centers that an average row would be compared with again
FLOAT32_RELATIVE_ERROR = 1e-6

# Prediction. Suite: small.
MAX_UNFILTERED_ROWS = 8  # up to this many rows, packing the centers costs more than all reference distances


def compute_row_budget(table: Table) -> float:
    """Return the bytes per row that are available for caches, bounds and trees together."""
    row_bytes = sum(block.itemsize * block.shape[1] for block in table.numeric_blocks)
    budget = (
        min(ROW_BUDGET_BYTES, row_bytes * FILE_BUDGET_FRACTION)
        if table.is_memory_mapped
        else ROW_BUDGET_BYTES + row_bytes - (BLANK_ROW_BYTES if table.has_missing else 0)
    )
    return budget if table.is_partition else budget + FIXED_BUDGET_BYTES / max(table.n_rows, 1)


def choose_encoding(
    reader: kernel.RowReader, p: float, n_scores: int, centers: kernel.Centers | None
) -> kernel.Encoding:
    """`n_scores` is the number of times that a row will be scored against a center."""
    d = reader.n_numeric
    if p != 2 or d <= MAX_DIFF_COLUMNS or n_scores * d <= MAX_DIFF_OPERATIONS:
        return kernel.Encoding.FLOAT32_DIFF
    is_large = reader.n_rows > CANCELLATION_CHECK_MIN_ROWS and reader.n_rows * n_scores > CANCELLATION_CHECK_MIN_SCORES
    if is_large and centers is not None and not reader.n_categorical and has_cancellation_risk(centers):
        return kernel.Encoding.FLOAT32_DIFF
    int16_saving = n_scores * (d * INT16_SAVING_PER_COLUMN - INT16_COST_PER_SCORE)
    int16_cost = INT16_PACKING_COST_PER_ROW + INT16_PACKING_COST_PER_COLUMN * d
    is_int16_faster = kernel.HAS_FAST_INT16 and int16_saving > int16_cost
    if not reader.has_missing:
        return kernel.Encoding.INT16 if is_int16_faster else kernel.Encoding.FLOAT32
    if not is_int16_faster or d < MIN_INCOMPLETE_INT16_COLUMNS or (is_large and centers and has_far_center(centers)):
        return kernel.Encoding.FLOAT32_DIFF  # float32 dot products do not support missing values
    return kernel.Encoding.INT16


def choose_fit_encoding(
    reader: kernel.RowReader, p: float, n_clusters: int, centers: kernel.Centers | None = None
) -> kernel.Encoding:
    return choose_encoding(reader, p, EXPECTED_SCANS_PER_FIT * n_clusters, centers)


def has_cancellation_risk(centers: kernel.Centers) -> bool:
    """Return whether dot products would leave so many rows unresolved that float32 differences are faster.

    The error of a dot product grows with the squared norm, so it can exceed the distances between centers that are
    close to each other and far from the median.
    """
    k, d = centers.points.shape
    odd_stride = (k // CANCELLATION_SAMPLE_SIZE) | 1
    sample = centers.points[::odd_stride][: 1 + CANCELLATION_MAX_PAIRS // k]
    median = np.sort(sample, axis=0)[len(sample) // 2]
    dot_product_error = DOT_PRODUCT_RELATIVE_ERROR * np.square(sample - median).sum(axis=1) + 1e-300  # never 0
    squared_distances = kernel.compute_pairwise_distances(
        kernel.DenseRowReader([sample]), centers, False, np.inf, ThreadPool(1)
    )
    assert squared_distances is not None
    squared_distances[squared_distances == 0] = np.inf
    unresolved_fraction = (dot_product_error / np.maximum(squared_distances.min(axis=1) / 2, dot_product_error)).mean()
    candidates_per_row = np.count_nonzero(squared_distances < dot_product_error[:, None]) / len(sample)

    row_cycles = UNRESOLVED_ROW_CYCLES + UNRESOLVED_ROW_CYCLES_PER_COLUMN * d + k * d / RESCAN_COORDINATES_PER_CYCLE
    candidate_cycles = REFERENCE_DISTANCE_CYCLES + d / REFERENCE_DISTANCE_COLUMNS_PER_CYCLE
    extra_diff_cycles = d + k * d / DIFF_COORDINATES_PER_EXTRA_CYCLE
    return bool(unresolved_fraction * row_cycles + candidates_per_row * candidate_cycles > extra_diff_cycles)


def has_far_center(centers: kernel.Centers) -> bool:
    """Return whether one center's int16 error, which every incomplete row bears, would leave most rows unresolved."""
    points = centers.points[:, : centers.n_numeric]
    sample = points[:: (centers.k // CANCELLATION_SAMPLE_SIZE) | 1]
    offsets = points - np.sort(sample, axis=0)[len(sample) // 2]
    squared_norms = np.sort(np.einsum("ij,ij->i", offsets, offsets))
    return bool(squared_norms[-1] * centers.n_numeric > MAX_CENTER_NORM_RATIO**2 * squared_norms[centers.k // 2])


def should_cache_packed_rows(reader: kernel.RowReader, encoding: kernel.Encoding, table: Table) -> bool:
    return kernel.get_packed_row_bytes(reader, encoding) <= compute_row_budget(table)


def choose_group_size(packed: kernel.PackedRows, k: int, table: Table) -> int:
    """Return the number of centers that share a lower bound, a multiple of the lane count.

    A size of at least `k` selects Hamerly's algorithm, and a smaller one selects Yinyang.
    """
    words_per_group = 2 * MIN_WORDS_PER_GROUP if should_use_int8_prefilter(packed, k) else MIN_WORDS_PER_GROUP
    center_words = k * (packed.n_words + packed.rows.n_categorical + CENTER_OVERHEAD_WORDS)
    bound_budget = int(compute_row_budget(table) - packed.cached_bytes_per_row + RELEASED_SEEDING_BYTES)
    n_groups = min(center_words // words_per_group, bound_budget // BOUND_BYTES, MAX_GROUPS)
    if table.n_rows < SMALL_CLUSTER_ROWS * k:
        n_groups = min(n_groups, table.n_rows // MIN_ROWS_PER_GROUP)
    if n_groups < MIN_GROUPS:
        n_groups = 1
    return kernel.VECTOR_LANES * ceil_div(k, kernel.VECTOR_LANES * n_groups)


def are_groups_ineffective(packed: kernel.PackedRows, centers: kernel.Centers) -> bool:
    """Return whether each row is almost equally far from all centers, as with noise in many dimensions."""
    rows = packed.rows
    if centers.k > MAX_UNGROUPED_CENTERS or rows.n_categorical:
        return False
    sample = rows.gather_rows(np.linspace(0, rows.n_rows - 1, VARIANCE_SAMPLE_ROWS).astype(np.int32))
    return bool(centers.points.var(axis=0).sum() < MIN_EXPLAINED_VARIANCE * sample.var(axis=0).sum())


def should_use_annulus(packed: kernel.PackedRows, centers: kernel.Centers, group_size: int) -> bool:
    """Return whether the norms of the centers have so heavy a tail that the annular search beats `group_size`."""
    k = centers.k
    is_large = k >= ANNULUS_MIN_CENTERS and k * packed.rows.n_rows >= ANNULUS_MIN_SCORES
    if not is_large or k > ANNULUS_MAX_GROUPS * group_size or packed.encoding != kernel.Encoding.INT16:
        return False
    if packed.rows.has_missing:  # a center's norm depends on the columns that a row has
        return False
    norms = np.sort(kernel.compute_center_norms(packed, centers))
    return bool(norms[int(ANNULUS_TAIL_QUANTILE * k)] > ANNULUS_MIN_TAIL_RATIO * norms[k // 2])


def supports_int8(packed: kernel.PackedRows) -> bool:
    is_numeric_int16 = packed.encoding == kernel.Encoding.INT16 and not packed.rows.n_categorical
    return is_numeric_int16 and MIN_INT8_WORDS <= packed.n_words <= MAX_INT8_WORDS


def should_use_int8_prefilter(packed: kernel.PackedRows, k: int) -> bool:
    """The prefilter must requantize each row, and the group of the row's own center still needs an int16 scan."""
    if k < PREFILTER_MIN_CENTERS or k * packed.n_words < PREFILTER_MIN_CENTER_WORDS or not supports_int8(packed):
        return False
    min_words = PREFILTER_MIN_WORDS_WITHOUT_VNNI // (2 if k >= PREFILTER_LARGE_K else 1)
    return kernel.HAS_FULL_INT8_RANGE or (kernel.HAS_FAST_INT8 and packed.n_words >= min_words)


def choose_single_pass_group_size(packed: kernel.PackedRows, k: int) -> int:
    """Return the group size for a single assignment, where groups are useful only with the int8 prefilter.

    The size balances the fixed costs of all groups against the int16 scan of one group.
    """
    is_large = k * packed.n_words >= SINGLE_PASS_MIN_CENTER_WORDS and packed.rows.n_rows >= SINGLE_PASS_MIN_ROWS
    if is_large and should_use_int8_prefilter(packed, k):
        return 2 * kernel.VECTOR_LANES * ceil(sqrt(SINGLE_PASS_GROUP_COST * k / packed.n_words))
    return k


def choose_cache_format(packed: kernel.PackedRows, k: int, table: Table) -> kernel.CacheFormat:
    """Return the format of the transposed row tiles that seeding caches for passes in which few rows are pruned."""
    if supports_int8(packed):
        cache_format = kernel.CacheFormat.INT8_CACHE
        is_profitable = k >= INT8_CACHE_MIN_CENTERS
    else:
        cache_format = kernel.CacheFormat.PACKED_CACHE
        is_profitable = k >= WORD_CACHE_MIN_CENTERS and packed.n_words <= WORD_CACHE_MAX_WORDS
    row_bytes = packed.cached_bytes_per_row + kernel.get_transposed_row_bytes(packed, cache_format)
    return cache_format if is_profitable and row_bytes <= compute_row_budget(table) else kernel.CacheFormat.NO_CACHE


def should_use_binary_search(packed: kernel.PackedRows, centers: kernel.Centers) -> bool:
    """Return whether the centers are on a line, and so many or so close that float32 leaves many rows unresolved."""
    if packed.rows.n_numeric != 1 or packed.rows.n_categorical or centers.p not in (1, 2):
        return False
    if not BINARY_SEARCH_MIN_RESCANS < centers.k < BINARY_SEARCH_MIN_CENTERS:
        return centers.k >= BINARY_SEARCH_MIN_CENTERS
    positions = np.sort(centers.points[:, 0])
    errors = FLOAT32_RELATIVE_ERROR * abs(positions[1:] - positions[centers.k // 2]) + 1e-300  # never 0
    unresolved_fractions = errors / np.maximum(np.diff(positions), errors)
    return bool(unresolved_fractions.sum() > BINARY_SEARCH_MIN_RESCANS)


def choose_leaf_size(packed: kernel.PackedRows, k: int, table: Table | None) -> int:
    """Return the maximum rows in a k-d tree leaf, or 0 for no trees. `table` is None for a single assignment."""
    d = packed.n_words
    if packed.encoding != kernel.Encoding.FLOAT32_DIFF or packed.rows.n_categorical or d > TREE_MAX_COLUMNS:
        return 0
    if packed.rows.n_rows < TREE_MIN_ROWS * TREE_ROW_GROWTH**d:
        return 0
    n_center_vectors = k / kernel.VECTOR_LANES
    if table is None:
        is_profitable = n_center_vectors >= TREE_BUILD_VECTORS + TREE_BUILD_VECTORS_PER_COLUMN * d
    else:
        row_bytes = packed.cached_bytes_per_row + TREE_BYTES_PER_COLUMN * d + TREE_BYTES_PER_ROW
        fits_budget = row_bytes <= compute_row_budget(table)
        is_profitable = d <= TREE_MAX_FIT_COLUMNS and n_center_vectors >= d + 1 and fits_budget
    return TREE_LEAF_VECTORS * kernel.VECTOR_LANES if is_profitable else 0
