"""Each lead SNP's test with its own chromosome back in the kinship.

A leave-one-out scan credits a SNP with all the small effects that it tags, and in relatives or
inbred lines those span its chromosome. The whole kinship absorbs that polygenic background. It also
absorbs part of a true locus (Yang et al. 2014), so the test is cautious.
"""

from typing import Any

import numpy as np

from gwasbf.commands.loci.scan_model import ScanModel
from gwasbf.options.commands.assoc import AssocOptions
from gwasbf.options.commands.loci import LociOptions
from gwasbf.options.models import BY_TRAIT, takes_grm
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import SURVIVES, WHOLE_KINSHIP
from gwasbf.results.record import RunRecord
from gwasbf.results.scans import Threshold
from gwasbf.scan.retest import retest


class WholeKinship:
    def __init__(self, options: LociOptions, scan: RunRecord, machine: Machine) -> None:
        """`scan` is the scan's record, or an empty one."""
        scanned = str(scan.option("model"))
        if options.model == "auto":
            options = options.replace(model=scanned if takes_grm(scanned) else BY_TRAIT)
        whole = options.only(AssocOptions).replace(no_loco=True)
        self.model = ScanModel("--whole-kinship", whole, scan, machine)

    def _strengths(self, found: list[dict[str, Any]]) -> list[float]:
        model = self.model
        analysis = model.analysis(locus["trait"] for locus in found)
        leads = np.array([locus["variant"] for locus in found])
        blocks = retest(
            analysis, np.unique(leads), model.options, model.machine, "Testing lead SNPs"
        )
        strength = {
            (variant, trait): value
            for variants, block in blocks
            for variant, row in zip(variants.tolist(), block.tolist(), strict=True)
            for trait, value in zip(analysis.study.trait_names, row, strict=True)
        }
        pairs = zip(leads.tolist(), (locus["trait"] for locus in found), strict=True)
        return [strength.get(pair, np.nan) for pair in pairs]

    def add_tests(self, found: list[dict[str, Any]], thresholds: dict[str, Threshold]) -> None:
        """Without a locus, no kinship is built."""
        for locus, strength in zip(found, self._strengths(found) if found else (), strict=True):
            if not np.isnan(strength):
                verdict = SURVIVES[strength >= thresholds[locus["trait"]].neg_log10_p]
                locus.update(zip(WHOLE_KINSHIP, (10**-strength, strength, verdict), strict=True))
