"""A pair's row, and what the log says of the rows."""

from collections.abc import Sequence
from typing import Any

from gwasbf.commands.correlation.pairs import FEWEST, SAME_TRAIT, TOO_FEW_SAMPLES, Pair
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.stats.bivariate.profile import Estimate
from gwasbf.study.trait_groups import LISTED_TRAITS

Row = dict[str, Any]
LOW_H2, NOT_CONVERGED = "low_h2", "not_converged"
WIDEST_RE = 1  # a larger standard error leaves every value open
_WHY_NO_RG = {
    LOW_H2: "it needs both traits' h² to be clearly above 0. p still tests the genetic covariance",
    SAME_TRAIT: "one trait is a linear function of the other",
    TOO_FEW_SAMPLES: f"each trait needs at least {FEWEST} samples more than there are covariates",
    NOT_CONVERGED: "the fit did not converge. After the iterative solver, try --solver exact",
}


def pair_row(pair: Pair, n_snps: int | None) -> Row:
    """What is known of it before a fit."""
    row: Row = {"method": "reml", "n_snps": n_snps, "n_both": pair.n_both, "note": pair.obstacle}
    for number, records in enumerate(pair, 1):
        row |= {f"trait_{number}": records.name, f"n_{number}": len(records.values)}
    return row


def estimate_row(found: Estimate, mc_se: float | None = None) -> Row:
    """A correlation that the data leaves wholly open is not given: its estimate would be noise."""
    row = {name: getattr(found, name) for name in ("ci_low", "ci_high", "lrt", "log10_bf")}
    row |= {"p": 10**-found.neg_log10_p, "neg_log10_p": found.neg_log10_p}
    row |= {"h2_1": found.h2[0], "h2_2": found.h2[1]}
    notes = []
    if found.ci_low == -1 and found.ci_high == 1:
        notes.append(LOW_H2)
    else:
        row |= {"rg": found.rg, "se": found.se, "mc_se": mc_se}
        notes += ["boundary"] if abs(found.rg) == 1 else []
    if found.re_se < WIDEST_RE:
        row |= {"re": found.re, "re_se": found.re_se}
        notes += ["re_boundary"] if found.re_on_boundary else []
    elif found.re_se >= WIDEST_RE:  # neither, for separate samples
        notes.append("re_unknown")
    notes += [] if mc_se is None else ["approximate"]
    return row | {"note": ";".join(notes) or None}


def log_rows(rows: Sequence[Row]) -> None:
    for row in [row for row in rows if "rg" in row][:LISTED_TRAITS]:
        residual = f", re = {row['re']:.3f}" if "re" in row else ""
        log.info(
            f"{row['trait_1']} and {row['trait_2']}: rg = {row['rg']:.3f} (95% interval "
            f"{row['ci_low']:.3f} to {row['ci_high']:.3f}){residual}."
        )
    for note, reason in _WHY_NO_RG.items():
        noted = (row for row in rows if note in (row.get("note") or "").split(";"))
        if pairs := [f"{row['trait_1']} with {row['trait_2']}" for row in noted]:
            log.warning(f"There is no rg for {some(pairs)}: {reason}.")
