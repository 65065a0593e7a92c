"""A wide table of calls, from text, a workbook or a DataFrame, read some rows at a time."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Ints, as_bools
from gwasbf.core.errors import GwasbfError
from gwasbf.core.messages import counted
from gwasbf.io.formula_marks import without_marks
from gwasbf.io.genotypes.even_cells import cut_even_cells
from gwasbf.io.tables.cells import Column
from gwasbf.io.tables.delimited import find_separator, split_chunks
from gwasbf.io.tables.header import used_length
from gwasbf.io.tables.reader import read_table, series_texts
from gwasbf.io.tables.rows import SPREADSHEET, Batch, Row, Rows
from gwasbf.io.tables.workbook import ZIP_MAGIC, read_workbook
from gwasbf.io.text_lines import Chunk, open_bytes, read_chunks
from gwasbf.options.kinds import TableSource

if TYPE_CHECKING:
    import pandas as pd

FRAME = "the matrix DataFrame"
_HEAD_ROWS, _HEAD_CELLS, _FEWEST_HEAD_ROWS = 40, 100_000, 4
_CELLS_AT_ONCE = 2**20
_TOO_LARGE = "split it by chromosome, or convert it to PLINK or VCF files"


@dataclass(frozen=True)
class Strip:
    """Some rows: the columns that label them, and the calls, each as its place in `words`."""

    grid: "Grid"
    lines: Ints
    labels: list[pa.Array]
    words: pa.Array  # distinct, and trimmed
    cells: Ints  # rows × calls

    def label(self, index: int) -> Column:
        grid = self.grid
        name = grid.names[index] or f"number {index + 1}"
        return Column(grid.origin, name, self.labels[index], self.lines, grid.unit)

    def row(self, row: int) -> pa.Array:
        return self.words.take(self.cells[row])

    def take(self, rows: slice) -> "Strip":
        used, cells = np.unique(self.cells[rows], return_inverse=True)
        labels, cells = [each[rows] for each in self.labels], cells.reshape(self.cells[rows].shape)
        return Strip(self.grid, self.lines[rows], labels, self.words.take(used), cells)

    def place(self, words: Bools) -> str:
        """To begin a message: the first cell that has one of these words, and its text."""
        row, column = np.unravel_index(words[self.cells].argmax(), self.cells.shape)
        grid, word = self.grid, self.words[self.cells[row, column]].as_py()
        name = grid.names[len(self.labels) + int(column)]
        return f"{grid.origin}, {grid.unit} {self.lines[row]}, column {name}: {word[:60]!r}"

    def refuse(self, words: Bools, problem: str) -> None:
        if words.any():
            raise GwasbfError(f"{self.place(words)} {problem}")


class Grid:
    origin: str
    unit: str  # what messages call a row
    names: list[str]  # of the columns, with "" where there is none
    head: list[list[str]]  # the first rows below them

    def strips(self, n_labels: int) -> Iterator[Strip]:
        """All the rows, once. The first `n_labels` columns hold no calls."""
        raise NotImplementedError


def _header_among(rows: list[Row], width: int) -> Row:
    """Below any titles, which leave most of their cells empty. It may be a comment: #CHROM."""
    for above, row in zip([None, *rows], rows, strict=False):
        if not row.comment and 2 * sum(map(bool, row.cells)) >= width - (width < 4):
            marked = above and above.comment and re.match(r"#\w", above.cells[0])
            return above if above and marked and used_length(above.cells) == width else row
    return rows[0]


