"""The genetic correlation's estimate, interval, test and Bayes factor, from its profile likelihood.

The profile is ℓ at each rg, with the five other parameters at their best. Unlike rg ± 1.96 se, it
follows the skew near ±1, and it flattens where a trait may have no genetic variance at all.
"""

import contextlib
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from gwasbf.core.arrays import Floats
from gwasbf.stats.bivariate.climbing import (
    LEAST_SD,
    RESIDUAL_COVARIANCE,
    RG,
    Climber,
    NotConvergedError,
    Peak,
    variances_of,
)
from gwasbf.stats.reml import INTERVAL_DROP, NORMAL_95
from gwasbf.stats.tails import LN_10, chi2_neg_log10_p

PEAK_GAIN, PROFILE_GAIN = 1e-6, 1e-3  # in ℓ: what a climb may leave
NEGLIGIBLE = 6.0  # the profile is followed until it has dropped this far
WIDEST_STRIDE, LONGEST_FALL = 0.5, 3.2  # between two knots: in rg, and in √(2 × drop)
CLEARLY_HERITABLE = 4  # a genetic variance, in its standard errors
_RESTARTS = 8
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


@dataclass(frozen=True)
class Estimate:
    rg: float
    se: float
    ci_low: float
    ci_high: float
    lrt: float
    log10_bf: float
    re: float
    re_se: float
    re_on_boundary: bool  # the residual covariance is as nearly singular as it may be
    h2: tuple[float, float]
    variances: Floats
    response: Floats  # how far an error in each variance's score would move rg

    def with_lrt(self, lrt: float) -> "Estimate":
        """If ℓ at rg = 0 is better known than from the profile."""
        evidence = self.log10_bf + (lrt - self.lrt) / 2 / LN_10
        return replace(self, lrt=lrt, log10_bf=evidence)

    @property
    def neg_log10_p(self) -> float:
        return float(chi2_neg_log10_p(np.array(self.lrt), 1))


def _covariance(peak: Peak, overlap: bool) -> Floats:
    """Of the six variances. It is huge along any direction that the data does not show."""
    information = peak.information.copy()
    if not overlap:
        information[RESIDUAL_COVARIANCE], information[:, RESIDUAL_COVARIANCE] = 0, 0
    scales = np.sqrt(np.maximum(information.diagonal(), 1e-12))
    values, vectors = np.linalg.eigh(information / np.outer(scales, scales))
    vectors /= scales[:, None]
    return (vectors / np.maximum(values, 1e-14)) @ vectors.T


def _correlation(variances: Floats, covariance: Floats, first: int) -> tuple[float, float, Floats]:
    """Of the three variances from `first` on, with its se by the delta method and its gradient."""
    one, between, other = variances[first : first + 3]
    value, gradient = between / math.sqrt(one * other), np.zeros(6)
    gradient[first : first + 3] = -value / (2 * one), (one * other) ** -0.5, -value / (2 * other)
    return value, math.sqrt(max(float(gradient @ covariance @ gradient), 0)), gradient


class _HigherPeak(Exception):
    def __init__(self, peak: Peak) -> None:
        self.peak = peak


