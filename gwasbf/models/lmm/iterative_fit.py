"""The iterative mixed model's test: one product with each SNP, and no BLAS."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.genotypes import Block
from gwasbf.kernels.counts import Tally
from gwasbf.kernels.filled_products import FilledProducts
from gwasbf.kernels.least_squares import Sums
from gwasbf.kernels.products import panels_of
from gwasbf.models.fits import NullFit, TestSpec
from gwasbf.models.residuals import Projection
from gwasbf.stats.estimates import Estimates, Note
from gwasbf.stats.iterative.calibration import COMMON, split_squares
from gwasbf.stats.mixed.fixed_h2 import Prepared, for_each_trait
from gwasbf.stats.reml import H2_CAP
from gwasbf.study.trait_groups import TraitGroup

COLLINEAR = 1e-9  # of a SNP's variance: a difference of squares resolves no less
OVERWHELMING = 0.9  # a SNP's share of RSS0, past which the factor's error would swamp RSS1


@dataclass(frozen=True)
class SolvedTrait:
    h2: float
    solved: Floats  # V⁻¹y among the contrasts
    factor: float
    rare_factor: float
    weights: Floats  # V⁻¹ along each axis; none where the factor alone serves


class IterativeFit(NullFit):
    def __init__(
        self, group: TraitGroup, fits: Sequence[SolvedTrait], axes: Floats, spec: TestSpec
    ) -> None:
        super().__init__([group], spec)
        self._fits, (self._n, self._k) = fits, group.regression.basis.shape
        y, solved = group.regression.residuals, np.column_stack([fit.solved for fit in fits])
        parts = group.regression.basis[:, 1:], axes, y, solved
        self._ends = np.cumsum([part.shape[1] for part in parts])
        self._panels = panels_of(group.members, [column for part in parts for column in part.T])
        self._plain_rss = np.array([column @ column for column in y.T.copy()])
        self._rss = np.array(
            [column @ fit.solved for column, fit in zip(y.T.copy(), fits, strict=True)]
        )
        self._trait_along = [column @ axes for column in y.T.copy()]

    def projections(self) -> list[tuple[Projection, Floats]]:
        """The calibrated factor takes Px for a multiple of x, and so do its tails."""
        plain = Projection.least_squares(self.groups[0].regression.basis, complete_cases=False)
        return [(plain, fit.solved) for fit in self._fits]

    def _denominator(
        self, trait: int, sxx: Floats, along: Floats, plain_sxy: Floats, sxy: Floats
    ) -> Floats:
        fit, rss = self._fits[trait], self._rss[trait]
        along = along[:, : len(fit.weights)]
        inside, rest = split_squares(sxx, along, fit.weights)
        factor = np.where(sxx < COMMON, fit.rare_factor, fit.factor)
        found = inside + factor * rest
        if (large := sxy**2 > OVERWHELMING * rss * found).any():
            # The part of x that lies along y is known exactly. Approximate only what is left.
            slope = sxy[large] / rss
            left = sxx[large] - slope * (2 * plain_sxy[large] - slope * self._plain_rss[trait])
            along = along[large] - slope[:, None] * self._trait_along[trait][: len(fit.weights)]
            inside, rest = split_squares(left, along, fit.weights)
            found[large] = slope * sxy[large] + inside + factor[large] * rest
        return found

    def test_snps(self, block: Block, tally: Tally) -> Estimates:
        # Every column sums to 0, so the SNP need not be centred for its products.
        filled = FilledProducts.of(block, tally, self._n, self.spec.coding, self._panels)
        sum_squares, crossed = filled.sum_squares, filled.crossed
        covariates, along, plain_sxy, sxy, _ = np.split(crossed, self._ends, axis=1)
        sxx = sum_squares - (covariates**2).sum(axis=1)
        sxx[sxx < COLLINEAR * sum_squares] = 0
        shape, traits = sxy.shape, range(len(self._fits))
        white = [self._denominator(t, sxx, along, plain_sxy[:, t], sxy[:, t]) for t in traits]
        plain = Sums.of(
            np.full(shape, float(self._n)),
            np.full(shape, self._k),
            for_each_trait(sum_squares[None, None], shape[1]),
            for_each_trait(sxx[None, None], shape[1]),
            plain_sxy[None],
            np.broadcast_to(self._plain_rss, shape),
        )
        found = Prepared(np.empty((1, len(block), 0)), plain).estimates(
            np.column_stack(white)[None, None],
            sxy[None],
            np.broadcast_to(self._rss, shape),
            self.spec.priors,
            self.spec.asymptotic,
        )
        h2, tested = np.array([fit.h2 for fit in self._fits]), found.notes == 0
        found.columns["h2"] = np.broadcast_to(h2, shape)
        found.mark(tested & (h2 >= H2_CAP), Note.H2_CAPPED)
        found.mark(tested, Note.APPROXIMATE)
        return self.with_valid_tails(found, block, tally)
