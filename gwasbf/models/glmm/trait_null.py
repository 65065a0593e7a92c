"""One trait's τ, and the axes of population structure that it takes as fixed effects.

A random effect shrinks every axis of the kinship towards 0 by one τ. Where risks differ between
populations by far more than τ foresees, the rest of that difference inflates every SNP that
differs between them. Such an axis becomes a covariate.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.grm.standardized import StandardizedSnps
from gwasbf.kernels.least_squares import orthonormal_basis
from gwasbf.models.logistic import warn_of_separation
from gwasbf.stats.logistic.pql import KinshipTimes, Modes, RemlTerms, estimate_tau
from gwasbf.stats.logistic.scan import LogisticTests
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.principal import Axes

CANDIDATE_AXES = 10
CHANCE = 4  # an axis's χ², given the random effects, that calls for nothing
INFLATION = 0.025  # that the rest of its χ² may add to the mean χ² of SNPs
GENOME_WIDE = 0.75  # of an axis's variance for each SNP must remain without any one chromosome


def with_axes(basis: Floats, axes: Floats) -> Floats:
    """An orthonormal basis for the covariates and the axes."""
    if not axes.shape[1]:
        return basis
    return orthonormal_basis(np.column_stack([basis[:, 1:], axes]))[0]


def covariate_mode(cases: Floats, basis: Floats) -> Modes:
    """The fit with τ = 0."""
    risks = LogisticTests(cases, basis).probabilities
    return Modes.without_kinship(cases[:, None], risks[:, None])


def starting_mode(trait: str, kind: Inheritance, cases: Floats, basis: Floats) -> Modes:
    mode = covariate_mode(cases, basis)
    if separated := np.count_nonzero(mode.uncertain == 0):
        warn_of_separation(trait, kind, int(separated))
    return mode


@dataclass(frozen=True)
class TraitNull:
    """Under the whole kinship."""

    tau: float
    tau_se: float
    mode: Modes
    dispersion: float
    axes: Floats  # samples × those that are fixed effects


class TauFitter:
    """For traits that share their samples, and so their kinship."""

    def __init__(
        self,
        basis: Floats,
        times: KinshipTimes,
        terms: RemlTerms,
        tolerance: float,
        leading: Callable[[], Axes],
        features: StandardizedSnps | None,
        free_dispersion: bool,
    ) -> None:
        """`leading` finds the kinship's axes, free of the covariates. `features` are its SNPs."""
        self._basis, self._leading, self._features = basis, functools.cache(leading), features
        self._estimate = functools.partial(
            estimate_tau, times, terms, tolerance=tolerance, free_dispersion=free_dispersion
        )

    @functools.cached_property
    def _genome_wide(self) -> Bools:
        """An axis of one region, such as an inversion, would take that region's true signal."""
        vectors, features = self._leading().vectors, self._features
        if features is None:
            return np.ones(vectors.shape[1], np.bool_)
        chromosome = features.genotypes.variants["chrom"].take(features.variants).to_numpy()
        _, chromosome, sizes = np.unique(chromosome, return_inverse=True, return_counts=True)
        squares = np.concatenate([block @ vectors for block in features.blocks()]) ** 2
        shares = np.array([np.bincount(chromosome, each) / each.sum() for each in squares.T])
        return (1 - shares >= GENOME_WIDE * (1 - sizes / sizes.sum()) - 1e-9).all(axis=1)

    def _inflating(self, null: TraitNull, basis: Floats) -> Bools:
        """Which axes have a score so far beyond its variance that it would inflate the SNPs'."""
        leading, mode = self._leading(), null.mode
        weighted = LogisticScores(mode.cases[:, 0], mode.risks[:, 0], basis)
        weights = (weighted.weigh(leading.vectors.T) ** 2).sum(axis=1)
        variances = null.dispersion * weights / (1 + null.tau * leading.values * weights)
        squares = (mode.dual[:, 0] @ leading.vectors) ** 2
        total = mode.dual[:, 0] @ mode.random[:, 0] / null.tau  # at REML's root, tr PK
        inflating = leading.values * (squares - CHANCE * variances) > INFLATION * total
        return inflating & self._genome_wide if inflating.any() else inflating

    def _start_with(self, axes: Floats, without: Modes) -> Modes | None:
        """None if the axes would decide some outcomes, and so leave those samples untested."""
        try:
            start = covariate_mode(without.cases[:, 0], with_axes(self._basis, axes))
        except GwasbfError:
            return None
        return start if start.uncertain.sum() == without.uncertain.sum() else None

    def fit(self, trait: str, cases: Floats, offset: Floats | float = 0.0) -> TraitNull:
        """τ is estimated under the offset, which the mode that comes back then lacks."""
        basis, start = self._basis, starting_mode(trait, Inheritance.AUTOSOMAL, cases, self._basis)
        null = TraitNull(*self._estimate(basis, start.shifted(offset)), np.empty((len(cases), 0)))
        fixed = np.zeros(1, np.bool_)
        while null.tau and (added := self._inflating(null, basis) & ~fixed).any():
            fixed = fixed | added
            axes = self._leading().vectors[:, fixed]
            if (wider := self._start_with(axes, start)) is None:
                break
            basis = with_axes(self._basis, axes)
            null = TraitNull(*self._estimate(basis, wider.shifted(offset)), axes)
        if count := null.axes.shape[1]:
            log.info(
                f"{trait}: the risk follows {count} of the kinship's leading axes more than τ "
                f"allows, so the model takes {'it' if count == 1 else 'them'} among the covariates."
            )
        return replace(null, mode=null.mode.shifted(-offset))
