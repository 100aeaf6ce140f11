"""The fitted state of an estimator: its attributes, their atomic replacement, and pickling."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from ..datasets.dispatch import is_dask
from ..datasets.predictor import Predictor
from ..exceptions import NotFittedError, get_compatible_class
from ..input.names import check_input_features
from ..model.editable_centers import CenterSnapshot, EditableCenters, build_from_centers, replace_centers
from ..model.result import FitResult
from ..utils.annotations import Auto, Floats, Labels
from ..utils.config import DEFAULTS, FitConfig, check_allow_missing
from .sklearn_protocol import SklearnProtocol

PICKLE_ENTRIES_KEY = "_entries"


class BaseClusterer(SklearnProtocol):
    """Holds the fitted attributes. `storage` is imported on first use."""

    labels_: Labels  # lazy after a fit on Dask
    inertia_: float
    n_iter_: int
    converged_: bool
    seed_: int
    ignored_features_: dict[str | int, str]
    n_features_in_: int
    feature_names_in_: np.ndarray
    allow_missing: bool | Auto = DEFAULTS.allow_missing
    _fit_result: FitResult | None = None  # also None in a model that was created from centers
    _editable_centers: EditableCenters | None = None
    _solver_state: Any = None  # the fitted state that a subclass adds; it is replaced, and never mutated

    @abstractmethod
    def _validate_config(self) -> FitConfig:
        """Validate the parameters."""

    def _encode_solver_state(self, solver_state: Any) -> dict[str, Any]:
        """Return `solver_state` as the entries of a saved file: arrays and JSON values."""
        return {}

    def _decode_solver_state(self, entries: dict[str, Any], centers: EditableCenters) -> Any:
        """The inverse of `_encode_solver_state`. It raises ValueError or KeyError for invalid `entries`."""
        return None

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array of str, optional
            Only checked against the columns of the fit.

        Returns
        -------
        ndarray of shape (n_clusters,)
            The class name in lowercase and the index of the cluster, such as "kmeans0".
        """
        predictor = self._get_predictor()
        if input_features is not None:
            check_input_features(input_features, predictor.schema)
        return np.array(self._get_output_names(len(predictor.points)), dtype=object)

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The centers. `predict`, `transform` and `score` reflect in-place edits, and any centers that are assigned."""
        return self._get_editable_centers().get_array()

    @cluster_centers_.setter
    def cluster_centers_(self, centers: Any) -> None:
        if self._editable_centers is None:
            self._replace_state(EditableCenters(build_from_centers(centers, self._validate_config())))
        else:
            original = self._editable_centers.original
            self._editable_centers = EditableCenters(original, replace_centers(centers, original))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the variance between the clusters of the fit. They sum to 1."""
        from ..model.importance import compute_feature_importances

        return compute_feature_importances(self._get_fit_result())

    @property
    def breaks_(self) -> np.ndarray:
        """The boundaries between the current centers. ``np.searchsorted(breaks_, x)`` is the predicted label of x."""
        from ..model.breaks import compute_breaks

        return compute_breaks(self._get_predictor())

    def __sklearn_is_fitted__(self) -> bool:
        return self._editable_centers is not None

    def __getstate__(self) -> dict[str, Any]:
        """Encode the model as the entries of a saved file, which later releases can read. Keep other attributes."""
        state = dict(vars(self))
        centers = state.pop("_editable_centers", None)
        if centers is not None:
            from ..storage.model_entries import encode_model

            solver_entries = self._encode_solver_state(state.pop("_solver_state", None))
            state[PICKLE_ENTRIES_KEY] = encode_model(centers, state.pop("_fit_result", None), solver_entries, None)
            if is_dask(state.get("labels_")):  # the task graph references the data
                del state["labels_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if PICKLE_ENTRIES_KEY in state:
            from ..storage.entries import translate_entry_errors
            from ..storage.model_entries import decode_model

            source = "The pickled model"
            centers, result, solver_entries = decode_model(state.pop(PICKLE_ENTRIES_KEY), source)
            with translate_entry_errors(source):
                self._replace_state(centers, result, self._decode_solver_state(solver_entries, centers))
        vars(self).update(state)

    def _set_fit_result(self, result: FitResult, solver_state: Any = None) -> Self:
        centers = EditableCenters(CenterSnapshot(result.centers, result.predictor))
        return self._replace_state(centers, result, solver_state)

    def _replace_state(
        self, centers: EditableCenters, result: FitResult | None = None, solver_state: Any = None
    ) -> Self:
        """Replace all fitted attributes atomically, so that no interrupt or other thread sees a partial update."""
        schema = centers.original.predictor.schema
        state = dict(vars(self), _editable_centers=centers, n_features_in_=schema.n_columns)
        state["ignored_features_"] = {schema.get_column_key(position): reason for position, reason in schema.exclusions}
        if solver_state is not None or "_solver_state" in state:
            state["_solver_state"] = solver_state
        if result is not None:
            state["_fit_result"] = result
            state["inertia_"] = result.inertia
            state["n_iter_"] = result.n_iter
            state["converged_"] = result.converged
            state["seed_"] = result.seed
            if result.labels is not None:
                state["labels_"] = result.labels
        if schema.names is None:
            state.pop("feature_names_in_", None)
        else:
            state["feature_names_in_"] = np.array(schema.names, dtype=object)
        self.__dict__ = state
        return self

    def _get_editable_centers(self) -> EditableCenters:
        centers = self._editable_centers
        if centers is None:
            message = f"This {type(self).__name__} instance is not fitted yet. Call fit first."
            raise get_compatible_class(NotFittedError)(message)
        return centers

    def _get_predictor(self) -> Predictor:
        """Return the predictor for the current `cluster_centers_`, including the user's edits."""
        predictor = self._get_editable_centers().get_snapshot().predictor
        if self.allow_missing is DEFAULTS.allow_missing:  # the fastest test, for the latency of `predict`
            return predictor
        return predictor.with_allow_missing(check_allow_missing(self.allow_missing))

    def _get_fit_result(self) -> FitResult:
        """Return the result of the last fit, which edits to `cluster_centers_` do not change."""
        result = self._fit_result
        if result is None:
            self._get_editable_centers()  # raises if there are no centers either
            raise get_compatible_class(NotFittedError)(
                f"This call requires fit statistics, but this {type(self).__name__} was created by from_centers() or "
                "by setting cluster_centers_. Call fit(X) first."
            )
        return result
