"""What the steps across traits and across environments share: a joint test, with its loci."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gwasbf.commands.run.journal import Journal
from gwasbf.commands.run.steps import Planner, Step, values_of
from gwasbf.core.messages import counted
from gwasbf.options.genotypes import GenotypeFiles
from gwasbf.options.study import Filters
from gwasbf.results.record import read_record


def further(step: Step, *, may_fail: bool = True, **marks: Any) -> Step:
    return replace(step, is_further=True, may_fail=may_fail, **marks)


def joint_steps(planner: Planner, name: str, values: dict[str, Any]) -> Iterator[Step]:
    """`values` has the scans, and the label of their test."""
    given = planner.options.given
    values = values | {"correlated": True, "joint": True} | given("prior_prob")
    yield (scan := further(planner.step("meta", f"scan-{name}.tsv", values)))
    values = {"results": scan.out} | values_of(planner.survey.tested, GenotypeFiles, Filters)
    values |= {"clump_kb": planner.choices.clump_kb} | given("clump_p1", "genes")
    yield further(planner.step("loci", f"loci-{name}.tsv", values))


def note_further(step: Step, journal: Journal) -> None:
    if step.command == "gxe":
        ((trait, found),) = read_record(step.out).traits.items()
        tested = f", {found['gxe_loci']:,} of them found by G×E" if "joint" in step.options else ""
        journal.headline(
            f"Environments: {trait} has {counted(found['loci'], 'locus', 'loci')}{tested}. See "
            f"{os.path.basename(step.out)} and {os.path.basename(str(step.options['plot']))}."
        )
