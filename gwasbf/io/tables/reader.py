"""The one table reader: text, gzip, .xlsx or a DataFrame in, columns of text out."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Ints, as_bools
from gwasbf.core.errors import GwasbfError
from gwasbf.core.messages import some
from gwasbf.io.formula_marks import without_marks
from gwasbf.io.tables.cells import Column, parsed_together, shows_decimal_commas
from gwasbf.io.tables.delimited import choose_separator, split_rows
from gwasbf.io.tables.header import Layout, find_layout, fold, wrong_length
from gwasbf.io.tables.rows import NO_LABELS, Batch, Rows
from gwasbf.io.tables.workbook import ZIP_MAGIC, cell_text, read_workbook
from gwasbf.io.text_lines import open_bytes, origin_of, read_chunks
from gwasbf.options.kinds import TableSource

if TYPE_CHECKING:
    import pandas as pd

_CELLS_AT_ONCE = 2**15


@dataclass(frozen=True)
class Table:
    """Trimmed text cells, never null. A column is put together only when it is asked for."""

    origin: str  # for messages
    names: tuple[str, ...]  # "" for a column without a name
    has_header: bool
    lines: Ints  # of each row, from 1
    fetch: Callable[[int], pa.Array]
    unit: str = "line"  # what `lines` counts: "row" in a workbook or a DataFrame
    decimal_comma: bool = False  # whether some cell has a comma that can only be decimal
    categorical: Collection[int] = ()  # the columns that have that type in a DataFrame
    from_frame: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, index: int) -> Column:
        name = self.names[index] or f"number {index + 1}"
        cells, typed = self.fetch(index), index in self.categorical
        return Column(self.origin, name, cells, self.lines, self.unit, self.decimal_comma, typed)

    def columns(self, indices: Sequence[int]) -> Iterator[Column]:
        """As `column` gives them, but quicker to read as numbers where there are thousands."""
        step = _CELLS_AT_ONCE // (len(self) + 1) + 1
        for first in range(0, len(indices), step):
            yield from parsed_together([self.column(i) for i in indices[first : first + step]])

    def take(self, rows: Ints) -> "Table":
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(self, lines=self.lines[rows], fetch=lambda i: self.fetch(i).take(rows))

    @cached_property
    def _columns_by_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for index, name in enumerate(self.names):
            columns[fold(name)].append(index)
        return columns

    def find(self, name: str) -> int | None:
        """The column of this name: spelled exactly so, or else in any letter case."""
        alike = self._columns_by_name.get(fold(name), []) if name else []
        found = [index for index in alike if self.names[index] == name] or alike
        if len(found) > 1:
            raise GwasbfError(
                f"{self.origin}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{name!r}; rename one"
            )
        return found[0] if found else None

    def find_any(self, names: Iterable[str]) -> int | None:
        """The column of the first of these names that one has."""
        return next((index for name in names if (index := self.find(name)) is not None), None)

    def require(self, name: str, option: str) -> int:
        index = self.find(name)
        if index is None:
            raise no_such_column([self], name, option)
        return index


def no_such_column(tables: Sequence[Table], name: str, option: str) -> GwasbfError:
    names = {fold(each): each for table in tables for each in table.names if each}
    near = [names[each] for each in difflib.get_close_matches(fold(name), names)]
    help_ = f"did you mean {some(near)}?" if near else f"the columns are {some(names.values(), 12)}"
    if not any(table.has_header for table in tables):
        help_ += " (no header was found)"
    origins = " or ".join(table.origin for table in tables)
    return GwasbfError(f"{option}: there is no column {name!r} in {origins}; {help_}")


def read_table(
    source: TableSource,
    *,
    header: bool | None = True,
    row_labels: pa.Array = NO_LABELS,
    column_names: Collection[str] = (),
    what: str = "table",
) -> Table:
    """Read a path (`-` is standard input) or a DataFrame, which messages call by `what`.

    With `header=None` the content decides whether there is one. Two hints help to find where the
    table starts: `row_labels` may stand in a data row's first two cells, `column_names` in the
    header. A table without rows comes back empty.
    """
    if not isinstance(source, str | os.PathLike):
        return _frame_table(source, f"the {what} DataFrame")
    return rows_to_table(read_rows(source), header, row_labels, column_names)


def read_rows(
    source: str | os.PathLike[str], choose: Callable[[list[str]], str] = choose_separator
) -> Rows:
    path = os.fspath(source)
    origin = origin_of(path)
    with open_bytes(path) as stream:
        if stream.peek(4).startswith(ZIP_MAGIC):
            return read_workbook(stream, origin)
        return split_rows(read_chunks(stream, origin), origin, choose)


def rows_to_table(
    rows: Rows, header: bool | None, row_labels: pa.Array, column_names: Collection[str]
) -> Table:
    layout = find_layout(rows, header, row_labels, column_names)
    width = min(len(layout.names), layout.usual_length) if layout.names else layout.usual_length
    batches = rows.data(row_labels, layout.first_line)
    for batch in batches:
        _check_lengths(batch, width, layout, rows)

    def fetch(index: int) -> pa.Array:
        parts = [batch.column(index) for batch in batches]
        cells = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
        return without_marks(cells) if rows.separator == "," else cells

    # Spreadsheets leave empty columns to the left and right of a table.
    names = [" ".join(name.split()) for name in (layout.names or [""] * width)[:width]]
    start, stop = 0, width
    while start < stop and not names[start] and not _any_filled(fetch(start)):
        start += 1
    while start < stop and not names[stop - 1] and not _any_filled(fetch(stop - 1)):
        stop -= 1
    if start < stop and re.fullmatch(r"#\s*[fi]?id", fold(names[start])):
        names[start] = names[start].lstrip("# ")
    commas = shows_decimal_commas(cell for cells in layout.head for cell in cells)
    return Table(
        rows.origin,
        tuple(names[start:stop]),
        layout.names is not None,
        np.concatenate([batch.lines for batch in batches]),
        lambda index: fetch(start + index),
        rows.unit,
        commas,
    )


def _any_filled(cells: pa.Array) -> bool:
    return bool(pc.any(pc.not_equal(cells, "")).as_py())


def _check_lengths(batch: Batch, width: int, layout: Layout, rows: Rows) -> None:
    """A short or long row would put values under the wrong names. Trailing separators pass."""
    wrong = batch.lengths < width
    if rows.separator == ",":  # where one more cell may come from a decimal comma
        wrong |= (batch.lengths != width) & (batch.lengths != layout.usual_length)
    extra, owners = batch.cells_from(width)
    wrong[owners[as_bools(pc.not_equal(extra, ""))]] = True
    if wrong.any():
        row = wrong.argmax()
        raise wrong_length(rows.origin, int(batch.lines[row]), int(batch.lengths[row]), width)


def _frame_table(frame: "pd.DataFrame", origin: str) -> Table:
    import pandas as pd  # slow to import, and not needed for files

    if not isinstance(frame, pd.DataFrame):
        raise GwasbfError(f"{origin} is a {type(frame).__name__}, not a pandas DataFrame")
    names = [" ".join(cell_text(name).split()) for name in frame.columns]
    names = [name.lstrip("#") if fold(name) in ("#fid", "#iid") else name for name in names]
    # pandas gives this name to the index column of a file that it wrote itself.
    names = ["" if re.fullmatch(r"Unnamed: \d+", name) else name for name in names]
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    unnamed = len(levels) == 1 and frame.index.name is None
    if unnamed and frame.index.equals(pd.RangeIndex(len(frame))):
        levels = []
    levels = [level for level in levels if level.name is None or str(level.name) not in names]
    level_names = [cell_text(level.name).lstrip("#") for level in levels]
    if level_names == ["", ""]:
        level_names = ["FID", "IID"]

    def fetch(index: int) -> pa.Array:
        at = index - len(levels)
        return series_texts(pd.Series(levels[index]) if at < 0 else frame.iloc[:, at])

    typed = {len(levels) + at for at, dtype in enumerate(frame.dtypes) if dtype.name == "category"}
    rows = np.arange(1, len(frame) + 1)
    every_name = (*level_names, *names)
    return Table(origin, every_name, True, rows, fetch, "row", categorical=typed, from_frame=True)


def series_texts(values: "pd.Series") -> pa.Array:
    """Arrow writes the shortest text that reads back as the same float."""
    if values.dtype.kind == "f":
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        cells = pa.array(numbers, from_pandas=True)
        if (np.abs(numbers) >= 1e10).any():  # Arrow would give a long ID an exponent
            return pa.array(["" if x != x else cell_text(x) for x in numbers.tolist()], pa.string())
        return cells.cast(pa.string()).fill_null("")
    missing = values.isna().tolist()
    texts = [
        "" if absent else cell_text(value.item() if isinstance(value, np.floating) else value)
        for value, absent in zip(values.tolist(), missing, strict=True)
    ]
    return pc.utf8_trim_whitespace(pa.array(texts, pa.string()))
