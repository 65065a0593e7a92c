"""Genotype counts and dosage moments within sets of samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import ir

from gwasbf.core.arrays import Bools, Floats, Ints, Words
from gwasbf.core.genotypes import NO_CALL, NO_COPY, ONE_COPY, TWO_COPIES, Block, coding_values
from gwasbf.kernels import intrinsics as llvm
from gwasbf.kernels.compiling import cgutils, helper, kernel
from gwasbf.kernels.intrinsics import INDEX, LANES, count_ones, inlined
from gwasbf.kernels.listed import ListedBlock, count_listed
from gwasbf.kernels.packed import hard_calls, sample_masks

# Where the mean makes up more of the squares than this, they are summed again about the mean.
_CANCELLING = 0.99


@helper
def _count_bits(words: Words, mask: Words) -> tuple[int, int, int]:
    low = high = both = 0
    for i in range(len(words)):
        low_bits, high_bits = words[i] & mask[i], words[i] >> np.uint64(1) & mask[i]
        low += count_ones(low_bits)
        high += count_ones(high_bits)
        both += count_ones(low_bits & high_bits)
    return low, high, both


@kernel
def _count_codes(words: Words, masks: Words, sizes: Ints, counts: Ints) -> None:
    for snp in range(len(words)):
        for group in range(len(masks)):
            low, high, both = _count_bits(words[snp], masks[group])
            counts[NO_COPY, snp, group] = both
            counts[ONE_COPY, snp, group] = high - both
            counts[NO_CALL, snp, group] = low - both
            counts[TWO_COPIES, snp, group] = sizes[group] - low - high + both


@inlined()
def _add_moments(builder: Any, row: Any, members: Any, steps: Any, centre: Any, sums: Any) -> None:
    """Add to LANES counts, sums and squares about `centre`, over the members that have a value.

    `members` is 1 for each of them, and NaN for other samples.
    """
    doubles = ir.VectorType(ir.DoubleType(), LANES)
    places = [INDEX(moment * LANES) for moment in range(3)]
    total, squares = (
        cgutils.alloca_once_value(builder, llvm.load_vector(builder, sums, at)) for at in places[1:]
    )
    counts = ir.VectorType(ir.IntType(32), LANES)
    called = cgutils.alloca_once_value(builder, counts(None))
    centres = llvm.as_vector(builder, centre)
    with cgutils.for_range(builder, steps) as loop:
        at = builder.mul(loop.index, INDEX(LANES))
        values = builder.fmul(*(llvm.load_vector(builder, each, at) for each in (row, members)))
        known = builder.fcmp_ordered("==", values, values)
        builder.store(builder.sub(builder.load(called), builder.sext(known, counts)), called)
        filled = builder.fpext(builder.select(known, values, centres), doubles)
        shifted = builder.fsub(filled, builder.fpext(centres, doubles))
        builder.store(builder.fadd(builder.load(total), shifted), total)
        llvm.add_product(builder, squares, shifted, shifted)
    found = builder.sitofp(builder.load(called), doubles), *map(builder.load, (total, squares))
    for at, vector in zip(places, found, strict=True):
        llvm.store_vector(builder, sums, at, vector)


@helper
def _moments(
    row: Floats, members: Floats, centre: Any, lanes: Floats
) -> tuple[float, float, float]:
    lanes[:] = 0.0
    _add_moments(row, members, len(row) // LANES, centre, lanes)
    called = total = squares = 0.0
    for i in range(len(row) - len(row) % LANES, len(row)):
        if members[i] == 1 and row[i] == row[i]:
            shifted = np.float64(row[i]) - centre
            called, total, squares = called + 1, total + shifted, squares + shifted**2
    for lane in range(LANES):
        called += lanes[lane]
        total += lanes[LANES + lane]
        squares += lanes[2 * LANES + lane]
    return called, total, squares


@kernel
def _sum_dosages(dosages: Floats, members: Floats, lanes: Floats, sums: Floats) -> None:
    for snp in range(len(dosages)):
        for group in range(len(members)):
            called, total, squares = _moments(dosages[snp], members[group], np.float32(0), lanes)
            sums[0, snp, group], sums[1, snp, group] = called, total
            called = max(called, 1.0)
            if total**2 > _CANCELLING * called * squares:
                # Hard calls stay in whole numbers, and so get the bits of their packed form.
                is_whole = total % 1 == 0 and squares % 1 == 0
                mean = np.float32(np.rint(total / called) if is_whole else total / called)
                _, total, squares = _moments(dosages[snp], members[group], mean, lanes)
            sums[2, snp, group] = (called * squares - total**2) / called


@dataclass(frozen=True)
class Tally:
    """Variants × groups, over the samples that have a call."""

    n: Floats
    total: Floats  # copies of the effect allele
    sum_squares: Floats  # the sum of squares about the mean
    codes: Ints | None  # 4 × variants × groups, for hard calls

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.n, 1)

    @property
    def eaf(self) -> Floats:
        return np.where(self.n > 0, self.mean / 2, np.nan)

    @property
    def mac(self) -> Floats:
        return np.minimum(self.total, 2 * self.n - self.total)

    @property
    def maf(self) -> Floats:
        return self.mac / np.maximum(2 * self.n, 1)

    @property
    def info(self) -> Floats:
        """Imputation quality: the dosages' variance over 2p(1 − p). NaN if monomorphic."""
        expected = self.total * (1 - self.mean / 2)
        return self.sum_squares / np.where(expected > 0, expected, np.nan)

    def take(self, rows: np.ndarray) -> "Tally":
        codes = None if self.codes is None else self.codes[:, rows]
        return Tally(self.n[rows], self.total[rows], self.sum_squares[rows], codes)


