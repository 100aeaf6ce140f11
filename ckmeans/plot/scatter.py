"""`plot.clusters`: a scatter plot of the rows, colored by cluster, and of the centers."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..estimators.clusterer import Clusterer
from .projection import Projection
from .rows import label_rows, sample_labeled_rows
from .style import N_STYLES, TEXT_COLOR, get_cluster_style, get_or_create_axes

MAX_VECTOR_ROWS = 5000  # more rows than this are rasterized, and drawn in `N_LAYERS` interleaved layers
N_LAYERS = 8  # where clusters overlap, layers prevent the last cluster from hiding the others
MAX_LABELED_CENTERS = 40  # more centers than this are drawn as dots, without their indices


def draw_rows(ax: Axes, coordinates: np.ndarray, labels: np.ndarray, max_marker_size: float = 6) -> None:
    """Uses `ax.plot` with markers and no line, which renders the marker once and is much faster than `ax.scatter`."""
    is_large = len(coordinates) > MAX_VECTOR_ROWS
    marker_size = float(np.clip(25 * max_marker_size / np.sqrt(len(coordinates)), 1.2, max_marker_size))
    n_layers = N_LAYERS if is_large else 1
    alpha = 0.5 if is_large else 0.8
    for layer in range(n_layers):
        layer_coordinates = coordinates[layer::n_layers]
        style_indices = labels[layer::n_layers] % N_STYLES
        for style_index in np.flatnonzero(np.bincount(style_indices)).tolist():
            x, y = layer_coordinates[style_indices == style_index].T
            marker, color = get_cluster_style(style_index)
            ax.plot(x, y, marker, color=color, ms=marker_size, mew=0, alpha=alpha, rasterized=is_large, gid="rows")


def draw_centers(ax: Axes, coordinates: np.ndarray, marker_size: float = 15) -> None:
    xs, ys = coordinates.T
    if len(coordinates) > MAX_LABELED_CENTERS:
        ax.plot(xs, ys, "o", color=TEXT_COLOR, ms=marker_size / 4, mec="white", mew=0.5, zorder=4, gid="centers")
        return
    edge_colors = [get_cluster_style(cluster)[1] for cluster in range(len(coordinates))]
    ax.scatter(xs, ys, marker_size**2, "white", edgecolors=edge_colors, linewidths=2, zorder=4, gid="centers")
    font_size = 0.6 * marker_size
    for cluster, (x, y) in enumerate(coordinates):
        ax.text(x, y, str(cluster), color=TEXT_COLOR, size=font_size, ha="center", va="center_baseline", zorder=5)


def clusters(model: Clusterer, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw every row in the color of its cluster, and the centers with their indices.

    One or two numeric columns are drawn directly. Any other table is projected on its first two principal components,
    in the space in which the model computes distances. A missing value is drawn at the cluster's center, and a blank
    row is omitted.

    Parameters
    ----------
    model : KMeans or another estimator of ckmeans
        A fitted model.
    X : array or data frame of shape (n_rows, n_features)
        The rows of the fit, or any others.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    predictor, table, labels = label_rows(model, X)
    projection = Projection(predictor.space, table, predictor.points, labels)
    row_indices = sample_labeled_rows(labels, table.n_rows)
    coordinates = projection.project_rows(row_indices)
    ax = get_or_create_axes(ax, (6.4, 4.8))
    draw_rows(ax, coordinates, labels[row_indices])
    draw_centers(ax, projection.project(predictor.points))
    projection.configure_axes(ax, coordinates)
    return ax
