"""A few rough axes of ancestry, along which a trait's variance may change."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.genotypes import Block, coding_values
from gwasbf.grm.source import GrmSource
from gwasbf.kernels.counts import tally_of
from gwasbf.kernels.packed import centre_calls, dense, pack, unpack
from gwasbf.stats.iterative.krylov import leading_span
from gwasbf.study.cohort import Cohort
from gwasbf.study.genotypes import Genotypes

AXES, SPARE_AXES, PASSES = 10, 6, 2
MOST_SNPS = 2000  # enough to show populations whose allele frequencies differ by much
FEWEST_SNPS, ONE_LOCUS = 1000, 20_000_000  # with fewer SNPs or bases, the axes would be haplotypes
COMMON = 0.05
SAVED_AXES = "ancestry"  # their name in a saved null
_PROBED_CALLS, _FEWEST_PROBES = 400_000, 50
_UNPACKED, _CACHED = 2**22, 2**19  # genotypes at once


def _spaced(variants: Ints, count: int) -> Ints:
    return variants[np.unique(np.linspace(0, len(variants) - 1, count).astype(np.int64))]


def _step(genotypes: Genotypes) -> int:
    return max(_UNPACKED // genotypes.widest, 16)


def _of_snps(genotypes: Genotypes, variants: Ints) -> Floats:
    """The SNPs are centred and not scaled, so that rare ones count for little."""
    n, rng = len(genotypes.samples), np.random.default_rng(0)

    def held(_: Ints, block: Block) -> tuple[Block, Floats]:
        calls = block if block.is_packed else Block(n, pack(block.data, 0.5))
        return calls, np.nan_to_num(coding_values("additive") - tally_of(calls).mean)

    parts = list(genotypes.map(held, _spaced(variants, MOST_SNPS), _step(genotypes), 1))

    def blocks() -> Iterator[Floats]:
        return (unpack(calls, values, np.float32) for calls, values in parts)

    def times(vectors: Floats) -> Floats:
        single = vectors.astype(np.float32)
        return np.asarray(sum(x.T @ (x @ single) for x in blocks()), np.float64)

    # The random start is over the SNPs, so that the order of the samples changes nothing.
    start = sum(
        x.T @ rng.standard_normal((len(x), AXES + SPARE_AXES), np.float32) for x in blocks()
    )
    return leading_span(times, np.linalg.qr(np.asarray(start, np.float64))[0], PASSES)


def _of_matrix(matrix: Floats) -> Floats:
    def times(vectors: Floats) -> Floats:
        image = matrix @ (vectors - vectors.mean(axis=0))
        return image - image.mean(axis=0)

    # Samples that are chosen by their own kinships, and not by their place.
    ranked = np.argsort(np.einsum("ij,ij->i", matrix, matrix), kind="stable")
    chosen = ranked[np.unique(np.linspace(0, len(ranked) - 1, 8 * AXES).astype(np.int64))]
    return leading_span(times, matrix[:, chosen], PASSES + 1)


def _strongest(span: Floats) -> Floats:
    return span[:, ::-1][:, :AXES]


def ancestry_axes(grm: GrmSource) -> Floats:
    """The cohort's samples × axes, strongest first, and 0 for a sample that the GRM lacks."""
    with threadpool_limits(1):  # the same bits under any --threads
        if (snps := grm.features) is not None:
            common = snps.variants[np.abs(snps.mean - 1) <= 1 - 2 * COMMON]
            span = _of_snps(snps.genotypes, common if len(common) >= FEWEST_SNPS else snps.variants)
        else:
            assert grm.kinship is not None
            span = _of_matrix(grm.kinship.matrix)
    axes = np.zeros((len(grm.members), min(AXES, span.shape[1])))
    axes[grm.members] = _strongest(span)
    return axes


def genome_wide_variants(cohort: Cohort) -> Ints:
    """The cohort's own autosomal SNPs, or none if they cover too little of the genome."""
    variants = np.flatnonzero(cohort.background.variants & cohort.genome.autosomal)
    if len(variants) < FEWEST_SNPS:
        return variants[:0]
    reach = np.ptp(cohort.genotypes.variants["pos"].to_numpy()[variants])
    is_one_locus = 0 < reach < ONE_LOCUS and not np.ptp(cohort.genome.chromosome[variants])
    return variants[:0] if is_one_locus else variants


def follows_ancestry(genotypes: Genotypes, variants: Ints, values: Floats) -> Bools:
    """For each centred column, whether some SNPs' mean χ² with it is beyond chance.

    That χ² grows with the samples, so a large cohort needs few SNPs. A VCF gives its first ones.
    """
    count = int(np.clip(_PROBED_CALLS // len(values), _FEWEST_PROBES, FEWEST_SNPS))
    probes = variants[:count] if genotypes.sequential else _spaced(variants, count)
    step = max(_CACHED // genotypes.widest, 2)

    def sums(_: Ints, block: Block) -> tuple[Floats, float]:
        x = centre_calls(dense(block))
        return ((x @ values) ** 2).sum(axis=0), float(np.vdot(x, x))

    with threadpool_limits(1):
        products, squares = map(sum, zip(*genotypes.map(sums, probes, step, 1), strict=True))
    return np.asarray(products > (1 + 4 * np.sqrt(2 / count)) * squares * (values**2).mean(axis=0))


def cohort_axes(genotypes: Genotypes, variants: Ints) -> Floats:
    """For a model without a GRM."""
    with threadpool_limits(1):
        return _strongest(_of_snps(genotypes, variants))
