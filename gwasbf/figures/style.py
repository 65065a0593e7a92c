"""How every figure looks, and how it is saved.

    picture = Picture(path, outputs)  # before the work, so that a bad path stops the run at once
    with picture.draw(height=3) as figure:
        figure.subplots().plot(x, y)

There is no pyplot, so no display is needed and the user's own plots stay as they are. Text is
never read as mathtext: write Greek letters and subscripts in Unicode.
"""

import contextlib
import io
import os
import re
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from gwasbf.core.errors import GwasbfError, UsageError, writing
from gwasbf.core.log import log

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9")
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = PALETTE
INK, GREY, PALE = "#222222", "#767676", "#DDDDDD"

FULL_WIDTH, HALF_WIDTH = 7.0, 3.5  # inches: a journal's page, and one of its columns
FONT_SIZE, DPI = 8.0, 300
SMALL = 0.82  # the size of labels and legends, as a share of the font's
MOST_VECTOR_POINTS = 5000  # more become an image within an SVG or PDF, which then opens at once
NEG_LOG10_P = "−log₁₀ p"

# Without a date, the same figure is the same file.
_METADATA: dict[str, dict[str, Any]] = {
    ".png": {},
    ".svg": {"Date": None},
    ".pdf": {"CreationDate": None},
}
EXTENSIONS = tuple(_METADATA)

_STYLE = {
    "text.parse_math": False,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.formatter.useoffset": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "gwasbf",
}


class Reserving(Protocol):
    def reserve(self, path: str) -> Path: ...


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise GwasbfError("figures need matplotlib, which is missing; run pip install matplotlib")


def shortened(name: str, most: int = 30) -> str:
    """On one line, and with its end, which is often what tells two names apart."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= most else f"{name[: most - 1 - most // 3]}…{name[-(most // 3) :]}"


def with_powers(text: str) -> str:
    """As journals print them: 5e-08 becomes 5 × 10⁻⁸."""
    raised = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
    return re.sub(r"(?<=\d)e-0*(\d+)", lambda found: f" × 10⁻{found[1].translate(raised)}", text)


def small_font() -> float:
    """In points, within a figure's block."""
    from matplotlib import rcParams

    return SMALL * rcParams["font.size"]


def dots(count: int, size: float) -> dict[str, Any]:
    """The keywords of `plot` for the points of a panel that has so many."""
    plain = {"marker": "o", "linestyle": "", "markeredgewidth": 0}
    return plain | {"markersize": size, "rasterized": count > MOST_VECTOR_POINTS}


@contextlib.contextmanager
def styled(
    width: float, height: float, font_size: float = FONT_SIZE, dpi: int = DPI
) -> "Iterator[Figure]":
    """An empty figure of this size in inches. Draw and save it within the block."""
    from matplotlib import style

    from gwasbf.figures.styled_figure import StyledFigure

    sizes = {"font.size": font_size, "axes.titlesize": font_size + 1, "savefig.dpi": dpi}
    with style.context(_STYLE | sizes, after_reset=True):
        yield StyledFigure((width, height), layout="constrained")


def _save(figure: "Figure", target: Path | io.BytesIO, name: str, **saving: Any) -> None:
    _plain_log_ticks(figure)
    with warnings.catch_warnings(record=True) as caught, writing(name):
        warnings.simplefilter("always")
        figure.savefig(target, **saving)
    if caught:  # such as a letter that the font lacks
        log.warning(f"{name}: {caught[0].message}")


class Picture:
    """A PNG, SVG or PDF file that appears with a run's other outputs."""

    def __init__(self, path: str, outputs: Reserving) -> None:
        self.path, self._extension = path, os.path.splitext(path)[1].lower()
        if self._extension not in EXTENSIONS:
            raise UsageError(f"{path}: a figure's name must end in .png, .svg or .pdf")
        require_matplotlib()
        self._hidden = outputs.reserve(path)

    def save(self, figure: "Figure") -> None:
        saving = {"format": self._extension[1:], "metadata": _METADATA[self._extension]}
        _save(figure, self._hidden, self.path, **saving)

    @contextlib.contextmanager
    def draw(self, height: float, width: float = FULL_WIDTH) -> "Iterator[Figure]":
        """An empty figure of this size in inches, saved when the block ends."""
        with styled(width, height) as figure:
            yield figure
            self.save(figure)


def png_of(draw: "Callable[[Figure], None]", height: float) -> bytes:
    """A figure for the HTML page."""
    image, saving = io.BytesIO(), {"format": "png", "dpi": 240, "metadata": {"Software": None}}
    with styled(FULL_WIDTH, height) as figure:
        draw(figure)
        _save(figure, image, "A figure of the page", **saving)
    return image.getvalue()


def _plain_log_ticks(figure: "Figure") -> None:
    """Matplotlib labels a log axis in mathtext."""
    from matplotlib.ticker import LogFormatterMathtext

    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
