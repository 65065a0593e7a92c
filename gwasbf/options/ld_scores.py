"""The options of LD score regression."""

from gwasbf.core.errors import UsageError
from gwasbf.options.base import option
from gwasbf.options.command import TRAITS, Command
from gwasbf.options.genotypes import FORMAT_FLAGS
from gwasbf.options.kinds import PATH, TABLE, TableSource, number, repeated
from gwasbf.options.study import CohortOptions
from gwasbf.options.sumstats import OtherTools

LDSC = "ldsc"  # the `method` of its rows


class LdScoreOptions(CohortOptions, OtherTools, heading="LD score regression"):
    sumstats: "tuple[TableSource, ...]" = option(
        repeated(TABLE), "A scan, of gwasbf or another tool. Repeat it for several."
    )
    trait: tuple[str, ...] = TRAITS
    ld_scores: str | None = option(
        PATH, "LDSC's folder or prefix of LD scores, in place of genotypes.", metavar="PREFIX"
    )
    ld_window_kb: float | None = option(
        number(0.001, 1e6),
        "Sum the genotypes' LD this far on either side.",
        otherwise="as far as it reaches, and at least 1000",
    )

    def check_without_sumstats(self, *of_scans: str) -> None:
        """`of_scans` are the command's own options that need --sumstats."""
        own = (name for name in LdScoreOptions.declared if name not in CohortOptions.declared)
        self.refuse([*own, *of_scans], "applies only to --sumstats")

    def check_sumstats(self, *of_scans: str) -> None:
        """`of_scans` are the command's own options that apply to --sumstats."""
        self.refuse(["pheno_name"], "does not apply to --sumstats; choose traits with --trait")
        taken = {*LdScoreOptions.declared, *Command.declared, *of_scans}
        self.refuse((n for n in self.declared if n not in taken), "does not apply to --sumstats")
        if self.ld_scores is not None:
            reason = "does not apply to --ld-scores, which takes the place of genotypes"
            self.refuse([*CohortOptions.declared, "ld_window_kb"], reason)
        elif not self.has_genotypes:
            raise UsageError(
                f"--sumstats needs LD: give --ld-scores, or genotypes with {FORMAT_FLAGS}"
            )
