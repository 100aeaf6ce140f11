"""Selects the space in which the final clusters are computed, and the number of runs.

VDM compares levels by their distribution over clusters, so a table with categorical columns is clustered twice: here
with one-hot levels, and then by the caller with the profiles that those clusters give. The modules for scaled and
categorical columns are imported on first use.
"""

from __future__ import annotations

from ..datasets.base import Dataset
from ..solvers.multi_start import MultiStart
from ..utils.config import FitConfig
from ..utils.progress import ProgressReporter
from ..utils.rng import RandomStream
from .numeric_stage import Preprocessor, should_scale_numbers


def create_preprocessor(dataset: Dataset, config: FitConfig) -> Preprocessor:
    if config.n_clusters > dataset.n_rows:
        raise ValueError(
            f"The data has fewer rows than clusters: n_samples={dataset.n_rows} should be >= "
            f"n_clusters={config.n_clusters}. Lower n_clusters."
        )
    if dataset.schema.allows_missing:
        from .incomplete_columns import record_incomplete_columns

        record_incomplete_columns(dataset, can_exclude=config.fitted_predictor is None)
    if config.fitted_predictor is not None:
        from .warm_start import WarmStartPreprocessor

        return WarmStartPreprocessor(dataset, config)
    if not dataset.schema.categorical and not should_scale_numbers(dataset.schema, config):
        return Preprocessor(dataset, config)
    if dataset.is_sparse:
        from .sparse_stage import SparseScalingPreprocessor

        return SparseScalingPreprocessor(dataset, config)
    from .one_hot_stage import TablePreprocessor

    return TablePreprocessor(dataset, config)


def set_final_space(
    preprocessor: Preprocessor, config: FitConfig, rng: RandomStream, progress: ProgressReporter
) -> int:
    """Set the dataset's space for the last stage, and return the resolved `n_init`."""
    dataset = preprocessor.dataset
    preprocessor.set_initial_space(config.n_clusters)
    preprocessor.warn_of_exclusions()
    n_init = config.resolve_n_init(has_categorical=bool(dataset.schema.categorical))
    if dataset.stats.n_categorical and config.fitted_predictor is None:
        from .vdm_stage import set_vdm_space

        # This run is never refined, so that the final space does not depend on `refine`.
        one_hot_run = MultiStart(dataset, config, n_init, rng, progress).find_best_run()
        set_vdm_space(preprocessor, config, one_hot_run.weight_sums)
    return n_init
