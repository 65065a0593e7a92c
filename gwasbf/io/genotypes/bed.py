"""PLINK 1 files. A .bed row is already a row of packed calls, so it is read without decoding."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gwasbf.core.arrays import Bytes, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import TWO_COPIES, Block, empty_calls
from gwasbf.core.log import log
from gwasbf.io.genotypes.columns import opened
from gwasbf.io.genotypes.indexes import Wanted
from gwasbf.io.genotypes.opening import first_beside
from gwasbf.io.genotypes.sample_files import read_fam
from gwasbf.io.genotypes.variant_files import read_bim
from gwasbf.kernels.packed import block_of
from gwasbf.options.genotypes import GenotypeFiles

VARIANT_MAJOR, SAMPLE_MAJOR = b"\x6c\x1b\x01", b"\x6c\x1b\x00"
HEADER_BYTES = 3
BUFFERS_PER_CALL = max(16, os.sysconf("SC_IOV_MAX"))
NARROW_ROW_BYTES = 2048  # below this, copying a row costs less than giving it a buffer
PROBED_VARIANTS = 128


def _runs(variants: Ints, longest: int) -> Iterator[tuple[int, int]]:
    """Slices of `variants` that hold consecutive numbers."""
    starts = np.flatnonzero(np.diff(variants, prepend=-2) != 1).tolist()
    for start, stop in zip(starts, [*starts[1:], len(variants)], strict=False):
        for first in range(start, stop, longest):
            yield first, min(first + longest, stop)


class BedSource:
    ploidy, has_dosages = 2, False
    sequential = single_threaded = False

    def __init__(self, bed: str, bim: str, fam: str) -> None:
        self.files: tuple[str, ...] = (bed, bim, fam)
        self._path = os.path.abspath(bed)
        with opened(bed) as file:
            magic, size = file.read(HEADER_BYTES), os.fstat(file.fileno()).st_size
        if magic not in (VARIANT_MAJOR, SAMPLE_MAJOR):
            raise GwasbfError(
                f"{bed}: not a PLINK .bed file: expected the first bytes "
                f"{VARIANT_MAJOR.hex(' ')} and found {magic.hex(' ') or 'an empty file'}"
            )
        self._sample_major = magic == SAMPLE_MAJOR
        self.samples = read_fam(fam)
        self.variants = read_bim(bim)
        self._row_bytes = -(-len(self.samples) // 4)
        self._check_size(size)
        if not self._sample_major:
            self._check_last_byte()

    def _check_size(self, size: int) -> None:
        bed, bim, fam = self.files
        n_samples, n_variants = len(self.samples), len(self.variants)
        rows, width = (n_samples, n_variants) if self._sample_major else (n_variants, n_samples)
        expected = HEADER_BYTES + rows * -(-width // 4)
        if size != expected:
            raise GwasbfError(
                f"{bed}: expected {expected:,} bytes for the {n_samples:,} samples of {fam} and "
                f"the {n_variants:,} variants of {bim}, and found {size:,}; "
                "one of the three is cut short or belongs to another set"
            )

    def _check_last_byte(self) -> None:
        """The size gives the number of samples only to within four. The padding says more."""
        bed, _, fam = self.files
        n_samples, n_variants = len(self.samples), len(self.variants)
        probed = np.linspace(0, n_variants - 1, min(n_variants, PROBED_VARIANTS)).astype(int)
        with opened(bed) as file:
            ends = (HEADER_BYTES + (probed + 1) * self._row_bytes - 1).tolist()
            last_bytes = b"".join(os.pread(file.fileno(), 1, end) for end in ends)
        from_last_sample = [byte >> 2 * ((n_samples - 1) % 4) for byte in last_bytes]
        if len({bits >> 2 for bits in from_last_sample}) > 1:
            raise GwasbfError(
                f"{bed}: holds calls for more than the {n_samples:,} samples of {fam}; restore "
                "the lines that the .fam has lost, or if it is whole, rewrite the set with PLINK"
            )
        if len(probed) == PROBED_VARIANTS and set(from_last_sample) == {TWO_COPIES}:
            log.warning(
                f"The last sample of {fam} has two effect alleles at all {PROBED_VARIANTS:,} "
                "variants checked, as padding would. Check that the file has no line too many."
            )

    def read(self, variants: Ints) -> Block:
        variants = np.asarray(variants, np.int64)
        if self._sample_major and len(variants):
            return self._read_sample_major(variants)
        calls = empty_calls(len(variants), len(self.samples))
        rows = calls[:, : self._row_bytes]
        if self._row_bytes < NARROW_ROW_BYTES and not rows.flags.c_contiguous:
            rows[:] = self._fill(np.empty(rows.shape, np.uint8), variants)
        else:
            self._fill(rows, variants)
        return Block(len(self.samples), calls)

    def _fill(self, rows: Bytes, variants: Ints) -> Bytes:
        contiguous = rows.flags.c_contiguous
        with opened(self._path) as file:
            for start, stop in _runs(variants, len(rows) if contiguous else BUFFERS_PER_CALL):
                run = rows[start:stop]
                offset = HEADER_BYTES + int(variants[start]) * self._row_bytes
                self._read_fully(file.fileno(), [run.ravel()] if contiguous else list(run), offset)
        return rows

    def _read_fully(self, descriptor: int, buffers: list, offset: int) -> None:
        end = offset + len(buffers) * len(buffers[0])
        while (count := os.preadv(descriptor, buffers, offset)) < end - offset:
            if not count:
                raise GwasbfError(f"{self.files[0]}: the file was cut short while being read")
            offset += count
            while count >= len(buffers[0]):
                count -= len(buffers.pop(0))
            buffers[0] = buffers[0][count:]

    def _read_sample_major(self, variants: Ints) -> Block:
        from bed_reader import open_bed

        bed = open_bed(Path(self._path), len(self.samples), len(self.variants), num_threads=1)
        return block_of(bed.read(np.s_[:, variants], "float32", order="F").T)


def open_bed_files(paths: list[str], files: GenotypeFiles, wanted: Wanted) -> list[BedSource]:
    """plink2's `--make-bed vzs` compresses the .bim."""
    return [
        BedSource(path, first_beside(path[:-4], (".bim", ".bim.zst")), path[:-4] + ".fam")
        for path in paths
    ]
