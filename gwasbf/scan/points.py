"""What a figure needs of a scan, gathered batch by batch in memory that does not grow with it.

Of the points that would be drawn on the same spot, one is kept. The spots are cells whose sides
are powers of two, so a later, coarser grid is made of whole cells of an earlier one.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.chromosomes import canonical
from gwasbf.core.errors import GwasbfError
from gwasbf.figures.genome_axis import UNPLACED
from gwasbf.results.scans import WEAK_P
from gwasbf.results.tables import codes_of, numbers, rows_by
from gwasbf.stats.inflation import BINS, histogram_bins, is_common

CHROM, POS, STRENGTH, BF = range(4)  # the rows of an array of points
COLUMNS, LEVELS = 800, 200  # the least number of cells across a plot, and up it
PEAK_COLUMNS = 2**15  # the finer cells, of which each keeps its strongest point
STRONGEST = 2000  # rows that the QQ plot shows one by one
WAITING = 2**19  # points gathered between two thinnings
# SNPs at position 0, PLINK's mark for an unknown one, stand so far apart in their order. They all
# lie within one base, so this shows only where no SNP has a position.
ORDER_STEP = 2.0**-32


@dataclass(frozen=True)
class TraitPart:
    """One trait's tested rows in a batch. Chromosomes are numbered within the batch."""

    points: Floats
    bins: Ints  # of the histogram, with BINS added for a common SNP
    best: list[tuple[int, float, float, str]]  # each chromosome's strongest point, with its name
    spans: Floats  # first and last position × chromosomes
    largest_n: float


BatchPoints = tuple[list[str], dict[str, TraitPart]]


def _power_of_two(size: float) -> float:
    return float(2 ** np.floor(np.log2(max(size, ORDER_STEP))))


def _in_order(position: Floats) -> Bools:
    """Which positions stand for a SNP's place in the order."""
    return (position > 0) & (position < 1)


def strongest_by(groups: Ints, strength: Floats, size: int) -> Ints:
    """The first strongest row of each group that has any."""
    peak, best_row = np.full(size, -np.inf), np.full(size, -1)
    np.maximum.at(peak, groups, strength)
    rows = np.flatnonzero(strength == peak[groups])[::-1]
    best_row[groups[rows]] = rows
    return best_row[best_row >= 0]


def points_of(batch: pa.Table, wanted: Collection[str] = ()) -> BatchPoints:
    """The work on a batch that needs no other, so that threads can share it."""
    labels, chromosome = codes_of(batch["chrom"])
    names = ("pos", "neg_log10_p", "log10_bf")
    points = np.stack([chromosome, *(numbers(batch, name) for name in names)])
    if ((points[STRENGTH] < 0) | (points[STRENGTH] > 1e15)).any():
        raise GwasbfError(
            "a neg_log10_p is negative or infinite; give the table as gwasbf wrote it"
        )
    common = np.ones(len(batch), np.bool_)
    if "eaf" in batch.column_names:
        common = is_common(numbers(batch, "eaf"))
    tested, sizes, parts = ~np.isnan(points[STRENGTH]), numbers(batch, "n"), {}
    for trait, rows in rows_by(batch):
        if wanted and trait not in wanted:
            continue
        rows = rows[tested[rows]]
        of_trait = points.take(rows, axis=1)
        unknown = np.flatnonzero(of_trait[POS] == 0)
        of_trait[POS, unknown] = np.arange(1, len(unknown) + 1) * ORDER_STEP
        placed = np.flatnonzero(of_trait[POS] >= 0)
        groups = chromosome[rows[placed]]
        spans = np.repeat([[np.inf], [-np.inf]], len(labels), axis=1)
        position = of_trait[POS, placed]
        if len(labels) == 1:  # as in most batches of a large scan
            spans[:, 0] = position.min(initial=np.inf), position.max(initial=-np.inf)
        else:
            np.minimum.at(spans[0], groups, position)
            np.maximum.at(spans[1], groups, position)
        top = placed[strongest_by(groups, of_trait[STRENGTH, placed], len(labels))]
        named = zip(
            of_trait[:, top].T.tolist(), batch["snp"].take(rows[top]).to_pylist(), strict=True
        )
        best = [(int(point[CHROM]), point[POS], point[STRENGTH], name) for point, name in named]
        bins = histogram_bins(of_trait[STRENGTH]) + BINS * common[rows]
        parts[trait] = TraitPart(
            of_trait, bins, best, spans, np.fmax.reduce(sizes[rows], initial=0)
        )
    return labels, parts


