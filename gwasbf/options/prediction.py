"""The options that `fit`, `predict` and `compare` share."""

import os
from dataclasses import replace
from typing import Any

from gwasbf.options.base import option
from gwasbf.options.command import Command
from gwasbf.options.kinds import TEXT, Kind, choice, whole
from gwasbf.options.study import VARIANT_QC, StudyOptions

DEFAULT_FOLDS = 5
FEWEST_FOLDS = 3  # one to test, one to tune and one to train

AMBIGUOUS = option(
    choice("auto", "keep", "drop"),
    "A/T and C/G SNPs. auto keeps them unless another SNP has changed strand. "
    "keep also keeps indels that no ID tells from their mirrors, and trusts that two "
    "matrices of numbers count the same alleles.",
    "auto",
    conditional=True,
)
MODEL_SOURCE = Kind(
    lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value,
    "StrPath | FittedModel",
    "MODEL",
    is_file=True,
)
NO_SEX = {"sex_column": "does not apply: only autosomes are used"}
# What new samples may not choose, since their model has.
FIXED_BY_MODEL = dict.fromkeys(
    ("covar_name", "categorical", "basis", "transform"), "is fixed by the model; leave it out"
) | dict.fromkeys(
    VARIANT_QC, "does not apply: the model has chosen its SNPs; drop some with --exclude"
)


def _transform(value: Any) -> str:
    if str(value).lower() == "rank-normal":
        raise ValueError(
            "a rank depends on every sample, held-out and future ones too; "
            "use --transform log, or transform the trait beforehand"
        )
    return choice("log").parse(value)


class TrainingOptions(StudyOptions, Command, heading="Cross-validation"):
    refused = NO_SEX

    transform: str | None = option(
        replace(choice("log"), parse=_transform),
        "Fit the logarithm of each trait with over two values.",
    )
    folds: int | None = option(
        whole(FEWEST_FOLDS),
        "Folds of the cross-validation.",
        otherwise=f"{DEFAULT_FOLDS}; for bayes and mixture, only on request",
    )
    fold_by: str | None = option(TEXT, "Keep this column's groups, or those of FID, in one fold.")
