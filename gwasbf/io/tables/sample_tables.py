"""A table with a row for each sample: which columns hold its IDs, and which rows are wanted."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Ints, as_bools
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.io.sample_ids import FAM_COLUMNS, Ids, Join, join_ids
from gwasbf.io.tables.header import fold
from gwasbf.io.tables.reader import Table, read_table
from gwasbf.options.kinds import TableSource

_SEARCHED_COLUMNS = 200
# What pandas' reset_index and R's readers call a column of row labels.
ROW_LABELS = ("", "index", "level_0", "x", "...1")
_BEYOND_ROW_NUMBERS = 100  # times the number of samples


@dataclass(frozen=True)
class IdColumns:
    iid: int
    fid: int | None = None
    assumed: bool = False  # taken only for being the first column
    sid: int | None = None

    def join(self, table: Table, samples: Ids) -> Join:
        fid, sid = (None if at is None else table.fetch(at) for at in (self.fid, self.sid))
        ids = Ids(table.origin, table.fetch(self.iid), fid, table.lines, table.unit, sid=sid)
        return join_ids(samples, ids)


@dataclass(frozen=True, eq=False)
class SampleTable:
    """The rows of a table that belong to genotyped samples, in the table's order."""

    table: Table
    samples: Ints  # the sample of each row
    data_columns: list[int]  # all but IDs and the columns that picked the rows
    n_rows: int  # before matching
    assumed_ids: int | None = None  # the column that is taken for the IDs only for being the first

    @property
    def data_names(self) -> list[str]:
        return [self.table.names[index] for index in self.data_columns]


def read_for_samples(
    source: TableSource, samples: Ids, column_names: Collection[str], what: str
) -> Table:
    labels = samples.iid if samples.listed is None else samples.listed
    if samples.fid is not None:  # a row that starts with an FID such as #1 is no comment
        labels = pa.concat_arrays([labels, samples.fid.filter(pc.starts_with(samples.fid, "#"))])
    table = read_table(source, header=None, row_labels=labels, column_names=column_names, what=what)
    if is_fam(table) and len(table.names) > len(FAM_COLUMNS):
        return name_columns(table, FAM_COLUMNS, "PHENO")
    return table


def is_fam(table: Table) -> bool:
    name = os.path.basename(table.origin).lower()
    return not table.has_header and name.endswith((".fam", ".fam.gz"))


def name_columns(table: Table, first: tuple[str, ...], prefix: str) -> Table:
    rest = (f"{prefix}{i + 1}" for i in range(len(table.names) - len(first)))
    return replace(table, names=(*first, *rest))


def find_id_columns(table: Table, samples: Ids, id_column: str | None = None) -> IdColumns:
    if not any(table.names) and not table.has_header:
        return _ids_by_content(table, samples)
    names = [fold(name) for name in table.names]
    fid = table.find("FID")
    iid = table.find(id_column) if id_column else None
    if iid is None:
        iid = table.find("IID")
    if iid is not None:
        sid = table.find("SID")
        return IdColumns(iid, None if fid == iid else fid, sid=None if sid == iid else sid)
    if names[:2] in (["fid", "id"], ["id_1", "id_2"]):
        return IdColumns(1, 0)
    if not names[0] and (iid := table.find("id")) is not None:  # after R's or pandas' row numbers
        return IdColumns(iid, fid)
    if not names[0] and only_second_column_matches(table, samples):
        return IdColumns(1)
    return IdColumns(0, assumed=True)


def only_second_column_matches(table: Table, samples: Ids) -> bool:
    """Whole numbers do not count, since they can match numeric IDs by chance."""
    if len(table.names) < 2 or _are_whole_numbers(table.fetch(1)):
        return False
    first, second = (IdColumns(index).join(table, samples).found.any() for index in (0, 1))
    return bool(second and not first)


