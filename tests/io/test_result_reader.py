import gzip
import io
import json
import os
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from gwasbf import GwasbfError
from gwasbf.io.tsv import format_table
from gwasbf.results import parsing as result_text
from gwasbf.results.lines import parse_excerpts
from gwasbf.results.reader import open_results

HEADER = "trait\tchrom\tpos\tsnp\tp\tneg_log10_p\tnote\n"
ROWS = (
    "007\t01\t100000\tNA\t1.2345678e-724\t723.90849\tNA\n"
    '"a\t""b""\nc"\t2A\t-9\t1e5\tNA\tNA\tmonomorphic\n'
)
EXPECTED = {
    "trait": ["007", 'a\t"b"\nc'],
    "chrom": ["01", "2A"],
    "pos": [100000, -9],
    "snp": ["NA", "1e5"],
    "p": [0.0, None],
    "neg_log10_p": [723.90849, None],
    "note": [None, "monomorphic"],
}


def parquet_bytes():
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(EXPECTED), stream)
    return stream.getvalue()


FORMS = {
    "text": (HEADER + ROWS).encode(),
    "gzip members": gzip.compress(HEADER.encode()) + gzip.compress(ROWS.encode()),
    "parquet": parquet_bytes(),
    "saved by R": ("\ufeff" + HEADER + ROWS.replace("100000", "1e+05") + "\n").encode(),
    "from a spreadsheet": (HEADER.upper() + " \n" + ROWS + "\t" * 6 + "\r\n").encode(),
    "commas": pd.DataFrame(EXPECTED).to_csv(lineterminator="\r\n").encode(),
}


def read(path):
    with open_results(path) as table:
        return table.read().to_pydict()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_twice_even_from_a_pipe(form, tmp_path):
    (tmp_path / "file").write_bytes(FORMS[form])
    os.mkfifo(tmp_path / "pipe")
    for name, passes in (("file", 2), ("pipe", 1), ("pipe", 2)):
        if name == "pipe":
            threading.Thread(target=(tmp_path / name).write_bytes, args=[FORMS[form]]).start()
        with open_results(tmp_path / name, twice=passes == 2) as table:
            assert [table.read().to_pydict() for _ in range(passes)] == [EXPECTED] * passes


def test_a_data_frame_brings_its_record():
    frame = pd.DataFrame(EXPECTED)
    frame.attrs["run"] = {"command": "assoc"}
    with open_results(frame) as table:
        assert table.record.command == "assoc"
        assert table.read().to_pydict() == EXPECTED


@pytest.mark.parametrize("size", [1, 30, 55, 1000])
def test_rows_are_written_back_as_the_same_bytes(size, tmp_path, monkeypatch):
    monkeypatch.setattr(result_text, "CHUNK_BYTES", size)
    (tmp_path / "t").write_text(HEADER + ROWS * 5)
    with open_results(tmp_path / "t") as table:
        text = np.concatenate([format_table(batch) for batch in table.batches(p_as_text=True)])
    assert text.tobytes().decode() == ROWS * 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        ((HEADER + ROWS + "y\t1\t5").encode(), "line 5: 3 cells under a header of 7"),
        ((HEADER + ROWS + HEADER).encode(), "line 5: the header comes again"),
        ((HEADER + ROWS.replace("723.9", "723,9")).encode(), "line 2: '723,90849' in column"),
        ((HEADER + ROWS.replace("-9", "NA")).encode(), "column 'pos': a value is missing"),
        ((HEADER + ROWS.replace("007", "é")).encode("latin-1"), "line 2: this is not UTF-8"),
        ((HEADER + ROWS).encode("utf-16"), "is not UTF-8"),
        (FORMS["gzip members"][:-9], "incomplete gzip"),
        (FORMS["parquet"][:-9], "damaged or incomplete"),
        ((HEADER + ROWS + "Total\t\t9\t\t1\t1\t\n").encode(), "'chrom': a value is missing"),
        (b"p\tp\n", "two columns named 'p'"),
    ],
)
def test_a_damaged_table_is_refused_with_its_place(content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(result_text, "CHUNK_BYTES", 20)
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(GwasbfError, match=message):
        read(tmp_path / "t")


def test_a_foreign_table_is_refused_by_its_missing_columns(tmp_path):
    (tmp_path / "t").write_text("#CHROM\tpos\tID\tP\n1\t2\trs1\t0.5\n")
    refusal = pytest.raises(GwasbfError, match="lacks the columns chrom, snp; give")
    with open_results(tmp_path / "t") as table, refusal:
        table.require(["chrom", "pos", "snp"], "assoc")


def test_the_record_beside_a_table_is_read_unless_it_is_newer(tmp_path):
    (tmp_path / "t").write_text(HEADER)
    record = {"format": "gwasbf-run", "format_version": 1}
    (tmp_path / "t.run.json").write_text(json.dumps(record))
    with open_results(tmp_path / "t") as table:
        assert table.record.as_read == record
        assert len(table.read()) == 0
    (tmp_path / "t.run.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(GwasbfError, match="format version 99"):
        read(tmp_path / "t")
    (tmp_path / "t.run.json").write_text("{")
    with pytest.raises(GwasbfError, match="not a run record"):
        read(tmp_path / "t")


def test_a_bookmark_reads_its_rows_again_unless_the_file_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(result_text, "CHUNK_BYTES", 4)
    path = tmp_path / "scan.tsv"
    path.write_text("# A title\nsnp\tpos\nrs1\t10\nrs2\t20\n")
    with open_results(path) as table:
        bookmarks = [each.bookmark for each in table.bookmarked(["snp"], ["pos"])]
    assert [bookmark().to_pydict() for bookmark in bookmarks] == [{"pos": [10]}, {"pos": [20]}]
    path.write_text("snp\tpos\nrs1\t10\n")
    with pytest.raises(GwasbfError, match="changed while it was being read"):
        bookmarks[0]()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_few_lines_are_the_same_rows_as_in_the_whole_piece(tmp_path, end):
    rng, path = np.random.default_rng(0), tmp_path / "scan.tsv"
    rows = [f"{'r' * rng.integers(1, 150)}\t{number}" for number in range(300)]
    path.write_bytes(end.join(["snp\tpos", *rows, ""]).encode())
    with open_results(path) as table:
        (marked,) = table.bookmarked(["snp"], ["pos"])
    lines, some = marked.lines(), np.array([0, 1, 7, 8, 150, 299])
    assert lines.are_rows(300) and not lines.are_rows(299)
    excerpts = [lines.excerpt(some), lines.excerpt(np.arange(300))]
    assert parse_excerpts(excerpts)["pos"].to_pylist() == [*some, *range(300)]
    runs = [bookmark()["pos"].to_pylist() for bookmark in lines.bookmarks(np.array([0, 64, 300]))]
    assert runs == [list(range(64)), list(range(64, 300))]


def test_a_fault_in_a_few_lines_is_told_with_its_line_in_the_file(tmp_path):
    (path := tmp_path / "scan.tsv").write_text("snp\tpos\nrs1\t10\nrs2\tten\n")
    with open_results(path) as table:
        (marked,) = table.bookmarked(["snp"], ["pos"])
    with pytest.raises(GwasbfError, match="line 3: 'ten'"):
        parse_excerpts([marked.lines().excerpt(np.array([1]))])
