"""`Table` and `Schema`: the representation of user input that the rest of the package works with."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .level_matching import LevelMatcher
from .levels import Level, make_code_map

if TYPE_CHECKING:
    from .._core.sparse.csr_matrix import CsrMatrix
    from .temporal import TemporalSummary, TemporalType


def format_column_label(labels: Sequence[Hashable] | None, position: int) -> str:
    name = None if labels is None else labels[position]
    return f"column {str(name)!r}" if isinstance(name, str) else f"column {position}"


@dataclass(frozen=True)
class Schema:
    """The columns of the table of a fit. Pickles contain this class's module path and its field names.

    Attributes
    ----------
    n_columns : int
        Each element of a vector counts as a column, here and in all positions.
    names : tuple of str or None
        None for arrays, and for data frames whose column labels are not all strings.
    numeric, categorical : tuple of int
        Column positions in the user's table, ascending. For a sparse matrix, `numeric` is a range.
    levels : tuple of tuple
        The levels present in each categorical column, and all declared ones if it is ordered: numbers, then text, each
        ascending, then None for missing.
    declared : tuple of int
        Positions that the user declared categorical, by dtype or in `categorical`. Only a fit reads it.
    labels : tuple of str or None
        The column labels as text, if they are not all strings. None for arrays, and in a format 1 model.
    redacted : tuple of int
        Positions of the columns of which a fitted model omits some or all levels. These are read as unseen.
    exclusions : tuple of (int, str)
        The position of each column that is not read, and the reason. It may be absent from a table that has labels.
        A column of weight 0 counts as numeric, whatever its type.
    temporal : tuple of (int, TemporalType)
        The position and type of each numeric column that holds dates, durations or times of day, as seconds.
    vectors : tuple of (int, int)
        The first position and the length of each range of numeric columns that is one column of vectors in the input.
    allows_missing : bool
        Whether the fit accepted missing numbers.
    incomplete : tuple of int
        The positions of the numeric columns that had a missing value in the fit.
    listed : tuple of int
        The positions in `categorical`. Only a fit reads this field and the following ones.
    feature_weights : tuple of (int, float)
        The position and weight of each column that has an explicit positive weight.
    level_orders : tuple of (int, tuple)
        The position of each column that is declared ordered, and its declared levels in ascending order.
    temporal_summaries : tuple of (int, TemporalSummary)
        The position of each temporal column, and the properties of its values that decided its type.
    nan_markers : tuple of (int, str)
        The position of each numeric column that was parsed from text, and a value of it that was read as missing.
    """

    n_columns: int
    names: tuple[str, ...] | None
    numeric: Sequence[int]
    categorical: tuple[int, ...]
    levels: tuple[tuple[Level, ...], ...]
    declared: tuple[int, ...] = field(default=(), compare=False)
    labels: tuple[str, ...] | None = None
    redacted: tuple[int, ...] = ()
    exclusions: tuple[tuple[int, str], ...] = ()
    temporal: tuple[tuple[int, TemporalType], ...] = ()
    vectors: tuple[tuple[int, int], ...] = ()
    allows_missing: bool = False
    incomplete: tuple[int, ...] = ()
    listed: tuple[int, ...] = field(default=(), compare=False)
    feature_weights: tuple[tuple[int, float], ...] = field(default=(), compare=False)
    level_orders: tuple[tuple[int, tuple[Level, ...]], ...] = field(default=(), compare=False)
    temporal_summaries: tuple[tuple[int, TemporalSummary], ...] = field(default=(), compare=False)
    nan_markers: tuple[tuple[int, str], ...] = field(default=(), compare=False)

    @property
    def is_plain_numeric(self) -> bool:
        """Whether no column is categorical or temporal. Centers are then a float64 array, and not an object array."""
        return not self.categorical and not self.temporal

    @cached_property
    def vector_positions(self) -> frozenset[int]:
        """The positions of the columns that are elements of vectors."""
        return frozenset(start + index for start, length in self.vectors for index in range(length))

    @cached_property
    def table_readers(self) -> dict[bool, Any]:
        """The cache of `conform.get_table_reader`."""
        return {}

    @cached_property
    def ignored(self) -> dict[int, str]:
        """`exclusions` as a dict."""
        return dict(self.exclusions)

    @cached_property
    def code_maps(self) -> tuple[dict[Level, int], ...]:
        """For each categorical column, the map from level to code.

        Cached, because with many levels building it takes longer than predicting a few rows.
        """
        return tuple(map(make_code_map, self.levels))

    @cached_property
    def level_matchers(self) -> tuple[LevelMatcher, ...]:
        return tuple(map(LevelMatcher, self.code_maps))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}

    def get_column_key(self, position: int) -> str | int:
        """The column's key in `feature_weights` and `ignored_features_`."""
        return position if self.names is None else self.names[position]

    def format_column(self, position: int) -> str:
        """The column's label for error messages: ``column 'age'`` or ``column 3``."""
        return format_column_label(self.names, position)


@dataclass(slots=True, eq=False)
class Table:
    """User input, converted to arrays that the core can read.

    Attributes
    ----------
    schema : Schema
    n_rows : int
    numeric_blocks : list of ndarray
        2-D blocks whose horizontal concatenation is the numeric columns. A null is NaN. Not checked for NaN or inf.
    codes : list of ndarray
        For each categorical column, non-negative indices into its levels. A level unseen in the fit is ``len(levels)``.
    is_memory_mapped : bool
        Whether the numeric blocks are views of a memory-mapped file.
    library : str or None
        "pandas", "polars" or "pyarrow"; None for arrays.
    is_partition : bool
        Whether the table is one partition of the input of a fit.
    is_nullable : bool
        `Source.is_nullable` of the input of a prediction.
    has_missing : bool
        Whether NaN has been found, and accepted as a missing value. Until then it is read as an invalid value.
    read_missing_levels : callable or None
        Returns the mask of the rows that have no value in a categorical column. It reads the input again, because the
        codes do not distinguish a missing value from an unseen level unless None is a level of the schema.
    sparse : CsrMatrix or None
        If the input is a sparse matrix, all its columns. There are then no blocks and no codes.
    """

    schema: Schema
    n_rows: int
    numeric_blocks: list[np.ndarray]
    codes: list[np.ndarray]
    is_memory_mapped: bool = False
    library: str | None = None
    is_partition: bool = False
    is_nullable: bool = False
    has_missing: bool = False
    read_missing_levels: Callable[[int], np.ndarray] | None = None
    sparse: CsrMatrix | None = None

    @property
    def may_have_blank_rows(self) -> bool:
        """Whether a row can lack a distance: all its values are missing, or it is an empty sparse row."""
        return self.has_missing or self.sparse is not None

    def is_level_missing(self, column: int, row_indices: np.ndarray) -> np.ndarray:
        """The mask of the `row_indices` that have no value in the categorical `column`."""
        code_map, codes = self.schema.code_maps[column], self.codes[column][row_indices]
        if None in code_map:
            return codes == code_map[None]
        if self.read_missing_levels is None or not (codes == len(code_map)).any():
            return np.zeros(len(row_indices), bool)
        return self.read_missing_levels(column)[row_indices]
