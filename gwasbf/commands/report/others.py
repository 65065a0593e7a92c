"""The report's sections on heritability, PCA, model comparison and predictions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.report.cells import MOST_ROWS, add_table, note_cut_rows
from gwasbf.commands.report.correlations import add_correlations
from gwasbf.commands.report.environments import add_effects
from gwasbf.commands.report.row_notes import explain_notes
from gwasbf.commands.report.scans import Scan
from gwasbf.commands.report.tables import SmallTable
from gwasbf.core.arrays import Floats
from gwasbf.figures.genome_axis import chromosome_order
from gwasbf.figures.page import Page
from gwasbf.figures.style import BLUE, SKY, png_of, shortened
from gwasbf.figures.variance import Shares, draw_shares
from gwasbf.io.tables.cells import NUMBER
from gwasbf.options.commands.heritability import PCGC
from gwasbf.results.columns import LD_SCORE, LIABILITY, TOTAL
from gwasbf.results.record import RunRecord
from gwasbf.results.tables import numbers, rows_by

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_INTERVALS, MOST_PANELS = 40, 6
_ON_LIABILITY = {name: LIABILITY[name] for name in ("h2", "ci_low", "ci_high")}
_HERITABILITY = (
    *("trait", "component", "n", "n_snps", "method", "h2", "se", "ci_low", "ci_high"),
    *("neg_log10_p", "log10_bf", *_ON_LIABILITY.values(), *LD_SCORE, "note"),
)


def _shares(title: str, rows: pa.Table, names: str, *size: Floats | str) -> Shares:
    values = (numbers(rows, name) for name in ("h2", "ci_low", "ci_high"))
    return Shares(title, rows[names].to_pylist(), *values, *size)  # type: ignore[arg-type]


def _lengths(labels: Sequence[str], scans: Sequence[Scan]) -> Floats | None:
    """In Mb, from each chromosome's first SNP to its last, in a scan that has them all."""
    for scan in scans:
        chromosomes = [scan.points.number(label) for label in labels]
        for points in scan.points.traits.values() if min(chromosomes) >= 0 else ():
            if ((lengths := np.diff(points.spans[:, chromosomes], axis=0)[0]) >= 1).all():
                return lengths / 1e6
    return None


def _component_panel(
    trait: str, rows: pa.Table, table: SmallTable, scans: Sequence[Scan]
) -> Shares:
    labels = rows["component"].to_pylist()
    if not table.record:
        numbered = sum(chromosome_order(label)[0] == 0 and "-" not in label for label in labels)
        by_chromosome = _lengths(labels, scans) is not None or numbered == len(labels)
    else:
        by_chromosome = table.record.option("by") == "chromosome"
    if not by_chromosome:
        return _shares(f"{trait}, by component", rows.slice(0, MOST_INTERVALS), "component")
    title = f"{trait}, by chromosome"
    if (lengths := _lengths(labels, scans)) is not None:
        return _shares(title, rows, "component", lengths, "Length of the chromosome's SNP map (Mb)")
    sizes = np.nan_to_num(numbers(rows, "n_snps"))
    return _shares(title, rows, "component", sizes, "SNPs on the chromosome")


def _on_own_scales(totals: pa.Table) -> pa.Table:
    """PCGC estimates the liability's h². Its figure for the 0/1 scale can exceed 1."""
    if not {"method", *_ON_LIABILITY.values()} <= set(totals.column_names):
        return totals
    rows = totals.to_pylist()
    for row in (row for row in rows if row["method"] == PCGC):
        row |= {name: row[on_liability] for name, on_liability in _ON_LIABILITY.items()}
        row["trait"] = f"{shortened(row['trait'], 16)} (liability)"
    return pa.Table.from_pylist(rows, totals.schema)


def heritability_panels(table: SmallTable, scans: Sequence[Scan]) -> list[Shares]:
    is_total = pc.equal(table.rows["component"], TOTAL)
    totals, parts = table.rows.filter(is_total), table.rows.filter(pc.invert(is_total))
    panels = [_shares("SNP heritability", _on_own_scales(totals.slice(0, MOST_INTERVALS)), "trait")]
    for trait, rows in list(rows_by(parts))[:MOST_PANELS]:
        panels.append(_component_panel(trait, parts.take(rows), table, scans))
    return [panel for panel in panels if len(panel.names)]


