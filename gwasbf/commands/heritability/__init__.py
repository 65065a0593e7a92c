"""`heritability`: the share of a trait's variance that the SNPs explain together.

This is GREML (Yang et al. 2010), with the liability scale of Lee et al. 2011, or PCGC regression
where cases were oversampled. From a scan, it is LD score regression.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from gwasbf.commands.heritability.from_sumstats import check_cases, ldsc_row
from gwasbf.commands.heritability.pcgc_rows import matrix_bytes, pcgc_rows, takes_pcgc
from gwasbf.commands.heritability.rows import (
    Row,
    TraitRows,
    iterative_rows,
    joint_rows,
    single_rows,
)
from gwasbf.commands.heritability.shares import describe_share
from gwasbf.commands.heritability.snp_groups import split_features
from gwasbf.core.log import log
from gwasbf.grm.components import (
    VarianceComponents,
    from_files,
    from_kernels,
    from_snp_groups,
    without_copies_or_relatives,
)
from gwasbf.grm.matrices import reduction_bytes
from gwasbf.grm.solver import choose_solver
from gwasbf.grm.standardized import kinship_features
from gwasbf.grm.supplied import kinship_roster
from gwasbf.ld_score.scans import load_scans
from gwasbf.options.commands.heritability import PCGC, HeritabilityOptions
from gwasbf.options.grm import EXACT
from gwasbf.options.kinds import paths_among
from gwasbf.options.ld_scores import LDSC
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import HERITABILITY, LD_SCORE, LIABILITY, schema_of
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord
from gwasbf.stats.reml import liability_factor
from gwasbf.study.loader import load_study
from gwasbf.study.study import Study, check_prevalence
from gwasbf.study.trait_groups import LISTED_TRAITS, TraitGroup, keep_testable_traits, narrow_groups


def _choose_components(
    study: Study, options: HeritabilityOptions, machine: Machine
) -> tuple[Study, VarianceComponents]:
    """Also returns the study without the samples that the GRMs lack, copies and close relatives."""
    cohort, limit = study.cohort, options.max_relatedness
    if options.kinship:
        return from_files(options.kinship, study, limit, machine)
    features = kinship_features(cohort, cohort.chosen, options.standardize, machine)
    if options.by is not None:
        components = from_snp_groups(split_features(features, cohort, options.by, options.maf_bins))
    else:
        names = options.kernel or ("additive",)
        components = from_kernels(features, names, options.standardize, machine)
    return without_copies_or_relatives(study, features, limit, machine), components


def _solver(
    components: VarianceComponents,
    by_likelihood: list[TraitGroup],
    by_pcgc: list[TraitGroup],
    options: HeritabilityOptions,
    machine: Machine,
) -> str:
    if options.exact_only and options.solver != EXACT:
        log.info(f"Using the exact solver: only it serves {' and '.join(options.exact_only)}.")
    if options.joint or components.features is None:
        return EXACT
    needs = [(n, matrix_bytes(components, n)) for n in (int(g.members.sum()) for g in by_pcgc)]
    if by_likelihood:
        n_snps, n = len(components.features[0]), max(int(g.members.sum()) for g in by_likelihood)
        needs.append((min(n, n_snps), reduction_bytes(n_snps, by_likelihood)))
    side, needed = map(max, zip(*needs, strict=True))
    return choose_solver(options, side, needed, machine)


def _likelihood_rows(
    study: Study,
    components: VarianceComponents,
    groups: list[TraitGroup],
    solver: str,
    options: HeritabilityOptions,
    machine: Machine,
) -> TraitRows:
    method = "reml" if options.method == PCGC else options.method
    if options.joint:
        return joint_rows(study, components, groups, machine)
    if solver == EXACT:
        return single_rows(components, groups, method, machine)
    (features,) = components.features or []
    return iterative_rows(study, features, groups, method, options.seed, machine)


def _fit(
    study: Study,
    components: VarianceComponents,
    groups: list[TraitGroup],
    options: HeritabilityOptions,
    machine: Machine,
) -> tuple[str, dict[int, list[Row]]]:
    """The solver that was chosen, and the rows by the trait's index."""
    pcgc = [takes_pcgc(trait, options) for trait in study.traits]
    by_pcgc, others = narrow_groups(groups, pcgc), narrow_groups(groups, [not p for p in pcgc])
    solver, fits = _solver(components, others, by_pcgc, options, machine), {}
    if others:
        if options.method == PCGC:
            log.info("PCGC is for the case/control trait. The others are fitted by REML.")
        fits = dict(_likelihood_rows(study, components, others, solver, options, machine))
    for group in others:
        regression = group.regression
        left = (regression.residuals**2).sum(axis=0) / regression.df
        for index, share in zip(group.traits, left / regression.traits.var(0, ddof=1), strict=True):
            fits[index][-1]["left"] = min(share, 1)
    for group in by_pcgc:
        (index,) = group.traits
        fits[index] = pcgc_rows(study.traits[index], components, group, solver, options, machine)
    return solver, fits


