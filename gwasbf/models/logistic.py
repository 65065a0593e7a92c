"""The logistic model, for unrelated cases and controls. docs/methods/case-control.md derives it."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.genotypes import Block, coding_values
from gwasbf.core.log import log
from gwasbf.kernels.counts import Tally
from gwasbf.kernels.listed import FEWEST_SAMPLES, SparseCalls
from gwasbf.kernels.packed import hard_calls, whole_rows
from gwasbf.kernels.sparse import sparse_calls
from gwasbf.models.fits import DENSE_BYTES, DenseFit, LinearProblem, NullFit, TestSpec
from gwasbf.models.null import Analysis, NullModel, Stratum
from gwasbf.models.set_tests_logistic import logistic_set_scores
from gwasbf.models.sets import SetScores
from gwasbf.parallel.machine import Machine
from gwasbf.stats.estimates import Estimates
from gwasbf.stats.logistic.expansion import MOST_COVARIATES
from gwasbf.stats.logistic.scan import LogisticTests
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.set_logistic import LogisticSnps, SparseLogisticSnps
from gwasbf.study.trait_groups import TraitGroup

if TYPE_CHECKING:
    from gwasbf.stats.set_calls import SetCalls

_SPARSE_SHARE = 1 / 8
_LISTED_AT_ONCE = 2**18  # samples, each with a copy of its covariates
_SPARSE_BLOCK = 1000  # variants: the fits' Python steps cost the same for any number


def _rare_variants(block: Block) -> SparseCalls:
    """Hard calls among dosages count too, since in another block they would have been packed."""
    if block.is_packed:
        return sparse_calls(block, _SPARSE_SHARE)
    whole = np.flatnonzero(whole_rows(block.data))
    found = sparse_calls(hard_calls(block.take(whole)), _SPARSE_SHARE)
    return found._replace(rows=whole[found.rows])


class LogisticFit(DenseFit):
    dense_bytes = 2 * DENSE_BYTES  # its Python steps cost the same for a piece of any size
    has_sparse_sets = True

    def __init__(self, group: TraitGroup, spec: TestSpec) -> None:
        super().__init__(group, spec)
        basis, factor = group.regression.basis, group.regression.factor
        few = basis.shape[1] <= MOST_COVARIATES
        columns, levels = (factor.basis, factor.levels) if factor and not few else (basis, None)
        self.tests = [
            LogisticTests(cases, columns, levels, conditional=spec.saddlepoint, step=spec.step)
            for cases in cases_of(group).T.copy()
        ]
        self._may_be_sparse = (
            few and len(basis) >= FEWEST_SAMPLES and self.interaction_covariate is None
        )
        if self._may_be_sparse:
            self.most_variants = max(self.most_variants, _SPARSE_BLOCK)

    def _test_sparse(self, calls: SparseCalls) -> Iterator[Estimates]:
        values = np.stack([coding_values(coding) for coding in self.spec.codings])
        firsts = np.flatnonzero(np.diff(calls.starts[:-1] // _LISTED_AT_ONCE, prepend=-1))
        for first, stop in itertools.pairwise([*firsts, len(calls.rows)]):
            some, prior_sd = calls.between(first, stop), self.spec.priors.prior_sd
            parts = [each.test_sparse(some, values, prior_sd) for each in self.tests]
            yield Estimates.join(parts, axis=1)

    def test_chosen(self, block: Block) -> Estimates:
        if not self._may_be_sparse or not len((rare := _rare_variants(block)).rows):
            return super().test_chosen(block)
        parts, common = list(self._test_sparse(rare)), np.delete(np.arange(len(block)), rare.rows)
        if len(common):
            parts.append(super().test_chosen(block.take(common)))
        return Estimates.join(parts, axis=0).take(np.argsort(np.append(rare.rows, common)))

    def test_terms(self, terms: Floats) -> Estimates:
        prior_sd = self.spec.priors.prior_sd
        parts = [
            each.test(terms, prior_sd)
            if self.interaction_covariate is None
            else each.test_interaction(terms[0], self.interaction_covariate, prior_sd)
            for each in self.tests
        ]
        return Estimates.join(parts, axis=1)

    @cached_property
    def _scores(self) -> list[LogisticScores]:
        (group,) = self.groups
        return [
            LogisticScores(cases, each.probabilities, group.regression.basis)
            for cases, each in zip(cases_of(group).T, self.tests, strict=True)
        ]

    def score_sets(self, group: TraitGroup, centred: Floats, tally: Tally) -> Iterator[SetScores]:
        return dense_set_scores(group, self._scores, centred, tally, self.spec)

    def score_sparse_sets(
        self, group: TraitGroup, calls: "SetCalls", tally: Tally
    ) -> Iterator[SetScores]:
        for index, null in zip(group.traits, self._scores, strict=True):
            scored = SparseLogisticSnps(null, calls, tally.mac[:, 0], self.spec.saddlepoint)
            yield logistic_set_scores(index, scored)

    def linear_problems(self) -> Iterator[tuple[int, LinearProblem]]:
        for index, null in zip(self.traits, self._scores, strict=True):
            yield index, LinearProblem(self.groups[0], null.residuals, null.weigh, noise=1.0)


def dense_set_scores(
    group: TraitGroup,
    nulls: Sequence[LogisticScores],
    centred: Floats,
    tally: Tally,
    spec: TestSpec,
    notes: tuple[str, ...] = (),
) -> Iterator[SetScores]:
    """`score_sets`, with a null for each of the group's traits."""
    for index, null in zip(group.traits, nulls, strict=True):
        scored = LogisticSnps(null, centred, tally.mac[:, 0], spec.saddlepoint, spec.step)
        yield logistic_set_scores(index, scored, notes)


