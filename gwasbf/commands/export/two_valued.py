"""Which of a scan's traits have two values and were fitted as numbers, and their share of cases."""

import math
import os

import numpy as np

from gwasbf.commands.export.effects import TwoValued
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.core.study import Trait
from gwasbf.io.genotypes.sample_files import read_fam, read_psam
from gwasbf.io.tables.study_tables import StudyTables
from gwasbf.options.study import Tables
from gwasbf.results.record import RunRecord, describe_input
from gwasbf.results.scans import refuse_polyploid

_LIKE_ZERO_ONE = (0.3, 2.0)  # a 0/1 trait's variance after a fit, over share × (1 − share)
_SAME_SHARE = 0.1  # between the analysed samples and the whole table


def _unchanged_input(record: RunRecord, endings: tuple[str, ...]) -> str | None:
    found = (each for each in record.inputs if str(each.get("path")).endswith(endings))
    stated = next(found, {})
    return (
        stated["path"] if "bytes" in stated and describe_input(stated["path"]) == stated else None
    )


def _read_again(record: RunRecord, name: str) -> Trait | None:
    """The trait over its whole table, if that is still as the scan found it."""
    pheno = record.option("pheno")
    endings = (".fam", ".psam") if pheno is None else (os.sep + os.path.basename(str(pheno)),)
    if (path := _unchanged_input(record, endings)) is None:
        return None
    given = {key: record.option(key) for key in ("id_column", "where", "missing_code")}
    try:
        options = Tables.parse(given | {"pheno": pheno and path, "pheno_name": [name]})
        samples = None if pheno else (read_fam if path.endswith(".fam") else read_psam)(path)
        return StudyTables(samples, options).read(quantitative=True)[0][0]
    except GwasbfError:
        return None


def _of_older_record(record: RunRecord, name: str, variance: float) -> tuple[float, float] | None:
    """Version 0.1.0 recorded only n × 4 × share × (1 − share), or n for a quantitative trait."""
    analysed = record.counts.get("samples_analysed", {}).get(name)
    balance = record.of_trait(name).get("effective_n", 1) / analysed if analysed else 1
    smaller = (1 - math.sqrt(max(1 - balance, 0))) / 2
    is_zero_one = _LIKE_ZERO_ONE[0] < variance / (balance / 4) < _LIKE_ZERO_ONE[1]
    if balance >= 1 and variance > _LIKE_ZERO_ONE[1] / 4:
        return None
    if (trait := _read_again(record, name)) is not None and not trait.binary:
        return None
    if trait:
        share = smaller if trait.case_share < 0.5 else 1 - smaller
        if balance >= 1 or abs(share - trait.case_share) < _SAME_SHARE:
            return share, float(np.ptp(trait.known))
    if balance < 1 and is_zero_one:
        log.warning(
            f"The run record does not say whether the cases of {name} are {smaller:.1%} or "
            f"{1 - smaller:.1%}. They are taken to be the fewer; if not, give --case-share."
        )
        return smaller, 1.0
    if balance < 1:
        log.warning(f"{name} has two values of unknown size, so its effects stay in its units.")
    elif is_zero_one or not analysed:
        log.warning(
            f"No run record says whether {name} is a case/control trait. If it is, give "
            "--case-share, or its effects will not be log odds ratios."
        )
    return None


def two_valued_traits(
    record: RunRecord, variances: dict[str, float], case_share: float | None
) -> dict[str, TwoValued]:
    """`variances` has the exported traits that a linear model fitted, after the covariates."""
    if case_share and len(variances) != 1:
        raise UsageError(
            "--case-share is for one trait of a linear model or lmm, and this export has "
            f"{some(variances)}; choose one with --trait, or leave it out"
        )
    found = {}
    for name, variance in variances.items():
        stated, known = record.of_trait(name), None
        if case_share or "case_share" in stated:
            known = case_share or stated["case_share"], stated.get("case_minus_control", 1.0)
        elif not record or record.predates_saddlepoint:
            known = _of_older_record(record, name, variance)
        if known is None:
            continue
        use = f"the conversion of {name}'s effects to log odds ratios"
        refuse_polyploid(record, use, "scan it with --model logistic or glmm")
        adjusted = bool(record.covariates or record.option("covar") or not record)
        found[name] = TwoValued(*known, adjusted)
        log.info(
            f"{name} has two values, with {known[0]:.1%} cases, and was fitted as a number. Its "
            "effects are converted to log odds ratios, and keep their z scores."
        )
    return found
