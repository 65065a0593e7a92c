"""A SNP's terms for the logistic fits: a value for every sample, or a list of the carriers."""

from functools import partial

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.genotypes import NO_CALL
from gwasbf.kernels.listed import SparseCalls
from gwasbf.kernels.logistic import Design, Pass, Sums, Tally, accumulate, tally
from gwasbf.kernels.logistic_sparse import ListedDesign, accumulate_listed
from gwasbf.stats.logistic.covariates import CovariateFit
from gwasbf.stats.logistic.expansion import Expansion
from gwasbf.stats.logistic.fits import Passes


class DenseTerms:
    def __init__(self, values: Floats, n_samples: int) -> None:
        if values.shape[2] != n_samples:
            raise ValueError("The terms must have one value for each sample.")
        self._values = np.ascontiguousarray(values, np.float64)

    def tally(self, signs: Floats, rows: Floats, k: int) -> tuple[Tally, Floats]:
        return tally(self._values, signs, rows, k)

    def passes(self, fit: CovariateFit, centres: Floats) -> Passes:
        return partial(accumulate, Design(fit.basis, fit.signs, self._values, centres))

    def dense(self, snps: Ints) -> Floats:
        return self._values.take(snps, axis=1)


class SparseTerms:
    """A pass is the expansion's, as if all had the usual call, with the listed samples put right.

    `strayed` marks the SNPs whose fits left the range of the expansion. Their results are void.
    """

    def __init__(self, calls: SparseCalls, values: Floats, expansion: Expansion) -> None:
        self._calls, self._values, self._expansion = calls, values, expansion
        self.strayed = np.zeros(len(calls.rows), np.bool_)

    def _count_codes(self, members: Bools) -> Ints:
        calls, count = self._calls, len(self.strayed)
        cells = (4 * calls.owners + calls.codes)[members[calls.samples]]
        counts = np.bincount(cells, minlength=4 * count).reshape(count, 4)
        counts[np.arange(count), calls.usual] = np.count_nonzero(members) - counts.sum(axis=1)
        return np.delete(counts, NO_CALL, axis=1)

    def tally(self, signs: Floats, rows: Floats, k: int) -> tuple[Tally, Floats]:
        calls, values = self._calls, np.delete(self._values, NO_CALL, axis=1)
        counts, cases = self._count_codes(signs != 0), self._count_codes(signs > 0)
        seen = counts[:, None] > 0
        found = Tally(
            counts.sum(axis=1).astype(float),
            cases.sum(axis=1).astype(float),
            counts @ values.T,
            np.where(seen, values, np.inf).min(axis=2),
            np.where(seen, values, -np.inf).max(axis=2),
        )
        lost, missing = np.zeros((len(counts), k, k)), calls.codes == NO_CALL
        for snp in np.unique(calls.owners[missing]) if k else ():
            run = slice(*calls.starts[snp : snp + 2])
            absent = rows[calls.samples[run][missing[run]], :k]
            lost[snp] = absent.T @ absent
        return found, lost

    def dense(self, snps: Ints) -> Floats:
        codes = self._calls.usual[snps, None].repeat(self._expansion.n_samples, axis=1)
        for row, snp in zip(codes, snps, strict=True):
            one = self._calls.between(snp, snp + 1)
            row[one.samples] = one.codes
        return self._values.take(codes, axis=1)

    def passes(self, fit: CovariateFit, centres: Floats) -> Passes:
        calls = self._calls
        basis, signs = fit.basis.take(calls.samples, axis=1), fit.signs[calls.samples]
        actual, usual = (
            ListedDesign(basis, signs, self._values.take(codes, axis=1), centres, calls.starts)
            for codes in (calls.codes, calls.usual[calls.owners])
        )
        return partial(self._pass, actual, usual, self._values.T[calls.usual] - centres)

    def _of_usual(
        self, levels: Floats, points: Floats, whiteners: Floats | None
    ) -> tuple[Sums, Bools]:
        """The terms are constants here, so the covariates can stand for them."""
        expansion, k = self._expansion, len(self._expansion.constant)
        stand_ins = levels[:, :, None] * expansion.constant  # models × terms × covariates

        def folded(vectors: Floats) -> Floats:
            """Models × rows × (covariates and terms), as coefficients of the covariates alone."""
            shares = (vectors[:, :, k:, None] * stand_ins[:, None]).sum(axis=2)
            return vectors[:, :, :k] + shares

        def unfolded(vectors: Floats) -> Floats:
            vectors = np.ascontiguousarray(vectors)
            shares = vectors @ stand_ins.transpose(0, 2, 1)
            return np.concatenate([vectors, shares], axis=2)

        covariance = None
        if whiteners is not None:
            root = folded(whiteners)
            covariance = root.transpose(0, 2, 1) @ root
        (value, gradient, matrix), beyond = expansion.at(folded(points[:, None])[:, 0], covariance)
        matrix = unfolded(unfolded(matrix).transpose(0, 2, 1))
        return Sums(value, unfolded(gradient[:, None])[:, 0], matrix), beyond

    def _pass(
        self,
        actual: ListedDesign,
        usual: ListedDesign,
        levels: Floats,
        snps: Ints,
        coefficients: Floats,
        kind: Pass,
        whiteners: Floats | None = None,
    ) -> Sums:
        everyone, beyond = self._of_usual(levels[snps], coefficients, whiteners)
        added, taken = (
            accumulate_listed(design, snps, coefficients, kind, whiteners)
            for design in (actual, usual)
        )
        sums = Sums(*(a + (b - c) for a, b, c in zip(everyone, added, taken, strict=True)))
        self.strayed[snps[beyond]] = True
        # A flat top ends the search at once.
        void = self.strayed[snps]
        sums.value[void], sums.gradient[void] = 0, 0
        sums.matrix[void] = np.eye(coefficients.shape[1])
        return sums
