"""`export`: a scan as summary statistics for the GWAS Catalog, COJO or LD score regression."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gwasbf.commands.export.effects import null_variance
from gwasbf.commands.export.scoring_file import export_scoring_file
from gwasbf.commands.export.sumstats_formats import NEEDED, SumstatsFormat, ssf_codes
from gwasbf.commands.export.two_valued import two_valued_traits
from gwasbf.commands.export.writing import Written, write_export
from gwasbf.core.chromosomes import HUMAN_AUTOSOMES
from gwasbf.core.errors import GwasbfError, UsageError
from gwasbf.core.log import log
from gwasbf.core.messages import some
from gwasbf.io.ssf_metadata import SUFFIX
from gwasbf.options.commands.export import PGS, ExportOptions
from gwasbf.parallel.machine import Machine
from gwasbf.parallel.ordered import ordered_map
from gwasbf.results.delivery import deliver
from gwasbf.results.reader import ResultTable
from gwasbf.results.record import RunRecord, Section
from gwasbf.results.scans import choose_traits, open_scan, refuse_max_p, refuse_polyploid
from gwasbf.results.sumstats import require_stated
from gwasbf.results.tables import numbers, rows_by
from gwasbf.results.writer import TRAIT_FIELD

# What each format needs of another tool's table.
_STATED: dict[str, tuple[str, ...]] = {"ldsc": ("effect_allele", "n", "beta")}
_STATED["ssf"] = (*_STATED["ldsc"], "per_allele")
_STATED["cojo"] = (*_STATED["ldsc"], "eaf")


def _refuse_other_tests(scan: ResultTable, options: ExportOptions) -> None:
    record = scan.record.of_scan
    coding = "genotypic" if scan.has("beta_dom") else None
    coding = coding or record.option("coding") or "additive"
    if coding != "additive" or scan.has("beta_main"):
        cause = "--interaction" if scan.has("beta_main") else f"--coding {coding}"
        raise GwasbfError(
            f"{scan.origin} is a scan with {cause}, and readers of the {options.format} format "
            "would take its rows for additive effects; export an additive scan"
        )
    if options.format == "cojo":
        refuse_polyploid(record, "COJO's variance of a SNP", "use `gwasbf loci --joint`")
    if not record and not scan.is_translated:
        log.info(f"{scan.origin} has no run record, so it is taken for an additive scan.")
    if conditions := record.option("condition"):
        log.warning(
            f"{scan.origin} is conditioned on {some(conditions)}, and readers of the "
            f"{options.format} format will take its effects for marginal ones."
        )


def _autosomes(scan: ResultTable, options: ExportOptions) -> int | None:
    """As given, or as the scan counted them: its 23 to 26 need not be PLINK's codes."""
    record = scan.record.of_scan
    scanned = [int(c) for c in (record.part or {}).get("chromosomes", ()) if c.isdecimal()]
    beyond = [number for number in scanned if number > HUMAN_AUTOSOMES]
    return options.autosomes or record.option("autosomes") or max(beyond, default=None)


def _chromosome_codes(
    scan: ResultTable, labels: list[str], options: ExportOptions
) -> dict[str, int]:
    codes = ssf_codes(labels, _autosomes(scan, options), scan.origin)
    if recoded := [f"{old} as {new}" for old, new in codes.items() if new > HUMAN_AUTOSOMES]:
        log.info(f"Chromosomes are written with X as 23, Y 24 and MT 25: {', '.join(recoded)}.")
    return codes


@dataclass
class _Contents:
    traits: dict[str, None] = field(default_factory=dict)
    labels: dict[str, None] = field(default_factory=dict)  # of the chromosomes
    with_notes: set[str] = field(default_factory=set)  # the traits that have any, on a tested row
    variances: dict[str, float] = field(default_factory=dict)  # of the traits with linear rows
    case_shares: dict[str, float] = field(default_factory=dict)
    has_frequencies: bool = False

    def add(self, batch: pa.Table) -> None:
        self.traits |= dict.fromkeys(pc.unique(batch["trait"]).to_pylist())
        self.labels |= dict.fromkeys(pc.unique(batch["chrom"]).to_pylist())
        tested = batch.filter(np.isfinite(numbers(batch, "beta")))
        self.has_frequencies |= not np.isnan(numbers(tested, "eaf")).all()
        if "note" in batch.column_names:
            noted = tested["trait"].filter(tested["note"].is_valid())
            self.with_notes.update(pc.unique(noted).to_pylist())
        if "n_cases" in batch.column_names:
            shares = numbers(tested, "n_cases") / numbers(tested, "n")
            for trait, rows in rows_by(tested):
                if trait not in self.case_shares and not np.isnan(shares[rows]).all():
                    self.case_shares[trait] = float(np.nanmedian(shares[rows]))
        if {"df", "sxx"} <= set(batch.column_names):
            variances = null_variance(tested)
            for trait, rows in rows_by(tested):
                if trait not in self.variances and np.isfinite(variances[rows]).all():
                    self.variances[trait] = float(np.median(variances[rows]))


def _contents(scan: ResultTable, machine: Machine) -> _Contents:
    columns = ["trait", "chrom", "beta", "se", "n", "eaf"]
    columns += filter(scan.has, ("df", "sxx", "note", "n_cases"))
    contents = _Contents()
    for batch in ordered_map(lambda piece: piece(), scan.pieces(columns), machine.threads):
        contents.add(batch)
    if not contents.traits:
        raise GwasbfError(f"{scan.origin} has no rows to export")
    return contents


def _case_shares(scan: ResultTable, contents: _Contents, traits: list[str]) -> dict[str, float]:
    """For all the traits or none: the files share a header, and LDSC drops a row with a gap."""
    recorded = {t: scan.record.of_scan.of_trait(t).get("case_share") for t in traits}
    shares = {t: share for t in traits if (share := recorded[t] or contents.case_shares.get(t))}
    if 0 < len(shares) < len(traits):
        log.info(f"For N_CAS and N_CON, export {some(shares)} apart from the quantitative traits.")
    return shares if len(shares) == len(traits) else {}


def _format(
    scan: ResultTable, contents: _Contents, traits: list[str], options: ExportOptions
) -> SumstatsFormat:
    is_ssf, noted = options.format == "ssf", not contents.with_notes.isdisjoint(traits)
    codes = _chromosome_codes(scan, list(contents.labels), options) if is_ssf else {}
    with_eaf = contents.has_frequencies or options.format == "cojo"  # which cannot do without
    sumstats = SumstatsFormat(options.format, bool(options.out), codes, noted, {}, with_eaf)
    sumstats = replace(sumstats, may_number_bases=scan.is_translated)
    if not sumstats.has_effects:
        return replace(sumstats, case_shares=_case_shares(scan, contents, traits))
    linear = {trait: contents.variances[trait] for trait in traits if trait in contents.variances}
    if (scan.is_translated or scan.has("n_studies")) and not options.case_share:
        return sumstats
    two_valued = two_valued_traits(scan.record.of_scan, linear, options.case_share)
    return replace(sumstats, two_valued=two_valued)


def _record(sumstats: SumstatsFormat, written: dict[str, Written]) -> RunRecord:
    traits: dict[str, Section] = {}
    for trait, each in written.items():
        traits[trait] = {"rows_by_note": dict(each.notes)}
        if sumstats.has_effects:
            traits[trait]["rows_with_implied_se"] = each.with_implied_se
        if two_valued := sumstats.two_valued.get(trait):
            traits[trait] |= {"converted_to": "log odds ratio", "case_share": two_valued.case_share}
    total = sum(each.rows for each in written.values())
    return RunRecord(counts={"rows_written": total}, traits=traits)


def export(options: ExportOptions, machine: Machine) -> pd.DataFrame | None:
    if options.format == PGS:
        return export_scoring_file(options)
    out = options.out or ""
    if options.format == "ssf" and not options.writes_file:
        log.warning(f"Without --out FILE, the {SUFFIX} file is not written.")
    elif options.format == "ssf" and not out.endswith((".tsv", ".tsv.gz")):
        log.warning("The GWAS Catalog takes only files whose names end in .tsv or .tsv.gz.")
    with open_scan(options, NEEDED, twice=True) as scan:
        refuse_max_p(scan, f"the {options.format} format")
        _refuse_other_tests(scan, options)
        require_stated(scan, *_STATED[options.format])
        contents = _contents(scan, machine)
        scan.warn_of_rows()
        traits = choose_traits(contents.traits, options.trait, scan.origin)
        if len(traits) > 1 and TRAIT_FIELD not in out:
            raise UsageError(
                f"a file in this format holds one trait, and {scan.origin} has {some(traits)}; "
                f"choose one with --trait, or put {TRAIT_FIELD} in --out"
            )
        sumstats = _format(scan, contents, traits, options)
        with deliver(options, scan.inputs, traits) as delivery:
            written = write_export(scan, sumstats, options.genome_assembly, delivery, machine)
            delivery.record = _record(sumstats, written)
    return delivery.frame()
