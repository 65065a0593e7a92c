import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from figures.drawn import null_scan, svg_texts
from scipy import spatial, stats
from studies import on_disk, small_study, table
from support import run_cli

import gwasbf
from gwasbf import GwasbfError, UsageError
from gwasbf.figures.genome_axis import GenomeAxis, chromosome_order
from gwasbf.results import parsing as result_text
from gwasbf.results.record import RunRecord
from gwasbf.scan import points as scan_points
from gwasbf.scan.figure import scan_plot
from gwasbf.scan.points import ScanPoints, points_of


def gathered(frame, batch):
    points = ScanPoints()
    for start in range(0, len(frame), batch):
        points.add(points_of(pa.Table.from_pandas(frame[start : start + batch])))
    points.finish()
    return scan_plot(points, "y", RunRecord(), "y")


@pytest.mark.parametrize("shuffled", [False, True])
def test_thinning_leaves_a_point_within_a_marker_of_every_row(shuffled, monkeypatch):
    monkeypatch.setattr(scan_points, "WAITING", 30_000)
    monkeypatch.setattr(scan_points, "PEAK_COLUMNS", 1000)
    frame = null_scan(200_000)
    frame.loc[150_000, ["neg_log10_p", "log10_bf"]] = 30, 9
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    plot = gathered(frame, 7000)
    assert len(plot.strength) < 100_000
    assert plot.peaks[0][2:] == (30, "rs150000")
    assert plot.p_line.height == pytest.approx(np.log10(200_000 / 0.05))
    chromosome = frame.chrom.map(plot.axis.labels.index).to_numpy()
    x, kept_x = (
        plot.axis.x(chromosome, frame.pos.to_numpy()),
        plot.axis.x(plot.chromosome, plot.position),
    )
    for y, kept_y in ((frame.neg_log10_p, plot.strength), (frame.log10_bf, plot.log10_bf)):
        assert kept_y.max() == y.max()
        cell = np.array([plot.axis.length / 800, np.ptp(y) / 200])
        tree = spatial.KDTree(np.column_stack([kept_x, kept_y]) / cell)
        assert tree.query(np.column_stack([x, y])[::5] / cell, p=np.inf)[0].max() <= 1


@pytest.mark.parametrize("chromosomes", [1, 4])
def test_markers_without_positions_are_drawn_in_their_order(chromosomes, monkeypatch, tmp_path):
    monkeypatch.setattr(scan_points, "WAITING", 3000)
    frame = null_scan(20_000, chromosomes=chromosomes).assign(pos=0)
    frame.loc[12_344, "neg_log10_p"] = 30
    plot = gathered(frame, 700)
    np.testing.assert_array_equal(plot.strength, frame.neg_log10_p[plot.position - 1])
    assert plot.peaks[0][1:] == (12_345, 30, "rs12344") and len(plot.position) > 10_000
    assert np.all(
        np.diff(plot.axis.x(plot.chromosome, plot.position)[np.argsort(plot.position)]) > 0
    )
    gwasbf.report(frame, out=tmp_path / "f.svg")
    assert any("in the order of the file" in text for text in svg_texts(tmp_path / "f.svg"))


def test_the_qq_plot_follows_the_sorted_p_values():
    frame = null_scan(50_000)
    frame.loc[:9999, ["eaf", "neg_log10_p"]] = 0.001, 0.1
    quantiles = gathered(frame, 9000).quantiles
    ranks = np.round(10**-quantiles.expected * 50_000 + 0.5).astype(int)
    ordered = np.sort(frame.neg_log10_p)[::-1]
    np.testing.assert_array_equal(quantiles.observed[:2000], ordered[:2000])
    np.testing.assert_allclose(quantiles.observed, ordered[ranks - 1], atol=2e-3)
    assert ranks[-1] == 50_000
    median = stats.chi2.isf(10 ** -frame.neg_log10_p[10_000:].median(), 1)
    assert quantiles.inflation == pytest.approx(median / stats.chi2.isf(0.5, 1), abs=2e-3)
    density = np.histogram(10**-ordered, 20, (0, 1), density=True)[0]
    np.testing.assert_allclose(quantiles.density, density, atol=0.01)
    _, low, high = (values[0] for values in quantiles.band)
    assert (1 - 10 ** -np.array([low, high])) ** 50_000 == pytest.approx([0.025, 0.975])


def test_chromosomes_come_in_their_natural_order_and_labels_never_collide():
    labels = ["1", "chr2", "2A", "2B", "10", "X", "chrY", "MT", "0", "scaffold_9", "scaffold_10"]
    shuffled = np.random.default_rng(0).permutation(labels).tolist()
    assert sorted(shuffled, key=chromosome_order) == labels
    names = [*"12345", *(f"scaffold_{number}" for number in range(3000))]
    last = np.append(np.full(5, 1e8), np.full(3000, 1e4))
    ticks = GenomeAxis.of(names, np.zeros(3005), last, False).ticks(80)
    assert list(ticks.values())[:5] == list("12345")
    assert len(ticks) < 8


