"""VCF and BCF files."""

import bisect
import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gwasbf.core.arrays import Bools, Floats, Ints
from gwasbf.core.chromosomes import inheritance_by_name
from gwasbf.core.errors import GwasbfError
from gwasbf.core.genotypes import Block, empty_calls
from gwasbf.core.log import warn_when_counted
from gwasbf.core.messages import counted
from gwasbf.io.genotypes import vcf_text
from gwasbf.io.genotypes.indexes import Wanted
from gwasbf.io.genotypes.polyploids import agreed_ploidy
from gwasbf.io.genotypes.sample_files import embedded_samples
from gwasbf.io.genotypes.sites import GENOTYPES_PER_BATCH
from gwasbf.io.genotypes.vcf_dosages import SampleFault
from gwasbf.io.genotypes.vcf_fields import format_keys, review_fields
from gwasbf.io.genotypes.vcf_file import TextVcf
from gwasbf.io.genotypes.vcf_htslib import BcfFile
from gwasbf.io.genotypes.vcf_records import record_dosages
from gwasbf.kernels.packed import block_of, pack
from gwasbf.options.genotypes import GenotypeFiles

_COUNTING = threading.Lock()


def _open(path: str) -> TextVcf | BcfFile:
    version = vcf_text.text_version(path)
    vcf_text.check_end(path, is_bcf=version is None)
    return BcfFile(path) if version is None else TextVcf(path, version)


class VcfSource:
    sequential = True

    def __init__(self, path: str, field: str | None, ploidy: int | None, wanted: Wanted) -> None:
        self.files: tuple[str, ...] = (path,)
        self._file, self._field = _open(path), field
        self.single_threaded = self._file.single_threaded
        self.samples = embedded_samples(path, self._file.sample_ids)
        self.ploidy = agreed_ploidy(path, vcf_text.shown_ploidy(self._file.first_lines()), ploidy)
        self._sites, found, blocks = self._file.list_sites(wanted, field, self.ploidy)
        if not found and self._file.queries is None:
            raise GwasbfError(f"{path}: holds no variants")
        self.variants = self._sites.variants
        # Of each of a gVCF's reference blocks: its row in `variants`, and its last position.
        self.reference_blocks: Ints = blocks
        blocks[:, 0] = self._sites.first_rows[blocks[:, 0]]
        layouts = Counter({(c.decode(), format_keys(f)): n for (c, f), n in found.items()})
        labels = {label for label, _ in layouts} | {q.label for q in self._file.queries or ()}
        names = {label: wanted.same_chromosome(label) for label in labels}
        beside = set(names.values())
        sexed = (c for c in names if inheritance_by_name(names[c], beside).has_haploids)
        self.set_single_copies(dict.fromkeys(sexed, np.zeros(len(self.samples), np.bool_)))
        self.has_dosages = review_fields(path, layouts, field, self._one_copy) or self.ploidy > 2

    def set_single_copies(self, one_copy: Mapping[str, Bools]) -> None:
        """By the label of each chromosome that is no autosome, the samples with one copy of it."""
        self._one_copy = one_copy
        self._half_calls: Ints | None = None  # by site, since a site may be read many times

    def _count_half_calls(self, site: int, count: int) -> None:
        with _COUNTING:
            if self._half_calls is None:
                self._half_calls = np.zeros(len(self._sites.first_rows), np.int32)
        self._half_calls[site] = count
        warn_when_counted(self._describe_half_calls)

    def _describe_half_calls(self) -> str | None:
        if self._half_calls is None:
            return None
        sites = np.flatnonzero(self._half_calls)
        labels = self.variants["chrom"].take(self._sites.first_rows[sites]).unique().to_pylist()
        unsexed = [c for c in labels if c in self._one_copy and not self._one_copy[c].any()]
        cure = " If they are haploid calls, give the sexes with --sex-column." if unsexed else ""
        return (
            f"{self.files[0]} has {counted(int(self._half_calls.sum()), 'half call')}, such as "
            f"`0/.`, at {counted(len(sites), 'site')}, first at {self._sites.name(sites[0])}. "
            f"They are read as missing.{cure}"
        )

    def _parse(self, record: Any, site: int) -> Floats:
        one_copy = self._one_copy.get(self.variants["chrom"][self._sites.first_rows[site]].as_py())
        try:
            dosages, half_calls = record_dosages(
                record, len(self.samples), self._field, one_copy, self.ploidy
            )
        except Exception as error:  # ours say what is wrong, and cyvcf2's are bare
            who = ""
            if isinstance(error, SampleFault):
                who = f"sample {self.samples.iid[error.sample]!r} has "
            raise GwasbfError(f"{self.files[0]}, {self._sites.name(site)}: {who}{error}") from None
        if half_calls:
            self._count_half_calls(site, half_calls)
        return dosages

    def _parsed_rows(self, variants: Ints, out: np.ndarray) -> Iterator[tuple[int, Floats]]:
        """The rows that the file does not fill by itself, with their dosages."""
        sites, alts = (each.tolist() for each in self._sites.locate(variants))
        for site, record in self._file.read(variants, out):
            dosages = self._parse(record, site)
            for row in range(bisect.bisect_left(sites, site), bisect.bisect_right(sites, site)):
                yield row, dosages[alts[row]]

    def read(self, variants: Ints) -> Block:
        shape = len(variants), len(self.samples)
        out: Any = np.empty(shape, np.float32) if self.has_dosages else empty_calls(*shape)
        parsed, step = self._parsed_rows(variants, out), max(1, GENOTYPES_PER_BATCH // shape[1])
        while batch := dict(itertools.islice(parsed, step)):
            dosages = np.array(list(batch.values()), np.float32)
            out[list(batch)] = dosages if self.has_dosages else pack(dosages)
        return block_of(out) if self.has_dosages and self.ploidy == 2 else Block(shape[1], out)


def open_vcf_files(paths: list[str], files: GenotypeFiles, wanted: Wanted) -> list[VcfSource]:
    return [VcfSource(path, files.vcf_field, files.ploidy, wanted) for path in paths]
