"""What a genotype file seems to be, for when the option that it was given to cannot read it."""

import os
import re
import zlib

from gwasbf.io.compression import unpacked

_LOOKED_AT = 2**22  # bytes: a matrix's header can be long
_CALL = rb'"?(?:-?\d(?:\.\d+)?|[ACGTRYSWKMBHN-]{1,6}|[ACGTB]/[ACGTB]|NA)"?'
# By the first bytes: what it is, and its option.
_SIGNS = (
    (rb"\x6c\x1b[\x00\x01]", "a PLINK .bed file", "bfile"),
    (rb"\x6c\x1b", "a PLINK 2 .pgen file", "pfile"),
    (rb"(?s).{16}bgen", "a BGEN file", "bgen"),
    (rb"BCF\x02", "a BCF file", "vcf"),
    (rb"(?:\xef\xbb\xbf)?##fileformat=VCF", "a VCF file", "vcf"),
    (rb'(?i)(?:#.*\n)*.{0,20}alleles"?[\t ,;"]+chrom.*strand', "a HapMap file", "hapmap"),
    (rb"[^#\0].*\n[^\n]{1,200}?(?:[\t ,;]%s){8}" % _CALL, "a matrix of calls", "matrix"),
)
_BY_ENDING = {".bim": 0, ".fam": 0, ".pvar": 1, ".psam": 1}


def _start(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return unpacked(file).read(_LOOKED_AT)
    except (OSError, EOFError, zlib.error):
        return b""


def other_option(path: str, given: str) -> str | None:
    """The whole message, if the file belongs to another option than the `given` one."""
    if not os.path.isfile(path):
        path = next((path + e for e in (".bed", ".pgen") if os.path.isfile(path + e)), "")
    ending = os.path.splitext(path)[1]
    if ending == ".ped":
        return f"{path} is a PLINK .ped file; convert it with plink2 --pedmap and give --pfile"
    if ending in _BY_ENDING and given not in ("bfile", "pfile"):
        return (
            f"{path} is one of a set of PLINK files; give it with --{_SIGNS[_BY_ENDING[ending]][2]}"
        )
    start = _start(path) if ending not in _BY_ENDING else b""
    for pattern, what, option in _SIGNS:
        if re.match(pattern, start):
            is_vague = option == "matrix" and given == "hapmap" and b"alleles" in start[:200]
            return (
                None
                if option == given or is_vague
                else f"{path} is {what}; give it with --{option}"
            )
    return None
