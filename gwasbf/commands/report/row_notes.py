"""The `note` of a row, in plain words."""

import re
from collections.abc import Iterable

from gwasbf.commands.report.cells import Row
from gwasbf.figures.page import Page
from gwasbf.results.credible_sets import ALSO_IN
from gwasbf.results.record import RunRecord

_SKEWED = "The trait has too much skew, or too many outliers, for normal theory at this allele."
_NON_NORMAL = {  # by whether the scan corrects its tails
    True: f"{_SKEWED} The scan corrected p wherever that matters, and those rows also have the "
    "note saddlepoint.",
    False: f"{_SKEWED} The scan did not correct for that, so p may be far too small, and this may "
    "be a false hit. Scan again with this version, without --no-saddlepoint.",
    None: f"{_SKEWED} If the row also has the note saddlepoint, its p is corrected. If not, a "
    "small p may be a false hit.",
}
MEANINGS = {
    "saddlepoint": "p, the Bayes factor and ppa come from a saddlepoint approximation, since "
    "normal theory is too inexact here. beta and se are the model's, so their ratio does not give "
    "this p.",
    "unequal_variance": "The SNP varies most among samples whose trait is noisier, such as one "
    "population or sex, and p allows for that.",
    "firth": "beta was fitted with Firth's penalty, which keeps it finite and less biased where "
    "cases or carriers are few. The ratio of beta to se does not give this p.",
    "low_mac": "The result rests on fewer than 10 minor alleles. Check those genotypes.",
    "rare_genotype": "The result rests on a genotype class with fewer than 10 samples.",
    "few_informative": "Fewer than 20 samples set the interaction's se, so it has little power.",
    "approximate": "The iterative solver was used, so the numbers have a small error.",
    "h2_capped": "h² was estimated as 1, and is held just below that. Check for samples that were "
    "entered twice.",
    "h2_not_refitted": "h² could not be fitted again for this SNP, so the test uses the null's.",
    "not_converged": "The fit did not converge, so its numbers are missing or unreliable.",
    "pooled": "The set's very rare SNPs were pooled for the test.",
    "boundary": "The estimate of h² is at 0 or 1.",
    "no_ml_peak": "The likelihood has no peak below h² = 1.",
    "not_identifiable": "The data cannot tell genetic variance from noise.",
    "confounded": "The intercept is well above 1, so some of the inflation is not polygenic.",
    "too_few_snps": "The scan covers too little of the genome for LD score regression.",
    "uniform_ld": "The SNPs' LD scores are too much alike for LD score regression.",
    "unknown_effective_n": "The scan's mixed model does not show its effective sample size, which "
    "this h² would need.",
    "no_variation": "No SNP of this component varies.",
    "test_not_converged": "The fit without this component did not converge, so it has no test.",
    "low_h2": "A trait of the pair shows too little heritability for a genetic correlation.",
    "same_trait": "The two traits have the same values, so there is nothing to estimate.",
    "re_unknown": "The data do not fix the correlation of the residuals.",
    "monomorphic": "The SNP does not vary, so it has no test.",
    "too_few_samples": "Too few samples are left for a test.",
    "too_few_genotypes": "The SNP has too few genotypes for its coding, so it has no test.",
    "collinear": "The covariates determine the SNP, so it has no test.",
    "constant_trait": "The trait does not vary in these samples, so there is no test.",
    "perfect_fit": "The genotypes determine the trait, so there is no test.",
    "leverage_one": "One sample alone sets the interaction, so it has no test.",
    "firth_wald": "plink2 fitted beta with Firth's penalty, and p is that of beta and se.",
    "invalid": "The file gives an impossible p, se, odds ratio or frequency, so there is no test.",
    "p_disagrees": "The file's p is far from that of its beta and se. One of them may be wrong.",
    "sign_reversed": "The SNP agrees with the panel's LD only under the opposite sign, so its "
    "stated sign was not used. Check its alleles.",
    "ld_mismatch": "The panel's LD contradicts the SNP's statistic, so it was left out.",
    "echo_of_mismatch": "The SNP's signal may only echo a SNP that was left out, so it has no set.",
    "set_in_doubt": "SNPs that lack samples leave the signal's place in doubt, so it has no set.",
    "panel_unfit": "The panel's LD does not fit the locus, so only one effect was fitted.",
    "lead_not_fitted": "The locus's strongest SNP is not in the panel, so no set can hold it.",
    f"{ALSO_IN}N": "The SNP is also a member of credible set N.",
}


def corrects_tails(scan: RunRecord) -> bool | None:
    """None without a record."""
    return scan.has_valid_tails if scan.option("model") else None


def meanings_of(notes: Iterable[str], corrected: bool | None = None) -> dict[str, str]:
    """Of each word in them. `corrected` is as `corrects_tails` gives it."""
    meanings = MEANINGS | {"non_normal": _NON_NORMAL[corrected]}
    words = (word for note in notes for word in note.split(";"))
    found = dict.fromkeys(re.sub(f"(?<=^{ALSO_IN})[0-9]+$", "N", word) for word in words)
    return {word: meanings[word] for word in found if word in meanings}


def explain_notes(page: Page, rows: Iterable[Row], corrected: bool | None = None) -> None:
    page.glossary(meanings_of((row.get("note") or "" for row in rows), corrected).items())
