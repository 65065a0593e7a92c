"""Reading each scan: the rows that have a test, and the numbers that `meta` needs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.meta.case_control import may_be_log_odds, score_columns, show_few_cases
from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.io.tables.names import with_commas
from gwasbf.options.commands.meta import MetaOptions
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.columns import VARIANT
from gwasbf.results.corrected import implied_se, not_wald
from gwasbf.results.reader import Piece, ResultTable
from gwasbf.results.scans import (
    WEAK_P,
    refuse_max_p,
    refuse_other_codings,
    refuse_polyploid,
    warn_of_filter,
    warn_of_shard,
)
from gwasbf.results.sumstats import require_stated
from gwasbf.results.tables import numbers
from gwasbf.stats.tails import chi2_from_neg_log10_p
from gwasbf.study.harmonising.listing import with_letters

NEEDED = ("trait", *VARIANT, "eaf", "n", "beta", "se", "neg_log10_p")
FEW_DEGREES = 100  # below it, a t statistic is too far from a normal one
_SAMPLED = 50_000
_WORKING_COPIES = 3  # of a scan's rows, while they are matched


@dataclass
class Study:
    """One trait of one table."""

    name: str
    trait: str
    rows: pa.Table  # the variants, with `eaf`, `beta` and `se`
    values: dict[str, Floats]
    case_control: bool
    trait_sd: float  # beyond the covariates; 1 for log odds, and NaN if unknown
    untested: int


def check_table(table: ResultTable) -> None:
    table.require(NEEDED, "assoc")
    require_stated(table, "effect_allele", "beta", "per_allele")
    refuse_max_p(table, "a meta-analysis")
    warn_of_shard(table)
    refuse_other_codings(table, "`meta` combines")


def _with_normal_se(batch: pa.Table, is_ours: bool) -> Floats:
    """Of a quantitative trait, where the row's p is not that of a normal beta / se."""
    se, rows = numbers(batch, "se"), not_wald(batch)
    if "df" in batch.column_names:
        df = numbers(batch, "df")
        rows = (rows & ~np.isnan(df)) | ((df < FEW_DEGREES) & is_ours)
    if rows.any():
        se, z = se.copy(), np.sqrt(chi2_from_neg_log10_p(numbers(batch, "neg_log10_p")[rows]))
        se[rows] = implied_se(numbers(batch, "beta")[rows], se[rows], z)
    return se


def _read(table: ResultTable, machine: Machine) -> pa.Table:
    def sift(piece: Piece) -> pa.Table:
        batch = piece()
        beta, se = numbers(batch, "beta"), numbers(batch, "se")
        tested = np.isfinite(beta + se) & (se > 0) & (numbers(batch, "neg_log10_p") >= 0)
        cells = {name: batch[name] for name in names if name not in ("df", "sxx")}
        cells |= {"se": _with_normal_se(batch, not table.is_translated), "tested": tested}
        sxx = numbers(batch, "sxx") if "sxx" in names else np.nan
        cells["variance"] = (se**2 * sxx).astype(np.float32)
        cells["n"] = numbers(batch, "n").astype(np.float32)
        return pa.table(cells | {"trait": batch["trait"].dictionary_encode()})

    names = [*NEEDED, *filter(table.has, ("df", "sxx", "note", "n_cases"))]
    parts, size = [], 0
    for part in ordered_map(sift, table.pieces(names), machine.threads):
        parts.append(part)
        size += part.nbytes
        cure = "meta-analyse one chromosome at a time"
        machine.require(_WORKING_COPIES * size, f"Matching the rows of {table.origin}", cure)
    table.warn_of_rows()
    if not size:
        raise GwasbfError(f"{table.origin} has no rows")
    return pa.concat_tables(parts)


def _holds_log_odds(table: ResultTable, rows: pa.Table, name: str, others_do: bool) -> bool:
    """Of another tool's table, whose columns need not show it."""
    if table.case_control:
        return True
    if show_few_cases(rows):
        log.info(f"{name} holds log odds ratios, to judge by its standard errors.")
        return True
    if others_do and may_be_log_odds(rows):
        log.warning(
            f"{name} is taken to hold log odds ratios, as another table does; say so with --cases."
        )
        return True
    return False


def _study(table: ResultTable, trait: str, rows: pa.Table, name: str, others_do: bool) -> Study:
    if untested := len(rows) - pc.sum(rows["tested"]).as_py():
        rows = rows.filter(rows["tested"])
    if not len(rows):
        raise GwasbfError(f"{name} has no row with an effect and its standard error")
    weak = pc.sum(pc.less(rows["neg_log10_p"], -np.log10(WEAK_P))).as_py()
    harm = "the meta-analysis makes false hits; give the whole scan"
    warn_of_filter(table, {trait: len(rows)}, {trait: weak}, harm)
    variances = rows["variance"].to_numpy()[:: len(rows) // _SAMPLED + 1]
    variances = variances[variances > 0]
    if table.is_translated:
        log_odds = _holds_log_odds(table, rows, name, others_do)
    else:
        log_odds = table.has("n_cases") and not len(variances)
    values = {column: rows[column].to_numpy() for column in ("beta", "se", "n")}
    values["eaf"] = numbers(rows, "eaf").astype(np.float32)
    if log_odds:
        refuse_polyploid(
            table.record, "the pooling of log odds ratios", "scan the studies together"
        )
        found = score_columns(rows, table, name)
        values |= {column: each.astype(np.float32) for column, each in found.items()}
    sd = 1.0 if log_odds else float(np.sqrt(np.median(variances))) if len(variances) else np.nan
    variants = with_letters(rows.select([*VARIANT, "eaf", "beta", "se"]))
    return Study(name, trait, variants, values, log_odds, sd, untested)


def studies_of(
    table: ResultTable, beside: Sequence[ResultTable], options: MetaOptions, machine: Machine
) -> Iterator[Study]:
    rows = _read(table, machine)
    present = rows["trait"].unique().dictionary_decode().to_pylist()
    traits = present
    if options.trait and (len(present) > 1 or not table.is_translated):
        wanted = with_commas(options.trait, present, "--trait")
        if not (traits := [trait for trait in wanted if trait in present]):
            raise GwasbfError(
                f"--trait: {table.origin} has none of them; its traits are {some(present, 12)}"
            )
    if len(traits) > 1 and not options.correlated:
        raise UsageError(
            f"{table.origin} has the traits {some(traits)}; choose one with --trait, or give "
            "--correlated to combine them"
        )
    others_do = not options.correlated and any(each.case_control for each in beside)
    number = beside.index(table) + 1
    is_repeated = sum(each.origin == table.origin for each in beside) > 1
    origin = f"{table.origin} (table {number})" if is_repeated else table.origin
    for trait in traits:
        chosen = rows.filter(pc.equal(rows["trait"], trait)) if len(present) > 1 else rows
        yield _study(
            table, trait, chosen, f"{origin}, {trait}" if traits[1:] else origin, others_do
        )
