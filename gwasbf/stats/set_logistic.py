"""SKAT (Wu et al. 2011) and the burden against a logistic null, plain or mixed.

SKAT's statistic is Q = Σ Sⱼ², with Sⱼ a weighted SNP's score. If the scores were normal, Q would be
a χ² mixture with the eigenvalues of their covariance. A rare SNP's score has other tails than that.
So an outlying score is moved to the normal value that has its true two-sided tail (`set_cells.py`).
SNPs too rare for any score of theirs to look normal are pooled first. Linked SNPs reach their
long tails together more often than normal scores do, so last the scores' part along their
chief axes of LD is held to its own tail.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.stats.logistic.saddlepoint import OUTLYING
from gwasbf.stats.logistic.score_tests import STRONG, firth_refit
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.set_cells import ScoreCells

if TYPE_CHECKING:  # scipy.sparse is slow to load
    from gwasbf.stats.set_calls import SetCalls

POOL_BELOW = 1.0  # minor alleles expected in the smaller group
# An axis has its tail checked if it holds this share of Q, and LD raises its variance so much.
_LEAST_SHARE, _LINKED = 0.1, 1.2


class SetTerms(NamedTuple):
    """What a statistic is made of: some of a set's SNPs alone, and then sums over its SNPs."""

    snps: Ints
    single: Bools
    sums: Floats  # sums × SNPs
    weights: Floats  # by term
    scores: Floats  # by term: weighted, and as good as normal

    def of(self, rows: Floats) -> Floats:
        """From a row for each SNP, a weighted row for each term."""
        return np.vstack([rows[self.single], self.sums @ rows]) * self.weights[:, None]

    def on_snps(self, shares: Floats) -> Floats:
        """The SNPs' weights in a weighted sum of the terms."""
        own, summed = np.split(shares * self.weights, [self.single.sum()])
        weights = summed @ self.sums
        weights[self.single] += own
        return weights

    def with_sum(self, weights: Floats, scale: float, score: float) -> "SetTerms":
        return self._replace(
            sums=np.vstack([self.sums, weights]),
            weights=np.append(self.weights, scale),
            scores=np.append(self.scores, scale * score),
        )


class ScoredSnps:
    """Some SNPs against one null. Without `saddlepoint`, the scores are taken to be normal."""

    sxx: Floats  # what the weighted covariates leave of each
    _variances: Floats
    _plain: Floats  # their scores

    def __init__(
        self, null: LogisticScores, mac: Floats, saddlepoint: bool, step: float = 1.0
    ) -> None:
        """`step` is what one allele adds to a count, and to `mac`."""
        self._null, self._saddlepoint, self._step = null, saddlepoint, step
        self._sparse = (mac / step * null.smaller_share < POOL_BELOW) & saddlepoint
        self._normalized: dict[int, float] = {}

    def _solved(self, snps: Ints, weights: Floats) -> Floats:
        """Their weighted sum's row of `LogisticScores.solve`."""
        raise NotImplementedError

    def variance(self, snps: Ints, weights: Floats) -> float:
        """Of their weighted sum's score."""
        raise NotImplementedError

    def covariance(self, terms: SetTerms) -> Floats:
        raise NotImplementedError

    def axes(self, terms: SetTerms) -> tuple[Floats, Floats]:
        """The covariance's eigenvalues, and its eigenvectors as columns."""
        values, axes = np.linalg.eigh(self.covariance(terms))
        return values, axes

    def _is_outlying(self, score: Floats | float, variance: Floats | float) -> Bools:
        return np.logical_and(score**2 > OUTLYING**2 * variance, variance > 0) & self._saddlepoint

    def normal_score(self, snps: Ints, weights: Floats, variance: float) -> tuple[float, bool]:
        """Their weighted sum's score, as the normal value with its tail; and whether it moved."""
        score = float(weights @ self._plain[snps])
        if not self._is_outlying(score, variance):
            return score, False
        step = np.average(np.abs(weights), weights=weights**2 * self._variances[snps])
        cells = ScoreCells.of(self._null, self._solved(snps, weights), variance)
        return math.sqrt(variance) * cells.deviate(score, float(step) * self._step), True

    def _normal_scores(self, snps: Ints) -> Floats:
        """Each SNP's, which several masks may ask for."""
        scores, known = self._plain[snps], self._normalized
        for at in np.flatnonzero(self._is_outlying(scores, self._variances[snps])):
            if (snp := snps[at]) not in known:
                known[snp], _ = self.normal_score(snps[[at]], np.ones(1), self._variances[snp])
            scores[at] = known[snp]
        return scores

    def effect(self, snps: Ints, weights: Floats, variance: float) -> tuple[float, float]:
        """Firth's log odds ratio for their weighted sum, and its standard error.

        The intercept is refitted, and for a far score the covariates too.
        """
        null, solved = self._null, self._solved(snps, weights)
        score = float(weights @ self._plain[snps])
        beta, se = ScoreCells.of(null, solved, variance).effect(score)
        if score**2 > STRONG**2 * variance and math.isfinite(beta):
            law = null.law(solved[None], np.array([score]), np.array([variance]))
            (beta,), (se,) = firth_refit(null, law, np.array([beta]), null.basis.shape[1])
        return beta, se

    def terms(self, snps: Ints, weights: Floats) -> tuple[SetTerms, Floats]:
        """Those of SKAT, with their covariance's eigenvalues. A sum among them is the pool."""
        terms = self._each_normal(snps, weights)
        values, axes = self.axes(terms)
        along, unlinked = terms.scores @ axes, (axes**2 @ values) @ axes**2
        chief = (along**2 > _LEAST_SHARE * (along @ along)) & (values > _LINKED * unlinked)
        part = along * (chief & self._is_outlying(along, values))
        if not (size := float(np.linalg.norm(part))) > 0:
            return terms, values
        direction, variance = axes @ part / size, float(values @ part**2) / size**2
        most, _ = self.normal_score(snps, terms.on_snps(direction), variance)
        return terms._replace(scores=terms.scores - max(size - abs(most), 0) * direction), values

    def _each_normal(self, snps: Ints, weights: Floats) -> SetTerms:
        sparse = self._sparse[snps] & (self._sparse[snps].sum() > 1)
        scores = self._normal_scores(snps[~sparse]) * weights[~sparse]
        terms = SetTerms(snps, ~sparse, np.empty((0, len(snps))), weights[~sparse], scores)
        if not len(pooled := snps[sparse]):
            return terms
        ones, variances = np.ones(len(pooled)), self._variances[pooled]
        variance = self.variance(pooled, ones)
        # The pool adds as much to the variance of Q as independent normal scores would.
        scale = np.linalg.norm(variances * weights[sparse] ** 2) / max(variance, variances.min())
        score, _ = self.normal_score(pooled, ones, variance)
        return terms.with_sum(sparse * 1.0, math.sqrt(scale), score)


