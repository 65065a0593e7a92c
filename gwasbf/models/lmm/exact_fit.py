"""The exact mixed model's tests: the linear model's, after whitening."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.kernels.counts import Tally
from gwasbf.kernels.packed import centre_calls
from gwasbf.models.fits import LinearProblem, TestSpec
from gwasbf.models.listing import ListingFit
from gwasbf.models.residuals import Projection
from gwasbf.models.set_tests_linear import DenseLinearSnps, SolvedLinearSnps, linear_set_scores
from gwasbf.models.sets import SetScores, free_of
from gwasbf.stats.estimates import Estimates, Note
from gwasbf.stats.interaction import balance_of
from gwasbf.stats.mixed.fixed_h2 import (
    ListedPreparer,
    ListedSums,
    Prepared,
    SingleSums,
    Whitened,
)
from gwasbf.stats.mixed.interaction import MixedInteraction
from gwasbf.stats.mixed.listed import ListedTerms
from gwasbf.stats.mixed.refit import Refit
from gwasbf.stats.reml import H2_CAP
from gwasbf.stats.whitening import Rotation, Spectral, Triangular
from gwasbf.study.trait_groups import TraitGroup

if TYPE_CHECKING:  # scipy.sparse is slow to load
    from gwasbf.stats.set_calls import SetCalls

BLOCK_VARIANTS = 256  # enough for BLAS to run at its full rate
SINGLE_FROM = 3000  # samples: `SingleSums` then serves the plain test,
SINGLE_MOST_H2 = 0.9  # unless V is nearly singular


def by_value(h2: Sequence[float]) -> dict[float, list[int]]:
    indices: dict[float, list[int]] = {}
    for index, value in enumerate(h2):
        indices.setdefault(value, []).append(index)
    return indices


def with_h2(found: Estimates, h2: Floats) -> Estimates:
    found.columns["h2"] = np.broadcast_to(h2, found.notes.shape)
    found.mark(~np.isnan(found.columns["beta"]) & (h2 >= H2_CAP), Note.H2_CAPPED)
    return found


class ExactFit(ListingFit):
    """Traits that share one rotation. `fits` has an entry for each h², with its traits' columns."""

    def __init__(
        self,
        group: TraitGroup,
        rotation: Rotation,
        h2: Sequence[float],
        spec: TestSpec,
        lists_carriers: bool,
    ) -> None:
        super().__init__(group, spec)
        self.rotation, self.regression = rotation, group.regression
        self.dense_bytes = 8 * BLOCK_VARIANTS * len(self.regression.basis)
        self.h2 = np.array(h2)
        basis, traits = self.regression.basis, self.regression.residuals
        self.fits = [
            (Whitened.of(rotation, basis, traits[:, columns], value), columns)
            for value, columns in by_value(h2).items()
        ]
        self._order = np.argsort(np.concatenate([columns for _, columns in self.fits]))
        self._refit = None
        if spec.refit_h2:
            assert isinstance(rotation, Spectral)
            self._refit = Refit(rotation, self.regression)
        if self.interaction_covariate is not None:
            balance = balance_of(self.regression.traits)
            self._interactions = [
                MixedInteraction(fit, balance[columns]) for fit, columns in self.fits
            ]
        self.lists_carriers = lists_carriers and isinstance(rotation, Spectral | Triangular)
        if self.lists_carriers:
            spectral = rotation if isinstance(rotation, Spectral) else None
            self._prepare_listed = ListedPreparer(self.regression, spectral)
            self._listed = None if spectral else ListedSums(self.fits[0][0])
            self.has_sparse_sets = bool(spectral) or self.h2[0] <= SINGLE_MOST_H2

    def projections(self) -> list[tuple[Projection, Floats]]:
        found = []
        for fit, _ in self.fits:
            projection = Projection(fit.solve, fit.projection_diagonal, is_mixed=True)
            found += [(projection, row.copy()) for row in fit.by_sample(fit.residuals.T)]
        return [found[index] for index in self._order]

    @functools.cached_property
    def _single(self) -> SingleSums | None:
        """Made on first use, since set tests and fine-mapping share this model without it."""
        suits = isinstance(self.rotation, Triangular) and len(self.regression.basis) >= SINGLE_FROM
        return SingleSums(self.fits[0][0]) if suits and self.h2[0] <= SINGLE_MOST_H2 else None

    def _main_effects(self, prepared: Prepared, sums: Sequence[Sequence[Floats]]) -> Estimates:
        """`sums` has Sxx, Sxy and RSS0 for each of `fits`."""
        each = zip(*sums, strict=True)
        sxx, sxy, rss0 = (np.concatenate(parts, axis=-1)[..., self._order] for parts in each)
        found = prepared.estimates(sxx, sxy, rss0, self.spec.priors, self.spec.asymptotic)
        if self._refit:
            return self._refit.estimates(prepared, found, self.spec.priors)
        return with_h2(found, self.h2)

    def _interaction(self, x: Floats, interaction_covariate: Floats) -> Estimates:
        centre = float(interaction_covariate.mean())
        terms = centre_calls(np.stack([x, x * (interaction_covariate - centre)]))
        prepared = Prepared.of(terms, self.regression, self.rotation)
        parts = [
            interaction.estimates(prepared, columns, centre, self.spec.priors.prior_sd)
            for interaction, (_, columns) in zip(self._interactions, self.fits, strict=True)
        ]
        return Estimates.join(parts, axis=1).take(np.s_[:, self._order])

    def test_terms(self, terms: Floats) -> Estimates:
        terms = centre_calls(terms)
        if self.interaction_covariate is not None:
            return with_h2(self._interaction(terms[0], self.interaction_covariate), self.h2)
        prepared = Prepared.of(terms, self.regression, None if self._single else self.rotation)
        sums = [(self._single or fit).sums(prepared.rotated) for fit, _ in self.fits]
        return self._main_effects(prepared, sums)

    def test_listed(self, terms: ListedTerms) -> tuple[Estimates, Bools]:
        prepared, rough = self._prepare_listed(terms)
        if self._listed:
            sums = [self._listed.sums(terms)]
        else:
            sums = [fit.sums(prepared.rotated) for fit, _ in self.fits]
        with np.errstate(all="ignore"):  # in the rough rows
            return self._main_effects(prepared, sums), rough

    def score_sets(self, group: TraitGroup, centred: Floats, tally: Tally) -> Iterator[SetScores]:
        return self._rotated_sets(self.rotation.rotate(free_of(centred, self.regression.basis)))

    def score_sparse_sets(
        self, group: TraitGroup, calls: "SetCalls", tally: Tally
    ) -> Iterator[SetScores]:
        if self._listed:
            solved, rss = self._listed.solve_sets(calls), self.fits[0][0].rss
            scored = SolvedLinearSnps(calls, *solved, rss, self.regression.df)
            yield linear_set_scores(self.traits, scored)
        else:
            yield from self._rotated_sets(self._prepare_listed.rotate_sets(calls))

    def _rotated_sets(self, rotated: Floats) -> Iterator[SetScores]:
        for fit, columns in self.fits:
            traits, rows = (
                [self.traits[c] for c in columns],
                free_of(fit.root.times(rotated), fit.basis),
            )
            notes = ("h2_capped",) if fit.h2 >= H2_CAP else ()
            scored = DenseLinearSnps(rows, fit.residuals, self.regression.df)
            yield linear_set_scores(traits, scored, notes)

    def linear_problems(self) -> Iterator[tuple[int, LinearProblem]]:
        for fit, columns in self.fits:
            for column, residuals in zip(columns, fit.residuals.T, strict=True):
                yield self.traits[column], LinearProblem(self.groups[0], residuals, fit.project)
