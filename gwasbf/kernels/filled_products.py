"""Products in which a missing call stands at its variant's mean, as in a mixed model."""

from typing import NamedTuple

import numpy as np

from gwasbf.core.arrays import Floats
from gwasbf.core.genotypes import NO_CALL, Block, coding_values
from gwasbf.kernels.counts import Tally, coded_moments
from gwasbf.kernels.packed import pack
from gwasbf.kernels.products import products

_IS_MISSING = np.eye(4)[NO_CALL]


class FilledProducts(NamedTuple):
    """Each has a row for each variant."""

    means: Floats
    sum_squares: Floats  # about the mean
    crossed: Floats  # with the panels' columns, and not centred
    absent: Floats  # each column's sum over the samples without a call

    @classmethod
    def of(
        cls, block: Block, tally: Tally, n_members: int, coding: str, panels: Floats
    ) -> "FilledProducts":
        """The tally is of one group, outside which the panels are 0."""
        values, total, sum_squares = coding_values(coding), tally.total, tally.sum_squares
        if tally.codes is not None:
            (total,), ((sum_squares,),) = coded_moments(tally.codes, values[None])
        means, crossed = total / np.maximum(tally.n, 1), products(block, values, panels)
        absent = np.zeros_like(crossed)
        if len(gaps := np.flatnonzero(tally.n < n_members)):
            calls = block.data[gaps] if block.is_packed else pack(block.data[gaps], np.inf)
            absent[gaps] = products(Block(block.n_samples, calls), _IS_MISSING, panels)
        return cls(means[:, 0], sum_squares[:, 0], crossed + means * absent, absent)
