"""A plain, gzip or BGZF text, cut into pieces of whole lines, and read again by address.

An address is a line's offset in the text. In BGZF it is a virtual offset, as in a tabix index.
"""

import functools
import gzip
import io
import os
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from gwasbf.core.arrays import Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.io.compression import BGZF_END, GZIP_MAGIC
from gwasbf.io.extras import require
from gwasbf.io.genotypes.columns import opened
from gwasbf.kernels.vcf import SPARE_BYTES

LONGEST_LINE = 1 << 30
LONGEST_BLOCK = 1 << 16
_BLOCK_HEADER = 18  # bytes, of which the last two give the block's size
_PADDING = b"\n" + bytes(SPARE_BYTES)


class Piece(NamedTuple):
    """The lines in `text[start:stop]`. A line break follows even a last one that had none."""

    text: bytes
    start: int
    stop: int
    marks: list[int]  # places in `text`
    marked: list[int]  # and their addresses

    def addresses(self, places: Ints) -> Ints:
        mark = np.searchsorted(self.marks, places, "right") - 1
        return places + np.subtract(self.marked, self.marks)[mark]


def _piece_of(*parts: bytes, address: int) -> Piece:
    return Piece(b"".join([*parts, _PADDING]), 0, sum(map(len, parts)), [0], [address])


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise GwasbfError(f"{path}: cut short or damaged ({error}); copy it again") from None


@contextmanager
def unpacked(path: str, offset: int = 0) -> Iterator[IO[bytes]]:
    with opened(path) as file, _blaming(path):
        is_packed = os.pread(file.fileno(), 2, 0) == GZIP_MAGIC
        file.seek(offset)
        # gzip's own readline is slow.
        yield io.BufferedReader(gzip.GzipFile(fileobj=file)) if is_packed else file


class PlainText:
    """Any thread can read any part."""

    single_threaded = False

    def __init__(self, path: str) -> None:
        self.path = path

    def address(self, offset: int) -> int:
        return offset

    def pieces(self, address: int, sizes: Iterator[int]) -> Iterator[Callable[[], Piece]]:
        """From a line's start to the end. Another thread may call what makes each piece."""
        with opened(self.path) as file:
            end = os.fstat(file.fileno()).st_size
            while address < end:
                stop = file.seek(min(address + next(sizes), end)) + len(file.readline(LONGEST_LINE))
                yield functools.partial(self.read, address, stop - address)
                address = stop

    def read(self, address: int, size: int) -> Piece:
        with opened(self.path) as file:
            file.seek(address)
            text = file.read(size + SPARE_BYTES)
        if len(text) == size + SPARE_BYTES and text[size - 1 : size] == b"\n":
            return Piece(text, 0, size, [0], [address])  # without a copy
        return _piece_of(text[:size], address=address)


class GzipText(PlainText):
    """It can only be read forwards, so going back starts again."""

    single_threaded = True

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._reader: Generator[bytes, tuple[int, int], None] | None = None
        self._last = 0, b""  # kept, since two blocks of variants can share a line

    def __reduce__(self) -> tuple[Any, ...]:
        return GzipText, (self.path,)

    def pieces(self, address: int, sizes: Iterator[int]) -> Iterator[Callable[[], Piece]]:
        with unpacked(self.path) as file:
            file.seek(address)
            while text := file.read(next(sizes)):
                rest = file.readline(LONGEST_LINE)
                yield functools.partial(_piece_of, text, rest, address=address)
                address += len(text) + len(rest)

    def _reading(self) -> Generator[bytes, tuple[int, int], None]:
        with unpacked(self.path) as file:
            text = b""
            while True:
                address, size = yield text
                file.seek(address)
                text = file.read(size)

    def read(self, address: int, size: int) -> Piece:
        start, last = self._last
        text = last[address - start : address - start + size] if address >= start else b""
        if len(text) < size:
            reader, self._reader = self._reader, None  # after an error, start again
            if reader is None:
                next(reader := self._reading())
            text += reader.send((address + len(text), size - len(text)))
            self._reader, self._last = reader, (address, text)
        return _piece_of(text, address=address)


