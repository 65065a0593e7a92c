"""A text file, compressed or not, as runs of whole lines. It is read once, so a pipe will do."""

import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gwasbf.core.errors import GwasbfError
from gwasbf.io import limits
from gwasbf.io.compression import unpacked
from gwasbf.io.input_stamps import watch

CHUNK_CHARACTERS = 2**22
_FIRST_CHUNK = 2**14  # small, so that titles and a quoted header keep few rows off the quick path
_WORTH_A_THREAD = 2**19  # bytes
_ENOUGH_TO_PROJECT = 2**25
_FEWER_COLUMNS = "cut it down to the columns that you need"
_drained: set[tuple[int, int, int]] = set()


@dataclass(frozen=True)
class Chunk:
    """Whole lines in UTF-8, blank ones too. Only a file's last may lack its line feed."""

    text: bytes
    first_line: int
    n_lines: int

    def lines(self) -> pa.Array:
        return pc.split_pattern(pa.array([self.text], pa.string()), "\n").values[: self.n_lines]


def parse_fields(
    text: bytes, separator: str, width: int, types: Mapping[int, pa.DataType], check_utf8: bool
) -> pa.Table:
    """The columns that `types` numbers, from lines of `width` unquoted fields. No cell is null."""
    names = [str(column) for column in range(width)]
    buffer = pa.py_buffer(text)

    def parse(start: int, stop: int) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(buffer[start:stop]),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=stop + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=check_utf8,
                column_types={names[column]: kind for column, kind in types.items()},
                include_columns=[names[column] for column in types],
                null_values=[],
            ),
        )

    # Arrow's own threads would refuse a line that is longer than their blocks. A part starts with
    # the line feed before it, or Arrow would drop a byte order mark there.
    step = max(len(text) // pa.cpu_count() + 1, _WORTH_A_THREAD)
    starts = sorted({max(text.rfind(b"\n", 0, at), 0) for at in range(0, len(text) or 1, step)})
    if len(starts) == 1:
        return parse(0, len(text))
    with ThreadPoolExecutor(len(starts)) as pool:
        return pa.concat_tables(pool.map(parse, starts, [*starts[1:], len(text)]))


def origin_of(path: str) -> str:
    return "standard input" if path == "-" else path


def _handle(path: str) -> int | str:
    return sys.stdin.fileno() if path == "-" else path


def same_file(first: str, second: str) -> bool:
    """Under any two names, such as `-` and /dev/stdin."""
    with suppress(OSError):
        return os.path.samestat(os.stat(_handle(first)), os.stat(_handle(second)))
    return False


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_dev, status.st_ino, status.st_ctime_ns


@contextmanager
def open_bytes(path: str) -> Iterator[io.BufferedReader]:
    """A pipe is opened only once: a second time it would look empty, or wait for ever."""
    watch(path, read_once=True)
    try:
        status = os.stat(_handle(path))
        once = stat.S_ISFIFO(status.st_mode) or (path == "-" and not stat.S_ISCHR(status.st_mode))
        if once and _identity(status) in _drained:
            raise GwasbfError(
                f"{origin_of(path)} is a stream that has been read already; "
                "give each option its own, or save it to a file"
            )
        with open(_handle(path), "rb", closefd=path != "-") as stream:
            yield stream
        watch(path, read_once=True)
        if once:
            with suppress(FileNotFoundError):  # its writer may have removed a named pipe
                _drained.add(_identity(os.stat(_handle(path))))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GwasbfError(
            f"{origin_of(path)} is a damaged or incomplete gzip file ({error}); copy it again"
        ) from None
    except OSError as error:
        raise GwasbfError(f"cannot read {origin_of(path)}: {error.strerror or error}") from None


def read_chunks(
    stream: io.BufferedReader, origin: str, cure: str = _FEWER_COLUMNS
) -> Iterator[Chunk]:
    """`cure` is for a file that is too large."""
    file_size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
    _check_size(origin, file_size, cure)
    text = io.TextIOWrapper(unpacked(stream), "utf-8-sig", "surrogateescape")
    packed = text.buffer is not stream
    with text:
        size = n_lines = 0
        while part := text.read(CHUNK_CHARACTERS if n_lines else _FIRST_CHUNK):
            chunk = _checked(part + text.readline(limits.LINE_CHARACTERS + 1), origin, n_lines + 1)
            size += len(chunk.text)
            n_lines += chunk.n_lines
            # A packed file does not state its size, so the part read so far stands for all.
            projected = packed and file_size and size >= _ENOUGH_TO_PROJECT
            scale = file_size / stream.tell() if projected else 1
            _check_size(origin, size * scale, cure)
            if n_lines * scale > limits.LINES:
                raise GwasbfError(f"{origin} has more than {limits.LINES:,} lines, the limit")
            yield chunk


def _check_size(origin: str, size: float, cure: str) -> None:
    if size > limits.TABLE_BYTES:
        raise GwasbfError(
            f"{origin} holds more than {limits.TABLE_BYTES / limits.GIB:g} GiB of text, the limit "
            f"for a table; {cure}"
        )


def _checked(text: str, origin: str, first_line: int) -> Chunk:
    fault = text.find("\0")
    try:
        encoded = text.encode()
    except UnicodeEncodeError as error:
        fault = error.start
    if fault >= 0:
        line = first_line + text.count("\n", 0, fault)
        sign = " (it holds a NUL byte)" if text[fault] == "\0" else ""
        raise GwasbfError(
            f"{origin}, line {line}: this is not UTF-8 text{sign}; save the table as UTF-8 "
            '("CSV UTF-8" in Excel) or as .xlsx'
        )
    n_lines = 1 + int(np.count_nonzero(np.frombuffer(encoded, np.uint8)[:-1] == ord("\n")))
    # Only the last line can be longer than a chunk.
    if len(text) - text.endswith("\n") - text.rfind("\n", 0, -1) - 1 > limits.LINE_CHARACTERS:
        raise GwasbfError(
            f"{origin}, line {first_line + n_lines - 1}: longer than "
            f"{limits.LINE_CHARACTERS:,} characters, the limit; is this file a table?"
        )
    return Chunk(encoded, first_line, n_lines)
