"""PLINK 2 files. pgenlib checks the header, and reads the sites with several ALT alleles."""

import os
import struct
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from gwasbf.core.arrays import Bytes, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import Block, empty_calls
from gwasbf.io.extras import require
from gwasbf.io.genotypes.columns import opened
from gwasbf.io.genotypes.indexes import Wanted
from gwasbf.io.genotypes.opening import first_beside
from gwasbf.io.genotypes.pgen_index import FIXED_MODES, PgenIndex
from gwasbf.io.genotypes.sample_files import read_psam
from gwasbf.io.genotypes.sites import batches, split_alleles
from gwasbf.io.genotypes.variant_files import read_pvar
from gwasbf.kernels.decoding import pack_counts
from gwasbf.kernels.listed import ListedBlock, longest_list
from gwasbf.kernels.packed import block_of
from gwasbf.kernels.pgen import (
    BROKEN,
    DOSAGES,
    MULTIALLELIC,
    PHASED,
    PHASED_DOSAGES,
    Records,
    decode_calls,
    decode_lists,
)
from gwasbf.kernels.pgen_dosages import decode_dosages
from gwasbf.options.genotypes import GenotypeFiles

HEADER = struct.Struct("<2sBIIB")  # magic, storage mode, variants, samples, index layout
MAGIC = b"\x6c\x1b"
INDEXED_MODE, EXTENDED_MODE = 0x10, 0x11
MOST_ALLELES = 255  # pgenlib keeps an allele's number in a byte


