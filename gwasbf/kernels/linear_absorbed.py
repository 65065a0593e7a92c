"""The linear kernel for a regression with an absorbed factor.

Covariates and traits are centred within the levels. Taking one sample out of a level of c samples
with mean m lowers their Gram matrix by c/(c − 1) (z − m)(z − m)ᵀ, so each missing call still costs
one row, however many levels there are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints, Words
from gwasbf.core.genotypes import NO_COPY, Block
from gwasbf.kernels import linear
from gwasbf.kernels.compiling import helper, kernel
from gwasbf.kernels.counts import SampleGroups
from gwasbf.kernels.intrinsics import PANEL, lowest_one
from gwasbf.kernels.least_squares import Regression
from gwasbf.kernels.linear import CallRows, Genotype, LinearKernel, Projected
from gwasbf.kernels.sparse import unusual_bits


class _Layout(NamedTuple):
    panels: Floats
    bounds: Ints
    indicator: Bools
    mask: Words
    levels: Ints  # over the cohort's samples; others than the group's are in a spare last level
    sizes: Floats


@helper
def _sum_calls(words: Words, mask: Words, values: Floats, levels: Ints, sums: Floats) -> None:
    for word in range(len(mask)):
        bits = unusual_bits(words[word], NO_COPY, mask[word])
        while bits:
            bit = lowest_one(bits)
            sums[levels[32 * word + (bit >> 1)]] += values[words[word] >> np.uint64(bit) & 3]
            bits &= bits - np.uint64(1)


@helper
def _sum_dosages(dosages: Floats, levels: Ints, sums: Floats) -> None:
    for i in range(len(dosages)):
        sums[levels[i]] += dosages[i] if dosages[i] == dosages[i] else 0.0


@helper
def _take_out(layout: _Layout, absent: Ints, left: Floats, gone: Floats, lost: Floats) -> None:
    """Set each absent sample's row of `lost`, and lower the sizes in `left`. `gone` ends as 0."""
    panels, levels = layout.panels, layout.levels
    for row, sample in enumerate(absent):
        level = levels[sample]
        share = 1 / left[level]
        scale = 1 / np.sqrt(1 - share) if left[level] > 1 else 0.0
        for panel in range(len(panels)):
            for column in range(PANEL):
                value = panels[panel, sample, column]
                lost[panel, row, column] = scale * (value + share * gone[level, panel, column])
                gone[level, panel, column] += value
        left[level] -= 1
    for sample in absent:
        gone[levels[sample]] = 0.0


@helper
def _add_filled(layout: _Layout, absent: Ints, sums: Floats, left: Floats, crossed: Floats) -> None:
    """A missing call adds nothing to a product within levels once it has its level's mean."""
    panels = layout.panels
    for sample in absent:
        level = layout.levels[sample]
        mean = sums[level] / max(left[level], 1.0)
        for panel in range(len(panels)):
            for column in range(PANEL):
                crossed[panel * PANEL + column] += mean * panels[panel, sample, column]


@kernel
def _project(
    calls: CallRows, dosages: Floats, values: Floats, layout: _Layout, x: Genotype, out: Projected
) -> None:
    panels, bounds, indicator, mask, levels, sizes = layout
    crossed, mean, _ = x
    sxx, _, _, rank = out
    terms, k, stop = len(crossed), bounds[0, 1], bounds[0, 2]
    holders, absent, gram, rows, lower, solved = linear.workspace(calls.words, panels, terms, k)
    in_order, lost = np.arange(panels.shape[1]), np.empty(panels.shape)
    sums, gone = np.empty((terms, len(sizes) + 1)), np.zeros((len(sizes), len(panels), PANEL))
    spare = np.empty(calls.words.shape[1], np.uint64)
    for snp in range(len(calls.places)):
        words = linear.words_of(calls, snp, spare)
        found, left = linear.find_absent(words, mask, holders, absent), sizes.copy()
        if found:
            _take_out(layout, absent[:found], left, gone, lost)
            linear.absent_gram(lost, in_order[:found], (0, k, stop), rows, gram)
            rank[snp, 0] = linear.factor(gram, 0, k, indicator, lower)
        if rank[snp, 0] > 0:
            rank[snp, 0] += np.count_nonzero(left) - 1
        sums[:] = 0.0
        for t in range(terms):
            if len(dosages):
                _sum_dosages(dosages[snp], levels, sums[t])
            else:
                _sum_calls(words, mask, values[t], levels, sums[t])
            _add_filled(layout, absent[:found], sums[t], left, crossed[t, snp])
            for level in range(len(left)):
                sums[t, level] -= left[level] * mean[t, snp, 0]
        for t in range(terms):
            for u in range(terms):
                between = 0.0
                for level in range(len(left)):
                    between += sums[t, level] * sums[u, level] / max(left[level], 1.0)
                sxx[t, u, snp, 0] -= between
        linear.remove_covariates(snp, 0, bounds, found == 0, crossed, (gram, lower, solved), out)


class AbsorbedKernel(LinearKernel):
    """For one regression."""

    def __init__(self, regression: Regression, groups: SampleGroups) -> None:
        factor = regression.factor
        assert factor is not None
        basis = np.pad(factor.basis, ((0, 0), (1, 0)))  # the levels span the constant
        never = np.zeros(basis.shape[1], np.bool_)
        super().__init__([replace(regression, basis=basis, indicator=never)], groups)
        self.regressions = [regression]
        sizes = np.bincount(factor.levels).astype(float)
        levels = np.full(groups.members.shape[1], len(sizes))
        levels[groups.members[0]] = factor.levels
        columns = self.panels, self.bounds, self.indicator
        self._layout = _Layout(*columns, groups.masks[0], levels, sizes)

    def _project(self, block: Block, values: Floats, x: Genotype, out: Projected) -> None:
        calls = CallRows.of(block, np.ones(len(block), np.bool_))
        dosages = np.empty((0, 0), np.float32) if block.is_packed else block.data
        _project(calls, dosages, np.nan_to_num(values), self._layout, x, out)
