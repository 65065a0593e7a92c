"""`plot locus`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from gwasbf.commands.plot.drawing import Drawing
from gwasbf.commands.plot.gathering import Choice, Gatherer, Scan, peak_rows
from gwasbf.commands.plot.lead_ld import LeadLd
from gwasbf.commands.plot.locus_rows import (
    Stretch,
    numbered_lead,
    of_trait,
    region_around,
    rows_within,
    with_alleles,
)
from gwasbf.commands.plot.locus_sets import NO_ROW, fine_mapped, same_variants
from gwasbf.commands.plot.tables import GivenTables, open_tables
from gwasbf.commands.plot.variants import Row, name_of, rows_named, shared_karyotype
from gwasbf.core.chromosomes import Karyotype, Region
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.figures.gene_track import Gene, GeneTrack
from gwasbf.figures.locus import MARGINS, NO_SET, LocusPanel, LocusPlot, LocusPoints, draw_locus
from gwasbf.figures.style import FULL_WIDTH, SMALL, shortened
from gwasbf.io.gene_files import read_genes
from gwasbf.locus.nearest_genes import GeneMap
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.parallel.machine import Machine
from gwasbf.results.tables import numbers
from gwasbf.study.cohort import load_cohort

MOST_PANELS = 6
_MB = 1e6


@dataclass(frozen=True)
class _Locus:
    lead: Row
    stretch: Stretch
    rows: list[pa.Table]  # of each scan
    ld: LeadLd | None


def _text(region: Region) -> str:
    return f"{region.chrom}:{region.start}-{region.end}"


def _strongest(rows: Sequence[Row]) -> Row | None:
    return max(rows, key=lambda row: row["neg_log10_p"], default=None)


def _lead(options: PlotOptions, given: GivenTables, scans: Sequence[Scan]) -> Row:
    if options.locus:
        return numbered_lead(options, given, scans)
    rows, name = [row for scan in scans for row in scan.rows], ",".join(options.snp)
    if (lead := _strongest(rows)) is None:
        cure = "; give one SNP's ID, or its CHR:POS" if name else ""
        raise GwasbfError(f"{scans[0].table.origin} has no tested SNP {name}".strip() + cure)
    if name and any(len({row["pos"] for row in scan.rows}) > 1 for scan in scans):
        raise GwasbfError(f"--snp {name}: SNPs at several places have that ID; give CHR:POS")
    return lead


def _ld(options: PlotOptions, lead: Row, region: Region | None, machine: Machine) -> LeadLd | None:
    """With a region, an indexed file is read no further."""
    if not options.has_genotypes:
        return None
    narrowed = options.replace(region=region and (_text(region),))
    return LeadLd(lead, load_cohort(narrowed, machine), machine)


def _without_position(
    options: PlotOptions, lead: Row, around: "partial[Region]", stretch: Stretch, machine: Machine
) -> tuple[Row, Stretch, LeadLd]:
    """The genotypes may know where the lead SNP is, as for METAL's rows."""
    if (ld := _ld(options, lead, stretch.region, machine)) is None:
        raise GwasbfError(
            f"the lead SNP {lead['snp']} has no position; give the genotypes, for its position or "
            "else its LD with the other markers"
        )
    variants = ld.cohort.genotypes.variants
    known = variants.slice(ld.variant, 1).to_pylist()[0]
    if known["pos"] <= 0:
        options.refuse(["genes", "flank_kb", "region"], f"needs a position for {lead['snp']}")
        return lead, stretch, ld
    lead = lead | {name: known[name] for name in ("chrom", "pos")}
    stretch = replace(stretch, region=stretch.region or around(lead))
    return lead, replace(stretch, variants=stretch.cut(variants)), ld


def _find_locus(
    options: PlotOptions,
    given: GivenTables,
    scans: Sequence[Scan],
    karyotype: Karyotype,
    machine: Machine,
) -> _Locus:
    stretch = Stretch(Region.parse(options.region[0]) if options.region else None, karyotype)
    lead, ld = None if stretch.region and not options.snp else _lead(options, given, scans), None
    around = partial(region_around, options=options, given=given, scans=scans, karyotype=karyotype)
    if lead and lead["pos"] <= 0:
        lead, stretch, ld = _without_position(options, lead, around, stretch, machine)
    elif lead and stretch.region is None:
        stretch = replace(stretch, region=around(lead))
    rows = rows_within(stretch, scans, machine)
    tops = [each.sort_by([("neg_log10_p", "descending")])[:1].to_pylist() for each in rows]
    if (strongest := _strongest([row for top in tops for row in top])) is None:
        where = _text(stretch.region) if stretch.region else "this locus"
        raise GwasbfError(f"{scans[0].table.origin} has no tested SNP in {where}")
    lead = lead or strongest
    if not len(stretch.cut(pa.Table.from_pylist([lead]))):
        raise GwasbfError(
            f"--snp {lead['snp']} is at {lead['chrom']}:{lead['pos']}, outside --region"
        )
    return _Locus(lead, stretch, rows, ld or _ld(options, lead, stretch.region, machine))


