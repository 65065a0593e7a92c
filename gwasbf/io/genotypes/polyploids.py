"""What VCF and BGEN share: the order of a polyploid's genotypes, and the check of --ploidy."""

import functools
import itertools

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError

ONE_PLOIDY = "a study has one ploidy, so put the samples or sites of each in files of their own"


@functools.lru_cache(64)
def genotype_copies(n_alleles: int, ploidy: int) -> Floats:
    """Alleles × unphased genotypes. A diploid's run 0/0, 0/1, 1/1, 0/2, 1/2, 2/2 and so on."""
    genotypes = itertools.combinations_with_replacement(range(n_alleles), ploidy)
    ordered = np.array(sorted(genotypes, key=lambda alleles: alleles[::-1]))
    return (ordered == np.arange(n_alleles)[:, None, None]).sum(axis=2, dtype=np.float32)


def agreed_ploidy(path: str, shown: int, stated: int | None) -> int:
    """`shown` is that of the file's first calls, and under 2 if they do not tell."""
    if stated and shown > 1 and shown != stated:
        raise GwasbfError(
            f"{path} has calls of {shown} alleles, and --ploidy is {stated}; leave out --ploidy, "
            "or call the genotypes again with the right one"
        )
    return stated or max(shown, 2)
