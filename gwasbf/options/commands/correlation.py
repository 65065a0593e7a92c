"""The options of `correlation`."""

from gwasbf.core.errors import UsageError
from gwasbf.options.base import varied
from gwasbf.options.command import Command
from gwasbf.options.grm import (
    MATRIX_IS_EXACT,
    MAX_RELATEDNESS,
    GrmOptions,
    Solving,
    refuse_beside_kinship,
)
from gwasbf.options.kinds import TableSource
from gwasbf.options.ld_scores import LdScoreOptions
from gwasbf.options.study import StudyOptions, Tables


class CorrelationOptions(StudyOptions, Solving, LdScoreOptions, Command, heading="Model"):
    """Estimate the genetic correlation of each pair of traits.

    From the traits, and genotypes or a kinship, it uses bivariate REML, which also gives the
    residual correlation. With --sumstats it uses LD score regression. Either way, the traits may
    be on the same, overlapping or separate samples.

    Examples:
      gwasbf correlation --bfile study --pheno study.pheno --covar study.covar
      gwasbf correlation --kinship pedigree.csv --pheno yields.csv --out rg.tsv
      gwasbf correlation --sumstats bmi.tsv.gz --sumstats t2d.tsv.gz --ld-scores eur_w_ld_chr
      gwasbf correlation --sumstats scan.tsv --bfile study --out rg.tsv
    """

    name, returns = "correlation", ("DataFrame", "A row for each pair of traits.")

    pheno = varied(Tables.pheno, otherwise=None)
    kinship: "TableSource | None" = GrmOptions.kinship
    standardize: str = GrmOptions.standardize
    max_relatedness: float | None = MAX_RELATEDNESS
    out: str | None = varied(
        Command.out, help="Write the table here. The name may end in .gz or .parquet."
    )

    @property
    def exact_only(self) -> dict[str, str]:
        return {} if self.kinship is None else MATRIX_IS_EXACT

    def check(self) -> None:
        if "{trait}" in (self.out or ""):
            raise UsageError(f"--out {self.out}: a row is of two traits, so leave out {{trait}}")
        if self.sumstats:
            self.check_sumstats()
            return
        if self.pheno is None:
            raise UsageError(
                "give the traits with --pheno, or their scans with --sumstats A --sumstats B"
            )
        self.check_without_sumstats()
        if self.kinship is not None:
            refuse_beside_kinship(self, "standardize")
        self.refuse_exact_only(self.solver)
