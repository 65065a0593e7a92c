"""The randomly chosen SNPs that calibrate the denominator xᵀV⁻¹x of an iterative mixed model."""

import numpy as np

from gwasbf.core.arrays import Floats, Ints
from gwasbf.core.genotypes import Block
from gwasbf.kernels.least_squares import residualize
from gwasbf.kernels.packed import centre_calls, dense
from gwasbf.stats.iterative.calibration import COMMON
from gwasbf.study.genotypes import Genotypes
from gwasbf.study.ploidy import Ploidy

POOL, RARE_POOL = 256, 32
FEWEST_COMMON = 32
FEWEST_OF_A_KIND = 8  # for a factor of their own
_READ = 32  # SNPs at once


def calibration_bytes(genotypes: Genotypes) -> float:
    snps = POOL + RARE_POOL + 2 * _READ
    return snps * len(genotypes.samples) * (4 if genotypes.has_dosages else 0.25)


def _in_turns(left_out: Ints, rng: np.random.Generator) -> Ints:
    """A random order that takes one from each chromosome before a second from any."""
    shuffled = rng.permutation(len(left_out))
    grouped = np.argsort(left_out[shuffled], kind="stable")
    ordered = left_out[shuffled][grouped]
    turn = np.empty(len(ordered), np.int64)
    turn[grouped] = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
    return shuffled[np.argsort(turn, kind="stable")]


class CalibrationSnps:
    def __init__(
        self,
        genotypes: Genotypes,
        variants: Ints,
        left_out: Ints,
        basis: Floats,
        coding: str,
        seed: int,
        rare: bool = False,
        weights: Floats | None = None,
    ) -> None:
        """`left_out` has, for each variant, the chromosome that its LOCO GRM lacks.

        `weights` and `basis` are as a `LocoSolver` has them.
        """
        # With a mean square of 1, so that a SNP's sum of squares still counts its carriers.
        self._weights = 1.0 if weights is None else weights / np.sqrt(np.mean(weights**2))
        self._basis, self._coding = basis, coding
        drawn = _in_turns(left_out, np.random.default_rng([seed, 2]))[: RARE_POOL if rare else POOL]
        ploidy = Ploidy(genotypes.samples.sex, level=genotypes.ploidy)
        blocks = genotypes.map(
            lambda _, block: block if coding == "additive" else ploidy.classes(block),
            variants[np.sort(drawn)],
            _READ,
            1,
        )
        rows = [block.take(slice(i, i + 1)) for block in blocks for i in range(len(block))]
        rows = [rows[index] for index in np.argsort(np.argsort(drawn))]
        squares = np.array([self._residual_squares(row) for row in rows])
        common, varying = squares >= COMMON, squares > 1e-3
        if rare:
            kept = np.flatnonzero(varying & ~common)
        else:
            kept = np.flatnonzero(common if common.sum() >= FEWEST_COMMON else varying)
        self._rows, self.left_out = [rows[index] for index in kept], left_out[drawn[kept]]

    def __len__(self) -> int:
        return len(self._rows)

    def _centred(self, row: Block) -> Floats:
        return centre_calls(dense(row, self._coding))[0] * self._weights

    def _residual_squares(self, row: Block) -> float:
        x = self._centred(row)
        return float(x @ x - np.sum((x @ self._basis) ** 2))

    def take(self, start: int, stop: int) -> tuple[Floats, Ints]:
        """Samples × SNPs with the covariates regressed out, and each SNP's left-out chromosome."""
        x = np.column_stack([self._centred(row) for row in self._rows[start:stop]])
        return residualize(x, self._basis), self.left_out[start:stop]
