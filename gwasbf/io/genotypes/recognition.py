"""What a genotype file seems to be, for when the option that it was given to cannot read it."""

import os
import re
import zlib

from gwasbf.io.compression import unpacked
from gwasbf.options.genotypes import FORMATS

_LOOKED_AT = 2**22  # bytes: a matrix's header can be long
_CALL = rb'[\t ,;]"?(?:-?\d(?:\.\d+)?|[ACGTRYSWKMBHN-]{1,6}|[ACGTB]/[ACGTB]|NA)"?'
_HAPMAP = rb'(?is).{0,200}alleles"?[\t ,;"]+chrom[^\n]*\n'
# By the first bytes: what it is, and its option. A HapMap file of numbers is a matrix.
_SIGNS = (
    (rb"\x6c\x1b[\x00\x01]", "a PLINK .bed file", "bfile"),
    (rb"\x6c\x1b", "a PLINK 2 .pgen file", "pfile"),
    (rb"(?s).{16}bgen", "a BGEN file", "bgen"),
    (rb"BCF\x02", "a BCF file", "vcf"),
    (rb"(?:\xef\xbb\xbf)?##fileformat=VCF", "a VCF file", "vcf"),
    (_HAPMAP + rb"[^\n]*[\t ,;][012]\r?\n[^\n]*[\t ,;][012]\r?\n", "a matrix of numbers", "matrix"),
    (_HAPMAP, "a HapMap file", "hapmap"),
    (rb"[^#\0].*\n.{1,200}?(?:%s){8}" % _CALL, "a matrix of calls", "matrix"),
)
_IN_A_SET = {".bim": "bfile", ".fam": "bfile", ".pvar": "pfile", ".psam": "pfile"}


def _start(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return unpacked(file).read(_LOOKED_AT)
    except (OSError, EOFError, zlib.error):
        return b""


def other_option(path: str, given: str) -> str | None:
    """The whole message, if the file belongs to another option than the `given` one."""
    (stem, ending), own = os.path.splitext(path), FORMATS[given].extensions
    if own and (os.path.isfile(path + own[0]) or (ending in own and os.path.isfile(stem + own[0]))):
        return None
    if not os.path.isfile(path):
        path = next((path + e for e in (".bed", ".pgen") if os.path.isfile(path + e)), "")
    if path and ending == ".ped":
        return f"{path} is a PLINK .ped file; convert it with plink2 --pedmap and give --pfile"
    if path and ending in _IN_A_SET:
        return None if own else f"{path} is one of a PLINK set; give it with --{_IN_A_SET[ending]}"
    start = _start(path)
    found = next((sign for pattern, *sign in _SIGNS if re.match(pattern, start)), None)
    # The matrix reader knows HapMap's header itself, and reads its like.
    if not found or found[1] == given or (given, found[1]) == ("matrix", "hapmap"):
        return None
    return f"{path} is {found[0]}; give it with --{found[1]}"
