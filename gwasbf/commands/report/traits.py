"""The report's section on each trait: its scan, its top loci and their credible sets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gwasbf.commands.report.cells import Row, add_table
from gwasbf.commands.report.credible_sets import add_sets, place_sets
from gwasbf.commands.report.effects import effect_scale, odds_ratio
from gwasbf.commands.report.loci import MOST_LOCI
from gwasbf.commands.report.row_notes import corrects_tails, explain_notes
from gwasbf.commands.report.scans import Scan
from gwasbf.commands.report.sections import TraitSection
from gwasbf.commands.report.zooms import Frame, zooms_of
from gwasbf.core.log import log
from gwasbf.figures.page import Page
from gwasbf.figures.scan import ScanPlot, draw_scans, scans_height
from gwasbf.figures.style import png_of
from gwasbf.stats.tails import p_text

MOST_IN_FULL, MOST_SECTIONS = 12, 60  # traits. Beyond the first number, every section is brief.
ZOOM_POINTS, MOST_IN_ZOOM, LEAST_IN_ZOOM = 50_000, 3000, 30  # in the page, and in one zoom
_LOCO_NOTE = (
    " The kinship leaves out the tested chromosome, so a polygenic trait has λ above 1 without any "
    "confounding."
)
_OF_LEAD = (
    *("mask", "effect_allele", "other_allele", "eaf", "eaf_cases", "eaf_controls", "odds_ratio"),
    *("beta", "se", "neg_log10_p", "beta_joint", "neg_log10_p_joint", "neg_log10_p_whole_kinship"),
    *("survives_kinship", "direction", "i2", "neg_log10_p_het", "log10_bf", "ppa", "n_snps"),
    *("nearest_gene", "note"),
)


def _any_joint(loci: Sequence[Row]) -> bool:
    """Whether --joint tested any lead beside another. A lone lead's row repeats the scan's."""
    return any(row.get("neg_log10_p_joint") not in (None, row["neg_log10_p"]) for row in loci)


def _add_facts(page: Page, section: TraitSection, scan: Scan, has_h2: bool) -> None:
    """`has_h2`: the page has the trait's heritability, which the null's would only rival."""
    stated, ratio = section.stated, section.inflation
    # A logistic mixed model's is of the log odds, and is too low to pass for the trait's.
    h2 = None if has_h2 or section.log_odds else stated.get("h2")
    of_what = "under the null"
    if stated.get("mixture", {}).get("used"):
        of_what = "of what the large effects leave"
    share = scan.record.of_trait(section.trait).get("share")
    facts = {
        "Model": section.model_title,
        "--transform": section.transform,
        "Samples": f"{section.samples:,}" if section.samples else None,
        "Cases": None if section.cases is None else f"{section.cases:,}",
        "Sets tested" if section.by_set else "SNPs tested": f"{section.tests:,}",
        "Inflation λ": f"{ratio:.3f}" if ratio >= 0 else None,
        "Threshold for p": p_text(section.threshold.neg_log10_p),
        "Smallest p": p_text(section.strength) if section.points.tested else None,
        f"h² {of_what}": None if h2 is None else f"{h2:.3f}",
        "Share of SNPs associated": f"{share:.2g}" if share else None,
    }
    page.facts({name: value for name, value in facts.items() if value})
    if section.is_joint:
        page.paragraph(
            f"One test of whether a SNP has an effect in any of {len(stated.get('scans', ())):,} "
            "scans. It has no effect size of its own."
        )


def _add_plots(page: Page, section: TraitSection, plot: ScanPlot, brief: bool) -> None:
    points = section.points
    if brief:
        plot = replace(plot, log10_bf=np.full(len(plot.strength), np.nan))
    image = png_of(lambda figure: draw_scans(figure, [plot]), scans_height([plot]))
    plots = "Manhattan and QQ plots" if plot.quantiles else "Manhattan plots"
    page.image(image, f"{plots} of {section.title}", few_colours=brief)
    text = "The QQ plot's band holds 95% of each quantile if all tests are null and independent."
    if section.stated.get("leave_one_out") and section.inflation > 1.1:
        text += _LOCO_NOTE
    remarks = [] if brief else [text]
    if section.max_p is not None:
        remarks = [
            f"The scan kept only the {points.tested:,} SNPs with p ≤ {section.max_p:g} (--max-p). "
            "The plots, peaks and zooms show no others, and there is no QQ plot or λ."
        ]
    if points.unplaced:
        remarks.append(f"{points.unplaced:,} SNPs have no position, and are in no locus.")
    if remarks:
        page.paragraph(" ".join(remarks), aside=True)


def _how_found(section: TraitSection) -> str:
    leads = section.leads
    if section.clumped:
        how = f"{len(leads):,} found by LD clumping."
        if _any_joint(leads):
            how += " Each is significant given the others on its chromosome: see “p, joint”."
        return how
    if section.scan is None:
        return "Each fine-mapped locus, by its likeliest SNP."
    how = f"Each peak is the strongest within {section.reach / 1e6:g} Mb."
    how = "The markers have no positions." if section.unmapped else how
    passed = sum(peak["neg_log10_p"] >= section.threshold.neg_log10_p for peak in leads)
    count = f"Over {MOST_LOCI}" if passed > MOST_LOCI else f"{passed} of these {len(leads)}"
    how += f" {count} pass the threshold."
    if section.was_clumped:
        return f"The table of loci has none for this trait, so these are peaks. {how}"
    if not section.by_set:
        how += " Peaks may be in LD: for independent signals, add the table of gwasbf loci."
    return how


def _add_verdict(page: Page, section: TraitSection) -> None:
    if (surviving := section.surviving) is None:
        return
    count, total = len(surviving), len(section.clumped)
    text = f"Loci that stay significant under the whole kinship: {count:,} of {total:,}."
    if count < total:
        text += (
            " Those marked “no” may be only the polygenic background, that is, many small effects "
            "along their chromosome. Do not take them for genes without more evidence."
        )
    page.paragraph(text)


def _add_scale(page: Page, section: TraitSection, rows: Sequence[Row]) -> None:
    if section.scan is not None and any(row.get("beta") is not None for row in rows):
        record, log_odds = section.scan_record, section.log_odds
        page.paragraph(effect_scale(record, section.trait, section.samples, log_odds), aside=True)
    if (section.log_odds or section.cases) and not any("eaf_cases" in row for row in rows):
        page.paragraph(
            "For allele frequencies in cases and in controls, add the table of gwasbf loci "
            "--case-frequencies.",
            aside=True,
        )


def _add_leads(page: Page, section: TraitSection, rows: list[Row], zooms: list[Row]) -> None:
    position = () if section.unmapped else ("start", "end") if section.by_set else ("pos",)
    names = ["locus", "set" if section.by_set else "snp", "chrom", *position, *_OF_LEAD]
    if not _any_joint(section.clumped):
        names = [name for name in names if not name.endswith("_joint")]
    if section.by_set:
        rows = [row | {"set": row["snp"]} for row in rows]
    else:
        _add_scale(page, section, rows)
    if section.log_odds:
        rows = [row | {"odds_ratio": odds_ratio(row, section.scan_record)} for row in rows]
    add_table(page, rows, names, [] if section.unmapped else zooms, keys=2)


def _rows_shown(section: TraitSection) -> list[Row]:
    """The leads, then the likeliest SNP of each fine-mapped window that has none."""
    unled = (each for each in section.mapped if not any(map(each.holds, section.leads)))
    extra = [each.rows.select(["chrom", "pos", "snp"]).slice(0, 1).to_pylist()[0] for each in unled]
    return [*section.leads, *extra][:MOST_LOCI]


def _add_loci(page: Page, section: TraitSection, plot: ScanPlot | None, most_points: int) -> None:
    if not (rows := _rows_shown(section)):
        return
    frames = [Frame.of(lead, section.mapped, section.reach) for lead in rows]
    zooms = zooms_of(frames, section.scan, section.trait, most_points)
    sets = place_sets(section.mapped, section.leads)
    lines = {"strength": plot.p_line, "log10_bf": plot.bf_line} if plot else {}
    for frame, zoom in zip(frames, zooms, strict=True):
        zoom["trait"] = section.title
        zoom["lines"] = {name: line.height for name, line in lines.items() if line}
        zoom["sets"] = [each.label(frame.lead) for each in sets if each.window is frame.mapped]
    page.heading("Top loci")
    _add_verdict(page, section)
    cut = f" The first {MOST_LOCI} are shown." if len(rows) == MOST_LOCI else ""
    page.paragraph(_how_found(section) + cut, aside=True)
    _add_leads(page, section, rows, zooms)
    listed = add_sets(page, sets, section.leads) if section.mapped else []
    explain_notes(page, [*rows, *listed], corrects_tails(section.scan_record))


def drawn_sections(sections: Sequence[TraitSection]) -> list[TraitSection]:
    """In their own order. Each gets its `anchor`."""
    strongest = sorted(range(len(sections)), key=lambda index: -sections[index].strength)
    drawn = [sections[index] for index in sorted(strongest[:MOST_SECTIONS])]
    for number, section in enumerate(drawn, 1):
        section.anchor = f"trait-{number}"
    return drawn


def add_trait_sections(page: Page, sections: Sequence[TraitSection], with_h2: set[str]) -> None:
    drawn = drawn_sections(sections)
    if len(drawn) < len(sections):
        text = (
            f"Of {len(sections):,} traits, the {MOST_SECTIONS} with the smallest p are drawn; "
            "choose others with --trait."
        )
        page.paragraph(text)
        log.warning(text)
    brief = len(drawn) > MOST_IN_FULL
    with_loci = [each for each in drawn if not brief or each.significant or each.mapped]
    n_zooms = max(sum(len(_rows_shown(each)) for each in with_loci), 1)
    most_points = max(min(ZOOM_POINTS // n_zooms, MOST_IN_ZOOM), LEAST_IN_ZOOM)
    for section in drawn:
        page.section(section.title, anchor=section.anchor, listed=not brief)
        plot = section.plot() if section.scan else None
        if section.scan and plot:
            _add_facts(page, section, section.scan, section.trait in with_h2)
            _add_plots(page, section, plot, brief)
        if section in with_loci:
            _add_loci(page, section, plot, most_points)
