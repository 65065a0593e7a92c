"""Matrices of numbers that do not name their alleles. Only frequencies can show that two differ."""

import numpy as np

from gwasbf.core.alleles import COUNTED
from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log

NAME_THEM = "name each matrix's alleles in its map's columns ref and alt"
UNNAMED = f"a matrix of numbers calls its allele `{COUNTED}`, which matches no letter; {NAME_THEM}"
_CLEAR_MAF, _NEAR_HALF = 0.2, 0.1
_FEWEST, _LEAST_SHARE = 20, 0.03  # of the SNPs
# Unrelated codings make half of the clear frequencies opposite, and another population far fewer.
_MOST_OPPOSITE = 1 / 3


def counts_by_own_frequency(eaf: Floats) -> bool:
    """Whether each SNP counts the allele that is minor, or each the major, in these very samples.

    The frequencies then come up to ½ from one side, and never pass it.
    """
    gaps = eaf[np.abs(eaf - 0.5) > 1e-6] - 0.5
    near = np.count_nonzero(np.abs(gaps) < _NEAR_HALF)
    return bool(near >= max(_FEWEST, _LEAST_SHARE * len(gaps)) and gaps.min() * gaps.max() > 0)


def require_same_alleles(here: Floats, there: Floats, origin: str, against: str, cure: str) -> None:
    """Of the same SNPs' counted alleles, with NaN for a frequency that is not known."""
    clear = np.minimum(np.abs(here - 0.5), np.abs(there - 0.5)) > 0.5 - _CLEAR_MAF
    opposite = np.count_nonzero(clear & ((here > 0.5) != (there > 0.5)))
    if opposite >= max(_FEWEST, _MOST_OPPOSITE * clear.sum()):
        raise GwasbfError(
            f"{origin} and {against} seem to count different alleles: at {opposite:,} of "
            f"{clear.sum():,} SNPs, the allele that is rare in one is common in the other; {cure}"
        )
    log.info(f"{origin} and {against} name no alleles, and are taken to count the same ones.")
