"""Manhattan plots: one, two mirrored, or several stacked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.figures.genome_axis import GenomeAxis
from gwasbf.figures.labels import Label, lay_out, name_points, text_width
from gwasbf.figures.panels import n_rows, panel_grid, set_panel_title
from gwasbf.figures.style import (
    BLUE,
    GREY,
    NEG_LOG10_P,
    SKY,
    VERMILION,
    dots,
    shortened,
    small_font,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_LABELS = 8
MOST_IN_ONE_COLUMN = 8  # panels
COLOURS, MIRROR_COLOURS = (SKY, BLUE), ("#E6A65C", "#B35806")
_MARGIN = 0.6  # inches beside a panel


@dataclass(frozen=True)
class Line:
    height: float
    label: str


@dataclass(frozen=True)
class Track:
    """The points of one Manhattan plot."""

    axis: GenomeAxis
    chromosome: Ints
    position: Floats
    values: Floats
    lines: Sequence[Line] = ()  # the threshold, then any suggestive ones
    floor: Line | None = None  # the table lacks the rows below it
    ceiling: float = np.inf  # higher points are drawn there

    @property
    def x(self) -> Floats:
        return self.axis.x(self.chromosome, self.position)

    def x_of(self, chromosome: int, position: float) -> float:
        return self.axis.x(np.array([chromosome]), np.array([position]))[0]


@dataclass(frozen=True)
class ManhattanPanel:
    title: str
    track: Track
    peaks: Sequence[Label]
    by_order: bool  # no marker has a position


def label_chromosomes(axes: "Axes", axis: GenomeAxis, by_order: bool, inches: float) -> None:
    """As many as fit in a panel of about this width."""
    shown = np.flatnonzero(axis.width)
    if len(shown) == 1 and axis.labels[shown[0]] != "?":
        from matplotlib.ticker import MaxNLocator

        first, last = axis.first[shown[0]], axis.first[shown[0]] + axis.length
        values = np.asarray(MaxNLocator(6 if inches > 3 else 4).tick_values(first, last))
        values = values[(values >= first) & (values <= last)]
        unit = 1 if by_order else 1e6
        axes.set_xticks(values - first, [f"{value / unit:.10g}" for value in values])
        title = f"Position on chromosome {shortened(axis.labels[shown[0]])} (Mb)"
        title = "Markers in the order of the file (no positions)" if by_order else title
    else:
        ticks = axis.ticks(inches * 72 / (0.67 * small_font()))
        axes.set_xticks(list(ticks), list(ticks.values()), fontsize=small_font())
        axes.tick_params("x", length=0)
        title = "Chromosome (?: no position)" if "?" in axis.labels else "Chromosome"
        title += ", with its markers in the order of the file" if by_order else ""
    axes.set_xlabel("Markers in file order" if by_order and inches < 3 else title)


def draw_lines(axes: "Axes", lines: Sequence[Line], floor: Line | None) -> None:
    for number, line in enumerate(lines):
        colour, dashes = (GREY, (1.5, 2)) if number else (VERMILION, (5, 3))
        axes.axhline(line.height, color=colour, linewidth=0.7, dashes=dashes, label=line.label)
    if floor:
        axes.axhspan(0, floor.height, color="#EEEEEE", linewidth=0, zorder=0, label=floor.label)


def draw_track(
    axes: "Axes",
    track: Track,
    colours: Sequence[Any] = (),
    size: float | None = None,
    hit_size: float | None = None,
) -> None:
    """`hit_size` is for the points above the threshold."""
    colours = colours or (COLOURS if np.count_nonzero(track.axis.width) > 1 else [BLUE])
    x, values = track.x, np.minimum(track.values, track.ceiling)
    style, above = dots(len(x), size or (3.2 if len(x) < 2000 else 2.3)), track.values > values
    hits = values >= (track.lines[0].height if hit_size and track.lines else np.inf)
    pointing: dict[str, Any] = style | {"marker": "v" if axes.yaxis_inverted() else "^"}
    pointing["markersize"] = 1.7 * style["markersize"]
    kinds = (~above & ~hits, style), (~above & hits, dots(0, hit_size or 0)), (above, pointing)
    turn = (track.axis.rank[track.chromosome] - 1) % len(colours)
    shade = np.where(track.chromosome < 0, len(colours), turn)
    for number, colour in enumerate((*colours, GREY)):
        for rows, how in kinds:
            if (rows := rows & (shade == number)).any():
                axes.plot(x[rows], values[rows], color=colour, **how)
    draw_lines(axes, track.lines, track.floor)
    if above.any():
        label = f"{NEG_LOG10_P} above {track.ceiling:g}"
        axes.plot([], [], color=GREY, label=label, **pointing)
    finite = values[np.isfinite(values)]
    heights = [line.height for line in (*track.lines, track.floor) if line]
    low, high = finite.min(initial=0), finite.max(initial=max([*heights, 1]))
    high = track.ceiling if np.isfinite(track.ceiling) else high
    axes.set_autoscaley_on(False)
    axes.set_ybound(low - 0.02 * (high - low), high + 0.14 * (high - low))
    axes.set_xlim(-0.012 * track.axis.length, 1.012 * track.axis.length)


def key_above(axes: "Axes") -> None:
    """At the right, in the title's row."""
    if count := len(axes.get_legend_handles_labels()[0]):
        place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": count}
        key = axes.legend(**place, fontsize=small_font(), borderaxespad=0, borderpad=0.2)
        key.set_in_layout(False)


