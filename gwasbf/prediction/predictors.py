"""From a fitted model: new samples' predictions and breeding values, and each SNP's effect."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.linalg import lapack

from gwasbf.core.arrays import Floats
from gwasbf.core.errors import UsageError
from gwasbf.grm.kernels import cross_products
from gwasbf.prediction.bayes import designs, is_linear, source_name, uncentred
from gwasbf.prediction.coding import CovariateCoding
from gwasbf.prediction.data import ListedData, SampleData
from gwasbf.prediction.features import block_rows, columns_of
from gwasbf.prediction.model import (
    DualPosterior,
    KinshipPosterior,
    MixturePosterior,
    MonteCarloPosterior,
    PenalisedWeights,
    Posterior,
    Prediction,
    PrimalPosterior,
)
from gwasbf.prediction.training import sample_products
from gwasbf.stats.regression.folds import LEVEL, NORMAL_WIDTH
from gwasbf.stats.regression.posterior import Belief, KernelPosterior, WeightPosterior, draw_jointly

SAMPLES_AT_ONCE = 2000


@dataclass(frozen=True)
class Beliefs:
    """A Bayesian model's, about some samples."""

    total: Belief  # the expected trait
    genetic: Belief  # its genetic part
    prior_variance: Floats  # of that part, before any record was seen

    def prediction(self, noise: float, lost: Floats | float = 0.0) -> Prediction:
        """`lost` is genetic variance that the model cannot see, before or after the records.

        The reliability is 1 − PEV/Var(g), with the prediction error variance PEV (Henderson 1975).
        """
        variance = np.maximum(self.total.variance, 0) + noise + lost
        error, prior = np.maximum(self.genetic.variance, 0) + lost, self.prior_variance + lost
        unexplained = np.divide(error, prior, out=np.full(len(error), np.nan), where=prior > 0)
        reliability = np.maximum(1 - unexplained, 0)
        return Prediction(
            self.total.mean, variance, self.genetic.mean, error, reliability, NORMAL_WIDTH
        )


class Predictor(ABC):
    """SNPs that a sample lacks widen its interval. `gaps` is 3 × samples: the sums of the two
    `snp_variances` over those SNPs, and their share of all SNPs."""

    fixed: Floats  # the covariates' effects

    @abstractmethod
    def predict(self, data: SampleData, gaps: Floats | None = None) -> Prediction: ...

    @abstractmethod
    def effects(self) -> Belief:
        """Of the standardized features."""

    @abstractmethod
    def snp_variances(self) -> Floats:
        """2 × SNPs: the variance that each carries alone, and with those it is correlated with."""


class PenalisedPredictor(Predictor):
    def __init__(self, weights: PenalisedWeights, coding: CovariateCoding) -> None:
        self.weights, self.coding, self.fixed = weights, coding, weights.fixed

    def predict(self, data: SampleData, gaps: Floats | None = None) -> Prediction:
        weights = self.weights
        genetic = columns_of(weights.sources, data, np.arange(data.n)).times(weights.effects)
        mean = self.coding.design(data) @ weights.fixed + genetic
        lost = np.zeros(data.n) if gaps is None else gaps[:2].max(axis=0)
        if weights.link is not None:
            mean = special.expit(weights.link[0] + weights.link[1] * mean)
            lost = lost * (weights.link[1] * mean * (1 - mean)) ** 2
        unknown = np.full(data.n, np.nan)
        return Prediction(mean, weights.spread**2 + lost, genetic, unknown, unknown, weights.width)

    def effects(self) -> Belief:
        return Belief(self.weights.effects, np.full(len(self.weights.effects), np.nan))

    def snp_variances(self) -> Floats:
        return np.stack([self.weights.effects**2, self.weights.shares])


