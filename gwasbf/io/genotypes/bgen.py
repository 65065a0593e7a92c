"""BGEN files. Unpacking and decoding run without the GIL, so that threads share the work."""

import os
import struct
import zlib

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import Block, Samples
from gwasbf.core.log import log
from gwasbf.io.extras import require
from gwasbf.io.genotypes.bgen_listing import UNCOMPRESSED, ZLIB, Listing
from gwasbf.io.genotypes.bgen_polyploids import (
    DAMAGED,
    TOO_PROBABLE,
    most_values,
    polyploid_dosages,
)
from gwasbf.io.genotypes.columns import opened
from gwasbf.io.genotypes.indexes import StaleIndex, Wanted, bgi_entries, find_index, warn_unused
from gwasbf.io.genotypes.opening import expand_patterns
from gwasbf.io.genotypes.polyploids import ONE_PLOIDY, agreed_ploidy
from gwasbf.io.genotypes.sample_files import check_order, embedded_samples, read_oxford_sample
from gwasbf.io.genotypes.sites import Sites, batches
from gwasbf.kernels.decoding import ABOVE_ONE, FINE, POLYPLOID, WRONG_LAYOUT, bgen_dosages
from gwasbf.kernels.packed import block_of
from gwasbf.options.genotypes import MOST_PLOIDY, GenotypeFiles

_COUNTS = struct.Struct("<IHBB")  # samples, alleles, and the lowest and highest ploidy
_PROBED = 8  # variants, for the file's ploidy
FAULTS = {
    WRONG_LAYOUT: DAMAGED,
    POLYPLOID: f"a sample has a ploidy above 2, and others do not; {ONE_PLOIDY}",
    ABOVE_ONE: TOO_PROBABLE,
}


def _samples(path: str, listing: Listing, sample_file: str | None) -> Samples:
    if sample_file is None:
        if listing.ids is None:
            raise GwasbfError(f"{path}: holds no sample IDs; give its .sample file with --sample")
        try:
            return embedded_samples(path, [each.decode() for each in listing.ids])
        except UnicodeDecodeError as error:
            raise GwasbfError(
                f"{path}: the sample ID {error.object[:60]!r} is not UTF-8 text; give the IDs in a "
                ".sample file with --sample"
            ) from None
    samples = read_oxford_sample(sample_file)
    if len(samples) != listing.n_samples:
        raise GwasbfError(
            f"{sample_file}: lists {len(samples):,} samples, but {path} holds "
            f"{listing.n_samples:,}; give the .sample file that was written with it"
        )
    if listing.ids:
        check_order(samples, path, [each.decode(errors="replace") for each in listing.ids])
    return samples


def _list_sites(path: str, listing: Listing, wanted: Wanted) -> tuple[Sites, Ints]:
    if wanted.regions and (index := find_index(path, [".bgi"])):
        try:
            return listing.indexed_sites(bgi_entries(index, path, listing.n_sites, wanted))
        except StaleIndex:
            warn_unused(index)
    return listing.every_site()


