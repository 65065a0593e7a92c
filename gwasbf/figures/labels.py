"""Names beside points, wherever they cover no point and no other name."""

import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.figures.style import GREY, INK, shortened, small_font

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Label(NamedTuple):
    x: float
    y: float
    name: str
    style: Literal["normal", "italic"] = "normal"  # genes are in italics


def lay_out(figure: "Figure") -> None:
    """Give each panel its final size, which placing a name depends on."""
    if engine := figure.get_layout_engine():
        with warnings.catch_warnings(action="ignore"):  # saving warns of the same
            engine.execute(figure)


def text_width(text: str, size: float, weight: str = "normal") -> float:
    """In points."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    with warnings.catch_warnings(action="ignore"):
        font = FontProperties(size=size, weight=weight)
        return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _offsets(half: Floats, clear: float, upwards: int) -> Iterator[tuple[Floats, bool]]:
    """From a point to the middle of its name, the best first, and whether it needs a pointer."""
    above, beside = half[1] + clear + 1.2, half[0] + clear + 2
    for dx, dy in ((0, above), (beside, 0), (-beside, 0), (beside, above), (-beside, above)):
        yield np.array([dx, dy * upwards]), False
    for lines in range(1, 6):
        for dx in (0, beside + 3, -beside - 3, beside + 14, -beside - 14):
            yield np.array([dx, (above + 2 * half[1] * lines) * upwards]), True


def name_points(
    axes: "Axes",
    labels: Sequence[Label],
    x: Floats,
    y: Floats,
    lines: Sequence[float] = (),
    clear: float = 1.6,
) -> int:
    """After `lay_out`, among the dots at `x` and `y` and level `lines`. Returns how many fit.

    A name stays `clear` points away from the middle of any dot.
    """
    to_points = 72 / axes.figure.dpi

    def placed(x: Floats | Sequence[float], y: Floats | Sequence[float]) -> Floats:
        return axes.transData.transform(np.column_stack([x, y])) * to_points

    size, (low, high) = small_font(), axes.bbox.get_points() * to_points
    obstacles, levels = placed(x, y), placed([0] * len(lines), lines)[:, 1]
    taken: list[tuple[Floats, Floats]] = []
    for label in labels:
        name, point = shortened(label.name, 24), placed([label.x], [label.y])[0]
        half = np.array([text_width(name, size) / 2, 0.55 * size])
        near = obstacles[(abs(obstacles - point) < 2 * half + [25, 7 * size]).all(axis=1)]
        for offset, is_far in _offsets(half, clear, -1 if axes.yaxis_inverted() else 1):
            middle = point + offset
            pointer = point + np.linspace(0, 1, 12)[:, None] * np.sign(offset) * np.maximum(
                abs(offset) - half, 0
            )
            if (
                ((middle - half < low) | (middle + half > high + np.array([0, 2]))).any()
                or (abs(levels - middle[1]) < half[1]).any()
                or (abs(near - middle) < half + clear).all(axis=1).any()
                or any((abs(middle - at) < half + h + [3, 0]).all() for at, h in taken)
                or any((abs(pointer - at) < h).all(axis=1).any() for at, h in taken)
            ):
                continue
            taken.append((middle, half))
            obstacles = np.vstack([obstacles, pointer]) if is_far else obstacles
            _annotate(axes, label._replace(name=name), offset, is_far)
            break
    return len(taken)


def _annotate(axes: "Axes", label: Label, offset: Floats, is_far: bool) -> None:
    pointer = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 0, "shrinkB": 2}
    pointer |= {"relpos": tuple(0.5 - np.sign(offset) / 2), "patchA": None}
    axes.annotate(
        label.name,
        (label.x, label.y),
        (offset[0], offset[1]),
        textcoords="offset points",
        arrowprops=pointer if is_far else None,
        fontsize=small_font(),
        fontstyle=label.style,
        color=INK,
        ha="center",
        va="center_baseline",
        in_layout=False,
    )
