"""The calls of each window in turn: filtered, and with the missing ones imputed."""

import numpy as np

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.genotypes import Block
from gwasbf.kernels.counts import SampleGroups
from gwasbf.kernels.packed import SampleChoice
from gwasbf.locus.same_variants import are_first_copies
from gwasbf.models.imputation import Calls, impute
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import Cohort
from gwasbf.study.held_genotypes import SlidingWindow, join_blocks

Outside = tuple[Ints, Block]  # variants to fit beside a window's own, and their calls


class WindowCalls:
    def __init__(self, cohort: Cohort, machine: Machine) -> None:
        self.cohort, self.imputed = cohort, 0
        self._slider = SlidingWindow(cohort.genotypes, machine)
        self._last: tuple[tuple[bytes, bytes], Ints, Calls] | None = None

    def passing(
        self, own: Ints, members: Bools, outside: Outside | None = None
    ) -> tuple[Ints, Calls]:
        """The variants that pass the filters, and their calls. Many traits can share a region."""
        variants = np.concatenate([own, outside[0]]) if outside else own
        key = variants.tobytes(), members.tobytes()
        if self._last is None or self._last[0] != key:
            cohort, block = self.cohort, self._slider.hold(own)
            is_first = are_first_copies(cohort, own, block)
            block = join_blocks([block, outside[1]]) if outside and len(outside[0]) else block
            tally = SampleGroups(members[None]).tally(block)
            inheritance = cohort.genome.inheritance[variants]
            alleles = cohort.ploidy.alleles(block, inheritance, members[None], tally)
            kept = cohort.variant_filters.passing(block, inheritance, alleles)
            kept[: len(is_first)] &= is_first
            block = SampleChoice(np.flatnonzero(members), len(members))(block.take(kept))
            calls = impute(block, tally.take(kept), cohort.genotypes.ploidy)
            self._last = key, variants[kept], calls
            self.imputed += calls.imputed.nnz
        return self._last[1:]
