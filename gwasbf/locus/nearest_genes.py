"""The genes at and around each locus."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gwasbf.core.chromosomes import Karyotype
from gwasbf.core.errors import GwasbfError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.results.tables import rows_by


class GeneMap:
    def __init__(self, genes: pa.Table, karyotype: Karyotype, of_snps: Sequence[str]) -> None:
        """`of_snps` are the labels of the chromosomes that will be asked for."""
        self._name = karyotype.name
        parts, labels = defaultdict(list), []
        for label, rows in rows_by(genes, "chrom"):
            parts[self._name(label)].append(rows)
            labels.append(label)
        if parts.keys().isdisjoint(map(self._name, of_snps)):
            raise GwasbfError(
                f"--genes has chromosomes {some(labels)}, and the SNPs have "
                f"{some(of_snps)}; give an annotation that names them alike"
            )
        self._genes = {name: genes.take(np.concatenate(rows)) for name, rows in parts.items()}
        self.unannotated: dict[str, None] = {}

    def on_chromosome(self, label: str) -> pa.Table | None:
        if (genes := self._genes.get(self._name(label))) is None:
            self.unannotated[label] = None
        return genes

    def warn_of_gaps(self) -> None:
        if self.unannotated:
            log.warning(f"--genes has no gene on chromosome {some(self.unannotated)}.")

    def describe(self, locus: dict[str, Any]) -> dict[str, Any]:
        """The genes nearest the lead SNP, and those within the bounds from the nearest on."""
        if locus["pos"] == 0:  # PLINK's mark for an unknown position
            return {}
        if (genes := self.on_chromosome(locus["chrom"])) is None:
            return {}
        start, end = genes["start"].to_numpy(), genes["end"].to_numpy()
        distance = np.maximum(np.maximum(start - locus["pos"], locus["pos"] - end), 0)
        inside = np.flatnonzero((start <= locus["end"]) & (end >= locus["start"]))
        chosen = {
            "nearest_gene": np.flatnonzero(distance == distance.min()),
            "genes": inside[np.argsort(distance[inside], kind="stable")],
        }
        return {"gene_distance": int(distance.min())} | {
            column: ",".join(dict.fromkeys(genes["name"].take(rows).to_pylist())) or None
            for column, rows in chosen.items()
        }
