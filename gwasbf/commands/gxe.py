"""`gxe`: the scans of a multi-environment trial, joined at the lead SNPs of its loci."""

from collections import defaultdict
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.derived_columns import environment_column
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.figures.environments import draw_effects, effects_height, locus_effects
from gwasbf.figures.style import Picture
from gwasbf.options.commands.gxe import GxeOptions
from gwasbf.options.kinds import TableSource, paths_among
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.columns import EFFECTS, GXE, VARIANT, schema_of
from gwasbf.results.delivery import deliver
from gwasbf.results.reader import Piece, open_results
from gwasbf.results.record import RunRecord

Row = dict[str, Any]
Variant = tuple[Any, ...]
MOST_DRAWN = 40
_TESTS = ("trait", *VARIANT, "n", "beta", "se", "p", "neg_log10_p")


def _variant(row: Row) -> Variant:
    return tuple(row[name] for name in VARIANT)


def _rows(
    source: TableSource, command: str, snps: list[str] | None, machine: Machine
) -> tuple[list[str], list[Row]]:
    """All the table's traits, and its rows of these SNPs."""

    def sift(piece: Piece) -> tuple[list[str], list[Row]]:
        batch = piece()
        kept = batch if snps is None else batch.filter(pc.is_in(batch["snp"], wanted))
        return batch["trait"].unique().to_pylist(), kept.to_pylist()

    wanted = pa.array(snps or [], pa.string())
    with open_results(source) as table:
        table.require([*_TESTS, "locus"] if command == "loci" else _TESTS, command)
        if command == "meta" and table.record and not table.record.option("joint"):
            raise GwasbfError(f"--joint: {table.origin} is not of `meta --joint`; give that table")
        parts = list(ordered_map(sift, table.pieces(_TESTS), machine.threads))
    traits = dict.fromkeys(trait for part in parts for trait in part[0])
    return list(traits), [row for part in parts for row in part[1]]


def _trait_of(means: list[str], environments: list[str]) -> str:
    fitting = [
        trait
        for trait in means
        if all(name.startswith(environment_column(trait, "")) for name in environments)
    ]
    if not fitting or not environments:
        raise GwasbfError(
            f"--environments has the traits {some(environments)}, and --main {some(means)}; scan "
            "the columns TRAIT@ENVIRONMENT of one of those"
        )
    return max(fitting, key=len)


def _locus(lead: Row, found_by: set[str], main: Row, joint: Row) -> Row:
    locus = {name: lead[name] for name in VARIANT}
    locus["found_by"] = "both" if len(found_by) > 1 else min(found_by)
    locus |= {f"{name}_main": main.get(name) for name in ("beta", "se", "p", "neg_log10_p")}
    return locus | {f"{name}_gxe": joint.get(name) for name in ("p", "neg_log10_p")}


def _join(options: GxeOptions, machine: Machine) -> tuple[str, list[Row], list[Row]]:
    """The trait, a row for each locus, and one for each locus and environment."""
    leads = [row for source in options.loci for row in _rows(source, "loci", None, machine)[1]]
    snps = [lead["snp"] for lead in leads]
    of_means, main = _rows(options.main, "assoc", snps, machine)
    columns, each = _rows(options.environments, "assoc", snps, machine)
    of_gxe, joint = (
        ([], []) if options.joint is None else _rows(options.joint, "meta", snps, machine)
    )
    trait = _trait_of(of_means, columns)
    kinds = dict.fromkeys(of_gxe, "gxe") | {trait: "main"}
    leads = sorted(
        (lead for lead in leads if lead["trait"] in kinds), key=lambda lead: -lead["neg_log10_p"]
    )
    found_by: dict[Variant, set[str]] = defaultdict(set)
    for lead in leads:
        found_by[_variant(lead)].add(kinds[lead["trait"]])
    mains = {_variant(row): row for row in main if row["trait"] == trait}
    joints = {_variant(row): row for row in joint}
    tests = {(_variant(row), row["trait"]): row for row in each}
    loci, effects, start = list[Row](), list[Row](), len(environment_column(trait, ""))
    for key, lead in {_variant(lead): lead for lead in leads}.items():
        locus = _locus(lead, found_by[key], mains.get(key, {}), joints.get(key, {}))
        locus |= {"trait": trait, "locus": len(loci) + 1}
        rows = [
            tests.get((key, name), {}) | locus | {"environment": name[start:]} for name in columns
        ]
        loci.append(locus | {"n_environments": sum(pd.notna(row.get("beta")) for row in rows)})
        effects += rows
    return trait, loci, effects


def _draw(picture: Picture, effects: pa.Table) -> None:
    loci = locus_effects(effects)
    if len(loci) > MOST_DRAWN:
        log.info(f"The figure has the {MOST_DRAWN} strongest of the {len(loci):,} loci.")
    with picture.draw(effects_height(loci[:MOST_DRAWN])) as figure:
        draw_effects(figure, loci[:MOST_DRAWN])


def gxe(options: GxeOptions, machine: Machine) -> pd.DataFrame | None:
    inputs = paths_among(options.loci, options.main, options.environments, options.joint)
    with deliver(options, inputs) as delivery:
        writer = delivery.open_table(options.effects)
        picture = None if options.plot is None else Picture(options.plot, delivery)
        trait, loci, rows = _join(options, machine)
        delivery.rows.write_table(pa.Table.from_pylist(loci, schema_of(GXE)))
        writer.write_table(effects := pa.Table.from_pylist(rows, schema_of(EFFECTS)))
        if picture:
            _draw(picture, effects)
        if options.effects is not None:
            delivery.record_beside(options.effects)
        by_gxe = sum(locus["found_by"] != "main" for locus in loci)
        log.info(f"{trait}: {counted(len(loci), 'locus', 'loci')}, {by_gxe:,} of them by G×E.")
        delivery.record = RunRecord(traits={trait: {"loci": len(loci), "gxe_loci": by_gxe}})
    return delivery.frame()