class _Profile:
    """Knots on the profile, each with its slope, and cubics between them."""

    def __init__(self, climber: Climber, top: Peak) -> None:
        self._climber, self._top, self._knots = climber, top, {top.rg: top}
        self.variances, self.covariance = variances_of(top.x), _covariance(top, climber.overlap)
        # A trait without genetic variance fits every rg, so the profile never falls below that fit.
        self._floor = max(self._without_genes(trait) for trait in (0, 1))
        se = _correlation(self.variances, self.covariance, 0)[1]
        for end in (-1.0, 1.0):
            self._walk(end, NORMAL_95 * se)

    def _checked(self, peak: Peak) -> Peak:
        if peak.loglik > self._top.loglik + 5 * PROFILE_GAIN:
            raise _HigherPeak(peak)
        return peak

    def _without_genes(self, trait: int) -> float:
        variance, error = self.variances[2 * trait], self.covariance[2 * trait, 2 * trait] ** 0.5
        if variance > CLEARLY_HERITABLE * error:
            return -np.inf
        x = self._top.x.copy()
        x[trait], x[RG] = LEAST_SD, 0
        x[3 + 2 * trait] = math.hypot(x[3 + 2 * trait], self._top.x[trait])
        return self._checked(self._climber.climb(x, PROFILE_GAIN, [trait, RG])).loglik

    def _drop(self, knot: Peak) -> float:
        return max(self._top.loglik - max(knot.loglik, self._floor), 0.0)

    def _nearest(self, rg: float) -> Peak:
        return min(self._knots.values(), key=lambda knot: abs(knot.rg - rg))

    def _fit(self, rg: float, near: Peak, enough: float = PROFILE_GAIN) -> Peak:
        return self._checked(self._climber.at_rg(rg, near, enough))

    def _walk(self, end: float, stride: float) -> None:
        knot = self._top
        while knot.rg != end and self._drop(knot) < NEGLIGIBLE:
            room, fall = abs(end - knot.rg), np.inf
            stride = min(max(stride, 1e-9), WIDEST_STRIDE, room)
            with contextlib.suppress(NotConvergedError):  # as where V is all but singular
                found = self._fit(end if stride == room else knot.rg + end * stride, knot)
                fall = math.sqrt(2 * self._drop(found)) - math.sqrt(2 * self._drop(knot))
            if fall <= LONGEST_FALL:
                knot = self._knots[found.rg] = found
            elif stride <= 1e-9:
                raise NotConvergedError
            stride *= min(max(NORMAL_95 / max(fall, 1e-9), 0.4), 3)

    def drop_at_zero(self) -> float:
        inside = min(self._knots) < 0 < max(self._knots)
        null = self._fit(0.0, self._nearest(0.0), PEAK_GAIN)
        if inside:
            self._knots[0.0] = null
        return self._drop(null)

    def _curve(self) -> CubicHermiteSpline:
        knots = [self._knots[rg] for rg in sorted(self._knots)]
        slopes = [-knot.slope[RG] if knot.loglik > self._floor else 0 for knot in knots]
        return CubicHermiteSpline(sorted(self._knots), list(map(self._drop, knots)), slopes)

    def _ends(self) -> list[float]:
        curve = self._curve()
        within = [rg for rg, knot in self._knots.items() if self._drop(knot) <= INTERVAL_DROP]
        crossings = curve.solve(INTERVAL_DROP, extrapolate=False)
        return [
            float(crossings[crossings <= min(within)].max(initial=-1)),
            float(crossings[crossings >= max(within)].min(initial=1)),
        ]

    def interval(self) -> list[float]:
        """The span of all rg within INTERVAL_DROP of the peak. Each end gets a knot close by."""
        for _ in range(4):
            ends, count = self._ends(), len(self._knots)
            for rg in ends:
                near = self._nearest(rg)
                if near.rg != rg and abs(self._drop(near) - INTERVAL_DROP) > 0.25:
                    self._knots[rg] = self._fit(rg, near)
            if len(self._knots) == count:
                return ends
        return self._ends()

    def log_mean(self) -> float:
        """ln of the mean of exp(−drop) over rg from −1 to 1."""
        curve = self._curve()
        halves = np.diff(curve.x) / 2
        drops = curve(curve.x[:-1, None] + halves[:, None] * (_NODES + 1))
        heights = np.exp(-np.clip(drops, 0, max(self._top.loglik - self._floor, 0)))
        return math.log(halves @ heights @ _WEIGHTS / 2)


def _estimate_at(climber: Climber, top: Peak) -> Estimate:
    profile = _Profile(climber, top)
    drop, (low, high) = profile.drop_at_zero(), profile.interval()
    variances, covariance = profile.variances, profile.covariance
    _, se, gradient = _correlation(variances, covariance, 0)
    re, re_se = _correlation(variances, covariance, 3)[:2] if climber.overlap else (np.nan, np.nan)
    h2 = variances[[0, 2]] / (variances[[0, 2]] + variances[[3, 5]])
    h2[top.x[:2] <= LEAST_SD] = 0  # the floor stands for it
    a, b, c = top.x[3:]
    evidence = (profile.log_mean() + drop) / LN_10
    return Estimate(
        top.rg,
        se,
        low,
        high,
        2 * drop,
        evidence,
        re,
        re_se,
        bool(abs(a * c - b * b) < 1e-3 * (a * a + c * c)),
        (h2[0], h2[1]),
        variances,
        covariance @ gradient,
    )


def estimate_correlation(climber: Climber, start: Floats) -> Estimate:
    """ℓ can have several peaks. If the profile leads to a higher one, all starts again from it."""
    for _ in range(_RESTARTS):
        try:
            return _estimate_at(climber, climber.climb(start, PEAK_GAIN))
        except _HigherPeak as higher:
            start = higher.peak.x
    raise NotConvergedError
