"""One window of one trait: from its genotypes to inclusion probabilities and credible sets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gwasbf.commands.finemap.columns import SCHEMA, empty_columns, fill_sets
from gwasbf.commands.finemap.products import Products, exact_products
from gwasbf.commands.finemap.rivals import Rivals
from gwasbf.commands.finemap.scan_tests import ScanTests
from gwasbf.commands.finemap.solved_products import SolvedProducts
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.log import log
from gwasbf.kernels.least_squares import REDUNDANT
from gwasbf.locus.sets import credible_sets, least_log10_bf, warn_of_fit
from gwasbf.locus.window_calls import WindowCalls
from gwasbf.locus.windows import Window
from gwasbf.models.fits import LinearProblem
from gwasbf.models.imputation import Calls
from gwasbf.models.null import Analysis
from gwasbf.options.commands.finemap import FinemapOptions
from gwasbf.options.grm import ITERATIVE
from gwasbf.parallel.machine import Machine
from gwasbf.stats.estimates import Note, note_text
from gwasbf.stats.susie import Fit, Problem, fit_susie
from gwasbf.study.held_genotypes import held_bytes
from gwasbf.study.study import Study

SLICE = 4096  # samples unpacked at once


def require_memory(analysis: Analysis, windows: Sequence[Window], machine: Machine) -> None:
    widest = max(windows, key=lambda window: len(window.variants))
    genotypes, size = analysis.study.cohort.genotypes, len(widest.variants)
    n = len(genotypes.samples)
    whitens = any(model.mixed or model.case_control for model in analysis.models)
    whole = size > n or (whitens and analysis.solver != ITERATIVE)
    unpacked = 4 * size * n if whole else 2 * size * min(n, SLICE)
    machine.require(
        2 * held_bytes(genotypes, size) + 8 * (unpacked + 2 * size * min(size, n)),
        f"Fine-mapping {size:,} SNPs in {widest}",
        "give a narrower --region or --flank-kb",
    )


def _used(calls: Calls, products: Products) -> Ints:
    """The SNPs that vary, and that the covariates do not explain."""
    squares = calls.tally.sum_squares[:, 0]
    return np.flatnonzero((squares > 0) & (products.sxx > REDUNDANT * squares))


def _at(rows: Ints, values: Floats, size: int) -> Floats:
    """0 in the other rows."""
    whole = np.zeros(size)
    whole[rows] = values
    return whole


class FineMapping:
    def __init__(self, study: Study, options: FinemapOptions, machine: Machine) -> None:
        self.study, self.options = study, options
        self.calls = WindowCalls(study.cohort, machine)

    def rows(
        self, window: Window, trait: LinearProblem | None, tests: ScanTests, rivals: Rivals
    ) -> pa.Table:
        if trait is None:
            log.warning(f"Skipping {window}: too few samples, or no variation, on its chromosome.")
            return SCHEMA.empty_table()
        variants, calls = self.calls.passing(
            window.variants, trait.group.members, rivals.of(window)
        )
        size = int(np.isin(variants, window.variants).sum())  # the rivals come last
        columns, notes = self._columns(window, calls, size, trait, tests.of(variants))
        columns["eaf"] = calls.tally.eaf[:, 0]
        described = self.study.cohort.genotypes.describe(variants[:size])
        cells = dict(zip(described.column_names, described.columns, strict=True))
        constant = {"trait": window.trait, "locus": window.locus, "n": calls.block.n_samples}
        cells |= {name: pa.repeat(value, size) for name, value in constant.items()}
        cells |= {name: pa.array(each[:size], from_pandas=True) for name, each in columns.items()}
        cells["note"] = pa.array(notes[:size], pa.string())
        return pa.table(cells).select(SCHEMA.names).cast(SCHEMA)

    def _fit_once(
        self, calls: Calls, trait: LinearProblem, products: Products, tests: ScanTests
    ) -> tuple[Ints, Fit | None]:
        if not len(used := _used(calls, products)):
            return used, None
        n, k = trait.group.regression.basis.shape
        problem = Problem(
            lambda b: products.gram_times(_at(used, b, len(calls)))[used],
            *(products.sxx[used], products.sxy[used], products.rss0, n - k),
            *(calls.tally.sum_squares[used, 0] / n, trait.noise, tests.inflation[used]),
        )
        options = self.options
        least = least_log10_bf(len(used), options.is_mixed)
        per_copy = self.study.cohort.ploidy.per_copy()
        prior_sd = [sd / per_copy for sd in options.prior_sd or ()]
        fit = fit_susie(problem, options.max_effects, prior_sd, least)
        fit = replace(fit, mean=fit.mean * per_copy)
        if trait.noise is None:
            return used, fit
        refitted = tests.take(used).refitted(problem.sxy / problem.sxx * per_copy)
        return used, replace(fit, mean=fit.mean * refitted)

    def _fit(self, calls: Calls, trait: LinearProblem, tests: ScanTests) -> tuple[Ints, Fit | None]:
        """The SNPs that can be fitted, and their fit."""
        if not len(calls):
            return np.empty(0, np.int64), None
        tests = tests.with_score_test(calls, trait)
        if trait.solve is None:
            return self._fit_once(calls, trait, exact_products(calls, trait, SLICE), tests)
        solved = SolvedProducts(calls, trait, SLICE)
        while True:
            used, fit = self._fit_once(calls, trait, solved.products(), tests)
            if fit is None or not solved.refine(_at(used, fit.pip, len(calls))):
                return used, fit

    def _columns(
        self, window: Window, calls: Calls, size: int, trait: LinearProblem, tests: ScanTests
    ) -> tuple[dict[str, Floats], list[str | None]]:
        """The first `size` SNPs are the window's own. A set with any other is not the window's."""
        columns, options = empty_columns(len(calls)), self.options
        used, fit = self._fit(calls, trait, tests)
        flags = np.where(calls.tally.sum_squares[:, 0] > 0, Note.COLLINEAR, Note.MONOMORPHIC)
        if fit is None:
            log.warning(f"{window} has no SNP that varies and passes the filters.")
            return columns, list(map(note_text, flags.tolist()))
        flags[used] = tests.notes[used] | (0 if fit.converged else Note.NOT_CONVERGED)
        notes = list(map(note_text, flags.tolist()))
        found = credible_sets(fit, calls.take(used), used < size, options)
        fill_sets(columns, notes, used, fit, found)
        warn_of_fit(str(window), fit, found, options.max_effects)
        return columns, notes
