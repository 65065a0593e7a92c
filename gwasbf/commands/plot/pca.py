"""`plot pca`."""

import os
from functools import partial

import numpy as np

from gwasbf.commands.plot.drawing import Drawing
from gwasbf.commands.plot.groups import read_groups
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.figures.components import components_size, draw_components
from gwasbf.io.tables.study_tables import StudyTables
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.options.kinds import TableSource
from gwasbf.options.study import Tables
from gwasbf.parallel.machine import Machine
from gwasbf.results.reader import open_results
from gwasbf.results.record import RunRecord, read_record
from gwasbf.study.cohort import kept_by_lists


def _listed_shares(source: TableSource) -> dict[str, float]:
    with open_results(source) as table:
        table.require(["component", "variance_explained"], "pca --eigenvalues")
        rows = table.read(["component", "variance_explained"]).to_pylist()
    try:
        return {row["component"]: float(row["variance_explained"]) for row in rows}
    except ValueError:
        raise GwasbfError(f"{table.origin}: a variance_explained is not a number") from None


def _recorded_shares(source: TableSource) -> dict[str, float]:
    """A record whose table has another size may be another run's."""
    if isinstance(source, str | os.PathLike):
        record = read_record(os.fspath(source))
        if record and (record.output or {}).get("bytes") != os.path.getsize(source):
            return {}
    else:
        record = RunRecord.from_json(source.attrs.get("run"))
    return {each["component"]: each["variance_explained"] for each in record.components or ()}


def _shares(options: PlotOptions) -> dict[str, float]:
    scores, *eigenvalues = options.tables
    shares = _listed_shares(eigenvalues[0]) if eigenvalues else _recorded_shares(scores)
    if not shares:
        log.warning(
            "The axes lack their shares of variance, since no run record of `gwasbf pca` fits the "
            "table. Add the table of `pca --eigenvalues` after it."
        )
    return shares


def prepare(options: PlotOptions, machine: Machine) -> Drawing:
    names = [f"PC{number}" for number in options.components or (1, 2)]
    own = StudyTables(None, Tables(covar=options.tables[0]), names)
    scores = {}
    for name in names:
        matched, index = own.find(name, "--components")
        (values := own.values(matched, index)).refuse_words()
        scores[name] = own.by_sample(matched, values.numbers)
    kept = kept_by_lists(own.samples, options, {}) & ~np.isnan(list(scores.values())).any(axis=0)
    by, shares = read_groups(options, own.samples, kept, own), _shares(options)
    titled = {
        f"{name} ({100 * shares[name]:#.3g}% of variance)" if name in shares else name: values[kept]
        for name, values in scores.items()
    }
    return Drawing(
        *components_size(len(names), by is not None),
        partial(
            draw_components, scores=titled, by=by, colours=options.colors, size=options.point_size
        ),
    )
