"""Fitting and updating the Bayesian model, in the smaller of feature space and sample space.

For SNPs, the first is SNP-BLUP (Meuwissen et al. 2001) and the second GBLUP (VanRaden 2008). They
give the same predictions. A term is a kernel of the SNPs, or a covariate's curve.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.options.grm import CODING, LINEAR
from gwasbf.parallel.machine import Machine
from gwasbf.prediction.coding import CovariateCoding
from gwasbf.prediction.data import SampleData
from gwasbf.prediction.features import FeatureSet, block_rows
from gwasbf.prediction.model import DualPosterior, ExactPosterior, PrimalPosterior, Prior
from gwasbf.prediction.training import TrainingSet, sample_products
from gwasbf.stats.gram import add_gram
from gwasbf.stats.kernel_maps import Kernel, train_kernel
from gwasbf.stats.regression import evidence
from gwasbf.stats.reml import H2_CAP, TOP


def source_name(term: str) -> str:
    """The features that a term is made from: epistasis, for one, is made from the additive."""
    return CODING.get(term, term)


def is_linear(term: str) -> bool:
    return term in LINEAR or term not in CODING


def n_features(sources: dict[str, FeatureSet]) -> int:
    return sum(map(len, sources.values()))


def uses_features(terms: Sequence[str], sources: dict[str, FeatureSet], n: int) -> bool:
    """Whether feature space is the smaller. Curves alone always use it."""
    if not all(map(is_linear, terms)):
        return False
    return n_features(sources) < n or not any(term in CODING for term in terms)


def room_needed(
    terms: Sequence[str], sources: dict[str, FeatureSet], data: SampleData, n: int
) -> float:
    p, n_snps = n_features(sources), 0 if data.calls is None else len(data.calls)
    need = 48 * p**2 if uses_features(terms, sources, n) else 8 * (len(terms) + 3) * n**2
    return need + 2 * data.bytes_per_call * n * n_snps


def require_room(
    terms: Sequence[str], sources: dict[str, FeatureSet], data: SampleData, n: int, machine: Machine
) -> None:
    job = f"A Bayesian fit of {n:,} samples and {n_features(sources):,} features"
    cure = "use fewer with --keep or --extract, or --model lasso"
    machine.require(room_needed(terms, sources, data, n), job, cure)


def designs(
    sources: dict[str, FeatureSet], coding: CovariateCoding, data: SampleData
) -> Iterator[tuple[slice, Floats]]:
    """[W Φ]ᵀ, for a run of samples at a time."""
    for run, part in data.in_runs(block_rows(n_features(sources) + len(coding.turn))):
        blocks = (block for each in sources.values() for block in each.blocks(part, len(each)))
        yield run, np.concatenate([coding.design(part).T, *blocks])


def _design_products(
    sources: dict[str, FeatureSet], coding: CovariateCoding, data: SampleData, y: Floats
) -> Floats:
    width = len(coding.turn) + n_features(sources) + 1
    rows = (np.vstack([design, y[run]]).T.copy() for run, design in designs(sources, coding, data))
    return add_gram(np.zeros((width, width)), rows)


def uncentred(kernel: Kernel, products: Floats) -> Floats:
    """The kernel among some samples, from their products: same bandwidth, no centre or scale."""
    norms = products.diagonal().copy()
    plain = replace(kernel, norms=norms, means=np.zeros(len(norms)), scale=1.0)
    matrix, diagonal = plain.between(products, norms)
    matrix += (matrix.diagonal() - diagonal)[:, None]  # each row's mean
    return matrix


def covariance_factor(prior: Prior, n: int, matrices: Iterator[Floats]) -> Floats:
    """Cholesky's lower factor of Cov(y), from each term's kernel."""
    total = np.diag(np.full(n, prior.noise))
    for variance, matrix in zip(prior.variances.values(), matrices, strict=True):
        linalg.blas.daxpy(matrix.ravel(), total.ravel(), a=variance)
    lower, failed = lapack.dpotrf(total.T, lower=1, overwrite_a=1)
    if failed:
        raise GwasbfError(
            "the noise variance is too small beside the others; raise it in --variances"
        )
    return lower


def _dual_posterior(
    prior: Prior,
    data: SampleData,
    y: Floats,
    matrices: Iterator[Floats],
    kernels: dict[str, Kernel],
) -> DualPosterior:
    lower = covariance_factor(prior, data.n, matrices)
    return DualPosterior(prior, data, y, lapack.dtrttp(lower, uplo="L")[0], kernels)


def warn_of_weak_h2(training: TrainingSet, standard_errors: float) -> None:
    genetic = training.study.features is not None or training.study.kinship is not None
    if genetic and not training.is_fold and 0 < standard_errors < 2:
        log.warning(
            f"{training.trait.name}: h² is within two standard errors of 0, but the fit takes it "
            "as known, so `genetic_sd` and the effects' `sd` may be far too small. Give "
            "--variances from a larger study."
        )


class BayesFit:
    """The exact solver, for some terms on one training set."""

    def __init__(self, training: TrainingSet, terms: Sequence[str]) -> None:
        self.training, self.terms = training, list(terms)
        self.sources = {name: training.source(name) for name in map(source_name, terms)}
        n = len(training.y)
        require_room(terms, self.sources, training.study.data, n, training.machine)
        self.offset, self.cross = float(training.y.mean()), None
        self.kernels: dict[str, Kernel] = {}
        self.matrices: list[Floats] = []
        if uses_features(terms, self.sources, n):
            y = training.y - self.offset
            self.cross = _design_products(self.sources, training.coding, training.data, y)
            return
        for term in terms:
            matrix = training.products(source_name(term))
            if not is_linear(term):
                self.kernels[term] = train_kernel(term, matrix := matrix.copy())
            self.matrices.append(matrix)

    @cached_property
    def mixture(self) -> evidence.Mixture:
        basis, y = self.training.basis, self.training.y
        if self.cross is None:
            mixture = evidence.kernel_mixture(self.matrices, basis, y)
        else:
            sizes = [len(source) for source in self.sources.values()]
            unit = np.array([1 / source.size for source in self.sources.values()])
            mixture = evidence.feature_mixture(self.cross, len(y), basis.shape[1], sizes, unit)
        for term, scale in zip(self.terms, mixture.scales, strict=True):
            if not scale > 1e-10:
                raise GwasbfError(
                    f"{term} is the same for all training samples; use more samples or SNPs"
                )
        return mixture

    def log_evidence(self) -> float:
        if not self.terms:
            return evidence.null_log_evidence(self.training.basis, self.training.y)
        return evidence.log_evidence(self.mixture)

    def _best_variances(self) -> list[float]:
        if not self.terms:
            basis, y = self.training.basis, self.training.y - self.offset
            return [float(np.sum((y - basis @ (y @ basis)) ** 2)) / (len(y) - basis.shape[1])]
        variances, noise, z = evidence.best_variances(
            self.mixture, H2_CAP if self.cross is None else TOP
        )
        warn_of_weak_h2(self.training, z)
        return [*variances.tolist(), noise]

    def posterior(self, variances: Sequence[float] = ()) -> ExactPosterior:
        """At these variances, with the noise's last, or else at those of the highest evidence."""
        *given, noise = variances or self._best_variances()
        prior = Prior(dict(zip(self.terms, given, strict=True)), noise, self.sources)
        if self.cross is not None:
            return PrimalPosterior(prior, self.cross, self.offset, len(self.training.y))
        return _dual_posterior(
            prior, self.training.data, self.training.y, iter(self.matrices), self.kernels
        )


