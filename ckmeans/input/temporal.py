"""Converts dates, durations and times of day to float64 seconds, and back."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

TemporalKind: TypeAlias = Literal["datetime", "duration", "time"]
DateOrder: TypeAlias = Literal["dmy", "mdy"]

KIND_NAMES = {"datetime": "dates", "duration": "durations", "time": "times of day"}
DTYPE_KINDS: dict[str, TemporalKind] = {"M": "datetime", "m": "duration"}
DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")
NANOSECONDS_PER_SECOND = 10**9
NANOSECONDS_PER_TICK = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
SECONDS_PER_DAY = 86_400
EPOCH = datetime.datetime(1970, 1, 1)
EPOCH_ORDINAL = EPOCH.toordinal()
# Seconds since 1970 have a resolution of 0.24 µs in float64, which is under 1e-10 of any longer range.
MAX_NANOSECOND_RANGE = 3600


class TemporalValue(NamedTuple):
    """One value. A datetime counts from 1970 in UTC, which is assumed if `zone` is None, and a time from midnight."""

    kind: TemporalKind
    nanoseconds: int
    zone: str | None = None

    def __repr__(self) -> str:
        """Text that differs for all values of a kind, and not by library, unit or time zone. It is also the level."""
        microseconds, nanoseconds = divmod(self.nanoseconds, 1000)
        text = str(create_object(self.kind, microseconds, None)).removesuffix(" 00:00:00")
        return f"{text} + {nanoseconds} ns" if nanoseconds else text


class TemporalArray(NamedTuple):
    """A column of values, each of which is seconds + nanoseconds / 1e9."""

    kind: TemporalKind
    zone: str | None
    seconds: np.ndarray  # whole numbers as float64, and NaN for a missing value
    nanoseconds: np.ndarray
    date_orders: tuple[DateOrder, ...] = DATE_ORDERS  # those in which all of the column's text is valid
    ambiguous_text: str | None = None  # a value that is another date in each of two `date_orders`

    def summarize(self) -> TemporalSummary:
        return TemporalSummary(
            kind=self.kind,
            zone=self.zone,
            minimum=float(np.fmin.reduce(self.seconds, initial=math.inf)),
            maximum=float(np.fmax.reduce(self.seconds, initial=-math.inf)),
            has_nanoseconds=bool((self.nanoseconds % 1000).any()),
            date_orders=self.date_orders,
            ambiguous_text=self.ambiguous_text,
        )


class TemporalType(NamedTuple):
    """How a fit measures and shows a temporal column.

    Attributes
    ----------
    kind : str
    zone : str or None
        The time zone in which a datetime is shown: an IANA name, or an offset such as "+02:00".
    has_nanoseconds : bool
        Whether values are shown as NumPy scalars, because Python's types end at microseconds.
    origin : int
        The second from which values are counted.
    date_order : str or None
        How text such as "01/02/2024" is read, if the column's text in the fit decided that.
    """

    kind: TemporalKind
    zone: str | None = None
    has_nanoseconds: bool = False
    origin: int = 0
    date_order: DateOrder | None = None

    def to_seconds(self, seconds: Any, nanoseconds: Any) -> Any:
        """Takes scalars or arrays, with the same rounding."""
        return (seconds - self.origin) + nanoseconds / 1e9

    def to_object(self, seconds: float) -> Any:
        """The inverse of `to_seconds`. NaN gives None."""
        if not math.isfinite(seconds):
            return None
        whole_seconds = math.floor(seconds)
        fraction = seconds - whole_seconds
        whole_seconds += self.origin
        if self.has_nanoseconds:
            nanoseconds = whole_seconds * NANOSECONDS_PER_SECOND + round(fraction * 1e9)
            if abs(nanoseconds) < 2**63:
                return (np.datetime64 if self.kind == "datetime" else np.timedelta64)(nanoseconds, "ns")
        # Centuries from 1970, as in the placeholder 9999-12-31, the microseconds are rounding errors.
        microseconds = round(fraction * 1e6) if math.ulp(seconds) < 1e-6 else 1000 * round(fraction * 1e3)
        return create_object(self.kind, whole_seconds * 10**6 + microseconds, self.zone)


class TemporalSummary(NamedTuple):
    """The properties of a column from which its `TemporalType` follows. Those of its partitions can be merged."""

    kind: TemporalKind
    zone: str | None
    minimum: float  # in whole seconds
    maximum: float
    has_nanoseconds: bool
    date_orders: tuple[DateOrder, ...]
    ambiguous_text: str | None

    def infer_type(self) -> TemporalType:
        date_order = self.date_orders[0] if len(self.date_orders) == 1 or self.ambiguous_text else None
        if not self.has_nanoseconds or self.maximum - self.minimum > MAX_NANOSECOND_RANGE:
            return TemporalType(self.kind, self.zone, date_order=date_order)
        origin = int(self.minimum) // SECONDS_PER_DAY * SECONDS_PER_DAY if self.kind == "datetime" else 0
        return TemporalType(self.kind, self.zone and "UTC", True, origin, date_order)

    def check_date_order(self, column_label: str) -> None:
        if not self.date_orders:
            raise ValueError(
                f"Some dates of {column_label} have the day before the month, and others the month before the day. "
                "Convert the column to dates with the format of each."
            )
        if len(self.date_orders) > 1 and self.ambiguous_text:
            raise ValueError(
                f"The dates of {column_label} are ambiguous: in {self.ambiguous_text!r} either the day or the month "
                "may be first. Convert the column to dates, for example with pandas.to_datetime(column, dayfirst=True)."
            )


def merge_summaries(summaries: Sequence[TemporalSummary], column_label: str) -> TemporalSummary:
    summaries = [summary for summary in summaries if summary.minimum <= summary.maximum] or summaries[:1]
    kinds = sorted({KIND_NAMES[summary.kind] for summary in summaries})
    if len(kinds) > 1:
        raise ValueError(f"The partitions of {column_label} contain {' and '.join(kinds)}. Convert it to one type.")
    return TemporalSummary(
        kind=summaries[0].kind,
        zone=merge_zones({summary.zone for summary in summaries}),
        minimum=min(summary.minimum for summary in summaries),
        maximum=max(summary.maximum for summary in summaries),
        has_nanoseconds=any(summary.has_nanoseconds for summary in summaries),
        date_orders=tuple(order for order in DATE_ORDERS if all(order in summary.date_orders for summary in summaries)),
        ambiguous_text=next((summary.ambiguous_text for summary in summaries if summary.ambiguous_text), None),
    )


def merge_zones(zones: Collection[str | None]) -> str | None:
    return next(iter(zones)) if len(zones) == 1 else "UTC"


def get_zone_name(zone: Any) -> str | None:
    """The name of a tzinfo, or of a library's zone string. A tzinfo with neither a name nor one offset gives "UTC"."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", zone)  # of zoneinfo and of pytz
    if isinstance(name, datetime.tzinfo):
        minutes = (name.utcoffset(None) or datetime.timedelta()) // datetime.timedelta(minutes=1)
        name = "{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(minutes), 60))
    return "UTC" if name in ("+00:00", "utc", "Etc/UTC") else name


