"""The entries of a fitted model: its space, its centers and its fit result."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..datasets.predictor import Predictor
from ..input import Schema
from ..input.errors import truncate_repr
from ..model.decoding import N_TOP_LEVELS, TopLevels
from ..model.editable_centers import CenterSnapshot, EditableCenters
from ..model.result import FitResult
from ..preprocessing.exclusions import find_unused_positions
from ..spaces.categorical import OneHotSpace
from ..spaces.numeric import Space
from . import format_1, sparse_entries
from .entries import (
    FORMAT_KEY,
    FORMAT_VERSION,
    Entries,
    add_manifest,
    check_format_version,
    check_manifest,
    encode_rows,
    get_array,
    get_indices,
    get_non_negative,
    get_rows,
    get_value,
    translate_entry_errors,
)
from .space_entries import decode_points, decode_schema, decode_space, encode_points, encode_schema, encode_space

ORIGINAL_PREFIX = "fit_"  # of the entries for the fitted centers, if the user has changed the centers since
SCORER_PREFIX = "score_"  # of the entries for the space in which the loss is reported, and for the centers in it
SOLVER_PREFIX = "solver_"  # of the entries that only one class of estimator has


def encode_model(
    centers: EditableCenters, fit_result: FitResult | None, solver_entries: Entries, labels: Any
) -> Entries:
    original, current = centers.original, centers.get_snapshot()
    entries: Entries = {FORMAT_KEY: FORMAT_VERSION}
    entries |= encode_schema(original.predictor.schema)
    entries |= encode_space(original.predictor.space)
    if scorer := original.predictor.scorer:
        entries |= {SCORER_PREFIX + name: value for name, value in encode_space(scorer.space).items()}
    entries |= encode_snapshot("", current)
    if current is not original:
        entries |= encode_snapshot(ORIGINAL_PREFIX, original)
    if fit_result is not None:
        entries |= encode_fit_result(fit_result, labels)
    return add_manifest(entries | {SOLVER_PREFIX + name: value for name, value in solver_entries.items()})


def decode_model(entries: Entries, source: str) -> tuple[EditableCenters, FitResult | None, Entries]:
    version = entries.get(FORMAT_KEY)
    check_format_version(version, source)
    with translate_entry_errors(source):
        if version == 1:
            entries = format_1.upgrade_entries(entries)
        else:
            check_manifest(entries)
        schema = decode_schema(entries)
        space = decode_space(entries, schema)
        if version == 1:
            schema = format_1.add_exclusions(schema, space)
        scoring_space = decode_scoring_space(entries, schema)
        check_spaces(schema, space, scoring_space)
        original = current = decode_snapshot(entries, "", schema, space, scoring_space)
        if f"{ORIGINAL_PREFIX}points" in entries:
            original = decode_snapshot(entries, ORIGINAL_PREFIX, schema, space, scoring_space)
        if version == 1:
            format_1.check_centers_match_points(original)
        fit_result = decode_fit_result(entries, original) if "sizes" in entries else None
        return EditableCenters(original, current), fit_result, select_entries(entries, SOLVER_PREFIX)


def select_entries(entries: Entries, prefix: str) -> Entries:
    return {name.removeprefix(prefix): value for name, value in entries.items() if name.startswith(prefix)}


def decode_scoring_space(entries: Entries, schema: Schema) -> Space | None:
    scorer_entries = select_entries(entries, SCORER_PREFIX)
    return decode_space(scorer_entries, schema) if scorer_entries else None


def check_spaces(schema: Schema, space: Space, scoring_space: Space | None) -> None:
    if find_unused_positions(schema, space) != list(schema.ignored):
        raise ValueError("ignored does not list the columns that are not used")
    if isinstance(space, OneHotSpace):
        raise ValueError("the entry 'one_hot_scales' is valid only in the scoring space")
    if scoring_space is not None:
        if scoring_space.p != 2 or scoring_space.metric != space.metric:
            raise ValueError(f"{SCORER_PREFIX}p or {SCORER_PREFIX}metric is not Euclidean")
        if not schema.ignored.keys() <= set(find_unused_positions(schema, scoring_space)):
            raise ValueError("the scoring space uses an ignored column")


def encode_snapshot(prefix: str, snapshot: CenterSnapshot) -> Entries:
    predictor = snapshot.predictor
    if not isinstance(snapshot.centers, np.ndarray):
        centers = sparse_entries.encode_matrix(f"{prefix}centers", snapshot.centers)
        return centers | sparse_entries.encode_matrix(f"{prefix}points", predictor.points)
    entries = encode_rows(f"{prefix}centers", snapshot.centers, predictor.schema)
    if scorer := predictor.scorer:
        entries |= encode_points(f"{SCORER_PREFIX}{prefix}points", scorer.points, scorer.space)
    return entries | encode_points(f"{prefix}points", predictor.points, predictor.space)


def decode_snapshot(
    entries: Entries, prefix: str, schema: Schema, space: Space, scoring_space: Space | None
) -> CenterSnapshot:
    if f"{prefix}centers_offsets" in entries:
        if not schema.is_plain_numeric:
            raise ValueError("sparse centers have a column that is not numeric")
        name, ignored = f"{prefix}centers", list(schema.ignored)
        matrix = sparse_entries.decode_matrix(entries, name, None, schema.n_columns, ignored=ignored)
        name, limit = f"{prefix}points", space.max_magnitude
        sparse_points = sparse_entries.decode_matrix(entries, name, len(matrix), space.n_numeric, limit)
        return CenterSnapshot(matrix, Predictor(schema, space, sparse_points))
    centers = get_rows(entries, f"{prefix}centers", schema)
    points = decode_points(entries, f"{prefix}points", len(centers), space)
    scorer = None
    if scoring_space is not None:
        scoring_points = decode_points(entries, f"{SCORER_PREFIX}{prefix}points", len(centers), scoring_space)
        scorer = Predictor(schema, scoring_space, scoring_points)
    return CenterSnapshot(centers, Predictor(schema, space, points, scorer))


def encode_fit_result(result: FitResult, labels: Any) -> Entries:
    """Dask labels are omitted, because their task graph references the data."""
    entries: Entries = {
        "inertia": float(result.inertia),
        "n_iter": int(result.n_iter),
        "converged": bool(result.converged),
        "seed": int(result.seed),
        "library": result.library,
        "sizes": result.cluster_weights,
        "losses": result.cluster_losses,
    }
    if result.top_levels is not None:
        entries["leading_levels"] = result.top_levels.codes
        entries["leading_shares"] = result.top_levels.proportions
        entries["leading_overall"] = result.top_levels.overall_proportions
    if isinstance(labels, np.ndarray) and labels.dtype == np.int32 and labels.ndim == 1:
        # The smallest signed type that holds −max − 1 also holds max.
        most_negative = min(labels.min(initial=0), -1 - labels.max(initial=0))
        entries["labels"] = labels.astype(np.min_scalar_type(most_negative))
    return entries


def decode_fit_result(entries: Entries, original: CenterSnapshot) -> FitResult:
    k = len(original.centers)
    schema = original.predictor.schema
    library = get_value(entries, "library", str, type(None))
    if library not in (None, "pandas", "polars", "pyarrow"):
        raise ValueError(f"library is {truncate_repr(library)}")
    return FitResult(
        predictor=original.predictor,
        centers=original.centers,
        labels=get_array(entries, "labels", np.int32, None) if "labels" in entries else None,
        inertia=get_non_negative(entries, "inertia", float),
        n_iter=get_non_negative(entries, "n_iter", int),
        converged=get_value(entries, "converged", bool),
        seed=get_non_negative(entries, "seed", int),
        cluster_weights=get_array(entries, "sizes", np.float64, k, low=0),
        cluster_losses=get_array(entries, "losses", np.float64, k, low=0),
        library=library,
        top_levels=decode_top_levels(entries, schema, k) if schema.categorical else None,
    )


def decode_top_levels(entries: Entries, schema: Schema, k: int) -> TopLevels:
    shape = (k, len(schema.levels), N_TOP_LEVELS)
    code_counts = [[len(levels) + 1] for levels in schema.levels]  # including the code of unseen levels
    return TopLevels(
        codes=get_indices(entries, "leading_levels", code_counts, *shape),
        proportions=get_array(entries, "leading_shares", np.float64, *shape, low=0, high=1),
        overall_proportions=get_array(entries, "leading_overall", np.float64, *shape, low=0, high=1),
    )
