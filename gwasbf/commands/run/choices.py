"""The rules by which `run` chooses. Each says what it chose, and why."""

from collections import defaultdict
from dataclasses import dataclass

from gwasbf.commands.run.file_names import label_of
from gwasbf.commands.run.journal import Journal
from gwasbf.commands.run.ld_reach import LINKED_R2, WINDOWS_KB
from gwasbf.commands.run.prior_grid import prior_grid
from gwasbf.commands.run.structure import STRONGEST_AXIS
from gwasbf.commands.run.survey import Survey, TraitShape
from gwasbf.core.log import log
from gwasbf.core.messages import and_more
from gwasbf.options.base import flag, word_of
from gwasbf.options.commands.run import RunOptions
from gwasbf.options.models import BY_TRAIT, MIXED_FLAG, MODELS, Model, automatic_model, takes_grm
from gwasbf.options.priors import DEFAULT_PRIOR_SD
from gwasbf.options.study import Filters

MOST_SKEWNESS, MOST_KURTOSIS = 1, 3
MANY_DROPPED = 0.1
FLANK_SNPS = 10


@dataclass(frozen=True)
class ScanSettings:
    """Traits that share a scan, and the other tables that go with it."""

    label: str  # in the tables' names, where there are several scans
    traits: list[TraitShape]
    models: list[Model]  # of each trait
    transform: str | None
    prior_sd: tuple[float, ...] | None  # None where `assoc`'s default suits
    mixture: bool = False

    @property
    def model(self) -> str:
        """For --model. Only mixed models share a scan."""
        return self.models[0].name if len(set(self.models)) == 1 else BY_TRAIT

    @property
    def mixed(self) -> bool:
        return self.models[0].mixed

    @property
    def has_cases(self) -> bool:
        return any(trait.cases is not None for trait in self.traits)


@dataclass(frozen=True)
class Choices:
    scans: list[ScanSettings]
    clump_kb: float
    flank_kb: float


def _state_data(survey: Survey, given: Filters, journal: Journal) -> None:
    counts = survey.counts
    journal.note(
        f"Data: {counts['samples_genotyped']:,} samples and {counts['variants_listed']:,} "
        f"variants. {survey.n_samples:,} samples are analysed."
    )
    if survey.chromosomes.guessed:
        kinds = word_of(survey.tested.inheritance)
        journal.note(f"Karyotype: every step has --inheritance {kinds}. See the warnings.")
    elif survey.chromosomes.rule and survey.tested.autosomes is None:
        journal.note(f"Karyotype: {survey.chromosomes.rule}")
    if ploidy := counts.get("ploidy"):
        journal.note(f"Ploidy: {ploidy}. Each effect is for one copy of an allele.")
    if (copies := survey.alleles_per_carrier) > 1:
        times = "twice" if copies == 2 else f"{copies} times"
        journal.note(
            f"Inbreeding: F = {survey.inbreeding:.2f}, so these are inbred lines, and each "
            f"carrier counts {times} in --mac."
        )
    filters = survey.tested.given("geno", "hwe", "maf", "mac", "min_info")
    mind = survey.limits["mind"].value if given.mind is None else given.mind
    dropped = counts["samples_dropped_by_mind"]
    journal.note(
        f"Filters: {' '.join(f'{flag(name)} {filters[name]:g}' for name in filters)} for variants. "
        f"--mind {mind:g} drops {dropped or 'no'} {'sample' if dropped == 1 else 'samples'}."
    )
    for limit in survey.limits.values():
        if limit.reason:
            journal.note(f"Missing calls: {limit.reason}.")
    if survey.tested.hwe_controls:
        journal.note("Filters: --hwe tests only the controls of the case/control traits.")
    if given.mind is None and dropped > MANY_DROPPED * counts["samples_genotyped"]:
        log.warning(f"--mind {mind:g} drops {dropped:,} samples. To keep them, give --mind 1.")


def _needs_kinship(survey: Survey, journal: Journal) -> bool:
    if (found := survey.structure) is None:
        log.warning(
            "Relatedness and structure cannot be measured from so few SNPs, or from one region's, "
            "so they may inflate the tests, and h² is of these SNPs alone. Give genome-wide SNPs "
            "in --kinship-bfile."
        )
        return False
    verdict = "The samples are related or structured, which calls for the mixed model"
    ends = "the map" if survey.has_positions else "the file"
    apart = "on different chromosomes" if found.by_chromosome else f"at opposite ends of {ends}"
    journal.note(
        f"Relatedness: {verdict if found.related else 'The samples need no kinship'}. After the "
        f"covariates, SNPs {apart} have a mean χ² of {found.mean_chi2:.3f} with each other (limit "
        f"{found.chi2_limit:.3f}), and their strongest shared axis is {found.strongest_axis:.2f} "
        f"times that of noise (limit {STRONGEST_AXIS})."
    )
    return found.related


