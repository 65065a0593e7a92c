"""A trait by genotype: each sample and a box plot, or the share of cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.figures.panels import n_rows, panel_grid, set_panel_title
from gwasbf.figures.style import BLUE, FULL_WIDTH, HALF_WIDTH, INK, SKY, dots, shortened, small_font

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FEWEST_IN_BOX = 5  # the quartiles of fewer samples say nothing
_MOST_DOTS = 3000  # of one genotype, evenly through its sorted values


@dataclass(frozen=True)
class GenotypePanel:
    trait: str
    scale: str  # how the values differ from the trait's, if they do
    x_title: str
    genotypes: Sequence[str]
    values: Sequence[Floats]  # of each genotype's samples
    shares: Floats | None  # of cases: the estimate and its 95% limits × genotypes


def _columns(count: int) -> int:
    return count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4


def genotype_size(count: int) -> tuple[float, float]:
    columns = _columns(count)
    height = 3.0 if count <= 3 else 2.4 if columns < 4 else 1.45
    return HALF_WIDTH if count == 1 else FULL_WIDTH, height * n_rows(count, columns)


def _samples(axes: "Axes", place: int, values: Floats, colour: Any, size: float) -> None:
    ranks = np.linspace(0, len(values) - 1, min(len(values), _MOST_DOTS)).round().astype(int)
    jitter = np.random.default_rng(0).uniform(-0.27, 0.27, len(ranks)) * min(len(ranks) / 20, 1)
    style = dots(3 * len(ranks), size)
    axes.plot(place + jitter, np.sort(values)[ranks], color=colour, alpha=0.65, **style)
    if len(values) >= FEWEST_IN_BOX:
        thin: Any = {
            part: {"color": INK, "linewidth": 0.7} for part in ("boxprops", "whiskerprops")
        }
        shape: dict[str, Any] = {"positions": [place], "widths": 0.62, "manage_ticks": False}
        shape |= {"showfliers": False, "showcaps": False, "zorder": 3}
        axes.boxplot(values, medianprops={"color": INK, "linewidth": 1.4}, **shape, **thin)


def _panel(axes: "Axes", panel: GenotypePanel, colours: Sequence[Any], size: float | None) -> None:
    usual = 3 if sum(map(len, panel.values)) < 700 else 2.2
    for place, values in enumerate(panel.values):
        colour = colours[place % len(colours)] if colours else None
        if panel.shares is None:
            _samples(axes, place, values, colour or SKY, size or usual)
        else:
            share, low, high = panel.shares[:, place]
            axes.vlines(place, low, high, color=colour or BLUE, linewidth=1.2)
            axes.plot(place, share, color=colour or BLUE, clip_on=False, **dots(1, size or 6))
    if panel.shares is not None:
        axes.set_ylim(0, min(1.08 * float(panel.shares.max()), 1))
    axes.set(xlim=(-0.55, len(panel.values) - 0.45), xlabel=panel.x_title)
    axes.tick_params("x", length=0)


def draw_genotypes(
    figure: "Figure", panels: Sequence[GenotypePanel], colours: Sequence[Any], size: float | None
) -> None:
    columns = _columns(len(panels))
    inches = figure.get_figwidth() / columns - 0.5
    for axes, panel in zip(panel_grid(figure, len(panels), columns), panels, strict=True):
        _panel(axes, panel, colours, size or (2 if columns > 3 and panel.shares is None else None))
        is_tight = inches / len(panel.values) < 0.65
        counts = [f"({len(each):,})" if is_tight else f"n = {len(each):,}" for each in panel.values]
        labels = [f"{name}\n{count}" for name, count in zip(panel.genotypes, counts, strict=True)]
        axes.set_xticks(range(len(labels)), labels, size=small_font() if is_tight else "medium")
        if columns <= 3:
            axes.set_ylabel("\n".join(filter(None, [shortened(panel.trait), panel.scale])))
        else:
            set_panel_title(axes, panel.trait, inches, is_crowded=True)
            axes.set_ylabel(panel.scale, fontsize=small_font())
            axes.tick_params("y", labelsize=small_font())
            axes.xaxis.label.set_fontsize(small_font())
