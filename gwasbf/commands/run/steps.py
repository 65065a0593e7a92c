"""The single commands of a study. Each is run from the same words that are printed."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from gwasbf.commands.run.choices import Choices, ScanSettings
from gwasbf.commands.run.folder import MARKER, NOTES, PAGE, StudyFolder
from gwasbf.commands.run.intercepts import is_large_enough
from gwasbf.commands.run.survey import Survey, genome_wide
from gwasbf.core.version import __version__
from gwasbf.io.tables.opening import same_source
from gwasbf.options.base import Options, flag, word_of
from gwasbf.options.command import Resources
from gwasbf.options.commands import options_of
from gwasbf.options.commands.run import RunOptions
from gwasbf.options.genotypes import GenotypeFiles
from gwasbf.options.models import automatic_model
from gwasbf.options.study import Filters, StudyOptions, Tables
from gwasbf.results.endings import name_in_format
from gwasbf.results.record import RECORD_SUFFIX

COMPONENTS = 4  # as many as the report shows


@dataclass(frozen=True)
class Step:
    command: str
    options: dict[str, bool | str | tuple[str, ...]]  # as the command line would hand them on
    is_further: bool = False  # beyond the analysis of each trait
    is_shown: bool = True  # in the report
    may_fail: bool = False  # the study then goes on without it
    is_scratch: bool = False  # only a later step needs its table, which is removed at the end

    @classmethod
    def of(cls, command: str, given: Mapping[str, Any]) -> Self:
        """From parsed values. Those that are None, False or empty are left out."""
        declared, options = options_of(command).declared, dict[str, bool | str | tuple[str, ...]]()
        for name, value in given.items():
            if isinstance(value, tuple) and value and not declared[name].kind.at_commas:
                options[name] = tuple(map(word_of, value))
            elif value is not None and value is not False and value != ():
                options[name] = value is True or word_of(value)
        return cls(command, options)

    @property
    def out(self) -> str:
        return str(self.options["out"])

    @property
    def words(self) -> list[str]:
        words, declared = ["gwasbf", self.command], options_of(self.command).declared
        for name, value in self.options.items():
            if isinstance(value, bool):
                words.append(flag(name))
                continue
            for each in (value,) if isinstance(value, str) else value:
                words += [each] if declared[name].positional else [flag(name), each]
        return words

    def __str__(self) -> str:
        return shlex.join(self.words)


def values_of(options: StudyOptions, *groups: type[Options]) -> dict[str, Any]:
    """In a fixed order, whichever were given."""
    return {name: vars(options).get(name) for group in groups for name in group.declared}


def study_values(options: StudyOptions) -> dict[str, Any]:
    return values_of(options, GenotypeFiles, Tables, Filters) | options.given("hwe_controls")


class Planner:
    def __init__(
        self, options: RunOptions, survey: Survey, choices: Choices, folder: StudyFolder
    ) -> None:
        self.options, self.survey, self.choices, self.folder = options, survey, choices, folder

    def table(self, file: str) -> str:
        out_format = self.options.out_format
        return self.folder.file(name_in_format(file, out_format) if out_format else file)

    def step(self, command: str, file: str, values: dict[str, Any]) -> Step:
        resources = {name: self.options.as_typed.get(name) for name in Resources.declared}
        if file == PAGE:
            return Step.of(command, values | resources | {"out": self.folder.file(file)})
        values = values | self.options.given("out_format")
        return Step.of(command, values | resources | {"out": self.table(file)})

    def whole_genome(self, inputs: StudyOptions) -> StudyOptions:
        return genome_wide(inputs, self.options.kinship_bfile, self.survey.background)

    def pca(self) -> Step:
        snps = self.whole_genome(self.survey.tested)
        # `pca`'s own default takes no more than there are, and one chromosome may have fewer.
        enough = self.survey.structure and self.survey.two_chromosomes
        count = {"components": COMPONENTS if enough else None}
        return self.step("pca", "pca.tsv", values_of(snps, GenotypeFiles, Filters) | count)

    def inputs(self, scan: ScanSettings) -> StudyOptions:
        survey = self.survey
        inputs = survey.tested.replace(transform=scan.transform)
        if not scan.has_cases:
            inputs = inputs.replace(hwe_controls=None)
        is_part = len(scan.traits) < len(survey.traits) or not survey.has_all_traits
        if is_part or self.options.weights:  # which some steps would take for a trait
            inputs = inputs.replace(pheno_name=tuple(trait.name for trait in scan.traits))
            # Or the other traits would become covariates.
            if same_source(inputs.pheno, inputs.covar) and not inputs.covar_name:
                inputs = inputs.replace(covar_name=survey.covariate_columns)
        return inputs

    def model(self, scan: ScanSettings) -> dict[str, Any]:
        grm = self.options.given("kinship_bfile") | {"no_loco": self.survey.one_chromosome}
        return {"model": scan.model} | (grm | self.options.given("solver") if scan.mixed else {})

    def steps(self, settings: ScanSettings) -> Iterator[Step]:
        given, choices, inputs = self.options.given, self.choices, self.inputs(settings)
        end = f"-{settings.label}.tsv" if len(choices.scans) > 1 else ".tsv"
        values = study_values(self.whole_genome(inputs)) | given("solver")
        values |= given("prevalence") if settings.has_cases else {}
        yield self.step("heritability", f"heritability{end}", values)

        analysis = study_values(inputs) | self.model(settings) | given("weights")
        values = analysis | {"mixture": settings.mixture, "prior_sd": settings.prior_sd}
        values |= given("prior_prob", "permutations")
        yield (scan := self.step("assoc", f"scan{end}", values))

        values = {"results": scan.out} | analysis | {"joint": True}
        values["whole_kinship"] = settings.mixed and not self.survey.one_chromosome
        values |= {"clump_kb": choices.clump_kb} | given("clump_p1", "genes")
        yield (loci := self.step("loci", f"loci{end}", values))

        values = analysis | {"region": None, "loci": loci.out, "flank_kb": choices.flank_kb}
        if settings.model == automatic_model("finemap").name:
            del values["model"]  # which goes without saying
        yield self.step("finemap", f"finemap{end}", values)

        if is_large_enough(self.survey, settings):
            values = {"sumstats": (scan.out,)} | values_of(inputs, GenotypeFiles)
            values |= inputs.given("keep", "remove", "extract", "exclude", "geno", "mind")
            values |= given("prevalence") if settings.has_cases else {}
            yield self.step("heritability", f"ld-score{end}", values)


def plan_steps(
    options: RunOptions,
    survey: Survey,
    choices: Choices,
    folder: StudyFolder,
    further: Sequence[Step] = (),
) -> list[Step]:
    """The report is the last."""
    planner = Planner(options, survey, choices, folder)
    steps = [planner.pca()]
    steps += [step for scan in choices.scans for step in planner.steps(scan)]
    steps += further
    shown = (str(step.options.get("effects", step.out)) for step in steps if step.is_shown)
    values = {"results": tuple(shown), "notes": folder.file(NOTES)}
    return [*steps, planner.step("report", PAGE, values | options.given("title", "genes"))]


def without(failed: Step, steps: Sequence[Step]) -> list[Step]:
    """The other steps, less those that need its table. The report and `gxe` do with the rest."""
    kept, lost = [], {failed.out}
    for step in steps:
        if step.command not in ("report", "gxe") and lost.intersection(step.words):
            lost.add(step.out)
            continue
        options = {
            name: tuple(v for v in value if v not in lost) if isinstance(value, tuple) else value
            for name, value in step.options.items()
            if value not in lost
        }
        kept.append(replace(step, options=options))
    return kept


def scratch_files(steps: Sequence[Step]) -> list[str]:
    return [step.out + end for step in steps if step.is_scratch for end in ("", RECORD_SUFFIX)]


def script_of(steps: Sequence[Step], folder: StudyFolder) -> str:
    lines = [
        "#!/bin/sh",
        f"# The steps of a study by gwasbf {__version__}. They write its results again.",
        "set -e",
        shlex.join(["cd", os.getcwd()]),
        *map(str, steps),
        shlex.join(["rm", "-f", *scratch_files(steps), folder.file(MARKER)]),
    ]
    return "\n".join(lines) + "\n"
