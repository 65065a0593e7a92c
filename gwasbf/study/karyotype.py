"""How each chromosome is inherited: as stated, else by its name, else as its calls show.

--chr, --extract and --shard play no part, so the pieces of a scan decide alike.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from gwasbf.core.arrays import Ints
from gwasbf.core.chromosomes import (
    HUMAN_AUTOSOMES,
    PLINK_CODE_ORDER,
    Inheritance,
    Karyotype,
    canonical,
    inheritance_by_name,
    stated_inheritance,
)
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import FEMALE, MALE, UNKNOWN_SEX
from gwasbf.core.log import log
from gwasbf.core.messages import first_few
from gwasbf.io.genotypes.chromosome_headers import (
    ChromosomeHeaders,
    ChromosomeSet,
    read_chromosome_headers,
)
from gwasbf.options.genotypes import GenotypeFiles
from gwasbf.study.genotypes import Genotypes
from gwasbf.study.sex_linkage import FEWEST_SNPS, REFERENCES, Signs, signs_of
from gwasbf.study.single_copies import tell_single_copies

AUTOSOMAL, X, Y, XY, MT, Z, W = Inheritance
SYSTEMS = ((X, Y, XY, MT), (Z, W, XY, MT))  # what the four codes can stand for
MIRROR = {X: Z, Z: X, Y: W, W: Y}
CODES = len(PLINK_CODE_ORDER)
HUMAN_CODES = range(HUMAN_AUTOSOMES + 1, HUMAN_AUTOSOMES + CODES + 1)
BEYOND_HUMAN_19_TO_22 = 70_000_000  # base pairs
MOST_PROBED = 64  # of the chromosomes whose names say nothing, those with the most variants

Possible = Mapping[str, Collection[Inheritance]]  # by canonical name, the likeliest first


@dataclass(frozen=True)
class Reading:
    karyotype: Karyotype
    guessed: dict[str, Inheritance]  # by canonical name: those that only a guess makes no autosome
    rule: str | None  # that held for numbers which could be codes, if nothing is guessed
    given_autosomes: int | None


def _possible(signs: Signs, trust_ploidies: bool) -> list[Inheritance]:
    """The kinds that the calls don't rule out."""
    het, called = signs.heterozygous, signs.called
    in_both = False not in called.values()

    def one_in(sex: int, other: int) -> bool:
        return in_both and het[sex] is not True and het[other] is not False

    def only_in(sex: int, other: int) -> bool:
        return called[other] is False or not (called[other] or het[sex] or called[sex] is False)

    diploid = in_both and False not in het.values()
    if diploid and trust_ploidies and signs.two_ploidies:
        return [X, Z]
    fits = {AUTOSOMAL: diploid, XY: diploid, X: one_in(MALE, FEMALE), Z: one_in(FEMALE, MALE)}
    fits |= {Y: only_in(MALE, FEMALE), W: only_in(FEMALE, MALE)}
    fits[MT] = in_both and True not in het.values()
    return [kind for kind in fits if fits[kind]]


def _allow_for_human_files(
    possible: dict[str, list[Inheritance]], signs: Mapping[str, Signs]
) -> None:
    """Some leave males uncalled on X, and many hold calls that arrays make up for females on Y."""
    if possible.get("23") == [W] and signs["23"].heterozygous[FEMALE]:
        possible["23"] = [X]
    if "24" in signs and signs["24"].odd_in_females and not signs["24"].heterozygous[MALE]:
        possible["24"] = list(dict.fromkeys([*possible["24"], Y]))