class PgenSource:
    ploidy = 2
    sequential = single_threaded = False

    def __init__(self, pgen: str, pvar: str, psam: str) -> None:
        require("pgenlib", "pgen")
        self.files: tuple[str, ...] = (pgen, pvar, psam)
        self._path = os.path.abspath(pgen)
        self.samples = read_psam(psam)
        self._sites = split_alleles(read_pvar(pvar))
        self.variants = self._sites.variants
        self._n_sites = len(self._sites.first_rows) - 1
        with opened(pgen) as file:
            self._index = self._read_header(file)
        with_dosages = self._index.types & DOSAGES > 0
        self.has_dosages = bool(with_dosages.any())
        # A quarter of the size of packed calls.
        self.mostly_listed = 16 * self._index.offsets[-1] < self._n_sites * len(self.samples)
        n_alts = np.diff(self._sites.first_rows)
        if (unreadable := (n_alts >= MOST_ALLELES) | (with_dosages & (n_alts > 1))).any():
            raise GwasbfError(
                f"{pgen}, {self._sites.name(int(unreadable.argmax()))}: pgenlib cannot read a site "
                f"with dosages of several ALT alleles, or over {MOST_ALLELES} alleles; split it"
            )
        self._local = threading.local()
        self._reader()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    def _read_header(self, file: BinaryIO) -> PgenIndex:
        pgen, pvar, psam = self.files
        magic, mode, n_sites, n_samples, layout = HEADER.unpack(
            file.read(HEADER.size).ljust(HEADER.size, b"\0")
        )
        if magic != MAGIC or mode not in (*FIXED_MODES, INDEXED_MODE, EXTENDED_MODE):
            raise GwasbfError(
                f"{pgen}: not a self-contained .pgen file; write one with plink2 --make-pgen"
            )
        if (n_samples, n_sites) != (len(self.samples), self._n_sites):
            raise GwasbfError(
                f"{pgen}: holds {n_samples:,} samples and {n_sites:,} variants, but {psam} lists "
                f"{len(self.samples):,} and {pvar} {self._n_sites:,}; "
                "one of the three is cut short or belongs to another set"
            )
        if mode in FIXED_MODES:
            start = HEADER.size + (-(-n_sites // 8) if layout >> 6 == 3 else 0)
            index = PgenIndex.fixed(start, mode, n_sites, n_samples)
        else:
            try:
                index = PgenIndex.read(file, layout, n_sites, n_samples)
            except ValueError:
                raise self._damaged("its index") from None
        end = int(index.offsets[-1])
        size = os.fstat(file.fileno()).st_size
        if size < end or (size > end and mode != EXTENDED_MODE):
            raise GwasbfError(
                f"{pgen}: expected {end:,} bytes and found {size:,}; "
                "the file is cut short or damaged, so copy it again"
            )
        return index

    def _damaged(self, part: str) -> GwasbfError:
        return GwasbfError(
            f"{self.files[0]}: cannot read {part}; check the file with plink2 --validate"
        )

    def _reader(self) -> Any:
        """This thread's own: a reader keeps state between variants."""
        if not hasattr(self._local, "reader"):
            offsets = None
            if len(self.variants) > self._n_sites:
                offsets = (self._sites.first_rows + np.arange(self._n_sites + 1)).astype(np.uintp)
            try:
                self._local.reader = require("pgenlib", "pgen").PgenReader(
                    os.fsencode(self._path), len(self.samples), self._n_sites, None, offsets
                )
            except RuntimeError as error:
                reason = " ".join(str(error).split())
                raise self._damaged(f"its header ({reason})") from None
        return self._local.reader

    def _multiallelic(self, sites: Ints, alts: Ints) -> Bytes:
        calls, n_samples = empty_calls(len(sites), len(self.samples)), len(self.samples)
        for batch in batches(len(sites), n_samples):
            counts = np.empty((len(sites[batch]), n_samples), np.int8)
            for site, alt, row in zip(sites[batch], alts[batch], counts, strict=True):
                try:
                    self._reader().read(site, row, alt + 1)
                except RuntimeError:
                    del self._local.reader
                    raise self._damaged(self._sites.name(site)) from None
            pack_counts(counts, calls[batch])
        return calls

    def _require_whole(self, records: Records, wanted: Ints, stops: Ints, sites: Ints) -> None:
        """A record with nothing that was passed over must have been read to its last byte."""
        kinds, ends = records.types[wanted], records.bounds[wanted + 1]
        has_more = (kinds & (MULTIALLELIC | PHASED_DOSAGES) > 0) | (
            kinds & (PHASED | DOSAGES) == PHASED
        )
        if (wrong := (stops == BROKEN) | (stops > ends) | ((stops < ends) & ~has_more)).any():
            raise self._damaged(self._sites.name(sites[wrong.argmax()]))

    def _packed(self, records: Records, wanted: Ints, sites: Ints, alts: Ints) -> Block:
        block = Block(len(self.samples), empty_calls(len(sites), len(self.samples)))
        stops = np.empty(len(sites), np.int64)
        decode_calls(records, wanted, block.data, stops)
        several = (records.types[wanted] & MULTIALLELIC > 0) | (alts > 0)
        if several.any():
            block.data[several] = self._multiallelic(sites[several], alts[several])
        if (records.types[wanted] & DOSAGES).any():
            dosages = np.empty((len(block), block.n_samples), np.float32)
            if (row := decode_dosages(records, wanted, block.data, dosages, stops)) >= 0:
                raise self._damaged(f"{self._sites.name(sites[row])}, which has a dosage above 2")
            block = block_of(dosages)
        self._require_whole(records, wanted, stops, sites)
        return block

    def read(self, variants: Ints) -> Block:
        if not len(variants):
            return Block(len(self.samples), empty_calls(0, len(self.samples)))
        sites, alts = self._sites.locate(variants)
        try:
            with opened(self._path) as file:
                records, wanted = self._index.load(file, sites)
        except EOFError:
            raise GwasbfError(f"{self.files[0]}: the file was cut short while being read") from None
        kinds, most = records.types[wanted], longest_list(len(self.samples))
        if most < 0 or (kinds & DOSAGES).any():
            return self._packed(records, wanted, sites, alts)
        biallelic, stops = (kinds & MULTIALLELIC == 0) & (alts == 0), np.empty(len(sites), np.int64)
        listed = decode_lists(records, wanted, np.where(biallelic, most, -1), stops)
        self._require_whole(records, *(each[listed.rows] for each in (wanted, stops, sites)))
        rest = self._packed(records, *(np.delete(x, listed.rows) for x in (wanted, sites, alts)))
        return ListedBlock(listed, rest) if len(listed.rows) else rest


def open_pgen_files(paths: list[str], files: GenotypeFiles, wanted: Wanted) -> Iterator[PgenSource]:
    """plink2's --make-bpgen writes a .bim and a .fam beside the .pgen."""
    for path in paths:
        prefix = path.removesuffix(".pgen")
        variants = first_beside(prefix, (".pvar", ".pvar.zst", ".bim", ".bim.zst"))
        yield PgenSource(path, variants, first_beside(prefix, (".psam", ".fam")))
