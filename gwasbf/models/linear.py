"""The linear model, for unrelated samples. docs/methods/linear-model.md derives its tests."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.genotypes import Block
from gwasbf.kernels.counts import Tally
from gwasbf.kernels.linear import LinearKernel
from gwasbf.kernels.linear_absorbed import AbsorbedKernel
from gwasbf.kernels.tabled_products import FOURS_FROM
from gwasbf.models.fits import DenseFit, LinearProblem, NullFit, TestSpec
from gwasbf.models.null import Analysis, NullModel, Stratum
from gwasbf.models.residuals import Projection
from gwasbf.models.screen import LinearScreen
from gwasbf.models.set_tests_linear import DenseLinearSnps, SparseLinearSnps, linear_set_scores
from gwasbf.models.sets import SetScores, free_of
from gwasbf.parallel.machine import Machine
from gwasbf.stats.estimates import Estimates, Strong
from gwasbf.stats.interaction import linear_interaction
from gwasbf.stats.linear import linear_estimates
from gwasbf.study.trait_groups import TraitGroup

if TYPE_CHECKING:
    from gwasbf.stats.set_calls import SetCalls

_PRODUCTS = 2**21  # of a block, at most: one for each variant and each covariate or trait


def _projections(groups: Sequence[TraitGroup]) -> Iterator[tuple[Projection, Floats]]:
    for group in groups:
        projection = Projection.least_squares(group.regression.basis, complete_cases=True)
        for residuals in group.regression.residuals.T:
            yield projection, np.ascontiguousarray(residuals)


class LinearFit(NullFit):
    has_sparse_sets = True

    def __init__(self, groups: Sequence[TraitGroup], spec: TestSpec) -> None:
        super().__init__(groups, spec)
        regressions = [group.regression for group in groups]
        self._kernel = (
            AbsorbedKernel(regressions[0], self.samples)
            if len(groups) == 1 and regressions[0].factor
            else LinearKernel(regressions, self.samples)
        )
        self.most_variants = max(_PRODUCTS // int(self._kernel.bounds[-1, 2]), FOURS_FROM)
        self._screen = LinearScreen(groups, spec, self._kernel)

    def test_snps(self, block: Block, tally: Tally) -> Estimates:
        sums = self._kernel.sums(block, tally, self.spec.codings)
        found = linear_estimates(sums, self.spec.priors, self.spec.asymptotic)
        return self.with_valid_tails(found, block, tally)

    def test_strong(self, block: Block, tally: Tally, least: float) -> Strong:
        strong = self._screen.strong(block, tally, least)
        return self.strong_with_valid_tails(strong, block, tally).reaching(least)

    def projections(self) -> Iterator[tuple[Projection, Floats]]:
        return _projections(self.groups)

    def score_sets(self, group: TraitGroup, centred: Floats, tally: Tally) -> Iterator[SetScores]:
        regression = group.regression
        rows = free_of(centred, regression.basis)
        scored = DenseLinearSnps(rows, regression.residuals, regression.df)
        yield linear_set_scores(group.traits, scored)

    @cached_property
    def _by_sample(self) -> dict[tuple[int, ...], tuple[Floats, Floats]]:
        """For each group's traits: its basis and residuals side by side, and their RSS."""
        return {
            group.traits: (
                np.ascontiguousarray(
                    np.hstack([group.regression.basis, group.regression.residuals])
                ),
                (group.regression.residuals**2).sum(axis=0),
            )
            for group in self.groups
        }

    def score_sparse_sets(
        self, group: TraitGroup, calls: "SetCalls", tally: Tally
    ) -> Iterator[SetScores]:
        scored = SparseLinearSnps(calls, *self._by_sample[group.traits], group.regression.df)
        yield linear_set_scores(group.traits, scored)

    def linear_problems(self) -> Iterator[tuple[int, LinearProblem]]:
        for group in self.groups:
            for index, residuals in zip(group.traits, group.regression.residuals.T, strict=True):
                yield index, LinearProblem(group, residuals)


class LinearInteractionFit(DenseFit):
    def test_terms(self, terms: Floats) -> Estimates:
        assert self.interaction_covariate is not None
        regression, prior_sd = self.groups[0].regression, self.spec.priors.prior_sd
        return linear_interaction(terms[0], self.interaction_covariate, regression, prior_sd)

    def projections(self) -> Iterator[tuple[Projection, Floats]]:
        return _projections(self.groups)


class LinearNull(NullModel):
    can_refit = True

    def __init__(self, analysis: Analysis, groups: list[TraitGroup], machine: Machine) -> None:
        super().__init__(analysis, groups, machine)
        self.tests_in_place = self.spec.interaction_covariate is None

    def refitted(self, fit: NullFit, group: TraitGroup, stratum: Stratum) -> NullFit:
        return LinearFit([group], self.spec)

    def fits(
        self, groups: list[TraitGroup], stratum: Stratum, drawn_from: int | None
    ) -> Sequence[NullFit]:
        if self.spec.interaction_covariate is None:
            shared = [group for group in groups if not group.regression.factor]
            apart = [[group] for group in groups if group.regression.factor]
            return [LinearFit(each, self.spec) for each in (shared, *apart) if each]
        return [LinearInteractionFit(group, self.spec) for group in groups]
