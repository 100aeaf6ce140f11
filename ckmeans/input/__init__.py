"""Internal: converts user input to numeric blocks and level codes, and formats the errors about invalid input."""

from .centers import read_centers
from .conform import read_with_schema
from .errors import raise_invalid_value, raise_zero_row
from .level_matching import match_case_variants
from .levels import Level
from .read import read_table
from .table import Schema, Table
from .text_checks import check_levels
from .weights import read_weights

__all__ = [
    "Level",
    "Schema",
    "Table",
    "check_levels",
    "match_case_variants",
    "raise_invalid_value",
    "raise_zero_row",
    "read_centers",
    "read_table",
    "read_weights",
    "read_with_schema",
]
