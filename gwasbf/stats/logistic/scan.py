"""One SNP at a time against a case/control trait. docs/methods/case-control.md derives it."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.kernels.listed import SparseCalls
from gwasbf.kernels.logistic import Tally, whiten
from gwasbf.stats.bayes_factors import DOMINANCE_SHARE, average_log10, wakefield_log10_bf
from gwasbf.stats.estimates import Estimates, Note
from gwasbf.stats.logistic.absorbed import AbsorbedModels
from gwasbf.stats.logistic.covariates import CovariateFit, NoFitError, fit_covariates, logistic
from gwasbf.stats.logistic.expansion import Expansion
from gwasbf.stats.logistic.fits import Models, Terms
from gwasbf.stats.logistic.newton import Peaks, half_log_det, times
from gwasbf.stats.logistic.terms import DenseTerms, SparseTerms
from gwasbf.stats.tails import chi2_neg_log10_p

FIRTH_BELOW = 5  # minor alleles expected in the smaller group
_STRAYS_AT_ONCE = 8
_COLLINEAR_SHARE = 1e-8  # of a term's weighted variance, left by the columns before it
_VANISHED_SHARE = 1e-6  # of a covariate's information, left among a SNP's complete cases


class _Testable(NamedTuple):
    """The SNPs of a block that can be tested."""

    models: Models | AbsorbedModels
    snps: Ints
    null: Peaks
    counts: Tally


_Analysis = Callable[[_Testable], Estimates]


class LogisticTests:
    """A trait's fit to the covariates, from which each SNP's fits start. Threads can share it.

    `cases` holds 0 and 1. `basis` is samples × covariates, of full rank, and spans the constant.
    With the `levels` of an absorbed factor, it has only the other covariates. `conditional` asks
    that the results allow for `overfit`. `step` is what one allele adds to a term.
    """

    def __init__(
        self,
        cases: Floats,
        basis: Floats,
        levels: Ints | None = None,
        conditional: bool = False,
        step: float = 1.0,
    ) -> None:
        self._step = step
        self._signs = np.where(cases == 1, 1.0, -1.0)
        self._n_covariates = basis.shape[1] + (0 if levels is None else levels.max() + 1)
        odds = (np.count_nonzero(cases) + 0.5) / (np.count_nonzero(cases == 0) + 0.5)
        start = np.full(len(cases), np.log(odds))
        try:
            self._fit = fit_covariates(self._signs, basis, start, levels)
        except NoFitError:
            raise GwasbfError(
                "The logistic fit of the covariates alone does not converge. "
                "Leave out any covariate that all but tells cases from controls."
            ) from None
        separated = self._fit.signs == 0
        #: Samples whose outcome the covariates predict with certainty. They inform no test.
        self.n_separated = int(separated.sum())
        self.probabilities: Floats = np.where(separated, cases, logistic(self._fit.log_odds))
        self.overfit = self._fit.overfit if conditional else 1.0

    def test(self, terms: Floats, prior_sd: Sequence[float]) -> Estimates:
        """`terms` is 1 × SNPs × samples, or 2 × … with heterozygote indicators second.

        A missing call is NaN in each term.
        """
        analyse = _main_test(prior_sd, len(terms), self.overfit, self._step)
        return self._scan(DenseTerms(terms, len(self._signs)), analyse)

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(self._fit)

    def test_sparse(
        self, calls: SparseCalls, values: Floats, prior_sd: Sequence[float]
    ) -> Estimates:
        """The same for rare variants, at the cost of their carriers. `values` is terms × codes."""
        terms = SparseTerms(calls, values, self._expansion)
        results = self._scan(terms, _main_test(prior_sd, len(values), self.overfit, self._step))
        strayed = np.flatnonzero(terms.strayed | (results.notes & int(Note.NOT_CONVERGED) > 0))
        for start in range(0, len(strayed), _STRAYS_AT_ONCE):
            some = strayed[start : start + _STRAYS_AT_ONCE]
            _copy_rows(self.test(terms.dense(some), prior_sd), results, some)
        return results

    def test_interaction(
        self, genotypes: Floats, interaction_covariate: Floats, prior_sd: Sequence[float]
    ) -> Estimates:
        """The G×E test: the effect of genotype × one of the covariates."""
        # Uncentred, a covariate such as the year of birth would look like the intercept.
        centre = float(interaction_covariate.mean())
        terms = np.empty((2, *genotypes.shape))
        terms[0] = genotypes
        np.multiply(genotypes, interaction_covariate - centre, out=terms[1])
        analyse = partial(
            _test_interaction,
            centre=centre,
            prior_sd=prior_sd,
            overfit=self.overfit,
            step=self._step,
        )
        return self._scan(DenseTerms(terms, len(self._signs)), analyse)

    def _scan(self, terms: Terms, analyse: _Analysis) -> Estimates:
        fit = self._fit
        if fit.levels is None and not self.n_separated:
            models: Models | AbsorbedModels = Models.of(fit, terms)
            everyone = models.counts
        else:
            everyone = terms.tally(self._signs, fit.weighted_rows, 0)[0]
            models = _models(fit, terms, len(everyone.n))
        notes = np.select(
            [
                everyone.n <= self._n_covariates + everyone.total.shape[1],
                (everyone.n_cases == 0) | (everyone.n_cases == everyone.n),
                everyone.low[:, 0] == everyone.high[:, 0],
            ],
            [Note.TOO_FEW_SAMPLES, Note.CONSTANT_TRAIT, Note.MONOMORPHIC],
        )
        results, unsettled = _analyse(models, notes, analyse)
        for snp in unsettled:
            _refit(fit, terms.dense(np.array([snp])), analyse, results, snp)
        results.columns["n_cases"] = everyone.n_cases.copy()
        results.columns["n_controls"] = everyone.n - everyone.n_cases
        return results


def _models(fit: CovariateFit, terms: Terms, n_snps: int) -> Models | AbsorbedModels:
    if fit.levels is None:
        return Models.of(fit, terms)
    return AbsorbedModels(fit, terms.dense(np.arange(n_snps)))


def _analyse(
    models: Models | AbsorbedModels, notes: Ints, analyse: _Analysis
) -> tuple[Estimates, Ints]:
    """Results for the SNPs without a note; and the SNPs whose missing calls need a new fit."""
    counts, k = models.counts, models.k
    notes[(notes == 0) & (counts.n == 0)] = Note.PERFECT_FIT
    pivots = np.diagonal(models.whitener, axis1=1, axis2=2) ** -2
    snps = np.flatnonzero((notes == 0) & (pivots[:, :k] > _VANISHED_SHARE).all(axis=1))
    null = models.null(snps)
    snps, null = snps[null.found], null.take(null.found)
    unsettled = np.setdiff1d(np.flatnonzero(notes == 0), snps)

    shares = pivots[snps, k:] / models.term_information[snps]
    distinct = (shares > _COLLINEAR_SHARE) & (counts.low < counts.high)[snps]
    notes[snps] = np.select(
        [(counts.n <= models.n_covariates + counts.total.shape[1])[snps], ~distinct.all(axis=1)],
        [Note.TOO_FEW_SAMPLES, Note.COLLINEAR],
    )
    testable = notes[snps] == 0
    snps, null = snps[testable], null.take(testable)
    found = analyse(_Testable(models, snps, null, Tally(*(column[snps] for column in counts))))
    results = Estimates(notes, {name: np.full(len(notes), np.nan) for name in found.columns})
    _copy_rows(found, results, snps)
    return results, unsettled


def _refit(
    fit: CovariateFit, terms: Floats, analyse: _Analysis, results: Estimates, snp: int
) -> None:
    """Start afresh for a SNP among whose complete cases a covariate vanishes or separates."""
    results.notes[snp] = Note.NOT_CONVERGED
    signs = fit.signs * ~np.isnan(terms[0, 0])
    try:
        refitted = fit_covariates(signs, fit.basis.T, fit.log_odds, fit.levels)
    except NoFitError:
        return
    models = _models(refitted, DenseTerms(terms, len(signs)), 1)
    found, unsettled = _analyse(models, np.zeros(1, np.int64), analyse)
    if not len(unsettled):
        _copy_rows(found, results, np.array([snp]))


def _copy_rows(source: Estimates, target: Estimates, rows: Ints) -> None:
    target.notes[rows] = source.notes
    for name, values in source.columns.items():
        target.columns[name][rows] = values


def _is_sparse(counts: Tally, genotypic: bool, step: float) -> Bools:
    """Whether the smaller group expects too few minor alleles, or of the rarest genotype."""
    n, total, low, high = counts.n, counts.total[:, 0], counts.low[:, 0], counts.high[:, 0]
    rarest = np.minimum(total - n * low, n * high - total) / step
    if genotypic:
        mixed = counts.total[:, 1]
        rarest = np.minimum(mixed, (rarest - mixed) / 2)
    return rarest * np.minimum(counts.n_cases, n - counts.n_cases) < FIRTH_BELOW * n


def _main_test(prior_sd: Sequence[float], n_terms: int, overfit: float, step: float) -> _Analysis:
    prior_sds = np.outer(prior_sd, [1, DOMINANCE_SHARE][:n_terms])
    return partial(_test, prior_sds=prior_sds, overfit=overfit, step=step)


def _log_bfs(block: _Testable, peaks: Peaks, lrt: Floats, prior_sds: Floats) -> Floats:
    log_bfs, near = np.empty((len(prior_sds), len(lrt))), _is_nearly_normal(block, peaks, lrt)
    log_bfs[:, near] = _nearly_normal_log_bfs(peaks.take(near), lrt[near], prior_sds)
    if not near.all():
        snps, null = block.snps[~near], block.null.take(~near)
        log_bfs[:, ~near] = block.models.laplace(snps, null, prior_sds)
    return log_bfs


def _deflate(peaks: Peaks, lrt: Floats, firth: Bools, overfit: float) -> None:
    """In place. Firth's penalty has already raised the weights by 1 + h, of 1/(1 − h) needed."""
    factors = np.where(firth, overfit / (2 - 1 / overfit), overfit)
    lrt /= factors
    peaks.point /= factors[:, None]
    peaks.whitener /= np.sqrt(factors)[:, None, None]


