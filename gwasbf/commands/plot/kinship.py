"""`plot kinship`."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.cluster import hierarchy

from gwasbf.commands.plot.drawing import Drawing
from gwasbf.commands.plot.groups import read_groups
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.figures.groups import Groups
from gwasbf.figures.kinship import draw_kinship, kinship_size
from gwasbf.grm.supplied import open_kinship, warn_of_shard
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.parallel.machine import Machine
from gwasbf.study.cohort import kept_by_lists

MOST_CELLS = 1200  # on a side, which is about one for each pixel


def _clustered(matrix: Floats) -> Ints:
    """The leaves of the average-linkage tree (UPGMA). Kii + Kjj − 2 Kij is a squared distance."""
    n, diagonal = len(matrix), matrix.diagonal()
    distances, start = np.empty(n * (n - 1) // 2), 0
    for row in range(n - 1):
        squares = diagonal[row] + diagonal[row + 1 :] - 2 * matrix[row, row + 1 :]
        distances[start : (start := start + len(squares))] = np.sqrt(np.maximum(squares, 0))
    return hierarchy.leaves_list(hierarchy.linkage(distances, "average"))


def _cells(matrix: Floats, order: Ints) -> Floats:
    """In this order, and averaged over runs of samples where there are too many to see."""
    runs = np.array_split(order, min(len(order), MOST_CELLS))
    sizes = np.array([len(run) for run in runs])
    starts = np.cumsum(sizes) - sizes
    rows = (np.add.reduceat(matrix[run].mean(axis=0)[order], starts) for run in runs)
    return np.array(list(rows)) / sizes


def prepare(options: PlotOptions, machine: Machine) -> Drawing:
    file = open_kinship(options.tables[0], machine)
    warn_of_shard(file.origin)
    kept, names, groups = np.ones(file.size, np.bool_), [], None
    if file.samples is None:
        options.refuse(["group", "keep", "remove"], f"needs IDs, and {file.origin} has none")
    else:
        kept = kept_by_lists(file.samples, options, {})
        groups = read_groups(options, file.samples, kept)
    if (n := int(kept.sum())) < 2:
        raise GwasbfError(f"{file.origin}: a heat map needs at least two samples")
    job = f"Drawing the kinship of {n:,} samples"
    machine.require(file.held_bytes + 16 * n**2, job, "draw fewer with --keep")
    matrix = file.read(np.flatnonzero(kept))
    order = np.arange(n) if options.no_cluster else _clustered(matrix)
    if file.samples is not None:
        names = file.samples.iid[kept][order].tolist()
    how = "in the order of the file" if options.no_cluster else "ordered by clustering"
    draw = partial(
        draw_kinship,
        cells=_cells(matrix, order),
        n=n,
        names=names,
        x_title=f"{n:,} samples, {how}",
        groups=replace(groups, codes=groups.codes[order]) if isinstance(groups, Groups) else None,
        colours=() if groups else options.colors,
    )
    return Drawing(*kinship_size(groups is not None), draw)
