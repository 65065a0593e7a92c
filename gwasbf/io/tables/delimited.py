"""Lines of text into rows of cells: which separator a table uses, and its quotes."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.errors import GwasbfError
from gwasbf.io.tables.rows import SPACES, Batch, Rows, matches
from gwasbf.io.text_lines import Chunk, parse_fields

_SAMPLE_LINES = 200
_BATCH_BYTES = 2**27
_MOST_REGULAR_COLUMNS = 500
_NOT_BLANK = r'^[\s\p{Z},;"]*[^\s\p{Z},;"]'
_TELLING = re.compile(rb'(?m)^[ \t,;"]*[^\s,;"#].*')  # a line that is neither blank nor a comment
_QUOTED = re.compile(r'(?<![^\s,;])"[^"]*(?:""[^"]*)*"')


def choose_separator(lines: list[str]) -> str:
    """The separator that gives the most lines one width. A tie goes to the earlier of four."""
    text = "\n".join(lines)
    lines = (_QUOTED.sub("q", text) if '"' in text else text).split("\n")
    if any(re.match(r"\s*FID +IID\s", line, re.IGNORECASE) for line in lines):
        return SPACES

    def agreeing(separator: str) -> int:
        if separator == SPACES:
            # Spaces that follow commas only pad the cells.
            widths = [len(line.split()) for line in lines if not re.match(r"\s*\S+ *[,;] ", line)]
        else:
            widths = [line.count(separator) + 1 for line in lines]
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    counts = {separator: agreeing(separator) for separator in ("\t", ";", ",", SPACES)}
    best = max(counts, key=counts.__getitem__)
    one_column = sum(not re.search(r"[\s,;]", line.strip()) for line in lines)
    return best if counts[best] and 2 * counts[best] >= one_column else SPACES


def find_separator(
    chunks: Iterator[Chunk], choose: Callable[[list[str]], str] = choose_separator
) -> tuple[str, Iterator[Chunk]]:
    """With all the chunks again."""
    seen: list[Chunk] = []
    sample: list[str] = []
    for chunk in chunks:
        seen.append(chunk)
        telling = islice(_TELLING.finditer(chunk.text), _SAMPLE_LINES - len(sample))
        sample += (line[0].decode() for line in telling)
        if len(sample) >= _SAMPLE_LINES or (sample and len(seen) > 1):
            break
    return choose(sample), chain(seen, chunks)


def split_rows(chunks: Iterator[Chunk], origin: str, choose: Callable[[list[str]], str]) -> Rows:
    separator, chunks = find_separator(chunks, choose)
    # A few large batches keep the cost of fetching a column low in a wide table.
    batches: list[Batch] = []
    for step, run in groupby(split_chunks(chunks, separator, origin), lambda b: b.step):
        recent: list[Batch] = []
        for batch in run:
            recent.append(batch)
            if step > 1 or sum(each.cells.nbytes for each in recent) > _BATCH_BYTES:
                batches.append(Batch.joined(recent))
                recent = []
        batches += [Batch.joined(recent)] if recent else []
    return Rows(origin, separator, batches)


def split_chunks(chunks: Iterable[Chunk], separator: str, origin: str) -> Iterator[Batch]:
    unfinished: list[str] = []  # a quoted cell may run on into the next chunk
    for chunk in chunks:
        batch = None
        if not unfinished:
            batch = _split_regular(chunk, separator) or _split_plain(chunk, separator)
        if batch is None:
            first_line = chunk.first_line - len(unfinished)
            lines = unfinished + chunk.lines().to_pylist()
            batch, unfinished = _split_quoted(lines, separator, first_line, origin)
        yield batch
    if unfinished:
        raise _bad_quotes(origin, chunk.first_line + chunk.n_lines - len(unfinished))


def _lacks_padding(text: bytes, separator: str) -> bool:
    padding = (space for space in b" \t\v\f" if space != ord(separator))
    return text.isascii() and not any(space in text for space in padding)


def _split_regular(chunk: Chunk, separator: str) -> Batch | None:
    """The quickest way, for rows of one length without quotes, blank rows or runs of spaces."""
    text, n_rows = chunk.text, chunk.n_lines
    width = text.count(separator.encode(), 0, text.find(b"\n")) + 1
    if width > _MOST_REGULAR_COLUMNS or b'"' in text or (separator == SPACES and b"\t" in text):
        return None
    types = dict.fromkeys(range(width), pa.string())
    try:
        table = parse_fields(text, separator, width, types, check_utf8=False)
    except pa.ArrowInvalid:
        return None
    if table.num_rows != n_rows:
        return None
    cells = pa.concat_arrays([part for column in table.columns for part in column.chunks])
    rows, trimmed = np.arange(n_rows), _lacks_padding(text, separator)
    batch = Batch(cells, rows, np.full(n_rows, width), rows + chunk.first_line, n_rows, trimmed)
    checked = [batch.column(0), cells] if separator == SPACES else [batch.column(0)]
    return batch if all(pc.min(pc.binary_length(each)).as_py() for each in checked) else None


def _split_plain(chunk: Chunk, separator: str) -> Batch | None:
    """Any rows, unless a quoted cell holds a separator, a quote or a line break."""
    lines = chunk.lines()
    filled = matches(lines, _NOT_BLANK)
    if not filled.all():
        lines = lines.filter(filled)
    if separator == SPACES:
        lines = pc.ascii_trim_whitespace(lines)
    if len(lines) and b'"' in chunk.text:
        cell, gap = (r'("[^"\s]+"|[^"\s]+)', r"\s+")
        if separator != SPACES:
            cell, gap = f'( *"[^"{separator}]*" *|[^"{separator}]*)', separator
        if not pc.all(pc.match_substring_regex(lines, f"^{cell}({gap}{cell})*$")).as_py():
            return None
        lines = pc.replace_substring(lines, '"', "")
    if separator == SPACES:
        rows = pc.ascii_split_whitespace(lines)
    else:
        rows = pc.split_pattern(lines, separator)
    batch = Batch.of(rows, chunk.first_line + np.flatnonzero(filled))
    return replace(batch, trimmed=_lacks_padding(chunk.text, separator) and b"\r" not in chunk.text)


def _split_quoted(
    lines: list[str], separator: str, first_line: int, origin: str
) -> tuple[Batch, list[str]]:
    """The rows, and the lines of a last row whose quote is still open."""
    padding = re.compile(f'" +(?={separator}|$)')

    def tidy(line: str) -> str:
        if separator == SPACES:
            return line.replace("\t", " ").strip(" ") + "\n"
        return padding.sub('"', line) + "\n"

    rows, numbers = [], []
    at = 0
    while at < len(lines):
        used = 1
        if '"' in lines[at] and not lines[at].lstrip().startswith("#"):
            rest = (tidy(lines[i]) for i in range(at, len(lines)))
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
            except csv.Error as error:
                if "end of data" in str(error):
                    break
                raise _bad_quotes(origin, first_line + at) from None
            used = reader.line_num
        else:
            cells = lines[at].split(None if separator == SPACES else separator)
            cells = [cell.strip('"') for cell in cells] if '"' in lines[at] else cells
        if any(cell.strip() for cell in cells):
            rows.append(cells)
            numbers.append(first_line + at)
        at += used
    return Batch.of(rows, numbers), lines[at:]


def _bad_quotes(origin: str, line: int) -> GwasbfError:
    return GwasbfError(
        f'{origin}, line {line}: a cell opens with " but does not end with one; '
        "close the quote or remove it"
    )
