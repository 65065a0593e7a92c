"""The GRM as a matrix (VanRaden 2008; Yang et al. 2010), and its reduction for REML.

Each group of traits has samples of its own, and so a reduction of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.progress import Progress
from gwasbf.grm.rare_products import add_rare_products, suits_carriers
from gwasbf.grm.standardized import FEATURE_BYTES, StandardizedSnps
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import Cluster, ordered_map
from gwasbf.stats.gram import add_gram, mirror_lower, product_type
from gwasbf.stats.late_linalg import lapack
from gwasbf.stats.reduction import Reduced, normalize_kernel, reduce_features, reduce_kernel
from gwasbf.study.trait_groups import TraitGroup

FEWER_SAMPLES = "analyse fewer samples with --keep"
PIECE_SNPS = 2**15


@dataclass(frozen=True)
class Kinship:
    matrix: Floats  # over the members, in the cohort's order
    members: Bools  # over the cohort's samples
    n_snps: int | None  # None where a file does not say

    def cut(self, members: Bools) -> Floats:
        """A new matrix over some of the members."""
        rows = np.flatnonzero(members[self.members])
        assert len(rows) == members.sum()
        whole = len(rows) == len(self.matrix)
        return self.matrix.copy() if whole else self.matrix[np.ix_(rows, rows)]


def sum_products(features: StandardizedSnps, dtype: type) -> Floats:
    """XXᵀ. It adds up over any split of the SNPs, if every part is given the same `dtype`."""
    n = features.n_samples
    total = np.zeros((n, n))
    if dtype == np.float32 and (rare := suits_carriers(features)).any():
        progress = Progress("Building the kinship from rarer alleles", int(rare.sum()))
        add_rare_products(total, features.take(rare), progress)
        features = features.take(~rare)
        dtype = product_type(len(features), n)  # if few are left, no second matrix is needed
    return add_gram(total, features.blocks(dtype, "Building the kinship"))


def _sum_on_cluster(features: StandardizedSnps, dtype: type, cluster: Cluster) -> Floats:
    """Each piece sends a whole triangle back, so the pieces are few and long."""
    n, count = features.n_samples, max(cluster.threads(), len(features) // PIECE_SNPS)
    pieces = np.array_split(np.arange(len(features)), min(count, len(features)))

    def triangle(snps: Ints) -> Floats:
        return lapack.dtrttp(sum_products(features.take(snps), dtype).T)[0]

    total, progress = np.zeros(n * (n + 1) // 2), Progress("Building the kinship", len(features))
    for snps, part in zip(pieces, ordered_map(triangle, pieces, cluster), strict=True):
        total += part
        progress.advance(len(snps))
    matrix = lapack.dtpttr(n, total)[0].T
    mirror_lower(matrix)
    return matrix


def build_kinship(
    features: StandardizedSnps, members: Bools | None = None, cluster: Cluster | None = None
) -> Kinship:
    """K = XXᵀ/S over the members, or all samples. A cell takes 12 bytes meanwhile, and 8 after."""
    members = np.ones(features.n_samples, np.bool_) if members is None else members
    features = features.take_samples(np.flatnonzero(members))
    dtype = product_type(len(features), features.n_samples)
    if cluster and len(features):
        matrix = _sum_on_cluster(features, dtype, cluster)
    else:
        matrix = sum_products(features, dtype)
    matrix /= max(len(features), 1)
    return Kinship(matrix, members, len(features))


def require_kinship(n: int, machine: Machine, bytes_a_cell: int = 12) -> None:
    needed = bytes_a_cell * n**2 + min(2 * FEATURE_BYTES, 2**15 * n)
    machine.require(needed, f"A kinship of {n:,} samples", FEWER_SAMPLES)


def analysed_samples(groups: Sequence[TraitGroup]) -> Bools:
    return np.logical_or.reduce([group.members for group in groups])


def covariates_and_traits(group: TraitGroup) -> Floats:
    """[W y₁ y₂ …], with W orthonormal and regressed out of each y, which changes no fit."""
    return np.column_stack([group.regression.basis, group.regression.residuals])


def log_scale(scale: float, n: int) -> None:
    log.info(f"Centred on {n:,} samples, the kinship is divided by its mean diagonal, {scale:.6g}.")


def reduce_kinship(kinship: Kinship, group: TraitGroup) -> Reduced:
    return reduce_matrix(kinship.cut(group.members), group)


def reduce_matrix(kernel: Floats, group: TraitGroup) -> Reduced:
    """Overwrites the kernel, which is over the group's samples and may have any scale."""
    log_scale(normalize_kernel(kernel), len(kernel))
    return reduce_kernel(kernel, covariates_and_traits(group), group.regression.basis.shape[1])


def _reduce_low_rank(features: StandardizedSnps, group: TraitGroup) -> Reduced:
    matrix = features.take_samples(np.flatnonzero(group.members)).matrix()
    matrix -= matrix[:, :1].copy()  # exactly 0 for a SNP that is constant on these samples
    matrix -= matrix.mean(axis=1, keepdims=True)
    squares = float(np.vdot(matrix, matrix)) / matrix.shape[1]
    if squares == 0:
        raise GwasbfError("no SNP of the kinship varies in the analysed samples; use more SNPs")
    log_scale(squares / len(matrix), matrix.shape[1])
    matrix /= np.sqrt(squares)
    return reduce_features(matrix, covariates_and_traits(group), group.regression.basis.shape[1])


def _full_rank(n_snps: int, groups: Sequence[TraitGroup]) -> list[TraitGroup]:
    """The groups with no more samples than SNPs. They share one GRM."""
    return [group for group in groups if n_snps >= group.members.sum()]


def reduction_bytes(n_snps: int, groups: Sequence[TraitGroup]) -> int:
    """What `reduce_groups` needs."""
    sizes = [int(group.members.sum()) for group in groups]
    full_rank = _full_rank(n_snps, groups)
    held = 8 * int(analysed_samples(full_rank).sum()) ** 2 if full_rank else 0
    working = max(8 * n_snps * (n + 3 * n_snps) if n_snps < n else 8 * n**2 for n in sizes)
    return held + max(working, held // 2)


def reduce_groups(features: StandardizedSnps, groups: Sequence[TraitGroup]) -> Iterator[Reduced]:
    """One reduction for each group of traits, in the smaller of sample space and SNP space."""
    full_rank = _full_rank(len(features), groups)
    kinship = build_kinship(features, analysed_samples(full_rank)) if full_rank else None
    for group in groups:
        if kinship is None or len(features) < group.members.sum():
            yield _reduce_low_rank(features, group)
        else:
            yield reduce_kinship(kinship, group)
