"""The iterative logistic mixed model's null: each trait's risks without each chromosome.

It is the iterative linear model's fitter, with the samples weighted by each trait's own risks.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.chromosomes import Inheritance
from gwasbf.grm.loco import SPAN, TRAIT_TOLERANCE
from gwasbf.grm.matrices import log_scale
from gwasbf.grm.operator import WIDTH, GrmOperator
from gwasbf.grm.source import GrmSource
from gwasbf.kernels.least_squares import residualize
from gwasbf.models.glmm.null import described
from gwasbf.models.glmm.trait_null import (
    CANDIDATE_AXES,
    TauFitter,
    TraitNull,
    starting_mode,
    with_axes,
)
from gwasbf.models.lmm.iterative_solving import NullFitter
from gwasbf.models.logistic import cases_of
from gwasbf.models.null import Analysis
from gwasbf.models.offsets import TYPICAL, log_odds_offset
from gwasbf.models.saved_null import Entries
from gwasbf.parallel.machine import Machine
from gwasbf.stats.iterative.krylov import dots, leading_span
from gwasbf.stats.logistic.pql import Modes, find_modes
from gwasbf.stats.logistic.scores import LogisticScores
from gwasbf.stats.principal import Axes
from gwasbf.study.genome import WHOLE
from gwasbf.study.trait_groups import TraitGroup

PROBES = 31  # which leave a Monte Carlo error of 1/√31 standard errors in τ
TAU_TOLERANCE = 0.05  # standard errors
AXES_SPAN, AXES_PASSES = 32, 6
MODES_AT_ONCE = WIDTH // 2
_VECTORS_A_MODE = 26  # as Newton's method and conjugate gradients hold them


def linear_h2(tau: float) -> float:
    """With this h², a weighted `LocoSolver`'s V is A/(1 + τ)."""
    return tau / (1 + tau)


class GlmmFitter(NullFitter):
    def __init__(self, analysis: Analysis, grm: GrmSource, machine: Machine) -> None:
        super().__init__(analysis, grm, machine)
        self._free_dispersion = analysis.mixture
        self._axes: dict[int, Floats] = {}  # by trait: the fixed ones, over the cohort

    def _spans_kept(self, group: TraitGroup) -> int:
        return len(group.traits)

    def _working_bytes(self, group: TraitGroup) -> int:
        n, k = group.regression.basis.shape
        modes = 8 * n * (_VECTORS_A_MODE * MODES_AT_ONCE + 4 * k + SPAN)
        return max(modes, super()._working_bytes(group))

    def _reml_terms(
        self, matrix: GrmOperator, null: LogisticScores, tau: float, vector: Floats
    ) -> tuple[float, float, float]:
        """A `pql.RemlTerms`, whose traces are means over random probes (Hutchinson 1990)."""
        probes = np.random.default_rng(self._seed).choice([-1.0, 1.0], (PROBES, matrix.n))
        targets = np.vstack([null.free(probes), null.weigh(vector[None])]).T.copy()
        solver = self.solver(matrix, null.basis, null.scale)
        left_out, h2 = np.full(PROBES + 1, WHOLE), np.full(PROBES + 1, linear_h2(tau))
        solved = solver.solve(targets, left_out, h2, TRAIT_TOLERANCE) / (1 + tau)
        absorbed = dots(targets, targets - solved)[:PROBES].mean()
        taken = dots(targets * null.weights[:, None], targets - solved)[:PROBES].mean()
        expected = null.weights @ (1 - (null.basis**2).sum(axis=1)) - taken
        return float(absorbed), float(expected), float(targets[:, -1] @ solved[:, -1])

    def _leading(self, matrix: GrmOperator, basis: Floats) -> Axes:
        def times(vectors: Floats) -> Floats:
            return residualize(matrix.kinship_times(vectors), basis)

        n, k = basis.shape
        start = np.random.default_rng([self._seed, 3]).standard_normal((n, min(AXES_SPAN, n - k)))
        span = leading_span(times, residualize(start, basis), AXES_PASSES)
        values, rotation = np.linalg.eigh(span.T @ times(span))
        values, rotation = values[::-1][:CANDIDATE_AXES], rotation[:, ::-1][:, :CANDIDATE_AXES]
        return Axes(values, span @ rotation, np.zeros(len(values)))

    def _tau_fitter(self, matrix: GrmOperator, basis: Floats) -> TauFitter:
        log_scale(matrix.mean_diagonal() / len(matrix.features), matrix.n)
        return TauFitter(
            basis,
            lambda vectors, _: matrix.kinship_times(vectors),
            partial(self._reml_terms, matrix),
            TAU_TOLERANCE,
            partial(self._leading, matrix, basis),
            matrix.features,
            self._free_dispersion,
        )

    def _record(self, index: int, group: TraitGroup, null: TraitNull) -> None:
        effort = {"probes": PROBES, "denominators": {}}
        self.traits[self._study.traits[index].name] = described(null) | effort
        self._axes[index] = np.zeros((len(group.members), null.axes.shape[1]))
        self._axes[index][group.members] = null.axes

    def _risks(
        self,
        matrix: GrmOperator,
        basis: Floats,
        start: Modes,
        tau: float,
        keys: list[int],
        offset: Callable[[int], Floats | float],
    ) -> dict[int, Floats]:
        """Without each of these chromosomes."""
        matrix.label = "Fitting the risks"
        solver, found = self.solver(matrix, basis), dict[int, Floats]()
        for first in range(0, len(keys), MODES_AT_ONCE):
            batch = np.array(keys[first : first + MODES_AT_ONCE])

            def times(vectors: Floats, live: Ints, batch: Ints = batch) -> Floats:
                return solver.kinship_times(vectors, batch[live])

            starts, taus = start.take([0] * len(batch)), np.full(len(batch), tau)
            for column, key in enumerate(batch.tolist()):
                starts.fixed[:, column] += offset(key)
            modes = find_modes(times, basis, starts, taus, TRAIT_TOLERANCE)
            found |= dict(zip(batch.tolist(), modes.risks.T.copy(), strict=True))
        return found

    def _solve_group(
        self, matrix: GrmOperator, group: TraitGroup, kind: Inheritance, entries: Entries
    ) -> None:
        covariates, is_autosomal = group.regression.basis, kind == Inheritance.AUTOSOMAL
        with threadpool_limits(1):  # the same bits under any --threads
            fitter = self._tau_fitter(matrix, covariates) if is_autosomal else None
            for index, cases in zip(group.traits, cases_of(group).T.copy(), strict=True):
                name, matrix.label = self._study.traits[index].name, "Estimating τ"
                offset = partial(log_odds_offset, self._offsets, index, group=group)
                if null := fitter and fitter.fit(name, cases, offset(TYPICAL)):
                    self._record(index, group, null)
                axes, tau = self._axes[index][group.members], self.traits[name]["tau"]
                basis = with_axes(covariates, axes)
                start = null.mode if null else starting_mode(name, kind, cases, basis)
                risks, own = (
                    self._risks(matrix, basis, start, tau, self._keys(kind), offset),
                    entries.own(name),
                )
                self.arrays[own.axes] = axes
                self.arrays |= {own.shared(key, "risks"): each for key, each in risks.items()}
                weighted = LogisticScores(cases, risks[WHOLE], basis)
                if weighted.scale.any():
                    solver = self.solver(matrix, weighted.basis, weighted.scale)
                    self._calibrate_all(solver, group, kind, own, {index: linear_h2(tau)})
