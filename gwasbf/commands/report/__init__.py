"""`report`: result tables as one HTML page that needs no network, or as a figure for a paper."""

import os

import pyarrow as pa

from gwasbf.commands.report.all_loci import add_all_loci
from gwasbf.commands.report.lookup import Lookup
from gwasbf.commands.report.methods import add_methods
from gwasbf.commands.report.notes import add_notes, read_notes
from gwasbf.commands.report.others import add_others, heritability_panels
from gwasbf.commands.report.scans import Scan, read_scan
from gwasbf.commands.report.sections import trait_sections
from gwasbf.commands.report.summary import add_summary, heritabilities
from gwasbf.commands.report.tables import SmallTable, kind_of, read_small_table
from gwasbf.commands.report.traits import add_trait_sections
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import WARNING_PREFIX, log, warnings_so_far
from gwasbf.core.messages import some
from gwasbf.core.streams import is_stream
from gwasbf.figures.page import Page
from gwasbf.figures.style import EXTENSIONS, Picture, require_matplotlib
from gwasbf.figures.variance import draw_shares
from gwasbf.io.atomic import Outputs
from gwasbf.io.gene_files import read_genes
from gwasbf.io.spool import Spool, open_spool
from gwasbf.io.tables.names import possible_names, with_commas
from gwasbf.options.commands.report import ReportOptions
from gwasbf.options.kinds import paths_among
from gwasbf.parallel.machine import Machine
from gwasbf.results.delivery import deliver_files
from gwasbf.results.reader import ResultTable
from gwasbf.results.scans import warn_of_filter
from gwasbf.results.sumstats import open_sumstats
from gwasbf.results.writer import TRAIT_FIELD
from gwasbf.scan.figure import ScanFigures


def _wants_page(options: ReportOptions) -> bool:
    out = options.out
    if out is not None and out.lower().endswith(EXTENSIONS):
        options.refuse(["title", "notes", "genes"], "applies only to the HTML page")
        return False
    if out == "-" and os.isatty(1):
        raise UsageError("give --out report.html, or a .png, .svg or .pdf file")
    if out is not None and not (is_stream(out) or out.lower().endswith((".html", ".htm"))):
        raise UsageError(f"--out {out}: the name must end in .html, .png, .svg or .pdf")
    if TRAIT_FIELD in (out or ""):
        raise UsageError(f"--out {out}: {TRAIT_FIELD} is for figures; choose traits with --trait")
    return True


def _warn_of_filter(table: ResultTable, scan: Scan) -> None:
    tests = {trait: points.tested for trait, points in scan.points.traits.items()}
    weak = {trait: points.weak for trait, points in scan.points.traits.items()}
    harm = "λ, the QQ plot and Bonferroni's threshold are wrong; give the whole scan"
    warn_of_filter(table, tests, weak, harm)


def _read(
    options: ReportOptions, spool: Spool | None, machine: Machine
) -> tuple[list[Scan], list[SmallTable]]:
    scans, tables = [], []
    with open_sumstats(options.results, options, repeats=True) as opened:
        for table in opened:
            traits = possible_names(options.trait, table.record.of_scan.traits, "--trait")
            if (kind := kind_of(table)) in ("assoc", "settest"):
                scans.append(read_scan(table, kind, traits, spool, machine))
                _warn_of_filter(table, scans[-1])
            else:
                tables.append(read_small_table(table, kind, traits, machine))
    found = set[str]().union(*(scan.traits for scan in scans), *(each.traits for each in tables))
    wanted = with_commas(options.trait, found, "--trait")
    if absent := [trait for trait in wanted if trait not in found]:
        raise GwasbfError(f"--trait: no table has the trait {some(absent)}; check its spelling")
    if not found and not any(len(each.rows) for each in tables):
        raise GwasbfError("the tables have no rows, so there is nothing to report")
    return scans, tables


def _page(
    scans: list[Scan],
    tables: list[SmallTable],
    title: str,
    notes: list[str],
    genes: pa.Table | None,
    machine: Machine,
) -> bytes:
    """The parts at the top are made last: the rows to look up get whatever room is left."""
    sections, h2 = trait_sections(scans, tables), heritabilities(tables)
    page, lookup = Page(title), Lookup(sections, machine)
    top, search = page.gap(), page.gap()
    add_trait_sections(page, sections, set(h2))
    add_others(page, tables, scans)
    add_notes(page, notes)
    add_methods(page, [*scans, *tables], sections)
    add_summary(top, sections, [*scans, *tables], h2, notes)
    add_all_loci(top, sections)
    lookup.add_to(search, genes, len(page.encode()))
    return page.encode()


def _figure(scans: list[Scan], tables: list[SmallTable], out: str, outputs: Outputs) -> None:
    sections = trait_sections(scans, [])
    shares = [each for each in tables if each.kind == "heritability" and len(each.rows)]
    if not sections and not shares:
        raise UsageError(
            f"--out {out}: a figure shows a scan or a heritability table; for others, give .html"
        )
    if sections:
        figures = ScanFigures(out, [section.title for section in sections], outputs)
        figures.draw([section.plot() for section in sections])
    else:
        panels = [panel for each in shares for panel in heritability_panels(each, [])]
        with Picture(out, outputs).draw(sum(panel.height for panel in panels)) as figure:
            draw_shares(figure, panels)
    if unused := [each.name for each in tables if sections or each.kind != "heritability"]:
        log.warning(f"The figure leaves out {some(unused)}; the .html page shows every table.")


def report(options: ReportOptions, machine: Machine) -> str | None:
    out, as_page = options.out, _wants_page(options)
    require_matplotlib()
    inputs = paths_among(*options.results, options.notes, options.genes)
    notes = read_notes(options.notes)
    genes = None if options.genes is None else read_genes(options.genes)
    with deliver_files(options, inputs) as delivery, open_spool() as spool:
        if out is not None and not as_page:
            _figure(*_read(options, None, machine), out, delivery)
            return None
        file = None if out is None else delivery.open(out)
        scans, tables = _read(options, spool, machine)
        # A page's readers do not see the log, and a filtered scan or a shard makes numbers wrong.
        notes += [
            line for text in warnings_so_far() if (line := WARNING_PREFIX + text) not in notes
        ]
        if not any(scan.kind == "assoc" for scan in scans):
            options.refuse(["genes"], "needs a scan of SNPs, in which to look genes up")
        page = _page(scans, tables, options.title, notes, genes, machine)
        if file is None:
            return page.decode()
        file.write(page)
    return None
