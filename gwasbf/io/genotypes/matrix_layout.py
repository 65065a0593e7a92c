"""Which way a genotype matrix lies, and which of its columns label the rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from gwasbf.core.errors import GwasbfError
from gwasbf.io.genotypes.grids import Grid
from gwasbf.io.genotypes.letter_calls import is_letter_call
from gwasbf.io.genotypes.marker_maps import (
    MarkerMap,
    is_unheaded,
    plain_heading,
    role_of,
    roles_among,
)
from gwasbf.io.genotypes.number_calls import is_number_call
from gwasbf.io.tables.cells import MISSING_WORDS
from gwasbf.options.genotypes import SAMPLES, SNPS

MOST_LABELS = 12  # columns before the calls
_SAMPLE_HEADING = re.compile(
    r"(taxa|taxon|sample|line|ind|indiv|individual|accession|genotype|variety|clone|strain|animal"
    r"|entry|germplasm)s?(id|name)?|[gi]id"
)
_SMALL_NUMBER = re.compile(r"-?\d(\.\d+)?")
_PEDIGREE = ("fid", "iid", "pat", "mat", "sex", "phenotype")  # as plink --recode A writes them
_SNP_SUMMARIES = ("maf", "callrate")  # whose values look like dosages
_TASSEL_CORNER = "<marker>"  # which heads the row of SNPs, and not a column of them
_LOOKED_AT = 2000  # cells of a row


@dataclass(frozen=True)
class MatrixLayout:
    rows: str  # SAMPLES or SNPS
    reason: str  # for the log
    n_labels: int
    columns: dict[str, int]  # by role: those of a map, or `iid`, `fid` and `sex`
    has_letters: bool


def look_like_calls(names: Sequence[str]) -> bool:
    """Where a matrix lacks its header or its IDs, the first calls stand in their place."""
    known = [name for name in names if name not in MISSING_WORDS]
    distinct = set(known)
    if not all(_SMALL_NUMBER.fullmatch(name) or is_letter_call(name) for name in distinct):
        return False
    return len(distinct) < len(known) > 2 or any("." in name for name in distinct)


def _is_sample_heading(name: str) -> bool:
    return bool(_SAMPLE_HEADING.fullmatch(plain_heading(name))) or name.lower() == _TASSEL_CORNER


def _id_column(grid: Grid) -> int:
    """The first, unless it is empty or has R's row numbers, and the next has the IDs."""
    at = 0
    while at + 2 < len(grid.names) and is_unheaded(grid.names[at]):
        own, following = ([row[i] for row in grid.head if i < len(row)] for i in (at, at + 1))
        words = [word for word in following if word not in MISSING_WORDS]
        name = grid.names[at + 1]
        is_named = role_of(name) == "snp" or _is_sample_heading(name)
        is_named |= plain_heading(name) in ("id", "fid", "name")
        has_text = any(map(str.isalpha, "".join(words))) and not any(map(is_letter_call, words))
        if any(own) and not (
            is_named or (has_text and not role_of(name) and all(map(str.isdecimal, own)))
        ):
            break
        at += 1
    return at


def _orientation(grid: Grid, first: int, marker_map: MarkerMap | None) -> tuple[str, str]:
    names, labels = grid.names, [row[first] for row in grid.head if first < len(row)]
    if "chrom" in roles_among(names[:MOST_LABELS]):
        return SNPS, "by its map's columns"
    if "chrom" in roles_among(labels[:2]):
        return SAMPLES, "by its map's rows"
    if marker_map:
        across, down = marker_map.share_of(names[first + 1 :]), marker_map.share_of(labels)
        if (across > 0) != (down > 0):
            return SAMPLES if across else SNPS, "by the map's names"
    reason = f"by the heading {names[first]!r}"
    if _is_sample_heading(names[first]) or plain_heading(names[first]) == "fid":
        return SAMPLES, reason
    if role_of(names[first]) == "snp":
        return SNPS, reason
    raise GwasbfError(
        f"{grid.origin}: nothing shows whether its rows, such as {labels[0][:60]!r}, are samples "
        f"or SNPs; give --matrix-rows {SAMPLES} or --matrix-rows {SNPS}"
    )


def _kind_of_calls(grid: Grid, at: int) -> str | None:
    words = {row[at] for row in grid.head if at < len(row)} - {*MISSING_WORDS, "N", "NN", "-", "--"}
    if all(map(_SMALL_NUMBER.fullmatch, words)):
        return "numbers"
    return "letters" if all(map(is_letter_call, words)) else None


def _last_map_column(grid: Grid, first: int) -> int:
    """A line may be called CM or REF. It then has calls, as the line before it has."""
    last = first
    for at, name in enumerate(grid.names[:MOST_LABELS]):
        if at > first and role_of(name):
            kind = _kind_of_calls(grid, at)
            is_line = kind and at > last + 1 and kind == _kind_of_calls(grid, at - 1)
            last = last if is_line and plain_heading(name) not in _SNP_SUMMARIES else at
    return last


def _columns(grid: Grid, first: int, rows: str) -> tuple[dict[str, int], int]:
    """By role, and how many columns hold no calls."""
    names = grid.names[:MOST_LABELS]
    if rows == SAMPLES:
        headings, stop = list(map(plain_heading, names)), first + 1
        while stop < len(names) and headings[stop] in _PEDIGREE:
            stop += 1
        return {"iid": first} | {headings[at]: at for at in range(first, stop)}, stop
    stop = _last_map_column(grid, first) + 1
    columns = roles_among(names[:stop])
    if "snp" not in columns:
        named = [at for at in range(first, stop) if plain_heading(names[at]) in ("id", "name")]
        if named or not role_of(names[first]):
            columns["snp"] = min(named, default=first)
    return columns, stop


def find_matrix_layout(grid: Grid, rows: str | None, marker_map: MarkerMap | None) -> MatrixLayout:
    first = _id_column(grid)
    if not grid.head or look_like_calls(grid.names[first + 1 :][:_LOOKED_AT]):
        raise GwasbfError(
            f"{grid.origin}: a matrix has a row of names, of the samples or the SNPs, and then the "
            "rows of calls; add the names"
        )
    rows, reason = (rows, "by --matrix-rows") if rows else _orientation(grid, first, marker_map)
    columns, n_labels = _columns(grid, first, rows)
    if n_labels >= len(grid.names):
        raise GwasbfError(f"{grid.origin} has no column of calls; check its separators")
    cells = [
        cell for row in grid.head for cell in row[n_labels:][:_LOOKED_AT] if not role_of(row[first])
    ]
    letters = sum(map(is_letter_call, cells))
    has_letters = letters > is_number_call(pa.array(cells, pa.string())).sum()
    return MatrixLayout(rows, reason, n_labels, columns, bool(has_letters))
