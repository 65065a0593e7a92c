"""The report's credible sets, each under the locus that it belongs to.

`finemap` fits overlapping loci as one window, and lists all its sets under the lowest number.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gwasbf.commands.report.cells import MOST_ROWS, Row, add_table, share_text
from gwasbf.commands.report.loci import FineMappedLocus, clump_of, same_variant
from gwasbf.core.messages import counted
from gwasbf.figures.page import Page

_COLUMNS = (
    *("locus", "lead_snp", "credible_set", "size", "purity", "set_log10_bf", "likeliest_snp"),
    *("pip", "chrom", "start", "end", "locus_survives", "fitted_locus", "note"),
)
_HOLDS_LEAD = "It holds the lead SNP."
_IN_CLUMP = "It does not hold the lead SNP, but overlaps its clump."
_NEAREST = "It is outside every locus's own SNPs, so it is listed under the nearest lead SNP."


@dataclass(frozen=True)
class PlacedSet:
    window: FineMappedLocus
    row: Row  # as `FineMappedLocus.sets` gives it
    lead: Row | None  # None if the window holds no lead
    tie: str  # how it is known to be that lead's

    @property
    def locus(self) -> int | None:
        return self.lead.get("locus") if self.lead else None

    @property
    def owner(self) -> str:
        if self.lead is None:
            return f"window {self.row['locus']} of finemap"
        if self.locus is None:
            return f"the peak at {self.lead['chrom']}:{self.lead['pos']:,}"
        return f"locus {self.locus}"

    def label(self, in_zoom_of: Row) -> str:
        whose = "" if self.lead is None or self.lead is in_zoom_of else f", of {self.owner}"
        return f"Set {self.row['credible_set']}: {counted(self.row['size'], 'SNP')}{whose}"


def _placed(window: FineMappedLocus, row: Row, leads: Sequence[Row]) -> PlacedSet:
    """With the lead that has the most of its probability: as a member, or else in its clump."""
    if not leads:
        return PlacedSet(window, row, None, "")
    members = row["members"]
    as_member = [[m["pip"] for m in members if same_variant(m, lead)] for lead in leads]
    in_clump = [[m["pip"] for m in members if m["snp"] in clump] for clump in map(clump_of, leads)]
    for tie, pips in ((_HOLDS_LEAD, as_member), (_IN_CLUMP, in_clump)):
        if any(pips):
            best = max(range(len(leads)), key=lambda index: (sum(pips[index]), len(pips[index])))
            return PlacedSet(window, row, leads[best], tie)
    nearest = min(leads, key=lambda lead: abs(lead["pos"] - row["pos"]))
    return PlacedSet(window, row, nearest, _NEAREST)


def place_sets(windows: Sequence[FineMappedLocus], leads: Sequence[Row]) -> list[PlacedSet]:
    """In each window's own order."""
    return [
        _placed(window, row, inside)
        for window in windows
        for inside in [list(filter(window.holds, leads))]
        for row in window.sets()
    ]


def _table_row(each: PlacedSet) -> Row:
    lead, fitted = each.lead or {}, each.row["locus"]
    return each.row | {
        "locus": each.locus,
        "lead_snp": lead.get("snp"),
        "likeliest_snp": each.row["snp"],
        "locus_survives": lead.get("survives_kinship"),
        "fitted_locus": fitted,
    }


def _list_members(page: Page, each: PlacedSet) -> None:
    row, owner = each.row, each.owner
    title = f"{owner[0].upper()}{owner[1:]}, set {row['credible_set']}"
    text = f"{counted(row['size'], 'SNP')}. {each.tie}"
    if each.locus not in (None, row["locus"]):
        text += f" It was fitted together with locus {row['locus']}."
    page.members(title, text, [f"{m['snp']} ({share_text(m['pip'])})" for m in row["members"]])


def add_sets(page: Page, sets: Sequence[PlacedSet], leads: Sequence[Row]) -> list[Row]:
    """In the order of the leads. Returns the table's rows."""
    order = {id(lead): index for index, lead in enumerate(leads)}
    sets = sorted(sets, key=lambda each: order.get(id(each.lead), len(order)))
    page.heading("Credible sets")
    if not sets:
        page.paragraph("Fine-mapping found none.")
        return []
    rows, names = list(map(_table_row, sets)), list(_COLUMNS)
    if all(row["locus"] == row["fitted_locus"] for row in rows):
        names.remove("fitted_locus")
    add_table(page, rows, names, keys=3)
    page.paragraph("The members of each set follow, each with its pip.", aside=True)
    for each in sets[:MOST_ROWS]:
        _list_members(page, each)
    return rows
