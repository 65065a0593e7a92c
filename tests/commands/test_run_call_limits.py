"""`run` takes --mind and --geno from the data, and explains a low λ."""

import numpy as np
import pytest
from studies import table
from support import random_calls, write_plink

import gwasbf
from gwasbf.commands.run.choices import choose
from gwasbf.commands.run.journal import Journal
from gwasbf.commands.run.survey import survey_study
from gwasbf.options.commands.run import RunOptions
from gwasbf.parallel.machine import Machine

N, M = 200, 600


def surveyed(folder, by_sample=0.0, by_snp=0.0, cases=False, inbred=False, **given):
    """The samples analysed, --geno, and the reasons."""
    rng = np.random.default_rng(0)
    calls = 2.0 * (random_calls(rng, M, N) > 1) if inbred else random_calls(rng, M, N)
    calls[rng.random((M, N)) < np.maximum(by_sample, np.reshape(by_snp, (-1, 1)))] = np.nan
    y = rng.integers(0, 2, N) if cases else rng.normal(size=N)
    table(y=y).to_csv(folder / "y.tsv", sep="\t", index=False)
    given |= {"bfile": write_plink(folder / "g", calls), "pheno": folder / "y.tsv", "out": "o"}
    options, journal = RunOptions.parse(given), Journal()
    choose(survey := survey_study(options, Machine(1, 2**32)), options, journal)
    reasons = [text for text in journal.choices if text.startswith("Missing calls")]
    return survey.n_samples, survey.tested.geno, reasons


def rates(size, *groups):
    """From pairs of a count and a rate. The rest have 0.01."""
    raised = [rate for count, rate in groups for _ in range(count)]
    return np.array(raised + [0.01] * (size - len(raised)))


def test_a_few_failures_or_a_failed_plate_leave_the_usual_limits(tmp_path):
    found = surveyed(tmp_path, rates(N, (2, 0.15), (20, 0.36)), rates(M, (6, 0.16), (30, 0.7)))
    assert found == (N - 22, 0.1, [])


def test_common_gaps_raise_the_limits_and_outliers_still_go(tmp_path):
    n, geno, reasons = surveyed(tmp_path, rates(N, (24, 0.14), (3, 0.4)), rates(M, (40, 0.14)))
    assert (n, geno) == (N - 3, 0.2)
    assert "--mind 0.1 would drop about 13.5% of the samples" in reasons[0]
    assert "--geno 0.2 drops" in reasons[1]


def test_a_panel_in_which_every_line_has_many_gaps_is_kept(tmp_path):
    assert surveyed(tmp_path, 0.3)[:2] == (N, 0.4)


def test_given_limits_stay(tmp_path):
    found = surveyed(tmp_path, rates(N, (24, 0.16)), rates(M, (40, 0.14)), mind=0.1, geno=0.05)
    assert found == (N - 24, 0.05, [])


@pytest.mark.parametrize(("inbred", "expected"), [(False, 0.1), (True, 0.2)])
def test_outbred_cases_and_controls_keep_the_usual_limits(tmp_path, inbred, expected):
    _, geno, reasons = surveyed(tmp_path, 0.0, rates(M, (40, 0.14)), cases=True, inbred=inbred)
    assert geno == expected and ("case/control" in reasons[0]) != inbred


def test_a_low_lambda_is_explained(tmp_path):
    rng = np.random.default_rng(0)
    calls = random_calls(rng, 1200, 60)
    # The direction among the samples in which the SNPs vary least, but for the mean.
    y = np.linalg.svd(calls - calls.mean(axis=1, keepdims=True), full_matrices=False)[2][-2]
    table(y=y).to_csv(tmp_path / "y.tsv", sep="\t", index=False)
    bfile = write_plink(tmp_path / "g", calls, chrom=np.repeat([1, 2], 600))
    result = gwasbf.run(bfile=bfile, pheno=tmp_path / "y.tsv", out=tmp_path / "o", threads=1)
    assert result.choices[0].startswith(f"λ is low for y ({result.traits['lambda'][0]:.2f})")
