"""A case/control null as a weighted linear model, in which SNPs have scores with a covariance.

With risks μ and s = √(μ(1 − μ)), a SNP x becomes z, which is s × x freed of the weighted
covariates. Its score is zᵀ(y − μ)/s = xᵀ(y − μ), with variance zᵀA⁻¹z. A is the identity here. In a
mixed model it is I + τ sKs among the contrasts, and a subclass solves it.
"""

from functools import cached_property

import numpy as np
from scipy import special

from gwasbf.core.arrays import Floats, Ints
from gwasbf.stats.logistic.overfitting import overfit
from gwasbf.stats.logistic.saddlepoint import Scores, row_dots

_UNSEEN = 1e-8  # of the largest singular value: a covariate that only separated samples have


class LogisticScores:
    """`risks` are the null's fitted probabilities, 0 or 1 where the covariates are certain.

    A score's true variance is `dispersion` times the one that they give.
    """

    def __init__(
        self, cases: Floats, risks: Floats, basis: Floats, dispersion: float = 1.0
    ) -> None:
        self.dispersion = dispersion
        self.cases, self.risks, self.scale = cases, risks, np.sqrt(risks * (1 - risks))
        self.covariates, uncertain = basis, self.scale > 0
        self.inverse_scale = uncertain / np.where(uncertain, self.scale, 1)
        axes, sizes, _ = np.linalg.svd(basis * self.scale[:, None], full_matrices=False)
        self.basis = np.ascontiguousarray(axes[:, sizes > _UNSEEN * sizes[0]])
        leverages = (self.basis**2).sum(axis=1)
        #: Of every score, to the size that its variance here suits.
        self.shrinkage = overfit(self.scale**2, leverages, self.basis.shape[1]) ** -0.5
        self.residuals = (cases - risks) * self.inverse_scale * self.shrinkage
        self.log_odds = special.logit(np.where(uncertain, risks, 0.5))
        self.smaller_share = float(min(cases.mean(), 1 - cases.mean()))

    @cached_property
    def weights(self) -> Floats:
        return self.scale**2

    @cached_property
    def risk_levels(self) -> Ints:
        """Samples of one level have log odds within a quarter of each other."""
        log_odds = np.clip(special.logit(self.risks), -40, 40)
        return np.unique(np.rint(4 * log_odds), return_inverse=True)[1]

    @cached_property
    def weighted_columns(self) -> Floats:
        """A SNP's products with these are those of its z with the basis, and then its score."""
        # The residuals are free of the covariates only as far as the null's fit has converged.
        residuals = self.free(self.residuals[None].copy())[0]
        return np.column_stack([self.basis, residuals]) * self.scale[:, None]

    def free(self, rows: Floats) -> Floats:
        """In place, without the weighted covariates."""
        rows -= rows @ self.basis @ self.basis.T
        return rows

    def weigh(self, genotypes: Floats) -> Floats:
        """Each row's z."""
        return self.free(genotypes * self.scale)

    def solve(self, rows: Floats) -> Floats:
        """A⁻¹z for each row: s × what neither the covariates nor the kinship predict of a SNP."""
        return rows

    def law(self, solved: Floats, values: Floats, variances: Floats) -> Scores:
        """Of scores with these values and variances, from their rows of `solve`."""
        normal = np.maximum(variances - row_dots(solved, solved), 0)
        return Scores(self.log_odds, solved * self.inverse_scale, values, normal)
