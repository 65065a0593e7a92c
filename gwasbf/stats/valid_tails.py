"""The tail of a SNP's score where the noise is not normal, or has no one variance.

A score is Σ wᵢuᵢ, for the SNP's weights w and the residuals u. Its tail is found by shuffling u
within groups of equal variance, through a saddle point. docs/methods/valid-tails.md gives the
reasons for each step. Statistics here are t values on the row's degrees of freedom.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.kernels.saddlepoint import shuffled_tail
from gwasbf.stats.normality import looks_normal, shape_of
from gwasbf.stats.tails import chi2_neg_log10_p, t_from_neg_log10_p, t_neg_log10_p
from gwasbf.stats.variance_groups import group_variances

NEGLIGIBLE = 0.025  # of t²: at 1e-5, `p` is then off by under a quarter
OVERWHELMING = 9.0  # −log10 p: no scan meets it by chance
_FEW_DF = 55
ONE_SAMPLE_SHARE = 0.45  # of t²: one of two samples always holds more
_MORE_THAN_TWO = 2.5  # samples, counted by their weights
_SUGGESTIVE = 4.0  # SDs
_LEAST_DEVIATE = 1.5  # a smaller score is no tail


@dataclass(frozen=True)
class Score:
    """One SNP against one trait, with P the null's projection and y the trait."""

    x: Floats  # centred
    weights: Floats  # Px, each over the root of its sample's Pᵢᵢ
    sxx: float  # xᵀPx
    sxy: float  # xᵀPy
    called: Bools | None = None  # the samples that the test uses, if not all


@dataclass(frozen=True)
class Noise:
    """A trait's residuals under the null: Py, each over the root of its Pᵢᵢ."""

    residuals: Floats
    groups: Ints  # of equal variance

    @cached_property
    def variances(self) -> Floats:
        """Of each group, over that of all samples."""
        return group_variances(self.residuals, self.groups) / np.mean(self.residuals**2)

    @property
    def is_grouped(self) -> bool:
        return len(self.variances) > 1

    @cached_property
    def standardized(self) -> Floats:
        return self.residuals / np.sqrt(np.maximum(self.variances, 1e-12))[self.groups]

    @cached_property
    def is_normal(self) -> bool:
        """Within its groups."""
        return looks_normal(self.standardized)

    @cached_property
    def has_long_tails(self) -> bool:
        """Within its groups or across them, since a few outliers can make a group of their own."""
        return not (self.is_normal and looks_normal(self.residuals))

    @cached_property
    def _shape(self) -> tuple[float, float]:
        skew, kurtosis = np.abs([shape_of(self.standardized), shape_of(self.residuals)]).max(axis=0)
        return skew, kurtosis

    def may_matter(self, t: Floats, carriers: Floats) -> Bools:
        """From the first terms of the tail's expansion, for so many carriers or more."""
        if not self.has_long_tails:
            return np.zeros(len(t), np.bool_)
        skew, kurtosis = self._shape
        lean = skew * t**3 / (6 * np.sqrt(carriers))
        excess = np.logaddexp(lean, -lean) - math.log(2) + kurtosis * t**4 / (24 * carriers)
        return excess > NEGLIGIBLE * t**2 / 2

    def among(self, called: Bools | None) -> "Noise":
        if called is None:
            return self
        residuals = self.residuals[called]
        return Noise(residuals - residuals.mean(), self.groups[called])

    def inflation(self, weights: Floats) -> float:
        """A score's variance, over what one variance for all samples would give it."""
        return max(float(weights**2 @ self.variances[self.groups] / (weights @ weights)), 1e-12)

    def shrinkage(self, weights: Floats, noise: Floats | None = None) -> float:
        """The normal deviate with the score's p, over the score in SDs."""
        noise = self.residuals if noise is None else noise
        z, log_p = shuffled_tail(weights, self.residuals, noise, self.groups)
        if z < _LEAST_DEVIATE:
            return self.inflation(weights) ** -0.5
        return -float(special.ndtri_exp(log_p - math.log(2))) / z


def is_unequal(score: Score, noise: Noise) -> bool:
    """Whether the SNP varies so much more in the noisier groups that this alone would matter."""
    return noise.among(score.called).inflation(score.weights) > 1 + NEGLIGIBLE


