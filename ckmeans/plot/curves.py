"""`plot.sweep`: the silhouette and the loss as functions of k."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..sweeping import Sweep
from .style import COLORS, TEXT_COLOR, get_or_create_axes


def sweep(result: Sweep, *, ax: Axes | None = None) -> Axes:
    """Draw the silhouette and the loss for each k, and mark the recommended k.

    Parameters
    ----------
    result : Sweep
        From `ckmeans.sweep`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the silhouette. The loss is on their twin axes.
    """
    if not isinstance(result, Sweep):
        raise TypeError(f"result must be the result of ckmeans.sweep(X, ks), got {type(result).__name__}.")
    ax = get_or_create_axes(ax, (6.4, 4))
    loss_ax = ax.twinx()
    best_k = result.best.n_clusters
    (silhouette_line,) = ax.plot(result.ks, result.silhouettes, "o-", color=COLORS[0], label="silhouette")
    (loss_line,) = loss_ax.plot(result.ks, result.losses, "s--", color=COLORS[5], ms=5, label="loss")
    best_line = ax.axvline(best_k, color=TEXT_COLOR, linestyle=":", zorder=0, label=f"best: k = {best_k}")
    ax.set_xlabel("number of clusters, k")
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    for line_ax, line in (ax, silhouette_line), (loss_ax, loss_line):
        line_ax.set_ylabel(str(line.get_label()), color=line.get_color())
        line_ax.spines["top"].set_visible(False)
    loss_ax.set_ylim(bottom=0)
    lines = [silhouette_line, loss_line, best_line]
    ax.legend(handles=lines, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax
