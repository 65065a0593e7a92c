"""Calls written as letters, such as AG, A/G, the IUPAC code R, or a tetraploid's AAAG."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import counted, some
from gwasbf.io.genotypes.grids import Strip
from gwasbf.io.tables.cells import MISSING_WORDS

ALLELES = "ABCDGIT+-"  # bases, an array's A and B, and the marks of insertions and deletions
GAP = "-"
IUPAC = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
# Heterozygotes that do not name their alleles: H as in R/qtl, and 0 at an indel, as in TASSEL.
HETEROZYGOTE, INDEL_HETEROZYGOTE = "H", "0"
NO_CALL = ""
_UNKNOWN = "NXU?.0"  # for one allele
_BITS = {mark: 1 << bit for bit, mark in enumerate([*ALLELES, HETEROZYGOTE, INDEL_HETEROZYGOTE])}
_HALF_GAP = 1 << len(_BITS)  # a call with a letter and a gap
_MOST_CALLS = 2**16  # distinct ones


def _letters(word: str) -> str:
    return re.sub(r"[/|:_ ]", "", word).upper()


def _call_of(word: str) -> str | None:
    """Its alleles in order, a mark of a heterozygote, or NO_CALL. None if it is not a call."""
    letters = _letters(word)
    if word in MISSING_WORDS:
        return NO_CALL
    if letters in (HETEROZYGOTE, INDEL_HETEROZYGOTE):
        return letters
    if len(letters) == 1:
        letters = IUPAC.get(letters, 2 * letters)
    # In Aa, the case tells the alleles apart. In A/AT, an allele is a sequence.
    is_plain = word in (word.upper(), word.lower()) and not re.search(r"\w\w[/|:]|[/|:]\w\w", word)
    if not (is_plain and letters and set(letters) <= {*ALLELES, *_UNKNOWN}):
        return None
    return "".join(sorted(letters)) if set(letters) <= {*ALLELES} else NO_CALL


def is_letter_call(word: str) -> bool:
    return _call_of(word) not in (None, NO_CALL, INDEL_HETEROZYGOTE) and GAP * len(word) != word


def _listed_alleles(text: str) -> list[str]:
    """Of a cell such as A/G."""
    listed = [] if text in MISSING_WORDS else re.split(r"[/|,>]", text.upper().strip("[]"))
    return [allele for allele in dict.fromkeys(listed) if len(allele) == 1 and allele in ALLELES]


class _Site(NamedTuple):
    alleles: list[str]  # the other allele, then those that are counted, a row for each
    copies: Floats  # rows × the calls that are known so far, from 0 to 2
    has_conflict: bool


class LetterCalls:
    """The calls of one file. Each distinct one gets a number, and they give a site's alleles."""

    def __init__(self, origin: str, missing: Collection[str], ploidy: int | None) -> None:
        self._origin, self._missing, self._ploidy = origin, missing, ploidy
        self._calls = [NO_CALL]
        self._numbers: dict[str, int] = {}  # by word
        self.widths: set[int] = set()  # letters in the calls so far
        self._conflicts, self._first_conflicts = 0, list[str]()
        self._multiallelic = 0

    @property
    def ploidy(self) -> int:
        return self._ploidy or 2

    def _fault(self, word: str, call: str | None) -> str | None:
        if call is None or len(self._calls) == _MOST_CALLS:
            return (
                "is not a call, such as AG, A/G, R or NN; correct it, or if it means a missing "
                "call, give it in --missing-call"
            )
        if not is_letter_call(word):
            return None
        if word.swapcase() != word and word.swapcase() in self._numbers:
            return "stands in both upper and lower case; write the alleles as different letters"
        self._ploidy = self._ploidy or max(len(call), 2)
        if max(len(call), 2) != self._ploidy:
            return (
                f"does not have {self._ploidy} alleles, as --ploidy or the earlier calls say; give "
                "all samples one ploidy, and write a letter for each copy"
            )
        self.widths.add(len(_letters(word)))
        return None

    def numbers(self, strip: Strip) -> Ints:
        """The number of each cell's call."""
        words = strip.words.to_pylist()
        for at, word in enumerate(words):
            if word in self._numbers:
                continue
            call = NO_CALL if word in self._missing else _call_of(word)
            if call != NO_CALL and (fault := self._fault(word, call)):
                strip.refuse(np.arange(len(words)) == at, fault)
            if call not in self._calls:
                self._calls.append(str(call))
            self._numbers[word] = self._calls.index(str(call))
        numbers = [self._numbers[word] for word in words]
        return np.array(numbers, np.min_scalar_type(len(self._calls))).take(strip.cells)

    def _marks(self) -> Ints:
        """For each call, a bit for each allele or mark that it has."""
        marks = [sum(_BITS[each] for each in set(call)) for call in self._calls]
        half = [GAP in call and not set(call) <= {GAP, "+"} for call in self._calls]
        return np.array(marks, np.uint16) | np.array(half, np.uint16) * np.uint16(_HALF_GAP)

    def _site(self, marks: int, listed: list[str], name: str) -> _Site:
        """A gap is an allele only beside +, or if it is listed: elsewhere it is a missing call."""
        seen = [allele for allele in ALLELES if marks & _BITS[allele]]
        has_gap = GAP in listed or "+" in seen
        if marks & _HALF_GAP and not has_gap:
            raise GwasbfError(
                f"{self._origin}: SNP {name} has a call such as A-, which may be a deletion or "
                "half a call; list - among its alleles, or give such calls in --missing-call"
            )
        seen = [allele for allele in seen if has_gap or allele != GAP]
        alleles = list(dict.fromkeys([*(each for each in listed if each in seen), *seen]))
        has_conflict = bool(listed) and not {*seen} <= {*listed}
        if len(alleles) < 2 and not has_conflict:
            pair = [*alleles, *(each for each in listed if each not in alleles)][:2]
            alleles = [each for each in listed if each in pair] or alleles
        unnamed = [HETEROZYGOTE, *([INDEL_HETEROZYGOTE] if has_gap else [])]
        if any(marks & _BITS[mark] for mark in unnamed) and len(alleles) != 2:
            if len(alleles) > 2:
                raise GwasbfError(
                    f"{self._origin}: SNP {name} has heterozygotes written as H or 0 beside the "
                    f"alleles {', '.join(alleles)}; write each call's two letters"
                )
            alleles = sorted(
                [*alleles, *(a for a in ("+-" if has_gap else "AB") if a not in seen)][:2]
            )
        alleles += ["."] * (2 - len(alleles))

        def copies(call: str, allele: str) -> float:
            if call in unnamed:
                return 1
            is_known = call and set(call) <= {*alleles}
            return 2 * call.count(allele) / len(call) if is_known else np.nan

        table = [[copies(call, allele) for call in self._calls] for allele in alleles[1:]]
        return _Site(alleles, np.array(table, np.float32), has_conflict)

    def decode(self, numbers: Ints, markers: pa.RecordBatch) -> tuple[list[pa.Array], Floats]:
        """From sites × samples, and those sites as `markers_of` gives them.

        Returns the columns of VARIANT_SCHEMA and the dosages, with a row for each counted allele.
        """
        snps, listed = markers["snp"], markers["alleles"]
        lists = listed.dictionary_encode()
        marks = np.bitwise_or.reduce(self._marks().take(numbers), axis=1)
        keys = lists.indices.to_numpy().astype(np.int64) << 16 | marks
        _, firsts, kind = np.unique(keys, return_index=True, return_inverse=True)
        kinds = [
            self._site(int(marks[at]), _listed_alleles(listed[at].as_py()), snps[at].as_py())
            for at in firsts.tolist()
        ]
        sizes = np.array([len(each.copies) for each in kinds])
        sites = np.repeat(np.arange(len(numbers)), sizes[kind])
        rows = (sizes.cumsum() - sizes)[kind][sites] + np.arange(len(sites))
        rows -= np.searchsorted(sites, sites)
        effects = [allele for each in kinds for allele in each.alleles[1:]]
        others = [each.alleles[0] for each in kinds for _ in each.alleles[1:]]
        self._count(snps, np.array([each.has_conflict for each in kinds])[kind], sizes[kind] > 1)
        table = np.concatenate([each.copies for each in kinds])
        dosages = table.take(numbers[sites] + (rows * len(self._calls))[:, None])
        places = markers.select(["chrom", "pos", "snp"]).take(sites).columns
        return [*places, pa.array(effects).take(rows), pa.array(others).take(rows)], dosages

    def _count(self, snps: pa.Array, conflicts: Bools, multiallelic: Bools) -> None:
        self._conflicts += int(conflicts.sum())
        self._first_conflicts += snps.filter(conflicts)[
            : 4 - len(self._first_conflicts)
        ].to_pylist()
        self._multiallelic += int(multiallelic.sum())

    def report(self) -> str:
        """Warns of what was odd. Returns how the calls were read, for the log."""
        if self._conflicts:
            log.warning(
                f"{self._origin}: {counted(self._conflicts, 'SNP')} with calls of other letters "
                f"than the listed alleles ({some(self._first_conflicts, 3)}). The alleles are "
                "taken from the calls."
            )
        forms = {1: "one letter, with IUPAC codes or H for heterozygotes", 2: "two letters"}
        text = " or ".join(forms.get(n, f"{n} letters") for n in sorted(self.widths) or [2])
        if self._multiallelic:
            text += (
                f". A row is made for each further allele of {counted(self._multiallelic, 'SNP')}"
            )
        return f"A call is {text}."