class BayesPredictor(Predictor):
    def __init__(self, fitted: Posterior, coding: CovariateCoding) -> None:
        self.prior, self.coding = fitted.prior, coding

    @abstractmethod
    def _beliefs(self, data: SampleData) -> Beliefs: ...

    @abstractmethod
    def _draw(
        self, data: SampleData, genetic: bool, count: int, rng: np.random.Generator
    ) -> Floats: ...

    def _lost(self, data: SampleData, gaps: Floats | None) -> Floats:
        """The genetic variance of the SNPs that each sample lacks."""
        if gaps is None:
            return np.zeros(data.n)
        lost, left = gaps[:2].max(axis=0), 1 - gaps[2]
        for term, variance in self.prior.variances.items():
            if term != "additive":  # a pair of SNPs is lost with either one
                lost += variance * (1 - (left if is_linear(term) else left**2))
        return lost

    def predict(self, data: SampleData, gaps: Floats | None = None) -> Prediction:
        return self._beliefs(data).prediction(self.prior.noise, self._lost(data, gaps))

    def draws(
        self, data: SampleData, gaps: Floats | None, of: str, count: int, rng: np.random.Generator
    ) -> Floats:
        """Samples × draws of the `trait`, its `mean` without noise, or the `genetic` value."""
        sd = np.sqrt(self._lost(data, gaps) + (self.prior.noise if of == "trait" else 0))
        joint = self._draw(data, of == "genetic", count, rng)
        return joint + sd[:, None] * rng.standard_normal(joint.shape)


class PrimalPredictor(BayesPredictor):
    def __init__(self, fitted: PrimalPosterior, coding: CovariateCoding) -> None:
        super().__init__(fitted, coding)
        self.fitted, prior = fitted, fitted.prior
        sds = [
            np.full(len(prior.sources[term]), np.sqrt(prior.effect_variance(term)))
            for term in prior.variances
        ]
        self.posterior = WeightPosterior(fitted.cross, np.concatenate([[], *sds]), prior.noise)
        self.k = self.posterior.k
        self.fixed = self.posterior.mean[: self.k].copy()
        self.fixed[0] += fitted.offset / coding.turn[0, 0]

    def _beliefs(self, data: SampleData) -> Beliefs:
        (total, genetic), prior = np.empty((2, 2, data.n)), np.empty(data.n)
        for run, design in designs(self.prior.sources, self.coding, data):
            belief = self.posterior.about(design)
            total[:, run] = belief.mean + self.fitted.offset, belief.variance
            design[: self.k] = 0
            belief = self.posterior.about(design)
            genetic[:, run] = belief.mean, belief.variance
            prior[run] = np.einsum("i,ij,ij->j", self.posterior.units**2, design, design)
        return Beliefs(Belief(*total), Belief(*genetic), prior)

    def _draw(
        self, data: SampleData, genetic: bool, count: int, rng: np.random.Generator
    ) -> Floats:
        weights = self.posterior.draw(count, rng)
        if genetic:
            weights[: self.k] = 0
        parts = [design.T @ weights for _, design in designs(self.prior.sources, self.coding, data)]
        return np.concatenate(parts) + (0 if genetic else self.fitted.offset)

    def effects(self) -> Belief:
        return Belief(self.posterior.mean[self.k :], self.posterior.variances()[self.k :])

    def snp_variances(self) -> Floats:
        sources = self.prior.sources
        if "additive" not in sources:
            return np.zeros((2, len(sources["dominance"])))
        first = list(sources).index("additive") * len(sources["additive"])
        snps = slice(first, first + len(sources["additive"]))
        effects, cross = self.effects(), self.fitted.cross[self.k :, self.k :][snps, snps]
        mean = effects.mean[snps]
        return np.stack([mean**2 + effects.variance[snps], mean * (cross @ mean) / self.fitted.n])


