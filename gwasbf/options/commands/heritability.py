"""The options of `heritability`."""

import os
from dataclasses import replace
from typing import Any

from gwasbf.options.base import option, varied
from gwasbf.options.command import Command
from gwasbf.options.grm import (
    KERNEL,
    LINEAR,
    MATRIX_IS_EXACT,
    MAX_RELATEDNESS,
    GrmOptions,
    Solving,
    refuse_beside_kinship,
)
from gwasbf.options.kinds import (
    FRACTION,
    TABLE,
    TableSource,
    choice,
    listed,
    number,
    repeated,
    table_or_series,
)
from gwasbf.options.ld_scores import LdScoreOptions
from gwasbf.options.study import StudyOptions

PCGC = "pcgc"
OVERSAMPLED = 2  # cases, or controls, this many times as common as in the population call for PCGC
GROUPING_RULES = ("chromosome", "maf")
_GROUPS = table_or_series("group")


def _grouping(value: Any) -> TableSource:
    if isinstance(value, str) and value.lower() in GROUPING_RULES:
        return value.lower()
    source = _GROUPS.parse(value)
    if isinstance(source, str) and source != "-" and not os.path.exists(os.path.expanduser(source)):
        raise ValueError("expected chromosome, maf, or a file that exists")
    return source


def _maf_edges(value: Any) -> tuple[float, ...]:
    """The ends, 0 and 0.5, go without saying."""
    edges = sorted(set(listed(number(0, 0.5)).parse(value)) - {0, 0.5})
    if not edges:
        raise ValueError("expected a frequency between 0 and 0.5")
    return tuple(edges)


class HeritabilityOptions(StudyOptions, Solving, LdScoreOptions, Command, heading="Model"):
    """Estimate each trait's SNP heritability.

    Each row has h², its standard error and 95% interval, and a test and Bayes factor against 0.
    Several components are fitted together, and their total is the row `all`.
    With --sumstats it uses LD score regression, whose intercept shows confounding.

    Examples:
      gwasbf heritability --bfile study --pheno study.pheno --covar study.covar
      gwasbf heritability --bfile study --pheno study.pheno --by chromosome
      gwasbf heritability --bfile study --pheno disease.pheno --prevalence 0.01
      gwasbf heritability --sumstats scan.tsv.gz --bfile reference
    """

    name, returns = "heritability", ("DataFrame", "A row for each trait and component.")

    method: str = option(
        choice("reml", "ml", PCGC),
        "Restricted or plain maximum likelihood, or PCGC regression for oversampled cases.",
        "reml",
        otherwise=f"reml; pcgc for cases over {OVERSAMPLED} times as common as --prevalence",
    )
    standardize: str = GrmOptions.standardize
    prevalence: float | None = option(
        FRACTION, "The share of cases in the population, for h² on the liability scale."
    )
    max_relatedness: float | None = MAX_RELATEDNESS
    by: "TableSource | None" = option(
        replace(_GROUPS, parse=_grouping, metavar="chromosome|maf|FILE"),
        "Split the SNPs by chromosome, by maf, or by a table of SNPs and their groups.",
    )
    maf_bins: tuple[float, ...] = option(
        replace(listed(FRACTION), parse=_maf_edges),
        "Edges for --by maf.",
        (0.01, 0.05, 0.1, 0.2, 0.3, 0.4),
        conditional=True,
    )
    kernel: tuple[str, ...] = KERNEL
    kinship: "tuple[TableSource, ...]" = varied(GrmOptions.kinship, kind=repeated(TABLE))
    intercept: float | None = option(
        number(0, ends=False),
        "Hold the intercept here: 1 is for a scan without confounding.",
        otherwise="estimated",
        heading=LdScoreOptions.headings["sumstats"],
    )

    @property
    def joint(self) -> bool:
        return self.by is not None or len(self.kinship) > 1 or len(self.kernel) > 1

    @property
    def rule(self) -> str | None:
        return self.by if isinstance(self.by, str) and self.by in GROUPING_RULES else None

    @property
    def exact_only(self) -> dict[str, str]:
        if self.kinship:
            return MATRIX_IS_EXACT
        kernel = f"--kernel {','.join(self.kernel)}"
        if self.joint:
            return {kernel if self.by is None else "--by": "one Lanczos run serves one kinship"}
        return {} if {*self.kernel} <= {*LINEAR} else {kernel: "that kernel is not XᵀX of SNPs"}

    def check(self) -> None:
        if self.sumstats:
            self.check_sumstats("prevalence", "intercept")
            return
        self.check_without_sumstats("intercept")
        if self.kinship:
            refuse_beside_kinship(self, "by", "kernel", "standardize")
        if self.by is not None:
            self.refuse(["kernel"], "cannot be used with --by, which splits the additive kernel")
        if self.rule != "maf":
            self.refuse(["maf_bins"], "applies only to --by maf")
        if self.joint and self.method == "ml":
            self.refuse(["method"], "ml is for one component; several are fitted by REML or PCGC")
        if self.method == PCGC and self.prevalence is None:
            self.refuse(["method"], "pcgc needs the population's share of cases; give --prevalence")
        self.refuse_exact_only(self.solver)
