"""Reads and validates centers that the user passes: `init`, and the values assigned to `cluster_centers_`."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .arrays import is_sparse
from .conform import apply_schema, open_source_for
from .errors import find_invalid_value, format_values
from .read import is_native_array
from .table import Schema, Table


def check_centers_shape(
    schema: Schema, n_clusters: int | None, name: str, shape: tuple[int, ...], has_labels: bool = False
) -> None:
    """The messages use scikit-learn's wording."""
    n_rows, n_columns = shape
    subject = "initial centers" if name == "init" else "centers"
    prefix = f"The shape of the {subject} {shape} does not match the number of"
    if n_clusters not in (None, n_rows):
        raise ValueError(f"{prefix} clusters {n_clusters}. Pass one row per cluster, or set n_clusters={n_rows}.")
    # If both have names, `match_columns` lists those that differ.
    is_matched_by_label = has_labels and (schema.names or schema.labels)
    if n_columns != schema.n_columns and not is_matched_by_label and not schema.vectors:
        raise ValueError(f"{prefix} features of the data {schema.n_columns}.")


def read_centers(
    init: Any,
    schema: Schema,
    n_clusters: int | None,
    name: str = "init",
    allow_missing: bool = False,
    as_sparse: bool = False,
) -> Table:
    """Read and validate centers that the user passes as rows with the columns of `schema`.

    Parameters
    ----------
    init : array, list of rows or data frame
    schema : Schema
    n_clusters : int or None
        The expected number of rows. None allows any number.
    name : str
        The parameter's name, for error messages.
    allow_missing : bool
        Whether a number may be missing.
    as_sparse : bool
        Whether the result is a sparse table. Its form does not depend on that of `init`.
    """
    # None is valid in any column, because fitted centers have it in place of an omitted level.
    valid_levels = tuple(levels if None in levels[-1:] else (*levels, None) for levels in schema.levels)
    try:
        if is_sparse(init) or (as_sparse and is_native_array(init)):
            from .sparse import read_sparse_centers

            centers = read_sparse_centers(init, schema, partial(check_centers_shape, schema, n_clusters, name))
        else:
            source = open_source_for(init, schema)
            check_centers_shape(schema, n_clusters, name, source.shape, bool(source.labels))
            centers = apply_schema(source, replace(schema, levels=valid_levels), allow_extra_columns=False)
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"Invalid centers in {name}. {error}") from None
    centers.has_missing = allow_missing
    blocks = centers.numeric_blocks
    if schema.ignored and blocks:
        blocks = [np.where(np.isin(schema.numeric, list(schema.ignored)), 0, np.hstack(blocks))]
    if invalid := find_invalid_value(replace(centers, numeric_blocks=blocks), math.inf):
        row, position, value = invalid
        raise ValueError(
            f"{name} has {'NaN' if math.isnan(value) else value} at row {row}, {schema.format_column(position)}. "
            "Centers must be finite numbers."
        )
    for column, (position, levels) in enumerate(zip(schema.categorical, schema.levels, strict=True)):
        is_unseen = centers.codes[column] == len(valid_levels[column])
        if is_unseen.any() and position not in schema.redacted and position not in schema.ignored:
            raise ValueError(
                f"{name} has a level at row {is_unseen.argmax()}, {schema.format_column(position)} "
                f"that no row of the data has. Use one of {format_values(levels, 10)}."
            )
        centers.codes[column] = np.minimum(centers.codes[column], len(levels))
    return convert_table(replace(centers, schema=schema), as_sparse)


def convert_table(table: Table, as_sparse: bool) -> Table:
    if table.sparse is not None and not as_sparse:
        return replace(table, numeric_blocks=[table.sparse.to_dense()], sparse=None)
    if table.sparse is None and as_sparse:
        from .._core.sparse.csr_matrix import CsrMatrix

        return replace(table, numeric_blocks=[], sparse=CsrMatrix.from_dense(np.hstack(table.numeric_blocks)))
    return table
