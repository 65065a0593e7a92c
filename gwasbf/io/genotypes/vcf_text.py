"""A VCF's header, and the checks that htslib leaves out."""

import io
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.alleles import ANY_OTHER
from gwasbf.core.arrays import Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.io.compression import BGZF_END
from gwasbf.io.genotypes.columns import opened
from gwasbf.io.genotypes.sites import Sites
from gwasbf.io.genotypes.text_pieces import LONGEST_BLOCK, LONGEST_LINE, unpacked
from gwasbf.io.genotypes.vcf_fields import fields_to_read, format_keys
from gwasbf.io.genotypes.vcf_records import EVIDENCE_FIELDS
from gwasbf.options.genotypes import MOST_PLOIDY

FIXED_FIELDS = 9
READ_AHEAD_BYTES = 1 << 20  # more than a block and the buffers before it
BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{8}BC\x02\x00(..)", re.DOTALL)
NO_ALT = (".", *ANY_OTHER)
_PROBED_LINES, _PROBED_BYTES = 1000, 1 << 20
_PIECE_BYTES = 1 << 13
_CALL = re.compile(rb"\t[/|]?([\d.]+(?:[/|][\d.]+)*)")
_END = re.compile(rb"(?:^|;)END=([0-9]{1,18})(?:;|$)")


class Listing(NamedTuple):
    sites: Sites
    layouts: Counter[tuple[bytes, bytes]]  # records, by chromosome and FORMAT column
    reference_blocks: Ints  # of each in a gVCF, its site and its last position

    def numeric_fields(self, asked: str | None) -> set[str]:
        """Only those that are read, so that a fault in another stops nothing."""
        formats = {fields for _, fields in self.layouts}
        read = {key for fields in formats for key in fields_to_read(format_keys(fields), asked)}
        alts = self.sites.variants["effect_allele"]
        is_gvcf = pc.any(pc.is_in(alts, pa.array(ANY_OTHER))).as_py()
        return read.union(EVIDENCE_FIELDS if is_gvcf else ()) - {"GT"}


class Query(NamedTuple):
    """Some base pairs of a chromosome, and a virtual offset before their records."""

    label: str
    start: int
    end: int
    offset: int


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    """Read many at a time, since a draft assembly has a header line for each contig."""
    pieces = iter(lambda: file.read(_PIECE_BYTES) + file.readline(LONGEST_LINE), b"")
    return itertools.chain.from_iterable(map(io.BytesIO, pieces))


def text_version(path: str) -> tuple[int, ...] | None:
    """Of a VCF file, or None for BCF."""
    with unpacked(path) as file:
        start = file.read(32)
    if start.startswith(b"BCF\2"):
        return None
    if not (stated := re.match(rb"##fileformat=VCFv?([0-9.]*)", start)):
        raise GwasbfError(
            f"{path}: not BCF, nor VCF, whose first bytes are ##fileformat=VCF "
            "(with no byte order mark); only gzip and bgzip can compress it"
        )
    return tuple(map(int, re.findall(rb"[0-9]+", stated[1])))


def check_end(path: str, is_bcf: bool) -> None:
    """A BGZF file ends in an empty block. Nothing else shows a cut between two blocks."""
    with opened(path) as file:
        if not BGZF_HEADER.match(file.read(len(BGZF_END))):
            return
        start = file.seek(max(0, os.fstat(file.fileno()).st_size - LONGEST_BLOCK))
        tail = file.read()
    last = max(BGZF_HEADER.finditer(tail), key=re.Match.start, default=None)
    is_whole = last and last.start() + int.from_bytes(last[1], "little") + 1 == len(tail)
    if is_whole and tail.endswith(bytes(4)):  # the length of its contents
        return
    if is_bcf:
        raise GwasbfError(
            f"{path} has no end marker, so nothing shows that it is whole; copy it again"
        )
    if last:
        check_blocks(path, range(start + last.start(), start + len(tail)))
    raise GwasbfError(
        f"{path} lacks bgzip's end marker, so nothing shows that it is whole; copy it again or, "
        "if it is whole, compress it again with bgzip"
    )


