"""Runs the manual's examples as they are printed, and holds its numbers to their output.

The page on overfitting is run in tests/prediction, and the cluster recipes in tests/cluster.
To redraw the guides' figures, give --basetemp FOLDER and copy them to docs/figures.
"""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from docs.manual import (
    GUIDES,
    PAGES,
    ROOT,
    Reader,
    assert_quotes,
    commands,
    examples,
    prose,
    run_in_process,
)
from scipy import stats

import gwasbf
from gwasbf.options.priors import DEFAULT_PRIOR_SD
from gwasbf.stats.bayes_factors import posterior_probability

MICE, PRIORS = "docs/guides/mice.md", "docs/guides/bayes-factors.md"
RUN_APART = {*GUIDES, "README.md", "docs/methods/overfitting.md"}
WITH_TRAITS = ("assoc", "correlation", "heritability", "fit", "predict")
# These install, take minutes, need a cluster or would replace the example data.
NOT_RUN = r"scripts/|pip install|SLURMCluster|--out data/"


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """Small files under the names that the manual gives to a reader's own."""
    folder = tmp_path_factory.mktemp("stand-ins")
    design = {"samples": 300, "families": 40, "snps": 600, "chromosomes": 3, "min_maf": 0.02}
    files = gwasbf.simulate(out=folder / "study", **design, causal=4, h2=0.6, ld=0.5, seed=1)
    (folder / "study.bed.run.json").unlink()  # or `simulate` would replace these files
    pheno, covar = (pd.read_csv(path, sep="\t") for path in (files.pheno, files.covar))
    bim = pd.read_csv(f"{files.bfile}.bim", sep="\t", header=None)

    def write(name, frame, **options):
        frame.to_csv(folder / name, **{"sep": "\t", "index": False} | options)

    for part in ("bed", "bim", "fam"):
        for name in ("old", "new"):
            shutil.copy(f"{files.bfile}.{part}", folder / f"{name}.{part}")
    write("study.pheno", pheno.drop(columns="case"))
    write("traits.tsv", pheno)
    gwasbf.pca(bfile=files.bfile, out=folder / "pcs.tsv")
    for name, rows in {"old": slice(200), "new": slice(200, None)}.items():
        write(f"{name}.pheno", pheno[["FID", "IID"]].assign(**{"yield": pheno.y1})[rows])
        write(f"{name}.covar", covar[rows])
    write("annotations.tsv", pd.DataFrame({"SNP": bim[1][::3], "GROUP": "coding"}))
    write("genes.bed", pd.DataFrame([[1, 0, 5 * 10**6, "A"], [2, 0, 10**7, "B"]]), header=False)
    gene = [1, ".", "gene", 1, 5 * 10**6, ".", "+", ".", "ID=A;Name=A"]
    write("genes.gff3.gz", pd.DataFrame([gene]), header=False)
    calls = pd.DataFrame(open_bed(f"{files.bfile}.bed").read().T, columns=pheno.IID).astype(int)
    places = pd.DataFrame({"rs#": bim[1], "alleles": "G/A", "chrom": bim[0], "pos": bim[3]})
    write("study.hmp.txt", places.join(calls.map(["GG", "AG", "AA"].__getitem__)))
    write("calls.csv", calls.T.set_axis(bim[1], axis=1), sep=",", index=True)
    write("map.csv", bim[[1, 0, 3]], sep=",", header=["snp", "chrom", "pos"])
    cages = np.arange(len(pheno)) % 50
    write("cage.csv", pd.DataFrame(1 * np.equal.outer(cages, cages), columns=pheno.IID), sep=",")
    gwasbf.kinship(bfile=files.bfile, out=folder / "snps")
    gwasbf.heritability(bfile=files.bfile, pheno=folder / "study.pheno", out=folder / "h2.tsv")
    inputs = {"bfile": files.bfile, "pheno": folder / "study.pheno"}
    gwasbf.assoc(**inputs, out=folder / "scan.tsv")
    gwasbf.loci(folder / "scan.tsv", bfile=files.bfile, out=folder / "loci.tsv")
    gwasbf.finemap(**inputs, loci=folder / "loci.tsv", out=folder / "finemap.tsv")
    return folder


