"""A few rows of a piece of plain text, found and parsed without the cost of the others."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.results.parsing import Chunk

Parse = Callable[[Chunk], pa.Table]
ReadAgain = Callable[[int, int, int], pa.Table]  # given an offset, a size and a line's number


class Excerpt(NamedTuple):
    text: bytes
    parse: Parse
    read_whole: Callable[[], pa.Table]


def parse_excerpts(excerpts: Sequence[Excerpt]) -> pa.Table:
    """Of one table, and together, since each parse has a cost however few its rows."""
    try:
        return excerpts[0].parse(Chunk(bytearray().join(each.text for each in excerpts), 0))
    except GwasbfError:
        for each in excerpts:
            each.read_whole()  # for a message with the right line
        raise


class Lines:
    """Line ends are held as bits and counted by words, which is faster than listing them."""

    def __init__(self, chunk: Chunk, parse: Parse, read_again: ReadAgain) -> None:
        self._chunk, self._parse, self._read_again = chunk, parse, read_again
        bits = np.packbits(np.frombuffer(chunk.text, np.uint8) == ord("\n"))
        self._words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view(np.uint64)
        self._ends_so_far = np.cumsum(np.bitwise_count(self._words), dtype=np.int32)

    def are_rows(self, n_rows: int) -> bool:
        """Not if a line is blank, or a cell holds a line break, or the last line has no end."""
        return bool(self._ends_so_far[-1] == n_rows and self._chunk.text.endswith(b"\n"))

    def _starts(self, rows: Ints) -> list[int]:
        words = np.searchsorted(self._ends_so_far, rows.astype(np.int32))
        ends = np.unpackbits(self._words[words].view(np.uint8)).reshape(-1, 64).cumsum(1, np.int32)
        within = rows - (self._ends_so_far[words] - ends[:, -1])
        starts = 64 * words + (ends < within[:, None]).sum(axis=1) + 1
        return list(np.where(rows > 0, starts, 0).tolist())

    def excerpt(self, rows: Ints) -> Excerpt:
        text, offset, line = self._chunk.text, self._chunk.offset, self._chunk.first_line
        spans = zip(self._starts(rows), self._starts(rows + 1), strict=True)
        whole = functools.partial(self._read_again, offset, len(text), line)
        return Excerpt(b"".join(text[start:end] for start, end in spans), self._parse, whole)

    def bookmarks(self, bounds: Ints) -> list[Callable[[], pa.Table]]:
        """Each reads the rows from one bound to the next again."""
        starts, chunk = self._starts(bounds), self._chunk
        return [
            functools.partial(self._read_again, chunk.offset + at, end - at, chunk.first_line + row)
            for row, at, end in zip(bounds.tolist(), starts, starts[1:], strict=False)
        ]
