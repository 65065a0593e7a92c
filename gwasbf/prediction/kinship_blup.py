"""--kinship: the animal model (Henderson 1975), whose relationships come from a file.

The matrix is used as it is given, neither centred nor scaled. So with a pedigree's relationships,
the variance and the breeding values are those of its base population, as a breeder expects.
"""

from collections.abc import Sequence

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError
from gwasbf.prediction.bayes import covariance_factor, warn_of_weak_h2
from gwasbf.prediction.data import ListedData
from gwasbf.prediction.model import KINSHIP, KinshipPosterior, Prior
from gwasbf.prediction.training import TrainingSet
from gwasbf.stats.regression import evidence
from gwasbf.stats.regression.posterior import KernelPosterior

HIGHEST_H2 = 0.999  # the noise must outweigh the negative eigenvalues that rounding leaves


def _among_training(training: TrainingSet) -> tuple[Floats, Floats]:
    """The kinship's columns of the training samples: whole, and at their own rows."""
    study = training.study
    assert study.kinship is not None and isinstance(study.data, ListedData)
    rows = study.data.positions[training.rows]
    columns = study.kinship.matrix[:, rows]
    return columns, np.ascontiguousarray(columns[rows])


def kinship_h2(training: TrainingSet, prior: Prior) -> float:
    """Among the training samples, and so that of `heritability --kinship`."""
    among = _among_training(training)[1]
    genetic = prior.variances[KINSHIP] * float(among.diagonal().mean() - among.mean())
    return genetic / (genetic + prior.noise)


def _best_variances(training: TrainingSet, among: Floats) -> tuple[float, float]:
    mixture = evidence.kernel_mixture([among], training.basis, training.y)
    if mixture.scales[0] > 1e-10 * among.diagonal().mean():
        (genetic,), noise, z = evidence.best_variances(mixture, HIGHEST_H2)
        if z > 0.01 or not mixture.likelihood(np.ones(1)).survey().flat:
            warn_of_weak_h2(training, z)
            return float(genetic), noise
    raise GwasbfError(
        f"the {len(among):,} samples with {training.trait.name} are all equally related, so its "
        "genetic variance cannot be told from noise; give both with --variances"
    )


def kinship_posterior(training: TrainingSet, variances: Sequence[float]) -> KinshipPosterior:
    """At these variances, with the noise's last, or else at those of REML."""
    kinship, (columns, among) = training.study.kinship, _among_training(training)
    assert kinship is not None
    genetic, noise = variances or _best_variances(training, among)
    prior = Prior({KINSHIP: genetic}, noise, {})
    lower = covariance_factor(prior, len(among), iter([among]))
    columns *= genetic
    own, samples = genetic * kinship.matrix.diagonal(), kinship.samples
    values = KernelPosterior(lower, training.basis, training.y).genetic_values(columns, own)
    return KinshipPosterior(prior, samples.iid, samples.fid, samples.sid, own, values)