def _ids_by_content(table: Table, samples: Ids) -> IdColumns:
    """Without a header, a row starts with FID and IID or with one ID."""
    one, two = IdColumns(0), IdColumns(1, 0)
    if len(table.names) < 2:
        return one
    first, second = table.fetch(0), table.fetch(1)
    if first.equals(second):
        return two
    pairs = two.join(table, samples)
    by_one, by_two = one.join(table, samples).n_shared(), pairs.n_shared()
    if not by_one or not by_two:
        return two if by_two else one
    # Where IDs are numbers, a column of values can match some by chance, but not their FIDs.
    whole = pc.is_in(pairs.offered.joined(" "), value_set=samples.joined(" "))
    agree = as_bools(pc.or_(whole, pc.equal(first, second)))
    if 2 * agree.sum() > by_one or by_two > 2 * by_one:
        return two
    if by_one > by_two:
        return one
    raise GwasbfError(
        f"{table.origin} has no header, and both its first and its second column hold sample IDs; "
        "add a header that starts with FID IID, or with IID"
    )


def match_table(
    table: Table,
    samples: Ids,
    id_column: str | None,
    where: Mapping[str, list[str]],
    prefix: str,
) -> SampleTable:
    """`prefix` names the columns of a table without a header."""
    table, picking = rows_where(table, where)
    ids = find_id_columns(table, samples, id_column)
    if not any(table.names) and not table.has_header:
        table = name_columns(table, ("IID",) if ids.fid is None else ("FID", "IID"), prefix)
        log.info(f"{table.origin} has no header. Its columns are named {some(table.names)}.")
    join = ids.join(table, samples)
    _check_id_column(table, ids, join)
    rows = join.rows(_cure_for_repeats(table, join))
    join.warn_of_near_misses()
    sample_of_row = np.full(len(table), -1)
    sample_of_row[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    used = np.flatnonzero(sample_of_row >= 0)
    _log_matches(join, len(used))

    not_data = {"fid", "iid", "id"}
    if table.find("IID") is not None:
        not_data |= {"sid", "pat", "mat"} | ({"sex"} if is_fam(table) else set())
    if ids.assumed and len(table.names) > 1 and table.fetch(1).equals(join.offered.iid):
        not_data.add(fold(table.names[1]))  # FID and IID under other names
    data_columns = [
        index
        for index, name in enumerate(table.names)
        if index not in (ids.iid, ids.fid, *picking) and fold(name) not in not_data
    ]
    assumed = ids.iid if ids.assumed else None
    return SampleTable(table.take(used), sample_of_row[used], data_columns, len(table), assumed)


def rows_where(table: Table, where: Mapping[str, list[str]]) -> tuple[Table, list[int]]:
    """The rows that --where keeps, and the columns that picked them."""
    picking = {at: values for name, values in where.items() if (at := table.find(name)) is not None}
    for index, values in picking.items():
        table = _pick_rows(table, index, values)
    return table, list(picking)


def _pick_rows(table: Table, index: int, values: list[str]) -> Table:
    column = table.column(index)
    present = column.cells.unique()
    for value in values:
        if value not in present.to_pylist():
            raise GwasbfError(
                f"--where: no row of {table.origin} has {column.name}={value}; "
                f"that column holds {some(present[:9].to_pylist(), 8)}"
            )
    picked = np.flatnonzero(as_bools(pc.is_in(column.cells, value_set=pa.array(values))))
    log.info(f"{table.origin}: --where {column.name} keeps {len(picked):,} of {len(table):,} rows.")
    return table.take(picked)


def better_id_column(table: Table, ids: IdColumns, join: Join) -> str | None:
    """The name of a column that matches more samples than the one in use."""
    shared = join.n_shared()
    # Row numbers match numeric IDs perfectly, and wrongly.
    numbered = _is_numbered(table, ids)
    poor = 2 * shared < min(len(table), len(join.wanted_keys))
    if shared and not (ids.assumed and (poor or numbered)):
        return None
    others = [i for i, name in enumerate(table.names[:_SEARCHED_COLUMNS]) if name and i != ids.iid]
    counts = {index: IdColumns(index).join(table, join.wanted).n_shared() for index in others}
    best = max(counts, key=counts.__getitem__, default=None)
    if best is None or counts[best] <= (0.8 * shared if numbered else 2 * shared):
        return None
    return table.names[best]


def _are_whole_numbers(cells: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, "^[0-9]*$")).as_py())


