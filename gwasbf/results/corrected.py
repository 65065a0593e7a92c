"""The rows of a scan whose `p` is not that of `beta` / `se`, and the `se` that agrees with it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Floats
from gwasbf.results.tables import numbers

SMALLEST_P = 1e-300
NOT_WALD = ("firth", "saddlepoint")
FIRTH_WALD = "firth_wald"  # the note of plink2's Firth rows, whose p is Wald's
_LEAST_DEVIATE = 1e-3  # nearer 0, `beta` and `p` have too few digits to divide


def noted(batch: pa.Table, *notes: str) -> Bools:
    """The rows that have any of these notes. A table without the column has none."""
    if "note" not in batch.column_names:
        return np.zeros(len(batch), np.bool_)
    if batch["note"].null_count == len(batch):
        return np.zeros(len(batch), np.bool_)
    found = pc.match_substring_regex(batch["note"], f"(^|;)({'|'.join(notes)})(;|$)")
    return np.asarray(found.fill_null(False).to_numpy(), np.bool_)


def not_wald(batch: pa.Table) -> Bools:
    return noted(batch, *NOT_WALD)


def neg_log10_p_of(batch: pa.Table) -> Floats:
    """From `p` where that has not underflowed, since it holds more digits than its logarithm."""
    p, strength = numbers(batch, "p"), numbers(batch, "neg_log10_p")
    return np.where(p > SMALLEST_P, -np.log10(np.fmax(p, SMALLEST_P)), strength)


def implied_se(beta: Floats, se: Floats, deviates: Floats) -> Floats:
    """`deviates` are the z or t statistics that have the rows' p-values."""
    at_zero = (beta == 0) | ((deviates < _LEAST_DEVIATE) & (np.abs(beta) < _LEAST_DEVIATE * se))
    return np.where(at_zero, se, np.abs(beta) / np.maximum(deviates, 1e-6))
