# The Python interface of every kernel, in the order of kernel.pxi.
from collections.abc import Sequence
from enum import IntEnum

from numpy import ndarray

from ..platform.thread_pool import ThreadPool

VECTOR_LANES: int
HAS_FAST_INT16: bool
HAS_FAST_INT8: bool
HAS_FULL_INT8_RANGE: bool

class RowReader:
    n_rows: int
    n_numeric: int
    n_categorical: int
    n_levels: int
    def gather_rows(self, indices: ndarray) -> ndarray: ...

class DenseRowReader(RowReader):
    def __init__(
        self,
        numeric_blocks: list[ndarray],
        codes: Sequence[ndarray] = (),
        n_levels: Sequence[int] = (),
        weights: ndarray | None = None,
        shift: ndarray | None = None,
        factor: ndarray | None = None,
        normalize: bool = False,
    ) -> None: ...

def compute_value_range(values: ndarray) -> tuple[float, int]: ...

class Centers:
    points: ndarray
    level_table: ndarray | None
    k: int
    n_numeric: int
    p: float
    def __init__(self, points: ndarray, n_numeric: int, p: float, level_table: ndarray | None = None) -> None: ...
    def equals(self, other: Centers) -> bool: ...
    def compute_squared_shifts(self, old: Centers) -> list[float]: ...

def sum_exact(values: ndarray, weights: ndarray | None = None) -> int: ...
def compute_pairwise_distances(
    rows: DenseRowReader, centers: Centers, take_root: bool, limit: float, pool: ThreadPool, out: ndarray | None = None
) -> ndarray | None: ...
def compute_loss(rows: RowReader, centers: Centers, labels: ndarray | None, pool: ThreadPool) -> int: ...
def compute_cluster_losses(
    rows: RowReader, centers: Centers, labels: ndarray, pool: ThreadPool
) -> dict[int, ndarray]: ...
def find_farthest_rows(
    rows: RowReader, centers: Centers, labels: ndarray, n_requested: int, pool: ThreadPool
) -> tuple[list[float], list[int]]: ...

class SumLayout:
    n_numeric: int
    n_levels: int
    size: int
    def __init__(
        self,
        n_rows: int,
        n_numeric: int,
        n_levels: int,
        value_exponents: tuple[int, int],
        weight_exponents: tuple[int, int],
    ) -> None: ...

class ClusterSums:
    accumulators: ndarray

def compute_means(layout: SumLayout, accumulators: ndarray, pool: ThreadPool) -> tuple[ndarray, ndarray]: ...
def round_limb_arrays(limb_arrays: dict[int, ndarray]) -> ndarray: ...
def update_lp_centers(
    rows: DenseRowReader,
    labels: ndarray,
    cluster_mask: ndarray,
    points: ndarray,
    p: float,
    pool: ThreadPool,
    previous: ndarray | None = ...,
) -> None: ...
def compute_one_hot_table(
    points: ndarray, level_offsets: ndarray, column_scales: ndarray, pool: ThreadPool
) -> ndarray: ...
def compute_profile_table(
    profiles: ndarray, level_offsets: ndarray, axis_offsets: ndarray, points: ndarray, p: float, pool: ThreadPool
) -> ndarray: ...
def compute_profile_centers(
    profiles: ndarray, level_offsets: ndarray, axis_offsets: ndarray, weight_sums: ndarray, p: float, pool: ThreadPool
) -> ndarray: ...

MOMENT_MIN_EXPONENT: int

def compute_column_ranges(rows: DenseRowReader, pool: ThreadPool) -> tuple[ndarray, ndarray] | None: ...
def merge_column_tails(first: ndarray, second: ndarray) -> ndarray: ...
def compute_column_tails(rows: DenseRowReader, pool: ThreadPool) -> ndarray: ...
def sum_code_pairs(
    left: ndarray, right: ndarray, weights: ndarray | None, n_left_codes: int, n_right_codes: int, pool: ThreadPool
) -> ndarray: ...
def compute_roots(values: ndarray, p: float) -> ndarray: ...
def compute_group_sums(
    rows: DenseRowReader, groups: ndarray | None, n_groups: int, abs_power: int, layout: SumLayout, pool: ThreadPool
) -> ndarray: ...

class Labeling:
    labels: ndarray
    def __init__(self, rows: RowReader) -> None: ...

class IncrementalLabeling(Labeling):
    sums: ClusterSums
    def __init__(self, rows: RowReader, layout: SumLayout, k: int, track_changes: bool, pool: ThreadPool) -> None: ...
    def finish_assignment(self) -> tuple[int, int]: ...
    def pop_changed_clusters(self) -> ndarray: ...

class Encoding(IntEnum):
    FLOAT32_DIFF = 0
    FLOAT32 = 1
    INT16 = 2

