"""--environment: the study begins with the lines' means, and its other steps read those."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gwasbf.commands.run.folder import StudyFolder
from gwasbf.commands.run.journal import Journal
from gwasbf.commands.run.steps import Step
from gwasbf.core.derived_columns import se_column
from gwasbf.core.messages import counted
from gwasbf.io.tables.reader import Table, read_table
from gwasbf.options.command import Resources
from gwasbf.options.commands.run import RunOptions
from gwasbf.options.kinds import each_of
from gwasbf.results.record import read_record
from gwasbf.study.trait_groups import LISTED_TRAITS

MEANS, ENVIRONMENTS, CONTRASTS = "means.tsv", "environments.tsv", "contrasts.tsv"
UNEQUAL_ERRORS = 2  # the ratio of the 95th to the 5th percentile of the standard errors


def as_numbers(options: RunOptions, columns: Iterable[str]) -> tuple[str, ...]:
    """For --missing-code: a mean of −9 is a value, though a covariate's −9 is not."""
    if options.covar is None:
        return ("none",)
    return (*options.missing_code, *(f"{name}=none" for name in columns))


class Trials:
    """The options that name columns are shared out between the plots and the covariates."""

    def __init__(self, options: RunOptions, folder: StudyFolder) -> None:
        assert options.pheno is not None
        self._options, self._folder = options, folder
        self._plots = read_table(options.pheno, what="pheno")
        self._covars = [read_table(source, what="covar") for source in each_of(options.covar)]

    def _named_columns(self, tables: list[Table], others: list[Table] | None) -> dict[str, Any]:
        """Those of the `tables`. With `others`, also those that no table has, which are errors."""

        def belongs(name: str) -> bool:
            ours, theirs = (
                [t.find(name.strip()) is not None for t in ts] for ts in (tables, others or [])
            )
            return not name or any(ours) or (others is not None and not any(theirs))

        given = self._options
        return {
            "id_column": given.id_column if belongs(given.id_column or "") else None,
            "where": tuple(text for text in given.where if belongs(text.partition("=")[0])),
            "missing_code": tuple(c for c in given.missing_code if belongs(c.rpartition("=")[0])),
        }

    @property
    def step(self) -> Step:
        options, file = self._options, self._folder.file
        values = options.given("pheno", "pheno_name", "environment", "factors")
        values |= self._named_columns([self._plots], self._covars)
        values |= {"transform": options.named_transform, "centre_sets": True}
        values |= {name: options.as_typed.get(name) for name in Resources.declared}
        values |= {"by_environment": file(ENVIRONMENTS), "contrasts": file(CONTRASTS)}
        return Step.of("means", values | {"out": file(MEANS)})

    def of_covariates(self) -> RunOptions:
        return self._options.replace(**self._named_columns(self._covars, None))

    def of_means(self) -> RunOptions:
        """The options for the rest of the study, once the means are written."""
        options, path = self.of_covariates(), self._folder.file(MEANS)
        codes = as_numbers(options, read_record(path).traits)
        return options.replace(pheno=path, pheno_name=None, missing_code=codes, transform="none")

    def note(self, journal: Journal) -> None:
        options, path = self._options, self._folder.file(MEANS)
        traits, table = read_record(path).traits, read_table(path)
        for name, facts in list(traits.items())[:LISTED_TRAITS]:
            h2 = facts["broad_sense_h2"]
            journal.note(
                f"Trials: {name} has {facts['records']:,} records of {facts['lines']:,} lines in "
                f"{counted(len(facts['environments']), 'environment')}. The scan of their adjusted "
                f"means ({MEANS}) gives the main effects."
                + ("" if h2 is None else f" The means' broad-sense heritability is {h2:.2f}.")
            )
            column = table.column(table.require(se_column(name), "the means"))
            errors = column.numbers(column.missing())
            if h2 is None or options.weights:
                continue
            low, high = np.nanquantile(errors, [0.05, 0.95])
            if high > UNEQUAL_ERRORS * low:
                journal.note(
                    f"Weights: the means of {name} have standard errors from {low:.2g} to "
                    f"{high:.2g}, and count alike. --weights se would favour the precise ones."
                )
        scale = (
            f"after --transform {options.transform}"
            if options.named_transform
            else "in the traits' own units"
        )
        journal.note(
            f"Scale: the means and every environment are scanned {scale}. A transform or a scale "
            "for each environment would make or hide G×E."
        )
