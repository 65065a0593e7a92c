"""What each chromosome is taken for, whatever the species and the tool that named it."""

import re

import numpy as np
import pandas as pd
import pytest
from genotype_support import convert_vcf, plink2
from sexed_genomes import FEMALE, MALE, SEX, SNPS, N, Sexed, autosomes, calls_of
from studies import assert_rows, dense_kinship, table

import gwasbf
from gwasbf import GwasbfError
from gwasbf.figures.genome_axis import GenomeAxis

pytestmark = pytest.mark.usefixtures("one_thread")

ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"]
FEW = autosomes(3)


def codes(count, kinds=("X", "Y", "XY", "MT")):
    return autosomes(count) | {str(number): kind for number, kind in enumerate(kinds, count + 1)}


# The names alone settle these.
NAMED = {
    "ucsc": autosomes(3, "chr{}")
    | {"chrX": "X", "chrY": "Y", "chrM": "MT", "chrUn_KI270302v1": "A"},
    "oxford": autosomes(3, "0{}") | {"0X": "X", "0Y": "Y", "XY": "XY", "0M": "MT"},
    "par": FEW | {"PAR1": "XY", "X": "X", "PAR2": "XY", "chrX_PAR1": "XY", "X_nonPAR": "X"},
    "pieces": FEW | {"chrX_random": "X", "chrX_KI270880v1_alt": "X", "chr1_random": "A"},
    "bird": autosomes(30) | {"chrZ": "Z", "chrW": "W", "Z_random": "Z", "LGE22": "A", "MT": "MT"},
    "curated": autosomes(2, "SUPER_{}") | {"SUPER_Z": "Z", "SUPER_W_unloc_1": "W"},
    "named_scaffolds": {"Scaffold_1": "A", "Super_Scaffold_Z": "Z", "scaffold_W": "W"},
    "dotted": autosomes(2, "Chr.{}") | {"Chr.X": "X"},
    "sheep": autosomes(26) | {"X": "X"},
    "species_prefix": autosomes(2, "BTA{}") | {"BTAX": "X", "Chromosome_Y": "Y"},
    "refseq": {"NC_000001.11": "A", "NC_000023.11": "X", "NC_000024.10": "Y", "NC_012920.1": "MT"},
    "genbank": {"CM000663.2": "A", "CM000685.2": "X", "CM000686.2": "Y", "J01415.2": "MT"},
    "refseq_cattle": {"NC_037350.1": "A", "NC_037351.1": "A", "NC_037357.1": "X"},
    "refseq_chicken": {"NC_052532.1": "A", "NC_052571.1": "W", "NC_052572.1": "Z"},
    "fly": {"2L": "A", "4": "A", "X": "X", "XHet": "X", "mitochondrion_genome": "MT"},
    "worm": dict.fromkeys(ROMAN[:5], "A") | {"X": "X", "MtDNA": "MT"},
    "yeast": {f"chr{numeral}": "A" for numeral in ROMAN} | {"Mito": "MT"},
    "stickleback": {f"group{numeral}": "A" for numeral in ROMAN},
    "arabidopsis": autosomes(5, "Chr{}") | {"ChrC": "MT", "ChrM": "MT"},
    "maize": FEW | {"Mt": "MT", "Pt": "MT", "chloroplast": "MT", "Pltd": "MT", "0": "A"},
    "wheat": dict.fromkeys(["1A", "1B", "1D", "chr7D_part2", "Un"], "A"),
    "cat": dict.fromkeys(["A1", "B4", "C1", "F2"], "A") | {"X": "X"},
    "letters": {f"Chr{letter}": "A" for letter in "ABCKLM"},
    "platypus": FEW | {"X1": "X", "X5": "X", "Y1": "Y"},
}
# Only the calls settle these.
NUMBERED = {
    "human": codes(22),
    "human_without_x": FEW | {"24": "Y", "26": "MT"},
    "pig": codes(18),
    "mouse": codes(19, "XY"),
    "rat_with_23": codes(20),
    "zebrafish": autosomes(25),
    "buffalo": codes(24, "X"),
    "sheep_autosomes": autosomes(26),
    "sheep": codes(26),
    "cattle": codes(29),
    "horse": codes(31, "X"),
    "dog": codes(38),
    "chicken": codes(39, ("Z", "W", "XY", "MT")),
    "w_before_z": codes(28, "WZ"),
    "bird_of_22": codes(22, "Z"),
    "x_then_an_autosome": codes(22, "XA"),
    "scaffolds": autosomes(5, "scaffold_{}") | {"scaffold_9": "X", "scaffold_40": "Y"},
    "other_accessions": {"NC_041754.1": "A", "NC_041755.1": "A", "NC_041774.1": "X"},
}


