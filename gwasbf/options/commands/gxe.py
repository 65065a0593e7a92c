"""The options of `gxe`."""

from gwasbf.options.base import option, varied
from gwasbf.options.command import OUTPUT, Command
from gwasbf.options.kinds import PATH, TABLE, TableSource, repeated


class GxeOptions(Command, heading="Tables"):
    """List each locus's main effect, its test of G×E and its effect in each environment.

    It joins the scans of one trait that `run --environment` makes, at the lead SNPs of its loci.

    Example:
      gwasbf gxe --loci loci.tsv --main scan.tsv --environments each.tsv --plot effects.pdf
    """

    name, returns = "gxe", ("DataFrame", "A row for each locus.")

    loci: "tuple[TableSource, ...]" = option(
        repeated(TABLE),
        "A table of `loci`, of the means or of G×E. Repeat it for both.",
        required=True,
    )
    main: TableSource = option(TABLE, "The scan of the lines' means.", required=True)
    environments: TableSource = option(
        TABLE, "The scan of the table of `means --by-environment`.", required=True
    )
    joint: "TableSource | None" = option(
        TABLE, "The test of G×E: `meta --correlated --joint` of the scan of `means --contrasts`."
    )
    effects: str | None = option(
        PATH, "Write a row for each locus and environment here.", heading=OUTPUT
    )
    plot: str | None = option(
        PATH, "Draw each locus's effect by environment: .pdf, .svg or .png.", heading=OUTPUT
    )
    out: str | None = varied(Command.out, help="Write the table here: text, .gz or .parquet.")

    def check(self) -> None:
        self.require_distinct("out", "effects", "plot")
