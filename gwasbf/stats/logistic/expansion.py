"""The log likelihood of all samples, as a quartic in the covariates' coefficients.

A rare variant moves the other coefficients by O(1/n). So the samples with the usual call need no
pass: four terms of Taylor's series, summed once, stand for them all. With w = μ(1 − μ), a sample's
weight has the derivatives w(1 − 2μ) and w − 6w². Symmetric matrices are kept as lower triangles.
"""

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.kernels.logistic import Sums
from gwasbf.kernels.logistic_sparse import rows_times
from gwasbf.stats.logistic.covariates import CovariateFit, logistic
from gwasbf.stats.logistic.newton import times

MOST_COVARIATES = 32  # the series has about k⁴/4 terms
_SAMPLES_AT_ONCE = 512
# With d the change in a sample's log odds and h its leverage, the terms left out follow Σwd⁴, its
# weighted mean, and Σhd² over Σw. Within these limits, the results are right to 1e-6.
_MOST_SUM, _MOST_MEAN, _MOST_LEVERED = 1e-4, 1e-7, 6e-7


class _Series:
    def __init__(self, fit: CovariateFit, origin: Floats) -> None:
        self.origin, k = origin, len(origin)
        self._left, self._right = np.tril_indices(k)
        self._repeats = np.where(self._left == self._right, 1.0, 2.0)
        self._square = np.zeros((k, k), np.int64)
        for pair in ((self._left, self._right), (self._right, self._left)):
            self._square[pair] = np.arange(len(self._left))
        log_odds = origin @ fit.basis
        risks, margins = logistic(log_odds), (fit.signs * log_odds)[fit.signs != 0]
        weights = risks * logistic(-log_odds) * np.abs(fit.signs)
        self._weight, self._value = weights.sum(), -np.logaddexp(0, -margins).sum()
        self._score = fit.basis @ (fit.signs * logistic(-fit.signs * log_odds))
        self._second = (fit.basis * weights) @ fit.basis.T
        self._third = np.zeros((k, len(self._left)))
        self._by_weight, self._by_square = np.zeros((2, len(self._left), len(self._left)))
        for start in range(0, len(risks), _SAMPLES_AT_ONCE):
            some = slice(start, start + _SAMPLES_AT_ONCE)
            basis, w = fit.basis[:, some], weights[some]
            pairs = basis[self._left] * basis[self._right]
            self._third += (basis * (w * (1 - 2 * risks[some]))) @ pairs.T
            for moments in (self._by_weight, self._by_square):
                pairs *= np.sqrt(w)  # a matrix times its own transpose takes half the time
                moments += pairs @ pairs.T

    def _contracted(self, pairs: Floats) -> tuple[Floats, Floats, Floats]:
        """The fourth moments under w, as triangles; and as matrices, under w² and under w″."""
        by_weight = rows_times(pairs, self._by_weight)
        by_square = rows_times(pairs, self._by_square).take(self._square, axis=1)
        return by_weight, by_square, by_weight.take(self._square, axis=1) - 6 * by_square

    def at(self, points: Floats, covariance: Floats | None) -> tuple[Sums, Bools]:
        steps = points - self.origin
        pairs = steps.take(self._left, axis=1) * steps.take(self._right, axis=1) * self._repeats
        by_weight, _, bend = self._contracted(pairs)
        slope = rows_times(steps, self._third).take(self._square, axis=1)
        first, second, third = (times(each, steps) for each in (self._second, slope, bend))
        mean_gradient = self._score - first / 2 - second / 6 - third / 24
        value = self._value + (mean_gradient * steps).sum(axis=1)
        gradient = self._score - first - second / 2 - third / 6
        information = self._second + slope + bend / 2
        beyond = (by_weight * pairs).sum(axis=1) > min(_MOST_SUM, _MOST_MEAN * self._weight)
        if covariance is not None:
            triangles = covariance[:, self._left, self._right] * self._repeats
            by_weight, by_square, bend = self._contracted(triangles)
            gradient += (rows_times(triangles, self._third.T) + times(bend, steps)) / 2
            information += by_square
            beyond |= (by_weight * pairs).sum(axis=1) > _MOST_LEVERED * self._weight
        return Sums(value, gradient, information), beyond


class Expansion:
    """Two series: about the covariates' own fit, and about where Firth's penalty moves it."""

    def __init__(self, fit: CovariateFit) -> None:
        self.n_samples = len(fit.signs)
        #: The coefficients of the constant, in the fit's basis.
        self.constant: Floats = fit.basis @ (logistic(fit.log_odds) * logistic(-fit.log_odds))
        plain = _Series(fit, fit.coefficients)
        pull = plain.at(plain.origin[None], np.eye(len(fit.basis))[None])[0].gradient[0]
        self._series = plain, _Series(fit, plain.origin + pull)

    def at(self, points: Floats, covariance: Floats | None) -> tuple[Sums, Bools]:
        """A FULL pass, or given the coefficients' covariance a FIRTH pass.

        Also whether each point is too far from both series for that to be trusted.
        """
        count, k = points.shape
        sums = Sums(np.empty(count), np.empty((count, k)), np.empty((count, k, k)))
        beyond = np.empty(count, np.bool_)
        nearest = np.argmin([((points - s.origin) ** 2).sum(axis=1) for s in self._series], axis=0)
        for number in np.unique(nearest):
            rows = nearest == number
            some = None if covariance is None else covariance[rows]
            found, beyond[rows] = self._series[number].at(points[rows], some)
            for whole, part in zip(sums, found, strict=True):
                whole[rows] = part
        return sums, beyond
