"""The solver interface: a solver takes a dataset, initial centers and the config, and yields states."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from .._core import kernel
from ..datasets.base import Dataset
from ..utils.config import FitConfig
from ..utils.exact import round_to_float
from ..utils.progress import ProgressReporter

NO_MEANS = np.empty((0, 0))


@dataclass(slots=True)
class SolverState:
    """The state of a run after an assignment."""

    dataset: Dataset
    centers: kernel.Centers
    n_iter: int = 0
    converged: bool = False
    n_distinct: int | None = None  # set only if the dataset has fewer distinct rows than there are centers
    reference_loss: float | None = None  # the loss of some earlier state of the run, computed when first needed
    offsets: np.ndarray | None = None  # under size bounds, what is added to the distances to give the final labels

    # Set by `assign`.
    cluster_sums: np.ndarray = field(init=False)
    means: np.ndarray = field(init=False)
    weight_sums: np.ndarray = field(init=False)  # per cluster: its weight, then its weight at each categorical level
    moved_weight: int = field(init=False)  # exact
    n_moved: int = field(init=False)

    def assign(self, centers: kernel.Centers) -> None:
        """Assign each row to its nearest center."""
        dataset = self.dataset
        self.centers = centers
        self.means = NO_MEANS  # frees the previous ones first, for the memory bound
        self.cluster_sums, self.moved_weight, self.n_moved = dataset.assign(centers)
        self.means, self.weight_sums = kernel.compute_means(dataset.sum_layout, self.cluster_sums, dataset.thread_pool)

    def has_empty_cluster(self) -> bool:
        return 0 in self.weight_sums[:, 0].tolist()  # for small k, NumPy's reductions cost more

    def compute_inertia(self) -> float:
        """Return the loss. This takes a pass over the rows."""
        exact_loss = self.dataset.compute_cluster_losses(self.centers).sum_exact()
        return round_to_float(exact_loss) * self.dataset.space.loss_scale


class Solver(Protocol):
    def __call__(
        self, dataset: Dataset, initial_points: np.ndarray, config: FitConfig, progress: ProgressReporter
    ) -> Iterator[SolverState]:
        """Start a run on `dataset` from `initial_points`, and yield the state after each of its steps.

        The solver may yield the same object each time, and update it in place. When the iterator is exhausted, the last
        state has its final `n_iter` and `converged`, and the dataset holds the labels for its centers.
        """
