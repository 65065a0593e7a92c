"""--effects: a fitted model's effect per allele, which makes a polygenic score file."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from gwasbf.core.errors import UsageError
from gwasbf.prediction.model import (
    KINSHIP,
    MixturePosterior,
    PenalisedWeights,
    PredictionModel,
    TraitModel,
)
from gwasbf.prediction.predictors import predictor_of
from gwasbf.results.tables import table_of


def refuse_effects(terms: Collection[str], has_snps: bool, asker: str = "--effects") -> None:
    if KINSHIP in terms:
        raise UsageError(f"{asker} needs SNPs, and the model of a supplied kinship has none")
    if has_snps and list(terms) != ["additive"]:
        raise UsageError(
            f"{asker} needs the additive kernel alone: the others have no effect per allele"
        )


def _effects(model: PredictionModel, trait: TraitModel, asker: str) -> pa.Table:
    fitted, sources = trait.fitted, trait.sources
    if not isinstance(fitted, PenalisedWeights):
        refuse_effects(fitted.prior.variances, model.snps is not None, asker)
    belief = predictor_of(fitted, trait.coding).effects()
    scale = np.concatenate([[], *(source.scale for source in sources)])
    scale *= model.ploidy / 2  # in copies
    sizes = {"effect": belief.mean / scale + 0.0, "sd": np.sqrt(belief.variance) / scale}
    if (snps := model.snps) is None:
        names = [name for source in sources if source.basis for name in source.basis.names()]
        return table_of({"term": pa.array(names, pa.string()), **sizes, "trait": trait.name})
    # The first three columns are the ones that `plink2 --score` reads by default.
    first = {"snp": snps.snp, "effect_allele": snps.effect_allele}
    rest: dict[str, Any] = {"other_allele": snps.other_allele, "chrom": snps.chrom, "pos": snps.pos}
    rest |= {"eaf": sources[0].mean / 2, "trait": trait.name}
    rest |= {"pip": fitted.pip} if isinstance(fitted, MixturePosterior) else {}
    return table_of(first | sizes | rest | trait.note)


def effects_table(model: PredictionModel, asker: str = "--effects") -> pa.Table:
    return pa.concat_tables(_effects(model, trait, asker) for trait in model.traits)