def coded_moments(codes: Ints, values: Floats) -> tuple[Floats, Floats]:
    """Sums (terms × …) and centred cross-products (terms × terms × …) of coded hard calls.

    `values` is terms × 4. All is in whole numbers until one last division.
    """
    called = np.delete(codes, NO_CALL, axis=0)
    levels = np.delete(values, NO_CALL, axis=1).astype(np.int64)
    n = called.sum(axis=0)
    sums = np.einsum("ac,c...->a...", levels, called)
    squares = np.einsum("ac,bc,c...->ab...", levels, levels, called)
    return sums.astype(float), (n * squares - sums[:, None] * sums) / np.maximum(n, 1)


class SampleGroups:
    """Sets of samples, one per row of `members`."""

    def __init__(self, members: Bools) -> None:
        self.members = np.ascontiguousarray(members)
        self.masks = sample_masks(members)
        self.sizes = members.sum(axis=1)

    @cached_property
    def _one_or_nan(self) -> Floats:
        return np.where(self.members, np.float32(1), np.float32(np.nan))

    def count_codes(self, block: Block) -> Ints:
        """4 × variants × groups: how many hard calls have each code."""
        counts = np.empty((4, len(block), len(self.sizes)), np.int64)
        if isinstance(block, ListedBlock):
            counts[:, block.rest_rows] = self.count_codes(block.rest)
            count_listed(block.listed, self.members, self.sizes, counts)
        else:
            _count_codes(hard_calls(block).data.view(np.uint64), self.masks, self.sizes, counts)
        return counts

    def tally(self, block: Block) -> Tally:
        if not block.is_packed:
            sums = np.empty((3, len(block), len(self.sizes)))
            _sum_dosages(block.data, self._one_or_nan, np.empty(3 * LANES), sums)
            return Tally(sums[0], sums[1], sums[2], None)
        codes = self.count_codes(block)
        totals, sum_squares = coded_moments(codes, coding_values("additive")[None])
        return Tally(
            (self.sizes - codes[NO_CALL]).astype(float), totals[0], sum_squares[0, 0], codes
        )


def tally_of(block: Block) -> Tally:
    """Over all the block's samples, as one group."""
    return SampleGroups(np.ones((1, block.n_samples), np.bool_)).tally(block)
