"""Which of a VCF record's fields give its genotypes."""

import functools
from collections import Counter
from collections.abc import Container, Iterable, Mapping

from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import counted

USUAL = ("DS", "GT")
OTHER_DOSAGES = ("HDS", "GP")
Keys = tuple[str, ...]  # of a FORMAT column
Layout = tuple[str, Keys]  # with the record's chromosome


@functools.lru_cache(1024)
def format_keys(column: bytes) -> tuple[str, ...]:
    return tuple(column.decode(errors="replace").split(":"))


@functools.cache
def fields_to_read(present: tuple[str, ...], asked: str | None) -> tuple[str, ...]:
    """In order of preference: a sample takes the first that it has a value in."""
    if asked == "GT":
        wanted: tuple[str, ...] = ("GT",)
    elif asked:
        wanted = (asked, *USUAL)
    else:
        wanted = OTHER_DOSAGES if set(USUAL).isdisjoint(present) else USUAL
    return tuple(field for field in dict.fromkeys(wanted) if field in present)


def _refuse_absent(path: str, formats: Iterable[Keys], asked: str | None) -> None:
    present = {field for fields in formats for field in fields}
    if present.isdisjoint(USUAL + OTHER_DOSAGES):
        raise GwasbfError(f"{path}: no record has a GT, DS, HDS or GP field")
    if asked and asked not in present:
        raise GwasbfError(f"{path}: no record has a {asked} field; leave out --vcf-field")


def _warn_of_unread_dosages(path: str, formats: Iterable[Keys]) -> None:
    of_calls = (fields for fields in formats if fields_to_read(fields, None) == ("GT",))
    beside_calls = set[str]().union(*of_calls)
    if unread := [field for field in OTHER_DOSAGES if field in beside_calls]:
        log.warning(
            f"{path} has {' and '.join(unread)} beside GT, and only the hard calls of GT are read. "
            f"Give --vcf-field {unread[0]} for dosages, or --vcf-field GT to keep the calls."
        )


def _warn_of_unknown_ploidy(path: str, layouts: list[Layout], asked: str | None) -> None:
    """GP and HDS show a haploid sample by their number of values, but DS does not."""
    unsure = {chrom for chrom, fields in layouts if fields_to_read(fields, asked) == ("DS",)}
    if unsure:
        log.warning(
            f"{path} has DS without GT on {', '.join(sorted(unsure))}, so haploid samples "
            "cannot be told. Their dosages must already run from 0 to 2."
        )


def review_fields(
    path: str, layouts: Mapping[Layout, int], asked: str | None, haploid_labels: Container[str]
) -> bool:
    """Say what is read and what is passed over. Returns whether any record gives dosages."""
    if not layouts:
        return False
    formats, read = Counter[Keys](), Counter[str | None]()
    for (_, fields), count in layouts.items():
        formats[fields] += count
    _refuse_absent(path, formats, asked)
    for fields, count in formats.items():
        read[next(iter(fields_to_read(fields, asked)), None)] += count
    if unread := read.pop(None, 0):
        log.warning(
            f"{path} has {counted(unread, 'record')} without {asked or 'genotypes'}, whose calls "
            "are all missing."
        )
    log.info(f"{path} is read from its {' or '.join(str(f) for f, _ in read.most_common())} field.")
    if not asked:
        _warn_of_unread_dosages(path, formats)
    _warn_of_unknown_ploidy(path, [each for each in layouts if each[0] in haploid_labels], asked)
    return bool(read.keys() - {"GT"})
