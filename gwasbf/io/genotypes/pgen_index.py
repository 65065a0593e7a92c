"""Where each record of a .pgen lies, and of what type it is."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np

from gwasbf.core.arrays import Bools, Bytes, Ints
from gwasbf.kernels import pgen

# By storage mode: each record's type, and its bytes of dosage for each sample.
FIXED_MODES = {
    0x02: (pgen.PLAIN, 0),
    0x03: (pgen.ALL_DOSAGES, 2),
    0x04: (pgen.ALL_DOSAGES | pgen.PHASED_DOSAGES, 4),
}
_INDEX_BLOCK = 1 << 16


@dataclass(frozen=True)
class PgenIndex:
    offsets: Ints  # with the end of the last record
    types: Bytes
    n_samples: int

    @classmethod
    def fixed(cls, start: int, mode: int, n_sites: int, n_samples: int) -> "PgenIndex":
        kind, dosage_bytes = FIXED_MODES[mode]
        length = -(-n_samples // 4) + dosage_bytes * n_samples
        offsets = start + length * np.arange(n_sites + 1)
        return cls(offsets, np.full(n_sites, kind, np.uint8), n_samples)

    @classmethod
    def read(cls, file: BinaryIO, layout: int, n_sites: int, n_samples: int) -> "PgenIndex":
        """ValueError if the index is broken."""
        if layout & 8:
            raise ValueError("a reserved index layout")
        type_bits, length_bytes = 8 if layout & 4 else 4, (layout & 3) + 1
        starts = range(0, n_sites, _INDEX_BLOCK)
        firsts = np.frombuffer(file.read(8 * len(starts)), "<u8", len(starts)).tolist()
        offsets, types = np.full(n_sites + 1, firsts[0]), np.zeros(n_sites, np.uint8)
        for start, first in zip(starts, firsts, strict=True):
            if first != offsets[start]:
                raise ValueError("a gap between blocks of records")
            count = min(_INDEX_BLOCK, n_sites - start)
            listed = np.frombuffer(file.read(-(-count * type_bits // 8)), np.uint8)
            if type_bits == 4:
                listed = np.column_stack([listed & 15, listed >> 4]).ravel()
            types[start : start + count] = listed[:count]
            lengths = np.frombuffer(file.read(count * length_bytes), np.uint8).reshape(count, -1)
            ends = np.cumsum(lengths @ 256 ** np.arange(length_bytes))
            offsets[start + 1 : start + count + 1] = first + ends
            file.seek(count * (layout >> 4 & 3) + (-(-count // 8) if layout >> 6 == 3 else 0), 1)
        return cls(offsets, types, n_samples)

    @cached_property
    def _is_told(self) -> Bools:
        """As differences from an earlier record, which the first cannot be."""
        storage = self.types & pgen.STORAGE
        told = (storage == pgen.LIKE_EARLIER) | (storage == pgen.UNLIKE_EARLIER)
        told[0] = False
        return told

    @cached_property
    def _whole(self) -> Ints:
        return np.flatnonzero(~self._is_told).astype(np.uint32)

    def _bases(self, sites: Ints) -> Ints:
        bases, told = sites.copy(), self._is_told[sites]
        places = np.searchsorted(self._whole, sites[told].astype(np.uint32), "right") - 1
        bases[told] = self._whole[places]
        return bases

    def load(self, file: BinaryIO, sites: Ints) -> tuple[pgen.Records, Ints]:
        """The records that these sites need, and each site's number among them.

        EOFError if the file has shrunk.
        """
        needed = np.sort(np.append(sites, self._bases(sites)), kind="stable")
        needed = needed[np.diff(needed, prepend=-1) > 0]  # as np.unique, which would hash them
        bounds = np.append(0, np.cumsum(self.offsets[needed + 1] - self.offsets[needed]))
        data = np.empty(bounds[-1] + pgen.SPARE_BYTES, np.uint8)
        runs = np.flatnonzero(np.diff(needed, prepend=-2) != 1)
        for first, stop in zip(runs, [*runs[1:], len(needed)], strict=True):
            run = data[bounds[first] : bounds[stop]]
            file.seek(self.offsets[needed[first]], os.SEEK_SET)
            if file.readinto(run) < len(run):  # type: ignore[attr-defined]
                raise EOFError
        bases = np.searchsorted(needed, self._bases(needed))
        records = pgen.Records(data, bounds, self.types[needed], bases, self.n_samples)
        return records, np.searchsorted(needed, sites)
