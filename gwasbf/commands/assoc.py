"""`assoc`: a test, a Bayes factor and a posterior probability for every SNP."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.streams import is_stream
from gwasbf.io.json_text import to_plain
from gwasbf.models.fits import TestSpec
from gwasbf.models.null import Analysis
from gwasbf.models.saved_null import SavedNull
from gwasbf.models.setup import analysis_of, load_tested_study, save_null, with_solver
from gwasbf.options.commands.assoc import AssocOptions
from gwasbf.options.models import automatic_model
from gwasbf.options.priors import Priors
from gwasbf.parallel.machine import Machine
from gwasbf.results.checkpoint import CHECKPOINT_SUFFIX, Resumption, differences
from gwasbf.results.checksums import damage, is_as_written
from gwasbf.results.columns import ASSOC, ASSOC_OPTIONAL, schema_of
from gwasbf.results.delivery import deliver
from gwasbf.results.record import PartIdentity, RunRecord, Section, describe_input, read_record
from gwasbf.results.writer import Destination, ResultWriter
from gwasbf.scan.identity import COVARIATE_NAMES, SHARD_BLOCKS, describe_part, settings
from gwasbf.scan.output import write_scan
from gwasbf.scan.plan import Plan
from gwasbf.scan.scheduling import scheduled
from gwasbf.scan.summary import explain_inflation, log_findings
from gwasbf.study.sex_chromosomes import log_sex_chromosomes
from gwasbf.study.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from gwasbf.scan.points import ScanPoints


def _interaction_covariate(study: Study, name: str | None) -> Floats | None:
    if name is None:
        return None
    covariates = study.covariates
    alike = {source for source in covariates.sources if source.casefold() == name.casefold()}
    spelled = alike.pop() if len(alike) == 1 else name
    columns = [column for column, source in enumerate(covariates.sources) if source == spelled]
    if not columns:
        known = ", ".join(dict.fromkeys(covariates.sources)) or "none"
        raise UsageError(f"--interaction {name}: not among the covariates ({known}); add it")
    if len(columns) > 1:
        raise UsageError(
            f"--interaction {name}: it has {len(columns) + 1} levels; give a covariate that is a "
            "number or has two levels"
        )
    log.info(f"Testing each SNP's interaction with {covariates.names[columns[0]]}.")
    return covariates.values[:, columns[0]]


def _prepare(options: AssocOptions, machine: Machine) -> Analysis:
    analysis = analysis_of(load_tested_study(options, machine), options, machine)
    for model in dict.fromkeys(analysis.models):
        other = automatic_model(options.name, related=model.mixed).name
        reason = (
            f"does not apply to the {model.name} model; choose other traits, or --model {other}"
        )
        options.refuse(model.lacks, reason)
    covariate = _interaction_covariate(analysis.study, options.interaction)
    if analysis.study.cohort.ploidy.level > 2 and options.coding == "genotypic":
        raise UsageError(
            "--coding genotypic fits three genotypes, and a polyploid has more; use additive, "
            "dominant or recessive"
        )
    priors = options.only(Priors)
    spec = TestSpec(
        priors,
        options.coding,
        options.asymptotic,
        covariate,
        options.refit_h2,
        not options.no_saddlepoint,
    )
    log_sex_chromosomes(analysis.study)
    analysis = replace(analysis, spec=spec, permutes=bool(options.permutations))
    return with_solver(analysis, options, machine) if analysis.grm else analysis


def _schema(analysis: Analysis) -> pa.Schema:
    added = {name for model in analysis.models for name in model.columns}
    if analysis.study.cohort.genotypes.has_dosages:
        added.add("info")
    if analysis.spec.coding == "genotypic":
        added |= {"beta_dom", "se_dom"}
    if analysis.spec.interaction_covariate is not None:
        added.add("beta_main")
    names = sorted(added, key=ASSOC_OPTIONAL.index)
    if "h2" in names:  # a mixed model's table keeps the order that it has without cases
        names.sort(key=lambda name: name in ("n_cases", "n_controls"))
    return schema_of([*ASSOC, *names])


def _run_identity(options: Section, part: PartIdentity) -> Section:
    """All that a resumed run must repeat."""
    if options["resume"] and options["kinship"] and is_stream(options["kinship"]):
        raise UsageError("--resume cannot tell whether a piped --kinship has changed; give a file")
    dates = {"--shard": options["shard"], "the files' dates": list(part["modified"].values())}
    return settings("assoc", options) | part["study"] | part["job"] | dates


def _has_same_names(record: RunRecord, study: Study) -> bool:
    """For a record without their digest. An interaction's rows depend on which column has which."""
    if list(record.covariates or ()) != list(study.covariates.names):
        return False
    inputs = list(map(describe_input, dict.fromkeys(study.inputs)))
    return not record.option("interaction") or record.inputs == inputs


