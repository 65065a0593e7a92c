"""`finemap`: which SNPs of a locus are causal, as inclusion probabilities and credible sets."""

import copy
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from gwasbf.commands.finemap.columns import (
    LISTED_LOCI,
    NO_LOCUS,
    in_order,
    log_sets,
    warn_of_sparse_windows,
)
from gwasbf.commands.finemap.fine_mapping import FineMapping, require_memory
from gwasbf.commands.finemap.from_sumstats import finemap_sumstats
from gwasbf.commands.finemap.rivals import Rivals
from gwasbf.commands.finemap.scan_tests import scan_tests
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.core.progress import Progress
from gwasbf.grm.source import GrmSource
from gwasbf.locus.same_variants import moved_with_leads
from gwasbf.locus.windows import (
    Window,
    locus_windows,
    read_loci,
    region_windows,
    traits_with_loci,
    variants_of,
)
from gwasbf.models.null import Analysis
from gwasbf.models.setup import analysis_of, load_tested_study, with_solver
from gwasbf.options.commands.finemap import FinemapOptions
from gwasbf.options.models import MODELS
from gwasbf.parallel.machine import Machine
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord, Section
from gwasbf.scan.plan import Plan
from gwasbf.study.sex_chromosomes import log_sex_chromosomes
from gwasbf.study.study import Study


def _warn_of_another_model(scan: RunRecord, study: Study, options: FinemapOptions) -> None:
    """`scan` is what the record of the loci says of their scan."""
    repeated = {"transform": options.transform, "coding": "additive", "interaction": None}
    repeated["weights"] = options.weights
    model = MODELS.get(str(scan.option("model")))
    lacking = [f"--model {model.name}"] if model and model.mixed and not options.is_mixed else []
    lacking += [
        f"--{name} {value}"
        for name, here in repeated.items()
        if (value := scan.option(name)) not in (None, here)
    ]
    if absent := [name for name in scan.covariates or () if name not in study.covariates.names]:
        lacking.append(f"an adjustment for {some(absent)}")
    if lacking:
        log.warning(
            f"The loci come from a scan with {' and '.join(lacking)}, which this run lacks, so its "
            "sets may be of other signals, or of confounding."
        )


def _load(options: FinemapOptions, machine: Machine) -> tuple[Study, pa.Table | None]:
    """The study, with only the traits that --loci has, and those loci."""
    if options.loci is None:
        return load_tested_study(options, machine), None
    loci, source = read_loci(options.loci)  # first, so that a wrong table stops the run at once
    study = load_tested_study(options, machine)
    loci, named = moved_with_leads(loci, study.cohort), bool(options.pheno_name)
    cure = "give the scan's --pheno"
    if kept := set(traits_with_loci(study.trait_names, loci, source.origin, named, cure)):
        study = replace(study, traits=tuple(each for each in study.traits if each.name in kept))
    _warn_of_another_model(RunRecord.from_json(source.record.scan), study, options)
    return replace(study, inputs=(*study.inputs, *source.inputs)), loci


def _with_whole_kinship(analysis: Analysis) -> Analysis:
    """LOCO leaves a chromosome's many small effects in the trait, and sets would claim them."""
    if isinstance(grm := analysis.grm, GrmSource):
        grm = replace(grm, left_out_names=(), chromosome=None)
    elif grm is not None:
        grm = copy.copy(grm)
        grm.left_out_names = ()
    return replace(analysis, grm=grm)


def _plan(
    analysis: Analysis, windows: list[Window], options: FinemapOptions, machine: Machine
) -> Plan:
    analysis = replace(analysis, study=analysis.study.testing(variants_of(windows)))
    if analysis.grm:
        log.info("Fine-mapping with the whole kinship, which keeps each locus's chromosome.")
        analysis = with_solver(_with_whole_kinship(analysis), options, machine)
    require_memory(analysis, windows, machine)
    return Plan(analysis, machine)


def _fit_windows(
    analysis: Analysis, windows: list[Window], options: FinemapOptions, machine: Machine
) -> tuple[list[tuple[Window, pa.Table]], dict[str, Section], int]:
    """Each window's rows, each trait's record, and how many calls were imputed."""
    if not windows:
        log.warning(NO_LOCUS)
        return [], {}, 0
    study, names = analysis.study, analysis.study.trait_names
    warn_of_sparse_windows(windows)
    log_sex_chromosomes(study)
    plan, work = _plan(analysis, windows, options, machine), FineMapping(study, options, machine)
    parts, progress = [], Progress("Fine-mapping", len(windows), "loci")
    for segment in plan.segments():
        problems = {
            names[i]: problem for fit in segment.fits for i, problem in fit.linear_problems()
        }
        own = [window for window in windows if window.variants[0] in segment.variants]
        tests = scan_tests(plan, segment, own, machine)
        rivals = Rivals(study.cohort, [] if options.region else own, tests, machine)
        for window in own:
            rows = work.rows(window, problems.get(window.trait), tests[window.trait], rivals)
            parts.append((window, rows))
            if progress.done < LISTED_LOCI:
                log_sets(window, rows, options.coverage)
            progress.advance(1)
    return parts, plan.trait_records(), work.calls.imputed


def finemap(options: FinemapOptions, machine: Machine) -> pd.DataFrame | None:
    if options.sumstats is not None:
        return finemap_sumstats(options.sumstats, options, machine)
    study, loci = _load(options, machine)
    analysis = analysis_of(study, options, machine)
    study, flank = analysis.study, round(1000 * options.flank_kb)
    cohort, names = study.cohort, study.trait_names
    windows = (
        region_windows(cohort, names) if loci is None else locus_windows(cohort, names, loci, flank)
    )
    windows.sort(key=lambda window: window.variants[0])  # a VCF is read forwards
    with deliver(options, study.inputs, study.trait_names) as delivery:
        parts, traits, imputed = _fit_windows(analysis, windows, options, machine)
        delivery.rows.write_table(in_order(study.trait_names, parts))
        counts = study.cohort.counts | {"loci": len(windows), "calls_imputed": imputed}
        delivery.record = RunRecord(counts=counts, traits=traits, covariates=study.covariates.names)
    return delivery.frame()
