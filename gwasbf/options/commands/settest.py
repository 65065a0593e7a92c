"""The options of `settest`."""

from typing import Any

from gwasbf.core.errors import UsageError
from gwasbf.options.base import option
from gwasbf.options.command import Sharding
from gwasbf.options.grm import KINSHIP_IS_EXACT, Solving
from gwasbf.options.kinds import (
    FRACTION,
    PATH,
    TABLE,
    Kind,
    TableSource,
    choice,
    listed,
    number,
    pair,
    repeated,
    whole,
)
from gwasbf.options.models import ModelOptions, model_option
from gwasbf.options.tails import Tails

_LONGEST = 10**12  # base pairs
SINGLETON = "singleton"
COMBINED = "combined"  # the `mask` of the row that sums up a set's masks


def split_mask(text: str) -> tuple[str, tuple[str, ...]]:
    name, _, rest = text.partition("=")
    labels = tuple(filter(None, map(str.strip, rest.split(","))))
    if len(name.split()) != 1 or not labels:
        raise ValueError("expected a name and its labels, such as damaging=LoF,missense")
    return name.strip(), labels


def _mask(value: Any) -> str:
    name, labels = split_mask(str(value))
    return f"{name}={','.join(labels)}"


def _limit(value: Any) -> float | str:
    if str(value).lower() == SINGLETON:
        return SINGLETON
    try:
        if limit := number(0, 0.5).parse(value):
            return float(limit)
    except ValueError:
        pass
    raise ValueError(f"expected frequencies above 0 and up to 0.5, or {SINGLETON}")


class SettestOptions(ModelOptions, Solving, Tails, Sharding, heading="Sets"):
    """Test genes or windows: all of a set's SNPs at once.

    Each row has SKAT's variance-component test, a burden test or SKAT-O, with a Bayes factor and a
    posterior probability. Masks choose a gene's variants by their annotations and frequencies.

    Example:
      gwasbf settest --bfile study --pheno study.pheno --sets genes.bed --out genes.tsv
    """

    name, returns = "settest", ("DataFrame", "A row for each set and trait.")

    sets: "TableSource | None" = option(
        TABLE, "A BED file: chromosome, start (from 0), end, name. One set for each name."
    )
    flank: int = option(
        whole(0, _LONGEST), "Widen each interval by so many bases each way.", 0, conditional=True
    )
    window: int | None = option(whole(1, _LONGEST), "Cut the genome into windows of so many bases.")
    annotations: "TableSource | None" = option(
        TABLE, "A variant's ID, its gene and a label in each row, as REGENIE's --anno-file."
    )
    set_list: str | None = option(PATH, "The variants of each gene, as REGENIE's --set-list.")
    mask: tuple[str, ...] = option(
        repeated(Kind(_mask, "str", "NAME=LABEL,…")),
        "Test each gene's variants that have these labels. Repeat it for several masks.",
    )
    mask_file: str | None = option(PATH, "A mask in each row, as REGENIE's --mask-def.")
    maf_bins: tuple[float | str, ...] = option(
        listed(Kind(_limit, "float | str", "F")),
        "Test each mask up to each of these MAFs, such as 0.01,0.001,singleton.",
    )
    test: str = option(
        choice("skat", "burden", "skato"),
        "Effects of either sign, a count of minor alleles, or the best blend of the two.",
        "skat",
    )
    max_maf: float | None = option(number(0, 0.5), "Leave commoner variants out of the sets.")
    maf_weights: tuple[float, float] | None = option(
        pair(number(0, 100), "the two shapes of a beta density, such as 1,25"),
        "Weight SNPs by a beta density of their MAF; 1,25 favours rare ones.",
        otherwise="variance 1 in SKAT, and plain counts in a burden",
    )
    model: str = model_option(name, "logistic for two values, and else linear")
    prior_h2: float = option(
        number(1e-5, 0.5), "Prior median of an associated set's h².", 0.005, heading="Priors"
    )
    prior_prob: float = option(
        FRACTION, "Prior probability that a set is associated.", 1e-3, heading="Priors"
    )

    @property
    def exact_only(self) -> dict[str, str]:
        return super().exact_only | ({} if self.kinship is None else KINSHIP_IS_EXACT)

    @property
    def lists_genes(self) -> bool:
        return bool(self.given("annotations", "set_list"))

    @property
    def has_masks(self) -> bool:
        return bool(self.given("annotations", "maf_bins"))

    def check(self) -> None:
        self.require_file("shard")
        if len(self.given("sets", "window")) + self.lists_genes != 1:
            raise UsageError(
                "give either --sets with a BED file, --window with a width, or genes by "
                "--annotations or --set-list"
            )
        if self.annotations is None:
            self.refuse(["mask", "mask_file"], "needs --annotations, which gives the labels")
        if self.sets is None:
            self.refuse(["flank"], "applies only to --sets")
        self.refuse_unless_mixed("solver")
        self.refuse_exact_only(self.solver)
