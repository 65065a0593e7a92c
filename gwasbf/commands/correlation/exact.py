"""The exact solver: each pair's likelihood, in whichever form is cheaper for its samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from gwasbf.commands.correlation.pairs import Pair, Records, by_samples
from gwasbf.commands.correlation.rows import NOT_CONVERGED, Row, estimate_row
from gwasbf.core.arrays import Bools, Floats
from gwasbf.grm.components import VarianceComponents
from gwasbf.grm.matrices import Kinship
from gwasbf.grm.solver import LARGEST_EXACT
from gwasbf.kernels.least_squares import orthonormal_basis
from gwasbf.stats.bivariate.climbing import Climber, NotConvergedError, starting_point
from gwasbf.stats.bivariate.likelihoods import Blockwise, PairLikelihood, Spectral
from gwasbf.stats.bivariate.profile import estimate_correlation
from gwasbf.stats.reduction import contrast_axes, normalize_kernel
from gwasbf.study.study import Study

EVALUATIONS = 40  # of the likelihood for one pair, roughly


def _missing_records(pair: Pair) -> int:
    return int(pair.either.sum()) - pair.n_both


def _operations(pair: Pair) -> tuple[float, float]:
    """For one evaluation in the spectral form, and one in the blockwise form."""
    n, gaps = int(pair.either.sum()), _missing_records(pair)
    smaller, larger = sorted(each.df for each in pair)
    return 8.0 * n * gaps * (gaps + 40), (3.0 * larger + smaller) * smaller * (smaller + 40)


def _is_spectral(pair: Pair) -> bool:
    spectral, blockwise = _operations(pair)
    return spectral < blockwise


def is_slow(pair: Pair) -> bool:
    """Whether it takes longer than the eigenvectors of the largest exact GRM."""
    return EVALUATIONS * min(_operations(pair)) > 4 * LARGEST_EXACT**3


def bytes_needed(pairs: Sequence[Pair], n: int) -> int:
    """The GRM of all n samples, and beside it a pair's GRM, eigenvectors and working space."""
    matrices = (5 if pair.same_samples else 8 for pair in pairs)
    sizes = (count * int(p.either.sum()) ** 2 for count, p in zip(matrices, pairs, strict=True))
    return 8 * (n**2 + max(sizes, default=n**2))


class _SharedGrm:
    """The GRM of the samples that have either trait, centred and scaled over them."""

    def __init__(self, kinship: Kinship, samples: Bools, covariates: Floats) -> None:
        self._samples, self._covariates = samples, covariates[samples]
        self._kinship = Kinship(kinship.cut(samples), samples, kinship.n_snps)
        normalize_kernel(self._kinship.matrix)

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        return contrast_axes(self._kinship.matrix.copy(), orthonormal_basis(self._covariates)[0])

    def _gaps(self, records: Records) -> Floats:
        """Fewer than the missing records, if only those have some level of a covariate."""
        values, vectors = self._axes
        missing = vectors[~records.members[self._samples]]
        if len(values) - records.df < len(missing):
            return linalg.svd(missing, full_matrices=False)[2][: len(values) - records.df]
        return missing

    def _spectral(self, pair: Pair) -> Spectral:
        values, vectors = self._axes
        traits = np.array([each.spread(each.values, self._samples) @ vectors for each in pair])
        first, second = map(self._gaps, pair)
        gaps = np.zeros((len(first) + len(second), 2, len(values)))
        gaps[: len(first), 0], gaps[len(first) :, 1] = first, second
        return Spectral(values, traits, np.ones(len(values)), gaps if len(gaps) else None)

    def _blockwise(self, first: Records, second: Records) -> Blockwise:
        (values_1, left), (values_2, right) = (
            contrast_axes(self._kinship.cut(each.members), each.basis) for each in (first, second)
        )
        rows = np.ix_(first.members[self._samples], second.members[self._samples])
        overlap = left[second.members[first.members]].T @ right[first.members[second.members]]
        traits = first.values @ left, second.values @ right
        kinship = left.T @ (self._kinship.matrix[rows] @ right)
        return Blockwise((values_1, values_2), traits, kinship, overlap)

    def fit(self, pair: Pair) -> Row:
        swapped = not _is_spectral(pair) and pair.first.df < pair.second.df
        likelihood: PairLikelihood
        if _is_spectral(pair):
            likelihood = self._spectral(pair)
        else:
            likelihood = self._blockwise(*([pair.second, pair.first] if swapped else pair))
        try:
            climber = Climber(likelihood, pair.n_both > 0)
            found = estimate_correlation(climber, starting_point(0.5, pair.correlation))
        except NotConvergedError:
            return {"note": NOT_CONVERGED}
        return estimate_row(replace(found, h2=(found.h2[1], found.h2[0])) if swapped else found)


def fit_pairs(
    pairs: Sequence[Pair], grm: VarianceComponents, study: Study
) -> Iterator[tuple[Pair, Row]]:
    members = study.phenotyped
    kinship = Kinship(next(grm.matrices(members)), members, grm.total_snps)
    for batch in by_samples(pairs):
        shared = _SharedGrm(kinship, batch[0].either, study.covariates.values)
        for pair in batch:
            yield pair, shared.fit(pair)
        del shared  # before the next is built
