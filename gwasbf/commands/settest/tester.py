"""From a batch's genotypes to each set's result: its SNPs, their weights, and its notes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gwasbf.commands.settest.masks import Mask, combined
from gwasbf.commands.settest.members import SnpSet, variants_of
from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.genotypes import Block
from gwasbf.kernels.counts import Tally, tally_of
from gwasbf.kernels.packed import SampleChoice, centre_calls, dense
from gwasbf.kernels.sparse import SparseCalls, sparse_calls
from gwasbf.models.fits import NullFit, carriers_of
from gwasbf.models.set_corrections import is_doubtful, with_valid_tail
from gwasbf.models.sets import Burden, SetQuery, SetResult, SetScores
from gwasbf.options.commands.settest import SettestOptions
from gwasbf.scan.loop import LOW_COUNT
from gwasbf.stats.set_blends import BURDEN, RHOS, SKAT
from gwasbf.stats.set_calls import SetCalls
from gwasbf.study.ploidy import Alleles
from gwasbf.study.qc import VariantFilters
from gwasbf.study.trait_groups import TraitGroup

_COLLINEAR = 1e-10  # of a sum of squares: the covariates leave only rounding of it
_SPARSE_SHARE = 1 / 16


@dataclass(frozen=True)
class _Snps:
    """Those of a batch that some set may use, in one group's samples."""

    block: Block
    alleles: Alleles

    @property
    def tally(self) -> Tally:
        return self.alleles.tally

    @cached_property
    def mac(self) -> Floats:
        return self.alleles.mac[:, 0]

    @cached_property
    def maf(self) -> Floats:
        return self.tally.maf[:, 0]

    @cached_property
    def carriers(self) -> Floats:
        return carriers_of(self.tally)[:, 0]

    @cached_property
    def listed(self) -> SparseCalls:
        return sparse_calls(self.block, _SPARSE_SHARE)

    @cached_property
    def calls(self) -> SetCalls:
        return SetCalls(self.block, self.listed, self.tally.mean[:, 0])

    def centred(self, rows: Ints | slice) -> Floats:
        """Copies of the minor allele."""
        centred = centre_calls(dense(self.block.take(rows)))
        centred *= np.where(self.tally.mean[rows] > 1, -1, 1)
        return centred

    def count(self, rows: Ints, weights: Floats) -> Floats:
        """Centred."""
        total = self.calls.total(rows, weights)
        return total - total.mean()


