"""The Gaussian posterior of f = Wα + g with α flat, in feature space and in sample space."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from gwasbf.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Belief:
    """About some samples: the mean of each, and each one's variance or their joint covariance."""

    mean: Floats
    variance: Floats


def _squares(columns: Floats, joint: bool) -> Floats:
    return columns.T @ columns if joint else np.einsum("ij,ij->j", columns, columns)


def _solve(lower: Floats, columns: Floats, transposed: bool = False) -> Floats:
    return linalg.solve_triangular(
        lower, columns, lower=True, trans=int(transposed), check_finite=False
    )


class WeightPosterior:
    """From the cross-products of [W Φ y]. Each weight is measured in its prior SDs, so that a
    prior variance of 0 needs no special case."""

    def __init__(self, cross: Floats, prior_sd: Floats, noise: float) -> None:
        self.k = len(cross) - 1 - len(prior_sd)
        self.units = np.concatenate([np.ones(self.k), prior_sd])
        precision = cross[:-1, :-1] * self.units / noise
        precision *= self.units[:, None]
        shrunk = np.arange(self.k, len(precision))
        precision[shrunk, shrunk] += 1
        self.lower = linalg.cholesky(precision.T, lower=True, overwrite_a=True)
        pull = self.units * cross[:-1, -1] / noise
        self.mean = self.units * linalg.cho_solve((self.lower, True), pull)

    def variances(self) -> Floats:
        return self.units**2 * _squares(linalg.lapack.dtrtri(self.lower, lower=1)[0], False)

    def about(self, design: Floats) -> Belief:
        """`design` is [W Φ]ᵀ, columns × samples."""
        white = _solve(self.lower, self.units[:, None] * design)
        return Belief(self.mean @ design, _squares(white, False))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Weights × draws."""
        noise = _solve(self.lower, rng.standard_normal((len(self.mean), count)), transposed=True)
        return self.mean[:, None] + self.units[:, None] * noise


@dataclass(frozen=True)
class GeneticValues:
    """The posterior of some samples' g, jointly with α."""

    mean: Floats
    variance: Floats  # if α were known: a vector, or a matrix
    slopes: Floats  # covariates × samples: how far g falls as Uα rises
    fixed: Floats  # α's mean
    upper: Floats  # U, with UᵀU the precision of α

    def take(self, rows: Ints) -> "GeneticValues":
        """For a vector of variances."""
        return replace(
            self, mean=self.mean[rows], variance=self.variance[rows], slopes=self.slopes[:, rows]
        )

    def about(self, design: Floats) -> Belief:
        """About Wα + g. W = 0 gives g alone."""
        from_fixed = _solve(self.upper.T, design.T) - self.slopes
        variance = self.variance + _squares(from_fixed, self.variance.ndim == 2)
        return Belief(design @ self.fixed + self.mean, variance)


class KernelPosterior:
    """From L, Cholesky's factor of V = Cov(g) + noise × I over the training samples."""

    def __init__(self, lower: Floats, covariates: Floats, y: Floats) -> None:
        self.lower = lower
        self.axes, self.upper = np.linalg.qr(_solve(lower, covariates))
        white = _solve(lower, y)
        self.fixed = linalg.solve_triangular(self.upper, self.axes.T @ white)
        self.duals = _solve(lower, white - self.axes @ (self.axes.T @ white), transposed=True)

    def genetic_values(self, between: Floats, prior: Floats) -> GeneticValues:
        """`between` is Cov(g new, g training). `prior` is Var(g new): a vector, or a matrix."""
        white = _solve(self.lower, between.T)
        remaining, mean = prior - _squares(white, prior.ndim == 2), between @ self.duals
        return GeneticValues(mean, remaining, self.axes.T @ white, self.fixed, self.upper)

    def about(self, between: Floats, prior: Floats, *designs: Floats) -> list[Belief]:
        """About Wα + g, for each W given."""
        return list(map(self.genetic_values(between, prior).about, designs))


def draw_jointly(belief: Belief, count: int, rng: np.random.Generator) -> Floats:
    """Samples × draws. The covariance may be singular, as it is for twins."""
    values, vectors = linalg.eigh(belief.variance, driver="evd")
    deviations = np.sqrt(np.maximum(values, 0))[:, None] * rng.standard_normal((len(values), count))
    return belief.mean[:, None] + vectors @ deviations
