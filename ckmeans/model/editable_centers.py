"""Keeps the predictor consistent with `cluster_centers_`, which the user may assign or edit in place."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from ..datasets.predictor import Predictor
from ..input import Table, read_centers, read_table
from ..input.arrays import is_sparse
from ..input.errors import MAX_COLUMNS
from ..spaces.numeric import Space
from ..utils.config import FitConfig
from .decoding import decode_rows, table_to_array

ATTRIBUTE_NAME = "cluster_centers_"
DENSIFY_LOCK = Lock()
MIN_DISTANCE_POWER = 1e-300  # a smaller distance^p is close to underflow


class CenterSnapshot(NamedTuple):
    """A private copy of the centers in the form of `cluster_centers_`, and their predictor."""

    centers: np.ndarray  # the bytes of an object array are addresses, which stay valid while this array exists
    predictor: Predictor


class EditableCenters:
    """Exposes a writable array of the centers, and detects edits to it. It is thread-safe."""

    def __init__(self, original: CenterSnapshot, current: CenterSnapshot | None = None) -> None:
        current = current or original
        self.original = original
        self._array = current.centers.copy()
        self._is_exposed = False
        # The latest snapshot and the cached bytes of its centers, in one tuple so that they are replaced atomically.
        self._latest: tuple[CenterSnapshot, bytes | None] = (current, None)

    def get_array(self) -> np.ndarray:
        if not isinstance(self._array, np.ndarray):  # sparse centers take k × n_features values only from now on
            with DENSIFY_LOCK:
                self._array = np.asarray(self._array)
        self._is_exposed = True
        return self._array

    def get_snapshot(self) -> CenterSnapshot:
        """Return the snapshot of the array's current contents. Once the array is exposed, each call compares it."""
        snapshot, expected_bytes = self._latest
        if not self._is_exposed:
            return snapshot
        if not isinstance(snapshot.centers, np.ndarray):
            if snapshot.centers.from_dense(self._array).tobytes() != snapshot.centers.tobytes():
                snapshot = replace_centers(self._array, self.original)
                self._latest = (snapshot, None)
            return snapshot
        if expected_bytes is None:
            expected_bytes = snapshot.centers.tobytes()
            self._latest = (snapshot, expected_bytes)
        array: Any = self._array
        if array.shape != snapshot.centers.shape or not expected_bytes.startswith(array):  # memcmp without a copy
            edited = array.copy()
            snapshot = CenterSnapshot(edited, replace_centers(edited, self.original).predictor)
            self._latest = (snapshot, None)
        return snapshot


def replace_centers(centers: Any, original: CenterSnapshot) -> CenterSnapshot:
    """Return a snapshot of the user's `centers` in the space of `original`."""
    schema = original.predictor.schema
    if not isinstance(original.centers, np.ndarray):
        from .sparse_centers import move_sparse_centers

        snapshot = CenterSnapshot(*move_sparse_centers(original.predictor, original.centers, centers, ATTRIBUTE_NAME))
        check_distance_underflow(snapshot.predictor.points, snapshot.predictor.space)
        return snapshot
    table = read_centers(centers, schema, None, ATTRIBUTE_NAME)
    predictor = move_centers(original.predictor, read_centers(original.centers, schema, None, ATTRIBUTE_NAME), table)
    check_distance_underflow(predictor.points, predictor.space)
    is_matrix = isinstance(centers, np.ndarray | list | tuple) and isinstance(centers[0], np.ndarray | list | tuple)
    if is_matrix and len(centers[0]) == schema.n_columns and not schema.temporal:
        array = np.array(centers, object if schema.ignored else original.centers.dtype, order="C")
    else:  # the columns of a data frame may be in another order
        array = table_to_array(table)
    clear_ignored_columns(array, original)
    return CenterSnapshot(array.astype(original.centers.dtype, copy=False), predictor)


def clear_ignored_columns(rows: np.ndarray, original: CenterSnapshot) -> None:
    """Give the ignored columns the value that they have in the fitted centers: a constant, NaN or None."""
    positions = list(original.predictor.schema.ignored)
    rows[:, positions] = np.asarray(original.centers[:1])[0, positions]  # the centers may be sparse


