"""Newton's method for two traits' likelihood, over valid covariance matrices alone.

Its coordinates are x = (s₁, s₂, rg, a, b, c). The genetic SDs s and rg have bounds, and any of them
can be held. The residual covariance is a floor plus [[a, b], [b, c]]², which needs no bounds.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from gwasbf.core.arrays import Bools, Floats
from gwasbf.stats.bivariate.likelihoods import PairLikelihood
from gwasbf.stats.joint_reml import MOST_STEPS, Point, secant_corrected

RG, RESIDUAL_COVARIANCE = 2, 4  # among the coordinates
DIAGONAL = [0, 2, 3, 5]  # among the variances: those that are no covariance
# For traits of variance 1. The floors keep V invertible, and the slope in an SD from vanishing.
LEAST_SD, LEAST_NOISE = 1e-4, 1e-7
# The residual covariance is at least this share of the genetic. Without that, one pair of clones
# makes ℓ infinite: a singular residual covariance can always fit their difference exactly.
LEAST_SHARE = 1e-3
_WITH_SHARE = np.eye(6) + LEAST_SHARE * np.eye(6, k=-3)
LOWEST = np.array([LEAST_SD, LEAST_SD, -1, -np.inf, -np.inf, -np.inf])
HIGHEST = np.array([np.inf, np.inf, 1, np.inf, np.inf, np.inf])
LONGEST_STEP = 0.5
_SHARES = 0.4 ** np.arange(14)  # of a step, tried in turn


class NotConvergedError(Exception):
    """No peak was reached."""


def variances_of(x: Floats) -> Floats:
    s1, s2, rg, a, b, c = x.tolist()
    noise = a * a + b * b + LEAST_NOISE, b * (a + c), b * b + c * c + LEAST_NOISE
    return _WITH_SHARE @ [s1 * s1, rg * s1 * s2, s2 * s2, *noise]


def _root(first: float, between: float, second: float) -> tuple[float, float, float]:
    """The positive square root of a symmetric 2 × 2 matrix."""
    area = math.sqrt(max(first * second - between * between, 0))
    trace = math.sqrt(first + second + 2 * area) or 1.0
    return (first + area) / trace, between / trace, (second + area) / trace


def starting_point(h2: float, correlation: float) -> Floats:
    """Both traits have this h², and the correlation is both the genetic and the residual one."""
    noise = _root(1 - h2, (1 - h2) * correlation, 1 - h2)
    return np.array([math.sqrt(h2), math.sqrt(h2), correlation, *noise])


def _moved(x: Floats, step: Floats) -> Floats:
    """A root with a negative eigenvalue gives the same covariance, but has false peaks."""
    x = np.minimum(np.maximum(x + step, LOWEST), HIGHEST)
    a, b, c = x[3:].tolist()
    if a * c < b * b or a + c < 0:
        x[3:] = _root(a * a + b * b, b * (a + c), b * b + c * c)
    return x


def _in_coordinates(x: Floats, gradient: Floats, information: Floats) -> tuple[Floats, Floats]:
    """ℓ's slope and its downward curvature in x, from those in the variances."""
    gradient, information = gradient @ _WITH_SHARE, _WITH_SHARE.T @ information @ _WITH_SHARE
    (s1, s2, rg, a, b, c), g = x.tolist(), gradient.tolist()
    jacobian, bend = np.zeros((2, 6, 6))
    jacobian[:3, :3] = (2 * s1, 0, 0), (rg * s2, rg * s1, s1 * s2), (0, 2 * s2, 0)
    jacobian[3:, 3:] = (2 * a, 2 * b, 0), (b, a + c, b), (0, 2 * b, 2 * c)
    bend[:3, :3] = (g[0], rg * g[1], s2 * g[1]), (0, g[2], s1 * g[1]), (0, 0, 0)
    bend[3:, 3:] = (g[3], g[4], 0), (0, g[3] + g[5], g[4]), (0, 0, g[5])
    return gradient @ jacobian, jacobian.T @ information @ jacobian - bend - bend.T


