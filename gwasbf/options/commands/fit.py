"""The options of `fit`."""

from typing import Any

from gwasbf.core.errors import UsageError
from gwasbf.options.base import option, varied
from gwasbf.options.command import OUTPUT, Command
from gwasbf.options.grm import KERNEL, MATRIX_IS_EXACT, GrmOptions, Solving, refuse_beside_kinship
from gwasbf.options.kinds import PATH, TableSource, listed, number
from gwasbf.options.penalties import MethodOptions
from gwasbf.options.prediction import AMBIGUOUS, FIXED_BY_MODEL, MODEL_SOURCE, TrainingOptions

MOST_PENALTIES = 1000


class FitOptions(TrainingOptions, MethodOptions, Solving, heading="Model"):
    """Fit each trait on all SNPs at once, or fit a curve.

    The default is the Bayesian model (GBLUP), with the variances that the evidence favours. The
    mixture suits a trait with some large effects, and gives case/control probabilities. The others
    choose their penalty by cross-validation. Without genotypes, the features are those of --basis.

    Examples:
      gwasbf fit --bfile study --pheno study.pheno --covar study.covar --out study.model
      gwasbf fit --bfile study --pheno study.pheno --model lasso --plot path.png --out lasso.model
      gwasbf fit --kinship pedigree.csv --pheno yields.csv --out yields.model
      gwasbf fit --pheno growth.csv --covar growth.csv --basis age:rbf:8 --out growth.model
    """

    name, returns = "fit", ("FittedModel", "The model, which `predict` and `update` take.")
    writes = ()

    kinship: "TableSource | None" = varied(
        GrmOptions.kinship,
        help="A relationship matrix in place of SNPs, such as a pedigree's, as `assoc` takes it. "
        "The model then predicts every sample in it, with or without a record.",
    )
    kernel: tuple[str, ...] = KERNEL
    variances: tuple[float, ...] = option(
        listed(number(0, 1e100)), "Fix each kernel's variance, then the noise's."
    )
    penalty: tuple[float, ...] = option(
        listed(number(1e-100, 1e100)), "One penalty, or several to try.", otherwise="a grid of 30"
    )
    update: Any = option(
        MODEL_SOURCE, "Take this model's posterior as the prior for new samples.", recorded=False
    )
    ambiguous: str = AMBIGUOUS
    out: str | None = varied(Command.out, metavar="MODEL", help="Save the model here.")
    effects: str | None = option(
        PATH, "Write each SNP's effect and SD, for `plink2 --score`.", heading=OUTPUT
    )
    path: str | None = option(PATH, "Write each penalty's training and test error.", heading=OUTPUT)
    plot: str | None = option(PATH, "Draw those errors, as .png, .svg or .pdf.", heading=OUTPUT)
    held_out: str | None = option(
        PATH, "Write each sample's fold and cross-validated prediction.", heading=OUTPUT
    )

    @property
    def exact_only(self) -> dict[str, str]:
        if self.kinship is not None:
            return MATRIX_IS_EXACT
        if self.kernel in ((), ("additive",)):
            return {}
        return {f"--kernel {','.join(self.kernel)}": "it fits the additive one alone"}

    def check(self) -> None:
        if self.update is not None:
            settings = ["penalty", "variances", "kinship", "kernel", "solver", "folds", "fold_by"]
            reason = "does not apply to --update, which keeps the first batch's model"
            self.refuse([*MethodOptions.declared, *settings, "path", "plot", "held_out"], reason)
            self.refuse_each(FIXED_BY_MODEL)
            return
        self.refuse(["ambiguous"], "applies only to --update")
        if self.method() is None:
            reason = "applies only to penalised models, such as --model ridge"
            self.refuse(["penalty", "path", "plot"], reason)
            self.refuse_exact_only(self.solver)
            if not self.folds and not self.fold_by:
                self.refuse(["held_out"], f"needs --folds with --model {self.model}")
        if self.model != "bayes":
            self.refuse(
                ["variances", "kinship", "kernel", "solver"], "applies only to --model bayes"
            )
        if self.model == "ols":
            self.refuse(["penalty"], "does not apply to --model ols")
            self.refuse(["plot"], "does not apply to --model ols, which has no penalty")
        if (count := len(self.penalty)) > MOST_PENALTIES:
            raise UsageError(f"--penalty has {count:,} values; give at most {MOST_PENALTIES:,}")
        if self.kinship is not None:
            refuse_beside_kinship(self, "kernel")
        elif not self.has_genotypes:
            self.refuse(["kernel", "solver"], "needs genotypes")
            if self.model == "mixture":
                raise UsageError("--model mixture needs genotypes; fit a curve with --model bayes")
