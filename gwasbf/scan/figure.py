"""From a scan's gathered points and its record to its figure, for the commands that draw."""

import math
from collections.abc import Sequence

import numpy as np

from gwasbf.core.errors import UsageError
from gwasbf.figures.genome_axis import GenomeAxis
from gwasbf.figures.manhattan import Line
from gwasbf.figures.qq import Quantiles
from gwasbf.figures.scan import ScanPlot, draw_scans, scans_height
from gwasbf.figures.style import Picture
from gwasbf.io.atomic import Outputs
from gwasbf.results.record import RunRecord
from gwasbf.results.scans import Threshold
from gwasbf.results.writer import TRAIT_FIELD, Destination
from gwasbf.scan.points import BF, CHROM, ORDER_STEP, POS, STRENGTH, ScanPoints, TraitPoints
from gwasbf.stats.inflation import inflation
from gwasbf.stats.quantiles import p_density, qq_band, qq_points
from gwasbf.stats.tails import p_text

MOST_STACKED = 12  # traits in one figure


def bayes_factor_line(record: RunRecord, trait: str, bar: Threshold) -> Line | None:
    """From permutations, or else where a SNP is as likely to be associated as not."""
    if bar.log10_bf is not None:
        return Line(bar.log10_bf, f"log₁₀ BF = {bar.log10_bf:.2f} ({bar.basis})")
    prior = record.of_trait(trait).get("share") or record.option("prior_prob")
    if not prior or record.option("prior_file"):
        return None
    return Line(
        math.log10((1 - prior) / prior), f"posterior probability ½, from a prior of {prior:.2g}"
    )


def threshold_line(bar: Threshold) -> Line:
    return Line(bar.neg_log10_p, f"p = {p_text(bar.neg_log10_p)} ({bar.basis})")


def quantiles_of(points: TraitPoints, tests: int) -> Quantiles:
    """There are more `tests` than points where the table lacks its weakest rows."""
    histogram = points.histograms.sum(axis=0)
    return Quantiles(
        *qq_points(histogram, points.strongest, tests),
        qq_band(tests),
        inflation(points.histograms[1]),
        p_density(histogram),
    )


def scan_plot(scan: ScanPoints, trait: str, record: RunRecord, title: str) -> ScanPlot:
    points = scan.traits[trait]
    bar, max_p = Threshold.of(record, trait, points.tested), record.max_p
    unit, chromosome = ORDER_STEP if points.unmapped else 1, points.points[CHROM].astype(np.int64)
    peaks = [
        (number, position / unit, strength, name)
        for number, position, strength, name in points.best.values()
        if strength >= bar.neg_log10_p
    ]
    first, last = points.spans / unit
    return ScanPlot(
        title,
        GenomeAxis.of(scan.labels, first, last, points.unplaced > 0),
        chromosome,
        points.points[POS] / np.where(chromosome < 0, 1, unit),
        points.points[STRENGTH],
        points.points[BF],
        threshold_line(bar),
        bayes_factor_line(record, trait, bar),
        sorted(peaks, key=lambda peak: -peak[2]),
        quantiles_of(points, points.tested) if max_p is None else None,
        points.unmapped,
        "" if max_p is None else f"Only SNPs with\np ≤ {max_p:g} are drawn\n(--max-p).",
    )


class ScanFigures:
    """One file with every scan, or with `{trait}` in its name a file for each."""

    def __init__(self, path: str, titles: Sequence[str], outputs: Outputs) -> None:
        self._apart = TRAIT_FIELD in path
        if not self._apart and len(titles) > MOST_STACKED:
            raise UsageError(
                f"{path}: one figure holds at most {MOST_STACKED} traits, and there are "
                f"{len(titles):,}; put {TRAIT_FIELD} in its name to get a file for each"
            )
        self._pictures = [Picture(p, outputs) for p in Destination(path, tuple(titles)).paths()]

    def draw(self, plots: Sequence[ScanPlot]) -> None:
        groups = [[plot] for plot in plots] if self._apart else [list(plots)]
        for picture, group in zip(self._pictures, groups, strict=True):
            with picture.draw(scans_height(group)) as figure:
                draw_scans(figure, group)