def _newton(
    x: Floats, slope: Floats, curvature: Floats, free: Bools
) -> tuple[Floats, Floats | None]:
    """A step uphill within the bounds, and the direction in which ℓ curves upwards, if any."""
    free = free & ~((x <= LOWEST) & (slope <= 0)) & ~((x >= HIGHEST) & (slope >= 0))
    step, upwards = np.zeros(6), None
    while True:
        values, vectors, _ = lapack.dsyev(curvature[free][:, free])
        if upwards is None and values[0] < -0.01:
            upwards = np.zeros(6)
            upwards[free] = math.copysign(1, slope[free] @ vectors[:, 0]) * vectors[:, 0]
        pull = (slope - curvature @ step)[free] @ vectors
        sizes = np.maximum(np.abs(values), np.abs(pull) / LONGEST_STEP + 1e-9)
        more = np.zeros(6)
        more[free] = vectors @ (pull / sizes)
        reached = x + step + more
        if not (beyond := free & ((reached < LOWEST) | (reached > HIGHEST))).any():
            return step + more, upwards
        # Go as far as the first bound, and on from there with that coordinate held.
        shares = (np.where(more < 0, LOWEST, HIGHEST) - x - step)[beyond] / more[beyond]
        first = np.flatnonzero(beyond)[shares.argmin()]
        step += max(shares.min(), 0) * more
        step[first] += math.copysign(1e-15, more[first])  # so that rounding cannot stop short
        free[first] = False


@dataclass(frozen=True)
class Peak:
    """The highest point with some coordinates held."""

    x: Floats
    loglik: float
    slope: Floats
    curvature: Floats
    information: Floats  # in the variances

    @property
    def rg(self) -> float:
        return float(self.x[RG])


@dataclass(frozen=True)
class Climber:
    likelihood: PairLikelihood
    overlap: bool  # whether any sample has both traits. If none, the residuals do not covary.

    def _free(self, held: Sequence[int]) -> Bools:
        free = np.ones(6, np.bool_)
        free[RESIDUAL_COVARIANCE] = self.overlap
        free[list(held)] = False
        return free

    def _along(self, x: Floats, step: Floats, shares: Floats) -> Iterator[tuple[Floats, Point]]:
        for share in shares:
            moved = _moved(x, share * step)
            if (point := self.likelihood.at(variances_of(moved))) is not None:
                yield moved, point

    def climb(self, x: Floats, enough: float, held: Sequence[int] = ()) -> Peak:
        """It ends when a step promises less than `enough` in ℓ. The promise is then added."""
        free, point = self._free(held), self.likelihood.at(variances_of(x))
        secants: deque[tuple[Floats, Floats]] = deque(maxlen=3)
        for _ in range(2 * MOST_STEPS):
            if point is None:
                break
            information = secant_corrected(point.information, secants)
            slope, curvature = _in_coordinates(x, point.gradient, information)
            step, upwards = _newton(x, slope, curvature, free)
            gain, trials, floor = float(step @ slope), self._along(x, step, _SHARES), point.loglik
            if gain < 2 * enough:  # a peak, unless it is a saddle, as where a variance is 0
                trials = iter(()) if upwards is None else self._along(x, upwards, _SHARES[2:7:2])
                floor += enough
            found = next((trial for trial in trials if trial[1].loglik > floor), None)
            if found is not None:
                if gain < 2:  # further out, the curvature changes too fast
                    fall = point.gradient - found[1].gradient
                    secants.append((found[1].variances - point.variances, fall))
                x, point = found
            elif gain < max(2 * enough, 1e-4):  # rounding hides so small a rise
                loglik, slope = point.loglik + gain / 2, slope - curvature @ step
                return Peak(_moved(x, step), loglik, slope, curvature, point.information)
            elif secants:
                secants.clear()
            else:
                break
        raise NotConvergedError

    def at_rg(self, rg: float, near: Peak, enough: float) -> Peak:
        """The peak with rg held, starting from where a peak nearby expects it."""
        x = near.x.copy()
        x[RG] = rg
        slope = near.slope - near.curvature[RG] * (rg - near.rg)
        step = _newton(x, slope, near.curvature, self._free([RG]))[0]
        # An extrapolation may halve an SD, but not take it to 0, where there can be a lower peak.
        sds = [0, 1, 3, 5]
        step *= min(1, 0.5 / max((-step[sds] / np.maximum(x[sds], 0.02)).max(), 1e-9))
        return self.climb(_moved(x, step), enough, [RG])
