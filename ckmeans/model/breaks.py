"""The values at which the predicted label changes, in a model of one numeric column."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from .._core import ThreadPool, kernel
from ..datasets.assigners import predict_labels
from ..datasets.predictor import Predictor
from ..input.temporal import NANOSECONDS_PER_SECOND, TemporalType, as_temporal
from ..spaces.numeric import Space
from ..spaces.scaled import ScaledSpace

MIDPOINT_TOLERANCE = 2.0**-44  # far above the relative rounding error of scaling and of a distance


def compute_breaks(predictor: Predictor) -> np.ndarray:
    """Return for each i below k − 1 the largest value whose label is at most i, in the units of the column.

    For a temporal column they are objects like those of `cluster_centers_`, and None replaces infinity.
    """
    check_one_column(predictor)
    predictor = replace(predictor, points=np.asarray(predictor.points))  # they may be sparse
    if len(descents := np.flatnonzero(np.diff(predictor.points[:, 0]) < 0)):
        raise_no_breaks(f"center {descents[0] + 1} is below center {descents[0]}. Sort cluster_centers_")
    schema, space = predictor.schema, predictor.space
    (position,) = space.get_axis_positions(schema)
    breaks = find_numeric_breaks(predictor)
    if temporal_type := dict(schema.temporal).get(position):
        return np.fromiter((floor_to_object(temporal_type, seconds) for seconds in breaks.tolist()), object)
    return breaks


def floor_to_object(temporal_type: TemporalType, seconds: float) -> Any:
    """Like `TemporalType.to_object`, which rounds to the nearest tick, but never later than `seconds`."""
    nearest = temporal_type.to_object(seconds)
    value = None if nearest is None else as_temporal(nearest)
    if value is None:
        return None
    nearest_seconds = temporal_type.to_seconds(*divmod(value.nanoseconds, NANOSECONDS_PER_SECOND))
    tick = 1e-9 if temporal_type.has_nanoseconds else 1e-6
    return nearest if nearest_seconds <= seconds else temporal_type.to_object(nearest_seconds - tick)


def find_numeric_breaks(predictor: Predictor) -> np.ndarray:
    """Rounding moves a break off the midpoint of its centers, so it is found by bisection with the predicted labels."""
    space = Space(1, predictor.space.p, predictor.space.shift, predictor.space.factor)
    points = predictor.points[:, 0]
    thread_pool = ThreadPool(1)
    centers = space.create_centers(predictor.points, thread_pool)
    # The first of equal centers takes all their rows. If the last centers are equal, no value has a higher label.
    next_indices = points.searchsorted(points[:-1], side="right")
    labels = np.flatnonzero(next_indices < len(points))
    positions = space.inverse_transform(predictor.points)[:, 0]
    left, right = positions[labels], positions[next_indices[labels]]
    tolerance = MIDPOINT_TOLERANCE * (abs(left) + abs(right) + (0 if space.shift is None else abs(space.shift[0])))
    lower = (left + right) / 2 - tolerance
    upper = (left + right) / 2 + tolerance
    while len(unresolved := np.flatnonzero(np.nextafter(lower, np.inf) < upper)):
        middle = (lower[unresolved] + upper[unresolved]) / 2
        reader = kernel.DenseRowReader([middle[:, None]], (), (), None, space.shift, space.factor)
        middle_labels = predict_labels(reader, centers, np.inf, thread_pool)
        assert middle_labels is not None
        is_below = middle_labels <= labels[unresolved]
        lower[unresolved[is_below]] = middle[is_below]
        upper[unresolved[~is_below]] = middle[~is_below]
    breaks = np.full(len(points) - 1, np.inf)
    breaks[labels] = lower
    return breaks


def check_one_column(predictor: Predictor) -> None:
    space, points = predictor.space, predictor.points
    if space.metric != "minkowski":
        raise_no_breaks(f'its metric is "{space.metric}"')
    if points.shape[1] > space.n_numeric or (isinstance(space, ScaledSpace) and space.rank_maps):
        raise_no_breaks("it uses a categorical column")
    if space.n_numeric != 1:
        raise_no_breaks(f"it uses {space.n_numeric} columns")


def raise_no_breaks(reason: str) -> NoReturn:
    raise AttributeError(f"breaks_ requires a model of one numeric column with ascending centers, but {reason}.")
