"""The file of --save-null and --null, from which shards scan without fitting anything."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gwasbf.core.arrays import Bools, Ints
from gwasbf.core.chromosomes import Inheritance, canonical
from gwasbf.core.errors import GwasbfError, writing
from gwasbf.core.genotypes import Samples
from gwasbf.core.log import log
from gwasbf.grm.ancestry import SAVED_AXES, ancestry_axes
from gwasbf.grm.scaffolds import SAVED_SCAFFOLDS
from gwasbf.grm.source import GrmSource
from gwasbf.io.archive import Archive, ArchiveFormat, write_archive
from gwasbf.io.input_stamps import watch
from gwasbf.io.sample_ids import match_samples
from gwasbf.options.grm import EXACT
from gwasbf.options.models import named_model
from gwasbf.results.checksums import (
    covariates_digests,
    digest_of,
    values_digest,
)
from gwasbf.study.genome import WHOLE
from gwasbf.study.study import Study
from gwasbf.study.trait_groups import TraitGroup

NULL_FORMAT = ArchiveFormat("gwasbf-null", 4, "a null model from --save-null")
# A trait's entry names its model from version 2 on. A file of this model's traits alone needs
# nothing new, and is written as version 1, which earlier releases read. Version 3 is for a file
# with scaffolds, which have no arrays of their own. Version 4 is for one in which --mixture
# changed a trait's fit, by offsets or a dispersion.
FIRST_MODEL = "lmm"
SAVED_MIXTURE = "mixture"
SAVE_AGAIN = "save the null model again"


@dataclass(frozen=True)
class Entries:
    """The names of a group's arrays. Left-out chromosomes are numbered from 0."""

    prefix: str

    @classmethod
    def of(cls, study: Study, group: TraitGroup, kind: Inheritance, rows: Ints) -> "Entries":
        """`rows` are the samples that the null model lists."""
        sexes = study.cohort.sex[rows].astype(np.int8) * (kind != Inheritance.AUTOSOMAL)
        return cls(f"{kind.name.lower()}-{digest_of([group.members[rows], sexes])}")

    @property
    def span(self) -> str:
        return f"{self.prefix}/span"

    @property
    def axes(self) -> str:
        return f"{self.prefix}/fixed_axes"

    def own(self, trait: str) -> "Entries":
        """For a model in which traits share no arrays."""
        return Entries(f"{self.prefix}-{digest_of([trait])}")

    def shared(self, left_out: int, part: str) -> str:
        return f"{self.prefix}/{'whole' if left_out == WHOLE else left_out}/{part}"

    def of_trait(self, left_out: int, trait: str, part: str) -> str:
        return self.shared(left_out, f"{digest_of([trait])}/{part}")


def lacks_sexes(origin: str) -> GwasbfError:
    return GwasbfError(
        f"{origin} has no fit for the samples analysed on a sex chromosome; {SAVE_AGAIN} with the "
        "sexes that this run has (--sex-column) and, for W, from genotypes that include Z or W"
    )


def _listed(samples: Samples) -> dict[str, Any]:
    return {"iid": list(samples.iid), "fid": None if samples.fid is None else list(samples.fid)}


def _needs_mixture(header: Mapping[str, Any]) -> bool:
    fits = header[SAVED_MIXTURE]["fits"] if SAVED_MIXTURE in header else {}
    dispersed = any(trait.get("dispersion", 1) != 1 for trait in header["traits"].values())
    return dispersed or any(fit["used"] for fit in fits.values())


def _oldest_version(header: Mapping[str, Any]) -> int:
    """That reads this file rightly."""
    if _needs_mixture(header):
        return 4
    if SAVED_SCAFFOLDS in header:
        return 3
    return 2 if any("model" in entry for entry in header["traits"].values()) else 1


def write_null(
    path: Path,
    study: Study,
    grm: GrmSource,
    traits: Mapping[int, dict[str, Any]],
    parts: Sequence[tuple[dict[str, Any], Iterable[tuple[str, np.ndarray]]]],
) -> None:
    """`traits` has each trait's entry, and `parts` each model's own header entries and arrays."""
    samples, rows = study.cohort.genotypes.samples, np.flatnonzero(study.phenotyped)
    covariates, named = covariates_digests(study.covariates, rows)
    header: dict[str, Any] = {
        "samples": _listed(samples.take(rows)),
        "without_kinship": _listed(samples.take(np.flatnonzero(~grm.members))),
        "traits": {
            trait.name: traits[index] | {"digest": values_digest(trait.values[rows])}
            for index, trait in enumerate(study.traits)
        },
        "covariates": study.covariates.names,
        "covariates_digest": covariates,
        "named_covariates_digest": named,
        "left_out": list(grm.left_out_names),
        "kinship_snps": study.cohort.counts.get("kinship_snps"),
    }
    if grm.copies:
        dropped = grm.copies.items()
        header["copies"] = {t: _listed(samples.take(np.flatnonzero(each))) for t, each in dropped}
    for details, _ in parts:
        fits = {"fits": header.get("fits", {}) | details["fits"]} if "fits" in details else {}
        header |= details | fits
    stored = [arrays for _, arrays in parts]
    if any("model" not in entry for entry in traits.values()):  # for the linear model's tails
        stored.append([(SAVED_AXES, ancestry_axes(grm)[rows])])
    kind = replace(NULL_FORMAT, version=_oldest_version(header))
    with writing(path):
        write_archive(path, kind, header, itertools.chain.from_iterable(stored))


def _rows_of(listed: dict[str, Any], study: Study, path: str) -> Ints:
    """Each listed sample's row in the study, or −1."""
    saved = Samples.named(path, listed["iid"], listed["fid"])
    return match_samples(saved, study.cohort.genotypes.samples)