def warnings_of(frame):
    return " ".join(frame.attrs["run"]["warnings"])


def kinship_snps(options, **more):
    files = {name: options[name] for name in options if name not in ("pheno", "sex_column")}
    return gwasbf.pca(**files, components=1, **more).attrs["run"]["counts"]["kinship_snps"]


def assert_read_rightly(genome, options):
    frame = gwasbf.assoc(**options, no_saddlepoint=True)
    assert frame.chrom.tolist() == genome.labels.tolist()
    assert_rows(frame, genome.expected())
    return frame


@pytest.mark.parametrize("scheme", NAMED)
def test_names(tmp_path, scheme):
    genome = Sexed.of(NAMED[scheme])
    assert not warnings_of(assert_read_rightly(genome, genome.plink(tmp_path / "g")))
    sexless = genome.plink(tmp_path / "sexless", sex=0 * SEX)
    assert kinship_snps(sexless) == (genome.kinds == "A").sum()


@pytest.mark.parametrize("scheme", NUMBERED)
def test_labels_that_only_the_calls_explain(tmp_path, scheme):
    genome = Sexed.of(NUMBERED[scheme])
    options, is_autosomal = genome.plink(tmp_path / "g"), genome.kinds == "A"
    warned = warnings_of(assert_read_rightly(genome, options))
    assert kinship_snps(options) == is_autosomal.sum()
    assert bool(re.search("--autosomes|--inheritance", warned)) != is_autosomal.all()


@pytest.mark.parametrize("scheme", ["human", "sheep_autosomes", "cattle", "chicken"])
@pytest.mark.parametrize("sex", [MALE, FEMALE])
def test_a_study_of_one_sex(tmp_path, scheme, sex):
    lacking = {MALE: ["W"], FEMALE: ["Y"]}[sex]
    layout = {label: kind for label, kind in NUMBERED[scheme].items() if kind not in lacking}
    if (scheme, sex) in (("cattle", FEMALE), ("chicken", MALE)):  # nothing shows the diploid X
        layout = {label: kind for label, kind in layout.items() if kind == "A"}
    genome = Sexed.of(layout, np.full(N, sex))
    options = genome.plink(tmp_path / "g")
    assert_read_rightly(genome, options)
    assert kinship_snps(options) == (genome.kinds == "A").sum()


@pytest.mark.parametrize("count", [22, 29])
def test_an_x_shows_without_any_sex(tmp_path, count):
    genome = Sexed.of(codes(count, "X"), n_snps=30)
    assert kinship_snps(genome.plink(tmp_path / "g", sex=0 * SEX)) == count * 30