class DualPredictor(BayesPredictor):
    def __init__(self, fitted: DualPosterior, coding: CovariateCoding) -> None:
        super().__init__(fitted, coding)
        self.old, self.kernels = fitted.data, fitted.kernels
        lower = lapack.dtpttr(self.old.n, fitted.factor, uplo="L")[0]
        self.posterior = KernelPosterior(lower, coding.design(self.old), fitted.y)
        self.fixed = self.posterior.fixed

    def _covariances(self, data: SampleData, joint: bool) -> tuple[Floats, Floats]:
        """Of the genetic values: new with training, and new with new (or only each with itself)."""
        size = block_rows(max(data.n, self.old.n))
        between = np.zeros((data.n, self.old.n))
        among_new = np.zeros((data.n, data.n) if joint else data.n)
        for name, source in self.prior.sources.items():
            pairs = zip(source.blocks(data, size), source.blocks(self.old, size), strict=True)
            products, norms = (each * (len(source) / source.size) for each in cross_products(pairs))
            within = sample_products(source, data) if joint else norms
            for term, variance in self.prior.variances.items():
                if source_name(term) != name:
                    continue
                across, among = products, within
                if term in self.kernels:
                    kernel = self.kernels[term]
                    across, among = kernel.between(products, norms)
                    if joint:
                        matrix = uncentred(kernel, within) / kernel.scale
                        shift = (among - matrix.diagonal()) / 2
                        among = matrix + shift + shift[:, None]
                between += variance * across
                among_new += variance * among
        return between, among_new

    def _beliefs(self, data: SampleData) -> Beliefs:
        found, prior = np.empty((2, 2, data.n)), np.empty(data.n)
        for run, part in data.in_runs(SAMPLES_AT_ONCE):
            design = self.coding.design(part)
            between, prior[run] = self._covariances(part, False)
            beliefs = self.posterior.about(between, prior[run], design, 0 * design)
            found[:, :, run] = [(each.mean, each.variance) for each in beliefs]
        return Beliefs(Belief(*found[0]), Belief(*found[1]), prior)

    def _draw(
        self, data: SampleData, genetic: bool, count: int, rng: np.random.Generator
    ) -> Floats:
        design = self.coding.design(data) * (not genetic)
        (belief,) = self.posterior.about(*self._covariances(data, True), design)
        return draw_jointly(belief, count, rng)

    def effects(self) -> Belief:
        source = self.prior.sources["additive"]
        prior, beliefs = self.prior.effect_variance("additive"), []
        for block in source.blocks(self.old, block_rows(self.old.n)):
            nothing = np.zeros((len(block), len(self.fixed)))
            beliefs += self.posterior.about(prior * block, np.full(len(block), prior), nothing)
        mean, variance = np.hstack([(belief.mean, belief.variance) for belief in beliefs])
        return Belief(mean, np.maximum(variance, 0))

    def snp_variances(self) -> Floats:
        """With more SNPs than samples, an effect's posterior is as wide as its prior."""
        if "additive" not in self.prior.variances:
            return np.zeros((2, len(next(iter(self.prior.sources.values())))))
        source = self.prior.sources["additive"]
        columns = columns_of([source], self.old, np.arange(self.old.n))
        prior = self.prior.effect_variance("additive")
        effects = prior * columns.dot(self.posterior.duals)
        shares = effects * columns.dot(columns.times(effects)) / self.old.n
        return np.stack([np.full(len(source), prior), shares])


class DrawnPredictor(BayesPredictor):
    """For a posterior that is held as its mean, and draws of that mean's error."""

    more_draws = ""  # the other cure for too many --draws

    def __init__(
        self, fitted: MonteCarloPosterior | MixturePosterior, coding: CovariateCoding
    ) -> None:
        super().__init__(fitted, coding)
        self.fitted, self.fixed, self.k = fitted, fitted.fixed, len(fitted.fixed)
        self.source = self.prior.sources["additive"]

    @abstractmethod
    def _genetic(self, data: SampleData) -> tuple[Floats, Floats, Floats | float, Floats]:
        """The genetic values, their errors in each draw, the correction to those' variance, and
        the values' prior variances."""

    def _sums(self, data: SampleData, *others: Floats) -> tuple[Floats, Floats]:
        """The features times the effects, their errors and any `others`; and prior variances."""
        fitted, size = self.fitted, block_rows(data.n)
        parts = fitted.effects[:, None], fitted.errors[self.k :], *others
        weights = np.concatenate(parts, axis=1, dtype=np.float32)
        sums, squares = np.zeros((data.n, weights.shape[1])), np.zeros(data.n)
        for number, block in enumerate(self.source.blocks(data, size, np.float32)):
            sums += block.T @ weights[number * size : (number + 1) * size]
            squares += np.einsum("ij,ij->j", block, block)
        return sums, self.prior.effect_variance("additive") * squares

    def _beliefs(self, data: SampleData) -> Beliefs:
        (genetic, errors, correction, prior), design = self._genetic(data), self.coding.design(data)
        total = errors + design @ self.fitted.errors[: self.k]
        return Beliefs(
            Belief(design @ self.fixed + genetic, correction * (total**2).mean(axis=1)),
            Belief(genetic, correction * (errors**2).mean(axis=1)),
            prior,
        )

    def _draw(
        self, data: SampleData, genetic: bool, count: int, rng: np.random.Generator
    ) -> Floats:
        if count > (most := self.fitted.errors.shape[1]):
            raise UsageError(
                f"--draws {count}: this fit holds {most} draws; ask for no more{self.more_draws}"
            )
        (mean, errors, *_), design = self._genetic(data), self.coding.design(data) * (not genetic)
        fixed = self.fixed[:, None] + self.fitted.errors[: self.k]
        return (mean[:, None] + errors + design @ fixed)[:, rng.permutation(most)[:count]]

    def snp_variances(self) -> Floats:
        effects = self.effects()
        return np.stack([effects.mean**2 + effects.variance, self.fitted.shares])


