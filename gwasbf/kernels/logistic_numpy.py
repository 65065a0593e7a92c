"""What the logistic kernels compute, in plain NumPy, one model at a time."""

import numpy as np
from scipy import special

from gwasbf.core.arrays import Floats
from gwasbf.kernels.logistic import Design, Pass, Sums, Tally


def accumulate(design: Design, snp: int, coefficients: Floats, kind: Pass) -> Sums:
    """The matrix is whole, also for the passes in which the kernel sets only a part."""
    terms = design.terms[:, snp] - design.centres[snp, :, None]
    used = (design.signs != 0) & ~np.isnan(terms[0])
    columns, signs = np.vstack([design.basis, terms])[:, used], design.signs[used]
    log_odds = coefficients @ columns
    fitted = special.expit(log_odds)
    weights, residuals = fitted * special.expit(-log_odds), signs * special.expit(-signs * log_odds)
    if kind >= Pass.FIRTH:
        information = (columns * weights) @ columns.T
        leverages = weights * (columns * np.linalg.solve(information, columns)).sum(axis=0)
        if kind == Pass.FIRTH:
            weights, residuals = weights * (1 + leverages), residuals + leverages * (0.5 - fitted)
        else:
            weights = (residuals / (1 - leverages)) ** 2
    value = special.log_expit(signs * log_odds).sum()
    return Sums(value, columns @ residuals, (columns * weights) @ columns.T)


def tally(terms: Floats, signs: Floats, rows: Floats) -> tuple[Tally, Floats]:
    missing = np.isnan(terms[0])
    used = ~missing & (signs != 0)
    counts = Tally(
        used.sum(axis=1),
        (used & (signs > 0)).sum(axis=1),
        terms.sum(axis=2, where=used).T,
        terms.min(axis=2, where=used, initial=np.inf).T,
        terms.max(axis=2, where=used, initial=-np.inf).T,
    )
    return counts, np.stack([rows[lost].T @ rows[lost] for lost in missing])
