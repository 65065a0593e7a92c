"""The table reader: every way of saving a table gives the clean result or a clear error."""

import gzip
import io
import os
import threading
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from gwasbf.core.errors import GwasbfError
from gwasbf.io import limits as table_limits
from gwasbf.io import text_lines
from gwasbf.io.tables.reader import read_table

NAMES = ("IID", "height", "site")
ROWS = [("007", "1.5", "Leeds"), ("NA", "-2", "York"), ("a#1", "3e2", "Leeds")]


def text(separator="\t", end="\n", cell="{}", rows=(NAMES, *ROWS)):
    return "".join(separator.join(map(cell.format, row)) + end for row in rows)


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def contents(table):
    columns = [table.fetch(index).to_pylist() for index in range(len(table.names))]
    return table.names, list(zip(*columns, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.fixture(params=[2**14, 1], ids=["one chunk", "a chunk a line"])
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(text_lines, "CHUNK_CHARACTERS", request.param)
    monkeypatch.setattr(text_lines, "_FIRST_CHUNK", max(request.param, 70))


SAVED = {
    "tabs": text(),
    "spaces": text(" "),
    "aligned": text("  ", cell="{:>8}"),
    "tabs and spaces": text(" ", rows=[NAMES]) + text("\t\t", rows=ROWS),
    "commas": text(","),
    "padded commas": "My field trial\n" + text(", "),
    "semicolons": "sep=;\n" + text(";"),
    "quoted": text(",", cell='"{}"'),
    "quoted and padded": text(",", cell=' "{}" '),
    "quoted with spaces": text(" ", cell='"{}"'),
    "no-break spaces": text(cell="{}\xa0"),
    "BOM and CRLF": "\ufeff" + text(",", "\r\n"),
    "CR": text(end="\r"),
    "no last line end": text()[:-1],
    "blank rows": "\n" + text(",", "\n \n,,\n"),
    "comments": "# it's 5\" tall\n# nrow 3\n" + text(",") + "#s9,1,York\n",
    "hash header": "## made today\n#" + text(),
    "hash header below many comments": "## contig\n" * 500 + "#" + text(),
    "numpy header": "# " + text(" "),
    "title": "Heights, 2020\n\n" + text(),
    "title as wide as the table": "Heights by site\n" + text(" "),
    "spreadsheet title": "Heights,,\nDate:,2020,\n,,\n" + text(","),
    "trailing separators": text(",", ",\n"),
    "trailing separators below": text(rows=[NAMES]) + text(end="\t\n", rows=ROWS),
    "offset": text(",", rows=[("", "", *row) for row in (NAMES, *ROWS)]),
    "gzip": gzip.compress(text().encode()),
    "xlsx": workbook([NAMES, *ROWS]),
    "untidy xlsx": workbook([["Notes"]], [["Title"], [], *([None, *r] for r in (NAMES, *ROWS))]),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("header", [True, None])
def test_saved_forms_equal_the_clean_table(read, chunk_size, form, header):
    assert contents(read(SAVED[form], header=header)) == (NAMES, ROWS)


def test_quoted_cells_and_line_numbers(read, chunk_size):
    long = "x" * 70
    table = read(f'# c\nid,note\n\na,"{long},\n# ""b""\n"\n# c\nb,5\'10"\n#N/A,"c;d"\n')
    assert contents(table)[1] == [("a", long + ',\n# "b"'), ("b", "5'10\""), ("#N/A", "c;d")]
    assert table.lines.tolist() == [4, 8, 9]


def test_row_names_as_r_writes_them(read):
    table = read('"y" "z"\n"a" 1 2\n"b" 3 4\n', header=None)
    assert contents(table) == (("", "y", "z"), [("a", "1", "2"), ("b", "3", "4")])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,y,z\na,1,2\nb,1\nc,1,2\n", "line 3: 2 cells where the table has 3"),
        ("id,y,z\na,1,2\nb,1,5,\nc,1,2\n", "line 3: 4 cells where the table has 3"),
        ("id y z\na 1 2\nb 1 2 3\nc 1 2\n", "line 3: 4 cells"),
        ("id,y\na,1,5\nb,2,5\n", "line 1: 2 cells"),
        ("id plant height\na 1\nb 2\n", "line 1: 3 cells"),
        ('id,y\na,"x\nb,"y\nc,z\n', 'line 2: a cell opens with "'),
        ('id,y\na,1\nb,"y\nc,z\n', 'line 3: a cell opens with "'),
        ("id,y\na,1\nb,é\n".encode("latin-1"), "line 3: this is not UTF-8"),
        (text().encode("utf-16"), "not UTF-8"),
        (SAVED["gzip"][:-5], "incomplete gzip"),
        (SAVED["xlsx"][:-50], "not a readable .xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
@pytest.mark.parametrize("header", [True, None])
def test_faults_are_named(read, chunk_size, content, message, header):
    with pytest.raises(GwasbfError, match=message):
        read(content, header=header)


def test_absent_file(tmp_path):
    with pytest.raises(GwasbfError, match=r"cannot read .*none: No such file"):
        read_table(tmp_path / "none")


@pytest.mark.parametrize("form", ["tabs", "gzip", "xlsx"])
def test_a_pipe_is_read_once(tmp_path, form):
    content = SAVED[form].encode() if form == "tabs" else SAVED[form]
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content])
    writer.start()
    assert contents(read_table(tmp_path / "pipe")) == (NAMES, ROWS)
    writer.join()


def test_finding_columns(read):
    table = read("id,Plant  Height,x,X,z,z\na,1,2,3,4,5\n")
    assert [table.find(name) for name in ("plant height", "x", "X", "w")] == [1, 2, 3, None]
    with pytest.raises(GwasbfError, match="columns 5 and 6 are both named 'z'"):
        table.find("z")
    with pytest.raises(GwasbfError, match="did you mean 'Plant Height'"):
        table.require("plant_hight", "--pheno-name")


def test_frame_floats_arrive_bit_for_bit():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)
    small = np.r_[-0.0, 5e-324, np.nan, rng.normal(size=497)]
    single = rng.normal(size=500).astype(np.float32)
    frame = pd.DataFrame({"a": wide, "b": small, "c": single, "d": small.astype(object)})
    table = read_table(frame)
    for index, name in enumerate(frame):
        column = table.column(index)
        assert column.numbers(column.missing()).tobytes() == frame[name].to_numpy(float).tobytes()


def test_whole_numbers_in_frames_and_workbooks_are_ids(read):
    ids = [7.0, 123456789012.0]
    for table in read_table(pd.DataFrame({"id": ids})), read(workbook([["id"], *zip(ids)])):
        assert table.fetch(0).to_pylist() == ["7", "123456789012"]


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("TABLE_BYTES", "a 1\n" * 300, "GiB of text, the limit"),
        ("TABLE_BYTES", gzip.compress(b"a 1\n" * 300, mtime=0), "GiB of text, the limit"),
        ("LINES", "\n" * 1001, "more than 1,000 lines"),
        ("LINE_CHARACTERS", "id y\n" + "a" * 1001, "line 2: longer than 1,000"),
        ("WORKBOOK_BYTES", SAVED["xlsx"], "limit for a workbook"),
        ("WORKBOOK_CELLS", workbook([[1] * 50] * 21), "1,000 cells"),
    ],
    ids=["text", "gzip", "lines", "line", "workbook", "cells"],
)
def test_limits(read, monkeypatch, limit, content, message):
    monkeypatch.setattr(table_limits, limit, 1000)
    with pytest.raises(GwasbfError, match=message):
        read(content)


