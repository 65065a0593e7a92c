import gzip
import inspect
import io
import json
import os
import pty
import re
import resource
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from studies import on_disk, small_study, table
from support import run_cli

import gwasbf
from gwasbf.cli.main import gwasbf as group
from gwasbf.kernels.compiling import IS_DIRECT

COMMAND = [sys.executable, "-m", "gwasbf"]
RECORD_SAMPLE = Path(__file__).parents[1] / "samples" / "assoc-v1.tsv.run.json"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    small = small_study(folder, n_snps=3000)
    small.options["pheno"] = table(**{"y": small.y, "../a b": -small.y})
    return small.options, [str(part) for part in on_disk(small.options, folder)]


@pytest.mark.parametrize("name", group.commands)
def test_every_command_is_a_function_with_the_same_options(name):
    command, keywords = group.commands[name], inspect.signature(getattr(gwasbf, name)).parameters
    assert f"gwasbf {name} " in command.help.split("Example")[1]
    assert {each.name for each in command.params} - {"quiet"} == keywords.keys() - {"more"}
    assert all(p.help for p in command.params if isinstance(p, click.Option))


def test_help_loads_no_numerical_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "assoc", "--help"],
        capture_output=True,
        text=True,
    )
    assert "--prior-sd" in done.stdout
    assert not re.search(r"numpy|pandas|numba|pyarrow", done.stderr)


def test_a_scan_loads_scipys_blas_but_not_its_linear_algebra():
    """A BLAS that loaded later would keep all its threads, and they would change last bits."""
    program = """
import sys, threadpoolctl, gwasbf.commands.assoc, gwasbf.models.linear
assert not {"scipy.linalg", "matplotlib", "yaml"} & set(sys.modules)
before = len(threadpoolctl.threadpool_info())
import scipy.linalg
assert len(threadpoolctl.threadpool_info()) == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.skipif(not IS_DIRECT, reason="numba, which imports SciPy, calls the kernels here")
def test_a_scan_takes_scipys_special_functions_without_their_package(study):
    run_cli("assoc", *study[1], check=True)  # so that nothing is left to compile
    program = """
import sys, threadpoolctl
from gwasbf.cli.main import main
main()
from scipy import special
assert not {"scipy.special", "scipy.linalg", "matplotlib", "yaml"} & set(sys.modules)
libraries, erfcx = len(threadpoolctl.threadpool_info()), special.erfcx
assert special.logsumexp([2.0]) == 2
import scipy.linalg, scipy.special, scipy.stats
assert scipy.special.erfcx(3) == erfcx(3) and scipy.stats.chi2.sf(0, 1) == 1
assert len(threadpoolctl.threadpool_info()) == libraries
"""
    command = [sys.executable, "-c", program, "assoc", *map(str, study[1])]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def test_standard_output_holds_the_table_and_nothing_else(study):
    done = run_cli("assoc", *study[1])
    frame = pd.read_csv(io.StringIO(done.stdout), sep="\t", dtype={"chrom": str, "note": str})
    pd.testing.assert_frame_equal(
        frame, gwasbf.assoc(**study[0]), check_dtype=False, rtol=1e-7, atol=0
    )
    assert re.search(r"Top hits.*Genomic inflation λ", done.stderr, re.DOTALL)


def test_files_by_extension_and_by_trait(study, tmp_path):
    for name in ("scan.tsv", "scan.tsv.gz", "scan.parquet", "{trait}.tsv"):
        assert gwasbf.assoc(**study[0], out=tmp_path / name) is None
    assert (
        gzip.decompress((tmp_path / "scan.tsv.gz").read_bytes())
        == (tmp_path / "scan.tsv").read_bytes()
    )
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "scan.parquet"), gwasbf.assoc(**study[0])
    )
    lines = (tmp_path / "scan.tsv").read_text().splitlines()
    assert (tmp_path / "_._a_b.tsv").read_text().splitlines() == lines[::2]
    assert len(list(tmp_path.iterdir())) == 10

    record, sample = (
        json.loads(path.read_text()) for path in (tmp_path / "y.tsv.run.json", RECORD_SAMPLE)
    )
    assert record["options"]["prior_prob"] == 1e-4
    assert record["inputs"][0]["bytes"] == os.path.getsize(study[0]["bfile"] + ".bed")
    assert record["format_version"] == sample["format_version"]
    for section in ("options", "counts"):
        assert record[section].keys() >= sample[section].keys() - {"pheno_rows", "covar_rows"}
    assert record.keys() >= sample.keys()


@pytest.mark.parametrize(
    ("extra", "status", "message"),
    [
        (["--mafs", "1"], 2, "--maf"),
        (["--maf", "x"], 2, "--maf 'x': expected a number"),
        (["--out"], 2, "--out is followed by another option"),
        (["--extract", "--chr", "1"], 2, "--extract is followed by another option"),
        (["--extract", "--maf=0.1"], 2, "--extract is followed by another option"),
        (["--extract", "-h"], 2, "--extract is followed by another option"),
        (["--basis", "age:spline:3"], 2, "--basis 'age:spline:3': expected"),
        (["--maf", "0.1", "--maf", "0.2"], 2, "once"),
        (["--keep", "absent.txt"], 1, "absent.txt"),
        (["--chr", "9"], 1, "chromosomes are 1"),
        (["--condition", "nothing"], 1, "'nothing'"),
        (["--out", "absent/scan.tsv"], 1, "does not exist"),
    ],
)
def test_bad_input_gets_one_line(study, tmp_path, extra, status, message):
    done = run_cli("assoc", *study[1], *extra, "--quiet", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert message in done.stderr


def test_an_input_is_never_overwritten(study):
    with pytest.raises(gwasbf.GwasbfError, match="is an input"):
        gwasbf.assoc(**study[0], out=study[0]["bfile"] + ".bim")


def test_head_ends_quietly(study):
    command = [*COMMAND, "assoc", *study[1], "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"trait\t")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_full_disk_leaves_the_old_file(study, tmp_path):
    (tmp_path / "scan.tsv").write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    done = run_cli("assoc", *study[1], "--quiet", "--out", tmp_path / "scan.tsv", preexec_fn=limit)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "scan.tsv: File too large" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"scan.tsv": "old"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(study, tmp_path, ending):
    command = [
        *COMMAND,
        "assoc",
        *study[1],
        "--permutations",
        "1000000",
        "--out",
        tmp_path / "s.tsv",
    ]

    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_interrupts
    ) as process:
        assert any(line.startswith("Genomic inflation") for line in process.stderr)
        assert list(tmp_path.iterdir())
        time.sleep(0.3)
        process.send_signal(ending)
        assert "interrupted" in process.stderr.read().splitlines()[-1]
    assert process.returncode == 1
    assert [path.name for path in tmp_path.glob("s*")] == ["s.tsv.checkpoint"]


SWALLOWING = """
import signal, sys, time
from gwasbf.cli.main import main
from gwasbf.scan import output

