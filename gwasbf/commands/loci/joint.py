"""--joint: of a chromosome's lead SNPs, keep those that are significant given one another.

Clumping cannot tell a second cause from an echo. A SNP with r² = 0.05 to a cause whose χ² is 1,000
has a χ² of 50, and leads a locus of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gwasbf.commands.loci.scan_model import ScanModel
from gwasbf.commands.loci.stepwise import select
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import Block
from gwasbf.core.log import log
from gwasbf.core.progress import Progress
from gwasbf.kernels.packed import block_of, dense
from gwasbf.models.conditional import COLUMNS, ConditionalTests, conditional_tests
from gwasbf.models.null import Stratum
from gwasbf.models.setup import with_solver
from gwasbf.options.base import flag
from gwasbf.options.commands.assoc import AssocOptions
from gwasbf.options.commands.loci import LociOptions
from gwasbf.options.grm import GrmOptions
from gwasbf.options.models import BY_TRAIT, takes_grm
from gwasbf.parallel.machine import Machine
from gwasbf.results.reader import ResultTable
from gwasbf.results.scans import Threshold
from gwasbf.scan.plan import Plan
from gwasbf.stats.estimates import Estimates, note_text
from gwasbf.stats.linkage import r2_with
from gwasbf.stats.tails import p_text
from gwasbf.study.held_genotypes import hold

Locus = dict[str, Any]

DISAGREEMENT = 0.25  # of a lead SNP's −log10 p; solvers and missing calls move it by far less
_BYTES_PER_CALL = 40  # the leads as floats, and their copies in a test


def _scans_options(options: LociOptions, scan: ResultTable) -> AssocOptions:
    """Without a record, only a mixed model's table has `h2`."""
    record = scan.record.of_scan
    if not record:
        by_table = BY_TRAIT if scan.has("h2") else "auto"
        model = by_table if options.model == "auto" else options.model
    else:
        model = str(record.option("model"))
        used = {model, *(trait.get("model") for trait in record.traits.values())}
        if options.model not in ("auto", *used) and not options.whole_kinship:
            raise UsageError(f"--joint: the scan had --model {model}; leave out --model")
        if record.option("coding") == "genotypic":
            raise UsageError("--joint does not apply to a scan of --coding genotypic")
        for name in ("kinship", "kinship_bfile"):
            if record.option(name) and not options.given(name):
                raise UsageError(f"--joint: the scan had {flag(name)}; give the same here")
        if record.option("mixture"):
            options.refuse(["kinship", "no_loco"], "does not go with a scan of --mixture")
        options = options.replace(no_loco=options.no_loco or record.option("no_loco"))
    found = options.only(AssocOptions).replace(model=model, mixture=bool(record.option("mixture")))
    if takes_grm(model):
        return found
    if not options.whole_kinship:
        found.refuse_unless_mixed("solver")
    return found.replace(**dict.fromkeys([*GrmOptions.declared, "solver"]))


def _with_joint(locus: Locus, row: dict[str, Any]) -> Locus:
    joint = {f"{name}_joint": row[name] for name in COLUMNS}
    return locus | joint | {"p_joint": 10 ** -row["neg_log10_p"], "note_joint": row["note"]}


def _row(found: Estimates, at: int, per_copy: float) -> dict[str, Any]:
    row = {name: float(found.columns[name][at]) for name in COLUMNS}
    effects = {name: row[name] * per_copy for name in ("beta", "se")}
    return row | effects | {"note": note_text(int(found.notes[at]))}


def _alone(locus: Locus) -> Locus:
    return _with_joint(locus, {"note": None} | locus)


def _name_dropped(leads: list[Locus], kept: dict[int, Locus], block: Block) -> None:
    """Each goes under the kept lead that lends it the most: r² times that one's −log10 p."""
    chosen, names = np.array(list(kept)), defaultdict(list)
    strength = np.array([leads[snp]["neg_log10_p"] for snp in chosen])
    for snp in np.setdiff1d(np.arange(len(leads)), chosen):
        echo = r2_with(block.take(np.array([snp])), block.take(chosen)) * strength
        names[chosen[echo.argmax()]].append(leads[snp]["snp"])
    for snp, dropped in names.items():
        kept[snp]["dropped_leads"] = ",".join(dropped)


def _require_same_test(lead: Locus, test: ConditionalTests) -> None:
    """The record cannot tell that the traits, the samples and the kinship are the scan's."""
    here = test(np.zeros(1, np.int64), np.empty(0, np.int64)).columns["neg_log10_p"][0]
    scanned = lead["neg_log10_p"]
    if np.isnan(here):
        raise GwasbfError(
            f"--joint: {lead['snp']} has no test for {lead['trait']} here; give the scan's "
            "genotypes, traits and filters"
        )
    if abs(here - scanned) > DISAGREEMENT * scanned:
        log.warning(
            f"For {lead['trait']}, {lead['snp']} has p = {p_text(scanned)} in the scan and "
            f"{p_text(here)} here, so --joint may not have the scan's traits, samples or model."
        )