def _is_complete(path: str, out_format: str | None, identity: Section, study: Study) -> bool:
    """Whether an earlier run with this identity finished the file, and none has begun since."""
    if os.path.exists(path + CHECKPOINT_SUFFIX) or not os.path.isfile(path):
        return False
    try:
        record = read_record(path)
    except GwasbfError:  # as a node's crash leaves it
        return False
    if record.command != "assoc" or not (is_as_written(record) and record.part and record.output):
        return False
    if COVARIATE_NAMES not in record.part["study"] and not _has_same_names(record, study):
        return False
    earlier = _run_identity(record.options, record.part)
    if "of" in record.output:  # its record lists that trait alone. The digest is of them all.
        del earlier["--pheno-name"]
    same = not differences(identity, earlier)
    return same and record.output.get("format") == out_format and not damage(record.output, path)


def _findings(
    plan: Plan,
    options: AssocOptions,
    rows: ResultWriter,
    points: "ScanPoints | None",
    machine: Machine,
) -> RunRecord:
    """Write the rows, and log what they show."""
    study, cohort, shard = plan.study, plan.study.cohort, options.shard
    if shard:
        plan = plan.shard(shard)
        log.info(f"Shard {shard} has {len(plan.variants):,} variants.")
    summary = write_scan(plan, _schema(plan.analysis), rows, points, options.max_p, machine)
    traits, hits = plan.trait_records(), summary.top_hits()
    for index, trait in enumerate(traits.values()):
        trait |= summary.trait_record(index)
    log_findings(summary.counts, hits, traits, summary.corrected)
    if not (shard or options.region) and np.ptp(cohort.genome.chromosome[cohort.chosen]):
        explain_inflation(traits)
    if options.permutations:
        from gwasbf.scan.permutations import null_maxima, threshold

        for name, maxima in null_maxima(plan, options.permutations, machine).items():
            traits[name] |= {} if shard else threshold(name, maxima)
            traits[name]["null_maxima"] = maxima.tolist()  # for `merge`
    counts = cohort.counts | summary.counts
    return RunRecord(counts=counts, traits=traits, top_hits=hits, covariates=study.covariates.names)


def _as_it_began(analysis: Analysis, recorded: Section) -> Analysis:
    """For a checkpoint from before tails were corrected: no table holds both kinds of row."""
    log.warning(
        "The checkpoint is from a release that did not correct tails, so the other rows are not "
        "corrected either. Its own rows count a haploid's allele twice in `mac` and `info`. For a "
        "trait that is not normal, or for X, Y or MT, scan again without --resume."
    )
    del recorded["no_saddlepoint"]  # as in that release's records, by which `merge` knows them
    return replace(analysis, spec=replace(analysis.spec, saddlepoint=False))


def _scan(analysis: Analysis, options: AssocOptions, machine: Machine) -> "pd.DataFrame | None":
    study, recorded = analysis.study, to_plain(options.as_recorded())
    part, names = describe_part(study, options, options.shard), study.trait_names
    if analysis.grm:  # `auto` may choose otherwise on a node with more memory
        part["study"]["the solver"] = analysis.solver
    if options.shard and (analysis.pools or analysis.blocks_together > 1):
        part["job"][SHARD_BLOCKS] = "joined"
    identity, paths = _run_identity(recorded, part), Destination(options.out, names).paths()
    if options.resume and all(
        _is_complete(path, options.out_format, identity, study) for path in paths
    ):
        log.info(f"{options.out} is already complete.")
        return None
    if options.max_p is not None and options.out is not None and not options.writes_file:
        log.warning(
            "Only the run record holds the number of tests that --max-p hides, and a pipe gets "
            "none. For `loci`, `posterior` or `report`, give --out with a file's name."
        )
    with deliver(options, study.inputs, names, Resumption(identity, options.resume)) as delivery:
        figures = points = None
        if options.plot is not None:
            from gwasbf.scan.figure import ScanFigures, scan_plot
            from gwasbf.scan.points import ScanPoints

            figures, points = ScanFigures(options.plot, names, delivery), ScanPoints(names)
        resumed = delivery.rows.resumed
        if resumed and analysis.spec.saddlepoint and not resumed.values.get("corrected"):
            analysis = _as_it_began(analysis, recorded)
        if resumed and SHARD_BLOCKS in resumed.unchecked:
            analysis = replace(analysis, plain_blocks=True)
            del part["job"][SHARD_BLOCKS], identity[SHARD_BLOCKS]
        if resumed and options.interaction and COVARIATE_NAMES in resumed.unchecked:
            log.warning(
                "The checkpoint is from a release that did not record the covariates' names. If "
                f"{options.interaction} named another column then, scan again without --resume."
            )
        found = _findings(Plan(analysis, machine), options, delivery.rows, points, machine)
        delivery.record = found = replace(found, options=recorded, part=part)
        if figures and points:
            points.finish()
            figures.draw([scan_plot(points, trait, found, trait) for trait in points.traits])
    return delivery.frame()


def assoc(options: AssocOptions, machine: Machine) -> "pd.DataFrame | None":
    analysis = _prepare(options, machine)
    with scheduled(options, analysis.study.cohort.genotypes, machine) as machine:
        if options.save_null is not None:
            save_null(analysis, options.save_null, machine)
            if not options.writes_file:
                return None
            study, saved = SavedNull.load(options.save_null, analysis.study)
            analysis = replace(analysis, study=study, grm=saved)
        return _scan(analysis, options, machine)
