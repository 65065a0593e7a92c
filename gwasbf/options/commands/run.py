"""The options of `run`."""

from collections.abc import Mapping
from typing import Any, Self

from gwasbf.core.errors import UsageError
from gwasbf.core.streams import is_stream
from gwasbf.options.base import Options, flag, option, varied
from gwasbf.options.command import Command
from gwasbf.options.commands.assoc import AssocOptions
from gwasbf.options.commands.finemap import FinemapOptions
from gwasbf.options.commands.heritability import HeritabilityOptions
from gwasbf.options.commands.loci import LociOptions
from gwasbf.options.commands.report import ReportOptions
from gwasbf.options.grm import FROM_SE, ITERATIVE, GrmOptions, Solving
from gwasbf.options.kinds import NAMES, SWITCH, TEXT, TableSource, choice, each_of, is_frame
from gwasbf.options.models import model_option
from gwasbf.options.priors import Priors
from gwasbf.options.study import StudyOptions


class _HandedOn(Options, heading="For its steps"):
    kinship_bfile: tuple[str, ...] = varied(
        GrmOptions.kinship_bfile, help="Take the GRM, h² and PCs from these SNPs."
    )
    solver: str = Solving.solver
    weights: str | None = GrmOptions.weights
    prevalence: float | None = HeritabilityOptions.prevalence
    prior_sd: tuple[float, ...] = varied(Priors.prior_sd, otherwise="a grid that suits the study")
    prior_prob: float = Priors.prior_prob
    permutations: int | None = AssocOptions.permutations
    clump_p1: float | None = LociOptions.clump_p1
    genes: "TableSource | None" = LociOptions.genes
    title: str = ReportOptions.title


class _Trials(Options, heading="Field trials"):
    environment: str | None = option(
        TEXT,
        "--pheno has a row for each plot, and this column names its trial, or two do as in "
        "site:year. Adds tests of G×E.",
        metavar="COLUMN",
    )
    factors: tuple[str, ...] = option(
        NAMES, "Columns to adjust for inside each trial, such as block."
    )


class RunOptions(StudyOptions, _Trials, _HandedOn, Command, heading="In place of its choices"):
    """Do a whole study: QC, heritability, scan, loci, fine-mapping and report.

    It chooses the model from each trait and the samples' relatedness, says why, and saves the
    commands that repeat it, so its tables must be files. Here the filters have defaults: --mind and
    --geno 0.1 (up to 0.5 where gaps are common), --maf 0.01, --mac 10 (20 in inbred lines), and
    --min-info 0.3 for dosages.

    With several traits it adds their genetic correlations and a joint test. With --environment it
    scans the lines' means and each environment, and tests G×E.

    Examples:
      gwasbf run --bfile study --pheno study.pheno --covar study.covar --out results
      gwasbf run --bfile lines --pheno plots.csv --environment trial --out results
    """

    name, returns, writes = "run", ("RunResult", "The report, the findings and the choices."), ()

    model: str = model_option("assoc", "a mixed model if the samples are related")
    transform: str = option(
        choice("auto", "none", "rank-normal", "log"), "auto is rank-normal for long tails.", "auto"
    )
    no_mixture: bool = option(SWITCH, "Scan without --mixture, even where it gains power.", False)
    clump_kb: float | None = varied(LociOptions.clump_kb, default=None, otherwise="LD's reach")
    flank_kb: float | None = varied(
        FinemapOptions.flank_kb, default=None, otherwise="by LD and SNP density"
    )
    out: str = varied(Command.out, metavar="FOLDER", help="A new or empty folder.", required=True)

    as_typed: Mapping[str, Any]  # for the saved commands: --memory keeps its unit

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        return super().parse(given).replace(as_typed=given)

    @property
    def named_transform(self) -> str | None:
        return None if self.transform in ("auto", "none") else self.transform

    def _check_trials(self) -> None:
        if self.pheno is None:
            raise UsageError("--environment needs the plots' records in --pheno")
        if self.pheno in each_of(self.covar):
            raise UsageError(
                "--covar needs a row for each line; with --environment, name the plots' blocks and "
                "other groups in --factors"
            )
        if self.weights not in (None, FROM_SE):
            raise UsageError(f"with --environment the means are scanned; give --weights {FROM_SE}")

    def check(self) -> None:
        if self.environment is None:
            self.refuse(["factors"], "needs --environment")
        else:
            self._check_trials()
        if self.weights:
            self.refuse(["permutations"], "cannot be used with --weights; leave one out")
            if self.solver == ITERATIVE:
                raise UsageError("--weights cannot be used with --solver iterative")
        if self.permutations:
            self.refuse(["clump_p1"], "and --permutations both set the threshold; give one")
            if self.solver == ITERATIVE:
                raise UsageError("--permutations cannot be used with --solver iterative")
        if self.kinship_bfile and self.pheno is None:
            raise UsageError("--kinship-bfile needs the traits in --pheno")
        # Each step reads the inputs again, and the saved commands must name them.
        for name, value in self.given(*self.declared).items():
            if name == "out" or not self.declared[name].kind.is_file:
                continue
            for source in value if isinstance(value, tuple) else [value]:
                if is_frame(source) or is_stream(source):
                    kind = "a DataFrame or a list" if is_frame(source) else "a pipe"
                    raise UsageError(
                        f"{flag(name)} is {kind}, which the study's commands could not read again; "
                        "save it to a file"
                    )
