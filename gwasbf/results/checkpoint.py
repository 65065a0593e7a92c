"""A result writer that a killed run can take up again.

Rows go to a hidden file beside each output. The checkpoint says how many of their bytes are
finished, with a checksum, so whatever a kill or a node's crash left after them is cut off.
"""

import contextlib
import io
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

import pyarrow as pa

from gwasbf.core.errors import NO_ROOM, GwasbfError, writing
from gwasbf.core.log import log
from gwasbf.io.archive import Archive, ArchiveFormat, write_archive
from gwasbf.io.atomic import Outputs, hidden_name
from gwasbf.io.input_stamps import refuse_changed_inputs
from gwasbf.io.output_files import OutputFile
from gwasbf.results.writer import Destination, ResultWriter, State

# Version 2 states an --out-format, and version 3 is of a scan with --max-p. The lowest that will do
# is written, so that earlier releases read it.
FORMAT = ArchiveFormat("gwasbf-checkpoint", 3, "a checkpoint", "remove it to start again")
CHECKPOINT_SUFFIX = ".checkpoint"
# What the runs of a release without these options did, where that must be compared.
ONCE_ABSENT: dict[str, Any] = {"--max-p": None, "--mixture": False, "--weights": None}
SPARSENESS = 50  # a checkpoint waits this many times as long as the last one took
_START_AGAIN = "or remove the checkpoint to start again"


@dataclass(frozen=True)
class Resumption:
    """`identity` maps what must not change, as the user would name it, to its value."""

    identity: dict[str, Any]
    wanted: bool


def differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    """A name that only one has is another release's option, and no difference."""
    return [name for name in first if name in second and first[name] != second[name]]


class _RowFile:
    def __init__(self, output: str) -> None:
        self._output, self.path = output, hidden_name(output, "rows")
        self.size = self.checksum = 0
        self._file: BinaryIO | None = None

    def holds(self, size: int, checksum: int) -> bool:
        """Whether the file starts with these bytes. If so, it will go on from them."""
        self.size = self.checksum = 0
        with contextlib.suppress(FileNotFoundError), open(self.path, "rb") as file:
            while chunk := file.read(min(size - self.size, 2**23)):
                self._count(chunk)
        return (self.size, self.checksum) == (size, checksum)

    def _count(self, piece: Any) -> None:
        self.size, self.checksum = self.size + len(piece), zlib.crc32(piece, self.checksum)

    def open(self) -> None:
        self._file = io.BufferedWriter(OutputFile(self.path, "ab", self._output))
        self._file.truncate(self.size)

    def write(self, piece: Any) -> None:
        assert self._file
        self._file.write(piece)
        self._count(piece)

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def tables(self) -> Iterator[pa.Table]:
        with pa.OSFile(str(self.path)) as file:
            while file.tell() < self.size:
                yield pa.ipc.open_stream(file).read_all()