def _test(block: _Testable, prior_sds: Floats, overfit: float, step: float) -> Estimates:
    models, snps, null, counts = block
    k, n_terms = models.k, prior_sds.shape[1]
    peaks = Peaks.unknown(len(snps), k + n_terms)
    ample = ~_is_sparse(counts, n_terms == 2, step)
    peaks.put(ample, models.plain(snps[ample]))
    lrt = 2 * (peaks.value - null.value)
    log_bfs = _log_bfs(block, peaks, lrt, prior_sds) if overfit == 1 else None

    firth = ~peaks.found
    if firth.any():
        penalised, lrt[firth] = models.firth(snps[firth], null.point[firth])
        peaks.put(firth, penalised)
    if log_bfs is None:  # a flat prior on so many coefficients would inflate it further
        _deflate(peaks, lrt, firth, overfit)
        log_bfs = _nearly_normal_log_bfs(peaks, lrt, prior_sds)

    errors = np.linalg.norm(peaks.whitener[:, k:, k:], axis=1)
    columns = {"beta": peaks.point[:, k], "se": errors[:, 0]}
    if n_terms == 2:
        columns |= {"beta_dom": peaks.point[:, k + 1], "se_dom": errors[:, 1]}
    columns["lrt"] = np.maximum(lrt, 0)
    columns["neg_log10_p"] = chi2_neg_log10_p(lrt, n_terms)
    columns["log10_bf"] = average_log10(log_bfs)
    results = Estimates(np.zeros(len(snps), np.int64), columns)
    results.mark(firth, Note.FIRTH)
    failed = np.isnan(peaks.value + errors.sum(axis=1) + lrt + columns["log10_bf"])
    results.mark(failed, Note.NOT_CONVERGED)
    for column in columns.values():
        column[failed] = np.nan
    return results