class SetTester:
    """One group of traits. `test` is called from several threads at once."""

    def __init__(
        self,
        fit: NullFit,
        group: TraitGroup,
        filters: VariantFilters,
        masks: Sequence[Mask],
        options: SettestOptions,
    ) -> None:
        self._fit, self._group, self._filters, self._options = fit, group, filters, options
        self._masks, self._rhos = masks, RHOS[options.test]
        self._fewest_carriers = dict(zip(fit.traits, fit.fewest_carriers, strict=True))
        self._residuals = dict(zip(fit.traits, fit.null_residuals, strict=False))
        self.n = len(group.regression.basis)
        self._choice = SampleChoice(np.flatnonzero(group.members), len(group.members))

    def _usable(self, alleles: Alleles) -> Ints:
        kept = alleles.tally.sum_squares > 0
        for failed in self._filters.failures_of_frequency(alleles).values():
            kept &= ~failed
        if self._options.max_maf is not None:
            kept &= alleles.maf <= self._options.max_maf
        in_a_mask = np.any([mask.rare_enough(alleles) for mask in self._masks], axis=0)
        return np.flatnonzero(kept[:, 0] & in_a_mask)

    def _scores(self, snps: _Snps) -> Iterator[SetScores]:
        fit, m = self._fit, len(snps.block)
        if fit.has_sparse_sets and m < self.n and len(snps.listed.rows) > fit.sparse_sets_above * m:
            return fit.score_sparse_sets(self._group, snps.calls, snps.tally)
        return fit.score_sets(self._group, snps.centred(slice(None)), snps.tally)

    def _query(self, snps: _Snps, rows: Ints, informative: Bools) -> SetQuery:
        sum_squares = snps.tally.sum_squares[rows, 0]
        if self._options.maf_weights is None:
            counted, weights = np.ones(len(rows)), sum_squares**-0.5
        else:
            (a, b), maf = self._options.maf_weights, snps.maf[rows]
            log_weights = (a - 1) * np.log(maf) + (b - 1) * np.log1p(-maf)
            counted = weights = np.exp(log_weights - log_weights.max())
        # The kernel's mean diagonal is 1, as every kinship's is.
        weights = weights * math.sqrt(self.n / (weights**2 @ sum_squares))
        rows, burden = rows[informative], None
        if self._rhos != SKAT:
            counted = counted[informative]
            squares, count = counted**2 @ sum_squares[informative], snps.count(rows, counted)
            sizes = math.sqrt(self.n / squares), count @ count / squares, _COLLINEAR * squares
            burden = Burden(counted, *sizes)
        return SetQuery(rows, weights[informative], self._options.prior_h2, self._rhos, burden)

    def _with_valid_tail(
        self, result: SetResult, trait_index: int, snps: _Snps, query: SetQuery
    ) -> SetResult:
        null, rows, burden = self._residuals.get(trait_index), query.snps, query.burden
        if null is None or not is_doubtful(null, result):
            return result
        varies = burden is not None and burden.size > _COLLINEAR
        return with_valid_tail(
            null,
            result,
            None if self._rhos == BURDEN else (snps.centred(rows), query.weights),
            snps.count(rows, burden.weights) if burden and varies else None,
        )

    def _test_mask(self, snps: _Snps, scores: SetScores, rows: Ints) -> list[SetResult]:
        """For each of the traits."""
        informative = scores.sxx[rows] > _COLLINEAR * snps.tally.sum_squares[rows, 0]
        results = [SetResult(notes=("collinear" if len(rows) else "no_snps",))] * len(scores.traits)
        if informative.any():
            query = self._query(snps, rows, informative)
            mac, carriers = snps.mac[rows].sum(), snps.carriers[query.snps]
            fewest = carriers.sum() if self._rhos == BURDEN else carriers.min()
            results = [
                self._with_valid_tail(
                    _annotated(each, mac, fewest < self._fewest_carriers[i]), i, snps, query
                )
                for i, each in zip(scores.traits, scores.test(query), strict=True)
            ]
        per_copy = self._filters.ploidy.per_copy()
        n_carriers = (
            snps.calls.n_carriers(rows, per_copy) if self._rhos == BURDEN and len(rows) else None
        )
        return [
            each._replace(n=self.n, n_snps=len(rows), n_carriers=n_carriers, shrunk=None)._replace(
                beta=each.beta * per_copy, se=each.se * per_copy
            )
            for each in results
        ]

    def _test_set(
        self, snps: _Snps, scores: SetScores, masked: Sequence[Ints]
    ) -> Iterator[list[SetResult]]:
        """Each trait's rows. Masks that hold the same SNPs are one test."""
        distinct = {rows.tobytes(): rows for rows in masked}
        found = {key: self._test_mask(snps, scores, rows) for key, rows in distinct.items()}
        n_snps = len(np.unique(np.concatenate(masked)))
        for column in range(len(scores.traits)):
            results = [found[rows.tobytes()][column] for rows in masked]
            if len(masked) > 1:
                whole = combined([each[column] for each in found.values()])
                results.append(whole._replace(n=self.n, n_snps=n_snps))
            yield results

    def test(
        self, block: Block, variants: Ints, inheritance: Ints, sets: Sequence[SnpSet]
    ) -> Iterator[tuple[int, int, list[SetResult]]]:
        """Each set's number, a trait's index, and its rows. `variants` names the block's rows."""
        everyones, block = block, self._choice(block)
        samples = self._group.members[None]
        alleles = self._filters.ploidy.alleles(everyones, inheritance, samples, tally_of(block))
        usable = self._usable(alleles)
        snps, variants = _Snps(block.take(usable), alleles.take(usable)), variants[usable]
        rare = [mask.rare_enough(snps.alleles) for mask in self._masks]
        members = [
            [
                np.flatnonzero(kept & np.isin(variants, held, assume_unique=True))
                for kept, held in zip(
                    rare, each.labelled or [variants_of([each])] * len(rare), strict=True
                )
            ]
            for each in sets
        ]
        for scores in self._scores(snps):
            for number, masked in enumerate(members):
                results = self._test_set(snps, scores, masked)
                for index, rows in zip(scores.traits, results, strict=True):
                    yield number, index, rows


def _annotated(result: SetResult, mac: float, non_normal: bool) -> SetResult:
    if math.isnan(result.neg_log10_p) and result.shrunk is not None:
        return SetResult(notes=("not_converged",))
    added = {
        "low_mac": mac < LOW_COUNT,
        "non_normal": non_normal and not math.isnan(result.neg_log10_p),
    }
    return result._replace(notes=(*result.notes, *(note for note in added if added[note])))
