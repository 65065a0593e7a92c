"""The tables given for a figure of scans, sorted by the command that wrote each."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from gwasbf.core.errors import GwasbfError
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.results.reader import ResultTable
from gwasbf.results.scans import warn_of_shard
from gwasbf.results.sumstats import open_sumstats

TESTS = ("trait", "chrom", "pos", "snp", "neg_log10_p")
SET_TESTS = ("trait", "chrom", "start", "end", "set", "neg_log10_p")
_NEEDED = {
    "assoc": TESTS,
    "settest": SET_TESTS,
    "loci": (*TESTS, "locus", "start", "end"),
    "finemap": ("trait", "locus", "chrom", "pos", "snp", "effect_allele", "pip", "credible_set"),
}
_TAKEN = {
    "manhattan": ("assoc", "settest", "loci"),
    "qq": ("assoc", "settest"),
    "locus": ("assoc", "loci", "finemap"),
}


@dataclass(frozen=True)
class GivenTables:
    scans: list[ResultTable]
    loci: list[pa.Table]
    finemap: list[pa.Table]


def _kind_of(table: ResultTable, figure: str) -> str:
    marks = {"pip": "finemap", "locus": "loci", "set": "settest"}
    kind = next((kind for column, kind in marks.items() if table.has(column)), "assoc")
    if kind not in _TAKEN[figure]:
        raise GwasbfError(
            f"{table.origin} is a table of `{kind}`, which `plot {figure}` does not draw; leave it "
            "out"
        )
    table.require(_NEEDED[kind], kind)
    return kind


@contextlib.contextmanager
def open_tables(options: PlotOptions) -> Iterator[GivenTables]:
    twice = options.figure == "locus"
    with open_sumstats(options.tables, options, twice=twice, repeats=True) as tables:
        given = GivenTables([], [], [])
        for table in tables:
            if (kind := _kind_of(table, options.figure)) in ("loci", "finemap"):
                getattr(given, kind).append(table.read())
            else:
                warn_of_shard(table)
                given.scans.append(table)
        if not given.scans:
            raise GwasbfError(f"`plot {options.figure}` needs a scan; add the table of `assoc`")
        yield given