def test_a_huge_gzip_file_is_refused_from_its_start(read):
    member = gzip.compress((b"a" * 1023 + b"\n") * 2**14)
    with pytest.raises(GwasbfError, match="more than 8 GiB"):
        read(member * 5 + b"\0" * 2**26)  # not the 8 GiB that it seems to hold


def damaged(rng, content):
    if rng.random() < 0.3:
        return content[: rng.integers(len(content))]
    changed = bytearray(content)
    for place in rng.integers(len(content), size=rng.integers(1, 4)):
        changed[place] = rng.integers(256)
    return bytes(changed)


@pytest.mark.parametrize("form", ["gzip", "xlsx"])
def test_a_damaged_archive_gives_an_error_or_the_whole_table(read, form):
    rng = np.random.default_rng(1)
    refused = 0
    for _ in range(200):
        content = damaged(rng, SAVED[form])
        try:
            table = read(content)
        except GwasbfError:
            refused += 1
        else:
            assert len(content) < 4 or contents(table) == (NAMES, ROWS)
    assert refused > 100


def test_garbled_parts_of_a_workbook_never_crash(read):
    rng = np.random.default_rng(2)
    archive = zipfile.ZipFile(io.BytesIO(SAVED["xlsx"]))
    refused = 0
    for broken in rng.choice(archive.namelist(), 100):
        saved = io.BytesIO()
        with zipfile.ZipFile(saved, "w") as copy:
            for name in archive.namelist():
                part = archive.read(name)
                copy.writestr(name, damaged(rng, part) if name == broken else part)
        try:
            assert len(contents(read(saved.getvalue()))[1]) <= len(ROWS)
        except GwasbfError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("end", ["", "\n", "\n" * 5000])
def test_threads_parse_every_line_once(monkeypatch, threads, end):
    monkeypatch.setattr(text_lines, "_WORTH_A_THREAD", 16)
    monkeypatch.setattr(pa, "cpu_count", lambda: threads)
    names = ["x" * 3000 if row in (0, 150) else f"\ufeffé{row}" for row in range(200)]
    lines = "\n".join(f"{name}\t{row}" for row, name in enumerate(names)) + end
    types = {0: pa.string(), 1: pa.int64()}
    found = text_lines.parse_fields(lines.encode(), "\t", 2, types, check_utf8=True)
    assert found.to_pydict() == {"0": names, "1": list(range(200))}