class BgenSource:
    has_dosages = True
    sequential = single_threaded = False

    def __init__(
        self, path: str, sample_file: str | None, files: GenotypeFiles, wanted: Wanted
    ) -> None:
        ref_first = files.bgen_ref == "first"
        require("deflate", "bgen")
        self.files: tuple[str, ...] = (path,) if sample_file is None else (path, sample_file)
        self._path, self._ref_first = os.path.abspath(path), ref_first
        with opened(path) as file:
            listing = Listing(path, file, ref_first)
            self.samples = _samples(path, listing, sample_file)
            self._sites, self._extents = _list_sites(path, listing, wanted)
            self._compression, self._layout = listing.compression, listing.layout
            self.ploidy = agreed_ploidy(path, self._shown_ploidy(file.fileno()), files.ploidy)
        self.variants = self._sites.variants

    def _fault(self, site: int, fault: int) -> GwasbfError:
        return GwasbfError(f"{self.files[0]}, {self._sites.name(site)}: {FAULTS[fault]}")

    def _shown_ploidy(self, descriptor: int) -> int:
        if self._layout == 1:
            return 2
        skipped = 0 if self._compression == UNCOMPRESSED else 4
        probed = self._extents[:: len(self._extents) // _PROBED + 1].tolist()
        found = [
            self._highest_ploidy(os.pread(descriptor, end - start, start)[skipped:], n_alleles)
            for start, end, n_alleles in probed
        ]
        return max((each for each in found if each > 1), key=found.count, default=1)

    def _highest_ploidy(self, packed: bytes | memoryview, n_alleles: int) -> int:
        """By the counts that start a variant, or 0 if they are damaged. The rest stays packed."""
        try:
            if self._compression == UNCOMPRESSED:
                start = bytes(packed[: _COUNTS.size])
            elif self._compression == ZLIB:
                start = zlib.decompressobj().decompress(packed, _COUNTS.size)
            else:
                start = pa.CompressedInputStream(pa.BufferReader(packed), "zstd").read(_COUNTS.size)
            *counts, _, highest_ploidy = _COUNTS.unpack(start)
        except (zlib.error, struct.error, OSError):
            return 0
        fits = counts == [len(self.samples), n_alleles] and highest_ploidy <= MOST_PLOIDY
        return highest_ploidy if fits else 0

    def _unpacked(self, descriptor: int, site: int) -> bytes:
        start, end, n_alleles = self._extents[site].tolist()
        data = os.pread(descriptor, end - start, start)
        packed, size = memoryview(data), 6 * len(self.samples)
        if self._layout == 2:
            if self._compression == UNCOMPRESSED:
                return data
            packed, size = packed[4:], int.from_bytes(packed[:4], "little")
        # Room for 32-bit probabilities: a damaged size is never allocated.
        most = 1 + max(most_values(n_alleles, self.ploidy, phased) for phased in (False, True))
        if size > 10 + len(self.samples) * (1 + 4 * most):
            polyploid = self._highest_ploidy(packed, n_alleles) > self.ploidy == 2
            raise self._fault(site, POLYPLOID if polyploid else WRONG_LAYOUT)
        deflate = require("deflate", "bgen")
        try:
            if self._compression == ZLIB:
                data = deflate.zlib_decompress(packed, size)
            elif self._compression != UNCOMPRESSED:
                data = pa.decompress(packed, size, "zstd", asbytes=True)
        except (deflate.DeflateError, OSError, ValueError):
            raise self._fault(site, WRONG_LAYOUT) from None
        if len(data) != size:
            raise self._fault(site, WRONG_LAYOUT)
        return data

    def _polyploid_dosages(self, data: bytes, site: int) -> Floats:
        n_alleles = int(self._extents[site, 2])
        try:
            return polyploid_dosages(data, len(self.samples), n_alleles, self.ploidy)
        except ValueError as error:
            raise GwasbfError(f"{self.files[0]}, {self._sites.name(site)}: {error}") from None

    def _decode(self, descriptor: int, variants: Ints, out: Floats) -> None:
        sites, alts = self._sites.locate(variants)
        n_alleles = self._extents[sites, 2]
        alleles = alts + (self._ref_first | (n_alleles == 1))  # a lone allele is REF
        distinct, which = np.unique(sites, return_inverse=True)
        pieces = [self._unpacked(descriptor, site) for site in distinct.tolist()]
        if self.ploidy > 2:
            for row, site in enumerate(sites.tolist()):
                out[row] = self._polyploid_dosages(pieces[which[row]], site)[alleles[row]]
            return
        data = np.frombuffer(b"".join(pieces), np.uint8)
        if self._layout == 1:
            weights = data.view("<u2").reshape(len(out), -1, 3).astype(np.float32)
            with np.errstate(invalid="ignore"):  # three zeros mean missing
                copies = weights[:, :, 1] + 2 * weights[:, :, 2 if self._ref_first else 0]
                out[:] = copies / weights.sum(2)
            return
        ends = np.cumsum([0, *map(len, pieces)])
        rows = np.column_stack([ends[which], ends[which + 1], n_alleles, alleles])
        fault, row = bgen_dosages(data, rows, out)
        if fault != FINE:
            raise self._fault(sites[row], fault)

    def read(self, variants: Ints) -> Block:
        dosages = np.empty((len(variants), len(self.samples)), np.float32)
        with opened(self._path) as file:
            for batch in batches(*dosages.shape):
                self._decode(file.fileno(), variants[batch], dosages[batch])
        return block_of(dosages) if self.ploidy == 2 else Block(len(self.samples), dosages)


def open_bgen_files(paths: list[str], files: GenotypeFiles, wanted: Wanted) -> list[BgenSource]:
    sample_files: list[str | None] = [*expand_patterns(files.sample)] or [None]
    if len(sample_files) == 1:
        sample_files *= len(paths)
    if len(sample_files) != len(paths):
        raise UsageError(
            f"--sample names {len(sample_files)} files and --bgen {len(paths)}; "
            "give --sample once, or once for each BGEN file"
        )
    ref, other = ("last", "first") if files.bgen_ref == "last" else ("first", "last")
    log.info(
        f"The {ref} allele of each BGEN variant is the reference. If it is the {other}, give "
        f"--bgen-ref {other}."
    )
    return [
        BgenSource(path, sample_file, files, wanted)
        for path, sample_file in zip(paths, sample_files, strict=True)
    ]