def _stated_set(
    options: GenotypeFiles, headers: ChromosomeHeaders, highest: int
) -> tuple[ChromosomeSet | None, str | None]:
    """With the rule, for the log."""
    sets, given = headers.sets, options.autosomes
    if given is None and len(sets) > 1:
        first, second, *_ = sets.values()
        raise GwasbfError(f"{first} and {second} differ in their ##chrSet lines; give --autosomes")
    stated, path = next(iter(sets.items()), (None, None))
    if given is not None and (stated is None or stated.autosomes != given):
        if stated:
            log.warning(f"--autosomes {given} overrides the {stated.autosomes} of {path}.")
        stated = ChromosomeSet(given, haploid=False)
    if stated is None:
        return None, None
    codes = ", ".join(f"{stated.autosomes + i} is {c}" for i, c in enumerate(PLINK_CODE_ORDER, 1))
    if highest > stated.autosomes + CODES:
        if given is not None:
            raise UsageError(
                f"--autosomes {given} does not fit chromosome {highest} ({codes}); "
                "give the species' number of autosomes"
            )
        log.warning(
            f"The ##chrSet line of {path} does not fit chromosome {highest}, so it is not used. "
            "Give --autosomes."
        )
        return None, None
    if stated.haploid:
        return stated, f"By the ##chrSet line of {path}, every chromosome is haploid."
    source = f"With --autosomes {given}" if given else f"By the ##chrSet line of {path}"
    return stated, f"{source}, {codes}."


class _Chromosomes:
    """Those of the genotype files, by canonical name."""

    def __init__(self, genotypes: Genotypes, names: list[str], index: Ints, contigs: set[str]):
        """`index` has each variant's place in `names`."""
        self._genotypes, self._index = genotypes, index
        self._place = {name: place for place, name in enumerate(names)}
        declared = {*names, *map(canonical, contigs)}
        kinds = {name: inheritance_by_name(name, declared) for name in declared}
        self.by_name = {name: kinds[name] for name in names}
        self.numbers = sorted(int(name) for name in names if name.isascii() and name.isdecimal())
        self.highest = max((int(name) for name in declared if name.isdecimal()), default=0)
        self.has_sexes = bool((genotypes.samples.sex != UNKNOWN_SEX).any())
        self.names_x = not {X, Z}.isdisjoint(kinds.values())
        self.x_is_ten = kinds.get("X") == AUTOSOMAL
        self.may_be_human = self.highest <= HUMAN_CODES[-1] and not self.x_is_ten

    def codes(self, autosomes: int) -> dict[str, int]:
        """The numbers that would be codes, each with its place in PLINK's order."""
        return {str(n): n - autosomes - 1 for n in self.numbers if n > autosomes}

    def _look_like_human_autosomes(self) -> bool:
        """One of them or all of them, and none of the last four as long as a mammal's X."""
        if self.highest > HUMAN_AUTOSOMES or not self.numbers:
            return False
        if len(self.numbers) > 1 and self.numbers[-1] < HUMAN_AUTOSOMES:
            return False
        last = [self._place[str(n)] for n in self.numbers if n > HUMAN_AUTOSOMES - CODES]
        positions = self._genotypes.variants["pos"].to_numpy()[np.isin(self._index, last)]
        return bool(positions.max(initial=0) < BEYOND_HUMAN_19_TO_22)

    def in_doubt(self, stated: ChromosomeSet | None, in_regions: bool) -> list[str]:
        if stated:  # which leaves open whether its X is a Z
            return list(self.codes(stated.autosomes)) if self.has_sexes else []
        if self.names_x:
            return list(self.codes(HUMAN_AUTOSOMES)) if self.may_be_human and self.has_sexes else []
        last = [str(number) for number in self.numbers if number > max(self.highest - CODES, 0)]
        if not self.has_sexes:
            # Ordinary files look like this, and to look would cost a VCF another pass.
            cheap = self.may_be_human or not self._genotypes.sequential
            return last if cheap and self.highest > HUMAN_AUTOSOMES else []
        # An index may have listed just one region, of any species.
        if self._genotypes.sequential and not in_regions and self._look_like_human_autosomes():
            last = []
        sizes = np.bincount(self._index, minlength=len(self._place))
        others = [n for n, kind in self.by_name.items() if kind == AUTOSOMAL and not n.isdecimal()]
        others = [name for name in others if sizes[self._place[name]] >= FEWEST_SNPS]
        return last + sorted(others, key=lambda name: -sizes[self._place[name]])[:MOST_PROBED]

    def possible(self, doubtful: list[str]) -> dict[str, list[Inheritance]]:
        if not doubtful:
            return {}
        plain = [str(n) for n in self.numbers if n and str(n) not in doubtful][:REFERENCES]
        signs = self._signs(doubtful, plain)
        # Known sexes say more than the samples' ploidies, unless they are wrong for a human X.
        possible = {n: _possible(signs[n], not self.has_sexes or n == "23") for n in doubtful}
        if self.may_be_human:
            _allow_for_human_files(possible, signs)
        return possible

    def mirrored(self, given: Collection[str], is_stated: bool) -> dict[str, Inheritance]:
        """Sex chromosomes whose calls are those of the other system. plink2 writes a Z as X."""
        named = [kind.name for kind in MIRROR if self.by_name.get(kind.name) == kind]
        named = [name for name in named if name not in given]
        if not (named and self.has_sexes) or (self._genotypes.sequential and not is_stated):
            return {}  # to look would cost a human VCF another pass
        signs = self._signs(named, [])
        other = {name: MIRROR[self.by_name[name]] for name in named}
        return {n: kind for n, kind in other.items() if _possible(signs[n], False) == [kind]}

    def _signs(self, doubtful: list[str], references: list[str]) -> dict[str, Signs]:
        # Or a VCF's males would seem uncalled on an X where they are written `1/.`.
        tell_single_copies(self._genotypes, lambda c: X if canonical(c) in doubtful else AUTOSOMAL)
        return signs_of(self._genotypes, self._variants(doubtful), self._variants(references))

    def _variants(self, names: list[str]) -> dict[str, Ints]:
        return {name: np.flatnonzero(self._index == self._place[name]) for name in names}


