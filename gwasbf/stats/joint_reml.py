"""The variance components of several GRMs, by AI-REML (Gilmour et al. 1995), kept non-negative.

Over contrasts y ~ N(0, V), with V = Σ θ_c K_c, the last K being I. With a = V⁻¹y and u_c = K_c a:

    ℓ = −½ [ ln|V| + yᵀa ]      ∂ℓ/∂θ_c = ½ [ aᵀu_c − tr(V⁻¹K_c) ]      A_cd = ½ u_cᵀ V⁻¹ u_d

A is the mean of the observed and the expected information, in which the costly traces cancel.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import blas, lapack

from gwasbf.core.arrays import Bools, Floats
from gwasbf.kernels.triangles import combine_triangles, traces_and_products
from gwasbf.stats.contrasts import Contrasts
from gwasbf.stats.tails import LN_10

MOST_STEPS = 100
# A climb ends when a Newton step promises less than this in ℓ. The promise is then added.
FIT_GAIN, TEST_GAIN = 1e-10, 2e-4
_ROUNDING = 1e-11  # in ℓ, for each contrast
_HALVINGS = 12
_COLLINEAR = 1e-10  # an eigenvalue of the information, scaled to a unit diagonal


@dataclass(frozen=True)
class Point:
    variances: Floats  # the residual's is last
    loglik: float
    gradient: Floats
    information: Floats


class JointLikelihood:
    def __init__(self, contrasts: Contrasts, trait: int) -> None:
        self.stack, self.size = contrasts.stack, contrasts.size
        self.unit = float(contrasts.traits[trait] @ contrasts.traits[trait]) / self.size
        self.y = contrasts.traits[trait] / np.sqrt(self.unit)
        self.null_loglik = -0.5 * self.size  # with the residual alone
        self._work = np.zeros((len(self.y), len(self.y)))

    def at(self, variances: Floats, floor: float = -np.inf) -> Point | None:
        """At the best multiple of these variances. None if V is singular, or ℓ is under `floor`."""
        noise, n_outside = variances[-1], self.size - len(self.y)
        if n_outside and noise <= 0:
            return None
        combine_triangles(self.stack, variances[:-1], self._work)
        self._work[np.diag_indices_from(self._work)] += noise
        factor, failed = lapack.dpotrf(self._work.T, clean=0, overwrite_a=1)
        if failed:
            return None
        solved = lapack.dpotrs(factor, self.y)[0]
        # Every product is SciPy's: NumPy's BLAS has threads of its own, which would spin meanwhile.
        scale = blas.ddot(self.y, solved) / self.size
        log_v = 2 * np.log(factor.diagonal()).sum() + (n_outside and n_outside * np.log(noise))
        loglik = -0.5 * (log_v + self.size * (np.log(scale) + 1))
        if not loglik >= floor:
            return None
        inverse = lapack.dpotri(factor, overwrite_c=1)[0]
        traces, pushed = traces_and_products(self.stack, inverse.T, solved)
        traces = np.append(traces, inverse.trace() + (n_outside and n_outside / noise))
        pushed = np.vstack([pushed, solved])
        gradient = (blas.dgemv(1 / scale, pushed.T, solved, trans=1) - traces) / (2 * scale)
        information = blas.dgemm(0.5 / scale**3, pushed, blas.dsymm(1, inverse, pushed.T))
        return Point(variances * scale, float(loglik), gradient, information)


def _unit_diagonal(information: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of the information, scaled to a unit diagonal."""
    scales = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    return np.linalg.eigh(information / np.outer(scales, scales))


def _newton(point: Point, information: Floats, free: Bools) -> tuple[Floats, float]:
    """The top of the quadratic model with the free variances ≥ 0 and the rest 0, and its gain."""
    from scipy.optimize import nnls  # slow to import, and a single kernel has no use for it

    scales = np.sqrt(np.maximum(information.diagonal()[free], 1e-300))
    values, vectors = _unit_diagonal(information[np.ix_(free, free)])
    root = np.sqrt(np.maximum(values, 1e-14))[:, None] * vectors.T
    pull = (point.gradient + information[:, ~free] @ point.variances[~free])[free] / scales
    aim = root @ (point.variances[free] * scales) + np.linalg.solve(root.T, pull)
    target = np.zeros(len(free))
    target[free] = nnls(root, aim, maxiter=100 * len(aim))[0] / scales
    step = target - point.variances
    return target, float(step @ (point.gradient - information @ step / 2))


def secant_corrected(information: Floats, secants: Iterable[tuple[Floats, Floats]]) -> Floats:
    """BFGS updates from the latest steps. A alone is not the curvature, and closes in slowly."""
    for step, fall in secants:
        expected = information @ step
        if 0.02 < (fall @ step) / (expected @ step) < 50:
            information = information + np.outer(fall, fall) / (fall @ step)
            information -= np.outer(expected, expected) / (expected @ step)
    return information


