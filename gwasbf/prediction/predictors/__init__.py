"""From a fitted model: new samples' predictions and breeding values, and each SNP's effect."""

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.prediction.coding import CovariateCoding
from gwasbf.prediction.model import (
    KinshipPosterior,
    MixturePosterior,
    MonteCarloPosterior,
    PenalisedWeights,
    Posterior,
    PrimalPosterior,
)
from gwasbf.prediction.predictors.base import Predictor
from gwasbf.prediction.predictors.drawn import MixturePredictor, MonteCarloPredictor
from gwasbf.prediction.predictors.exact import DualPredictor, KinshipPredictor, PrimalPredictor
from gwasbf.prediction.predictors.penalised import PenalisedPredictor
from gwasbf.stats.regression.folds import LEVEL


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
