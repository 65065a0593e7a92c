"""Calls written as numbers. Their coding is known only once all of them have been seen."""

import contextlib
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.core.arrays import Floats
from gwasbf.core.errors import GwasbfError
from gwasbf.io.genotypes.grids import Strip
from gwasbf.io.tables.cells import Column
from gwasbf.options.genotypes import CENTRED, COUNTS, SHARES

_MISSING_WORDS = ("-", "--", "?", "N", "NN", "./.")
_NO_CALL = np.int8(-128)
_IF_MISSING = "if it means a missing call, give it in --missing-call"


class NumberCalls:
    """The calls of one file."""

    def __init__(
        self, origin: str, missing: Collection[str], ploidy: int | None, coding: str | None
    ) -> None:
        self._origin, self._coding, self.ploidy = origin, coding, ploidy or 2
        self._missing, self._missing_numbers = [*_MISSING_WORDS, *missing], list[float]()
        for word in missing:
            with contextlib.suppress(ValueError):
                self._missing_numbers.append(float(word))
        self._least, self._most = np.inf, -np.inf
        self._least_at = ""
        self.has_fractions = False

    def _range(self, coding: str | None) -> tuple[int, int]:
        ranges = {COUNTS: (0, self.ploidy), CENTRED: (-1, 1), SHARES: (0, 1)}
        return (-1, self.ploidy) if coding is None else ranges[coding]

    def _values(self, strip: Strip) -> Floats:
        """Of its words. No call is a thousand or more, so a comma is a decimal one."""
        words = Column("", "", pc.replace_substring(strip.words, ",", "."), np.arange(0))
        missing = words.missing(self._missing)
        values = words.numbers(missing)
        strip.refuse(np.isnan(values) & ~missing, f"is not a number; correct it, or {_IF_MISSING}")
        return np.where(np.isin(values, self._missing_numbers), np.nan, values)

    def numbers(self, strip: Strip) -> np.ndarray:
        """Each cell's, as int8 if all are whole, for `dosages`."""
        values, (low, high) = self._values(strip), self._range(self._coding)
        strip.refuse(values < low, f"is below {low}; correct it, or {_IF_MISSING}")
        cure = "give a polyploid's --ploidy" if self._coding in (None, COUNTS) else "correct it"
        strip.refuse(values > high, f"is above {high}; {cure}, or {_IF_MISSING}")
        if (least := np.fmin.reduce(values)) < min(self._least, 0):
            self._least_at = strip.place(values == least)
        self._least = np.fmin(self._least, least)
        self._most = np.fmax(self._most, np.fmax.reduce(values))
        if (values % 1 > 0).any():
            self.has_fractions = True
            return values.astype(np.float32).take(strip.cells)
        return np.where(np.isnan(values), _NO_CALL, values).astype(np.int8).take(strip.cells)

    def settle_coding(self) -> str:
        """Once all the calls are seen. Returns how they are read, for the log."""
        if self._least > self._most:
            raise GwasbfError(f"{self._origin}: every call is missing")
        if self._coding is None:
            self._refuse_ambiguous()
        low, high = self._range(self._coding or COUNTS)
        kind = "dosage" if self.has_fractions else "call"
        return f"A {kind} runs from {low} (no copy of the allele) to {high} ({self.ploidy} copies)."

    def _refuse_ambiguous(self) -> None:
        span = f"{self._origin}: its calls run from {self._least:g} to {self._most:g}"
        if self._least < 0 and self._most > 1:
            raise GwasbfError(f"{self._least_at} is below 0; correct it, or {_IF_MISSING}")
        if self._least < 0:
            raise GwasbfError(
                f"{span}; give --matrix-coding {CENTRED} if -1 is a homozygote, or --missing-call "
                "-1 if it is a missing call"
            )
        if self._most <= 1:
            raise GwasbfError(
                f"{span}; give --matrix-coding {SHARES} if 1 is a homozygote, as in inbred lines, "
                f"or --matrix-coding {COUNTS} if it is one copy"
            )
        if self._least >= 1 or self._most <= 2 < self.ploidy:
            raise GwasbfError(
                f"{span}, and copies would run from 0 to {self.ploidy}; recode them, or give "
                f"--matrix-coding {COUNTS} if they do count copies"
            )

    @property
    def are_hard_calls(self) -> bool:
        return self.ploidy == 2 and not self.has_fractions

    @staticmethod
    def floats(numbers: np.ndarray) -> Floats:
        if numbers.dtype != np.int8:
            return numbers
        return np.where(numbers == _NO_CALL, np.float32(np.nan), numbers)

    def dosages(self, floats: Floats) -> Floats:
        """From 0 to 2."""
        low, high = self._range(self._coding or COUNTS)
        return (floats - np.float32(low)) * np.float32(2) / np.float32(high - low)


def is_number_call(words: pa.Array) -> np.ndarray:
    return Column("", "", words, np.arange(0)).matches(r"^[-+−]?\d*[.,]?\d+$")
