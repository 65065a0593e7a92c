"""Weighted null rows from `gwasbf.assoc` and `gwasbf.settest`, with new SNPs for every trait."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from scipy import stats

import gwasbf
from gwasbf.core.arrays import Floats
from gwasbf.stats.normality import GENOME_WIDE, MOST_EXCESS
from validating.testing.cohorts import Cohort
from validating.testing.tilting import draw_null

RARE, COMMON, ALL = (0.003, 0.02), (0.02, 0.5), (0.003, 0.5)
UNLINKED, LINKED = 4, 2  # SNPs in a set

Draw = Callable[[], Floats]


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(
        [part.assign(trait=number) for number, part in enumerate(parts)], ignore_index=True
    )
    return rows[rows.p.notna()]


def _as_tested(trait: Floats, options: dict[str, Any]) -> Floats:
    """Draws that are tilted toward another trait's tails seldom reach this one's."""
    if options.get("transform") != "rank-normal":
        return trait
    return stats.norm.ppf((stats.rankdata(trait) - 0.5) / len(trait))


def snp_rows(
    cohort: Cohort,
    draw: Draw,
    frequencies: tuple[float, float],
    traits: int,
    snps: int,
    **options: Any,
) -> pd.DataFrame:
    """Every row that has a test, whatever its note."""
    parts = []
    for _ in range(traits):
        tested = _as_tested(trait := draw(), options)
        calls, weights = draw_null(cohort, tested, frequencies, snps)
        parts.append(gwasbf.assoc(**cohort.options(calls, trait), **options).assign(weight=weights))
        parts[-1].attrs.clear()
    return _joined(parts)


def set_rows(
    cohort: Cohort,
    draw: Draw,
    frequencies: tuple[float, float],
    traits: int,
    sets: int,
    together: bool = False,
    **options: Any,
) -> pd.DataFrame:
    parts = []
    for _ in range(traits):
        tested = _as_tested(trait := draw(), options)
        calls, weights = draw_null(cohort, tested, frequencies, sets, UNLINKED, LINKED, together)
        rows = gwasbf.settest(**cohort.options(calls, trait) | options, window=UNLINKED + LINKED)
        parts.append(rows.assign(weight=weights))
        parts[-1].attrs.clear()
    return _joined(parts)


def promised_excess(level: float) -> float:
    """What a test that is not exact may have. Its logarithm grows at least as fast as z⁴."""
    depth = stats.norm.isf(level / 2) / stats.norm.isf(GENOME_WIDE / 2)
    return float(MOST_EXCESS ** (depth**4))
