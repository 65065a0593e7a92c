"""`plot`: one figure for a paper. Each kind has a module, whose `prepare` reads what it needs."""

import importlib
from typing import TYPE_CHECKING

from gwasbf.commands.plot.drawing import Drawing
from gwasbf.core.errors import UsageError
from gwasbf.figures.style import Picture, require_matplotlib, styled
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.options.kinds import paths_among
from gwasbf.parallel.machine import Machine
from gwasbf.results.delivery import deliver_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLE_HEIGHT = 0.25  # inches


def _check_colours(colours: tuple[str, ...]) -> None:
    from matplotlib.colors import is_color_like

    for colour in colours:
        if not is_color_like(colour):
            raise UsageError(
                f"--colors: {colour!r} is no colour; give a name such as navy, or a code such as "
                "'#1b9e77' in quotes"
            )


def plot(options: PlotOptions, machine: Machine) -> "Figure":
    require_matplotlib()
    _check_colours(options.colors)
    inputs = paths_among(options.tables, options.genes, options.pheno, options.covar)
    with deliver_files(options, inputs) as delivery:
        picture = None if options.out is None else Picture(options.out, delivery)
        kind = importlib.import_module(f"{__name__}.{options.figure}")
        drawing: Drawing = kind.prepare(options, machine)
        width = options.width or drawing.width
        height = options.height or drawing.height + (_TITLE_HEIGHT if options.title else 0)
        pixels = width * height * options.dpi**2
        machine.require(12 * pixels, "A figure of this size", "lower --dpi, --width or --height")
        with styled(width, height, options.font_size, options.dpi) as figure:
            if options.title:
                figure.suptitle(options.title, fontweight="bold")
            drawing.draw(figure)
            if picture:
                picture.save(figure)
    return figure
