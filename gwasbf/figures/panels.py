"""A grid of like panels."""

from typing import TYPE_CHECKING

from gwasbf.figures.labels import text_width
from gwasbf.figures.style import shortened, small_font

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def n_rows(count: int, columns: int) -> int:
    return -(-count // columns)


def panel_grid(figure: "Figure", count: int, columns: int) -> "list[Axes]":
    """Row by row. The last `columns` of them have none below."""
    grid = figure.add_gridspec(n_rows(count, columns), columns)
    return [figure.add_subplot(grid[divmod(index, columns)]) for index in range(count)]


def set_panel_title(axes: "Axes", title: str, inches: float, is_crowded: bool = False) -> None:
    """Shortened to the panel's width."""
    from matplotlib import rcParams

    size = small_font() if is_crowded else rcParams["axes.titlesize"]
    weight, pad = ("normal", 2) if is_crowded else ("bold", 5)
    most = min(len(title), 100)
    while most > 8 and text_width(shortened(title, most), size, weight) > 72 * inches:
        most -= 1
    axes.set_title(shortened(title, most), fontweight=weight, size=size, pad=pad)