@pytest.fixture
def reader(tmp_path, monkeypatch, capfd):
    """In an empty folder, but for the example data."""
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")  # one thread is cheaper on data this small
    return Reader(capfd)


def table_after(page, words):
    """The cells of the first table that follows these words."""
    rest = re.split(r"\s+".join(words.split()), PAGES[page], maxsplit=1)[1]
    lines = re.search(r"(^\|.*\n)+", rest, re.MULTILINE)[0].splitlines()
    return [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines[2:]]


def read(name):
    return pd.read_csv(name, sep="\t")


@pytest.mark.parametrize("quoted", ["b 1.6", "c\na", "b 1.5 d"])
def test_a_wrong_quotation_is_caught(quoted):
    assert_quotes("a … b 1.500001\nc", "a x b 1.5 c d")
    with pytest.raises(AssertionError):
        assert_quotes(quoted, "a x b 1.5 c d")


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p not in RUN_APART])
def test_a_page(page, reader, stand_ins):
    shutil.copytree(stand_ins, ".", dirs_exist_ok=True)
    reader.follow(page, skip=NOT_RUN)


def follow(reader, guide):
    """Every command but the install, and the files and figures that the guide promises."""
    page = f"docs/guides/{guide}.md"
    reader.follow(page, skip="pip install")
    promised = re.findall(r"Open `(\S+)`", prose(page)) + re.findall(
        r"figures/(.*?)\)", prose(page)
    )
    assert [name for name in promised if not Path(name).exists()] == []


def test_each_guide_has_its_test():
    names = {"test_guide_" + Path(page).stem.replace("-", "_") for page in GUIDES}
    assert names <= globals().keys()


def test_guide_getting_started(reader):
    follow(reader, "getting-started")
    assert Path("results/commands.sh").exists()
    in_readme, in_guide = (
        {line for each in examples(page) for line in commands(each.code) if "gwasbf " in line}
        for page in ("README.md", "docs/guides/getting-started.md")
    )
    assert in_readme and in_readme <= in_guide


def test_guide_disease_study(reader):
    follow(reader, "disease-study")
    sets = read("finemap.tsv").dropna(subset="credible_set")
    leads = sets.loc[sets.groupby(["locus", "credible_set"]).pip.idxmax(), "snp"]
    causal = set(read("cohort.effects.tsv").snp)
    assert (len(leads), len(causal)) == (3, 6) and set(leads) <= causal
    assert read("windows.tsv").p.min() < 1e-3


def test_guide_breeding_trial(reader):
    follow(reader, "breeding-trial")
    loci, causes = read("results/gxe.tsv"), read("lines.effects.tsv")
    of_third_trial = loci.snp.isin(causes.snp[causes.trait == "y2"])
    assert of_third_trial.any() and of_third_trial.equals(loci.found_by != "main")
    assert Path("results/effects.pdf").exists() and "survives_kinship" in read("results/loci.tsv")
    alike, *unlike = read("rg.tsv").rg
    assert alike > 0.9 > max(unlike)
    found = read("candidates.tsv").merge(read("lines.truth.tsv"), on="IID")
    assert len(found) == 50 and found.genetic.corr(found.g1) > 0.5


def test_guide_summary_statistics(reader):
    follow(reader, "summary-statistics")
    assert (read("meta.tsv").n_studies == 2).mean() > 0.9
    assert read("finemap.tsv").credible_set.notna().any()
    assert read("coloc.tsv").groupby("locus").pp_h4.max().median() > 0.9
    h2 = read("h2.tsv").iloc[0]
    assert abs(h2.intercept - 1) < 2 * h2.intercept_se and h2.ci_low < 0.6 < h2.ci_high
    assert read("rg.tsv").rg[0] > 0.8


def test_guide_cluster(reader):
    follow(reader, "cluster")
    reader.type("gwasbf assoc --bfile biobank $study --null biobank.null --out whole.tsv")
    assert read("scan.tsv.gz").equals(read("whole.tsv"))


