"""Scans that share samples: the correlation of their z scores, and how far a SNP's may differ."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import special

from gwasbf.core.arrays import Floats, Ints

KEPT = 0.97  # of each sum or difference: the rest may hold true effects
LEAST_EIGENVALUE = 0.005


def _trimmed_square(values: Floats) -> float:
    kept = max(int(KEPT * len(values)), 1)
    return float(np.partition(values**2, kept - 1)[:kept].sum())


def null_variance(z: Floats) -> float:
    """Of one scan's z scores: λ from a trimmed mean, which is far less noisy than the median."""
    expected = special.chdtr(3, special.chdtri(1, 1 - KEPT))  # of the kept part of a χ²(1)
    return _trimmed_square(z) / (len(z) * expected)


def null_correlation(z: Floats) -> tuple[Floats, Ints]:
    """From scans × SNPs with NaN for gaps; and how many SNPs each pair has.

    It compares the spreads of z₁ + z₂ and z₁ − z₂ (Gnanadesikan and Kettenring 1972). Trimming
    shrinks both alike, whereas a cut on each |z| would shrink the correlation.
    """
    correlation, counts = np.eye(len(z)), np.zeros((len(z), len(z)), np.int64)
    for i, j in itertools.combinations(range(len(z)), 2):
        sums = z[i] + z[j]
        both = ~np.isnan(sums)
        counts[i, j] = counts[j, i] = both.sum()
        if both.any():
            along, across = _trimmed_square(sums[both]), _trimmed_square((z[i] - z[j])[both])
            correlation[i, j] = correlation[j, i] = (along - across) / (along + across or 1)
    return correlation, counts


def positive_definite(correlation: Floats) -> Floats:
    """A contrast with almost no variance would turn R's own error into significance."""
    values, axes = np.linalg.eigh(correlation)
    if values[0] >= LEAST_EIGENVALUE:
        return correlation
    mended = (axes * np.maximum(values, max(LEAST_EIGENVALUE, -values[0]))) @ axes.T
    return mended / np.sqrt(np.outer(np.diag(mended), np.diag(mended)))


@dataclass(frozen=True)
class Overlap:
    """R as one group of samples that several scans share."""

    scans: float  # how many have that group
    share: float  # of each one's samples

    @classmethod
    def of(cls, correlation: Floats) -> "Overlap":
        others = np.abs(correlation - np.eye(len(correlation)))
        most = others[others.sum(axis=1).argmax()]
        if not most.any():
            return cls(1, 0)
        return cls(1 + most.sum() ** 2 / (most @ most), (most @ most) / most.sum())

    def unsteadiness(self, carriers: Floats) -> tuple[Floats, Floats]:
        """The squared coefficient of variation of the common effect's variance, and of Q's scale.

        R holds on average. With few carriers, chance decides how many of them are shared.
        """
        rho, others = self.share, self.scans - 1
        of_common = rho * (others * (1 - rho) / (1 + others * rho)) ** 2
        return of_common / carriers, (rho + rho**2 / (self.scans * (1 - rho))) / carriers


def steadied(statistic: Floats, df: Floats | int, unsteadiness: Floats) -> Floats:
    """The χ² with the tail of a statistic whose scale varies, which so has an F distribution."""
    nu = 2 / np.clip(unsteadiness, 1e-12, 1)
    return np.minimum((nu + df / 2 - 1) * np.log1p(statistic / nu), statistic)
