"""The logistic mixed model's null, by penalised quasi-likelihood (Breslow and Clayton 1993).

The log odds are Wα + b, with b ~ N(0, τK). For a given τ, the mode of (α, b) has b = τKu and
u = y − μ. Newton's method finds it from products with K alone, so both solvers use it. τ solves the
REML equation of the working model at that mode, as in GMMAT (Chen et al. 2016).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.stats.iterative.krylov import conjugate_gradients, dots
from gwasbf.stats.logistic.saddlepoint import expit, softplus
from gwasbf.stats.logistic.scores import LogisticScores

KinshipTimes = Callable[[Floats, Ints], Floats]  # of vectors, and the columns that they stand for

LOGISTIC_VARIANCE = math.pi**2 / 3
LEAST_TAU, FIRST_TAU, MOST_TAU = 1e-4, 0.5, 9 * LOGISTIC_VARIANCE
LEAST_DISPERSION = 0.6  # unrelated samples cannot tell it from τ, and both would run away
_FARTHEST = 30.0  # log odds: beyond, a risk would round to 1
_LONGEST_STEP = 5.0  # in log odds
_STEP_TOLERANCE = 1e-2  # of one Newton step's solve, whose error the next step mends
_UNSEEN = 1e-14  # of the largest eigenvalue: a covariate that only separated samples have
_MOST_STEPS = 100


def latent_share(tau: float) -> float:
    """The random effects' share of the variance on the latent logistic scale."""
    return tau / (tau + LOGISTIC_VARIANCE)


@dataclass(frozen=True)
class Modes:
    """Fits side by side, each a column over the samples."""

    cases: Floats
    uncertain: Floats  # 0 for a sample whose outcome the covariates decide, else 1
    fixed: Floats  # Wα
    random: Floats  # b
    dual: Floats  # u

    @classmethod
    def without_kinship(cls, cases: Floats, risks: Floats) -> "Modes":
        """From the risks of the covariates' own fit."""
        uncertain = (risks > 0) & (risks < 1)
        odds = np.where(uncertain, risks, 1) / np.where(uncertain, 1 - risks, 1)
        return cls(cases, uncertain * 1.0, np.log(odds), *np.zeros((2, *cases.shape)))

    def take(self, columns: Ints | list[int]) -> "Modes":
        return Modes(*(getattr(self, each.name).take(columns, axis=1) for each in fields(self)))

    def shifted(self, offsets: Floats | float) -> "Modes":
        """With these added to the log odds. `find_modes` leaves them in Wα."""
        return replace(self, fixed=self.fixed + np.reshape(offsets, (np.size(offsets), 1)))

    @property
    def risks(self) -> Floats:
        log_odds = np.clip(self.fixed + self.random, -_FARTHEST, _FARTHEST)
        return np.where(self.uncertain > 0, expit(log_odds), self.cases)

    @property
    def height(self) -> Floats:
        """The penalised log likelihood."""
        losses = softplus((1 - 2 * self.cases) * (self.fixed + self.random))
        return -dots(self.uncertain, losses) - dots(self.dual, self.random) / 2

    def moved(self, steps: tuple[Floats, Floats, Floats], lengths: Floats) -> "Modes":
        parts = zip((self.fixed, self.random, self.dual), steps, strict=True)
        return Modes(self.cases, self.uncertain, *(now + lengths * step for now, step in parts))


def _newton_steps(
    times: KinshipTimes, basis: Floats, scale: Floats, gradient: Floats, tau: Floats
) -> tuple[Floats, Floats, Floats]:
    """The changes in Wα, b and u. `gradient` is (y − μ − u)/s."""
    information = np.stack([(basis.T * column**2) @ basis for column in scale.T])
    inverses = np.linalg.pinv(information, rcond=_UNSEEN, hermitian=True)

    def fitted(vectors: Floats, live: Ints) -> Floats:
        """The Wα for which s × Wα is closest to each vector."""
        sums = (vectors * scale[:, live]).T @ basis
        return basis @ (inverses[live] @ sums[..., None])[..., 0].T

    def free(vectors: Floats, live: Ints) -> Floats:
        return vectors - scale[:, live] * fitted(vectors, live)

    def weighted_times(vectors: Floats, live: Ints) -> Floats:
        return free(scale[:, live] * times(scale[:, live] * vectors, live), live)

    every = np.arange(len(tau))
    targets = free(gradient, every) / (1 + tau)
    dual = scale * conjugate_gradients(weighted_times, targets, tau / (1 + tau), _STEP_TOLERANCE)
    random = tau * times(dual, every)
    return fitted(gradient - scale * random, every), random, dual


def _climb(modes: Modes, steps: tuple[Floats, Floats, Floats]) -> Modes:
    """Steps that are long, or that lose height beyond rounding, are shortened."""
    farthest = np.abs((steps[0] + steps[1]) * modes.uncertain).max(axis=0)
    lengths = 1 / np.maximum(farthest / _LONGEST_STEP, 1)
    floor = modes.height * (1 + 1e-6)
    for _ in range(_MOST_STEPS):
        moved = modes.moved(steps, lengths)
        if not (lower := moved.height < floor).any():
            break
        lengths[lower] /= 2
    return moved