class JointSelection:
    def __init__(self, options: LociOptions, scan: ResultTable, machine: Machine) -> None:
        record, self._machine = scan.record.of_scan, machine
        self.model = ScanModel("--joint", _scans_options(options, scan), record, machine)

    def _plan(self, contests: list[list[Locus]]) -> Plan:
        """The coding is left to `_coded`, so that any SNP can be a covariate."""
        analysis = self.model.analysis(leads[0]["trait"] for leads in contests)
        variants = np.unique([lead["variant"] for leads in contests for lead in leads])
        study, spec = analysis.study.testing(variants), replace(analysis.spec, coding="additive")
        analysis = replace(analysis, study=study, spec=spec, solves_snps=True)
        if analysis.grm:
            analysis = with_solver(analysis, self.model.options, self._machine)
        return Plan(analysis, self._machine)

    def _coded(self, leads: list[Locus]) -> Block:
        genotypes = self.model.study.cohort.genotypes
        self._machine.require(
            _BYTES_PER_CALL * len(leads) * len(genotypes.samples),
            f"Choosing among {len(leads):,} lead SNPs of chromosome {leads[0]['chrom']}",
            "have fewer with a larger --clump-kb or a smaller --clump-p1",
        )
        variants, order = np.unique([lead["variant"] for lead in leads], return_inverse=True)
        block = hold(genotypes, variants, self._machine).take(order)
        if (coding := self.model.scan.option("coding") or "additive") == "additive":
            return block
        ploidy = self.model.study.cohort.ploidy  # a carrier counts as one copy
        return block_of(dense(ploidy.classes(block), coding) * ploidy.per_copy())

    def _tests(
        self, contests: list[list[Locus]]
    ) -> Iterator[tuple[list[Locus], Block, ConditionalTests]]:
        plan, waiting = self._plan(contests), dict(enumerate(contests))
        names = plan.study.trait_names
        for (key, _), segment in zip(plan.runs, plan.segments(), strict=True):
            fits = {names[index]: fit for fit in segment.fits for index in fit.traits}
            stratum = Stratum.of(key)
            for number, leads in list(waiting.items()):
                if (trait := leads[0]["trait"]) in fits and leads[0]["variant"] in segment.variants:
                    block, index = self._coded(waiting.pop(number)), names.index(trait)
                    test = conditional_tests(plan.nulls[index], fits[trait], stratum, index, block)
                    yield leads, block, test
        if waiting:
            lead = waiting.popitem()[1][0]
            raise GwasbfError(
                f"--joint: {lead['trait']} cannot be tested on chromosome {lead['chrom']} here; "
                "give the scan's traits, covariates and filters"
            )

    def _contested(
        self, contests: list[list[Locus]], thresholds: dict[str, Threshold]
    ) -> Iterator[Locus]:
        progress, checked = Progress("Selecting leads", len(contests), "chromosomes"), set()
        per_copy = self.model.study.cohort.ploidy.per_copy()
        for leads, block, test in self._tests(contests):
            if (trait := leads[0]["trait"]) not in checked:
                checked.add(trait)
                _require_same_test(leads[0], test)
            chosen, joint = select(test, len(leads), thresholds[trait].neg_log10_p)
            kept = {
                snp: _with_joint(leads[snp], _row(joint, at, per_copy))
                for at, snp in enumerate(chosen)
            }
            if len(chosen) == 1:
                kept[chosen[0]] = _alone(leads[chosen[0]])
            _name_dropped(leads, kept, block)
            yield from kept.values()
            progress.advance(1)

    def independent(self, found: list[Locus], thresholds: dict[str, Threshold]) -> list[Locus]:
        """Both lists are from the strongest lead down. A lone lead needs no fit."""
        self.model.require_traits(locus["trait"] for locus in found)
        chromosome, groups = self.model.study.cohort.genome.chromosome, defaultdict(list)
        for order, locus in enumerate(found):
            groups[locus["trait"], chromosome[locus["variant"]]].append(locus | {"order": order})
        kept = [_alone(leads[0]) for leads in groups.values() if len(leads) == 1]
        if contests := [leads for leads in groups.values() if len(leads) > 1]:
            kept += self._contested(contests, thresholds)
        kept.sort(key=lambda locus: locus["order"])
        numbered = Counter[str]()
        for locus in kept:
            numbered[locus["trait"]] += 1
            locus["locus"] = numbered[locus["trait"]]
        if len(kept) < len(found):
            log.info(f"Of {len(found):,} lead SNPs, {len(kept):,} are significant jointly.")
        return kept
