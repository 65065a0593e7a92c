"""A sample of the common SNPs, which is enough to show what kind of population this is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.genotypes import ONE_COPY, Block
from gwasbf.grm.standardized import standardized
from gwasbf.kernels.counts import tally_of
from gwasbf.kernels.packed import pack
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import Cohort
from gwasbf.study.held_genotypes import join_blocks
from gwasbf.study.sex_linkage import evenly

COMMON, FEWEST_COMMON = 0.05, 40
MOST_SURVEYED = 100_000
INBREEDING_SNPS = 1000
INBRED = 0.5  # the F above which the samples are inbred lines


@dataclass(frozen=True)
class Markers:
    cohort: Cohort
    variants: Ints  # ascending, autosomal, and passing QC; there may be none
    machine: Machine

    @classmethod
    def of(cls, cohort: Cohort, among: Bools, machine: Machine) -> Self:
        autosomal = np.flatnonzero(among & cohort.genome.autosomal)
        passed = standardized(cohort, evenly(autosomal, MOST_SURVEYED), "unit", machine)
        common = passed.variants[np.abs(passed.mean - 1) <= 1 - 2 * COMMON]
        return cls(cohort, common if len(common) >= FEWEST_COMMON else passed.variants, machine)

    @property
    def n_samples(self) -> int:
        return len(self.cohort.genotypes.samples)

    @property
    def chromosomes(self) -> Ints:
        return self.cohort.genome.chromosome[self.variants]

    @property
    def positions(self) -> Ints:
        return self.cohort.positions[self.variants]

    def take_samples(self, rows: Ints) -> "Markers":
        return Markers(self.cohort.take_samples(rows), self.variants, self.machine)

    def calls(self, variants: Ints) -> Block:
        """Of ascending variants, with each dosage rounded unless it is a polyploid's."""

        def packed(_: Ints, block: Block) -> Block:
            if block.is_packed or genotypes.ploidy > 2:
                return block
            return Block(block.n_samples, pack(block.data, 0.5))

        genotypes, machine = self.cohort.genotypes, self.machine
        size = genotypes.block_size(machine)
        return join_blocks(list(genotypes.map(packed, variants, size, machine.threads)))

    def inbreeding(self) -> float:
        """The inbreeding coefficient F: the share of expected heterozygotes that are lacking."""
        tally = tally_of(self.calls(evenly(self.variants, INBREEDING_SNPS)))
        if not (expected := (tally.total * (1 - tally.mean / 2)).sum()):
            return 0.0
        if tally.codes is None:  # F raises a polyploid's variance by 1 + (ploidy − 1) F
            ploidy = self.cohort.genotypes.ploidy
            return float((tally.sum_squares.sum() / expected * ploidy / 2 - 1) / (ploidy - 1))
        return float(1 - tally.codes[ONE_COPY].sum() / expected)