def move_centers(predictor: Predictor, old_centers: Table, new_centers: Table) -> Predictor:
    """Return a predictor for `new_centers`. `old_centers` are those of `predictor`, as `cluster_centers_` has them."""
    space = predictor.space
    points = space.embed_table(new_centers)
    restore_fitted_points(points, space.embed_table(old_centers), predictor.points, space.n_numeric)
    scorer = predictor.scorer and move_centers(predictor.scorer, old_centers, new_centers)
    return replace(predictor, points=points, scorer=scorer)


def restore_fitted_points(points: np.ndarray, decoded_points: np.ndarray, fitted_points: np.ndarray, d: int) -> None:
    """Restore in `points` the information that `cluster_centers_` omits. The first `d` coordinates are numeric.

    `decoded_points` are `fitted_points` after a round trip through `cluster_centers_`, which rounds the numbers and
    keeps only each cluster's most frequent levels. A point that equals one of them, at any index, becomes the fitted
    point. Any other takes the categorical coordinates of the nearest fitted point that has the same levels.
    """
    pairs = zip(decoded_points, points, strict=False)
    unchanged = {index for index, (decoded, point) in enumerate(pairs) if (decoded == point).all()}
    # Equal decoded points are matched from the end of their list: changed indices first, in ascending order.
    indices_by_point: dict[bytes, list[int]] = defaultdict(list)
    for index in sorted(range(len(decoded_points)), key=lambda index: (index not in unchanged, -index)):
        indices_by_point[decoded_points[index].tobytes()].append(index)
    indices_by_levels: dict[bytes, list[int]] = defaultdict(list)
    for index, decoded in enumerate(decoded_points):
        indices_by_levels[decoded[d:].tobytes()].append(index)
    for index, point in enumerate(points):
        if index in unchanged:
            point[:] = fitted_points[index]
        elif matches := indices_by_point.get(point.tobytes()):
            point[:] = fitted_points[matches[-1]]
            if len(matches) > 1:
                matches.pop()
        elif len(point) > d and (matches := indices_by_levels.get(point[d:].tobytes())):
            nearest = matches[np.abs(decoded_points[matches, :d] - point[:d]).max(axis=1).argmin()]
            point[d:] = fitted_points[nearest, d:]


def build_from_centers(centers: Any, config: FitConfig) -> CenterSnapshot:
    """Return a snapshot of numeric centers that come from no fit."""
    from ..preprocessing.feature_weights import create_numeric_space  # `import ckmeans` needs no preprocessing
    from ..preprocessing.numeric_stage import should_scale_numbers

    if isinstance(centers, np.ndarray) and centers.ndim == 2 and centers.shape[1] > MAX_COLUMNS:
        from ..input.sparse import read_csr_matrix

        centers = read_csr_matrix(centers)
    schema = read_table(centers, config.categorical, config.feature_weights).schema
    if schema.categorical or should_scale_numbers(schema, config):
        missing = (
            f"profiles of the levels in {schema.format_column(schema.categorical[0])}"
            if schema.categorical
            else "scales"
        )
        raise ValueError(
            f"Centers alone do not determine the {missing}, which fit computes from X. Transfer the whole model with "
            "save and load, or call fit with init=centers."
        )
    space = create_numeric_space(schema, config.metric, config.p)
    points = space.embed_table(read_centers(centers, schema, None, ATTRIBUTE_NAME, as_sparse=is_sparse(centers)))
    check_distance_underflow(points, space)
    return CenterSnapshot(decode_rows(schema, space.inverse_transform(points)), Predictor(schema, space, points))


def check_distance_underflow(points: np.ndarray, space: Space) -> None:
    """Reject centers whose distances underflow, because every row near them would be a tie."""
    if isinstance(points, np.ndarray):
        max_difference = np.ptp(points, axis=0).max()
    else:
        max_difference = np.abs((points[1:] - points[:-1]).values).max(initial=0)
    if 0 < max_difference < MIN_DISTANCE_POWER ** (1 / space.p):
        space.raise_distance_underflow()
