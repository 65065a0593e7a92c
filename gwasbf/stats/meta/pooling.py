"""The common effect, heterogeneity and a Bayes factor, from the z scores of k scans.

Arrays are scans × SNPs. With u = 1/se, the scores are z ~ N(u·β, R), where R is the identity for
separate cohorts. Generalised least squares (Lin and Sullivan 2009) then gives

    β = uᵀR⁻¹z / uᵀR⁻¹u,     se = (uᵀR⁻¹u)^(−½),     Q = (z − uβ)ᵀR⁻¹(z − uβ)

Q is Cochran's where R is the identity, and Q + (β/se)² tests for any effect at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.stats.iterative.krylov import dots
from gwasbf.stats.tails import LN_10

# The correlation between a SNP's effects in two scans, with its prior weight.
SHARING = {1.0: 1 / 2, 0.75: 1 / 6, 0.0: 1 / 6}
ALONE = 1 / 6  # the weight of an effect in just one scan


@dataclass(frozen=True)
class Noise:
    """R, by its eigenvalues. Without axes it is the identity, and an absent scan has u = z = 0."""

    values: Floats | float = 1.0  # a column
    axes: Floats | None = None

    @classmethod
    def of(cls, correlation: Floats) -> "Noise":
        values, axes = np.linalg.eigh(correlation)
        return cls(values[:, None], axes)

    def rotated(self, x: Floats) -> Floats:
        return x if self.axes is None else self.axes.T @ x

    def solved(self, x: Floats) -> Floats:
        return x if self.axes is None else self.axes @ (self.rotated(x) / self.values)

    @property
    def precisions(self) -> Floats | float:
        """The diagonal of R⁻¹."""
        return 1.0 if self.axes is None else self.axes**2 @ (1 / self.values)


@dataclass(frozen=True)
class Pooled:
    beta: Floats
    se: Floats
    residuals: Floats  # z − uβ
    q: Floats

    @classmethod
    def of(cls, z: Floats, u: Floats, noise: Noise) -> "Pooled":
        weights = noise.solved(u)
        information = dots(weights, u)
        beta = dots(weights, z) / information
        residuals = z - u * beta
        return cls(beta, information**-0.5, residuals, dots(residuals, noise.solved(residuals)))


def i_squared(q: Floats, df: Floats) -> Floats:
    """The percentage of the variance that is heterogeneity (Higgins and Thompson 2002)."""
    return np.where(df > 0, 100 * np.maximum(q - df, 0) / np.maximum(q, 1), 0)


def _shared_terms(
    z: Floats, d: Floats, spread: Floats, values: Floats | float, shared: float
) -> tuple[Floats, Floats]:
    """ln BF = exponent − ½ ln(volume), for a covariance of diag(values + spread) + shared·ddᵀ."""
    inverse = 1 / (values + spread)
    weighted, growth = inverse * z, spread / values
    exponent = dots(weighted * growth, z) - np.log1p(growth).sum(axis=0)
    if not shared:
        return exponent / 2, np.ones(z.shape[1])
    volume = 1 + shared * dots(inverse * d, d)
    return (exponent + shared * dots(weighted, d) ** 2 / volume) / 2, volume


def log10_bayes_factor(z: Floats, d: Floats, noise: Noise, prior_sd: Sequence[float]) -> Floats:
    """Averaged over effects that are equal, correlated, independent or in one scan alone.

    As in Wen and Stephens 2014. `d` is u in the units of the priors. Where samples are shared, the
    part of an effect that is a scan's own is scaled to its `se`, so that R's axes serve every SNP.
    """
    squares, present = d**2, d > 0
    own = squares if noise.axes is None else squares.mean(axis=0, keepdims=True)
    turned_z, turned_d, solved = noise.rotated(z), noise.rotated(d), noise.solved(z)
    score, information = dots(solved, d) ** 2 / 2, dots(noise.solved(d), d)
    alone_score, alone_information = solved**2 * squares / 2, noise.precisions * squares
    alone_weights = ALONE * present / present.sum(axis=0)
    terms = []  # each adds weight × exp(exponent) / √volume
    for variance in np.square(prior_sd):
        volume = 1 + variance * information
        terms.append((SHARING[1.0], variance * score / volume, volume))
        for share, weight in SHARING.items():
            if share < 1:
                spread = variance * (1 - share) * own
                parts = _shared_terms(turned_z, turned_d, spread, noise.values, variance * share)
                terms.append((weight, *parts))
        volumes = 1 + variance * alone_information
        terms += zip(alone_weights, variance * alone_score / volumes, volumes, strict=True)
    peak = np.zeros(z.shape[1])
    for _, exponent, _ in terms:
        np.maximum(peak, exponent, out=peak)
    total = sum(weight * np.exp(power - peak) / np.sqrt(volume) for weight, power, volume in terms)
    return (peak + np.log(total / len(prior_sd))) / LN_10
