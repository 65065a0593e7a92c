"""The options of `predict`."""

from typing import Any

from gwasbf.core.errors import UsageError
from gwasbf.options.base import option, varied
from gwasbf.options.command import Command
from gwasbf.options.kinds import NAMES, PATH, TABLE, TableSource, choice, repeated, whole
from gwasbf.options.prediction import AMBIGUOUS, FIXED_BY_MODEL, MODEL_SOURCE, NO_SEX
from gwasbf.options.study import StudyOptions, Tables


class PredictOptions(StudyOptions, Command, heading="Prediction"):
    """Predict samples from a model that `fit` made, or apply a polygenic score.

    Each row has the prediction, its SD and 95% interval, and the genetic value (the breeding value)
    with its own SD and reliability. With --weights it has the score alone. The model of a kinship
    needs no genotypes: it predicts the kinship's samples.

    Examples:
      gwasbf predict study.model --bfile new --covar new.covar --out predictions.tsv
      gwasbf predict pedigree.model --keep candidates.txt
      gwasbf predict --weights PGS000001.txt.gz --bfile new --out scores.tsv
    """

    name, returns = "predict", ("DataFrame", "A row for each trait and sample.")
    refused = NO_SEX | FIXED_BY_MODEL

    model: Any = option(MODEL_SOURCE, "What `fit` saved or, in Python, returned.", positional=True)
    weights: "tuple[TableSource, ...]" = option(
        repeated(TABLE),
        "In place of a model: a PGS Catalog scoring file, a plink2 score file or `fit --effects`. "
        "Repeat it for several.",
    )
    weight_columns: tuple[str, ...] = option(
        NAMES,
        "Its columns by name or number, if their names do not tell. Add more for more scores.",
        metavar="ID,ALLELE,WEIGHT",
    )
    covar = varied(Tables.covar, help="Table with the model's covariates.")
    pheno = varied(Tables.pheno, help="Known values, to report the accuracy on.", otherwise=None)
    pheno_name = varied(Tables.pheno_name, help="Traits to predict.", otherwise="all the model's")
    draws: int | None = option(whole(1, 100_000), "Add joint draws from the posterior, as columns.")
    draws_of: str = option(
        choice("trait", "mean", "genetic"), "The mean is without noise.", "trait", conditional=True
    )
    ambiguous: str = AMBIGUOUS
    matches: str | None = option(PATH, "Write what became of each of the model's SNPs.")

    def _check_weights(self) -> None:
        if self.model is not None:
            raise UsageError("give a model or --weights, not both")
        of_models = [*Tables.declared, "draws", "draws_of"]
        self.refuse(of_models, "does not apply to --weights, which only sums over genotypes")
        if self.weight_columns and len(set(self.weight_columns)) < max(len(self.weight_columns), 3):
            raise UsageError("--weight-columns takes three different columns: ID,ALLELE,WEIGHT")

    def check(self) -> None:
        if self.weights:
            self._check_weights()
        elif self.model is None:
            raise UsageError("give the model, or --weights")
        else:
            self.refuse(["weight_columns"], "needs --weights")
        if self.draws is None:
            self.refuse(["draws_of"], "needs --draws")
        if self.matches == "-" == self.out:
            raise UsageError(
                "--matches and the predictions would share standard output; give --out"
            )
