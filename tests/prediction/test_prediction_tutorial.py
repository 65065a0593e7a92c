"""Runs the tutorial as it is printed, and checks what it says of its figures.

To redraw them, run this with --basetemp FOLDER and copy the PNG files to docs/figures.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "methods" / "overfitting.md").read_text(encoding="utf-8")


def code(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


def assert_drawn(folder, prefix):
    shown = set(re.findall(rf"figures/({prefix}-.*?\.png)", PAGE))
    assert shown == {path.name for path in folder.glob("*.png")}
    assert all((DOCS / "figures" / name).exists() for name in shown)


def test_the_sine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {}
    exec(code("python"), names)
    names["plt"].close("all")
    errors, parts, widths = names["errors"], names["parts"], names["widths"]
    assert errors["training"].is_monotonic_decreasing
    assert errors["test"][9] > 1.25 * errors["test"][3] < errors["test"][1]
    assert names["cured"]["test"][5] < 0.85 * names["cured"]["test"][[0, 8]].min()
    assert_allclose(
        parts[["bias²", "variance", "noise"]].sum(axis=1), parts["test error"], rtol=0.05
    )
    assert (np.diff(widths) < 0).all() and 1 < widths[-1] / (2 * 1.96 * 0.25) < 1.15
    evidence = names["models"]["log_evidence"]
    assert evidence.argmax() == 3 and evidence[2] < evidence[1]
    assert_drawn(tmp_path, "sine")


def test_the_herd(tmp_path):
    script = f'gwasbf() {{ "$PYTHON" -m gwasbf "$@"; }}\n{code("sh")}'
    variables = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Accuracy for y1 in 100 new samples" in done.stderr
    for name in ("bayes", "lasso"):
        found = pd.read_csv(tmp_path / f"{name}.tsv", sep="\t")
        assert found["observed"].between(found["low"], found["high"]).mean() > 0.88
    models = pd.read_csv(tmp_path / "models.tsv", sep="\t", index_col="model")
    assert (models["cv_rmse"].idxmin(), models["log_evidence"].idxmax()) == ("lasso", "additive")
    assert_drawn(tmp_path, "herd")
