"""The restricted likelihood of two traits (Thompson 1973; Lee et al. 2012), in three forms.

Each trait is taken among its own error contrasts, where the six variances θ give

    V = Σ θ_c A_c = [ g₁₁K₁₁ + e₁₁I    g₁₂K₁₂ + e₁₂J ]      θ = (g₁₁, g₁₂, g₂₂, e₁₁, e₁₂, e₂₂)
                    [ g₁₂K₂₁ + e₁₂Jᵀ   g₂₂K₂₂ + e₂₂I ]

and J links a sample's two records. With a = V⁻¹y and u_c = A_c a, as in `joint_reml.py`,

    ℓ = −½ [ ln|V| + yᵀa ]      ∂ℓ/∂θ_c = ½ [ aᵀu_c − tr(V⁻¹A_c) ]      information = ½ u_cᵀV⁻¹u_d
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from gwasbf.core.arrays import Floats
from gwasbf.stats.joint_reml import Point

CELLS = np.array([1.0, 2.0, 1.0])[:, None]  # of a symmetric 2 × 2 matrix that each entry fills


class PairLikelihood(Protocol):
    def at(self, variances: Floats) -> Point | None:
        """None where V is singular."""
        ...


def pair_times(entries: Floats, vectors: Floats) -> Floats:
    """Symmetric 2 × 2 matrices, 3 × N, times vectors, … × 2 × N."""
    return entries[:2] * vectors[..., :1, :] + entries[1:] * vectors[..., 1:, :]


def directions(by_kinship: Floats, plain: Floats) -> Floats:
    """Each A_c a, as 6 × 2 × N, from Ka and a, which are 2 × N."""
    pushed = np.zeros((2, 3, *plain.shape))
    for part, vectors in zip(pushed, (by_kinship, plain), strict=True):
        part[:2, 0], part[1:, 1] = vectors, vectors
    return pushed.reshape(6, *plain.shape)


@dataclass(frozen=True)
class Spectral:
    """In the GRM's eigenvectors, V is a 2 × 2 matrix for each eigenvalue (Zhou and Stephens 2014).

    A missing record is filled in, and given a fixed effect of its own, which takes it out again.
    With d of them the likelihood costs O(Nd²).
    """

    eigenvalues: Floats  # N
    traits: Floats  # 2 × N
    counts: Floats  # how often each eigenvalue enters ln|V|: once, unless it is a quadrature's node
    gaps: Floats | None = None  # d × 2 × N: independent vectors that span those fixed effects

    def _inverses(self, variances: Floats) -> tuple[Floats, Floats]:
        """Of each 2 × 2 matrix, with its determinant."""
        entries = variances[:3, None] * self.eigenvalues + variances[3:, None]
        determinants = entries[0] * entries[2] - entries[1] ** 2
        inverses = entries[::-1] / determinants
        inverses[1] *= -1
        return inverses, determinants

    def trace_terms(self, variances: Floats) -> Floats:
        """6 × N: what each eigenvalue adds to tr(V⁻¹A_c), where there are no gaps."""
        terms = CELLS * self._inverses(variances)[0]
        return np.concatenate([terms * self.eigenvalues, terms])

    def at(self, variances: Floats) -> Point | None:
        inverses, determinants = self._inverses(variances)
        if not determinants.min() > 0:
            return None
        log_v, diagonal = self.counts @ np.log(determinants), inverses * self.counts
        solved = pair_times(inverses, self.traits)
        if self.gaps is not None:  # V⁻¹ loses ZᵀZ
            weighted = pair_times(inverses, self.gaps).reshape(len(self.gaps), -1)
            lower, failed = lapack.dpotrf(self.gaps.reshape(weighted.shape) @ weighted.T, lower=1)
            if failed:
                return None
            log_v += 2 * np.log(lower.diagonal()).sum()
            z = lapack.dtrtri(lower, lower=1)[0] @ weighted
            solved -= ((z @ self.traits.ravel()) @ z).reshape(2, -1)
            halves = np.split(z, 2, axis=1)
            for row, (i, j) in zip(diagonal, ((0, 0), (0, 1), (1, 1)), strict=True):
                row -= np.einsum("ij,ij->j", halves[i], halves[j])
        pushed = directions(solved * self.eigenvalues, solved)
        flat = pushed.reshape(6, -1)
        information = flat @ pair_times(inverses, pushed).reshape(6, -1).T
        if self.gaps is not None:
            along = flat @ z.T
            information -= along @ along.T
        diagonal *= CELLS
        traces = np.concatenate([diagonal @ self.eigenvalues, diagonal.sum(axis=1)])
        loglik = -0.5 * float(log_v + np.vdot(self.traits, solved))
        return Point(variances, loglik, (flat @ solved.ravel() - traces) / 2, information / 2)


@dataclass(frozen=True)
class Blockwise:
    """Each trait in the eigenvectors of its own GRM, so that only the block between them is dense.

    V is inverted through the Schur complement of the second trait, in O(m₁m₂²).
    """

    eigenvalues: tuple[Floats, Floats]
    traits: tuple[Floats, Floats]
    kinship: Floats  # K₁₂
    overlap: Floats  # J

    def _directions(self, first: Floats, second: Floats) -> Floats:
        pushed = np.zeros((6, len(first) + len(second)))
        upper, lower = pushed[:, : len(first)], pushed[:, len(first) :]
        upper[0], lower[2] = self.eigenvalues[0] * first, self.eigenvalues[1] * second
        upper[1], lower[1] = self.kinship @ second, first @ self.kinship
        upper[3], lower[5] = first, second
        upper[4], lower[4] = self.overlap @ second, first @ self.overlap
        return pushed

    def at(self, variances: Floats) -> Point | None:
        g11, g12, g22, e11, e12, e22 = variances
        first, second = g11 * self.eigenvalues[0] + e11, g22 * self.eigenvalues[1] + e22
        root = np.sqrt(first)[:, None]
        slopes = (g12 * self.kinship + e12 * self.overlap) / root
        lower, failed = lapack.dpotrf(np.diag(second) - slopes.T @ slopes, lower=1)
        if failed:
            return None
        log_v = np.log(first).sum() + 2 * np.log(lower.diagonal()).sum()
        slopes /= root  # of the second trait on the first
        inverse = lapack.dpotri(lower, lower=1, overwrite_c=1)[0]

        def solve(rows: Floats) -> Floats:
            upper = rows[:, : len(first)]
            rest = blas.dsymm(1, inverse, rows[:, len(first) :] - upper @ slopes, side=1, lower=1)
            return np.hstack([upper / first - rest @ slopes.T, rest])

        y = np.concatenate(self.traits)
        solved = solve(y[None])[0]
        pushed = self._directions(solved[: len(first)], solved[len(first) :])
        between = blas.dsymm(-1, inverse, slopes.T, lower=1).T  # V⁻¹'s block
        diagonals = 1 / first - np.einsum("ij,ij->i", between, slopes), inverse.diagonal()
        genetic = [own @ values for own, values in zip(diagonals, self.eigenvalues, strict=True)]
        traces = [genetic[0], 2 * np.vdot(between, self.kinship), genetic[1]]
        traces += [diagonals[0].sum(), 2 * np.vdot(between, self.overlap), diagonals[1].sum()]
        loglik, gradient = -0.5 * float(log_v + y @ solved), (pushed @ solved - traces) / 2
        return Point(variances, loglik, gradient, solve(pushed) @ pushed.T / 2)


@dataclass(frozen=True)
class Quadratic:
    """The expansion about one point. In a large cohort it holds over many standard errors."""

    centre: Point

    def at(self, variances: Floats) -> Point:
        centre, step = self.centre, variances - self.centre.variances
        gradient = centre.gradient - centre.information @ step
        loglik = centre.loglik + float(step @ (centre.gradient + gradient)) / 2
        return Point(variances, loglik, gradient, centre.information)
