"""Plots of a `MiniBatchKMeans`."""

import pytest

from ckmeans import plot
from helpers.mixed_data import make_mixed_frame
from helpers.streams import fit_stream


def test_stream_has_all_plots_but_that_of_steps():
    frame = make_mixed_frame()
    model = fit_stream(frame, 3, 140)
    assert plot.clusters(model, frame).collections
    assert plot.profile(model, frame).has_data()
    with pytest.raises(TypeError, match="MiniBatchKMeans has no steps"):
        plot.steps(model, frame)
