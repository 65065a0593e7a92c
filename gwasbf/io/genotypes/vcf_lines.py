"""Some lines of a VCF: their columns, and the genotypes of those that need no help from htslib."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.alleles import ANY_OTHER
from gwasbf.core.arrays import Bools, Bytes, Ints
from gwasbf.core.genotypes import Block, empty_calls
from gwasbf.io.genotypes.sites import batches
from gwasbf.io.genotypes.text_pieces import Piece
from gwasbf.io.genotypes.vcf_fields import OTHER_DOSAGES, fields_to_read, format_keys
from gwasbf.io.genotypes.vcf_records import EVIDENCE_FIELDS
from gwasbf.kernels import vcf
from gwasbf.kernels.packed import dense, pack

_LINES_AT_ONCE = 4096
_KINDS = {"Integer": vcf.INTEGERS, "Float": vcf.FLOATS, "String": vcf.TEXT}
_UNDECLARED = dict.fromkeys(("DS", *OTHER_DOSAGES, *EVIDENCE_FIELDS), "Float")


@dataclass(frozen=True)
class Lines:
    piece: Piece
    rows: Ints  # from `split_lines`

    @classmethod
    def of(cls, piece: Piece) -> "Lines":
        text, at = np.frombuffer(piece.text, np.uint8), piece.start
        found = [np.empty((0, vcf.N_ALTS + 1), np.int64)]
        while at < piece.stop:
            rows = np.empty((_LINES_AT_ONCE, vcf.N_ALTS + 1), np.int64)
            found.append(rows[: vcf.split_lines(text, at, piece.stop, rows)])
            at = int(found[-1][-1, vcf.NEXT])
        return cls(piece, np.concatenate(found))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def text(self) -> Bytes:
        return np.frombuffer(self.piece.text, np.uint8)

    def take(self, rows: np.ndarray | slice) -> "Lines":
        return replace(self, rows=self.rows[rows])

    def line(self, row: int) -> bytes:
        """As the file has it, so perhaps with no line break."""
        start, stop = self.rows[row, [vcf.CHROM, vcf.NEXT]]
        return self.piece.text[start : min(stop, self.piece.stop)]

    def column(self, column: int) -> pa.Array:
        """One of the first nine, as bytes."""
        starts = self.rows[:, column]
        lengths = np.maximum(self.rows[:, column + 1] - 1 - starts, 0)
        offsets = np.zeros(len(self) + 1, np.int32)
        np.cumsum(lengths, out=offsets[1:])
        places = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.text[places])]
        return pa.Array.from_buffers(pa.binary(), len(self), buffers)

    def has_among(self, column: int, texts: tuple[str, ...]) -> Bools:
        listed = pa.array(texts, pa.binary())
        return pc.is_in(self.column(column), listed).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class LineDecoder:
    n_samples: int
    asked: str | None
    types: Mapping[str, str]  # of the FORMAT keys that the header declares
    ploidy: int = 2

    def _kinds(self, fields: bytes) -> list[int]:
        """What each field holds, or nothing if such records are left to htslib."""
        if self.ploidy > 2:
            return []
        keys, types = format_keys(fields), _UNDECLARED | dict(self.types)
        read = fields_to_read(keys, self.asked)
        declared = {key: types.get(key, "String") for key in keys}
        kinds = {key: _KINDS.get(kind) for key, kind in declared.items()}
        if "GT" in read:
            kinds["GT"] = vcf.CALL if keys[0] == "GT" and kinds["GT"] == vcf.TEXT else None
        if "DS" in read:
            kinds["DS"] = vcf.DOSAGE if kinds["DS"] == vcf.FLOATS else None
        usable = [kind for key, kind in kinds.items() if kind and key.isidentifier()]
        return usable if read and {*read} <= {"GT", "DS"} and len(usable) == len(keys) else []

    def _plan(self, lines: Lines, which: Ints, alts: Ints) -> tuple[Ints, Bytes, Bools]:
        """The kernels' rows and kinds, and the rows that they may try."""
        formats = lines.column(vcf.FORMAT).dictionary_encode()
        listed = [self._kinds(fields) for fields in formats.dictionary.to_pylist()]
        kinds = np.full((len(listed), max(map(len, listed)) + 2), vcf.NO_FIELD, np.uint8)
        for row, each in zip(kinds, listed, strict=True):
            row[: len(each)] = each
        layout = formats.indices.to_numpy()[which]
        start, n_alts, end = lines.rows[which][:, [vcf.SAMPLES, vcf.N_ALTS, vcf.END]].T
        usual = (kinds[layout, 0] != vcf.NO_FIELD) & ~lines.has_among(vcf.ALT, ANY_OTHER)[which]
        usual &= (n_alts < 2) | ~(kinds == vcf.DOSAGE).any(axis=1)[layout]
        return np.column_stack([start, n_alts, alts + 1, end, layout]), kinds, usual

    def decode(self, lines: Lines, which: Ints, alts: Ints, out: np.ndarray) -> Bools:
        """Into rows of packed calls or of dosages, an ALT allele of a line each, counted from 0.

        The lines have the right number of fields. Returns the rows that were filled.
        """
        n, text = self.n_samples, lines.text
        rows, kinds, usual = self._plan(lines, which, alts)
        done, is_packed = np.zeros(len(rows), np.bool_), out.dtype == np.uint8
        only_calls = (kinds[:, 0] == vcf.CALL)[rows[:, 4]] & (rows[:, 3] - rows[:, 0] == 4 * n - 1)
        if len(some := np.flatnonzero(usual & only_calls)):
            calls, fine = empty_calls(len(some), n), np.empty(len(some), np.bool_)
            vcf.fixed_calls(text, rows[some], n, calls, fine)
            out[some] = calls if is_packed else dense(Block(n, calls), dtype=np.float32)
            done[some] = fine
        others = np.flatnonzero(usual & ~done)
        for some in (others[batch] for batch in batches(len(others), n)):
            dosages, fine = np.zeros((len(some), n), np.float32), np.empty(len(some), np.bool_)
            vcf.sample_dosages(text, rows[some], kinds, dosages, fine)
            out[some], done[some] = pack(dosages) if is_packed else dosages, fine
        return done