def _effects(peaks: Peaks, n_terms: int) -> tuple[Floats, Floats, Floats]:
    """The terms' estimates, the information on them, and Wald's statistic."""
    beta, root = peaks.point[:, -n_terms:], peaks.whitener[:, -n_terms:, -n_terms:]
    information = _inverse(_inner(root))
    return beta, information, (beta * times(information, beta)).sum(axis=1)


def _inner(matrices: Floats) -> Floats:
    return (matrices[:, :, :, None] * matrices[:, :, None, :]).sum(axis=1)


def _inverse(matrices: Floats) -> Floats:
    return _inner(whiten(matrices))


def _is_nearly_normal(block: _Testable, peaks: Peaks, lrt: Floats) -> Bools:
    """Whether the likelihood is close to a parabola all the way from β = 0 to its peak."""
    models, snps, null, counts = block
    k = models.k
    wald = _effects(peaks, counts.total.shape[1])[2]
    score = (times(models.whitener[snps], models.score[snps])[:, k:] ** 2).sum(axis=1)
    narrowing = half_log_det(peaks.whitener[:, :k, :k]) - half_log_det(null.whitener)
    narrowing += peaks.absorbed - null.absorbed
    return (np.abs(lrt - wald) < 0.2) & (np.abs(lrt - score) < 0.2) & (np.abs(narrowing) < 0.04)


def _nearly_normal_log_bfs(peaks: Peaks, lrt: Floats, prior_sds: Floats) -> Floats:
    """The Bayes factors of a normal likelihood, with a cubic term that makes it fit at β = 0."""
    beta, information, wald = _effects(peaks, prior_sds.shape[1])
    log_bfs = np.empty((len(prior_sds), len(lrt)))
    for row, sds in zip(log_bfs, prior_sds, strict=True):
        whitener = whiten(information + np.diag(sds**-2.0))
        shrinkage = times(_inner(whitener), beta / sds**2)  # the peak less the posterior mode
        descent = (shrinkage * times(information, shrinkage)).sum(axis=1)
        cubic = (lrt - wald) * (descent / np.maximum(wald, 1e-300)) ** 1.5
        fit = lrt - descent - cubic - (((beta - shrinkage) / sds) ** 2).sum(axis=1)
        row[:] = fit / 2 - half_log_det(whitener) - np.log(sds).sum()
    return log_bfs


def _test_interaction(
    block: _Testable, centre: float, prior_sd: Sequence[float], overfit: float, step: float
) -> Estimates:
    models, snps, _, counts = block
    peaks, variances = models.sandwich(snps)
    main, beta = peaks.point[:, -2:].T / overfit
    se = np.full(len(snps), np.nan)
    se[peaks.found] = np.sqrt(variances) / overfit
    columns = {
        "beta": beta,
        "se": se,
        "neg_log10_p": chi2_neg_log10_p((beta / se) ** 2, 1),
        "log10_bf": wakefield_log10_bf(beta, se, prior_sd),
        "beta_main": main - centre * beta,
    }
    results = Estimates(np.zeros(len(snps), np.int64), columns)
    results.mark(~peaks.found, Note.NOT_CONVERGED)
    results.mark(_is_sparse(counts, genotypic=False, step=step), Note.LOW_MAC)
    return results
