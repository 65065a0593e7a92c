"""The predictor of ridge, the lasso and the elastic net."""

import numpy as np
from scipy import special

from gwasbf.core.arrays import Floats
from gwasbf.prediction.coding import CovariateCoding
from gwasbf.prediction.data import SampleData
from gwasbf.prediction.features import columns_of
from gwasbf.prediction.model import (
    PenalisedWeights,
    Prediction,
)
from gwasbf.prediction.predictors.base import Predictor
from gwasbf.stats.regression.posterior import Belief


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
