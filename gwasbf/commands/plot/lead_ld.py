"""The LD of a locus's rows with its lead SNP, as `loci` measures it."""

import numpy as np
import pyarrow as pa

from gwasbf.commands.plot.locus_rows import with_alleles
from gwasbf.commands.plot.variants import Row
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.chromosomes import Inheritance
from gwasbf.core.errors import GwasbfError
from gwasbf.parallel.machine import Machine
from gwasbf.stats.linkage import r2_with
from gwasbf.study.cohort import Cohort
from gwasbf.study.ploidy import IN_BOTH_SEXES
from gwasbf.study.variant_matching.pairing import ABSENT
from gwasbf.study.variant_matching.scan_rows import match_scan_rows


class LeadLd:
    def __init__(self, lead: Row, cohort: Cohort, machine: Machine) -> None:
        self.cohort, self._machine = cohort, machine
        variants = self.variants_of(with_alleles(pa.Table.from_pylist([lead])))
        self.variant, genotypes = int(variants[0]), cohort.genotypes
        problem = f"is not in {genotypes.files[0]}, with its alleles"
        if self.variant != ABSENT:
            self._calls = genotypes.read(variants)
            kinds = cohort.genome.inheritance[variants]
            kind = Inheritance(kinds[0])
            self._haploid = cohort.ploidy.haploids(kind) if kind in IN_BOTH_SEXES else None
            if cohort.variant_filters.polymorphic(self._calls, kinds)[0][0]:
                return
            problem = f"does not vary among the samples of {genotypes.files[0]}"
        raise GwasbfError(
            f"the lead SNP {lead['snp']} {problem}, so its LD is unknown; name another with --snp, "
            "or leave out the genotypes"
        )

    def variants_of(self, rows: pa.Table) -> Ints:
        if not len(rows):
            return np.empty(0, np.int64)
        return match_scan_rows(rows, self.cohort, self._machine)

    def r2(self, variants: Ints) -> Floats:
        """NaN for a variant that the genotypes lack, or that does not vary in them."""
        cohort, genotypes = self.cohort, self.cohort.genotypes
        distinct, index = np.unique(variants, return_inverse=True)
        r2 = np.full(len(distinct), np.nan)
        size = genotypes.block_size(self._machine, as_floats=True)
        for part in genotypes.blocks(distinct[distinct != ABSENT], size):
            block = genotypes.read(part)
            varies = cohort.variant_filters.polymorphic(block, cohort.genome.inheritance[part])[0]
            values = r2_with(self._calls, block, self._haploid)
            r2[np.searchsorted(distinct, part)] = np.where(varies, values, np.nan)
        return r2[index]
