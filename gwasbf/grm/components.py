"""The variance components that REML fits: GRMs built from SNPs, or read from files."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.grm.duplicates import Alike, identical_by_kinship, identical_by_snps, without_copies
from gwasbf.grm.kernels import kernel_features, training_kernels
from gwasbf.grm.matrices import Kinship, build_kinship, require_kinship, sum_products
from gwasbf.grm.relatedness import without_relatives
from gwasbf.grm.standardized import StandardizedSnps, standardized
from gwasbf.grm.supplied import as_covariance, kinship_rows, open_kinship
from gwasbf.io.kinship_files import KinshipFile, without_gcta_extension
from gwasbf.options.grm import CODING, LINEAR
from gwasbf.options.kinds import TableSource
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import TOTAL
from gwasbf.stats.gram import product_type
from gwasbf.study.cohort import Cohort
from gwasbf.study.study import Study

SURVEYED_SNPS = 20_000


@dataclass(frozen=True)
class VarianceComponents:
    n_snps: dict[str, int | None]  # by component, in order
    total_snps: int | None  # unknown for several files, which may share SNPs
    # Each component's GRM over some of the cohort's samples, at any scale, to be overwritten.
    matrices: Callable[[Bools], Iterator[Floats]]
    bytes_per_cell: int  # at the peak of `matrices`, if each is let go before the next
    held_bytes: int = 0  # by files that were read whole
    features: list[StandardizedSnps] | None = None  # each one's X, if every GRM is XᵀX of SNPs

    def working_bytes(self, n: int) -> int:
        return self.bytes_per_cell * n**2 + self.held_bytes

    def precision(self, n: int) -> type:
        """The type that holds the GRMs of n samples as exactly as they are known."""
        return product_type(self.total_snps or n, n)


def from_snp_groups(groups: dict[str, StandardizedSnps]) -> VarianceComponents:
    """An additive GRM for each group of SNPs, as in Yang et al. 2011."""
    features = list(groups.values())
    total_snps = sum(map(len, features))

    def matrices(members: Bools) -> Iterator[Floats]:
        rows = np.flatnonzero(members)
        dtype = product_type(total_snps, len(rows))
        return (sum_products(snps.take_samples(rows), dtype) for snps in features)

    n_snps: dict[str, int | None] = {name: len(snps) for name, snps in groups.items()}
    return VarianceComponents(n_snps, total_snps, matrices, 12, features=features)


def from_kernels(
    additive: StandardizedSnps, names: Sequence[str], standardize: str, machine: Machine
) -> VarianceComponents:
    by_coding = kernel_features(additive, names, standardize, machine)
    features = {name: by_coding[CODING[name]] for name in names}

    def matrices(members: Bools) -> Iterator[Floats]:
        for _, matrix in training_kernels(by_coding, names, members):
            yield matrix
            del matrix

    return VarianceComponents(
        {name: len(snps) for name, snps in features.items()},
        max(map(len, features.values())),
        matrices,
        bytes_per_cell=20 if len(names) > 1 else 12,
        features=list(features.values()) if set(names) <= set(LINEAR) else None,
    )


def _identical_in_genome(cohort: Cohort, features: StandardizedSnps, machine: Machine) -> Alike:
    """Judged over the whole genome, since many samples are alike in one region."""
    wide = np.flatnonzero(cohort.background.variants)
    if len(wide) > len(cohort.chosen):
        wide = wide[cohort.genome.autosomal[wide]]
        features = standardized(cohort, wide[:: len(wide) // SURVEYED_SNPS + 1], "unit", machine)
    return identical_by_snps(features, np.ones(features.n_samples, np.bool_), machine)


def without_copies_or_relatives(
    study: Study, features: StandardizedSnps, max_relatedness: float | None, machine: Machine
) -> Study:
    if max_relatedness:
        members = study.phenotyped
        require_kinship(int(members.sum()), machine)
        study = without_relatives(study, build_kinship(features, members), max_relatedness)
    return without_copies(study, _identical_in_genome(study.cohort, features, machine))[0]


def _mean_grm(
    files: Sequence[KinshipFile], rows: Sequence[Ints], members: Bools, machine: Machine
) -> Kinship:
    """Weighted by the SNP counts where known: the whole GRM, if the files are its parts."""
    counts = [file.n_snps or 0 for file in files]
    weights = np.array(counts if all(counts) else [1] * len(counts))
    require_kinship(n := int(members.sum()), machine, 16)
    total = np.zeros((n, n))
    for file, file_rows, weight in zip(files, rows, weights / weights.sum(), strict=True):
        total += weight * file.read(file_rows[members])
    return Kinship(total, members, None)


def _identical(
    files: Sequence[KinshipFile], rows: Sequence[Ints], members: Bools, machine: Machine
) -> Alike:
    """By the file that has the fewest alike: a matrix of cages calls all cage mates identical."""

    def read(file: KinshipFile, file_rows: Ints, samples: Bools) -> Kinship:
        return Kinship(file.read(file_rows[samples]), samples, file.n_snps)

    require_kinship(int(members.sum()), machine, 8)
    readers = (partial(read, *each) for each in zip(files, rows, strict=True))
    found = (identical_by_kinship(reader, members) for reader in readers)
    return min(found, key=lambda alike: sum(map(len, alike.sets)))


def _component_names(files: Sequence[KinshipFile]) -> list[str]:
    """The files' own names, or their paths where those are the same. A DataFrame is numbered."""
    paths = [file.files[0] if file.files else f"kinship{n}" for n, file in enumerate(files, 1)]
    real_paths = [os.path.realpath(path) for path in paths]
    for path, real_path in zip(paths, real_paths, strict=True):
        if real_paths.count(real_path) > 1:
            raise UsageError(f"--kinship {path} is given twice; give it once")
    names = [os.path.basename(without_gcta_extension(path)) for path in paths]
    if len({TOTAL, *names}) > len(names):
        return names
    return [os.path.join(os.path.dirname(path) or ".", os.path.basename(path)) for path in paths]


