"""Heritability rows for each trait: of one GRM, or of several components and their total."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gwasbf.commands.heritability.shares import kinship_left
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.core.progress import Progress
from gwasbf.grm.components import VarianceComponents
from gwasbf.grm.iterative_reml import approximate_h2, effort, reml_bytes
from gwasbf.grm.matrices import FEWER_SAMPLES, reduce_groups, reduce_matrix, reduction_bytes
from gwasbf.grm.operator import GrmOperator
from gwasbf.grm.standardized import FEATURE_BYTES, StandardizedSnps
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import TOTAL
from gwasbf.stats.contrasts import Contrasts, contrast_features, contrast_kernels
from gwasbf.stats.joint_reml import JointFit, NoFit, all_zero_neg_log10_p, fit_jointly
from gwasbf.stats.reduction import Reduced
from gwasbf.stats.reml import NORMAL_95, estimate_heritability
from gwasbf.study.study import Study
from gwasbf.study.trait_groups import TraitGroup

Row = dict[str, Any]
TraitRows = Iterator[tuple[int, list[Row]]]  # each trait's index in the study, with its rows
MOST_COMPONENTS = 200  # each is tested by a fit of the others, so the time grows as the square


def _reductions(
    components: VarianceComponents, groups: Sequence[TraitGroup], machine: Machine
) -> Iterator[Reduced]:
    n = max(int(group.members.sum()) for group in groups)
    job = f"A kinship of {n:,} samples"
    if components.features is not None:
        (features,) = components.features
        job += f" and {len(features):,} SNPs"
        machine.require(reduction_bytes(len(features), groups), job, FEWER_SAMPLES)
        return reduce_groups(features, groups)
    # Clipping negative eigenvalues takes two more matrices.
    machine.require(components.working_bytes(n) + 16 * n**2, job, FEWER_SAMPLES)
    return (reduce_matrix(next(components.matrices(group.members)), group) for group in groups)


def _left_in(reduced: Reduced) -> float:
    """As `kinship_left`. At h² = 0, the slope of WᵀV⁻¹W is I − WᵀKW, and 0 for the intercept."""
    n, k = reduced.n, reduced.k
    slopes = reduced.for_trait(0).terms(0, 1)[1][1].diagonal()[:k]
    return float(n - (k - 1) + slopes.sum()) / (n - k)


def single_rows(
    components: VarianceComponents, groups: Sequence[TraitGroup], method: str, machine: Machine
) -> TraitRows:
    """One component, by the exact solver."""
    for group, reduced in zip(groups, _reductions(components, groups, machine), strict=True):
        shared = {"component": TOTAL, "n": reduced.n, "n_snps": components.total_snps}
        shared["kinship_left"] = _left_in(reduced)
        for column, trait_index in enumerate(group.traits):
            fit = estimate_heritability(reduced.for_trait(column), method)
            yield trait_index, [dataclasses.asdict(fit) | shared]


def _low_rank(components: VarianceComponents, group: TraitGroup) -> int | None:
    """The number of SNPs and traits, if it is small enough to fit in their span. Else None."""
    if components.features is None:
        return None
    rank = sum(map(len, components.features)) + len(group.traits)
    n, k = group.regression.basis.shape
    return rank if rank < 0.9 * (n - k) else None


def _require_room(components: VarianceComponents, group: TraitGroup, machine: Machine) -> None:
    (n, k), count = group.regression.basis.shape, len(components.n_snps)
    if count >= n - k:
        raise GwasbfError(f"{n:,} samples are too few for {count} components; fit fewer")
    if rank := _low_rank(components, group):
        needed = 8 * rank * n + (4 * count + 16) * rank**2
    else:
        stack = count * np.dtype(components.precision(n)).itemsize * n**2 // 2
        needed = stack + components.working_bytes(n)
    job = f"A joint fit of {count} components on {n:,} samples"
    machine.require(needed + min(FEATURE_BYTES, 2**14 * n), job, f"fit fewer, {FEWER_SAMPLES}")


def _contrasts(components: VarianceComponents, group: TraitGroup) -> Contrasts:
    basis, traits = group.regression.basis, group.regression.residuals
    if not (rank := _low_rank(components, group)):
        kernels, dtype = components.matrices(group.members), components.precision(len(basis))
        return contrast_kernels(kernels, len(components.n_snps), basis, traits, dtype)
    parts, matrix, start = components.features or [], np.empty((rank, len(basis))), 0
    for part in parts:
        part.take_samples(np.flatnonzero(group.members)).matrix(out=matrix[start:])
        start += len(part)
    return contrast_features(matrix, [len(part) for part in parts], basis, traits)


def _fitted_rows(fit: JointFit) -> Iterator[Row]:
    count = len(fit.h2) - 1
    for index, (h2, se, vg, lrt) in enumerate(zip(fit.h2, fit.se, fit.vg, fit.lrt, strict=True)):
        notes = ["boundary"] if h2 in (0, 1) else []
        if np.isnan(lrt):
            notes.append("test_not_converged")
        low, high = np.clip([h2 - NORMAL_95 * se, h2 + NORMAL_95 * se], 0, 1)
        row = {"h2": h2, "se": se, "ci_low": low, "ci_high": high, "vg": vg, "ve": fit.ve}
        significance = all_zero_neg_log10_p(float(lrt), count if index == count else 1)
        yield row | {"lrt": lrt, "neg_log10_p": significance, "note": ";".join(notes) or None}


def _warn(trait: str, names: list[str], failure: NoFit) -> None:
    if failure.tangled is None:
        log.warning(f"{trait}: the joint fit did not converge; fit fewer components.")
        return
    tangled = (n for n, among in zip([*names, "residual"], failure.tangled, strict=True) if among)
    log.warning(f"{trait}: the components {some(tangled, 8)} cannot be told apart; leave one out.")


def _group_rows(study: Study, components: VarianceComponents, group: TraitGroup) -> TraitRows:
    contrasts = _contrasts(components, group)
    names = [n for n, varies in zip(components.n_snps, contrasts.varying, strict=True) if varies]
    if not names:
        raise GwasbfError("no component varies beyond the covariates; use more SNPs")
    counts = components.n_snps | {TOTAL: components.total_snps}
    shared = {"n": int(group.members.sum()), "method": "reml", "note": "no_variation"}
    diagonal = np.cumsum(np.arange(contrasts.traits.shape[1]) + 1) - 1  # of a stacked triangle
    left = contrasts.stack[:, diagonal].sum(axis=1, dtype=np.float64) / contrasts.size
    progress = Progress("Fitting components", len(group.traits) * (len(names) + 1), "fits")
    for column, trait_index in enumerate(group.traits):
        fit = fit_jointly(contrasts, column, progress.advance)
        if isinstance(fit, NoFit):
            _warn(study.traits[trait_index].name, names, fit)
            found: dict[str, Row] = {name: {"note": fit.note} for name in [*names, TOTAL]}
        else:
            found = dict(zip([*names, TOTAL], _fitted_rows(fit), strict=True))
            found[TOTAL]["kinship_left"] = np.average(left, weights=fit.h2[:-1] + 1e-12)
        labels = ({"component": name, "n_snps": count} for name, count in counts.items())
        yield (
            trait_index,
            [shared | label | found.get(str(label["component"]), {}) for label in labels],
        )


def check_count(components: VarianceComponents) -> None:
    if (count := len(components.n_snps)) > MOST_COMPONENTS:
        raise GwasbfError(
            f"{count:,} components are more than the {MOST_COMPONENTS} that can be fitted "
            "together; merge them in a --by file, or test each with `gwasbf settest`"
        )


def joint_rows(
    study: Study, components: VarianceComponents, groups: Sequence[TraitGroup], machine: Machine
) -> TraitRows:
    """Several components, fitted together. A trait's last row is their total."""
    check_count(components)
    for group in groups:
        _require_room(components, group, machine)
    for group in groups:
        yield from _group_rows(study, components, group)


def iterative_rows(
    study: Study,
    features: StandardizedSnps,
    groups: Sequence[TraitGroup],
    method: str,
    seed: int,
    machine: Machine,
) -> TraitRows:
    """One component, by the iterative solver."""
    for group in groups:
        rows = np.flatnonzero(group.members)
        job = f"Heritability of {len(rows):,} samples and {len(group.traits)} traits"
        reserve = reml_bytes(len(rows), group.regression.basis.shape[1], len(group.traits))
        matrix = GrmOperator(features.take_samples(rows), machine, reserve, job)
        fits = approximate_h2(study, matrix, group, method, seed)
        shared: Row = {"component": TOTAL, "n": len(rows), "n_snps": len(features)}
        if study.covariates.names:
            shared["kinship_left"] = kinship_left(matrix.kinship_times, group.regression.basis)
        del matrix  # before the next is loaded
        for trait_index, found in zip(group.traits, fits, strict=True):
            approximation = {"mc_se": found.mc_se, "effort": effort(found)}
            yield trait_index, [dataclasses.asdict(found.fit) | shared | approximation]
