"""The public methods that all estimators share."""

from __future__ import annotations

from abc import abstractmethod
from os import PathLike
from typing import TYPE_CHECKING, Any, BinaryIO, Self, overload

import numpy as np

from ..datasets import dispatch
from ..utils.annotations import DaskArray, DaskFrame, Distances, Indices, Labels, Metric
from ..utils.config import check_n_threads, check_positive_int
from .base import BaseClusterer

if TYPE_CHECKING:
    import dask.array
    import dask.dataframe


class Clusterer(BaseClusterer):
    """A subclass adds its constructor and `fit`."""

    p: float
    metric: Metric
    n_threads: int | None

    @abstractmethod
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the clusters."""

    @overload
    def fit_predict(self, X: DaskFrame, y: Any = None, sample_weight: Any = None) -> dask.dataframe.Series: ...

    @overload
    def fit_predict(self, X: DaskArray, y: Any = None, sample_weight: Any = None) -> dask.array.Array: ...

    @overload
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels: ...

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return `labels_`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            For a Dask collection, the lazy result of `predict`.
        """
        self.fit(X, sample_weight=sample_weight)
        return self.predict(X) if dispatch.is_dask(X) else self.labels_  # a series stays aligned after a shuffle

    @overload
    def fit_transform(self, X: DaskFrame, y: Any = None, sample_weight: Any = None) -> dask.array.Array: ...

    @overload
    def fit_transform(self, X: DaskArray, y: Any = None, sample_weight: Any = None) -> dask.array.Array: ...

    @overload
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Distances: ...

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's distances to the centers.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @overload
    def predict(self, X: DaskFrame) -> dask.dataframe.Series: ...

    @overload
    def predict(self, X: DaskArray) -> dask.array.Array: ...

    @overload
    def predict(self, X: Any) -> Labels: ...

    def predict(self, X: Any) -> Any:
        """Return the index of each row's nearest center, the lowest in a tie. It is thread-safe.

        Parameters
        ----------
        X : array, sparse matrix, list of rows or data frame of shape (n_rows, n_features)
            Columns are matched by name if both X and the fitted data have names, and otherwise by position.
            A dict of values, or a series that is indexed by the column names, is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
            int32, with −1 as in `labels_`. A Dask array gives a lazy array, and a Dask frame a lazy series.
        """
        return dispatch.predict(self._get_predictor(), X, check_n_threads(self.n_threads))

    @overload
    def transform(self, X: DaskFrame) -> dask.array.Array: ...

    @overload
    def transform(self, X: DaskArray) -> dask.array.Array: ...

    @overload
    def transform(self, X: Any) -> Distances: ...

    def transform(self, X: Any) -> Any:
        """Return each row's distances to the centers, in the space of the fit.

        Parameters
        ----------
        X : array, sparse matrix, list of rows or data frame of shape (n_rows, n_features)
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            float64, or the data frame type selected by `set_output`.
        """
        distances = dispatch.transform(self._get_predictor(), X, check_n_threads(self.n_threads))
        return self._wrap_output(distances, X)

    @overload
    def find_nearest_centers(
        self, X: DaskArray | DaskFrame, n_centers: int = 1
    ) -> tuple[dask.array.Array, dask.array.Array]: ...

    @overload
    def find_nearest_centers(self, X: Any, n_centers: int = 1) -> tuple[Distances, Indices]: ...

    def find_nearest_centers(self, X: Any, n_centers: int = 1) -> tuple[Any, Any]:
        """Return each row's nearest centers, nearest first, without building the result of `transform`.

        Parameters
        ----------
        X : array, sparse matrix, list of rows or data frame of shape (n_rows, n_features)
            As in `predict`.
        n_centers : int, default=1
            At most the number of clusters.

        Returns
        -------
        distances : ndarray of shape (n_rows, n_centers)
            As in `transform`.
        indices : ndarray of shape (n_rows, n_centers)
            int32. The lower index wins a tie, and a row with no value at all has −1.
        """
        predictor = self._get_predictor()
        n_centers = check_positive_int("n_centers", n_centers, len(predictor.points))
        return dispatch.find_nearest_centers(predictor, X, n_centers, check_n_threads(self.n_threads))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative loss of the labels of `predict`, measured as `inertia_` is. Higher is better.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        loss = dispatch.compute_loss(self._get_predictor(), X, sample_weight, check_n_threads(self.n_threads))
        return 0.0 - loss  # -loss would be −0 for a loss of 0

    def describe(self) -> Any:
        """Summarize the fit, with a row for each cluster.

        Returns
        -------
        data frame or structured array
            A data frame of the same library as X, if X was one. Its columns are ``cluster``, ``size`` (the row count,
            or the weight), ``loss_share``, the center under the column names of X (``x0``, ``x1``, ... if it has
            none), and for each categorical column ``<name>_levels``: its three most frequent levels with their
            proportions, or "(ignored)" if the fit excluded the column. A name that X uses gets a trailing "_".
            For a sparse matrix, ``leading_columns`` and ``leading_values`` replace the center.
        """
        from ..model.describe import describe_clusters

        return describe_clusters(self._get_fit_result())

    def _fits_sparse(self) -> bool:
        return self.p == 2 and self.metric != "manhattan"

    def _repr_html_(self) -> str:
        from ..model.html_summary import format_html

        status = "Not fitted." if self._editable_centers is None else "Created from centers, without a fit."
        return format_html(repr(self), self._fit_result, status)

    def save(self, path: str | PathLike[str] | BinaryIO) -> None:
        """Write the model as one .npz file with no pickle inside, which `load` opens in this and every later release.

        Parameters
        ----------
        path : path or binary file
            No extension is added. An existing file is replaced atomically, and is unchanged if the write fails.
        """
        from ..storage.saved_model import SavedModel, write_model

        state = dict(vars(self))  # a consistent copy, even if another thread is fitting
        public_class = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("ckmeans."))
        params = {name: state[name] for name in public_class._get_param_defaults()}  # type: ignore[attr-defined]
        if isinstance(params["random_state"], np.random.Generator | np.random.RandomState):
            params["random_state"] = state.get("seed_")
        saved = SavedModel(
            class_name=public_class.__name__,
            centers=state.get("_editable_centers") or self._get_editable_centers(),
            fit_result=state.get("_fit_result"),
            solver_entries=self._encode_solver_state(state.get("_solver_state")),
            params=params,
            output_config=state.get("_sklearn_output_config", {}),
            weight_requests=state.get("_weight_requests", {}),
        )
        write_model(saved, state.get("labels_"), path)