ending, swallow = int(sys.argv.pop(1)), sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)

class Finalizer:
    def __del__(self):
        signal.raise_signal(ending)

def discard():
    try:
        signal.raise_signal(ending)
    except BaseException:
        pass

def rows_of(*given):
    globals()[swallow]()
    try:
        time.sleep(20)
    finally:
        time.sleep(0.2)
        print("cleaned up")
    sys.exit(0)

output.rows_of = rows_of
main()
"""


@pytest.mark.parametrize(
    ("ending", "swallow"), [(signal.SIGTERM, "Finalizer"), (signal.SIGINT, "discard")]
)
def test_an_interrupt_that_a_library_swallows_still_ends_the_run(study, tmp_path, ending, swallow):
    command = [sys.executable, "-c", SWALLOWING, str(ending.value), swallow, "assoc", *study[1]]
    command += ["--threads", "1", "--quiet", "--out", tmp_path / "s.tsv"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "cleaned up\n")
    assert done.stderr == "gwasbf: error: interrupted; the output is not written\n"


def test_a_terminal_gets_a_progress_bar(study, tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    subprocess.run(
        [*COMMAND, "assoc", *study[1], "--out", tmp_path / "s"], stderr=terminal, check=True
    )
    assert re.search(r"Scanning: +\d+%\|", os.read(screen, 4000).decode(errors="replace"))


def test_structure_gets_a_warning_that_names_the_cures(mice, tmp_path, caplog):
    gwasbf.assoc(**small_study(tmp_path, n=500, n_snps=4000, chrom=np.repeat([1, 2], 2000)).options)
    assert "λ is high" not in caplog.text
    run = gwasbf.assoc(bfile=mice).attrs["run"]
    assert run["traits"]["PHENO1"]["lambda"] == pytest.approx(21, abs=1)
    assert re.search("λ is high.*--model lmm.*pca", caplog.text)


def test_a_value_can_be_negative_but_cannot_be_left_out(study):
    assert run_cli("assoc", *study[1], "--missing-code", "-999").returncode == 0
    done = run_cli("assoc", *study[1], "--maf")
    assert (done.returncode, done.stdout) == (2, "") and "--maf" in done.stderr
