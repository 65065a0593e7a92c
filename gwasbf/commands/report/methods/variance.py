"""The sentences on heritability, genetic correlations and principal components."""

from gwasbf.commands.report.methods.study import in_samples
from gwasbf.commands.report.wording import listing
from gwasbf.options.commands.heritability import PCGC
from gwasbf.options.grm import ITERATIVE
from gwasbf.options.ld_scores import LDSC
from gwasbf.results.record import RunRecord

_PCGC = "PCGC regression (Golan, Lander and Rosset 2014)"


def _liability(record: RunRecord) -> list[str]:
    if not (prevalence := record.option("prevalence")):
        return []
    return [f"The liability scale (Lee et al. 2011) takes a prevalence of {prevalence:g}."]


def _ld_score_regression(record: RunRecord) -> list[str]:
    given, counts = record.option, record.counts
    source = f"those of {given('ld_scores')}"
    if "ld_samples" in counts:
        source = (
            f"summed within {counts['ld_window_kb']:,.10g} kb in {counts['ld_samples']:,} samples"
        )
    held = f", with the intercept held at {given('intercept'):g}" if given("intercept") else ""
    sentences = [
        f"LD score regression (Bulik-Sullivan et al. 2015) was fitted to the scan{held}. "
        f"The LD scores were {source}, and the standard errors are from a block jackknife."
    ]
    return sentences + _liability(record)


def heritability(record: RunRecord) -> list[str]:
    if record.option("method") == LDSC:
        return _ld_score_regression(record)
    given, n_snps = record.option, record.counts.get("kinship_snps")
    count = len(given("kinship") or ())
    supplied = f"{count} supplied kinships" if count > 1 else "a supplied kinship"
    kinship = f"a kinship of {n_snps:,} SNPs" if n_snps else supplied
    if kernels := given("kernel"):
        kinship += f", with the {listing(kernels)} kernel{'s' if len(kernels) > 1 else ''}"
    by = {"chromosome": "chromosome", "maf": "allele frequency"}.get(given("by"), "annotation")
    split = f", split by {by}" if given("by") else ""
    by_pcgc = [name for name, trait in record.traits.items() if trait.get("method") == PCGC]
    only_pcgc = bool(by_pcgc) and len(by_pcgc) == len(record.traits)
    method = _PCGC if only_pcgc else given("method").upper()
    if record.solver == ITERATIVE and not only_pcgc:
        split += ", with stochastic Lanczos quadrature"
    sentences = [
        f"SNP heritability (Yang et al. 2010) was estimated{in_samples(record)} by "
        f"{method} on {kinship}{split}.",
    ]
    if by_pcgc and not only_pcgc:
        sentences.append(f"For {listing(by_pcgc)}, whose cases were oversampled, we used {_PCGC}.")
    adjusted = (trait for trait in record.traits.values() if "variance_in_covariates" in trait)
    sentences += dict.fromkeys(f"h² is a share of {trait['h2_is_share_of']}." for trait in adjusted)
    return sentences + _liability(record)


def correlation(record: RunRecord) -> list[str]:
    if record.option("sumstats"):
        return [
            "Genetic correlations were estimated from summary statistics by cross-trait LD score "
            "regression (Bulik-Sullivan, Finucane et al. 2015)."
        ]
    return [
        "The genetic correlation of each pair of traits was estimated by bivariate REML (Lee, Yang "
        "et al. 2012)."
    ]


def pca(record: RunRecord) -> list[str]:
    n_snps = record.counts["kinship_snps"]
    sentences = [
        f"Principal components (Patterson et al. 2006) are those of the kinship of {n_snps:,} SNPs."
    ]
    if projected := record.counts.get("samples_projected"):
        sentences.append(
            f"We left out {projected:,} related samples, and then projected them on the "
            "components with a correction for shrinkage."
        )
    return sentences
