"""A trait's loci for the report: its peaks, and its fine-mapped windows with their sets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.report.cells import Row
from gwasbf.commands.report.scans import Scan
from gwasbf.core.chromosomes import canonical
from gwasbf.results.columns import SURVIVES
from gwasbf.results.credible_sets import set_members
from gwasbf.results.tables import numbers
from gwasbf.scan.points import CHROM, POS, STRENGTH, TraitPoints

MOST_LOCI, FEWEST_PEAKS = 50, 5
PEAK_BASES, PEAK_MARKERS = 10**6, 25  # a peak is the strongest within the farther of the two
_NO_NAMES = ("", ".", "NA")


def survives(locus: Row) -> bool:
    return locus.get("survives_kinship") == SURVIVES[True]


def clump_of(locus: Row) -> set[str]:
    """The IDs of the SNPs that its lead took, by clumping or by --joint."""
    listed = ",".join(locus.get(name) or "" for name in ("clumped", "dropped_leads"))
    return set(listed.split(",")).difference(_NO_NAMES)


def same_variant(one: Row, other: Row) -> bool:
    """A peak has only a place, until it is completed from its row."""
    if one["pos"] != other["pos"] or canonical(one["chrom"]) != canonical(other["chrom"]):
        return False
    alleles = [{row.get("effect_allele"), row.get("other_allele")} for row in (one, other)]
    unknown = any(each & {None, "?"} for each in alleles)
    named = "snp" in one and "snp" in other
    return (unknown or alleles[0] == alleles[1]) and (not named or one["snp"] == other["snp"])


@dataclass(frozen=True)
class FineMappedLocus:
    """One locus of a `finemap` table, with the highest `pip` first."""

    rows: pa.Table
    chrom: str
    start: int
    end: int

    def holds(self, lead: Row) -> bool:
        same = canonical(lead["chrom"]) == canonical(self.chrom)
        return same and self.start <= lead["pos"] <= self.end

    def sets(self) -> list[Row]:
        """Each is its likeliest SNP's row, with the rows of all its `members`."""
        return [
            rows[0]
            | {"size": len(rows), "members": rows}
            | {"start": min(row["pos"] for row in rows), "end": max(row["pos"] for row in rows)}
            for rows in set_members(self.rows).values()
        ]


def fine_mapped_loci(rows: pa.Table) -> list[FineMappedLocus]:
    """From one trait's rows of one table."""
    rows = rows.filter(numbers(rows, "pip") >= 0)
    rows = rows.sort_by([("locus", "ascending"), ("pip", "descending")])
    _, starts, sizes = np.unique(rows["locus"].to_numpy(), return_index=True, return_counts=True)
    parts = map(rows.slice, starts, sizes)
    return [
        FineMappedLocus(part, part["chrom"][0].as_py(), *pc.min_max(part["pos"]).as_py().values())
        for part in parts
    ]


def peak_reach(points: TraitPoints, tests: int) -> int:
    """`tests` counts the rows that --max-p left out too: the map is no sparser for that."""
    reach = PEAK_MARKERS * points.length / max(tests, 1)
    return int(float(f"{np.clip(reach, PEAK_BASES, 20 * PEAK_BASES):.1g}"))


def find_peaks(
    of_trait: TraitPoints, labels: Sequence[str], threshold: float, reach: int
) -> list[Row]:
    """Points with no stronger one within reach: all that pass the threshold, and at least a few."""
    points = of_trait.points[:, of_trait.points[CHROM] >= 0]
    points = points[:, np.lexsort((points[POS], points[CHROM]))]
    coordinate = points[CHROM] * (points[POS].max(initial=0) + 2 * reach) + points[POS]
    starts, ends = np.searchsorted(coordinate, [coordinate - reach, coordinate + reach + 1])
    peaks: list[Row] = []
    for row in np.argsort(-points[STRENGTH], kind="stable"):
        chromosome, position, strength, _ = points[:, row].tolist()
        if len(peaks) > MOST_LOCI or (strength < threshold and len(peaks) >= FEWEST_PEAKS):
            break
        if starts[row] + points[STRENGTH, starts[row] : ends[row]].argmax() == row:
            label = labels[int(chromosome)]
            peaks.append({"chrom": label, "pos": int(position), "neg_log10_p": strength})
    return peaks


def top_markers(scan: Scan, trait: str, threshold: float) -> list[Row]:
    """For a scan without positions: all rows that pass the threshold, and at least a few."""
    spans = [(chromosome, 0.0, 1.0) for chromosome in range(len(scan.points.labels))]
    rows = pa.concat_tables(part for part in scan.rows_in(trait, spans) if part is not None)
    passed = int((numbers(rows, "neg_log10_p") >= threshold).sum())
    count = min(max(passed, FEWEST_PEAKS), MOST_LOCI + 1)
    return rows.sort_by([("neg_log10_p", "descending")]).slice(0, count).to_pylist()
