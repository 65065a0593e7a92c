"""The sentences on the samples, the variants and the covariates, which many analyses share."""

from gwasbf.commands.report.wording import listing, span
from gwasbf.core.messages import counted
from gwasbf.options.models import MODELS, Model
from gwasbf.results.record import RunRecord

_FILTERS = {
    "variants": {
        "maf": "a minor allele frequency below {:g}",
        "mac": "a minor allele count below {:g}",
        "geno": "a share of missing calls above {:g}",
        "hwe": "a Hardy–Weinberg p below {:g}",
        "min_info": "an imputation quality below {:g}",
    },
    "samples": {"mind": "a share of missing calls above {:g}"},
    "one of each pair of samples": {"max_relatedness": "a kinship entry above {:g}"},
}
_TRANSFORMS = {
    "log": "log-transformed",
    "rank-normal": "transformed to normal scores by rank (inverse normal)",
}


def in_samples(record: RunRecord) -> str:
    sizes = span((record.counts.get("samples_analysed") or {}).values())
    return f" in {sizes} samples" if sizes else ""


def models_of(record: RunRecord) -> list[Model]:
    names = dict.fromkeys(trait.get("model", "") for trait in record.traits.values())
    return [MODELS[name] for name in names if name in MODELS]


def preparation(record: RunRecord) -> list[str]:
    given, sentences = record.option, []
    for what, filters in _FILTERS.items():
        if limits := [text.format(given(n)) for n, text in filters.items() if given(n) is not None]:
            sentences.append(f"We excluded {what} with {', or '.join(limits)}.")
    if ploidy := given("ploidy"):
        sentences.append(f"Each sample had {ploidy} copies of each chromosome.")
    if given("hwe_controls"):
        sentences.append("Hardy–Weinberg proportions were tested among the controls alone.")
    by_trait = record.counts.get("samples_dropped_as_copies") or {}
    if copies := len({sample for samples in by_trait.values() for sample in samples}):
        sentences.append(
            f"We left out {counted(copies, 'sample')} that repeated another's genotypes and trait."
        )
    if given("transform") in _TRANSFORMS:
        sentences.append(f"Quantitative traits were {_TRANSFORMS[given('transform')]}.")
    if given("covar"):
        names = record.covariates or given("covar_name")
        sentences.append(f"We adjusted for {listing(names) if names else 'every covariate given'}.")
    if given("basis"):
        sentences.append(f"Covariates were expanded as {listing(given('basis'))}.")
    if given("condition"):
        sentences.append(f"We conditioned on {listing(given('condition'))}.")
    if given("weights"):
        sentences.append("Residual variances were inversely proportional to the samples' weights.")
    return sentences
