"""Converts the entries of format 1, which release 0.1.0 wrote, to those of format 2."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..input import Schema
from ..model.editable_centers import CenterSnapshot
from ..preprocessing.exclusions import find_unused_positions
from ..spaces.numeric import Space
from .entries import Entries, get_array, get_value

# Format 1 has no manifest. Of each group it has all entries or none.
ENTRY_GROUPS = (
    ("shift", "factor"),
    ("used", "constants"),
    ("profiled", "profiles", "profile_of", "points_profiles"),
    ("fit_centers", "fit_points"),
    ("sizes", "losses", "inertia", "n_iter", "converged", "seed", "library"),
)
# For each entry that format 2 always has and format 1 lacks, the value that gives the behavior of release 0.1.0.
DEFAULT_ENTRIES: Entries = {"column_labels": None, "redacted": [], "incomplete": []}
UNKNOWN_REASON = "release 0.1.0 excluded it"


def upgrade_entries(entries: Entries) -> Entries:
    for group in ENTRY_GROUPS:
        missing_names = [name for name in group if name not in entries]
        if 0 < len(missing_names) < len(group):
            raise KeyError(missing_names[0])
    entries = entries | DEFAULT_ENTRIES | {"ignored": [None] * len(get_value(entries, "levels", list))}
    entries["allows_missing"] = entries.get("library") is not None
    if "profiles" in entries:
        entries |= flatten_profiles(entries)
    return entries


def flatten_profiles(entries: Entries) -> Entries:
    """In format 1 all profiles have one width, and the centers have the shape (k, profiled columns, width)."""
    n_columns = len(get_array(entries, "profiled", np.int64, None))
    width = get_array(entries, "profiles", np.float64, None, None).shape[1]
    flattened: Entries = {"profile_widths": np.full(n_columns, width)}
    for name in entries.keys() & {"points_profiles", "fit_points_profiles"}:
        points = get_array(entries, name, np.float64, None, n_columns, width)
        flattened[name] = points.reshape(len(points), n_columns * width)
    return flattened


def add_exclusions(schema: Schema, space: Space) -> Schema:
    """Format 1 does not record the reasons."""
    exclusions = tuple((position, UNKNOWN_REASON) for position in find_unused_positions(schema, space))
    return replace(schema, exclusions=exclusions)


def check_centers_match_points(original: CenterSnapshot) -> None:
    """Detect the loss of both `shift` and `factor`. Release 0.1.0 derived the fitted centers from the points."""
    predictor = original.predictor
    numeric = original.centers[:, predictor.schema.numeric].astype(np.float64)
    with np.errstate(over="ignore"):
        expected = predictor.space.inverse_transform(predictor.points)
    if not np.array_equal(numeric, expected):
        raise ValueError("centers do not match points, shift and factor")
