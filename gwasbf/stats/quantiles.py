"""A QQ plot's points and band, from the histogram that λ is taken from and the strongest rows."""

import numpy as np
from scipy import special

from gwasbf.core.arrays import Floats, Ints
from gwasbf.stats.inflation import BINS

_EDGES = np.arange(BINS) / (BINS - np.arange(BINS))  # each bin's lowest −log10 p
_BARS = 20  # in the histogram of p


def _expected(ranks: Floats | Ints, count: int) -> Floats:
    return -np.log10((ranks - 0.5) / count)


def qq_points(histogram: Ints, strongest: Floats, count: int) -> tuple[Floats, Floats]:
    """Expected and observed −log10 p. `strongest` descends; past it, a bin is one point.

    Of the `count` tests, the histogram may lack the weakest.
    """
    ranks = np.cumsum(histogram[::-1])[::-1]
    beyond = (histogram > 0) & (ranks > len(strongest))
    all_ranks = np.append(np.arange(1, len(strongest) + 1), ranks[beyond][::-1])
    return _expected(all_ranks, count), np.append(strongest, _EDGES[beyond][::-1])


def qq_band(count: int) -> tuple[Floats, Floats, Floats]:
    """Pointwise 95% limits: of n independent uniforms, the k-th smallest is Beta(k, n + 1 − k)."""
    ranks = np.unique(np.geomspace(1, max(count, 1), 200).round()).clip(max=count)[:count]
    low, high = (-np.log10(special.betaincinv(ranks, count + 1 - ranks, q)) for q in (0.975, 0.025))
    return _expected(ranks, count), low, high


def p_density(histogram: Ints) -> Floats:
    at_least = np.cumsum(histogram[::-1])[::-1]
    inner = np.interp(-np.log10(np.arange(1, _BARS + 1) / _BARS), _EDGES, at_least)
    return np.diff(inner, prepend=0) * _BARS / max(histogram.sum(), 1)
