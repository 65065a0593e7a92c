"""The options of `plot`."""

import re
from typing import Any

from gwasbf.core.errors import UsageError
from gwasbf.options.base import flag, option, varied
from gwasbf.options.command import NO_TABLE, TRAITS, Command
from gwasbf.options.genotypes import FORMAT_FLAGS, GenotypeFiles
from gwasbf.options.kinds import (
    FRACTION,
    NAMES,
    SWITCH,
    TABLE,
    TEXT,
    Kind,
    TableSource,
    choice,
    listed,
    number,
    repeated,
    whole,
)
from gwasbf.options.study import Filters, StudyOptions, Tables
from gwasbf.options.sumstats import OtherTools

AUTO, NONE = "auto", "none"
MOST_COMPONENTS = 4
_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4}
_LOOK = "Size and colours"

_OF_SCANS = (*OtherTools.declared, "trait", "names", "point_size")
_OF_GROUPS = ("group", "pheno", "id_column", "where", "missing_code", "keep", "remove", "colors")
# For each figure: what its tables are, and the options that only some figures take.
_FIGURES = {
    "manhattan": (
        "a scan",
        *(*_OF_SCANS, *GenotypeFiles.declared),
        *("threshold", "mirror", "labels", "genes", "chr", "y_max", "colors"),
    ),
    "qq": ("a scan", *_OF_SCANS, "overlay", "y_max", "colors"),
    "locus": (
        "a scan",
        *(*_OF_SCANS, *GenotypeFiles.declared),
        *("threshold", "genes", "snp", "locus", "region", "flank_kb", "keep", "remove"),
    ),
    "genotype": (
        None,
        *(*GenotypeFiles.declared, *Tables.declared),
        *("trait", "snp", "region", "keep", "remove", "colors", "point_size"),
    ),
    "pca": ("the table of `pca`", *_OF_GROUPS, "components", "point_size"),
    "kinship": ("a kinship", *_OF_GROUPS, "no_cluster"),
}
_UNUSED_FILTERS = Filters.declared.keys() - {"keep", "remove", "chr", "region"}


def _threshold(value: Any) -> float | str:
    if (word := str(value).lower()) in (AUTO, NONE):
        return word
    try:
        return FRACTION.parse(value)
    except ValueError:
        raise ValueError("expected p-values such as 5e-8, or auto, or none") from None


def _inches(value: Any) -> float:
    found = re.fullmatch(r"(\d+\.?\d*)\s*(in|cm|mm)?", str(value).strip().lower())
    if not found or not 1 <= (inches := float(found[1]) / _PER_INCH[found[2] or "in"]) <= 60:
        raise ValueError("expected 1 to 60 inches, such as 7, or a length such as 180mm")
    return inches


_LENGTH = Kind(_inches, "float | str", "LENGTH")


