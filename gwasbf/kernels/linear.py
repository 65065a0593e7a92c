"""Each variant's sums of squares after the covariates, on its own complete cases.

With Q an orthonormal basis of the covariates, the complete cases have the Gram matrix
I − QₘᵀQₘ, where Qₘ holds the rows of the few samples without a call. Factoring that small matrix
refits every covariate exactly, without another pass over the samples.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints, Words
from gwasbf.core.genotypes import Block, coding_values
from gwasbf.kernels import intrinsics as llvm
from gwasbf.kernels.compiling import cgutils, helper, kernel
from gwasbf.kernels.counts import SampleGroups, Tally, coded_moments
from gwasbf.kernels.intrinsics import INDEX, LANES, PANEL, WIDTHS, inlined, lowest_one
from gwasbf.kernels.least_squares import Regression, Sums, sums_of_variant
from gwasbf.kernels.listed import ListedBlock, SparseCalls, spread_list
from gwasbf.kernels.packed import LOW_BITS, dense, pack
from gwasbf.kernels.products import empty_panels, fill_panels, products

# A difference this small a share of its terms has lost five digits: refit from residuals.
CANCELLED = 1e-5
VANISHED = 1e-12  # a pivot that is zero but for rounding
_GATHERED = 64  # rows at a time
_OUTER_ROWS = 4  # of the Gram matrix, summed at once

Genotype = tuple[Floats, Floats, Floats]  # its products with the panels, means, and missing calls
Projected = tuple[Floats, Floats, Floats, Ints]  # `Sums.sxx`, `sxy`, `rss0` and `rank`


class CallRows(NamedTuple):
    """Hard calls that are missing where a block's are. A list is packed when it is asked for."""

    words: Words
    listed: SparseCalls
    places: Ints  # each variant's row of `words`, or the complement of its number among the listed

    @classmethod
    def of(cls, block: Block, wanted: Bools) -> "CallRows":
        """Only the wanted rows need be right."""
        listed, places = SparseCalls.none(), np.arange(len(block))
        if isinstance(block, ListedBlock):
            places[block.rest_rows] = np.arange(len(block.rest))
            listed, block = block.listed, block.rest
            places[listed.rows] = ~np.arange(len(listed.rows))
        calls = block.data if block.is_packed else pack(block.data, np.inf, wanted)
        return cls(calls.view(np.uint64), listed, places)


@helper
def words_of(calls: CallRows, snp: int, spare: Words) -> Words:
    if calls.places[snp] >= 0:
        return calls.words[calls.places[snp]]
    spread_list(calls.listed, ~calls.places[snp], spare.view(np.uint8))
    return spare


@inlined()
def _gather(builder: Any, panel: Any, samples: Any, shape: Any, rows: Any, squares: Any) -> None:
    """Copy some samples' rows of a panel, and add up their squares.

    `shape`: how many, the last there is to fetch ahead, and the length of `rows`.
    """
    count, last, stride = cgutils.unpack_tuple(builder, shape)
    for load, step, (totals,) in llvm.panel_sums(builder, squares, [INDEX(0)], count, PANEL, PANEL):
        vectors = load(llvm.listed_row(builder, panel, samples, step, last))
        target = builder.gep(rows, [builder.mul(step, stride)])
        for part, (total, vector) in enumerate(zip(totals, vectors, strict=True)):
            llvm.store_vector(builder, target, INDEX(part * LANES), vector)
            llvm.add_product(builder, total, vector, vector)


@inlined()
def _add_outer(
    builder: Any, gram: Any, to: Any, width: Any, rows: Any, shape: Any, at: Any, by: Any
) -> None:
    """Add to rows of `gram` the products of _OUTER_ROWS columns from `by` with a panel from `at`.

    `shape`: the number of `rows`, their length, and how many of the panel's columns are used.
    """
    count, stride, used = cgutils.unpack_tuple(builder, shape)
    starts = [builder.add(to, builder.mul(width, INDEX(a))) for a in range(_OUTER_ROWS)]
    for columns in llvm.each_width(builder, used, (4, *WIDTHS)):
        for load, step, totals in llvm.panel_sums(builder, gram, starts, count, columns):
            row = builder.gep(rows, [builder.mul(step, stride)])
            vectors = load(builder.gep(row, [at]))
            for a, variables in enumerate(totals):
                factor = llvm.load_item(builder, builder.gep(row, [by]), INDEX(a))
                for total, vector in zip(variables, vectors, strict=True):
                    llvm.add_product(builder, total, factor, vector)


@helper
def find_absent(words: Words, mask: Words, holders: Ints, absent: Ints) -> int:
    # The words that hold one are listed first, without a branch that would be mispredicted.
    n_holders = found = 0
    for i in range(len(words)):
        holders[np.uint64(n_holders)] = i
        n_holders += words[i] & ~(words[i] >> np.uint64(1)) & mask[i] != 0
    for holder in range(n_holders):
        word = np.uint64(holders[holder])
        bits = words[word] & ~(words[word] >> np.uint64(1)) & mask[word]
        while bits:
            absent[np.uint64(found)] = 32 * np.int64(word) + (lowest_one(bits) >> 1)
            found += 1
            bits &= bits - np.uint64(1)
    return found