def key_below(figure: "Figure", panels: "Sequence[Axes]", titles: Sequence[str]) -> None:
    """One for all panels. Many thresholds that differ share an entry."""
    thresholds: dict[str, tuple[str, Any]] = {}
    others: dict[str, Any] = {}
    for axes, title in zip(panels, titles, strict=True):
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            if _is_threshold(handle):
                thresholds.setdefault(label, (shortened(title, 20), handle))
            else:
                others[label] = handle
    entries = {label: handle for label, (_, handle) in thresholds.items()}
    if len(entries) == len(panels) == 2:
        entries = {f"{title}: {label}": handle for label, (title, handle) in thresholds.items()}
    elif len(entries) > 1:
        entries = {"each panel's own threshold": next(iter(entries.values()))}
    if entries := entries | others:
        inches = sum(text_width(label, small_font()) + 5 * small_font() for label in entries) / 72
        columns = len(entries) if inches < figure.get_figwidth() else 1
        place: dict[str, Any] = {"loc": "outside lower center", "ncols": columns}
        figure.legend(entries.values(), list(entries), fontsize=small_font(), **place)


def _is_threshold(handle: Any) -> bool:
    return hasattr(handle, "get_color") and handle.get_color() == VERMILION


def name_peaks(axes: "Axes", track: Track, peaks: Sequence[Label]) -> int:
    """After `lay_out`. Returns how many found room."""
    capped = [peak._replace(y=min(peak.y, track.ceiling)) for peak in peaks]
    heights = [line.height for line in track.lines]
    return name_points(axes, capped, track.x, np.minimum(track.values, track.ceiling), heights)


def _columns(count: int) -> int:
    return 1 if count <= MOST_IN_ONE_COLUMN else 2 if count <= 24 else 3


def manhattan_height(count: int) -> float:
    rows = n_rows(count, _columns(count))
    return {1: 2.8, 2: 4.3}.get(count) or 0.5 + rows * max(min(8.5 / rows, 1.5), 0.75)


