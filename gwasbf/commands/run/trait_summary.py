"""A line for each trait of a finished study, from the tables and records of its steps."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from gwasbf.commands.run.intercepts import INTERCEPT, read_intercepts
from gwasbf.commands.run.steps import Step
from gwasbf.results.columns import LIABILITY
from gwasbf.results.reader import open_results

_ESTIMATE = ("n", "h2", "ci_low", "ci_high")
_COLUMNS = (
    *("trait", "model", "transform", *_ESTIMATE, "lambda", "loci", "credible_sets", "scan"),
    "surviving_loci",
)
_ON_LIABILITY = tuple(LIABILITY[name] for name in _ESTIMATE[1:])
_LOGGED_TRAITS = 40


def _facts(step: Step) -> dict[str, dict[str, Any]]:
    """By trait."""
    if "sumstats" in step.options:
        return read_intercepts(step.out)
    with open_results(step.out) as table:
        stated = table.record.traits
        if step.command == "heritability":
            names = ["trait", *_ESTIMATE, *filter(table.has, _ON_LIABILITY)]
            return {row["trait"]: row for row in table.read(names).to_pylist()}
        if step.command == "finemap":
            sets = table.read(["trait", "locus", "credible_set"]).to_pandas().dropna()
            counts = sets.drop_duplicates()["trait"].value_counts()
            return {trait: {"credible_sets": count} for trait, count in counts.items()}
    if step.command == "assoc":
        shared = {"transform": step.options.get("transform", "none"), "scan": step.out}
        # Not its h², which is of another fit than the interval.
        return {t: {n: stated[t].get(n) for n in ("model", "lambda")} | shared for t in stated}
    counted = ("loci", "surviving_loci")
    return {t: {name: stated[t][name] for name in counted if name in stated[t]} for t in stated}


def summarize_traits(steps: Sequence[Step], traits: Sequence[str]) -> pd.DataFrame:
    rows: dict[str, dict[str, Any]] = defaultdict(lambda: {"loci": 0, "credible_sets": 0})
    for step in steps:
        if step.command in ("heritability", "assoc", "loci", "finemap") and not step.is_further:
            for trait, facts in _facts(step).items():
                rows[trait] |= facts
    optional = (*_ON_LIABILITY, *INTERCEPT)
    names = [*_COLUMNS, *(n for n in optional if any(n in row for row in rows.values()))]
    summary = pd.DataFrame([rows[trait] | {"trait": trait} for trait in traits], columns=names)
    return summary.astype({"surviving_loci": "Int64"})


def summary_text(traits: pd.DataFrame) -> str:
    unused = ["surviving_loci"] if traits["surviving_loci"].isna().all() else []
    shown = traits.astype({"surviving_loci": "string"}).fillna({"surviving_loci": "NA"})
    return shown.drop(columns=["scan", *unused]).to_string(
        index=False, na_rep="NA", float_format="{:.2f}".format, max_rows=_LOGGED_TRAITS
    )
