"""REML for h² by stochastic Lanczos quadrature (Ubaru et al. 2017; Border and Becker 2019).

The work is done among the m = n − k error contrasts, where the GRM K acts as PKP. There
REML needs only yᵀV⁻¹y and ln|V| = m E[zᵀ ln(V) z], over random unit vectors z, the probes.
V = h²K + (1 − h²)I is a function of K, so one Gauss rule for each vector serves every h².
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.stats.iterative.krylov import MOST_STEPS, BlockLanczos, Lanczos, Times, dots
from gwasbf.stats.reml import H2_CAP, Heritability, estimate_heritability, log_determinant

FEWEST_STEPS = 30
FIRST_PROBES, MORE_PROBES, MOST_PROBES = 15, 16, 127  # with a trait, they fill the kernel's rows
MONTE_CARLO_SHARE = 1 / 6  # of the standard error
SETTLED_SHARE = 0.01  # of the standard error, for h² and its interval
SETTLED_EVIDENCE = 0.02  # for `lrt` and `log10_bf`, or a tenth of lrt's Monte Carlo error

Rule = tuple[Floats, Floats]  # nodes and weights


def _inverse_terms(nodes: Floats, h2: float) -> Floats:
    """1/(h²λ + 1 − h²) and its two derivatives."""
    inverse = 1 / (h2 * nodes + (1 - h2))
    rate = (nodes - 1) * inverse
    return inverse * np.array([np.ones(len(nodes)), -rate, 2 * rate**2])


@dataclass(frozen=True)
class Spectrum:
    """K's eigenvalues among the contrasts, as the probes' pooled rule sees them."""

    nodes: Floats
    weights: Floats
    mean: float  # the true one, from K's trace
    probes: int

    def _standardized(self) -> tuple[Floats, float]:
        """The nodes, and the true mean, in SDs from the rule's mean."""
        centre = float(self.weights @ self.nodes)
        sd = max(math.sqrt(self.weights @ (self.nodes - centre) ** 2), 1e-6)
        return (self.nodes - centre) / sd, (self.mean - centre) / sd

    def corrected_weights(self) -> Floats:
        """With zᵀKz as a control variate: any f that is linear in λ then has no error."""
        nodes, mean = self._standardized()
        return self.weights * (1 + nodes * mean)

    def trace_error(self, values: Floats, size: int) -> float:
        """The SD over seeds of the estimate of tr f(K), given f at the nodes."""
        nodes, _ = self._standardized()
        curved = values - self.weights @ values - nodes * (self.weights @ (values * nodes))
        return math.sqrt(2 * size**2 / (size + 2) * (self.weights @ curved**2) / self.probes)


@dataclass(frozen=True)
class Quadrature:
    """A `reml.Covariance`, in a basis in which y is orthogonal to W under every V⁻¹."""

    n: int
    k: int
    spectrum: Rule
    trait: Rule
    covariates: Rule | None  # for WᵀV⁻¹W, which cancels out of REML

    def terms(self, h2: float, order: int) -> tuple[Floats, Floats]:
        nodes, weights = self.spectrum
        scales = h2 * nodes + (1 - h2)
        rates = (nodes - 1) / scales
        log_v = (self.n - self.k) * (np.array([np.log(scales), rates, -(rates**2)]) @ weights)
        width = 1 if self.covariates is None else self.k
        gram = np.zeros((3, width + 1, width + 1))
        gram[0, 0, 0] = 1  # the intercept
        gram[:, -1, -1] = _inverse_terms(self.trait[0], h2) @ self.trait[1]
        if self.covariates is not None:
            nodes, axes = self.covariates
            gram[:, 1:-1, 1:-1] = (axes * _inverse_terms(nodes, h2)[:, None]) @ axes.T
            log_v -= log_determinant(gram[:, :-1, :-1])  # |V| |WᵀV⁻¹W| is the contrasts' |V|
        return log_v[: order + 1], gram[: order + 1]


@dataclass(frozen=True)
class Approximation:
    fit: Heritability
    mc_se: float  # the SD of h² over seeds
    lrt_mc_se: float
    probes: int
    steps: int
    converged: bool


def _settled(earlier: Heritability, later: Heritability, lrt_mc_se: float) -> bool:
    def moved(*names: str) -> float:
        changes = [abs(getattr(later, name) - getattr(earlier, name)) for name in names]
        return float(np.nan_to_num(changes).max())

    return (
        earlier.note == later.note
        and moved("h2", "se", "ci_low", "ci_high") <= SETTLED_SHARE * np.fmin(later.se, 1)
        and moved("lrt", "log10_bf") <= np.fmax(SETTLED_EVIDENCE, lrt_mc_se / 10)
    )


