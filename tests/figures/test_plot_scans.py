"""`plot manhattan` and `plot qq` draw what the tables hold."""

import io
import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from figures.drawn import dots, key, levels, names, null_scan, svg_texts, ticks
from matplotlib.figure import Figure
from scipy import stats
from studies import small_study
from support import run_cli

import gwasbf
from gwasbf import GwasbfError, UsageError


def peaked(size=400, **heights):
    frame = null_scan(size, chromosomes=4)
    frame["pos"] *= 1000
    for snp, height in heights.items():
        frame.loc[frame.snp == snp, "neg_log10_p"] = height
    return frame


def test_every_row_is_a_point_in_genome_order_and_peaks_are_named():
    frame = peaked(rs50=12, rs51=11, rs250=20)
    figure = gwasbf.plot("manhattan", frame.sample(frac=1, random_state=0))
    assert isinstance(figure, Figure)
    (axes,) = figure.axes
    points = dots(axes)
    np.testing.assert_array_equal(points[:, 1], frame.neg_log10_p)
    np.testing.assert_allclose(np.diff(points[:100, 0]), np.diff(frame.pos[:100]))
    assert ticks(axes) == list("1234")
    assert names(axes) == {"rs250": tuple(points[250]), "rs50": tuple(points[50])}
    assert levels(axes) == {"p = 0.00012 (Bonferroni, 5% over 400 tests)": np.log10(400 / 0.05)}


def test_thresholds_size_and_colours_are_the_users(tmp_path):
    look = {"width": "90mm", "height": 2, "dpi": 100, "colors": "red,#00ff00,0.5", "font_size": 6}
    before, out = dict(matplotlib.rcParams), tmp_path / "f.png"
    figure = gwasbf.plot("manhattan", peaked(rs9=6), threshold="5e-8,1e-5", out=out, **look)
    assert dict(matplotlib.rcParams) == before
    (axes,) = figure.axes
    assert levels(axes) == {"p = 5 × 10⁻⁸": pytest.approx(7.30103), "p = 1 × 10⁻⁵": 5}
    assert not names(axes)
    coloured = {line.get_color(): len(line.get_xdata()) for line in axes.lines[:3]}
    assert coloured == {"red": 200, "#00ff00": 100, "0.5": 100}
    assert matplotlib.image.imread(out).shape[:2] == (200, 354)
    assert not levels(gwasbf.plot("manhattan", peaked(), threshold="none").axes[0])


def test_two_scans_share_an_axis_however_they_spell_and_order_chromosomes():
    ours = peaked(rs350=30).replace({"chrom": {"4": "X"}})
    plink = ours.replace({"chrom": {"X": "23", "1": "chr1"}})[::-1].query("chrom != '2'")
    plink = plink.assign(neg_log10_p=plink.neg_log10_p / 2)
    upper, lower = gwasbf.plot("manhattan", ours, plink, mirror=True, names="A,B").axes
    expected = dots(upper)[np.r_[:100, 200:400]] * [1, 0.5]
    np.testing.assert_array_equal(dots(lower), expected)
    assert upper.get_ylim() == lower.get_ylim()[::-1] and upper.get_xlim() == lower.get_xlim()
    assert upper.get_title("left") == "A" and {"B", "rs350"} == set(names(lower))


def test_traits_are_stacked_in_the_order_asked_for():
    frame = pd.concat(
        null_scan(50, seed, trait=name) for seed, name in enumerate(["a", "b,c", "d"])
    )
    figure = gwasbf.plot("manhattan", frame, trait="d,b,c")
    for axes, trait in zip(figure.axes, ["d", "b,c"], strict=True):
        assert axes.get_title("left") == trait
        np.testing.assert_array_equal(dots(axes)[:, 1], frame.neg_log10_p[frame.trait == trait])


def test_genes_and_loci_name_the_peaks(tmp_path):
    frame = peaked(rs50=12, rs250=20, rs290=9)
    (tmp_path / "g.bed").write_text("chr1 0 9 FAR\nchr1 25900000 25990000 NEAR\nchr3 0 9e7 LONG\n")
    (axes,) = gwasbf.plot("manhattan", frame, genes=tmp_path / "g.bed").axes
    assert {name: y for name, (_, y) in names(axes).items()} == {"LONG": 20, "NEAR": 12}
    loci = frame.loc[[290, 50]].assign(locus=[1, 2], start=1, end=2, nearest_gene=["G1", None])
    (axes,) = gwasbf.plot("manhattan", loci.assign(neg_log10_p=99), frame).axes
    assert {name: y for name, (_, y) in names(axes).items()} == {"G1": 9, "rs50": 12}