def _climb(
    likelihood: JointLikelihood, point: Point | None, free: Bools, enough: float
) -> Point | None:
    """The peak above this point, or None if it is not reached."""
    secants: deque[tuple[Floats, Floats]] = deque(maxlen=4)
    for _ in range(MOST_STEPS):
        if point is None:
            break
        target, gain = _newton(point, secant_corrected(point.information, secants), free)
        if gain < enough:
            return Point(target, point.loglik + gain, point.gradient, point.information)
        floor = point.loglik - _ROUNDING * likelihood.size
        shares = 0.5 ** np.arange(_HALVINGS)
        trials = (likelihood.at((1 - s) * point.variances + s * target, floor) for s in shares)
        last, point = point, next(filter(None, trials), None)
        if point is None and secants:
            point = last
            secants.clear()
        elif point is not None and gain < 1:  # further out, the curvature changes too fast
            secants.append((point.variances - last.variances, last.gradient - point.gradient))
    return None


def _even_start(free: Bools) -> Floats:
    return np.append(free[:-1] / max(free[:-1].sum(), 1), 1.0)


def _without(likelihood: JointLikelihood, peak: Point, component: int) -> Point | None:
    """The peak with one variance held at 0, starting from where the full fit puts it."""
    if peak.variances[component] == 0:
        return peak
    free = np.arange(len(peak.variances)) != component
    start, _ = _newton(peak, peak.information, free)
    start[-1] = max(start[-1], peak.variances[-1] / 2)
    found = _climb(likelihood, likelihood.at(start), free, TEST_GAIN)
    return found or _climb(likelihood, likelihood.at(_even_start(free)), free, TEST_GAIN)


@dataclass(frozen=True)
class JointFit:
    """Each array has an entry for each kernel, then one for their total."""

    h2: Floats
    se: Floats
    vg: Floats
    lrt: Floats  # NaN where the fit without the kernel did not converge
    ve: float


@dataclass(frozen=True)
class NoFit:
    note: str
    tangled: Bools | None = None  # the kernels, then the residual, that cannot be told apart


def _summarize(likelihood: JointLikelihood, peak: Point, lower: list[Point | None]) -> JointFit:
    count, total = len(lower), peak.variances.sum()
    sums = np.vstack([np.eye(count, count + 1), np.arange(count + 1) < count])
    vg = sums @ peak.variances
    h2 = vg / (vg[-1] + peak.variances[-1])
    slopes = (sums - h2[:, None]) / total
    variance = np.einsum("ij,ji->i", slopes, np.linalg.solve(peak.information, slopes.T))
    reduced = [np.nan if point is None else point.loglik for point in lower]
    lrt = np.maximum(2 * (peak.loglik - np.array([*reduced, likelihood.null_loglik])), 0)
    se = np.sqrt(np.where(variance > 0, variance, np.nan))
    ve = float(peak.variances[-1] * likelihood.unit)
    return JointFit(h2, se, vg * likelihood.unit, np.where(vg > 0, lrt, 0), ve)


def fit_jointly(
    contrasts: Contrasts, trait: int, advance: Callable[[int], None]
) -> JointFit | NoFit:
    """One fit of all the GRMs, then one without each. `advance` moves a progress bar."""
    likelihood, count = JointLikelihood(contrasts, trait), len(contrasts.stack)
    free = np.ones(count + 1, np.bool_)
    start = likelihood.at(_even_start(free))
    if start is not None:
        values, vectors = _unit_diagonal(start.information)
        if values[0] < _COLLINEAR:
            return NoFit("not_identifiable", np.abs(vectors[:, 0]) > 1e-3)
    for attempt in range(count + 2):
        if (peak := _climb(likelihood, start, free, FIT_GAIN)) is None:
            break
        advance(attempt == 0)
        lower = []
        for component in range(count):
            lower.append(_without(likelihood, peak, component))
            advance(attempt == 0)
        # The likelihood can have several peaks. A smaller model that does better shows the way.
        rivals = [(point.loglik, point.variances) for point in lower if point is not None]
        rivals.append((likelihood.null_loglik, np.eye(count + 1)[-1]))
        loglik, variances = max(rivals, key=lambda rival: rival[0])
        if loglik < peak.loglik + 5 * TEST_GAIN:
            return _summarize(likelihood, peak, lower)
        start = likelihood.at(variances)
    return NoFit("not_converged")


def all_zero_neg_log10_p(lrt: float, count: int) -> float:
    """For `count` variances all at 0: χ²(j), with j binomial(count, ½) (Self and Liang 1987)."""
    if not lrt > 0:
        return lrt
    df = np.arange(1, count + 1)
    # Each tail is the one with two degrees of freedom fewer, plus one term.
    tails = (df / 2 - 1) * np.log(lrt / 2) - lrt / 2 - special.gammaln(df / 2)
    tails[0] = special.log_ndtr(-np.sqrt(lrt)) + np.log(2)
    for parity in (0, 1):
        tails[parity::2] = np.logaddexp.accumulate(tails[parity::2])
    weights = -special.betaln(df + 1, count - df + 1) - np.log(count + 1) - count * np.log(2)
    return float(-special.logsumexp(weights + tails) / LN_10)
