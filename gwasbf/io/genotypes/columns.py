"""Columns of the text files that describe genotypes: fields between spaces or tabs, unquoted."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from gwasbf.core.errors import GwasbfError
from gwasbf.io.input_stamps import watch
from gwasbf.io.text_lines import parse_fields

PIECE_BYTES = 8 << 20
LONGEST_LINE = 64 << 20
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,18}")


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """The file, with failures to open or read it turned into one line that names it."""
    watch(path)
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise GwasbfError(f"cannot read {path}: {error.strerror or error}") from None


@contextmanager
def opened_text(path: str) -> Iterator[BinaryIO]:
    with opened(path) as file:
        if path.endswith(".zst"):
            file = io.BufferedReader(pa.CompressedInputStream(file, "zstd"))
        if file.peek(3).startswith(codecs.BOM_UTF8):  # type: ignore[attr-defined]
            file.read(3)
        yield file


def _rest_of_line(file: BinaryIO, path: str) -> bytes:
    line = file.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise GwasbfError(f"{path}: a line is longer than {LONGEST_LINE >> 20} MiB; is it text?")
    return line


def _fields(line: bytes, path: str, number: int) -> list[str]:
    try:
        return [field.decode() for field in line.split()]
    except UnicodeDecodeError:
        raise GwasbfError(f"{path}, line {number}: not UTF-8 text; save it as UTF-8") from None


def numbered_rows(path: str, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each line that is not blank after the first `skip`, with its number. Slow: for headers."""
    with opened_text(path) as file:
        for number, line in enumerate(iter(lambda: _rest_of_line(file, path), b""), 1):
            if number > skip and (fields := _fields(line, path, number)):
                yield number, fields


def first_row(path: str, comment: str = "##") -> tuple[int, list[str]]:
    for number, fields in numbered_rows(path):
        if not fields[0].startswith(comment):
            return number, fields
    raise GwasbfError(f"{path}: the file has no rows")


def line_of_row(path: str, skip: int, row: int) -> int:
    return next(itertools.islice(numbered_rows(path, skip), row, None))[0]


def _parse(text: bytes, width: int, types: Mapping[int, pa.DataType]) -> pa.Table:
    return parse_fields(text + b"\n", "\t", width, types, check_utf8=True).combine_chunks()


def _single_tabs(text: bytes) -> bytes:
    for space in (b" ", b"\r", b"\v", b"\f"):
        text = text.replace(space, b"\t")
    text = text.strip(b"\t")
    is_gap = np.frombuffer(text, np.uint8) <= ord("\n")
    if not (is_gap[1:] & is_gap[:-1]).any():
        return text
    while b"\t\t" in text:
        text = text.replace(b"\t\t", b"\t")
    return text.replace(b"\t\n", b"\n").replace(b"\n\t", b"\n")


def _whole_number(text: str, where: str) -> str:
    try:
        value = Decimal(text)
        if value.copy_abs() < 2**63 and value == int(value):
            return str(int(value))
    except InvalidOperation:
        pass
    raise GwasbfError(f"{where}: the position {text[:40]!r} is not a whole number")


def _respelled(
    text: bytes, path: str, first_line: int, width: int, whole: list[int], ragged: bool
) -> bytes:
    """Lines that Arrow refused, with numbers such as 1e+05 spelled out; or the line at fault."""
    lines = []
    for number, line in enumerate(text.split(b"\n"), first_line):
        fields = _fields(line, path, number)
        if not fields:
            continue
        if len(fields) < width or (len(fields) > width and not ragged):
            raise GwasbfError(
                f"{path}, line {number}: expected {width} fields and found {len(fields)}; "
                "a field cannot be empty or hold a space"
            )
        for column in whole:
            if not _PLAIN_NUMBER.fullmatch(fields[column]):
                fields[column] = _whole_number(fields[column], f"{path}, line {number}")
        lines.append("\t".join(fields[:width]))
    return "\n".join(lines).encode()


def read_columns(
    path: str, skip: int, width: int, types: Mapping[int, pa.DataType], ragged: bool = False
) -> list[pa.ChunkedArray]:
    """The columns that `types` numbers, from rows of `width` fields (or more, if `ragged`).

    The file is read in pieces, each a chunk, so that only these columns stay in memory.
    """
    whole = [column for column, kind in types.items() if kind == pa.int64()]
    tables, line = [], skip + 1
    with opened_text(path) as file:
        for _ in range(skip):
            file.readline()
        while piece := file.read(PIECE_BYTES) + _rest_of_line(file, path):
            if not piece.isspace():
                try:
                    tables.append(_parse(_single_tabs(piece), width, types))
                except pa.ArrowInvalid:
                    text = _respelled(piece, path, line, width, whole, ragged)
                    tables.append(_parse(text, width, types))
            line += piece.count(b"\n")
    if not tables:
        raise GwasbfError(f"{path}: the file has no rows")
    return pa.concat_tables(tables).columns
