"""The exact mixed model: one h² per trait, then one whitening per left-out chromosome.

This is EMMAX (Kang et al. 2010) with LOCO (Yang et al. 2014). With --refit-h2 it is GEMMA's test
(Zhou and Stephens 2012).
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gwasbf.core.arrays import Floats
from gwasbf.grm.matrices import FEWER_SAMPLES, analysed_samples
from gwasbf.grm.scaffolds import factored_chromosomes
from gwasbf.grm.source import GrmSource
from gwasbf.kernels.least_squares import residualize
from gwasbf.models.fits import NullFit
from gwasbf.models.lmm import log_fits
from gwasbf.models.lmm.exact_fit import BLOCK_VARIANTS, SINGLE_FROM, ExactFit
from gwasbf.models.lmm.pooled_fit import PooledLmmFit
from gwasbf.models.lmm.weighted import WeightedWhitenings
from gwasbf.models.lmm.whitenings import (
    FittedWhitenings,
    Rotations,
    SavedWhitenings,
    stored_whitenings,
    without_scaffold,
)
from gwasbf.models.mixed import MixedNull, factored_strata
from gwasbf.models.null import Analysis, Stratum
from gwasbf.models.offsets import TYPICAL, less_offsets
from gwasbf.models.saved_null import SavedNull
from gwasbf.parallel.machine import Machine
from gwasbf.stats.mixed.fixed_h2 import Whitened
from gwasbf.stats.mixed.refit import NODES
from gwasbf.stats.whitening import Rotation
from gwasbf.study.genome import WHOLE
from gwasbf.study.trait_groups import TraitGroup


def _whitenings(analysis: Analysis, machine: Machine) -> FittedWhitenings | SavedWhitenings:
    assert analysis.grm is not None
    if isinstance(analysis.grm, SavedNull):
        return SavedWhitenings(analysis.grm, analysis.spec.refit_h2)
    factored = factored_strata(analysis)
    served = np.isin(analysis.strata()[analysis.study.cohort.chosen], factored).sum()
    per_kinship, refit_h2 = served / max(len(factored), 1), analysis.spec.refit_h2
    if analysis.study.is_weighted:
        return WeightedWhitenings(analysis.grm, None, refit_h2, per_kinship, machine.cluster)
    return FittedWhitenings(
        analysis.grm, analysis.scaffolds, refit_h2, per_kinship, machine.cluster
    )


def _coloured(group: TraitGroup, rotation: Rotation, h2: float) -> TraitGroup:
    """Draws from the null that a chromosome is tested against. The whole kinship would give that
    chromosome effects of its own, and a threshold far stricter than Bonferroni's."""
    regression = group.regression
    draws = rotation.colour(regression.traits.T, h2).T
    residuals = residualize(draws, regression.basis)
    return replace(group, regression=replace(regression, traits=draws, residuals=residuals))


