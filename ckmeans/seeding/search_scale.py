"""The origin and the scale of the points of a local search, on dense rows, sparse rows or sub-clusters."""

from math import ldexp

ORIGIN_SAMPLE_ROWS = 15
MAX_POINT_EXPONENT = 36  # squared distances then fit in float32, with 30 decimal orders left for short ones


def choose_point_scale(max_exponent: int) -> float:
    """Return the power of two by which values below 2 ** `max_exponent` are multiplied."""
    return ldexp(1, MAX_POINT_EXPONENT - max(max_exponent, -900))
