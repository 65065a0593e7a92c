"""The rows of a case/control trait by PCGC regression, from matrices or from the SNPs alone."""

from functools import partial

import numpy as np

from gwasbf.commands.heritability.rows import Row, check_count
from gwasbf.commands.heritability.shares import kinship_left
from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.study import Trait
from gwasbf.grm.components import VarianceComponents
from gwasbf.grm.matrices import FEWER_SAMPLES
from gwasbf.grm.operator import GrmOperator
from gwasbf.grm.standardized import StandardizedSnps
from gwasbf.options.commands.heritability import OVERSAMPLED, PCGC, HeritabilityOptions
from gwasbf.options.grm import EXACT
from gwasbf.parallel.machine import Machine
from gwasbf.results.columns import TOTAL
from gwasbf.stats.contrasts import VANISHED
from gwasbf.stats.iterative.krylov import Times
from gwasbf.stats.logistic.covariates import NoFitError
from gwasbf.stats.pcgc import PROBES, Ascertained, PcgcFit, Products, fit_pcgc
from gwasbf.stats.reml import liability_factor
from gwasbf.study.trait_groups import TraitGroup

Varying = tuple[list[str], Products]  # the components that vary beyond the covariates


def takes_pcgc(trait: Trait, options: HeritabilityOptions) -> bool:
    if not (trait.binary and options.prevalence):
        return False
    share, prevalence = trait.case_share, options.prevalence
    oversampled = max(share / prevalence, (1 - share) / (1 - prevalence)) > OVERSAMPLED
    drawn = f"{trait.name} has {share:.1%} cases against a prevalence of {100 * prevalence:.3g}%"
    if options.given("method"):
        if oversampled and options.method != PCGC:
            log.warning(
                f"{drawn}, so {options.method.upper()} gives too low an h²; use --method pcgc."
            )
        return options.method == PCGC
    if oversampled:
        log.info(f"{drawn}, where REML gives too low an h², so PCGC regression is used.")
    return oversampled


def _probe_bytes(n: int, count: int) -> int:
    return 8 * n * PROBES * (4 * count + 4)


def matrix_bytes(components: VarianceComponents, n: int) -> int:
    """What the exact solver needs: each component, and for several their weighted sum."""
    count = len(components.n_snps)
    held = count if count > 1 else 0
    return 8 * held * n**2 + components.working_bytes(n) + _probe_bytes(n, count)


def _from_matrices(
    components: VarianceComponents, group: TraitGroup, trait: Ascertained, machine: Machine
) -> Varying:
    n, matrices, left = len(trait.slopes), [], {}
    machine.require(matrix_bytes(components, n), f"PCGC on {n:,} samples", FEWER_SAMPLES)
    for name, matrix in zip(components.n_snps, components.matrices(group.members), strict=True):
        means, raw = matrix.mean(axis=1), matrix.diagonal().mean()
        matrix -= means
        matrix -= (means - means.mean())[:, None]
        if not (scale := matrix.diagonal().mean()) > VANISHED * abs(raw):
            continue
        matrix /= scale
        if (share := kinship_left(matrix.__matmul__, group.regression.basis)) > VANISHED:
            np.fill_diagonal(matrix, 0)
            matrix *= trait.slopes
            matrix *= trait.slopes[:, None]
            matrices.append(matrix)
            left[name] = share
    if not matrices:
        raise GwasbfError("no component varies beyond the covariates; use more SNPs")

    def combined(weights: Floats) -> Times:
        total = np.empty((n, n))
        for row in range(n):
            total[row] = weights @ [matrix[row] for matrix in matrices]
        return partial(np.matmul, total)

    inner = np.array([[np.vdot(one, other) for one in matrices] for other in matrices])
    times = [partial(np.matmul, matrix) for matrix in matrices]
    shares = np.array(list(left.values()))
    return list(left), Products(times, shares, inner, combined if len(times) > 1 else None)


def _from_snps(
    name: str, features: StandardizedSnps, group: TraitGroup, trait: Ascertained, machine: Machine
) -> Varying:
    features = features.take_samples(np.flatnonzero(group.members))
    n, slopes = features.n_samples, trait.slopes[:, None]
    matrix = GrmOperator(features, machine, _probe_bytes(n, 1), f"PCGC on {n:,} samples")
    diagonal = np.zeros(n)
    for block in features.blocks(np.float32, "Finding the kinship's diagonal"):
        block -= block.mean(axis=1, keepdims=True)
        diagonal += np.einsum("ij,ij->j", block, block, dtype=np.float64)
    diagonal /= matrix.mean_diagonal()

    def times(vectors: Floats) -> Floats:
        scaled = slopes * vectors
        return slopes * (matrix.kinship_times(scaled) - diagonal[:, None] * scaled)

    left = max(kinship_left(matrix.kinship_times, group.regression.basis), VANISHED)
    return [name], Products([times], np.array([left]))


def _fitted_row(fit: PcgcFit, index: int, factor: float, variance: float) -> Row:
    """On the observed scale, where h² can pass 1."""
    row: Row = {n: getattr(fit, n)[index] / factor for n in ("h2", "se", "ci_low", "ci_high")}
    total = fit.h2[-1] / factor
    row |= {"vg": row["h2"] * variance, "ve": (1 - total) * variance if total <= 1 else np.nan}
    note = "boundary" if fit.h2[index] in (0, 1) else None
    return row | {"neg_log10_p": fit.neg_log10_p[index], "note": note}


def pcgc_rows(
    trait: Trait,
    components: VarianceComponents,
    group: TraitGroup,
    solver: str,
    options: HeritabilityOptions,
    machine: Machine,
) -> list[Row]:
    """The group has this trait alone. The last row is the total."""
    assert options.prevalence
    check_count(components)
    regression, cases = group.regression, 1.0 * (trait.known == trait.known.max())
    try:
        sampled = Ascertained.of(cases, regression.basis, options.prevalence)
    except NoFitError:
        raise GwasbfError(
            f"the logistic fit of {trait.name!r} on the covariates does not converge; choose "
            "fewer with --covar-name"
        ) from None
    if solver == EXACT:
        names, products = _from_matrices(components, group, sampled, machine)
    else:
        (name,), (features,) = components.n_snps, components.features or []
        names, products = _from_snps(name, features, group, sampled, machine)
    fit = fit_pcgc(sampled, products, np.random.default_rng(options.seed))
    names.append(TOTAL)
    found: dict[str, Row]
    if fit is None:
        log.warning(f"{trait.name}: the components cannot be told apart, or from noise.")
        found = {name: {"note": "not_identifiable"} for name in names}
    else:
        factor = liability_factor(options.prevalence, trait.case_share)
        variance = float((regression.residuals**2).sum()) / regression.df
        found = {name: _fitted_row(fit, i, factor, variance) for i, name in enumerate(names)}
        left = 1 / (1 + sampled.covariate_variance)
        found[TOTAL] |= {"kinship_left": fit.kinship_left, "left": left}
        if solver != EXACT:
            notes = ";".join(filter(None, [found[TOTAL]["note"], "approximate"]))
            effort = {"mc_se": fit.mc_se / factor, "probes": PROBES}
            found[TOTAL] |= {"note": notes, "mc_se": effort["mc_se"], "effort": effort}
    counts = (components.n_snps if options.joint else {}) | {TOTAL: components.total_snps}
    shared = {"n": len(cases), "method": PCGC, "note": "no_variation"}
    return [shared | {"component": c, "n_snps": n} | found.get(c, {}) for c, n in counts.items()]