def test_no_two_names_overlap():
    frame = peaked(**{f"rs{j}": 9 + j % 7 for j in range(5, 400, 9)})
    (axes,) = (figure := gwasbf.plot("manhattan", frame, labels=40)).axes
    figure.draw_without_rendering()
    boxes = [matplotlib.text.Text.get_window_extent(text).padded(-1) for text in axes.texts]
    assert len(boxes) > 25
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_one_chromosome_and_a_cap_keep_the_whole_scans_threshold():
    frame = peaked(rs150=5000, rs151=6000, rs10=7000)
    (axes,) = gwasbf.plot("manhattan", frame, chr=2, y_max=20).axes
    np.testing.assert_array_equal(dots(axes, "o^")[:, 1], frame.neg_log10_p[100:200].clip(upper=20))
    assert len(dots(axes, "^")) == 2 and list(names(axes)) == ["rs151"]
    assert list(levels(axes).values()) == [np.log10(400 / 0.05)]
    assert "chromosome 2" in axes.get_xlabel() and 22 < axes.get_ylim()[1] < 25


def test_unmapped_markers_and_scaffolds():
    frame = peaked(rs50=12, rs51=11).assign(chrom="0", pos=0)
    (axes,) = gwasbf.plot("manhattan", frame).axes
    np.testing.assert_array_equal(dots(axes)[:, 1], frame.neg_log10_p)
    assert names(axes) == {"rs50": (50, 12), "rs51": (51, 11)}
    with pytest.raises(GwasbfError, match="line up only"):
        gwasbf.plot("manhattan", frame, frame[1:], mirror=True)
    frame = peaked(rs333=12).assign(chrom=[f"scaffold_{j}" for j in range(400)])
    (axes,) = gwasbf.plot("manhattan", frame[::-1]).axes
    np.testing.assert_array_equal(dots(axes)[:, 1], frame.neg_log10_p)
    assert len(ticks(axes)) < 12 and list(names(axes)) == ["rs333"]


def test_another_tools_table_with_p_below_the_smallest_float(tmp_path, caplog):
    path = tmp_path / "bmi.txt"
    path.write_text("SNP CHR BP P\nrs1 1 100 0.5\nrs2 1 900 2e-400\nrs3 2 50 NA\nrs4 2 70 0.01\n")
    expected = [np.log10(2), 400 - np.log10(2), 2]
    np.testing.assert_allclose(dots(gwasbf.plot("manhattan", path).axes[0])[:, 1], expected)
    (axes,) = gwasbf.plot("qq", path, y_max=30).axes
    np.testing.assert_allclose(dots(axes, "o^")[:, 1], [np.log10(2), 2, 30])
    assert float(axes.texts[0].get_text()[4:]) == pytest.approx(6.635 / 0.4549, rel=0.01)
    assert not caplog.text


def test_the_qq_plot_has_the_sorted_p_values_and_lambda():
    first, second = null_scan(500, 1, trait="_a"), null_scan(900, 2, trait="b")
    (axes,) = gwasbf.plot("qq", first, second, overlay=True).axes
    for line, text, frame in zip(axes.lines[1:], key(axes), (first, second), strict=True):
        expected = -np.log10((np.arange(len(frame)) + 0.5) / len(frame))
        np.testing.assert_allclose(line.get_xdata(), expected)
        np.testing.assert_array_equal(line.get_ydata(), np.sort(frame.neg_log10_p)[::-1])
        ratio = np.median(stats.chi2.isf(10**-frame.neg_log10_p, 1)) / stats.chi2.isf(0.5, 1)
        assert text.startswith(f"{frame.trait[0]}, λ = ")
        assert float(text.split()[-1]) == pytest.approx(ratio, abs=0.01)


