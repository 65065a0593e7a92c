"""A file's rows of text cells, before anything is known about its header."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Ints, as_bools

SPACES = " "  # as a separator: any run of spaces and tabs
SPREADSHEET = ""  # as a separator: the cells came apart already
NO_LABELS = pa.nulls(0, pa.string())
_COMMENT_LINES = 200


@dataclass(frozen=True)
class Batch:
    """Some rows, which may differ in length. Cell j of row i is cells[starts[i] + j × step]."""

    cells: pa.Array
    starts: Ints
    lengths: Ints
    lines: Ints
    step: int = 1
    trimmed: bool = False  # whether the cells are known to have no spaces around them

    @classmethod
    def of(cls, rows: "pa.ListArray | list[list[str]]", lines: Ints | Sequence[int]) -> "Batch":
        lists = pa.array(rows, pa.list_(pa.string())) if isinstance(rows, list) else rows
        offsets = lists.offsets.to_numpy()
        return cls(lists.values, offsets[:-1], np.diff(offsets), np.asarray(lines, np.int64))

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """Of batches whose step is 1."""
        if len(batches) == 1:
            return batches[0]
        shifts = np.cumsum([0] + [len(batch.cells) for batch in batches])
        return cls(
            pa.concat_arrays([batch.cells for batch in batches]),
            np.concatenate([batch.starts + shifts[i] for i, batch in enumerate(batches)]),
            np.concatenate([batch.lengths for batch in batches]),
            np.concatenate([batch.lines for batch in batches]),
            trimmed=all(batch.trimmed for batch in batches),
        )

    def select(self, rows: Bools) -> "Batch":
        if rows.all():
            return self
        return replace(
            self, starts=self.starts[rows], lengths=self.lengths[rows], lines=self.lines[rows]
        )

    def row(self, index: int) -> list[str]:
        return self._at(self.starts[index] + self.step * np.arange(self.lengths[index])).to_pylist()

    def column(self, index: int) -> pa.Array:
        """Every row must be long enough to have this cell."""
        return self._at(self.starts + self.step * index)

    def cells_from(self, index: int) -> tuple[pa.Array, Ints]:
        """Each row's cells from this one on, and the row that each belongs to."""
        counts = np.maximum(self.lengths - index, 0)
        rows = np.repeat(np.arange(len(counts)), counts)
        within = np.arange(len(rows)) + (index + counts - np.cumsum(counts))[rows]
        return self._at(self.starts[rows] + self.step * within), rows

    def _at(self, indices: Ints) -> pa.Array:
        in_a_run = len(indices) and (np.diff(indices) == 1).all()
        cells = self.cells.slice(indices[0], len(indices)) if in_a_run else self.cells.take(indices)
        return cells if self.trimmed else pc.utf8_trim_whitespace(cells)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    comment: bool


@dataclass(frozen=True)
class Rows:
    """Every row that is not blank. Those whose first cell starts with # are comments."""

    origin: str
    separator: str
    batches: list[Batch]

    @property
    def unit(self) -> str:
        """What messages call a row."""
        return "row" if self.separator == SPREADSHEET else "line"

    def data(self, known: pa.Array = NO_LABELS, first_line: int = 0) -> list[Batch]:
        """The rows from a line on that are no comments, in at least one batch."""
        return [
            batch.select((batch.lines >= first_line) & ~_find_comments(batch, known))
            for batch in self.batches or [Batch.of([], [])]
        ]

    def each(self, known: pa.Array = NO_LABELS, *, skim: bool = False) -> Iterator[Row]:
        """`skim`: pass over a long run of comments, of which only the last can be a header."""
        for batch in self.batches:
            comments = _find_comments(batch, known)
            passed = comments[:-1] & comments[1:] & (batch.lines[:-1] > _COMMENT_LINES) & skim
            for index in np.flatnonzero(~np.append(passed, False)[: len(comments)]):
                yield Row(int(batch.lines[index]), batch.row(int(index)), bool(comments[index]))


def _find_comments(batch: Batch, known: pa.Array) -> Bools:
    """A first cell such as #12 starts no comment if it is among the `known` row labels."""
    first = batch.column(0)
    comments = as_bools(pc.starts_with(first, "#"))
    if comments.any():
        labels = known.filter(pc.starts_with(known, "#"))
        values = pa.concat_arrays([labels, pa.array(["#N/A", "#NA"])])
        comments &= ~as_bools(pc.is_in(first, value_set=values))
    return comments


def matches(cells: pa.Array | pa.ChunkedArray, pattern: str) -> Bools:
    return as_bools(pc.match_substring_regex(cells, pattern))
