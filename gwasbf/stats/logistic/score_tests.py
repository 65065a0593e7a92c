"""The logistic mixed model's row for a SNP, from its score. See docs/methods/case-control.md."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.kernels.logistic import Sums, whiten
from gwasbf.stats.bayes_factors import average_log10, wakefield_log10_bf
from gwasbf.stats.estimates import Estimates, Note
from gwasbf.stats.logistic.newton import Reach, half_log_det, maximise
from gwasbf.stats.logistic.saddlepoint import OUTLYING, Scores, expit, row_dots, softplus
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.tails import chi2_neg_log10_p

STRONG = 3.29  # a deviate with p = 0.001
COLLINEAR = 1e-9  # of a SNP's weighted sum of squares: a difference of squares resolves no less
_TOLERANCE = 1e-3  # in any sample's log odds, for the refit's last step
_CACHED_VALUES = 2**16  # SNPs × samples in the saddlepoint's loop


class Scored(NamedTuple):
    """A block of SNPs against one trait."""

    scores: Floats
    variances: Floats
    notes: Ints  # why a SNP has no test, or 0
    # For some of them: their rows of `LogisticScores.solve`, and the step of one allele.
    solved: Callable[[Ints], tuple[Floats, Floats]]


def untestable(null: LogisticScores, n_called: Floats, varies: Floats, left: Floats) -> Ints:
    """`left` is the share of each SNP's weighted sum of squares that the covariates leave."""
    reasons = {
        Note.TOO_FEW_SAMPLES: n_called == 0,
        Note.MONOMORPHIC: ~(varies > 0),
        Note.PERFECT_FIT: np.full(len(left), not null.scale.any()),
        Note.COLLINEAR: ~(left > COLLINEAR),
    }
    return np.select(list(reasons.values()), [int(note) for note in reasons], 0)


def firth_refit(null: LogisticScores, law: Scores, start: Floats, k: int) -> tuple[Floats, Floats]:
    """Each log odds ratio and its standard error, with the penalty of Firth 1993.

    The null's log odds are the offset, and k of the weighted covariates' directions are refitted.
    The random effects give way to the SNP as they would in a linear model, at the price that
    their prior sets: that is the law's normal variance.
    """
    covariates = (null.basis.T[:k] * null.inverse_scale)[None].repeat(len(start), axis=0)
    columns = np.concatenate([covariates, law.counts[:, None]], axis=1)  # SNPs × terms × samples
    # At the null the gradient is 0 for a covariate, and the score for the SNP.
    level = row_dots(columns, expit(null.log_odds))
    level[:, k] += law.values

    def informed(rows: Ints, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        terms = columns[rows]
        log_odds = null.log_odds + (points[:, None] @ terms)[:, 0]
        risks = expit(log_odds)
        matrix = (terms * (risks * (1 - risks))[:, None]) @ terms.transpose(0, 2, 1)
        matrix[:, k, k] += law.normal_variance[rows]
        return terms, log_odds, risks, matrix

    def penalised(rows: Ints, points: Floats) -> Sums:
        terms, log_odds, risks, matrix = informed(rows, points)
        whitener, weights = whiten(matrix), risks * (1 - risks)
        leverage = weights * ((whitener @ terms) ** 2).sum(axis=1)
        pull = law.normal_variance[rows] * points[:, k]
        value = row_dots(points, level[rows]) - softplus(log_odds).sum(axis=1)
        value += half_log_det(whitener) - pull * points[:, k] / 2
        gradient = level[rows] - (terms @ (risks - leverage * (0.5 - risks))[..., None])[..., 0]
        gradient[:, k] -= pull
        matrix += (terms * (weights * leverage)[:, None]) @ terms.transpose(0, 2, 1)
        return Sums(value, gradient, matrix)

    radius = float(np.linalg.norm(covariates[:1], axis=1).max(initial=0))
    reach = Reach(radius, np.abs(law.counts).max(axis=1, keepdims=True))
    origin = np.pad(start[:, None], ((0, 0), (k, 0)))
    peaks = maximise(penalised, origin, reach, _TOLERANCE, most_steps=500).point
    return peaks[:, k], whiten(informed(np.arange(len(start)), peaks)[3])[:, k, k]


def _outlying_columns(
    null: LogisticScores, law: Scores, allele: Floats, prior_sd: Sequence[float]
) -> dict[str, Floats]:
    """The covariates are refitted, and the likelihood integrated, where the tail is far."""
    deviates, tilts = law.deviates(allele)
    beta, se = np.empty((2, len(deviates)))
    strong, weak = np.flatnonzero(deviates > STRONG), np.flatnonzero(~(deviates > STRONG))
    for rows, k in ((weak, 0), (strong, null.basis.shape[1])):
        if len(rows):
            beta[rows], se[rows] = firth_refit(null, law.take(rows), tilts[rows], k)
    log10_bf = wakefield_log10_bf(beta, np.abs(beta) / deviates, prior_sd)
    if len(strong):
        log10_bf[strong] = average_log10(law.take(strong).log_bfs(prior_sd))
    return {"beta": beta, "se": se, "lrt": deviates**2, "log10_bf": log10_bf}


def score_estimates(
    null: LogisticScores,
    scored: Scored,
    prior_sd: Sequence[float],
    saddlepoint: bool,
    step: float = 1.0,
) -> Estimates:
    """One Newton step from the null gives most rows. Outlying scores get more.

    `step` is the most that one allele adds to a count.
    """
    # In units of √dispersion, a score has the variance and the law that the null gives it.
    unit = null.dispersion**0.5
    scored, prior_sd = scored._replace(scores=scored.scores / unit), [sd / unit for sd in prior_sd]
    variances = np.where(scored.notes == 0, scored.variances, np.nan)
    beta, se, lrt = scored.scores / variances, variances**-0.5, scored.scores**2 / variances
    columns: dict[str, Floats] = {"beta": beta, "se": se, "lrt": lrt}
    columns["log10_bf"] = wakefield_log10_bf(beta, se, prior_sd)
    found = Estimates(scored.notes.copy(), columns)
    corrected = (lrt > OUTLYING**2) & saddlepoint
    outlying = np.flatnonzero(corrected)
    size = max(_CACHED_VALUES // len(null.scale), 1)
    for snps in (outlying[start : start + size] for start in range(0, len(outlying), size)):
        solved, allele = scored.solved(snps)
        law = null.law(solved, scored.scores[snps], variances[snps])
        allele = np.minimum(allele, step)
        for name, values in _outlying_columns(null, law, allele, prior_sd).items():
            columns[name][snps] = values
    beta *= unit
    se *= unit
    failed = (scored.notes == 0) & np.isnan(sum(columns.values()))
    found.mark(corrected & ~failed, Note.FIRTH | Note.SADDLEPOINT)
    found.mark(failed, Note.NOT_CONVERGED)
    for column in columns.values():
        column[failed] = np.nan
    columns["neg_log10_p"] = chi2_neg_log10_p(lrt, 1)
    columns["score_chi2"] = scored.scores**2 / variances  # not written: `finemap` compares the two
    return found
