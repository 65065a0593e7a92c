"""The options of `meta`."""

from gwasbf.options.base import option
from gwasbf.options.command import TRAITS, Command
from gwasbf.options.kinds import SWITCH, TABLE, TEXT, TableSource, repeated
from gwasbf.options.priors import Priors
from gwasbf.options.sumstats import OtherTools

_REFUSED = {"noise_prior": "does not apply to `meta`, which takes each se as known"}


class MetaOptions(Command, Priors, OtherTools, heading="Scans"):
    """Meta-analyse scans, of gwasbf or of other tools.

    It lines up their alleles, and gives the common effect, heterogeneity and a Bayes factor that
    allows effects to differ.

    Examples:
      gwasbf meta north.tsv south.regenie.gz east.glm.linear --out meta.tsv
      gwasbf meta traits.tsv --correlated --out any.tsv
    """

    name, returns = "meta", ("DataFrame", "A row for each variant.")
    refused = _REFUSED

    results: "tuple[TableSource, ...]" = option(
        repeated(TABLE), "The scans' tables.", positional=True, required=True
    )
    correlated: bool = option(
        SWITCH, "The scans share samples: overlapping cohorts, traits or environments.", False
    )
    joint: bool = option(
        SWITCH,
        "Make p the test of an effect in any scan, beyond each one's λ, and give no common effect.",
        False,
    )
    trait: tuple[str, ...] = TRAITS
    label: str | None = option(
        TEXT, "The name in the table's column `trait`.", otherwise="the scans' own, or meta"
    )

    def check(self) -> None:
        if not self.correlated:
            self.refuse(["joint"], "needs --correlated")
