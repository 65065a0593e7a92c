"""Dosages from a VCF record's DS, GP or HDS values.

Values come as values × samples, with NaN for one that is missing or that a sample has no place for.
Dosages go out as ALT alleles × samples, from 0 to the file's ploidy.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.io.genotypes.polyploids import genotype_copies

MOST_PROBABILITY = 1.1  # of a sum of probabilities, each rounded to as little as one decimal


class SampleFault(ValueError):
    """What is wrong, and with which sample."""

    def __init__(self, sample: int, fault: str) -> None:
        super().__init__(fault)
        self.sample = sample


def refuse(faulty: Bools, fault: str) -> None:
    if np.count_nonzero(faulty):  # quicker than `any`, for a few hundred samples
        raise SampleFault(int(np.atleast_2d(faulty).any(0).argmax()), fault)


class CallPloidy(NamedTuple):
    """What GT shows of each sample. A sample without a call may be in none of these."""

    haploid: Bools
    complete: Bools  # with all the file's copies
    half_written: Bools  # haploid, but written as half of a diploid call
    copies: int = 2  # the file's ploidy

    @classmethod
    def unknown(cls, n_samples: int, copies: int) -> "CallPloidy":
        nobody = np.zeros(n_samples, np.bool_)
        return cls(nobody, nobody, nobody, copies)


def _has_exactly(values: Floats, count: int) -> Bools:
    absent = np.isnan(values)
    if len(values) < count:
        return np.zeros(values.shape[1], np.bool_)
    return ~np.logical_or.reduce(absent[:count]) & np.logical_and.reduce(absent[count:])


def _has_any(values: Floats) -> Bools:
    return ~np.logical_and.reduce(np.isnan(values))


def from_ds(values: Floats, n_alts: int, ploidy: CallPloidy) -> Floats:
    if n_alts > 1 or len(values) > 1:
        uneven = _has_any(values) & ~_has_exactly(values, n_alts)
        refuse(uneven, "a DS without one value for each ALT allele")
    dosages = values[:n_alts]
    refuse((dosages < 0) | (dosages > ploidy.copies), f"a dosage outside 0 to {ploidy.copies}")
    haploid, halves = ploidy.haploid, ploidy.half_written
    # A writer that keeps two places for a haploid call may keep the diploid scale too.
    if np.count_nonzero(halves) and not (dosages[:, halves] > 1).any():
        haploid = haploid | halves
    if np.count_nonzero(haploid):
        refuse((dosages > 1) & haploid, "a haploid GT but a DS above 1")
        dosages[:, haploid] *= ploidy.copies
    return dosages


def from_gp(values: Floats, n_alts: int, ploidy: CallPloidy) -> Floats:
    """Probabilities are scaled to sum to 1. All zeros is the Oxford tools' missing call."""
    n_genotypes = math.comb(n_alts + ploidy.copies, n_alts)
    complete = _has_exactly(values, n_genotypes)
    haploid = _has_exactly(values, n_alts + 1) & ~ploidy.complete
    refuse(_has_any(values) & ~(complete | haploid), "a GP without one value for each genotype")
    refuse((values < 0) | (values > 1), "a GP outside 0 to 1, such as phred-scaled ones are")
    chances = np.nan_to_num(values)
    total = chances.sum(0)
    refuse(total > MOST_PROBABILITY, "a GP whose probabilities sum to more than 1")
    dosages = ploidy.copies * chances[1 : n_alts + 1]
    if complete.any():
        copies = genotype_copies(n_alts + 1, ploidy.copies)[1:]
        dosages = np.where(complete, copies @ chances[:n_genotypes], dosages)
    return np.minimum(dosages / np.where(total > 0, total, np.nan), ploidy.copies)


def from_hds(values: Floats, n_alts: int, ploidy: CallPloidy) -> Floats:
    """A value for each haplotype. No standard orders them where there are several ALT alleles."""
    given = _has_any(values)
    refuse(given & (n_alts > 1), "an HDS at a site with several ALT alleles")
    complete = _has_exactly(values, ploidy.copies)
    haploid = _has_exactly(values, 1) & ~ploidy.complete
    refuse(given & ~(complete | haploid), "an HDS without one value for each haplotype")
    refuse((values < 0) | (values > 1), "an HDS outside 0 to 1")
    return np.where(complete, values[: ploidy.copies].sum(0), ploidy.copies * values[0])[None]


DOSAGES_FROM = {"DS": from_ds, "GP": from_gp, "HDS": from_hds}
