"""The correlation between the scans' z scores at null SNPs, and what it says of the scans."""

import numpy as np

from gwasbf.commands.meta.union import Union
from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.stats.inflation import COMMON_MAF
from gwasbf.stats.meta.overlap import null_correlation, null_variance, positive_definite

SAMPLED, SAMPLED_FOR_WARNING = 200_000, 20_000
FEWEST_SNPS, SNPS_PER_SCAN = 100, 10
SAME_SCAN, SUSPECT = 0.999, 0.2
_ENOUGH_COMMON = 2000
_FEWEST_FOR_WARNING = 5000  # fewer may be one region, where a true effect correlates the scans


def _sampled_z(union: Union, most: int) -> Floats:
    size = len(union.variants)
    rows = np.arange(0, size, size // most + 1)
    z = union.matrix("beta", rows) / union.matrix("se", rows)
    is_rare = np.abs(union.matrix("eaf", rows) - 0.5) > 0.5 - COMMON_MAF
    common = ~is_rare.any(axis=0)
    return z[:, common] if common.sum() >= _ENOUGH_COMMON else z


def scan_inflation(union: Union) -> Floats:
    """Each scan's λ, or 1 if that is less.

    A joint test adds up the scans' χ². A polygenic background that lifts each by a tenth hardly
    shows in one scan, but in the sum of thirty it makes hits all over the genome.
    """
    scores = (z[~np.isnan(z)] for z in _sampled_z(union, SAMPLED))
    found = np.array(
        [max(null_variance(z), 1) if len(z) >= FEWEST_SNPS else 1 for z in scores], float
    )
    log.info(f"Each scan's χ² is divided by its λ, from {found.min():.3f} to {found.max():.3f}.")
    return found


def _strongest(union: Union, correlation: Floats, among: np.ndarray) -> tuple[str, float]:
    sizes = np.where(among, np.abs(correlation), 0)
    i, j = np.unravel_index(sizes.argmax(), sizes.shape)
    return f"{union.scans[i].name} and {union.scans[j].name}", sizes[i, j]


def scan_correlation(union: Union, correlated: bool) -> Floats | None:
    """None for separate cohorts, which are only checked."""
    if len(union.scans) == 1:
        return np.ones((1, 1))
    most = SAMPLED if correlated else SAMPLED_FOR_WARNING
    correlation, counts = null_correlation(_sampled_z(union, most))
    pair, size = _strongest(union, correlation, counts >= FEWEST_SNPS)
    if size > SAME_SCAN:
        raise GwasbfError(f"{pair} have the same z scores, so they are one scan; leave one out")
    if not correlated:
        pair, size = _strongest(union, correlation, counts >= _FEWEST_FOR_WARNING)
        if size > SUSPECT:
            log.warning(
                f"The z scores of {pair} have a correlation of {size:.2f}. A polygenic trait does "
                "that in large cohorts, but if they share samples, give --correlated."
            )
        return None
    fewest = max(FEWEST_SNPS, SNPS_PER_SCAN * len(counts))
    if (too_few := (counts < fewest) & ~np.eye(len(counts), dtype=np.bool_)).any():
        pair = _strongest(union, np.ones_like(correlation), too_few)[0]
        raise GwasbfError(
            f"--correlated learns the correlation from null SNPs, and {pair} have fewer than "
            f"{fewest} in common; give whole scans"
        )
    others = correlation[counts > 0]
    log.info(
        f"At null SNPs, the scans' z scores have correlations from {others.min():.3f} to "
        f"{others.max():.3f}."
    )
    return positive_definite(correlation)
