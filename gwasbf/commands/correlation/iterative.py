"""The iterative solver: each pair's fit from products with the genotypes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from gwasbf.commands.correlation.pairs import Pair, by_samples
from gwasbf.commands.correlation.rows import NOT_CONVERGED, Row, estimate_row
from gwasbf.grm.components import VarianceComponents
from gwasbf.grm.iterative_reml import reml_bytes
from gwasbf.grm.operator import GrmOperator
from gwasbf.parallel.machine import Machine
from gwasbf.stats.bivariate.climbing import NotConvergedError, starting_point
from gwasbf.stats.bivariate.iterative import PROBES, AnySamples, Approximate, SameSamples
from gwasbf.stats.iterative.quadrature import FEWEST_STEPS


def _bytes_needed(pairs: Sequence[Pair]) -> int:
    n, traits = int(pairs[0].either.sum()), {each for pair in pairs for each in pair}
    k = max(each.basis.shape[1] for each in traits)
    needed = reml_bytes(n, k, len(traits)) + 32 * (2 * FEWEST_STEPS * len(traits)) ** 2
    if all(pair.same_samples for pair in pairs):
        return needed
    return needed + 16 * n * (12 * (PROBES + 1) + k)


def _fits(
    pairs: Sequence[Pair], matrix: GrmOperator, seed: int
) -> Iterator[tuple[Pair, Callable[[], Approximate]]]:
    samples, times = pairs[0].either, matrix.kinship_times
    if complete := [pair for pair in pairs if pair.same_samples]:
        traits = list(dict.fromkeys(each for pair in complete for each in pair))
        values = np.column_stack([each.values for each in traits])
        shared = SameSamples(times, traits[0].basis, values, np.random.default_rng(seed))
        for pair in complete:
            columns = [traits.index(each) for each in pair]
            yield pair, partial(shared.estimate, columns, starting_point(0.5, pair.correlation))
    for pair in (pair for pair in pairs if not pair.same_samples):
        bases = [each.spread(each.basis, samples) for each in pair]
        values = np.array([each.spread(each.values, samples) for each in pair])
        solver = AnySamples(times, bases, values, np.random.default_rng(seed))
        yield pair, partial(solver.estimate, pair.correlation)


def _row(fit: Callable[[], Approximate]) -> Row:
    try:
        found = fit()
    except NotConvergedError:
        return {"note": NOT_CONVERGED}
    return estimate_row(found.estimate, found.mc_se)


def fit_pairs(
    pairs: Sequence[Pair], grm: VarianceComponents, seed: int, machine: Machine
) -> Iterator[tuple[Pair, Row]]:
    (features,) = grm.features or []
    for batch in by_samples(pairs):
        rows = np.flatnonzero(batch[0].either)
        job = f"Bivariate REML of {len(rows):,} samples"
        matrix = GrmOperator(features.take_samples(rows), machine, _bytes_needed(batch), job)
        matrix.label = "Estimating rg"
        with threadpool_limits(1):  # the same bits under any --threads
            yield from ((pair, _row(fit)) for pair, fit in _fits(batch, matrix, seed))
        del matrix  # before the next is loaded