class TraitPoints:
    def __init__(self) -> None:
        self.histograms = np.zeros((2, BINS), np.int64)  # of rare SNPs, and of common ones
        self.spans = np.empty((2, 0))
        self.best: dict[int, tuple[int, float, float, str]] = {}
        self.strongest = np.empty(0)
        self.points, self._waiting = np.empty((4, 0)), list[Floats]()
        self.largest_n = self.unplaced = self._ordered = 0

    @property
    def tested(self) -> int:
        return int(self.histograms.sum())

    @property
    def weak(self) -> int:
        """The tests with p above `WEAK_P`."""
        return int(self.histograms[:, : histogram_bins(-np.log10([WEAK_P]))[0]].sum())

    @property
    def length(self) -> float:
        return float(np.maximum(self.spans[1] - self.spans[0], 0).sum())

    @property
    def unmapped(self) -> bool:
        """No SNP has a position, so each stands at its place in the order."""
        return bool(self._ordered and self.spans[1].max() < 1)

    def widen(self, n_chromosomes: int) -> None:
        more = np.repeat([[np.inf], [-np.inf]], n_chromosomes - self.spans.shape[1], axis=1)
        self.spans = np.hstack([self.spans, more])

    def add(self, part: TraitPart, numbering: Ints) -> None:
        self.histograms += np.bincount(part.bins, minlength=2 * BINS).reshape(2, BINS)
        self.largest_n = max(self.largest_n, int(part.largest_n))
        points, earlier = part.points, self._ordered * ORDER_STEP
        spans = part.spans + earlier * _in_order(part.spans)
        np.minimum.at(self.spans[0], numbering, spans[0])
        np.maximum.at(self.spans[1], numbering, spans[1])
        for code, position, strength, name in part.best:
            number, position = int(numbering[code]), position + earlier * (position < 1)
            if number not in self.best or strength > self.best[number][2]:
                self.best[number] = (number, position, strength, name)
        ordered = np.flatnonzero(_in_order(points[POS]))
        points[POS, ordered] += earlier
        self._ordered += len(ordered)
        points[CHROM] = numbering[points[CHROM].astype(np.int64)]
        lost = np.flatnonzero(points[POS] < 0)
        points[CHROM, lost] = UNPLACED
        points[POS, lost] = (self.unplaced + np.arange(len(lost))) % 61 / 60
        self.unplaced += len(lost)
        bar = self.strongest[-1] if len(self.strongest) == STRONGEST else -1
        stronger = points[STRENGTH, points[STRENGTH] > bar]
        self.strongest = np.sort(np.append(self.strongest, stronger))[::-1][:STRONGEST]
        if points.shape[1]:
            self._waiting.append(points)

    def _columns(self, points: Floats, least: int) -> tuple[Ints, int]:
        """Each point's column in a grid of at least so many, and their number."""
        width = _power_of_two(max(self.length / least, ORDER_STEP if self.unmapped else 1))
        first, last = np.floor(np.where(np.isfinite(self.spans), self.spans, 0) / width)
        ends = np.cumsum(last - first + 1)
        shift, total = np.append(ends - 1 - last, ends[-1]), int(ends[-1]) + 61
        chromosome = points[CHROM].astype(np.int64)
        scale = np.append(np.full(len(ends), 1 / width), 60)
        columns = (points[POS] * scale[chromosome] + shift[chromosome]).astype(np.int64)
        shared = total // (4 * least) + 1  # by scaffolds too small for a column each
        return columns // shared if shared > 1 else columns, total // shared + 1

    def thin(self) -> None:
        if not self._waiting:
            return
        points, self._waiting = np.hstack([self.points, *self._waiting]), []
        kept = np.zeros(points.shape[1], np.bool_)
        fine, count = self._columns(points, PEAK_COLUMNS)
        kept[strongest_by(fine, points[STRENGTH], count)] = True
        columns, count = self._columns(points, COLUMNS)
        for values in points[STRENGTH], np.nan_to_num(points[BF], posinf=0, neginf=0):
            low, high = values.min(initial=0), values.max(initial=1)
            step = _power_of_two((high - low) / LEVELS)
            levels = (values / step - np.floor(low / step)).astype(np.int64)
            cells = np.full(count * (levels.max(initial=0) + 1), -1, np.int32)
            cells[levels * count + columns] = np.arange(len(values), dtype=np.int32)
            kept[cells[cells >= 0]] = True
        self.points = points.compress(kept, axis=1)


class ScanPoints:
    of_batch = staticmethod(points_of)  # which a worker can call without the points so far

    def __init__(self, traits: Iterable[str] = ()) -> None:
        self.labels: list[str] = []  # of each chromosome, as first spelled
        self.traits = {trait: TraitPoints() for trait in traits}
        self._numbers: dict[str, int] = {}
        self._waiting = 0

    @property
    def bytes_needed(self) -> int:
        held = sum(trait.points.nbytes + trait.histograms.nbytes for trait in self.traits.values())
        return held + 160 * self._waiting

    def number(self, label: str) -> int:
        return self._numbers.get(canonical(label), UNPLACED)

    def add(self, part: BatchPoints) -> None:
        labels, parts = part
        for label in labels:
            if self._numbers.setdefault(canonical(label), len(self.labels)) == len(self.labels):
                self.labels.append(label)
        numbering = np.array([self.number(label) for label in labels], np.int64)
        for trait, batch in parts.items():
            if trait not in self.traits:
                self.traits[trait] = TraitPoints()
            self.traits[trait].widen(len(self.labels))
            self.traits[trait].add(batch, numbering)
            self._waiting += len(batch.bins)
        if self._waiting > WAITING:
            self.finish()

    def finish(self) -> None:
        self._waiting = 0
        for points in self.traits.values():
            points.widen(len(self.labels))
            points.thin()
