"""The table of association models. Every command, and the methods paragraph, reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gwasbf.options.base import option
from gwasbf.options.command import Command
from gwasbf.options.grm import EXACT, ITERATIVE, GrmOptions
from gwasbf.options.kinds import NAMES, choice
from gwasbf.options.study import StudyOptions


@dataclass(frozen=True, eq=False)
class Model:
    name: str  # as --model takes it
    title: str  # in the report
    method: str  # in a methods paragraph: "We tested each SNP by …"
    nulls: Mapping[str, str]  # its NullModel for each solver, imported only when it is used
    commands: tuple[str, ...]  # those that it serves
    snp_test_detail: str = ""  # follows `method`, for tests of one SNP
    mixed: bool = False  # it takes a GRM
    case_control: bool = False  # it needs a trait with two values, and gives log odds
    takes_weights: bool = False  # of the samples, with the exact solver
    columns: tuple[str, ...] = ()  # that it adds to a scan's table
    lacks: tuple[str, ...] = ()  # options that mean nothing to it
    refuses: Mapping[str, str] = field(default_factory=dict)  # flags it cannot serve, and why


_ALL = (
    Model(
        "linear",
        "Linear",
        "linear regression",
        {EXACT: "gwasbf.models.linear:LinearNull"},
        ("assoc", "settest", "finemap"),
    ),
    Model(
        "logistic",
        "Logistic",
        "logistic regression",
        {EXACT: "gwasbf.models.logistic:LogisticNull"},
        ("assoc", "settest", "finemap"),
        snp_test_detail=" (with Firth's penalty where counts were sparse)",
        case_control=True,
        columns=("n_cases", "n_controls"),
        lacks=("asymptotic", "noise_prior"),
    ),
    Model(
        "lmm",
        "Mixed",
        "a linear mixed model",
        {
            EXACT: "gwasbf.models.lmm.exact:ExactNull",
            ITERATIVE: "gwasbf.models.lmm.iterative:IterativeNull",
        },
        ("assoc", "settest", "finemap"),
        mixed=True,
        takes_weights=True,
        columns=("h2",),
    ),
    Model(
        "glmm",
        "Logistic mixed",
        "a logistic mixed model",
        {
            EXACT: "gwasbf.models.glmm.exact:ExactGlmm",
            ITERATIVE: "gwasbf.models.glmm.iterative:IterativeGlmm",
        },
        ("assoc", "settest", "finemap"),
        snp_test_detail=" (a score test, with a saddlepoint tail and Firth's estimate where the "
        "score was outlying)",
        mixed=True,
        case_control=True,
        columns=("h2", "n_cases", "n_controls"),
        lacks=("asymptotic", "noise_prior"),
        refuses={
            "--refit-h2": "each SNP would need a fit of its own; leave it out",
            "--interaction": "it has no robust variance; without relatives use --model logistic",
            "--coding genotypic": "its saddlepoint serves one term; choose another coding",
        },
    ),
)
MODELS = {model.name: model for model in _ALL}
BY_TRAIT = "mixed"  # as --model: whichever mixed model suits each trait
MIXED_FLAG = "--model " + ", ".join(m.name for m in _ALL if m.mixed) + f" or {BY_TRAIT}"


def automatic_model(command: str, *, binary: bool = False, related: bool = False) -> Model:
    """The first in the table that suits the samples, and if there is one the trait too."""
    suitable = [model for model in _ALL if command in model.commands and model.mixed == related]
    binary = binary and (related or command != "finemap")  # whose `auto` means linear
    return min(suitable, key=lambda model: model.case_control != binary)


def named_model(name: str, command: str, *, binary: bool) -> Model:
    """What --model means for a trait."""
    return MODELS.get(name) or automatic_model(command, binary=binary, related=name == BY_TRAIT)


def takes_grm(name: str) -> bool:
    return name == BY_TRAIT or (name in MODELS and MODELS[name].mixed)


def is_quantitative(name: str, command: str) -> bool:
    """Whether --model takes any trait as a number, even one of 0, 1 and 2."""
    return not named_model(name, command, binary=True).case_control


def model_option(command: str, automatic: str) -> Any:
    names = (model.name for model in _ALL if command in model.commands)
    text = f"The model. auto is {automatic}. {BY_TRAIT} is glmm for two values, and else lmm."
    return option(choice("auto", *names, BY_TRAIT), text, "auto")


class ModelOptions(StudyOptions, GrmOptions, Command, heading="Model"):
    """For the commands that fit a null model, and test SNPs against it."""

    model: str = model_option("assoc", "logistic for two values, and else linear")
    condition: tuple[str, ...] = option(NAMES, "Add these SNPs to the covariates.", metavar="SNP,…")

    @property
    def is_mixed(self) -> bool:
        return takes_grm(self.model)

    def refuse_unless_mixed(self, *more: str) -> None:
        if not self.is_mixed:
            self.refuse([*GrmOptions.declared, *more], f"applies only to {MIXED_FLAG}")
