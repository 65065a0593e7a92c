"""The options of `loci`."""

from gwasbf.core.errors import UsageError
from gwasbf.options.base import option, varied
from gwasbf.options.command import TRAITS, ReadsScan
from gwasbf.options.grm import Solving
from gwasbf.options.kinds import FRACTION, SWITCH, TABLE, TableSource, number
from gwasbf.options.models import MIXED_FLAG, ModelOptions
from gwasbf.options.study import CohortOptions, StudyOptions

_REFUSED = {
    "null": "cannot be used with `loci`; give the options that fitted it",
}


class LociOptions(ModelOptions, Solving, ReadsScan, heading="Clumping"):
    """Group a scan's significant SNPs into loci, by LD clumping.

    One strong signal can give several clumps, and --joint keeps only the independent ones. After a
    mixed-model scan, --whole-kinship shows which loci are more than a polygenic background. Give
    either option the scan's traits, covariates and filters.

    Examples:
      gwasbf loci scan.tsv --bfile study --genes genes.gff3.gz --out loci.tsv
      gwasbf loci scan.tsv --bfile study --pheno study.pheno --joint --out loci.tsv
    """

    name, returns = "loci", ("DataFrame", "A row for each locus.")
    refused = _REFUSED

    clump_p1: float | None = option(
        number(1e-300, 1), "Largest p of a lead SNP.", otherwise="the scan's, or Bonferroni's"
    )
    clump_p2: float = option(number(1e-300, 1), "Largest p of a locus's other SNPs.", 0.01)
    clump_r2: float = option(FRACTION, "Least r² with the lead SNP.", 0.1)
    clump_kb: float = option(number(0.001, 1e9), "Window on either side of the lead SNP.", 250.0)
    genes: "TableSource | None" = option(
        TABLE, "GFF3, GTF or BED: name each locus's nearest genes."
    )
    trait: tuple[str, ...] = TRAITS
    joint: bool = option(
        SWITCH, "Keep the leads that are significant given one another.", False, heading="Model"
    )
    whole_kinship: bool = option(
        SWITCH, "Test each lead SNP again, with its chromosome in the GRM.", False, heading="Model"
    )
    case_frequencies: bool = option(
        SWITCH,
        "Give each lead SNP's frequency in cases and in controls, from the scan's traits and "
        "covariates. --joint and --whole-kinship do so too.",
        False,
        heading="Model",
    )
    model: str = varied(ModelOptions.model, help="The model of those tests. auto is the scan's.")

    def check(self) -> None:
        if not (self.joint or self.whole_kinship):
            of_tests = ModelOptions.declared | Solving.declared
            shared = CohortOptions.declared | ReadsScan.declared
            shared |= StudyOptions.declared if self.case_frequencies else {}
            reason = "applies only to --whole-kinship and --joint"
            self.refuse((name for name in of_tests if name not in shared), reason)
        if not self.joint:
            self.refuse(["no_loco"], "is implied by --whole-kinship; leave it out")
        if self.whole_kinship and self.model != "auto" and not self.is_mixed:
            raise UsageError(f"--whole-kinship needs {MIXED_FLAG}")