def test_names_stay_text_and_tiny_p_is_drawn(tmp_path, caplog):
    frame = null_scan(300, trait="$x$ <b>")
    frame.loc[7, ["snp", "neg_log10_p"]] = "$\\frac$&", 4321.5
    for extension, magic in (("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")):
        gwasbf.report(frame, out=tmp_path / f"f.{extension}")
        assert (tmp_path / f"f.{extension}").read_bytes().startswith(magic)
    assert {"$x$ <b>", "$\\frac$&", "4000"} <= set(svg_texts(tmp_path / "f.svg"))
    assert not caplog.text


@pytest.mark.parametrize(
    "change",
    [
        {"pos": 0},
        {"pos": -9},
        {"chrom": "2A"},
        {"neg_log10_p": np.nan, "log10_bf": np.nan},
        {"log10_bf": np.nan, "snp": "."},
    ],
)
def test_odd_scans_still_make_a_page(change, caplog):
    frame = null_scan(20).assign(**change)
    for rows in (frame, frame[:1]) if "chrom" in change else (frame,):
        assert "Manhattan and QQ plots of y" in gwasbf.report(rows)
    assert not caplog.text


def test_assoc_draws_the_same_figure_with_its_own_threshold(tmp_path):
    study = small_study(tmp_path, chrom=np.arange(45) // 15 + 1)
    arguments = [*on_disk(study.options, tmp_path), "--permutations", 19]
    done = run_cli("assoc", *arguments, "--plot", tmp_path / "live.svg")
    assert len(done.stdout.splitlines()) == 46
    gwasbf.report(gwasbf.assoc(**study.options, permutations=19), out=tmp_path / "later.svg")
    assert (tmp_path / "live.svg").read_bytes() == (tmp_path / "later.svg").read_bytes()
    p, log10_bf = re.search(r"p < (\S+), or log10_bf > (\S+)\.", done.stderr).groups()
    basis = "(5% from 19 permutations)"
    assert {f"p = {p} {basis}", f"log₁₀ BF = {log10_bf} {basis}"} <= set(
        svg_texts(tmp_path / "live.svg")
    )


@pytest.mark.parametrize("given", [{"shard": "1/2"}, {"resume": True}, {"plot": "f.jpg"}])
def test_assoc_refuses_a_figure_that_it_cannot_draw(given, tmp_path):
    options = small_study(tmp_path).options | {"plot": tmp_path / "f.png"} | given
    with pytest.raises(UsageError, match=r"gwasbf report|must end in \.png"):
        gwasbf.assoc(**options, out=tmp_path / "scan.tsv")
    assert not (tmp_path / "scan.tsv").exists()


def test_a_record_that_another_run_left_is_not_believed(tmp_path, caplog):
    study, path = small_study(tmp_path), tmp_path / "scan.tsv"
    gwasbf.assoc(**study.options, permutations=19, out=path)
    newer = gwasbf.assoc(**study.options | {"pheno": table(y=study.y[::-1])})
    newer.to_csv(path, sep="\t", index=False)
    assert "permutations" not in gwasbf.report(path)
    assert "does not fit its rows of y" in caplog.text


def test_many_traits_take_a_file_each(tmp_path):
    frame = pd.concat(null_scan(20, trait=f"../{number}") for number in range(13))
    with pytest.raises(UsageError, match=r"put \{trait\} in its name"):
        gwasbf.report(frame, out=tmp_path / "all.png")
    gwasbf.report(frame, trait="../1,../2", out=tmp_path / "{trait}.svg")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["_._1.svg", "_._2.svg"]
    with pytest.raises(GwasbfError, match="no table has the trait 'z'"):
        gwasbf.report(frame, trait="z")


def test_a_foreign_table_or_name_is_refused_and_nothing_is_written(tmp_path):
    (tmp_path / "t").write_text("#CHROM\tPOS\tID\tQ\n1\t5\trs1\t0.1\n")
    with pytest.raises(GwasbfError, match=r"known layout.*give --columns"):
        gwasbf.report(tmp_path / "t", out=tmp_path / "r.html")
    with pytest.raises(UsageError, match=r"must end in \.html"):
        gwasbf.report(tmp_path / "t", out=tmp_path / "r.jpg")
    assert [path.name for path in tmp_path.iterdir()] == ["t"]


def test_a_trait_without_loci_is_not_told_to_add_them(tmp_path):
    options = small_study(tmp_path).options
    scan = gwasbf.assoc(**options)
    page = gwasbf.report([scan, gwasbf.loci(scan, bfile=options["bfile"], clump_p1=1e-200)])
    assert "The table of loci has none for this trait" in page
    assert "add the table" not in page


@pytest.mark.parametrize("order", ["pos", "neg_log10_p"])
def test_rows_read_again_make_the_same_page_as_rows_put_aside(order, tmp_path, monkeypatch):
    monkeypatch.setattr(result_text, "CHUNK_BYTES", 20_000)
    study = small_study(tmp_path, n_snps=1500)
    scan = gwasbf.assoc(**study.options).sort_values(order)
    for name in ("scan.tsv", "scan.tsv.gz"):
        scan.to_csv(tmp_path / name, sep="\t", index=False)
    plain = gwasbf.report(tmp_path / "scan.tsv", threads=1)
    assert gwasbf.report(tmp_path / "scan.tsv", threads=2) == plain
    packed = gwasbf.report(tmp_path / "scan.tsv.gz", threads=2)
    assert plain.splitlines() == packed.replace("scan.tsv.gz", "scan.tsv").splitlines()
