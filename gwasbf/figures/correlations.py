"""Genetic correlations as a heat map."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.figures.style import INK, PALE, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NUMBERED = 10  # traits, whose cells have room for their values


def correlations_height(n_traits: int) -> float:
    return min(1.4 + 0.4 * n_traits, 6.4)


def draw_correlations(figure: "Figure", names: Sequence[str], rg: Floats, starred: Bools) -> None:
    """The lower triangle. `rg` is NaN where there is no estimate."""
    from matplotlib import colormaps

    figure.set_layout_engine("compressed")  # for a panel that must stay square
    axes, rg, starred, side = figure.subplots(), rg[1:, :-1], starred[1:, :-1], len(names) - 1
    lower, size = np.tri(side), min(8, 260 / side)
    colours = colormaps["RdBu_r"].with_extremes(bad=PALE)
    shown = axes.imshow(rg, colours, vmin=-1, vmax=1, interpolation="nearest")
    axes.imshow(np.dstack([np.ones((side, side, 3)), 1 - lower]), interpolation="nearest")
    for row, column in zip(*np.nonzero(lower * np.isfinite(rg)), strict=True):
        value, star = rg[row, column], "∗" if starred[row, column] else ""
        if text := f"{value:.2f}{star}" if len(names) <= _MOST_NUMBERED else star:
            ink = "white" if abs(value) > 0.6 else INK
            axes.text(column, row, text, fontsize=size, ha="center", va="center", color=ink)
    labels = [shortened(name, 24) for name in names]
    upright = len(names) <= _MOST_NUMBERED and max(map(len, labels)) <= 6
    axes.set_xticks(range(side), labels[:-1], fontsize=size, rotation=0 if upright else 90)
    axes.set_yticks(range(side), labels[1:], fontsize=size)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(shown, label="Genetic correlation", shrink=0.6)
