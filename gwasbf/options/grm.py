"""The options of the genomic relationship matrix (GRM), and of the solver that works with it."""

from dataclasses import replace
from typing import Any

from gwasbf.core.errors import UsageError
from gwasbf.options.base import Options, option, varied
from gwasbf.options.kinds import (
    NAMES,
    PATH,
    PREFIXES,
    SWITCH,
    TABLE,
    TEXT,
    TableSource,
    choice,
    listed,
    number,
)
from gwasbf.options.study import VARIANT_QC

EXACT, ITERATIVE = "exact", "iterative"
MATRIX_IS_EXACT = {"--kinship": "it works from SNPs, not from a matrix"}
KINSHIP_IS_EXACT = {"--kinship": MATRIX_IS_EXACT["--kinship"] + "; give them with --kinship-bfile"}
FROM_SE = "se"  # as --weights
WEIGHTS_ARE_EXACT = {"--weights": "it takes every residual to have one variance"}
CODING = {  # whose products each kernel starts from
    "additive": "additive",
    "dominance": "dominance",
    "epistasis": "additive",
    "gaussian": "additive",
}
LINEAR = ("additive", "dominance")  # the kernels that are their products


def _kernel_names(value: Any) -> tuple[str, ...]:
    names = listed(choice(*CODING)).parse(value)
    if len(set(names)) < len(names):
        raise ValueError("expected each kernel once")
    return names


KERNEL = option(
    replace(NAMES, parse=_kernel_names), f"Any of {', '.join(CODING)}.", otherwise="additive"
)
STANDARDIZE = option(choice("unit", "hwe"), "Scale the GRM's SNPs by their SD or by √2pq.", "unit")
MAX_RELATEDNESS = option(
    number(0, ends=False), "Drop one of each pair with a higher kinship (siblings have 0.5)."
)


def refuse_beside_kinship(options: Options, *names: str) -> None:
    """These options, and those that choose SNPs, where the GRM is all that SNPs would serve."""
    of_snps = [*names, "extract", "exclude", "chr", "region", *VARIANT_QC]
    options.refuse(of_snps, "cannot be used with --kinship, whose matrix is already built")


class GrmOptions(Options, heading="Mixed model"):
    kinship: "TableSource | None" = option(
        TABLE, "A GRM: GCTA's prefix, GEMMA's matrix, a labelled table or what `kinship` returned."
    )
    kinship_bfile: tuple[str, ...] = option(PREFIXES, "Build the GRM from these SNPs.")
    standardize: str = varied(STANDARDIZE, conditional=True)
    no_loco: bool = option(SWITCH, "Keep the tested chromosome in the GRM.", False)
    weights: str | None = option(
        TEXT,
        "Weight the samples by this column of --pheno, such as their numbers of plots. "
        f"`{FROM_SE}` takes 1/se² from the table of `means`.",
        metavar="COLUMN",
    )
    null: str | None = option(PATH, "Use the null model that `assoc --save-null` wrote.")


class Solving(Options, heading="Mixed model"):
    solver: str = option(
        choice("auto", EXACT, ITERATIVE),
        "Iterative is for large cohorts, and auto chooses by size and memory.",
        "auto",
    )

    @property
    def exact_only(self) -> dict[str, str]:
        """The options given that only the exact solver serves, each with the reason."""
        return WEIGHTS_ARE_EXACT if isinstance(self, GrmOptions) and self.weights else {}

    def refuse_exact_only(self, solver: str, origin: str = "--solver iterative") -> None:
        if solver == ITERATIVE:
            for name, reason in self.exact_only.items():
                raise UsageError(f"{name} cannot be used with {origin}: {reason}")
