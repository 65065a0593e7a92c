"""The dosages of a polyploid variant in BGEN's layout 2. ValueError says what is wrong with one."""

import math

import numpy as np

from gwasbf.core.arrays import Bytes, Floats
from gwasbf.io.genotypes.polyploids import ONE_PLOIDY, genotype_copies
from gwasbf.kernels.decoding import MISSING_FLAG, PLOIDY_BITS

DAMAGED = "the genotypes are damaged; copy the file again"
TOO_PROBABLE = "a sample's probabilities add up to more than 1; write the file again"


def most_values(n_alleles: int, ploidy: int, phased: bool) -> int:
    """A sample stores all the probabilities of each haplotype, or of its genotype, but the last."""
    return ploidy * (n_alleles - 1) if phased else math.comb(n_alleles + ploidy - 1, ploidy) - 1


def _numbers(data: Bytes, bits: int, count: int) -> np.ndarray:
    if bits in (8, 16, 32):
        return data.view(f"<u{bits // 8}")
    each = np.unpackbits(data, count=count * bits, bitorder="little").reshape(count, bits)
    return each @ (1 << np.arange(bits))


def polyploid_dosages(variant: bytes, n: int, n_alleles: int, ploidy: int) -> Floats:
    """Alleles × samples, from 0 to 2. All may be haploid, as on an organelle."""
    data, counts = np.frombuffer(variant, np.uint8), (variant[:4], variant[4:6])
    if len(data) < 10 + n or [int.from_bytes(each, "little") for each in counts] != [n, n_alleles]:
        raise ValueError(DAMAGED)
    flags, phased, bits = data[8 : 8 + n], bool(data[8 + n]), int(data[9 + n])
    own, distinct = flags & PLOIDY_BITS, np.unique(flags & PLOIDY_BITS).tolist()
    called = np.flatnonzero((flags < MISSING_FLAG) & (own > 0))
    ploidy = 1 if len(called) and (own[called] == 1).all() else ploidy
    if len(other := own[called][own[called] != ploidy]):
        raise ValueError(f"a sample has a ploidy of {other[0]}, and not {ploidy}; {ONE_PLOIDY}")
    by_ploidy = [min(most_values(n_alleles, each, phased), 8 * len(data)) for each in distinct]
    sizes = np.array(by_ploidy)[np.searchsorted(distinct, own)]
    if data[8 + n] > 1 or not 1 <= bits <= 32 or -(-sizes.sum() * bits // 8) != len(data) - 10 - n:
        raise ValueError(DAMAGED)
    dosages, one = np.full((n_alleles, n), np.nan, np.float32), (1 << bits) - 1
    if not len(called):
        return dosages
    places = (sizes.cumsum() - sizes)[called, None] + np.arange(sizes[called[0]])
    stored = _numbers(data[10 + n :], bits, sizes.sum())[places].astype(np.float64)
    groups = ploidy if phased else 1
    stored = stored.reshape(len(called), groups, places.shape[1] // groups)
    left = one - stored.sum(axis=2, keepdims=True)
    if (left < -stored.shape[2]).any():  # each may have been rounded up
        raise ValueError(TOO_PROBABLE)
    chances = np.concatenate([stored, np.maximum(left, 0)], axis=2)
    chances = (chances / chances.sum(axis=2, keepdims=True)).sum(axis=1)
    copies = chances.T if phased else genotype_copies(n_alleles, ploidy) @ chances.T
    dosages[:, called] = 2 * copies / ploidy
    return dosages