def _grouped_t(t: float, df: float, weights: Floats, left: Noise) -> float:
    """With a variance for each group, and the degrees of freedom of Satterthwaite 1946."""
    if not left.is_grouped:
        return t
    parts = np.bincount(left.groups, weights**2) * left.variances
    freedom = parts.sum() ** 2 / (parts**2 / np.maximum(np.bincount(left.groups) - 1, 1)).sum()
    scaled = np.array([t / math.sqrt(left.inflation(weights))])
    return float(t_from_neg_log10_p(t_neg_log10_p(scaled, min(freedom, df)), df)[0])


def _weightiest_sample(score: Score, noise: Noise) -> tuple[int, float]:
    """The one whose absence leaves least of t², and the share that it leaves."""
    left = score.sxx - score.weights**2
    along = math.copysign(1, score.sxy) * (score.sxy - score.weights * noise.residuals)
    shares = np.maximum(along, 0) ** 2 / np.where(left > 1e-6 * score.sxx, left, np.inf)
    return int(shares.argmin()), shares.min() * score.sxx / score.sxy**2


def _shrunk(t: float, df: float, factor: float) -> float:
    """The t of a score that is this factor times as large. The null's variance scales a score."""
    share = factor**2 * t**2 / (t**2 + df)
    return math.sqrt(df * share / (1 - share)) if share < 1 else t


def _t_of_few(t: float, df: float, score: Score, noise: Noise, sample: int, left: float) -> float:
    """For a score that one or two samples make. What a mixed model says of them is not trusted."""
    weights, residuals = score.weights, noise.residuals
    share = float((weights @ residuals) ** 2 / ((weights @ weights) * (residuals @ residuals)))
    t = min(t, math.sqrt(df * share / max(1 - share, 1e-300)))
    # No p is less than the chance that the outlier has such a genotype, times the p of the rest.
    chance = np.mean(np.abs(score.x) >= 0.9 * abs(score.x[sample]))
    strength = t_neg_log10_p(np.array([t * math.sqrt(left)]), df) - math.log10(chance)
    chi2 = noise.shrinkage(weights) ** 2 * (df + 1) * t**2 / (t**2 + df)
    # So few samples make a tail of lumps, of which the saddle point counts the last one by half.
    shuffled = np.maximum(chi2_neg_log10_p(np.array([chi2]), 1) - math.log10(2), 0)
    strength = np.minimum(strength, shuffled)
    return float(t_from_neg_log10_p(strength, df)[0])


def _is_overwhelming(t: float, df: float) -> bool:
    return bool(t_neg_log10_p(np.array([t]), df)[0] > OVERWHELMING)


def _strongest_shuffle(x: Floats, df: float) -> float:
    """The t of the best of all the ways to deal out these genotypes."""
    counts = np.unique(x, return_counts=True)[1]
    log_ways = special.gammaln(len(x) + 1) - special.gammaln(counts + 1).sum()
    return float(t_from_neg_log10_p(np.array([log_ways / math.log(10)]), df)[0])


def valid_t(t: float, df: float, score: Score, noise: Noise) -> float:
    """The t that has the score's true p."""
    is_normal, has_outliers = noise.is_normal, noise.has_long_tails
    noise, weights = noise.among(score.called), score.weights
    slope = weights @ noise.residuals / (weights @ weights)
    rest = Noise(noise.residuals - slope * weights, noise.groups)
    sample, left = _weightiest_sample(score, noise)
    if has_outliers and left < 1 - ONE_SAMPLE_SHARE:
        # One of three or four carriers can hold that much by chance, and the others then agree.
        many = (weights @ weights) ** 2 > _MORE_THAN_TWO * (weights**2 @ weights**2)
        if not (many and t * math.sqrt(left) > _SUGGESTIVE and not rest.has_long_tails):
            return _t_of_few(t, df, score, noise, sample, left)
    # A large effect makes the null's residuals look odd, so the noise is judged apart from it.
    # Among few samples, though, a SNP that holds a long tail by chance leaves normal residuals too.
    if is_normal or (rest.is_normal and (df >= _FEW_DF or _is_overwhelming(t, df))):
        return _grouped_t(t, df, weights, rest)
    found = _shrunk(t, df, noise.shrinkage(weights))
    if df < _FEW_DF:  # the shuffles are then too few for a smooth tail
        found = min(found, _strongest_shuffle(score.x, df))
    if _is_overwhelming(found, df):
        return max(found, t * min(noise.shrinkage(weights, rest.residuals), 1))
    return found
