"""The sentences on a scan of SNPs or of sets."""

from collections import defaultdict
from collections.abc import Sequence

from gwasbf.commands.report.methods.study import in_samples, models_of
from gwasbf.commands.report.sections import TraitSection
from gwasbf.commands.report.wording import listing, p_span, span
from gwasbf.core.messages import counted
from gwasbf.options.grm import ITERATIVE
from gwasbf.options.models import Model
from gwasbf.results.record import RunRecord
from gwasbf.results.scans import ALPHA
from gwasbf.stats.bayes_factors import DOMINANCE_SHARE
from gwasbf.stats.inflation import COMMON_MAF

_MOST_COUNTED = 4  # case/control traits whose numbers of cases are told
_PAPERS = {"lmm": " (Kang et al. 2010; Zhou and Stephens 2012)", "glmm": " (Chen et al. 2016)"}


def _method(model: Model) -> str:
    return model.method + _PAPERS.get(model.name, "")


def _trait_types(record: RunRecord) -> list[str]:
    """Older records show a case/control trait only by its model, or by a lower effective size."""
    sizes, kinds = record.counts.get("samples_analysed") or {}, defaultdict(list)
    of_cases = {model.name for model in models_of(record) if model.case_control}
    for name, stated in record.traits.items():
        is_smaller = stated.get("effective_n", sizes.get(name, 0)) < sizes.get(name, 0)
        binary = "case_share" in stated or stated.get("model") in of_cases or is_smaller
        kinds["case/control" if binary else "quantitative"].append(name)
    binary_names, parts = kinds.get("case/control", []), []
    for index, name in enumerate(binary_names if len(binary_names) <= _MOST_COUNTED else ()):
        if (share := record.traits[name].get("case_share")) and name in sizes:
            cases = round(share * sizes[name])
            binary_names[index] += f" with {cases:,} cases and {sizes[name] - cases:,} controls"
    for kind, names in kinds.items():
        parts.append(f"{counted(len(names), f'{kind} trait')} ({listing(names, 6)})")
    return [f"We analysed {' and '.join(parts)}."] if parts else []


def thresholds(sections: Sequence[TraitSection]) -> list[str]:
    """Of one scan. Its rows count the tests, so a table without a record has these too."""
    if not (tested := [each for each in sections if each.tests]):
        return []
    bar = p_span(each.threshold.neg_log10_p for each in tested)
    tests = f"{span(each.tests for each in tested)} tests"
    each_trait = " for each trait" if len(tested) > 1 else ""
    basis = f"Bonferroni's correction of {ALPHA:.0%} for {tests}{each_trait}"
    if found := tested[0].stated.get("threshold"):
        basis = (
            f"a genome-wide error rate of {found['alpha']:.0%} for {tests}{each_trait}, by "
            f"{found['permutations']:,} scans under the null"
        )
    across = " It is not corrected for the number of traits." if len(tested) > 1 else ""
    return [f"The threshold of significance was p ≤ {bar}, {basis}.{across}"]


def _kinship(record: RunRecord) -> list[str]:
    given, n_snps = record.option, record.counts.get("kinship_snps")
    if not any(model.mixed for model in models_of(record)):
        return []
    source = f"was built from {n_snps:,} SNPs" if n_snps else "was computed beforehand"
    # Older records of sets don't state it. Their options then do, but for a saved null's.
    by_default = not (given("no_loco") or given("kinship") or given("null"))
    if any(trait.get("leave_one_out", by_default) for trait in record.traits.values()):
        source += ", leaving out the tested chromosome (LOCO; Yang et al. 2014)"
    fitted = "for each SNP" if given("refit_h2") else "once for each trait, by REML under the null"
    fits = [
        "the variance of the random log odds was estimated by penalised quasi-likelihood"
        if model.case_control
        else f"h² was estimated {fitted}"
        for model in models_of(record)
    ]
    sentences = [f"The kinship (GRM) {source}, and {listing(fits)}."]
    if axes := max(trait.get("structure_axes", 0) for trait in record.traits.values()):
        sentences.append(
            f"Risk followed population structure, so up to {counted(axes, 'axis', 'axes')} of the "
            "kinship joined the covariates."
        )
    if sparse := [name for name, t in record.traits.items() if t.get("mixture", {}).get("used")]:
        sentences.append(
            f"For {listing(sparse)}, the large effects of the other chromosomes were fitted under "
            "a mixture prior by variational Bayes (Loh et al. 2015), and taken as an offset."
        )
    if any(trait.get("solver") == ITERATIVE for trait in record.traits.values()):
        sentences.append(
            "The fit was iterative, by Lanczos quadrature and conjugate gradients, with a "
            "calibrated approximation to each test's denominator."
        )
    return sentences


def _priors(record: RunRecord) -> list[str]:
    given = record.option
    grid = f"normal priors on the effect with SD {listing(given('prior_sd') or ())}"
    grid += " (in residual SDs, or in log odds, per allele)"
    averaged = f"Bayes factors (Servin and Stephens 2007) were averaged over {grid}"
    if given("learn"):
        return [
            f"{averaged}. Their weights and the share of associated "
            "SNPs were estimated from each trait's scan by penalised maximum likelihood."
        ]
    prior = f"a prior probability of {given('prior_prob'):g}"
    prior = f"SNP-specific priors, or else {prior}" if given("prior_file") else prior
    sentences = [f"{averaged}, and posterior probabilities use {prior}."]
    if noise := given("noise_prior"):
        sentences.append(f"The residual variance had an inverse-gamma prior ({listing(noise)}).")
    return sentences