def test_the_equivalents(reader, stand_ins):
    shutil.copytree(stand_ins, ".", dirs_exist_ok=True)
    gwasbf.kinship(bfile="study").to_csv("K.txt", sep="\t", header=False, index=False)
    gwasbf.kinship(bfile="study", chr=1, out="K1")
    gwasbf.kinship(bfile="study", chr=2, out="K2")
    inputs = {"bfile": "study", "pheno": "study.pheno", "covar": "study.covar"}
    gwasbf.fit(**inputs, out="study.model", effects="F")
    lines = re.findall(r"`gwasbf ([^`]+)`", prose("docs/reference/equivalents.md"))
    assert len(lines) > 25
    for line in dict.fromkeys(lines):
        words = shlex.split(line)
        if words[0] != "export":
            words += ["--bfile", "study"]
        if words[0] in WITH_TRAITS and "--weights" not in words:
            both = "--pheno-name" in words or words[0] == "correlation"
            pheno = "traits.tsv" if both else "study.pheno"
            words += ["--pheno", pheno, "--covar", "study.covar"]
        run_in_process(words)


def test_guide_mice(mice, reader):
    follow(reader, "mice")
    linear, scan, loci, sets = map(read, ["linear.tsv", "scan.tsv", "loci.tsv", "finemap.tsv"])
    inflated, left = (each[each.p < 0.05 / len(each)] for each in (linear, scan))
    top = scan.loc[scan.p.idxmin()]
    statements = [
        f"{len(inflated):,} of the {len(linear):,} SNPs pass",
        f"on all {inflated.chrom.nunique()} chromosomes",
        f"explains {read('h2.tsv').h2[0]:.0%} of",
        "{} SNPs are left, on chromosomes {}, {}, {} and {}.".format(
            len(left), *left.chrom.unique()
        ),
        f"{top.snp}'s effect allele lowers CD8 by {-top.beta:.2f} standard",
        f"its `ppa` is only {loci.ppa[7]:.2f}",
    ]
    assert [each for each in statements if each not in prose(MICE)] == []
    assert not set(loci.snp[[3, 4]]) & set(sets.dropna(subset="credible_set").snp)
    assert all(
        Path(name).exists() for name in ("report.html", "cd8/report.html", "cd8/commands.sh")
    )


def test_guide_bayes_factors(reader):
    follow(reader, "bayes-factors")
    for name, *quoted in table_after(PRIORS, "--out learned.tsv"):
        rows = read(name).set_index("snp").loc[["snp1700", "snp1416"]]
        assert quoted == [
            cell for row in rows.itertuples() for cell in (f"{row.log10_bf:.1f}", f"{row.ppa:.2f}")
        ]
        assert all(f"{snp}, p = {p:.0e}" in PAGES[PRIORS] for snp, p in rows.p.items())
    causal = read("data/example.effects.tsv").snp
    assert len(causal) == 20 and set(rows.index) <= set(causal)


def test_the_table_of_posterior_probabilities():
    for log10_bf, *quoted in table_after(PRIORS, "multiplies the prior odds"):
        found = [posterior_probability(np.array(float(log10_bf)), 10.0**-k) for k in range(2, 6)]
        assert quoted == [f"{ppa:.2f}" for ppa in found]


def test_the_table_of_prior_sds():
    for sd, *quoted in table_after(PRIORS, "## `--prior-sd`"):
        variance = 0.5 * float(sd) ** 2
        assert quoted == [f"{variance / (1 + variance):.2%}", f"{np.exp(1.96 * float(sd)):.2f}"]


def test_the_table_of_bayes_factors_at_one_p():
    """By the formula of docs/methods/linear-model.md, to which tests/stats holds the scan."""
    for samples, *quoted in table_after(PRIORS, "all have p = 5e-8"):
        n, frequency = int(samples.replace(",", "")), np.array([0.3, 0.01, 0.001])
        f = stats.t.isf(5e-8 / 2, n - 2) ** 2
        u = np.outer(np.square(DEFAULT_PRIOR_SD), 2 * frequency * (1 - frequency) * n)
        factors = (1 + u) ** -0.5 * ((n - 2 + f / (1 + u)) / (n - 2 + f)) ** (-(n - 1) / 2)
        assert quoted == [f"{each:.1f}" for each in np.log10(factors.mean(axis=0))]