def _text_size(block: bytes) -> int:
    return int.from_bytes(block[-4:], "little")


def _is_block_header(start: bytes) -> bool:
    return start[:4] == BGZF_END[:4] and start[12:16] == BGZF_END[12:16]


class BgzfText:
    """Section 4.1 of the SAM specification. Blocks inflate apart, and without the GIL."""

    single_threaded = False

    def __init__(self, path: str) -> None:
        self.path = path

    def _blocks(self, offset: int) -> Iterator[tuple[int, bytes]]:
        with opened(self.path) as file, _blaming(self.path):
            file.seek(offset)
            while header := file.read(_BLOCK_HEADER):
                size = int.from_bytes(header[-2:], "little") + 1
                block = header + file.read(max(size - _BLOCK_HEADER, 0))
                is_whole = len(block) == size >= len(BGZF_END) and _is_block_header(header)
                if not is_whole or _text_size(block) > LONGEST_BLOCK:
                    raise gzip.BadGzipFile(f"no bgzip block at byte {offset:,}")
                yield offset, block
                offset += size

    def _inflated(self, blocks: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        deflate = require("deflate", "vcf")
        with _blaming(self.path):
            for offset, block in blocks:
                try:
                    text = deflate.gzip_decompress(block) if _text_size(block) else None
                except deflate.DeflateError:
                    text = None
                yield offset, text or gzip.decompress(block)  # which says what is wrong

    def address(self, offset: int) -> int:
        start = 0
        for start, block in self._blocks(0):
            if offset < _text_size(block):
                return start << 16 | offset
            offset -= _text_size(block)
        return start << 16

    @staticmethod
    def _joined(parts: list[tuple[int, bytes]]) -> Piece:
        *marks, stop = np.cumsum([0, *(len(text) for _, text in parts)]).tolist()
        text = b"".join([*(text for _, text in parts), _PADDING])
        return Piece(text, 0, stop, marks, [offset << 16 for offset, _ in parts])

    def _piece(self, blocks: list[tuple[int, bytes]], start: int | None) -> Piece:
        """The lines that follow a line break in these blocks, and any that is at `start`."""
        parts = list(self._inflated(iter(blocks)))
        if start is None and not any(b"\n" in text for _, text in parts):
            return _piece_of(address=0)
        offset, block = blocks[-1]
        for count, (after, text) in enumerate(self._inflated(self._blocks(offset + len(block)))):
            line, line_break, _ = text.partition(b"\n")
            parts.append((after, line + line_break))
            if line_break or count * LONGEST_BLOCK > LONGEST_LINE:
                break
        piece = self._joined(parts)
        return piece._replace(start=piece.text.index(b"\n") + 1 if start is None else start)

    def pieces(self, address: int, sizes: Iterator[int]) -> Iterator[Callable[[], Piece]]:
        start: int | None = address & 0xFFFF
        blocks, room = [], next(sizes)
        for each in self._blocks(address >> 16):
            blocks.append(each)
            room -= _text_size(each[1])
            if room <= 0:
                yield functools.partial(self._piece, blocks, start)
                start, blocks, room = None, [], next(sizes)
        if blocks:
            yield functools.partial(self._piece, blocks, start)

    def read(self, address: int, size: int) -> Piece:
        parts, start = [], address & 0xFFFF
        lacking = start + size
        for part in self._inflated(self._blocks(address >> 16)):
            parts.append(part)
            if (lacking := lacking - len(part[1])) <= 0:
                break
        piece = self._joined(parts)
        return piece._replace(start=start, stop=min(start + size, piece.stop))


Text = PlainText | BgzfText


def text_of(path: str) -> Text:
    with opened(path) as file:
        start = file.read(_BLOCK_HEADER)
    if _is_block_header(start):
        return BgzfText(path)
    return GzipText(path) if start.startswith(GZIP_MAGIC) else PlainText(path)
