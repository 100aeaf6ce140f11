"""plot.steps, which draws one panel per iteration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckmeans import KMeans, KMeansConstrained, MiniBatchKMeans, plot
from ckmeans.plot.panels import select_iterations
from helpers.blobs import make_mixed_blobs

X = np.random.default_rng(0).standard_normal((300, 2))


def test_each_panel_shows_its_step():
    model = KMeans(3, init="k-means++", max_iter=4)
    with pytest.warns(match="max_iter"):
        steps = list(model.steps(X))
    *panels, loss_axes = plot.steps(model, X).axes
    assert [ax.get_title() for ax in panels] == ["start", *(f"iteration {i}" for i in (1, 2, 3, 4))]
    for ax, step in zip(panels, steps, strict=True):
        np.testing.assert_array_equal(ax.collections[0].get_offsets(), step.centers)
        for cluster, line in enumerate(ax.lines):
            np.testing.assert_array_equal(line.get_xydata(), X[step.labels == cluster])
    assert list(loss_axes.lines[0].get_ydata()) == [step.inertia for step in steps]
    assert not hasattr(model, "labels_")


def test_arrows_point_to_the_true_center_matched_at_convergence():
    true_centers = np.array([[10.0, 0], [0, 0]])
    rows = X + true_centers[np.arange(300) % 2]
    first_panel = plot.steps(KMeans(2, init=[[6, 3], [9, 3]]), rows, true_centers=true_centers).axes[0]
    arrows = [(text.xyann, text.xy) for text in first_panel.texts if not text.get_text()]
    assert arrows == [((6, 3), (0, 0)), ((9, 3), (10, 0))]


def test_mixed_table_accepts_true_centers_as_rows():
    table, true_labels = make_mixed_blobs(3)
    centers = table.groupby(true_labels).agg({"x": "mean", "y": "mean", "kind": lambda kinds: kinds.mode()[0]})
    model = KMeans(3, n_init=1)
    *_, last_panel, loss_axes = plot.steps(model, table, true_centers=centers).axes
    assert loss_axes.lines[0].get_ydata()[-1] == list(model.steps(table))[-1].inertia
    lengths = [np.hypot(*np.subtract(text.xy, text.xyann)) for text in last_panel.texts if not text.get_text()]
    assert len(lengths) == 3
    assert max(lengths) < 0.1 * np.ptp(last_panel.get_xlim())


@pytest.mark.parametrize("estimator_class", [KMeansConstrained, MiniBatchKMeans])
def test_estimator_without_steps_raises(estimator_class):
    with pytest.raises(TypeError, match=f"{estimator_class.__name__} has no steps"):
        plot.steps(estimator_class(2), X)


def test_true_centers_of_the_wrong_shape_raise():
    with pytest.raises(ValueError, match="true_centers must have the same columns as X"):
        plot.steps(KMeans(2), X, true_centers=[[0, 0, 0]])


@given(st.integers(1, 700), st.integers(1, 40))
def test_panel_selection_keeps_the_first_and_last_steps(n_steps, max_panels):
    selected = select_iterations(n_steps, max_panels)
    assert len(selected) == min(n_steps, max_panels)
    assert selected == sorted(set(selected))
    assert selected[-1] == n_steps - 1
    assert selected[0] == 0 or max_panels == 1
