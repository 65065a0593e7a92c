"""What a run must share with a checkpoint to go on from it, and with other runs to be merged."""

import itertools
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from gwasbf.core.chromosomes import PLINK_CODE_ORDER, canonical
from gwasbf.core.shards import Shard
from gwasbf.options.base import flag
from gwasbf.options.commands import options_of
from gwasbf.options.kinds import is_frame, paths_among
from gwasbf.options.models import ModelOptions
from gwasbf.results.checkpoint import ONCE_ABSENT
from gwasbf.results.checksums import (
    covariates_digests,
    digest_of,
    file_digest,
    values_digest,
)
from gwasbf.results.record import PartIdentity, Section
from gwasbf.study.cohort import Cohort
from gwasbf.study.study import Study

# These change no row.
_INCIDENTAL = {"threads", "memory", "scheduler", "resume", "shard"}
# Runs over other variants may differ in these.
PLACE_OPTIONS = ("--chr", "--region")
# The records and checkpoints of version 0.1.0 lack this digest.
COVARIATE_NAMES = "the covariates' names"
# Stated by a shard whose edges are not those of version 0.1.0, so that the two are never merged.
SHARD_BLOCKS = "the shards' blocks"


def settings(command: str, options: Section) -> Section:
    """A record's options, by flag, without those that name files: a pipe has a new name each time.

    `describe_part` compares those by what they hold.
    """
    files = {name for name, each in options_of(command).declared.items() if each.kind.is_file}
    stated = {flag(name): v for name, v in options.items() if name not in _INCIDENTAL | files}
    return ONCE_ABSENT | stated


def _study_digests(study: Study) -> dict[str, str]:
    """Whatever the order of the samples, which per-chromosome files need not share."""
    analysed = np.flatnonzero(study.phenotyped)
    iid, fid = study.cohort.genotypes.samples.iid, study.cohort.genotypes.samples.fid
    if fid is not None:  # an IID need be unique only in its family
        analysed = analysed[np.argsort(fid[analysed], kind="stable")]
    rows = analysed[np.argsort(iid[analysed], kind="stable")]
    traits = (part for t in study.traits for part in (t.name, values_digest(t.values[rows])))
    weights = (values_digest(t.weights[rows]) for t in study.traits if t.weights is not None)
    covariates, named = covariates_digests(study.covariates, rows)
    return {
        "the samples": digest_of(["\0".join(iid[rows])]),
        "the traits": digest_of(itertools.chain(traits, weights)),
        "the covariates": covariates,
        COVARIATE_NAMES: named,
    }


def _is_read_as_first_released(cohort: Cohort) -> bool:
    """Whether it took the same chromosomes for autosomes. If not, its parts are another run's."""
    genome = cohort.genome
    names = [label.upper().removeprefix("CHR") for label in genome.labels]
    numbers = [int(name) if name.isdecimal() else 0 for name in names]
    is_human = cohort.sex.any() and max(numbers, default=0) <= 26
    last = genome.reading.given_autosomes or (22 if is_human else np.inf)
    named = np.isin(names, ("X", "Y", "XY", "PAR1", "PAR2", "M", "MT"))
    return np.array_equal(genome.kinds > 0, named | (np.array(numbers) > last))


def describe_variants(
    cohort: Cohort, other_files: Iterable[str], shard: Shard | None, *choices: str
) -> PartIdentity:
    """`choices` are digests of whatever else chooses the rows."""
    genotypes, genome = cohort.genotypes, cohort.genome
    files = [path for path in dict.fromkeys(genotypes.files) if os.path.isfile(path)]
    others = [path for path in other_files if os.path.isfile(path)]
    positions = genotypes.variants["pos"].to_numpy()
    samples: list[Any] = ["\0".join(genotypes.samples.iid), cohort.sex.astype(np.int8)]
    if not _is_read_as_first_released(cohort):
        choices = (*choices, digest_of([genome.kinds]))
    from_frames = [str(c) for each in genotypes.sources if (c := getattr(each, "checksum", 0))]
    on = np.flatnonzero(np.bincount(genome.chromosome[cohort.chosen])).tolist()
    return {
        "shard": shard,
        "study": {"the kinship's files": digest_of(map(file_digest, others))},
        "job": {
            "the genotypes": digest_of([*map(file_digest, files), *from_frames]),
            "the genotyped samples": digest_of(samples),
            "the variants chosen": digest_of([positions[cohort.chosen], cohort.named, *choices]),
        },
        "modified": {os.path.abspath(path): os.stat(path).st_mtime_ns for path in files + others},
        "chromosomes": {genome.names[index]: index for index in on},
        "autosomes": genome.karyotype.autosomes,
        "not_autosomal": sorted(genome.names[index] for index in on if genome.kinds[index]),
        "numbered_sex_chromosome": any(
            canonical(genome.labels[index]).isdecimal()
            for index in on
            if genome.names[index] in PLINK_CODE_ORDER
        ),
    }


def describe_part(
    study: Study, options: ModelOptions, shard: Shard | None, *choices: str
) -> PartIdentity:
    read_first = study.cohort.inputs + paths_among(options.pheno, options.covar)
    own_kinship = not options.given("kinship", "kinship_bfile", "null")
    uses_background = options.is_mixed and (own_kinship or options.mind is not None)
    if uses_background and (background := study.cohort.background).short_lists:
        # Earlier releases took the kinship, and the samples' call rates, from the short list.
        choices = (*choices, digest_of([background.variants]))
    part = describe_variants(study.cohort, study.inputs[len(read_first) :], shard, *choices)
    kinship: Any = options.kinship
    if is_frame(kinship):
        labels = (str(ids.tolist()) for ids in kinship.axes)
        values = np.asarray(kinship.to_numpy(), np.float64)
        part["study"]["the kinship's files"] = digest_of(itertools.chain(labels, values))
    part["study"] |= _study_digests(study)
    return part
