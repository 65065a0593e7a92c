"""With several traits: their genetic correlations, and a joint test of each SNP."""

import math
from collections.abc import Iterator
from dataclasses import replace

from gwasbf.commands.run.folder import SCRIPT
from gwasbf.commands.run.further import further, joint_steps
from gwasbf.commands.run.journal import Journal
from gwasbf.commands.run.steps import Planner, Step, study_values
from gwasbf.commands.run.survey import TraitShape
from gwasbf.core.log import log
from gwasbf.core.messages import and_more
from gwasbf.scan.summary import GENOME_WIDE_SNPS

MOST_JOINT, MOST_JOINT_ROWS = 50, 50_000_000
# How many traits, up to so many samples. A pair on different samples needs matrices of its own.
MOST_CORRELATED = {3000: 50, math.inf: 10}
MOST_CORRELATED_WITH_GAPS = {500: 50, 1000: 15, 2000: 6, 5000: 3, math.inf: 0}
FEWEST = 2


def _first(
    traits: list[TraitShape], most: int, what: str, command: str, journal: Journal
) -> list[TraitShape]:
    if left_out := [trait.name for trait in traits[most:]]:
        journal.note(
            f"{what} the first {most} traits, to bound the cost. That leaves out "
            f"{and_more(left_out)}. To add them, edit `gwasbf {command}` in {SCRIPT}."
        )
    else:
        journal.note(f"{what} the {len(traits)} traits.")
    return traits[:most]


def _correlation(planner: Planner, journal: Journal) -> Iterator[Step]:
    survey, scans = planner.survey, planner.choices.scans
    has_gaps = any(trait.n < survey.n_samples for trait in survey.traits)
    limits = MOST_CORRELATED_WITH_GAPS if has_gaps else MOST_CORRELATED
    if not (most := next(count for n, count in limits.items() if survey.n_samples <= n)):
        journal.note(
            "Correlations: left out, since each pair of traits on different samples is slow in a "
            "cohort of this size. `gwasbf correlation` gives them, from the traits or their scans."
        )
        return
    traits = _first(survey.traits, most, "Correlations: between", "correlation", journal)
    # The command takes one transform, and ranks suit every trait.
    transforms = (s.transform for s in scans if any(trait in traits for trait in s.traits))
    together = replace(scans[0], traits=traits, transform=next(filter(None, transforms), None))
    untransformed = (t for s in scans if not s.transform for t in s.traits if t.cases is None)
    if together.transform and any(trait in traits for trait in untransformed):
        journal.note("Correlations: every quantitative trait is made rank-normal for these.")
    values = study_values(planner.whole_genome(planner.inputs(together)))
    values |= planner.options.given("solver")
    yield further(planner.step("correlation", "correlation.tsv", values))


def _joint_test(planner: Planner, journal: Journal) -> Iterator[Step]:
    survey = planner.survey
    most = max(min(MOST_JOINT, MOST_JOINT_ROWS // survey.counts["variants_chosen"]), FEWEST)
    what = "Joint test: each SNP is tested for an effect on any of"
    traits = _first(survey.traits, most, what, "meta", journal)
    scans = [scan for scan in planner.choices.scans if any(t in traits for t in scan.traits)]
    tables = (step.out for scan in scans for step in planner.steps(scan) if step.command == "assoc")
    names = tuple(trait.name for trait in traits) if traits != survey.traits else None
    values = {"results": tuple(tables), "trait": names, "prior_sd": scans[0].prior_sd}
    return joint_steps(planner, "joint", values | {"label": "joint test"})


def several_trait_steps(planner: Planner, journal: Journal) -> Iterator[Step]:
    survey, needed = planner.survey, f"{GENOME_WIDE_SNPS:,} SNPs from all over the genome"
    if len(survey.traits) < FEWEST:
        return
    listed, chosen = (survey.counts[f"variants_{name}"] for name in ("listed", "chosen"))
    if survey.tested.pheno is None:
        log.info("The traits' correlations are left out: they need the traits in --pheno.")
    elif survey.structure and listed >= GENOME_WIDE_SNPS:
        yield from _correlation(planner, journal)
    else:
        log.info(f"The traits' correlations are left out: they need {needed}.")
    is_narrow = survey.tested.region or survey.background.short_lists
    if survey.structure and chosen >= GENOME_WIDE_SNPS and not is_narrow:
        yield from _joint_test(planner, journal)
    else:
        log.info(f"The traits' joint test is left out: it needs a scan of {needed}.")