def _stacked(
    figure: "Figure", panels: Sequence[ManhattanPanel], colours: Sequence[Any], size: float | None
) -> None:
    columns = _columns(len(panels))
    inches, crowded = figure.get_figwidth() / columns - _MARGIN / columns**0.5, columns > 1
    shared = all(panel.track.axis is panels[0].track.axis for panel in panels)
    for index, axes in enumerate(panel_grid(figure, len(panels), columns)):
        panel, is_lowest = panels[index], index >= len(panels) - columns
        sizes = (1.6, 3.2) if crowded and not size else (size, None)
        draw_track(axes, panel.track, colours, *sizes)
        label_chromosomes(axes, panel.track.axis, panel.by_order, inches)
        axes.locator_params(
            "y", nbins=4 if crowded else 6 if len(panels) < 3 else 5, steps=[1, 2, 5, 10]
        )
        set_panel_title(axes, panel.title, inches, crowded)
        in_last_row = index // columns == (len(panels) - 1) // columns
        if not in_last_row and (shared or panel.by_order == panels[-1].by_order):
            axes.set_xlabel("")
        if crowded:
            axes.tick_params(labelsize=small_font(), labelbottom=is_lowest or not shared)
            axes.xaxis.set_in_layout(in_last_row or not shared)
        else:
            axes.set_ylabel(NEG_LOG10_P)
    if crowded:
        figure.supylabel(NEG_LOG10_P, fontsize="medium")


def _mirrored(
    figure: "Figure", panels: Sequence[ManhattanPanel], colours: Sequence[Any], size: float | None
) -> None:
    """On one scale, so that heights can be compared. Four colours are two for each."""
    from matplotlib import rcParams

    upper, lower = figure.subplots(2)
    lower.invert_yaxis()
    halves = (colours[:2], colours[2:]) if len(colours) == 4 else (colours, colours)
    defaults, inches = (COLOURS, MIRROR_COLOURS), figure.get_figwidth() - _MARGIN
    for axes, panel, own, default in zip((upper, lower), panels, halves, defaults, strict=True):
        draw_track(axes, panel.track, own or default, size)
        axes.set_ylabel(NEG_LOG10_P)
        axes.locator_params("y", nbins=6, steps=[1, 2, 5, 10])
    top = max(axes.get_ybound()[1] for axes in (upper, lower))
    for axes in (upper, lower):
        axes.set_ybound(-0.02 * top, top)
    set_panel_title(upper, panels[0].title, inches)
    label_chromosomes(upper, panels[0].track.axis, panels[0].by_order, inches)
    lower.set(xticks=[], xlabel=upper.get_xlabel())
    lower.spines["top"].set_visible(True)
    lower.spines["bottom"].set_visible(False)
    upper.set_xlabel("")
    title: dict[str, Any] = {
        "size": rcParams["axes.titlesize"],
        "weight": "bold",
        "va": "top",
        "xycoords": lower,
    }
    name = shortened(panels[1].title, int(5 * inches))
    lower.annotate(name, (0, 0), (0, -4), textcoords="offset points", **title)


def _key_fits_above(figure: "Figure", panels: Sequence[ManhattanPanel]) -> bool:
    room = (figure.get_figwidth() - _MARGIN) * 72 / (0.6 * small_font())  # characters
    return len(panels) <= MOST_IN_ONE_COLUMN and all(
        1.6 * len(panel.title) + sum(len(each) + 8 for each in axes.get_legend_handles_labels()[1])
        < room
        for axes, panel in zip(figure.axes, panels, strict=True)
    )


def draw_manhattans(
    figure: "Figure",
    panels: Sequence[ManhattanPanel],
    mirror: bool,
    colours: Sequence[Any],
    size: float | None,
) -> int:
    """Returns how many peaks found no room for their names."""
    (_mirrored if mirror else _stacked)(figure, panels, colours, size)
    if not mirror and _key_fits_above(figure, panels):
        keys = {tuple(axes.get_legend_handles_labels()[1]) for axes in figure.axes}
        for axes in figure.axes if len(keys) > 1 else figure.axes[:1]:
            key_above(axes)
    else:
        key_below(figure, figure.axes, [panel.title for panel in panels])
    if any(panel.peaks for panel in panels):
        lay_out(figure)
    return sum(
        len(panel.peaks) - name_peaks(axes, panel.track, panel.peaks)
        for axes, panel in zip(figure.axes, panels, strict=True)
        if panel.peaks
    )
