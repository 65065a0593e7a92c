"""How the values of result tables read in the report."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gwasbf.commands.report.columns import column
from gwasbf.core.chromosomes import canonical
from gwasbf.figures.genome_axis import GenomeAxis
from gwasbf.figures.page import Cell, Page
from gwasbf.figures.style import shortened
from gwasbf.results.columns import COLUMN_TYPES
from gwasbf.stats.tails import p_text

Row = dict[str, Any]

MOST_ROWS = 500
CHROMOSOME_STEP = 10**10  # in a key for genome order: above any position
_MOST_DECIMALS = 6

_NUMBERS = {pa.int64(): ",.0f", pa.float64(): ".3g"}
_FORMATS = {name: _NUMBERS[kind] for name, kind in COLUMN_TYPES.items() if kind in _NUMBERS}
_FORMATS |= dict.fromkeys(("size", "tests", "cases", "loci", "surviving"), ",.0f")
_FORMATS |= dict.fromkeys(("credible_sets", "fitted_locus"), ",.0f")
_FORMATS |= dict.fromkeys(("posterior_prob", "cv_rmse", "cv_r"), ".3g")
_FORMATS |= dict.fromkeys(("prediction", "sd", "low", "high"), ".3g")
_PLAIN_P = ("p", "p_main", "p_gxe")  # which have no logarithm beside them
_FORMATS |= dict.fromkeys((*_PLAIN_P, "smallest_p"), ".2g")
_FORMATS |= dict.fromkeys(("lambda", "intercept", "intercept_se", "mean_chi2"), ".3f")
_FORMATS |= dict.fromkeys(("log10_bf", "set_log10_bf", "log_evidence"), ".2f")
_PROBABILITIES = ("ppa", "pip", "posterior_prob")
_SHARES = (*_PROBABILITIES, "eaf", "eaf_cases", "eaf_controls", "purity")
_PLACES = ("chrom", "pos", "start", "end")
_WRAPPED = ("note", "shared_with")


def share_text(share: float, may_be_one: bool = False) -> str:
    """Three digits, or near 1 as many as show two of what is left. A probability is never 1."""
    if not 0.999 < share <= 1 or (may_be_one and share == 1):
        return f"{share:.3g}"
    if 1 - share < 10**-_MOST_DECIMALS:
        return f">0.{'9' * _MOST_DECIMALS}"
    decimals = min(1 - math.floor(math.log10(1 - share)), _MOST_DECIMALS)
    return f"{share:.{decimals}f}".rstrip("0")


def interval_cell(value: float, low: float, high: float, form: str, remark: str = "") -> Cell:
    ends = f" ({low:{form}} to {high:{form}})" if math.isfinite(high - low) else ""
    return Cell(f"{value:{form}}{ends}{remark}", value)


def number_in(row: Row, name: str) -> float:
    """NaN if the row has none."""
    with contextlib.suppress(TypeError, ValueError):
        return float(row.get(name, math.nan))
    return math.nan


def chromosome_ranks(labels: Iterable[str]) -> dict[str, int]:
    """By label, in the order of the Manhattan plot. Spellings of one chromosome share a rank."""
    names = {label: canonical(label) for label in labels}
    distinct = list(dict.fromkeys(names.values()))
    axis = GenomeAxis.of(distinct, np.zeros(len(distinct)), np.ones(len(distinct)), False)
    rank = dict(zip(distinct, axis.rank.tolist(), strict=True))
    return {label: rank[name] - 1 for label, name in names.items()}


def _cell(name: str, row: Row, ranks: dict[str, int]) -> Cell:
    if isinstance(value := row.get(name), Cell):
        return value
    if name in _WRAPPED:
        return Cell(shortened((value or "").replace(";", "; "), 2000), wraps=True)
    if name in _PLACES and row.get("chrom") in ranks and value is not None:
        within = (row.get("pos") or 0) if name == "chrom" else value
        key = ranks[row["chrom"]] * CHROMOSOME_STEP + within
        return Cell(shortened(value, 60) if name == "chrom" else f"{value:,}", key)
    if name not in _FORMATS:
        return Cell(shortened(value or "", 60))
    if not math.isfinite(number := number_in(row, name)):
        return Cell("NA", math.nan)
    if name.startswith("neg_log10_p") or name == "smallest_p":
        return Cell(p_text(number), -number)
    if name in _PLAIN_P and number == 0:
        return Cell("<1e-300", 0)
    if name in _SHARES:
        return Cell(share_text(number, may_be_one=name not in _PROBABILITIES), number)
    return Cell(format(number, _FORMATS[name]), number)


def add_table(
    page: Page,
    rows: Sequence[Row],
    names: Sequence[str],
    zooms: Sequence[Row] = (),
    *,
    keys: int = 1,
    most: int = MOST_ROWS,
) -> None:
    """With those of the named columns that hold anything. The first `keys` of them name a row."""
    shown = [name for name in names if any(row.get(name) is not None for row in rows)]
    ranks = chromosome_ranks(row["chrom"] for row in rows[:most] if "chrom" in row)
    cells = ([_cell(name, row, ranks) for name in shown] for row in rows[:most])
    page.table(list(map(column, shown)), cells, zooms, len(set(shown) & set(names[:keys])))
    note_cut_rows(page, len(rows), most)


def note_cut_rows(page: Page, n_rows: int, most: int = MOST_ROWS) -> None:
    if n_rows > most:
        page.paragraph(f"The first {most:,} of {n_rows:,} rows.", aside=True)
