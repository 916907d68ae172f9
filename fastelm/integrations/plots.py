"""The picture of a search."""

from typing import Any, NamedTuple

import numpy as np

from ..kernels.sizes import ceil_div
from . import needs_extra

with needs_extra("plot"):
    import matplotlib.pyplot as plt

_COLUMNS = 3


class _Point(NamedTuple):
    panel: tuple[str, Any]  # the activation and the weight scale
    width: int
    alpha: float
    score: float


def plot_scores(table: dict[str, list[Any]], scoring: str, lower_is_better: bool) -> Any:
    names = "activation", "weight_scale", "n_hidden", "alpha", "score", "error"
    columns = zip(*(table[name] for name in names), strict=True)
    rows = [_Point((g, scale), *rest) for g, scale, *rest, error in columns if error is None]
    panels = list(dict.fromkeys(row.panel for row in rows))
    widths = sorted({row.width for row in rows})
    shape = ceil_div(len(panels), _COLUMNS), min(len(panels), _COLUMNS)
    size = 1.5 + 4 * shape[1], 0.4 + 3.3 * shape[0]
    figure, grid = plt.subplots(
        *shape, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    colours = plt.get_cmap("viridis")(np.linspace(0.9, 0, len(widths)))
    best = (min if lower_is_better else max)(rows, key=lambda row: row.score)
    alphas = {row.alpha for row in rows}
    for axes, panel in zip(grid.flat, panels, strict=False):
        for width, colour in zip(widths, colours, strict=True):
            line = [row for row in rows if (row.panel, row.width) == (panel, width)]
            points = np.array(sorted((row.alpha, row.score) for row in line))
            axes.plot(*points.T, "o-", color=colour, markersize=3, label=str(width))
        if panel == best.panel:
            axes.plot(best.alpha, best.score, "*", color="crimson", markersize=13)
        if 0 in alphas:
            axes.set_xscale("symlog", linthresh=min(alphas - {0}, default=1))
        else:
            axes.set_xscale("log")
        axes.set_title(f"{panel[0]}, weight_scale {panel[1]}", parse_math=False)
        axes.set_xlabel("alpha")
        axes.grid(alpha=0.3)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    # A few hopeless candidates must not flatten the differences among the good ones.
    scores = np.array([row.score for row in rows])
    reach = 4 * np.median(np.abs(scores - best.score))
    if 0 < reach < np.ptp(scores):
        edges = best.score + np.array([-0.05, 1]) * (reach if lower_is_better else -reach)
        grid[0, 0].set_ylim(min(edges), max(edges))
    figure.supylabel(f"held-out {scoring.replace('_', ' ')}", fontsize="medium")
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), title="neurons", loc="outside right upper"
    )
    return figure