def _complete_rows(
    rows: list[Row], trait: str, case_share: float, prevalence: float | None
) -> None:
    """`case_share` is NaN for a quantitative trait."""
    factor = liability_factor(prevalence, case_share) if prevalence else np.nan
    for row in rows:
        row |= {"trait": trait, "p": 10 ** -row.get("neg_log10_p", np.nan)}
        row |= {scaled: row.get(name, np.nan) * factor for name, scaled in LIABILITY.items()}
    total = rows[-1]
    scales = [
        f"{total['h2' + end]:.3f}{scale} (95% interval {total['ci_low' + end]:.3f} to "
        f"{total['ci_high' + end]:.3f})"
        for end, scale in (("", ""), ("_liability", " on the liability scale"))
        if not np.isnan(total.get("h2" + end, np.nan))
    ]
    if scales:
        log.info(f"{trait}: h² = {', and '.join(scales)}.")


def _from_sumstats(options: HeritabilityOptions, machine: Machine) -> pd.DataFrame | None:
    scans, reference, inputs = load_scans(options, False, options.seed, machine)
    check_cases(scans, options.prevalence)
    with deliver(options, inputs, [scan.trait for scan in scans]) as delivery:
        rows = []
        for index, scan in enumerate(scans):
            rows.append(ldsc_row(scan, reference.scores, options.intercept, index < LISTED_TRAITS))
            _complete_rows(rows[-1:], scan.trait, scan.case_share, options.prevalence)
        names = [*HERITABILITY, *(LIABILITY.values() if options.prevalence else ()), *LD_SCORE]
        delivery.rows.write_table(pa.Table.from_pylist(rows, schema_of(names)))
        delivery.record = RunRecord(
            options=options.as_recorded() | {"method": LDSC},
            counts=reference.counts,
            traits={scan.trait: {"method": LDSC} | scan.counts for scan in scans},
        )
    return delivery.frame()


def heritability(options: HeritabilityOptions, machine: Machine) -> pd.DataFrame | None:
    if options.sumstats:
        return _from_sumstats(options, machine)
    roster = kinship_roster(options.kinship[0], options, machine) if options.kinship else None
    study = load_study(options, machine, quantitative=True, roster=roster)
    check_prevalence(study, options.prevalence)
    if not options.rule:
        study = replace(study, inputs=(*study.inputs, *paths_among(options.by)))
    study, components = _choose_components(study, options, machine)
    study, groups = keep_testable_traits(study)
    with deliver(options, study.inputs, study.trait_names) as delivery:
        solver, fits = _fit(study, components, groups, options, machine)
        traits, covariates = {}, study.covariates.names
        for index, trait in enumerate(study.traits):
            case_share = trait.case_share if trait.binary else np.nan
            _complete_rows(fits[index], trait.name, case_share, options.prevalence)
            logged = index < LISTED_TRAITS
            traits[trait.name] = describe_share(fits[index][-1], bool(covariates), logged)
        rows = [row for index in sorted(fits) for row in fits[index]]
        names, effort = [*HERITABILITY, *(LIABILITY.values() if options.prevalence else ())], None
        if solver != EXACT:
            names, effort = [*names, "mc_se"], {row["trait"]: row.get("effort") for row in rows}
        delivery.rows.write_table(pa.Table.from_pylist(rows, schema_of(names)))
        used = {"method": PCGC} if all(row["method"] == PCGC for row in rows) else {}
        delivery.record = RunRecord(
            options=options.as_recorded() | used,
            counts=study.cohort.counts,
            traits=traits,
            covariates=covariates,
            solver=solver,
            approximation=effort,
        )
    return delivery.frame()
