"""Which columns are the traits, and which the covariates."""

from collections.abc import Sequence
from typing import NamedTuple

from gwasbf.core.derived_columns import se_column
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.io.tables.header import fold
from gwasbf.io.tables.names import chosen_names
from gwasbf.io.tables.reader import no_such_column
from gwasbf.io.tables.sample_tables import SampleTable
from gwasbf.options.study import Tables


class TableColumn(NamedTuple):
    matched: SampleTable
    number: int  # from 0

    @property
    def name(self) -> str:
        return self.matched.table.names[self.number]


class ChosenColumns(NamedTuple):
    traits: list[int]
    covariates: list[TableColumn]
    categorical: list[TableColumn]


def find_column(tables: Sequence[SampleTable], name: str, option: str) -> TableColumn:
    """The column of this name, which only one of the tables may have."""
    found = [TableColumn(each, at) for each in tables if (at := each.table.find(name)) is not None]
    if not found:
        raise no_such_column([each.table for each in tables], name, option)
    _refuse_shared_names(found)
    matched, number = found[0]
    if number == matched.assumed_ids:
        raise GwasbfError(
            f"{option}: {name} is the first column of {matched.table.origin}, and so is taken for "
            "the sample IDs; add a column IID"
        )
    return found[0]


def _refuse_shared_names(columns: list[TableColumn]) -> None:
    owners: dict[str, SampleTable] = {}
    for column in columns:
        if (owner := owners.setdefault(fold(column.name), column.matched)) is not column.matched:
            raise GwasbfError(
                f"{owner.table.origin} and {column.matched.table.origin} both have a column "
                f"{column.name!r}; rename one, or choose other covariates with --covar-name"
            )


def _named(tables: Sequence[SampleTable], words: Sequence[str], option: str) -> list[TableColumn]:
    names = chosen_names(words, [each.data_names for each in tables], option)
    return list(dict.fromkeys(find_column(tables, name, option) for name in names))


def choose_columns(
    pheno: SampleTable, covars: Sequence[SampleTable], options: Tables
) -> ChosenColumns:
    traits = [column.number for column in _named([pheno], options.pheno_name, "--pheno-name")]
    covariates = _named(covars, options.covar_name, "--covar-name")
    categorical = _named(covars, options.categorical, "--categorical")
    if pheno in covars and not traits and not covariates:
        raise UsageError(
            "--pheno and --covar are the same table; say which columns are which with "
            "--pheno-name or --covar-name"
        )
    shared = {column.number for column in covariates if column.matched is pheno}
    if both := set(traits) & shared:
        raise UsageError(f"{pheno.table.names[min(both)]} is both a trait and a covariate")
    sex = pheno.table.find(options.sex_column or "")
    traits = traits or _default_columns(pheno, {sex, *shared, *_errors_of_means(pheno)})
    covariates = covariates or [
        TableColumn(each, number)
        for each in covars
        for number in _default_columns(each, set(traits if each is pheno else ()))
    ]
    _refuse_shared_names(covariates)
    if stray := [column for column in categorical if column not in covariates]:
        raise UsageError(
            f"--categorical {stray[0].name} is not among the covariates; add it to --covar-name"
        )
    for each in covars:
        if not any(column.matched is each for column in covariates):
            log.warning(f"--covar-name takes no column from {each.table.origin}.")
    return ChosenColumns(traits, covariates, categorical)


def _errors_of_means(pheno: SampleTable) -> set[int]:
    """The standard errors that `means` writes beside its traits."""
    names = set(map(se_column, pheno.data_names))
    return {index for index in pheno.data_columns if pheno.table.names[index] in names}


def _default_columns(matched: SampleTable, taken: set[int | None]) -> list[int]:
    table = matched.table
    columns = []
    for index in matched.data_columns:
        name = table.names[index]
        if name and index not in taken:
            columns.append(table.require(name, "the header"))  # which refuses a repeated name
        elif not name and index and not table.column(index).missing().all():
            log.warning(f"{table.origin}: column {index + 1:,} has no name and is skipped.")
    if not columns:
        raise GwasbfError(f"{table.origin} has no columns left beside the IDs")
    return columns