def find_modes(
    times: KinshipTimes, basis: Floats, start: Modes, tau: Floats, tolerance: float
) -> Modes:
    """From the start's Wα and u. `tolerance` is about the error that is left in a SNP's z."""
    live = np.arange(len(tau))
    random = tau * times(start.dual, live)
    found = Modes(start.cases, start.uncertain, start.fixed.copy(), random, start.dual.copy())
    for _ in range(_MOST_STEPS):
        risks = found.risks
        scale = np.sqrt(risks * (1 - risks))
        gradient = (found.cases - risks - found.dual) / np.where(scale > 0, scale, np.inf)
        live = np.flatnonzero(dots(gradient, gradient) > tolerance**2 * len(basis))
        if not len(live):
            return found
        steps = _newton_steps(
            lambda vectors, columns, live=live: times(vectors, live[columns]),  # type: ignore[misc]
            basis,
            scale[:, live],
            gradient[:, live],
            tau[live],
        )
        moved = _climb(found.take(live), steps)
        found.fixed[:, live], found.random[:, live] = moved.fixed, moved.random
        found.dual[:, live] = moved.dual
    raise GwasbfError(
        f"the logistic mixed model did not converge, with τ = {tau[live].max():.3g}; leave out "
        "any covariate that all but tells cases from controls"
    )


# For one fit's weights, τ, and a vector v: tr(I − A⁻¹), tr P and vᵀPv. LogisticScores has A.
RemlTerms = Callable[[LogisticScores, float, Floats], tuple[float, float, float]]


class TauEstimate(NamedTuple):
    tau: float
    se: float
    mode: Modes
    dispersion: float = 1.0


def _next_tau(tried: list[tuple[float, float]], information: float) -> float:
    """A secant step, since the average information ignores that the weights move with τ.

    It stays between the nearest values that were tried on either side of the root.
    """
    tau, score = tried[-1]
    if len(tried) > 1 and (slope := (tried[-2][1] - score) / (tau - tried[-2][0])) > 0:
        information = slope
    elif len(tried) > 1:
        information = 1e-300
    low = max((each for each, at in tried if at > 0), default=0.0)
    high = min((each for each, at in tried if at <= 0), default=math.inf)
    step = min(max(tau + score / information, LEAST_TAU), 4 * max(tau, FIRST_TAU), MOST_TAU)
    return step if low < step < high else (low + min(high, 4 * tau)) / 2


def estimate_tau(
    times: KinshipTimes,
    terms: RemlTerms,
    basis: Floats,
    start: Modes,
    tolerance: float,
    free_dispersion: bool = False,
) -> TauEstimate:
    """For one trait, by average-information REML (Gilmour et al. 1995).

    The search stops within `tolerance` standard errors of the root. With `free_dispersion`, the
    residuals' covariance is φP, as in a quasi-likelihood (Wolfinger and O'Connell 1993).
    """
    tau, modes = FIRST_TAU, start
    least_dispersion = LEAST_DISPERSION if free_dispersion else 1.0
    tried: list[tuple[float, float]] = []
    if not start.uncertain.any():
        return TauEstimate(0.0, math.nan, start)
    for _ in range(_MOST_STEPS):
        modes = find_modes(times, basis, modes, np.array([tau]), tolerance / 1000)
        residuals, pushed = modes.dual[:, 0], modes.random[:, 0] / tau  # u and Ku
        weighted = LogisticScores(modes.cases[:, 0], modes.risks[:, 0], basis)
        absorbed, expected, curvature = terms(weighted, tau, pushed)
        share = weighted.shrinkage**2  # or τ would stand in for the covariates' overfit
        dispersion = np.clip(share * (residuals @ residuals) / expected, least_dispersion, 1)
        observed = share * (residuals @ pushed)
        score = (observed / dispersion - absorbed / tau) / 2
        information = share * curvature / 2 / dispersion
        se = 1 / math.sqrt(information) if information > 0 else math.inf
        if not math.isfinite(se) or (tau == LEAST_TAU and score <= 0):
            return TauEstimate(0.0, se, start)
        # Short of the root, the kinship's own SNPs may call for more.
        found = TauEstimate(
            tau, se, modes, float(np.clip(observed * tau / absorbed, dispersion, 1))
        )
        if abs(score) * se < tolerance or (tau == MOST_TAU and score > 0):
            break
        tried.append((tau, float(score)))
        tau = _next_tau(tried, information)
        if abs(tau - found.tau) < tolerance * se / 100 and tau > LEAST_TAU:  # the score's own error
            break
        if tau > found.tau:  # keep b, or it would overshoot
            modes = replace(modes, dual=modes.dual * found.tau / tau)
    return found