def _roles(codes: Mapping[str, int], possible: Possible) -> dict[str, Inheritance] | None:
    """What these codes stand for, or None if the calls rule out both XY and ZW."""
    open_to = {name: possible.get(name, Inheritance) for name in codes}
    first, second = (next((n for n in codes if codes[n] == place), "") for place in (0, 1))
    for system in SYSTEMS:
        roles = {name: system[place] for name, place in codes.items()}
        must_fit = list(codes)
        if first and AUTOSOMAL not in open_to[first]:
            # Beside a sure X, calls that arrays make up for females on Y refute nothing.
            is_autosome = second and list(open_to[second])[:1] == [AUTOSOMAL]
            must_fit = [first, second] if is_autosome else [first]
        elif first and second and list(open_to[second]) == [Y]:
            must_fit = [first, second]  # beside a sure Y, nor does heteroplasmy on MT
        if all(roles[name] in open_to[name] for name in must_fit):
            return roles
    return None


def _infer_autosomes(found: _Chromosomes, possible: Possible) -> int | None:
    """The number after which PLINK's codes begin, if the labels and the calls allow one."""
    special = [n for n in found.numbers if AUTOSOMAL not in possible.get(str(n), Inheritance)]

    def fits(autosomes: int) -> bool:
        clear_of_autosomes = all(number > autosomes for number in special)
        return clear_of_autosomes and _roles(found.codes(autosomes), possible) is not None

    if found.may_be_human and fits(HUMAN_AUTOSOMES):
        # Without sexes, or beside an X that has its name, a number is no code unless it shows.
        counts_on = found.names_x and {22, 23} <= set(found.numbers)
        if special or not found.codes(HUMAN_AUTOSOMES) or (found.has_sexes and not counts_on):
            return HUMAN_AUTOSOMES
    if not special:
        return None
    return next(filter(fits, range(special[0] - 1, max(found.highest - CODES, 1) - 1, -1)), None)


def _why_no_codes(found: _Chromosomes) -> str | None:
    if found.highest > HUMAN_CODES[-1]:
        return "No numbered chromosome is one of PLINK's codes: a label is above 26."
    if not (numbers := ", ".join(found.codes(HUMAN_AUTOSOMES))):
        return None
    reason = "the calls and labels rule that out" if found.has_sexes else "no sex is known"
    return (
        f"Chromosomes {numbers} are not read as PLINK's codes for X, Y, XY and MT: {reason}. "
        "If they are codes, give --autosomes 22."
    )


