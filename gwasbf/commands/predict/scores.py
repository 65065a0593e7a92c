"""`predict --weights`: polygenic scores, as sums of weights over each sample's alleles."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.predict.score_matching import match_score
from gwasbf.core.alleles import COUNTED
from gwasbf.core.arrays import Bools, Floats, Ints, as_bools
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.errors import UsageError
from gwasbf.core.genotypes import Block
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.core.progress import Progress
from gwasbf.io.score_files import ScoreFile, read_score_files
from gwasbf.kernels.packed import dense
from gwasbf.options.commands.predict import PredictOptions
from gwasbf.options.kinds import paths_among
from gwasbf.parallel.machine import Machine
from gwasbf.prediction.matching import CODE_ALIKE
from gwasbf.prediction.target_samples import POORLY_CALLED
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord, Section
from gwasbf.results.tables import table_of
from gwasbf.study.cohort import Cohort, load_cohort
from gwasbf.study.ploidy import HETEROGAMETIC, IN_BOTH_SEXES, IN_ONE_SEX
from gwasbf.study.variant_matching import Matches
from gwasbf.study.variant_matching.counted_alleles import require_same_alleles
from gwasbf.study.variant_matching.pairing import ABSENT
from gwasbf.study.variant_matching.scan_rows import frequencies_of

FEWEST_FOR_MEANS = 50  # called samples. With fewer, the file's frequency fills a missing call.


@dataclass(frozen=True)
class _Summer:
    """Sums a block of genotypes."""

    file: ScoreFile
    found: Matches
    cohort: Cohort
    rows: Ints  # those that are matched, in the order of their variants
    variants: Ints  # of those rows
    swapped: Bools  # of those rows

    def _copies(self, span: slice, numbers: Ints, block: Block) -> tuple[Floats, Floats]:
        """Rows × samples, with NaN for a missing call; and the most copies that each can have."""
        counts = dense(block)
        if len(variants := self.variants[span]) > len(numbers):
            counts = counts[np.searchsorted(numbers, variants)]
        if (any_other := self.found.any_other[self.rows[span]]).any():
            counts[any_other[:, None] & (counts > 0.5)] = np.nan
        counts[self.swapped[span]] = 2 - counts[self.swapped[span]]
        kinds, most = (
            self.cohort.genome.inheritance[variants],
            np.full((len(counts), 1), float(self.cohort.genotypes.ploidy)),
        )
        for kind in {*IN_ONE_SEX, Inheritance.MT} & set(kinds):
            carriers = self.cohort.sex == HETEROGAMETIC[kind] if kind in IN_ONE_SEX else True
            most = np.where(kinds[:, None] == kind, 1.0 * carriers, most)
        return counts, most

    def _means(self, span: slice, values: Floats, called: Bools) -> Floats:
        """As in an allele frequency, a male's one X counts for half of a female's two."""
        means = values.sum(axis=1) / np.maximum(called.sum(axis=1), 1)
        for kind in IN_BOTH_SEXES:
            if (rows := self.cohort.genome.inheritance[self.variants[span]] == kind).any():
                copies = 2.0 - (self.cohort.sex == HETEROGAMETIC[kind])
                means[rows] = values[rows] @ copies / np.maximum(called[rows] @ copies, 1)
        return means

    def __call__(self, numbers: Ints, block: Block) -> tuple[Floats, Ints, Ints]:
        """Scores × samples; each sample's missing calls; and the rows that nothing could fill."""
        span = slice(*np.searchsorted(self.variants, [numbers[0], numbers[-1] + 1]))
        file, rows = self.file, self.rows[span]
        counts, most = self._copies(span, numbers, block)
        if (most != 2).any():
            counts = np.where(most > 0, counts * most / 2, np.nan)
        called = ~np.isnan(counts)
        n_called, eaf = called.sum(axis=1), file.eaf[rows]
        stated = (n_called < FEWEST_FOR_MEANS) & ~np.isnan(eaf)
        missing = ~called & (most > 0)
        counts[~called] = 0
        ploidy, sums = most.max(axis=1), file.base[:, rows] @ (n_called + stated > 0)[:, None]
        terms = [(file.slope[:, rows], counts, ploidy * eaf)]
        if file.bend[:, rows].any():
            terms.append((file.bend[:, rows], np.maximum(counts - 1, 0), (ploidy - 1) * eaf**2))
        gappy = missing.any(axis=1)
        for weights, values, expected in terms:
            mean = np.where(stated, expected, self._means(span, values, called))
            sums = sums + weights @ values + (weights * mean)[:, gappy] @ missing[gappy]
        return sums, missing.sum(axis=0), rows[(n_called == 0) & ~stated & gappy]


