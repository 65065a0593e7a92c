"""A scan's rows to their writer, from the start or from a checkpoint."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gwasbf.core.log import log
from gwasbf.parallel.machine import Machine
from gwasbf.results.writer import ResultWriter
from gwasbf.scan.loop import MOST_ROWS, scan
from gwasbf.scan.plan import Plan
from gwasbf.scan.summary import Digest, Summary, digest_block
from gwasbf.scan.tested import Tested
from gwasbf.stats.estimates import note_text
from gwasbf.study.study import Study

if TYPE_CHECKING:
    from gwasbf.scan.points import ScanPoints

# Longer blocks: under --max-p most rows need few columns, and `{trait}` cuts a block for each file.
MOST_SCREENED, MOST_DEALT = 2**20, 2**17
ROW_BYTES = 128  # of a block's budget, for each variant and trait


def rows_of(tested: Tested, study: Study, names: pa.Array, schema: pa.Schema) -> pa.Table:
    """By SNP, then by trait. `names` are the traits'."""
    variant, column = np.nonzero(tested.kept)
    trait = tested.trait_of(variant, column)
    every_row = len(variant) == tested.kept.size
    described = study.cohort.genotypes.describe(tested.variants[variant])
    columns = dict(zip(described.column_names, described.columns, strict=True))
    columns["trait"] = names.take(trait)
    notes = pa.array(tested.estimates.notes[tested.kept]).dictionary_encode()
    texts = [note_text(flags) for flags in notes.dictionary.to_pylist()]
    columns["note"] = pa.array(texts, pa.string()).take(notes.indices)
    numbers = {
        name: values.ravel() if every_row else values[tested.kept]
        for name, values in tested.estimates.columns.items()
    }
    if "neg_log10_p" in numbers:
        numbers["p"] = 10 ** -numbers["neg_log10_p"]
    for field in schema:
        if field.name not in columns:
            values = numbers.get(field.name, np.full(len(variant), np.nan))
            whole = pa.types.is_integer(field.type)
            columns[field.name] = pa.array(values.astype(np.int64) if whole else values)
    return pa.table([columns[name] for name in schema.names], schema=schema)


def write_scan(
    plan: Plan,
    schema: pa.Schema,
    rows: ResultWriter,
    points: "ScanPoints | None",
    max_p: float | None,
    machine: Machine,
) -> Summary:
    """`points` gathers what a figure needs on the way."""
    study, destination = plan.study, rows.destination
    summary = Summary(study, plan.analysis.spec.saddlepoint, whole=max_p is None)
    least, names = None if max_p is None else -math.log10(max_p), pa.array(study.trait_names)
    end = len(study.cohort.genotypes.variants)

    points_of = None if points is None else points.of_batch

    def finish(tested: Tested) -> tuple[list[Any], Digest, Any, int]:
        table = rows_of(tested, study, names, schema)
        drawn = points_of(table) if points_of else None
        return destination.encode(table), digest_block(tested), drawn, tested.stop

    if rows.resumed:
        plan = plan.within(summary.restore(rows.resumed), end)
        log.info(f"Resuming after {summary.counts['rows_written']:,} rows.")
    rows.begin(schema)
    wanted = MOST_DEALT if destination.by_trait else MOST_ROWS
    wanted = wanted if least is None else MOST_SCREENED
    most_rows = max(machine.block_bytes(wanted * ROW_BYTES) // ROW_BYTES, MOST_ROWS)
    for pieces, part, drawn, stop in scan(plan, finish, machine, least=least, most_rows=most_rows):
        rows.write(pieces)
        summary.add(part)
        if points and drawn:
            points.add(drawn)
        if stop:
            rows.mark(partial(summary.state, stop))
    rows.mark(partial(summary.state, end), last=True)
    return summary
