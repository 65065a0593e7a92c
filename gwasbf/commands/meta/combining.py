"""The statistics of a block of variants. Arrays are scans × variants, and NaN where absent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.stats.iterative.krylov import dots
from gwasbf.stats.meta.overlap import Overlap, steadied
from gwasbf.stats.meta.pooling import Noise, Pooled, log10_bayes_factor
from gwasbf.stats.meta.scores import Table, own_deviates, pool_scores

Block = Mapping[str, Floats]
Columns = dict[str, np.ndarray]
# Inverse-variance weights shift z by about skew × (k + z²/3) / (2 √V), here at z = 4.
MOST_SHIFT, _TAIL_TERM = 0.1, 5
# The shared samples' score S scales the squared gaps between the scans' root deviances by
# 1 − ⅔ skew S / V, for all scans at once. That factor's variance is 4/9 of the shared kurtosis,
# but 30 scans then have nearly twice too many small values of p_any.
_STRETCH = 1.0


def _of_rows(block: Block, index: object) -> Block:
    return {name: values[index] for name, values in block.items()}  # type: ignore[call-overload]


def _tables(block: Block) -> Table:
    """A scan without scores is taken to be normal, as an even table nearly is."""
    has_score = (block["variance"] > 0) & (np.abs(block["frequency"] - 0.5) < 0.5)
    return Table(*(np.where(has_score, block[name], 0.5) for name in ("frequency", "case_share")))


def _needs_scores(block: Block, present: Bools, overlap: Overlap) -> Bools:
    variances, counts = np.nan_to_num(block["variance"]), present.sum(axis=0)
    skew = (np.abs(_tables(block).skew) * present).sum(axis=0) / counts
    bar = 2 * MOST_SHIFT * np.sqrt(variances.sum(axis=0) / overlap.scans**2)
    return skew * (counts / overlap.scans**0.5 + _TAIL_TERM) > bar


def _by_scores(
    table: Table, scores: Floats, variances: Floats, correlation: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Shared samples count once for each scan that has them, so their part is the most skewed."""
    total, summed = scores.sum(axis=0), variances.sum(axis=0)
    if correlation is None:
        return pool_scores(table, variances, total, np.ones((1, 1)))
    scans, roots = Overlap.of(correlation).scans, np.sqrt(variances)
    variance = dots(roots, correlation @ roots)
    shared = np.clip((variance - summed) * scans / max(scans - 1, 1e-9), 0, variance)
    margins = (dots(each, variances) / summed for each in (table.eaf, table.case_share))
    both = Table(*(np.stack([each, each]) for each in margins))
    parts, steps = np.stack([variance - shared, shared]), np.array([[1.0], [scans]])
    deviates = pool_scores(both, parts, total, steps)[2]
    beta, se, _ = pool_scores(table, variances, total, np.ones((1, 1)))
    return beta, se * np.sqrt(variance / summed), np.copysign(deviates, beta)


def _unsteadiness(block: Block, overlap: Overlap) -> tuple[Floats, Floats]:
    """None where all scans have one frequency, and so the same carriers."""
    eaf = block["eaf"]
    carriers = np.fmin.reduce(2 * block["n"] * np.minimum(eaf, 1 - eaf))
    differs = np.fmax.reduce(eaf) - np.fmin.reduce(eaf) > 1e-6
    return overlap.unsteadiness(np.where(differs & (carriers > 0), carriers, np.inf))


@dataclass(frozen=True)
class Combiner:
    trait_sds: Floats  # a column
    prior_sd: Sequence[float]
    correlation: Floats | None
    one_scale: bool  # every scan has log odds ratios, or none has

    def _groups(self, present: Bools) -> Iterator[tuple[Ints, Ints]]:
        """The scans, and the variants that just those have."""
        patterns = np.ascontiguousarray(np.packbits(present, axis=0).T)
        numbers = np.unique(patterns.view(f"V{patterns.shape[1]}"), return_inverse=True)[1].ravel()
        ends = np.cumsum(np.bincount(numbers))[:-1]
        for rows in np.split(np.argsort(numbers, kind="stable"), ends):
            yield np.flatnonzero(present[:, rows[0]]), rows

    def columns(self, block: Block) -> Columns:
        """`beta`, `se`, `deviate`, `q`, `log10_bf`, `n`, and `corrected` for a saddlepoint p."""
        if self.correlation is None:
            return self._combine(block, self.trait_sds, None)
        present, found = ~np.isnan(block["beta"]), Columns()
        for scans, rows in self._groups(present):
            part, shared = _of_rows(block, np.ix_(scans, rows)), np.ix_(scans, scans)
            columns = self._combine(part, self.trait_sds[scans], self.correlation[shared])
            for name, values in columns.items():
                found.setdefault(name, np.empty(present.shape[1], values.dtype))[rows] = values
        return found

    def _combine(self, block: Block, sds: Floats, correlation: Floats | None) -> Columns:
        present = ~np.isnan(block["beta"])
        noise = Noise() if correlation is None else Noise.of(correlation)
        overlap = Overlap(1, 0) if correlation is None else Overlap.of(correlation)
        u = np.where(present, 1 / block["se"], 0)
        z, df = np.where(present, block["beta"], 0) * u, present.sum(axis=0) - 1
        rare = np.zeros(len(df), np.bool_)
        if "score" in block:
            rare = _needs_scores(block, present, overlap) & (block["variance"] > 0).any(axis=0)
            part = _of_rows(block, (slice(None), rare))
            table, has_score = _tables(part), part["variance"] > 0
            variances = np.where(has_score, part["variance"], u[:, rare] ** 2)
            scores = np.where(has_score, part["score"], z[:, rare] * u[:, rare])
            z[:, rare] = np.where(has_score, own_deviates(table, scores, variances), z[:, rare])
            u[:, rare] = np.sqrt(variances)
        pooled = Pooled.of(z, u, noise)
        beta, se, q = pooled.beta, pooled.se.copy(), pooled.q
        deviate: Floats = beta / se
        if correlation is not None:
            of_common, of_q = _unsteadiness(block, overlap)
        if rare.any():
            if self.one_scale:
                beta[rare], se[rare], deviate[rare] = _by_scores(
                    table, scores, variances, correlation
                )
            alone = rare & (df == 0)
            for name, values in (("beta", beta), ("se", se), ("deviate", deviate)):
                values[alone] = np.nansum(block[name][:, alone], axis=0)
            if correlation is not None:  # counts of cases have heavier tails than the normal
                kurtosis = (table.skew**2 / variances).mean(axis=0)
                of_own = 1 / (len(z) * (1 - overlap.share))
                of_q[rare] += overlap.share * kurtosis * (of_own + _STRETCH)
        if correlation is not None:
            shrunk = np.sqrt(steadied(deviate**2, 1, of_common))
            se *= np.where(rare | (shrunk == 0), 1, np.abs(deviate) / np.maximum(shrunk, 1e-300))
            deviate, q = np.copysign(shrunk, deviate), steadied(q, df, of_q)
        if rare.any() or correlation is not None:  # so that the Bayes factor has the same evidence
            z = u * pooled.se * deviate + pooled.residuals * np.sqrt(
                q / np.maximum(pooled.q, 1e-300)
            )
        roots = np.sqrt(np.where(present, block["n"], 0))
        return {
            "beta": beta,
            "se": se,
            "deviate": deviate,
            "q": q,
            "log10_bf": log10_bayes_factor(z, u * sds, noise, self.prior_sd),
            "n": dots(roots, noise.solved(roots)),
            "corrected": rare,
        }
