"""--environment: each environment's scan, the test of G×E, and each locus's effects.

The heterogeneity of the environments' own scans would be no valid test. Those scans share the
lines' main effects, and their polygenic background then shows as G×E. The contrasts
between a line's environments hold no main effect, so it is their scans that are combined.
"""

import re
from collections.abc import Iterator
from typing import Any

from gwasbf.commands.run.choices import ScanSettings
from gwasbf.commands.run.further import further, joint_steps
from gwasbf.commands.run.journal import Journal
from gwasbf.commands.run.steps import Planner, Step, study_values
from gwasbf.commands.run.survey import FEWEST_SAMPLES
from gwasbf.commands.run.trials import CONTRASTS, ENVIRONMENTS, MEANS, Trials, as_numbers
from gwasbf.core.derived_columns import environment_column, gxe_label
from gwasbf.core.messages import and_more, counted
from gwasbf.io.tables.study_tables import StudyTables
from gwasbf.options.study import Tables
from gwasbf.results.record import read_record


class _Trait:
    def __init__(
        self, planner: Planner, trials: Trials, scan: ScanSettings, name: str, journal: Journal
    ) -> None:
        self.planner, self.trials, self.journal = planner, trials, journal
        self.scan, self.name = scan, name
        names = [trait.name for trait in planner.survey.traits]
        slugs = [re.sub(r"[^\w.]+", "_", each)[:40].casefold() for each in names]
        slug = slugs[names.index(name)] if len(set(slugs)) == len(slugs) else names.index(name) + 1
        self.end = f"-{slug}" if len(names) > 1 else ""
        self.facts = read_record(planner.folder.file(MEANS)).traits[name]

    def _large(self, file: str, environments: list[str]) -> list[str]:
        """Those whose column has enough of the analysed lines, and varies."""
        if not environments:
            return []
        options = Tables(pheno=self.planner.folder.file(file), missing_code=("none",))
        table = StudyTables(self.planner.survey.samples, options).pheno.table

        def is_large(environment: str) -> bool:
            column = table.column(table.require(environment_column(self.name, environment), file))
            cells = column.cells.filter(~column.missing())
            return len(cells) >= FEWEST_SAMPLES and len(cells.unique()) > 1

        return list(filter(is_large, environments))

    def _scan(self, file: str, environments: list[str], packed: str, **changes: Any) -> Step:
        """These tables are many times the size of any other, so by default they are `packed`."""
        planner, columns = self.planner, [environment_column(self.name, e) for e in environments]
        inputs = planner.inputs(self.scan).replace(
            pheno=planner.folder.file(file),
            pheno_name=tuple(columns),
            missing_code=as_numbers(self.trials.of_covariates(), columns),
        )
        values = study_values(inputs) | planner.model(self.scan) | changes
        values |= {"model": "lmm" if self.scan.mixed else "linear", "prior_sd": self.scan.prior_sd}
        values |= planner.options.given("prior_prob")
        ending = ".tsv" if planner.options.out_format else packed
        return planner.step("assoc", f"scan-{file.removesuffix('.tsv')}{self.end}{ending}", values)

    def _gxe_steps(self) -> Iterator[Step]:
        if not (contrasts := self._large(CONTRASTS, self.facts["contrasts"])):
            self.journal.note(
                f"G×E: not tested for {self.name}. That needs an environment with {FEWEST_SAMPLES} "
                "analysed lines that are in a larger one too, and values that differ between them."
            )
            return
        untested = len(self.facts["environments"]) - 1 - len(contrasts)
        text = (
            f"G×E: for {self.name}, a joint test of {counted(len(contrasts), 'contrast')} between "
            "a line's environments, in which main effects cancel."
        )
        if self.scan.mixed:
            text += " The kinship keeps every chromosome, to allow for polygenic G×E."
        if untested:
            text += (
                f" There is none for {counted(untested, 'environment')} with under "
                f"{FEWEST_SAMPLES} analysed lines that are in a larger one too."
            )
        self.journal.note(text)
        scan = self._scan(CONTRASTS, contrasts, ".parquet", no_loco=self.scan.mixed)
        yield further(scan, is_shown=False, is_scratch=True)
        values = {"results": (scan.out,), "label": gxe_label(self.name)}
        yield from joint_steps(
            self.planner, f"gxe{self.end}", values | {"prior_sd": self.scan.prior_sd}
        )

    def steps(self) -> Iterator[Step]:
        planner, environments = self.planner, self._large(ENVIRONMENTS, self.facts["environments"])
        if small := [each for each in self.facts["environments"] if each not in environments]:
            self.journal.note(
                f"Environments: {self.name} is constant or has under {FEWEST_SAMPLES} analysed "
                f"lines in {and_more(small)}. These count in the means, but are not scanned."
            )
        if not environments:
            return
        each = self._scan(ENVIRONMENTS, environments, ".tsv.gz")
        yield further(each, is_shown=False, may_fail=False)
        tests = list(self._gxe_steps())
        yield from tests
        own = {step.command: step.out for step in planner.steps(self.scan)}
        values: dict[str, Any] = {
            "loci": (own["loci"], *(step.out for step in tests[2:])),
            "main": own["assoc"],
        }
        values |= {"environments": each.out, "joint": tests[1].out if tests else None}
        values["effects"] = planner.table(f"effects{self.end}.tsv")
        values["plot"] = planner.folder.file(f"effects{self.end}.pdf")
        yield further(planner.step("gxe", f"gxe{self.end}.tsv", values), may_fail=False)


def environment_steps(planner: Planner, trials: Trials, journal: Journal) -> Iterator[Step]:
    for scan in planner.choices.scans:
        for trait in scan.traits:
            if trait.cases is None:
                yield from _Trait(planner, trials, scan, trait.name, journal).steps()
            else:
                journal.note(f"G×E: not tested for {trait.name}, whose means have only two values.")
