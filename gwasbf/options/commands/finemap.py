"""The options of `finemap`."""

from gwasbf.core.errors import UsageError
from gwasbf.options.base import option, varied
from gwasbf.options.command import TRAITS, Command
from gwasbf.options.credible_sets import SetOptions
from gwasbf.options.grm import KINSHIP_IS_EXACT, GrmOptions, Solving
from gwasbf.options.kinds import TABLE, TableSource, number
from gwasbf.options.models import ModelOptions, model_option
from gwasbf.options.priors import Priors
from gwasbf.options.study import CohortOptions
from gwasbf.options.sumstats import OtherTools


class FinemapOptions(ModelOptions, Solving, SetOptions, OtherTools, heading="Fine-mapping"):
    """Find the SNPs of a locus that are likely to be causal, by SuSiE.

    Gives each SNP's inclusion probability, and a credible set for each of several effects. Name the
    loci with --loci or --region, and give the scan's traits, covariates, filters and model. Or give
    its --sumstats, and the genotypes then serve only for LD.

    Examples:
      gwasbf finemap --bfile study --pheno study.pheno --loci loci.tsv --out finemap.tsv
      gwasbf finemap --sumstats scan.tsv --bfile panel --loci loci.tsv --out finemap.tsv
    """

    name, returns = "finemap", ("DataFrame", "A row for each trait, locus and SNP.")

    loci: "TableSource | None" = option(
        TABLE, "A table of `gwasbf loci`. Or give --region, once for each locus."
    )
    sumstats: "TableSource | None" = option(
        TABLE, "A scan, of gwasbf or another tool, in place of traits and a model."
    )
    trait: tuple[str, ...] = varied(TRAITS, help="Use only these traits of --sumstats.")
    flank_kb: float = option(
        number(0, 1e9), "Added on either side of each locus.", 250.0, conditional=True
    )
    model: str = model_option(name, "linear")
    prior_sd: tuple[float, ...] = varied(Priors.prior_sd, default=None, otherwise="estimated")
    no_loco: bool = varied(
        GrmOptions.no_loco, help="Allow a GRM of one chromosome. It is always used whole."
    )

    @property
    def exact_only(self) -> dict[str, str]:
        return super().exact_only | ({} if self.kinship is None else KINSHIP_IS_EXACT)

    def check(self) -> None:
        if bool(self.region) == (self.loci is not None):
            raise UsageError("give either --region CHR:START-END or --loci FILE")
        if self.loci is None:
            self.refuse(["flank_kb"], "applies only to --loci")
        if self.sumstats is None:
            self.refuse(["trait", *OtherTools.declared], "applies only to --sumstats")
        else:
            shared = CohortOptions.declared | Command.declared
            of_tests = (n for n in ModelOptions.declared | Solving.declared if n not in shared)
            self.refuse(of_tests, "does not apply to --sumstats, whose tests are already done")
        self.refuse_unless_mixed("solver")
        self.refuse_exact_only(self.solver)