def cases_of(group: TraitGroup) -> Floats:
    """Samples × traits: 1 for a case, and 0 for a control."""
    traits = group.regression.traits
    return (traits == traits.max(axis=0)).astype(float)


def warn_of_separation(trait: str, kind: Inheritance, count: int) -> None:
    log.warning(
        f"{trait}{kind.where}: the covariates decide the outcome of {count:,} samples, as in a "
        "site without cases. They count in `n`, but inform no test."
    )


class LogisticNull(NullModel):
    can_refit = True

    def __init__(self, analysis: Analysis, groups: list[TraitGroup], machine: Machine) -> None:
        super().__init__(analysis, groups, machine)
        self._separated: dict[int, int] = {}  # by trait: the most that a warning has named
        self._overfitted: set[int] = set()

    def fits(
        self, groups: list[TraitGroup], stratum: Stratum, drawn_from: int | None
    ) -> Sequence[NullFit]:
        fits = [LogisticFit(group, self.spec) for group in groups]
        for fit in fits if drawn_from is None else ():
            for index, each in zip(fit.traits, fit.tests, strict=True):
                if each.n_separated > self._separated.get(index, 0):
                    self._separated[index] = each.n_separated
                    warn_of_separation(
                        self.study.traits[index].name, stratum.kind, each.n_separated
                    )
                if each.overfit > 1 and index not in self._overfitted:
                    self._overfitted.add(index)
                    log.info(
                        f"{self.study.traits[index].name}: so many covariates inflate a logistic "
                        f"fit by {each.overfit - 1:.1%}, and the results are corrected for that."
                    )
        return fits

    def refitted(self, fit: NullFit, group: TraitGroup, stratum: Stratum) -> NullFit:
        return LogisticFit(group, self.spec)

    def draws(self, group: TraitGroup, rng: np.random.Generator, count: int) -> Floats:
        """Cases drawn at their fitted risks."""
        risks = LogisticFit(group, self.spec).tests[0].probabilities
        return (rng.random((count, len(risks))) < risks).astype(float)

    def values_per_sample(self, group: TraitGroup) -> int:
        """Each fit weights the covariates in its own way, and holds them in two layouts."""
        return 2 * group.regression.basis.shape[1] + 12
