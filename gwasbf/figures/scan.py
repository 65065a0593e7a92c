"""A scan's figure: Manhattan plots by p and by Bayes factor, the QQ plot and p's histogram."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.figures.genome_axis import GenomeAxis
from gwasbf.figures.labels import Label, lay_out
from gwasbf.figures.manhattan import (
    MOST_LABELS,
    Line,
    Track,
    draw_track,
    key_above,
    label_chromosomes,
    name_peaks,
)
from gwasbf.figures.qq import Quantiles, draw_qq
from gwasbf.figures.style import INK, NEG_LOG10_P, SKY, shortened, small_font

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROW_HEIGHT = 1.85  # inches
_MANHATTAN_WIDTH = 4.9


@dataclass(frozen=True)
class ScanPlot:
    title: str
    axis: GenomeAxis
    chromosome: Ints
    position: Floats
    strength: Floats
    log10_bf: Floats
    p_line: Line
    bf_line: Line | None
    peaks: Sequence[tuple[int, float, float, str]]  # chromosome, position, strength and name
    quantiles: Quantiles | None  # None where the table lacks its weaker rows
    by_order: bool = False  # no marker has a position, so `position` is its place in the order
    remark: str = ""  # in place of the quantiles

    @property
    def rows(self) -> int:
        return 1 + bool(np.isfinite(self.log10_bf).any())


def _histogram(axes: "Axes", density: Floats) -> None:
    axes.stairs(density, np.linspace(0, 1, len(density) + 1), fill=True, color=SKY)
    axes.axhline(1, color=INK, linewidth=0.6)
    axes.set(xlabel="p", ylabel="Density", xlim=(0, 1))
    axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])


def scans_height(plots: Sequence[ScanPlot]) -> float:
    return sum(ROW_HEIGHT * plot.rows + 0.25 for plot in plots)


def _manhattan(axes: "Axes", plot: ScanPlot, values: Floats, line: Line | None) -> Track:
    track = Track(plot.axis, plot.chromosome, plot.position, values, [line] if line else [])
    draw_track(axes, track)
    label_chromosomes(axes, plot.axis, plot.by_order, _MANHATTAN_WIDTH)
    key_above(axes)
    return track


def draw_scans(figure: "Figure", plots: Sequence[ScanPlot]) -> None:
    """One below the other."""
    grid = figure.subplots(
        sum(plot.rows for plot in plots), 2, width_ratios=(3.7, 1), squeeze=False
    )
    rows, named = iter(grid), []
    for plot in plots:
        wide, narrow = next(rows)
        wide.set_title(shortened(plot.title, 34), fontweight="bold")
        wide.set_ylabel(NEG_LOG10_P)
        named.append((wide, _manhattan(wide, plot, plot.strength, plot.p_line)))
        if plot.quantiles:
            draw_qq(narrow, [plot.quantiles])
        else:
            narrow.set_axis_off()
            centred = {"ha": "center", "va": "center"}
            narrow.text(0.5, 0.5, plot.remark, centred, fontsize=small_font(), color=INK)
        if plot.rows == 2:
            wide.set_xlabel("")
            wide, narrow = next(rows)
            wide.set_ylabel("log₁₀ Bayes factor")
            _manhattan(wide, plot, plot.log10_bf, plot.bf_line)
            if plot.quantiles:
                _histogram(narrow, plot.quantiles.density)
            else:
                narrow.set_axis_off()
    lay_out(figure)
    for plot, (axes, track) in zip(plots, named, strict=True):
        peaks = plot.peaks[:MOST_LABELS]
        name_peaks(axes, track, [Label(track.x_of(c, at), y, name) for c, at, y, name in peaks])
    figure.set_layout_engine(None)  # or saving would lay it out again
