"""The options of `means`."""

from gwasbf.options.base import option, varied
from gwasbf.options.command import OUTPUT, Command
from gwasbf.options.kinds import NAMES, PATH, SWITCH, TEXT, TableSource
from gwasbf.options.study import Tables


class MeansOptions(Command, heading="Records"):
    """Find each line's adjusted mean from repeated records, to use as --pheno.

    Least squares takes out the effects of trials, blocks and other factors. Each trait gets its
    means and a column se(TRAIT). The log and the run record give its broad-sense heritability.

    Examples:
      gwasbf means --pheno plots.csv --factors trial,trial:block --out means.tsv
      gwasbf means --pheno plots.csv --environment trial --factors block --out means.tsv
    """

    name, returns = "means", ("DataFrame", "A row for each line, which `pheno` takes.")

    pheno: TableSource = varied(
        Tables.pheno,
        help="A table with a row for each plot or record.",
        otherwise=None,
        required=True,
    )
    pheno_name: tuple[str, ...] = varied(Tables.pheno_name, otherwise="all numeric measurements")
    id_column: str | None = Tables.id_column
    where: tuple[str, ...] = Tables.where
    missing_code: tuple[str, ...] = Tables.missing_code
    factors: tuple[str, ...] = option(
        NAMES, "Columns to adjust for. Write trial:block where each trial has its own blocks."
    )
    environment: str | None = option(
        TEXT,
        "First average the replicates in each level of this column, or of two as in site:year. "
        "--factors are nested in it.",
        metavar="COLUMN",
    )
    transform: str | None = varied(
        Tables.transform, help="First take the logarithm or the inverse normal of all the records."
    )
    centre_sets: bool = option(
        SWITCH, "Keep sets of lines that share no trial, and give every set the same mean.", False
    )
    by_environment: str | None = option(
        PATH, "Write each line's value in each environment here.", heading=OUTPUT
    )
    contrasts: str | None = option(
        PATH, "Write the contrasts between environments here, for a test of G×E.", heading=OUTPUT
    )
    out: str | None = varied(Command.out, help="Write the table here: text, .gz or .parquet.")

    def check(self) -> None:
        if self.environment is None:
            self.refuse(["by_environment", "contrasts"], "needs --environment")
        self.require_distinct("out", "by_environment", "contrasts")
