"""The column of --group, for each sample."""

import numpy as np

from gwasbf.core.arrays import Bools, Floats
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import Samples
from gwasbf.figures.groups import MOST_GROUPS, Groups, Measure
from gwasbf.io.tables.labels import read_levels
from gwasbf.io.tables.study_tables import StudyTables
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.options.study import Tables


def _as_groups(title: str, names: list[str], codes: Floats, colours: tuple[str, ...]) -> Groups:
    """Of too many, the largest keep their names."""
    known = ~np.isnan(codes)
    sizes = np.bincount(codes[known].astype(np.int64), minlength=len(names))
    present = np.flatnonzero(sizes)
    most = MOST_GROUPS if len(present) <= MOST_GROUPS else MOST_GROUPS - 1
    kept = np.sort(present[np.argsort(-sizes[present], kind="stable")[:most]])
    shown = [names[index] for index in kept]
    shown += [f"{len(present) - most:,} others"] if len(present) > most else []
    renumbered = np.full(len(names) + 1, len(kept))
    renumbered[kept], renumbered[-1] = np.arange(len(kept)), len(shown)
    shown += [] if known.all() else ["not known"]
    numbers = renumbered[np.where(known, codes, -1).astype(np.int64)]
    return Groups(title, shown, numbers, len(shown) - len(kept), colours)


def read_groups(
    options: PlotOptions, samples: Samples, kept: Bools, own: StudyTables | None = None
) -> Groups | Measure | None:
    """Of the `kept` samples, from --pheno or else the figure's `own` table."""
    if (column := options.group) is None:
        return None
    if options.pheno is None and column.upper() == "FID" and samples.fid is not None:
        names, families = np.unique(samples.fid[kept], return_inverse=True)
        return _as_groups("FID", names.tolist(), families.astype(float), options.colors)
    tables = own if options.pheno is None else StudyTables(samples, options.only(Tables))
    if tables is None:
        raise UsageError(f"--group {column}: give the table that has this column with --pheno")
    matched, index = tables.find(column, "--group")
    values = tables.values(matched, index)
    levels = read_levels(values)
    if not levels.names:
        raise GwasbfError(
            f"--group: {column} is missing for every sample in {matched.table.origin}"
        )
    if values.is_numeric and len(levels.names) > MOST_GROUPS and options.figure == "pca":
        values.refuse_words()
        return values.column.name, tables.by_sample(matched, values.numbers)[kept]
    codes = tables.by_sample(matched, np.where(levels.codes < 0, np.nan, levels.codes))
    return _as_groups(values.column.name, levels.names, codes[kept], options.colors)
