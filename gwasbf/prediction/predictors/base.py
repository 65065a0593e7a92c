"""What every predictor does, and what the Bayesian ones share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.prediction.bayes import is_linear
from gwasbf.prediction.coding import CovariateCoding
from gwasbf.prediction.data import SampleData
from gwasbf.prediction.model import (
    Posterior,
    Prediction,
)
from gwasbf.stats.regression.folds import NORMAL_WIDTH
from gwasbf.stats.regression.posterior import Belief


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
