"""`plot.steps`: one run of k-means, with a panel for each iteration."""

from __future__ import annotations

import math
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..datasets.local import LocalDataset
from ..estimator import KMeans
from ..fitting import iterate_states
from ..input import Table, read_with_schema
from ..utils.config import check_positive_int
from ..utils.rng import resolve_seed
from .projection import Projection
from .rows import check_arguments, sample_labeled_rows
from .scatter import MAX_VECTOR_ROWS, draw_centers, draw_rows
from .style import TEXT_COLOR, hide_spines

MAX_GRID_COLUMNS = 4


class Panel(NamedTuple):
    """The state after one iteration."""

    iteration: int
    loss: float
    centers: np.ndarray  # in the model's space
    labels: np.ndarray  # of the sampled rows


def steps(
    model: KMeans, X: Any, *, sample_weight: Any = None, true_centers: Any = None, max_panels: int = 11
) -> Figure:
    """Draw the run of ``model.steps(X)``: a panel for each iteration, and a last one with the loss.

    Parameters
    ----------
    model : KMeans
        Provides the parameters. It need not be fitted, and is not modified.
    X : array or data frame of shape (n_rows, n_features)
        All rows are clustered, and at most 5,000 are drawn, with the same projection as in `clusters`.
    sample_weight : array of shape (n_rows,), optional
        As in `KMeans.fit`.
    true_centers : array or data frame of shape (n_true, n_features), optional
        Drawn as stars; their order does not matter. An arrow points from each center to the true center that is
        matched with its final position.
    max_panels : int, default=11
        If the run has more iterations, they are selected at growing intervals, and include the last.

    Returns
    -------
    matplotlib.figure.Figure
    """
    check_arguments(model, X)
    if not isinstance(model, KMeans):
        raise TypeError(f"plot.steps needs a KMeans, because {type(model).__name__} has no steps. Use plot.clusters.")
    max_panels = check_positive_int("max_panels", max_panels)
    seed = resolve_seed(model.random_state)
    with closing(iterate_states(X, sample_weight, model._validate_config(), seed)) as states:
        first_state, preprocessor = next(states)
        dataset = first_state.dataset
        assert isinstance(dataset, LocalDataset)
        row_indices = sample_labeled_rows(dataset.get_labels(first_state.centers), MAX_VECTOR_ROWS)
        true_points = None
        if true_centers is not None:
            true_points = dataset.space.embed_table(read_true_centers(true_centers, dataset))
        panels = []
        for state, _ in chain([(first_state, preprocessor)], states):
            all_labels = dataset.get_labels(state.centers).copy()
            panels.append(Panel(state.n_iter, state.compute_inertia(), state.centers.points, all_labels[row_indices]))
        projection = Projection(dataset.space, dataset.shard.table, panels[-1].centers, all_labels)
    return draw_panels(panels, max_panels, projection, row_indices, true_points)


def draw_panels(
    panels: list[Panel],
    max_panels: int,
    projection: Projection,
    row_indices: np.ndarray,
    true_points: np.ndarray | None,
) -> Figure:
    """Draw a grid of up to `max_panels` iterations, and the loss. `true_points` are in the model's space."""
    selected = [panels[index] for index in select_iterations(len(panels), max_panels)]
    n_axes = len(selected) + 1
    n_grid_rows = math.ceil(n_axes / MAX_GRID_COLUMNS)
    n_grid_columns = math.ceil(n_axes / n_grid_rows)
    figure = plt.figure(figsize=(3 * n_grid_columns, 2.7 * n_grid_rows), layout="constrained")
    row_coordinates = projection.project_rows(row_indices)
    targets = None
    if true_points is not None:
        targets = projection.project(
            true_points[match_centers(np.asarray(panels[-1].centers), np.asarray(true_points))]
        )
    for index, panel in enumerate(selected):
        first_ax = figure.axes[0] if index else None
        ax = figure.add_subplot(n_grid_rows, n_grid_columns, index + 1, sharex=first_ax, sharey=first_ax)
        ax.set_title(f"iteration {panel.iteration}" if panel.iteration else "start", size="medium")
        center_coordinates = projection.project(panel.centers)
        draw_rows(ax, row_coordinates, panel.labels, max_marker_size=4.5)
        draw_centers(ax, center_coordinates, marker_size=11)
        if true_points is not None and targets is not None:
            draw_true_centers(ax, projection.project(true_points), center_coordinates, targets)
        projection.configure_axes(ax, row_coordinates)
        ax.xaxis.label.set(visible=index + n_grid_columns >= len(selected), size="small")
        ax.yaxis.label.set(visible=index % n_grid_columns == 0, size="small")
        ax.tick_params(labelsize="small")
    draw_loss(figure.add_subplot(n_grid_rows, n_grid_columns, (n_axes, n_grid_rows * n_grid_columns)), panels)
    return figure


def read_true_centers(true_centers: Any, dataset: LocalDataset) -> Table:
    try:
        return read_with_schema(true_centers, dataset.schema)
    except (TypeError, ValueError) as error:
        raise ValueError(f"true_centers must have the same columns as X. {error}") from None


def select_iterations(count: int, max_count: int) -> list[int]:
    """At most `max_count` indices in ``range(count)``, at geometrically growing intervals, including the last."""
    if count <= max_count:
        return list(range(count))
    n_skipped = np.geomspace(count - max_count + 1, 1, max_count)[::-1].round().astype(int) - 1  # cumulative
    return (np.arange(max_count) + n_skipped).tolist()


def match_centers(centers: np.ndarray, true_centers: np.ndarray) -> np.ndarray:
    """For each center, the index of a true center, by greedy matching of the closest pairs.

    Centers that remain when all true centers are matched get their nearest one.
    """
    distances = np.array([np.linalg.norm(true_centers - center, axis=1) for center in centers])
    matches = distances.argmin(axis=1)
    for _ in range(min(distances.shape)):
        center_index, true_index = np.unravel_index(distances.argmin(), distances.shape)
        matches[center_index] = true_index
        distances[center_index] = np.inf
        distances[:, true_index] = np.inf
    return matches


def draw_true_centers(ax: Axes, true_centers: np.ndarray, centers: np.ndarray, targets: np.ndarray) -> None:
    """Draw a star at each true center, and an arrow from each center to its target. All are (x, y) coordinates."""
    ax.plot(*true_centers.T, "*", color=TEXT_COLOR, ms=11, mec="white", mew=0.6, zorder=3, gid="truth")
    arrow_style = {"arrowstyle": "-|>", "color": TEXT_COLOR, "shrinkA": 0, "shrinkB": 3}
    for center, target in zip(centers, targets, strict=True):
        ax.annotate("", tuple(target), tuple(center), arrowprops=arrow_style, zorder=3)


def draw_loss(ax: Axes, panels: list[Panel]) -> None:
    ax.plot([panel.iteration for panel in panels], [panel.loss for panel in panels], ".-", color=TEXT_COLOR)
    ax.set_title("loss", size="medium")
    ax.set_xlabel("iteration", size="small")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.tick_params(labelsize="small")
    hide_spines(ax)
