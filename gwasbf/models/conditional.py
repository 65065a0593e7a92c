"""Tests of a few SNPs, each given some of the others, under a scan's own model.

Every test goes through the fit's `test_snps`, so it has the scan's corrected tails. A mixed model
keeps the variances of its null. A missing call of a SNP that is conditioned on is imputed from the
others, since at the mean it would leave part of that SNP's effect for its neighbours to claim.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import Block
from gwasbf.core.study import Covariates
from gwasbf.kernels.counts import tally_of
from gwasbf.kernels.packed import SampleChoice
from gwasbf.models.fits import NullFit
from gwasbf.models.imputation import impute
from gwasbf.models.null import NullModel, Stratum
from gwasbf.stats.estimates import Estimates, Note
from gwasbf.stats.tails import t_neg_log10_p
from gwasbf.study.trait_groups import group_traits

COLUMNS = ("beta", "se", "neg_log10_p")
COLLINEAR = 1e-3  # of a SNP's information: less than this is lost in an iterative solver's error


class ConditionalTests(Protocol):
    def __call__(self, tested: Ints, given: Ints) -> Estimates:
        """A row for each tested SNP, with `COLUMNS`. Both number the block's SNPs."""


def _untested(count: int) -> Estimates:
    return Estimates(np.zeros(count, np.int64), {name: np.full(count, np.nan) for name in COLUMNS})


def _reported(found: Estimates) -> Estimates:
    return Estimates(found.notes, {name: found.columns[name] for name in COLUMNS})


def _rows(fit: NullFit, trait_index: int, block: Block) -> Estimates:
    found = fit.test_snps(block, fit.samples.tally(block))
    return found.take(np.s_[:, fit.traits.index(trait_index)])


def _completed(block: Block, fit: NullFit, trait_index: int, ploidy: int) -> tuple[Floats, Ints]:
    """SNPs × the cohort's samples, centred on the trait's; and which those are."""
    group = fit.groups[fit.group_of_trait[fit.traits.index(trait_index)]]
    members, x = np.flatnonzero(group.members), np.zeros((len(block), block.n_samples))
    own = SampleChoice(members, block.n_samples)(block)
    x[:, members] = impute(own, tally_of(own), ploidy).centred()
    return x, members


class Refitted:
    """The given SNPs join the covariates, as with `assoc --condition`."""

    def __init__(
        self, null: NullModel, fit: NullFit, stratum: Stratum, trait_index: int, block: Block
    ) -> None:
        self._null, self._fit, self._stratum = null, fit, stratum
        self._index, self._block = trait_index, block
        self._study = replace(null.study, traits=(null.study.traits[trait_index],))
        self._x, _ = _completed(block, fit, trait_index, null.study.cohort.genotypes.ploidy)

    def __call__(self, tested: Ints, given: Ints) -> Estimates:
        old, names = self._study.covariates, tuple(f"SNP {snp}" for snp in given)
        values = np.column_stack([old.values, self._x[given].T])
        covariates = Covariates(old.names + names, old.sources + names, values)
        study, stratum = replace(self._study, covariates=covariates), self._stratum
        groups = group_traits(study, stratum.kind).testable
        if not groups:
            return _untested(len(tested))
        try:
            fit = self._null.refitted(self._fit, replace(groups[0], traits=(self._index,)), stratum)
        except GwasbfError:  # the given SNPs decide every outcome, so nothing is left to explain
            return _untested(len(tested))
        return _reported(_rows(fit, self._index, self._block.take(tested)))


class Adjusted:
    """For the iterative solver, where each refit would cost as much as the null.

    With the given SNPs Z, it tests x − Z(ZᵀPZ)⁻¹ZᵀPx, whose score under the null without Z is that
    of x given Z (Zhou et al. 2020).
    """

    def __init__(self, fit: NullFit, trait_index: int, block: Block, ploidy: int) -> None:
        self._fit, self._index = fit, trait_index
        self._x, members = _completed(block, fit, trait_index, ploidy)
        self._means = np.nan_to_num(tally_of(block).mean)
        problem, x = dict(fit.linear_problems())[trait_index], self._x[:, members]
        self._has_noise = problem.noise is None
        if problem.solve:
            solved = problem.solve(x.copy())
            gram = x @ solved.T
        else:
            assert problem.whiten
            solved = problem.whiten(x)
            gram = solved @ solved.T
        self._gram, self._scores = (gram + gram.T) / 2, solved @ problem.residuals

    def _least_squares(self, found: Estimates, slopes: Floats, tested: Ints, given: Ints) -> None:
        """In place: σ² is that of the joint fit, and xᵀPx exact. A corrected `p` stays."""
        gram, scores, columns = self._gram, self._scores, found.columns
        sxx = gram[tested, tested] - (slopes * gram[np.ix_(tested, given)]).sum(axis=1)
        beta, df = (scores[tested] - slopes @ scores[given]) / sxx, columns["df"] - len(given)
        rss = columns["sxx"] * (columns["se"] ** 2 * columns["df"] + columns["beta"] ** 2)
        rss -= scores[given] @ np.linalg.solve(gram[np.ix_(given, given)], scores[given])
        rss -= beta**2 * sxx
        plain = np.flatnonzero((found.notes & Note.SADDLEPOINT == 0) & (rss > 0) & (df > 0))
        se = np.sqrt(rss[plain] / df[plain] / sxx[plain])
        columns["beta"][plain], columns["se"][plain] = beta[plain], se
        if len(plain):
            columns["neg_log10_p"][plain] = t_neg_log10_p(beta[plain] / se, df[plain[0]])

    def __call__(self, tested: Ints, given: Ints) -> Estimates:
        gram, found = self._gram, _untested(len(tested))
        crossed, whole = gram[np.ix_(tested, given)], gram[tested, tested]
        slopes = np.linalg.solve(gram[np.ix_(given, given)], crossed.T).T
        rows = np.flatnonzero(whole - (slopes * crossed).sum(axis=1) > COLLINEAR * whole)
        if not len(rows):
            return found
        tested, slopes = tested[rows], slopes[rows]
        adjusted = self._x[tested] - slopes @ self._x[given] + self._means[tested]
        part = _rows(self._fit, self._index, Block(adjusted.shape[1], adjusted.astype(np.float32)))
        if self._has_noise:
            self._least_squares(part, slopes, tested, given)
        found.put(rows, _reported(part))
        return found


def conditional_tests(
    null: NullModel, fit: NullFit, stratum: Stratum, trait_index: int, block: Block
) -> ConditionalTests:
    """`block` is over the cohort's samples. The fit's coding must be additive."""
    if null.can_refit:
        return Refitted(null, fit, stratum, trait_index, block)
    return Adjusted(fit, trait_index, block, null.study.cohort.genotypes.ploidy)
