"""The samples' groups: the colour and shape of each, and their key."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.figures.style import INK, PALETTE, shortened, small_font

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GROUPS = 20
UNKNOWN = "#BBBBBB"
KEY_WIDTH = 1.4  # inches
# After Okabe and Ito's come some of Paul Tol's, and then any that differ from those.
_COLOURS: tuple[str, ...] = (
    *PALETTE,
    INK,
    "#882255",
    "#999933",
    "#332288",
    "#44AA99",
    "#F0E442",
    "#8C510A",
)
_COLOURS += ("#EE3377", "#117733", "#BBCC33", "#AA4499", "#FFAABB", "#99DDFF", "#CC3311")
_MARKERS = "o^sDv"

Measure = tuple[str, Floats]  # in place of groups, a number to colour by, with its name


@dataclass(frozen=True)
class Groups:
    title: str
    names: Sequence[str]
    codes: Ints  # for each sample, an index into `names`
    grey: int  # how many of the last names are not one group: the others, and the unknown
    colours: Sequence[Any] = ()

    def colour(self, number: int) -> Any:
        if number >= len(self.names) - self.grey:
            return UNKNOWN if number == len(self.names) - 1 else "#888888"
        colours = self.colours or _COLOURS
        return colours[number % len(colours)]

    def marker(self, number: int) -> str:
        return _MARKERS[number % len(_MARKERS)]

    def add_key(self, figure: "Figure", shapes: bool) -> None:
        from matplotlib.lines import Line2D

        sizes = np.bincount(self.codes, minlength=len(self.names))
        plain: dict[str, Any] = {"linestyle": "", "markersize": 5, "markeredgewidth": 0}
        figure.legend(
            [
                Line2D(
                    [], [], color=self.colour(i), marker=self.marker(i) if shapes else "s", **plain
                )
                for i in range(len(self.names))
            ],
            [f"{shortened(name, 22)} ({n:,})" for name, n in zip(self.names, sizes, strict=True)],
            title=shortened(self.title, 24),
            loc="outside right upper",
            alignment="left",
            fontsize=small_font(),
            handletextpad=0.2,
            labelspacing=0.35,
        )
