"""A locus: p and `pip` by position, in the LD colours of LocusZoom (Pruim et al. 2010)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.figures.gene_track import GeneTrack, draw_genes
from gwasbf.figures.labels import Label, lay_out, name_points
from gwasbf.figures.manhattan import Line, draw_lines, key_below
from gwasbf.figures.panels import set_panel_title
from gwasbf.figures.style import (
    BLUE,
    GREEN,
    INK,
    MOST_VECTOR_POINTS,
    NEG_LOG10_P,
    ORANGE,
    SKY,
    VERMILION,
    shortened,
    small_font,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARGINS = 2.0  # inches beside the panels, with the keys
NO_SET = -1
LD_EDGES = (0.2, 0.4, 0.6, 0.8)
LD_COLOURS, UNKNOWN_LD, LEAD = (BLUE, SKY, GREEN, ORANGE, VERMILION), "#B5B5B5", "#7B3294"
_SET_MARKERS = "os^vPXp<>h*"
_P_HEIGHT, _PIP_HEIGHT = 2.2, 1.0


@dataclass(frozen=True)
class LocusPoints:
    x: Floats
    y: Floats
    r2: Floats  # with the lead SNP; NaN where that is unknown
    sets: Ints  # an index into the panel's `set_names`, or NO_SET
    is_lead: Bools


@dataclass(frozen=True)
class LocusPanel:
    title: str
    tests: LocusPoints
    lines: Sequence[Line]
    floor: Line | None
    pips: LocusPoints | None
    set_names: Sequence[str]


@dataclass(frozen=True)
class LocusPlot:
    panels: Sequence[LocusPanel]
    lead: str
    span: tuple[float, float]
    x_title: str
    has_ld: bool
    genes: GeneTrack | None

    @property
    def heights(self) -> list[float]:
        """Of each row, in inches."""
        scale = 1 if len(self.panels) == 1 else 0.7
        rows = [[_P_HEIGHT, _PIP_HEIGHT] if each.pips else [_P_HEIGHT] for each in self.panels]
        genes = [self.genes.height] if self.genes else []
        return [scale * height for row in rows for height in row] + genes

    @property
    def height(self) -> float:
        return sum(self.heights) + 0.1 * len(self.heights) + 0.2 * len(self.panels) + 0.65


def _set_marker(number: int) -> str:
    return _SET_MARKERS[number % len(_SET_MARKERS)]


def _points(axes: "Axes", points: LocusPoints, has_ld: bool, size: float) -> None:
    """The strongest LD lies on top. A credible set's members have an outline of its shape."""
    levels = np.where(np.isnan(points.r2), -1, np.digitize(points.r2, LD_EDGES))
    colours = np.array([*LD_COLOURS, UNKNOWN_LD if has_ld else BLUE])[levels]
    colours[points.is_lead] = LEAD
    areas, order = size**2 * (1 + 0.6 * points.is_lead), np.lexsort((levels, points.is_lead))
    is_image = len(order) > MOST_VECTOR_POINTS
    for number in np.unique(points.sets).tolist():
        rows = order[points.sets[order] == number]
        look: dict[str, Any] = {"s": 1.6 * areas[rows], "edgecolors": INK, "linewidths": 0.6}
        if number == NO_SET:
            look = {
                "s": areas[rows],
                "edgecolors": "white",
                "linewidths": 0.25 if len(order) < 500 else 0,
            }
        look |= {"marker": _set_marker(max(number, 0)), "rasterized": is_image, "zorder": 3}
        axes.scatter(points.x[rows], points.y[rows], c=colours[rows], **look)


def _key(axes: "Axes", title: str, entries: dict[str, dict[str, Any]]) -> None:
    from matplotlib.lines import Line2D

    plain: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 5, "markeredgewidth": 0}
    axes.legend(
        [Line2D([], [], **plain | entry) for entry in entries.values()],
        list(entries),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        fontsize=small_font(),
        title_fontsize=small_font(),
        handletextpad=0.2,
        labelspacing=0.35,
        borderpad=0,
    )


def _ld_key(axes: "Axes", plot: LocusPlot) -> None:
    edges, entries = (0, *LD_EDGES, 1), {"lead SNP": {"color": LEAD}}
    for level, colour in reversed(list(enumerate(LD_COLOURS))):
        entries[f"{edges[level]:g} to {edges[level + 1]:g}"] = {"color": colour}
    shown = [points for each in plot.panels for points in (each.tests, each.pips) if points]
    if any(np.isnan(points.r2).any() for points in shown):
        entries["unknown"] = {"color": UNKNOWN_LD}
    _key(axes, f"r² with {shortened(plot.lead, 20)}", entries)


def _pips(axes: "Axes", panel: LocusPanel) -> None:
    axes.set(ylim=(-0.07, 1.09), yticks=[0, 0.5, 1], ylabel="PIP")
    outline = {"color": "white", "markeredgecolor": INK, "markeredgewidth": 0.6}
    sets = {name: outline | {"marker": _set_marker(i)} for i, name in enumerate(panel.set_names)}
    _key(axes, "Credible sets" if sets else "No credible set", sets)


def draw_locus(figure: "Figure", plot: LocusPlot, size: float | None) -> None:
    grid = figure.subplots(
        len(plot.heights), sharex=True, height_ratios=plot.heights, squeeze=False
    )
    rows, tops = iter(grid[:, 0]), []
    for panel in plot.panels:
        tops.append(axes := next(rows))
        own_size = size or (4.5 if len(panel.tests.x) < 1500 else 3.5)
        _points(axes, panel.tests, plot.has_ld, own_size)
        draw_lines(axes, panel.lines, panel.floor)
        high = panel.tests.y.max(initial=max([1, *(line.height for line in panel.lines)]))
        axes.set(ylim=(-0.035 * high, 1.16 * high), ylabel=NEG_LOG10_P)
        axes.locator_params("y", nbins=6, steps=[1, 2, 5, 10])
        set_panel_title(axes, panel.title, figure.get_figwidth() - MARGINS)
        if panel.pips:
            _points(axes := next(rows), panel.pips, plot.has_ld, own_size)
            _pips(axes, panel)
    if plot.genes:
        draw_genes(next(rows), plot.genes)
    grid[-1, 0].set(xlim=plot.span, xlabel=plot.x_title)
    grid[-1, 0].locator_params("x", nbins="auto", steps=[1, 2, 5, 10])
    if plot.has_ld:
        _ld_key(tops[0], plot)
    key_below(figure, tops, [panel.title for panel in plot.panels])
    figure.align_ylabels()
    lay_out(figure)
    for axes, panel in zip(tops, plot.panels, strict=True):
        x, y, leads = panel.tests.x, panel.tests.y, np.flatnonzero(panel.tests.is_lead)
        name_points(axes, [Label(x[row], y[row], plot.lead) for row in leads], x, y, clear=3.5)
