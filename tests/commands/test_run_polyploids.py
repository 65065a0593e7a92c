import numpy as np
import pandas as pd
import pytest
from support import sample_ids

import gwasbf


@pytest.mark.filterwarnings("ignore::gwasbf.GwasbfWarning")
def test_a_tetraploid_cross_keeps_the_snps_that_vary_least(tmp_path):
    """One parent has one copy and the other all four, so `info` is 0.27."""
    rng, n, m = np.random.default_rng(0), 150, 80
    copies = np.vstack([2 + rng.binomial(1, 0.5, (m // 2, n)), rng.binomial(4, 0.4, (m // 2, n))])
    places = {
        "snp": [f"rs{j}" for j in range(m)],
        "chrom": np.arange(m) % 4 + 1,
        "pos": 1000 + np.arange(m) * 10**6,
    }
    pd.DataFrame(places).join(pd.DataFrame(copies, columns=sample_ids(n))).to_csv(
        tmp_path / "g.csv", index=False
    )
    y = pd.Series(2 * copies[0] + rng.normal(size=n), pd.Index(sample_ids(n), name="IID"), name="y")
    y.to_csv(tmp_path / "y.csv")
    study = gwasbf.run(
        matrix=tmp_path / "g.csv", ploidy=4, pheno=tmp_path / "y.csv", out=tmp_path / "out"
    )
    assert any(choice.startswith("Ploidy: 4") for choice in study.choices)
    (locus,) = pd.read_csv(tmp_path / "out/loci.tsv", sep="\t").itertuples()
    assert locus.snp == "rs0" and locus.beta == pytest.approx(np.polyfit(copies[0], y, 1)[0])
