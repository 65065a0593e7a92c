"""LD scores from genotypes: each SNP's sum of r² with the SNPs within a window, itself included.

Unlinked SNPs have a mean r² of b, which is 1/(n − 1) by chance. Each pair counts for
(r² − b)/(1 − b), as in LDSC. Among relatives or several populations b is larger, and most so at the
SNPs that stratification inflates, which would then pass for heritability. There, b is measured for
each SNP on other chromosomes.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.progress import Progress
from gwasbf.grm.standardized import StandardizedSnps, standardized
from gwasbf.ld_score.scores import SHORTEST_WINDOW_KB, LdScores
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import Cohort
from gwasbf.study.sex_linkage import evenly

LEAST_MAF = 0.01
FEWEST_SAMPLES, ENOUGH_SAMPLES, MOST_SAMPLES = 100, 500, 2000
MOST_PRODUCTS = 2e12  # pairs × samples, beyond which only ENOUGH_SAMPLES are used
WINDOWS_KB = (SHORTEST_WINDOW_KB, 2000, 5000, 10_000, 20_000, 50_000, 100_000, 1_000_000)
BEYOND_WINDOW = 0.02  # the share of the LD that may lie there
STRUCTURED = 1.02  # the mean r² of unlinked SNPs over that of chance
SURVEYED, UNLINKED, TILE = 3000, 1000, 256  # SNPs
_APART = 2**42  # bases between the starts of chromosomes, laid along one line


@dataclass(frozen=True)
class _Panel:
    """Its SNPs are numbered along the genome."""

    snps: StandardizedSnps
    variants: Ints
    coordinate: Ints
    machine: Machine

    @property
    def chromosome(self) -> Ints:
        return self.coordinate // _APART

    def with_samples(self, most: int) -> "_Panel":
        rows = evenly(np.arange(self.snps.n_samples), most)
        return replace(self, snps=self.snps.take_samples(rows))

    def read(self, which: Ints | slice) -> Floats:
        """SNPs × samples, centred and of length 1. A SNP that does not vary here is all 0."""
        genotypes, wanted = self.snps.genotypes, self.variants[which]
        ascending, work = np.sort(wanted), partial(self.snps.standardize, dtype=np.float32)
        parts = genotypes.map(work, ascending, genotypes.block_size(self.machine), 1)
        rows = np.concatenate(list(parts))[np.searchsorted(ascending, wanted)]
        rows -= rows.mean(axis=1, keepdims=True)
        length = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        return rows / np.where(length > 0.01, length, np.inf)[:, None]


def _open_panel(cohort: Cohort, machine: Machine) -> _Panel:
    genome, origin = cohort.genome, cohort.genotypes.files[0]
    if (n := len(cohort.sex)) < FEWEST_SAMPLES:
        raise GwasbfError(
            f"{origin} has {n} samples, and LD scores need {FEWEST_SAMPLES}; give a larger panel, "
            "or --ld-scores"
        )
    placed = genome.autosomal & (cohort.positions > 0) & ~genome.on_chromosome("0")
    snps = standardized(cohort, cohort.chosen[placed[cohort.chosen]], "unit", machine)
    if cohort.filters.maf is None:
        snps = snps.take(np.abs(snps.mean - 1) <= 1 - 2 * LEAST_MAF)
    if not len(snps):
        raise GwasbfError(
            f"{origin}: no common autosomal SNP with a position is left for the LD scores; give "
            "mapped SNPs, or loosen the filters"
        )
    coordinate = genome.chromosome[snps.variants].astype(np.int64) * _APART
    coordinate += cohort.positions[snps.variants]
    order = np.argsort(coordinate, kind="stable")
    return _Panel(snps, snps.variants[order], coordinate[order], machine)


def _survey(panel: _Panel, chosen: Ints) -> tuple[bool, float]:
    """Whether the samples are structured, and the window that holds nearly all the LD."""
    rows, coordinate = panel.read(chosen), panel.coordinate[chosen]
    r2, chance = np.square(rows @ rows.T), 1 / (rows.shape[1] - 1)
    edges = np.searchsorted(coordinate, (coordinate // _APART + np.arange(2)[:, None]) * _APART)
    sums = np.zeros((len(r2), len(r2) + 1), np.float32)
    np.fill_diagonal(r2, 0)
    np.cumsum(r2, axis=1, out=sums[:, 1:])

    def between(ends: Ints) -> Floats:
        return np.diff(np.take_along_axis(sums, ends.T, axis=1))[:, 0].astype(float)

    others, unlinked = len(r2) - (edges[1] - edges[0]), sums[:, -1] - between(edges)
    structured = others.min() >= UNLINKED / 10
    structured &= unlinked.sum() > STRUCTURED * chance * others.sum()
    floor = unlinked / others if structured else chance

    def excess(ends: Ints) -> Floats:
        return between(ends) - floor * (ends[1] - ends[0] - 1)

    # A SNP's r² of 1 with itself counts at the rate at which the others were sampled.
    whole = excess(edges).mean() + len(r2) / len(panel.variants)
    for kb in WINDOWS_KB:
        ends = np.searchsorted(coordinate, coordinate + 1000 * kb * np.array([[-1], [1]]))
        beyond = excess(edges) - excess(ends)
        if beyond.mean() - 3 * beyond.std() * np.sqrt(2 / len(r2)) <= BEYOND_WINDOW * whole:
            break
    return bool(structured), kb


def _tiles(panel: _Panel) -> Iterator[tuple[int, Floats]]:
    progress = Progress("Summing LD scores", len(panel.variants))
    for start in range(0, len(panel.variants), TILE):
        yield start, (rows := panel.read(slice(start, start + TILE)))
        progress.advance(len(rows))


def _sum_scores(panel: _Panel, first: Ints, unlinked: Ints | None) -> Floats:
    """`first` is the first SNP in each one's window. NaN for a SNP that does not vary."""
    count, chromosome = len(first), panel.chromosome
    sums, floor = np.zeros(count), np.full(count, 1 / (panel.snps.n_samples - 1))
    held: deque[tuple[int, Floats]] = deque()
    far = None if unlinked is None else panel.read(unlinked)
    for start, rows in _tiles(panel):
        here = slice(start, start + len(rows))
        while held and held[0][0] + TILE <= first[start]:
            held.popleft()
        held.append((start, rows))
        for begin, earlier in held:
            skipped = max(first[start] - begin, 0)
            there = np.arange(begin + skipped, begin + len(earlier))
            r2 = np.square(rows @ earlier[skipped:].T)
            if there[0] < first[here][-1]:
                r2 *= there >= first[here, None]
            r2 = np.tril(r2, -1) if begin == start else r2
            sums[here] += r2.sum(axis=1)
            sums[there] += r2.sum(axis=0)
        sums[here] += np.where(rows.any(axis=1), 1, np.nan)
        if far is not None:
            apart = chromosome[here, None] != chromosome[unlinked]
            floor[here] = (np.square(rows @ far.T) * apart).sum(axis=1) / apart.sum(axis=1)
    members = np.searchsorted(first, np.arange(count), "right") - first
    return (sums - members * floor) / (1 - floor)