def updated(
    old: ExactPosterior, coding: CovariateCoding, data: SampleData, y: Floats, machine: Machine
) -> ExactPosterior:
    """The posterior after one more batch, whose levels are the coding's."""
    prior, terms = old.prior, list(old.prior.variances)
    n = data.n + (old.n if isinstance(old, PrimalPosterior) else old.data.n)
    require_room(terms, prior.sources, data, n, machine)
    if isinstance(old, PrimalPosterior):
        cross = old.cross + _design_products(prior.sources, coding, data, y - old.offset)
        return replace(old, cross=cross, n=n)
    data, y = old.data.followed_by(data), np.append(old.y, y)
    if uses_features(terms, prior.sources, n):
        offset = float(y.mean())
        return PrimalPosterior(
            prior, _design_products(prior.sources, coding, data, y - offset), offset, n
        )
    products = {name: sample_products(source, data) for name, source in prior.sources.items()}
    kernels: dict[str, Kernel] = {}

    def matrix_of(term: str) -> Floats:
        linear = products[source_name(term)]
        if is_linear(term):
            return linear
        # The bandwidth and scale stay. The centre moves, which the intercept makes up for.
        means = uncentred(old.kernels[term], linear).mean(axis=1)
        kernels[term] = replace(old.kernels[term], norms=linear.diagonal().copy(), means=means)
        return kernels[term].between(linear, kernels[term].norms)[0]

    return _dual_posterior(prior, data, y, map(matrix_of, terms), kernels)
