"""What the report's tables hold on each trait, gathered in one place."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from gwasbf.commands.report.cells import Row
from gwasbf.commands.report.loci import (
    FineMappedLocus,
    find_peaks,
    fine_mapped_loci,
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
from gwasbf.results.tables import rows_by
from gwasbf.scan.figure import scan_plot
from gwasbf.scan.points import TraitPoints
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
        """The most in any test. The few rows that --max-p keeps do not show that."""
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

    @cached_property
    def leads(self) -> list[Row]:
        """The clumped loci, with the survivors first. Without any, the scan's peaks."""
        if self.clumped or self.scan is None:
            return sorted(self.clumped, key=lambda r: (not survives(r), -(r["neg_log10_p"] or 0)))
        if self.unmapped:
            return top_markers(self.scan, self.trait, self.threshold.neg_log10_p)
        return find_peaks(self.points, self.scan.points.labels, self.threshold.neg_log10_p)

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


def _by_trait(tables: Sequence[SmallTable], kind: str) -> list[tuple[str, pa.Table]]:
    of_kind = [table.rows for table in tables if table.kind == kind]
    return [(trait, table.take(rows)) for table in of_kind for trait, rows in rows_by(table)]


def trait_sections(scans: Sequence[Scan], tables: Sequence[SmallTable]) -> list[TraitSection]:
    """Loci and credible sets go with the first scan of their trait's SNPs."""
    seen = Counter((scan.kind, trait) for scan in scans for trait in scan.points.traits)
    if repeated := [trait for (_, trait), count in seen.items() if count > 1]:
        log.warning(
            f"{repeated[0]} is in several tables, which are shown apart. If they are parts of "
            "one scan, join them with `gwasbf merge` first."
        )
    sections, of_snps = [], dict[str, TraitSection]()
    for scan in scans:
        for trait in scan.points.traits:
            title = f"{trait}, by set" if scan.kind == "settest" else trait
            if seen[scan.kind, trait] > 1:
                title += f" ({scan.name})"
            sections.append(TraitSection(trait, title, scan))
            if scan.kind == "assoc":
                of_snps.setdefault(trait, sections[-1])
    for kind in ("loci", "finemap"):
        for trait, rows in _by_trait(tables, kind):
            if trait not in of_snps:
                of_snps[trait] = TraitSection(trait, trait)
                sections.append(of_snps[trait])
            if kind == "loci":
                of_snps[trait].clumped += rows.to_pylist()
            else:
                of_snps[trait].mapped += fine_mapped_loci(rows)
    for table in (each for each in tables if each.kind == "loci"):
        for trait in of_snps.keys() & table.record.traits:
            of_snps[trait].was_clumped = True
            of_snps[trait].clumped_scan = RunRecord.from_json(table.record.scan)
    for table in (each for each in tables if each.kind == "finemap"):
        for trait in of_snps.keys() & (table.record.traits.keys() | table.traits):
            of_snps[trait].was_mapped = True
    return sections
