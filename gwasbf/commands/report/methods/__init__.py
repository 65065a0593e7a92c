"""A paper's methods, from run records. They say only what those state, and each thing once."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from gwasbf.commands.report.methods import follow_up, scans, variance
from gwasbf.commands.report.methods.references import cited_in
from gwasbf.commands.report.methods.study import preparation
from gwasbf.commands.report.scans import Scan
from gwasbf.commands.report.sections import TraitSection
from gwasbf.commands.report.tables import SmallTable
from gwasbf.commands.report.wording import listing
from gwasbf.figures.page import Page
from gwasbf.results.record import RunRecord, Section

NAMED_TRAITS = 12
_ORDER = ("assoc", "settest", "loci", "finemap", "effects", "heritability", "correlation", "pca")
_PREPARED = ("assoc", "settest", "finemap", "heritability", "correlation")
_WRITERS: dict[str, Callable[[RunRecord], list[str]]] = {
    "assoc": scans.assoc,
    "settest": scans.settest,
    "finemap": follow_up.finemap,
    "effects": follow_up.environments,
    "heritability": variance.heritability,
    "correlation": variance.correlation,
    "pca": variance.pca,
}


@dataclass(frozen=True)
class _Account:
    """Of one table."""

    name: str
    label: str
    sentences: list[str]
    preparation: list[str] | None = None  # None if it was not made from traits and genotypes


def _narrowed(record: RunRecord, traits: Collection[str]) -> RunRecord:
    """A record is of the whole run, and a table or a page may have only some of its traits."""

    def shown(by_trait: Section) -> Section:
        return {name: value for name, value in by_trait.items() if name in traits}

    sizes = {"samples_analysed": shown(record.counts.get("samples_analysed", {}))}
    scan = record.scan and _narrowed(RunRecord.from_json(record.scan), traits).to_json()
    return replace(record, traits=shown(record.traits), counts=record.counts | sizes, scan=scan)


def _sentences(kind: str, record: RunRecord, sections: Sequence[TraitSection]) -> list[str]:
    if kind == "loci":
        return follow_up.loci(record, sections)
    if kind in _WRITERS:
        return _WRITERS[kind](record)
    return [f"We used the {record.command} command."]


def _account(table: Scan | SmallTable, sections: Sequence[TraitSection]) -> _Account:
    name, traits, record, prepared = table.name, table.traits, table.record, None
    sentences = [f"No run record goes with {name}, so its methods are not described."]
    try:
        if record:
            record = _narrowed(record, traits) if traits else record
            sentences, origin = _sentences(table.kind, record, sections), record.of_scan
            if origin.command in _PREPARED and not origin.option("sumstats"):
                prepared = preparation(origin)
    except (KeyError, TypeError, AttributeError, ValueError):
        sentences = [f"The run record of {name} is incomplete, so its methods are not described."]
    sentences += scans.thresholds([section for section in sections if section.scan is table])
    label = f"{name} ({', '.join(sorted(traits))})" if 0 < len(traits) <= NAMED_TRAITS else name
    return _Account(name, label, sentences, prepared)


def _said_once(told: Sequence[tuple[str, list[str]]]) -> Iterator[str]:
    """From each table's label and sentences: a paragraph for each set of tables that share some."""
    tables: dict[str, list[int]] = {}
    for index, (_, sentences) in enumerate(told):
        for sentence in dict.fromkeys(sentences):
            tables.setdefault(sentence, []).append(index)
    paragraphs: dict[tuple[int, ...], list[str]] = {}
    for sentence, indices in tables.items():
        paragraphs.setdefault(tuple(indices), []).append(sentence)
    # Where its first sentence stands in its own table's account.
    order = {shared: told[shared[0]][1].index(own[0]) for shared, own in paragraphs.items()}
    for number, shared in enumerate(sorted(paragraphs, key=lambda each: (order[each], len(each)))):
        label = f"{listing(dict.fromkeys(told[index][0] for index in shared))}: "
        if len(shared) == len(told):
            label = "In each of these: " if number else ""
        yield label + " ".join(paragraphs[shared])


def methods_paragraphs(
    tables: Sequence[Scan | SmallTable], sections: Sequence[TraitSection]
) -> list[str]:
    kinds = dict.fromkeys([*_ORDER, *(table.kind for table in tables)])
    # With no locus, nothing was fitted.
    told = [table for table in tables if table.traits or table.kind != "finemap"]
    accounts = [[_account(table, sections) for table in told if table.kind == k] for k in kinds]
    prepared = [a for of_kind in accounts for a in of_kind if a.preparation is not None]
    steps = [(account.name, account.preparation or []) for account in prepared]
    paragraphs = list(_said_once(steps))
    for of_kind in accounts:
        paragraphs += _said_once([(a.label, a.sentences) for a in of_kind])
    if versions := sorted({table.record.of_scan.version for table in tables} - {""}):
        paragraphs.append(f"The software was gwasbf {listing(versions)}.")
    return paragraphs


def add_methods(
    page: Page, tables: Sequence[Scan | SmallTable], sections: Sequence[TraitSection]
) -> None:
    page.section("Methods")
    for text in (paragraphs := methods_paragraphs(tables, sections)):
        page.paragraph(text)
    if papers := cited_in(" ".join(paragraphs)):
        page.heading("References")
        page.points(papers)
