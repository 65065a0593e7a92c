"""A scan in the report: read once for its plots, with ways back to the rows that tables need."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.report.tables import KINDS, name_of
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.io.spool import Spool
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.lines import Excerpt, Lines, parse_excerpts
from gwasbf.results.masks import sets_as_points
from gwasbf.results.parsing import CHUNK_BYTES
from gwasbf.results.reader import Marked, Piece, ResultTable
from gwasbf.results.record import RunRecord
from gwasbf.results.scans import fitting_record, warn_of_shard
from gwasbf.results.tables import codes_of, numbers
from gwasbf.scan.points import BatchPoints, ScanPoints, points_of

Ends = dict[str, tuple[float, float]]  # by chromosome: the first and last position of some rows
Span = tuple[int, float, float]  # a scan's number for a chromosome, then first and last position

STRONG = 3  # the −log10 p of rows that are put by during the first pass
MOST_STRONG = 2**19  # of those. Beyond it, their bar rises.
_LIKELY_PEAK, _RUN_ROWS = 7, 4096
_DRAWN = ("trait", "chrom", "pos", "snp", "eaf", "n", "neg_log10_p", "log10_bf")
_OPTIONAL = {
    "assoc": ("note", "other_allele", "direction", "i2", "neg_log10_p_het"),
    "settest": ("note", "mask"),
}


@dataclass
class Scan:
    """A table of SNPs or of sets. For the page, its rows wait in their file or in the spool."""

    kind: str
    name: str
    record: RunRecord
    points: ScanPoints
    spool: Spool | None
    threads: int
    log_odds: bool = False  # another tool's table says so of itself
    n_rows: int = 0
    strong_bar: float = STRONG
    _strong: list[pa.Table] = field(default_factory=list)
    _pieces: list[Piece] = field(default_factory=list)
    # By chromosome: each piece's first and last position there, and its index.
    _spans: dict[int, list[tuple[float, float, int]]] = field(default_factory=dict)

    @property
    def traits(self) -> set[str]:
        return set(self.points.traits)

    def keep(self, rows: pa.Table | Piece, spans: Ends) -> None:
        assert self.spool is not None
        if isinstance(rows, pa.Table):
            rows = functools.partial(self.spool.get, self.spool.put(rows))
        for label, ends in spans.items():
            self._spans.setdefault(self.points.number(label), []).append((*ends, len(self._pieces)))
        self._pieces.append(rows)

    def keep_strong(self, rows: pa.Table) -> None:
        if self.strong_bar > STRONG:
            rows = rows.filter(numbers(rows, "neg_log10_p") >= self.strong_bar)
        self._strong.append(rows)
        while sum(map(len, self._strong)) > MOST_STRONG:
            self.strong_bar += max(self.strong_bar // 4, 1)
            whole = pa.concat_tables(self._strong)
            self._strong = [whole.filter(numbers(whole, "neg_log10_p") >= self.strong_bar)]

    @property
    def strong_rows(self) -> list[pa.Table]:
        """All whose −log10 p reaches `strong_bar`."""
        return self._strong

    def chromosomes(self, rows: pa.Table) -> Ints:
        labels, codes = codes_of(rows["chrom"])
        return np.array([self.points.number(label) for label in labels], np.int64)[codes]

    def reread(self, cut: Callable[[pa.Table], pa.Table] = lambda rows: rows) -> list[pa.Table]:
        """A second pass, over every row."""
        return list(ordered_map(lambda piece: cut(piece()), self._pieces, self.threads))

    def hold(self) -> list[pa.Table]:
        """Every row. Later questions are answered from memory."""
        held = self.reread()
        self._pieces = [functools.partial(held.__getitem__, index) for index in range(len(held))]
        return held

    def _tickets(self, spans: Sequence[Span]) -> dict[int, set[int]]:
        """The pieces that reach into any span, each with the indices of those."""
        wanted: dict[int, set[int]] = defaultdict(set)
        for span_index, (chromosome, start, end) in enumerate(spans):
            for first, last, ticket in self._spans.get(chromosome, ()):
                if first <= end and last >= start:
                    wanted[ticket].add(span_index)
        return wanted

    def rows_in(self, trait: str, spans: Sequence[Span]) -> list[pa.Table | None]:
        """The trait's tested rows within each span."""
        wanted = self._tickets(spans)

        def cut(ticket: int) -> Iterator[tuple[int, pa.Table]]:
            batch = self._pieces[ticket]()
            batch = batch.filter(pc.equal(batch["trait"], trait))
            numbered, position = self.chromosomes(batch), numbers(batch, "pos")
            tested = numbers(batch, "neg_log10_p") >= 0
            for span_index in wanted[ticket]:
                chromosome, start, end = spans[span_index]
                inside = (numbered == chromosome) & (position >= start) & (position <= end)
                yield span_index, batch.filter(inside & tested)

        found: list[list[pa.Table]] = [[] for _ in spans]
        for cuts in ordered_map(lambda ticket: list(cut(ticket)), sorted(wanted), self.threads):
            for span_index, rows in cuts:
                found[span_index].append(rows)
        return [pa.concat_tables(parts) if parts else None for parts in found]

    def significant_at(self, places: Sequence[tuple[str, int]], bar: float) -> list[pa.Table]:
        """The rows of any trait that reach this −log10 p at these positions, and some others."""
        spans = [(self.points.number(chrom), pos, pos + 1) for chrom, pos in places]
        positions = [pos for _, pos in places]

        def cut(rows: pa.Table) -> pa.Table:
            there = np.isin(numbers(rows, "pos"), positions)
            return rows.filter(there & (numbers(rows, "neg_log10_p") >= bar))

        if bar >= self.strong_bar:
            return list(map(cut, self._strong))
        tickets = sorted(self._tickets(spans))
        return list(ordered_map(lambda ticket: cut(self._pieces[ticket]()), tickets, self.threads))


