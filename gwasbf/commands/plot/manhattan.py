"""`plot manhattan`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.plot.drawing import Drawing
from gwasbf.commands.plot.gathering import Gatherer, Scan, peak_rows
from gwasbf.commands.plot.shared_axis import Extents, Placed, extents_of, place_scans
from gwasbf.commands.plot.tables import open_tables
from gwasbf.commands.plot.variants import Row, name_of, shared_karyotype
from gwasbf.core.arrays import Bools
from gwasbf.core.chromosomes import Karyotype, canonical
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import counted, first_few
from gwasbf.figures.labels import Label
from gwasbf.figures.manhattan import (
    MOST_IN_ONE_COLUMN,
    MOST_LABELS,
    ManhattanPanel,
    Track,
    draw_manhattans,
    manhattan_height,
)
from gwasbf.figures.style import FULL_WIDTH
from gwasbf.io.gene_files import read_genes
from gwasbf.locus.nearest_genes import GeneMap
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.parallel.machine import Machine
from gwasbf.results.tables import numbers, recoded
from gwasbf.scan.points import STRENGTH
from gwasbf.study.cohort import load_cohort
from gwasbf.study.selection import listed_chromosomes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 60
_PEAK_REACH = 0.015  # of the axis: a peak is the strongest point within this
_UNMAPPED_REACH = 0.002  # neighbours in a file need not be linked


def _zoomed(options: PlotOptions, batch: pa.Table) -> pa.Table:
    """Before the thinning, whose grid must be as fine as what is drawn."""
    if options.chr:
        name = Karyotype(options.autosomes).name
        listed = [*options.chr, *listed_chromosomes(options.chr, lambda _: False)]
        batch = batch.filter(pc.is_in(recoded(batch["chrom"], name), pa.array(map(name, listed))))
    if options.y_max:
        # What lies above is pressed flat, but keeps its order, so that the peaks can be named.
        strength = numbers(batch, "neg_log10_p")
        pressed = np.minimum(strength, options.y_max)
        pressed += 1e-4 * np.log1p(strength - pressed)
        batch = batch.drop_columns("neg_log10_p").append_column("neg_log10_p", [pressed])
    return batch


def _key(row: Row) -> tuple[str, str, int]:
    return row["trait"], row["snp"], row["pos"]


def _lead_rows(leads: pa.Table, batch: pa.Table) -> Bools:
    same_id, same_place = (pc.is_in(batch[name], leads[name]) for name in ("snp", "pos"))
    return pc.and_(same_id, pc.or_(same_place, pc.equal(batch["pos"], 0))).to_numpy()


def _x_of(row: Row, scan: Scan, placed: Placed, track: Track) -> float:
    """NaN for a row that has no place of its own."""
    spelled = (label for label in scan.labels if canonical(label) == canonical(row["chrom"]))
    number = placed.numbers[row["chrom"] if row["chrom"] in placed.numbers else next(spelled)]
    if not scan.shown.unmapped:
        return track.x_of(number, row["pos"]) if row["pos"] >= 0 else np.nan
    same = (track.chromosome == number) & (track.values == row["neg_log10_p"])
    return track.x_of(number, track.position[same].min()) if same.any() else np.nan


def _peaks(scan: Scan, placed: Placed, track: Track) -> Iterator[tuple[float, Row]]:
    """The rows above the first line that have no stronger one close by on their chromosome."""
    bar = track.lines[0].height if track.lines else np.log10(max(scan.tests, 1) / 0.05)
    reach = (_UNMAPPED_REACH if scan.shown.unmapped else _PEAK_REACH) * track.axis.length
    seen: dict[str, list[float]] = {}
    for row in scan.rows:
        if row["neg_log10_p"] < bar:
            return
        others = seen.setdefault(canonical(row["chrom"]), [])
        if np.isfinite(x := _x_of(row, scan, placed, track)):
            if all(abs(x - other) > reach for other in others):
                yield x, row
            others.append(x)


def _leads(
    scan: Scan, placed: Placed, track: Track, loci: Sequence[pa.Table]
) -> Iterator[tuple[float, Row]]:
    """At their heights in this scan, which may not be the one that the loci are from."""
    leads = {_key(row): row for table in loci for row in table.to_pylist()}
    by_id = {key[:2]: row for key, row in leads.items()}
    for row in scan.rows:
        lead = leads.pop(_key(row), None) if row["pos"] else by_id.get(_key(row)[:2])
        if lead and np.isfinite(x := _x_of(row, scan, placed, track)):
            yield x, row | {"nearest_gene": lead.get("nearest_gene")}


def _labels(peaks: Iterator[tuple[float, Row]], genes: GeneMap | None) -> Iterator[Label]:
    named = set()
    for x, row in peaks:
        if genes:
            row = row | genes.describe(row | {"start": row["pos"], "end": row["pos"]})
        if gene := row.get("nearest_gene"):
            if (row["chrom"], gene) not in named:
                yield Label(x, row["neg_log10_p"], gene, "italic")
            named.add((row["chrom"], gene))
        else:
            yield Label(x, row["neg_log10_p"], name_of(row))


def _check(options: PlotOptions, scans: Sequence[Scan]) -> None:
    if options.mirror and len(scans) != 2:
        raise UsageError(
            f"--mirror needs two scans, and there {'is 1' if len(scans) == 1 else 'are more'}; "
            "give two tables, or choose two traits with --trait"
        )
    if options.chr and not any(scan.shown.tested for scan in scans):
        raise GwasbfError(
            f"--chr: {scans[0].table.origin} has no tested row on {first_few(options.chr, 9)}; "
            "spell the chromosome as it does"
        )
    lacks_extents = any(s.floor for s in scans) and not any(s.shown.unmapped for s in scans)
    if options.has_genotypes and not lacks_extents:
        raise UsageError(
            "a Manhattan plot uses genotypes only for the positions that --max-p left out; leave "
            "them out"
        )
    if lacks_extents and not options.has_genotypes:
        log.warning(
            "The scan has only the rows that --max-p kept, so each chromosome ends at its last "
            "row, and one without rows is left out. Give the genotypes to draw the whole genome."
        )


def _track(options: PlotOptions, scan: Scan, placed: Placed) -> Track:
    lines, ceiling = scan.lines(options.threshold), options.y_max or np.inf
    if hidden := [line for line in lines if line.height >= ceiling]:
        raise UsageError(
            f"--y-max {ceiling:g} is not above the line at {hidden[0].label}; raise it"
        )
    values = scan.shown.points[STRENGTH]
    return Track(
        placed.axis, placed.chromosome, placed.position, values, lines, scan.floor, ceiling
    )


def _panels(
    options: PlotOptions, scans: Sequence[Scan], loci: Sequence[pa.Table], genome: Extents | None
) -> Iterator[ManhattanPanel]:
    listed = None if options.genes is None else read_genes(options.genes)
    spellings = [scan.labels for scan in scans] + ([list(genome[0])] if genome else [])
    of_genes = [] if listed is None else [listed["chrom"].unique().to_pylist()]
    karyotype = shared_karyotype(spellings + of_genes, options.autosomes)
    labels = list(dict.fromkeys(label for each in spellings for label in each))
    genes = None if listed is None else GeneMap(listed, karyotype, labels)
    usual = MOST_LABELS if len(scans) <= MOST_IN_ONE_COLUMN or genes or loci else 0
    for scan, placed in zip(scans, place_scans(scans, karyotype, genome), strict=True):
        track = _track(options, scan, placed)
        peaks = _leads(scan, placed, track, loci) if loci else _peaks(scan, placed, track)
        named = islice(_labels(peaks, genes), usual if options.labels is None else options.labels)
        by_order = any(each.shown.unmapped for each in ([scan] if scan.shown.tested else scans))
        yield ManhattanPanel(scan.title, track, list(named), by_order)
    if genes:
        genes.warn_of_gaps()


def _draw(options: PlotOptions, panels: Sequence[ManhattanPanel], figure: "Figure") -> None:
    if lost := draw_manhattans(figure, panels, options.mirror, options.colors, options.point_size):
        log.info(
            f"There is no room to name {counted(lost, 'more peak')}. A larger --width or --height, "
            "or a smaller --font-size, makes some."
        )


def prepare(options: PlotOptions, machine: Machine) -> Drawing:
    with open_tables(options) as given:
        choice = peak_rows
        if given.loci:
            leads = pa.concat_tables(each.select(["snp", "pos"]) for each in given.loci)
            choice = partial(_lead_rows, leads)
        zoom = partial(_zoomed, options) if options.chr or options.y_max else None
        scans = Gatherer(options, machine, MOST_PANELS, choice, zoom).gather(given.scans)
    _check(options, scans)
    genome = extents_of(load_cohort(options, machine)) if options.has_genotypes else None
    panels = list(_panels(options, scans, given.loci, genome))
    if options.mirror and panels[0].track.axis is not panels[1].track.axis:
        raise GwasbfError(
            "--mirror: markers without positions line up only if both scans have the same rows; "
            "leave it out, and they are stacked"
        )
    return Drawing(FULL_WIDTH, manhattan_height(len(panels)), partial(_draw, options, panels))
