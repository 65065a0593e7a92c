"""Genotypes that are decoded once, as their file is opened, and then held."""

import tempfile
import zlib
from typing import IO

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.genotypes import VARIANT_SCHEMA, Block, Means, Samples, empty_calls
from gwasbf.io.spool import writing_temporary
from gwasbf.kernels.packed import block_of, pack


class HeldSource:
    """A worker gets a copy of the calls."""

    sequential = single_threaded = False
    checksum = 0

    def __init__(
        self,
        files: tuple[str, ...],
        samples: Samples,
        variants: pa.Table,
        rows: np.ndarray,
        ploidy: int,
    ) -> None:
        self.files, self.samples, self.variants, self.ploidy = files, samples, variants, ploidy
        self._rows, self.has_dosages = rows, rows.dtype != np.uint8

    def take_checksum(self) -> None:
        """For calls or a map from a DataFrame, which has no file to be known by."""
        names = repr(self.variants.to_pydict()).encode()
        self.checksum = zlib.crc32(self._rows.data, zlib.crc32(names))

    def read(self, variants: Ints) -> Block:
        rows = self._rows[variants]
        return (
            block_of(rows)
            if self.has_dosages and self.ploidy == 2
            else Block(len(self.samples), rows)
        )


class HeldRows:
    """Collects a file's variants: in memory while there is room, and then in a temporary file."""

    def __init__(self, samples: Samples, means: Means) -> None:
        self._samples, self._means = samples, means
        self._batches: list[pa.RecordBatch] = []
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._is_packed = True

    def add(self, columns: list[pa.Array], dosages: Floats, is_packed: bool) -> None:
        """`columns` are those of VARIANT_SCHEMA. Rows that come before any call are packed."""
        if self._is_packed and not is_packed:
            self._unpack_missing()
        self._batches.append(pa.record_batch(columns, VARIANT_SCHEMA))
        self._write(pack(dosages) if is_packed else np.ascontiguousarray(dosages, np.float32))

    def _unpack_missing(self) -> None:
        """A polyploid file shows its ploidy only at its first call."""
        self._memory, self._file, self._is_packed = bytearray(), None, False
        for batch in self._batches:
            self._write(np.full((len(batch), len(self._samples)), np.nan, np.float32))

    def _write(self, rows: np.ndarray) -> None:
        if self._file is None and self._means.claim(rows.nbytes):
            self._memory += rows.data
            return
        with writing_temporary():
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.writelines([self._memory, rows.data])
            self._file.flush()
        self._memory = bytearray()

    def source(self, files: tuple[str, ...], ploidy: int) -> HeldSource:
        variants = pa.Table.from_batches(self._batches, VARIANT_SCHEMA)
        dtype, n = np.uint8 if self._is_packed else np.float32, len(self._samples)
        width = empty_calls(0, n).shape[1] if self._is_packed else n
        if self._file is None:
            rows = np.frombuffer(self._memory, dtype)
        else:
            with self._file:
                rows = np.asarray(np.memmap(self._file, dtype, "r"))
        return HeldSource(files, self._samples, variants, rows.reshape(-1, width), ploidy)
