"""--mixture: fit each trait's large effects, and again without each chromosome in turn.

A mixed model then tests a chromosome against the trait less the others' large effects, as with the
mixture prior of BOLT-LMM (Loh et al. 2015). docs/methods/mixed-model.md has the method.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.grm.mixture import FITS_AT_ONCE, MOST_SWEEPS, MixtureEngine, MixtureFit, mixture_bytes
from gwasbf.grm.operator import GrmOperator
from gwasbf.grm.source import GrmSource
from gwasbf.kernels.least_squares import residualize
from gwasbf.models.glmm.trait_null import covariate_mode
from gwasbf.models.logistic import cases_of
from gwasbf.models.null import Analysis
from gwasbf.models.offsets import Offsets, offset_entry
from gwasbf.models.saved_null import SavedNull
from gwasbf.parallel.machine import Machine
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.normality import shape_of
from gwasbf.study.genome import WHOLE
from gwasbf.study.trait_groups import LISTED_TRAITS, TraitGroup

LEAST_EVIDENCE = 3.0  # in log likelihood: with less, a trait takes no offsets
MOST_SEGMENTS = FITS_AT_ONCE
MOST_LEVERAGE = 0.5
# With longer tails, a few outliers pass for large effects, unless there are many samples for each.
MOST_KURTOSIS, SAMPLES_PER_KURTOSIS = 3.0, 500


def segments_of(chromosome: Ints) -> Ints:
    """Each chromosome's segment. Where there are many, short neighbours share one."""
    sizes = np.bincount(chromosome)
    if len(sizes) <= MOST_SEGMENTS:
        return np.arange(len(sizes))
    middles = np.cumsum(sizes) - sizes / 2
    return np.unique(middles * MOST_SEGMENTS // sizes.sum(), return_inverse=True)[1]


def _as_log_odds(risks: Floats, step: Floats) -> Floats:
    """One Newton step from these risks overshoots where a large effect raises a small risk. No
    sample then goes further than the risk that the step's own straight line gives it."""
    risks = np.where((risks > 0) & (risks < 1), risks, 0.5)
    reached = special.logit(np.clip(risks + risks * (1 - risks) * step, 0, 1))
    return np.sign(step) * np.minimum(np.abs(step), np.abs(reached - special.logit(risks)))


@dataclass(frozen=True)
class _Problem:
    """Traits that share an engine."""

    indices: tuple[int, ...]
    traits: Floats
    basis: Floats
    weights: Floats | None = None
    as_offset: Callable[[Floats], Floats] = np.asarray


def _problems(analysis: Analysis, group: TraitGroup) -> Iterator[_Problem]:
    """A case/control trait is linearised about its covariates' risks, and has its own weights."""
    is_binary = np.array([analysis.models[index].case_control for index in group.traits])
    if not is_binary.all():
        linear = group.only(np.flatnonzero(~is_binary).tolist())
        yield _Problem(linear.traits, linear.regression.residuals, group.regression.basis)
    for column in np.flatnonzero(is_binary).tolist():
        own, basis = group.only([column]), group.regression.basis
        cases = cases_of(own)[:, 0]
        with threadpool_limits(1):
            null = LogisticScores(cases, covariate_mode(cases, basis).risks[:, 0], basis)
        if null.scale.any():  # else the covariates decide every outcome
            as_offset = partial(_as_log_odds, null.risks)
            yield _Problem(own.traits, null.residuals[:, None], null.basis, null.scale, as_offset)


def _described(fit: MixtureFit, problem: _Problem, column: int, values: Floats) -> dict[str, Any]:
    n, k = problem.basis.shape
    weighted = values if problem.weights is None else values * problem.weights
    with threadpool_limits(1):
        fitted = residualize(weighted[:, None], problem.basis)
    _, kurtosis = shape_of(problem.traits[:, column] - fitted[:, 0])
    long_tailed = bool(kurtosis > max(MOST_KURTOSIS, n / SAMPLES_PER_KURTOSIS))
    return {
        "used": bool(fit.evidence >= LEAST_EVIDENCE and not long_tailed),
        "long_tailed": long_tailed,
        "evidence": float(fit.evidence),
        "large_effects": float(fit.pip.sum()),
        "share": float(np.square(fitted).sum() / np.square(problem.traits[:, column]).sum()),
        "leverage": min(fit.spent / (n - k), MOST_LEVERAGE),
        "gain": float(fit.gain),
        "sweeps": fit.sweeps,
    }


class MixtureFitter:
    """`fits` has what the run record says of each trait, and `arrays` what `Offsets` reads."""

    def __init__(self, analysis: Analysis, machine: Machine, refits: bool = True) -> None:
        """Without `refits`, it only finds what the mixture would gain."""
        grm, self._study = analysis.grm, analysis.study
        assert isinstance(grm, GrmSource) and grm.features and grm.chromosome is not None
        self._grm, self._features, self._machine = grm, grm.features, machine
        self._seed, self.segments = analysis.seed, segments_of(grm.chromosome)
        self._segment = self.segments[grm.chromosome]
        # A kinship of one chromosome gets this far only if that one is not tested.
        self._left_out = range(self.segments.max() + 1 if refits and self.segments.any() else 0)
        self.rows = np.flatnonzero(self._study.phenotyped)
        self.fits: dict[str, dict[str, Any]] = {
            name: {"used": False} for name in self._study.trait_names
        }
        self.arrays: dict[str, np.ndarray] = {}
        for group in analysis.groups:
            matrix = self._operator(group)
            for problem in _problems(analysis, group):
                self._fit(matrix, group, problem)
            del matrix  # before the next is loaded

    def _operator(self, group: TraitGroup) -> GrmOperator:
        (n, k), traits = group.regression.basis.shape, len(self._study.traits)
        features = self._features.take_samples(np.flatnonzero(group.members[self._grm.members]))
        offsets = 8 * len(self.rows) * traits * (len(self._left_out) + 1)
        reserve = offsets + mixture_bytes(n, len(features), k, FITS_AT_ONCE)
        job = f"A mixture of {len(features):,} SNPs, for {n:,} samples and {traits} traits"
        return GrmOperator(features, self._machine, reserve, job)

    def _fit(self, matrix: GrmOperator, group: TraitGroup, problem: _Problem) -> None:
        engine = MixtureEngine(matrix, problem.basis, self._seed, problem.weights, self._segment)

        def keep(name: str, segment: int, values: Floats) -> None:
            offset = np.zeros(len(group.members))
            offset[group.members] = problem.as_offset(values)
            self.arrays[offset_entry(name, segment)] = offset[self.rows]

        names = [self._study.traits[index].name for index in problem.indices]
        for start in range(0, len(names), FITS_AT_ONCE):
            batch = list(range(len(names)))[start : start + FITS_AT_ONCE]
            fits = dict(zip(batch, engine.fit(problem.traits[:, batch]), strict=True))
            with threadpool_limits(1):
                wholes = matrix.combine(np.column_stack([fit.large for fit in fits.values()]))
            for column, values in zip(batch, wholes.T, strict=True):
                self.fits[names[column]] = _described(fits[column], problem, column, values)
                if self.fits[names[column]]["used"]:
                    keep(names[column], WHOLE, values)
            used = [column for column in batch if self.fits[names[column]]["used"]]
            refits = engine.without(
                problem.traits[:, used], [fits[c] for c in used], self._left_out
            )
            for place, segment, values in refits:
                keep(names[used[place]], segment, values)


def _log_fits(offsets: Offsets) -> None:
    names = offsets.study.trait_names
    for name in names[:LISTED_TRAITS]:
        if (fit := offsets.fits[name]).get("long_tailed"):
            log.info(
                f"{name}: the mixture gives no offsets, since it could take a few outliers or "
                "cases for large effects."
            )
            continue
        if not fit["used"]:
            log.info(f"{name}: the mixture finds no large effects, so it gives no offsets.")
            continue
        log.info(
            f"{name}: the mixture finds about {fit['large_effects']:,.0f} large effects, which "
            f"explain {fit['share']:.0%} of the variance. h² is now of what they leave."
        )
        if fit["sweeps"] >= MOST_SWEEPS:
            log.info(f"{name}: it was still moving after {MOST_SWEEPS} sweeps, which costs power.")


def require_known_chromosomes(analysis: Analysis) -> None:
    """Under other names, a chromosome's own effects would be in its offset, and its hits vanish."""
    assert analysis.grm
    genome, names = analysis.study.cohort.genome, analysis.grm.left_out_names
    left_out = genome.index_among(names)[genome.autosomal]
    if len(left_out) and (left_out == WHOLE).all():
        raise GwasbfError(
            f"--mixture: no tested chromosome ({', '.join(genome.labels[:3])}) is among the "
            f"kinship's ({', '.join(names[:3])}); name them alike, or leave out --mixture"
        )


def mixture_offsets(analysis: Analysis, machine: Machine) -> Offsets:
    """Fitted here, or read from the saved null."""
    if isinstance(analysis.grm, SavedNull):
        offsets = Offsets.saved(analysis.grm, analysis.study)
    else:
        fitter = MixtureFitter(analysis, machine)
        segments = fitter.segments.tolist()
        offsets = Offsets(fitter.fits, segments, fitter.arrays, analysis.study, fitter.rows)
    _log_fits(offsets)
    return offsets
