"""One or more genotype files, read as one matrix over the chosen samples."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import (
    UNKNOWN_SEX,
    VARIANT_SCHEMA,
    Block,
    GenotypeSource,
    Samples,
    empty_calls,
)
from gwasbf.core.log import log
from gwasbf.core.progress import Progress
from gwasbf.io.sample_ids import match_samples
from gwasbf.kernels.packed import SampleChoice
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import Cluster, ordered_map

Result = TypeVar("Result")

BLOCK_BYTES = 16 * 2**20
MOST_VARIANTS = 4000  # in a block, so that small cohorts still share work between threads


class Roster:
    """Samples that a kinship or a table lists, standing in for a genotype file without variants."""

    ploidy = 2
    has_dosages = sequential = single_threaded = False

    def __init__(self, samples: Samples, files: Iterable[str] = ()) -> None:
        self.files, self.samples = tuple(files), samples
        self.variants = VARIANT_SCHEMA.empty_table()

    def read(self, variants: Ints) -> Block:
        return Block(len(self.samples), empty_calls(0, len(self.samples)))


class Genotypes:
    """Variants are numbered through all the files, in the order given."""

    def __init__(
        self, sources: Sequence[GenotypeSource], samples: Samples, columns: Sequence[Ints]
    ) -> None:
        """`columns` holds, for each source, where each of `samples` is in it."""
        self.sources, self.samples = sources, samples
        self.variants = pa.concat_tables(source.variants for source in sources)
        self.ploidy = _agreed_ploidy(sources)
        self.has_dosages = any(source.has_dosages for source in sources)
        self.sequential = any(source.sequential for source in sources)
        self.single_threaded = any(source.single_threaded for source in sources)
        self.widest = max(len(source.samples) for source in sources)  # in samples
        self._starts = np.cumsum([0] + [len(source.variants) for source in sources])
        self._choices = [
            SampleChoice(rows, len(source.samples))
            for rows, source in zip(columns, sources, strict=True)
        ]

    @classmethod
    def join(cls, sources: Sequence[GenotypeSource]) -> "Genotypes":
        """Over the samples that are in every file, in the first file's order."""
        first = sources[0].samples
        columns: list[Ints] = [np.arange(len(first))]
        columns += [match_samples(first, source.samples) for source in sources[1:]]
        shared = np.flatnonzero(np.all([rows >= 0 for rows in columns], axis=0))
        if not len(shared):
            raise GwasbfError(
                f"no sample of {first.origin} is in all {len(sources)} genotype files; "
                "analyse files of different samples apart"
            )
        for source in sources:
            if lost := len(source.samples) - len(shared):
                log.warning(
                    f"{source.samples.origin}: {lost:,} samples are not in every genotype file, "
                    "and are dropped."
                )
        columns = [rows[shared] for rows in columns]
        samples = replace(first.take(shared), sex=_agreed_sex(sources, columns))
        return cls(sources, samples, columns)

    @property
    def files(self) -> list[str]:
        return [path for source in self.sources for path in source.files]

    @property
    def columns(self) -> list[Ints]:
        """For each source, where each of `samples` is in it."""
        return [choice.columns for choice in self._choices]

    def take_samples(self, rows: Ints) -> "Genotypes":
        columns = [choice.columns[rows] for choice in self._choices]
        return Genotypes(self.sources, self.samples.take(rows), columns)

    def describe(self, variants: Ints) -> pa.Table:
        """The rows of these ascending variants."""
        if not len(variants):
            return self.variants.slice(0, 0)
        # Cut first: `take` on a table of many chunks would join them all.
        span = self.variants.slice(variants[0], variants[-1] + 1 - variants[0])
        return span.take(variants - variants[0])

    def _source_of(self, variants: Ints) -> Ints:
        return np.searchsorted(self._starts, variants, side="right") - 1

    def read(self, variants: Ints) -> Block:
        """Ascending variants of one file."""
        file = int(self._source_of(variants[:1])[0])
        return self._choices[file](self.sources[file].read(variants - self._starts[file]))

    def block_size(self, machine: Machine, as_floats: bool = False, in_place: bool = False) -> int:
        """How many variants to read at once.

        `as_floats`: the work unpacks them all. `in_place`: it takes them as they are read, with
        rare variants as lists, and its tables serve a whole block.
        """
        per_sample = 4 if self.has_dosages or as_floats else 0.25
        most_bytes, most_variants = BLOCK_BYTES * (2 if in_place else 1), MOST_VARIANTS
        if per_sample < 1 and all(getattr(each, "mostly_listed", False) for each in self.sources):
            # Lists are seldom packed, and the work on so few of them would be all Python's.
            most_bytes *= 8 if in_place else 4
            most_variants *= 4 if in_place else 1
        size = int(machine.block_bytes(most_bytes) / (per_sample * self.widest))
        return min(max(size - size % 10, size % 10, 1), most_variants)

    def blocks(self, variants: Ints, size: int) -> Iterator[Ints]:
        """Cut ascending variants into blocks that each lie in one file."""
        for run in np.split(variants, np.searchsorted(variants, self._starts[1:-1])):
            yield from (run[start : start + size] for start in range(0, len(run), size))

    def map(
        self,
        work: Callable[[Ints, Block], Result],
        variants: Ints,
        size: int,
        workers: int | Cluster,
        progress: Progress | None = None,
    ) -> Iterator[Result]:
        """`work(variants, block)` for each block, in order."""

        def run(item: tuple[Ints, Block | None]) -> tuple[int, Result]:
            numbers, block = item
            return len(numbers), work(numbers, self.read(numbers) if block is None else block)

        read_here = self.single_threaded if isinstance(workers, int) else self.sequential
        items = ((b, self.read(b) if read_here else None) for b in self.blocks(variants, size))
        for count, result in ordered_map(run, items, workers):
            if progress:
                progress.advance(count)
            yield result


def _agreed_ploidy(sources: Sequence[GenotypeSource]) -> int:
    """A file of which an index has listed nothing may not have shown its own."""
    found = {each.ploidy: each.files[0] for each in reversed(sources) if len(each.variants)}
    if len(found) > 1:
        (low, first), *_, (high, last) = sorted(found.items())
        raise GwasbfError(
            f"{first} has a ploidy of {low}, and {last} of {high}; analyse them apart, or give "
            "--ploidy if one has only dosages or haploid calls"
        )
    return next(iter(found), 2)


def _agreed_sex(sources: Sequence[GenotypeSource], columns: Sequence[Ints]) -> Ints:
    first = sources[0].samples
    sex = first.sex[columns[0]]
    for source, rows in zip(sources[1:], columns[1:], strict=True):
        stated = source.samples.sex[rows]
        clash = (stated != sex) & (stated != UNKNOWN_SEX) & (sex != UNKNOWN_SEX)
        if clash.any():
            raise GwasbfError(
                f"{source.samples.origin} gives sample {first.iid[columns[0]][clash][0]!r} another "
                "sex than an earlier genotype file does; make the files agree"
            )
        sex = np.maximum(sex, stated)
    return sex
