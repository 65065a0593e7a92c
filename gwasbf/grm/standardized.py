"""The standardized genotypes X behind the GRM K = XXᵀ/S, read block by block as they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import NO_CALL, Block, coding_values
from gwasbf.core.log import log
from gwasbf.core.progress import Progress
from gwasbf.kernels.counts import SampleGroups, coded_moments
from gwasbf.kernels.packed import hard_calls, unpack
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import Cohort
from gwasbf.study.genotypes import Genotypes

FEATURE_BYTES = 48 * 2**20  # in a block
DOMINANCE_NEEDS = {"unit": "all three genotypes", "hwe": "a heterozygote"}  # of a SNP, by scaling


class NoDominanceError(GwasbfError):
    """No SNP can show dominance."""


def standardize_block(
    block: Block, mean: Floats, scale: Floats, slope: Floats | None = None, dtype: type = np.float64
) -> Floats:
    """(count − mean) / scale, or for dominance (heterozygous − slope × count − mean) / scale.

    A missing call gives 0. Dominance uses hard calls.
    """
    if slope is None:
        values = coding_values("additive") if block.is_packed else block.data
    else:
        block = hard_calls(block)
        values = coding_values("heterozygous") - slope[:, None] * coding_values("additive")
    standard = (values - mean[:, None]) / scale[:, None]
    standard[np.isnan(standard)] = 0
    return unpack(block, standard, dtype) if block.is_packed else standard.astype(dtype)


@dataclass(frozen=True)
class StandardizedSnps:
    """Missing calls take the SNP's mean. Means and scales stay when samples are dropped."""

    genotypes: Genotypes
    variants: Ints  # ascending
    mean: Floats
    scale: Floats
    slope: Floats | None = None  # for dominance, as `standardize_block` takes it

    def __len__(self) -> int:
        return len(self.variants)

    @property
    def n_samples(self) -> int:
        return len(self.genotypes.samples)

    def take(self, which: np.ndarray) -> "StandardizedSnps":
        """Some of the SNPs, by mask or by ascending indices."""
        slope = None if self.slope is None else self.slope[which]
        return StandardizedSnps(
            self.genotypes, self.variants[which], self.mean[which], self.scale[which], slope
        )

    def take_samples(self, rows: Ints) -> "StandardizedSnps":
        return replace(self, genotypes=self.genotypes.take_samples(rows))

    def standardize(self, variants: Ints, block: Block, dtype: type = np.float64) -> Floats:
        part = self.take(np.searchsorted(self.variants, variants))
        return standardize_block(block, part.mean, part.scale, part.slope, dtype)

    def blocks(self, dtype: type = np.float64, label: str | None = None) -> Iterator[Floats]:
        """SNPs × samples, in order. `label` names the pass for the progress bar."""
        widest = self.genotypes.widest
        per_snp = 12 * widest if self.genotypes.has_dosages else 4 * self.n_samples + widest // 4
        size = min(max(FEATURE_BYTES // per_snp, 64), 2048)
        progress = Progress(label, len(self)) if label else None
        return self.genotypes.map(
            partial(self.standardize, dtype=dtype), self.variants, size, 1, progress
        )

    def matrix(self, out: Floats | None = None) -> Floats:
        """All of them at once, SNPs × samples."""
        whole = np.empty((len(self), self.n_samples)) if out is None else out
        start = 0
        for block in self.blocks():
            whole[start : start + len(block)] = block
            start += len(block)
        return whole


def standardized(cohort: Cohort, variants: Ints, how: str, machine: Machine) -> StandardizedSnps:
    """Those of the variants that vary and pass QC, scaled over the cohort's samples.

    `how` is `unit` for variance 1, or `hwe` to divide by √(2p(1 − p)) as in Yang et al. 2010.
    A polyploid has its ploidy in place of that 2.
    """
    filters, genotypes = cohort.variant_filters, cohort.genotypes

    def measure(numbers: Ints, block: Block) -> tuple[Ints, Floats, Floats]:
        kept, tally = filters.polymorphic(block, cohort.genome.inheritance[numbers])
        mean, sum_squares = tally.mean[kept, 0], tally.sum_squares[kept, 0]
        expected = mean * (1 - mean / 2) * cohort.ploidy.per_copy()
        variance = expected if how == "hwe" else sum_squares / block.n_samples
        return numbers[kept], mean, np.sqrt(variance)

    progress = Progress("Counting alleles", len(variants))
    size = genotypes.block_size(machine)
    parts: list[tuple[Ints, Floats, Floats]] = [(variants[:0], np.empty(0), np.empty(0))]
    parts += genotypes.map(measure, variants, size, machine.workers, progress)
    kept, mean, scale = (np.concatenate(part) for part in zip(*parts, strict=True))
    return StandardizedSnps(genotypes, kept, mean, scale)


def autosomal_features(
    cohort: Cohort, variants: Ints, how: str, machine: Machine, purpose: str
) -> StandardizedSnps:
    """The variants that are autosomal, polymorphic and pass QC. `purpose` is for messages."""
    autosomal = variants[cohort.genome.autosomal[variants]]
    features = standardized(cohort, autosomal, how, machine)
    left_out = (
        f"{len(variants) - len(autosomal):,} are not autosomal and "
        f"{len(autosomal) - len(features):,} are monomorphic or fail a filter"
    )
    if not len(features):
        raise GwasbfError(
            f"{cohort.genotypes.files[0]}: no SNP is left for the {purpose}: {left_out}; "
            "give autosomal SNPs, or loosen the filters"
        )
    log.info(f"The {purpose} uses {len(features):,} of {len(variants):,} SNPs: {left_out}.")
    return features


def kinship_features(
    cohort: Cohort, variants: Ints, how: str, machine: Machine
) -> StandardizedSnps:
    features = autosomal_features(cohort, variants, how, machine, "kinship")
    cohort.counts["kinship_snps"] = len(features)
    return features


def _dominance_terms(codes: Ints, how: str) -> tuple[Floats, Floats, Floats]:
    """Mean, variance and slope, from 4 × variants counts. The variance is 0 with no dominance."""
    values = np.stack([coding_values("additive"), coding_values("heterozygous")])
    sums, products = coded_moments(codes, values)
    classes = np.delete(codes, NO_CALL, axis=0)
    count, heterozygous = sums / np.maximum(classes.sum(axis=0), 1)
    if how == "hwe":
        expected = count * (1 - count / 2)
        return count**2 / 2, expected**2 * (heterozygous > 0), 1 - count
    slope = products[0, 1] / np.where(products[0, 0] > 0, products[0, 0], 1)
    # A line through two classes leaves nothing but rounding.
    residual = (products[1, 1] - slope * products[0, 1]) * (classes > 0).all(axis=0)
    return heterozygous - slope * count, residual / codes.sum(axis=0), slope


def dominance_features(additive: StandardizedSnps, how: str, machine: Machine) -> StandardizedSnps:
    """Dominance deviations: being heterozygous, less what the allele count predicts of it.

    `hwe` takes that regression and the scale from Hardy–Weinberg proportions (Zhu et al. 2015), and
    `unit` from the samples. SNPs that cannot show dominance are left out.
    """
    genotypes = additive.genotypes
    if genotypes.ploidy > 2:
        raise NoDominanceError(
            f"{genotypes.files[0]} has a ploidy of {genotypes.ploidy}, and the dominance kernel is "
            "a diploid's; leave dominance out"
        )
    everyone = SampleGroups(np.ones((1, additive.n_samples), np.bool_))
    parts = genotypes.map(
        lambda _, block: everyone.count_codes(block)[:, :, 0],
        additive.variants,
        genotypes.block_size(machine),
        machine.threads,
        Progress("Counting heterozygotes", len(additive)),
    )
    mean, variance, slope = _dominance_terms(np.concatenate(list(parts), axis=1), how)
    if not (variance > 0).any():
        raise NoDominanceError(
            f"{genotypes.files[0]}: no SNP has {DOMINANCE_NEEDS[how]}, so dominance cannot be told "
            "from additive effects (as in inbred lines); leave dominance out"
        )
    features = StandardizedSnps(genotypes, additive.variants, mean, np.sqrt(variance), slope)
    return features.take(variance > 0)
