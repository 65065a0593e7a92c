"""What `fit` writes: the model, its tables and its figure."""

from collections.abc import Callable, Sequence
from typing import BinaryIO

import pyarrow as pa

from gwasbf.core.errors import UsageError
from gwasbf.core.log import log
from gwasbf.figures.penalty_path import draw_paths, path_size
from gwasbf.figures.style import Picture
from gwasbf.io.model_file import write_model
from gwasbf.options.commands.fit import FitOptions
from gwasbf.prediction.effects import effects_table
from gwasbf.prediction.fitted_model import FittedModel
from gwasbf.prediction.fitting import TraitFit
from gwasbf.prediction.model import TAGS, PredictionModel, TraitModel
from gwasbf.prediction.predictors import predictor_of
from gwasbf.results.delivery import deliver_files
from gwasbf.results.record import RunRecord, Section
from gwasbf.results.tables import table_of, table_of_rows
from gwasbf.results.writer import TRAIT_FIELD

MOST_PANELS = 60


def _joined(fits: Sequence[TraitFit], part: str) -> pa.Table | None:
    found = [(each.model.name, getattr(each, part)) for each in fits]
    tables = [table_of({"trait": name} | columns) for name, columns in found if columns is not None]
    return pa.concat_tables(tables) if tables else None


def table_paths(options: FitOptions) -> dict[str, str]:
    """`--out` is the model's file. With `-`, only the summary goes to standard output."""
    paths = options.given("effects", "path", "held_out")
    if list(paths.values()).count("-") > 1:
        raise UsageError("only one table can go to standard output; give the others file names")
    if TRAIT_FIELD in (options.out or "") + (options.plot or ""):
        raise UsageError(f"one model file and one plot hold all traits; leave out {TRAIT_FIELD}")
    if not paths and options.out != "-":
        options.refuse(["out_format"], "applies to --effects, --path and --held-out; give one")
    return paths | ({"summary": "-"} if options.out == "-" and "-" not in paths.values() else {})


def _save(model: PredictionModel, file: BinaryIO, name: str | None) -> None:
    write_model(file, model, TAGS, model.format_version)
    file.flush()  # the run record states its size
    if model.holds_individuals:
        log.warning(
            f"{name} holds individual-level data: each training sample's ID, genotypes, "
            "covariates and trait. Guard it as you do those. Only --effects is for sharing."
        )
    elif (samples := model.kinship_samples) is not None:
        log.info(
            f"{name} holds the breeding values of the kinship's {len(samples):,} samples. "
            f"`gwasbf predict {name}` lists them."
        )
    else:
        log.info(f"{name} holds the training samples' IDs. Only --effects is for sharing.")


def _trait_record(trait: TraitModel) -> Section:
    fixed = predictor_of(trait.fitted, trait.coding).fixed
    return trait.summary | {"covariates": trait.coding.coefficients(fixed)}


def deliver_model(
    options: FitOptions,
    inputs: Sequence[str],
    counts: Section,
    traits: Sequence[str],
    work: Callable[[], tuple[PredictionModel, list[TraitFit]]],
) -> FittedModel:
    """`work` fits the model. The outputs are reserved first, so that a bad one costs no fit."""
    out = None if options.out == "-" else options.out
    if len(traits) > 1 and TRAIT_FIELD not in (options.effects or TRAIT_FIELD):
        raise UsageError(
            f"--effects: a score file holds one trait, and there are {len(traits)}; put "
            f"{TRAIT_FIELD} in its name, or choose one with --pheno-name"
        )
    if options.plot and len(traits) > MOST_PANELS:
        raise UsageError(f"--plot draws at most {MOST_PANELS} traits; choose with --pheno-name")
    with deliver_files(options, inputs) as delivery:
        if out is not None:
            file = delivery.open(out)
            delivery.record_beside(out)
        picture = None if options.plot is None else Picture(options.plot, delivery)
        writers = {name: delivery.open_table(p, traits) for name, p in table_paths(options).items()}
        model, fits = work()
        summary = table_of_rows([trait.summary for trait in model.traits])
        tables = {part: _joined(fits, part) for part in ("path", "held_out")}
        frames = [None if table is None else table.to_pandas() for table in tables.values()]
        tables |= {"summary": summary, "effects": effects_table(model) if options.effects else None}
        if picture is not None:
            with picture.draw(*path_size(len(fits))) as figure:
                paths = {f"{fit.model.name}, {options.model}": fit.path for fit in fits if fit.path}
                draw_paths(figure, paths)
        if out is not None:
            _save(model, file, out)
        elif options.out:
            log.info("The model is not saved; give --out MODEL to predict with it.")
        for name, writer in writers.items():
            writer.write_table(tables[name])
        found = {trait.name: _trait_record(trait) for trait in model.traits}
        delivery.record = RunRecord(counts=counts, traits=found)
    return FittedModel(delivery.with_record(summary.to_pandas()), frames[0], frames[1], model)
