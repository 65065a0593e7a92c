"""`meta`: several scans' evidence on each variant, combined."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gwasbf.commands.meta.combining import Combiner
from gwasbf.commands.meta.correlation import scan_correlation, scan_inflation
from gwasbf.commands.meta.rows import JointRows, MetaRows
from gwasbf.commands.meta.studies import check_table, studies_of
from gwasbf.commands.meta.union import Scan, Union
from gwasbf.core.alleles import COUNTED
from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.options.commands.meta import MetaOptions
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord, Section
from gwasbf.results.sumstats import open_sumstats
from gwasbf.study.variant_matching.counted_alleles import NAME_THEM, counts_by_own_frequency

BLOCK_CELLS = 2**15  # scans × variants, so that a block's arrays stay in the cache
OTHER_UNITS = 1.5  # the ratio of two scans' trait SDs


def _trait_sds(scans: Sequence[Scan], joint: bool) -> Floats:
    """The units of each scan's priors. A scan that cannot show them takes the others'."""
    sds = np.array([scan.trait_sd for scan in scans])
    if np.isnan(sds).all():
        log.warning(
            "No table has sample sizes, so the Bayes factors take the priors in the units of "
            "beta, and not in SDs of the trait; give --n."
        )
        return np.ones_like(sds)
    if unsized := [scan.name for scan in scans if np.isnan(scan.values["n"]).all()]:
        log.warning(
            f"There are no sample sizes in {some(unsized)}, so those variants get no `n`, which "
            "`export`, `finemap` and LD score regression need; give --n."
        )
    low, high = scans[int(np.nanargmin(sds))], scans[int(np.nanargmax(sds))]
    if high.trait_sd > OTHER_UNITS * low.trait_sd and not joint:
        log.warning(
            f"The trait's SD is about {low.trait_sd:.3g} in {low.name} and {high.trait_sd:.3g} in "
            f"{high.name}. If their units differ, beta and the heterogeneity mean little; p_any "
            "and the Bayes factor do not depend on units."
        )
    return np.where(np.isnan(sds), np.nanmedian(sds), sds)


def _has_one_scale(scans: Sequence[Scan], options: MetaOptions) -> bool:
    kinds = {scan.case_control: scan.name for scan in scans}
    if len(kinds) == 1 or options.joint:
        return len(kinds) == 1
    both = f"{kinds[True]} has log odds ratios, and {kinds[False]} has not"
    if not options.correlated:
        raise GwasbfError(
            f"{both}; scan a case/control trait with --model logistic or glmm, export its linear "
            "scan as ssf, or mark another tool's log odds ratios with --cases"
        )
    log.warning(
        f"{both}, so beta and the heterogeneity mean little; use p_any or the Bayes factor."
    )
    return False


def _gather(options: MetaOptions, machine: Machine) -> tuple[Union, list[str], int]:
    """With the files read, and the highest ploidy."""
    union = Union(machine)
    with open_sumstats(options.results, options) as tables:
        for table in tables:
            check_table(table)
        for table in tables:
            for study in studies_of(table, tables, options, machine):
                union.add(study)
                del study  # before the next is read
    if len(union.scans) > 1:
        union.check_shared()
    elif not options.joint:
        raise UsageError("give at least two scans, or with --correlated a scan of several traits")
    inputs = [path for table in tables for path in table.inputs]
    return union, inputs, max(table.record.ploidy for table in tables)


def _warn_of_own_codings(union: Union) -> None:
    """For scans of separate samples, which two matrices may then have coded in two ways."""
    if COUNTED not in union.variants["effect_allele"][:1].to_pylist():
        return
    if own := [scan.name for scan in union.scans if counts_by_own_frequency(scan.values["eaf"])]:
        log.warning(
            f"The matrix of {some(own)} counts the allele that is minor (or major) in its own "
            f"samples, so effects can cancel where the frequency is near a half; {NAME_THEM}."
        )


def _findings(union: Union, correlation: Floats | None) -> Section:
    scans = [{"name": scan.name, "trait": scan.trait} | scan.counts for scan in union.scans]
    found: Section = {"scans": scans, "log_odds": all(scan.case_control for scan in union.scans)}
    return found | ({} if correlation is None else {"correlation": correlation.round(6).tolist()})


def meta(options: MetaOptions, machine: Machine) -> pd.DataFrame | None:
    union, inputs, ploidy = _gather(options, machine)
    scans, size = union.scans, len(union.variants)
    one_scale = _has_one_scale(scans, options)
    if not (options.correlated or options.joint):
        _warn_of_own_codings(union)
    correlation = scan_correlation(union, options.correlated)
    sds, findings = _trait_sds(scans, options.joint), _findings(union, correlation)
    combiner = Combiner(sds[:, None], options.prior_sd, correlation, one_scale)
    trait = scans[0].trait if len({scan.trait for scan in scans}) == 1 else "meta"
    trait = options.label or trait
    order, step = union.order(), max(BLOCK_CELLS // len(scans), 2**12)
    rows = MetaRows(union, combiner, trait, options.prior_prob)
    if options.joint:
        findings["scan_lambdas"] = (inflation := scan_inflation(union)).tolist()
        rows = JointRows(union, combiner, trait, options.prior_prob, inflation)
    with deliver(options, inputs, [trait]) as delivery:

        def encoded(start: int) -> list[Any]:
            chosen = np.arange(start, min(start + step, size))
            table = rows.table(chosen if order is None else order[chosen])
            return delivery.rows.destination.encode(table)

        delivery.rows.begin(rows.schema)
        for pieces in ordered_map(encoded, range(0, size, step), machine.threads):
            delivery.rows.write(pieces)
        log.info(f"Combined {len(scans)} scans at {counted(size, 'variant')}.")
        counts = {"rows_written": size, "rows_tested": size}
        counts |= {"ploidy": ploidy} if ploidy > 2 else {}
        delivery.record = RunRecord(counts=counts, traits={trait: findings})
    return delivery.frame()
