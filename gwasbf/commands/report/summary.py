"""The top of the page: which study this is, and what was found for each trait."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

from gwasbf.commands.report.cells import Row, add_table, interval_cell, number_in
from gwasbf.commands.report.loci import MOST_LOCI
from gwasbf.commands.report.notes import CHECKS, CHECKS_ANCHOR, marked
from gwasbf.commands.report.scans import Scan
from gwasbf.commands.report.sections import TraitSection
from gwasbf.commands.report.tables import SmallTable
from gwasbf.commands.report.wording import listing, span
from gwasbf.core.log import FINDING_PREFIX, WARNING_PREFIX
from gwasbf.core.messages import counted
from gwasbf.figures.page import Cell, Page
from gwasbf.figures.style import shortened
from gwasbf.options.genotypes import FORMATS
from gwasbf.options.ld_scores import LDSC
from gwasbf.results.columns import LIABILITY, TOTAL
from gwasbf.results.record import RunRecord

MOST_TRAITS = 2000
_FILES = {"Genotypes": tuple(FORMATS), "Traits": ("pheno",), "Covariates": ("covar",)}
_FILES |= {"Kinship": ("kinship", "kinship_bfile"), "Genes": ("genes",)}
_COUNTS = {"Samples genotyped": "samples_genotyped", "Variants genotyped": "variants_listed"}
_ESTIMATE = ("h2", "ci_low", "ci_high")
_COLUMNS = (
    *("trait", "n", "cases", "heritability", "loci", "peaks", "surviving", "credible_sets"),
    *("smallest_p", "model", "transform", "tests", "lambda"),
)


def _file_names(values: Iterable[Any]) -> str:
    """Without their folders, since the page is passed around."""
    paths = (path for value in values for path in (value if isinstance(value, list) else [value]))
    return listing(dict.fromkeys(os.path.basename(p) for p in paths if isinstance(p, str)), 4)


def _facts(records: Sequence[RunRecord]) -> dict[str, str]:
    facts = {
        title: _file_names(record.option(name) for record in records for name in names)
        for title, names in _FILES.items()
    }
    for title, name in _COUNTS.items():
        counts = (record.counts.get(name) for record in records)
        facts[title] = span(count for count in counts if isinstance(count, int))
    return {title: text for title, text in facts.items() if text}


def heritabilities(tables: Sequence[SmallTable]) -> dict[str, Row]:
    """Each trait's first total. One from genotypes goes before one from summary statistics."""
    rows = [row for each in tables if each.kind == "heritability" for row in each.rows.to_pylist()]
    found: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: row.get("method") == LDSC):
        if row["component"] == TOTAL:
            found.setdefault(row["trait"], row)
    return found


def _heritability_cell(row: Row, has_cases: bool) -> Cell:
    on_liability = math.isfinite(number_in(row, LIABILITY["h2"]))
    h2, low, high = (number_in(row, LIABILITY[n] if on_liability else n) for n in _ESTIMATE)
    if not math.isfinite(h2):
        return Cell("NA", math.nan)
    scale = ", liability scale" if on_liability else ", 0/1 scale" if has_cases else ""
    return interval_cell(h2, low, high, ".2f", scale)


def trait_cell(section: TraitSection) -> Cell:
    return Cell(shortened(section.title, 60), anchor=section.anchor)


def _overview(section: TraitSection, h2: Row | None) -> Row:
    row: Row = {"trait": trait_cell(section), "smallest_p": section.strength or None}
    if h2 is not None:
        has_cases = section.log_odds or section.cases is not None
        row |= {"n": h2["n"], "heritability": _heritability_cell(h2, has_cases)}
    if section.scan is not None:
        row |= {
            "n": section.samples or row.get("n"),
            "cases": section.cases,
            "tests": section.tests,
        }
        row |= {"lambda": section.inflation} if section.max_p is None else {}
        row |= {"model": section.model_title, "transform": section.transform}
    count = len(section.significant)
    if section.was_clumped or section.clumped:
        row["loci"] = count
    elif section.scan is not None:
        row["peaks"] = Cell(f"over {MOST_LOCI}" if count > MOST_LOCI else str(count), count)
    if section.surviving is not None or (section.was_clumped and not count):
        row["surviving"] = len(section.surviving or ())
    if section.was_mapped or (section.was_clumped and not count):
        row["credible_sets"] = sum(len(window.sets()) for window in section.mapped)
    return row


