"""The tables given to `report`: which command wrote each, and those that are held whole."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.errors import GwasbfError
from gwasbf.core.streams import is_stream
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import EFFECTS
from gwasbf.results.reader import ResultTable
from gwasbf.results.record import RunRecord

_TRAIT_COLUMNS = ("trait", "trait_1", "trait_2")
_TESTS = ("n", "neg_log10_p", "log10_bf", "ppa")
# Each kind's telltale column, then the others that it needs. The first match holds.
KINDS = {
    "effects": ("environment", *(name for name in EFFECTS if name != "environment")),
    "correlation": ("rg", "trait_1", "trait_2", "se", "ci_low", "ci_high"),
    "finemap": ("pip", "trait", "locus", "chrom", "pos", "snp", "credible_set"),
    "loci": ("locus", "trait", "chrom", "pos", "snp", "start", "end", "neg_log10_p"),
    "heritability": ("component", "trait", "n", "n_snps", "h2", "se", "ci_low", "ci_high"),
    "settest": ("set", "trait", "chrom", "start", "end", *_TESTS),
    "compare": ("log_evidence", "trait", "model", "posterior_prob"),
    "predict": ("prediction", "IID", "trait"),
    "pca": ("PC1", "IID"),
    "assoc": ("trait", "chrom", "pos", "snp", "effect_allele", "eaf", "beta", "se", *_TESTS),
}


def kind_of(table: ResultTable) -> str:
    """The command that wrote it. If it lacks columns, the error is about the likeliest one."""
    if table.has("trait_1", "pp_h4"):
        raise GwasbfError(
            f"{table.origin} is a table of `coloc`, which `report` does not show; leave it out"
        )
    complete = (kind for kind, columns in KINDS.items() if table.has(*columns))
    marked = (kind for kind, columns in KINDS.items() if table.has(columns[0]))
    kind = next(complete, None) or next(marked, "assoc")
    table.require(KINDS[kind], "gxe" if kind == "effects" else kind)
    return kind


@dataclass
class SmallTable:
    """Any table but a scan. It is held in memory."""

    kind: str
    name: str
    record: RunRecord
    rows: pa.Table

    @property
    def traits(self) -> set[str]:
        names = [name for name in _TRAIT_COLUMNS if name in KINDS[self.kind]]
        return {trait for name in names for trait in self.rows[name].unique().to_pylist()}


def name_of(table: ResultTable) -> str:
    is_file = table.inputs and not is_stream(table.origin)
    return os.path.basename(table.origin) if is_file else table.origin


def read_small_table(
    table: ResultTable, kind: str, traits: Sequence[str], machine: Machine
) -> SmallTable:
    batches, size = [], 0
    for batch in itertools.chain([table.schema.empty_table()], table.batches()):
        for name in filter(table.has, _TRAIT_COLUMNS if traits else ()):
            batch = batch.filter(pc.is_in(batch[name], pa.array(traits)))
        batches.append(batch)
        size += batch.nbytes
        machine.require(3 * size, f"Holding {table.origin}", "choose traits with --trait")
    return SmallTable(kind, name_of(table), table.record, pa.concat_tables(batches))
