"""Newton's method for many small problems at once. Each stops when it has converged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.kernels.logistic import Sums, whiten

Objective = Callable[[Ints, Floats], Sums]  # of the problems with these numbers, at these points

_LONGEST_STEP = 5.0  # in log odds, for the SNP's terms


@dataclass
class Peaks:
    """Maxima, a row each. All is NaN in a row that has none."""

    point: Floats
    value: Floats
    whitener: Floats  # the inverse Cholesky factor of the curvature
    absorbed: Floats  # ½ ln det of the curvature in the intercepts of an absorbed factor

    @classmethod
    def unknown(cls, count: int, size: int) -> "Peaks":
        shapes = ((count, size), (count,), (count, size, size), (count,))
        return cls(*(np.full(shape, np.nan) for shape in shapes))

    @property
    def found(self) -> Bools:
        return ~np.isnan(self.value)

    def take(self, rows: Ints | Bools) -> "Peaks":
        return Peaks(self.point[rows], self.value[rows], self.whitener[rows], self.absorbed[rows])

    def put(self, rows: Ints | Bools, other: "Peaks") -> None:
        self.point[rows], self.value[rows] = other.point, other.value
        self.whitener[rows], self.absorbed[rows] = other.whitener, other.absorbed


class Ascent(NamedTuple):
    """Newton's step from some points, and the gain that it promises."""

    value: Floats
    step: Floats
    gain: Floats
    whitener: Floats
    absorbed: Floats


@dataclass(frozen=True)
class Reach:
    """How far a step can move any sample's log odds, and so the log of any weight."""

    radius: float  # for the covariates' coefficients, by their Euclidean length
    spans: Floats  # problems × terms: each centred term's greatest magnitude
    n_levels: int = 0  # the intercepts of an absorbed factor, which come first

    def take(self, rows: Ints) -> "Reach":
        return Reach(self.radius, self.spans[rows], self.n_levels)

    def of_terms(self, step: Floats) -> Floats:
        return (np.abs(step[:, -self.spans.shape[1] :]) * self.spans).sum(axis=1)

    def of(self, step: Floats) -> Floats:
        length = np.linalg.norm(step[:, self.n_levels : -self.spans.shape[1]], axis=1)
        intercepts = np.abs(step[:, : self.n_levels]).max(axis=1, initial=0)
        return self.radius * length + self.of_terms(step) + intercepts


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each in one layout, so that it has the same bits among any others."""
    return (np.ascontiguousarray(matrices) @ np.ascontiguousarray(vectors)[:, :, None])[:, :, 0]


def half_log_det(whitener: Floats) -> Floats:
    return -np.log(np.diagonal(whitener, axis1=1, axis2=2)).sum(axis=1)


def newton_step(whitener: Floats, gradient: Floats) -> tuple[Floats, Floats]:
    """The step, and the gain that it promises. Coefficients beyond the whitener stay put."""
    free = whitener.shape[1]
    white = times(whitener, gradient[:, :free])
    step = np.zeros(gradient.shape)
    step[:, :free] = (whitener * white[:, :, None]).sum(axis=1)
    return step, (white**2).sum(axis=1) / 2


def maximise(
    objective: Objective,
    start: Floats,
    reach: Reach,
    tolerance: float,
    free: int | None = None,
    most_steps: int = 60,
) -> Peaks:
    """Climb in the first `free` coefficients, with a dense curvature."""
    free = start.shape[1] if free is None else free

    def ascend(rows: Ints, points: Floats) -> Ascent:
        value, gradient, curvature = objective(rows, points)
        whitener = whiten(curvature[:, :free, :free])
        return Ascent(value, *newton_step(whitener, gradient), whitener, np.zeros(len(rows)))

    return climb(ascend, start, reach, tolerance, free, most_steps)


def climb(
    ascend: Callable[[Ints, Floats], Ascent],
    start: Floats,
    reach: Reach,
    tolerance: float,
    free: int,
    most_steps: int,
) -> Peaks:
    """Until a step's reach is under `tolerance`. `free` is the size of a whitener.

    That last step is taken without another look. A step that loses height, or ends where the
    curvature is singular, is shortened. Under separation the steps never shrink: no peak is found.
    """
    count, size = start.shape
    peaks = Peaks.unknown(count, free)
    peaks.point = np.full((count, size), np.nan)
    base, floor, step = start.copy(), np.full(count, -np.inf), np.zeros((count, size))
    rows = np.arange(count)
    for _ in range(most_steps):
        if not len(rows):
            break
        point = base[rows] + step[rows]
        value, onward, gain, whitener, absorbed = ascend(rows, point)
        better = (value >= floor[rows]) & np.isfinite(gain)
        done = better & (reach.take(rows).of(onward) < tolerance)
        peaks.put(rows[done], Peaks(point + onward, value + gain, whitener, absorbed).take(done))

        onward /= np.maximum(reach.take(rows).of_terms(onward) / _LONGEST_STEP, 1)[:, None]
        step[rows] = np.where(better[:, None], onward, step[rows] / 3)
        base[rows[better]] = point[better]
        floor[rows[better]] = (value - 1e-12 * (1 + np.abs(value)))[better]
        rows = rows[~done & np.isfinite(floor[rows])]
    return peaks
