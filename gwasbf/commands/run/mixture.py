"""Whether a scan takes --mixture: a trial fit of its traits tells what they would gain."""

import os
from dataclasses import replace

from gwasbf.commands.run.choices import Choices, ScanSettings
from gwasbf.commands.run.folder import StudyFolder
from gwasbf.commands.run.journal import Journal
from gwasbf.commands.run.steps import Step, plan_steps
from gwasbf.commands.run.survey import Survey
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import and_more
from gwasbf.models.mixture import MixtureFitter
from gwasbf.models.setup import analysis_of, load_tested_study
from gwasbf.options.commands.assoc import AssocOptions
from gwasbf.options.commands.run import RunOptions
from gwasbf.options.models import automatic_model
from gwasbf.parallel.machine import Machine

LEAST_GAIN = 1.05  # in a true effect's χ²
FEWEST_UNRELATED = 5_000  # samples, for which the gain is worth a mixed model


def _candidate(scan: ScanSettings, survey: Survey, options: RunOptions) -> ScanSettings | None:
    """The scan as it would be with --mixture, if it can have that."""
    if options.no_mixture or options.weights or survey.one_chromosome:
        return None
    if scan.mixed:
        return replace(scan, mixture=True)
    is_open = options.model == "auto" and not options.permutations and survey.structure
    if not is_open or survey.n_samples < FEWEST_UNRELATED:
        return None
    models = [automatic_model("assoc", binary=m.case_control, related=True) for m in scan.models]
    return replace(scan, models=models, mixture=True)


def _gaining(step: Step, machine: Machine) -> list[str]:
    """The traits that gain enough, each with how much and why."""
    options = AssocOptions.parse(step.options)
    analysis = analysis_of(load_tested_study(options, machine), options, machine)
    return [
        f"{fit['gain'] - 1:.0%} for {name} (whose variance is {fit['share']:.0%} large effects)"
        for name, fit in MixtureFitter(analysis, machine, refits=False).fits.items()
        if fit["used"] and fit["gain"] >= LEAST_GAIN
    ]


def _helps(step: Step, scan: ScanSettings, journal: Journal, machine: Machine) -> bool:
    """`scan` is the one that `step` would replace."""
    names = and_more([trait.name for trait in scan.traits])
    journal.output = os.path.basename(step.out)  # whose warnings it would repeat
    try:
        gaining = _gaining(step, machine)
    except GwasbfError as error:  # such as too little memory; the plain scan may still do
        journal.note(f"Mixture: not used for {names}, since the trial fit stopped: {error}.")
        return False
    if not gaining:
        log.info(f"For {names}, --mixture would gain under {LEAST_GAIN - 1:.0%}, and is not used.")
        return False
    instead = f" It needs --model {step.options['model']}, in place of {scan.model}."
    journal.note(
        "Mixture: the scan has --mixture, which takes the other chromosomes' large effects out of "
        f"the noise. A further locus should gain this much in χ²: {and_more(gaining)}."
        + ("" if scan.mixed else instead)
    )
    return True


def with_mixture(
    choices: Choices,
    options: RunOptions,
    survey: Survey,
    folder: StudyFolder,
    journal: Journal,
    machine: Machine,
) -> Choices:
    candidates = [_candidate(scan, survey, options) or scan for scan in choices.scans]
    steps = plan_steps(options, survey, replace(choices, scans=candidates), folder)
    trials = (step for step in steps if step.command == "assoc")
    scans = [
        candidate if candidate.mixture and _helps(step, scan, journal, machine) else scan
        for scan, candidate, step in zip(choices.scans, candidates, trials, strict=True)
    ]
    return replace(choices, scans=scans)