class ExactNull(MixedNull):
    blas_threads = None  # the factorisations are most of the work
    can_refit = True
    saved_contents = ("their relatedness",)

    def __init__(self, analysis: Analysis, groups: list[TraitGroup], machine: Machine) -> None:
        super().__init__(analysis, groups, machine)
        self.block_variants = BLOCK_VARIANTS * analysis.blocks_together
        self._whitenings = _whitenings(analysis, machine)
        if isinstance(analysis.grm, GrmSource):
            self.warn_of_scaffolds(len(factored_strata(analysis)), "factorisations")
        n = int(analysed_samples(groups).sum())
        job = f"A mixed model of {n:,} samples and {len(self.study.traits)} traits"
        machine.require(self.bytes_needed(analysis, groups, machine), job, FEWER_SAMPLES)
        typical = [less_offsets(analysis.offsets, group, TYPICAL) for group in groups]
        self.h2 = self._whitenings.fit(self.study, typical)
        log_fits(self.study, self.h2)

    @classmethod
    def bytes_needed(cls, analysis: Analysis, groups: list[TraitGroup], machine: Machine) -> int:
        whitenings, grm = _whitenings(analysis, machine), analysis.grm
        kinships = 1 + bool(grm.left_out_names) if isinstance(grm, GrmSource) else 0
        held, passing = kinships * int(analysed_samples(groups).sum()) ** 2, 0
        inverses = blocks = 0
        block_rows = BLOCK_VARIANTS * max(8, 4 * analysis.blocks_together)  # that a thread holds
        for group in groups:
            (n, k), traits = group.regression.basis.shape, len(group.traits)
            kept, brief = whitenings.matrices(group)
            held += n**2 * kept * (3 if n >= SINGLE_FROM else 2) // 2 + 3 * n * traits * (k + 1)
            held += n * NODES * (k + traits) if analysis.spec.refit_h2 else 0
            inverses += n**2 * kept if analysis.listing_strata else 0
            blocks = max(blocks, block_rows * n * machine.threads)
            passing = max(passing, n**2 * brief, inverses + blocks)
        scaffolds = analysis.scaffolds.bytes_needed(machine.threads) if analysis.scaffolds else 0
        return 8 * (held + passing) + scaffolds

    def _rotations(self, left_out: int, group: TraitGroup, h2: Sequence[float]) -> Rotations:
        scaffolds = self.analysis.scaffolds
        if not (scaffolds and left_out in scaffolds):
            return self._whitenings.rotations(left_out, group, h2)
        whole, divisor = self._whitenings.whole(group)
        with threadpool_limits(1):
            rotated = whole.rotate(scaffolds.rows(left_out, group, divisor))
            return [(without_scaffold(whole, rotated), list(range(len(h2))))]

    def _pooled(self, pool: int, group: TraitGroup, h2: Sequence[float], drawn: bool) -> NullFit:
        assert self.analysis.pools
        whole, divisor = self._whitenings.whole(group)
        calls = self.analysis.pools.calls(pool, group, divisor)
        with threadpool_limits(1):
            return PooledLmmFit(group, calls, whole, h2, self.spec, drawn)

    def fits(
        self, groups: list[TraitGroup], stratum: Stratum, drawn_from: int | None
    ) -> Sequence[NullFit]:
        fits: list[NullFit] = []
        lists_carriers = stratum in self.analysis.listing_strata
        for group in groups:
            h2 = [self.h2[index if drawn_from is None else drawn_from] for index in group.traits]
            if stratum.pool is not None:
                fits.append(self._pooled(stratum.pool, group, h2, drawn_from is not None))
                continue
            rotations = self._rotations(stratum.left_out, group, h2)
            with threadpool_limits(1):  # a saved null then gives the same bits under any --threads
                for rotation, served in rotations:
                    part, values = group.only(served), [h2[column] for column in served]
                    part = part if drawn_from is None else _coloured(part, rotation, values[0])
                    fits.append(ExactFit(part, rotation, values, self.spec, lists_carriers))
        return fits

    def refitted(self, fit: NullFit, group: TraitGroup, stratum: Stratum) -> NullFit:
        assert isinstance(fit, ExactFit)
        group = less_offsets(self.analysis.offsets, group, stratum.left_out)
        return ExactFit(group, fit.rotation, [self.h2[group.traits[0]]], self.spec, False)

    def draws(self, group: TraitGroup, rng: np.random.Generator, count: int) -> Floats:
        """Independent, with the fitted variance. Each stratum gives them its own covariance."""
        h2, regression = self.h2[group.traits[0]], group.regression
        ((rotation, _),) = self._whitenings.rotations(WHOLE, group, [h2])
        rss = Whitened.of(rotation, regression.basis, regression.residuals, h2).rss[0]
        return np.sqrt(rss / regression.df) * rng.standard_normal((count, len(regression.basis)))

    def stored(self) -> tuple[dict[str, Any], Iterable[tuple[str, np.ndarray]]]:
        assert self.analysis.grm and isinstance(self._whitenings, FittedWhitenings)
        scaffolds = self.analysis.scaffolds
        factored = factored_chromosomes(self.analysis.grm.left_out_names, scaffolds)
        return {}, stored_whitenings(
            self.study, self._whitenings, self.h2, factored, bool(scaffolds)
        )