def _is_numbered(table: Table, ids: IdColumns) -> bool:
    """Whether the IDs are taken from row labels that are whole numbers."""
    labels = ids.assumed and fold(table.names[0]) in ROW_LABELS
    return labels and _are_whole_numbers(table.fetch(0))


def check_row_numbers(table: Table, ids: IdColumns, join: Join) -> None:
    """Without an ID column, row numbers would give numeric IDs each other's values."""
    if not _is_numbered(table, ids) or not join.found.any():
        return
    labels, n = table.column(0).numbers(table.column(0).missing()), len(join.wanted_keys)
    low, high = np.nanmin(labels), np.nanmax(labels)
    if join.offered.iid.equals(join.wanted.iid):
        return  # as IDs and as row numbers, they mean the same samples
    if table.from_frame:  # whose rows keep their numbers when they are sorted or filtered
        are_ids = join.used.all() and (low > n or (low > 0 and join.found.all()))
        suspect = not are_ids and bool(high < _BEYOND_ROW_NUMBERS * max(n, len(table)))
        cure = 'add a column IID, or name an index of IDs with rename_axis("IID")'
    else:
        suspect = bool(low <= 1) and np.array_equal(labels, low + np.arange(len(labels)))
        cure = "add a column IID, or head the first column IID if these are the IDs"
    if not suspect:
        return
    doubt = (
        f"{table.origin} has no ID column, and its row labels ({join.offered.show([0])}, …) "
        "may be row numbers"
    )
    listed = join.wanted.iid if join.wanted.listed is None else join.wanted.listed
    # Labels from 0 beside IDs from 1: a row has no sample, and a sample has no row.
    if low == 0 and pc.index(listed, "0").as_py() < 0 and not join.found.all():
        raise GwasbfError(f"{doubt}; {cure}")
    log.warning(f"{doubt}. They are taken as IDs: to be sure, {cure}.")


def _check_id_column(table: Table, ids: IdColumns, join: Join) -> None:
    better = better_id_column(table, ids, join)
    cure = f"column {better} matches: give --id-column {better}" if better else ""
    if not join.n_shared():
        raise join.no_overlap(cure)
    if better:
        raise GwasbfError(f"{table.origin}: the first column may not hold the sample IDs; {cure}")
    check_row_numbers(table, ids, join)


def _cure_for_repeats(table: Table, join: Join) -> str:
    """Name the column, such as a trial or a visit, that tells the repeated rows apart."""
    rows = join.repeated_rows()
    if not len(rows):
        return ""
    sizes = {}
    for index, name in enumerate(table.names[:_SEARCHED_COLUMNS]):
        cells = table.fetch(index)
        size = len(cells.unique())
        apart = len(cells.take(rows).unique())
        # A measurement tells them apart too. With replicates, a trial does so only in part.
        is_measured = pc.any(pc.match_substring_regex(cells, r"^-?\d*[.,]\d+$")).as_py()
        if name and apart > 1 and 2 * size <= len(table) and not is_measured:
            sizes[f"{name}={cells[int(rows[0])].as_py()}"] = (
                apart < len(rows),
                _are_whole_numbers(cells),
                size,
            )
    example = min(sizes, key=sizes.__getitem__, default="COLUMN=VALUE")
    return (
        "average repeated records with `gwasbf means` or `gwasbf run --environment COLUMN`, or "
        f"pick rows with --where {example}"
    )


def _log_matches(join: Join, n_found: int) -> None:
    n_rows, n_samples = len(join.offered_keys), len(join.wanted_keys)
    unused = np.flatnonzero(~join.used)
    text = f"{join.offered.origin}: {n_found:,} of {n_rows:,} rows match a genotyped sample."
    if len(unused):
        text += f" The others include {join.offered.show(unused[:3])}."
    if n_found < n_samples:
        text += f" {n_samples - n_found:,} of {n_samples:,} samples have no row."
    (log.warning if 2 * n_found < min(n_rows, n_samples) else log.info)(text)
