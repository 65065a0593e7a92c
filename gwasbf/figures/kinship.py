"""A kinship as a heat map."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.figures.groups import KEY_WIDTH, Groups
from gwasbf.figures.style import shortened, small_font

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NAMED = 50  # samples
_STRIP = 0.025  # of the map's side


def kinship_size(has_key: bool) -> tuple[float, float]:
    return (5.3 + KEY_WIDTH if has_key else 5.7), 4.7


def _scale(cells: Floats, colours: Sequence[Any]) -> dict[str, Any]:
    """White is 0, and either side has the same steps. The diagonal would pale all the rest."""
    from matplotlib import colormaps
    from matplotlib.colors import LinearSegmentedColormap

    pairs = cells[np.triu_indices(len(cells), 1)]
    low, high = (
        np.quantile(pairs, [0.001, 0.999]) if pairs.size > 2000 else (pairs.min(), pairs.max())
    )
    if high <= max(low, 0):  # no two samples are related
        low, high = cells.min(), max(cells.max(), cells.min() + 1e-9)
    if colours:
        stops = colours if colours[1:] else ["white", *colours]
    else:
        reach = max(-low, high)
        ends = 0.5 + 0.5 * np.array([min(low, 0), high]) / reach
        stops = list(colormaps["RdBu_r"](np.linspace(ends[0], ends[1], 64)))
    return {"cmap": LinearSegmentedColormap.from_list("", stops), "vmin": low, "vmax": high}


def _strips(axes: "Axes", groups: Groups) -> None:
    from matplotlib.colors import to_rgba_array

    colours = to_rgba_array([groups.colour(i) for i in range(len(groups.names))])[groups.codes]
    above, beside = (0, 1.008, 1, _STRIP), (1.008, 0, _STRIP, 1)
    for bounds, image in ((above, colours[None]), (beside, colours[:, None])):
        strip = axes.inset_axes(bounds)
        strip.imshow(image, aspect="auto", interpolation="nearest")
        strip.set_axis_off()


def draw_kinship(
    figure: "Figure",
    cells: Floats,
    n: int,
    names: Sequence[str],
    x_title: str,
    groups: Groups | None,
    colours: Sequence[Any],
) -> None:
    """`cells` has a row for each of the `n` samples, or else for each run of them."""
    figure.set_layout_engine("compressed")  # for a panel that must stay square
    axes, scale = figure.subplots(), _scale(cells, colours)
    shown = axes.imshow(cells, extent=(0.5, n + 0.5, n + 0.5, 0.5), **scale)
    axes.spines[:].set_visible(True)
    axes.set_xlabel(x_title)
    if 0 < len(names) <= MOST_NAMED:
        labels, size = [shortened(name, 16) for name in names], min(small_font(), 250 / n)
        axes.set_xticks(range(1, n + 1), labels, fontsize=size, rotation=90)
        axes.set_yticks(range(1, n + 1), labels, fontsize=size)
        axes.tick_params(length=0)
    else:
        axes.set(xticks=[], yticks=[])
    below, above = cells.min() < scale["vmin"], cells.max() > scale["vmax"]
    extend = ("neither", "min", "max", "both")[int(below) + 2 * int(above)]
    bar = axes.inset_axes((1.07 if groups else 1.04, 0.2, 0.03, 0.6))
    figure.colorbar(shown, cax=bar, label="Kinship", extend=extend)
    if groups:
        _strips(axes, groups)
        groups.add_key(figure, shapes=False)
