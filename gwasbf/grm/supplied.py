"""A GRM from a file or a DataFrame, joined to the cohort by ID."""

import os

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import GenotypeSource, Samples
from gwasbf.core.log import log
from gwasbf.grm.matrices import FEWER_SAMPLES, Kinship
from gwasbf.io.kinship_files import (
    GCTA_VALUES,
    PLINK_BINARY,
    KinshipFile,
    matrix_path,
    open_gcta,
    open_plink_binary,
)
from gwasbf.io.kinship_frames import open_square_frame
from gwasbf.io.kinship_pairs import is_gcta_list, is_list_of_pairs, open_gcta_list, open_pair_table
from gwasbf.io.kinship_tables import open_square_table, read_kinship_rows
from gwasbf.io.sample_ids import match_samples
from gwasbf.options.genotypes import GenotypeFiles
from gwasbf.options.kinds import TableSource
from gwasbf.options.study import StudyOptions
from gwasbf.parallel.machine import Machine
from gwasbf.results.record import RunRecord, read_record
from gwasbf.stats.late_linalg import lapack
from gwasbf.stats.reduction import ROUNDING, eigendecompose, normalize_kernel
from gwasbf.study.genotypes import Genotypes, Roster
from gwasbf.study.study import Study


def open_kinship(source: TableSource, machine: Machine) -> KinshipFile:
    if not isinstance(source, str | os.PathLike):
        record = RunRecord.from_json(source.attrs.get("run"))
        return open_square_frame(source, record.counts.get("kinship_snps"))
    path = matrix_path(os.path.expanduser(source))
    if path.endswith(GCTA_VALUES):
        return open_gcta(path.removesuffix(GCTA_VALUES))
    if path.endswith(PLINK_BINARY):
        return open_plink_binary(path)

    def require(size: int, count: int) -> None:
        job = f"{path}: reading a text kinship of about {size:,} samples"
        machine.require(count, job, "give it in GCTA's binary format")

    if is_gcta_list(path):
        return open_gcta_list(path, require)
    rows = read_kinship_rows(path, require)
    return open_pair_table(rows, path) if is_list_of_pairs(rows) else open_square_table(rows, path)


def kinship_roster(source: TableSource, options: StudyOptions, machine: Machine) -> Roster | None:
    """Without genotypes, the GRM lists the samples."""
    if options.given(*GenotypeFiles.declared):
        return None
    options.refuse(["mind"], "needs genotypes")
    if options.pheno is None:
        raise UsageError("--kinship without genotypes needs the traits in --pheno")
    file = open_kinship(source, machine)
    if file.samples is None:
        raise GwasbfError(f"{file.origin} has no IDs; give the genotypes it was made from")
    return Roster(file.samples, file.files)


def warn_of_shard(path: str) -> None:
    if read_record(path.removesuffix(".bin")).options.get("shard"):
        log.warning(
            f"{path} is one shard of a kinship, and is taken for the whole. Join the shards with "
            "`gwasbf merge` first."
        )


def _check_row_numbers(samples: Samples, source: GenotypeSource) -> None:
    """Unless they mean the same samples as IDs and as rows of the genotype file."""
    if not isinstance(source, Roster) and np.array_equal(samples.iid, source.samples.iid):
        return
    doubt = (
        f"{samples.origin} labels its samples {samples.iid[0]} to {samples.iid[-1]}, which may "
        "be row numbers"
    )
    if samples.iid[0] != "0" or "0" not in source.samples.iid:
        raise GwasbfError(f"{doubt}; give IDs, and head their column ID")
    log.warning(f"{doubt}. They are taken as IDs: to be sure, head their column ID.")


def kinship_rows(file: KinshipFile, genotypes: Genotypes) -> Ints:
    """For each of the cohort's samples, its row in the file, or -1."""
    path, samples = file.origin, file.samples
    warn_of_shard(path)
    if samples is None:
        samples = genotypes.sources[0].samples
        if len(samples) != file.size:
            raise GwasbfError(
                f"{path} has {file.size:,} rows and no IDs, but {samples.origin} lists "
                f"{len(samples):,} samples; give the genotypes that it was made from, or label it"
            )
        log.info(f"{path} has no IDs: its rows are taken to be the samples of {samples.origin}.")
    elif file.numbered:
        _check_row_numbers(samples, genotypes.sources[0])
    rows = match_samples(genotypes.samples, samples)
    found = int(np.count_nonzero(rows >= 0))
    report = log.warning if 2 * found < min(len(rows), file.size) else log.info
    line = f"{path}: {found:,} of its {file.size:,} samples match."
    if found < len(rows):
        line += f" The {len(rows) - found:,} samples that it lacks are not analysed."
    report(line)
    return rows


def read_supplied_kinship(
    source: TableSource, study: Study, machine: Machine
) -> tuple[Kinship, list[str]]:
    """The GRM over those of the cohort's samples that the file has, and the files read."""
    file = open_kinship(source, machine)
    rows = kinship_rows(file, study.cohort.genotypes)
    members = rows >= 0
    n = int(members.sum())
    machine.require(
        file.held_bytes + 8 * n**2, f"{file.origin}: a kinship of {n:,} samples", FEWER_SAMPLES
    )
    return Kinship(file.read(rows[members]), members, file.n_snps), file.files


def as_covariance(matrix: Floats, origin: str, centred: bool = True) -> Floats:
    """With negative eigenvalues clipped or refused. Most files have none. Overwrites the matrix.

    If `centred`, it is first normalized as for REML. Otherwise its mean diagonal must be 1.
    """
    try:
        if centred:
            normalize_kernel(matrix)
        shifted = matrix.copy()
        shifted[np.diag_indices_from(shifted)] -= ROUNDING
        if not lapack.dpotrf(shifted.T, overwrite_a=1, clean=0)[1]:
            return matrix
        del shifted
        log.info(f"{origin} is not positive semidefinite.")
        values, vectors = eigendecompose(matrix)
    except GwasbfError as error:
        raise GwasbfError(f"{origin}: {error}") from None
    vectors *= np.sqrt(values)
    return vectors @ vectors.T
