"""`run`: a whole study in one folder, by choosing the options of the other commands."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gwasbf.commands import execute
from gwasbf.commands.run.choices import choose
from gwasbf.commands.run.folder import NOTES, PAGE, SCRIPT, StudyFolder
from gwasbf.commands.run.intercepts import note_intercepts
from gwasbf.commands.run.journal import Journal, open_journal
from gwasbf.commands.run.mixture import with_mixture
from gwasbf.commands.run.removed_snps import significant_removals
from gwasbf.commands.run.steps import Step, plan_steps, script_of
from gwasbf.commands.run.survey import Survey, survey_study
from gwasbf.commands.run.trait_summary import summarize_traits, summary_text
from gwasbf.core.log import log, logger
from gwasbf.core.messages import counted
from gwasbf.figures.style import require_matplotlib
from gwasbf.options.commands.run import RunOptions
from gwasbf.parallel.machine import Machine
from gwasbf.results.record import read_record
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


def _carry_out(
    steps: Sequence[Step], survey: Survey, folder: StudyFolder, journal: Journal, machine: Machine
) -> None:
    folder.begin()
    folder.write(SCRIPT, script_of(steps, folder))
    for number, step in enumerate(steps, 1):
        folder.write(NOTES, journal.text())
        journal.output = os.path.basename(step.out)
        log.info(f"\n[{number}/{len(steps)}] {step}")
        try:
            execute(step.command, step.options)
            if step.command == "assoc" and not survey.tested.given("chr", "region"):
                _note_low_inflation(step, journal)
            if step.command == "loci":
                _note_removals(steps[number - 2], step, survey, journal, machine)
            if "sumstats" in step.options:
                note_intercepts(step.out, journal)
        except BaseException:
            logger.warning(  # not to Python, where it could be raised in place of the error
                f"The study stopped at step {number}, `gwasbf {step.command}`. Earlier tables are "
                f"kept. To finish it, run the commands of {folder.file(SCRIPT)} from that one on."
            )
            raise
    folder.finish()


def run(options: RunOptions, machine: Machine) -> RunResult:
    folder = StudyFolder(options.out)
    require_matplotlib()
    with open_journal() as journal:
        survey = survey_study(options, machine)
        log.info("\nChoices:")
        choices = choose(survey, options, journal)
        choices = with_mixture(choices, options, survey, folder, journal, machine)
        steps = plan_steps(options, survey, choices, folder)
        _carry_out(steps, survey, folder, journal, machine)
    traits = summarize_traits(steps, [trait.name for trait in survey.traits])
    warned = f" and {counted(len(journal.warnings), 'warning')}" if journal.warnings else ""
    summary = "\n\n".join([summary_text(traits), *journal.findings])
    log.info(
        f"\n{summary}\n\nThe report is {folder.file(PAGE)}. It lists the choices"
        f"{warned}.\n{folder.file(SCRIPT)} has the commands that repeat the study."
    )
    notes = tuple(journal.choices), tuple(journal.warnings)
    return RunResult(Path(folder.file(PAGE)), traits, *notes, tuple(map(str, steps)))