def _panel(
    options: PlotOptions, scan: Scan, rows: pa.Table, locus: _Locus, given: GivenTables
) -> LocusPanel:
    r2 = locus.ld.r2(locus.ld.variants_of(rows)) if locus.ld else np.full(len(rows), np.nan)
    if locus.ld and (unknown := int(np.isnan(r2).sum())):
        log.info(f"{scan.title}: the genotypes give no LD for {counted(unknown, 'SNP')}.")
    x = numbers(rows, "pos") / _MB if locus.stretch.region else r2
    as_row = with_alleles(pa.Table.from_pylist([locus.lead])).to_pylist()
    lead, sets = int(same_variants(as_row, rows)[0]), np.full(len(rows), NO_SET)
    mapped, pips = fine_mapped(of_trait(given.finemap, scan.trait), locus.stretch, rows), None
    if mapped:
        members = (mapped.scan_rows != NO_ROW) & (mapped.sets != NO_SET)
        sets[mapped.scan_rows[members]] = mapped.sets[members]
        own_r2 = np.append(r2, np.nan)[mapped.scan_rows]
        own_x = mapped.position / _MB if locus.stretch.region else own_r2
        is_lead = (mapped.scan_rows == lead) & (lead != NO_ROW)
        pips = LocusPoints(own_x, mapped.pip, own_r2, mapped.sets, is_lead)
    tests = LocusPoints(x, numbers(rows, "neg_log10_p"), r2, sets, np.arange(len(rows)) == lead)
    lines = scan.lines(options.threshold)
    return LocusPanel(scan.title, tests, lines, scan.floor, pips, mapped.names if mapped else [])


def _gene_track(
    options: PlotOptions, genes: GeneMap, locus: _Locus, span: tuple[float, float]
) -> GeneTrack | None:
    """The genes nearest to the lead SNP get room first."""
    if (rows := genes.on_chromosome(locus.lead["chrom"])) is None:
        genes.warn_of_gaps()
        return None
    start, end = numbers(rows, "start") / _MB, numbers(rows, "end") / _MB
    distance = np.maximum(start - locus.lead["pos"] / _MB, locus.lead["pos"] / _MB - end)
    inside = np.flatnonzero((start <= span[1]) & (end >= span[0]))
    nearest = rows.take(inside[np.argsort(distance[inside], kind="stable")]).to_pylist()
    listed = [Gene(g["start"] / _MB, g["end"] / _MB, g["name"], g.get("strand")) for g in nearest]
    inches = max((options.width or FULL_WIDTH) - MARGINS * options.font_size / 8, 1)
    return GeneTrack.of(listed, span, inches, SMALL * options.font_size)


def _choice(options: PlotOptions) -> Choice:
    """An ID such as 1:500:A:C,G holds a comma."""
    return partial(rows_named, name=",".join(options.snp)) if options.snp else peak_rows


def prepare(options: PlotOptions, machine: Machine) -> Drawing:
    listed = None if options.genes is None else read_genes(options.genes)
    with open_tables(options) as given:
        scans = Gatherer(options, machine, MOST_PANELS, _choice(options)).gather(given.scans)
        spellings = [scan.labels for scan in scans]
        spellings += [] if listed is None else [listed["chrom"].unique().to_pylist()]
        karyotype = shared_karyotype(spellings, options.autosomes)
        locus = _find_locus(options, given, scans, karyotype, machine)
    parts = zip(scans, locus.rows, strict=True)
    panels = [_panel(options, scan, rows, locus, given) for scan, rows in parts]
    if given.finemap and not any(panel.pips for panel in panels):
        traits = some(dict.fromkeys(scan.trait for scan in scans))
        log.warning(f"The table of `finemap` has no row of {traits} here, so no set is drawn.")
    lead, name, genes = locus.lead, name_of(locus.lead), None
    span, x_title = (-0.03, 1.03), f"r² with {shortened(name)} (the markers have no positions)"
    if region := locus.stretch.region:
        margin = max(0.015 * (region.end - region.start), 1)
        span = (region.start - margin) / _MB, (region.end + margin) / _MB
        x_title = f"Position on chromosome {shortened(lead['chrom'].removeprefix('chr'))} (Mb)"
    if listed is not None:
        labels = list(dict.fromkeys([*scans[0].labels, lead["chrom"]]))
        genes = _gene_track(options, GeneMap(listed, karyotype, labels), locus, span)
    plot = LocusPlot(panels, name, span, x_title, locus.ld is not None, genes)
    return Drawing(FULL_WIDTH, plot.height, partial(draw_locus, plot=plot, size=options.point_size))
