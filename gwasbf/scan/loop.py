"""The scan loop: block → filters → models → estimates. Every model and format goes through it."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.genotypes import MALE, ONE_COPY, Block
from gwasbf.core.progress import Progress
from gwasbf.kernels.counts import SampleGroups
from gwasbf.models.fits import NullFit, rarest_class
from gwasbf.parallel.machine import Machine
from gwasbf.scan.plan import Plan, Segment
from gwasbf.scan.reordering import in_file_order
from gwasbf.scan.tested import DROPPED_ROWS, Tested
from gwasbf.stats.bayes_factors import posterior_probability
from gwasbf.stats.estimates import EVERY_CELL, Cells, Estimates, Note, Strong
from gwasbf.study.ploidy import Alleles
from gwasbf.study.study import Study

Result = TypeVar("Result")

LOW_COUNT = 10
MOST_ROWS = 2**15  # variants × traits in a block: its columns then stay in the cache
LONGER_ON_A_CLUSTER = 5  # times a slow model's block, since each task costs Dask some milliseconds
_PER_COPY = {"beta": 1, "se": 1, "beta_main": 1, "sxx": -2}  # by the power of an effect's unit


class _Counted(NamedTuple):
    """A block as one fit sees it, without the variants that none of its traits keeps."""

    rows: Ints
    block: Block
    alleles: Alleles
    as_read: Alleles  # before any coding made hard calls of the dosages
    passed: Bools  # all the block's variants × the fit's groups


class BlockTester:
    def __init__(self, study: Study, segment: Segment) -> None:
        cohort = study.cohort
        self.fits, self.untestable = segment.fits, segment.untestable
        self.n_traits = len(study.traits)
        self.filters, self.inheritance = cohort.variant_filters, cohort.genome.inheritance
        self.has_dosages = cohort.genotypes.has_dosages
        self.ploidy = cohort.ploidy
        self.males = SampleGroups((cohort.sex == MALE)[None])

    def __call__(self, variants: Ints, block: Block) -> Tested:
        counts: Counter[str] = Counter()
        inheritance, stop = self.inheritance[variants], int(variants[-1]) + 1
        passed = np.ones(len(block), np.bool_)
        for option, failed in self.filters.failures_of_calls(block, inheritance).items():
            counts[f"variants_dropped_by_{option}"] = int((failed & passed).sum())
            passed &= ~failed
        if not passed.all():
            variants, block, inheritance = variants[passed], block.take(passed), inheritance[passed]
        haploid = (inheritance == Inheritance.X) | (inheritance == Inheritance.Y)
        if haploid.any():
            codes = self.males.count_codes(block.take(haploid))
            counts["heterozygous_male_calls"] = int(codes[ONE_COPY].sum())
        return self._test(variants, block, counts, stop)

    def _test(self, variants: Ints, block: Block, counts: Counter[str], stop: int) -> Tested:
        shape = (len(block), self.n_traits)
        estimates = Estimates(np.zeros(shape, np.int64), {"n": np.zeros(shape)})
        tested = Tested(variants, estimates, np.ones(shape, np.bool_), counts, stop)
        for index, note in self.untestable.items():
            estimates.notes[:, index] = note
        for fit in self.fits:
            counted = self._count(fit, variants, block, counts)
            tested.kept[:, fit.traits] = counted.passed[:, fit.group_of_trait]
            if len(counted.rows):
                self._fill(estimates, fit.for_variants(variants[counted.rows]), counted)
        return tested

    def _count(self, fit: NullFit, variants: Ints, block: Block, counts: Counter[str]) -> _Counted:
        inheritance = self.inheritance[variants]

        def count(block: Block) -> Alleles:
            tally = fit.samples.tally(block)
            return self.ploidy.alleles(block, inheritance, fit.samples.members, tally)

        alleles = as_read = count(block)
        if fit.spec.coding != "additive" and not block.is_packed:
            block = self.ploidy.classes(block)
            alleles = count(block)
        passed = np.ones(alleles.copies.shape, np.bool_)
        for option, failed in self.filters.failures_of_frequency(as_read).items():
            dropped = (failed & passed).sum(axis=0)[fit.group_of_trait]
            counts[f"rows_dropped_by_{option}"] += int(dropped.sum())
            passed &= ~failed
        rows = np.flatnonzero(passed.any(axis=1))
        if len(rows) < len(block):
            block, alleles, as_read = block.take(rows), alleles.take(rows), as_read.take(rows)
        return _Counted(rows, block, alleles, as_read, passed)

    def _fill(self, into: Estimates, fit: NullFit, counted: _Counted) -> None:
        found = fit.test_snps(counted.block, counted.alleles.tally)
        self._describe(found, fit, counted, EVERY_CELL)
        if found.notes.shape == into.notes.shape and fit.traits == sorted(fit.traits):
            into.notes, into.columns = found.notes, found.columns
            return
        for name in found.columns.keys() - into.columns.keys():
            into.columns[name] = np.full(into.notes.shape, np.nan)
        into.put(np.ix_(counted.rows, np.array(fit.traits)), found)

    def _describe(self, found: Estimates, fit: NullFit, counted: _Counted, cells: Cells) -> None:
        at, columns, spec = fit.by_group(cells), found.columns, fit.spec
        tally = counted.alleles.tally
        columns.setdefault("n", tally.n[at])
        alleles = counted.as_read if self.ploidy.level > 2 else counted.alleles
        columns |= {"eaf": alleles.tally.eaf[at], "mac": alleles.mac[at]}
        if (per_copy := self.ploidy.per_copy(spec.coding)) != 1:
            for name in columns.keys() & _PER_COPY:
                columns[name] = columns[name] * per_copy ** _PER_COPY[name]
        columns["ppa"] = posterior_probability(columns["log10_bf"], spec.priors.prior_prob)
        if fit.variance_left is not None and "pve" in columns:  # a share of the whole trait
            columns["pve"] = columns["pve"] * fit.variance_left[cells.columns]
        has_test = ~np.isnan(columns["neg_log10_p"])
        found.mark(has_test & (columns["mac"] < LOW_COUNT), Note.LOW_MAC)
        if tally.codes is not None and spec.coding != "additive":
            rare = rarest_class(tally.codes, spec.coding)[at] < LOW_COUNT
            found.mark(has_test & rare, Note.RARE_GENOTYPE)
        if self.has_dosages:
            columns["info"] = counted.as_read.info[at]


class StrongTester(BlockTester):
    """For --max-p: it lists the rows that reach a −log10 p, and counts each trait's tests."""

    def __init__(self, study: Study, segment: Segment, least: float) -> None:
        super().__init__(study, segment)
        self.least = least

    def _test(self, variants: Ints, block: Block, counts: Counter[str], stop: int) -> Tested:
        none, tests = np.zeros((0, 1), np.int64), np.zeros(self.n_traits, np.int64)
        pieces = [Tested(variants[:0], Estimates(none), none > 0, counts, 0, variants[:0], tests)]
        rows = len(block) * len(self.untestable)
        for fit in self.fits:
            counted = self._count(fit, variants, block, counts)
            if len(passed := counted.passed[counted.rows]):
                of = fit.group_of_trait
                own = fit.for_variants(variants[counted.rows])
                strong = own.test_strong(counted.block, counted.alleles.tally, self.least)
                has_test = strong.has_test if passed.all() else strong.has_test & passed[:, of]
                tests[fit.traits] = len(passed) if has_test.all() else has_test.sum(axis=0)
                rows += int(passed.sum(axis=0)[of].sum())
                strong = strong.only(passed[strong.rows, of[strong.columns]])
                pieces.append(self._listed(strong, fit, counted, variants))
        counts[DROPPED_ROWS] = rows - sum(len(piece.variants) for piece in pieces)
        return Tested.join(pieces, stop)

    def _listed(self, strong: Strong, fit: NullFit, counted: _Counted, variants: Ints) -> Tested:
        rows, columns, found, _ = strong
        self._describe(found, fit, counted, Cells(rows, columns))
        kept, traits = np.ones((len(rows), 1), np.bool_), np.array(fit.traits)[columns]
        return Tested(variants[counted.rows[rows]], found, kept, Counter(), 0, traits)


