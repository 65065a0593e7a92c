"""`plot locus`: its LD against PLINK's, and its sets and genes against their tables."""

import numpy as np
import pandas as pd
import pytest
from figures.drawn import key, names
from matplotlib.colors import to_hex
from studies import table
from support import run_peer, write_plink

import gwasbf
from gwasbf.figures.locus import LD_COLOURS, LEAD, UNKNOWN_LD

GFF = """##gff-version 3
chr1\t.\tgene\t5000\t22000\t.\t+\t.\tName=UP
chr1\t.\tgene\t20000\t30000\t.\t-\t.\tName=$DOWN$
chr1\t.\tgene\t900000\t910000\t.\t-\t.\tName=FAR
chr2\t.\tgene\t5000\t22000\t.\t+\t.\tName=OTHER
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("locus")
    haplotypes = rng.random((60, 2, 400)) < 0.4
    for j in range(1, 60):
        haplotypes[j] = np.where(rng.random((2, 400)) < 0.95, haplotypes[j - 1], haplotypes[j])
    calls = haplotypes.sum(axis=1).astype(float)
    pheno = table(y=0.8 * calls[20] + 0.6 * calls[50] + rng.normal(size=400))
    calls[rng.random(calls.shape) < 0.02] = np.nan
    options = {"bfile": write_plink(folder / "g", calls), "pheno": pheno}
    return options["bfile"], gwasbf.assoc(**options), gwasbf.finemap(**options, region="1:1-60000")


def points(axes):
    rows = [
        (round(x * 1e6), x, y, to_hex(colour), each.get_linewidths()[0] > 0.5)
        for each in axes.collections
        for (x, y), colour in zip(each.get_offsets(), each.get_facecolors(), strict=True)
    ]
    return pd.DataFrame(sorted(rows), columns=["pos", "x", "y", "colour", "outlined"])


def plink_r2(bfile, lead):
    window = ["--ld-window-r2", 0, "--ld-window", 999]
    run_peer(
        "plink1.9", "--bfile", bfile, "--r2", "dprime", "--ld-snp", lead, *window, "--out", bfile
    )
    return pd.read_csv(f"{bfile}.ld", sep=r"\s+").R2


def test_points_colours_sets_and_genes_are_those_of_the_tables(study, tmp_path):
    bfile, scan, mapped = study
    (tmp_path / "genes.gff3").write_text(GFF)
    figure = gwasbf.plot("locus", mapped, scan, bfile=bfile, genes=tmp_path / "genes.gff3")
    tests, pips, genes = figure.axes
    lead = scan.neg_log10_p.idxmax()
    colours = np.array(LD_COLOURS)[(plink_r2(bfile, scan.snp[lead]) * 5).astype(int).clip(upper=4)]
    colours[lead] = LEAD
    assert len(set(colours)) == 6 and list(names(tests)) == [scan.snp[lead]]
    for axes, values in (tests, scan.neg_log10_p), (pips, mapped.pip):
        drawn = points(axes)
        assert drawn.pos.tolist() == scan.pos.tolist() and drawn.y.tolist() == values.tolist()
        assert drawn.colour.tolist() == list(map(to_hex, colours))
        assert drawn.outlined.tolist() == mapped.credible_set.notna().tolist()
    sizes = mapped.credible_set.value_counts().sort_index()
    assert len(sizes) == 2
    assert [int(text.split()[2]) for text in key(pips)] == sizes.tolist()
    assert {text.get_text() for text in genes.texts} == {"UP→", "←$DOWN$"}
    assert sorted(tuple(line.get_xdata()) for line in genes.lines) == [(0.005, 0.022), (0.02, 0.03)]


def test_the_stretch_can_be_chosen_in_each_way(study):
    bfile, scan, mapped = study
    loci = gwasbf.loci(scan, bfile=bfile)
    for tables, given, lead, span in (
        ([], {"snp": "rs9", "flank_kb": 3}, "rs9", (7000, 13000)),
        ([], {"snp": "chr1:10000", "region": "1:9000-12000"}, "rs9", (9000, 12000)),
        (
            [],
            {"region": "chr1:45000-55000"},
            scan.snp[scan.neg_log10_p[44:55].idxmax()],
            (45e3, 55e3),
        ),
        ([loci], {"locus": 2, "flank_kb": 1}, loci.snp[1], loci.pos[1] + np.array([-1000, 1000])),
        ([mapped], {"locus": 1}, mapped.snp[mapped.pip.idxmax()], (1000, 60000)),
        ([mapped[18:22]], {"snp": "rs20"}, "rs20", (1000, 60000)),
    ):
        axes = gwasbf.plot("locus", scan, *tables, **given).axes[0]
        drawn = points(axes)
        assert drawn.pos.tolist() == scan.pos[scan.pos.between(*span)].tolist()
        assert (
            drawn.pos[drawn.colour == to_hex(LEAD)].tolist() == scan.pos[scan.snp == lead].tolist()
        )


def test_a_snp_that_the_genotypes_lack_is_grey_and_cannot_lead(study):
    bfile, scan, _ = study
    scan = scan.assign(effect_allele=scan.effect_allele.mask(scan.snp == "rs3", "ATT"))
    drawn = points(gwasbf.plot("locus", scan, bfile=bfile).axes[0])
    assert drawn.pos[drawn.colour == to_hex(UNKNOWN_LD)].tolist() == [4000]
    with pytest.raises(gwasbf.GwasbfError, match="lead SNP rs3 is not in"):
        gwasbf.plot("locus", scan, bfile=bfile, snp="rs3")


def test_rows_with_only_an_id_take_their_places_from_the_genotypes(study, tmp_path):
    bfile, scan, _ = study
    columns = {"snp": "MarkerName", "effect_allele": "Allele1", "other_allele": "Allele2"}
    columns |= {"beta": "Effect", "se": "StdErr", "p": "P-value"}
    rows = scan[::-1][list(columns)].rename(columns=columns).assign(Direction="++")
    rows.to_csv(tmp_path / "m", index=False)
    ours, metal = (
        points(gwasbf.plot("locus", each, bfile=bfile, flank_kb=9).axes[0])
        for each in (scan, tmp_path / "m")
    )
    pd.testing.assert_frame_equal(metal, ours)


def test_unmapped_markers_stand_at_their_ld(study, tmp_path):
    bfile, scan, _ = study
    for ending in ("bed", "fam"):
        (tmp_path / f"u.{ending}").symlink_to(f"{bfile}.{ending}")
    (tmp_path / "u.bim").write_text("".join(f"0 {snp} 0 0 A G\n" for snp in scan.snp))
    unmapped = scan.assign(chrom="0", pos=0)
    drawn = points(gwasbf.plot("locus", unmapped, bfile=tmp_path / "u", snp="rs20").axes[0])
    expected = plink_r2(bfile, "rs20")[scan.neg_log10_p.argsort()]
    np.testing.assert_allclose(drawn.sort_values("y").x, expected, atol=1e-5)
    with pytest.raises(gwasbf.GwasbfError, match="has no position; give the genotypes"):
        gwasbf.plot("locus", unmapped)
