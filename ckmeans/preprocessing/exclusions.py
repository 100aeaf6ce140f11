"""The reasons for which a fit excludes a column, as `ignored_features_` gives them, and the warning about them."""

from __future__ import annotations

from ..exceptions import warn
from ..input import Schema
from ..input.read import ZERO_WEIGHT
from ..spaces.numeric import Space

CONSTANT = "it is constant"
EMPTY = "all its values are missing"
INTEGER_IDENTIFIER = "it is an integer identifier"
ROW_NUMBER = "it holds row numbers"
UNIQUE_LEVELS = "its level differs in every row"
RARE_LEVELS = "all its levels are rare"
UNASSOCIATED = "it is not associated with any other column"


def find_unused_positions(schema: Schema, space: Space) -> list[int]:
    """Return the positions of the columns that `space` does not read."""
    if not schema.categorical:
        return space.get_excluded_columns().tolist()
    from ..spaces.categorical import CategoricalSpace  # slow to import, and an unscaled fit does not need it

    used_positions = set(space.get_axis_positions(schema))
    if isinstance(space, CategoricalSpace):
        used_positions.update(schema.categorical[column] for column in space.categorical_indices.tolist())
    return [position for position in range(schema.n_columns) if position not in used_positions]


def format_override(key: str | int, reason: str) -> str:
    if reason in (CONSTANT, EMPTY):
        return ""
    if reason == UNIQUE_LEVELS:
        return " If it holds dates or quantities, convert it to numbers."
    advice = f" To use it, pass feature_weights={{{key!r}: 1}}"
    if reason in (RARE_LEVELS, UNASSOCIATED):
        return f"{advice}; if it holds dates or quantities, convert it to numbers."
    return f"{advice}."


def warn_of_exclusions(schema: Schema, reasons: dict[int, str], is_scale_auto: bool) -> None:
    """Issue one warning that names every column that was excluded without a weight of 0."""
    lines = [
        f"- {schema.format_column(position)}: {reason}.{format_override(schema.get_column_key(position), reason)}"
        for position, reason in reasons.items()
        if reason != ZERO_WEIGHT
    ]
    if not lines:
        return
    scaling_positions = {*schema.categorical, *dict(schema.temporal)}
    if is_scale_auto and scaling_positions and reasons.keys() >= scaling_positions:
        lines.append(
            'Under scale="auto" the numeric columns were scaled only because of the excluded text, categorical or '
            "date columns. Pass scale=False to keep their units, or scale=True to scale them in any case."
        )
    lines.append("To exclude a column without this warning, drop it or give it the weight 0 in feature_weights.")
    warn("\n".join(["The fit excluded these columns, which ignored_features_ lists:", *lines]), UserWarning)
