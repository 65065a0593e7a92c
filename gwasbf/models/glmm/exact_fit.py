"""The exact logistic mixed model's tests: each SNP's variance comes from a Cholesky factor."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.kernels.counts import Tally
from gwasbf.kernels.packed import centre_calls
from gwasbf.models.fits import DenseFit, LinearProblem, TestSpec
from gwasbf.models.glmm.null import joined
from gwasbf.models.listing import ListingFit
from gwasbf.models.lmm.exact_fit import BLOCK_VARIANTS
from gwasbf.models.logistic import dense_set_scores
from gwasbf.models.set_tests_logistic import logistic_set_scores
from gwasbf.models.sets import SetScores
from gwasbf.stats.estimates import Estimates
from gwasbf.stats.logistic.exact_mixed import FactoredScores, ListedScores
from gwasbf.stats.logistic.score_tests import Scored, score_estimates, untestable
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.mixed.listed import ListedTerms
from gwasbf.stats.set_logistic import SolvedLogisticSnps, SparseLogisticSnps
from gwasbf.study.trait_groups import TraitGroup

if TYPE_CHECKING:  # scipy.sparse is slow to load
    from gwasbf.stats.set_calls import SetCalls


class Snps:
    def __init__(self, genotypes: Floats) -> None:
        """Overwrites them."""
        self._called = (~np.isnan(genotypes)).sum(axis=1).astype(float)
        self._ranges = np.fmax.reduce(genotypes, axis=1) - np.fmin.reduce(genotypes, axis=1)
        self._centred = centre_calls(genotypes)
        self._squares = self._centred**2
        self.steps = np.minimum(self._ranges, 1)  # of one allele

    def weighed(self, null: LogisticScores) -> tuple[Floats, Ints]:
        """Their rows z, and the notes of those that have no test."""
        rows, whole = null.weigh(self._centred), np.maximum(self._squares @ null.scale**2, 1e-300)
        left = np.einsum("vi,vi->v", rows, rows)
        return rows, untestable(null, self._called, self._ranges, left / whole)

    def against(self, null: FactoredScores) -> tuple[Scored, Floats]:
        """Their scores, and their whitened rows."""
        rows, notes = self.weighed(null)
        white = null.whiten(rows)

        def solved(snps: Ints) -> tuple[Floats, Floats]:
            return null.solve_white(white[snps]), self.steps[snps]

        variances = np.einsum("vi,vi->v", white, white)
        return Scored(rows @ null.residuals, variances, notes, solved), white


class DrawnFit(DenseFit):
    """For --permutations: normal scores, with the covariance that they have under one null."""

    def __init__(self, draws: TraitGroup, null: FactoredScores, spec: TestSpec) -> None:
        super().__init__(draws, spec)
        self._null = null
        self.dense_bytes = 8 * BLOCK_VARIANTS * len(null.scale)

    def test_terms(self, terms: Floats) -> Estimates:
        scored, white = Snps(terms[0]).against(self._null)
        scores = white @ self.groups[0].regression.traits * self._null.dispersion**0.5
        notes = scored.notes[:, None].repeat(scores.shape[1], axis=1)
        drawn = scored._replace(scores=scores, variances=scored.variances[:, None], notes=notes)
        return score_estimates(self._null, drawn, self.spec.priors.prior_sd, saddlepoint=False)


class ExactGlmmFit(ListingFit):
    def __init__(
        self,
        group: TraitGroup,
        nulls: Sequence[FactoredScores],
        tau: list[float],
        spec: TestSpec,
        lists_carriers: bool,
    ) -> None:
        super().__init__(group, spec)
        self._nulls, self._tau = nulls, tau
        self._cases = np.stack([null.cases for null in nulls])
        self.dense_bytes = 8 * BLOCK_VARIANTS * len(group.regression.basis)
        self.lists_carriers = self.has_sparse_sets = lists_carriers
        self._listed = [ListedScores(null) for null in nulls if lists_carriers]

    def _estimates(self, scored: Iterable[Scored]) -> Estimates:
        """From each trait's scores."""
        prior_sd, saddlepoint = self.spec.priors.prior_sd, self.spec.saddlepoint
        each = zip(self._nulls, scored, strict=True)
        parts = [
            score_estimates(null, own, prior_sd, saddlepoint, self.spec.step) for null, own in each
        ]
        return joined(parts, self._cases, self._tau)

    def test_terms(self, terms: Floats) -> Estimates:
        snps = Snps(terms[0])
        return self._estimates(snps.against(null)[0] for null in self._nulls)

    def test_listed(self, terms: ListedTerms) -> tuple[Estimates, Bools]:
        scored, rough = zip(*(each.score(terms) for each in self._listed), strict=True)
        return self._estimates(scored), np.logical_or.reduce(rough)

    def score_sets(self, group: TraitGroup, centred: Floats, tally: Tally) -> Iterator[SetScores]:
        return dense_set_scores(group, self._nulls, centred, tally, self.spec)

    def score_sparse_sets(
        self, group: TraitGroup, calls: "SetCalls", tally: Tally
    ) -> Iterator[SetScores]:
        rest = tally.mac[:, 0], self.spec.saddlepoint
        for index, null, listed in zip(self.traits, self._nulls, self._listed, strict=True):
            scored = (
                SolvedLogisticSnps(null, calls, listed.solve_sets(calls), *rest)
                if null.factor
                else SparseLogisticSnps(null, calls, *rest)
            )
            yield logistic_set_scores(index, scored)

    def linear_problems(self) -> Iterator[tuple[int, LinearProblem]]:
        for index, null in zip(self.traits, self._nulls, strict=True):

            def whiten(x: Floats, null: FactoredScores = null) -> Floats:
                return null.whiten(null.weigh(x))

            yield (
                index,
                LinearProblem(self.groups[0], null.white_residuals, whiten, noise=null.dispersion),
            )
