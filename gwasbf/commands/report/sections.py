"""What the report's tables hold on each trait, gathered in one place."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from gwasbf.commands.report.cells import Row
from gwasbf.commands.report.loci import (
    PEAK_BASES,
    FineMappedLocus,
    find_peaks,
    fine_mapped_loci,
    peak_reach,
    survives,
    top_markers,
)
from gwasbf.commands.report.scans import Scan
from gwasbf.commands.report.tables import SmallTable
from gwasbf.core.log import log
from gwasbf.figures.scan import ScanPlot
from gwasbf.options.models import MODELS, Model, named_model
from gwasbf.results.record import RunRecord, Section
from gwasbf.results.scans import Threshold
from gwasbf.results.tables import numbers, rows_by
from gwasbf.scan.figure import scan_plot
from gwasbf.scan.points import CHROM, STRENGTH, TraitPoints
from gwasbf.stats.inflation import inflation


@dataclass(eq=False)
class TraitSection:
    """What the tables hold on one trait, with at most one scan."""

    trait: str
    title: str
    scan: Scan | None = None
    clumped: list[Row] = field(default_factory=list)
    was_clumped: bool = False  # even if that found no locus
    clumped_scan: RunRecord = field(default_factory=RunRecord)  # as the record of the loci has it
    mapped: list[FineMappedLocus] = field(default_factory=list)
    was_mapped: bool = False
    anchor: str | None = None  # in the page, if it is drawn

    @property
    def by_set(self) -> bool:
        return self.scan is not None and self.scan.kind == "settest"

    @property
    def is_joint(self) -> bool:
        """Whether it is of `meta --joint`, and so not a trait of its own."""
        return self.scan is not None and bool(self.scan_record.option("joint"))

    @property
    def model_title(self) -> str | None:
        return "Joint test" if self.is_joint else self.model.title if self.model else None

    @property
    def points(self) -> TraitPoints:
        assert self.scan is not None
        return self.scan.points.traits[self.trait]

    @property
    def strength(self) -> float:
        """The largest −log10 p."""
        if self.scan is None:
            return max((row["neg_log10_p"] or 0 for row in self.clumped), default=0)
        return float(self.points.strongest.max(initial=0))

    @property
    def stated(self) -> Section:
        """What the scan's record says of this trait."""
        return self.scan.record.of_scan.of_trait(self.trait) if self.scan else {}

    @property
    def max_p(self) -> float | None:
        return self.scan.record.max_p if self.scan else None

    @property
    def tests(self) -> int:
        return self.points.tested if self.max_p is None else self.stated["tests"]

    @property
    def samples(self) -> int:
        """The most in any test, or 0 if unknown. The rows that --max-p keeps do not show it."""
        if self.scan is None or self.max_p is None:
            return self.points.largest_n
        return self.scan.record.of_scan.counts["samples_analysed"][self.trait]

    @property
    def cases(self) -> int | None:
        if self.scan is None or not (share := self.stated.get("case_share")):
            return None
        sizes = self.scan.record.of_scan.counts.get("samples_analysed", {})
        return round(share * sizes[self.trait]) if self.trait in sizes else None

    @property
    def threshold(self) -> Threshold:
        assert self.scan is not None
        return Threshold.of(self.scan.record, self.trait, self.points.tested)

    @property
    def inflation(self) -> float:
        return inflation(self.points.histograms[1]) if self.max_p is None else math.nan

    @property
    def scan_record(self) -> RunRecord:
        return self.scan.record.of_scan if self.scan else self.clumped_scan

    @property
    def log_odds(self) -> bool:
        """Whether `beta` is known to be a log odds ratio."""
        if self.model or "scans" in self.stated:
            return self.model.case_control if self.model else bool(self.stated.get("log_odds"))
        if not (name := self.clumped_scan.option("model")):
            return self.scan is not None and self.scan.log_odds
        binary = any(row.get("eaf_cases") is not None for row in self.clumped)
        return named_model(name, "assoc", binary=binary).case_control

    @property
    def unmapped(self) -> bool:
        if self.scan is None:
            return bool(self.clumped) and not any(row["pos"] for row in self.clumped)
        return self.points.unmapped

    @property
    def surviving(self) -> list[Row] | None:
        """The loci that stay significant under the whole kinship, if that was tested."""
        if not any("survives_kinship" in row for row in self.clumped):
            return None
        return [row for row in self.clumped if survives(row)]

    @property
    def model(self) -> Model | None:
        return MODELS.get(self.stated.get("model", ""))

    @property
    def transform(self) -> str | None:
        applies = self.model and not self.model.case_control
        return self.scan.record.of_scan.option("transform") if self.scan and applies else None

    @property
    def reach(self) -> int:
        """In bases: a peak is the strongest SNP within it."""
        return peak_reach(self.points, self.tests) if self.scan else PEAK_BASES

    @property
    def has_unplaced_hit(self) -> bool:
        """Whether a significant SNP has no position, and so is in no peak."""
        points = self.points.points
        return bool((points[STRENGTH, points[CHROM] < 0] >= self.threshold.neg_log10_p).any())

    @cached_property
    def leads(self) -> list[Row]:
        """The clumped loci, with the survivors first. Without any, the scan's peaks."""
        if self.clumped or self.scan is None:
            return sorted(self.clumped, key=lambda r: (not survives(r), -(r["neg_log10_p"] or 0)))
        bar = self.threshold.neg_log10_p
        if self.unmapped:
            return top_markers(self.scan, self.trait, bar)
        return find_peaks(self.points, self.scan.points.labels, bar, self.reach)

    @property
    def significant(self) -> list[Row]:
        """Of the leads. A table of loci has the last word, even where it has none."""
        if self.clumped or self.was_clumped or self.scan is None:
            return self.clumped
        if self.strength < (bar := self.threshold.neg_log10_p):
            return []
        return [peak for peak in self.leads if peak["neg_log10_p"] >= bar]

    def plot(self) -> ScanPlot:
        assert self.scan is not None
        return scan_plot(self.scan.points, self.trait, self.scan.record, self.title)