class LogisticSnps(ScoredSnps):
    """`minor` holds their centred counts of the minor allele."""

    def __init__(
        self,
        null: LogisticScores,
        minor: Floats,
        mac: Floats,
        saddlepoint: bool = True,
        step: float = 1.0,
    ) -> None:
        super().__init__(null, mac, saddlepoint, step)
        self._rows = rows = null.weigh(minor)
        self._solved_rows = null.solve(rows)
        self.sxx = np.einsum("vi,vi->v", rows, rows)
        self._variances = np.einsum("vi,vi->v", rows, self._solved_rows)
        self._plain = rows @ null.residuals

    def _solved(self, snps: Ints, weights: Floats) -> Floats:
        return weights @ self._solved_rows[snps]

    def variance(self, snps: Ints, weights: Floats) -> float:
        return float(weights @ self._rows[snps] @ self._solved(snps, weights))

    def _factors(self, terms: SetTerms) -> tuple[Floats, Floats]:
        return terms.of(self._rows[terms.snps]), terms.of(self._solved_rows[terms.snps])

    def covariance(self, terms: SetTerms) -> Floats:
        return _symmetric_product(*self._factors(terms))

    def axes(self, terms: SetTerms) -> tuple[Floats, Floats]:
        """From the smaller side."""
        if len(terms.weights) < self._rows.shape[1]:
            return super().axes(terms)
        rows, solved = self._factors(terms)
        span, rows = np.linalg.qr(rows)
        values, axes = np.linalg.eigh(_symmetric_product(rows, span.T @ solved))
        return values, span @ axes


def _symmetric_product(rows: Floats, solved: Floats) -> Floats:
    products = rows @ solved.T
    return (products + products.T) / 2


class SparseLogisticSnps(ScoredSnps):
    """For a null without a kinship. Only a tail or an effect needs a pass over all samples."""

    def __init__(
        self, null: LogisticScores, calls: "SetCalls", mac: Floats, saddlepoint: bool
    ) -> None:
        super().__init__(null, mac, saddlepoint)
        self._calls, crossed = calls, calls.times(null.weighted_columns)
        self._explained, self._plain = crossed[:, :-1], crossed[:, -1]
        self.sxx = calls.squares(null.weights) - (self._explained**2).sum(axis=1)
        self._variances = self.sxx

    def _solved(self, snps: Ints, weights: Floats) -> Floats:
        fitted = self._null.basis @ (weights @ self._explained[snps])
        return self._calls.total(snps, weights) * self._null.scale - fitted

    def variance(self, snps: Ints, weights: Floats) -> float:
        total, explained = self._calls.total(snps, weights), weights @ self._explained[snps]
        return float(total**2 @ self._null.weights - explained @ explained)

    def covariance(self, terms: SetTerms) -> Floats:
        explained = self._explained[terms.snps]
        matrix = self._calls.gram(terms.snps, self._null.weights) - explained @ explained.T
        return terms.of(terms.of(matrix).T)


class SolvedLogisticSnps(SparseLogisticSnps):
    """Under a kinship. `solved` holds their rows of `LogisticScores.solve`."""

    def __init__(
        self,
        null: LogisticScores,
        calls: "SetCalls",
        solved: Floats,
        mac: Floats,
        saddlepoint: bool,
    ) -> None:
        super().__init__(null, calls, mac, saddlepoint)
        self._scaled, self._solved_rows = calls.scaled(null.scale), solved
        self._variances = self._scaled.dots(solved)

    def _solved(self, snps: Ints, weights: Floats) -> Floats:
        return weights @ self._solved_rows[snps]

    def variance(self, snps: Ints, weights: Floats) -> float:
        return float(self._scaled.total(snps, weights) @ self._solved(snps, weights))

    def covariance(self, terms: SetTerms) -> Floats:
        return terms.of(terms.of(self._scaled.crossed(terms.snps, self._solved_rows)).T)