class PackedRows:
    rows: DenseRowReader
    encoding: Encoding
    n_words: int
    cached_bytes_per_row: int
    def __init__(self, rows: DenseRowReader, encoding: Encoding, p: float, use_cache: bool) -> None: ...

def compute_center_norms(packed: PackedRows, centers: Centers) -> ndarray: ...
def get_packed_row_bytes(rows: DenseRowReader, encoding: Encoding) -> int: ...
def validate_and_pack_rows(packed: PackedRows, limit: float, pool: ThreadPool) -> tuple[float, int] | None: ...

class Assigner:
    labeling: Labeling
    def assign(self, centers: Centers, limit: float = ...) -> bool: ...

class HamerlyAssigner(Assigner):
    def __init__(self, packed: PackedRows, k: int, labeling: Labeling, pool: ThreadPool) -> None: ...

class AnnulusAssigner(HamerlyAssigner): ...

class YinyangAssigner(Assigner):
    def __init__(
        self,
        packed: PackedRows,
        k: int,
        labeling: Labeling,
        pool: ThreadPool,
        group_size: int,
        permutation: ndarray | None,
        use_prefilter: bool,
    ) -> None: ...

class KDTreeAssigner(Assigner):
    def __init__(self, packed: PackedRows, k: int, labeling: Labeling, pool: ThreadPool, leaf_size: int) -> None: ...

def relocate_rows(
    assigner: Assigner, centers: Centers, distances: ndarray, values: ndarray, targets: ndarray
) -> None: ...

class CacheFormat(IntEnum):
    NO_CACHE = 0
    PACKED_CACHE = 1
    INT8_CACHE = 2

def get_transposed_row_bytes(packed: PackedRows, cache_format: CacheFormat) -> int: ...

class SeedingState:
    def __init__(self, packed: PackedRows, max_weight: float, cache_format: CacheFormat, pool: ThreadPool) -> None: ...
    def compute_potential(self) -> int: ...
    def sample_rows(
        self, uniforms: ndarray, prefix_sum: int, total: int, first_row: int
    ) -> tuple[ndarray, ndarray]: ...
    def bound_candidate_gains(self, candidates: Centers) -> ndarray: ...
    def compute_gain(self, index: int) -> int: ...
    def add_candidate(self, index: int) -> int: ...
    def add_centers(self, centers: Centers, labels: ndarray | None) -> int: ...

class DistinctRows:
    def __init__(self, rows: DenseRowReader, capacity: int, pool: ThreadPool) -> None: ...
    def add_rows(self, indices: ndarray, weights: ndarray) -> bool: ...
    def get_arrays(self) -> tuple[ndarray, ndarray, ndarray]: ...

def compute_strata(rows: DenseRowReader, centers: Centers, labels: ndarray | None, pool: ThreadPool) -> ndarray: ...
def sum_strata(rows: DenseRowReader, strata: ndarray | None, quantum: float) -> ndarray: ...
def draw_from_strata(
    rows: DenseRowReader,
    strata: ndarray | None,
    quantum: float,
    steps: ndarray,
    prefix_weights: ndarray,
    seed: int,
    max_draws: int,
) -> tuple[ndarray, ndarray]: ...
def get_sample_row_bytes(n_columns: int, is_int16: bool) -> int: ...

class Projection:
    def __init__(self, axes: ndarray) -> None: ...

class SearchSample:
    n_rows: int
    n_coordinates: int
    residual_loss: float
    def __init__(
        self,
        rows: DenseRowReader,
        indices: ndarray,
        weights: ndarray,
        origin: ndarray,
        scale: float,
        is_int16: bool,
        use_cache: bool,
        pool: ThreadPool,
        projection: Projection | None = ...,
    ) -> None: ...

class LocalSearch:
    loss: float
    def __init__(self, sample: SearchSample, k: int, n_neighbors: int, seed: int, pool: ThreadPool) -> None: ...
    def bisect(self) -> bool: ...
    def start_from(self, points: ndarray) -> None: ...
    def perturb_and_assign(self, temperature: float) -> None: ...
    def update_neighbors(self) -> None: ...
    def scan_neighbors(self, max_margin: float = ...) -> float: ...
    def estimate_missed_decrease(self) -> float: ...
    def scan_all_clusters(self, min_drift: float, allows_int8: bool) -> float: ...
    def scan_shortlists(self, max_margin: float = ...) -> float: ...
    def split_and_merge(
        self, min_gain_ratio: float, min_gain: float = 0, n_forced: int = 0, noise: float = 0
    ) -> int: ...
    def save_partition(self) -> None: ...
    def restore_partition(self) -> None: ...
    def compute_offset_loss(self) -> float: ...
    def get_points(self) -> ndarray: ...
