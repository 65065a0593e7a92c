"""A locus's effect in each environment, beside its main effect."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Floats
from gwasbf.figures.style import BLUE, GREY, VERMILION, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Z = 1.96
_SIDE_BY_SIDE, _MOST_NAMED = 12, 60  # environments
_LABEL_LETTERS = 14


@dataclass(frozen=True)
class LocusEffects:
    locus: dict[str, Any]  # the columns that its rows share
    environments: list[str]
    beta: Floats
    se: Floats


def locus_effects(rows: pa.Table) -> list[LocusEffects]:
    """From the table of `gxe --effects`."""
    found = []
    for _, group in itertools.groupby(rows.to_pylist(), lambda row: (row["trait"], row["locus"])):
        own = list(group)
        beta, se = (np.array([row[name] for row in own], float) for name in ("beta", "se"))
        found.append(LocusEffects(own[0], [row["environment"] for row in own], beta, se))
    return found


def _grid(loci: Sequence[LocusEffects]) -> tuple[int, int]:
    narrow = len(loci) > 1 and all(len(each.environments) <= _SIDE_BY_SIDE for each in loci)
    return -(-len(loci) // (1 + narrow)), 1 + narrow


def effects_height(loci: Sequence[LocusEffects]) -> float:
    """In inches."""
    return 0.4 + 2.3 * _grid(loci)[0]


def _stated(value: float | None, form: str) -> str:
    if value is None or np.isnan(value):
        return "not tested"
    return "p < 1e-300" if not value and form.startswith("p") else form.format(value)


def _title(locus: dict[str, Any]) -> str:
    place = f" ({locus['chrom']}:{locus['pos']:,})" if locus["pos"] > 0 else ""
    main = _stated(locus["p_main"], "p = {:.2g}")
    if locus["beta_main"] is not None and not np.isnan(locus["beta_main"]):
        main = f"{locus['beta_main']:.3g}, {main}"
    gxe = _stated(locus["p_gxe"], "p = {:.2g}")
    return f"{shortened(locus['snp'])}{place}\nMain effect {main}. G×E {gxe}"


def _draw_locus(axes: "Axes", each: LocusEffects) -> None:
    locus, places = each.locus, np.arange(len(each.environments))
    main, se = np.array([locus["beta_main"], locus["se_main"]], float)
    axes.axhline(0, color=GREY, linewidth=0.6)
    if not np.isnan(main + se):
        axes.axhspan(main - _Z * se, main + _Z * se, color=VERMILION, alpha=0.15, linewidth=0)
        axes.axhline(main, color=VERMILION, linewidth=0.9)
    axes.errorbar(places, each.beta, _Z * each.se, fmt="o", color=BLUE, elinewidth=0.9)
    named = places[:: -(-len(places) // _MOST_NAMED)]
    labels = [shortened(each.environments[place], _LABEL_LETTERS) for place in named]
    axes.set_xticks(named, labels, rotation=90 if sum(map(len, labels)) > 36 else 0, fontsize=7)
    for label, place in zip(axes.get_xticklabels(), named, strict=True):
        if np.isnan(each.beta[place]):
            label.set_color(GREY)
    allele, trait = shortened(locus["effect_allele"], 8), shortened(locus["trait"], 20)
    axes.set(xlim=(-0.6, len(places) - 0.4), ylabel=f"Effect of {allele} on\n{trait}")
    axes.set_title(_title(locus), fontsize=8)


def draw_effects(figure: "Figure", loci: Sequence[LocusEffects]) -> None:
    """A panel for each locus."""
    for panel, each in enumerate(loci, 1):
        _draw_locus(figure.add_subplot(*_grid(loci), panel), each)
    key = (
        "Points: one copy's effect in each environment. Line: the main effect. Bars and band: 95%."
    )
    if any(np.isnan(each.beta).any() for each in loci):
        key += " Grey names: not tested."
    figure.supxlabel(key if loci else "There is no locus to show.", fontsize=7, color=GREY)