def _for_display(batch: pa.Table) -> pa.Table:
    """Smaller, for the spool: the page shows these columns to three digits."""
    short = ("eaf", "beta", "se")
    kept = batch.drop_columns("n")
    return kept.cast(
        pa.schema(f.with_type(pa.float32()) if f.name in short else f for f in kept.schema)
    )


@dataclass
class _Digest:
    points: BatchPoints
    n_rows: int = 0
    strong: pa.Table | Excerpt | None = None
    kept: list[tuple[pa.Table | Piece, Ends]] = field(default_factory=list)


class _Digester:
    """The work on one piece, which threads share."""

    def __init__(self, origin: str, kind: str, traits: Sequence[str], for_page: bool) -> None:
        self.origin, self.kind, self.traits, self.for_page = origin, kind, traits, for_page

    def _chosen(self, rows: pa.Table) -> pa.Table:
        if not self.traits:
            return rows
        return rows.filter(pc.is_in(rows["trait"], pa.array(self.traits)))

    def shown(self, piece: Piece) -> pa.Table:
        return _for_display(self._chosen(piece()))

    def __call__(self, marked: Marked) -> _Digest:
        batch = sets_as_points(marked.piece()) if self.kind == "settest" else marked.piece()
        try:
            found = _Digest(points_of(batch, self.traits))
        except GwasbfError as error:
            raise GwasbfError(f"{self.origin}: {error}") from None
        if self.for_page and found.points[1]:
            self._keep_rows(found, batch, marked)
        return found

    def _keep_rows(self, into: _Digest, batch: pa.Table, marked: Marked) -> None:
        (labels, traits), position = into.points, numbers(batch, "pos")
        ends = np.stack([points.spans for points in traits.values()])
        firsts, lasts = ends[:, 0].min(0).tolist(), ends[:, 1].max(0).tolist()
        spans = dict(zip(labels, zip(firsts, lasts, strict=True), strict=True))
        strength, into.n_rows = numbers(batch, "neg_log10_p"), len(self._chosen(batch))
        strong = np.flatnonzero(strength >= STRONG)
        # Rows out of order lie in every zoom's span, and would be parsed again for each trait.
        in_order = np.count_nonzero(np.diff(position) < 0) < len(batch) / 100
        lines = marked.lines() if marked.lines and in_order else None
        if marked.bookmark and lines and lines.are_rows(len(batch)):
            into.strong = lines.excerpt(strong) if len(strong) else None
            into.kept = [(functools.partial(self.shown, marked.bookmark), spans)]
            if len(labels) == 1 and np.fmax.reduce(strength) >= _LIKELY_PEAK:
                into.kept = list(self._runs(lines, labels[0], position))
        else:
            rows = self.shown(marked.bookmark or (lambda: batch))
            into.strong = rows.filter(numbers(rows, "neg_log10_p") >= STRONG)
            into.kept = [(rows, spans)]

    def _runs(self, lines: Lines, label: str, position: Floats) -> Iterator[tuple[Piece, Ends]]:
        """Short ones, so that a zoom reads little more than it shows."""
        bounds = np.append(np.arange(0, len(position), _RUN_ROWS), len(position))
        runs = np.split(position, bounds[1:-1])
        for bookmark, run in zip(lines.bookmarks(bounds), runs, strict=True):
            yield functools.partial(self.shown, bookmark), {label: (run.min(), run.max())}


def read_scan(
    table: ResultTable, kind: str, traits: Sequence[str], spool: Spool | None, machine: Machine
) -> Scan:
    """Without a spool, it serves only a figure."""
    hidden = (name for name in table.record.hidden_tests() if not traits or name in traits)
    scan = Scan(kind, name_of(table), table.record, ScanPoints(hidden), spool, machine.threads)
    names = (*KINDS[kind], *filter(table.has, _OPTIONAL[kind]))
    pieces = (
        table.bookmarked(_DRAWN, names) if kind == "assoc" else map(Marked, table.pieces(names))
    )
    digester = _Digester(table.origin, kind, traits, spool is not None)
    waiting: list[Excerpt] = []

    def parse_waiting() -> None:
        if waiting:
            scan.keep_strong(digester.shown(lambda: parse_excerpts(waiting)))
        waiting.clear()

    for found in ordered_map(digester, pieces, machine.threads):
        scan.points.add(found.points)
        scan.n_rows += found.n_rows
        for rows, spans in found.kept:
            scan.keep(rows, spans)
        if isinstance(found.strong, Excerpt):
            waiting.append(found.strong)
        elif found.strong is not None:
            scan.keep_strong(found.strong)
        if sum(len(each.text) for each in waiting) > CHUNK_BYTES:
            parse_waiting()
        machine.require(
            scan.points.bytes_needed, f"Drawing the traits of {table.origin}", "choose with --trait"
        )
    parse_waiting()
    scan.points.finish()
    best = {trait: points.strongest.max(initial=0) for trait, points in scan.points.traits.items()}
    warn_of_shard(table)
    scan.record, scan.log_odds = fitting_record(table, best), table.case_control
    return scan
