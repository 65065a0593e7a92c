"""The rows that a reader can look up in the page: all of them, or else the strongest SNPs'.

A SNP that is kept has its row in every trait, however weak.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.report.cells import CHROMOSOME_STEP, chromosome_ranks
from gwasbf.commands.report.columns import column
from gwasbf.commands.report.row_notes import corrects_tails, meanings_of
from gwasbf.commands.report.sections import TraitSection
from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.chromosomes import canonical
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.figures.packed_columns import pack, rounded
from gwasbf.figures.page import Page
from gwasbf.parallel.machine import Machine
from gwasbf.results.tables import codes_of, numbers
from gwasbf.stats.tails import p_text

PAGE_BYTES = 10**7
LEAST_BYTES = 10**6  # that the rows get, even if the rest of the page leaves less
MOST_HELD, _HELD_ROW_BYTES = 2 * 10**6, 400  # rows; more than could fit in the page
_LEAST_ROW_BYTES = 5  # packed, for a row and again for its SNP
_SPARE_BYTES = 5000  # for the text around the rows
_ALL = -1.0  # a bar that untested rows pass too
_WEAK_BARS = (_ALL, *(-math.log10(p) for p in (0.2, 0.1, 0.05, 0.01)))
_NAMES = ("snp", "effect_allele", "other_allele")
_NUMBERS = ("eaf", "beta", "se", "neg_log10_p", "log10_bf")
_SHOWN = (
    *("trait", "snp", "neg_log10_p", "significant", "beta", "se", "effect_allele", "other_allele"),
    *("eaf", "log10_bf", "chrom", "pos", "note"),
)


@dataclass(frozen=True)
class _Rows:
    """In genome order, and then by trait."""

    cells: pa.Table  # its `trait` is a section's index, and its `chrom` a rank
    starts: Ints  # of each variant's rows

    @classmethod
    def of(cls, cells: pa.Table) -> "_Rows":
        keys = [cells[name].to_numpy() for name in ("chrom", "pos")]
        keys += [codes_of(cells[name])[1] for name in _NAMES]
        order = np.lexsort([cells["trait"].to_numpy(), *keys[::-1]])
        is_new = np.logical_or.reduce([np.diff(key[order], prepend=-(2**62)) != 0 for key in keys])
        return cls(cells.take(order), np.flatnonzero(is_new))

    @property
    def counts(self) -> Ints:
        return np.diff(self.starts, append=len(self.cells))

    def reach(self, bar: float) -> Bools:
        """Which variants do, in any trait."""
        strength = np.nan_to_num(numbers(self.cells, "neg_log10_p"), nan=_ALL)
        return np.maximum.reduceat(strength, self.starts) >= bar

    def only(self, kept: Bools) -> "_Rows":
        counts = self.counts
        starts = np.cumsum(counts[kept]) - counts[kept]
        return _Rows(self.cells.filter(np.repeat(kept, counts)), starts)


def _bars(first: float) -> Iterator[float]:
    """Of −log10 p, each stricter than the last."""
    yield from (bar for bar in _WEAK_BARS if bar >= first)
    bar = max(first, 3)
    while True:
        yield bar
        bar += max(bar // 4, 1)


def _unified(part: pa.Table, indices: dict[str, int], ranks: dict[str, int]) -> pa.Table:
    """A set has no alleles or effect, and a table may lack a column."""

    def recoded(name: str, new: dict[str, int], key: Any = str) -> Ints:
        labels, codes = codes_of(part[name])
        return np.array([new[key(label)] for label in labels], np.int32)[codes]

    cells = {"trait": recoded("trait", indices), "chrom": recoded("chrom", ranks, canonical)}
    cells["pos"] = part["pos"]
    for name in (*_NAMES, "note", *_NUMBERS):
        kind = pa.float64() if name in _NUMBERS else pa.string()
        found = part[name].cast(kind) if name in part.column_names else pa.nulls(len(part), kind)
        cells[name] = found if name in _NUMBERS else found.fill_null("")
    return pa.table(cells)


def _rounded_frequencies(eaf: Floats) -> dict[str, Ints]:
    """One that would round to 1 is stored as its distance from 1, with a minus."""
    return rounded("eaf", np.where((eaf > 0.999) & (eaf < 1), eaf - 1, eaf), 3)


class Lookup:
    def __init__(self, sections: Sequence[TraitSection], machine: Machine) -> None:
        """Small scans are read into memory here, which spares each trait's zooms a pass."""
        self._sections = [each for each in sections if each.scan]
        self._scans = list({id(each.scan): each.scan for each in sections if each.scan}.values())
        self._total = sum(scan.n_rows for scan in self._scans)
        self._held: list[list[pa.Table]] | None = None
        if self._total <= min(MOST_HELD, machine.memory / _HELD_ROW_BYTES):
            self._held = [scan.hold() for scan in self._scans]
        labels = [label for scan in self._scans for label in scan.points.labels]
        ranks = chromosome_ranks(labels)
        self._ranks = {canonical(label): rank for label, rank in ranks.items()}
        self._labels = dict(sorted({ranks[label]: label for label in labels[::-1]}.items()))

    def _places(self, rows: pa.Table) -> Ints:
        labels, codes = codes_of(rows["chrom"])
        ranks = np.array([self._ranks[canonical(label)] for label in labels], np.int64)
        return ranks[codes] * CHROMOSOME_STEP + rows["pos"].to_numpy()

    def _of_large_scans(self) -> tuple[list[list[pa.Table]], float]:
        """The rows of the strong SNPs, by scan, and the bar that those reach."""
        first = max(scan.strong_bar for scan in self._scans)
        strong = [part for scan in self._scans for part in scan.strong_rows]
        if len(self._sections) == 1 or not strong:
            return [scan.strong_rows for scan in self._scans], first
        strength = np.concatenate([numbers(part, "neg_log10_p") for part in strong])
        places = np.concatenate(list(map(self._places, strong)))
        names = pa.chunked_array(chunk for part in strong for chunk in part["snp"].chunks)
        most = MOST_HELD / len(self._sections)
        bar = next(bar for bar in _bars(first) if np.count_nonzero(strength >= bar) <= most)
        places, wanted = np.unique(places[strength >= bar]), names.filter(strength >= bar).unique()

        def cut(rows: pa.Table) -> pa.Table:
            rows = rows.filter(np.isin(self._places(rows), places))
            return rows.filter(pc.is_in(rows["snp"], wanted))

        return [scan.reread(cut) for scan in self._scans], bar

    def _candidates(self) -> tuple[_Rows | None, float]:
        by_scan, bar = self._of_large_scans() if self._held is None else (self._held, _ALL)
        tables = []
        for scan, parts in zip(self._scans, by_scan, strict=True):
            indices = {s.trait: i for i, s in enumerate(self._sections) if s.scan is scan}
            if any(map(len, parts)):
                tables.append(_unified(pa.concat_tables(parts), indices, self._ranks))
        return (_Rows.of(pa.concat_tables(tables)) if tables else None), bar

    def _genes(self, genes: pa.Table | None) -> tuple[dict[str, list[str]], dict[str, Ints]]:
        if genes is None:
            return {"genes": []}, {}
        labels, codes = codes_of(genes["chrom"])
        ranks = np.array([self._ranks.get(canonical(label), -1) for label in labels], np.int64)
        if (ranks < 0).all():
            log.warning(
                f"--genes has chromosomes {some(labels)}, and the scans have "
                f"{some(self._labels.values())}, so no gene can be placed among the SNPs."
            )
        start, end = genes["start"].to_numpy(), genes["end"].to_numpy()
        places = {"gene_chrom": ranks[codes], "gene_start": start, "gene_length": end - start}
        return {"genes": genes["name"].to_pylist()}, places

    def _loci(self) -> list[dict[str, Any]]:
        """Those that name genes, which a reader can then look up without --genes."""
        return [
            {"trait": section.title, "chrom": self._ranks.get(canonical(row["chrom"]), -1)}
            | {name: row.get(name) for name in ("locus", "snp", "pos", "nearest_gene", "genes")}
            for section in self._sections
            for row in section.clumped
            if row.get("nearest_gene") or row.get("genes")
        ]

    def _packed(self, rows: _Rows | None, genes: tuple[dict[str, Any], dict[str, Ints]]) -> str:
        texts: dict[str, Any] = genes[0] | {"loci": self._loci(), "snp": []}
        columns: dict[str, Any] = dict(genes[1])
        if rows is None:
            return pack(texts, columns)
        cells, variants = rows.cells, rows.cells.take(rows.starts)
        texts["snp"], columns["count"] = variants["snp"].to_pylist(), rows.counts
        columns |= {"chrom": variants["chrom"].to_numpy(), "trait": cells["trait"].to_numpy()}
        columns["pos_step"] = np.diff(variants["pos"].to_numpy(), prepend=0)
        for name, table in (*((name, variants) for name in _NAMES[1:]), ("note", cells)):
            texts[f"{name}s"], columns[name] = codes_of(table[name])
        corrected = {corrects_tails(section.scan_record) for section in self._sections}
        agreed = corrected.pop() if len(corrected) == 1 else None
        texts["meanings"] = list(meanings_of(texts["notes"], agreed).items())
        columns |= _rounded_frequencies(numbers(cells, "eaf"))
        for name in ("beta", "se"):
            columns |= rounded(name, numbers(cells, name), 3)
        columns |= rounded("p", -numbers(cells, "neg_log10_p"), 2, in_logs=True)
        bars = np.array([section.threshold.neg_log10_p for section in self._sections])
        columns["significant"] = numbers(cells, "neg_log10_p") >= bars[columns["trait"]]
        hundredths = np.round(100 * numbers(cells, "log10_bf").clip(-1e12, 1e12))
        columns["has_bf"], columns["bf"] = np.isfinite(hundredths), np.nan_to_num(hundredths)
        return pack(texts, columns)

    def _fitting(self, genes: pa.Table | None, room: int) -> tuple[str, float, int]:
        """The packed rows, the bar that their SNPs reach, and their number."""
        (rows, first), of_genes = self._candidates(), self._genes(genes)
        room = max(room, LEAST_BYTES + (len(self._packed(None, of_genes)) if genes else 0))
        for bar in _bars(first):
            if rows is None or not (kept := rows.reach(bar)).any():
                break
            rows = rows if kept.all() else rows.only(kept)
            may_fit = _LEAST_ROW_BYTES * (len(rows.cells) + len(rows.starts)) <= room
            if may_fit and len(packed := self._packed(rows, of_genes)) <= room:
                return packed, bar, len(rows.cells)
        return self._packed(None, of_genes), bar, 0

    def _kept_text(self, bar: float, count: int) -> str:
        text = f"The page holds all {count:,} rows of the scans."
        if count < self._total:
            several = " in any trait, with their rows in every trait"
            text = (
                f"The {self._total:,} rows of the scans do not fit in a page of "
                f"{PAGE_BYTES / 1e6:g} MB. It holds {count:,}: the SNPs with p ≤ {p_text(bar)}"
                f"{several if len(self._sections) > 1 else ''}."
            )
        for scan in (each for each in self._scans if each.record.max_p is not None):
            text += f" {scan.name} has only its rows with p ≤ {scan.record.max_p:g} (--max-p)."
        return text

    def add_to(self, page: Page, genes: pa.Table | None, taken: int) -> None:
        """`taken` is the size of the rest of the page."""
        if not self._scans:
            return
        traits = [{"title": each.title, "logOdds": each.log_odds} for each in self._sections]
        about: dict[str, Any] = {"traits": traits, "chromosomes": list(self._labels.values())}
        room = PAGE_BYTES - taken - _SPARE_BYTES - len(ascii(about))
        packed, bar, count = self._fitting(genes, room)
        about["whole"] = count == self._total and all(s.record.max_p is None for s in self._scans)
        page.section("Look up a SNP or a gene")
        page.lookup(self._kept_text(bar, count), list(map(column, _SHOWN)), about, packed)
