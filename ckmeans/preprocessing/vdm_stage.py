"""The second stage for a table with categorical columns: levels are embedded as VDM profiles."""

from __future__ import annotations

import numpy as np

from ..spaces.categorical import OneHotSpace, create_profile_space
from ..utils.config import FitConfig
from .feature_weights import apply_feature_weights, compute_column_scales
from .numeric_stage import Preprocessor
from .one_hot_stage import TablePreprocessor
from .vdm_profiles import compute_profiles, reduce_profiles, separate_equal_profiles


def set_vdm_space(preprocessor: Preprocessor, config: FitConfig, weight_sums: np.ndarray) -> None:
    """Replace the dataset's one-hot space. `weight_sums` are those of the clusters found in that space."""
    dataset = preprocessor.dataset
    one_hot_space = dataset.space
    assert isinstance(one_hot_space, OneHotSpace)
    assert isinstance(preprocessor, TablePreprocessor)
    schema, k, p = dataset.schema, config.n_clusters, config.p
    level_maps = one_hot_space.get_level_maps()
    numeric_space = apply_feature_weights(preprocessor.balanced_space, schema, p)
    scales = compute_column_scales(schema, [schema.categorical[column] for column in level_maps], p)
    cluster_counts = weight_sums / preprocessor.weight_stats.weight_per_observation
    profiles = compute_profiles(one_hot_space, cluster_counts, balance=preprocessor.is_scaled)
    profiles = [reduce_profiles(matrix, p) * scale for matrix, scale in zip(profiles, scales, strict=True)]
    space = create_profile_space(numeric_space, level_maps, profiles)
    dataset.set_space(space, k)
    # Merging levels with equal profiles can leave fewer than k distinct points, although the table has k distinct rows.
    has_merged_levels = space.level_offsets[-1] < one_hot_space.level_offsets[-1]
    if has_merged_levels and not dataset.has_distinct_rows(k):
        profiles = [separate_equal_profiles(matrix) for matrix in profiles]
        dataset.set_space(create_profile_space(numeric_space, level_maps, profiles), k)
