"""The samples' principal components against one another."""

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.figures.groups import KEY_WIDTH, UNKNOWN, Groups, Measure
from gwasbf.figures.panels import n_rows, panel_grid
from gwasbf.figures.style import BLUE, FULL_WIDTH, HALF_WIDTH, MOST_VECTOR_POINTS, dots, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _grid(n_components: int) -> tuple[int, int]:
    """The number of pairs, and of columns."""
    count = n_components * (n_components - 1) // 2
    return count, min(count, 2)


def components_size(n_components: int, has_key: bool) -> tuple[float, float]:
    (count, columns), key = _grid(n_components), KEY_WIDTH if has_key else 0
    if count == 1:
        return HALF_WIDTH + key, HALF_WIDTH - 0.1
    return FULL_WIDTH, 0.9 * (FULL_WIDTH - key) / columns * n_rows(count, columns)


def draw_components(
    figure: "Figure",
    scores: dict[str, Floats],
    by: Groups | Measure | None,
    colours: Sequence[Any],
    size: float | None,
) -> None:
    """A panel for each pair of `scores`, which are keyed by their axes' titles."""
    from matplotlib.colors import LinearSegmentedColormap

    grid, n = panel_grid(figure, *_grid(len(scores))), len(next(iter(scores.values())))
    size = size or (4 if n < 500 else 3 if n < 5000 else 1.8) * (1 if len(grid) == 1 else 0.8)
    style: dict[str, Any] = dots(n, size) | {"alpha": 0.8}
    for axes, (across, up) in zip(grid, combinations(scores, 2), strict=True):
        x, y = scores[across], scores[up]
        axes.set(xlabel=across, ylabel=up)
        axes.locator_params(nbins=6, steps=[1, 2, 4, 5, 10])
        if by is None:
            axes.plot(x, y, color=colours[0] if colours else BLUE, **style)
        elif isinstance(by, Groups):
            # The grey ones lie lowest, and small groups on top of large ones.
            sizes = np.bincount(by.codes) + n * (
                np.arange(len(by.names)) >= len(by.names) - by.grey
            )
            for number in np.argsort(-sizes, kind="stable").tolist():
                rows, style["marker"] = by.codes == number, by.marker(number)
                axes.plot(x[rows], y[rows], color=by.colour(number), **style)
        else:
            known = ~np.isnan(by[1])
            axes.plot(x[~known], y[~known], color=UNKNOWN, zorder=0, **style)
            scale = LinearSegmentedColormap.from_list("", colours) if colours[1:] else "viridis"
            look: dict[str, Any] = {"linewidths": 0, "rasterized": n > MOST_VECTOR_POINTS}
            shown = axes.scatter(x[known], y[known], size**2, by[1][known], cmap=scale, **look)
    if isinstance(by, Groups):
        by.add_key(figure, shapes=True)
    elif by is not None:
        figure.colorbar(shown, ax=grid, label=shortened(by[0], 40), shrink=0.7, aspect=25)