def _warn_of_guess(
    guessed: Mapping[str, Inheritance], possible: Possible, autosomes: int | None
) -> None:
    listed = first_few([f"{name} as {kind.name}" for name, kind in guessed.items()], 8)
    shown = any(AUTOSOMAL not in possible.get(name, Inheritance) for name in guessed)
    if autosomes is not None and all(name.isdecimal() for name in guessed):
        cure = f"To confirm that, give --autosomes {autosomes}; otherwise, the species' own number."
    else:
        name, kind = next(iter(guessed.items()))
        cure = f"To confirm that, give --inheritance {name}={kind.name}; or {name}=autosomal."
    basis = "by the calls" if shown else "by PLINK's human codes, which the calls cannot confirm"
    log.warning(
        f"Reading chromosome {listed}, {basis}. Only autosomes enter a kinship or a model, and a "
        f"sex chromosome is tested only in samples whose sex has it. {cure}"
    )


def _warn_of_mirror(mirrored: Mapping[str, Inheritance]) -> None:
    listed = ", ".join(f"{name} as {kind.name}" for name, kind in mirrored.items())
    kinds = ",".join(f"{name}={kind.name}" for name, kind in mirrored.items())
    log.warning(
        f"Reading chromosome {listed}, by the calls of males and females. Check that the sexes are "
        f"not reversed. To confirm it, give --inheritance {kinds}."
    )


def _of_polyploid(genotypes: Genotypes, kinds: dict[str, Inheritance]) -> Karyotype:
    """No number is one of PLINK's codes, since PLINK has no polyploids."""
    for name in (name for name, kind in kinds.items() if kind in MIRROR):
        raise GwasbfError(
            f"{genotypes.files[0]} has a ploidy of {genotypes.ploidy}, and the copies of the sex "
            f"chromosome {name} are unknown; if every sample has them all, give --inheritance "
            f"{name}=autosomal"
        )
    return Karyotype(None, kinds)


def read_karyotype(
    genotypes: Genotypes, names: list[str], index: Ints, options: GenotypeFiles
) -> Reading:
    """`names` are the files' canonical names, and `index` has each variant's place in them."""
    headers = read_chromosome_headers(genotypes.files if names else (), vcf=bool(options.vcf))
    found = _Chromosomes(genotypes, names, index, headers.contigs)
    stated, rule = _stated_set(options, headers, max(found.numbers, default=0))
    given = {canonical(label): kind for label, kind in map(stated_inheritance, options.inheritance)}
    if genotypes.ploidy > 2:
        return Reading(_of_polyploid(genotypes, found.by_name | given), {}, None, options.autosomes)
    doubtful = found.in_doubt(stated, in_regions=bool(vars(options).get("region")))
    possible = found.possible([name for name in doubtful if name not in given])
    possible |= {name: [kind] for name, kind in given.items()}

    autosomes = stated.autosomes if stated else _infer_autosomes(found, possible)
    codes = {} if autosomes is None else found.codes(autosomes)
    roles = _roles(codes, possible) or {name: SYSTEMS[0][place] for name, place in codes.items()}
    shown = {name: each[0] for name, each in possible.items() if each and name in found.by_name}
    read = shown | roles
    guessed = {
        n: kind for n, kind in read.items() if kind != AUTOSOMAL and not (stated or n in given)
    }
    if guessed:
        _warn_of_guess(guessed, possible, autosomes)
    elif autosomes is None:
        rule = _why_no_codes(found)
    if rule:
        log.info(rule)
    name_of = Karyotype(autosomes).decoded
    if mirrored := found.mirrored([name_of(name) for name in given], stated is not None):
        _warn_of_mirror(mirrored)
    sources = found.by_name, read, mirrored, given  # the later overrules the earlier
    kinds = {name_of(name): kind for each in sources for name, kind in each.items()}
    karyotype = Karyotype(autosomes, kinds, haploid=bool(stated and stated.haploid))
    return Reading(karyotype, guessed | mirrored, rule, options.autosomes)
