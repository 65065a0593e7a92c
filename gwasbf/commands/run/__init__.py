"""`run`: a whole study in one folder, by choosing the options of the other commands."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gwasbf.commands import execute
from gwasbf.commands.run.choices import choose
from gwasbf.commands.run.environments import environment_steps
from gwasbf.commands.run.folder import NOTES, PAGE, SCRIPT, StudyFolder
from gwasbf.commands.run.further import note_further
from gwasbf.commands.run.intercepts import note_intercepts
from gwasbf.commands.run.journal import Journal, open_journal
from gwasbf.commands.run.mixture import with_mixture
from gwasbf.commands.run.removed_snps import significant_removals
from gwasbf.commands.run.several_traits import several_trait_steps
from gwasbf.commands.run.steps import Planner, Step, plan_steps, scratch_files, script_of, without
from gwasbf.commands.run.survey import Survey, survey_study
from gwasbf.commands.run.trait_summary import summarize_traits, summary_text
from gwasbf.commands.run.trials import CONTRASTS, ENVIRONMENTS, MEANS, Trials
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log, logger
from gwasbf.core.messages import counted
from gwasbf.figures.style import require_matplotlib
from gwasbf.options.commands.run import RunOptions
from gwasbf.parallel.machine import Machine
from gwasbf.results.record import RECORD_SUFFIX, read_record
from gwasbf.scan.summary import low_inflation


@dataclass(frozen=True)
class RunResult:
    """What `run` returns.

    Attributes
    ----------
    report : the page's path.
    traits : a row for each trait, with its model, h², λ, loci and the file of its scan.
        `surviving_loci` counts those that are significant under the whole kinship too.
        A large study also has the LD score `intercept` and `intercept_se`.
    choices, warnings : what the study chose and why, and what its steps warned of.
    commands : the steps that repeat the study, quoted for a POSIX shell.
    """

    report: Path
    traits: pd.DataFrame
    choices: tuple[str, ...]
    warnings: tuple[str, ...]
    commands: tuple[str, ...]


def _note_removals(
    scan: Step, loci: Step, survey: Survey, journal: Journal, machine: Machine
) -> None:
    journal.output = os.path.basename(scan.out)  # whose warnings it would repeat
    for finding in significant_removals(scan, loci, survey.alleles_per_carrier, machine):
        journal.headline(finding)


def _note_low_inflation(scan: Step, journal: Journal) -> None:
    if text := low_inflation(read_record(scan.out).traits):
        journal.headline(text)


def _note_findings(
    step: Step, before: Step, survey: Survey, journal: Journal, machine: Machine
) -> None:
    if step.is_further:
        note_further(step, journal)
    elif step.command == "assoc" and not survey.tested.given("chr", "region"):
        _note_low_inflation(step, journal)
    elif step.command == "loci":
        _note_removals(before, step, survey, journal, machine)
    elif "sumstats" in step.options:
        note_intercepts(step.out, journal)


def _carry_out(
    steps: list[Step],
    done: int,
    survey: Survey,
    folder: StudyFolder,
    journal: Journal,
    machine: Machine,
) -> list[Step]:
    """From after the first `done`. Returns the steps that wrote the study."""
    folder.write(SCRIPT, script_of(steps, folder))
    while done < len(steps):
        step = steps[done]
        folder.write(NOTES, journal.text())
        journal.output = os.path.basename(step.out)
        log.info(f"\n[{done + 1}/{len(steps)}] {step}")
        try:
            execute(step.command, step.options)
            _note_findings(step, steps[done - 1], survey, journal, machine)
            done += 1
        except BaseException as error:
            # A warning is raised only where the caller has asked for that.
            if step.may_fail and isinstance(error, Exception) and not isinstance(error, Warning):
                why = str(error) if isinstance(error, GwasbfError) else repr(error)
                log.warning(f"The study goes on without `gwasbf {step.command}`: {why}.")
                folder.write(SCRIPT, script_of(steps := without(step, steps), folder))
                continue
            logger.warning(  # not to Python, where it could be raised in place of the error
                f"The study stopped at step {done + 1}, `gwasbf {step.command}`. Earlier tables "
                f"are kept. To finish it, run the commands of {folder.file(SCRIPT)} from that one "
                "on."
            )
            raise
    folder.finish(scratch_files(steps))
    return steps


def _plan(
    options: RunOptions,
    trials: Trials | None,
    folder: StudyFolder,
    journal: Journal,
    machine: Machine,
) -> tuple[Survey, list[Step]]:
    survey = survey_study(options, machine)
    log.info("\nChoices:")
    if trials:
        trials.note(journal)
    choices = choose(survey, options, journal)
    choices = with_mixture(choices, options, survey, folder, journal, machine)
    planner = Planner(options, survey, choices, folder)
    further = [*environment_steps(planner, trials, journal)] if trials else []
    further += several_trait_steps(planner, journal)
    return survey, plan_steps(options, survey, choices, folder, further)


def _begin(
    options: RunOptions, folder: StudyFolder, journal: Journal, machine: Machine
) -> tuple[Survey, list[Step], int]:
    """With the number of steps that the choices needed, and that are done."""
    if options.environment is None:
        survey, steps = _plan(options, None, folder, journal, machine)
        folder.begin()
        return survey, steps, 0
    trials = Trials(options, folder)
    with folder.tentatively([MEANS, MEANS + RECORD_SUFFIX, ENVIRONMENTS, CONTRASTS]):
        log.info(f"[1] {trials.step}")
        execute(trials.step.command, trials.step.options)
        survey, steps = _plan(trials.of_means(), trials, folder, journal, machine)
    return survey, [trials.step, *steps], 1


def run(options: RunOptions, machine: Machine) -> RunResult:
    folder = StudyFolder(options.out)
    require_matplotlib()
    with open_journal() as journal:
        survey, steps, done = _begin(options, folder, journal, machine)
        steps = _carry_out(steps, done, survey, folder, journal, machine)
    traits = summarize_traits(steps, [trait.name for trait in survey.traits])
    if options.environment and options.named_transform:
        traits["transform"] = options.named_transform
    warned = f" and {counted(len(journal.warnings), 'warning')}" if journal.warnings else ""
    summary = "\n\n".join([summary_text(traits), *journal.findings])
    log.info(
        f"\n{summary}\n\nThe report is {folder.file(PAGE)}. It lists the choices"
        f"{warned}.\n{folder.file(SCRIPT)} has the commands that repeat the study."
    )
    notes = tuple(journal.choices), tuple(journal.warnings)
    return RunResult(Path(folder.file(PAGE)), traits, *notes, tuple(map(str, steps)))
