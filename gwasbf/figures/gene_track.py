"""The genes of a region, packed into rows with their names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gwasbf.core.messages import counted
from gwasbf.figures.labels import text_width
from gwasbf.figures.style import GREY, INK, shortened, small_font

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 6
_ROW_HEIGHT = 2.3  # times the font's size
_BAR: dict[str, Any] = {"lw": 3, "markersize": 3, "mew": 0.5, "solid_capstyle": "butt"}


class Gene(NamedTuple):
    start: float
    end: float
    name: str
    strand: str | None

    @property
    def label(self) -> str:
        name = shortened(self.name, 20)
        return {"+": f"{name}→", "-": f"←{name}"}.get(self.strand or "", name)


@dataclass(frozen=True)
class GeneTrack:
    placed: list[tuple[Gene, int, float]]  # with its row, and the middle of its name
    unnamed: list[Gene]  # for want of room
    height: float  # inches

    @classmethod
    def of(
        cls, genes: Sequence[Gene], span: tuple[float, float], inches: float, font_size: float
    ) -> "GeneTrack":
        """The genes that come first get room first."""
        (first, last), placed = span, list[tuple[Gene, int, float]]()
        per_point = (last - first) / (72 * inches)
        rows: list[list[tuple[float, float]]] = [[] for _ in range(MOST_ROWS)]
        for count, gene in enumerate(genes):
            if count > 2 * len(placed):
                break  # In such a crowd, the few that fit further out would be arbitrary.
            start, end = max(gene.start, first), min(gene.end, last)
            half = (text_width(gene.label, font_size) / 2 + 3) * per_point
            middle = min(max((start + end) / 2, first + half), last - half)
            left, right = min(start - 3 * per_point, middle - half), max(end, middle + half)
            for number, row in enumerate(rows):
                if all(right < other[0] or left > other[1] for other in row):
                    row.append((left, right))
                    placed.append((gene, number, middle))
                    break
        named = {gene for gene, _, _ in placed}
        unnamed = [gene for gene in genes if gene not in named]
        used = max(sum(map(bool, rows)), 1) + bool(unnamed)
        return cls(placed, unnamed, (used + 0.3) * _ROW_HEIGHT * font_size / 72)


def draw_genes(axes: "Axes", track: GeneTrack) -> None:
    size, rows = small_font(), max((row + 1 for _, row, _ in track.placed), default=0)
    for gene, row, middle in track.placed:
        bar = [gene.start, gene.end], [row + 0.8] * 2
        axes.plot(*bar, "|-", color=INK, **_BAR)
        axes.text(middle, row + 0.57, gene.label, size=size, fontstyle="italic", ha="center")
    if track.unnamed:
        ends = np.array([(gene.start, gene.end, np.nan) for gene in track.unnamed]).ravel()
        axes.plot(ends, np.full(len(ends), rows + 0.8), "|-", color=GREY, **_BAR)
    if track.unnamed or not rows:
        more = f"{counted(len(track.unnamed), 'more gene')}, without room for a name:"
        text, where = more if track.unnamed else "No gene is here", axes.get_yaxis_transform()
        axes.text(0.5, rows + 0.6, text, size=size, color=GREY, ha="center", transform=where)
        rows += 1
    axes.set(ylim=(rows + 0.3, 0), yticks=[], ylabel="Genes")
    axes.spines["left"].set_visible(False)
