"""A matrix of calls, as numbers or letters, with samples or SNPs in its rows."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gwasbf.core.alleles import COUNTED
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import VARIANT_SCHEMA, Means, Samples
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.io.genotypes.grids import Grid, Strip, open_grid
from gwasbf.io.genotypes.hapmap import is_hapmap_header
from gwasbf.io.genotypes.held_source import HeldRows, HeldSource
from gwasbf.io.genotypes.indexes import Wanted
from gwasbf.io.genotypes.letter_calls import LetterCalls
from gwasbf.io.genotypes.marker_maps import MarkerMap, is_unheaded, markers_of, role_of, roles_among
from gwasbf.io.genotypes.matrix_layout import MatrixLayout, find_matrix_layout, look_like_calls
from gwasbf.io.genotypes.number_calls import NumberCalls
from gwasbf.io.genotypes.sample_files import labelled_samples
from gwasbf.io.genotypes.sites import batches
from gwasbf.io.spool import Spool, open_spool
from gwasbf.io.tables.cells import Column
from gwasbf.options.genotypes import SAMPLES, GenotypeFiles
from gwasbf.options.kinds import TableSource, is_frame, paths_among

_MOST_BANDS = 256  # of SNPs, in which a matrix with samples in its rows is turned
_LOOKED_AT = 2000  # of the rows' labels


class _Reader:
    """One pass puts the cells aside, since their coding and the SNPs' alleles need them all."""

    def __init__(self, grid: Grid, layout: MatrixLayout, files: GenotypeFiles, spool: Spool):
        self._grid, self._layout, self._spool = grid, layout, spool
        self._names = grid.names[layout.n_labels :]
        self._bands: dict[int, list[int]] = defaultdict(list)  # tickets of each run of SNPs
        self._labels: dict[str, list[pa.Array]] = defaultdict(list)  # by role
        self._lines: list[np.ndarray] = []
        self._map_rows: dict[str, Column] = {}
        stated = grid.origin, files.missing_call, files.ploidy
        self.calls: LetterCalls | NumberCalls = NumberCalls(*stated, files.matrix_coding)
        if layout.has_letters:
            files.refuse(
                ["matrix_coding"], f"applies only to numbers, and {grid.origin} has letters"
            )
            self.calls = LetterCalls(*stated)

    def _across(self, name: str, cells: pa.Array) -> Column:
        """A row, as the column that it would be in a map."""
        numbers = np.arange(len(cells)) + self._layout.n_labels + 1
        return Column(self._grid.origin, name, cells, numbers, "column")

    def _without_map_rows(self, strip: Strip) -> Strip:
        """With samples in the rows, the map may stand in those below the header."""
        labels = strip.labels[self._layout.columns["iid"]][:4].to_pylist()
        labels = list(itertools.takewhile(role_of, labels))
        roles = roles_among(labels)
        if len(roles) < 2 and roles.keys().isdisjoint(("chrom", "pos", "alleles")):
            return strip  # a line may be called CM or REF
        self._map_rows = {r: self._across(labels[at], strip.row(at)) for r, at in roles.items()}
        return strip.take(slice(len(labels), None))

    def read_cells(self) -> None:
        by_sample = self._layout.rows == SAMPLES
        width = max(len(self._names) // _MOST_BANDS, _MOST_BANDS)
        for strip in self._grid.strips(self._layout.n_labels):
            strip = self._without_map_rows(strip) if by_sample and not self._lines else strip
            if not len(strip.lines):
                continue
            numbers = self.calls.numbers(strip)
            for start in range(0, len(self._names), width) if by_sample else ():
                self._bands[start].append(self._spool.put(numbers[:, start : start + width]))
            if not by_sample:
                self._bands[len(self._bands)].append(self._spool.put(numbers.T))
            self._lines.append(strip.lines)
            for role, at in self._layout.columns.items():
                self._labels[role].append(strip.labels[at])
        if not self._lines:
            raise GwasbfError(f"{self._grid.origin} has no calls below its names")

    def _columns(self) -> dict[str, Column]:
        grid, lines, columns = self._grid, np.concatenate(self._lines), {}
        for role, at in self._layout.columns.items():
            name, cells = grid.names[at] or f"number {at + 1}", pa.concat_arrays(self._labels[role])
            columns[role] = Column(grid.origin, name, cells, lines, grid.unit)
        ids = columns.get("iid") or columns.get("snp")
        if ids and look_like_calls(first := ids.cells[:_LOOKED_AT].to_pylist()):
            raise GwasbfError(
                f"{grid.origin}: its first column holds calls ({some(first, 3)}), where the IDs of "
                "the rows should be; add them"
            )
        return columns

    def samples_and_map(self) -> tuple[Samples, dict[str, Column]]:
        columns, header = self._columns(), self._across("names", pa.array(self._names, pa.string()))
        if self._layout.rows != SAMPLES:
            return labelled_samples({"iid": header}), columns
        samples = labelled_samples(columns)
        if is_unheaded(self._grid.names[self._layout.columns["iid"]]) and samples.iid.tolist() in (
            list(map(str, range(first, first + len(samples)))) for first in (0, 1)
        ):
            log.warning(
                f"{samples.origin}: the samples' IDs have no heading, and only number the rows. "
                "Check that the other tables number the samples alike."
            )
        return samples, self._map_rows | {"snp": header}

    def numbers(self) -> Iterator[np.ndarray]:
        """SNPs × samples, in order."""
        for tickets in self._bands.values():
            parts = list(map(self._spool.get, tickets))
            if isinstance(self.calls, NumberCalls):
                parts = list(map(self.calls.floats, parts))
            band = np.concatenate(parts).T
            yield from (np.ascontiguousarray(band[rows]) for rows in batches(*band.shape))


def _markers(columns: dict[str, Column], size: int, marker_map: MarkerMap | None) -> pa.Table:
    origin, own = next(iter(columns.values())).origin, markers_of(columns, size)
    if marker_map is None:
        return own
    if "chrom" in columns:
        raise UsageError(f"--map: {origin} has a map of its own; leave out one of the two")
    placed = marker_map.place(own["snp"], origin)
    if {"alt", "counted", "alleles"}.isdisjoint(columns):
        return placed
    return own.set_column(0, "chrom", placed["chrom"]).set_column(1, "pos", placed["pos"])


def _hold(reader: _Reader, markers: pa.Table, held: HeldRows) -> None:
    calls, start = reader.calls, 0
    for numbers in reader.numbers():
        (part,) = markers.slice(start, len(numbers)).combine_chunks().to_batches()
        start += len(numbers)
        if isinstance(calls, LetterCalls):
            held.add(*calls.decode(numbers, part), calls.ploidy == 2)
        else:
            columns = part.select(VARIANT_SCHEMA.names).columns
            held.add(columns, calls.dosages(numbers), calls.are_hard_calls)


def _open_matrix(
    source: TableSource, files: GenotypeFiles, marker_map: MarkerMap | None, means: Means
) -> HeldSource:
    with open_spool() as spool:
        with open_grid(source) as grid:
            layout = find_matrix_layout(grid, files.matrix_rows, marker_map)
            if isinstance(source, str) and layout.has_letters and is_hapmap_header(grid.names):
                raise GwasbfError(f"{source} is a HapMap file; give it with --hapmap")
            reader = _Reader(grid, layout, files, spool)
            reader.read_cells()
        samples, columns = reader.samples_and_map()
        markers = _markers(columns, len(next(iter(columns.values())).cells), marker_map)
        calls, held = reader.calls, HeldRows(samples, means)
        coding = calls.settle_coding() if isinstance(calls, NumberCalls) else None
        _hold(reader, markers, held)
    rows = "samples" if layout.rows == SAMPLES else "SNPs"
    said = [f"{grid.origin} has {rows} in its rows, {layout.reason}."]
    said.append(f"Its calls start in the column {grid.names[layout.n_labels]!r}.")
    said.append(calls.report() if isinstance(calls, LetterCalls) else str(coding))
    if coding and markers["effect_allele"][0].as_py() == COUNTED:
        said.append(f"It does not name the allele that it counts, which is called `{COUNTED}`.")
    elif coding:
        first = markers.slice(0, 1).to_pylist()[0]
        said.append(f"At {first['snp']}, it is taken to count {first['effect_allele']}.")
    if not marker_map and "chrom" not in columns:
        said.append("It has no map, so its SNPs are on chromosome 0; give one with --map.")
    log.info(" ".join(said))
    found = held.source((grid.origin, *paths_among(files.map)), calls.ploidy)
    if is_frame(source) or is_frame(files.map):
        found.take_checksum()
    return found


def open_matrices(
    sources: list[TableSource], files: GenotypeFiles, wanted: Wanted
) -> list[HeldSource]:
    marker_map = None if files.map is None else MarkerMap(files.map)
    return [_open_matrix(source, files, marker_map, wanted.means) for source in sources]
