"""The figures of samples: a trait by genotype, principal components and the kinship."""

import numpy as np
import pandas as pd
import pytest
from figures.drawn import dots, key, svg_texts, ticks
from matplotlib.colors import to_hex
from studies import least_squares, small_study, table
from support import random_calls, sample_ids, write_plink

import gwasbf
from gwasbf import GwasbfError
from gwasbf.commands.plot import kinship as plot_kinship


def by_genotype(axes):
    points = dots(axes)
    return [np.sort(points[points[:, 0].round() == place, 1]) for place in axes.get_xticks()]


def test_each_sample_stands_over_its_genotype(tmp_path):
    study = small_study(tmp_path)
    options = study.options | {"covar": None, "pheno": study.options["pheno"][::-1]}
    for axes, calls in zip(
        gwasbf.plot("genotype", **options, snp="rs0,1:3000").axes, study.calls[[0, 2]], strict=True
    ):
        for copies, drawn in enumerate(by_genotype(axes)):
            np.testing.assert_allclose(drawn, np.sort(study.y[calls == copies]))
        counts = [(calls == copies).sum() for copies in range(3)]
        assert ticks(axes) == [
            f"{g}\nn = {n}" for g, n in zip(["G/G", "G/A", "A/A"], counts, strict=True)
        ]


def test_a_score_of_0_1_and_2_is_drawn_by_the_copies_in_a_matrix():
    copies, score = np.repeat([0, 1, 2], 3), [0, 0, 1, 0, 1, 2, 1, 2, 2]
    matrix = pd.DataFrame({"m1": copies, "m2": copies[::-1]}, pd.Index(sample_ids(9), name="IID"))
    (axes,) = gwasbf.plot("genotype", matrix=matrix, pheno=table(score=score), snp="m1").axes
    assert np.concatenate(by_genotype(axes)).tolist() == score
    assert ticks(axes) == ["0\nn = 3", "1\nn = 3", "2\nn = 3"]
    assert axes.get_xlabel() == "Copies at m1"


def test_adjusted_values_rise_by_the_scans_effect(tmp_path):
    study = small_study(tmp_path)
    (axes,) = gwasbf.plot("genotype", **study.options, snp="rs0").axes
    x, y = dots(axes).T
    expected = least_squares(study.calls[0], study.covariates, study.y)["beta"]
    assert np.polyfit(x.round(), y, 1)[0] == pytest.approx(expected)
    assert "adjusted" in axes.get_ylabel()


