"""The scan's study and model again, for the options that test its lead SNPs."""

from collections.abc import Iterable
from dataclasses import replace

from gwasbf.core.errors import UsageError
from gwasbf.core.messages import some
from gwasbf.core.study import Trait
from gwasbf.models.fits import TestSpec
from gwasbf.models.null import Analysis
from gwasbf.models.setup import analysis_of, load_tested_study
from gwasbf.options.commands.assoc import AssocOptions
from gwasbf.parallel.machine import Machine
from gwasbf.results.record import RunRecord


class ScanModel:
    def __init__(self, flag: str, options: AssocOptions, scan: RunRecord, machine: Machine) -> None:
        """`flag` is the option that asks for it. `scan` is the scan's record, or an empty one."""
        self.flag, self.options, self.scan, self.machine = flag, options, scan, machine
        self.study = load_tested_study(options, machine)
        self._analysed: dict[str, Trait] = {}
        if scan:
            self._require_same_model()

    def _require_same_model(self) -> None:
        """Or the two p-values of a row would be of different questions."""
        flag, scan, covariates = self.flag, self.scan, self.study.covariates.names
        if scan.option("interaction"):
            raise UsageError(f"{flag} does not apply to a scan of --interaction")
        for name in ("transform", "weights"):
            if (value := scan.option(name)) != getattr(self.options, name):
                had = f"--{name} {value}" if value else f"no --{name}"
                raise UsageError(f"{flag}: the scan had {had}; give the same here")
        if scan.covariates is not None and set(scan.covariates) != set(covariates):
            raise UsageError(
                f"{flag}: the scan's covariates were {some(scan.covariates) or 'none'}, "
                f"and here they are {some(covariates) or 'none'}; give the scan's --covar"
            )

    def require_traits(self, traits: Iterable[str]) -> None:
        known = self.study.trait_names
        if absent := [name for name in dict.fromkeys(traits) if name not in known]:
            raise UsageError(
                f"{self.flag}: the scan has loci of {some(absent)}, but the traits are "
                f"{some(known, 12)}; give the scan's --pheno, or choose with --trait"
            )

    def analysis(self, traits: Iterable[str]) -> Analysis:
        """Of these traits alone, with the scan's kind of test."""
        study, scan, wanted = self.study, self.scan, dict.fromkeys(traits)
        self.require_traits(wanted)
        study = replace(study, traits=tuple(t for t in study.traits if t.name in wanted))
        spec = TestSpec(
            coding=scan.option("coding") or "additive",
            asymptotic=bool(scan.option("asymptotic")),
            saddlepoint=not scan.option("no_saddlepoint"),
        )
        analysis = analysis_of(study, self.options, self.machine)
        self._analysed |= {trait.name: trait for trait in analysis.study.traits}
        return replace(analysis, spec=spec)

    def analysed_traits(self, names: Iterable[str]) -> dict[str, Trait]:
        """Without the samples that a mixed model drops: copies, and those that its GRM lacks."""
        if unseen := [name for name in names if name not in self._analysed]:
            self.analysis(unseen)
        return self._analysed
