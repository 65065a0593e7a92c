"""Correct `p` and the Bayes factor in the rows where normal theory fails, and in no others."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.genotypes import Block
from gwasbf.kernels.counts import SampleGroups
from gwasbf.kernels.packed import SampleChoice, centre_calls, dense
from gwasbf.models.residuals import NullResiduals
from gwasbf.options.priors import Priors
from gwasbf.stats.bayes_factors import conjugate_log10_bf, wakefield_log10_bf
from gwasbf.stats.estimates import Estimates, Note
from gwasbf.stats.tails import chi2_from_neg_log10_p, f_neg_log10_p, t_neg_log10_p
from gwasbf.stats.valid_tails import NEGLIGIBLE, Noise, is_unequal, valid_t

_UNPACKED = 2**20  # genotypes at once
_WIDEST_STEP = 2  # of an allele count from its mean


class _Terms(NamedTuple):
    """One SNP's, each terms × the trait's samples."""

    x: Floats
    px: Floats
    called: Bools


class _Corrected(NamedTuple):
    neg_log10_p: float
    log10_bf: float
    unequal_variance: bool


class TailCorrection:
    """For one trait's rows of a scan."""

    def __init__(
        self,
        null: NullResiduals,
        codings: Sequence[str],
        priors: Priors,
        interaction_covariate: Floats | None,
        only_maxima: bool,
    ) -> None:
        self._best = np.full(2, -np.inf) if only_maxima else None  # −log10 p and log10_bf so far
        self._null, self._codings, self._priors = null, codings, priors
        self._choice = SampleChoice(np.flatnonzero(null.members), len(null.members))
        self._exposure = None
        if interaction_covariate is not None:
            exposure = interaction_covariate[null.members]
            self._exposure = exposure - exposure.mean()
        self._groups = None
        if null.noise.is_grouped:
            labels = np.full(len(null.members), -1)
            labels[null.members] = null.noise.groups
            self._groups = SampleGroups(labels == np.arange(labels.max() + 1)[:, None])

    def _may_lean(self, block: Block) -> Bools:
        """Whether a SNP varies more in the noisier groups, from its counts alone."""
        if self._groups is None:
            return np.zeros(len(block), np.bool_)
        tally = self._groups.tally(block)
        mean = tally.total.sum(axis=1, keepdims=True) / tally.n.sum(axis=1, keepdims=True)
        squares = tally.sum_squares, tally.sum_squares + tally.n * (tally.mean - mean) ** 2
        excess = self._null.noise.variances - 1 - NEGLIGIBLE / 2
        return np.any([(each * excess).sum(axis=1) > 0 for each in squares], axis=0)

    def _doubtful(self, rows: Ints, columns: dict[str, Floats], block: Block) -> Ints:
        """Those worth a pass over their samples."""
        noise = self._null.noise
        if self._exposure is not None:  # its sandwich allows for unequal variances
            return rows[:0] if noise.is_normal else rows
        if self._codings != ("additive",):
            return rows if noise.is_grouped or not noise.is_normal else rows[:0]
        if not (noise.has_long_tails or noise.is_grouped):
            return rows[:0]
        t = np.sqrt(chi2_from_neg_log10_p(columns["neg_log10_p"][rows]))
        if self._null.projection.is_mixed:
            carriers = np.ones(len(rows))
        else:
            tally = SampleGroups(self._null.members[None]).tally(block.take(rows))
            carriers = np.fmin(tally.sum_squares[:, 0], columns["sxx"][rows]) / _WIDEST_STEP**2
        return rows[noise.may_matter(t, carriers) | self._may_lean(block.take(rows))]

    def _terms(self, block: Block) -> Iterator[_Terms]:
        step = max(_UNPACKED // block.n_samples, 1)
        for start in range(0, len(block), step):
            part = self._choice(block.take(slice(start, start + step)))
            terms = np.stack([dense(part, coding) for coding in self._codings], axis=1)
            called, x = ~np.isnan(terms[:, 0]), centre_calls(terms)
            if self._exposure is not None:
                x = centre_calls(np.concatenate([x, x * self._exposure], axis=1))
            px = self._null.projection.times(x.reshape(-1, x.shape[-1])).reshape(x.shape)
            yield from map(_Terms, x, px, called)

    def _main_effect(self, row: dict[str, Any], terms: _Terms) -> _Corrected | None:
        effects, sxx, noise = _fit_of(row, terms)
        t, df = math.sqrt(effects @ sxx @ effects / noise), row["df"]
        score = self._null.score(effects @ terms.x, effects @ terms.px, terms.called)
        kept = (valid_t(t, df, score, self._null.noise) / t) ** 2
        if not kept < 1 - NEGLIGIBLE:
            return None
        # The same estimate, on so much less information that it has the corrected t.
        sxx, rss1 = sxx * max(kept, 1e-12), np.array([noise * df])
        explained, priors = effects @ sxx @ effects, self._priors
        sums = sxx[..., None], (sxx @ effects)[:, None], rss1 + explained, rss1
        return _Corrected(
            f_neg_log10_p(np.log1p(explained / rss1), len(effects), np.array([df]))[0],
            conjugate_log10_bf(*sums, df + len(effects), priors.prior_sd, priors.noise_prior)[0],
            is_unequal(score, self._null.noise),
        )

    def _interaction(self, row: dict[str, Any], terms: _Terms) -> _Corrected | None:
        """A sandwich is too small where skew leaves the few residuals that it rests on alike."""
        null = self._null
        main = null.score(terms.x[0], terms.px[0])
        given_main = np.array([-(terms.x[1] @ terms.px[0]) / main.sxx, 1])
        score = null.score(given_main @ terms.x, given_main @ terms.px, terms.called)
        left = Noise(null.noise.residuals - main.sxy / main.sxx * main.weights, null.noise.groups)
        df, explained = null.df - 2, score.sxy**2 / score.sxx
        noise = (null.rss - main.sxy**2 / main.sxx - explained) / df
        if not (noise > 0 and explained > 0):
            return None
        strength = t_neg_log10_p(
            np.array([valid_t((explained / noise) ** 0.5, df, score, left)]), df
        )
        chi2 = chi2_from_neg_log10_p(strength)
        if not chi2[0] < (1 - NEGLIGIBLE) * chi2_from_neg_log10_p(row["neg_log10_p"]):
            return None
        beta = np.array([abs(row["beta"]) / math.sqrt(noise)])
        log10_bf = wakefield_log10_bf(beta, beta / np.sqrt(chi2 + 1e-12), self._priors.prior_sd)
        return _Corrected(strength[0], log10_bf[0], False)

    def apply(self, found: Estimates, rows: Ints, block: Block) -> None:
        """In place. `found` is this trait's, and `rows` are those beyond its screen."""
        correct = self._main_effect if self._exposure is None else self._interaction
        statistics = found.columns["neg_log10_p"], found.columns["log10_bf"]

        def is_beaten(index: int) -> bool:
            """A correction only weakens a row, so one that is no maximum needs none."""
            return self._best is not None and all(
                values[index] <= best for values, best in zip(statistics, self._best, strict=True)
            )

        rows = self._doubtful(rows, found.columns, block)
        if self._best is not None:
            rows = np.array([index for index in rows if not is_beaten(index)], np.int64)
        for index, terms in zip(rows, self._terms(block.take(rows)), strict=True):
            if is_beaten(index):
                continue
            row = {name: values[index] for name, values in found.columns.items()}
            corrected = correct(row, terms)
            if corrected and corrected.neg_log10_p < row["neg_log10_p"]:
                found.columns["neg_log10_p"][index] = corrected.neg_log10_p
                found.columns["log10_bf"][index] = corrected.log10_bf
                found.notes[index] |= int(Note.SADDLEPOINT)
                found.notes[index] |= int(Note.UNEQUAL_VARIANCE) * corrected.unequal_variance
            if self._best is not None:
                self._best = np.fmax(self._best, [values[index] for values in statistics])


def _fit_of(row: dict[str, Any], terms: _Terms) -> tuple[Floats, Floats, float]:
    """A row's effects, their Sxx and its σ². The row lacks only the correlation of two terms."""
    noise = row["se"] ** 2 * row["sxx"]
    if len(terms.x) == 1:
        return np.array([row["beta"]]), np.array([[row["sxx"]]]), noise
    products = terms.x @ terms.px.T
    r = products[0, 1] / math.sqrt(products[0, 0] * products[1, 1])
    sizes = math.sqrt(row["sxx"]) * np.array([1, row["se"] / row["se_dom"]])
    sxx = np.outer(sizes, sizes) * np.array([[1, r], [r, 1]])
    return np.array([row["beta"], row["beta_dom"]]), sxx, noise * (1 - r * r)
