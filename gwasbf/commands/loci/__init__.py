"""`loci`: a scan's signals, by LD clumping and then stepwise selection."""

from collections import Counter
from typing import Any

import pandas as pd

from gwasbf.commands.loci.case_frequencies import add_case_frequencies
from gwasbf.commands.loci.clumping import Clumps
from gwasbf.commands.loci.joint import JointSelection
from gwasbf.commands.loci.scan_model import ScanModel
from gwasbf.commands.loci.signals import (
    NEEDED,
    candidates_among,
    describe_loci,
    loci_table,
    strong_rows,
    warn_of_linked_leads,
    warn_of_lost,
    within_max_p,
)
from gwasbf.commands.loci.whole_kinship import WholeKinship
from gwasbf.core.errors import UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import counted
from gwasbf.io.gene_files import read_genes
from gwasbf.locus.nearest_genes import GeneMap
from gwasbf.options.commands.assoc import AssocOptions
from gwasbf.options.commands.loci import LociOptions
from gwasbf.options.kinds import paths_among
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import SURVIVES
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord, Section
from gwasbf.results.scans import Threshold, open_scan
from gwasbf.scan.retest import without_variant_qc
from gwasbf.stats.tails import p_text
from gwasbf.study.cohort import load_cohort
from gwasbf.study.trait_groups import LISTED_TRAITS


def _count_loci(
    found: list[dict[str, Any]], thresholds: dict[str, Threshold], whole_kinship: bool
) -> Section:
    """By trait, for the run record and the log."""
    counts, traits = Counter(locus["trait"] for locus in found), {}
    surviving = Counter(
        locus["trait"] for locus in found if locus.get("survives_kinship") == SURVIVES[True]
    )
    for index, (trait, threshold) in enumerate(thresholds.items()):
        traits[trait] = {"loci": counts[trait], "neg_log10_p": threshold.neg_log10_p}
        if whole_kinship:
            traits[trait]["surviving_loci"] = surviving[trait]
        if index < LISTED_TRAITS:
            limit = f"p ≤ {p_text(threshold.neg_log10_p)} ({threshold.basis})"
            if whole_kinship and counts[trait]:
                limit += f", and {surviving[trait]:,} under the whole kinship"
            log.info(f"{trait}: {counted(counts[trait], 'locus', 'loci')} at {limit}.")
    return traits


def _scan_model(scan: RunRecord) -> Section:
    """What `finemap` should repeat of the scan."""
    names = ("model", "transform", "coding", "interaction", "no_saddlepoint", "weights")
    return {"options": {name: scan.option(name) for name in names}, "covariates": scan.covariates}


def loci(options: LociOptions, machine: Machine) -> pd.DataFrame | None:
    with open_scan(options, NEEDED) as scan:
        options = within_max_p(options, scan)
        whole = (
            WholeKinship(options, scan.record.of_scan, machine) if options.whole_kinship else None
        )
        joint = JointSelection(options, scan, machine) if options.joint else None
        tested = joint or whole
        model = tested.model if tested else None
        if options.case_frequencies and model is None:
            untested = options.only(AssocOptions)
            model = ScanModel("--case-frequencies", untested, scan.record.of_scan, machine)
        has_cases = model is not None and any(trait.binary for trait in model.study.traits)
        if options.case_frequencies and not has_cases:
            raise UsageError("--case-frequencies needs a trait with two values; give its --pheno")
        # Its QC filters are the scan's, which has applied them among each trait's samples.
        cohort = without_variant_qc(model.study.cohort) if model else load_cohort(options, machine)
        genome, genes = cohort.genome, None
        if options.genes is not None:
            genes = GeneMap(read_genes(options.genes), genome.karyotype, genome.labels)
        rows, may_lead, thresholds, record = strong_rows(scan, options, machine)
    inputs = scan.inputs + cohort.inputs + paths_among(options.genes)
    inputs += paths_among(options.pheno, options.covar)
    with deliver(options, inputs, thresholds) as delivery:
        rows, candidates = candidates_among(rows, may_lead, cohort, machine)
        clumps = Clumps(cohort, candidates, options.clump_r2, options.clump_kb, machine)
        warn_of_lost(
            rows.filter(clumps.unusable & candidates.may_lead),
            "are monomorphic here or fail a filter",
        )
        found = describe_loci(rows, clumps, options)
        counts = {"linked_leads": len(clumps.linked), "unmapped": not cohort.positions.any()}
        if joint:
            counts["clumps"], found = len(found), joint.independent(found, thresholds)
        else:
            warn_of_linked_leads(rows, clumps, options)
        if whole:
            whole.add_tests(found, thresholds)
        if model and has_cases:
            add_case_frequencies(found, model)
        traits = _count_loci(found, thresholds, options.whole_kinship)
        delivery.rows.write_table(loci_table(found, list(thresholds), genes, options, has_cases))
        counts = cohort.counts | counts
        delivery.record = RunRecord(counts=counts, traits=traits, scan=_scan_model(record.of_scan))
    return delivery.frame()