def test_cases_are_a_share_with_wilsons_interval_and_males_on_x_are_named(tmp_path):
    rng = np.random.default_rng(0)
    calls, male = random_calls(rng, 3, 200), np.arange(200) < 80
    calls[:, male] = 2 * (calls[:, male] > 0.5)
    sick = rng.random(200) < 0.1 + 0.2 * calls[0]
    bfile = write_plink(tmp_path / "x", calls, chrom="XXX", sex=2 - male)
    pheno = table(ill=np.where(sick, "case", "control"))
    (axes,) = gwasbf.plot("genotype", bfile=bfile, pheno=pheno, snp="rs0").axes
    assert [text.split("\n")[0] for text in ticks(axes)] == ["G/G, G", "G/A", "A/A, A"]
    for copies, (bar, share) in enumerate(zip(axes.collections, dots(axes)[:, 1], strict=True)):
        cases, ends = sick[calls[0] == copies], bar.get_segments()[0][:, 1]
        assert share == pytest.approx(cases.mean())
        scores = (share - ends) / np.sqrt(ends * (1 - ends) / len(cases))
        np.testing.assert_allclose(scores, [1.959964, -1.959964], rtol=1e-6)
    with pytest.raises(GwasbfError, match="no variant 'rs9'"):
        gwasbf.plot("genotype", bfile=bfile, pheno=pheno, snp="rs9")


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    """Three families, whose members are scattered through the files."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("families")
    family = rng.permutation(np.repeat([0, 1, 2], [20, 12, 8]))
    calls = rng.binomial(2, rng.uniform(0.1, 0.9, (300, 3))[:, family]).astype(float)
    bfile = write_plink(folder / "f", calls)
    gwasbf.pca(bfile=bfile, out=folder / "pcs", eigenvalues=folder / "values")
    gwasbf.kinship(bfile=bfile, out=folder / "k")
    groups = table(home=np.array(["$a$", "_b", "c, d"])[family], height=rng.normal(size=40))
    return folder, calls, family, groups[::-1]


def test_components_by_group_with_their_shares(families, tmp_path):
    folder, calls, family, groups = families
    scores = pd.read_table(folder / "pcs")
    given = {"pheno": groups[:-1], "group": "home", "components": "3,1", "out": tmp_path / "f.svg"}
    figure = gwasbf.plot("pca", folder / "pcs", **given)
    (axes,), labelled = figure.axes, np.append(3, family[1:])
    sizes, titles = np.bincount(labelled), ["$a$", "_b", "c, d", "not known"]
    assert key(figure) == [f"{name} ({n})" for name, n in zip(titles, sizes, strict=True)]
    assert set(key(figure)) <= set(svg_texts(tmp_path / "f.svg"))
    for number, handle in enumerate(figure.legends[0].legend_handles):
        (line,) = (each for each in axes.lines if each.get_color() == handle.get_color())
        np.testing.assert_allclose(line.get_xydata(), scores[labelled == number][["PC3", "PC1"]])
    p = calls.mean(axis=1, keepdims=True) / 2
    squares = np.linalg.svd((calls - 2 * p) / np.sqrt(p * (1 - p)), compute_uv=False) ** 2
    assert axes.get_ylabel() == f"PC1 ({100 * squares[0] / squares.sum():.1f}% of variance)"


def test_shares_come_from_a_fitting_record_or_the_eigenvalues(families, tmp_path, caplog):
    folder, *_, groups = families
    expected = gwasbf.plot("pca", folder / "pcs").axes[0].get_xlabel()
    scores = pd.read_table(folder / "pcs").rename(columns={"FID": "#FID"}).round(3)
    scores.to_csv(tmp_path / "pcs", sep="\t", index=False)
    (tmp_path / "pcs.run.json").symlink_to(folder / "pcs.run.json")
    assert gwasbf.plot("pca", tmp_path / "pcs").axes[0].get_xlabel() == "PC1"
    assert "pca --eigenvalues" in caplog.text
    figure = gwasbf.plot("pca", tmp_path / "pcs", folder / "values", pheno=groups, group="height")
    assert figure.axes[0].get_xlabel() == expected
    np.testing.assert_allclose(figure.axes[0].collections[0].get_array(), groups.height[::-1])
    with pytest.raises(GwasbfError, match="PC30"):
        gwasbf.plot("pca", folder / "pcs", components="1,30")


def test_the_heat_map_is_the_kinship_with_relatives_together(families, monkeypatch):
    folder, _, family, groups = families
    matrix = gwasbf.kinship(bfile=folder / "f").to_numpy()
    figure = gwasbf.plot("kinship", folder / "k", pheno=groups, group="home")
    axes = figure.axes[0]
    order = [sample_ids(40).index(name) for name in ticks(axes)]
    np.testing.assert_allclose(axes.images[0].get_array(), matrix[np.ix_(order, order)], atol=1e-6)
    assert np.count_nonzero(np.diff(family[order])) == 2
    colours = [handle.get_color() for handle in figure.legends[0].legend_handles]
    strip = [to_hex(each) for each in axes.child_axes[1].images[0].get_array()[0]]
    assert strip == [to_hex(colours[number]) for number in family[order]]

    monkeypatch.setattr(plot_kinship, "MOST_CELLS", 10)
    figure = gwasbf.plot("kinship", folder / "k", no_cluster=True, keep=sample_ids(30))
    means = matrix[:30, :30].reshape(10, 3, 10, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(figure.axes[0].images[0].get_array(), means, atol=1e-6)


def test_a_hexaploids_genotypes_are_its_copies():
    rng = np.random.default_rng(0)
    copies, y = rng.integers(0, 7, (90, 3)), rng.normal(size=90)
    matrix = table(**{f"m{j}": copies[:, j] for j in range(3)})
    (axes,) = gwasbf.plot("genotype", matrix=matrix, ploidy=6, pheno=table(y=y), snp="m1").axes
    assert [text[0] for text in ticks(axes)] == list("0123456")
    assert "rounded" not in axes.get_xlabel()
    for count, drawn in enumerate(by_genotype(axes)):
        np.testing.assert_allclose(drawn, np.sort(y[copies[:, 1] == count]))
