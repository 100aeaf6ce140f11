"""The preprocessor of numeric columns that are not scaled, which is the base class of the one for other tables."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..datasets.base import Dataset
from ..input import Schema
from ..spaces.numeric import Space
from ..utils.config import FitConfig
from .dominant_column import find_dominant_column, warn_of_dominant_column
from .exclusions import find_unused_positions, warn_of_exclusions
from .feature_weights import create_numeric_space
from .identifiers import find_identifier_columns, warn_of_dense_ranges

StoredLevels = dict[int, np.ndarray]  # by categorical column, a mask over its codes; it is False for unseen levels


def should_scale_numbers(schema: Schema, config: FitConfig) -> bool:
    """Return whether a table without categorical columns is scaled."""
    if config.metric == "minkowski":
        return bool(schema.temporal if config.scale is None else config.scale)
    for position, temporal_type in schema.temporal:
        if temporal_type.kind == "datetime":
            raise ValueError(
                f'metric="{config.metric}" depends on the origin, but {schema.format_column(position)} contains dates, '
                "which have none. Subtract a start date from it, or give it the weight 0 in feature_weights."
            )
    return bool(config.scale)


class Preprocessor:
    """Holds the decisions about the columns that do not depend on k, so that the fits of a sweep share them."""

    def __init__(self, dataset: Dataset, config: FitConfig) -> None:
        """Add the identifier columns to the exclusions of ``dataset.schema``."""
        self.dataset = dataset
        self.config = config
        schema = dataset.schema
        identifiers = find_identifier_columns(dataset)
        if identifiers and len(schema.exclusions) + len(identifiers) < schema.n_columns:
            dataset.schema = replace(schema, exclusions=tuple(sorted((schema.ignored | identifiers).items())))
        dataset.accept_missing_values()
        warn_of_dense_ranges(dataset)
        self.reasons = dict(dataset.schema.exclusions)  # by position; a reason applies if the space omits the column
        self._reported_exclusions: dict[int, str] = {}
        is_unscaled_frame = config.scale is None and dataset.library is not None and schema.is_plain_numeric
        self._should_check_variances = is_unscaled_frame and config.metric == "minkowski"

    def set_initial_space(self, k: int) -> None:
        """Set a space that depends on no clustering. It is also the final one, unless it has categorical columns."""
        self.set_space(self.get_scoring_space(), k)

    def get_scoring_space(self) -> Space:
        """Return the space of `inertia_`, `score` and `sweep`, which depends neither on k nor on a clustering."""
        return create_numeric_space(self.dataset.schema, self.config.metric, self.config.p)

    def get_stored_levels(self) -> StoredLevels | None:
        """Return the levels that a model needs after the last `set_initial_space`. An excluded column has no item."""
        return None

    def set_space(self, space: Space, k: int) -> None:
        self.dataset.set_space(space, k)
        stats = self.dataset.stats
        if not stats.n_categorical and 0 < stats.value_range.max_magnitude < 1 / space.max_magnitude:
            space.raise_distance_underflow()

    def get_exclusions(self) -> dict[int, str]:
        """Return the reason for each position that the dataset's space omits."""
        positions = find_unused_positions(self.dataset.schema, self.dataset.space)
        return {position: self.reasons[position] for position in positions}

    def warn_of_exclusions(self) -> None:
        """The fits of a sweep do not repeat a warning."""
        if self.reasons and (exclusions := self.get_exclusions()) != self._reported_exclusions:
            self._reported_exclusions = exclusions
            warn_of_exclusions(self.dataset.schema, exclusions, is_scale_auto=self.config.scale is None)

    def warn_if_column_dominates(self, points: np.ndarray, cluster_weights: np.ndarray) -> None:
        if not self._should_check_variances:
            return
        position = find_dominant_column(self.dataset, points, cluster_weights)
        if position is not None:
            self._should_check_variances = False  # the fits of a sweep warn once
            warn_of_dominant_column(self.dataset.schema.format_column(position))
