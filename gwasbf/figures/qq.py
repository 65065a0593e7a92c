"""QQ plots of p, with the pointwise 95% band of independent null tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.figures.panels import n_rows, panel_grid, set_panel_title
from gwasbf.figures.style import (
    FULL_WIDTH,
    HALF_WIDTH,
    INK,
    NEG_LOG10_P,
    PALE,
    PALETTE,
    dots,
    shortened,
    small_font,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Quantiles:
    """On the scale of −log10 p."""

    expected: Floats
    observed: Floats
    band: tuple[Floats, Floats, Floats]  # expected, low and high
    inflation: float
    density: Floats  # of p, in equal bins
    remark: str = ""
    ceiling: float = np.inf  # higher points are drawn there, as triangles

    @property
    def notes(self) -> list[str]:
        ratio = [f"λ = {self.inflation:.3f}"] if np.isfinite(self.inflation) else []
        return [*ratio, self.remark] if self.remark else ratio


def draw_qq(
    axes: "Axes",
    scans: Sequence[Quantiles],
    titles: Sequence[str] = (),
    colours: Sequence[Any] = PALETTE,
    size: float = 2.3,
    font_size: float | None = None,
) -> None:
    """Several scans need `titles`. A scan with fewer tests has a wider band, and all are drawn."""
    ends = [0, max(scan.band[0].max(initial=1) for scan in scans)]
    for scan in scans:
        axes.fill_between(*scan.band, color=PALE, linewidth=0)
    axes.plot(ends, ends, color=INK, linewidth=0.6)
    style, drawn = dots(sum(len(scan.expected) for scan in scans), size), []
    for number, scan in enumerate(scans):
        colour = colours[number % len(colours)]
        above = scan.observed > scan.ceiling
        drawn += axes.plot(scan.expected[~above], scan.observed[~above], color=colour, **style)
        if above.any():
            capped = scan.expected[above], np.full(above.sum(), scan.ceiling)
            axes.plot(*capped, "^", color=colour, markersize=1.7 * size, markeredgewidth=0)
    axes.set(xlabel=f"Expected {NEG_LOG10_P}", ylabel=f"Observed {NEG_LOG10_P}")
    if titles:
        names = [", ".join([shortened(t), *s.notes]) for t, s in zip(titles, scans, strict=True)]
        axes.legend(drawn, names, loc="upper left", fontsize=small_font(), markerscale=4 / size)
    else:
        notes = "\n".join(scans[0].notes)
        axes.text(0.06, 0.97, notes, transform=axes.transAxes, va="top", fontsize=font_size)


def _columns(count: int) -> int:
    return count if count <= 4 else 3 if count <= 9 else 4 if count <= 16 else 5


def qq_size(count: int) -> tuple[float, float]:
    """Width and height in inches, for so many panels."""
    columns = _columns(count)
    width = HALF_WIDTH if count == 1 else FULL_WIDTH
    return width, width / columns * n_rows(count, columns) + (0.3 if count > 2 else 0)


def draw_qq_panels(
    figure: "Figure",
    scans: Sequence[Quantiles],
    titles: Sequence[str],
    overlay: bool,
    colours: Sequence[Any],
    size: float | None,
) -> None:
    count = 1 if overlay else len(scans)
    columns = _columns(count)
    grid, crowded = panel_grid(figure, count, columns), columns > 3
    colours, size = colours or (PALETTE if overlay else PALETTE[:1]), size or (2 if crowded else 3)
    if overlay:
        draw_qq(grid[0], scans, titles, colours, size)
    for index, axes in enumerate(grid):
        if not overlay:
            colour, font_size = colours[index % len(colours)], small_font() if crowded else None
            draw_qq(axes, [scans[index]], (), [colour], size, font_size)
            set_panel_title(axes, titles[index], figure.get_figwidth() / columns - 0.3, crowded)
        axes.locator_params(nbins=5 if crowded else 7, steps=[1, 2, 5, 10])
        axes.tick_params(labelsize=small_font() if crowded else "medium")
        if count > 2:
            axes.set(xlabel="", ylabel="")
    if count > 2:
        figure.supxlabel(f"Expected {NEG_LOG10_P}", fontsize="medium")
        figure.supylabel(f"Observed {NEG_LOG10_P}", fontsize="medium")
