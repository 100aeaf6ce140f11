"""Dates, durations and years on the axes and in the annotations of plots."""

import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans, plot

OFFSETS = np.array([0, 1, 2, 97, 98, 100])


def get_tick_labels(axis):
    axis.figure.draw_without_rendering()
    low, high = axis.get_view_interval()
    ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
    return [label.get_text() for location, label in ticks if low <= location <= high]


@pytest.mark.parametrize(
    ("values", "expected_label"),
    [
        (pd.Timestamp("2024-01-15") + pd.to_timedelta(OFFSETS, "D"), "2024-03-01"),
        (pd.Timestamp("2024-01-15", tz="Asia/Tokyo") + pd.to_timedelta(OFFSETS, "D"), "2024-03-01"),
        (pd.Timestamp("2024-01-15 09:20") + pd.to_timedelta(OFFSETS, "min"), "2024-01-15\n10:00"),
        (pd.Timestamp("2024-01-15") + pd.to_timedelta(OFFSETS, "ns"), "2024-01-15\n00:00:00.000000050"),
        (np.array([*["2024-01-01"] * 5, "9999-12-31"], "M8[D]"), None),
        (pd.to_timedelta(OFFSETS, "min"), "1:00:00"),
        (pd.to_timedelta(OFFSETS, "D"), "50 days"),
        (["08:00", "09:00", "10:00", "20:00", "21:00", "23:00"], "12:00"),
    ],
)
def test_temporal_axis_has_round_labels(values, expected_label):
    frame = pd.DataFrame({"when": values, "x": OFFSETS})
    labels = get_tick_labels(plot.clusters(KMeans(2).fit(frame), frame).xaxis)
    assert len(set(labels)) == len(labels) >= 2
    assert expected_label in (*labels, None)


def test_missing_dates_are_drawn_and_years_have_no_separator():
    dates = pd.to_datetime(["2020-01-01", None, "2020-01-03", "2024-01-01", "2024-01-03", None])
    frame = pd.DataFrame({"year": [1995, 1996, 1997, 2015, 2017, None], "when": dates})
    model = KMeans(2).fit(frame)
    assert model.labels_[-1] == -1
    texts = {text.get_text() for text in plot.profile(model, frame).texts}
    assert {"2020-01-02", "2024-01-02"} < texts
    assert not any("," in text for text in texts)
    for ax in plot.clusters(model, frame), plot.steps(model, frame).axes[0]:
        assert "2022-01-01" in get_tick_labels(ax.yaxis)
        assert sum(len(line.get_xdata()) for line in ax.lines if line.get_gid() == "rows") == 5