def _findings(sections: Sequence[TraitSection], subject: str) -> list[str]:
    """The sentences that sum up the table."""
    if not (judged := [each for each in sections if each.scan or each.clumped]):
        return []
    if not (with_loci := [each for each in judged if each.significant]):
        return [f"{subject} has no significant locus."]
    loci = sum(len(each.clumped) for each in with_loci)
    kinds = [counted(loci, "significant locus", "significant loci")] if loci else []
    # Markers without positions cannot even be grouped into peaks.
    for noun, unmapped in (("significant peak", False), ("significant SNP", True)):
        unclumped = (each for each in with_loci if not each.clumped and each.unmapped == unmapped)
        if counts := [len(each.significant) for each in unclumped]:
            over = "over " if max(counts) > MOST_LOCI else ""
            kinds.append(over + counted(sum(min(n, MOST_LOCI) for n in counts), noun))
    what = "traits" if len({each.trait for each in judged}) == len(judged) else "scans"
    # Without their scans, the traits that have no locus are not known.
    among = f" of {len(judged):,}" if any(each.scan for each in judged) else ""
    where = f", in {len(with_loci):,}{among} {what}" if len(judged) > 1 else ""
    sentences = [f"{subject} has {' and '.join(kinds)}{where}."]
    if retested := [each for each in with_loci if each.surviving is not None]:
        count = sum(len(each.surviving or ()) for each in retested)
        total = sum(len(each.clumped) for each in retested)
        sentences.append(f"The stricter test under the whole kinship keeps {count:,} of {total:,}.")
    if sets := sum(len(window.sets()) for each in sections for window in each.mapped):
        sentences.append(f"Fine-mapping gives {counted(sets, 'credible set')}.")
    return sentences


def _caveats(sections: Sequence[TraitSection]) -> list[str]:
    """Where the loci that were counted are not those that pass the threshold of their scan."""
    bars = {each: each.threshold.neg_log10_p for each in sections if each.scan}
    passed = [(row["neg_log10_p"] or 0) >= bar for s, bar in bars.items() for row in s.clumped]
    sentences = []
    if not all(passed):
        sentences.append(
            f"Clumping used a laxer threshold than that for the whole scan, which {sum(passed):,} "
            f"of the {counted(len(passed), 'locus', 'loci')} would pass."
        )
    if cut := [each.title for each, bar in bars.items() if (each.max_p or 1) < 10**-bar]:
        sentences.append(
            f"For {listing(cut)}, --max-p was below the threshold, so significant loci may be "
            "missing."
        )
    if lost := [each.title for each in bars if each.has_unplaced_hit and not each.clumped]:
        sentences.append(f"For {listing(lost)}, significant SNPs without a position are left out.")
    return sentences


def add_summary(
    page: Page,
    sections: Sequence[TraitSection],
    tables: Sequence[Scan | SmallTable],
    h2: dict[str, Row],
    notes: Sequence[str],
) -> None:
    page.section("Summary")
    page.facts(_facts([table.record.of_scan for table in tables]))
    joint, single = ([s for s in sections if s.is_joint == wanted] for wanted in (True, False))
    sentences = _findings(single, "The analysis of each trait" if joint else "The study")
    subject = f"The joint test “{joint[0].title}”" if len(joint) == 1 else "Joint testing"
    sentences += _findings(joint, subject.replace(" “joint test”", ""))
    if sentences := sentences + _caveats(sections):
        page.paragraph(" ".join(sentences))
    for finding in marked(notes, FINDING_PREFIX):
        page.paragraph(finding)
    if warnings := marked(notes, WARNING_PREFIX):
        text = f"Before you rely on these results, read the {counted(len(warnings), 'warning')} in"
        page.pointer(text, CHECKS, CHECKS_ANCHOR)
    titles = {section.trait for section in sections}
    unscanned = [TraitSection(trait, trait) for trait in h2 if trait not in titles]
    if rows := [_overview(each, h2.get(each.trait)) for each in (*sections, *unscanned)]:
        names = list(_COLUMNS)
        if all(each.surviving is None for each in sections):
            names.remove("surviving")
        if not any(each.was_mapped for each in sections):
            names.remove("credible_sets")
        add_table(page, rows, names, most=MOST_TRAITS)
    page.paragraph(f"Drawn from {', '.join(table.name for table in tables)}.", aside=True)
