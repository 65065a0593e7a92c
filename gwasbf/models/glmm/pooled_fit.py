"""The exact logistic mixed model's tests on a pool of scaffolds, which share the whole GRM."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.genotypes import Block
from gwasbf.grm.scaffolds import kept_share
from gwasbf.kernels.counts import Tally
from gwasbf.models.fits import NullFit, TestSpec
from gwasbf.models.glmm.exact_fit import Snps
from gwasbf.models.glmm.null import joined
from gwasbf.models.pools import Batch, PoolCalls, PooledFit
from gwasbf.stats.estimates import Estimates
from gwasbf.stats.logistic.downdated import DowndatedKernels, solve_each
from gwasbf.stats.logistic.pql import Modes, find_modes
from gwasbf.stats.logistic.score_tests import Scored, score_estimates
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.study.genome import WHOLE
from gwasbf.study.trait_groups import TraitGroup

MODE_TOLERANCE = 1e-8


class Start(NamedTuple):
    """One trait's fit under the whole GRM."""

    tau: float
    basis: Floats  # with the axes that are fixed effects
    mode: Modes
    dispersion: float


class PooledGlmmFit(PooledFit):
    most_scaffolds = 64  # each has some thirty vectors while its mode is found

    def __init__(
        self,
        group: TraitGroup,
        calls: PoolCalls,
        kernel: Floats,
        starts: Sequence[Start],
        whole: NullFit | None,
        spec: TestSpec,
    ) -> None:
        """`whole` tests the pool's chromosomes that the GRM lacks, if it has any."""
        super().__init__(group, calls, spec)
        self._kernel, self._starts, self._whole = kernel, starts, whole
        self._cases = np.stack([start.mode.cases[:, 0] for start in starts])

    def _test_trait(
        self, start: Start, kernels: DowndatedKernels, snps: Sequence[Snps]
    ) -> Estimates:
        tau, basis, mode, dispersion = start
        taus, spec = np.full(len(snps), tau), self.spec
        modes = find_modes(kernels.times, basis, mode.take([0] * len(snps)), taus, MODE_TOLERANCE)
        cases = mode.cases[:, 0]
        nulls = [LogisticScores(cases, risks, basis, dispersion) for risks in modes.risks.T.copy()]
        weighed = [each.weighed(null) for each, null in zip(snps, nulls, strict=True)]
        counts = [len(rows) for rows, _ in weighed]
        owners = np.repeat(np.arange(len(nulls)), counts)
        every = solve_each(kernels, nulls, tau, np.vstack([rows for rows, _ in weighed]), owners)
        parts = []
        for each, null, (rows, notes), solved in zip(
            snps, nulls, weighed, np.split(every, np.cumsum(counts[:-1])), strict=True
        ):

            def some(at: Ints, each: Snps = each, solved: Floats = solved) -> tuple[Floats, Floats]:
                return solved[at], each.steps[at]

            scored = Scored(rows @ null.residuals, np.einsum("vi,vi->v", rows, solved), notes, some)
            parts.append(
                score_estimates(null, scored, spec.priors.prior_sd, spec.saddlepoint, spec.step)
            )
        return Estimates.join(parts, axis=0)

    def test_batch(self, batch: Batch, block: Block, tally: Tally) -> Estimates:
        if batch.left_out[0] == WHOLE:
            assert self._whole
            return self._whole.test_snps(block, tally)
        sizes = [own.stop - own.start for own in batch.own_rows]
        shares = np.array([kept_share(batch.rows[own]) for own in batch.own_rows])
        owners = np.repeat(np.arange(len(sizes)), sizes)
        kernels = DowndatedKernels(self._kernel, batch.rows, owners, shares)
        (genotypes,) = self.terms_of(self._choice(block))
        snps = [Snps(genotypes[own]) for own in batch.own_variants]
        parts = [self._test_trait(start, kernels, snps) for start in self._starts]
        return joined(parts, self._cases, [start.tau for start in self._starts])
