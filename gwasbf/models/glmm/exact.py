"""The exact logistic mixed model: one τ per trait, then a fit and a factor per left-out chromosome.

This is GMMAT (Chen et al. 2016) with LOCO (Yang et al. 2014).
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.progress import Progress
from gwasbf.grm.matrices import FEWER_SAMPLES, analysed_samples, log_scale
from gwasbf.grm.scaffolds import factored_chromosomes, kept_share
from gwasbf.grm.source import GrmSource
from gwasbf.models.fits import NullFit
from gwasbf.models.glmm.exact_fit import DrawnFit, ExactGlmmFit
from gwasbf.models.glmm.null import GlmmNull, described
from gwasbf.models.glmm.pooled_fit import MODE_TOLERANCE, PooledGlmmFit, Start
from gwasbf.models.glmm.trait_null import (
    CANDIDATE_AXES,
    TauFitter,
    covariate_mode,
    starting_mode,
    with_axes,
)
from gwasbf.models.lmm.exact_fit import BLOCK_VARIANTS
from gwasbf.models.logistic import cases_of
from gwasbf.models.mixed import regrouped, traits_of
from gwasbf.models.null import Analysis, Stratum
from gwasbf.models.offsets import TYPICAL, log_odds_offset
from gwasbf.models.saved_null import Entries, SavedNull, lacks_sexes
from gwasbf.models.sets import free_of
from gwasbf.parallel.machine import Machine
from gwasbf.stats.gram import add_gram, mirror_lower
from gwasbf.stats.logistic.exact_mixed import FactoredScores, exact_reml_terms, working_factor
from gwasbf.stats.logistic.pql import Modes, find_modes
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.principal import Axes, randomized_axes
from gwasbf.stats.reduction import eigendecompose, normalize_kernel
from gwasbf.stats.whitening import Triangular
from gwasbf.study.genome import WHOLE
from gwasbf.study.sex_chromosomes import sexed_kinds
from gwasbf.study.trait_groups import TraitGroup

TAU_TOLERANCE = 1e-4  # standard errors
_MODE_PARTS = ("uncertain", "fixed", "random", "dual")


class Fitted(NamedTuple):
    """One trait in one stratum."""

    axes: Floats
    risks: Floats
    factor: Triangular | None  # unless τ is 0


class Whole(NamedTuple):
    """One group's GRM with every chromosome in it."""

    kernel: Floats
    divisor: float  # of XᵀX


def _times(kernel: Floats, vectors: Floats, _: Ints) -> Floats:
    return kernel @ vectors


def _clipped(kernel: Floats) -> Floats:
    """A supplied kinship may have negative eigenvalues. Overwrites it."""
    values, vectors = eigendecompose(kernel)
    vectors *= np.sqrt(values)
    return vectors @ vectors.T


def _leading(kernel: Floats, basis: Floats) -> Axes:
    def times(rows: Floats) -> Floats:
        return free_of(free_of(rows.copy(), basis) @ kernel, basis)

    count = min(CANDIDATE_AXES, len(basis) - basis.shape[1])
    axes = randomized_axes(times, len(kernel), count, np.random.default_rng(0))
    return Axes(axes.values[: axes.rank], axes.vectors[:, : axes.rank], axes.errors[: axes.rank])


