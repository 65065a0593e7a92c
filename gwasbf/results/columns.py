"""The columns of the result tables. Scripts rely on these names, and on this order."""

import itertools
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import VARIANT_SCHEMA

VARIANT = tuple(VARIANT_SCHEMA.names)
ASSOC = (
    *("trait", *VARIANT, "eaf", "mac", "n", "beta", "se", "lrt", "p", "neg_log10_p", "log10_bf"),
    *("ppa", "pve", "df", "sxx", "note"),
)
ASSOC_OPTIONAL = ("info", "n_cases", "n_controls", "beta_dom", "se_dom", "beta_main", "h2")
SETTEST = (
    *("trait", "set", "chrom", "start", "end", "n", "n_snps", "h2", "lrt", "p", "log10_bf", "ppa"),
    *("note", "neg_log10_p"),
)
OF_SET_TEST = {"skat": (), "burden": ("beta", "se", "n_carriers"), "skato": ("rho",)}
HERITABILITY = (
    *("trait", "component", "n", "n_snps", "method", "h2", "se", "ci_low", "ci_high"),
    *("vg", "ve", "lrt", "p", "log10_bf", "note", "neg_log10_p"),
)
LD_SCORE = ("intercept", "intercept_se", "mean_chi2", "ratio")
CORRELATION = (
    *("trait_1", "trait_2", "rg", "se", "ci_low", "ci_high", "p", "log10_bf", "re", "note"),
    *("neg_log10_p", "method", "n_snps", "h2_1", "h2_2", "intercept", "intercept_se"),
)
CORRELATION_REML = (*CORRELATION[:-2], "lrt", "re_se", "n_1", "n_2", "n_both")
LIABILITY = {name: f"{name}_liability" for name in ("h2", "se", "ci_low", "ci_high")}
OF_LEAD_SNP = ("eaf", "n", "beta", "se", "p", "neg_log10_p", "log10_bf", "ppa")
LOCI = ("trait", "locus", *VARIANT, "start", "end", "n_snps", *OF_LEAD_SNP, "best_log10_bf")
GENES = ("nearest_gene", "gene_distance", "genes")
WHOLE_KINSHIP = ("p_whole_kinship", "neg_log10_p_whole_kinship", "survives_kinship")
SURVIVES = {True: "yes", False: "no"}  # the values of the last
JOINT = ("beta_joint", "se_joint", "p_joint", "neg_log10_p_joint", "note_joint", "dropped_leads")
CASE_FREQUENCIES = ("eaf_cases", "eaf_controls")
OF_CREDIBLE_SET = ("credible_set", "purity", "coverage", "set_log10_bf")
FINEMAP = (
    *("trait", "locus", "chrom", "pos", "snp", "effect_allele", "pip", *OF_CREDIBLE_SET),
    *("beta_shrunk", "other_allele", "eaf", "n", "note"),
)
POSTERIOR = ("beta_shrunk", "sd_shrunk", "lfsr", "fdr")
META = (
    *("trait", *VARIANT, "eaf", "n", "beta", "se", "p", "neg_log10_p", "log10_bf", "ppa"),
    *("n_studies", "direction", "i2", "p_het", "p_any", "neg_log10_p_het", "neg_log10_p_any"),
    *("df", "sxx", "note"),
)
HYPOTHESES = ("pp_h0", "pp_h1", "pp_h2", "pp_h3", "pp_h4")
COLOC = (
    *("trait_1", "trait_2", "locus", "chrom", "start", "end", "n_snps", *HYPOTHESES),
    *("set_1", "set_2", "lead_1", "lead_2", "shared_snp", "shared_snp_pp", "note"),
)
OF_GXE_LOCUS = ("trait", "locus", *VARIANT, "found_by", "beta_main", "se_main", "p_main", "p_gxe")
GXE = (*OF_GXE_LOCUS, "n_environments", "neg_log10_p_main", "neg_log10_p_gxe")
EFFECTS = (*OF_GXE_LOCUS, "environment", "n", "beta", "se", "p")
TOTAL = "all"  # the `component` of a trait's whole heritability

_TEXT = (
    *("trait", "chrom", "snp", "effect_allele", "other_allele", "note", "component", "method"),
    *("set", "mask", "nearest_gene", "genes", "clumped", "survives_kinship", *JOINT[-2:]),
)
_WHOLE = ("pos", "n", "n_snps", "start", "end", "locus", "credible_set", "gene_distance")
_TABLES = ASSOC, ASSOC_OPTIONAL, SETTEST, HERITABILITY, LOCI, WHOLE_KINSHIP, FINEMAP, POSTERIOR
COLUMN_TYPES = (
    dict.fromkeys(itertools.chain(*_TABLES, JOINT, LIABILITY.values(), ["mc_se"]), pa.float64())
    | dict.fromkeys([*META, "rho"], pa.float64())
    | dict.fromkeys(CASE_FREQUENCIES, pa.float64())
    | {"direction": pa.string(), "n_studies": pa.int64()}
    | dict.fromkeys(LD_SCORE + CORRELATION, pa.float64())
    | dict.fromkeys(CORRELATION[:2], pa.string())
    | {"re_se": pa.float64()}
    | dict.fromkeys(("n_1", "n_2", "n_both"), pa.int64())
    | dict.fromkeys((*HYPOTHESES, "shared_snp_pp"), pa.float64())
    | dict.fromkeys(("trait_1", "trait_2", "lead_1", "lead_2", "shared_snp"), pa.string())
    | dict.fromkeys(("set_1", "set_2"), pa.int64())
    | dict.fromkeys((*OF_GXE_LOCUS[-4:], *GXE[-2:]), pa.float64())
    | {"found_by": pa.string(), "environment": pa.string(), "n_environments": pa.int64()}
    | dict.fromkeys(_TEXT, pa.string())
    | dict.fromkeys([*_WHOLE, "n_carriers"], pa.int64())
)
# Elsewhere, NA is a name.
_MAY_BE_ABSENT = ("note", "nearest_gene", "genes", "clumped", "survives_kinship", *JOINT[-2:])
_ALWAYS_THERE = ("pos", "start", "end", "locus")


def column_type(name: str) -> pa.DataType:
    """A column that we don't know, such as one that the user added, is text."""
    return COLUMN_TYPES.get(name, pa.string())


def schema_of(names: Iterable[str]) -> pa.Schema:
    return pa.schema((name, COLUMN_TYPES[name]) for name in names)


def _conform_column(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column_type(name)
    if kind == pa.string() and pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    cells = cells if cells.type == kind else cells.cast(kind)
    if name.endswith("_allele") and len(cells) and cells[0].as_py() == "TRUE":
        cells = pc.if_else(pc.equal(cells, "TRUE"), "T", cells)  # R's reading of a column of Ts
    if name in _MAY_BE_ABSENT:
        return pc.if_else(pc.is_in(cells, pa.array(["NA", "", "<NA>"])), None, cells)
    unnamed = name == "chrom" and pc.min(pc.binary_length(cells)).as_py() == 0
    if unnamed or (name in _ALWAYS_THERE and cells.null_count):
        raise ValueError("a value is missing")
    return cells.fill_null("NA") if kind == pa.string() and cells.null_count else cells


def conform(table: pa.Table, origin: str) -> pa.Table:
    for index, name in enumerate(table.column_names):
        try:
            table = table.set_column(index, name, _conform_column(name, table[index]))
        except (ValueError, pa.ArrowException) as error:
            raise GwasbfError(
                f"{origin}, column {name!r}: {error}; give the table as gwasbf wrote it"
            ) from None
    return table
