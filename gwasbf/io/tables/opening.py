"""From --pheno and --covar to tables whose rows are matched to samples."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import Samples
from gwasbf.io.sample_ids import Ids
from gwasbf.io.tables.missing_codes import MissingCodes
from gwasbf.io.tables.reader import Table, no_such_column, read_table
from gwasbf.io.tables.sample_tables import (
    IdColumns,
    SampleTable,
    find_id_columns,
    match_table,
    read_for_samples,
    rows_where,
)
from gwasbf.io.text_lines import same_file
from gwasbf.options.kinds import TableSource, each_of
from gwasbf.options.study import Tables

Matched = dict[str, SampleTable]  # by role: pheno, covar, covar2, …; one table may have two


def same_source(first: "TableSource | None", second: object) -> bool:
    """Whether the first is the second, or one of them if they are several."""
    if isinstance(second, tuple):
        return any(same_source(first, each) for each in second)
    if isinstance(first, str | os.PathLike) and isinstance(second, str | os.PathLike):
        return same_file(os.fspath(first), os.fspath(second))
    return first is second and first is not None


def _sources(options: Tables) -> "dict[str, TableSource]":
    """By role."""
    sources = {} if options.pheno is None else {"pheno": options.pheno}
    covars = each_of(options.covar)
    for number, source in enumerate(covars, 1):
        if same_source(source, covars[: number - 1]):
            shown = source if isinstance(source, str) else "one DataFrame"
            raise UsageError(f"--covar names {shown} twice; give each table once")
        sources["covar" if number == 1 else f"covar{number}"] = source
    return sources


def _parse_where(given: Iterable[str]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for text in given:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise UsageError(f"--where {text!r}: expected COLUMN=VALUE")
        where.setdefault(name, []).append(value)
    return where


def _open(options: Tables, ids: Ids | None, names: Collection[str] = ()) -> dict[str, Table]:
    """A table that has both roles is read once. Without `ids`, the covariates' comes first."""
    sources = _sources(options)
    roles = list(sources) if ids is not None else sorted(sources, key="pheno".__eq__)
    named = dict.fromkeys(_parse_where(options.where), "--where")
    if options.id_column is not None:
        named[options.id_column] = "--id-column"
    expected = [*names, *options.pheno_name, *options.covar_name, *options.categorical, *named]
    expected += [*MissingCodes.parse(options.missing_code).by_column]
    expected += filter(None, [options.sex_column])
    tables: dict[str, Table] = {}
    for role in roles:
        if same_source(source := sources[role], tuple(sources[each] for each in tables)):
            continue
        if ids is None:
            tables[role] = table = read_table(source, column_names=expected, what=role)
        else:
            tables[role] = table = read_for_samples(source, ids, expected, role)
        if not len(table) or not table.names:
            raise GwasbfError(f"{table.origin} has no rows of data")
    for name, option in named.items():
        if all(table.find(name) is None for table in tables.values()):
            raise no_such_column(list(tables.values()), name, option)
    return tables


def _match(tables: dict[str, Table], ids: Ids, options: Tables) -> Matched:
    where = _parse_where(options.where)
    # Without a header, the columns of a second table of covariates are COVAR2_1, COVAR2_2, …
    prefixes = {role: role.upper() + ("" if role.isalpha() else "_") for role in tables}
    return {
        role: match_table(table, ids, options.id_column, where, prefixes[role])
        for role, table in tables.items()
    }


def _in_both_roles(matched: Matched, options: Tables) -> Matched:
    sources = _sources(options)
    return {
        role: matched.get(role)
        or next(each for read, each in matched.items() if same_source(source, sources[read]))
        for role, source in sources.items()
    }


def tables_of_samples(samples: Samples, options: Tables) -> Matched:
    ids = Ids.of(samples)
    return _in_both_roles(_match(_open(options, ids), ids, options), options)


def _ids_without_genotypes(table: Table, options: Tables, data_names: Collection[str]) -> IdColumns:
    nobody = Ids(table.origin, pa.array([], pa.string()), None)
    ids = find_id_columns(table, nobody, options.id_column)
    if ids.assumed and any(table.find(name) == ids.iid for name in data_names):
        raise GwasbfError(
            f"{table.origin}: its first column, {table.names[0]}, would be taken for the IDs; "
            "add a column IID that names each row"
        )
    # With genotypes, such a row matches no sample. Here it would pass for one.
    last = table.fetch(ids.iid)[-1].as_py()
    if last.casefold().rstrip(":") in ("total", "totals", "grand total", "sum", "mean"):
        raise table.column(ids.iid).error(len(table) - 1, "looks like a summary row; delete it")
    return ids


def _listed_samples(table: Table, options: Tables, data_names: Collection[str]) -> Samples:
    ids = _ids_without_genotypes(table, options, data_names)
    columns = [table.fetch(at).to_pylist() for at in (ids.iid, ids.fid) if at is not None]
    distinct = np.array(list(dict.fromkeys(zip(*columns, strict=True))), object)
    fid = None if ids.fid is None else distinct[:, 1]
    return Samples.named(table.origin, distinct[:, 0], fid)


def tables_alone(options: Tables, names: Collection[str]) -> tuple[Samples, Matched]:
    """Without genotypes, the covariates' table lists the samples, or else the traits'.

    `names` are further columns of data that the tables should have.
    """
    tables = _open(options, None, names)
    data_names = [*names, *options.pheno_name, *options.covar_name]
    samples = _listed_samples(next(iter(tables.values())), options, data_names)
    matched = _match(tables, Ids.of(samples), options)
    first = next(iter(matched.values()))
    kept_as = np.full(len(samples), -1)
    kept_as[first.samples] = np.arange(len(first.samples))  # --where may have left some out
    for role, each in matched.items():
        rows = np.flatnonzero(kept_as[each.samples] >= 0)
        matched[role] = replace(
            each, table=each.table.take(rows), samples=kept_as[each.samples[rows]]
        )
    return samples.take(first.samples), _in_both_roles(matched, options)


def table_of_records(options: Tables, names: Collection[str]) -> tuple[Table, IdColumns]:
    """The rows of --pheno, in which an ID may repeat. `names` are columns that it should have."""
    table = rows_where(_open(options, None, names)["pheno"], _parse_where(options.where))[0]
    if not len(table):
        raise GwasbfError(f"--where: no row of {table.origin} meets every condition; drop one")
    ids = _ids_without_genotypes(table, options, options.pheno_name)
    is_unnamed = ids.assumed and not table.names[0] and len(table.names) > 1
    if is_unnamed and len(table.fetch(0).unique()) == len(table):  # R's or pandas' row numbers
        ids = replace(ids, iid=1)
    return table, ids


def sample_file_traits(samples: Samples) -> SampleTable:
    if not samples.traits:
        raise GwasbfError(f"{samples.origin} holds no traits; give --pheno")
    texts = list(samples.traits.values())
    rows = np.arange(len(samples))
    table = Table(
        samples.origin,
        tuple(samples.traits),
        True,
        rows + 1,
        lambda index: pa.array(texts[index], pa.string()),
        "sample",
    )
    return SampleTable(table, rows, [0], len(samples))
