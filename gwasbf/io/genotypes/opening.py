"""From the genotype options to open files."""

import glob
import itertools
import os
import pkgutil
from collections.abc import Callable, Sequence

from gwasbf.core.chromosomes import Region, by_numbers, canonical
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.genotypes import GenotypeSource, Means
from gwasbf.io.genotypes.indexes import Wanted
from gwasbf.io.genotypes.recognition import other_option
from gwasbf.options.genotypes import FORMATS, GenotypeFiles
from gwasbf.options.kinds import is_frame, paths_among

INDEX_EXTENSIONS = (".tbi", ".csi", ".bgi")


def _matches(pattern: str, extensions: Sequence[str]) -> list[str]:
    """The files that one value of an option names. A name that exists is never a glob."""
    pattern = os.path.expanduser(pattern)
    if extensions and not os.path.exists(pattern + extensions[0]):
        carried = next((ending for ending in extensions if pattern.endswith(ending)), "")
        pattern = pattern.removesuffix(carried)
    pattern += extensions[0] if extensions else ""
    if os.path.exists(pattern):
        if not os.path.isfile(pattern):
            raise GwasbfError(f"{pattern}: not a regular file; genotypes are read more than once")
        return [pattern]
    found = [path for path in glob.glob(pattern) if not path.endswith(INDEX_EXTENSIONS)]
    if not found and pattern.endswith(".bed") and glob.glob(pattern[:-4] + ".pgen"):
        raise GwasbfError(f"{pattern}: no such file, but there is a .pgen; give it with --pfile")
    if not found:
        raise GwasbfError(f"{pattern}: no such file")
    return sorted(found, key=by_numbers)


def expand_patterns(patterns: Sequence[str], extensions: Sequence[str] = ()) -> list[str]:
    return [path for pattern in patterns for path in _matches(pattern, extensions)]


def first_beside(prefix: str, extensions: Sequence[str]) -> str:
    """The first such file that exists; if none does, the usual one, for a message to name."""
    paths = [prefix + extension for extension in extensions]
    return next(filter(os.path.exists, paths), paths[0])


def _refuse_repeats(paths: list[str], option: str) -> None:
    seen = set()
    for path in paths:
        if os.path.realpath(path) in seen:
            raise UsageError(f"--{option} names {path} twice; give each file once")
        seen.add(os.path.realpath(path))


def open_genotypes(
    files: GenotypeFiles,
    regions: Sequence[Region] = (),
    same_chromosome: Callable[[str], str] = canonical,
    means: Means | None = None,
) -> list[GenotypeSource]:
    """One source per file, in the order given.

    `regions` is a hint that nothing outside them is needed: a file with an index lists only the
    variants in them. `same_chromosome` gives equal names to all labels of one chromosome.
    """
    name = files.format_name()
    given, extensions = getattr(files, name), FORMATS[name].extensions
    open_files = pkgutil.resolve_name(FORMATS[name].reader)
    wanted = Wanted(tuple(regions), same_chromosome, means or Means())
    try:
        found = [[each] if is_frame(each) else _matches(each, extensions) for each in given]
        sources = list(itertools.chain(*found))
        _refuse_repeats(paths_among(*sources), name)
        return list(open_files(sources, files, wanted))
    except GwasbfError:
        for pattern in map(os.path.expanduser, paths_among(*given)):
            if message := other_option(min(glob.glob(pattern), default=pattern), name):
                raise GwasbfError(message) from None
        raise
