"""What a model sees of some samples: their calls at its SNPs, and their covariates."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints, Texts
from gwasbf.core.genotypes import NO_CALL, Block, empty_calls
from gwasbf.core.progress import Progress
from gwasbf.io.spool import writing_temporary
from gwasbf.kernels.packed import SampleChoice, block_of, dense, pack
from gwasbf.parallel.machine import Machine
from gwasbf.study.genotypes import Genotypes

_CODES = np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
# For each byte, the one with 0 and 2 copies exchanged.
_OTHER_ALLELE = (np.array([3, 1, 2, 0])[_CODES] << np.arange(0, 8, 2)).sum(axis=1).astype(np.uint8)


@dataclass(frozen=True)
class Snps:
    chrom: Texts
    pos: Ints
    snp: Texts
    effect_allele: Texts
    other_allele: Texts

    @classmethod
    def of(cls, genotypes: Genotypes, variants: Ints) -> "Snps":
        table = genotypes.describe(variants)
        return cls(**{name: table[name].to_numpy() for name in table.column_names})

    def __len__(self) -> int:
        return len(self.snp)


@dataclass(frozen=True)
class SampleData:
    n: int
    calls: Block | None
    covariates: dict[str, Floats]  # NaN where missing; for a category, the index of its level
    levels: dict[str, list[str]]

    def take(self, rows: Ints) -> "SampleData":
        calls = None if self.calls is None else SampleChoice(rows, self.n)(self.calls)
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        return SampleData(len(rows), calls, covariates, self.levels)

    def in_runs(self, size: int) -> Iterator[tuple[slice, "SampleData"]]:
        for start in range(0, self.n, size):
            yield slice(start, start + size), self.take(np.arange(start, min(start + size, self.n)))

    @property
    def complete(self) -> Bools:
        """The samples that have every covariate."""
        return ~np.isnan(sum(self.covariates.values(), np.zeros(self.n)))

    @property
    def bytes_per_call(self) -> float:
        return 0.25 if self.calls is not None and self.calls.is_packed else 4.0

    def followed_by(self, later: "SampleData") -> "SampleData":
        """Both have the same SNPs, and the same levels."""
        covariates = {k: np.append(v, later.covariates[k]) for k, v in self.covariates.items()}
        n, calls = self.n + later.n, None
        if self.calls is not None and later.calls is not None:
            packed = self.calls.is_packed and later.calls.is_packed
            parts = []
            for start in range(0, len(self.calls), 1024):
                both = (each.take(slice(start, start + 1024)) for each in (self.calls, later.calls))
                joined = np.hstack([dense(each, dtype=np.float32) for each in both])
                parts.append(pack(joined) if packed else joined)
            calls = Block(n, np.concatenate(parts))
        return SampleData(n, calls, covariates, self.levels)


@dataclass(frozen=True)
class ListedData(SampleData):
    """For the model of a supplied kinship, which knows a sample by its place in that matrix."""

    positions: Ints

    @classmethod
    def of(cls, data: SampleData, positions: Ints) -> "ListedData":
        return cls(data.n, None, data.covariates, data.levels, positions)

    def take(self, rows: Ints) -> "ListedData":
        return self.of(super().take(rows), self.positions[rows])


def _no_calls(n_snps: int, n: int, dosages: bool, machine: Machine) -> np.ndarray:
    if dosages:  # 16 times the size of calls, so they wait in a temporary file
        with writing_temporary(), tempfile.TemporaryFile() as file:
            for _ in range(n_snps):  # written, so that a full disk is an error and no crash
                file.write(np.full(n, np.nan, np.float32).data)
            file.flush()
            return np.asarray(np.memmap(file, np.float32, "r+", shape=(n_snps, n)))
    job = f"Holding {n:,} samples at {n_snps:,} SNPs"
    machine.require(n_snps * n / 4, job, "use fewer with --keep or --extract")
    calls = empty_calls(n_snps, n)
    calls[:] = NO_CALL * 0b01010101
    return calls


def hold_calls(
    genotypes: Genotypes,
    variants: Ints,
    machine: Machine,
    swapped: Bools | None = None,
    any_other: Bools | None = None,
) -> Block:
    """A row for each variant, in any order and any number of times. Variant −1 has no calls.

    At a `swapped` variant, the other allele is counted. At one that counts `any_other` allele than
    those that its file names, a sample with a copy has no call.
    """
    n = len(genotypes.samples)
    held = _no_calls(len(variants), n, genotypes.has_dosages, machine)
    found_rows = np.flatnonzero(variants >= 0)
    found_rows = found_rows[np.argsort(variants[found_rows])]
    ascending = variants[found_rows]

    def store(numbers: Ints, block: Block) -> None:
        span = slice(*np.searchsorted(ascending, [numbers[0], numbers[-1] + 1]))
        rows = found_rows[span]
        if len(rows) > len(numbers):
            block = block.take(np.searchsorted(numbers, ascending[span]))
        if any_other is not None and any_other[rows].any():
            counts = dense(block, dtype=np.float32)
            counts[any_other[rows, None] & (counts > 0.5)] = np.nan
            block = block_of(counts)
        held[rows] = dense(block, dtype=np.float32) if genotypes.has_dosages else block.data
        if swapped is not None:
            rows = rows[swapped[rows]]
            held[rows] = 2 - held[rows] if genotypes.has_dosages else _OTHER_ALLELE[held[rows]]

    distinct = np.unique(ascending)
    progress = Progress("Reading the genotypes", len(distinct))
    list(genotypes.map(store, distinct, genotypes.block_size(machine), machine.threads, progress))
    if not genotypes.has_dosages:  # the padding's bits are arbitrary, and would reach the file
        words = held.view(np.uint64)
        words[:, -1] &= ~np.uint64(0) >> np.uint64(-n % 32 * 2)
    return Block(n, held)
