"""One pass over the scans, in memory that does not grow with them: a `Scan` for each panel."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.plot.tables import SET_TESTS, TESTS
from gwasbf.commands.plot.variants import Row
from gwasbf.core.arrays import Bools, Floats
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.figures.manhattan import Line
from gwasbf.figures.style import with_powers
from gwasbf.io.tables.names import possible_names, with_commas
from gwasbf.options.commands.plot import AUTO, NONE, PlotOptions
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.masks import sets_as_points
from gwasbf.results.reader import Piece, ResultTable
from gwasbf.results.record import RunRecord
from gwasbf.results.scans import WEAK_P, Threshold, filtered_traits, fitting_record
from gwasbf.results.tables import codes_of, numbers, rows_by
from gwasbf.scan.figure import threshold_line
from gwasbf.scan.points import BatchPoints, ScanPoints, TraitPoints, points_of

Choice = Callable[[pa.Table], Bools]  # the rows of a batch that may be named
Zoom = Callable[[pa.Table], pa.Table]  # the rows of a batch as they are drawn

_PEAK_BASES, _MOST_PEAKS = 10**5, 300  # a batch offers the best row of each stretch, up to so many
_OPTIONAL = ("effect_allele", "other_allele", "eaf")


@dataclass(frozen=True)
class Scan:
    """One trait of one table."""

    title: str
    trait: str
    table: ResultTable
    record: RunRecord
    whole: TraitPoints
    shown: TraitPoints
    labels: list[str]  # of the chromosomes, as `shown` numbers them
    rows: list[Row]  # those that may be named, the strongest first
    is_filtered: bool  # by p, and not by --max-p, so the number of tests is unknown

    @property
    def tests(self) -> int:
        return self.record.hidden_tests().get(self.trait, self.whole.tested)

    @property
    def floor(self) -> Line | None:
        if (max_p := self.record.max_p) is None:
            return None
        return Line(-math.log10(max_p), with_powers(f"not kept (p > {max_p:g})"))

    @property
    def filter_text(self) -> str:
        return (
            f"{self.table.origin} has no p above {WEAK_P} for {self.trait}, as if it were cut by p"
        )

    def lines(self, thresholds: Sequence[float | str]) -> list[Line]:
        lines = []
        for p in thresholds or [AUTO]:
            if isinstance(p, float):
                lines.append(Line(-math.log10(p), f"p = {p:g}"))
            elif p != NONE and self.is_filtered:
                log.warning(f"{self.filter_text}, so no threshold is known; give --threshold.")
            elif p != NONE:
                lines.append(threshold_line(Threshold.of(self.record, self.trait, self.tests)))
        return [replace(line, label=with_powers(line.label)) for line in lines]


def columns_of(table: ResultTable) -> list[str]:
    if table.has("set"):
        return [*SET_TESTS, *filter(table.has, ["mask"])]
    return [*TESTS, *(name for name in _OPTIONAL if table.has(name) and name not in table.lacks)]


def peak_rows(batch: pa.Table) -> Bools:
    """The strongest few of each trait, one for each stretch of a chromosome."""
    strength, position = numbers(batch, "neg_log10_p"), numbers(batch, "pos")
    stretch = np.where(position > 0, position // _PEAK_BASES, -1 - np.arange(len(batch)))
    places = np.column_stack([codes_of(batch["chrom"])[1], stretch])
    chosen = np.zeros(len(batch), np.bool_)
    for _, rows in rows_by(batch):
        bar = np.sort(np.nan_to_num(strength[rows]))[-10 * _MOST_PEAKS :][0]
        rows = rows[strength[rows] >= bar]
        rows = rows[np.argsort(-strength[rows], kind="stable")]
        firsts = np.unique(places[rows], axis=0, return_index=True)[1]
        chosen[rows[np.sort(firsts)[:_MOST_PEAKS]]] = True
    return chosen


def _points(batch: pa.Table, origin: str) -> BatchPoints:
    unknown: Floats = np.full(len(batch), np.nan)  # no figure shows these two
    try:
        return points_of(batch.append_column("log10_bf", [unknown]).append_column("n", [unknown]))
    except GwasbfError as error:
        raise GwasbfError(f"{origin}: {error}") from None


def _refuse_crowd(count: int, most: int, options: PlotOptions) -> None:
    if count > most:
        raise UsageError(
            f"`plot {options.figure}` draws at most {most} scans, and the tables hold more; "
            "choose traits with --trait"
        )


@dataclass(frozen=True)
class Gatherer:
    options: PlotOptions
    machine: Machine
    most: int  # scans
    choice: Choice | None = None
    zoom: Zoom | None = None

    def _digest(self, piece: Piece, origin: str, wanted: Sequence[str]) -> tuple[Any, ...]:
        batch = piece()
        traits = pc.unique(batch["trait"]).to_pylist()
        batch = batch.filter(pc.is_in(batch["trait"], pa.array(wanted))) if wanted else batch
        batch = sets_as_points(batch) if "set" in batch.column_names else batch
        whole, shown = _points(batch, origin), None
        if self.zoom:
            shown = _points(batch := self.zoom(batch), origin)
        if self.choice is None:
            return traits, whole, shown, batch.slice(0, 0)
        tested = numbers(batch, "neg_log10_p") >= 0
        return traits, whole, shown, batch.filter(self.choice(batch) & tested)

    def _of_table(self, table: ResultTable, present: dict[str, None]) -> list[Scan]:
        wanted = possible_names(self.options.trait, table.record.of_scan.traits, "--trait")
        present |= dict.fromkeys(hidden := table.record.hidden_tests())
        hidden_traits = [name for name in hidden if not wanted or name in wanted]
        whole, rows = ScanPoints(hidden_traits), defaultdict(list)
        shown = ScanPoints(hidden_traits) if self.zoom else whole
        pieces, threads = table.pieces(columns_of(table)), self.machine.threads
        for traits, of_whole, of_shown, chosen in ordered_map(
            lambda piece: self._digest(piece, table.origin, wanted), pieces, threads
        ):
            present |= dict.fromkeys(traits)
            _refuse_crowd(len(whole.traits.keys() | of_whole[1]), self.most, self.options)
            whole.add(of_whole)
            if of_shown:
                shown.add(of_shown)
            for row in chosen.to_pylist():
                rows[row["trait"]].append(row)
        for trait in whole.traits:
            shown.traits.setdefault(trait, TraitPoints())
        whole.finish()
        shown.finish()
        traits = whole.traits
        record = fitting_record(table, {t: of.strongest.max(initial=0) for t, of in traits.items()})
        tests, weak = ({t: getattr(traits[t], n) for t in traits} for n in ("tested", "weak"))
        cut = filtered_traits(table, tests, weak)
        ranked = {t: sorted(rows[t], key=lambda row: -row["neg_log10_p"]) for t in traits}
        return [
            Scan(t, t, table, record, traits[t], shown.traits[t], shown.labels, ranked[t], t in cut)
            for t in traits
        ]

    def gather(self, tables: Sequence[ResultTable]) -> list[Scan]:
        """In the order of --trait, and then of the tables."""
        present: dict[str, None] = {}
        scans = [scan for table in tables for scan in self._of_table(table, present)]
        wanted = with_commas(self.options.trait, present, "--trait")
        if absent := [trait for trait in wanted if trait not in present]:
            raise GwasbfError(
                f"--trait: no scan has the trait {some(absent)}; they have {some(present, 12)}"
            )
        if wanted:
            scans = [s for trait in dict.fromkeys(wanted) for s in scans if s.trait == trait]
        if not any(scan.tests for scan in scans):
            raise GwasbfError(f"{tables[0].origin} has no tested row, so there is nothing to draw")
        _refuse_crowd(len(scans), self.most, self.options)
        titles = self.options.names or _titles(scans, tables)
        if len(titles) != len(scans):
            raise UsageError(
                f"--names has {counted(len(titles), 'name')}; give one for each of "
                f"{some(_titles(scans, tables), 12)}"
            )
        return [replace(scan, title=title) for scan, title in zip(scans, titles, strict=True)]


def _titles(scans: Sequence[Scan], tables: Sequence[ResultTable]) -> list[str]:
    """A trait that several tables have is told apart by their names, or else their numbers."""
    names = [os.path.basename(table.origin) for table in tables]
    if len(set(names)) < len(names):
        names = [f"table {number}" for number in range(1, len(names) + 1)]
    seen = Counter(scan.trait for scan in scans)
    return [
        f"{scan.trait} ({names[tables.index(scan.table)]})" if seen[scan.trait] > 1 else scan.trait
        for scan in scans
    ]
