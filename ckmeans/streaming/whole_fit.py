"""The sequence of `MiniBatchKMeans.fit`, which also starts the stream that `partial_fit` continues."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..datasets.base import Dataset
from ..datasets.dispatch import open_dataset
from ..fitting import bind_callable_init
from ..model.redaction import redact_result
from ..model.result import FitResult
from ..preprocessing.stages import create_preprocessor
from ..solvers.mini_batch import MiniBatchRuns
from ..utils.config import FitConfig
from ..utils.progress import create_reporter
from ..utils.rng import RandomStream
from .refit import restart_counters
from .rows import Rows, compute_lost_weights
from .runs import fit_stages, supports_merging
from .sampled_update import summarize_by_sample
from .state import Stream
from .sub_clusters import read_refitted_groups, store_groups
from .triggers import compute_total


def fit_whole(X: Any, sample_weight: Any, config: FitConfig, seed: int) -> tuple[FitResult, Stream]:
    with open_dataset(X, sample_weight, config) as dataset, create_reporter(config.verbose) as progress:
        preprocessor = create_preprocessor(dataset, config)
        preprocessor.set_initial_space(config.n_clusters)
        preprocessor.warn_of_exclusions()
        config = bind_callable_init(config, X, seed)
        n_init = 1 if config.has_initial_centers else config.n_init or 1
        result = fit_stages(preprocessor, partial(MiniBatchRuns, dataset, config, n_init, RandomStream(seed), progress))
        is_merging = supports_merging(dataset, preprocessor)
        stream = summarize_by_centers(dataset, result) if is_merging else summarize_by_sample(dataset, result)
    stream = stream._replace(n_steps=1, reported=tuple(result.predictor.schema.ignored))
    stream = restart_counters(stream, result)
    if is_merging:  # no loss is between sub-clusters yet
        stream = stream._replace(refit_losses=np.zeros(config.n_clusters))
    return redact_result(result), stream


def summarize_by_centers(dataset: Dataset, result: FitResult) -> Stream:
    """Each cluster is one sub-cluster. That takes no pass over the rows, and stores nothing that the model does not."""
    k, weights, losses = len(result.centers), result.cluster_weights, result.cluster_losses
    kept_weights = weights - compute_lost_weights(result.predictor.space, losses)
    labels = np.arange(k, dtype=np.int32)
    rows = Rows(result.centers, np.empty((k, 0), np.uint64), kept_weights, losses, labels, losses == 0)
    indices = np.flatnonzero(kept_weights > 0)
    mean_weight = compute_total(weights) / dataset.n_rows
    row_counts = np.where(losses > 0, np.maximum(np.floor(weights / mean_weight), 1), 1)  # estimates, with weights
    groups = read_refitted_groups(rows.select(indices), row_counts[indices], result.predictor)
    return store_groups(groups, Stream(dataset.schema, is_merging=True), result.predictor.space)
