"""Allele counts where some samples are haploid, or all are polyploid.

A block counts a haploid's allele twice, which suits a regression and leaves `eaf` unbiased. Minor
allele counts and imputation quality count it once, or a filter would be laxer on X than on an
autosome. So does --maf, as plink2's does.

A polyploid's block runs from 0 to 2 as well. That leaves its tests, frequencies and kinship right,
and only counts of alleles, effects and their priors need the ploidy.
"""

from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.genotypes import FEMALE, MALE, ONE_COPY, Block
from gwasbf.kernels.counts import SampleGroups, Tally
from gwasbf.kernels.packed import HARD_CALL_DISTANCE, dense, hard_calls, pack

HETEROGAMETIC = {
    Inheritance.X: MALE,
    Inheritance.Y: MALE,
    Inheritance.Z: FEMALE,
    Inheritance.W: FEMALE,
}
IN_ONE_SEX = (Inheritance.Y, Inheritance.W)
IN_BOTH_SEXES = (Inheritance.X, Inheritance.Z)
_ROUNDING = 1e-7  # of a frequency, since single precision cannot hold a third


@dataclass(frozen=True)
class Alleles:
    """Variants × groups, over the samples that have a call."""

    tally: Tally
    chromosomes: Floats  # one for a haploid, and two for a diploid
    copies: Floats  # of the effect allele
    is_polyploid: bool = False

    @property
    def mac(self) -> Floats:
        return np.minimum(self.copies, self.chromosomes - self.copies)

    @property
    def maf(self) -> Floats:
        return self.mac / np.maximum(self.chromosomes, 1)

    @property
    def info(self) -> Floats:
        """The dosages' variance over that of true calls: 2pq in a diploid, 4pq in a haploid."""
        haploids, p = 2 * self.tally.n - self.chromosomes, self.maf
        expected = 2 * p * (1 - p) * (self.tally.n + haploids)
        if self.is_polyploid:  # 4pq over the ploidy
            expected = 4 * p * (1 - p) * self.tally.n**2 / np.maximum(self.chromosomes, 1)
        return self.tally.sum_squares / np.where(expected > 0, expected, np.nan)

    def take(self, rows: np.ndarray) -> "Alleles":
        return Alleles(
            self.tally.take(rows), self.chromosomes[rows], self.copies[rows], self.is_polyploid
        )


def _look_diploid(block: Block, samples: Bools) -> Bools:
    """The variants at which these samples are heterozygous about as often as diploids.

    Most files leave the pseudo-autosomal regions on X. A badly imputed haploid's dosage is near 1
    too, but then the dosages vary little.
    """
    group = SampleGroups(samples[None])
    tally = group.tally(block)
    codes = group.count_codes(block) if tally.codes is None else tally.codes
    half_expected = tally.total * (1 - tally.mean / 2) / 2
    varied = block.is_packed | (tally.sum_squares >= half_expected)
    return ((codes[ONE_COPY] > half_expected) & varied)[:, 0]


@dataclass(frozen=True)
class Ploidy:
    sex: Ints
    haploid: bool = False  # the whole genome is
    level: int = 2  # a polyploid's is above 2

    def per_copy(self, coding: str = "additive") -> float:
        """What one copy adds to a block's count. An effect times this is one per copy."""
        return 2 / self.level if coding == "additive" else 1.0

    def classes(self, block: Block) -> Block:
        """Hard calls for the other codings. A polyploid with both alleles is a heterozygote."""
        if self.level == 2:
            return hard_calls(block)
        copies = dense(block, dtype=np.float32) / np.float32(self.per_copy())
        fewer = np.minimum(copies, self.level - copies)
        classes = np.where(fewer <= HARD_CALL_DISTANCE, block.data, np.float32(np.nan))
        classes[fewer >= 1 - HARD_CALL_DISTANCE] = 1
        return Block(block.n_samples, pack(classes))

    def _polyploid_alleles(self, inheritance: Ints, tally: Tally) -> Alleles:
        levels = np.where(inheritance == Inheritance.MT, 1, self.level)[:, None]
        chromosomes, copies = levels * tally.n, levels * tally.total / 2
        is_whole = np.abs(copies - copies.round()) <= _ROUNDING * chromosomes
        return Alleles(tally, chromosomes, np.where(is_whole, copies.round(), copies), True)

    def haploids(self, kind: Inheritance) -> Bools:
        """The samples that have one copy of such a chromosome, if they have any."""
        if kind in IN_BOTH_SEXES and not self.haploid:
            return self.sex == HETEROGAMETIC[kind]
        return np.full(len(self.sex), self.haploid or kind.has_haploids)

    def alleles(self, block: Block, inheritance: Ints, members: Bools, tally: Tally) -> Alleles:
        """`members` is groups × samples, and `tally` is the block's over those groups."""
        if self.level > 2:
            return self._polyploid_alleles(inheritance, tally)
        if not (self.haploid or inheritance.any()):
            return Alleles(tally, 2 * tally.n, tally.total)
        chromosomes, copies = 2 * tally.n, tally.total.copy()
        for kind in map(Inheritance, np.unique(inheritance)):
            if not (haploids := self.haploids(kind)).any():
                continue
            rows = np.flatnonzero(inheritance == kind)
            part = block if len(rows) == len(block) else block.take(rows)
            once = SampleGroups(members & haploids).tally(part)
            counted = ~_look_diploid(part, haploids)[:, None] if kind in IN_BOTH_SEXES else True
            chromosomes[rows] -= counted * once.n
            copies[rows] -= counted * once.total / 2
        return Alleles(tally, chromosomes, copies)
