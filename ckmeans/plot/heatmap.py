"""`plot.profile`: a heatmap of each cluster's deviation from the overall mean, by feature."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..datasets.missing_values import exclude_rows
from ..estimators.clusterer import Clusterer
from ..input import Table, read_weights
from ..model.formatting import format_column_name, format_measurement, truncate_text
from ..utils.config import check_positive_int
from .rows import label_rows
from .style import LITERAL_TEXT, TEXT_COLOR, get_or_create_axes

COLOR_LIMIT = 2  # the color scale saturates at this many standard deviations
MAX_LEVELS_PER_COLUMN = 8
MAX_ANNOTATED_CLUSTERS = 20  # with more clusters, the heatmap shows colors but no values
CHARACTER_WIDTH = 0.08  # inches


class Feature(NamedTuple):
    """One row of the heatmap: a numeric column, or the 0/1 indicator of one level of a categorical column."""

    position: int  # of the column in the user's table
    name: str
    annotations: list[str]  # each cluster's mean, formatted
    deviations: np.ndarray  # of each cluster's mean from the overall mean, in standard deviations


class ClusterMembership:
    """The assignment of the rows of positive weight to the non-empty clusters. A blank row has weight 0.

    Attributes
    ----------
    row_selection : slice or boolean mask
        Selects the rows of positive weight. `row_weights` and `cluster_indices` have one element for each of them.
    row_weights : ndarray
        Divided by their maximum.
    cluster_labels : ndarray
        The labels of the non-empty clusters, ascending.
    cluster_indices : ndarray
        Each row's index into `cluster_labels`.
    cluster_weights, cluster_fractions : ndarray
        Each cluster's weight, and its fraction of the total weight.
    """

    def __init__(self, labels: np.ndarray, weights: np.ndarray | None) -> None:
        if labels.min() < 0:
            weights = exclude_rows(weights, len(labels), np.flatnonzero(labels < 0))
        self.row_selection = slice(None) if weights is None else weights > 0
        self.row_weights = np.ones(len(labels)) if weights is None else weights[self.row_selection] / weights.max()
        self.cluster_labels, self.cluster_indices = np.unique(labels[self.row_selection], return_inverse=True)
        self.cluster_weights = np.bincount(self.cluster_indices, self.row_weights)
        self.cluster_fractions = self.cluster_weights / self.cluster_weights.sum()


def compute_numeric_features(table: Table, membership: ClusterMembership) -> Iterator[Feature]:
    columns = (column for block in table.numeric_blocks for column in block.T)
    for position, column in zip(table.schema.numeric, columns, strict=True):
        if position in table.schema.ignored:
            continue
        values = column[membership.row_selection].astype(np.float64)
        is_observed = ~np.isnan(values)
        if not is_observed.any():
            continue
        weights = membership.row_weights * is_observed
        cluster_weights = np.bincount(membership.cluster_indices, weights)
        # Normalize to [-1, 1], so that the squares neither overflow nor underflow.
        origin = values[is_observed.argmax()]
        values[~is_observed] = origin
        scale = np.ptp(values) or 1
        values = (values - origin) / scale
        has_mean = cluster_weights > 0
        means = np.bincount(membership.cluster_indices, values * weights) / np.where(has_mean, cluster_weights, 1)
        overall_mean = np.average(means, weights=cluster_weights)
        std = np.sqrt(np.average((values - overall_mean) ** 2, weights=weights))
        annotations = [
            format_measurement(table.schema, position, origin + mean * scale, std * scale) if is_defined else "missing"
            for mean, is_defined in zip(means, has_mean, strict=True)
        ]
        deviations = np.where(has_mean, means - overall_mean, 0) / (std or 1)
        yield Feature(position, format_column_name(table.schema, position), annotations, deviations)


def compute_level_features(table: Table, membership: ClusterMembership) -> Iterator[Feature]:
    schema = table.schema
    k = len(membership.cluster_labels)
    for position, levels, codes in zip(schema.categorical, schema.levels, table.codes, strict=True):
        if position in schema.ignored:
            continue
        level_names = ["missing" if level is None else level for level in levels]
        level_names.append("rare or unseen" if position in schema.redacted else "unseen")
        flat_indices = codes[membership.row_selection].astype(np.intp) * k + membership.cluster_indices
        level_weights = np.bincount(flat_indices, membership.row_weights, len(level_names) * k).reshape(-1, k)
        proportions = level_weights / membership.cluster_weights  # indexed by [level, cluster]
        overall_proportions = proportions @ membership.cluster_fractions
        stds = np.sqrt(np.maximum(overall_proportions * (1 - overall_proportions), 1e-12))
        deviations = (proportions - overall_proportions[:, None]) / stds[:, None]
        present_codes = np.flatnonzero(overall_proportions)
        if len(present_codes) == 2:  # the proportion of one level determines that of the other
            top_codes = present_codes[1:]
        else:
            explained_variances = deviations[present_codes] ** 2 @ membership.cluster_fractions
            top_codes = present_codes[find_largest(explained_variances, MAX_LEVELS_PER_COLUMN)]
        for code in top_codes:
            name = f"{format_column_name(schema, position)} = {truncate_text(level_names[code])}"
            yield Feature(position, name, [f"{proportion:.0%}" for proportion in proportions[code]], deviations[code])


def find_largest(scores: np.ndarray, max_count: int) -> np.ndarray:
    """The ascending indices of the `max_count` largest scores. Ties go to the lower index."""
    return np.sort(np.argsort(-scores, kind="stable")[:max_count])


def compute_figure_size(features: list[Feature], k: int) -> tuple[float, float]:
    """Width and height in inches."""
    if k <= MAX_ANNOTATED_CLUSTERS:
        max_annotation_length = max(len(text) for feature in features for text in feature.annotations)
        cluster_width = max(0.75, CHARACTER_WIDTH * max_annotation_length)
    else:
        cluster_width = 0.5
    max_name_length = max(len(feature.name) for feature in features)
    width = 1.6 + CHARACTER_WIDTH * max_name_length + cluster_width * min(k, MAX_ANNOTATED_CLUSTERS)
    return width, max(3.3, 1 + 0.34 * len(features))


def profile(
    model: Clusterer, X: Any, *, sample_weight: Any = None, max_features: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw a heatmap of the features that distinguish the clusters.

    Each entry is a cluster's mean of a column, in the units of X, or the proportion of its rows that have a level.
    The color gives its deviation from the value for all rows, in standard deviations.

    Parameters
    ----------
    model : KMeans or another estimator of ckmeans
        A fitted model.
    X : array or data frame of shape (n_rows, n_features)
        The rows of the fit, or any others. Clusters to which none of them is assigned are omitted.
    sample_weight : array of shape (n_rows,), optional
        Each row's weight in the means and proportions.
    max_features : int, default=20
        The maximum number of columns and levels to show. Those whose variance the clusters explain best are selected.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    max_features = check_positive_int("max_features", max_features)
    predictor, table, labels = label_rows(model, X)
    membership = ClusterMembership(labels, read_weights(sample_weight, table.n_rows))
    if table.sparse is not None:
        from .sparse import select_leading_columns

        cluster_weights = np.zeros(len(predictor.points))
        cluster_weights[membership.cluster_labels] = membership.cluster_weights
        table = select_leading_columns(predictor, table, cluster_weights, max_features)
    features = [*compute_numeric_features(table, membership), *compute_level_features(table, membership)]
    explained_variances = np.array([feature.deviations**2 @ membership.cluster_fractions for feature in features])
    features = [features[index] for index in find_largest(explained_variances, max_features)]
    features.sort(key=lambda feature: feature.position)
    ax = get_or_create_axes(ax, compute_figure_size(features, len(membership.cluster_labels)))
    draw_heatmap(ax, features, membership)
    return ax


def draw_heatmap(ax: Axes, features: list[Feature], membership: ClusterMembership) -> None:
    deviations = np.array([feature.deviations for feature in features])
    image = ax.imshow(deviations, "RdBu_r", vmin=-COLOR_LIMIT, vmax=COLOR_LIMIT, aspect="auto", interpolation="nearest")
    colorbar = ax.figure.colorbar(image, ax=ax, extend="both", label="standard deviations from all rows")
    colorbar.locator = MaxNLocator(integer=True)
    ax.set_yticks(range(len(features)), [feature.name for feature in features], **LITERAL_TEXT)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    k = len(membership.cluster_labels)
    if k > MAX_ANNOTATED_CLUSTERS:
        ticks = range(0, k, math.ceil(k / MAX_ANNOTATED_CLUSTERS))
        ax.set_xticks(ticks, map(str, membership.cluster_labels[ticks]))
        ax.set_xlabel("cluster")
        return
    clusters = zip(membership.cluster_labels, membership.cluster_fractions, strict=True)
    ax.set_xticks(range(k), [f"{label}\n{fraction:.0%}" for label, fraction in clusters], **LITERAL_TEXT)
    ax.set_xlabel("cluster, and its share of the rows")
    for (row, column), deviation in np.ndenumerate(deviations):
        color = "white" if abs(deviation) > 0.6 * COLOR_LIMIT else TEXT_COLOR
        text = features[row].annotations[column]
        ax.text(column, row, text, color=color, size="small", ha="center", va="center", **LITERAL_TEXT)
