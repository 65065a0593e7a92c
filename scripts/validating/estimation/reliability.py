"""The stated reliability of breeding values, against the share of their variance that they get."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import gwasbf
from validating.checks import Finding, Trial
from validating.estimation.cohorts import Cohort, polygenic, public_data, standardized

TRAITS, LARGEST_GAP = 36, 0.05


def check_reliability(trial: Trial) -> Iterator[Finding]:
    """Wheat lines, a third of them without a record. The variances are estimated."""
    folder = public_data("wheat")
    wheat, path = Cohort(str(folder / "wheat")), folder / "pedigree_kinship.csv.gz"
    snps = standardized(wheat.calls())
    values, vectors = np.linalg.eigh(pd.read_csv(path, index_col=0).to_numpy())
    ancestors = (vectors * np.sqrt(values.clip(0) * len(values) / 2)).T  # as SNPs that give A/2
    of_snps = {"bfile": wheat.bfile, "threads": 1}
    for name, features, causal, options in (
        ("the pedigree", ancestors, None, {"kinship": path}),
        ("GBLUP", snps, None, {}),
        ("iterative GBLUP", snps, None, {"solver": "iterative"}),
        ("the mixture, with 20 causal SNPs", snps, 20, {"model": "mixture"}),
    ):
        traits, genetic = polygenic(trial.rng, features, 0.5, TRAITS, causal)
        new = trial.rng.random(traits.shape[1]) < 1 / 3
        model = gwasbf.fit(**of_snps, pheno=wheat.traits(traits)[~new], **options)
        rows, new = gwasbf.predict(model, **of_snps), np.tile(new, TRAITS)
        for whose, among in (("with a record", ~new), ("without one", new)):
            truth, stated = genetic.ravel()[among], rows.reliability[among].mean()
            real = 1 - np.mean((rows.genetic[among] - truth) ** 2) / np.mean(truth**2)
            yield Finding(
                f"Wheat by {name}, lines {whose}: mean reliability",
                f"{stated:.3f}",
                f"the variance explained, {real:.3f} ± {LARGEST_GAP}",
                abs(stated - real) <= LARGEST_GAP,
            )
