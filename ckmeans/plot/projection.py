"""Projects rows and centers to two dimensions."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes

from ..input import Table
from ..input.temporal import TemporalType
from ..model.formatting import format_column_name
from ..spaces.numeric import Space
from .rows import sample_labeled_rows, split_row_indices
from .style import LITERAL_TEXT, hide_spines
from .temporal_axis import configure_temporal_axis

PCA_SAMPLE_ELEMENTS = 1 << 22  # rows × dimensions of the sample from which the principal axes are computed
MAX_SPARSE_AXES = 512  # of a sparse matrix, the principal axes span only this many columns, those that vary most
SUBSPACE_DIMENSION = 16
SUBSPACE_ITERATIONS = 8
MAX_EQUAL_ASPECT_RATIO = 3  # x and y get the same scale only if the ratio of their ranges is below this


def compute_principal_axes(centered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first two principal axes, as columns, and the fraction of the variance that each explains.

    Subspace iteration takes time linear in the number of columns.
    """
    centered = centered / (np.abs(centered).max() or 1)
    basis = np.random.default_rng(0).standard_normal((centered.shape[1], SUBSPACE_DIMENSION))
    for _ in range(SUBSPACE_ITERATIONS):
        basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
    reduced = centered @ basis
    eigenvalues, eigenvectors = np.linalg.eigh(reduced.T @ reduced)
    top_indices = [-1, -2] if len(eigenvalues) > 1 else [0, 0]
    axes = basis @ eigenvectors[:, top_indices]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])  # makes each axis's largest component positive
    return axes, np.abs(eigenvalues[top_indices]) / (np.vdot(centered, centered) or 1)


class Projection:
    """Maps points of `space` to (x, y) coordinates.

    A table of one or two numeric or temporal columns keeps its own columns and units, unless the metric is cosine. Any
    other table is projected on the first two principal components of its rows in `space`. A row's missing values are
    taken from its center, ``points[labels[row]]``.
    """

    def __init__(self, space: Space, table: Table, points: np.ndarray, labels: np.ndarray) -> None:
        self.space = space
        self.rows = cast(Any, space.create_reader(table))  # dense or sparse
        if self.rows.has_missing:
            self.rows.fill_missing(np.asarray(points), np.maximum(labels, 0))
        self.principal_axes = None
        self.temporal_types: list[TemporalType | None] = []  # of the axes
        self.selected_axes, selected_fraction = None, 1.0
        if self.rows.is_sparse:
            from .sparse import select_varying_axes

            sparse_sample = self.rows.gather_rows(sample_labeled_rows(labels, PCA_SAMPLE_ELEMENTS // MAX_SPARSE_AXES))
            self.selected_axes, selected_fraction = select_varying_axes(sparse_sample, MAX_SPARSE_AXES)
        self.n_dimensions = self._embed_rows(np.zeros(1, np.int32)).shape[1]
        schema = table.schema
        # The centers have NaN in a column that is excluded and not constant.
        origin = space.inverse_transform(np.zeros((1, max(self.n_dimensions, space.n_numeric))))
        self.positions = np.flatnonzero(~np.isnan(origin))[:3].tolist()
        if len(self.positions) <= 2 and not schema.categorical and space.is_invertible:
            self.axis_labels = [format_column_name(schema, position) for position in self.positions]
            self.temporal_types = list(map(dict(schema.temporal).get, self.positions))
        else:
            sample_size = max(64, PCA_SAMPLE_ELEMENTS // max(self.n_dimensions, 64))
            sample = self._embed_rows(sample_labeled_rows(labels, sample_size))
            self.origin = sample.mean(axis=0)
            self.principal_axes, fractions = compute_principal_axes(sample - self.origin)
            fractions *= selected_fraction
            self.axis_labels = [
                f"component {number} ({fraction:.0%} of the variance)" for number, fraction in enumerate(fractions, 1)
            ]

    def _embed_rows(self, row_indices: np.ndarray) -> np.ndarray:
        return self._select_axes(self.space.embed_values(self.rows.gather_rows(row_indices)))

    def _select_axes(self, points: Any) -> np.ndarray:
        """`points` may be sparse or dense, whichever the rows are."""
        if self.selected_axes is None:
            return np.asarray(points)
        return (
            points[:, self.selected_axes]
            if isinstance(points, np.ndarray)
            else points.select_columns(self.selected_axes)
        )

    def project(self, points: np.ndarray) -> np.ndarray:
        """The (x, y) coordinates of points of the space. For a table of one column, y is 0."""
        return self._project_selected(self._select_axes(points))

    def _project_selected(self, points: np.ndarray) -> np.ndarray:
        if self.principal_axes is not None:
            return (points - self.origin) @ self.principal_axes
        return np.pad(self.space.inverse_transform(points)[:, self.positions], ((0, 0), (0, 2 - len(self.axis_labels))))

    def project_rows(self, row_indices: np.ndarray) -> np.ndarray:
        """The (x, y) coordinates of rows. For a table of one column, y is random jitter, which shows the density."""
        chunks = split_row_indices(row_indices, self.n_dimensions)
        coordinates = np.concatenate([self._project_selected(self._embed_rows(chunk)) for chunk in chunks])
        if len(self.axis_labels) == 1:
            coordinates[:, 1] = np.random.default_rng(0).uniform(-1, 1, len(row_indices))
        return coordinates

    def configure_axes(self, ax: Axes, coordinates: np.ndarray) -> None:
        """Label the axes. Use an equal aspect ratio if the columns are unscaled and `coordinates` are not elongated."""
        hide_spines(ax)
        for axis, temporal_type in zip((ax.xaxis, ax.yaxis), self.temporal_types, strict=False):
            if temporal_type is not None:
                configure_temporal_axis(axis, temporal_type)
        ax.set_xlabel(self.axis_labels[0], **LITERAL_TEXT)
        if len(self.axis_labels) == 1:
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)
            return
        ax.set_ylabel(self.axis_labels[1], **LITERAL_TEXT)
        ranges = np.ptp(coordinates, axis=0)
        if ranges.max() < MAX_EQUAL_ASPECT_RATIO * ranges.min() and self.space.factor is None:
            ax.set_aspect("equal")