class ExactGlmm(GlmmNull):
    blas_threads = None  # the factorisations are most of the work
    can_refit = True
    saved_contents = ("their relatedness", "their fitted risks")

    def __init__(self, analysis: Analysis, groups: list[TraitGroup], machine: Machine) -> None:
        super().__init__(analysis, groups, machine)
        self.block_variants = BLOCK_VARIANTS * analysis.blocks_together
        members, self._names = analysed_samples(groups), self.study.trait_names
        job = f"A mixed model of {members.sum():,} samples and {len(self._names)} traits"
        machine.require(self.bytes_needed(analysis, groups, machine), job, FEWER_SAMPLES)
        self._wholes: dict[bytes, Whole] = {}  # where there are scaffolds, by the group's members
        self._whole_fits: dict[tuple[int, ...], NullFit] = {}  # for pools, by the group's traits
        self._starts: dict[tuple[Inheritance, int], Modes] = {}  # by the trait's index
        self._axes: dict[int, Floats] = {}  # those that are fixed effects, over the cohort
        if isinstance(grm := analysis.grm, SavedNull):
            saved = grm.archive.header["traits"]
            self._adopt({index: saved[self._names[index]] for index in traits_of(groups)})
            for group in groups if analysis.scaffolds else ():
                self._read_whole(grm, group)
            return
        assert grm is not None
        unpooled = [key for key in analysis.tested_strata() if Stratum.of(key).pool is None]
        self.warn_of_scaffolds(len(unpooled), "factorisations")
        self._grm = grm.built(members, machine.cluster)
        self._without = lru_cache(1)(self._grm.without)
        self._kernels: dict[tuple[int, bytes], Floats] = {}
        self._adopt({index: fit for group in groups for index, fit in self._fit_tau(group)})

    @classmethod
    def bytes_needed(cls, analysis: Analysis, groups: list[TraitGroup], machine: Machine) -> int:
        """The kinship, one without a chromosome, a group's kernel, and each trait's factor."""
        n, grm = int(analysed_samples(groups).sum()), analysis.grm
        kinships = 2 + bool(grm.left_out_names) if isinstance(grm, GrmSource) else 0
        factors = sum(len(group.traits) * int(group.members.sum()) ** 2 for group in groups)
        inverses = factors if analysis.listing_strata else 0
        scanning = inverses + 8 * BLOCK_VARIANTS * n * machine.threads
        needed = kinships * n**2 + factors + max(n**2, scanning)
        if not analysis.scaffolds:
            return 8 * needed
        wholes = sum(int(group.members.sum()) ** 2 for group in groups)
        if analysis.pools and (analysis.pools.left_out == WHOLE).any():
            wholes += factors + inverses
        return 8 * (needed + wholes) + analysis.scaffolds.bytes_needed(machine.threads)

    def _is_scaffold(self, left_out: int) -> bool:
        return left_out in (self.analysis.scaffolds or ())

    def _without_scaffold(self, left_out: int, group: TraitGroup) -> Floats:
        assert self.analysis.scaffolds
        whole, divisor = self._wholes[group.members.tobytes()]
        rows = self.analysis.scaffolds.rows(left_out, group, divisor)
        kernel = add_gram(whole.copy(), [rows], -1)
        kernel /= kept_share(rows)
        return kernel

    def _kernel(self, left_out: int, group: TraitGroup, is_first: bool = False) -> Floats:
        """The last one is kept, since without LOCO it serves both τ and the scan."""
        if self._is_scaffold(left_out):
            return self._without_scaffold(left_out, group)
        if left_out == WHOLE and (whole := self._wholes.get(group.members.tobytes())):
            return whole.kernel
        if (key := (left_out, group.members.tobytes())) not in self._kernels:
            self._kernels.clear()
            kernel = self._without(left_out).cut(group.members)
            scale = normalize_kernel(kernel)
            if is_first:
                log_scale(scale, len(kernel))
            if is_first and self.analysis.scaffolds and self._grm.features:
                self._wholes[key[1]] = Whole(kernel, scale * len(self._grm.features))
            self._kernels[key] = kernel if self._grm.features else _clipped(kernel)
        return self._kernels[key]

    def _fit_tau(self, group: TraitGroup) -> Iterator[tuple[int, dict[str, Any]]]:
        kernel, basis = self._kernel(WHOLE, group, is_first=True), group.regression.basis
        rows, features = np.flatnonzero(group.members[self._grm.members]), self._grm.features
        fitter = TauFitter(
            basis,
            partial(_times, kernel),
            partial(exact_reml_terms, kernel),
            TAU_TOLERANCE,
            partial(_leading, kernel, basis),
            features and features.take_samples(rows),
            self.analysis.mixture,
        )
        for index, cases in zip(group.traits, cases_of(group).T.copy(), strict=True):
            offset = log_odds_offset(self.analysis.offsets, index, TYPICAL, group)
            null = fitter.fit(self._names[index], cases, offset)
            self._keep(index, group, null.axes, null.mode)
            yield index, described(null)

    def _keep(self, index: int, group: TraitGroup, axes: Floats, mode: Modes) -> None:
        self._starts[Inheritance.AUTOSOMAL, index] = mode
        self._axes[index] = np.zeros((len(group.members), axes.shape[1]))
        self._axes[index][group.members] = axes

    def _fitted(self, group: TraitGroup, stratum: Stratum) -> Iterator[Fitted]:
        kernel, kind = self._kernel(stratum.left_out, group), stratum.kind
        for index, cases in zip(group.traits, cases_of(group).T.copy(), strict=True):
            axes, tau = self._axes[index][group.members], self.tau[index]
            basis = with_axes(group.regression.basis, axes)
            if (kind, index) not in self._starts:
                self._starts[kind, index] = starting_mode(self._names[index], kind, cases, basis)
            offset = log_odds_offset(self.analysis.offsets, index, stratum.left_out, group)
            start, times = self._starts[kind, index].shifted(offset), partial(_times, kernel)
            risks = find_modes(times, basis, start, np.array([tau]), MODE_TOLERANCE).risks[:, 0]
            yield Fitted(axes, risks, working_factor(kernel, risks, tau) if tau else None)

    def _read(self, saved: SavedNull, group: TraitGroup, stratum: Stratum) -> Iterator[Fitted]:
        archive, entries = saved.archive, Entries.of(self.study, group, stratum.kind, saved.rows)
        for own in (entries.own(self._names[index]) for index in group.traits):
            if own.axes not in archive:
                raise lacks_sexes(archive.path)
            risks, factor = archive[own.shared(stratum.left_out, "risks")], None
            if (packed := archive.get(own.shared(stratum.left_out, "factor"))) is not None:
                factor = Triangular(lapack.dtpttr(len(risks), packed, uplo="L")[0])
            yield Fitted(archive[own.axes], risks, factor)

    def _read_whole(self, saved: SavedNull, group: TraitGroup) -> None:
        """All that the scaffolds' fits start from."""
        archive, n = saved.archive, int(group.members.sum())
        entries = Entries.of(self.study, group, Inheritance.AUTOSOMAL, saved.rows)
        kernel = lapack.dtpttr(n, archive[entries.shared(WHOLE, "kernel")])[0].T
        mirror_lower(kernel)
        divisor = float(archive[entries.shared(WHOLE, "divisor")][0])
        self._wholes[group.members.tobytes()] = Whole(kernel, divisor)
        for index, cases in zip(group.traits, cases_of(group).T.copy(), strict=True):
            own = entries.own(self._names[index])
            parts = (archive[own.shared(WHOLE, name)] for name in _MODE_PARTS)
            self._keep(index, group, archive[own.axes], Modes(cases[:, None], *parts))

    def _whole_arrays(self, group: TraitGroup, entries: Entries) -> Iterator[tuple[str, Floats]]:
        """What `_read_whole` reads."""
        kernel, divisor = self._wholes[group.members.tobytes()]
        yield entries.shared(WHOLE, "kernel"), lapack.dtrttp(kernel.T)[0]
        yield entries.shared(WHOLE, "divisor"), np.array([divisor])
        for index in group.traits:
            own, mode = entries.own(self._names[index]), self._starts[Inheritance.AUTOSOMAL, index]
            yield from ((own.shared(WHOLE, name), getattr(mode, name)) for name in _MODE_PARTS)

    def _nulls(self, group: TraitGroup, stratum: Stratum) -> list[FactoredScores]:
        grm, basis, cases = self.analysis.grm, group.regression.basis, cases_of(group).T.copy()
        fitted = self._fitted(group, stratum)
        if not isinstance(grm, SavedNull):
            fitted = iter(list(fitted))  # on every thread
        elif not self._is_scaffold(stratum.left_out):
            fitted = self._read(grm, group, stratum)
        with threadpool_limits(1):  # a saved null then gives the same bits under any --threads
            return [
                FactoredScores(
                    LogisticScores(y, risks, with_axes(basis, axes), self.dispersion[i]), factor
                )
                for i, y, (axes, risks, factor) in zip(group.traits, cases, fitted, strict=True)
            ]

    def _fit_of(self, group: TraitGroup, stratum: Stratum) -> NullFit:
        tau = [self.tau[index] for index in group.traits]
        nulls, lists_carriers = self._nulls(group, stratum), stratum in self.analysis.listing_strata
        with threadpool_limits(1):
            return ExactGlmmFit(group, nulls, tau, self.spec, lists_carriers)

    def _pooled(self, group: TraitGroup, pool: int) -> NullFit:
        pools, kind, basis = self.analysis.pools, Inheritance.AUTOSOMAL, group.regression.basis
        assert pools
        if pools.has_whole(pool) and group.traits not in self._whole_fits:
            self._whole_fits[group.traits] = self._fit_of(group, Stratum(WHOLE, kind))
        with threadpool_limits(1):
            bases = {i: with_axes(basis, self._axes[i][group.members]) for i in group.traits}
        starts = [
            Start(self.tau[i], bases[i], self._starts[kind, i], self.dispersion[i])
            for i in group.traits
        ]
        kernel, divisor = self._wholes[group.members.tobytes()]
        calls, whole = pools.calls(pool, group, divisor), self._whole_fits.get(group.traits)
        return PooledGlmmFit(group, calls, kernel, starts, whole, self.spec)

    def fits(
        self, groups: list[TraitGroup], stratum: Stratum, drawn_from: int | None
    ) -> Sequence[NullFit]:
        if drawn_from is not None:
            (draws,), own = groups, regrouped(self.study, [drawn_from], stratum.kind)
            return [DrawnFit(draws, self._nulls(each, stratum)[0], self.spec) for each in own]
        if stratum.pool is not None:
            return [self._pooled(group, stratum.pool) for group in groups]
        return [self._fit_of(group, stratum) for group in groups]

    def refitted(self, fit: NullFit, group: TraitGroup, stratum: Stratum) -> NullFit:
        (index,), cases = group.traits, cases_of(group)[:, 0].copy()
        kernel, tau = self._kernel(stratum.left_out, group), self.tau[index]
        basis = with_axes(group.regression.basis, self._axes[index][group.members])
        offset = log_odds_offset(self.analysis.offsets, index, stratum.left_out, group)
        start, times = covariate_mode(cases, basis).shifted(offset), partial(_times, kernel)
        risks = find_modes(times, basis, start, np.array([tau]), MODE_TOLERANCE).risks[:, 0]
        factor = working_factor(kernel, risks, tau) if tau else None
        null = FactoredScores(LogisticScores(cases, risks, basis, self.dispersion[index]), factor)
        return ExactGlmmFit(group, [null], [tau], self.spec, False)

    def draws(self, group: TraitGroup, rng: np.random.Generator, count: int) -> Floats:
        """Whitened residuals, which each stratum's fit turns into scores."""
        return rng.standard_normal((count, len(group.regression.basis)))

    def _arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        """For every chromosome of the GRM, tested in this run or not."""
        scaffolds = self.analysis.scaffolds
        left_out = [*factored_chromosomes(self._grm.left_out_names, scaffolds), WHOLE]
        strata = [Stratum(each, Inheritance.AUTOSOMAL) for each in left_out]
        strata += [Stratum(WHOLE, kind) for kind in sexed_kinds(self.study)]
        rows = np.flatnonzero(self.study.phenotyped)
        progress = Progress("Saving the null model", len(strata), "kinships")
        for stratum in strata:
            for group in regrouped(self.study, self.tau, stratum.kind):
                entries = Entries.of(self.study, group, stratum.kind, rows)
                if scaffolds and stratum == (WHOLE, Inheritance.AUTOSOMAL):
                    yield from self._whole_arrays(group, entries)
                fitted = self._fitted(group, stratum)
                for index, (axes, risks, factor) in zip(group.traits, fitted, strict=True):
                    own = entries.own(self._names[index])
                    yield own.shared(stratum.left_out, "risks"), risks
                    if factor:
                        packed = lapack.dtrttp(factor.lower, uplo="L")[0]
                        yield own.shared(stratum.left_out, "factor"), packed
                    if stratum.left_out == WHOLE:
                        yield own.axes, axes
            progress.advance(1)

    def stored(self) -> tuple[dict[str, Any], Iterable[tuple[str, np.ndarray]]]:
        return {}, self._arrays()
