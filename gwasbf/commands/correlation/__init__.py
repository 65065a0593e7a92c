"""`correlation`: the genetic correlation of each pair of traits.

From the traits it is bivariate REML (Lee et al. 2012), and from scans, LD score regression.
"""

import pandas as pd
import pyarrow as pa

from gwasbf.commands.correlation import exact, iterative
from gwasbf.commands.correlation.from_sumstats import from_sumstats
from gwasbf.commands.correlation.pairs import Pair, pairs_of
from gwasbf.commands.correlation.rows import Row, log_rows, pair_row
from gwasbf.core.errors import UsageError
from gwasbf.core.progress import Progress
from gwasbf.grm.components import (
    VarianceComponents,
    from_files,
    from_kernels,
    without_copies_or_relatives,
)
from gwasbf.grm.matrices import FEWER_SAMPLES
from gwasbf.grm.solver import LARGEST_EXACT, choose_solver
from gwasbf.grm.standardized import kinship_features
from gwasbf.grm.supplied import kinship_roster
from gwasbf.options.commands.correlation import CorrelationOptions
from gwasbf.options.grm import EXACT
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import CORRELATION_REML, schema_of
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord
from gwasbf.study.loader import load_study
from gwasbf.study.study import Study
from gwasbf.study.trait_groups import keep_testable_traits


def _require_two_traits(study: Study) -> None:
    if len(study.traits) < 2:
        raise UsageError(
            f"a correlation needs two traits, and only {study.traits[0].name!r} can be analysed; "
            "give more in --pheno or --pheno-name"
        )


def _load(options: CorrelationOptions, machine: Machine) -> tuple[Study, VarianceComponents]:
    """The samples and the GRM are those that `heritability` takes."""
    kinship, limit = options.kinship, options.max_relatedness
    roster = None if kinship is None else kinship_roster(kinship, options, machine)
    study = load_study(options, machine, quantitative=True, roster=roster)
    _require_two_traits(study)
    if kinship is not None:
        return from_files([kinship], study, limit, machine, clipped=True)
    features = kinship_features(study.cohort, study.cohort.chosen, options.standardize, machine)
    grm = from_kernels(features, ["additive"], options.standardize, machine)
    return without_copies_or_relatives(study, features, limit, machine), grm


def _solver(
    pairs: list[Pair],
    n: int,
    grm: VarianceComponents,
    options: CorrelationOptions,
    machine: Machine,
) -> str:
    needed = exact.bytes_needed(pairs, n) + grm.held_bytes
    largest = 0 if any(map(exact.is_slow, pairs)) else LARGEST_EXACT
    solver = choose_solver(options, n, needed, machine, largest)
    if solver == EXACT:
        machine.require(needed, f"Bivariate REML of {n:,} samples", FEWER_SAMPLES)
    return solver


def correlation(options: CorrelationOptions, machine: Machine) -> pd.DataFrame | None:
    if options.sumstats:
        return from_sumstats(options, machine)
    study, grm = _load(options, machine)
    study, groups = keep_testable_traits(study)
    _require_two_traits(study)
    with deliver(options, study.inputs) as delivery:
        pairs = pairs_of(study, groups)
        fitted = [pair for pair in pairs if pair.obstacle is None]
        solver = _solver(fitted, int(study.phenotyped.sum()), grm, options, machine)
        if solver == EXACT:
            fits = exact.fit_pairs(fitted, grm, study)
        else:
            fits = iterative.fit_pairs(fitted, grm, options.seed, machine)
        found: dict[Pair, Row] = {}
        progress = Progress("Fitting pairs of traits", len(fitted), "pairs")
        for pair, row in fits:
            found[pair] = row
            progress.advance(1)
        rows = [pair_row(pair, grm.total_snps) | found.get(pair, {}) for pair in pairs]
        log_rows(rows)
        names = CORRELATION_REML if solver == EXACT else (*CORRELATION_REML, "mc_se")
        delivery.rows.write_table(pa.Table.from_pylist(rows, schema_of(names)))
        delivery.record = RunRecord(
            counts=study.cohort.counts, covariates=study.covariates.names, solver=solver
        )
    return delivery.frame()
