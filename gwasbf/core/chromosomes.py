"""Chromosome labels: which name the same chromosome, and how each is inherited."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from gwasbf.core.accessions import CHROMOSOME_OF_ACCESSION
from gwasbf.core.errors import UsageError

HUMAN_AUTOSOMES = 22
PLINK_CODE_ORDER = ("X", "Y", "XY", "MT")
_AFTER_AUTOSOMES = ("X", "Y", "XY", "Z", "W", "MT", "PT")
_REMEMBERED = 2**17  # labels: a draft assembly has as many, and each is asked for many times

_PADDING = re.compile(r"^0+(?=\d|[XYM]$)")  # Oxford's files have 01, 0X and 0Y
_ACCESSION = re.compile(r"(\w+)\.\d+")
_MITOCHONDRION = r"M|MT|MTDNA|MITO|(?:DMEL_)?MITOCHONDRI(?:ON|A|AL)(?:_GENOME)?"
_PLASTID = r"PT|CP|CPDNA|PLTD|PLASTID|CHLOROPLAST"
_ORGANELLE = re.compile(rf"(?P<MT>{_MITOCHONDRION})|(?P<PT>{_PLASTID})")
# What is left of `chromosome_`; a linkage group; a curated scaffold; a species, as in BTAX.
_SPECIES = r"HSA|MMU|RNO|BTA|OAR|CHI|SSC|ECA|CFA|FCA|GGA"
_PREFIX = rf"(?:OM|OMOSOME|LG|GROUP|SUPER|(?:SUPER_|HIC_)?SCAFFOLD|{_SPECIES})?[_.-]?"
_PREFIXED_ORGANELLE = re.compile(rf"{_PREFIX}(?:{_ORGANELLE.pattern})")
# It may be a part with positions of its own: X_random, the fly's XHet, the platypus's X1.
_SEX_CHROMOSOME = re.compile(rf"({_PREFIX})([XYZW])(?:[_.-].+|HET|[1-5])?")
_PSEUDO_AUTOSOMAL = re.compile(r"XY|(?:[XYZ][_.-]?)?PAR[_-]?[12]?")
_PLAIN_CONTIG = re.compile(r"[^XYZWP]*\d")  # which is none of those, and is quick to tell


class Inheritance(IntEnum):
    AUTOSOMAL = 0
    X = 1
    Y = 2
    XY = 3  # pseudo-autosomal
    MT = 4  # or a plastid
    Z = 5
    W = 6

    @property
    def where(self) -> str:
        """To follow a trait's name in a message."""
        return "" if self == Inheritance.AUTOSOMAL else f" on {self.name}"

    @property
    def has_haploids(self) -> bool:
        return self not in _DIPLOID


_DIPLOID = Inheritance.AUTOSOMAL, Inheritance.XY


@functools.lru_cache(_REMEMBERED)
def canonical(label: str) -> str:
    """The spelling under which labels are compared: no `chr`, no leading zeros, upper case."""
    name = label.strip().upper().removeprefix("CHR")
    if name[-1:].isdecimal() and name[0] != "0" and "." not in name:  # as most contigs are
        return CHROMOSOME_OF_ACCESSION.get(name, name)
    name = _PADDING.sub("", name)
    if organelle := _ORGANELLE.fullmatch(name):
        return "MT" if organelle["MT"] else "PT"
    versioned = _ACCESSION.fullmatch(name)
    return CHROMOSOME_OF_ACCESSION.get(versioned[1] if versioned else name, name)


def inheritance_by_name(name: str, beside: Collection[str] = ()) -> Inheritance:
    """Of a canonical name. The names `beside` it show where X is ten, or M the 13th letter."""
    if _PLAIN_CONTIG.fullmatch(name):
        return Inheritance.AUTOSOMAL
    if _PSEUDO_AUTOSOMAL.fullmatch(name):
        return Inheritance.XY
    if match := _SEX_CHROMOSOME.fullmatch(name):
        prefix, letter = match.groups()
        is_ten = letter == "X" and (f"{prefix}IX" in beside or f"{prefix}XI" in beside)
        return Inheritance.AUTOSOMAL if is_ten else Inheritance[letter]
    if _PREFIXED_ORGANELLE.fullmatch(name):
        return Inheritance.AUTOSOMAL if name == "MT" and "L" in beside else Inheritance.MT
    is_chloroplast = name == "C" and "1" in beside and "B" not in beside  # Arabidopsis's ChrC
    return Inheritance.MT if is_chloroplast else Inheritance.AUTOSOMAL


def stated_inheritance(text: str) -> tuple[str, Inheritance]:
    """The label and the kind in a value of --inheritance."""
    label, _, kind = (part.strip() for part in text.rpartition("="))
    if not label or kind.upper() not in Inheritance.__members__:
        raise ValueError("expected CHR=KIND, where KIND is autosomal, X, Y, XY, Z, W or MT")
    return label, Inheritance[kind.upper()]


def by_numbers(text: str) -> list[str | int]:
    """A sorting key under which chr2 comes before chr10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]


def natural_order(name: str) -> tuple[Any, ...]:
    """Of canonical names: 1, 2, … 10, … the sex chromosomes, the organelles, then any others."""
    if name in _AFTER_AUTOSOMES:
        return 1, _AFTER_AUTOSOMES.index(name)
    return 0 if name[:1].isdecimal() else 2, by_numbers(name)


@dataclass(frozen=True)
class Karyotype:
    """Reads PLINK's numeric codes: the four numbers after the last autosome are X, Y, XY, MT."""

    autosomes: int | None  # None: no number is a code
    kinds: Mapping[str, Inheritance] = field(default_factory=dict)  # by name, of those in the files
    haploid: bool = False  # every chromosome is, in every sample

    def name(self, label: str) -> str:
        """Equal for all labels of one chromosome, such as `chrX` and `23`."""
        return self.decoded(canonical(label))

    def decoded(self, name: str) -> str:
        """A canonical name, or what it is a code for."""
        if self.autosomes is not None and name.isdecimal():
            beyond = int(name) - self.autosomes
            if 1 <= beyond <= len(PLINK_CODE_ORDER):
                return PLINK_CODE_ORDER[beyond - 1]
        return name

    def inheritance(self, label: str) -> Inheritance:
        name = self.name(label)
        return self.kinds[name] if name in self.kinds else inheritance_by_name(name)


@dataclass(frozen=True)
class Region:
    """Base pairs `start` to `end` of one chromosome, both included."""

    chrom: str
    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> "Region":
        number = r"\s*(-?\d[\d,_]*(?:\.\d+)?(?:[eE]\+?\d{1,2})?)\s*"
        match = re.fullmatch(rf"(.+):{number}[-–]{number}", text.strip())
        if not match:
            raise UsageError(f"--region {text!r} is not CHR:START-END, such as 6:25000000-35000000")
        if re.search(r":[\d,_]+[-–][\d,_]+[,;\s]", match[1]):
            raise UsageError(f"--region {text!r} holds several regions; repeat --region for each")
        start, end = (float(re.sub("[,_]", "", part)) for part in match.group(2, 3))
        if start > end or not (start.is_integer() and end.is_integer()):
            raise UsageError(f"--region {text!r} needs whole base pairs, the start before the end")
        return cls(match[1], int(start), int(end))
