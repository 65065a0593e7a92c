"""A text VCF. Kernels read its usual lines, and htslib the others."""

import functools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from gwasbf.core.arrays import Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.io.genotypes import vcf_text
from gwasbf.io.genotypes.indexes import Wanted, find_index
from gwasbf.io.genotypes.text_pieces import LONGEST_BLOCK, text_of
from gwasbf.io.genotypes.vcf_htslib import HtslibFile, Records
from gwasbf.io.genotypes.vcf_lines import LineDecoder, Lines
from gwasbf.io.genotypes.vcf_listing import HeldCalls, Lister
from gwasbf.io.genotypes.vcf_text import FIXED_FIELDS, Listing
from gwasbf.io.input_stamps import changed_error
from gwasbf.io.spool import writing_temporary
from gwasbf.kernels import vcf

FIRST_PHASE_VERSION = (4, 4)
REWRITTEN_BYTES = 16 << 20  # at a time
_CONTIG_LINE = re.compile(rb"^##contig=.*\n", re.MULTILINE)
_CONTIG = b"any"  # in place of each line's own, since htslib is slow to take thousands


@contextmanager
def _scratch_file() -> Iterator[tuple[IO[bytes], str]]:
    """With its path. On Linux it is in memory, so that a job needs no temporary folder."""
    if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
        with open(os.memfd_create("vcf"), "wb") as file:
            yield file, f"/proc/self/fd/{file.fileno()}"
    else:
        with writing_temporary(), tempfile.NamedTemporaryFile(suffix=".vcf") as named:
            yield named, named.name


class TextVcf(HtslibFile):
    def __init__(self, path: str, version: tuple[int, ...]) -> None:
        super().__init__(path)
        self._version, self._text = version, text_of(path)
        self.single_threaded = self._text.single_threaded
        self._held: HeldCalls | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": None}

    def _open_text(self, texts: Iterable[bytes]) -> Any:
        """cyvcf2 reads safely only from a file."""
        with _scratch_file() as (file, path):
            file.writelines(texts)
            file.flush()
            return self._open(path)  # which keeps it, though its name goes

    def _declared_types(self, header: bytes) -> dict[str, str]:
        self._check_names(reader := self._open_text([header]))
        with self.blaming("the header"):
            lines = [line.info() for line in reader.header_iter() if line.type == "FORMAT"]
        return {line.get("ID"): line.get("Type", "") for line in reversed(lines)}

    def first_lines(self) -> Iterator[bytes]:
        return vcf_text.record_lines(self.name)

    def list_sites(self, wanted: Wanted, asked: str | None, ploidy: int) -> Listing:
        header = vcf_text.header_text(self.name)
        short = _CONTIG_LINE.sub(b"", header)
        types = self._declared_types(short)
        self._decoder = LineDecoder(len(self.sample_ids), asked, types, ploidy)
        if wanted.regions and (index := find_index(self.name, [".csi", ".tbi"])):
            self._narrow(wanted, index, [])
        first = self._text.address(len(header))
        lister = Lister(self.name, self._text, self._decoder, wanted.means)
        if self.queries is None:
            lister.add_all(first, header.count(b"\n") + 1)
        for query in self.queries or ():
            lister.add_query(max(query.offset, first), query)  # old tabix counts the header in
        listing = lister.listing()
        self._sites, self._extents = listing.sites, lister.extents()
        self._held, self._piece_bytes = lister.held_calls(), lister.piece_bytes
        self._header = self._own_header(short, listing.numeric_fields(asked))
        self._text = type(self._text)(self._path)  # a worker may have another working folder
        return listing

    @staticmethod
    def _own_header(header: bytes, numeric_fields: Iterable[str]) -> bytes:
        """For the lines that go to htslib. Of an ID declared twice, it keeps the first."""
        lines, _, columns = header.rpartition(b"\n#CHROM")
        added = [b"##contig=<ID=%s>" % _CONTIG]
        for key in sorted(numeric_fields):
            added.append(b'##FORMAT=<ID=%s,Number=.,Type=Float,Description="">' % key.encode())
        return b"\n".join([lines, *added, b"#CHROM" + columns])

    def _runs(self, sites: Ints) -> list[Ints]:
        """Places in `sites`, cut into runs whose lines are near enough to be read together."""
        _, starts, stops = self._extents[sites].T
        apart = starts[1:] - stops[:-1] > min(LONGEST_BLOCK, self._piece_bytes)
        apart |= np.diff(starts // self._piece_bytes) != 0
        return np.split(np.arange(len(sites)), np.flatnonzero(apart) + 1) if len(sites) else []

    def _lines(self, sites: Ints) -> Lines:
        """Of ascending sites that are near one another."""
        addresses, starts, stops = self._extents[sites].T
        lines = Lines.of(self._text.read(int(addresses[0]), int(stops[-1] - starts[0])))
        found = lines.piece.addresses(lines.rows[:, vcf.CHROM])
        lines = lines.take(np.isin(found, addresses))
        n_fields = FIXED_FIELDS + len(self.sample_ids)
        if len(lines) != len(sites) or (lines.rows[:, vcf.N_FIELDS] != n_fields).any():
            raise changed_error(self.name)
        return lines

    def _decode(self, variants: Ints, out: np.ndarray) -> Iterator[tuple[int, bytes]]:
        """Fill the rows that the kernels can, and give the other sites with their lines."""
        rows = np.arange(len(variants))
        if self._held and out.dtype == np.uint8:
            held = rows[variants < len(self._held.known)]
            held = held[self._held.known[variants[held]]]
            out[held], rows = self._held.calls[variants[held]], np.delete(rows, held)
        sites, alts = self._sites.locate(variants[rows])
        for run in self._runs(sites):
            distinct, which = np.unique(sites[run], return_inverse=True)
            lines, part = self._lines(distinct), np.empty((len(run), out.shape[1]), out.dtype)
            done = self._decoder.decode(lines, which, alts[run], part)
            out[rows[run]] = part
            yield from ((int(distinct[i]), lines.line(i)) for i in np.unique(which[~done]))

    def _reader_of(self, lines: Iterator[tuple[int, bytes]]) -> tuple[list[int], Any]:
        """Of a few lines at a time."""
        sites, texts, size = [], [self._header], 0
        for site, line in lines:
            if vcf_text.omits_calls(line):
                raise GwasbfError(
                    f"{self.name}, {self._sites.name(site)}: no sample has the GT that FORMAT "
                    "lists; correct the record"
                )
            if self._version >= FIRST_PHASE_VERSION:
                line = vcf_text.without_first_phase(line)
            sites.append(site)
            texts += _CONTIG, line[line.index(b"\t") :]
            if (size := size + len(line)) > REWRITTEN_BYTES:
                break
        return sites, self._open_text(texts) if sites else None

    def read(self, variants: Ints, out: np.ndarray) -> Records:
        """Fill `out`, which has a row for each variant, except for the sites that are yielded."""
        lines = self._decode(variants, out)
        while True:
            sites, reader = self._reader_of(lines)
            if not sites:
                return
            for site in sites:
                with self.blaming(functools.partial(self._sites.name, site)):
                    record = next(reader)
                yield site, record
