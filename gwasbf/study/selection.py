"""Which variants the options choose, by ID and by position. A part that finds none is named."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Bools
from gwasbf.core.chromosomes import Region
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import first_few, some
from gwasbf.io.tables.lists import read_snp_list
from gwasbf.options.study import Filters
from gwasbf.study.genome import Genome

HAND_PICKED = 100  # a longer list is a panel, of which any study lacks some


def _report_unknown(option: str, names: pa.Array, found: pa.ChunkedArray) -> None:
    unknown = pc.unique(names.filter(pc.invert(pc.is_in(names, pc.unique(found)))))
    if len(unknown):
        (log.warning if len(names) <= HAND_PICKED else log.info)(
            f"--{option}: the genotypes lack {len(unknown):,} of the variants listed: "
            f"{some(unknown[:5].to_pylist())}."
        )


def choose_by_name(variants: pa.Table, filters: Filters) -> dict[str, Bools]:
    """The variants that each of --extract and --exclude keeps, if it is given."""
    chosen, kept_by = np.ones(len(variants), np.bool_), {}
    for option, wanted in (("extract", True), ("exclude", False)):
        if (source := getattr(filters, option)) is None:
            continue
        names = read_snp_list(source)
        listed = pc.is_in(variants["snp"], names).to_numpy()
        if not listed.any():
            problem = (
                f"no name in the --{option} list (such as {names[:3].to_pylist()}) is among the "
                f"genotypes' variants (such as {variants['snp'][:3].to_pylist()})"
                if len(names)
                else f"the --{option} list is empty"
            )
            if wanted:
                raise GwasbfError(f"{problem}; list the variants' IDs")
            log.warning(f"Nothing is excluded: {problem}.")
        elif not filters.region:  # under which an index may have listed only some variants
            _report_unknown(option, names, variants["snp"].filter(listed))
        log.info(f"--{option} drops {(chosen & (listed != wanted)).sum():,} variants.")
        kept_by[option] = listed == wanted
        chosen &= kept_by[option]
    if not chosen.any():
        raise GwasbfError("no variant is left after --extract and --exclude; check the lists")
    return kept_by


def listed_chromosomes(labels: Sequence[str], exists: Callable[[str], bool]) -> list[str]:
    """With ranges such as 1-22 spelled out, unless a chromosome has that very name."""
    spelled: list[str] = []
    for label in labels:
        span = re.fullmatch(r"(?i)(?:chr)?(\d{1,4})\s*[-–]\s*(?:chr)?(\d{1,4})", label)
        if not span or exists(label):
            spelled.append(label)
        elif int(span[1]) > int(span[2]):
            raise UsageError(f"--chr {label} runs backwards; write {span[2]}-{span[1]}")
        else:
            spelled += map(str, range(int(span[1]), int(span[2]) + 1))
    return spelled


def _within_regions(
    variants: pa.Table, genome: Genome, regions: Sequence[str], on_chromosomes: Bools
) -> Bools:
    position = variants["pos"].to_numpy()
    inside, empty = np.zeros(len(variants), np.bool_), []
    for text in regions:
        region = Region.parse(text)
        between = (position >= region.start) & (position <= region.end)
        here = genome.on_chromosome(region.chrom) & between & on_chromosomes
        inside |= here
        if not here.any():
            empty.append(text)
    if empty and inside.any():
        log.warning(
            f"--region {first_few(empty, 10)} chooses no variant. Check its chromosome and "
            "positions, and that any --chr includes it."
        )
    return inside


def choose_by_position(variants: pa.Table, genome: Genome, filters: Filters) -> Bools:
    listed = listed_chromosomes(filters.chr, lambda c: genome.karyotype.name(c) in genome.names)
    wanted = {genome.karyotype.name(label): label for label in listed}
    is_wanted = [name in wanted or not wanted for name in genome.names]
    chosen = np.array(is_wanted, np.bool_)[genome.chromosome]
    if filters.region:
        chosen = _within_regions(variants, genome, filters.region, chosen)
    if wanted and chosen.any():
        met = {genome.names[index] for index in np.unique(genome.chromosome[chosen])}
        if absent := first_few([wanted[name] for name in wanted if name not in met], 30):
            lack = "--region has no variant on" if filters.region else "the genotypes have no"
            log.warning(f"--chr: {lack} chromosome {absent}.")
    return chosen