def _serialized(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue()


class ResumableWriter(ResultWriter):
    """Parquet cannot be appended to, so its rows wait as Arrow streams and are converted last."""

    def __init__(self, destination: Destination, outputs: Outputs, resumption: Resumption) -> None:
        super().__init__(destination, outputs)
        self._resumption = resumption
        paths = destination.paths()
        self._path = Path(paths[0] + CHECKPOINT_SUFFIX)
        self._row_files = [_RowFile(path) for path in paths]
        self._due = 0.0
        self._schema: pa.Schema | None = None
        self._columns: list[str] | None = None
        if self._path.exists() and resumption.wanted:
            self.resumed = self._load()
        elif self._path.exists():
            log.warning(f"Starting again: without --resume, {self._path} is not used.")
        elif resumption.wanted:
            log.info(f"There is no {self._path}, so the scan starts from its beginning.")

    def _load(self) -> State | None:
        archive = Archive(str(self._path), FORMAT)
        header, self._columns = archive.header, archive.header.get("columns")
        changed = differences(self._resumption.identity, ONCE_ABSENT | header["identity"])
        if header.get("out_format") != self.destination.out_format:
            changed.append("--out-format")
        if changed:
            raise GwasbfError(
                f"--resume: {self._path} is from a run that differs in {', '.join(changed)}; "
                f"repeat that run, {_START_AGAIN}"
            )
        for rows, file in zip(self._row_files, header["files"], strict=True):
            if not rows.holds(*file):
                raise GwasbfError(
                    f"--resume: {rows.path} has lost rows that {self._path} counts; "
                    f"restore it, {_START_AGAIN}"
                )
        unchecked = self._resumption.identity.keys() - header["identity"].keys()
        return State(header["state"], dict(archive), unchecked)

    def begin(self, schema: pa.Schema, above: Sequence[bytes] = ()) -> Self:
        assert not above
        if self.resumed and self._columns not in (None, schema.names):
            raise GwasbfError(
                f"--resume: {self._path} is from a release that wrote other columns; "
                f"use that release, {_START_AGAIN}"
            )
        self._schema, self._columns = schema, schema.names
        if not self.resumed:
            self._path.unlink(missing_ok=True)
        header = self.destination.header(schema.names) if self.destination.is_text else b""
        for rows in self._row_files:
            rows.open()
            if not rows.size:
                rows.write(header)
        return self

    def write(self, pieces: list[Any]) -> None:
        is_text = self.destination.is_text
        for rows, piece in zip(self._row_files, pieces, strict=True):
            rows.write(piece if is_text else _serialized(piece))

    def mark(self, state: Callable[[], State], *, last: bool = False) -> None:
        started = time.monotonic()
        if started < self._due and not last:
            return
        refuse_changed_inputs()
        for rows in self._row_files:
            rows.flush()
        values, arrays, _ = state()
        files = [(rows.size, rows.checksum) for rows in self._row_files]
        header: dict[str, Any] = {"identity": self._resumption.identity, "state": values}
        header |= {
            "files": files,
            "columns": self._columns,
            "out_format": self.destination.out_format,
        }
        kind = replace(FORMAT, version=2 if self.destination.out_format else 1)
        kind = FORMAT if self._resumption.identity.get("--max-p") else kind
        hidden = hidden_name(str(self._path), "partial")
        with writing(self._path):
            write_archive(hidden, kind, header, arrays.items())
        hidden.replace(self._path)
        self._due = started + SPARSENESS * (time.monotonic() - started)

    def checksum(self, index: int) -> int | None:
        return self._row_files[index].checksum if self.destination.is_text else None

    def _finish(self) -> None:
        if self.destination.is_text:
            for rows in self._row_files if self.destination.trailer else ():
                with contextlib.closing(rows):
                    rows.open()
                    rows.write(self.destination.trailer)
            self._path.unlink(missing_ok=True)
            for rows, path in zip(self._row_files, self.destination.paths(), strict=True):
                self._outputs.adopt(rows.path, path)
            return
        super().begin(self._schema)
        for pieces in zip(*(rows.tables() for rows in self._row_files), strict=True):
            super().write(list(pieces))

    def __exit__(self, *failure: Any) -> None:
        stopped = failure[0] is not None
        with contextlib.suppress(OSError) if stopped else contextlib.nullcontext():
            for rows in self._row_files:
                rows.close()
        try:
            if not stopped:
                self._finish()
        finally:
            super().__exit__(*failure)
        # Bad input would stop a resumed run too, and a full disk needs the room.
        lasting = isinstance(failure[1], GwasbfError) or getattr(failure[1], "errno", 0) in NO_ROOM
        worth_keeping = self._resumption.wanted or not lasting
        if stopped and worth_keeping and self._path.exists():
            log.info(f"The finished rows are kept in {self._path}; go on with --resume.")
        elif self._schema is not None:
            hidden = [hidden_name(str(self._path), "partial"), *(s.path for s in self._row_files)]
            for path in (self._path, *hidden):
                path.unlink(missing_ok=True)
