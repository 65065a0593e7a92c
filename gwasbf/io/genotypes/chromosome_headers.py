"""What the header of a .pvar or a VCF says about the species' chromosomes."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from gwasbf.core.errors import GwasbfError
from gwasbf.io.genotypes.columns import opened_text
from gwasbf.io.genotypes.vcf_text import header_text

_CONTIG = re.compile(rb"\n##contig=<(?:[^>\n]*,)??ID=([^,>\r\n]+)")
_SET = re.compile(rb"\n##chrSet=.*")
_COUNT = re.compile(rb"[<,](autosomePairCt|haploidAutosomeCt)=([1-9]\d{0,5})[,>]")


@dataclass(frozen=True)
class ChromosomeSet:
    """plink2's `##chrSet` line, which --chr-set, --cow and the like leave in its output."""

    autosomes: int
    haploid: bool


@dataclass(frozen=True)
class ChromosomeHeaders:
    sets: dict[ChromosomeSet, str]  # each with a file that states it
    contigs: set[str]  # a file of one chromosome often declares them all


def _chromosome_set(line: bytes, path: str) -> ChromosomeSet:
    if not (match := _COUNT.search(line)):
        raise GwasbfError(
            f"{path}: its ##chrSet line has no autosomePairCt or haploidAutosomeCt; correct it, "
            "or remove it and give --autosomes"
        )
    return ChromosomeSet(int(match[2]), match[1] == b"haploidAutosomeCt")


def _pvar_header(path: str) -> list[bytes]:
    with opened_text(path) as file:
        return list(
            itertools.takewhile(lambda line: line.startswith(b"##") or line.isspace(), file)
        )


def read_chromosome_headers(files: Iterable[str], *, vcf: bool) -> ChromosomeHeaders:
    """Of the genotypes' files. Those of other formats state nothing."""
    found = ChromosomeHeaders({}, set())
    for path in files:
        if vcf or path.endswith((".pvar", ".pvar.zst")):
            text = b"\n" + (header_text(path) if vcf else b"".join(_pvar_header(path)))
            for line in _SET.findall(text):
                found.sets.setdefault(_chromosome_set(line, path), path)
            found.contigs.update(name.decode(errors="replace") for name in _CONTIG.findall(text))
    return found
