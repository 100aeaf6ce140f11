"""Opens data frames and series as a `Source`, and builds data frames."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from .array_columns import make_object_column
from .columns import Column, Source
from .series_columns import make_pandas_column, make_series_column
from .temporal import get_zone_name, list_temporal_values


def get_pandas_block(frame: Any) -> np.ndarray | None:
    """The whole frame as one numeric array, or None if that would need a copy."""
    if frame.empty or frame.shape[1] == 1:
        return None
    first_column = frame.iloc[:, 0]
    if not isinstance(first_column.dtype, np.dtype):  # `to_numpy` raises for some extension types
        return None
    first_row = frame.iloc[:1].to_numpy()
    if first_row.dtype.kind not in "iuf" or first_row.dtype.char == "g":
        return None
    return frame.to_numpy() if np.may_share_memory(first_row, first_column.to_numpy()) else None


def list_pandas_columns(frame: Any) -> list[list[Any]]:
    """Convert all columns in one call, which takes as long as creating the series of two of them."""
    if len(frame) == 1 and (row := frame.iloc[0]).dtype == object:  # twice as fast; any other dtype may round integers
        return [[value] for value in row.tolist()]
    return frame.to_numpy(object).T.tolist()


def open_pandas(frame: Any) -> Source:
    items: list[tuple[Any, Any]] = []
    value_lists: list[list[Any]] = []

    def get_column(position: int, column_label: str) -> Column:
        if not items:
            items.extend(frame.items())  # three times faster than iloc
        _, series = items[position]
        return make_pandas_column(series, column_label)

    def list_values(position: int) -> list[Any]:
        if not value_lists:
            value_lists.extend(list_pandas_columns(frame))
        return value_lists[position]

    labels = frame.columns.tolist()
    return Source(frame.shape, get_column, labels, lambda: get_pandas_block(frame), False, "pandas", list_values)


def open_arrow(table: Any) -> Source:
    import narwhals as nw
    import pyarrow as pa

    def get_column(position: int, column_label: str) -> Column:
        return make_series_column(nw.from_native(table.column(position), series_only=True), column_label)

    def list_values(position: int) -> list[Any]:
        array = table.column(position)
        if pa.types.is_timestamp(array.type) or pa.types.is_duration(array.type):
            return list_temporal_values(array.to_numpy(), None, get_zone_name(getattr(array.type, "tz", None)))
        return array.to_pylist()

    return Source(table.shape, get_column, table.column_names, library="pyarrow", list_values=list_values)


def open_polars(frame: Any) -> Source:
    import narwhals as nw

    def get_column(position: int, column_label: str) -> Column:
        return make_series_column(nw.from_native(frame.to_series(position), series_only=True), column_label)

    def list_values(position: int) -> list[Any]:
        series = frame.to_series(position)
        if series.dtype.is_temporal() and (values := series.to_numpy()).dtype.kind in "mM":  # keeps nanoseconds
            return list_temporal_values(values, None, get_zone_name(getattr(series.dtype, "time_zone", None)))
        return series.to_list()

    return Source(frame.shape, get_column, frame.columns, library="polars", list_values=list_values)


def open_row(list_row: Callable[[], list[Any]], length: int, labels: Sequence[Hashable] | None) -> Source:
    list_row = cache(list_row)

    def list_values(position: int) -> list[Any]:
        return [list_row()[position]]

    def get_column(position: int, column_label: str) -> Column:
        return make_object_column(list_values(position), column_label)

    return Source((1, length), get_column, labels, list_values=list_values)


def open_series(data: Any) -> Source | None:
    """Open a series as one column, which has a label if it has a name. Return None if `data` is not a series."""
    import narwhals as nw

    if nw.dependencies.is_pandas_series(data):
        return Source(
            shape=(len(data), 1),
            get_column=lambda _, column_label: make_pandas_column(data, column_label),
            labels=None if data.name is None else [data.name],
            library="pandas",
            open_as_row=lambda: open_row(data.tolist, len(data), data.index.tolist()),
        )
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(data, pyarrow.Array):
        data = pyarrow.chunked_array([data])
    series = nw.from_native(data, pass_through=True, allow_series=True)
    if not isinstance(series, nw.Series):
        return None
    name = series.name
    if not series.implementation.is_polars() and not series.implementation.is_pyarrow():
        series = nw.from_native(series.to_frame().to_arrow().column(0), series_only=True)
    return Source(
        shape=(len(series), 1),
        get_column=lambda _, column_label: make_series_column(series, column_label),
        labels=[name] if name else None,
        library="polars" if series.implementation.is_polars() else "pyarrow",
        open_as_row=lambda: open_row(series.to_list, len(series), None),
    )


def open_frame(data: Any) -> Source | None:
    """Open a data frame or a series, collecting it if it is lazy. Return None if `data` is neither."""
    import narwhals as nw

    data = nw.to_native(data, pass_through=True)
    # pandas and Arrow are opened directly: narwhals accepts neither pandas' labels of arbitrary type nor duplicate
    # labels, which `check_unique_labels` reports.
    if nw.dependencies.is_pandas_dataframe(data):
        return open_pandas(data)
    if nw.dependencies.is_polars_dataframe(data):
        return open_polars(data)
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(data, pyarrow.Table | pyarrow.RecordBatch):
        return open_arrow(pyarrow.table(data))
    if source := open_series(data):
        return source
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return open_frame(frame.collect().to_native())
    return open_frame(frame.to_arrow()) if isinstance(frame, nw.DataFrame) else None


def make_frame(columns: Mapping[str, Any], library: str) -> Any:
    """Build a data frame of the given library.

    Parameters
    ----------
    columns : dict
        Maps each column name to an array or a list of Python scalars.
    library : str
        A `Table.library`. Only pandas can store text and numbers in one column; for the others it becomes text.
    """
    import narwhals as nw

    def convert_column(values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.dtype.kind != "O":
            return values
        types = set(map(type, values)) - {type(None)}
        if numpy_types := types & {np.datetime64, np.timedelta64}:  # nanoseconds, or beyond the range of Python's types
            in_utc = [value - value.utcoffset() if getattr(value, "tzinfo", None) else value for value in values]
            naive = [value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value for value in in_utc]
            return np.array(naive, dtype=numpy_types.pop())
        if library == "pandas" or len(types) < 2:
            return list(values)
        common_type = str if str in types else float
        return [None if value is None else common_type(value) for value in values]

    backend: Any = library
    return nw.from_dict({name: convert_column(values) for name, values in columns.items()}, backend=backend).to_native()