def test_a_max_p_table_gives_the_top_of_the_whole_figure(tmp_path, caplog):
    options = small_study(tmp_path, n_snps=90, chrom=np.arange(90) // 10 + 1).options
    whole, cut = gwasbf.assoc(**options), gwasbf.assoc(**options, max_p=0.05)
    assert 1 < len(cut) < 20
    for kind, extra in ("qq", {}), ("manhattan", {"bfile": options["bfile"]}):
        (full,), (top,) = gwasbf.plot(kind, whole).axes, gwasbf.plot(kind, cut, **extra).axes
        np.testing.assert_allclose(dots(top), dots(full)[dots(full)[:, 1] > -np.log10(0.05)])
        assert levels(top) == levels(full)
    assert ticks(top) == ticks(full)
    gwasbf.plot("manhattan", cut)
    assert "Give the genotypes to draw the whole genome" in caplog.text


def test_a_table_cut_by_hand_gets_no_false_threshold_or_qq_plot(caplog):
    frame = null_scan(2000).query("neg_log10_p > 2")
    assert not levels(gwasbf.plot("manhattan", frame).axes[0])
    assert "give --threshold" in caplog.text
    with pytest.raises(GwasbfError, match="needs every test"):
        gwasbf.plot("qq", frame)


def test_sets_are_drawn_at_their_middles(tmp_path):
    sets = gwasbf.settest(**small_study(tmp_path).options, window=5000)
    points = dots(gwasbf.plot("manhattan", sets).axes[0])
    np.testing.assert_allclose(points[:, 1], sets.neg_log10_p)
    np.testing.assert_allclose(np.diff(points[:, 0]), np.diff((sets.start + sets.end) // 2))


def test_names_stay_text_also_when_the_caller_saves(tmp_path):
    frame = peaked(rs7=9).assign(trait="$x$ <b>").replace({"snp": {"rs7": "$\\frac$&"}})
    figure = gwasbf.plot("manhattan", frame.replace({"chrom": {"2": "$2^$"}}), title="$5 or $6")
    figure.savefig(tmp_path / "f.svg")
    assert {"$x$ <b>", "$\\frac$&", "$2^$", "$5 or $6"} <= set(svg_texts(tmp_path / "f.svg"))
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/Type3" not in pdf.getvalue()


def test_the_command_line_writes_one_file(tmp_path):
    scan = peaked().to_csv(sep="\t", index=False)
    done = run_cli("plot", "qq", "-", "--out", "qq.pdf", input=scan, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"%PDF"]


@pytest.mark.parametrize(
    ("figure", "given", "message"),
    [
        ("volcano", {}, "expected one of manhattan"),
        ("qq", {"threshold": 1e-5}, "only to the figures manhattan, locus"),
        ("qq", {"out": "-"}, "give --out"),
        ("qq", {"out": "f.jpg"}, r"must end in \.png"),
        ("qq", {"trait": "z"}, "no scan has the trait 'z'; they have 'y'"),
        ("qq", {"names": "a,b"}, "one for each of 'y'"),
        ("manhattan", {"threshold": 7.3}, "such as 5e-8"),
        ("manhattan", {"colors": "bleu"}, "'bleu' is no colour"),
        ("manhattan", {"width": 180}, "such as 180mm"),
        ("manhattan", {"mirror": True}, "needs two scans"),
        ("manhattan", {"chr": "9"}, "no tested row on 9"),
        ("manhattan", {"y_max": 2}, "raise it"),
        ("manhattan", {"maf": 0.1}, "maf"),
        ("locus", {"snp": "rs9999"}, "no tested SNP rs9999"),
        ("locus", {"region": "9:1-5"}, "no tested SNP in 9:1-5"),
        ("locus", {"snp": "rs1", "region": "2:1-9e9"}, "outside --region"),
        ("locus", {"locus": 1}, "needs the table of `loci`"),
        ("genotype", {}, "takes no table"),
    ],
)
def test_a_wrong_request_is_refused_and_writes_nothing(
    figure, given, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GwasbfError, match=message):
        gwasbf.plot(figure, peaked(), **{"out": "f.png"} | given)
    assert not list(tmp_path.iterdir())


def test_too_many_traits_are_refused():
    frame = null_scan(610).assign(trait=np.arange(610).astype(str))
    with pytest.raises(UsageError, match=r"at most 60 scans.*--trait"):
        gwasbf.plot("manhattan", frame)
