"""What a scan's `beta` measures, and its odds ratio."""

import math

import numpy as np

from gwasbf.commands.report.cells import Row, interval_cell, number_in
from gwasbf.figures.page import Cell
from gwasbf.options.models import MODELS
from gwasbf.results.corrected import NOT_WALD, implied_se
from gwasbf.results.record import RunRecord
from gwasbf.stats.tails import chi2_from_neg_log10_p

_Z_95 = 1.959964
_LARGEST_LOG = 700  # whose exponential is a float
_CONTRASTS = {
    "dominant": "for carriers of the effect allele against the others",
    "recessive": "for two copies of the effect allele against fewer",
}
_UNITS = {
    None: "in the trait's own units",
    "log": "in the natural logarithm of the trait",
    "rank-normal": "in SDs of the trait's normal scores (--transform rank-normal)",
}


def odds_ratio(row: Row, scan: RunRecord) -> Cell | None:
    """Of a row whose `beta` is a log odds ratio."""
    beta, se, strength = (number_in(row, name) for name in ("beta", "se", "neg_log10_p"))
    if not math.isfinite(beta):
        return None
    corrected = not set(NOT_WALD).isdisjoint((row.get("note") or "").split(";"))
    if corrected and strength >= 0 and scan.option("coding") != "genotypic":
        z = np.sqrt(chi2_from_neg_log10_p(np.array([strength])))
        se = implied_se(np.array([beta]), np.array([se]), z)[0]
    low, high = np.exp(np.minimum([beta - _Z_95 * se, beta + _Z_95 * se], _LARGEST_LOG))
    # An interval of 1.02 to 1.04 needs more digits.
    form = ".3f" if se < 0.02 else ".2f"
    form = form if math.log(0.1) < beta < math.log(100) else ".3g"
    return interval_cell(math.exp(min(beta, _LARGEST_LOG)), low, high, form)


def effect_scale(scan: RunRecord, trait: str, n: int, log_odds: bool = False) -> str:
    """A sentence. `n` is the most samples that any of the trait's rows has."""
    stated = scan.of_trait(trait)
    if "scans" in stated:
        scale = "a log odds ratio" if stated.get("log_odds") else "in the units of the scans"
        return f"beta is the common effect, {scale}, for each copy of the effect allele."
    if (model := MODELS.get(stated.get("model", ""))) is None:
        if log_odds:
            return "beta is a log odds ratio."
        return "No run record says what scale beta is on."
    contrast = _CONTRASTS.get(scan.option("coding"), "for each copy of the effect allele")
    if covariate := scan.option("interaction"):
        contrast += f" and each unit of {covariate}"
    if model.case_control:
        return f"beta is a log odds ratio, {contrast}."
    # Older records show cases only by an effective size below the true one.
    if "case_share" in stated or stated.get("effective_n", n) < n:
        step = stated.get("case_minus_control", 1)
        times = "" if step == 1 else f"{step:g} times "
        return (
            f"beta is {times}the change in the probability of being a case, {contrast}. It is not "
            "a log odds ratio."
        )
    return f"beta is {_UNITS.get(scan.option('transform'), _UNITS[None])}, {contrast}."
