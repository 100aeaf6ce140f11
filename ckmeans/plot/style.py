"""The colors, markers and text settings that all plots share."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

# Okabe and Ito's palette for color-blind readers, with dark gray instead of black.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555", "#F0E442")
# (marker, shade) for each cycle through the palette. The shade changes too, because tiny markers look alike.
# A negative shade is the fraction of black that is blended in, a positive one that of white.
PALETTE_CYCLES = (("o", 0.0), ("^", -0.45), ("s", 0.45), ("D", -0.25), ("v", 0.25))
N_STYLES = len(COLORS) * len(PALETTE_CYCLES)
TEXT_COLOR = "#222222"
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # for text that may contain $, % or _


def get_cluster_style(cluster: int) -> tuple[str, str]:
    """A cluster's marker and color."""
    cycle, color_index = divmod(cluster % N_STYLES, len(COLORS))
    marker, shade = PALETTE_CYCLES[cycle]
    red, green, blue = (channel * (1 - abs(shade)) + max(shade, 0) for channel in to_rgb(COLORS[color_index]))
    return marker, to_hex((red, green, blue))


def get_or_create_axes(ax: Axes | None, figure_size: tuple[float, float]) -> Axes:
    return plt.subplots(figsize=figure_size, layout="constrained")[1] if ax is None else ax


def hide_spines(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
