"""The genotype formats. Each is an option that names its files and its reader."""

from collections.abc import Iterable
from dataclasses import dataclass

from gwasbf.core.chromosomes import stated_inheritance
from gwasbf.core.errors import UsageError
from gwasbf.options.base import Option, Options, flag, option
from gwasbf.options.kinds import (
    PATHS,
    PREFIXES,
    TABLE,
    Kind,
    TableSource,
    choice,
    listed,
    repeated,
    whole,
)

KARYOTYPE = ("autosomes", "inheritance")  # the options that describe the species
MOST_PLOIDY = 63  # as in BGEN
SAMPLES, SNPS = "samples", "snps"
COUNTS, CENTRED, SHARES = "0/1/2", "-1/0/1", "0/1"


def _inheritance(text: str) -> str:
    label, kind = stated_inheritance(text)
    return f"{label}={kind.name}"


def _either(names: Iterable[str]) -> str:
    return " or ".join(", ".join(map(flag, names)).rsplit(", ", 1))


@dataclass(frozen=True, kw_only=True)
class Format(Option):
    reader: str  # the function that opens the files, which is imported only when it is used
    extensions: tuple[str, ...] = ()  # of files that share a prefix, the calls first
    settings: tuple[str, ...] = ()  # the options that apply only to this format and its like
    indexed: bool = False  # with an index, it lists only the variants of --region


class GenotypeFiles(Options, heading="Genotypes"):
    bfile = Format(
        PREFIXES,
        "PLINK .bed, .bim and .fam. Give several, or a glob in quotes.",
        reader="gwasbf.io.genotypes.bed:open_bed_files",
        extensions=(".bed", ".bim", ".fam"),
    )
    pfile = Format(
        PREFIXES,
        "PLINK 2 .pgen, with .pvar and .psam or with .bim and .fam.",
        reader="gwasbf.io.genotypes.pgen:open_pgen_files",
        extensions=(".pgen", ".pvar", ".pvar.zst", ".psam", ".bim", ".bim.zst", ".fam"),
    )
    bgen = Format(
        PATHS,
        "BGEN dosages.",
        reader="gwasbf.io.genotypes.bgen:open_bgen_files",
        settings=("sample", "bgen_ref", "ploidy"),
        indexed=True,
    )
    sample: tuple[str, ...] = option(PATHS, "The BGEN's .sample file: once, or once per file.")
    bgen_ref: str = option(
        choice("first", "last"), "Which BGEN allele is the reference.", "first", conditional=True
    )
    vcf = Format(
        PATHS,
        "VCF or BCF.",
        reader="gwasbf.io.genotypes.vcf:open_vcf_files",
        settings=("vcf_field", "ploidy"),
        indexed=True,
    )
    vcf_field: str | None = option(
        choice("DS", "GT", "GP", "HDS"),
        "Dosages, hard calls, genotype probabilities or haplotype dosages.",
        otherwise="the first of DS, GT, HDS and GP that a record has",
    )
    hapmap = Format(
        PATHS,
        "HapMap text, with one or two letters for a call.",
        reader="gwasbf.io.genotypes.hapmap:open_hapmap_files",
        settings=("missing_call", "ploidy"),
    )
    matrix = Format(
        repeated(TABLE),
        "A table of calls, as numbers or letters, with a header and a first column of IDs.",
        reader="gwasbf.io.genotypes.matrix:open_matrices",
        settings=("map", "matrix_rows", "matrix_coding", "missing_call", "ploidy"),
    )
    map: "TableSource | None" = option(
        TABLE, "The matrix's map: snp, chrom, pos, and perhaps ref and alt."
    )
    matrix_rows: str | None = option(
        choice(SAMPLES, SNPS), "What the matrix has in its rows.", otherwise="by its map or header"
    )
    matrix_coding: str | None = option(
        choice(COUNTS, CENTRED, SHARES),
        "What the matrix's numbers are: copies of an allele, or from one homozygote to the other.",
        otherwise="copies, where no other coding fits",
    )
    missing_call: tuple[str, ...] = option(
        repeated(Kind(str, "str | float", "V")),
        "Another mark of a missing call in a matrix or HapMap file, such as -9.",
    )
    ploidy: int | None = option(
        whole(2, MOST_PLOIDY), "Copies of each chromosome.", otherwise="that of the calls, or 2"
    )
    autosomes: int | None = option(whole(1), "The species' number of autosomes; N+1 is then X.")
    inheritance: tuple[str, ...] = option(
        listed(Kind(_inheritance, "str", "CHR=KIND")),
        "How chromosomes are inherited: autosomal, X, Y, XY, Z, W or MT.",
        otherwise="by their names and calls",
    )

    @property
    def has_genotypes(self) -> bool:
        return bool(self.given(*FORMATS))

    def format_name(self) -> str:
        """The one format that is given."""
        given = list(self.given(*FORMATS))
        if not given:
            raise UsageError(f"give the genotypes with {FORMAT_FLAGS}")
        if len(given) > 1:
            raise UsageError(f"--{given[0]} and --{given[1]} cannot be mixed; give one format")
        for setting in GenotypeFiles.declared:
            takers = [name for name, each in FORMATS.items() if setting in each.settings]
            if takers and given[0] not in takers:
                self.refuse([setting], f"applies only to {_either(takers)}")
        return given[0]


FORMATS = {name: each for name, each in GenotypeFiles.declared.items() if isinstance(each, Format)}
FORMAT_FLAGS = _either(FORMATS)
