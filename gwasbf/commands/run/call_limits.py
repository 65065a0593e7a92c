"""--mind and --geno, chosen from the data.

Those filters are for failed samples and assays. In many published panels a tenth of missing calls
is no failure: the ordinary lines and SNPs reach past it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gwasbf.commands.run.markers import INBRED, Markers
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.genotypes import Block
from gwasbf.core.study import Trait
from gwasbf.kernels.counts import tally_of
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import Cohort
from gwasbf.study.qc import missing_shares
from gwasbf.study.sex_linkage import evenly

LIMITS = (0.1, 0.2, 0.3, 0.4, 0.5)
FEW, FEWEST = 0.02, 2  # a share and a count, up to which the next limit's gain is of outliers
BULK = 0.25
SURVEYED_SNPS = 5000


@dataclass(frozen=True)
class CallLimit:
    value: float
    reason: str | None = None  # where the data call for another than the first


def _choose(shares: Floats, name: str, things: str) -> CallLimit:
    """The first limit past which there are only outliers. `shares` are of missing calls."""
    dropped = [np.count_nonzero(shares > limit) for limit in LIMITS]
    step, few = 0, max(FEW * len(shares), FEWEST)
    while step + 1 < len(LIMITS) and (
        dropped[step] - dropped[step + 1] > few
        or dropped[step] - dropped[-1] > max(BULK * len(shares), FEWEST)
    ):
        step += 1
    if not step:
        return CallLimit(LIMITS[0])
    return CallLimit(
        LIMITS[step],
        f"--{name} {LIMITS[0]} would drop about {dropped[0] / len(shares):.1%} of the {things}, so "
        f"gaps are common in these data. --{name} {LIMITS[step]} drops about "
        f"{dropped[step] / len(shares):.1%}",
    )


def _missing_by_variant(cohort: Cohort, variants: Ints, machine: Machine) -> Floats:
    def share(_: Ints, block: Block) -> Floats:
        return (block.n_samples - tally_of(block).n.ravel()) / block.n_samples

    size = cohort.genotypes.block_size(machine)
    return np.concatenate(list(cohort.genotypes.map(share, variants, size, machine.threads)))


def call_limits(cohort: Cohort, traits: Sequence[Trait], machine: Machine) -> dict[str, CallLimit]:
    """For each of --mind and --geno that the cohort's filters lack."""
    mind = cohort.filters.mind
    limits = {n: CallLimit(LIMITS[0]) for n in ("mind", "geno") if not cohort.filters.given(n)}
    autosomal = np.flatnonzero(cohort.background.variants & cohort.genome.autosomal)
    variants = evenly(autosomal, SURVEYED_SNPS)
    if not limits or not len(variants):
        return limits
    chosen = {}
    shares = missing_shares(cohort.genotypes, variants, cohort.genome.inheritance, machine)
    if mind is None:
        chosen["mind"] = _choose(shares, "mind", "samples")
        mind = chosen["mind"].value
    if "geno" in limits and len(kept := np.flatnonzero(shares <= mind)):
        of_variants = _missing_by_variant(cohort.take_samples(kept), variants, machine)
        chosen["geno"] = _choose(of_variants, "geno", "SNPs")
    raised = [name for name in chosen if chosen[name].reason]
    # Cases and controls are often typed apart, and then a SNP's gaps come with false hits.
    has_cases = any(trait.binary for trait in traits)
    if raised and has_cases and Markers(cohort, variants, machine).inbreeding() <= INBRED:
        why = "but it is not taken, since uneven gaps give false hits in a case/control study"
        return limits | {n: CallLimit(LIMITS[0], f"{chosen[n].reason}, {why}") for n in raised}
    return limits | chosen
