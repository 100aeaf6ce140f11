"""Labels, distances and loss of a table for fixed centers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from .._core import ThreadPool, kernel
from ..exceptions import warn
from ..input import Schema, Table
from ..spaces.numeric import Space
from .assigners import predict_labels
from .missing_values import MissingValueScanner, exclude_rows, has_only_expected_missing_values
from .shard import check_row_count

MIN_SCANNED_ROWS = 1000


@dataclass(eq=False)
class Predictor:
    """Centers as points of a space, and the schema of the tables that they apply to.

    `scorer` has the same clusters in the space in which the loss is reported, if that is not `space`.

    In each method, `first_row` offsets the row indices in error messages, for a table that is a partition.
    """

    schema: Schema
    space: Space
    points: np.ndarray  # read-only
    scorer: Predictor | None = None
    allow_missing: bool | None = None  # None means "auto"
    _variants: dict[bool, Predictor] = field(default_factory=dict, init=False, repr=False)
    _centers: dict[bool, kernel.Centers] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple:
        return Predictor, (self.schema, self.space, self.points, self.scorer, self.allow_missing)

    def get_centers(self, thread_pool: ThreadPool, is_sparse: bool = False) -> kernel.Centers:
        """Return the centers for dense or sparse rows. They are cached: creating them costs more than a few rows."""
        if is_sparse not in self._centers:
            self._centers[is_sparse] = self.space.create_centers_for(is_sparse, self.points, thread_pool)
        return self._centers[is_sparse]

    def with_allow_missing(self, allow_missing: bool | None) -> Predictor:
        if allow_missing is None:
            return self
        if allow_missing not in self._variants:
            self._variants[allow_missing] = replace(self, allow_missing=allow_missing)
        return self._variants[allow_missing]

    def predict(self, table: Table, thread_pool: ThreadPool, first_row: int = 0) -> np.ndarray:
        return self.evaluate_rows(self._find_labels, -1, table, thread_pool, first_row)

    def transform(self, table: Table, thread_pool: ThreadPool, first_row: int = 0) -> np.ndarray:
        return self.evaluate_rows(self._compute_distances, np.nan, table, thread_pool, first_row)

    def compute_loss(
        self, table: Table, weights: np.ndarray | None, thread_pool: ThreadPool, first_row: int = 0
    ) -> int:
        """Return the exact loss, not yet multiplied by the space's `loss_scale`."""
        labels = self.predict(table, thread_pool, first_row)
        return kernel.compute_loss(*self.prepare_scoring(table, weights, labels, thread_pool), thread_pool)

    def prepare_scoring(
        self, table: Table, weights: np.ndarray | None, labels: np.ndarray, thread_pool: ThreadPool
    ) -> tuple[kernel.RowReader, kernel.Centers, np.ndarray]:
        """Return the rows, centers and labels of the reported loss. It overwrites the `labels` of blank rows."""
        scorer = self.scorer or self
        if table.may_have_blank_rows:
            is_blank = labels < 0
            if self.scorer is not None:  # its space may read fewer columns
                scanner = MissingValueScanner(table, None, thread_pool)
                is_blank[scanner.find_rows_without_distance(scorer.space)] = True
            weights = exclude_rows(weights, table.n_rows, np.flatnonzero(is_blank))
            labels[is_blank] = 0
        reader = scorer.space.create_reader(table, weights)
        return reader, scorer.get_centers(thread_pool, reader.is_sparse), labels

    def _find_labels(self, table: Table, thread_pool: ThreadPool) -> np.ndarray | None:
        check_row_count(table.n_rows)
        reader = self.space.create_reader(table)
        return predict_labels(
            reader, self.get_centers(thread_pool, reader.is_sparse), self.space.max_magnitude, thread_pool
        )

    def _compute_distances(self, table: Table, thread_pool: ThreadPool) -> np.ndarray | None:
        return self.space.compute_distances(table, self.get_centers(thread_pool, table.sparse is not None), thread_pool)

    def evaluate_rows(
        self,
        compute: Callable[[Table, ThreadPool], np.ndarray | None],
        blank_value: float | np.ndarray,
        table: Table,
        thread_pool: ThreadPool,
        first_row: int,
    ) -> np.ndarray:
        """Return the result of `compute` with `blank_value` in the blank rows. It returns None if a row is invalid.

        The table is first read as complete, so that one without missing values needs no scan. If that fails and missing
        values are allowed, this sets ``table.has_missing`` and reads it again. After a fit with missing values the
        first reading would probably fail, so it is skipped for a large table, and for one row that has such values.
        """
        expects_missing = self.schema.incomplete and self._can_have_new_missing_values(table)
        is_known_nonblank = False
        if expects_missing and table.n_rows == 1:
            table.has_missing = is_known_nonblank = has_only_expected_missing_values(table, self.schema)
        result = None if expects_missing and table.n_rows >= MIN_SCANNED_ROWS else compute(table, thread_pool)
        if result is not None and (is_known_nonblank or not table.may_have_blank_rows):
            return result
        scanner = MissingValueScanner(table, None, thread_pool)
        if self._can_have_new_missing_values(table):
            is_incomplete = scanner.scan_columns(self.space.get_used_columns()[0]).is_incomplete
            table.has_missing = bool(is_incomplete.any())
            result = compute(table, thread_pool)
            if result is not None and self.allow_missing is None:
                warn_of_new_missing_values(self.schema, is_incomplete)
        if result is None:
            self.space.raise_invalid_row(table, first_row)
        result[scanner.find_rows_without_distance(self.space)] = blank_value
        return result

    def _can_have_new_missing_values(self, table: Table) -> bool:
        """Return whether NaN is allowed in `table`, and has not been found yet. A sparse matrix can have none."""
        if table.has_missing or table.sparse is not None:
            return False
        return self.schema.allows_missing or table.is_nullable if self.allow_missing is None else self.allow_missing


def warn_of_new_missing_values(schema: Schema, is_incomplete: np.ndarray) -> None:
    positions = sorted(set(compress(schema.numeric, is_incomplete)).difference(schema.incomplete))
    if positions:
        others = f" and {len(positions) - 1:,} more" if len(positions) > 1 else ""
        warn(
            f"X has missing values in {schema.format_column(positions[0])}{others}, which had none in the fit. "
            "Distances use the observed columns. Pass allow_missing=True to accept this without a warning, or "
            "allow_missing=False to make it an error.",
            UserWarning,
        )
