"""One trait's adjusted means, its heritability, and its values in each environment."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from gwasbf.commands.means.records import Records
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.log import log
from gwasbf.core.study import Trait
from gwasbf.io.tables.trait_columns import NoTraitError
from gwasbf.options.commands.means import MeansOptions
from gwasbf.results.record import Section
from gwasbf.stats.adjusted_means import (
    Design,
    Fit,
    firsts,
    group_means,
    numbered,
    sequential_contrasts,
)
from gwasbf.stats.transforms import rank_normal
from gwasbf.study.study import transformed

FEWEST_IN_SET = 10  # lines, for --centre-sets
_ROUNDING = 1e-20  # of the records' mean square
_PRIOR_LINES = 5  # the weight of the pooled variance in an environment's own


@dataclass(frozen=True)
class TraitMeans:
    """Each array has a value for every line of the table, or NaN."""

    means: Floats
    se: Floats
    facts: Section
    by_environment: dict[str, Floats] = field(default_factory=dict)
    contrasts: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class _Layout:
    """Of the records that have a trait. The means come from its `units`."""

    lines: Ints  # the table's number for each line of the designs
    plots: Design
    units: Design  # `plots`, or with --environment a line in an environment
    unit_of: Ints  # for each record
    trials: Ints  # for each record: its environment, split where the design is disconnected
    df: float


class Fitter:
    def __init__(self, records: Records, options: MeansOptions) -> None:
        self._records, self._options = records, options
        self._last: tuple[bytes, _Layout] | None = None  # traits often share their gaps

    def _layout(self, rows: Ints) -> _Layout:
        if self._last and self._last[0] == rows.tobytes():
            return self._last[1]
        records = self._records
        present, lines = np.unique(records.lines[rows], return_inverse=True)
        factors = [codes[rows] for codes in records.factors.values()]
        plots = Design(lines, factors)
        trials = numbered(*factors[:1], plots.sets[lines])
        layout = _Layout(present, plots, plots, np.arange(len(rows)), trials, plots.df)
        # In a single environment no G×E can be seen, and the replicates give the error.
        if records.environments and np.ptp(records.environments.codes[rows]):
            first = firsts(unit_of := numbered(lines, trials))
            units = Design(lines[first], [trials[first]])
            of_blocks = (plots.rank - units.rank) * len(first) / len(rows)
            layout = replace(layout, units=units, unit_of=unit_of, df=units.df - of_blocks)
        self._last = rows.tobytes(), layout
        return layout

    def _unit_values(self, name: str, y: Floats, layout: _Layout) -> Floats:
        if self._options.transform == "log":
            y = transformed(Trait(name, y, binary=False), "log").values
        elif self._options.transform:  # one ranking, or each trial would get a scale of its own
            adjusted = y - layout.plots.fit(y).of_factors
            sets = layout.plots.sets[layout.plots.lines]
            adjusted -= group_means(sets, adjusted)[sets]
            y = rank_normal(np.round(adjusted / (y.std() or 1), 10))
        if layout.units is layout.plots:
            return y
        of_factors = layout.plots.fit(y).of_factors
        of_blocks = of_factors - group_means(layout.trials, of_factors)[layout.trials]
        return group_means(layout.unit_of, y - of_blocks)

    def _compared_sets(self, name: str, sets: Ints) -> range:
        sizes, count = np.bincount(sets), 1
        if len(sizes) == 1:
            return range(1)
        what = "Only the largest has means. If the sets are alike on average, give --centre-sets"
        if self._options.centre_sets:
            count = max(int((sizes >= FEWEST_IN_SET).sum()), 1)
            what = f"Each set of at least {FEWEST_IN_SET} lines is given the same mean"
        log.warning(
            f"For {name}, the lines fall into {len(sizes):,} sets that the design cannot compare, "
            f"as no line links their trials or blocks. {what}. "
            f"{sizes[count:].sum():,} of the {len(sets):,} lines have no mean."
        )
        return range(count)

    def _warn_of_interaction(self, name: str, fit: Fit, layout: _Layout) -> None:
        """Replicates in one trial share their G×E, so they are not independent records."""
        cells = numbered(layout.plots.lines, layout.trials)
        within = len(cells) - cells.max() - 1
        between = layout.df - within
        if layout.units is not layout.plots or min(within, between) < 1:
            return
        shared = group_means(cells, fit.residuals)[cells]
        rest = max(((fit.residuals - shared) ** 2).sum(), 1e-300)
        if special.fdtrc(between, within, (shared @ shared / between) / (rest / within)) < 0.001:
            outer = next(iter(self._records.factors))
            log.warning(
                f"For {name}, a line's records in one {outer} are more alike than its others, so "
                f"the standard errors are too small and H² too large. Give --environment {outer}."
            )

    def _by_environment(
        self, rows: Ints, y: Floats, fit: Fit, layout: _Layout, means: Floats, has_noise: bool
    ) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Also the contrasts, for which the environments go from the most lines to the fewest."""
        if (environments := self._records.environments) is None:
            return {}, {}
        if layout.units is layout.plots:
            return {environments.names[environments.codes[rows[0]]]: means}, {}
        records = rows[firsts(layout.unit_of)]
        used, columns = np.unique(environments.codes[records], return_inverse=True)
        names, sizes = [environments.names[level] for level in used], np.bincount(columns)
        values, centred = np.full((2, len(self._records.samples), len(used)), np.nan)
        values[self._records.lines[records], columns] = y
        by_environment = dict(zip(names, values.T, strict=True))
        if not has_noise:
            return by_environment, {}
        centred[self._records.lines[records], columns] = y - fit.of_factors
        shares = np.bincount(columns, 1 - 1 / layout.units.counts[layout.units.lines])
        squares = np.bincount(columns, fit.residuals**2)
        variances = (squares + _PRIOR_LINES * squares.sum() / shares.sum()) / (
            shares + _PRIOR_LINES
        )
        order = np.argsort(-sizes, kind="stable")
        contrasts = sequential_contrasts(centred[:, order], variances[order]).T
        pairs = zip(order[1:], contrasts, strict=True)
        return by_environment, {names[e]: c for e, c in pairs if not np.isnan(c).all()}

    def fit(self, name: str) -> TraitMeans:
        values = self._records.traits[name]
        if not len(rows := np.flatnonzero(~np.isnan(values))):
            raise NoTraitError(f"{name} is missing in every record")
        layout = self._layout(rows)
        design, y = layout.units, self._unit_values(name, values[rows], layout)
        fit, least = design.fit(y), _ROUNDING * np.mean(y**2)
        rss = float(fit.residuals @ fit.residuals)
        noise = rss / layout.df * (rss / len(y) > least) if layout.df >= 1 else np.nan
        means, se = np.full((2, len(self._records.samples)), np.nan)
        level, spread, error, df = None, 0.0, 0.0, 0
        for number in self._compared_sets(name, design.sets):
            members = design.sets == number
            own, (variances, of_difference) = design.means(fit, members), design.variances(members)
            level = own.mean() if level is None else level
            means[layout.lines[members]] = own + (level - own.mean())
            se[layout.lines[members]] = np.sqrt(noise * variances)
            spread, df = spread + own.var() * len(own), df + len(own) - 1
            error += noise * of_difference * (len(own) - 1)
        if not spread > least * df or not df:
            raise NoTraitError(f"{name} does not differ between lines that can be compared")
        self._warn_of_interaction(name, fit, layout)
        # Piepho and Möhring 2007: the means' variance, less half that of a difference's error.
        vg = np.maximum(spread - error, 0) / df
        facts: Section = {"records": len(rows), "lines": int(np.count_nonzero(~np.isnan(means)))}
        facts |= {"sets": int(design.sets.max()) + 1, "df": layout.df, "vg": vg, "ve": noise}
        facts["broad_sense_h2"] = vg / (vg + error / df)
        tables = self._by_environment(rows, y, fit, layout, means, noise > 0)
        return TraitMeans(means, se, facts, *tables)
