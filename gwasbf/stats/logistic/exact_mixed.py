"""The logistic mixed model's working covariance, by its Cholesky factor."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.stats.logistic.score_tests import Scored, untestable
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.mixed.listed import MOSTLY_EXPLAINED, ListedTerms
from gwasbf.stats.whitening import Precision, Triangular

if TYPE_CHECKING:  # scipy.sparse is slow to load
    from gwasbf.stats.set_calls import SetCalls


def working_factor(kernel: Floats, risks: Floats, tau: float) -> Triangular:
    """Of I + τ sKs."""
    scale = np.sqrt(tau * risks * (1 - risks))
    matrix = kernel * scale
    matrix *= scale[:, None]
    matrix[np.diag_indices_from(matrix)] += 1
    return Triangular(linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))


class FactoredScores(LogisticScores):
    """With no factor, τ is 0."""

    def __init__(self, weighted: LogisticScores, factor: Triangular | None) -> None:
        super().__init__(weighted.cases, weighted.risks, weighted.covariates, weighted.dispersion)
        self.factor = factor
        self.white_basis = np.linalg.qr(factor.rotate(self.basis.T).T)[0] if factor else self.basis

    def whiten(self, rows: Floats) -> Floats:
        """Rows z become rows whose products are those of zᵀA⁻¹z."""
        if not self.factor:
            return rows
        white = self.factor.rotate(rows)
        white -= white @ self.white_basis @ self.white_basis.T
        return white

    def solve_white(self, white: Floats) -> Floats:
        """`solve`, for rows that `whiten` has had."""
        return np.ascontiguousarray(self.factor.rotate_back(white)) if self.factor else white

    def solve(self, rows: Floats) -> Floats:
        return self.solve_white(self.whiten(rows))

    @property
    def white_residuals(self) -> Floats:
        """Their product with a whitened row is its score."""
        return self.residuals @ self.factor.lower if self.factor else self.residuals

    def traces(self) -> tuple[float, float]:
        """Among the contrasts: tr(I − A⁻¹), which the random effects take, and tr s²A⁻¹."""
        assert self.factor
        inside = self.solve_white(self.white_basis.T) ** 2
        size, diagonal = len(self.basis) - self.basis.shape[1], self.factor.precision_diagonal(0.0)
        absorbed = size - diagonal.sum() + inside.sum()
        return float(absorbed), float(self.weights @ (diagonal - inside.sum(axis=0)))


class ListedScores:
    """Rare variants' scores under one null, from the carriers' part of the inverse of I + τ sKs."""

    def __init__(self, null: FactoredScores) -> None:
        self._null, self._precision = null, null.factor and Precision(null.factor)
        # That inverse, less the Gram matrix of these rows, is A⁻¹ among the contrasts.
        self._fixed = null.solve_white(null.white_basis.T)
        rows = null.basis.T, self._fixed, null.free(null.residuals[None].copy())
        self._columns = np.ascontiguousarray(np.vstack(rows).T)
        self._total_weight = null.scale @ null.scale

    def _solved(self, weighted: ListedTerms, fixed: Floats) -> Floats:
        if self._precision:
            (rows,) = weighted.times(self._precision.matrix())
        else:
            rows = weighted.dense(len(self._columns))
        return rows - fixed @ self._fixed

    def solve_sets(self, calls: "SetCalls") -> Floats:
        """Their rows of `FactoredScores.solve`, for a null with a factor."""
        assert self._precision
        scaled, k = calls.scaled(self._null.scale), len(self._fixed)
        fixed = scaled.times(self._columns)[:, k : 2 * k]
        return scaled.times(self._precision.matrix()) - fixed @ self._fixed

    def score(self, terms: ListedTerms) -> tuple[Scored, Bools]:
        """With the variants that the covariates explain too well for these sums."""
        null, k = self._null, len(self._fixed)
        weighted = terms.weighted(null.scale)
        plain, fixed, scores = np.split(weighted.times(self._columns)[0], [k, 2 * k], axis=1)
        squares = weighted.squares()[0, 0]
        inverse = weighted.squares(self._precision.matrix())[0, 0] if self._precision else squares
        left, varies = squares - (plain**2).sum(axis=1), terms.squares()[0, 0]
        mean = terms.sums(terms.values[0]) / len(null.scale)
        total = terms.sums(weighted.values[0] * null.scale[terms.samples])
        centred = np.maximum(squares - mean * (2 * total - mean * self._total_weight), 1e-300)
        rough = (varies > 0) & ~(left > MOSTLY_EXPLAINED * squares)
        notes = untestable(null, terms.n_called, varies, np.where(rough, 0, left) / centred)

        def solved(snps: Ints) -> tuple[Floats, Floats]:
            return self._solved(weighted.take(snps), fixed[snps]), np.ones(len(snps))

        return Scored(scores[:, 0], inverse - (fixed**2).sum(axis=1), notes, solved), rough


def exact_reml_terms(
    kernel: Floats, weighted: LogisticScores, tau: float, vector: Floats
) -> tuple[float, float, float]:
    """With its kernel, a `pql.RemlTerms`."""
    null = FactoredScores(weighted, working_factor(kernel, weighted.risks, tau))
    return *null.traces(), float((null.whiten(null.weigh(vector[None])) ** 2).sum())
