"""Predictors whose posterior is exact: over the effects, the samples, or a supplied kinship."""

import numpy as np
from scipy.linalg import lapack

from gwasbf.core.arrays import Floats
from gwasbf.grm.kernels import cross_products
from gwasbf.prediction.bayes import designs, source_name, uncentred
from gwasbf.prediction.coding import CovariateCoding
from gwasbf.prediction.data import ListedData, SampleData
from gwasbf.prediction.features import block_rows, columns_of
from gwasbf.prediction.model import (
    DualPosterior,
    KinshipPosterior,
    Prediction,
    PrimalPosterior,
)
from gwasbf.prediction.predictors.base import BayesPredictor, Beliefs, Predictor
from gwasbf.prediction.training import sample_products
from gwasbf.stats.regression.posterior import Belief, KernelPosterior, WeightPosterior, draw_jointly

SAMPLES_AT_ONCE = 2000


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
