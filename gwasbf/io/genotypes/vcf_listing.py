"""The pass that lists a text VCF's sites and checks its lines, a piece on each thread.

It decodes the hard calls too, while there is room to hold them.
"""

import array
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Bytes, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import VARIANT_SCHEMA, Means, empty_calls
from gwasbf.io.genotypes.sites import names_error, split_alleles
from gwasbf.io.genotypes.text_pieces import LONGEST_BLOCK, Piece, Text
from gwasbf.io.genotypes.vcf_fields import fields_to_read, format_keys
from gwasbf.io.genotypes.vcf_lines import LineDecoder, Lines
from gwasbf.io.genotypes.vcf_text import (
    FIXED_FIELDS,
    NO_ALT,
    Listing,
    Query,
    block_end,
    check_line,
)
from gwasbf.kernels import vcf

PIECE_BYTES = 8 << 20
_BYTES_A_SAMPLE = 128  # in a piece of a wide file, so that it has several lines
_PIECES_A_CHUNK = 256  # of the table of variants


class HeldCalls(NamedTuple):
    """Of the file's first variants."""

    calls: Bytes
    known: Bools  # the others are left to htslib


class _Listed(NamedTuple):
    """Of one piece."""

    n_lines: int
    doubtful: list[tuple[int, int, bytes]]  # lines to check, with their numbers and positions
    is_last: bool  # of a query
    sites: pa.RecordBatch | None  # None if a name is not text
    extents: Ints  # each site's address and bytes
    layouts: dict[tuple[bytes, bytes], int]
    reference_blocks: list[tuple[int, int]]
    held: HeldCalls | None


def _names(lines: Lines, column: int, if_empty: str = "") -> pa.Array:
    raw = lines.column(column)
    if np.frombuffer(raw.buffers()[2], np.uint8).min(initial=255) < ord(" "):
        raise pa.ArrowInvalid("a control character")
    names = raw.cast(pa.string())
    is_empty = lines.rows[:, column + 1] - lines.rows[:, column] == 1
    return pc.if_else(is_empty, if_empty, names) if is_empty.any() else names


def _sites(lines: Lines) -> pa.RecordBatch | None:
    try:
        chrom, snp = _names(lines, vcf.CHROM, "0"), _names(lines, vcf.ID, ".")
        alleles = _names(lines, vcf.ALT), _names(lines, vcf.REF)
    except pa.ArrowInvalid:
        return None
    return pa.record_batch([chrom, lines.rows[:, vcf.POSITION], snp, *alleles], VARIANT_SCHEMA)


def _layouts(lines: Lines) -> dict[tuple[bytes, bytes], int]:
    chrom, fields = lines.column(vcf.CHROM), lines.column(vcf.FORMAT)
    pairs, counts = pc.binary_join_element_wise(chrom, fields, b"\t").value_counts().flatten()
    split = (tuple(pair.split(b"\t")) for pair in pairs.to_pylist())
    return dict(zip(split, counts.to_pylist(), strict=True))


def _reference_blocks(lines: Lines) -> list[tuple[int, int]]:
    if not len(rows := np.flatnonzero(lines.has_among(vcf.ALT, NO_ALT))):
        return []
    ends = np.array([block_end(info) for info in lines.take(rows).column(vcf.INFO).to_pylist()])
    is_block = ends > lines.rows[rows, vcf.POSITION]
    return list(zip(rows[is_block].tolist(), ends[is_block].tolist(), strict=True))


def _within(lines: Lines, query: Query) -> tuple[Lines, bool]:
    """Those of the query, or with no position to tell by, and whether the lines go beyond it."""
    lines = lines.take(
        lines.text[lines.rows[:, vcf.CHROM]] != ord("#")
    )  # tabix passes over comments
    pos = lines.rows[:, vcf.POSITION]
    beyond = np.logical_or.accumulate(
        ~lines.has_among(vcf.CHROM, (query.label,)) | (pos > query.end)
    )
    return lines.take(~beyond & ((pos >= query.start) | (pos < 0))), bool(beyond.any())