def scan(
    plan: Plan,
    finish: Callable[[Tested], Result],
    machine: Machine,
    label: str = "Scanning",
    *,
    in_order: bool = True,
    least: float | None = None,
    most_rows: int = MOST_ROWS,
) -> Iterator[Result]:
    """Each block's results in file order, if that is wanted. `finish` runs in the workers too.

    With `least`, the results are lists of the rows whose −log10 p reaches it.
    """
    study = plan.study
    genotypes, n_traits = study.cohort.genotypes, len(study.traits)
    size = genotypes.block_size(machine, in_place=all(null.tests_in_place for null in plan.nulls))
    size = min(size, max(most_rows // n_traits // 10, 1) * 10)
    progress = Progress(label, sum(len(run) for _, run in plan.runs))

    def run(after: Callable[[Tested], Any]) -> Iterator[Any]:
        def run_segment(segment: Segment) -> Iterator[Any]:
            test = (
                BlockTester(study, segment)
                if least is None
                else StrongTester(study, segment, least)
            )
            longer = 1 if isinstance(machine.workers, int) else LONGER_ON_A_CLUSTER
            limits = [longer * fit.most_variants for fit in segment.fits]
            step = plan.block_variants or min([size, *limits])
            return genotypes.map(
                lambda *b: after(test(*b)), segment.variants, step, machine.workers, progress
            )

        # Through `map`, so that a segment's fits are let go before the next one's are built.
        return itertools.chain.from_iterable(map(run_segment, plan.segments()))

    if plan.in_file_order or not plan.runs or not in_order:
        return run(finish)
    windows = in_file_order(run(lambda tested: tested), plan.variants[::size])
    return map(finish, windows)
