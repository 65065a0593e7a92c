"""Predictors whose posterior is held as draws: the iterative solver's, and the mixture's."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from scipy import special

from gwasbf.core.arrays import Floats
from gwasbf.core.errors import UsageError
from gwasbf.prediction.coding import CovariateCoding
from gwasbf.prediction.data import SampleData
from gwasbf.prediction.features import block_rows
from gwasbf.prediction.model import (
    MixturePosterior,
    MonteCarloPosterior,
    Prediction,
)
from gwasbf.prediction.predictors.base import BayesPredictor, Beliefs
from gwasbf.stats.regression.posterior import Belief


def _correction(prior: Floats | float, errors: Floats, estimates: Floats) -> Floats:
    """The true prior variance over the draws' estimate of it."""
    drawn = (errors**2).mean(axis=1) + (estimates**2).mean(axis=1)
    return np.divide(prior, drawn, out=np.ones(len(drawn)), where=drawn > 0)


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