def _by_trait(table: SmallTable) -> dict[str, pa.Table]:
    return {trait: table.rows.take(rows) for trait, rows in rows_by(table.rows)}


def _scan_sections(scans: Sequence[Scan]) -> list[TraitSection]:
    seen = Counter((scan.kind, trait) for scan in scans for trait in scan.points.traits)
    if repeated := [trait for (_, trait), count in seen.items() if count > 1]:
        log.warning(
            f"{repeated[0]} is in several tables, which are shown apart. If they are parts of "
            "one scan, join them with `gwasbf merge` first."
        )
    sections, names = [], Counter(scan.name for scan in scans)
    for number, scan in enumerate(scans, 1):
        name = scan.name if names[scan.name] == 1 else f"{scan.name}, scan {number}"
        for trait in scan.points.traits:
            title = f"{trait}, by set" if scan.kind == "settest" else trait
            if seen[scan.kind, trait] > 1:
                title += f" ({name})"
            sections.append(TraitSection(trait, title, scan))
    return sections


def _source_of_loci(
    rivals: Sequence[TraitSection], leads: pa.Table | None, stated: Section
) -> TraitSection:
    """The first scan of the trait that has the most of the leads' p-values, or like them no hit."""
    if len(rivals) == 1:
        return rivals[0]
    if leads is None:
        return max(rivals, key=lambda each: each.strength < stated.get("neg_log10_p", math.inf))
    strengths = numbers(leads, "neg_log10_p")[:, None]
    return max(
        rivals,
        key=lambda each: np.isclose(strengths, each.points.strongest, 1e-7, 0).any(axis=1).sum(),
    )


def trait_sections(scans: Sequence[Scan], tables: Sequence[SmallTable]) -> list[TraitSection]:
    """Loci go with the scan that they are from, and credible sets with the first that has loci."""
    sections, of_snps = _scan_sections(scans), dict[str, list[TraitSection]]()
    for section in (each for each in sections if not each.by_set):
        of_snps.setdefault(section.trait, []).append(section)
    loci, mapped = (
        [(table.record, _by_trait(table)) for table in tables if table.kind == kind]
        for kind in ("loci", "finemap")
    )
    for trait in (trait for _, rows in loci + mapped for trait in rows if trait not in of_snps):
        of_snps[trait] = [TraitSection(trait, trait)]
        sections += of_snps[trait]
    for record, rows in loci:
        for trait in of_snps.keys() & (record.traits.keys() | rows.keys()):
            section = _source_of_loci(of_snps[trait], rows.get(trait), record.of_trait(trait))
            section.clumped += rows[trait].to_pylist() if trait in rows else []
            if trait in record.traits:
                section.was_clumped, section.clumped_scan = True, RunRecord.from_json(record.scan)
    for record, rows in mapped:
        for trait in of_snps.keys() & (record.traits.keys() | rows.keys()):
            section = max(of_snps[trait], key=lambda each: bool(each.clumped))
            section.mapped += fine_mapped_loci(rows[trait]) if trait in rows else []
            section.was_mapped = True
    return sections