def _sum(file: ScoreFile, found: Matches, cohort: Cohort, machine: Machine) -> tuple[Floats, Ints]:
    """Scores × samples, and the number of rows at which each sample has a call."""
    genotypes, used = cohort.genotypes, np.flatnonzero(found.variants != ABSENT)
    used = used[np.argsort(found.variants[used], kind="stable")]
    summer = _Summer(file, found, cohort, used, found.variants[used], found.swapped[used])
    n, distinct = len(genotypes.samples), np.unique(summer.variants)
    sums, missing, uncalled = np.zeros((len(file.names), n)), np.zeros(n, np.int64), []
    size = max(genotypes.block_size(machine, as_floats=True) // 4, 1)
    progress = Progress("Scoring", len(distinct))
    for part, gaps, rows in genotypes.map(summer, distinct, size, machine.threads, progress):
        sums += part
        missing += gaps
        uncalled += rows.tolist()
    if uncalled:
        found.status[uncalled] = "absent"
        log.warning(
            f"{len(uncalled):,} of the matched SNPs have no call in any sample, and count as "
            f"absent: {some(file.variants['snp'].take(uncalled[:4]).to_pylist(), 3)}."
        )
    called = len(used) - missing
    is_poor = called < (1 - POORLY_CALLED) * (len(used) - len(uncalled))
    if len(poor := genotypes.samples.iid[is_poor]):
        log.warning(
            f"{len(poor):,} samples ({some(poor[:4], 3)}) lack over {POORLY_CALLED:.0%} of their "
            "calls, so their scores lie too near the mean."
        )
    return np.where(called > 0, sums, np.nan), called


def _check_counted_alleles(
    file: ScoreFile, found: Matches, cohort: Cohort, machine: Machine
) -> None:
    unnamed = as_bools(pc.equal(file.variants["effect_allele"], COUNTED))
    if len(rows := np.flatnonzero(unnamed & (found.variants != ABSENT))):
        here, origin = (
            frequencies_of(cohort, found.variants[rows], machine),
            cohort.genotypes.files[0],
        )
        require_same_alleles(here, file.eaf[rows], origin, "the score", CODE_ALIKE)


def apply_weights(options: PredictOptions, machine: Machine) -> pd.DataFrame | None:
    files = [
        f for source in options.weights for f in read_score_files(source, options.weight_columns)
    ]
    names = [name for file in files for name in file.names]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f"--weights: two scores are named {twice[0]!r}; apply them one at a time")
    cohort = load_cohort(options, machine)
    samples = cohort.genotypes.samples
    if cohort.genotypes.ploidy > 2 and any(file.bend.any() for file in files):
        raise UsageError(
            "--weights has dominant or recessive weights, which are a diploid's; give a polyploid "
            "additive ones"
        )
    machine.require(100 * len(names) * len(samples), "Scoring", "apply fewer scores at once")
    with deliver(options, [*paths_among(options.weights), *cohort.inputs], names) as delivery:
        listing = delivery.open_table(options.matches) if options.matches else None
        tables, statuses, traits = [], [], dict[str, Section]()
        for file in files:
            found = match_score(file, cohort, options)
            if options.ambiguous != "keep":
                _check_counted_alleles(file, found, cohort, machine)
            sums, called = _sum(file, found, cohort, machine)
            for name, score in zip(file.names, sums, strict=True):
                cells = {"trait": name, "genetic": score, "n_snps": called}
                tables.append(table_of(samples.id_columns() | cells))
                traits[name] = {"score_snps": Counter(found.status.tolist())}
            if listing:
                fates = {"status": found.status, "trait": ",".join(file.names)}
                statuses.append(table_of(file.variants.to_pydict() | fates))
        if listing:
            listing.write_table(pa.concat_tables(statuses))
        delivery.rows.write_table(pa.concat_tables(tables))
        delivery.record = RunRecord(counts=cohort.counts, traits=traits)
    return delivery.frame()
