"""Genes from a GFF3, GTF or BED file, as `chrom`, `start`, `end` and `name`, counting from 1.

A GFF3 or GTF file also gives `strand`.
"""

import os
import re
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.io.bed_intervals import LONGEST_INTRON, interval_name, read_intervals
from gwasbf.io.tables.cells import Column
from gwasbf.io.text_lines import Chunk, open_bytes, origin_of, read_chunks
from gwasbf.options.kinds import TableSource

_FEATURE = r"^[^\t#][^\t]*\t[^\t]*\t[^\t]+\t[^\t]+\t[^\t]+\t[^\t]*\t[-+.?]\t[.012]\t"
_GENE = r"(?i)^(.*_gene|gene|pseudogene)$"
_NOT_A_ROW = r"^(#|\s*$|(track|browser)\s)"
_ATTRIBUTE = re.compile(r'([^\s=;]+)(?:=([^;]*)|\s+"([^"]*)"|\s+([^\s;]+))')
_NAME_KEYS = ("gene_name", "Name", "gene", "gene_id", "ID")


def _attributes(text: str) -> dict[str, str]:
    found = _ATTRIBUTE.findall(text)
    return {key: unquote(gff).strip() or gtf or bare for key, gff, gtf, bare in found}


def _features(chunk: Chunk, origin: str) -> tuple[pa.Table, bool]:
    """The chunk's features, and whether the sequences that end a GFF3 file have begun."""
    lines = chunk.lines()
    last = pc.index(pc.or_(pc.starts_with(lines, "##FASTA"), pc.starts_with(lines, ">")), True)
    lines = lines if last.as_py() < 0 else lines[: last.as_py()]
    rows = np.flatnonzero(pc.invert(pc.match_substring_regex(lines, _NOT_A_ROW)))
    lines = lines.take(rows)
    if (wrong := pc.index(pc.match_substring_regex(lines, _FEATURE), False).as_py()) >= 0:
        raise GwasbfError(
            f"{origin}, line {chunk.first_line + rows[wrong]}: a GFF3 or GTF row has nine "
            "tab-separated columns; give the file as it was published, or a BED file"
        )
    cells = pc.split_pattern(lines, "\t", max_splits=8)
    fields = {"chrom": 0, "type": 2, "start": 3, "end": 4, "strand": 6, "attributes": 8}
    columns = {name: pc.list_element(cells, index) for name, index in fields.items()}
    if pc.any(pc.starts_with(columns["attributes"], '"')).as_py():  # as spreadsheets save a GTF
        unwrapped = pc.replace_substring_regex(columns["attributes"], r'^"(.*)"\s*$', r"\1")
        columns["attributes"] = pc.replace_substring(unwrapped, '""', '"')
    for name in ("start", "end"):
        column = Column(origin, name, columns[name], chunk.first_line + rows)
        columns[name] = column.positions("is not a position; give a whole number")
    return pa.table(columns), last.as_py() >= 0


def _attribute(features: pa.Table, key: str) -> pa.ChunkedArray:
    found = pc.extract_regex(features["attributes"], rf'(?:^|;)\s*{key} +"?(?P<id>[^";]+)')
    return pc.struct_field(found, "id")


def _spans(parts: pa.Table, keys: list[str], place: Ints) -> pa.Table:
    """One row for the parts that share a chromosome, the `keys` and a `place`."""
    measures = [("start", "min"), ("end", "max"), ("strand", "first"), ("attributes", "first")]
    grouped = parts.append_column("place", pa.array(place)).group_by(
        ["chrom", *keys, "place"], use_threads=False
    )
    spans = grouped.aggregate(measures).drop_columns("place")
    return spans.rename_columns({f"{name}_{how}": name for name, how in measures})


def _pieces_of_transcripts(features: pa.Table) -> pa.Table:
    """Fewer rows to keep than the exons. No piece holds a gap that is too long for an intron."""
    parts = features.append_column("gene", _attribute(features, "gene_id"))
    parts = parts.append_column("transcript", _attribute(features, "transcript_id").fill_null(""))
    parts = parts.filter(pc.is_valid(parts["gene"]))
    return _spans(parts, ["gene", "transcript"], parts["start"].to_numpy() // LONGEST_INTRON)


def _joined(parts: pa.Table, keys: list[str], gap: int) -> pa.Table:
    """Parts with the same keys become one span wherever at most `gap` bases lie between them."""
    places = np.empty(len(parts), np.int64)
    last: dict[tuple[str, ...], tuple[int, int]] = {}
    owners = list(zip(*(parts[key].to_pylist() for key in ("chrom", *keys)), strict=True))
    starts, ends = parts["start"].to_pylist(), parts["end"].to_pylist()
    for row in np.argsort(starts, kind="stable").tolist():
        place, reach = last.get(owners[row], (row, ends[row]))
        places[row] = place if starts[row] <= reach + 1 + gap else row
        last[owners[row]] = places[row], max(reach, ends[row])
    return _spans(parts, keys, places)


def _genes_of_exons(pieces: pa.Table) -> pa.Table:
    """Many GTF files have no rows for genes, and UCSC's give every copy of one the same gene_id."""
    return _joined(_joined(pieces, ["gene", "transcript"], LONGEST_INTRON), ["gene"], 0)


def _read_annotation(path: str) -> pa.Table:
    origin, genes, spans = origin_of(path), [], []
    with open_bytes(path) as stream:
        for chunk in read_chunks(stream, origin):
            features, finished = _features(chunk, origin)
            genes.append(features.filter(pc.match_substring_regex(features["type"], _GENE)))
            if not any(map(len, genes)):
                spans.append(_pieces_of_transcripts(features))
            if finished:
                break
    if not any(map(len, genes + spans)):
        raise GwasbfError(f"{origin} has no feature of type gene, nor any gene_id; give genes")
    whole = any(map(len, genes))
    found = pa.concat_tables(genes) if whole else _genes_of_exons(pa.concat_tables(spans))
    names = []
    for row in found.to_pylist():
        known = _attributes(row["attributes"])
        name = next((known[key] for key in _NAME_KEYS if known.get(key)), None)
        names.append(name or interval_name(row["chrom"], row["start"] - 1, row["end"]))
    genes = found.select(["chrom", "start", "end"]).append_column("name", pa.array(names))
    return genes.append_column("strand", found["strand"])


def _is_annotation(path: str) -> bool:
    if re.search(r"(?i)\.(gff3?|gtf)(\.b?gz)?$", path):
        return True
    if re.search(r"(?i)\.(bed|xlsx)(\.b?gz)?$", path):
        return False
    if not os.path.isfile(path) and (path == "-" or os.path.exists(path)):
        raise GwasbfError(f"--genes {path}: a pipe has no name to show its format; give the file")
    with open_bytes(path) as stream:
        first = next(read_chunks(stream, origin_of(path)), None)
    return first is not None and (
        first.text.startswith(b"##gff")
        or pc.any(pc.match_substring_regex(first.lines(), _FEATURE)).as_py()
    )


def read_genes(source: TableSource) -> pa.Table:
    """A DataFrame is read as BED."""
    if isinstance(source, str) and _is_annotation(source):
        return _read_annotation(source)
    genes = read_intervals(source)
    return genes.set_column(1, "start", pc.add(genes["start"], 1))