@helper
def absent_gram(
    panels: Floats, absent: Ints, span: tuple[int, int, int], rows: Floats, gram: Floats
) -> None:
    """Rows below k: each basis column's products with the columns from it on. The last: squares.

    The absent samples' rows are gathered side by side first, so that their cache misses overlap.
    """
    first, k, stop = span
    low, high = first // PANEL, (stop - 1) // PANEL + 1
    width, stride = gram.shape[1], rows.shape[1]
    for a in range(len(gram)):
        for column in range(low * PANEL, high * PANEL):
            gram[a, column] = 0.0
    for start in range(0, len(absent), len(rows)):
        count = min(len(rows), len(absent) - start)
        for panel in range(low, high):
            shape, at = (count, len(absent) - 1 - start, stride), panel * PANEL
            _gather(panels[panel], absent[start:], shape, rows[0, at:], gram[-1, at:])
        for a in range(0, k, _OUTER_ROWS):
            for at in range(first + a, stop, PANEL):
                shape = count, stride, stop - at
                _add_outer(gram, a * width + at, width, rows, shape, at, first + a)


@helper
def _swap_missing(words: Words, swapped: Words) -> Words:
    """Calls that are missing just where these are not."""
    for i in range(len(words)):
        swapped[i] = ~(words[i] & ~(words[i] >> np.uint64(1))) & LOW_BITS
    return swapped


@helper
def _complement(gram: Floats, span: tuple[int, int, int], rss: Floats) -> None:
    """From some samples' `absent_gram` to that of the others, since the basis is orthonormal."""
    first, k, stop = span
    for column in range(first, stop):
        for a in range(k):
            gram[a, column] = (column == first + a) - gram[a, column]
        if column >= first + k:
            gram[-1, column] = rss[column - first - k] - gram[-1, column]


@helper
def factor(gram: Floats, first: int, k: int, indicator: Bools, lower: Floats) -> int:
    """Cholesky's factor of I − gram, with reciprocals on the diagonal. Returns its rank.

    A category whose samples are all absent drops out. Any other tiny pivot returns −1.
    """
    rank = 0
    for a in range(k):
        pivot = 1.0 - gram[a, first + a]
        for b in range(a):
            value = -gram[b, first + a]
            for c in range(b):
                value -= lower[a, c] * lower[b, c]
            lower[a, b] = value * lower[b, b]
            pivot -= lower[a, b] ** 2
        if pivot > CANCELLED:
            lower[a, a] = 1 / np.sqrt(pivot)
            rank += 1
        elif pivot < VANISHED and indicator[first + a]:
            lower[a, a] = 0.0
        else:
            return -1
    return rank


@helper
def _substitute(lower: Floats, k: int, vector: Floats) -> None:
    for a in range(k):
        for b in range(a):
            vector[a] -= lower[a, b] * vector[b]
        vector[a] *= lower[a, a]


@helper
def workspace(words: Words, panels: Floats, terms: int, most: int) -> tuple[Any, ...]:
    holders, absent = np.empty(words.shape[1], np.int64), np.empty(panels.shape[1], np.int64)
    gram = np.zeros((most + _OUTER_ROWS, (len(panels) + 1) * PANEL))
    rows = np.zeros((_GATHERED, (len(panels) + 1) * PANEL))
    return holders, absent, gram, rows, np.zeros((most, most)), np.zeros((terms + 1, most))


@helper
def remove_covariates(
    snp: int,
    group: int,
    bounds: Ints,
    complete: bool,
    crossed: Floats,
    work: tuple[Floats, Floats, Floats],
    out: Projected,
) -> None:
    """From one SNP's sums, whose products in `crossed` are already free of the constant."""
    (gram, lower, solved), (sxx, sxy, rss0, _), terms = work, out, len(crossed)
    first, k, stop = bounds[group, 0], bounds[group, 1], bounds[group, 2]
    for t in range(terms):
        solved[t, 0] = 0.0
        for a in range(1, k):
            solved[t, a] = crossed[t, snp, first + a]
        if not complete:
            _substitute(lower, k, solved[t])
    for t in range(terms):
        for u in range(terms):
            for a in range(k):
                sxx[t, u, snp, group] -= solved[t, a] * solved[u, a]
    for column in range(first + k, stop):
        trait = bounds[group, 3] + column - first - k
        for t in range(terms):
            sxy[t, snp, trait] = crossed[t, snp, column]
        if complete:
            continue
        for a in range(k):
            solved[terms, a] = -gram[a, column]
        _substitute(lower, k, solved[terms])
        rss0[snp, trait] -= gram[-1, column]
        for a in range(k):
            rss0[snp, trait] -= solved[terms, a] ** 2
            for t in range(terms):
                sxy[t, snp, trait] -= solved[t, a] * solved[terms, a]