class SavedNull:
    """It takes the place of the GRM. Its arrays are read when a scan reaches them."""

    def __init__(self, archive: Archive, study: Study, rows: Ints) -> None:
        """`rows` has the study's row for each sample that the file lists."""
        self.archive, self.rows, genome = archive, rows, study.cohort.genome
        # An earlier release knew fewer spellings of a chromosome.
        self.left_out_names: Sequence[str] = [*map(canonical, archive.header["left_out"])]
        self.solver = str(archive.header.get("solver", EXACT))
        apart = self.left_out_names and set(self.left_out_names).isdisjoint(genome.names)
        kinds = [genome.karyotype.inheritance(name) for name in self.left_out_names]
        if held := list(itertools.compress(self.left_out_names, kinds)):
            log.warning(
                f"The kinship of {archive.path} holds chromosome {', '.join(held[:4])}, which is "
                f"no autosome here; {SAVE_AGAIN}, with this run's --autosomes or --inheritance."
            )
        if apart and genome.autosomal.any():
            log.warning(
                f"No tested chromosome is among those of {archive.path} "
                f"({', '.join(self.left_out_names[:3])}), so nothing is left out of the kinship."
            )

    def require_mixture(self, is_wanted: bool, command: str) -> None:
        path, header = self.archive.path, self.archive.header
        if is_wanted and SAVED_MIXTURE not in header:
            raise GwasbfError(
                f"{path} was fitted without --mixture; leave that out, or {SAVE_AGAIN} with it"
            )
        if not is_wanted and _needs_mixture(header):
            cure = "give that here too" if command == "assoc" else "leave out --null"
            raise GwasbfError(
                f"{path} was fitted with `assoc --mixture`; {cure}, or {SAVE_AGAIN} without it"
            )

    @classmethod
    def load(cls, path: str, study: Study, model: str | None = None) -> tuple[Study, "SavedNull"]:
        """The study in the saved order of samples, checked against what the null was fitted to.

        `model` is the run's --model.
        """
        watch(path)
        archive = Archive(path, NULL_FORMAT)
        if model is not None:
            _check_models(archive, study, model)
        header, n = archive.header, len(study.cohort.sex)
        rows = _rows_of(header["samples"], study, path)
        if (rows < 0).any():
            raise GwasbfError(
                f"{path} was fitted to {(rows < 0).sum():,} samples that this run lacks, such as "
                f"{header['samples']['iid'][np.argmin(rows)]!r}; "
                f"{SAVE_AGAIN} with this run's samples"
            )
        if (np.diff(rows) < 0).any():
            study = study.take_samples(np.concatenate([rows, np.setdiff1d(np.arange(n), rows)]))
            rows = np.arange(len(rows))
        study = study.covered_by_kinship(~_rows_among(header["without_kinship"], study), [path])
        if copies := header.get("copies"):
            log.info(f"Leaving out the samples that {path} found to be entered twice.")
            study = study.without({t: _rows_among(each, study) for t, each in copies.items()})
        _check(archive, study, rows)
        if header["kinship_snps"]:
            study.cohort.counts["kinship_snps"] = header["kinship_snps"]
        return study, cls(archive, study, rows)


def _rows_among(listed: dict[str, Any], study: Study) -> Bools:
    samples = study.cohort.genotypes.samples
    if listed["fid"] is None or samples.fid is None:
        ids, in_study = set(listed["iid"]), list(samples.iid)
    else:
        ids = set(zip(listed["fid"], listed["iid"], strict=True))
        in_study = list(zip(samples.fid, samples.iid, strict=True))
    return np.array([each in ids for each in in_study], np.bool_)


def _check_models(archive: Archive, study: Study, model: str) -> None:
    for trait in study.traits:
        if (saved := archive.header["traits"].get(trait.name)) is None:
            continue
        fitted = saved.get("model", FIRST_MODEL)
        if fitted != (wanted := named_model(model, "assoc", binary=trait.binary).name):
            raise GwasbfError(
                f"{archive.path} has {trait.name!r} under the {fitted} model, not {wanted}; give "
                f"--model {fitted}, or {SAVE_AGAIN} with --model {model}"
            )


def _check(archive: Archive, study: Study, rows: Ints) -> None:
    path, header = archive.path, archive.header
    covariates, named = covariates_digests(study.covariates, rows)
    if covariates != header["covariates_digest"]:
        raise GwasbfError(
            f"{path} was fitted with other covariates, or other values of them "
            f"({', '.join(header['covariates']) or 'none'}); give the same ones, or {SAVE_AGAIN}"
        )
    if named != header.get("named_covariates_digest", named):  # version 0.1.0 wrote none
        raise GwasbfError(
            f"{path} was fitted with these covariates under other names "
            f"({', '.join(header['covariates'])}); name each as it was then, or {SAVE_AGAIN}"
        )
    for trait in study.traits:
        if (saved := header["traits"].get(trait.name)) is None:
            raise GwasbfError(
                f"{path} has no trait {trait.name!r}; choose among "
                f"{', '.join(list(header['traits'])[:10])} with --pheno-name, or {SAVE_AGAIN}"
            )
        if extra := np.count_nonzero(~np.isnan(np.delete(trait.values, rows))):
            raise GwasbfError(
                f"{path} lacks {extra:,} samples that have {trait.name!r} in this run; "
                f"leave them out with --keep, or {SAVE_AGAIN}"
            )
        if values_digest(trait.values[rows]) != saved["digest"]:
            raise GwasbfError(f"{path} was fitted to other values of {trait.name!r}; {SAVE_AGAIN}")
