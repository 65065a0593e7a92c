"""A figure whose numbers are all at hand."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Drawing(NamedTuple):
    width: float  # inches, unless the user gives the size
    height: float
    draw: "Callable[[Figure], None]"