@kernel
def _project(
    calls: CallRows, masks: Words, layout: tuple[Floats, Ints, Bools], x: Genotype, out: Projected
) -> None:
    (panels, bounds, indicator), (crossed, mean, n_absent), rank = layout, x, out[3]
    spare = np.empty(calls.words.shape[1], np.uint64)
    most = 0
    for group in range(len(bounds)):  # `max` of an array takes numba most of a second to compile
        most = max(most, bounds[group, 1])
    holders, absent, gram, rows, lower, solved = workspace(calls.words, panels, len(crossed), most)
    for snp in range(len(calls.places)):
        for group in range(len(masks)):
            first, k, stop = bounds[group, 0], bounds[group, 1], bounds[group, 2]
            complete = n_absent[snp, group] == 0
            if not complete:
                mostly = 2 * n_absent[snp, group] > bounds[group, 4]  # so list the others
                words = words_of(calls, snp, spare)
                words = _swap_missing(words, spare) if mostly else words
                found = find_absent(words, masks[group], holders, absent)
                absent_gram(panels, absent[:found], (first, k, stop), rows, gram)
                if mostly:
                    _complement(gram, (first, k, stop), out[2][snp, bounds[group, 3] :])
                rank[snp, group] = factor(gram, first, k, indicator, lower)
                # Every column but the constant sums to 0, so centring x on its complete cases
                # adds the mean times the absent samples' sum, which is in the Gram's first row.
                for t in range(len(crossed)):
                    shift = mean[t, snp, group] * np.sqrt(bounds[group, 4])
                    for column in range(first + 1, stop):
                        crossed[t, snp, column] += shift * gram[0, column]
            remove_covariates(snp, group, bounds, complete, crossed, (gram, lower, solved), out)


class LinearKernel:
    """Several regressions, each on its own samples, that share one pass over the genotypes."""

    def __init__(self, regressions: Sequence[Regression], groups: SampleGroups) -> None:
        self.regressions, self.groups = regressions, groups
        ranks = np.array([each.basis.shape[1] for each in regressions])
        traits = np.array([each.residuals.shape[1] for each in regressions])
        stops = np.cumsum(ranks + traits)
        firsts = stops - ranks - traits
        self.bounds = np.column_stack(
            [firsts, ranks, stops, traits.cumsum() - traits, groups.sizes]
        )
        self.group_of_trait = np.repeat(np.arange(len(traits)), traits)
        self.rss = np.concatenate([(each.residuals**2).sum(axis=0) for each in regressions])
        self.panels = empty_panels(groups.members.shape[1], stops[-1])
        self.indicator = np.zeros(stops[-1], np.bool_)
        for first, each, members in zip(firsts, regressions, groups.members, strict=True):
            self.indicator[first : first + len(each.indicator)] = each.indicator
            fill_panels(self.panels, members, [*each.basis.T, *each.residuals.T], first)

    def sums(self, block: Block, tally: Tally, codings: Sequence[str]) -> Sums:
        """Variants × traits, with the traits of each regression in turn."""
        values = np.stack([coding_values(coding) for coding in codings])
        if tally.codes is None:
            totals, sum_squares = tally.total[None], tally.sum_squares[None, None]
        else:
            totals, sum_squares = coded_moments(tally.codes, values)
        crossed = np.stack(
            [products(block, row, self.panels, self.bounds[-1, 2]) for row in values]
        )
        mean = np.ascontiguousarray(totals / np.maximum(tally.n, 1))
        sxx, sxy = sum_squares.copy(), np.empty((len(values), len(block), len(self.rss)))
        rss0, rank = np.tile(self.rss, (len(block), 1)), np.tile(self.bounds[:, 1], (len(block), 1))
        x = crossed, mean, np.ascontiguousarray(self.groups.sizes - tally.n)
        self._project(block, values, x, (sxx, sxy, rss0, rank))
        group = self.group_of_trait
        sums = Sums.of(
            tally.n[:, group], rank[:, group], sum_squares[..., group], sxx[..., group], sxy, rss0
        )
        self._refit_cancelled(sums, block, codings)
        return sums

    def _project(self, block: Block, values: Floats, x: Genotype, out: Projected) -> None:
        """Adjust the sums in `out` for the covariates, in place."""
        calls = CallRows.of(block, x[2].sum(axis=1) > 0)
        _project(calls, self.groups.masks, (self.panels, self.bounds, self.indicator), x, out)

    def _refit_cancelled(self, sums: Sums, block: Block, codings: Sequence[str]) -> None:
        cancelled = (sums.rank < 0) | ~(sums.unexplained() > CANCELLED)
        cancelled |= ~(sums.rss1 > CANCELLED * self.rss)
        cancelled &= sums.varies()
        by_group = np.logical_or.reduceat(cancelled, self.bounds[:, 3], axis=1)
        for snp, group in zip(*np.nonzero(by_group), strict=True):
            variant = block.take(slice(snp, snp + 1))
            terms = np.concatenate([dense(variant, coding) for coding in codings])
            exact = sums_of_variant(terms[:, self.groups.members[group]], self.regressions[group])
            traits = np.flatnonzero(self.group_of_trait == group)
            sums.put(snp, traits[cancelled[snp, traits]], exact, cancelled[snp, traits])
