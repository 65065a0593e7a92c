"""The options of `assoc`."""

from gwasbf.core.errors import UsageError
from gwasbf.options.base import flag, option
from gwasbf.options.command import CLUSTERS, OUTPUT, Scheduling, Sharding
from gwasbf.options.grm import KINSHIP_IS_EXACT, Solving
from gwasbf.options.kinds import PATH, SWITCH, TEXT, choice, number, whole
from gwasbf.options.models import ModelOptions
from gwasbf.options.priors import Priors
from gwasbf.options.tails import Tails

FEWEST_DRAWS = 19  # with fewer, even the largest null maximum is exceeded over 5% of the time
_EXACT_ONLY = KINSHIP_IS_EXACT | {
    "--refit-h2": "each SNP would need a fit of its own",
    "--interaction": "its robust standard errors need the diagonal of V⁻¹",
    "--permutations": "each draw would need its own solve for every chromosome",
    "--coding genotypic": "one calibrated factor cannot serve two terms",
}


class AssocOptions(ModelOptions, Tails, Solving, Priors, Sharding, Scheduling, heading="Model"):
    """Test every SNP against every trait.

    Each row has the effect, a likelihood-ratio test, a Bayes factor and a posterior probability.

    Example:
      gwasbf assoc --bfile study --pheno study.pheno --covar study.covar --maf 0.01 --out scan.tsv
    """

    name, returns = "assoc", ("DataFrame", "A row for each SNP and trait.")
    writes = ("out", "save_null")

    asymptotic: bool = option(SWITCH, "Take p from χ², not from the exact F law.", False)
    coding: str = option(
        choice("additive", "dominant", "recessive", "genotypic"), "How genotypes count.", "additive"
    )
    interaction: str | None = option(TEXT, "Test each SNP's interaction with this covariate (G×E).")
    permutations: int | None = option(
        whole(FEWEST_DRAWS, 10**6), "Find genome-wide 5% thresholds from this many null scans."
    )
    mixture: bool = option(
        SWITCH,
        "Gain power by fitting the other chromosomes' large effects.",
        False,
        heading="Mixed model",
    )
    refit_h2: bool = option(
        SWITCH, "Fit h² again for every SNP, as GEMMA's p_lrt does.", False, heading="Mixed model"
    )
    save_null: str | None = option(
        PATH, "Save the null model for --null. Scans only with --out.", heading="Mixed model"
    )
    resume: bool = option(SWITCH, "Go on from where a killed run stopped.", False, heading=CLUSTERS)
    max_p: float | None = option(
        number(1e-300, 1), "Write only the rows whose p is at most this.", heading=OUTPUT
    )
    plot: str | None = option(
        PATH, "Manhattan and QQ plots: .png, .svg or .pdf. It may hold {trait}.", heading=OUTPUT
    )

    @property
    def exact_only(self) -> dict[str, str]:
        given = {flag(name) for name, value in vars(self).items() if value is not False}
        given.add(f"--coding {self.coding}")
        return super().exact_only | {
            name: why for name, why in _EXACT_ONLY.items() if name in given
        }

    def check(self) -> None:
        self.refuse_unless_mixed("refit_h2", "solver", "save_null", "mixture")
        if self.weights:
            unweighted = ("mixture", "refit_h2", "interaction", "permutations", "save_null")
            self.refuse(unweighted, "cannot be used with --weights; leave one out")
        if self.mixture:
            reason = "cannot be used with --mixture, which needs the other chromosomes' SNPs apart"
            self.refuse(["kinship", "no_loco"], f"{reason}; leave one out")
        if self.refit_h2:
            self.refuse(["asymptotic"], "is implied by --refit-h2; leave it out")
        if self.interaction is not None:
            reason = "does not apply to --interaction"
            self.refuse(["asymptotic", "refit_h2", "permutations", "noise_prior"], reason)
            if self.coding == "genotypic":
                raise UsageError(f"--coding genotypic {reason}; choose a coding with one term")
        self.refuse_exact_only(self.solver)
        if self.plot and (self.shard or self.resume):
            raise UsageError(
                "--plot needs the whole scan in one run; with --shard or --resume, give the "
                "finished table to `gwasbf report`"
            )
        self.require_file("shard", "resume")
        if self.save_null is not None:
            self.refuse(["null"], "cannot be used with --save-null")
            self.refuse(["shard", "resume"], "goes with --null, not with --save-null")
            if not self.writes_file:
                reason = "needs --out: without it, --save-null scans nothing"
                self.refuse(["plot", "permutations", "out_format"], reason)
