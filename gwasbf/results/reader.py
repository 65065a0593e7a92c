"""Result tables, read in batches from text, Parquet, a pipe or a DataFrame.

    with open_results("scan.tsv.gz") as table:
        table.require(["snp", "neg_log10_p"], "assoc")
        for batch in table.batches(["snp", "neg_log10_p"]):
            ...

Names and labels stay text, `NA` included. Take small p-values from `neg_log10_p`: `p` underflows.
`sumstats.py` opens other tools' tables too, on top of this.
"""

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import pyarrow as pa

from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.streams import is_stream
from gwasbf.io.input_stamps import changed_error, watch
from gwasbf.io.spool import writing_temporary
from gwasbf.io.text_lines import origin_of
from gwasbf.options.kinds import TableSource
from gwasbf.results.columns import column_type, conform
from gwasbf.results.lines import Lines
from gwasbf.results.parsing import P_TEXT, Chunk, ResultText
from gwasbf.results.record import RECORD_SUFFIX, RunRecord, read_record
from gwasbf.results.wholeness import doubts_of

BATCH_ROWS = 2**16
_PARQUET_MAGIC = b"PAR1"
_FRAME = "the DataFrame of results"

Piece = Callable[[], pa.Table]
Types = Mapping[str, pa.DataType]
RawPiece = Callable[[Types], pa.Table]  # columns of `header`, as text or as floats


class Marked(NamedTuple):
    """A piece, and two ways to get other columns of it. Only a plain text file has those."""

    piece: Piece
    bookmark: Piece | None = None  # it holds no rows, but reads them all again
    lines: Callable[[], Lines] | None = None


class ResultTable:
    """An open table. `inputs` are its files, for `deliver`; `record` is its run record."""

    is_translated = False  # from another tool's layout
    tool = ""  # whose layout such a table has, if that is known
    case_control = False  # whether such a table is known to hold log odds ratios
    lacks: frozenset[str] = frozenset()  # what such a table does not state; see `require_stated`

    def __init__(self, origin: str, names: Sequence[str]) -> None:
        self.origin, self.names = origin, tuple(names)
        self.header = self.names  # as the file spells them
        self.record = RunRecord()
        self.inputs: list[str] = []
        self.warnings: list[str] = []  # that rows are missing
        if twice := [name for name in dict.fromkeys(names) if name and names.count(name) > 1]:
            raise GwasbfError(f"{origin} has two columns named {twice[0][:60]!r}; keep one")

    @property
    def schema(self) -> pa.Schema:
        return pa.schema((name, column_type(name)) for name in self.names if name)

    def has(self, *columns: str) -> bool:
        return set(columns) <= set(self.names)

    def require(self, columns: Iterable[str], command: str) -> None:
        """Stop unless the table has these columns, which `gwasbf <command>` writes."""
        if missing := [name for name in columns if name not in self.names]:
            noun = "columns" if len(missing) > 1 else "column"
            raise GwasbfError(
                f"{self.origin} lacks the {noun} {', '.join(missing)}; "
                f"give a table that `gwasbf {command}` wrote, with its header"
            )

    def pieces(
        self, columns: Sequence[str] | None = None, *, p_as_text: bool = False
    ) -> Iterator[Piece]:
        """The batches, each still to be parsed: call them on threads, through `ordered_map`.

        With `p_as_text`, a text table's `p` keeps its place and its digits, under the name
        `p_text`. Encoded for a text destination, the rows are then the same bytes as were read.
        """
        raise NotImplementedError

    def raw_pieces(self, columns: Sequence[str]) -> Iterator[RawPiece]:
        raise NotImplementedError

    def raw_head(self, types: Types) -> pa.Table:
        """The first rows."""
        first = next(self.raw_pieces(list(types)), None)
        return first(types) if first else pa.schema(types).empty_table()

    @property
    def ends_abruptly(self) -> bool:
        """Once it is read: whether its last line has no end."""
        return False

    def warn_of_rows(self) -> None:
        """After a pass over another tool's table: of its faulty rows, once."""

    def bookmarked(self, now: Sequence[str], later: Sequence[str]) -> Iterator[Marked]:
        """A piece that cannot have a bookmark has the later columns at once."""
        return map(Marked, self.pieces(later))

    def batches(
        self, columns: Sequence[str] | None = None, *, p_as_text: bool = False
    ) -> Iterator[pa.Table]:
        return (piece() for piece in self.pieces(columns, p_as_text=p_as_text))

    def count_rows(self) -> int:
        return sum(map(len, self.batches(self.schema.names[:1])))

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """A small table, whole."""
        empty = self.schema.empty_table().select(columns or self.schema.names)
        return pa.concat_tables([empty, *self.batches(columns)])


def _stamp(file: IO[bytes]) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


