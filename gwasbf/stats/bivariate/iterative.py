"""Two traits' likelihood from products with the GRM alone, for large cohorts.

On the same samples, V is a function of K, so Lanczos quadrature gives the whole likelihood of
every pair at once. Otherwise random probes estimate its slope, as in BOLT-REML (Loh et al. 2015),
and the likelihood is taken as quadratic in the variances about its peak. That holds within the
interval. If rg = 0 lies far outside it, the fall to there is the integral of the slope.
"""

import functools
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.stats.bivariate.climbing import (
    DIAGONAL,
    RG,
    Climber,
    NotConvergedError,
    starting_point,
    variances_of,
)
from gwasbf.stats.bivariate.likelihoods import Quadratic, Spectral, directions, pair_times
from gwasbf.stats.bivariate.profile import PEAK_GAIN, Estimate, estimate_correlation
from gwasbf.stats.iterative.krylov import MOST_STEPS, BlockLanczos, Times, conjugate_gradients
from gwasbf.stats.iterative.quadrature import (
    FEWEST_STEPS,
    FIRST_PROBES,
    MONTE_CARLO_SHARE,
    MOST_PROBES,
    SETTLED_SHARE,
    IterativeReml,
)
from gwasbf.stats.joint_reml import Point

# A few probes lead to the peak. All then leave an error of about se/√47. With the traits, both
# numbers fill the kernel's rows.
LEADING_PROBES, PROBES = 7, 47
TRAIT_TOLERANCE, PROBE_TOLERANCE, INFORMATION_TOLERANCE = 1e-4, 1e-3, 1e-2
# The quadratic's own peak is the answer if it is AT_PEAK above its centre in ℓ, or NEAR_PEAK with
# no variance changed by more than a SMALL_SHARE.
AT_PEAK, NEAR_PEAK, SMALL_SHARE = 0.05, 1.5, 0.05
MOST_EXPANSIONS = 20
FAR_LRT, FAR_RG = 6.0, 0.15  # beyond both, the quadratic understates the test
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


@dataclass(frozen=True)
class Approximate:
    estimate: Estimate
    mc_se: float  # the SD of rg over seeds


def _settled(earlier: Estimate, later: Estimate) -> bool:
    moved = max(abs(later.ci_low - earlier.ci_low), abs(later.ci_high - earlier.ci_high))
    evidence = abs(later.lrt - earlier.lrt) / max(later.lrt, 2)
    return moved <= SETTLED_SHARE * (later.ci_high - later.ci_low) / 4 and evidence <= SETTLED_SHARE


