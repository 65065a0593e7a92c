"""The exact mixed model's tests on a pool of scaffolds, from the whole GRM's eigenvectors."""

from collections.abc import Sequence

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.genotypes import Block
from gwasbf.kernels.counts import Tally
from gwasbf.kernels.packed import centre_calls
from gwasbf.models.fits import TestSpec
from gwasbf.models.lmm.exact_fit import by_value, with_h2
from gwasbf.models.lmm.whitenings import without_scaffold
from gwasbf.models.pools import Batch, PoolCalls, PooledFit
from gwasbf.models.residuals import GROUPED_SCREEN, NullResiduals, Projection
from gwasbf.stats.estimates import Estimates
from gwasbf.stats.mixed.fixed_h2 import Prepared, Whitened
from gwasbf.stats.normality import fewest_carriers
from gwasbf.stats.whitening import Downdated, Spectral
from gwasbf.study.trait_groups import TraitGroup


class PooledLmmFit(PooledFit):
    def __init__(
        self,
        group: TraitGroup,
        calls: PoolCalls,
        whole: Spectral,
        h2: Sequence[float],
        spec: TestSpec,
        are_draws: bool,
    ) -> None:
        """With `are_draws`, the traits are independent normals, and each scaffold gives them the
        covariance that it is tested under."""
        super().__init__(group, calls, spec)
        self._whole, self._h2, self._are_draws = whole, np.array(h2), are_draws
        self._regression = regression = group.regression
        self._basis = whole.rotate(regression.basis.T)
        self._traits = whole.rotate((regression.traits if are_draws else regression.residuals).T)
        self._columns = by_value(h2)

    def _null(self, kinship: Downdated, h2: float) -> Whitened:
        root, traits = kinship.root(h2), self._traits[self._columns[h2]]
        traits = root.colour(traits) if self._are_draws else traits
        return Whitened(kinship, root, self._basis, traits, h2)

    def _sums(
        self, batch: Batch, kinships: Sequence[Downdated], rotated: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Sxx, Sxy, RSS0, and the carriers that a row needs for a test that assumes normality."""
        terms, shape = len(rotated), (rotated.shape[1], len(self._h2))
        sxx, sxy = np.empty((terms, terms, *shape)), np.empty((terms, *shape))
        rss0, fewest = np.empty(shape), np.zeros(shape)
        counts = [own.stop - own.start for own in batch.own_variants]
        for h2, columns in self._columns.items():
            solved = []
            for kinship, own in zip(kinships, batch.own_variants, strict=True):
                null = self._null(kinship, h2)
                sums = null.sums(rotated[:, own])
                sxx[:, :, own, columns], sxy[:, own, columns], rss0[own, columns] = sums
                if not self._are_draws:
                    solved.append(null.columns[:, -len(columns) :].T.copy())
            if solved:
                needed = fewest_carriers(self._whole.rotate_back(np.concatenate(solved)).T)
                fewest[:, columns] = needed.reshape(len(counts), -1).repeat(counts, axis=0)
        return sxx, sxy, rss0, fewest

    def _correct_tails(self, found: Estimates, kinship: Downdated, block: Block) -> None:
        """In place, for one scaffold. Most have no row that is worth a look at their residuals."""
        strengths, group = found.columns["neg_log10_p"], self.groups[0]
        suspect = np.fmax.reduce(strengths, axis=0) > GROUPED_SCREEN
        for h2, columns in self._columns.items():
            if not len(places := np.flatnonzero(suspect[columns])):
                continue
            null = self._null(kinship, h2)
            projection = Projection(null.solve, null.projection_diagonal, is_mixed=True)
            for place, solved in zip(places, null.by_sample(null.residuals.T[places]), strict=True):
                column, sums = columns[place], (float(null.rss[place]), group.regression.df)
                predictors = self.variance_predictors[column]
                residuals = NullResiduals(group.members, projection, solved, *sums, predictors)
                if len(rows := np.flatnonzero(strengths[:, column] > residuals.screen)):
                    self.tail_correction(residuals).apply(found.take(np.s_[:, column]), rows, block)

    def test_batch(self, batch: Batch, block: Block, tally: Tally) -> Estimates:
        terms, spec = centre_calls(self.terms_of(self._choice(block))), self.spec
        prepared, rows = Prepared.of(terms, self._regression, self._whole), batch.rows
        rows = self._whole.rotate(rows)
        kinships = [without_scaffold(self._whole, rows[own]) for own in batch.own_rows]
        sxx, sxy, rss0, fewest = self._sums(batch, kinships, prepared.rotated)
        found = with_h2(prepared.estimates(sxx, sxy, rss0, spec.priors, spec.asymptotic), self._h2)
        suspect = (found.columns["neg_log10_p"] > GROUPED_SCREEN) & spec.saddlepoint
        for kinship, own in zip(kinships, batch.own_variants, strict=True):
            if suspect[own].any():
                self._correct_tails(found.take(own), kinship, block.take(own))
        return self.mark_non_normal(found, tally, fewest=fewest)