def from_files(
    sources: Sequence[TableSource],
    study: Study,
    max_relatedness: float | None,
    machine: Machine,
    clipped: bool = False,
) -> tuple[Study, VarianceComponents]:
    """Also returns the study without copies, close relatives and samples that a file lacks.

    `clipped`: even a single file's matrix comes without negative eigenvalues.
    """
    files = [open_kinship(source, machine) for source in sources]
    n_snps = {name: file.n_snps for name, file in zip(_component_names(files), files, strict=True)}
    rows = [kinship_rows(file, study.cohort.genotypes) for file in files]
    in_every_file = np.logical_and.reduce([file_rows >= 0 for file_rows in rows])
    if not in_every_file.any():
        raise GwasbfError("no sample is in every --kinship file; build them on the same samples")
    study = study.covered_by_kinship(in_every_file, (path for file in files for path in file.files))
    if max_relatedness:
        mean_grm = _mean_grm(files, rows, study.phenotyped, machine)
        study = without_relatives(study, mean_grm, max_relatedness)
        del mean_grm
    if study.phenotyped.any():
        study, _ = without_copies(study, _identical(files, rows, study.phenotyped, machine))

    def matrices(members: Bools) -> Iterator[Floats]:
        for file, file_rows in zip(files, rows, strict=True):
            if len(files) == 1 and not clipped:  # its reduction will find the eigenvalues anyway
                yield file.read(file_rows[members])
            else:
                yield as_covariance(file.read(file_rows[members]), file.origin)

    total_snps, bytes_per_cell = (files[0].n_snps, 8) if len(files) == 1 else (None, 16)
    held_bytes = sum(file.held_bytes for file in files)
    return study, VarianceComponents(n_snps, total_snps, matrices, bytes_per_cell, held_bytes)
