"""A window's genotypes, with each missing call predicted from the SNP in strongest LD.

At the SNP's mean, a missing call would handicap a causal SNP against its complete neighbours, which
explain those samples' traits. Predicted from the best neighbour that has a call, it explains them
as well as any neighbour does, so the samples with both calls decide between the two.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.genotypes import Block
from gwasbf.grm.standardized import standardize_block
from gwasbf.kernels.counts import SampleGroups, Tally
from gwasbf.kernels.packed import SampleChoice, dense, pack

REACH = 1000  # SNPs on either side, among which proxies are sought
MOST_PROXIES = 32  # that are tried for each call
LEAST_CHI2 = 20.0  # n·r² of a proxy: more than chance gives among so many SNPs


@dataclass(frozen=True)
class Calls:
    """The imputed values are apart from the block, which can then stay packed."""

    block: Block
    tally: Tally
    imputed: sparse.csr_array  # SNPs × samples, less each SNP's mean

    def __len__(self) -> int:
        return len(self.block)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.block.take(rows), self.tally.take(rows), self.imputed[rows])

    def at_the_mean(self) -> Self:
        return replace(self, imputed=sparse.csr_array(self.imputed.shape))

    @cached_property
    def _shift(self) -> Floats:
        """How far imputation moved each SNP's mean."""
        return self.imputed.sum(axis=1)[:, None] / self.block.n_samples

    def centred(self, samples: slice = slice(None)) -> Floats:
        """SNPs × samples. A call that has no proxy is at the mean."""
        n = self.block.n_samples
        block = SampleChoice(np.arange(n)[samples], n)(self.block)
        x = standardize_block(block, self.tally.mean[:, 0], np.ones(len(self)))
        if self.imputed.nnz:
            cells = self.imputed[:, samples].tocoo()
            x[cells.row, cells.col] = cells.data
            x -= self._shift
        return x


def _regressions(x: Floats, others: Block, copies: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The intercept, slope, r² and n of x on each other SNP, over the samples called at both.

    `copies` are the values that x can have.
    """
    by_copies = SampleGroups(x == copies[:, None]).tally(others)
    n = np.maximum(by_copies.n.sum(axis=1), 1)
    mean, other_mean = by_copies.n @ copies / n, by_copies.total.sum(axis=1) / n
    apart, other_apart = copies - mean[:, None], by_copies.mean - other_mean[:, None]
    squares = (by_copies.n * apart**2).sum(axis=1)
    other_squares = (by_copies.sum_squares + by_copies.n * other_apart**2).sum(axis=1)
    crossed = (by_copies.n * apart * other_apart).sum(axis=1)
    slope = crossed / np.where(other_squares > 0, other_squares, np.inf)
    r2 = slope * crossed / np.where(squares > 0, squares, np.inf)
    return mean - slope * other_mean, slope, r2, n


def _predict(block: Block, whole_calls: Block, snp: int, copies: Floats) -> tuple[Ints, Floats]:
    """The samples that lack this SNP's call and have a proxy's, and their allele counts."""
    x, first = dense(whole_calls.take(slice(snp, snp + 1)))[0], max(snp - REACH, 0)
    intercept, slope, r2, n = _regressions(
        x, whole_calls.take(slice(first, snp + REACH + 1)), copies
    )
    # A SNP that lacks the same calls, as one of the same array does, is of no use.
    gaps, nearby = np.flatnonzero(np.isnan(x)), block.take(slice(first, snp + REACH + 1))
    helps = SampleGroups(np.isnan(x)[None]).tally(nearby).n[:, 0] > 0
    proxies = np.flatnonzero(helps & (n * r2 >= LEAST_CHI2))
    proxies = proxies[np.argsort(-r2[proxies], kind="stable")[:MOST_PROXIES]]
    if not len(proxies):
        return gaps[:0], np.empty(0)
    values = dense(SampleChoice(gaps, len(x))(nearby.take(proxies)))
    best = (~np.isnan(values)).argmax(axis=0)
    predicted = intercept[proxies[best]] + slope[proxies[best]] * values[best, np.arange(len(gaps))]
    known = ~np.isnan(predicted)
    return gaps[known], np.clip(predicted[known], 0, 2)


def _rounded(block: Block, ploidy: int) -> tuple[Block, Floats]:
    """To whole copies, and the values that those have."""
    if block.is_packed or ploidy == 2:
        calls = block if block.is_packed else Block(block.n_samples, pack(block.data, 0.5))
        return calls, np.arange(3.0)
    step = np.float32(2 / ploidy)
    copies = np.arange(ploidy + 1, dtype=np.float32) * step
    return Block(block.n_samples, np.rint(block.data / step) * step), copies.astype(float)


def impute(block: Block, tally: Tally, ploidy: int = 2) -> Calls:
    """`tally` is over all the block's samples. It never looks at a trait."""
    shape, mean = (len(block), block.n_samples), tally.mean[:, 0]
    incomplete = np.flatnonzero((tally.n < block.n_samples) & (tally.sum_squares > 0))
    if not len(incomplete):
        return Calls(block, tally, sparse.csr_array(shape))
    whole_calls, copies = _rounded(block, ploidy)
    samples, values = zip(
        *(_predict(block, whole_calls, snp, copies) for snp in incomplete.tolist()), strict=True
    )
    rows = np.repeat(incomplete, list(map(len, samples)))
    cells = np.concatenate(values) - mean[rows], (rows, np.concatenate(samples))
    return Calls(block, tally, sparse.csr_array(cells, shape))
