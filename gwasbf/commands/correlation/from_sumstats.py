"""The genetic correlation of two scans, by LD score regression."""

import dataclasses
import itertools
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gwasbf.commands.correlation.rows import LOW_H2, log_rows
from gwasbf.core.errors import UsageError
from gwasbf.core.log import log
from gwasbf.ld_score.scans import Scan, load_scans
from gwasbf.ld_score.scores import LdScores, NoRegressionError
from gwasbf.options.commands.correlation import CorrelationOptions
from gwasbf.options.ld_scores import LDSC
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import CORRELATION, schema_of
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord
from gwasbf.stats.ld_score_regression import genetic_correlation


def _pair_row(pair: tuple[Scan, Scan], scores: LdScores) -> dict[str, Any]:
    """All three regressions use the SNPs that both scans have, so that their errors cancel."""
    used = pair[0].used & pair[1].used
    row = {"trait_1": pair[0].trait, "trait_2": pair[1].trait, "method": LDSC, "n_snps": used.sum()}
    try:
        design = scores.design(used)
    except NoRegressionError as error:
        log.warning(f"There is no correlation for {pair[0].trait}, {pair[1].trait}: {error.why}.")
        return row | {"note": error.note}
    z = np.array([scan.z[used] for scan in pair], float)
    n = np.array([scan.effective_n(used) for scan in pair])
    first, second = map(design.heritability, z, n)
    line = design.covariance(z, n, first, second)
    strength = line.slope.neg_log10_p(sides=2)
    row |= {"p": 10**-strength, "neg_log10_p": strength}
    row |= {"intercept": line.intercept.estimate, "intercept_se": line.intercept.se}
    for name, scan, own in zip(("h2_1", "h2_2"), pair, (first, second), strict=True):
        row[name] = None if np.isnan(scan.worth) else own.slope.estimate
    found = genetic_correlation(line.slope, first.slope, second.slope)
    return row | (dataclasses.asdict(found) if found else {"note": LOW_H2})


def from_sumstats(options: CorrelationOptions, machine: Machine) -> pd.DataFrame | None:
    scans, reference, inputs = load_scans(options, True, options.seed, machine)
    if len(scans) < 2:
        raise UsageError("give two traits: repeat --sumstats, or give a scan of several traits")
    with deliver(options, inputs) as delivery:
        rows = [_pair_row(pair, reference.scores) for pair in itertools.combinations(scans, 2)]
        log_rows(rows)
        delivery.rows.write_table(pa.Table.from_pylist(rows, schema_of(CORRELATION)))
        traits = {scan.trait: scan.counts for scan in scans}
        delivery.record = RunRecord(counts=reference.counts, traits=traits)
    return delivery.frame()
