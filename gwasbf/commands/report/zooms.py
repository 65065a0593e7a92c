"""The points of the zoom on each locus."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.report.cells import Row
from gwasbf.commands.report.loci import FineMappedLocus, same_variant
from gwasbf.commands.report.scans import Scan
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.messages import counted
from gwasbf.results.tables import numbers
from gwasbf.scan.points import strongest_by

_DIGITS = {"strength": 4, "log10_bf": 2, "pip": 7, "set": 0}
_OF_SCAN = {"strength": "neg_log10_p", "log10_bf": "log10_bf"}
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Frame:
    """The stretch that a lead's zoom shows."""

    lead: Row
    start: int
    end: int
    mapped: FineMappedLocus | None

    @classmethod
    def of(cls, lead: Row, windows: Sequence[FineMappedLocus], reach: int) -> "Frame":
        mapped = next((each for each in windows if each.holds(lead)), None)
        ends = [lead["pos"] - reach // 2, lead["pos"] + reach // 2]
        ends = [mapped.start, mapped.end] if mapped else ends
        ends += [lead[name] for name in ("start", "end") if name in lead]
        margin = max((max(ends) - min(ends)) // 20, 100)
        return cls(lead, max(min(ends) - margin, 0), max(ends) + margin, mapped)


def _thinned(x: Floats, y: Floats, most: int) -> Ints:
    """At most so many points, one for each cell of the finest grid that allows it."""
    rows: Ints = np.arange(len(x))
    side = 256
    scaled = [(values - values.min()) / (np.ptp(values) or 1) for values in (x, y)]
    while len(rows) > most and side > 1:
        column, level = (scaled[0] * side * 2).astype(int), (scaled[1] * side / 2).astype(int)
        rows, side = strongest_by(column * side + level, y, 3 * side**2), side * 3 // 4
    return rows


def _with_pips(rows: pa.Table, mapped: FineMappedLocus) -> pa.Table:
    """Also with the fine-mapped SNPs that the scan lacks."""
    # The ALT alleles of one site share its position, and often its ID.
    both = set(rows.column_names) & set(mapped.rows.column_names)
    keys = [name for name in ("pos", "snp", "effect_allele") if name in both]
    fine = mapped.rows.group_by(keys, use_threads=False).aggregate(
        [("pip", "first"), ("credible_set", "first")]
    )
    labels = pa.array([each["credible_set"] for each in mapped.sets()], pa.int64())
    fine = fine.append_column("set", pc.index_in(fine["credible_set_first"], labels))
    fine = fine.rename_columns({"pip_first": "pip"}).select([*keys, "pip", "set"])
    scanned = rows.select([*keys, *_OF_SCAN.values()])
    joined = scanned.join(fine, keys, join_type="full outer", use_threads=False)
    return joined.sort_by([(name, "ascending") for name in keys])


def _points(frame: Frame, rows: pa.Table | None) -> tuple[dict[str, Floats], pa.Table]:
    if rows is None:
        names = ("pos", "snp", *_OF_SCAN.values())
        types = (pa.int64(), pa.string(), pa.float64(), pa.float64())
        alone = [] if frame.mapped else [frame.lead]
        rows = pa.Table.from_pylist(alone, pa.schema(zip(names, types, strict=True)))
    rows = _with_pips(rows, frame.mapped) if frame.mapped else rows.sort_by("pos")
    absent, sources = np.full(len(rows), np.nan), {name: name for name in _DIGITS} | _OF_SCAN
    has = rows.column_names
    return {name: numbers(rows, s) if s in has else absent for name, s in sources.items()}, rows


def _zoom(frame: Frame, scanned: pa.Table | None, most: int) -> dict[str, Any]:
    (points, rows), lead = _points(frame, scanned), frame.lead
    position, total = numbers(rows, "pos"), len(rows)
    height = np.nan_to_num(np.fmax(points["strength"], points["pip"]))
    pip = np.nan_to_num(points["pip"])
    likely = np.flatnonzero((points["set"] >= 0) | (pip >= 0.01))
    shown = np.union1d(_thinned(position, height, most), likely[np.argsort(-pip[likely])][:most])
    is_lead = (position == lead["pos"]) & pc.equal(rows["snp"], lead["snp"]).to_numpy()
    shown = np.union1d(shown, np.flatnonzero(is_lead)[:1])
    zoom: dict[str, Any] = {"pos": rows["pos"].take(shown).to_pylist()}
    zoom["snp"] = [name[:_LONGEST_NAME] for name in rows["snp"].take(shown).to_pylist()]
    for name, digits in _DIGITS.items():
        values = points[name][shown].round(digits)
        finite = np.isfinite(values)
        zoom[name] = np.where(finite, values, np.array(None)).tolist() if finite.any() else []
    note = f"{len(shown):,} of {total:,} points; the others lie under or beside these."
    return zoom | {
        "title": f"{lead['snp']}, at {lead['chrom']}:{lead['pos']:,}",
        "note": note if len(shown) < total else f"{counted(total, 'point')}.",
        "chrom": lead["chrom"],
        "start": frame.start,
        "end": frame.end,
        "lead": {"pos": lead["pos"], "snp": lead["snp"][:_LONGEST_NAME]},
    }


def complete(lead: Row, rows: Sequence[Row]) -> None:
    """Give a lead the columns that only its row of the scan has."""
    own = (row for row in rows if same_variant(row, lead))
    lead.update(max(own, key=lambda row: row["neg_log10_p"], default={}) | lead)


def zooms_of(frames: Sequence[Frame], scan: Scan | None, trait: str, most: int) -> list[Row]:
    """It completes each lead too. `most` is of the points in one zoom."""
    found: Sequence[pa.Table | None] = [None] * len(frames)
    if scan is not None:
        spans = [(scan.points.number(each.lead["chrom"]), each.start, each.end) for each in frames]
        found = scan.rows_in(trait, spans)
    zooms = []
    for frame, rows in zip(frames, found, strict=True):
        rows = rows if rows is not None and len(rows) else None
        if rows is not None:
            there = pc.equal(rows["pos"], frame.lead["pos"])
            if "snp" in frame.lead:  # markers without a position all have the same
                there = pc.and_(there, pc.equal(rows["snp"], frame.lead["snp"]))
            complete(frame.lead, rows.filter(there).to_pylist())
        zooms.append(_zoom(frame, rows, most))
    return zooms