class MonteCarloPredictor(DrawnPredictor):
    """A prior variance is that of the estimate plus that of its error. The sum is known exactly,
    so the draws serve only to split it."""

    fitted: MonteCarloPosterior
    more_draws = ", or fit with --solver exact"

    def _genetic(self, data: SampleData) -> tuple[Floats, Floats, Floats, Floats]:
        sums, prior = self._sums(data, self.fitted.estimates)
        errors, estimates = np.split(sums[:, 1:], 2, axis=1)
        return sums[:, 0], errors, _correction(prior, errors, estimates), prior

    def effects(self) -> Belief:
        errors: Floats = self.fitted.errors[self.k :].astype(float)
        prior, estimates = self.prior.effect_variance("additive"), self.fitted.estimates
        correction = _correction(prior, errors, estimates.astype(float))
        return Belief(self.fitted.effects, correction * (errors**2).mean(axis=1))


class MixturePredictor(DrawnPredictor):
    fitted: MixturePosterior

    def _genetic(self, data: SampleData) -> tuple[Floats, Floats, float, Floats]:
        sums, prior = self._sums(data)
        return sums[:, 0], sums[:, 1:], 1.0, prior

    def predict(self, data: SampleData, gaps: Floats | None = None) -> Prediction:
        found = super().predict(data, gaps)
        if not self.fitted.log_odds:
            return found
        # The mean risk over the genotypes that a sample lacks, by the probit's formula.
        risks = special.expit(found.mean / np.sqrt(1 + np.pi * self._lost(data, gaps) / 8))
        return replace(found, mean=risks, variance=risks * (1 - risks))

    def effects(self) -> Belief:
        return Belief(self.fitted.effects, self.fitted.variances)


class KinshipPredictor(Predictor):
    """It has no SNPs, so none can be lacking, and there are no effects."""

    def __init__(self, fitted: KinshipPosterior, coding: CovariateCoding) -> None:
        self.fitted, self.coding, self.fixed = fitted, coding, fitted.values.fixed

    def predict(self, data: SampleData, gaps: Floats | None = None) -> Prediction:
        assert isinstance(data, ListedData)
        values, design = self.fitted.values.take(data.positions), self.coding.design(data)
        prior = self.fitted.prior_variances[data.positions]
        beliefs = Beliefs(values.about(design), values.about(0 * design), prior)
        return beliefs.prediction(self.fitted.prior.noise)

    def effects(self) -> Belief:
        return Belief(np.empty(0), np.empty(0))

    def snp_variances(self) -> Floats:
        return np.empty((2, 0))


def _correction(prior: Floats | float, errors: Floats, estimates: Floats) -> Floats:
    """The true prior variance over the draws' estimate of it."""
    drawn = (errors**2).mean(axis=1) + (estimates**2).mean(axis=1)
    return np.divide(prior, drawn, out=np.ones(len(drawn)), where=drawn > 0)


def predictor_of(fitted: Posterior | PenalisedWeights, coding: CovariateCoding) -> Predictor:
    if isinstance(fitted, KinshipPosterior):
        return KinshipPredictor(fitted, coding)
    if isinstance(fitted, MonteCarloPosterior):
        return MonteCarloPredictor(fitted, coding)
    if isinstance(fitted, MixturePosterior):
        return MixturePredictor(fitted, coding)
    if isinstance(fitted, PenalisedWeights):
        return PenalisedPredictor(fitted, coding)
    if isinstance(fitted, PrimalPosterior):
        return PrimalPredictor(fitted, coding)
    return DualPredictor(fitted, coding)


def interval(mean: Floats, half_width: Floats, binary: bool) -> Floats:
    """The 95% interval's low and high ends. For cases and controls they are outcomes, 0 or 1.

    Such a trait's residuals form two clumps, and any half-width can cut through either. So an
    outcome is left out only where its probability is under 5% as well.
    """
    if not binary:
        return mean + np.outer([-1, 1], half_width)
    half_width = np.maximum(half_width, LEVEL)
    return np.where(np.isnan(mean), np.nan, [mean > half_width, 1 - mean <= half_width])
