"""The chromosome of each variant, and how it is inherited."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.chromosomes import Inheritance, Karyotype, canonical
from gwasbf.options.genotypes import GenotypeFiles
from gwasbf.study.genotypes import Genotypes
from gwasbf.study.karyotype import Reading, read_karyotype

WHOLE = -1  # in place of a chromosome to leave out of the kinship


def _distinct(names: Sequence[str], index: Ints) -> tuple[list[str], Ints]:
    """The names without repeats, and `index` into those."""
    place = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return list(place), np.array([place[name] for name in names], np.int32)[index]


@dataclass(frozen=True)
class Genome:
    reading: Reading
    names: tuple[str, ...]  # of each chromosome, as `karyotype.name` spells it, in file order
    labels: tuple[str, ...]  # of each chromosome, as the files first spell it
    kinds: Ints  # of each chromosome, its inheritance
    chromosome: Ints  # for each variant, its index in `names`
    inheritance: Ints  # for each variant

    @classmethod
    def of(cls, genotypes: Genotypes, options: GenotypeFiles) -> "Genome":
        distinct = pc.unique(genotypes.variants["chrom"])
        spellings = distinct.to_pylist()
        spelling = pc.index_in(genotypes.variants["chrom"], distinct).to_numpy()
        plain = list(map(canonical, spellings))
        reading = read_karyotype(genotypes, *_distinct(plain, spelling), options)
        named = list(map(reading.karyotype.decoded, plain))
        names, chromosome = _distinct(named, spelling)
        first = dict(zip(reversed(named), reversed(spellings), strict=True))
        kinds = np.array([reading.karyotype.kinds[name] for name in names], np.int8)
        labels = tuple(first[name] for name in names)
        return cls(reading, tuple(names), labels, kinds, chromosome, kinds[chromosome])

    @property
    def karyotype(self) -> Karyotype:
        return self.reading.karyotype

    def on_chromosome(self, label: str) -> Bools:
        name = self.karyotype.name(label)
        return self.chromosome == (self.names.index(name) if name in self.names else -1)

    def index_among(self, names: Sequence[str]) -> Ints:
        """For each variant, its chromosome's index in `names`, or WHOLE."""
        index = {name: number for number, name in enumerate(names)}
        return np.array([index.get(name, WHOLE) for name in self.names], np.int32)[self.chromosome]

    @property
    def autosomal(self) -> Bools:
        return self.inheritance == Inheritance.AUTOSOMAL
