"""Text escaping, markers and colors."""

import io
from itertools import combinations
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from ckmeans import KMeans, plot
from ckmeans.plot.style import COLORS, N_STYLES, get_cluster_style
from helpers.blobs import make_blobs

COLUMN_NAMES = ["cost $ per $1", r"$\nonsense{$ <b> & _x"]


def get_rendered_texts(figure):
    """Return the strings in the rendered SVG. A string parsed as mathtext would be split, or fail to parse."""
    file = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg")
    return {element.text for element in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")}


@pytest.mark.parametrize("plot_function", [plot.clusters, plot.profile, plot.steps])
def test_column_names_are_not_parsed_as_mathtext(plot_function):
    table = pd.DataFrame(make_blobs(2, 40, 2)[0], columns=COLUMN_NAMES)
    assert set(COLUMN_NAMES) <= get_rendered_texts(plot_function(KMeans(2).fit(table), table).figure)


def test_levels_are_not_parsed_as_mathtext():
    table = pd.DataFrame({"price": ["$5 to $9", "$$", None] * 9})
    assert {"price = $5 to $9", "price = $$", "price = missing"} <= get_rendered_texts(
        plot.profile(KMeans(3).fit(table), table).figure
    )


@pytest.mark.parametrize("plot_function", [plot.clusters, plot.profile, plot.steps])
@pytest.mark.parametrize("has_levels", [False, True])
def test_special_characters_do_not_reach_tex(plot_function, has_levels):
    table = pd.DataFrame(make_blobs(2, 40, 2)[0], columns=COLUMN_NAMES)
    if has_levels:
        table["a_b"] = ["5% & #1", "x^2"] * (len(table) // 2)
    with plt.rc_context({"text.usetex": True}):
        texts = plot_function(KMeans(2).fit(table), table).figure.findobj(Text)
    special_texts = [text for text in texts if set(text.get_text()) & set("$%&#_^{}\\")]
    assert special_texts
    assert [text.get_text() for text in special_texts if text.get_usetex()] == []


def test_forty_clusters_have_distinct_styles():
    assert len({get_cluster_style(cluster)[1] for cluster in range(N_STYLES)}) == 40


@pytest.mark.parametrize("red_weight", [0.11, 0.29], ids=["protanopia", "deuteranopia"])
def test_colors_are_distinct_under_red_green_color_blindness(red_weight):
    def simulate_color_blindness(color):
        red, green, blue = np.power(to_rgb(color), 2.2)
        return np.power([red_weight * red + (1 - red_weight) * green, blue], 1 / 2.2)

    def compute_min_distance(colors):
        return min(
            np.linalg.norm(simulate_color_blindness(a) - simulate_color_blindness(b))
            for a, b in combinations(colors, 2)
        )

    assert compute_min_distance(COLORS) > 0.08 > compute_min_distance(plt.colormaps["tab10"].colors)