def create_tzinfo(zone: str) -> datetime.tzinfo:
    """A zone that the system's database lacks gives UTC, which shows the same instants."""
    from zoneinfo import ZoneInfo

    with suppress(KeyError, ValueError, OSError):
        if re.fullmatch(r"[-+]\d\d:\d\d", zone):
            return datetime.time.fromisoformat(f"00:00{zone}").tzinfo or datetime.UTC
        if zone != "UTC":
            return ZoneInfo(zone)
    return datetime.UTC


def create_object(kind: TemporalKind, microseconds: int, zone: str | None) -> Any:
    """A datetime, timedelta or time. A value beyond the range of those types becomes a NumPy scalar."""
    try:
        duration = datetime.timedelta(microseconds=microseconds)
        if kind == "duration":
            return duration
        if kind == "time":
            return (EPOCH + duration).time()
        if zone is None:
            return EPOCH + duration
        return (EPOCH.replace(tzinfo=datetime.UTC) + duration).astimezone(create_tzinfo(zone))
    except OverflowError:
        ticks = min(max(microseconds // 1000, 1 - 2**63), 2**63 - 1)
        return (np.datetime64 if kind == "datetime" else np.timedelta64)(ticks, "ms")


def count_ticks(values: Any) -> tuple[Any, int]:
    """A NumPy scalar or array of dates or durations as int64 ticks, and the nanoseconds in a tick."""
    unit, _ = np.datetime_data(values.dtype)
    if unit not in NANOSECONDS_PER_TICK:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    return values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64), NANOSECONDS_PER_TICK[unit]


def read_temporal_array(values: np.ndarray, kind: TemporalKind | None, zone: str | None) -> TemporalArray:
    """Convert an array of datetime64 in UTC, or of timedelta64. If `kind` is None, the dtype decides it."""
    ticks, nanoseconds_per_tick = count_ticks(values)
    ticks_per_second = NANOSECONDS_PER_SECOND // nanoseconds_per_tick
    whole_seconds = ticks // ticks_per_second
    nanoseconds = (ticks - whole_seconds * ticks_per_second).astype(np.int32)
    nanoseconds *= nanoseconds_per_tick
    seconds = whole_seconds.astype(np.float64)
    is_missing = np.isnat(values)
    seconds[is_missing] = np.nan
    nanoseconds[is_missing] = 0
    return TemporalArray(kind or DTYPE_KINDS[values.dtype.kind], zone, seconds, nanoseconds)


def as_temporal(value: Any) -> TemporalValue | None:
    """Convert a temporal scalar of Python, NumPy or pandas. NaT gives None, and a period gives its start."""
    if isinstance(value, datetime.datetime):
        seconds = (value.toordinal() - EPOCH_ORDINAL) * SECONDS_PER_DAY
        seconds += 3600 * value.hour + 60 * value.minute + value.second
        nanoseconds = seconds * NANOSECONDS_PER_SECOND + 1000 * value.microsecond + getattr(value, "nanosecond", 0)
        if (offset := value.utcoffset()) is None:
            return TemporalValue("datetime", nanoseconds)
        return TemporalValue("datetime", nanoseconds - count_nanoseconds(offset), get_zone_name(value.tzinfo))
    if isinstance(value, datetime.date):
        return TemporalValue("datetime", (value.toordinal() - EPOCH_ORDINAL) * SECONDS_PER_DAY * NANOSECONDS_PER_SECOND)
    if isinstance(value, datetime.timedelta):
        return TemporalValue("duration", count_nanoseconds(value))
    if isinstance(value, datetime.time):
        seconds = 3600 * value.hour + 60 * value.minute + value.second
        return TemporalValue("time", seconds * NANOSECONDS_PER_SECOND + 1000 * value.microsecond)
    if isinstance(value, np.datetime64 | np.timedelta64):
        if np.isnat(value):
            return None
        ticks, nanoseconds_per_tick = count_ticks(value)
        return TemporalValue(DTYPE_KINDS[value.dtype.kind], int(ticks) * nanoseconds_per_tick)
    return value if isinstance(value, TemporalValue) else as_temporal(value.start_time)


def count_nanoseconds(duration: datetime.timedelta) -> int:
    seconds = duration.days * SECONDS_PER_DAY + duration.seconds
    return seconds * NANOSECONDS_PER_SECOND + 1000 * duration.microseconds + getattr(duration, "nanoseconds", 0)


def list_temporal_values(values: np.ndarray, kind: TemporalKind | None, zone: str | None) -> list[TemporalValue | None]:
    """Convert an array of datetime64 in UTC, or of timedelta64. If `kind` is None, the dtype decides it."""
    ticks, nanoseconds_per_tick = count_ticks(values)
    kind = kind or DTYPE_KINDS[values.dtype.kind]
    return [
        None if is_missing else TemporalValue(kind, tick * nanoseconds_per_tick, zone)
        for tick, is_missing in zip(ticks.tolist(), np.isnat(values).tolist(), strict=True)
    ]
