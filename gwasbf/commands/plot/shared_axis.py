"""One genome axis for several scans, which may spell and order their chromosomes differently."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gwasbf.commands.plot.gathering import Scan
from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.chromosomes import Karyotype
from gwasbf.figures.genome_axis import UNPLACED, GenomeAxis
from gwasbf.scan.points import CHROM, ORDER_STEP, POS
from gwasbf.study.cohort import Cohort

Extents = tuple[Sequence[str], Floats]  # chromosomes, and their first and last positions


@dataclass(frozen=True)
class Placed:
    """A scan's points on an axis."""

    axis: GenomeAxis
    numbers: dict[str, int]  # the axis's number for each of the scan's labels
    chromosome: Ints
    position: Floats


def _unit(scan: Scan) -> float:
    return ORDER_STEP if scan.shown.unmapped else 1


def _extents(scan: Scan, has_genotypes: bool) -> Extents:
    spans = scan.shown.spans / _unit(scan)
    if scan.floor and not has_genotypes and not scan.shown.unmapped:
        spans[0, np.isfinite(spans[0])] = 0  # its first row is not its first SNP
    return scan.labels, spans


def extents_of(cohort: Cohort) -> Extents:
    labels, chosen = cohort.genome.labels, cohort.chosen[cohort.positions[cohort.chosen] > 0]
    spans = np.repeat([[np.inf], [-np.inf]], len(labels), axis=1)
    np.minimum.at(spans[0], cohort.genome.chromosome[chosen], cohort.positions[chosen])
    np.maximum.at(spans[1], cohort.genome.chromosome[chosen], cohort.positions[chosen])
    return labels, spans


def _on_one_axis(
    scans: Sequence[Scan], karyotype: Karyotype, genome: Extents | None
) -> list[Placed]:
    extents = [_extents(scan, bool(genome)) for scan in scans] + ([genome] if genome else [])
    spelled: dict[str, str] = {}
    for labels, _ in extents:
        for label in labels:
            spelled.setdefault(karyotype.name(label), label)
    number_of = {name: number for number, name in enumerate(spelled)}
    numbers = [np.array([number_of[karyotype.name(c)] for c in of], np.int64) for of, _ in extents]
    first, last = np.full(len(spelled), np.inf), np.full(len(spelled), -np.inf)
    for own, (_, spans) in zip(numbers, extents, strict=True):
        np.minimum.at(first, own, spans[0])
        np.maximum.at(last, own, spans[1])
    unplaced = any(scan.shown.unplaced for scan in scans)
    axis, placed = GenomeAxis.of(list(spelled.values()), first, last, unplaced), []
    for scan, own in zip(scans, numbers, strict=False):
        chromosome = np.append(own, UNPLACED)[scan.shown.points[CHROM].astype(np.int64)]
        position = scan.shown.points[POS] / np.where(chromosome < 0, 1, _unit(scan))
        by_label = dict(zip(scan.labels, own.tolist(), strict=True))
        placed.append(Placed(axis, by_label, chromosome, position))
    return placed


def place_scans(
    scans: Sequence[Scan], karyotype: Karyotype, genome: Extents | None
) -> list[Placed]:
    """Markers without positions line up only where each scan has as many, and all its rows."""
    if not any(scan.shown.unmapped for scan in scans):
        return _on_one_axis(scans, karyotype, genome)
    alike = len({scan.shown.tested for scan in scans}) == 1
    if alike and all(scan.shown.unmapped and not scan.floor for scan in scans):
        return _on_one_axis(scans, karyotype, None)
    return [_on_one_axis([scan], karyotype, None)[0] for scan in scans]
