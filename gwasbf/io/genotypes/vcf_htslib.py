"""What htslib does, through cyvcf2: it checks a header, reads BCF, and parses unusual lines."""

import array
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gwasbf.core.arrays import Ints
from gwasbf.core.errors import GwasbfError
from gwasbf.io.extras import require
from gwasbf.io.genotypes import vcf_text
from gwasbf.io.genotypes.indexes import (
    StaleIndex,
    Wanted,
    find_index,
    tabix_chromosomes,
    warn_unused,
)
from gwasbf.io.genotypes.sites import SiteList
from gwasbf.io.genotypes.vcf_text import Listing, Query

Records = Iterator[tuple[int, Any]]  # each with its site's number


class HtslibFile:
    """What a VCF and a BCF file have in common."""

    single_threaded = True

    def __init__(self, path: str) -> None:
        self.name, self._path = path, os.path.abspath(path)
        self.sample_ids = vcf_text.sample_ids(path)
        self.queries: list[Query] | None = None

    @contextmanager
    def blaming(self, part: Callable[[], str] | str) -> Iterator[None]:
        try:
            yield
        except GwasbfError:
            raise
        except Exception:  # cyvcf2 raises the bare class
            raise GwasbfError(
                f"{self.name}: cannot read {part() if callable(part) else part}; "
                "bcftools view will show the fault"
            ) from None

    def _open(self, path: str) -> Any:
        with np.errstate():  # importing cyvcf2 turns NumPy's warnings off
            cyvcf2 = require("cyvcf2", "vcf")
        cyvcf2.cyvcf2.set_htslib_log_level(0)
        with self.blaming("the header"):
            return cyvcf2.VCF(path)

    def _check_names(self, reader: Any) -> None:
        with self.blaming("the header"):
            names = reader.samples
        if names != self.sample_ids:
            raise GwasbfError(
                f"{self.name}: the #CHROM line ends in a space, or is not plain UTF-8 text; "
                "correct the samples' names"
            )

    def _narrow(self, wanted: Wanted, index: str, declared: list[str]) -> dict[str, range]:
        """To the wanted regions, if the index fits. Returns where each chromosome's blocks are."""
        try:
            extents = tabix_chromosomes(index, self._path, declared)
        except StaleIndex:
            warn_unused(index)
            return {}
        self.queries = [
            Query(label, start, end, extent.offset_before(start))
            for label, extent in extents.items()
            for start, end in wanted.spans(label)
        ]
        return {label: extent.blocks for label, extent in extents.items()}


class BcfFile(HtslibFile):
    """One pass lists the sites, and another reads them."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._index, self._unchecked = "", dict[str, range]()
        self._stream: Iterator[Any] | None = None
        self._site, self._record = -1, None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_stream": None, "_record": None}

    def _records(self) -> Iterator[Any]:
        reader = self._open(self._path)
        if self.queries is None:
            yield from reader
            return
        reader.set_index(self._index)  # htslib's own choice may be a stale one
        for label, start, end, _ in self.queries:
            for record in reader(f"{{{label}}}:{max(start, 1)}-"):
                if record.start + 1 > end:
                    break
                if record.start + 1 >= start:  # a query also gives deletions that begin before it
                    yield record
            else:
                # cyvcf2 ends a query at a damaged block just as at the chromosome's end.
                if label in self._unchecked:
                    vcf_text.check_blocks(self.name, self._unchecked.pop(label))

    def first_lines(self) -> Iterator[bytes]:
        """As text."""
        with self.blaming("all its records"):
            yield from (str(record).encode() for record in self._open(self._path))

    def list_sites(self, wanted: Wanted, asked: str | None, ploidy: int) -> Listing:
        self._check_names(reader := self._open(self._path))
        if wanted.regions and (index := find_index(self.name, [".csi"])):
            with self.blaming("the header"):
                declared = reader.seqnames
            self._index = os.path.abspath(index)
            self._unchecked = self._narrow(wanted, index, declared)
        sites, layouts = SiteList(self.name), Counter[tuple[bytes, bytes]]()
        blocks = array.array("q")
        with self.blaming("all its records"):
            for number, record in enumerate(self._records()):
                texts = (record.CHROM, record.ID or ".", record.REF, ":".join(record.FORMAT))
                chrom, snp, ref, fields = (text.encode() for text in texts)
                alts, pos = record.ALT, record.start + 1
                sites.add(chrom, pos, snp, ref, [alt.encode() for alt in alts])
                layouts[chrom, fields] += 1
                is_reference = len(alts) < 2 and {*alts} <= {*vcf_text.NO_ALT}
                if is_reference and (end := int(record.INFO.get("END") or 0)) > pos:
                    blocks.extend((number, end))
        self._sites = sites.finish()
        return Listing(self._sites, layouts, np.array(blocks, np.int64).reshape(-1, 2))

    def read(self, variants: Ints, out: np.ndarray) -> Records:
        for site in np.unique(self._sites.locate(variants)[0]).tolist():
            if self._stream is None or site < self._site:
                self._stream, self._site = self._records(), -1
            stream, self._stream = self._stream, None  # after an error, start again
            with self.blaming(lambda: self._sites.name(self._site)):
                while self._site < site:
                    self._site += 1
                    self._record = next(stream)
            self._stream = stream
            yield site, self._record
