"""`plot qq`."""

import math
from dataclasses import replace

from gwasbf.commands.plot.drawing import Drawing
from gwasbf.commands.plot.gathering import Gatherer, Scan
from gwasbf.commands.plot.tables import open_tables
from gwasbf.core.errors import GwasbfError
from gwasbf.figures.qq import Quantiles, draw_qq_panels, qq_size
from gwasbf.figures.style import PALETTE, with_powers
from gwasbf.options.commands.plot import PlotOptions
from gwasbf.parallel.machine import Machine
from gwasbf.scan.figure import quantiles_of

MOST_PANELS = 60


def _quantiles(scan: Scan, y_max: float | None) -> Quantiles:
    """Under --max-p the kept rows' ranks are still exact, since the record counts every test."""
    if scan.is_filtered:
        raise GwasbfError(
            f"{scan.filter_text}, and a QQ plot needs every test; give the whole scan"
        )
    quantiles = replace(quantiles_of(scan.whole, scan.tests), ceiling=y_max or math.inf)
    if (max_p := scan.record.max_p) is None:
        return quantiles
    stated = scan.record.of_scan.of_trait(scan.trait).get("lambda")
    return replace(
        quantiles, inflation=stated or math.nan, remark=with_powers(f"only p ≤ {max_p:g}")
    )


def prepare(options: PlotOptions, machine: Machine) -> Drawing:
    most = max(len(PALETTE), len(options.colors)) if options.overlay else MOST_PANELS
    with open_tables(options) as given:
        scans = Gatherer(options, machine, most).gather(given.scans)
    quantiles = [_quantiles(scan, options.y_max) for scan in scans]
    titles = [scan.title for scan in scans]
    return Drawing(
        *qq_size(1 if options.overlay else len(scans)),
        lambda figure: draw_qq_panels(
            figure, quantiles, titles, options.overlay, options.colors, options.point_size
        ),
    )
