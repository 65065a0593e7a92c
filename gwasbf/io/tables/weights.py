"""--weights: how precise each sample's value of a trait is."""

from dataclasses import replace

import numpy as np

from gwasbf.core.derived_columns import se_column
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.study import RawCovariates, Trait
from gwasbf.io.tables.study_tables import StudyTables
from gwasbf.options.grm import FROM_SE

WIDEST_RATIO = 1e6  # beyond it, the kinship's rounding shows


def _se_names(trait: str) -> tuple[str, ...]:
    return se_column(trait), f"{trait}_se", FROM_SE


def _weighted(trait: Trait, tables: StudyTables, name: str) -> Trait:
    pheno, table = tables.pheno, tables.pheno.table
    if name != FROM_SE:
        index = table.require(name, "--weights")
    elif (found := table.find_any(_se_names(trait.name))) is not None:
        index = found
    else:
        raise GwasbfError(
            f"--weights {FROM_SE}: {table.origin} has no column {se_column(trait.name)} or "
            f"{trait.name}_se; give the table of `gwasbf means`, or name a column of weights"
        )
    values = tables.values(pheno, index)
    values.refuse_words()
    has_trait = ~np.isnan(trait.values[pheno.samples])
    problem = f"is not above 0, which --weights needs wherever {trait.name} has a value"
    values.column.refuse(has_trait & ~(values.numbers > 0), f"{problem}; correct it")
    weights = np.where(has_trait, values.numbers, np.nan) ** (-2 if name == FROM_SE else 1)
    if (ratio := np.nanmax(weights) / np.nanmin(weights)) > WIDEST_RATIO:
        raise GwasbfError(
            f"{values.column.origin}: the weights of {trait.name} differ {ratio:.3g}-fold, and the "
            f"limit is {WIDEST_RATIO:,.0f}; correct or drop the extreme samples"
        )
    log.info(
        f"{trait.name} is weighted by {values.column.name}. Its weights differ {ratio:.3g}-fold."
    )
    return replace(trait, weights=tables.by_sample(pheno, weights))


def read_weighted(
    tables: StudyTables, name: str | None, *, quantitative: bool
) -> tuple[list[Trait], RawCovariates]:
    """As `StudyTables.read`, with the weights that --weights names. They are no default column."""
    if name is None:
        return tables.read(quantitative=quantitative)
    if tables.options.pheno is None:
        raise UsageError("--weights needs the traits and their weights in --pheno")
    pheno = tables.pheno
    of_errors = (each for trait in pheno.data_names for each in _se_names(trait))
    taken = set(map(pheno.table.find, of_errors if name == FROM_SE else [name]))
    pheno.data_columns[:] = [index for index in pheno.data_columns if index not in taken]
    traits, raw = tables.read(quantitative=quantitative)
    return [_weighted(trait, tables, name) for trait in traits], raw
