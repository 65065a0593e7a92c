"""Genotypes as every format hands them over: samples, variants and blocks of calls."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Bytes, Floats, Ints, Texts

UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
SEX_CODES = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}

# The 2-bit codes of a .bed file, by copies of the effect allele.
TWO_COPIES, NO_CALL, ONE_COPY, NO_COPY = 0, 1, 2, 3

VARIANT_SCHEMA = pa.schema(
    [
        ("chrom", pa.string()),
        ("pos", pa.int64()),
        ("snp", pa.string()),
        ("effect_allele", pa.string()),
        ("other_allele", pa.string()),
    ]
)


@dataclass(frozen=True)
class Samples:
    """Genotyped samples, in the order of a block's columns."""

    origin: str  # the file that lists them, for messages
    iid: Texts
    fid: Texts | None  # None where the format has one ID, as VCF does
    sex: Ints
    traits: dict[str, Texts] = field(default_factory=dict)  # unparsed .fam or .psam columns
    listed: Texts | None = None  # after `take`, the IIDs of all that the file lists
    sid: Texts | None = None  # PLINK 2's source ID, which tells one individual's samples apart

    @classmethod
    def named(
        cls,
        origin: str,
        iid: Collection[str],
        fid: Collection[str] | None,
        sid: Collection[str] | None = None,
    ) -> "Samples":
        """Of which only the IDs are known."""
        families, sources = (None if ids is None else np.array(ids, object) for ids in (fid, sid))
        sex = np.full(len(iid), UNKNOWN_SEX, np.int8)
        return cls(origin, np.array(iid, object), families, sex, sid=sources)

    def __len__(self) -> int:
        return len(self.iid)

    def id_columns(self) -> dict[str, Any]:
        """For output. As in PLINK 2, 0 stands for no family."""
        families = np.full(len(self), "0", object) if self.fid is None else self.fid
        columns = {"FID": families, "IID": self.iid}
        if self.sid is not None and len(set(zip(families, self.iid, strict=True))) < len(self):
            columns["SID"] = self.sid
        return columns

    def take(self, rows: Ints) -> "Samples":
        return replace(
            self,
            iid=self.iid[rows],
            listed=self.iid if self.listed is None else self.listed,
            fid=None if self.fid is None else self.fid[rows],
            sid=None if self.sid is None else self.sid[rows],
            sex=self.sex[rows],
            traits={name: values[rows] for name, values in self.traits.items()},
        )


@dataclass(frozen=True)
class Block:
    """Some variants' genotypes, one C-contiguous row each.

    Hard calls are uint8: .bed codes, four samples a byte from the low bits up, in rows padded
    with arbitrary bits to whole 64-bit words. Dosages are float32, with NaN for missing.
    Both count the effect allele from 0 to 2, whatever the ploidy: a haploid's one copy counts 2,
    and each of a tetraploid's counts ½. Whatever reports copies, or their effect, rescales.
    """

    n_samples: int
    data: np.ndarray

    @property
    def is_packed(self) -> bool:
        return self.data.dtype == np.uint8

    def __len__(self) -> int:
        return len(self.data)

    def take(self, rows: np.ndarray | slice) -> "Block":
        return Block(self.n_samples, self.data[rows])


def empty_calls(n_variants: int, n_samples: int) -> Bytes:
    return np.empty((n_variants, 8 * -(-n_samples // 32)), np.uint8)


def coding_values(coding: str) -> Floats:
    """The number that each 2-bit code stands for. A missing call is NaN."""
    none, one, two = {
        "additive": (0, 1, 2),
        "dominant": (0, 1, 1),
        "recessive": (0, 0, 1),
        "heterozygous": (0, 1, 0),
    }[coding]
    return np.array([two, np.nan, one, none], np.float64)


@dataclass
class Means:
    """What the readers may use as they open their files."""

    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]] = map  # in order
    block_bytes: int = 32 * 2**20  # the most for a thread to read at once
    room: int = 256 * 2**20  # for calls that save a second pass, shared by all the files

    def claim(self, count: int) -> bool:
        if count > self.room:
            return False
        self.room -= count
        return True


class GenotypeSource(Protocol):
    """One open genotype file. It can be pickled, so that a worker can reopen it."""

    files: tuple[str, ...]  # the calls first, then the files that describe them
    samples: Samples
    variants: pa.Table  # VARIANT_SCHEMA, one row per ALT allele, in file order
    ploidy: int  # of the autosomes, and 2 for haploids
    has_dosages: bool  # as every polyploid has, whose blocks are never packed
    sequential: bool  # True: best read forwards, few times, and in the calling process
    single_threaded: bool  # True: only one thread may read it. False: any thread, any order.

    def read(self, variants: Ints) -> Block:
        """The rows of these ascending variant numbers, for every sample in the file."""
        ...
