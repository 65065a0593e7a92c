"""Which stretch of the genome a locus is, and each scan's rows in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.plot.gathering import Scan, columns_of
from gwasbf.commands.plot.tables import GivenTables
from gwasbf.commands.plot.variants import Row
from gwasbf.core.alleles import UNKNOWN_ALLELE
from gwasbf.core.chromosomes import Karyotype, Region
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.messages import some
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.reader import Piece
from gwasbf.results.tables import numbers, recoded

FLANK, WIDEST_FLANK = 250_000, 10_000_000
FLANK_MARKERS = 40  # about so many on either side, where markers are sparse
FEWEST_IN_WINDOW = 10  # a fine-mapped window with fewer SNPs shows nothing of their surroundings


@dataclass(frozen=True)
class Stretch:
    """Without a `region`, all the markers that have no position."""

    region: Region | None
    karyotype: Karyotype
    variants: pa.Table | None = None  # the genotypes' in it, to place rows that have only an ID

    def cut(self, rows: pa.Table) -> pa.Table:
        if self.region is None:
            return rows.filter(numbers(rows, "pos") <= 0)
        if self.variants is not None:
            index = pc.index_in(rows["snp"], self.variants["snp"])
            index = pc.if_else(pc.less_equal(rows["pos"], 0), index, None)
            for column in ("chrom", "pos"):
                known = pc.coalesce(self.variants[column].take(index), rows[column])
                rows = rows.set_column(rows.column_names.index(column), column, known)
        name, position = self.karyotype.name, numbers(rows, "pos")
        inside = (position >= max(self.region.start, 1)) & (position <= self.region.end)
        rows = rows.filter(inside)
        return rows.filter(pc.equal(recoded(rows["chrom"], name), name(self.region.chrom)))


def of_trait(tables: Sequence[pa.Table], trait: str) -> list[pa.Table]:
    parts = (table.filter(pc.equal(table["trait"], trait)) for table in tables)
    return [part for part in parts if len(part)]


def with_alleles(rows: pa.Table) -> pa.Table:
    """The columns that matching to genotypes needs."""
    for name, unknown in (
        ("effect_allele", UNKNOWN_ALLELE),
        ("other_allele", UNKNOWN_ALLELE),
        ("eaf", np.nan),
    ):
        if name not in rows.column_names:
            rows = rows.append_column(name, pa.repeat(unknown, len(rows)))
    return rows


def numbered_lead(options: PlotOptions, given: GivenTables, scans: Sequence[Scan]) -> Row:
    """Of --locus: its lead SNP in `loci`, or else its likeliest one in `finemap`."""
    tables, by = (given.loci, "neg_log10_p") if given.loci else (given.finemap, "pip")
    if not tables:
        raise UsageError("--locus needs the table of `loci` or `finemap`; add it after the scan")
    traits = dict.fromkeys(scan.trait for scan in scans)
    parts = {trait: rows[0] for trait in traits if (rows := of_trait(tables, trait))}
    if len(parts) > 1 and not options.trait:
        raise UsageError(f"--locus: each of {some(parts)} numbers its own loci; add --trait")
    for trait, rows in list(parts.items())[:1]:
        chosen = rows.filter(numbers(rows, "locus") == options.locus)
        if not len(chosen):
            last = pc.max(rows["locus"]).as_py()
            raise GwasbfError(f"--locus {options.locus}: the loci of {trait} end at {last}")
        return chosen.sort_by([(by, "descending")]).slice(0, 1).to_pylist()[0]
    raise GwasbfError(f"--locus {options.locus}: the table has no locus of {some(traits)}")


def _usual_flank(scans: Sequence[Scan]) -> float:
    spacing = min(scan.whole.length / max(scan.tests, 1) for scan in scans)
    return min(max(FLANK, float(f"{FLANK_MARKERS * spacing:.1g}")), WIDEST_FLANK)


def _fine_mapped(lead: Row, given: GivenTables, karyotype: Karyotype) -> Region | None:
    """The window that has the lead SNP nearest to its middle."""
    windows = []
    for rows in of_trait(given.finemap, lead["trait"]):
        spans = rows.group_by(["locus", "chrom"]).aggregate(
            [("pos", of) for of in ("min", "max", "count")]
        )
        windows += [
            Region(lead["chrom"], each["pos_min"], each["pos_max"])
            for each in spans.to_pylist()
            if karyotype.name(each["chrom"]) == karyotype.name(lead["chrom"])
            and each["pos_min"] <= lead["pos"] <= each["pos_max"]
            and each["pos_count"] >= FEWEST_IN_WINDOW
        ]
    return min(windows, key=lambda w: abs(w.start + w.end - 2 * lead["pos"]), default=None)


def region_around(
    lead: Row, options: PlotOptions, given: GivenTables, scans: Sequence[Scan], karyotype: Karyotype
) -> Region:
    mapped = None if options.flank_kb else _fine_mapped(lead, given, karyotype)
    if mapped and mapped.start < mapped.end:
        return mapped
    flank = round(1000 * options.flank_kb if options.flank_kb else _usual_flank(scans))
    return Region(lead["chrom"], max(lead["pos"] - flank, 0), lead["pos"] + flank)


def rows_within(stretch: Stretch, scans: Sequence[Scan], machine: Machine) -> list[pa.Table]:
    """Each scan's tested rows. A table is read once, whatever the number of its traits."""
    traits, found = pa.array([scan.trait for scan in scans]), {}

    def cut(piece: Piece) -> pa.Table:
        rows = stretch.cut(piece())
        return rows.filter(
            pc.is_in(rows["trait"], traits).to_numpy() & (numbers(rows, "neg_log10_p") >= 0)
        )

    for table in dict.fromkeys(scan.table for scan in scans):
        names = columns_of(table)
        parts = ordered_map(cut, table.pieces(names), machine.threads)
        found[table] = pa.concat_tables([table.schema.empty_table().select(names), *parts])
    return [
        with_alleles(found[scan.table].filter(pc.equal(found[scan.table]["trait"], scan.trait)))
        for scan in scans
    ]
