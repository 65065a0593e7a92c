"""Traits and covariates, aligned with the genotyped samples."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gwasbf.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Trait:
    """One value per sample, NaN where missing.

    A binary trait has two values, and the larger marks a case. Labels and 1/2 become 0/1.
    """

    name: str
    values: Floats
    binary: bool
    labels: list[str] | None = None  # the words for a control and a case, if it has any
    weights: Floats | None = None  # for a mixed model: the inverse of each residual's variance

    @property
    def known(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    def take(self, rows: Ints) -> "Trait":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, values=self.values[rows], weights=weights)

    @property
    def n_cases(self) -> int:
        return int(np.count_nonzero(self.values == np.nanmax(self.values)))

    @property
    def case_share(self) -> float:
        return self.n_cases / len(self.known)

    @cached_property
    def is_zero_one(self) -> bool:
        return bool(np.isin(self.known, (0, 1)).all())


@dataclass(frozen=True)
class RawCovariates:
    """As they stand in the table, before any coding."""

    values: dict[str, Floats]  # NaN where missing; for a category, the index of its level
    levels: dict[str, list[str]]


@dataclass(frozen=True)
class Covariates:
    """Samples × columns, NaN where missing, without an intercept.

    A categorical covariate is one 0/1 column for each level but the first, named `name=level`.
    """

    names: tuple[str, ...]
    sources: tuple[str, ...]  # for each column, the table column that it comes from
    values: Floats