class _TextGrid(Grid):
    def __init__(self, origin: str, separator: str, parts: Iterator[Chunk | Batch]) -> None:
        self.origin, self._separator = origin, separator
        self.unit = "row" if separator == SPREADSHEET else "line"
        seen, rows = list[Chunk | Batch](), list[Row]()
        body = self._read_head(parts, seen, rows)
        if len(body) < 2:
            raise GwasbfError(f"{origin} has no calls below a row of names")
        self._parts = itertools.chain(seen, parts)
        # Reversed, so that in a tie the calls outvote the titles.
        width = Counter(used_length(row.cells) for row in body[::-1]).most_common(1)[0][0]
        header = _header_among(rows, width)
        self._first_line = header.line + 1
        self.names = header.cells[: used_length(header.cells)]
        self.names[0] = self.names[0].removeprefix("#")
        self.head = [row.cells for row in body if row.line > header.line]
        if width == len(self.names) + 1:  # R's write.table gives the row names no heading
            self.names.insert(0, "")

    def _split(self, part: Chunk | Batch) -> Rows:
        if isinstance(part, Batch):
            return Rows(self.origin, self._separator, [part])
        batches = list(split_chunks([part], self._separator, self.origin))
        return Rows(self.origin, self._separator, batches)

    def _read_head(
        self, parts: Iterator[Chunk | Batch], seen: list[Chunk | Batch], rows: list[Row]
    ) -> list[Row]:
        """Fills `seen` and `rows`. Returns those of the rows that are no comments."""
        body, n_cells = list[Row](), 0
        for part in parts:
            seen.append(part)
            for row in self._split(part).each(skim=True):
                rows.append(row)
                if not row.comment:
                    body.append(row)
                    n_cells += len(row.cells)
                if len(body) >= (_HEAD_ROWS if n_cells < _HEAD_CELLS else _FEWEST_HEAD_ROWS):
                    return body
        return body

    def _check_lengths(self, batch: Batch) -> None:
        """A short or long row would put calls under the wrong names. Trailing separators pass."""
        width = len(self.names)
        wrong, (extra, owners) = batch.lengths < width, batch.cells_from(width)
        wrong[owners[as_bools(pc.not_equal(extra, ""))]] = True
        if wrong.any():
            cells = counted(int(batch.lengths[row := wrong.argmax()]), "cell")
            raise GwasbfError(
                f"{self.origin}, {self.unit} {batch.lines[row]}: {cells}, "
                f"and the header has {width:,}; give each row a cell for each column, with NA for "
                "a missing call, and check that the file is whole"
            )

    def _labels(self, batch: Batch, n_labels: int) -> list[pa.Array]:
        labels = [batch.column(index) for index in range(n_labels)]
        return list(map(without_marks, labels)) if self._separator == "," else labels

    def _even_strip(self, chunk: Chunk, n_labels: int) -> Strip | None:
        """The quick way, if all its lines are rows whose calls have one width."""
        if chunk.first_line < self._first_line:
            return None
        if not (cut := cut_even_cells(chunk, self._separator, len(self.names) - n_labels)):
            return None
        rest, words, cells = cut
        (batch,) = self._split(rest).data()
        if len(batch.lines) < chunk.n_lines or (batch.lengths != n_labels).any():
            return None
        return Strip(self, batch.lines, self._labels(batch, n_labels), words, cells)

    def _strip(self, batch: Batch, n_labels: int) -> Strip:
        self._check_lengths(batch)
        labels = self._labels(batch, n_labels)
        places = batch.starts[:, None] + batch.step * np.arange(n_labels, len(self.names))
        encoded = batch.cells.take(places.ravel()).dictionary_encode()
        words, cells = pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy()
        return Strip(self, batch.lines, labels, words, cells.reshape(places.shape))

    def strips(self, n_labels: int) -> Iterator[Strip]:
        for part in self._parts:
            if isinstance(part, Chunk) and (strip := self._even_strip(part, n_labels)):
                yield strip
                continue
            (batch,) = (rows := self._split(part)).batches
            # A row of full length is no comment, though its ID starts with #.
            full = batch.column(0).filter(batch.lengths >= len(self.names))
            ids = full.filter(pc.match_substring_regex(full, r"^#\S+$"))
            (batch,) = rows.data(ids, self._first_line)
            if len(batch.lines):
                yield self._strip(batch, n_labels)


class _FrameGrid(Grid):
    origin, unit = FRAME, "row"

    def __init__(self, frame: "pd.DataFrame") -> None:
        self._frame, self._table = frame, read_table(frame, what="matrix")
        if frame.empty:
            raise GwasbfError(f"{FRAME} has no calls")
        self.names = list(self._table.names)
        self._n_levels = len(self.names) - frame.shape[1]  # of its index
        first = next(self.strips(self._n_levels))
        self.head = [
            [each[row].as_py() for each in first.labels] + first.row(row).to_pylist()
            for row in range(min(len(first.lines), _FEWEST_HEAD_ROWS))
        ]

    def strips(self, n_labels: int) -> Iterator[Strip]:
        import pandas as pd  # slow to import, and not needed for files

        labels = [self._table.fetch(index) for index in range(n_labels)]
        calls = self._frame.iloc[:, max(n_labels - self._n_levels, 0) :]
        step = max(_CELLS_AT_ONCE // calls.shape[1], _FEWEST_HEAD_ROWS)
        for rows in (slice(start, start + step) for start in range(0, len(calls), step)):
            values = calls.iloc[rows].to_numpy()
            cells, words = pd.factorize(values.ravel(), use_na_sentinel=False)
            own = self._table.lines[rows], [each[rows] for each in labels]
            yield Strip(self, *own, series_texts(pd.Series(words)), cells.reshape(values.shape))


@contextmanager
def open_grid(source: TableSource) -> Iterator[Grid]:
    if not isinstance(source, str):
        yield _FrameGrid(source)
        return
    with open_bytes(source) as stream:
        if stream.peek(4).startswith(ZIP_MAGIC):
            yield _TextGrid(source, SPREADSHEET, iter(read_workbook(stream, source).batches))
        else:
            chunks = read_chunks(stream, source, _TOO_LARGE)
            yield _TextGrid(source, *find_separator(chunks))
