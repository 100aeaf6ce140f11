"""Ticks and labels for an axis whose coordinates are the seconds of a temporal column."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, date2num
from matplotlib.ticker import Formatter, Locator, MaxNLocator

from ..input.temporal import EPOCH, SECONDS_PER_DAY, TemporalType
from ..model.formatting import format_temporal

MAX_INTERVALS = 5
CLOCK_STEPS = (10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)  # in seconds


class TemporalLocator(Locator):
    """Puts ticks at calendar boundaries for dates that span minutes or more, and otherwise at round seconds."""

    def __init__(self, temporal_type: TemporalType) -> None:
        self.temporal_type = temporal_type

    def __call__(self) -> Any:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> Any:
        first, last = map(self.temporal_type.to_object, (vmin, vmax))
        is_calendar = all(isinstance(value, datetime.datetime) and 1000 < value.year < 9000 for value in (first, last))
        if is_calendar and vmax - vmin >= 600:
            zone = first.tzinfo or datetime.UTC
            locator = AutoDateLocator(zone, minticks=2, maxticks=MAX_INTERVALS + 1, interval_multiples=True)
            days = locator.tick_values(first.replace(tzinfo=zone), last.replace(tzinfo=zone))
            return np.round((np.asarray(days) - date2num(EPOCH)) * SECONDS_PER_DAY)
        min_step = (vmax - vmin) / MAX_INTERVALS
        if 5 < min_step <= CLOCK_STEPS[-1]:
            step = next(step for step in CLOCK_STEPS if step >= min_step)
            return step * np.arange(np.ceil(vmin / step), vmax // step + 1)
        unit = SECONDS_PER_DAY if min_step > CLOCK_STEPS[-1] else 1
        return unit * np.asarray(MaxNLocator(MAX_INTERVALS, steps=[1, 2, 5, 10]).tick_values(vmin / unit, vmax / unit))


class TemporalFormatter(Formatter):
    def __init__(self, temporal_type: TemporalType) -> None:
        self.temporal_type = temporal_type

    def __call__(self, x: float, pos: int | None = None) -> str:
        """Format the position of the mouse."""
        return format_temporal(self.temporal_type.to_object(x), 0)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        step = float(np.median(np.diff(values))) if len(values) > 1 else 0
        # `format_temporal` resolves a tenth of its second argument. The margin covers the rounding of the ticks.
        texts = [format_temporal(self.temporal_type.to_object(value), 10.1 * step) for value in values]
        return [re.sub("[ T]", "\n", text) for text in texts] if self.temporal_type.kind == "datetime" else texts


def configure_temporal_axis(axis: Axis, temporal_type: TemporalType) -> None:
    axis.set_major_locator(TemporalLocator(temporal_type))
    axis.set_major_formatter(TemporalFormatter(temporal_type))
