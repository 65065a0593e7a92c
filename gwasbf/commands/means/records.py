"""A table with a row for each plot or record: its lines, factors and measurements."""

import re
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import Samples
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.io import limits
from gwasbf.io.tables.labels import Levels, read_levels, spelled_twice
from gwasbf.io.tables.missing_codes import MissingCodes, read_values
from gwasbf.io.tables.names import chosen_names, with_commas
from gwasbf.io.tables.opening import table_of_records
from gwasbf.io.tables.reader import Table
from gwasbf.io.tables.sample_tables import IdColumns
from gwasbf.options.commands.means import MeansOptions
from gwasbf.options.study import Tables
from gwasbf.stats.adjusted_means import firsts, numbered

# Numeric columns that describe the layout, and are no traits unless they are asked for.
_LAYOUT = re.compile(
    r"((rep(licate|lication)?|(sub)?block|blk|plot|row|col(umn)?|range|entry|year|trial|check)"
    r"([ ._]?(no|nr|num|number|id))?|(.*[ ._]|[fi])?id)",
    re.IGNORECASE,
)
_WITHIN_TRIALS = re.compile(r"rep|bl(oc)?k|row|col|range", re.IGNORECASE)
_HAS_EFFECTS = re.compile(r"bl(oc)?k|year|trial", re.IGNORECASE)
_MOST_LINES = 0.75  # a complete block that has lost some plots still has this share


@dataclass(frozen=True)
class Records:
    origin: str
    samples: Samples  # the lines, in the order of their first rows
    lines: Ints  # of each record
    factors: dict[str, Ints]
    environments: Levels | None
    traits: dict[str, Floats]


class _Reader:
    def __init__(self, table: Table, ids: IdColumns, options: MeansOptions) -> None:
        self.table, self.ids, self.options = table, ids, options
        self.codes = MissingCodes.parse(options.missing_code)
        for name in self.codes.by_column:
            table.require(name, "--missing-code")
        picking = (table.find(text.partition("=")[0].strip()) for text in options.where)
        self.used = {ids.iid, ids.fid, *picking}

    def _levels(self, name: str, option: str) -> Levels:
        if (index := self.table.require(name, option)) == self.ids.iid:
            raise GwasbfError(
                f"{option}: {name} is taken for the lines' IDs in {self.table.origin}; name the "
                "column of those with --id-column"
            )
        self.used.add(index)
        column = self.table.column(index)
        levels = read_levels(read_values(column, self.codes.of(column.name, trait=False)))
        if pair := levels.spelled_twice():
            rarer, other = sorted(pair, key=lambda level: (levels.codes == level).sum())
            cure = "use one spelling, or two that differ more"
            column.refuse(levels.codes == rarer, f"is also written {levels.names[other]!r}; {cure}")
        return levels

    def factor(self, term: str, option: str) -> Levels:
        """A:B has a level for each combination."""
        names = [term] if self.table.find(term) is not None else term.split(":")
        parts = [self._levels(name, option) for name in names]
        known = np.flatnonzero(np.all([part.codes >= 0 for part in parts], axis=0))
        codes = np.full(len(self.table), -1)
        if len(known):
            codes[known] = numbered(*(part.codes[known] for part in parts))
        examples = known[firsts(codes[known])]
        return Levels([":".join(p.names[p.codes[row]] for p in parts) for row in examples], codes)

    def warn_of_unused(self, rows: Ints, lines: Ints, factors: list[Ints]) -> None:
        """Where each year or block has only some of the lines, its effect passes for theirs."""

        def lines_beside(groups: Ints) -> Ints:
            return np.bincount(groups[firsts(numbered(groups, lines))])[groups]

        cells = numbered(np.zeros_like(lines), *factors)
        for index, name in enumerate(self.table.names):
            if index in self.used or not (_LAYOUT.fullmatch(name) and _HAS_EFFECTS.search(name)):
                continue
            codes = self.table.fetch(index).take(rows).dictionary_encode().indices.to_numpy()
            if np.mean(lines_beside(numbered(cells, codes)) / lines_beside(cells)) < _MOST_LINES:
                log.warning(
                    f"{self.table.origin}: each {name} has only some of the lines, so any effect "
                    "of it stays in their means. To take it out, name it in --factors."
                )

    def _measurement(self, index: int, named: bool) -> Floats | None:
        column = self.table.column(index)
        values = read_values(column, self.codes.of(column.name, trait=True))
        if not (named or values.missing.all() or values.is_numeric):
            values.refuse_amounts(", or choose other traits with --pheno-name")
            return None
        values.refuse_words()
        return values.numbers

    def traits(self) -> dict[str, Floats]:
        table, words = self.table, self.options.pheno_name
        free = [name for at, name in enumerate(table.names) if name and at not in self.used]
        names = chosen_names(words, [free], "--pheno-name")
        names = names or [name for name in free if not _LAYOUT.fullmatch(name)]
        found = {}
        for index in dict.fromkeys(table.require(name, "--pheno-name") for name in names):
            if index in self.used:
                raise GwasbfError(
                    f"--pheno-name: {table.names[index]} holds the IDs or a factor; choose another"
                )
            if (values := self._measurement(index, bool(words))) is not None:
                found[table.names[index]] = values
        if not found:
            raise GwasbfError(
                f"{table.origin} has no numeric trait beside its IDs in "
                f"{table.column(self.ids.iid).name}; check --id-column and --pheno-name"
            )
        if not words and (others := [name for name in free if name not in found]):
            log.info(f"These columns are neither traits nor factors: {some(others, 12)}.")
        return found


