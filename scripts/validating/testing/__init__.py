"""Checks on tests and posteriors."""

from validating.checks import Check
from validating.testing import (
    genes,
    interactions,
    posteriors,
    power,
    real_genes,
    real_nulls,
    sets,
    single_snps,
    trials,
)
from validating.testing.meta_nulls import firth_rows, separate_cohorts, shared_cases, shared_samples

CHECKS = [
    Check("real-null", real_nulls.through_assoc),
    Check("real-null-run", real_nulls.through_run),
    Check("power", power.power),
    Check("linear-counts", single_snps.linear_counted, has_quick_form=True),
    Check("linear-null", single_snps.linear, has_quick_form=True),
    Check("logistic-null", single_snps.logistic, has_quick_form=True),
    Check("mixed-null", single_snps.mixed),
    Check("iterative-null", single_snps.iterative),
    Check("interaction-null", interactions.interaction),
    Check("linear-sets-null", sets.linear),
    Check("logistic-sets-null", sets.logistic),
    Check("mixed-sets-null", sets.mixed),
    Check("meta-null", separate_cohorts),
    Check("meta-firth", firth_rows),
    Check("meta-correlated", shared_samples),
    Check("meta-correlated-cases", shared_cases),
    Check("trials-null", trials.through_run),
    Check("gene-tests-null", genes.few_cases),
    Check("gene-tests-real-null", real_genes.few_cases),
    Check("gene-tests-other-nulls", genes.other_nulls),
    Check("gene-tests-power", genes.power),
    Check("bayes-factor-null", posteriors.null_bayes_factors),
    Check("ppa-calibration", posteriors.calibration, has_quick_form=True),
]