def _choose_mixed(survey: Survey, options: RunOptions, journal: Journal) -> bool:
    if survey.background.short_lists and not options.kinship_bfile:
        journal.note(
            f"SNPs: {survey.background.reason}. It chooses only what is tested, and relatedness, "
            "h² and the principal components come from the whole genome."
        )
    related = _needs_kinship(survey, journal)
    mixed = related if options.model == "auto" else takes_grm(options.model)
    if options.model != "auto":
        journal.note(f"Model: --model {options.model} was given.")
    if options.weights:
        mixed = True
        journal.note(
            f"Weights: the scan, the loci and the fine-mapping have --weights {options.weights}, "
            "which takes the mixed model. The other steps count every sample alike."
        )
    if related and not mixed:
        log.warning(
            f"--model {options.model} ignores the samples' relatedness, so `p` may be far too "
            f"small. Use {MIXED_FLAG}."
        )
    if mixed and survey.one_chromosome:
        journal.note(
            "Kinship: it keeps the tested SNPs, since no other chromosome has enough. That costs "
            "some power. If these are not all the genome's markers, give those in --kinship-bfile."
        )
    return mixed


def _choose_transform(
    trait: TraitShape, model: Model, options: RunOptions
) -> tuple[str | None, str]:
    """With the facts and the reason."""
    if trait.cases is not None:
        scale = "with `beta` in log odds" if model.case_control else "fitted as 0 and 1"
        return None, f"{trait.cases:,} cases among {trait.n:,}, {scale}"
    facts = f"{trait.n:,} values with skewness {trait.skewness:.2f} and excess kurtosis "
    facts += f"{trait.kurtosis:.2f}"
    if options.environment:
        facts += ", on the scale of every environment"
        if trait.skewness > MOST_SKEWNESS and not options.named_transform:
            facts += (
                ". If its effects multiply, a main effect will show as G×E: try --transform log"
            )
        return None, facts
    if options.named_transform:
        return options.named_transform, f"{facts} after --transform {options.transform}"
    has_tails = abs(trait.skewness) > MOST_SKEWNESS or trait.kurtosis > MOST_KURTOSIS
    if has_tails and options.transform == "auto":
        why = "Such tails cost power, so it is made rank-normal, and `beta` is in SDs"
        return "rank-normal", f"{facts}. {why}"
    return None, f"{facts}, in its own units"


def _choose_priors(
    survey: Survey, traits: list[tuple[TraitShape, Model]], options: RunOptions, journal: Journal
) -> tuple[float, ...] | None:
    if options.given("prior_sd"):
        return options.prior_sd
    grid = prior_grid(survey, [(trait, model.case_control) for trait, model in traits])
    journal.note(
        f"Priors: --prior-sd {word_of(grid)} for {and_more([trait.name for trait, _ in traits])}. "
        "That spans the effects that a study of this size can detect."
    )
    return None if grid == DEFAULT_PRIOR_SD else grid


def _explain_name(scan: ScanSettings, mac: float, journal: Journal) -> None:
    """Where a label does not describe the analysis."""
    if scan.label != "-".join(filter(None, [scan.model, scan.transform])):
        models = " and ".join(dict.fromkeys(model.name for model in scan.models))
        journal.note(
            f"Files: the tables named *-{scan.label}.tsv keep that name only so that scripts still "
            f"find them. They were made by {models}, with --mac {mac:g}."
        )


def _choose_scans(
    survey: Survey, options: RunOptions, mixed: bool, journal: Journal
) -> list[ScanSettings]:
    groups = defaultdict(list)
    for trait in survey.traits:
        automatic = automatic_model("assoc", binary=trait.cases is not None, related=mixed)
        model = MODELS.get(options.model, automatic)
        transform, why = _choose_transform(trait, model, options)
        groups[label_of(trait, transform, survey, options, mixed), transform].append((trait, model))
        journal.note(f"Trait {trait.name}: --model {model.name}, on {why}.")
    scans = []
    for (label, transform), pairs in groups.items():
        traits, models = [trait for trait, _ in pairs], [model for _, model in pairs]
        prior_sd = _choose_priors(survey, pairs, options, journal)
        scans.append(ScanSettings(label, traits, models, transform, prior_sd))
        if len(groups) > 1:
            _explain_name(scans[-1], survey.tested.mac or 0, journal)
    return scans


def _choose_windows(survey: Survey, options: RunOptions, journal: Journal) -> tuple[float, float]:
    clump = options.clump_kb or survey.ld_kb
    # A locus already spans its SNPs in LD, but on a sparse map it needs others to compare.
    widest = max(WINDOWS_KB[0], clump / 4, FLANK_SNPS * survey.spacing_kb)
    flank = float(f"{widest:.2g}") if options.flank_kb is None else options.flank_kb
    if not survey.has_positions:
        journal.note(
            "Windows: the markers have no positions, so a locus is a lead marker with those in LD "
            "with it, nothing is fine-mapped, and the plots go by the markers' order."
        )
        return clump, flank
    journal.note(
        f"Windows: loci are clumped within {clump:,g} kb, and fine-mapped with flanks of "
        f"{flank:,g} kb. LD (r² ≥ {LINKED_R2}) reaches up to {survey.ld_kb:,} kb, and "
        f"the median gap between SNPs is {1000 * survey.spacing_kb:,.0f} bases."
    )
    return clump, flank


def choose(survey: Survey, options: RunOptions, journal: Journal) -> Choices:
    _state_data(survey, options, journal)
    mixed = _choose_mixed(survey, options, journal)
    return Choices(
        _choose_scans(survey, options, mixed, journal), *_choose_windows(survey, options, journal)
    )
