"""`means`: each line's adjusted mean, from the plots of field trials or other repeated records."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from gwasbf.commands.means.fitting import Fitter, TraitMeans
from gwasbf.commands.means.records import Records, read_records
from gwasbf.core.arrays import Floats
from gwasbf.core.derived_columns import environment_column, se_column
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.io.tables.trait_columns import NoTraitError
from gwasbf.options.commands.means import MeansOptions
from gwasbf.options.kinds import paths_among
from gwasbf.parallel.machine import Machine
from gwasbf.results.delivery import deliver
from gwasbf.results.record import RunRecord

_MATRICES = 3  # of levels × levels, held at once


def _log_trait(name: str, found: TraitMeans) -> None:
    facts = found.facts
    start = f"{name}: means of {facts['lines']:,} lines, from {facts['records']:,} records"
    if np.isnan(facts["ve"]):
        log.warning(f"{start}. Too few are repeated across trials to give errors or H².")
        return
    log.info(
        f"{start}, with standard errors from {np.nanmin(found.se):.3g} to "
        f"{np.nanmax(found.se):.3g}. Their broad-sense heritability H² is "
        f"{facts['broad_sense_h2']:.3f}."
    )


def _fit_traits(records: Records, options: MeansOptions) -> dict[str, TraitMeans]:
    fitter, found, skipped = Fitter(records, options), {}, []
    for name in records.traits:
        try:
            found[name] = fitter.fit(name)
            _log_trait(name, found[name])
        except NoTraitError as reason:
            skipped.append(str(reason))
    if not found:
        raise GwasbfError(
            f"{records.origin} has no trait to analyse: {'; '.join(skipped[:3])}; check the IDs "
            "and --factors"
        )
    for text in skipped:
        log.warning(f"{records.origin}: a column is skipped, as {text}.")
    return found


def _table(records: Records, columns: Mapping[str, Floats]) -> pa.Table:
    samples = records.samples
    ids = {"IID": samples.iid} if samples.fid is None else samples.id_columns()
    return pa.table(ids | dict(columns))


def means(options: MeansOptions, machine: Machine) -> pd.DataFrame | None:
    records = read_records(options)
    levels = sum(len(np.unique(codes)) for codes in records.factors.values())
    cure = "leave out a factor, or take fewer trials with --where"
    machine.require(8 * _MATRICES * levels**2, f"Fitting {levels:,} levels", cure)
    with deliver(options, paths_among(options.pheno)) as delivery:
        paths = options.given("by_environment", "contrasts")
        writers = {part: delivery.open_table(path) for part, path in paths.items()}
        found = _fit_traits(records, options)
        columns = {name: each.means for name, each in found.items()}
        columns |= {se_column(name): each.se for name, each in found.items()}
        delivery.rows.write_table(_table(records, columns))
        for part, writer in writers.items():
            columns = {
                environment_column(name, environment): values
                for name, each in found.items()
                for environment, values in getattr(each, part).items()
            }
            writer.write_table(_table(records, columns))
        traits = {
            name: each.facts
            | {"environments": list(each.by_environment), "contrasts": list(each.contrasts)}
            for name, each in found.items()
        }
        delivery.record = RunRecord(counts={"lines": len(records.samples)}, traits=traits)
    return delivery.frame()