def sample_ids(path: str) -> list[str]:
    """From the header, which is text in BCF too. htslib refuses repeats without naming them."""
    with unpacked(path) as file:
        header = next((line for line in _lines(file) if line.startswith(b"#CHROM")), b"")
    ids = header.decode(errors="replace").rstrip().split("\t")[FIXED_FIELDS:]
    if not ids:
        raise GwasbfError(f"{path}: no #CHROM line that names the samples, between tabs")
    return ids


def check_blocks(path: str, starts: range) -> None:
    """Test the checksums of the compressed blocks that start within these bytes."""
    with unpacked(path, starts.start) as file:
        end = starts.stop + READ_AHEAD_BYTES
        while file.read(1 << 20) and os.lseek(file.fileno(), 0, os.SEEK_CUR) < end:
            pass


def _check_unended(line: bytes, n_samples: int, where: str) -> None:
    """A last line without a line break is read, unless it shows that more should follow."""
    cells = line.rstrip(b"\r").split(b"\t")[FIXED_FIELDS:]
    if len(cells) < n_samples or not cells[n_samples - 1]:
        raise GwasbfError(f"{where}: cut short before its last sample; copy the file again")
    *others, last = (len(re.findall(rb"(?<=.)[/|:,]", cell)) for cell in cells[:n_samples])
    # `0/1` cut to `0` is still a valid call.
    if last < min(others, default=0) and not cells[n_samples - 1].startswith(b"."):
        raise GwasbfError(
            f"{where}: the line has no line break, and its last sample has fewer values than any "
            "other; copy the file again or, if it is whole, add the line break"
        )
    log.warning(
        f"{where}: the last line has no line break. It is read as it stands, so check that the "
        "file is whole."
    )


def block_end(info: bytes) -> int:
    stated = _END.search(info)
    return int(stated[1]) if stated else 0


def check_line(line: bytes, n_samples: int, where: str) -> None:
    if not line.endswith(b"\n"):
        _check_unended(line, n_samples, where)
        line += b"\n"
    found = line.count(b"\t") + 1 - line.endswith((b"\t\n", b"\t\r\n"))
    if found != FIXED_FIELDS + n_samples:
        raise GwasbfError(
            f"{where}: expected {FIXED_FIELDS + n_samples:,} fields between tabs, "
            f"as in the header, and found {found:,}"
        )
    pos = line.split(b"\t", 2)[1]
    if not pos.isdigit() or len(pos) > 18:
        raise GwasbfError(f"{where}: the position must be written in digits, such as 100000")


def header_text(path: str) -> bytes:
    lines = []
    with unpacked(path) as file:
        for line in _lines(file):
            lines.append(line)
            if line.startswith(b"#CHROM"):
                break
    return b"".join(lines)


def record_lines(path: str) -> Iterator[bytes]:
    with unpacked(path) as file:
        yield from (line for line in _lines(file) if not line.startswith(b"#"))


def shown_ploidy(lines: Iterable[bytes]) -> int:
    """That of most calls in the first record that is not haploid. Otherwise 1."""
    size = 0
    for line in itertools.islice(lines, _PROBED_LINES):
        *_, fields, samples = (b"\t" + line).split(b"\t", FIXED_FIELDS + 1)
        if re.match(rb"GT\b", fields):
            sizes = Counter[int]()
            for call, count in Counter(_CALL.findall(b"\t" + samples[:_PROBED_BYTES])).items():
                if call.strip(b"./|"):  # some writers put ./. for a missing call of any ploidy
                    sizes[len(re.split(rb"[/|]", call))] += count
            if several := [n for n, _ in sizes.most_common() if n > 1]:
                return min(several[0], MOST_PLOIDY)
        if (size := size + len(line)) > _PROBED_BYTES:
            break
    return 1


def omits_calls(line: bytes) -> bool:
    """Whether GT is a later field, which no sample reaches. htslib would end the process."""
    fields, samples = line.split(b"\t", FIXED_FIELDS)[-2:]
    if b"GT" not in (keys := fields.split(b":")) or keys[0] == b"GT":
        return False
    return all(cell.count(b":") < keys.index(b"GT") for cell in samples.split(b"\t"))


def without_first_phase(line: bytes) -> bytes:
    """From version 4.4 a call may be `|0|1`, which htslib reads only from its version 1.22."""
    return line.replace(b"\t|", b"\t").replace(b"\t/", b"\t")