def _lines(table: Table, ids: IdColumns) -> tuple[Samples, Ints]:
    cells = [table.fetch(at) for at in (ids.iid, ids.fid) if at is not None]
    lines = numbered(*(each.dictionary_encode().indices.to_numpy() for each in cells))
    iid, *fid = (each.take(firsts(lines)).to_pylist() for each in cells)
    name = table.column(ids.iid).name
    if len(iid) == len(table) and ids.assumed:
        raise GwasbfError(
            f"{table.origin}: no ID in its first column, {name}, is repeated; name the column of "
            "the lines with --id-column"
        )
    if ids.assumed and _LAYOUT.fullmatch(name) and not name.lower().endswith(("id", "entry")):
        raise GwasbfError(
            f"{table.origin}: its first column, {name}, would be taken for the lines' IDs; name "
            "the column of those with --id-column"
        )
    distinct = list(dict.fromkeys(iid))
    if pair := spelled_twice(distinct):
        log.warning(
            f"{table.origin}: {distinct[pair[0]]!r} and {distinct[pair[1]]!r} are taken for two "
            "lines. If they are one, use one spelling."
        )
    log.info(f"{table.origin}: {len(table):,} records of {len(iid):,} lines (column {name}).")
    return Samples.named(table.origin, iid, fid[0] if fid else None), lines


def _check_factors(factors: dict[str, Ints], is_nested: bool) -> None:
    sizes = {name: len(np.unique(codes)) for name, codes in factors.items()}
    if sum(sizes.values()) > limits.LEVELS:
        raise GwasbfError(
            f"the factors have {sum(sizes.values()):,} levels, and the limit is {limits.LEVELS:,}; "
            f"leave out {max(sizes, key=sizes.__getitem__)}, or take fewer trials with --where"
        )
    for name, size in sizes.items():
        log.info(f"Factor {name} has {counted(size, 'level')}.")
    outer = None if is_nested else next((n for n in factors if not _WITHIN_TRIALS.match(n)), None)
    for name in (n for n in factors if outer and _WITHIN_TRIALS.match(n) and ":" not in n):
        if numbered(factors[name], factors[str(outer)]).max() >= sizes[name]:
            log.warning(
                f"Each {name} is given one effect in every {outer}. If each {outer} has its own, "
                f"write {outer}:{name} in --factors."
            )


def read_records(options: MeansOptions) -> Records:
    names = [*filter(None, [options.environment]), *options.factors]
    table, ids = table_of_records(options.only(Tables), names)
    reader, environments = _Reader(table, ids, options), None
    if options.environment is not None:
        environments = reader.factor(options.environment, "--environment")
    terms = with_commas(options.factors, table.names, "--factors")
    factors = {term: reader.factor(term, "--factors").codes for term in terms}
    if environments:
        own = environments.codes
        nested = {n: np.where(f < 0, -1, numbered(own + 1, f + 1)) for n, f in factors.items()}
        factors = {str(options.environment): own} | {
            f"{options.environment}:{name}": codes for name, codes in nested.items()
        }
    traits = reader.traits()
    placed = np.logical_and.reduce(
        [~table.column(ids.iid).missing(), *(f >= 0 for f in factors.values())]
    )
    measured = np.logical_or.reduce([~np.isnan(values) for values in traits.values()])
    if not (placed & measured).any():
        raise GwasbfError(f"{table.origin}: no row has an ID, every factor and a trait; check them")
    if len(lost := np.flatnonzero(measured & ~placed)):
        log.warning(
            f"{table.origin}: {counted(len(lost), 'record')} without an ID or a factor cannot be "
            f"used, such as {table.unit} {table.lines[lost[0]]:,}."
        )
    rows = np.flatnonzero(placed)
    samples, lines = _lines(table.take(rows), ids)
    factors = {name: codes[rows] for name, codes in factors.items()}
    _check_factors(factors, environments is not None)
    reader.warn_of_unused(rows, lines, list(factors.values()))
    if environments:
        environments = Levels(environments.names, environments.codes[rows])
    traits = {name: values[rows] for name, values in traits.items()}
    return Records(table.origin, samples, lines, factors, environments, traits)