def _add_heritability(page: Page, table: SmallTable, scans: Sequence[Scan]) -> None:
    panels = heritability_panels(table, scans)
    image = png_of(lambda f: draw_shares(f, panels), sum(panel.height for panel in panels))
    page.image(image, "Heritability, with 95% intervals")
    totals_first = sorted(table.rows.to_pylist(), key=lambda row: row["component"] != TOTAL)
    add_table(page, totals_first, _HERITABILITY, keys=2)
    if any(row.get("method") == PCGC for row in totals_first):
        page.paragraph(
            "For pcgc, read the liability columns. The others are for 0 and 1 in this sample, "
            "whose cases were oversampled, and can exceed 1.",
            aside=True,
        )
    if any(row.get("intercept") is not None for row in totals_first):
        page.paragraph(
            "LD score regression (ldsc) splits the scan's inflation. Polygenic signal raises the "
            "mean χ² but leaves the intercept near 1, and confounding raises both. The ratio is "
            "the intercept's share of the inflation.",
            aside=True,
        )
    explain_notes(page, totals_first)


def _parsed(cells: pa.ChunkedArray) -> Floats:
    text = cells.cast(pa.string())
    known = pc.if_else(pc.match_substring_regex(text, NUMBER), text, None)
    return np.asarray(known.cast(pa.float64()).to_numpy(), np.float64)


def _add_pca(page: Page, table: SmallTable) -> None:
    names = [name for name in ("PC1", "PC2", "PC3", "PC4") if name in table.rows.column_names]
    pairs = list(zip(names[::2], names[1::2], strict=False))
    labels = {
        each["component"]: f"{each['component']} ({share:.1%} of the variance)"
        for each in table.record.components or ()
        if isinstance(share := each.get("variance_explained"), float)
    }

    def draw(figure: "Figure") -> None:
        grid = figure.subplots(1, max(len(pairs), 1), squeeze=False)[0]
        for axes, (x, y) in zip(grid, pairs, strict=False):
            points = _parsed(table.rows[x]), _parsed(table.rows[y])
            axes.plot(*points, "o", color=BLUE, markersize=2.5, markeredgewidth=0, alpha=0.6)
            axes.set(xlabel=labels.get(x, x), ylabel=labels.get(y, y))
        if not pairs:
            values = _parsed(table.rows["PC1"])
            grid[0].hist(values[np.isfinite(values)], 40, color=SKY)
            grid[0].set(xlabel="PC1", ylabel="Samples")

    page.image(png_of(draw, 3), f"Principal components of {len(table.rows):,} samples")


def _add_predictions(page: Page, table: SmallTable) -> None:
    values, traits = _parsed(table.rows["prediction"]), list(rows_by(table.rows))[:3]

    def draw(figure: "Figure") -> None:
        grid = figure.subplots(1, len(traits), squeeze=False)[0]
        for axes, (trait, rows) in zip(grid, traits, strict=True):
            axes.hist(values[rows][np.isfinite(values[rows])], 40, color=SKY)
            axes.set(xlabel=f"Predicted {shortened(trait)}", ylabel="Samples")

    page.image(png_of(draw, 2), "The spread of the predictions")
    names = ("IID", "trait", "prediction", "sd", "low", "high")
    add_table(page, table.rows.slice(0, MOST_ROWS).to_pylist(), names)
    note_cut_rows(page, len(table.rows))


def _joined(tables: list[SmallTable]) -> list[SmallTable]:
    """As one table, if each holds only totals, and no two share a trait."""
    traits = [trait for table in tables for trait in table.rows["trait"].to_pylist()]
    if len(tables) < 2 or len(set(traits)) < len(traits):
        return tables
    shown = [t.rows.select([n for n in _HERITABILITY if n in t.rows.column_names]) for t in tables]
    try:
        rows = pa.concat_tables(shown, promote_options="permissive")
    except pa.ArrowException:  # a column that was saved again as another type
        return tables
    return [SmallTable("heritability", "", RunRecord(), rows)]


def add_others(page: Page, tables: Sequence[SmallTable], scans: Sequence[Scan]) -> None:
    titles = {
        "effects": "Effects by environment",
        "heritability": "Heritability",
        "correlation": "Genetic correlations",
        "pca": "Principal components",
        "compare": "Model comparison",
        "predict": "Predictions",
    }
    for kind, title in titles.items():
        of_kind = [table for table in tables if table.kind == kind and len(table.rows)]
        of_kind = _joined(of_kind) if kind == "heritability" else of_kind
        for table in of_kind:
            page.section(f"{title} ({table.name})" if len(of_kind) > 1 else title)
            if kind == "heritability":
                _add_heritability(page, table, scans)
            elif kind == "effects":
                add_effects(page, table)
            elif kind == "correlation":
                add_correlations(page, table)
            elif kind == "pca":
                _add_pca(page, table)
            elif kind == "predict":
                _add_predictions(page, table)
            else:
                names = ("trait", "model", "log_evidence", "posterior_prob", "cv_rmse", "cv_r")
                add_table(page, table.rows.to_pylist(), (*names, "note"), keys=2)
