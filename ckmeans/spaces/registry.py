"""The spaces of numeric columns for each value of the `metric` parameter."""

from .cosine import CosineSpace, ScaledCosineSpace
from .numeric import Space
from .scaled import ScaledSpace

SPACES: dict[str, type[Space]] = {space.metric: space for space in (Space, CosineSpace)}
SCALED_SPACES: dict[str, type[ScaledSpace]] = {space.metric: space for space in (ScaledSpace, ScaledCosineSpace)}
