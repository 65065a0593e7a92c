"""One table of the loci of every trait, which shows those that traits share."""

from collections import defaultdict
from collections.abc import Sequence

from gwasbf.commands.report.cells import Row, add_table, chromosome_ranks
from gwasbf.commands.report.effects import odds_ratio
from gwasbf.commands.report.loci import MOST_LOCI, clump_of, same_variant
from gwasbf.commands.report.row_notes import explain_notes
from gwasbf.commands.report.sections import TraitSection
from gwasbf.commands.report.summary import trait_cell
from gwasbf.commands.report.wording import listing
from gwasbf.commands.report.zooms import complete
from gwasbf.core.chromosomes import canonical
from gwasbf.figures.page import Cell, Page
from gwasbf.figures.style import shortened

MOST_IN_TABLE, MOST_NAMED = 2000, 12
_COLUMNS = (
    *("trait", "locus", "snp", "chrom", "pos", "effect_allele", "beta", "odds_ratio"),
    *("neg_log10_p", "survives_kinship", "nearest_gene", "shared_with", "note"),
)

Found = tuple[TraitSection, Row]


def _significant_rows(sections: Sequence[TraitSection], leads: Sequence[Row]) -> list[Found]:
    """The scans' rows at the leads' positions that pass their own trait's threshold."""
    places, found = [(lead["chrom"], lead["pos"]) for lead in leads], []
    for scan in {id(each.scan): each.scan for each in sections if each.scan}.values():
        of_trait = {each.trait: each for each in sections if each.scan is scan}
        bars = {trait: each.threshold.neg_log10_p for trait, each in of_trait.items()}
        for part in scan.significant_at(places, min(bars.values())):
            passed = (row for row in part.to_pylist() if row["neg_log10_p"] >= bars[row["trait"]])
            found += [(of_trait[row["trait"]], row) for row in passed]
    return found


def _by_position(found: Sequence[Found]) -> dict[int, list[Found]]:
    grouped = defaultdict(list)
    for section, row in found:
        grouped[row["pos"]].append((section, row))
    return grouped


def _partners(loci: Sequence[Found], rows: dict[int, list[Found]]) -> list[list[Found]]:
    """For each locus: the loci that LD ties to it, then the rows where its lead is significant."""
    partners: list[list[Found]] = [[] for _ in loci]
    led_by = defaultdict(list)
    for index, (_, lead) in enumerate(loci):
        led_by[canonical(lead["chrom"]), lead["snp"]].append(index)
    for index, (_, lead) in enumerate(loci):
        chrom = canonical(lead["chrom"])
        tied = [other for name in clump_of(lead) for other in led_by.get((chrom, name), ())]
        tied += [i for i in led_by[chrom, lead["snp"]] if same_variant(loci[i][1], lead)]
        for other in sorted(tied):
            partners[index].append(loci[other])
            partners[other].append(loci[index])
    for found, (_, lead) in zip(partners, loci, strict=True):
        found += [each for each in rows.get(lead["pos"], ()) if same_variant(each[1], lead)]
    return partners


def _shared_with(section: TraitSection, partners: Sequence[Found]) -> str | None:
    numbers: dict[str, set[int]] = defaultdict(set)
    for other, row in partners:
        if other is not section:
            numbers[other.title] |= {row["locus"]} if "locus" in row else set()
    names = (
        f"{title} ({'locus' if len(each) == 1 else 'loci'} {listing(sorted(each))})"
        if each
        else title
        for title, each in sorted(numbers.items())
    )
    return listing(names, MOST_NAMED) or None


def _table_row(section: TraitSection, lead: Row, partners: Sequence[Found]) -> Row:
    name = Cell(shortened(lead["snp"], 60), query=lead["snp"] if section.scan else None)
    row = lead | {"trait": trait_cell(section), "snp": name}
    row |= {"pos": None} if section.unmapped else {}
    row |= {"odds_ratio": odds_ratio(lead, section.scan_record)} if section.log_odds else {}
    return row | {"shared_with": _shared_with(section, partners)}


def _listed(section: TraitSection) -> list[Row]:
    return section.significant if section.clumped else section.significant[:MOST_LOCI]


def add_all_loci(page: Page, sections: Sequence[TraitSection]) -> None:
    """The drawn sections must have completed their peaks."""
    loci = [(section, lead) for section in sections for lead in _listed(section)]
    if not (total := len(loci)):
        return
    loci = sorted(loci, key=lambda each: -(each[1]["neg_log10_p"] or 0))[:MOST_IN_TABLE]
    at_leads = _by_position(_significant_rows(sections, [lead for _, lead in loci]))
    for section, lead in loci:
        complete(lead, [row for owner, row in at_leads[lead["pos"]] if owner is section])
    ranks = chromosome_ranks(lead["chrom"] for _, lead in loci)
    loci.sort(key=lambda each: (ranks[each[1]["chrom"]], each[1]["pos"]))
    partners = _partners(loci, at_leads)
    rows = [_table_row(*each, others) for each, others in zip(loci, partners, strict=True)]
    page.section("Loci")
    which = "Every significant locus" if total == len(rows) else f"The strongest {len(rows):,} loci"
    if cut := [each.title for each in sections if len(_listed(each)) < len(each.significant)]:
        which = f"The significant loci, with only the {MOST_LOCI} strongest peaks of {listing(cut)}"
    text = f"{which}, in genome order."
    if any(not section.clumped and not section.by_set for section, _ in loci):
        text += " Rows without a locus number were not checked for LD, and may share a signal."
    if len({each.trait for each in sections if not each.is_joint}) > 1:
        # A joint test finds the traits' loci again, which does not make them shared.
        sharing = [
            any(other.trait != section.trait and not other.is_joint for other, _ in others)
            for (section, _), others in zip(loci, partners, strict=True)
            if not section.is_joint
        ]
        shared = sum(sharing)
        text += f" Loci of one trait that another shares: {shared:,} of {len(sharing):,}."
        if shared:
            text += " Traits can share a locus through two causes in LD; gwasbf coloc tests that."
    page.paragraph(text)
    add_table(page, rows, _COLUMNS, keys=3, most=MOST_IN_TABLE)
    explain_notes(page, rows)
