"""The iterative logistic mixed model's tests: a SNP's variance comes from a calibrated factor."""

from collections.abc import Callable, Iterator

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.genotypes import Block, coding_values
from gwasbf.kernels.counts import Tally
from gwasbf.kernels.filled_products import FilledProducts
from gwasbf.kernels.packed import SampleChoice, centre_calls, dense
from gwasbf.kernels.products import panels_of, products
from gwasbf.models.fits import LinearProblem, NullFit, TestSpec
from gwasbf.models.glmm.null import joined
from gwasbf.models.lmm.iterative_solving import Calibrated
from gwasbf.models.logistic import dense_set_scores
from gwasbf.models.sets import SetScores
from gwasbf.stats.estimates import Estimates, Note
from gwasbf.stats.iterative.calibration import COMMON, split_squares
from gwasbf.stats.logistic.score_tests import Scored, score_estimates, untestable
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.study.trait_groups import TraitGroup


class IterativeScores(LogisticScores):
    """A run that kept the GRM's genotypes gives it a `solver`."""

    solver: Callable[[Floats], Floats]

    def solve(self, rows: Floats) -> Floats:
        return self.solver(rows)


class IterativeGlmmFit(NullFit):
    """One trait. `calibrated` is for the V of its weighted `LocoSolver`, which is A/(1 + τ)."""

    def __init__(
        self,
        group: TraitGroup,
        null: IterativeScores,
        tau: float,
        calibrated: Calibrated,
        axes: Floats,
        spec: TestSpec,
    ) -> None:
        super().__init__([group], spec)
        self._null, self._tau, self._calibrated = null, tau, calibrated
        self._choice = SampleChoice(np.flatnonzero(group.members), len(group.members))
        # They were found under the whole kinship's weights, which differ a little from these.
        self._axes = null.free(axes.T.copy())
        residuals = null.free(null.residuals[None].copy())
        parts = null.basis.T, self._axes, residuals, null.scale[None]
        self._ends = np.cumsum([len(part) for part in parts])
        self._panels = panels_of(group.members, [*np.vstack(parts) * null.scale])
        self._weights = panels_of(group.members, [null.scale**2])

    def _products(self, block: Block, tally: Tally) -> tuple[Floats, Floats, Floats]:
        """Each SNP's sum of squares, plain and weighted, and its products with the panels.

        A missing call is at the mean. Only the plain sum is centred.
        """
        coding, n = self.spec.coding, len(self._null.scale)
        means, sum_squares, crossed, absent = FilledProducts.of(
            block, tally, n, coding, self._panels
        )
        weighted = products(block, coding_values(coding), self._weights, power=2)[:, 0]
        return sum_squares, weighted + means**2 * absent[:, self._ends[-1] - 1], crossed

    def _solved(self, block: Block, along: Floats, factor: Floats) -> tuple[Floats, Floats]:
        """A⁻¹z as the calibration has it, and the step of one allele. Each row is on its own."""
        null, x = self._null, dense(self._choice(block), self.spec.coding)
        ranges = np.fmax.reduce(x, axis=1) - np.fmin.reduce(x, axis=1)
        rows = centre_calls(x) * null.scale
        rows -= (rows[:, None] @ null.basis @ null.basis.T)[:, 0]
        rows *= factor[:, None]
        if len(self._axes):
            rows += ((along * (self._calibrated.weights - factor[:, None]))[:, None] @ self._axes)[
                :, 0
            ]
        return rows / (1 + self._tau), np.minimum(ranges, 1)

    def test_snps(self, block: Block, tally: Tally) -> Estimates:
        null, calibrated = self._null, self._calibrated
        sum_squares, weighted, crossed = self._products(block, tally)
        covariates, along, scores, _, _ = np.split(crossed, self._ends, axis=1)
        squares = weighted - (covariates**2).sum(axis=1)
        is_rare = squares < COMMON * np.mean(null.scale**2)
        factor = np.where(is_rare, calibrated.rare_factor, calibrated.factor)
        inside, rest = split_squares(squares, along, calibrated.weights)

        def solved(snps: Ints) -> tuple[Floats, Floats]:
            return self._solved(block.take(snps), along[snps], factor[snps])

        notes = untestable(null, tally.n[:, 0], sum_squares, squares / np.maximum(weighted, 1e-300))
        scored = Scored(scores[:, 0], (inside + factor * rest) / (1 + self._tau), notes, solved)
        spec = self.spec
        found = score_estimates(null, scored, spec.priors.prior_sd, spec.saddlepoint, spec.step)
        found.mark(~np.isnan(found.columns["beta"]), Note.APPROXIMATE)
        return joined([found], null.cases[None], [self._tau])

    def score_sets(self, group: TraitGroup, centred: Floats, tally: Tally) -> Iterator[SetScores]:
        return dense_set_scores(group, [self._null], centred, tally, self.spec, ("approximate",))

    def linear_problems(self) -> Iterator[tuple[int, LinearProblem]]:
        null = self._null

        def solve(x: Floats) -> Floats:
            return null.solve(null.weigh(x)) * null.scale

        working = null.log_odds * null.shrinkage + null.residuals * null.inverse_scale
        problem = LinearProblem(
            self.groups[0], working - working.mean(), solve=solve, noise=null.dispersion
        )
        if null.scale.any():  # else the covariates decide every outcome
            yield self.traits[0], problem
