"""The options of `report`."""

from gwasbf.options.base import option, varied
from gwasbf.options.command import NO_TABLE, TRAITS, Command
from gwasbf.options.kinds import PATH, TABLE, TEXT, TableSource, repeated
from gwasbf.options.sumstats import OtherTools


class ReportOptions(Command, OtherTools, heading="Contents"):
    """Draw results as one HTML page, or as a figure for a paper.

    The page needs no network. A figure holds the Manhattan and QQ plots alone.

    Examples:
      gwasbf report scan.tsv loci.tsv finemap.tsv h2.tsv --out report.html
      gwasbf report scan.tsv --out 'manhattan-{trait}.pdf'
    """

    name, returns = "report", ("str", "The page.")
    refused = NO_TABLE

    results: "tuple[TableSource, ...]" = option(
        repeated(TABLE),
        "Tables of gwasbf or other tools' scans, in any order, or - for standard input.",
        positional=True,
        required=True,
    )
    trait: tuple[str, ...] = TRAITS
    title: str = option(TEXT, "The page's heading.", "Genome-wide association report")
    genes: "TableSource | None" = option(
        TABLE, "Genes as GFF3, GTF or BED, so that a reader of the page can look up any of them."
    )
    notes: str | None = option(
        PATH,
        "Text for the page, one point a line. It may start with `Finding: ` or `Warning: `.",
    )
    out: str | None = varied(
        Command.out, help="Write .html, or .png, .svg or .pdf. A figure's name may hold {trait}."
    )
