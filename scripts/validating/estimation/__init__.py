"""Checks of estimates and their intervals, against simulated truth and against the peers."""

from validating.checks import Check
from validating.estimation import (
    fine_mapped_loci,
    genetic_correlation,
    glmm,
    heritability_designs,
    joint_loci,
    ld_score,
    mixture,
    mixture_prediction,
    run_choices,
    summary_sets,
)
from validating.estimation.against_bolt import check_bolt
from validating.estimation.against_gemma import check_gemma
from validating.estimation.against_plink2 import check_plink2
from validating.estimation.colocalisation import check_coloc
from validating.estimation.credible_sets import check_credible_sets
from validating.estimation.heritability import check_heritability
from validating.estimation.meta_analysis import check_metal, check_split_cohort
from validating.estimation.odds_ratios import check_exported_odds_ratios
from validating.estimation.prediction import check_prediction
from validating.estimation.reliability import check_reliability
from validating.estimation.scores import check_scores

CHECKS = [
    Check("glmm-relatives", glmm.among_relatives),
    Check("glmm-relatives-iterative", glmm.among_relatives_iteratively),
    Check("glmm-relatives-run", glmm.run_among_relatives),
    Check("glmm-populations", glmm.in_two_populations),
    Check("glmm-populations-iterative", glmm.in_two_populations_iteratively),
    Check("glmm-populations-run", glmm.run_in_two_populations),
    Check("glmm-power", glmm.power),
    Check("mixture-bolt", mixture.beside_bolt),
    Check("mixture-polygenic", mixture.without_large_effects),
    Check("mixture-panels", mixture.in_panels),
    Check("mixture-nulls", mixture.nulls_of_lmm),
    Check("mixture-nulls-mice", mixture.nulls_in_mice),
    Check("mixture-nulls-maize", mixture.nulls_in_maize),
    Check("mixture-nulls-glmm", mixture.nulls_of_glmm),
    Check("mixture-tails-glmm", glmm.with_mixture),
    Check("prior-grid", run_choices.prior_grid),
    Check("polygenic-loci", run_choices.polygenic_loci),
    Check("joint-loci-mice", joint_loci.in_mice),
    Check("joint-loci-people", joint_loci.in_people),
    Check("mixture-prediction", mixture_prediction.against_gblup_and_lasso),
    Check("mixture-bayesb", mixture_prediction.against_bayes_b),
    Check("exported-odds", check_exported_odds_ratios),
    Check("metal", check_metal),
    Check("meta-split", check_split_cohort),
    Check("heritability", check_heritability, has_quick_form=True),
    Check("h2-duplicates", heritability_designs.check_copies),
    Check("h2-ascertained", heritability_designs.check_ascertainment),
    Check("h2-ascertained-relatives", heritability_designs.check_ascertained_relatives),
    Check("rg-intervals", genetic_correlation.check_intervals),
    Check("rg-tests", genetic_correlation.check_tests),
    Check("rg-iterative", genetic_correlation.check_iterative),
    Check("ldsc", ld_score.check_heritability),
    Check("ldsc-stratified", ld_score.check_stratification),
    Check("ldsc-mixed", ld_score.check_mixed_model),
    Check("ldsc-mice", ld_score.check_mice),
    Check("ldsc-correlation", ld_score.check_correlation),
    Check("credible-sets", check_credible_sets, has_quick_form=True),
    Check("sets-polygenic", fine_mapped_loci.check_polygenic_background),
    Check("sets-weak-genes", fine_mapped_loci.check_weak_genes),
    Check("sets-iterative", fine_mapped_loci.check_iterative_sets),
    Check("sets-missing-calls", fine_mapped_loci.check_missing_calls),
    Check("sets-few-cases", fine_mapped_loci.check_few_cases),
    Check("sets-few-cases-relatives", fine_mapped_loci.check_few_cases_among_relatives),
    Check("sets-skewed", fine_mapped_loci.check_skewed_traits),
    Check("sumstats-flips", summary_sets.check_flipped_alleles),
    Check("sumstats-panels", summary_sets.check_other_panels),
    Check("sumstats-relatives", summary_sets.check_relatives),
    Check("coloc", check_coloc),
    Check("prediction", check_prediction, has_quick_form=True),
    Check("reliability", check_reliability),
    Check("plink2", check_plink2, has_quick_form=True),
    Check("plink2-score", check_scores),
    Check("gemma", check_gemma),
    Check("bolt", check_bolt),
]