class PlotOptions(StudyOptions, Command, OtherTools, heading="Figure"):
    """Draw one figure for a paper, as PNG, SVG or PDF.

    manhattan and qq take one or more scans. locus takes scans and any table of `finemap`, with
    genotypes for LD. manhattan and locus also take the table of `loci`. genotype takes no table,
    but genotypes, traits and --snp. pca and kinship take what those commands wrote.

    Examples:
      gwasbf plot manhattan scan.tsv --threshold 5e-8 --genes genes.gff3 --out manhattan.png
      gwasbf plot qq scan.tsv --out qq.pdf
      gwasbf plot locus scan.tsv finemap.tsv --bfile study --genes genes.gff3 --out locus.pdf
      gwasbf plot genotype --bfile study --pheno study.pheno --snp rs6025 --out rs6025.svg
      gwasbf plot pca study.pcs --pheno study.pheno --group population --out pca.png
      gwasbf plot kinship study.grm --out kinship.png
    """

    name, returns = "plot", ("Figure", "The matplotlib figure, which --out also saves.")
    writes = ()
    refused = NO_TABLE | dict.fromkeys(
        [*sorted(_UNUSED_FILTERS), "hwe_controls"], "does not apply to `plot`; leave it out"
    )

    figure: str = option(
        choice(*_FIGURES), f"One of {', '.join(_FIGURES)}.", positional=True, required=True
    )
    tables: "tuple[TableSource, ...]" = option(
        repeated(TABLE), "What to draw. A scan may be another tool's.", positional=True
    )
    trait: tuple[str, ...] = varied(TRAITS, help="Draw only these traits, in this order.")
    names: tuple[str, ...] = option(
        NAMES, "A name for each scan's panel.", otherwise="those of the traits"
    )
    title: str | None = option(TEXT, "A heading above the figure.")
    threshold: tuple[float | str, ...] = option(
        listed(Kind(_threshold, "float | str", "P")),
        "Draw lines at these p-values, such as 5e-8,1e-5, or none.",
        otherwise="auto, which is the scan's own or Bonferroni's",
    )
    genes: "TableSource | None" = option(
        TABLE, "GFF3, GTF or BED: name each peak's nearest gene, or draw a locus's genes."
    )
    mirror: bool = option(SWITCH, "manhattan: hang the second of two scans below the first.", False)
    labels: int | None = option(
        whole(0, 200),
        "manhattan: name up to so many peaks in each panel.",
        otherwise="8, or none where the panels are small",
    )
    y_max: float | None = option(
        number(1), "manhattan, qq: draw a larger -log10 p at this height, as a triangle."
    )
    overlay: bool = option(SWITCH, "qq: draw all scans in one panel.", False)
    snp: tuple[str, ...] = option(
        NAMES, "genotype: the SNPs, by ID or as CHR:POS. locus: the lead SNP."
    )
    locus: int | None = option(whole(1), "locus: its number in the table of `loci` or `finemap`.")
    flank_kb: float | None = option(
        number(0.001, 1e6),
        "locus: how far to draw on either side of the lead SNP.",
        otherwise="what was fine-mapped, or 250, or more for sparse markers",
    )
    group: str | None = option(
        TEXT, "pca, kinship: colour the samples by this column of --pheno.", metavar="COLUMN"
    )
    components: tuple[int, ...] = option(
        listed(whole(1)), f"pca: draw each pair of these, up to {MOST_COMPONENTS}.", otherwise="1,2"
    )
    no_cluster: bool = option(SWITCH, "kinship: keep the samples in the file's order.", False)
    width: float | None = option(
        _LENGTH, "The width in inches, or with a unit, such as 180mm.", heading=_LOOK
    )
    height: float | None = option(
        _LENGTH, "The height in inches, or with a unit, such as 9cm.", heading=_LOOK
    )
    dpi: int = option(
        whole(30, 2400), "The resolution, in pixels for each inch.", 300, heading=_LOOK
    )
    font_size: float = option(number(3, 40), "The size of the text, in points.", 8.0, heading=_LOOK)
    point_size: float | None = option(number(0.2, 30), "A dot's width, in points.", heading=_LOOK)
    colors: tuple[str, ...] = option(
        NAMES, "Colours to take in turn, such as navy,grey or '#1b9e77,#d95f02'.", heading=_LOOK
    )
    out: str | None = varied(Command.out, help="Write the figure here: .png, .svg or .pdf.")

    def check(self) -> None:
        needs, *own = _FIGURES[self.figure]
        for name in self.given(*self.declared):
            users = [figure for figure, (_, *names) in _FIGURES.items() if name in names]
            if users and name not in own:
                self.refuse([name], f"applies only to the figures {', '.join(users)}")
        if self.out is not None and (not self.writes_file or "{trait}" in self.out):
            raise UsageError("give --out with one file's name, ending in .png, .svg or .pdf")
        if needs and not self.tables:
            raise UsageError(f"`plot {self.figure}` needs {needs}; give it after {self.figure}")
        if NONE in self.threshold and len(self.threshold) > 1:
            raise UsageError("--threshold none cannot be given beside other values")
        if not self.has_genotypes and self.figure in ("manhattan", "locus"):
            needing = (GenotypeFiles.declared.keys() - {"autosomes"}) | {"keep", "remove"}
            self.refuse(sorted(needing), f"needs genotypes; give {FORMAT_FLAGS}")
        if self.figure == "locus":
            self._check_locus()
        elif self.figure == "genotype":
            self._check_genotype()
        elif self.figure in ("pca", "kinship"):
            self._check_samples()

    def _check_locus(self) -> None:
        if len(self.region) > 1:
            raise UsageError("a locus is one --region; draw the others apart")
        for first, second in (("region", "flank_kb"), ("locus", "snp"), ("locus", "region")):
            if self.given(first):
                self.refuse([second], f"cannot be given with {flag(first)}; give one of them")

    def _check_genotype(self) -> None:
        if self.tables:
            raise UsageError("`plot genotype` takes no table; give genotypes, --pheno and --snp")
        if not self.snp:
            raise UsageError("`plot genotype` needs --snp, with an ID or CHR:POS")
        if self.trait:
            self.refuse(["pheno_name"], "is the same as --trait; give one of them")

    def _check_samples(self) -> None:
        if len(self.tables) > (2 if self.figure == "pca" else 1):
            raise UsageError(f"`plot {self.figure}` draws one result; give the groups with --pheno")
        if self.group is None:
            self.refuse(["pheno", "id_column", "where", "missing_code"], "needs --group COLUMN")
        chosen = self.components
        if chosen and not 2 <= len(set(chosen)) == len(chosen) <= MOST_COMPONENTS:
            raise UsageError(f"--components: give 2 to {MOST_COMPONENTS} numbers, such as 1,2,3")