class Lister:
    def __init__(self, name: str, text: Text, decoder: LineDecoder, means: Means) -> None:
        self._name, self._text, self._decoder, self._means = name, text, decoder, means
        wide = _BYTES_A_SAMPLE * decoder.n_samples
        self.piece_bytes = min(max(PIECE_BYTES, wide), means.block_bytes)
        self._chunks: list[pa.Table] = []
        self._batches: list[pa.RecordBatch] = []
        self._extents, self._blocks = array.array("q"), array.array("q")
        self._layouts = Counter[tuple[bytes, bytes]]()
        self._calls, self._known, self._is_holding = bytearray(), bytearray(), True
        self._breaks: list[int] = []  # the first site of each query
        self._blank_line = 0

    def _decoded(self, lines: Lines) -> HeldCalls:
        counts = np.maximum(lines.rows[:, vcf.N_ALTS], 1)
        which = np.repeat(np.arange(len(lines)), counts)
        alts = np.arange(len(which)) - (counts.cumsum() - counts)[which]
        calls = empty_calls(len(which), self._decoder.n_samples)
        if not len(lines):
            return HeldCalls(calls, np.zeros(0, np.bool_))
        return HeldCalls(calls, self._decoder.decode(lines, which, alts, calls))

    def _has_dosages(self, layouts: dict[tuple[bytes, bytes], int]) -> bool:
        formats = {fields for _, fields in layouts}
        read = (fields_to_read(format_keys(fields), self._decoder.asked) for fields in formats)
        return self._decoder.ploidy > 2 or any({*fields} - {"GT"} for fields in read)

    def _list(self, query: Query | None, make_piece: Callable[[], Piece]) -> _Listed:
        """Runs on any thread."""
        lines, is_last = Lines.of(make_piece()), False
        if query:
            lines, is_last = _within(lines, query)
        n_lines, pos = len(lines), lines.rows[:, vcf.POSITION]
        fits = (lines.rows[:, vcf.N_FIELDS] == FIXED_FIELDS + self._decoder.n_samples) & (pos >= 0)
        is_unended = lines.rows[:, vcf.NEXT] > lines.piece.stop
        rows = np.flatnonzero(~fits | is_unended).tolist()
        doubtful = [(row, int(pos[row]), lines.line(row)) for row in rows]
        lines = lines.take(fits)
        starts, stops = lines.rows[:, vcf.CHROM], lines.rows[:, vcf.NEXT]
        extents = np.column_stack([lines.piece.addresses(starts), stops - starts])
        layouts, blocks = _layouts(lines), _reference_blocks(lines)
        held = self._decoded(lines) if self._is_holding and not self._has_dosages(layouts) else None
        return _Listed(n_lines, doubtful, is_last, _sites(lines), extents, layouts, blocks, held)

    def _listed(self, address: int, query: Query | None) -> Generator[_Listed, None, None]:
        """A query may want only a few lines, so its first pieces are small, and made here."""
        small = [min(LONGEST_BLOCK << power, self.piece_bytes) for power in range(6) if query]
        sizes = itertools.chain(small, itertools.repeat(self.piece_bytes))
        pieces, work = self._text.pieces(address, sizes), functools.partial(self._list, query)
        yield from map(work, itertools.islice(pieces, len(small)))
        yield from self._means.map(work, pieces)

    def _check(self, listed: _Listed, first: int) -> None:
        """Blank lines may only end the file."""
        blank = [first + row for row, _, line in listed.doubtful if line.isspace()]
        self._blank_line = self._blank_line or min(blank, default=0)
        for row, _, line in listed.doubtful:
            if not line.isspace() and not 0 < self._blank_line < first + row:
                check_line(line, self._decoder.n_samples, f"{self._name}, line {first + row}")
        if self._blank_line and first + listed.n_lines - max(first, self._blank_line) > len(blank):
            raise GwasbfError(f"{self._name}, line {self._blank_line}: a blank line; remove it")

    def _keep(self, listed: _Listed) -> None:
        if listed.sites is None:
            raise names_error(self._name)
        for row, end in listed.reference_blocks:
            self._blocks.extend((len(self._extents) // 2 + row, end))
        self._extents.frombytes(listed.extents.tobytes())
        self._layouts.update(listed.layouts)
        self._batches.append(listed.sites)
        if len(self._batches) == _PIECES_A_CHUNK:
            self._close_chunk()
        if self._is_holding and listed.held and self._means.claim(listed.held.calls.nbytes):
            self._calls += listed.held.calls.data
            self._known += listed.held.known.data
        else:
            self._is_holding = False

    def _close_chunk(self) -> None:
        self._chunks.append(pa.Table.from_batches(self._batches, VARIANT_SCHEMA).combine_chunks())
        self._batches = []

    def add_all(self, address: int, line_number: int) -> None:
        with closing(self._listed(address, None)) as pieces:
            for listed in pieces:
                self._check(listed, line_number)
                self._keep(listed)
                line_number += listed.n_lines

    def add_query(self, address: int, query: Query) -> None:
        self._breaks.append(len(self._extents) // 2)
        with closing(self._listed(address, query)) as pieces:
            for listed in pieces:
                for _, pos, line in listed.doubtful:
                    place = f"at {query.label}:{pos}" if pos >= 0 else f"on {query.label}"
                    check_line(line, self._decoder.n_samples, f"{self._name}, {place}")
                self._keep(listed)
                if listed.is_last:
                    break

    def listing(self) -> Listing:
        self._close_chunk()
        blocks = np.array(self._blocks, np.int64).reshape(-1, 2)
        return Listing(split_alleles(pa.concat_tables(self._chunks)), self._layouts, blocks)

    def extents(self) -> Ints:
        """Each site's address, and where its line starts and stops in a count of the text's bytes.

        A query's lines are counted as far from those before them.
        """
        addresses, sizes = np.frombuffer(self._extents, np.int64).reshape(-1, 2).T
        steps = np.append(sizes, 0)
        steps[self._breaks] += 2 * self.piece_bytes
        stops = steps[:-1].cumsum()
        return np.column_stack([addresses, stops - sizes, stops])

    def held_calls(self) -> HeldCalls:
        width = empty_calls(0, self._decoder.n_samples).shape[1]
        calls = np.frombuffer(self._calls, np.uint8).reshape(-1, width)
        return HeldCalls(calls, np.frombuffer(self._known, np.bool_))
