"""Where a matrix's SNPs lie, and their alleles: from a map, or from columns beside the calls."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.alleles import COUNTED, OTHER
from gwasbf.core.arrays import as_bools
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.io.tables.cells import Column
from gwasbf.io.tables.header import fold
from gwasbf.io.tables.reader import read_table
from gwasbf.io.tables.sample_tables import ROW_LABELS
from gwasbf.options.kinds import TableSource

HAPMAP_EXTRAS = (
    "strand",
    "assembly",
    "center",
    "protlsid",
    "assaylsid",
    "panellsid",
    "panel",
    "qccode",
)
_HEADINGS = {
    "snp": "snp snps snpid snpname marker markers markerid markername rs rsid locus variant",
    "chrom": "chrom chr chromosome lg linkagegroup",
    "pos": "pos position bp posbp positionbp physicalposition bpposition physpos",
    "alleles": "alleles",
    "ref": "ref otherallele",
    "alt": "alt effectallele",
    "counted": "counted countedallele",
    "unused": " ".join(["cm poscm positioncm mb maf callrate", *HAPMAP_EXTRAS]),
}
_ROLES = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split()}
_FLOAT = re.compile(r"[0-9]{1,4}(?:\.[0-9]+|(?:\.[0-9]+)?[eE]\+0?[0-3])")
_PLINK_MAP = {"chrom": 0, "snp": 1, "pos": 3}


def plain_heading(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def is_unheaded(name: str) -> bool:
    """R and pandas make up a heading for the row names of a file that they read."""
    return fold(name) in ROW_LABELS or name == "Unnamed: 0"


def role_of(name: str) -> str | None:
    return _ROLES.get(plain_heading(name))


def roles_among(names: Sequence[str]) -> dict[str, int]:
    """The first column in each role."""
    return {role: at for at, name in reversed([*enumerate(names)]) if (role := role_of(name))}


def _texts(column: Column | None, size: int, otherwise: str) -> pa.Array:
    if column is None:
        return pa.repeat(otherwise, size)
    return pc.if_else(column.missing(), otherwise, column.cells)


def _chromosomes(labels: pa.Array) -> pa.Array:
    """A column with a gap is saved as floats, and 23.0 is then still X."""
    encoded = labels.dictionary_encode()
    plain = [
        str(int(float(label))) if _FLOAT.fullmatch(label) and float(label) % 1 == 0 else label
        for label in encoded.dictionary.to_pylist()
    ]
    return pa.array(plain, pa.string()).take(encoded.indices)


def _positions(column: Column | None, size: int) -> np.ndarray:
    if column is None:
        return np.zeros(size, np.int64)
    known = replace(column, cells=_texts(column, size, "0"))
    return known.positions("is not a whole number of base pairs; for centimorgans, multiply by 1e6")


def markers_of(columns: Mapping[str, Column], size: int) -> pa.Table:
    """From columns by role: VARIANT_SCHEMA's, and the `alleles` that are listed, such as A/G."""
    effect, other = columns.get("alt"), columns.get("ref")
    if "counted" in columns:  # PLINK calls the other one ALT
        effect, other = columns["counted"], effect or other
    pair = _texts(other, size, OTHER), _texts(effect, size, COUNTED)
    alleles = columns.get("alleles")
    return pa.table(
        {
            "chrom": _chromosomes(_texts(columns.get("chrom"), size, "0")),
            "pos": _positions(columns.get("pos"), size),
            "snp": _texts(columns.get("snp"), size, "."),
            "effect_allele": pair[1],
            "other_allele": pair[0],
            "alleles": alleles.cells if alleles else pc.binary_join_element_wise(*pair, "/"),
        }
    )


class MarkerMap:
    def __init__(self, source: TableSource) -> None:
        table = read_table(source, column_names=("chrom", "chr", "chromosome"), what="map")
        roles = roles_among(table.names)
        if "chrom" not in roles and len(table.names) == 4 and table.origin.endswith(".map"):
            table, roles = read_table(source, header=False), _PLINK_MAP
        if "chrom" not in roles or not len(table):
            raise GwasbfError(
                f"{table.origin}: a map has a row for each SNP, below a header such as snp, chrom, "
                f"pos; its columns are {some(table.names, 6)}"
            )
        if "snp" not in roles:
            free = (at for at, name in enumerate(table.names) if not role_of(name))
            at = min(free, key=lambda at: is_unheaded(table.names[at]), default=None)
            if at is None:
                raise GwasbfError(f"{table.origin}: no column names the SNPs; add one called snp")
            # Beside row names, another column is the SNPs' only if it comes before the places.
            roles["snp"] = at if at < roles["chrom"] or not is_unheaded(table.names[0]) else 0
        if "pos" not in roles:
            log.warning(f"{table.origin} has no column pos of base pairs, so every position is 0.")
        self.origin, columns = table.origin, {role: table.column(at) for role, at in roles.items()}
        self._markers = markers_of(columns, len(table))
        self.snps = columns["snp"].cells
        repeated = pc.index_in(self.snps, self.snps).to_numpy() != np.arange(len(table))
        columns["snp"].refuse(repeated, "is repeated; give each SNP one row")

    def share_of(self, names: Sequence[str]) -> float:
        """Of these names, that are its SNPs'."""
        return float(as_bools(pc.is_in(pa.array(names, pa.string()), self.snps)).mean())

    def place(self, snps: pa.ChunkedArray, origin: str) -> pa.Table:
        """As `markers_of`, for a matrix's SNPs."""
        rows = pc.index_in(snps, self.snps)
        if rows.null_count == len(snps):
            raise GwasbfError(
                f"{self.origin} has none of the SNPs of {origin}: it has "
                f"{some(self.snps[:4].to_pylist(), 3)}, and the matrix "
                f"{some(snps[:4].to_pylist(), 3)}; spell them alike"
            )
        if rows.null_count:
            absent = snps.filter(rows.is_null())[:4].to_pylist()
            log.warning(
                f"{self.origin} lacks {counted(rows.null_count, 'SNP')} of {origin} "
                f"({some(absent, 3)}). Those are put on chromosome 0, with no position."
            )
        markers = pa.concat_tables([self._markers, markers_of({}, 1)])
        return markers.take(rows.fill_null(len(self.snps))).set_column(2, "snp", snps)
