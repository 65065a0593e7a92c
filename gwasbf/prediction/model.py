"""A fitted model, as the model file holds it. Changing a field needs a new format version."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Bools, Floats, Texts
from gwasbf.core.bases import Basis
from gwasbf.core.genotypes import Block, Samples
from gwasbf.io.sample_ids import Ids, join_ids
from gwasbf.prediction.coding import CovariateCoding
from gwasbf.prediction.data import SampleData, Snps
from gwasbf.prediction.features import FeatureSet
from gwasbf.prediction.population import Population
from gwasbf.stats.kernel_maps import Kernel
from gwasbf.stats.regression.posterior import GeneticValues

KINSHIP = "kinship"  # the term of a supplied matrix


@dataclass(frozen=True)
class Prior:
    """Cov(y) = Σ variances[term] × K(term) + noise × I."""

    variances: dict[str, float]  # by kernel or basis
    noise: float
    sources: dict[str, FeatureSet]

    def effect_variance(self, term: str) -> float:
        """Of each standardized feature's effect, for a term that is linear in its features."""
        return self.variances[term] / self.sources[term].size


@dataclass(frozen=True)
class PrimalPosterior:
    """A posterior in feature space (SNP-BLUP): the cross-products of [W Φ (y − offset)]."""

    prior: Prior
    cross: Floats
    offset: float
    n: int


@dataclass(frozen=True)
class DualPosterior:
    """A posterior in sample space (GBLUP), with the training samples' calls, covariates and y."""

    prior: Prior
    data: SampleData
    y: Floats
    factor: Floats  # Cholesky's, of Cov(y): its lower triangle, column by column
    kernels: dict[str, Kernel]  # those that are not linear


@dataclass(frozen=True)
class MonteCarloPosterior:
    """The iterative solver's posterior: its mean, and its errors on simulated traits."""

    prior: Prior
    fixed: Floats
    effects: Floats
    errors: Floats  # [α effects] × draws: the simulated truth less its estimate
    estimates: Floats  # effects × draws
    shares: Floats  # as in PenalisedWeights
    mc_se: float  # of h²


@dataclass(frozen=True)
class MixturePosterior:
    """The mixture prior's posterior: its mean, and draws of its errors."""

    prior: Prior  # the variance that the SNPs explain, and the noise's
    fixed: Floats
    effects: Floats
    variances: Floats  # of each effect
    pip: Floats  # the probability that a SNP has a large effect
    errors: Floats  # [α effects] × draws
    shares: Floats  # as in PenalisedWeights
    log_odds: bool  # the scale of a case/control trait's effects


@dataclass(frozen=True)
class KinshipPosterior:
    """The breeding values of all the samples of a supplied kinship. From version 4."""

    prior: Prior
    iid: Texts
    fid: Texts | None
    sid: Texts | None
    prior_variances: Floats  # of each breeding value
    values: GeneticValues

    @property
    def samples(self) -> Samples:
        return Samples.named("the model's kinship", self.iid, self.fid, self.sid)


@dataclass(frozen=True)
class PenalisedWeights:
    """A penalised fit."""

    sources: list[FeatureSet]
    effects: Floats
    fixed: Floats
    shares: Floats  # each feature's effect times its covariance with the sum of all
    link: Floats | None  # for a classifier: the intercept and slope from score to log odds
    spread: float  # the root mean square of the held-out residuals
    width: float  # the 95% interval's half-width, in units of `spread`


ExactPosterior = PrimalPosterior | DualPosterior
Posterior = ExactPosterior | MonteCarloPosterior | MixturePosterior | KinshipPosterior


@dataclass(frozen=True)
class TraitModel:
    name: str
    binary: bool  # its values are 0 and 1, so a prediction is a risk
    iid: Texts  # of the training samples
    fid: Texts | None
    coding: CovariateCoding
    fitted: Posterior | PenalisedWeights
    summary: dict[str, Any]
    labels: list[str] | None = None  # the words for a control and a case, if it had any
    two_valued: bool = False  # so --transform left it alone. Version 1 files lack this field.
    populations: list[Population] = field(default_factory=list)  # by batch, from version 3

    @property
    def sources(self) -> list[FeatureSet]:
        if isinstance(self.fitted, PenalisedWeights):
            return self.fitted.sources
        return list(self.fitted.prior.sources.values())

    @property
    def note(self) -> dict[str, str]:
        """The `note` column of its tables, which only an iterative fit has."""
        return {"note": "approximate"} if isinstance(self.fitted, MonteCarloPosterior) else {}

    @property
    def size(self) -> int:
        """In bytes, roughly."""
        fitted = self.fitted
        if isinstance(fitted, DualPosterior) and fitted.data.calls is not None:
            return fitted.factor.nbytes + fitted.data.calls.data.nbytes
        if isinstance(fitted, MonteCarloPosterior | MixturePosterior):
            return 2 * fitted.errors.nbytes
        return fitted.cross.nbytes if isinstance(fitted, PrimalPosterior) else 0

    def has_seen(self, samples: Samples) -> Bools:
        fid = None if self.fid is None else pa.array(self.fid, pa.string())
        seen = Ids("the model", pa.array(self.iid, pa.string()), fid)
        found = join_ids(ids := Ids.of(samples), seen).found
        if fid is None or ids.fid is None:
            return found
        # A batch from a VCF knew its samples as FID_IID, and another has since brought FIDs.
        single = set(self.iid[self.iid == self.fid])
        return found | np.array([name in single for name in ids.joined("_").to_pylist()])


@dataclass(frozen=True)
class PredictionModel:
    snps: Snps | None
    covariates: dict[str, bool]  # whether each is categorical
    transform: str | None
    traits: list[TraitModel]

    @property
    def kinship_samples(self) -> Samples | None:
        """For the model of a supplied kinship: the only samples that it can predict."""
        fitted = self.traits[0].fitted
        return fitted.samples if isinstance(fitted, KinshipPosterior) else None

    @property
    def ploidy(self) -> int:
        """Of the training samples, whose calls run from 0 to 2 whatever it is. From version 4."""
        return self.traits[0].summary.get("ploidy", 2)

    @property
    def is_genetic(self) -> bool:
        """Whether it gives genetic values, as a curve does not."""
        return self.snps is not None or self.kinship_samples is not None

    @property
    def format_version(self) -> int:
        """The oldest that holds it, so that older programs can read what they are able to use."""
        return 3 if self.kinship_samples is None and self.ploidy == 2 else 4

    @property
    def holds_individuals(self) -> bool:
        return any(isinstance(trait.fitted, DualPosterior) for trait in self.traits)


@dataclass(frozen=True)
class Prediction:
    """For some samples. A variance is NaN where the model has none."""

    mean: Floats
    variance: Floats
    genetic: Floats  # the genetic value: for an additive model, the breeding value
    genetic_variance: Floats
    reliability: Floats  # of the genetic value
    width: float  # the 95% interval's half-width, in SDs

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.variance)


# What the file calls each class. These tags, and the classes' field names, are the format.
TAGS: dict[type, str] = {
    PredictionModel: "Model",
    TraitModel: "TraitModel",
    Prior: "Prior",
    PrimalPosterior: "Sums",
    DualPosterior: "Examples",
    MonteCarloPosterior: "Simulated",
    MixturePosterior: "Mixture",
    KinshipPosterior: "Relatives",
    GeneticValues: "GeneticValues",
    PenalisedWeights: "Weights",
    Population: "Population",
    CovariateCoding: "Coding",
    FeatureSet: "Source",
    Basis: "Basis",
    Kernel: "Kernel",
    Snps: "Snps",
    SampleData: "Data",
    Block: "Block",
}
