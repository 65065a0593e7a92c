"""The sentences on the loci of a scan, and on their fine-mapping."""

import math
from collections.abc import Sequence

from gwasbf.commands.report.methods.study import models_of
from gwasbf.commands.report.sections import TraitSection
from gwasbf.commands.report.wording import listing, p_span
from gwasbf.options.grm import ITERATIVE
from gwasbf.options.models import MODELS, automatic_model
from gwasbf.results.record import RunRecord


def _lead_threshold(record: RunRecord, sections: Sequence[TraitSection]) -> str:
    """In numbers, unless the scan's paragraph has them already."""
    if given := record.option("clump_p1"):
        return f"with p ≤ {given:g}"
    own = {name: stated["neg_log10_p"] for name, stated in record.traits.items()}
    told = {s.trait: s.threshold.neg_log10_p for s in sections[::-1] if s.scan and not s.by_set}
    if all(math.isclose(told.get(name, -1), bar) for name, bar in own.items()):
        return "that passed the threshold"
    return f"with p ≤ {p_span(own.values())}"


def loci(record: RunRecord, sections: Sequence[TraitSection]) -> list[str]:
    given = record.option
    reach = f" less than {given('clump_kb'):,.10g} kb away"
    reach = " of its chromosome" if record.counts.get("unmapped") else reach
    sentences = [
        "Loci were found by LD clumping (Purcell et al. 2007).",
        f"From the smallest p up, each SNP {_lead_threshold(record, sections)} led a clump, unless "
        f"it was in one already. It took the other free SNPs{reach} with r² ≥ "
        f"{given('clump_r2'):g} and p ≤ {given('clump_p2'):g}.",
    ]
    if given("joint"):
        sentences.append(
            "The lead SNPs of each chromosome were then selected stepwise under the scan's model, "
            "keeping those that stayed significant given the others."
        )
    if given("whole_kinship"):
        sentences.append(
            "Each lead SNP was tested again with its own chromosome in the kinship, to tell a "
            "locus from the polygenic background."
        )
    return sentences


def environments(record: RunRecord) -> list[str]:
    return [
        "G×E was tested by scanning k − 1 contrasts between the k environments within lines, under "
        "the whole kinship, and combining them in one test. Each locus's effect in an environment "
        "is from a scan of that environment alone."
    ]


def _windows(record: RunRecord) -> str:
    if (flank := record.option("flank_kb")) is None:
        return f"The regions fitted were {listing(record.option('region') or ['given'])}."
    return (
        f"Each window was a locus with flanks of {flank:,.10g} kb on either side, and windows that "
        "overlapped were fitted as one."
    )


def _effects_and_kinship(record: RunRecord) -> list[str]:
    sentences, fits = [], [trait for trait in record.traits.values() if "leave_one_out" in trait]
    if (imputed := record.counts.get("calls_imputed")) is not None:  # older records lack it
        odds = ", and at least 2,000 over the number of SNPs in its window" if fits else ""
        sentences.append(f"An effect was kept only if its Bayes factor was at least 10{odds}.")
    if imputed:
        sentences.append("Missing calls were imputed from the SNP in strongest LD.")
    if fits:
        kept = "left out" if any(fit["leave_one_out"] for fit in fits) else "included"
        sentences.append(f"The kinship {kept} the locus's chromosome.")
    if any(fit.get("solver") == ITERATIVE for fit in fits):
        sentences.append("The mixed model was solved iteratively, by conjugate gradients.")
    return sentences


def finemap(record: RunRecord) -> list[str]:
    given = record.option
    models = models_of(record) or [MODELS.get(given("model")) or automatic_model("finemap")]
    model = " or ".join(each.method for each in models)
    prior = f"prior SDs of {listing(given('prior_sd'))}" if given("prior_sd") else None
    basis = f"under {model}"
    if panel := record.counts.get("panel_samples"):
        basis = f"from summary statistics, with the LD of {panel:,} samples (Zou et al. 2022),"
    return [
        f"Loci were fine-mapped {basis} as a sum of up to {given('max_effects')} single "
        f"effects (SuSiE; Wang et al. 2020), with {prior or 'estimated prior variances'}.",
        _windows(record),
        *(() if panel else _effects_and_kinship(record)),
        f"We report {100 * given('coverage'):g}% credible sets whose members all have |r| ≥ "
        f"{given('min_purity'):g} with one another.",
    ]
