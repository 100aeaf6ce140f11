"""The plots of a table with missing values."""

import numpy as np
import pandas as pd
import pytest

from ckmeans import KMeans, plot

TABLE = pd.DataFrame({"x": [0, 2, 10, 12, None, None], "y": [None, None, 5, 7, 6, None]})


def get_drawn_rows(ax):
    return np.concatenate([line.get_xydata() for line in ax.lines if line.get_gid() == "rows"])


def test_missing_value_is_drawn_at_center_and_blank_row_is_omitted():
    model = KMeans(2, init=[[0, 0], [11, 6]], max_iter=1).fit(TABLE[:4])
    model.cluster_centers_ = [[1, 0], [11, 6]]
    ax = plot.clusters(model.set_params(allow_missing=True), TABLE)
    assert sorted(get_drawn_rows(ax).tolist()) == [[0, 0], [2, 0], [10, 5], [11, 6], [12, 7]]


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_projections_are_finite(metric):
    table = TABLE.assign(z=TABLE["x"] + 1)
    model = KMeans(2, metric=metric).fit(table)
    for ax in plot.clusters(model, table), plot.steps(model, table).axes[0]:
        rows = get_drawn_rows(ax)
        assert rows.shape == (5, 2)
        assert np.isfinite(rows).all()


def test_profile_shows_means_of_observed_values():
    model = KMeans.from_centers([[1, 0], [11, 6]], allow_missing=True)
    assert [text.get_text() for text in plot.profile(model, TABLE).texts] == ["1.0", "11.0", "missing", "6.00"]
