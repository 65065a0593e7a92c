"""HapMap text, as TASSEL and GAPIT write it: 11 columns about a SNP, and a call for each sample."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import Means
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.io.genotypes.grids import Grid, open_grid
from gwasbf.io.genotypes.held_source import HeldRows, HeldSource
from gwasbf.io.genotypes.indexes import Wanted
from gwasbf.io.genotypes.letter_calls import LetterCalls, is_letter_call
from gwasbf.io.genotypes.marker_maps import HAPMAP_EXTRAS, markers_of, plain_heading, role_of
from gwasbf.io.genotypes.sample_files import labelled_samples
from gwasbf.io.tables.cells import Column
from gwasbf.options.genotypes import GenotypeFiles

ROLES = ("snp", "alleles", "chrom", "pos")
_N_LABELS = 11


def _first_column(names: Sequence[str]) -> int | None:
    """That of the SNPs' IDs. Row numbers or empty columns may come before it."""
    roles = [role_of(name) for name in names[:8]]
    return next((at for at in range(4) if (*roles[at + 1 : at + 4],) == ROLES[1:]), None)


def _n_labels(names: Sequence[str], first: int) -> int:
    """Some writers leave out the columns that no program reads."""
    headings, stop = [*map(plain_heading, names[: first + _N_LABELS]), ""], first + len(ROLES)
    if sum(heading in HAPMAP_EXTRAS for heading in headings[stop:]) > 3 and headings[-2].startswith(
        "qc"
    ):
        return first + _N_LABELS
    while headings[stop] in HAPMAP_EXTRAS:
        stop += 1
    return stop


def is_hapmap_header(names: Sequence[str]) -> bool:
    """With all 11 columns."""
    first = _first_column(names)
    return first is not None and _n_labels(names, first) == first + _N_LABELS


def _read(grid: Grid, files: GenotypeFiles, means: Means) -> HeldSource:
    if (first := _first_column(grid.names)) is None:
        raise GwasbfError(
            f"{grid.origin}: a HapMap file's header starts with rs#, alleles, chrom and pos, and "
            f"this one with {some(grid.names)}"
        )
    if (n_labels := _n_labels(grid.names, first)) == len(grid.names):
        raise GwasbfError(f"{grid.origin}: the header names no sample")
    ids, numbers = pa.array(grid.names[n_labels:]), np.arange(n_labels, len(grid.names)) + 1
    held = HeldRows(
        labelled_samples({"iid": Column(grid.origin, "names", ids, numbers, "column")}), means
    )
    calls = LetterCalls(grid.origin, files.missing_call, files.ploidy)
    for strip in grid.strips(n_labels):
        columns = {role: strip.label(at) for at, role in enumerate(ROLES, first)}
        (markers,) = markers_of(columns, len(strip.lines)).to_batches()
        decoded = calls.decode(calls.numbers(strip), markers)
        if len(calls.widths) > 1:  # as where the file was cut inside its last call
            words = strip.words.to_pylist()
            single = np.array([is_letter_call(word) and len(word) == 1 for word in words])
            strip.refuse(
                single, "has one letter, and other calls two; check that the file is whole"
            )
        held.add(*decoded, calls.ploidy == 2)
    if not calls.widths:
        raise GwasbfError(f"{grid.origin} has no call that is not missing")
    log.info(f"{grid.origin} is read as HapMap. {calls.report()}")
    return held.source((grid.origin,), calls.ploidy)


def open_hapmap_files(paths: list[str], files: GenotypeFiles, wanted: Wanted) -> list[HeldSource]:
    sources = []
    for path in paths:
        with open_grid(path) as grid:
            sources.append(_read(grid, files, wanted.means))
    return sources
