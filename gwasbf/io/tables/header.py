"""Where a table starts, below any titles and comments, and whether it has a header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.io.tables.cells import MISSING_WORDS, NUMBER
from gwasbf.io.tables.rows import SPACES, Row, Rows

_HEAD_ROWS, _HEAD_CELLS = 100, 500_000
_HASH_HEADER = re.compile(r"#\w")
_ID_HEADING = re.compile(
    r"(.*[ ._])?[fie]?id|id_1|(sample|subject)(s|id)?|individual|taxa|line|strain|accession"
)


@dataclass(frozen=True)
class Layout:
    names: list[str] | None
    first_line: int  # no data lies above it
    usual_length: int  # cells in most rows
    head: list[list[str]]  # the first rows of data


def fold(name: str) -> str:
    """A name without the differences that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_layout(
    rows: Rows, header: bool | None, row_labels: pa.Array, column_names: Collection[str]
) -> Layout:
    head = _Head(rows, row_labels)
    if not head.rows:
        return Layout(None, 0, 0, [])
    heading = None if header is False else head.named_header({fold(n) for n in column_names})
    names = None if heading is None else head.names_in(heading)
    first = head.first_full_row()
    if heading is None and header is not False:
        is_data = head.is_data(first) or head.has_id_heading_above(first)
        if is_data:
            heading, names = head.header_above(first)
        if heading is None and (header or not is_data):
            heading, names = first, first.cells
    first_line = first.line if heading is None else heading.line + 1
    data = [row.cells for row in head.body if row.line >= first_line]
    return Layout(names, first_line, head.length, data)


class _Head:
    """The first rows of a file, which decide its layout."""

    def __init__(self, rows: Rows, row_labels: pa.Array) -> None:
        self.origin, self.separator = rows.origin, rows.separator
        self.rows: list[Row] = []
        self.body: list[Row] = []
        n_cells = 0
        for row in rows.each(row_labels, skim=True):
            self.rows.append(row)
            if not row.comment:
                self.body.append(row)
                n_cells += len(row.cells)
            if len(self.body) >= (_HEAD_ROWS if n_cells < _HEAD_CELLS else 5):
                break
        if not self.body:
            self.rows = []
            return
        # Reversed, so that in a tie the data outvote the titles.
        self.length = Counter(len(row.cells) for row in self.body[::-1]).most_common(1)[0][0]
        usual = [row.cells for row in self.body if len(row.cells) == self.length]
        self.used_length = max(map(used_length, usual))
        self.usual_filled = median_high(len(_filled(cells)) for cells in usual)
        leading = pa.array({c for row in self.body for c in _filled(row.cells)[:2]}, pa.string())
        self.labels = set(row_labels.filter(pc.is_in(row_labels, value_set=leading)).to_pylist())

    def names_in(self, row: Row) -> list[str]:
        first, *rest = row.cells
        if not row.comment:
            return row.cells
        first = first.lstrip("# ")
        return [first, *rest] if first or self.separator != SPACES else rest

    def fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.used_length and used_length(cells) <= self.length

    def has_label(self, row: Row) -> bool:
        return not row.comment and not self.labels.isdisjoint(_filled(row.cells)[:2])

    def named_header(self, expected: set[str]) -> Row | None:
        """A row above the data that names an ID column or a column that the caller expects."""
        found = None
        for row in self.rows:
            if self._is_named(row, expected | {"fid", "iid"}):
                if found and not found.comment and (row.comment or self.is_data(row)):
                    break
                found = row
            elif not row.comment and self.fits(row.cells) and (found or self.has_label(row)):
                # Prose after "# " may look like a header, but not above another one.
                prose = found and found.comment and not _HASH_HEADER.match(found.cells[0])
                return None if prose and not self.is_data(row) else found
        return found

    def _is_named(self, row: Row, expected: set[str]) -> bool:
        cells = self.names_in(row)
        names = _filled(cells)
        if 2 * len(names) <= self.usual_filled or names[0] in self.labels or not self.fits(cells):
            return False
        if _ID_HEADING.fullmatch(fold(names[0])):
            return True
        # A column of row numbers may be headed by # alone.
        numbered = row.cells[0] == "#" and self.separator != SPACES
        if row.comment and not numbered and not _HASH_HEADER.match(row.cells[0]):
            return False
        return not expected.isdisjoint(map(fold, names))

    def has_id_heading_above(self, first: Row) -> bool:
        above = (row for row in self.body if row.line < first.line and len(_filled(row.cells)) > 1)
        return any(fold(row.cells[0]) in ("fid", "iid", "id") for row in above)

    def first_full_row(self) -> Row:
        """A title has another length or, saved from a spreadsheet, mostly empty cells."""
        fitting = [row for row in self.body if self.fits(row.cells)]
        for row in fitting:
            names = _filled(row.cells)
            full = len(names) + (not row.cells[0]) >= self.usual_filled
            if names and (self.has_label(row) or (full and not names[0].endswith(":"))):
                return row
        return fitting[0]

    def is_data(self, row: Row) -> bool:
        """Whether it has a known label, or nothing that reads as the name of a column."""
        if self.has_label(row):
            return True
        below = [other.cells for other in self.body if other.line > row.line]
        for index, cell in enumerate(row.cells[1:], 1):
            if cell in MISSING_WORDS or re.match(NUMBER, cell.replace(",", ".")):
                continue
            column = {cells[index] for cells in below if index < len(cells)}
            second_id = index == 1 and 2 * len(column & self.labels) > len(column) > 2
            if cell not in column and cell != row.cells[0] and not second_id:
                return False
        return True

    def header_above(self, first: Row) -> tuple[Row | None, list[str] | None]:
        """What to make of the lines above the first row of data, which were passed over."""
        above = [row for row in self.rows if row.line < first.line]
        odd = [row for row in above if not row.comment and not self.fits(row.cells)]
        labelled = [row for row in odd if self.has_label(row)]
        if labelled or (odd and self.length > 1):
            last = (labelled or odd)[-1]
            one_short = len(last.cells) == self.length - 1 and self.separator in (SPACES, "\t")
            if not one_short or labelled:
                raise wrong_length(self.origin, last.line, len(last.cells), self.length)
            log.warning(
                f"{self.origin}: the header is one name short, so the first column is read as row "
                "names."
            )
            return last, ["", *last.cells]
        if above and _HASH_HEADER.match(above[-1].cells[0]) and self.fits(above[-1].cells):
            return above[-1], self.names_in(above[-1])
        return None, None


def wrong_length(origin: str, line: int, found: int, expected: int) -> GwasbfError:
    cure = "write NA for a missing value" if found < expected else "quote a cell with a separator"
    noun = "cell" if found == 1 else "cells"
    return GwasbfError(
        f"{origin}, line {line}: {found} {noun} where the table has {expected}; "
        f"{cure}, or start the line with # if it is a note"
    )


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


def used_length(cells: list[str]) -> int:
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)
