"""The model file's frozen names, and what --transform means in each of its versions."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gwasbf
from gwasbf.prediction.model import TAGS

SAMPLES = Path(__file__).parents[1] / "samples"
FIELDS = {
    "Model": "snps covariates transform traits",
    "TraitModel": "name binary iid fid coding fitted summary labels two_valued populations",
    "Prior": "variances noise sources",
    "Sums": "prior cross offset n",
    "Examples": "prior data y factor kernels",
    "Simulated": "prior fixed effects errors estimates shares mc_se",
    "Mixture": "prior fixed effects variances pip errors shares log_odds",
    "Relatives": "prior iid fid sid prior_variances values",
    "GeneticValues": "mean variance slopes fixed upper",
    "Population": "snps mean variance median sd edge",
    "Weights": "sources effects fixed shares link spread width",
    "Coding": "plain levels bases spans means kept turn implied",
    "Source": "mean scale slope basis span",
    "Basis": "column kind size",
    "Kernel": "name norms bandwidth means scale",
    "Snps": "chrom pos snp effect_allele other_allele",
    "Data": "n calls covariates levels",
    "Block": "n_samples data",
}


def test_every_tag_keeps_its_fields():
    """Stored models name these. A change here needs a new format version."""
    found = {tag: " ".join(f.name for f in dataclasses.fields(kind)) for kind, tag in TAGS.items()}
    assert found == FIELDS


@pytest.fixture(scope="module")
def study():
    ids = pd.read_csv(SAMPLES / "tiny.fam", sep=r"\s+", header=None)[1]
    dose, weight = np.where(np.arange(40) % 3, 10.0, 100.0), np.exp(np.sin(np.arange(40)))
    pheno = pd.DataFrame({"IID": ids, "dose": dose, "weight": weight})
    return {"bfile": SAMPLES / "tiny", "pheno": pheno}


def test_every_command_leaves_a_two_valued_trait_on_its_scale(study):
    by_hand = study | {"pheno": study["pheno"].assign(weight=np.log(study["pheno"].weight))}
    for function, column in (
        (gwasbf.heritability, "ve"),
        (lambda **options: gwasbf.assoc(**options, model="linear"), "beta"),
        (lambda **options: gwasbf.fit(**options).summary, "ve"),
        (lambda **options: gwasbf.compare(**options, candidate="additive"), "cv_rmse"),
    ):
        assert_allclose(function(**study, transform="log")[column], function(**by_hand)[column])


@pytest.mark.parametrize(
    ("sample", "scale"), [("model-v1-logged.model", np.log), ("model-v2-logged.model", np.asarray)]
)
def test_new_values_take_the_scale_that_the_model_was_fitted_on(study, sample, scale):
    """Each was fitted to this study with --transform log, and the variances 1 and 1."""
    table = study["pheno"]
    expected = table.assign(dose=scale(table.dose), weight=np.log(table.weight))
    afresh = gwasbf.fit(**study | {"pheno": expected}, variances="1,1")
    found = gwasbf.predict(SAMPLES / sample, **study)
    assert_allclose(found.observed, [*expected.dose, *expected.weight])
    assert_allclose(found.prediction, gwasbf.predict(afresh, bfile=study["bfile"]).prediction)