def scores_from_genotypes(
    cohort: Cohort, window_kb: float | None, seed: int, machine: Machine
) -> tuple[LdScores, Ints]:
    """Also returns each SNP's number among the variants."""
    whole = _open_panel(cohort, machine)
    panel, count = whole.with_samples(MOST_SAMPLES), len(whole.variants)
    chosen = np.sort(np.random.default_rng(seed).choice(count, min(count, SURVEYED), False))
    structured, reach = _survey(panel, chosen)
    if window_kb is not None and window_kb < reach > SHORTEST_WINDOW_KB:
        log.warning(
            f"LD reaches about {reach:,} kb here, so --ld-window-kb {window_kb:g} overstates h²."
        )
    window_kb = window_kb or reach
    first = np.searchsorted(panel.coordinate, panel.coordinate - int(1000 * window_kb))
    widths = np.arange(count) - first + 1
    panel = whole.with_samples(
        int(np.clip(MOST_PRODUCTS / widths.sum(), ENOUGH_SAMPLES, MOST_SAMPLES))
    )
    n = panel.snps.n_samples
    job = f"Summing LD within {window_kb:,g} kb"
    machine.require(4 * n * (widths.max() + 4 * TILE), job, "thin the SNPs with --extract")
    scores = _sum_scores(panel, first, evenly(chosen, UNLINKED) if structured else None)
    kept = ~np.isnan(scores)
    log.info(
        f"LD scores: {kept.sum():,} SNPs in {n:,} samples, averaging {scores[kept].mean():.3g} "
        f"within {window_kb:,.10g} kb{', less the LD of unlinked SNPs' if structured else ''}."
    )
    cohort.counts["ld_samples"], snps = n, whole.snps
    expected = snps.mean * (1 - snps.mean / 2) * cohort.ploidy.per_copy()
    inbreeding = float(np.median(snps.scale**2 / expected)) - 1
    chromosome, position = np.divmod(panel.coordinate[kept], _APART)
    found = LdScores(chromosome, position, scores[kept], np.ones(kept.sum()), window_kb, inbreeding)
    return found, panel.variants[kept]
