"""The public class `MinkovDM`: unscaled VDM and MinkovDM for any grouping of the rows. Pickles name this module."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ._core import kernel
from .distance import MAX_MAGNITUDE, fill_distances
from .exceptions import NotFittedError, get_compatible_class
from .input import Level, Schema, Table, raise_invalid_value, read_table, read_with_schema
from .input.arrays import check_dense
from .input.column_params import resolve_column_position
from .input.columns import SUPPORTED_KINDS
from .input.errors import find_invalid_value, truncate_repr
from .input.levels import get_value_kind
from .input.read import read_groups
from .preprocessing.vdm_profiles import compute_raw_profiles
from .utils.config import check_real
from .utils.threads import create_thread_pool

MAX_PROFILE_ELEMENTS = 1 << 27  # in the profiles of all levels
BLOCK_ELEMENTS = 1 << 20  # of embedded rows in memory at a time
MIN_BLOCK_ROWS = 16


class MinkovDM:
    """Distances between rows of numbers and levels, where levels with similar distributions over groups are close.

    If m(a) rows hold level a, and m(a, i) of them are in group i, then the proportions m(a, i) / m(a) are the
    level's *profile*, and::

        VDM_p(a, b)      = Σ_i |m(a, i) / m(a) − m(b, i) / m(b)|^p
        MinkovDM_p(x, y) = (Σ_numeric |x_u − y_u|^p + Σ_categorical VDM_p(x_u, y_u))^(1/p)

    Nothing is scaled or smoothed. The profile of a level unseen in `fit` is the overall group proportions.

    Parameters
    ----------
    p : float, default=2
        At least 1. With ``inf``, the largest difference replaces each sum of powers.
    categorical : "auto", or names, positions or a mask, default="auto"
        Columns of text, boolean, categorical and enum type are always categorical. This adds others, such as codes.

    Attributes
    ----------
    groups_ : tuple
        The distinct groups, in the order of a profile's entries: numbers, then text, each ascending, then None.

    Examples
    --------
    >>> from ckmeans import MinkovDM
    >>> rows = [["red", 1.0], ["red", 2.0], ["blue", 2.0], ["green", 5.0]]
    >>> metric = MinkovDM(p=1).fit(rows, ["a", "b", "b", "a"])
    >>> metric.vdm(0, "red", "blue")
    1.0
    >>> metric.pairwise(rows)[0].tolist()
    [0.0, 1.0, 2.0, 5.0]
    """

    groups_: tuple[Level, ...]
    _schema: Schema
    _profiles: list[np.ndarray]  # for each categorical column: a row per level, then a row for unseen levels

    def __init__(self, p: float = 2, categorical: Any = "auto") -> None:
        self.p = p
        self.categorical = categorical

    def __repr__(self) -> str:
        return f"MinkovDM(p={self.p!r}, categorical={self.categorical!r})"

    def fit(self, X: Any, groups: Any) -> Self:
        """Compute the distribution of each level over the groups.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_features)
            Numeric and categorical columns, with no missing number.
        groups : array, list or series of shape (n_rows,)
            Each row's class or cluster, as numbers or text.

        Returns
        -------
        self
        """
        check_real("p", self.p, 1)
        check_dense(X, "MinkovDM")
        table = read_table(X, self.categorical, keep_boolean_levels=True)
        check_values(table)
        unique_groups, labels = read_groups(groups, table.n_rows)
        n_groups = len(unique_groups)
        code_counts = [len(levels) + 1 for levels in table.schema.levels]
        if n_groups * sum(code_counts) > MAX_PROFILE_ELEMENTS:
            raise ValueError(
                f"There are {n_groups:,} groups and {sum(code_counts) - len(code_counts):,} levels, but groups × "
                f"levels must be at most {MAX_PROFILE_ELEMENTS:,}. Pass classes or clusters as the groups, and drop "
                "columns of identifiers."
            )
        profiles = []
        for codes, n_codes in zip(table.codes, code_counts, strict=True):
            counts = np.bincount(codes.astype(np.intp) * n_groups + labels, minlength=n_codes * n_groups)
            profiles.append(compute_raw_profiles(counts.reshape(n_codes, n_groups)))
        vars(self).update(groups_=unique_groups, _schema=table.schema, _profiles=profiles)  # atomic
        return self

    def vdm(self, column: str | int, a: Any, b: Any) -> float:
        """Return VDM_p between two levels of a column: a sum of p-th powers, with no root taken.

        Parameters
        ----------
        column : str or int
            A categorical column's name or position.
        a, b : str, number, bool, date or None
            The two levels. None is the level of missing values.

        Returns
        -------
        float
        """
        schema = self._get_schema()
        position_by_name: dict[Any, int] = {name: position for position, name in enumerate(schema.names or ())}
        position = resolve_column_position(column, position_by_name, schema.n_columns, "vdm was given")
        if position not in schema.categorical:
            raise ValueError(
                f"VDM compares levels, but {schema.format_column(position)} is numeric. List it in `categorical`."
            )
        index = schema.categorical.index(position)
        codes = []
        for level in a, b:
            if get_value_kind(level.__class__) not in SUPPORTED_KINDS:
                raise TypeError(f"A level is text, a number, a boolean, a date or None, got {truncate_repr(level)}.")
            codes.append(schema.level_matchers[index].find_code(level))
        profile_pair = self._profiles[index][codes]
        centers = kernel.Centers(profile_pair, profile_pair.shape[1], check_real("p", self.p, 1))
        with create_thread_pool(1) as thread_pool:
            distances = kernel.compute_pairwise_distances(
                kernel.DenseRowReader([profile_pair]), centers, False, MAX_MAGNITUDE, thread_pool
            )
        assert distances is not None
        return float(distances[0, 1])

    def transform(self, X: Any) -> np.ndarray:
        """Replace each level with its profile, so that `minkowski` between the new rows is MinkovDM.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_features)
            Rows with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_rows, n_numeric + n_categorical × n_groups)
            In the column order of the fit.
        """
        return self._embed_rows(self._read_table(X), slice(None))

    def pairwise(self, X: Any, Y: Any = None) -> np.ndarray:
        """Compute MinkovDM between each row of X and each row of Y.

        Parameters
        ----------
        X : array or data frame of shape (n, n_features)
            Rows with the columns of the fit.
        Y : array or data frame of shape (m, n_features), optional
            By default, X.

        Returns
        -------
        ndarray of shape (n, m)
        """
        p = check_real("p", self.p, 1)
        left = self._read_table(X)
        right = left if Y is None else self._read_table(Y)
        distances = np.empty((left.n_rows, right.n_rows))
        with create_thread_pool(None) as thread_pool:
            for right_block in self._iterate_blocks(right):
                points = self._embed_rows(right, right_block)
                for left_block in self._iterate_blocks(left):
                    reader = kernel.DenseRowReader([self._embed_rows(left, left_block)])
                    fill_distances(distances[left_block, right_block], reader, points, p, thread_pool)
        return distances

    def _get_schema(self) -> Schema:
        if "_schema" not in vars(self):
            raise get_compatible_class(NotFittedError)("This MinkovDM is not fitted yet. Call fit(X, groups) first.")
        return self._schema

    def _read_table(self, X: Any) -> Table:
        check_dense(X, "MinkovDM")
        table = read_with_schema(X, self._get_schema())
        check_values(table)
        return table

    def _count_coordinates(self) -> int:
        return len(self._schema.numeric) + len(self._profiles) * len(self.groups_)

    def _iterate_blocks(self, table: Table) -> Iterator[slice]:
        block_rows = MIN_BLOCK_ROWS + BLOCK_ELEMENTS // self._count_coordinates()
        return (slice(start, start + block_rows) for start in range(0, table.n_rows, block_rows))

    def _embed_rows(self, table: Table, rows: slice) -> np.ndarray:
        schema = self._schema
        numeric_columns = (column[:, None] for block in table.numeric_blocks for column in block[rows].T)
        profile_columns = (profiles[codes[rows]] for profiles, codes in zip(self._profiles, table.codes, strict=True))
        points = np.empty((len(range(table.n_rows)[rows]), self._count_coordinates()))
        offset = 0
        for is_numeric in np.isin(np.arange(schema.n_columns), schema.numeric):
            coordinates = next(numeric_columns if is_numeric else profile_columns)
            points[:, offset : offset + coordinates.shape[1]] = coordinates
            offset += coordinates.shape[1]
        return points


def check_values(table: Table) -> None:
    if find_invalid_value(table, MAX_MAGNITUDE):
        raise_invalid_value(table, MAX_MAGNITUDE)