def _snp_tests(scan: RunRecord) -> str:
    """The models, the coding and the test."""
    given, models = scan.option, models_of(scan)
    test = "a Wald test" if given("interaction") else "a likelihood-ratio test"
    if given("asymptotic") or given("refit_h2"):
        test += ", with p from the χ² distribution"
    scored = [model for model in models if model.mixed and model.case_control]
    if scored:
        test = (
            "a score test" if scored == models else f"{test}, or in the logistic model a score test"
        )
    named = (_method(m) if m in scored else _method(m) + m.snp_test_detail for m in models)
    return f"{' or '.join(named) or 'regression'}, with {given('coding')} coding and {test}"


def _tails(record: RunRecord) -> list[str]:
    """What a scan did where normal theory fails."""
    if not record.has_valid_tails:
        return []
    models, sentences = models_of(record), []
    if any(not model.case_control for model in models):
        sentences.append(
            "Where residuals were not normal, or their variance differed between groups, small "
            "p-values and their Bayes factors came from a saddlepoint approximation to the "
            "permutation distribution of the score."
        )
    if record.command == "settest" and any(model.case_control for model in models):
        sentences.append(
            "Outlying case/control scores were calibrated by a saddlepoint approximation"
            + ("." if record.option("test") == "burden" else ", and very rare SNPs were pooled.")
        )
    elif any(model.mixed and model.case_control for model in models):
        sentences.append(
            "Case/control scores beyond two standard deviations took p from a saddlepoint "
            "approximation (Dey et al. 2017), and the odds ratio from penalised likelihood "
            "(Firth 1993)."
        )
    return sentences


def _meta(record: RunRecord) -> list[str]:
    (found,) = record.traits.values()
    if record.option("joint"):
        return [
            f"We combined {counted(len(found['scans']), 'scan')} in one χ² test of any effect, "
            "which allows for their correlation. Each scan's χ² was first divided by its λ, where "
            "that was above 1 (Devlin and Roeder 1999)."
        ]
    weights = "inverse-variance weights"
    if record.option("correlated"):
        weights = "generalised least squares, with their correlation taken from null SNPs"
        weights += " (Lin and Sullivan 2009)"
    sentences = [f"We combined {len(found['scans'])} scans by {weights}."]
    if found["log_odds"]:
        sentences.append(
            "Rare alleles were combined by their scores, with a saddlepoint tail (Dey et al. 2019)."
        )
    return [*sentences, "Bayes factors allow the effects to differ between the scans."]


def assoc(record: RunRecord) -> list[str]:
    sentences = []
    if record.of_scan.command == "meta":
        return [*_meta(record.of_scan), *_priors(record)]
    if scan := record.of_scan:
        given = scan.option
        subject = f"each SNP's interaction with {given('interaction')}"
        subject = subject if given("interaction") else "each SNP"
        sentences += [
            *_trait_types(scan),
            f"We tested {subject}{in_samples(scan)} by {_snp_tests(scan)}.",
            *_tails(scan),
            *_kinship(scan),
        ]
        sentences.append(
            f"λ is from the median p of SNPs with a MAF of at least {COMMON_MAF}."
            if scan.max_p is None
            else f"Only tests with p ≤ {scan.max_p:g} were kept."
        )
    sentences += _priors(record)
    if scan.option("coding") == "genotypic":
        sentences.append(f"The dominance effect's prior SD was {DOMINANCE_SHARE} times as large.")
    if scan.option("interaction"):
        sentences.append("Bayes factors use Wakefield's approximation (Wakefield 2009).")
    if record.counts.get("rows_by_wakefield"):
        sentences.append(
            "Case/control Bayes factors use Wakefield's approximation (Wakefield 2009)."
        )
    return sentences


_SET_TESTS = {
    "skat": "a variance-component score test (SKAT; Wu et al. 2011)",
    "burden": "a burden test of the count of minor alleles",
    "skato": "SKAT-O (Lee et al. 2012)",
}


def _masks(record: RunRecord) -> list[str]:
    given, sentences = record.option, []
    if masks := given("mask"):
        sentences.append(f"The masks of annotations were {'; '.join(masks)}.")
    if limits := given("maf_bins"):
        sentences.append(f"The limits on MAF were {', '.join(map(str, limits))}.")
    # The counts are of all the run's traits, of which the page or the file may have only some.
    n_traits = (record.output or {}).get("of") or len(RunRecord.from_json(record.as_read).traits)
    if record.counts["rows_written"] > record.counts["sets"] * n_traits:
        sentences.append("A set's masks were joined by the Cauchy combination (Liu and Xie 2020).")
    return sentences


def settest(record: RunRecord) -> list[str]:
    given = record.option
    sets = f"windows of {given('window'):,} bases" if given("window") else "sets of SNPs"
    nulls = " or ".join(map(_method, models_of(record))) or "regression"
    return [
        *_trait_types(record),
        f"We tested {sets}{in_samples(record)} by "
        f"{_SET_TESTS[given('test') or 'skat']} under {nulls}.",
        *(_masks(record) if given("annotations") or given("maf_bins") else ()),
        *_tails(record),
        *_kinship(record),
    ]