class IterativeReml:
    """Traits that share their samples. They share the probes' products too, but each one uses only
    the probes and steps that it needs, so that its estimate does not depend on the others.
    """

    def __init__(
        self, times: Times, basis: Floats, residuals: Floats, rng: np.random.Generator
    ) -> None:
        """`times` is a centred K with mean diagonal 1. The basis starts with the constant."""
        self._whole, self._basis, self._rng = times, basis, rng
        self._n, self._k = basis.shape
        others = basis[:, 1:]
        inside = dots(others, times(others)).sum() if self._k > 1 else 0.0
        self._mean = (self._n - inside) / (self._n - self._k)
        self._first = Lanczos(self.times, np.column_stack([self._draw(FIRST_PROBES), residuals]))
        self._probes = [(self._first, column) for column in range(FIRST_PROBES)]
        self._covariates = BlockLanczos(times, others)
        self._spectra: dict[tuple[int, int], Spectrum] = {}

    def _project(self, vectors: Floats) -> Floats:
        vectors -= self._basis @ (self._basis.T @ vectors)
        return vectors

    def times(self, vectors: Floats) -> Floats:
        """K among the contrasts."""
        # On both sides, or rounding along W would grow and take away K's symmetry.
        return self._project(self._whole(self._project(vectors.copy())))

    def _draw(self, count: int) -> Floats:
        return self._project(self._rng.standard_normal((count, self._n)).T.copy())

    def spectrum(self, probes: int, steps: int) -> Spectrum:
        while (lacking := probes - len(self._probes)) > 0:
            count = min(lacking, 3 * MORE_PROBES)
            run = Lanczos(self.times, self._draw(count))
            self._probes += [(run, column) for column in range(count)]
        if (probes, steps) not in self._spectra:
            rules = [run.rule(column, steps) for run, column in self._probes[:probes]]
            nodes, weights = np.concatenate(rules, axis=1)
            self._spectra[probes, steps] = Spectrum(nodes, weights / probes, self._mean, probes)
        return self._spectra[probes, steps]

    def _fit(self, trait: int, method: str, probes: int, steps: int) -> Heritability:
        spectrum, column = self.spectrum(probes, steps), FIRST_PROBES + trait
        nodes, weights = self._first.rule(column, steps)
        covariance = Quadrature(
            self._n,
            self._k,
            (spectrum.nodes, spectrum.corrected_weights()),
            (nodes, weights * self._first.squares[column]),
            self._covariates.rule(steps) if method == "ml" and self._k > 1 else None,
        )
        return estimate_heritability(covariance, method)

    def _monte_carlo(self, fit: Heritability, probes: int, steps: int) -> tuple[float, float]:
        """The error of the score, over the information, is that of h²."""
        spectrum, size = self.spectrum(probes, steps), self._n - self._k
        scales = 1 + min(fit.h2, H2_CAP) * (spectrum.nodes - 1)
        score_error = spectrum.trace_error((spectrum.nodes - 1) / scales, size) / 2
        return score_error * fit.se**2, spectrum.trace_error(np.log(scales), size)

    def estimate(self, trait: int, method: str = "reml") -> Approximation:
        """More steps until the result stops moving, then more probes until its error is small."""
        probes, before, steps = FIRST_PROBES, FEWEST_STEPS - 10, FEWEST_STEPS
        while True:
            fit = self._fit(trait, method, probes, steps)
            mc_se, lrt_mc_se = self._monte_carlo(fit, probes, steps)
            settled = _settled(self._fit(trait, method, probes, before), fit, lrt_mc_se)
            if not settled and steps < MOST_STEPS // 2:
                before, steps = steps, steps + max(steps // 3, 10)
                continue
            excess = mc_se / (MONTE_CARLO_SHARE * fit.se)
            if not excess >= 1 or probes == MOST_PROBES:
                converged = settled and not excess >= 1
                notes = [fit.note, "approximate", None if converged else "not_converged"]
                fit = replace(fit, note=";".join(filter(None, notes)))
                return Approximation(fit, mc_se, lrt_mc_se, probes, steps, converged)
            batches = math.floor(probes * (excess**2 - 1) / MORE_PROBES) + 1
            probes = min(probes + batches * MORE_PROBES, MOST_PROBES)