def test_a_human_x_survives_wrong_sexes_a_par_and_calls_of_females_on_y(tmp_path):
    genome, rng = Sexed.of(codes(22, "XY"), n_snps=30), np.random.default_rng(1)
    genome.calls[660:663] = calls_of(rng, "A", n_snps=3)
    genome.calls[690:, SEX == FEMALE] = 0
    for sex in (SEX, np.where(np.arange(N) < 8, 3 - SEX, SEX), rng.permutation(SEX)):
        frame = gwasbf.assoc(**genome.plink(tmp_path / "g", sex=sex), chr="X,Y")
        assert frame.groupby("chrom").df.max().to_dict() == {"23": N - 3, "24": N // 2 - 2}


@pytest.mark.parametrize("males", [0, 3])
@pytest.mark.parametrize("made_up", [[0], [0, 0, 0, 0, 0, 1, 2, np.nan, np.nan, np.nan]])
def test_calls_made_up_for_women_on_y_leave_the_human_codes(tmp_path, males, made_up):
    genome = Sexed.of(codes(22), np.where(np.arange(N) < males, MALE, FEMALE))
    on_y = genome.kinds == "Y"
    genome.calls[on_y, males:] = np.random.default_rng(0).choice(made_up, (SNPS, N - males))
    options = genome.plink(tmp_path / "g")
    assert kinship_snps(options) == 22 * SNPS
    assert set(gwasbf.assoc(**options, chr="X,MT").chrom) == {"23", "26"}


def test_a_badly_called_24_of_ewes_stays_an_autosome(tmp_path):
    genome = Sexed.of(autosomes(26), np.full(N, FEMALE))
    genome.calls[genome.labels == "24", : N // 3] = np.nan
    assert kinship_snps(genome.plink(tmp_path / "g")) == 26 * SNPS


def test_heteroplasmy_does_not_refute_a_sure_y(tmp_path):
    genome = Sexed.of(codes(22, ("X", "Y", "XY", "A")))
    genome.calls[genome.kinds == "X"] = 0  # so that only Y shows the codes
    assert set(gwasbf.assoc(**genome.plink(tmp_path / "g"), chr="MT").chrom) == {"26"}


def test_an_x_without_calls_of_males_is_not_w(tmp_path):
    genome = Sexed.of(codes(22))
    on_x = genome.kinds == "X"
    genome.calls[np.ix_(on_x, SEX == MALE)] = np.nan
    copies = np.nansum(genome.calls[on_x], axis=1)
    frame = gwasbf.assoc(**genome.plink(tmp_path / "g"), chr="X")
    assert frame.mac.tolist() == np.minimum(copies, N - copies).tolist()


@pytest.mark.parametrize("layout", [autosomes(22), {"chr7": "A"}, {"21": "A"}])
def test_a_vcf_of_human_autosomes_is_not_read_for_its_sex_chromosomes(
    tmp_path, monkeypatch, layout
):
    monkeypatch.setattr("gwasbf.study.karyotype.signs_of", lambda *_: pytest.fail("another pass"))
    genome = Sexed.of(layout, n_snps=3)
    assert_read_rightly(genome, genome.vcf(tmp_path / "g.vcf"))


@pytest.mark.parametrize("layout", [codes(18), {"20": "X"}])
def test_a_vcf_with_a_long_chromosome_19_to_22_is(tmp_path, layout):
    genome = Sexed.of(layout)
    options = genome.vcf(tmp_path / "g.vcf")
    text = options["vcf"].read_text()
    options["vcf"].write_text(re.sub(r"(?m)^(19|20)\t(\d+)", r"\1\t\g<2>00000", text))
    assert_read_rightly(genome, options)


def test_males_counted_0_or_1_stay_on_x(tmp_path):
    genome = Sexed.of(codes(22, "X"))
    genome.calls[-SNPS:, SEX == MALE] /= 2
    assert set(gwasbf.assoc(**genome.plink(tmp_path / "g"), chr=23).df) == {N - 3}


@pytest.mark.parametrize(("label", "kind"), [("23", "X"), ("30", "X"), ("Z", "Z")])
@pytest.mark.parametrize("ending", ["", "/."])
def test_a_vcfs_haploid_calls(tmp_path, label, kind, ending):
    genome = Sexed.of(FEW | {label: kind})
    options = genome.vcf(tmp_path / "g.vcf")
    lines = [line.split("\t") for line in options["vcf"].read_text().splitlines()]
    first = 9 + (kind == "Z")
    for cells in lines[-SNPS:]:
        cells[first::2] = [call[0] + ending for call in cells[first::2]]
    options["vcf"].write_text("".join("\t".join(cells) + "\n" for cells in lines))
    assert_read_rightly(genome, options)


def test_a_lack_of_heterozygotes_means_nothing_in_lines_drones_or_a_cross(tmp_path):
    lines = Sexed.of(dict.fromkeys(autosomes(24), "inbred"))
    assert kinship_snps(lines.plink(tmp_path / "lines")) == 24 * SNPS
    bees = Sexed.of(dict.fromkeys(autosomes(16), "X"))
    assert kinship_snps(bees.plink(tmp_path / "bees")) == 16 * SNPS
    cross = Sexed.of(autosomes(23))
    cross.calls = np.repeat(cross.calls[::SNPS], SNPS, axis=0)  # no recombination
    assert kinship_snps(cross.plink(tmp_path / "cross", sex=0 * SEX)) == 23 * SNPS


def test_a_guess_that_the_calls_cannot_confirm_says_so_and_can_be_overruled(tmp_path):
    options = Sexed.of(dict.fromkeys(autosomes(23), "inbred")).plink(tmp_path / "g")
    assert re.search("23 as X.* cannot confirm.*--autosomes", warnings_of(gwasbf.assoc(**options)))
    for given in ({"autosomes": 23}, {"inheritance": "chr23=autosomal"}):
        frame = gwasbf.assoc(**options, **given)
        assert set(frame.df) == {N - 2} and not warnings_of(frame)
    assert not warnings_of(gwasbf.assoc(**options, autosomes=22))


@pytest.mark.parametrize("layout", [{"X": "Z", "Y": "W"}, {"chrZ": "X", "chrW": "Y"}])
def test_the_calls_tell_which_sex_has_one_copy(tmp_path, layout):
    genome = Sexed.of(FEW | layout)
    vcf = genome.vcf(tmp_path / "g.vcf", header="##chrSet=<ID=1,autosomePairCt=39,X,Y>\n")
    for options in (genome.plink(tmp_path / "g"), vcf):
        warned = warnings_of(assert_read_rightly(genome, options))
        assert re.search("sexes are not reversed.*--inheritance (X=Z,Y=W|Z=X,W=Y)", warned)


def test_inheritance_overrules_a_name(tmp_path):
    genome = Sexed.of(FEW | {"X": "Z", "Y": "W", "Z": "A"})
    options = genome.plink(tmp_path / "g") | {"inheritance": "X=Z,chrY=w,Z=autosomal"}
    assert not warnings_of(assert_read_rightly(genome, options))
    absent = gwasbf.assoc(**options | {"inheritance": "Q=X"})
    assert "has no chromosome Q" in warnings_of(absent)
    for text in ("X", "X=male", "=X"):
        with pytest.raises(GwasbfError, match="CHR=KIND"):
            gwasbf.assoc(**options | {"inheritance": text})


@pytest.mark.parametrize(
    "written", ["--make-pgen", "--make-pgen vzs", "--export vcf", "--export bcf"]
)
def test_plink2s_chr_set_is_obeyed_where_the_calls_say_nothing(tmp_path, written):
    genome = Sexed.of({"22": "inbred", "23": "inbred", "27": "X"})
    options = genome.plink(tmp_path / "g")
    arguments = ["--bfile", options.pop("bfile"), "--sheep", "--output-chr", 26]
    arguments += [*written.split(), *["id-paste=iid"] * ("export" in written)]
    prefix = plink2(*arguments, out=tmp_path / "sheep")
    options |= {"pfile": prefix} if "pgen" in written else {"vcf": f"{prefix}.{written[-3:]}"}
    options |= {"pheno": table(y=genome.y, sex=SEX), "sex_column": "sex"}
    frame = gwasbf.assoc(**options)
    assert frame.groupby("chrom").df.max().tolist() == [N - 2, N - 2, N - 3]
    assert not warnings_of(frame) and set(gwasbf.assoc(**options, chr="X").chrom) == {"27"}
    assert "overrides the 26" in warnings_of(gwasbf.assoc(**options, autosomes=29))


def test_chr_sets_that_cannot_be_obeyed(tmp_path):
    genome = Sexed.of({"1": "A", "29": "A"})

    def stating(name, fields):
        return genome.vcf(tmp_path / name, header=f"##chrSet=<{fields}>\n")

    assert "does not fit" in warnings_of(gwasbf.assoc(**stating("a.vcf", "autosomePairCt=19,X")))
    both = stating("b.vcf", "ID=1,autosomePairCt=29,X") | {"vcf": tmp_path / "?.vcf"}
    with pytest.raises(GwasbfError, match=r"differ in their ##chrSet.*--autosomes"):
        gwasbf.assoc(**both)
    with pytest.raises(GwasbfError, match="no autosomePairCt"):
        gwasbf.assoc(**stating("c.vcf", "ID=1"))


def test_a_haploid_genome_counts_each_allele_once(tmp_path):
    genome = Sexed.of(dict.fromkeys(autosomes(3), "MT"))
    options = genome.vcf(tmp_path / "g.vcf", header="##chrSet=<ID=1,haploidAutosomeCt=12>\n")
    assert_read_rightly(genome, options | {"hwe": 0.01})
    assert kinship_snps(options) == 3 * SNPS


def test_declared_contigs_tell_that_a_lone_x_is_ten(tmp_path):
    genome = Sexed.of({"chrX": "A"})
    header = "".join(f"##contig=<ID=chr{numeral},length=9>\n" for numeral in ROMAN)
    assert_read_rightly(genome, genome.vcf(tmp_path / "g.vcf", header=header))


@pytest.mark.parametrize("scheme", ["human", "mouse", "sheep_autosomes", "cattle"])
def test_an_index_changes_nothing(tmp_path, scheme):
    genome = Sexed.of(NUMBERED[scheme])
    plain = genome.vcf(tmp_path / "g.vcf")
    indexed = plain | {"vcf": convert_vcf(plain["vcf"], tmp_path / "g.vcf.gz")}
    labels = list(NUMBERED[scheme])[-4:] + ["X"] * ("X" in genome.kinds)
    for label in labels:
        first, second = (gwasbf.assoc(**o, region=f"{label}:1-9e6") for o in (plain, indexed))
        pd.testing.assert_frame_equal(first, second)


def scan_each_chromosome(genome, folder, **options):
    paths = []
    for label in dict.fromkeys(genome.labels):
        paths.append(folder / f"{label}.tsv")
        files = genome.plink(folder / label, genome.labels == label)
        gwasbf.assoc(**files, **options, no_saddlepoint=True, out=paths[-1])
    return paths


@pytest.mark.parametrize(
    "layout",
    [
        {"22": "A", "23": "X", "24": "Y", "25": "XY", "26": "MT"},
        {"22": "A", "23": "A", "24": "A", "26": "A"},
        {"23": "A", "29": "A", "30": "X", "31": "Y"},
    ],
)
def test_a_file_for_each_chromosome_gives_the_whole_scan(tmp_path, layout):
    genome = Sexed.of(layout)
    assert_rows(gwasbf.merge(scan_each_chromosome(genome, tmp_path)), genome.expected(), rtol=1e-6)


@pytest.mark.parametrize(
    ("layout", "cure"),
    [
        ({"24": "A", "25": "A"}, {"autosomes": 26}),
        ({"IX": "A", "X": "A"}, {"inheritance": "X=autosomal"}),
    ],
)
def test_merge_refuses_a_file_that_was_misread_on_its_own(tmp_path, layout, cure):
    genome = Sexed.of(layout)
    with pytest.raises(GwasbfError, match=rf"{list(layout)[1]}\.tsv took .* --{next(iter(cure))}"):
        gwasbf.merge(scan_each_chromosome(genome, tmp_path))
    merged = gwasbf.merge(scan_each_chromosome(genome, tmp_path, **cure)).sort_values("pos")
    assert_rows(merged, genome.expected(), rtol=1e-6)


def test_shards_decide_as_the_whole_run_does(tmp_path):
    genome = Sexed.of(NUMBERED["chicken"])
    options = genome.plink(tmp_path / "g") | {"no_saddlepoint": True, "chr": "39-43"}
    for number in range(1, 8):
        gwasbf.assoc(**options, shard=(number, 7), out=tmp_path / f"{number}.tsv")
    merged = gwasbf.merge(list(tmp_path.glob("*.tsv")))
    assert_rows(merged, genome.expected()[38 * SNPS :], rtol=1e-6)


def test_a_part_from_a_release_that_took_z_for_an_autosome_is_not_merged(tmp_path, monkeypatch):
    options = Sexed.of(FEW | {"Z": "Z"}).plink(tmp_path / "g")
    gwasbf.assoc(**options, shard="1/2", out=tmp_path / "1.tsv")
    monkeypatch.setattr("gwasbf.scan.identity._is_read_as_first_released", lambda cohort: True)
    gwasbf.assoc(**options, shard="2/2", out=tmp_path / "2.tsv")
    with pytest.raises(GwasbfError, match="differ in the variants chosen"):
        gwasbf.merge([tmp_path / "1.tsv", tmp_path / "2.tsv"])


def test_a_null_that_took_z_and_w_for_autosomes_serves_with_a_warning(tmp_path):
    options = Sexed.of(FEW | {"Z": "Z", "W": "W"}).plink(tmp_path / "g") | {"model": "lmm"}
    null = tmp_path / "null"
    gwasbf.assoc(**options, inheritance="Z=autosomal,W=autosomal", save_null=null)
    frame = gwasbf.assoc(**options, null=null)
    assert frame.p.notna().all() and "holds chromosome Z, W" in warnings_of(frame)


def test_z_and_w_stay_out_of_the_kinship_and_the_model(tmp_path):
    genome = Sexed.of(FEW | {"Z": "Z", "W": "W", "Pt": "MT"})
    options = genome.plink(tmp_path / "g")
    kinship = np.asarray(gwasbf.kinship(bfile=options["bfile"]))
    np.testing.assert_allclose(kinship, dense_kinship(genome.calls[: 3 * SNPS]), atol=1e-5)
    gwasbf.fit(**options, out=tmp_path / "m", effects=tmp_path / "effects.tsv")
    assert set(pd.read_csv(tmp_path / "effects.tsv", sep="\t").chrom.dropna()) == {1, 2, 3}


@pytest.mark.parametrize("solver", ["exact", "iterative"])
@pytest.mark.parametrize("model", ["lmm", "glmm"])
def test_mixed_models_take_z_and_w_as_they_take_x_and_y(tmp_path, model, solver):
    mammal = Sexed.of(FEW | {"X": "X", "Y": "Y"}, n_snps=60)
    y = mammal.y - SEX + mammal.calls[:30].sum(axis=0) / 3
    shared = {"model": model, "solver": solver, "pheno": table(y=1 * (y > np.median(y)))}
    expected = gwasbf.assoc(**mammal.plink(tmp_path / "mammal") | shared)
    mammal.labels[180:] = np.repeat(["Z", "W"], 60)
    bird = mammal.plink(tmp_path / "bird", sex=3 - SEX) | shared
    gwasbf.assoc(**bird, save_null=tmp_path / "null")
    saved = {name: bird[name] for name in bird if name != "solver"} | {"null": tmp_path / "null"}
    for options in (bird, saved):
        frame = gwasbf.assoc(**options)
        assert_rows(frame, expected[["n", "eaf", "mac"]])
        assert_rows(frame, expected[["beta", "se"]], rtol=0.02, atol=1e-3)


def test_samples_of_unknown_sex_are_counted_in_a_warning(tmp_path):
    genome = Sexed.of(FEW | {"Z": "Z"})
    frame = gwasbf.assoc(**genome.plink(tmp_path / "g", sex=SEX * (np.arange(N) >= 7)))
    assert re.search("On Z.* 7 samples of unknown sex.*--sex-column", warnings_of(frame))


def test_run_lists_a_guess_and_gives_it_to_every_step(tmp_path):
    genome = Sexed.of(codes(18, "X"))
    options = genome.vcf(tmp_path / "g.vcf")
    options["pheno"].to_csv(tmp_path / "y.csv", index=False)
    found = gwasbf.run(**options | {"pheno": tmp_path / "y.csv"}, out=tmp_path / "study")
    assert any("19 as X" in text and "--autosomes 18" in text for text in found.warnings)
    assert any(text.startswith("Karyotype:") for text in found.choices)
    assert all("--inheritance 19=X" in command for command in found.commands[:-1])
    pcs = pd.read_csv(tmp_path / "study" / "pca.tsv", sep="\t")
    alone = gwasbf.pca(vcf=tmp_path / "g.vcf", chr="1-18")
    np.testing.assert_allclose(pcs.PC1, alone.PC1, atol=1e-5)


def test_a_plot_puts_roman_numerals_in_order():
    labels = [*sorted(ROMAN), "Mito"]
    axis = GenomeAxis.of(labels, np.zeros(13), np.ones(13), unplaced=False)
    assert [labels[index] for index in np.argsort(axis.left)] == [*ROMAN, "Mito"]


def test_a_simulated_cohort_of_26_chromosomes_is_read_whole(tmp_path):
    files = gwasbf.simulate(samples=200, snps=1040, chromosomes=26, min_maf=0.1, out=tmp_path / "s")
    assert kinship_snps({"bfile": files.bfile}) == 1040