class SameSamples:
    """Traits that share their samples, and so one block recurrence and one set of probes."""

    def __init__(
        self, times: Times, basis: Floats, traits: Floats, rng: np.random.Generator
    ) -> None:
        """As `IterativeReml` takes them, with traits of variance 1."""
        self._reml = IterativeReml(times, basis, traits[:, :0], rng)
        self._size = len(basis) - basis.shape[1]
        axes, sizes, _ = np.linalg.svd(traits, full_matrices=False)
        axes = axes[:, sizes > 1e-8 * sizes[0]]  # one trait may be the sum of others
        self._coordinates = traits.T @ axes
        self._rule = functools.cache(BlockLanczos(self._reml.times, axes).rule)

    def _fit(self, pair: list[int], start: Floats, probes: int, steps: int) -> Approximate:
        spectrum, (nodes, axes) = self._reml.spectrum(probes, steps), self._rule(steps)
        count = len(spectrum.nodes)
        likelihood = Spectral(
            np.concatenate([spectrum.nodes, nodes]),
            np.pad(self._coordinates[pair] @ axes, ((0, 0), (count, 0))),
            np.pad(self._size * spectrum.corrected_weights(), (0, len(nodes))),
        )
        found = estimate_correlation(Climber(likelihood, overlap=True), start)
        moves = found.response @ likelihood.trace_terms(found.variances)[:, :count] / 2
        return Approximate(found, spectrum.trace_error(moves, self._size))

    def estimate(self, pair: list[int], start: Floats) -> Approximate:
        """More steps until the result stops moving, then more probes until its error is small."""
        probes, steps = FIRST_PROBES, FEWEST_STEPS
        earlier = self._fit(pair, start, probes, steps - 10)
        while not _settled(
            earlier.estimate, (found := self._fit(pair, start, probes, steps)).estimate
        ):
            earlier, steps = found, steps + max(steps // 3, 10)
            if steps > MOST_STEPS // 2:
                raise NotConvergedError
        while found.mc_se > MONTE_CARLO_SHARE * found.estimate.se and probes < MOST_PROBES:
            probes = 2 * probes + 1
            found = self._fit(pair, start, probes, steps)
        return found


def _powers(variances: Floats, observed: Bools) -> list[Floats]:
    """T^−½ and T^½, each 3 × samples, where T is the covariance of a sample's records."""
    total = (variances[:3] + variances[3:])[[[0, 1], [1, 2]]]
    values, vectors = np.linalg.eigh(total)
    found = []
    for power in (-0.5, 0.5):
        both = ((vectors * values**power) @ vectors.T)[[0, 0, 1], [0, 1, 1]]
        alone = np.array([total[0, 0] ** power, 0, total[1, 1] ** power])
        found.append(np.where(observed.all(axis=0), both[:, None], alone[:, None]))
    return found


def _towards(target: Floats, variances: Floats) -> Floats:
    """Not all the way, which could end on a singular V."""
    return 0.9 * target + 0.1 * variances


class AnySamples:
    """Vectors are columns × 2 × samples, with 0 where a record is missing."""

    def __init__(
        self, times: Times, bases: list[Floats], traits: Floats, rng: np.random.Generator
    ) -> None:
        """Over the samples that have either trait. A basis is 0 where its trait is missing."""
        self._times, self._bases, self._traits = times, bases, traits
        self._observed = np.array([basis[:, 0] != 0 for basis in bases])
        self._overlap = bool(self._observed.all(axis=0).any())
        self._probes = rng.choice(np.array([-1, 1], np.int8), (PROBES, *traits.shape))

    def _project(self, vectors: Floats) -> Floats:
        """Onto each trait's contrasts, in place."""
        vectors *= self._observed
        for trait, basis in enumerate(self._bases):
            vectors[:, trait] -= (vectors[:, trait] @ basis) @ basis.T
        return vectors

    def _by_kinship(self, vectors: Floats) -> Floats:
        return self._times(vectors.reshape(2 * len(vectors), -1).T).T.reshape(vectors.shape)

    def _covariance_times(self, variances: Floats, vectors: Floats) -> Floats:
        """V × contrasts, yet to be projected."""
        image = pair_times(variances[:3, None], self._by_kinship(vectors))
        image += pair_times(variances[3:, None], vectors)
        return image

    def _solve(self, variances: Floats, targets: Floats, tolerance: float | Floats) -> Floats:
        """V⁻¹ × targets. Whitening keeps correlated traits from slowing it."""
        whitening = _powers(variances, self._observed)[0]

        def as_columns(vectors: Floats) -> Floats:
            return pair_times(whitening, self._project(vectors)).reshape(len(vectors), -1).T

        def as_vectors(columns: Floats) -> Floats:
            return self._project(pair_times(whitening, columns.T.reshape(-1, *self._traits.shape)))

        def times(columns: Floats, _: object) -> Floats:
            return as_columns(self._covariance_times(variances, as_vectors(columns)))

        whole = np.ones(len(targets))
        return as_vectors(conjugate_gradients(times, as_columns(targets), whole, tolerance))

    def _slopes(self, variances: Floats, count: int) -> tuple[Floats, Floats]:
        """Each of so many probes' own estimate of the slope; and each A V⁻¹y.

        tr(V⁻¹A) is the mean of (T^−½z)ᵀ A V⁻¹ T^½z, which varies less than zᵀAV⁻¹z.
        """
        (whitening, colouring), probes = _powers(variances, self._observed), self._probes[:count]
        targets = np.concatenate([self._traits[None], pair_times(colouring, probes)])
        tolerances = np.append(TRAIT_TOLERANCE, np.full(count, PROBE_TOLERANCE))
        solved = self._solve(variances, targets, tolerances)
        others = self._project(np.concatenate([solved[:1], pair_times(whitening, probes)]))
        by_kinship = self._by_kinship(solved)
        products = np.array(list(map(np.tensordot, map(directions, by_kinship, solved), others)))
        return (products[0] - products[1:]) / 2, directions(by_kinship[0], solved[0])

    def _expand(self, variances: Floats, count: int) -> tuple[Quadratic, Floats]:
        """With each probe's slope."""
        slopes, pushed = self._slopes(variances, count)
        information = self._information(variances, self._project(pushed))
        return Quadratic(Point(variances, 0.0, slopes.mean(axis=0), information)), slopes

    def _information(self, variances: Floats, pushed: Floats) -> Floats:
        """With s ≈ V⁻¹u, the form sᵀu + uᵀs − sᵀVs has the square of the solves' error."""
        solved = self._solve(variances, pushed, INFORMATION_TOLERANCE)
        image = 2 * pushed - self._covariance_times(variances, solved)
        products = np.tensordot(solved, image, ([1, 2], [1, 2]))
        return (products + products.T) / 4

    def _null(self, start: Floats, enough: float) -> tuple[Floats, float]:
        """Variances close to the best with rg = 0, and how much higher ℓ is at those."""
        x, count = start.copy(), LEADING_PROBES
        x[RG] = 0
        variances = variances_of(x)
        for _ in range(MOST_EXPANSIONS):
            peak = Climber(self._expand(variances, count)[0], self._overlap).climb(
                x, PEAK_GAIN, [RG]
            )
            if count == PROBES and peak.loglik < enough:
                return variances, peak.loglik
            count = PROBES if peak.loglik < max(enough, NEAR_PEAK) else count
            variances = _towards(variances_of(peak.x), variances)
        raise NotConvergedError

    def _tested(self, found: Estimate, centre: Floats, gain: float, correlation: float) -> Estimate:
        """The peak is `gain` above the `centre` in ℓ."""
        if found.lrt < FAR_LRT or abs(found.rg) < FAR_RG:
            return found
        start = starting_point(min(sum(found.h2) / 2, 0.9), correlation)
        null, null_gain = self._null(start, 0.01 * found.lrt)
        step = centre - null
        points = (null + (node + 1) / 2 * step for node in _NODES)
        slopes = [self._slopes(point, PROBES)[0].mean(axis=0) @ step for point in points]
        return found.with_lrt(max(float(_WEIGHTS @ slopes) + 2 * (gain - null_gain), 0))

    def estimate(self, correlation: float) -> Approximate:
        """`correlation` is the traits' own, to start from."""
        start = starting_point(0.3, correlation)
        variances, count = variances_of(start), LEADING_PROBES
        for _ in range(MOST_EXPANSIONS):
            quadratic, slopes = self._expand(variances, count)
            found = estimate_correlation(Climber(quadratic, self._overlap), start)
            gain = quadratic.at(found.variances).loglik
            change = np.abs(found.variances[DIAGONAL] / variances[DIAGONAL] - 1).max()
            if count == PROBES and gain < (NEAR_PEAK if change < SMALL_SHARE else AT_PEAK):
                error = (slopes @ found.response).std(ddof=1) / np.sqrt(count)
                return Approximate(self._tested(found, variances, gain, correlation), float(error))
            count = PROBES if gain < NEAR_PEAK else count
            variances = _towards(found.variances, variances)
        raise NotConvergedError