class _Text(ResultTable):
    def __init__(self, stream: IO[bytes], origin: str) -> None:
        self._text, self._stamp = ResultText(stream, origin), _stamp(stream)
        super().__init__(origin, self._text.layout.names)
        self.header = tuple(self._text.layout.header)

    def raw_pieces(self, columns: Sequence[str]) -> Iterator[RawPiece]:
        return (functools.partial(self._text.parse_raw, chunk) for chunk in self._text.chunks())

    def raw_head(self, types: Types) -> pa.Table:
        return self._text.parse_raw(self._text.head(), types)

    @property
    def ends_abruptly(self) -> bool:
        return self._text.ends_abruptly

    def pieces(
        self, columns: Sequence[str] | None = None, *, p_as_text: bool = False
    ) -> Iterator[Piece]:
        wanted = [P_TEXT if p_as_text and n == "p" else n for n in columns or self.schema.names]
        return (functools.partial(self._text.parse, chunk, wanted) for chunk in self._text.chunks())

    def bookmarked(self, now: Sequence[str], later: Sequence[str]) -> Iterator[Marked]:
        if not self._text.is_plain or not self.inputs or is_stream(self.inputs[0]):
            yield from super().bookmarked(now, later)
            return
        parse = functools.partial(self._text.parse, columns=later)
        again = functools.partial(self._read_again, columns=later)
        for chunk in self._text.chunks():
            piece = functools.partial(self._text.parse, chunk, now)
            bookmark = functools.partial(again, chunk.offset, len(chunk.text), chunk.first_line)
            yield Marked(piece, bookmark, functools.partial(Lines, chunk, parse, again))

    def _read_again(
        self, offset: int, size: int, first_line: int, columns: Sequence[str]
    ) -> pa.Table:
        with open(self.inputs[0], "rb") as file:
            if _stamp(file) != self._stamp:
                raise changed_error(self.origin)
            text = bytearray(os.pread(file.fileno(), size, offset))
        return self._text.parse(Chunk(text, first_line), columns)


class _Typed(ResultTable):
    """Parquet, or a DataFrame."""

    def __init__(
        self, origin: str, names: Sequence[str], read: Callable[[list[str]], Iterable[Any]]
    ) -> None:
        super().__init__(origin, names)
        self._read = read

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(f for f in super().schema if not f.name.startswith("__index_level_"))

    def pieces(
        self, columns: Sequence[str] | None = None, *, p_as_text: bool = False
    ) -> Iterator[Piece]:
        wanted = list(columns or self.schema.names)
        with _arrow_errors(self.origin):
            for batch in self._read(wanted):
                yield functools.partial(conform, pa.table(batch).select(wanted), self.origin)

    def raw_pieces(self, columns: Sequence[str]) -> Iterator[RawPiece]:
        with _arrow_errors(self.origin):
            for batch in self._read(list(columns)):
                yield functools.partial(self._cast, pa.table(batch))

    def _cast(self, batch: pa.Table, types: Types) -> pa.Table:
        cells = {}
        for name, kind in types.items():
            try:
                cells[name] = batch[name].cast(kind, safe=False)
            except pa.ArrowException as error:
                raise GwasbfError(f"{self.origin}, column {name!r}: {error}") from None
        return pa.table(cells)


@contextlib.contextmanager
def _arrow_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:  # Arrow's own is an ArrowException too
        raise
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, NotImplementedError) or getattr(error, "errno", None):
            raise GwasbfError(f"cannot read {origin}: {error}") from None
        raise GwasbfError(f"{origin} is damaged or incomplete ({error}); write it again") from None


def _from_frame(frame: Any) -> ResultTable:
    def read(columns: list[str]) -> Iterable[Any]:
        # pandas reads a long column of chromosomes as numbers at first, and as text once X comes.
        mixed = [n for n in columns if frame[n].dtype == object and column_type(n) == pa.string()]
        chosen = frame[columns].astype(dict.fromkeys(mixed, "string"))
        try:
            return pa.Table.from_pandas(chosen, preserve_index=False).to_batches(BATCH_ROWS)
        except pa.ArrowException as error:
            raise GwasbfError(f"{_FRAME}: {error}; give each column one type") from None

    names = [name if isinstance(name, str) else "" for name in frame.columns]
    table = _Typed(_FRAME, names, read)
    table.record = RunRecord.from_json(frame.attrs.get("run"))
    return table


def _from_parquet(stream: IO[bytes], origin: str) -> ResultTable:
    import pyarrow.parquet

    with _arrow_errors(origin):
        file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
    names = file.schema_arrow.names
    return _Typed(origin, names, lambda columns: file.iter_batches(BATCH_ROWS, columns=columns))


@contextlib.contextmanager
def open_results(source: TableSource, *, twice: bool = False) -> Iterator[ResultTable]:
    """A path, `-` for standard input, or a DataFrame.

    `twice`: the rows will be read more than once, so a pipe is first copied to a temporary file.
    """
    if not isinstance(source, str | os.PathLike):
        yield _from_frame(source)
        return
    path = os.fspath(source)
    origin = origin_of(path)
    watch(path)
    with contextlib.ExitStack() as stack:
        # Not `open_bytes`, which would take the caller's failures to write for failures to read.
        try:
            file = stack.enter_context(open(0 if path == "-" else path, "rb", closefd=path != "-"))
        except OSError as error:
            raise GwasbfError(f"cannot read {origin}: {error.strerror}") from None
        stream: IO[bytes] = file
        is_parquet = file.peek(4).startswith(_PARQUET_MAGIC)
        if (twice or is_parquet) and not file.seekable():
            stack.enter_context(writing_temporary())
            stream = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, stream)
            stream.seek(0)
        table = _from_parquet(stream, origin) if is_parquet else _Text(stream, origin)
        if path != "-":
            table.record = read_record(path)
            table.inputs = [path, path + RECORD_SUFFIX] if table.record else [path]
            table.warnings = doubts_of(path, table.record, table.count_rows)
        for text in table.warnings:
            log.warning(text)
        yield table
