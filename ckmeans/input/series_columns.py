"""Makes a `Column` of a series of pandas, Polars or Arrow. narwhals identifies the dtypes."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from .array_columns import make_array_column, make_object_column, make_temporal_column, make_vector_column
from .columns import Column
from .errors import raise_unsupported_type
from .factorizers import FACTORIZERS, factorize_pandas, factorize_python_strings
from .temporal import get_zone_name

if TYPE_CHECKING:
    import narwhals as nw


def convert_booleans(series: nw.Series[Any]) -> np.ndarray:
    """A boolean array, or floats with NaN if there are nulls."""
    import narwhals as nw

    return series.cast(nw.Float32).to_numpy() if series.null_count() else series.to_numpy()


def list_ordered_categories(series: nw.Series[Any]) -> list[list[Any]]:
    """The categories of each chunk, if the type is declared ordered. Polars has no such declaration."""
    native_series = series.to_native()
    if series.implementation.is_pandas() and native_series.dtype.ordered:
        return [native_series.dtype.categories.tolist()]
    if series.implementation.is_pyarrow() and native_series.type.ordered:
        return [dictionary.to_pylist() for dictionary, _ in groupby(chunk.dictionary for chunk in native_series.chunks)]
    return []


def make_temporal_series_column(series: nw.Series[Any]) -> Column:
    """`series` is from Polars or Arrow, whose `to_numpy` gives datetimes in UTC."""
    import narwhals as nw

    if series.dtype != nw.Time:
        return make_temporal_column(series.to_numpy(), zone=get_zone_name(getattr(series.dtype, "time_zone", None)))
    native_series = series.to_native()
    if series.implementation.is_polars():
        times = native_series.to_physical().cast(nw.get_native_namespace(series).Duration("ns"))
    else:
        times = native_series.cast("time64[ns]").cast("int64").cast("duration[ns]")
    return make_temporal_column(times.to_numpy().astype("m8[us]"), "time")  # the resolution of Python's times


def make_list_column(series: nw.Series[Any], column_label: str) -> Column:
    """`series` is from Polars or Arrow. The elements of a single chunk without nulls are not copied."""
    import narwhals as nw

    if series.null_count() == len(series):
        return make_object_column([None] * len(series), column_label)
    native_series = series.to_native()
    if series.implementation.is_polars():
        lists = native_series.arr if series.dtype == nw.Array else native_series.list
        lengths = lists.len().cast(int).fill_null(-1).to_numpy()
        elements = (native_series if lengths.min() > 0 else native_series.filter(lengths > 0)).explode()
    else:
        import pyarrow.compute as pc

        lengths = pc.list_value_length(native_series).fill_null(-1).to_numpy()
        elements = pc.list_flatten(native_series)
    element_column = make_series_column(nw.from_native(elements, series_only=True), column_label)
    return make_vector_column(lambda: lengths, lambda: element_column, column_label)


def make_series_column(series: nw.Series[Any], column_label: str) -> Column:
    import narwhals as nw

    dtype = series.dtype
    native_series = series.to_native()
    factorize = FACTORIZERS[series.implementation.value]
    if dtype.is_temporal():
        return make_temporal_series_column(series)
    if dtype in (nw.List, nw.Array):
        return make_list_column(series, column_label)
    if dtype.is_nested():
        raise_unsupported_type("other", column_label, f"values of type {dtype}")
    if dtype == nw.Boolean:
        return Column(lambda: factorize(native_series), lambda: convert_booleans(series), is_boolean=True)
    if dtype == nw.String:
        return Column(lambda: factorize(native_series))
    if dtype in (nw.Categorical, nw.Enum):
        return Column(
            lambda: factorize(native_series),
            has_categorical_dtype=True,
            list_categories=lambda: list_ordered_categories(series),
        )
    if not (dtype.is_float() or dtype.is_integer()) or dtype in (nw.Int128, nw.UInt128):
        # This includes decimals: Python rounds them correctly, so every library gives the same floats.
        return make_object_column(series.to_list(), column_label)
    if dtype.is_float():
        return make_array_column(series.to_numpy(), column_label)
    # The library factorizes integers: with a null, `to_numpy` returns floats, which cannot represent every integer.
    return Column(lambda: factorize(native_series), series.to_numpy)


def make_pandas_column(series: Any, column_label: str) -> Column:
    import narwhals as nw
    import pandas as pd  # type: ignore[import-untyped]

    if isinstance(series.dtype, pd.SparseDtype):
        raise TypeError(
            f"The dtype of {column_label} is sparse. Pass a sparse matrix, such as X.sparse.to_coo(), or convert the "
            "column with column.sparse.to_dense()."
        )
    if isinstance(series.dtype, pd.ArrowDtype):
        return make_series_column(nw.from_native(series.array.__arrow_array__(), series_only=True), column_label)
    if isinstance(series.dtype, pd.StringDtype) and series.dtype.storage != "python":
        return Column(lambda: factorize_pandas(series))
    if isinstance(series.dtype, pd.StringDtype) or series.dtype == object:
        values = np.asarray(series)
        if factorization := factorize_python_strings(values, pd.NA):
            return Column(lambda: factorization)
        return make_array_column(values, column_label)
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return make_temporal_column(series.array.tz_convert(None).to_numpy(), zone=get_zone_name(series.dtype.tz))
    if isinstance(series.dtype, pd.PeriodDtype):
        return make_temporal_column(series.array.to_timestamp().to_numpy())
    if not isinstance(series.dtype, np.dtype):
        return make_series_column(nw.from_native(series, series_only=True), column_label)
    return make_array_column(series.to_numpy(), column_label)
