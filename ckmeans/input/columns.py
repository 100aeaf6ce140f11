"""`Source` and `Column`, the library-independent view of the input, and the validation of a column's values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .errors import format_values, raise_unsupported_type, truncate_repr
from .levels import Level, as_level, get_value_kind, strip_level

if TYPE_CHECKING:
    from .temporal import TemporalArray

# Values, each of which occurs in some row, and each row's index into them. A value may be listed more than once.
Factorization: TypeAlias = tuple[list[Any], np.ndarray]
SUPPORTED_KINDS = {"missing", "boolean", "number", "text", "temporal"}
MAX_LEVEL_BITS = 13_000  # Python converts an integer of at most 4,300 digits to or from JSON


class Column(NamedTuple):
    """One input column. The conversions are lazy, because `categorical` or a fitted schema selects between them."""

    factorize: Callable[[], Factorization]
    to_numeric: Callable[[], np.ndarray] | None = None  # None unless the column's type is numeric or boolean
    has_categorical_dtype: bool = False  # categorical or enum
    is_boolean: bool = False
    list_categories: Callable[[], list[list[Any]]] = list  # of each chunk, ascending; none unless the type is ordered
    to_temporal: Callable[[], TemporalArray] | None = None  # None unless the type is temporal; objects are factorized
    to_vectors: Callable[[], np.ndarray] | None = None  # None unless the column contains a vector

    def read_order(self, column_label: str) -> tuple[Level, ...]:
        """The declared levels of an ordered column, ascending. Any other column has none."""
        orders = []
        for values in self.list_categories():
            check_value_kinds(values, column_label)
            levels = dict.fromkeys(strip_level(as_level(value)) for value in values)
            orders.append(tuple(level for level in levels if level is not None))
        return merge_orders(orders, column_label)

    def read_values(self, column_label: str) -> Factorization:
        """Factorize the column, and validate the types of its values."""
        values, indices = self.factorize()
        check_value_kinds(values, column_label)
        return values, indices

    def read_levels(self, column_label: str) -> tuple[list[Level], np.ndarray]:
        """The column's levels for a fit, unsorted and possibly with duplicates, and each row's index into them."""
        values, indices = self.factorize()
        return convert_to_levels(values, column_label), indices


class Source(NamedTuple):
    """An array or data frame whose columns have not been converted yet."""

    shape: tuple[int, ...]
    get_column: Callable[[int, str], Column]  # takes the position, and the column's label for error messages
    labels: Sequence[Hashable] | None = None  # the column labels of a data frame or structured array
    get_block: Callable[[], np.ndarray | None] = lambda: None  # the whole table, if it is one array for the core
    is_memory_mapped: bool = False
    library: Literal["pandas", "polars", "pyarrow"] | None = None
    list_values: Callable[[int], list[Any]] | None = None  # a column's Python scalars, at a low fixed cost
    is_mapping: bool = False  # the labels are the keys of dicts, whose order has no meaning
    open_as_row: Callable[[], Source] | None = None  # None unless the input is a series
    is_masked: bool = False  # a masked array, even if no element is masked

    @property
    def is_nullable(self) -> bool:
        """Whether the input's type provides for missing values, unlike a plain array or a list of rows."""
        return self.is_masked or self.is_mapping or self.library is not None


def exclude_columns(block: np.ndarray, positions: Sequence[int]) -> list[np.ndarray]:
    """Views of the ranges of consecutive columns that remain when the ascending `positions` are excluded."""
    boundaries = pairwise([-1, *positions, block.shape[1]])
    return [block[:, left + 1 : right] for left, right in boundaries if right > left + 1]


def make_placeholder(n_rows: int, n_columns: int = 1) -> np.ndarray:
    """The block of numeric columns that are not read."""
    return np.broadcast_to(np.float32(np.nan), (n_rows, n_columns))


def convert_to_levels(values: list[Any], column_label: str) -> list[Level]:
    """Validate the distinct values of a fit's categorical column, and return the level of each."""
    kinds = check_value_kinds(values, column_label)
    levels = [strip_level(as_level(value)) for value in values]
    if "number" in kinds:
        check_numeric_levels(values, levels, column_label)
    return levels


def to_supported_dtype(values: np.ndarray) -> np.ndarray:
    """Convert longdouble to float64. The core supports every other real dtype."""
    if values.dtype.char != "g":
        return values
    with np.errstate(over="ignore"):  # an overflow gives inf, which validation reports with its row
        return values.astype(np.float64)


def get_mask(values: Any) -> np.ndarray | None:
    """The mask, if `values` is a masked array with at least one masked element."""
    if type(values) is np.ndarray or not np.ma.is_masked(values):  # the first test avoids importing numpy.ma
        return None
    return np.ma.getmaskarray(values)


def check_value_kinds(values: Sequence[Any], column_label: str) -> set[str]:
    """Return the kinds of `values`. Raise if any of them is not in `SUPPORTED_KINDS`."""
    kinds: set[str] = {get_value_kind(value_type) for value_type in set(map(type, values))}
    if not kinds <= SUPPORTED_KINDS:
        example = next(value for value in values if get_value_kind(value.__class__) not in SUPPORTED_KINDS)
        raise_unsupported_type(
            get_value_kind(example.__class__), column_label, f"values such as {truncate_repr(example)}"
        )
    return kinds


def merge_orders(orders: Sequence[tuple[Level, ...]], column_label: str) -> tuple[Level, ...]:
    """The longest of the level orders of a column's chunks or partitions. Each other one must be a subsequence."""
    longest = max(orders, key=len, default=())
    for order in orders:
        remaining = iter(longest)
        if not all(level in remaining for level in order):
            raise ValueError(
                f"The chunks or partitions of the ordered {column_label} declare different levels: "
                f"{format_values(longest)} and {format_values(order)}. Declare the same categories in all of them."
            )
    return longest


def is_high_precision(value: Any) -> bool:
    """Whether `value` is a number of a type that float64 may round, such as Decimal or Fraction."""
    return not isinstance(value, int | float | np.integer) and get_value_kind(value.__class__) == "number"


def check_numeric_levels(values: Sequence[Any], levels: Sequence[Level], column_label: str) -> None:
    """Raise if the `levels` of `values` merge distinct numbers, or cannot be saved."""
    value_by_level: dict[tuple[type, Level], Any] = {}
    for value, level in zip(values, levels, strict=True):
        if isinstance(level, int) and level.bit_length() > MAX_LEVEL_BITS:
            raise ValueError(
                f"A level of {column_label} is an integer of {level.bit_length():,} bits, and the limit is "
                f"{MAX_LEVEL_BITS:,}. Replace the column's values with shorter codes."
            )
        if level is not None and is_high_precision(value):
            other = value_by_level.setdefault((type(value), level), value)
            if other != value:
                raise ValueError(
                    f"The levels {truncate_repr(other)} and {truncate_repr(value)} of {column_label} are equal in "
                    "float64. Convert the column to text, and list it in `categorical`."
                )
